//! Reads environment variables as people write them.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::Error;

const NOT_SHOWN: &str = "(not shown)";

#[derive(Clone, Default)]
pub(crate) struct Vars(HashMap<String, String>);

/// A variable that is set, trimmed.
#[derive(Clone, Copy)]
pub(crate) struct Var<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Vars {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(vars: I) -> Self {
        Vars(vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Vars {
    pub(crate) fn of_process() -> Vars {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
            .collect()
    }

    /// Code beats the environment.
    pub(crate) fn with(mut self, over: Vars) -> Result<Vars, Error> {
        self.0.extend(over.0);
        Ok(self)
    }

    /// Every name and value, as they were given.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub(crate) fn get(&self, name: &str) -> Option<Var<'_>> {
        let (name, value) = self.0.get_key_value(name)?;
        Some(Var { name, value: value.trim() }).filter(|var| !var.value.is_empty())
    }

    /// An `OTEL_EXPORTER_OTLP_*` variable, whose form for traces wins.
    pub(crate) fn otlp(&self, ending: &str) -> Option<Var<'_>> {
        self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{ending}"))
            .or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{ending}")))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>, Error> {
        self.get(name).map(Var::flag).transpose()
    }
}

impl<'a> Var<'a> {
    pub(crate) fn error(self, accepted: impl ToString) -> Error {
        Error::setting(self.name, self.value, accepted)
    }

    /// For a variable that may hold a key.
    pub(crate) fn discreet_error(self, accepted: &str) -> Error {
        Error::setting(self.name, NOT_SHOWN, accepted)
    }

    /// The value, unless it is a URL with room for a key.
    pub(crate) fn shown(self) -> &'a str {
        if self.value.contains(['@', '?']) { NOT_SHOWN } else { self.value }
    }

    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, Error> {
        self.choose(self.value, choices)
    }

    /// Reads `word`, a part of this variable's value.
    pub(crate) fn choose<T: Copy>(self, word: &str, choices: &[(&str, T)]) -> Result<T, Error> {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        chosen.map(|(_, choice)| *choice).ok_or_else(|| self.error(format!("one of {}", names())))
    }

    pub(crate) fn flag(self) -> Result<bool, Error> {
        self.choice(&[
            ("true", true),
            ("false", false),
            ("1", true),
            ("0", false),
            ("yes", true),
            ("no", false),
            ("on", true),
            ("off", false),
        ])
    }

    pub(crate) fn ratio(self) -> Result<f64, Error> {
        self.value
            .parse()
            .ok()
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| self.error("a number from 0 to 1"))
    }

    pub(crate) fn whole(self, unit: &str) -> Result<u64, Error> {
        self.value.parse().map_err(|_| self.error(format!("a whole number of {unit}")))
    }

    pub(crate) fn list(self) -> impl Iterator<Item = &'a str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// `key=value,key=value`, percent-encoded as OpenTelemetry specifies.
    pub(crate) fn pairs(self) -> Result<Vec<(&'a str, String)>, Error> {
        let pair = |item: &'a str| {
            let (key, value) = item.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            Some((key.trim(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()))
        };
        self.list()
            .map(pair)
            .collect::<Option<_>>()
            .ok_or_else(|| self.discreet_error("a list such as key=value,key=value"))
    }
}
