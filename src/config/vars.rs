//! Reads environment variables as people write them.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::{Error, Hide};

pub(crate) const NOT_SHOWN: &str = "(not shown)";
/// Two names for one setting. The first wins, and either finds both.
const SYNONYMS: [[&str; 2]; 6] = [
    ["PHOENIX_COLLECTOR_ENDPOINT", "ARIZE_PHOENIX_OTLP_ENDPOINT"],
    ["PHOENIX_PROJECT", "PHOENIX_PROJECT_NAME"],
    ["http_proxy", "HTTP_PROXY"],
    ["https_proxy", "HTTPS_PROXY"],
    ["all_proxy", "ALL_PROXY"],
    ["no_proxy", "NO_PROXY"],
];
const OTLP_ENDINGS: &str =
    "ENDPOINT HEADERS PROTOCOL INSECURE COMPRESSION TIMEOUT CERTIFICATE CLIENT_CERTIFICATE CLIENT_KEY";
const OTHER_NAMES: &str = "JIDO_LOG JIDO_SLOW_MS JIDO_INTERESTING JIDO_KEEP_RATIO JIDO_DEBUG_EVENTS JIDO_REDACT_SENSITIVE \
    JIDO_SPOOL JIDO_SPOOL_MB JIDO_FILE JIDO_CONSOLE COLUMNS \
    JIDO_COSTLY JIDO_PRICES OPENINFERENCE_ENABLE_GENAI_SEMCONV OPENINFERENCE_GENAI_SEMCONV_ONLY OTEL_METRICS_EXPORTER \
    OTEL_METRIC_EXPORT_INTERVAL OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE \
    JIDO_TRACER_FAILURE_MODE OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH PHOENIX_API_KEY PHOENIX_CLIENT_HEADERS RUST_LOG NO_COLOR \
    OTEL_SDK_DISABLED OTEL_SERVICE_NAME OTEL_RESOURCE_ATTRIBUTES OTEL_TRACES_EXPORTER OTEL_TRACES_SAMPLER OTEL_TRACES_SAMPLER_ARG";

/// Every variable that the layer reads.
fn known_names() -> impl Iterator<Item = String> {
    let listed = OTHER_NAMES.split(' ').chain(SYNONYMS.concat()).chain(Hide::VARIABLES.map(|(name, _)| name));
    let otlp =
        OTLP_ENDINGS.split(' ').flat_map(|ending| [Data::Traces, Data::Metrics].map(|data| otlp_names(data, ending)));
    listed.map(String::from).chain(otlp.flatten())
}

fn never_read(name: &str) -> Error {
    let likeness = |known: &String| (strsim::jaro_winkler(&known.to_uppercase(), &name.to_uppercase()) * 1e6) as u32;
    let nearest = known_names().max_by_key(likeness).unwrap_or_default();
    Error::setting(name, NOT_SHOWN, format!("no value, as the layer never reads it; did you mean {nearest}?"))
}

/// What goes to an OTLP endpoint.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Data {
    Traces,
    Metrics,
}

/// The form for that data wins.
fn otlp_names(data: Data, ending: &str) -> [String; 2] {
    [["TRACES_", "METRICS_"][data as usize], ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{ending}"))
}

fn synonyms(name: &str) -> [&str; 2] {
    SYNONYMS.into_iter().find(|names| names.contains(&name)).unwrap_or([name; 2])
}

/// Without spaces around it, or the quotes that `docker run --env-file` and the like leave on.
pub(super) fn bare(value: &str) -> &str {
    let value = value.trim();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('"').or(inside('\'')).map_or(value, str::trim)
}

#[derive(Clone, Default)]
pub(crate) struct Vars(HashMap<String, String>);

/// A variable that is set, with its [`bare`] value.
#[derive(Clone, Copy)]
pub(crate) struct Var<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
}

impl Vars {
    pub(crate) fn of_process() -> Vars {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Vars(std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect())
    }

    /// Code beats the environment, under either name of a setting.
    pub(crate) fn with(mut self, over: Vars) -> Result<Vars, Error> {
        if let Some(name) = over.0.keys().filter(|name| !known_names().any(|known| known == **name)).min() {
            return Err(never_read(name));
        }
        self.0.retain(|name, _| !synonyms(name).iter().any(|name| over.0.contains_key(*name)));
        self.0.extend(over.0);
        Ok(self)
    }

    /// The names of the variables that are meant to hide something, whether or not they are spelt right.
    pub(crate) fn about_privacy(&self) -> impl Iterator<Item = &String> {
        const STARTS: [&str; 3] = ["OPENINFERENCE_HIDE", "JIDO_REDACT", "JIDO_HIDE"];
        self.0.keys().filter(|name| STARTS.iter().any(|start| name.to_uppercase().starts_with(start)))
    }

    pub(super) fn misspelt_privacy(&self) -> impl Iterator<Item = Error> {
        self.about_privacy().filter(|name| !known_names().any(|known| known == **name)).map(|name| never_read(name))
    }

    /// Every name and [`bare`] value.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), bare(value)))
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub(crate) fn get(&self, name: &str) -> Option<Var<'_>> {
        debug_assert!(known_names().any(|known| known == name), "`with_var` would refuse {name}");
        let given = synonyms(name).into_iter().filter_map(|name| self.0.get_key_value(name));
        given.map(|(name, value)| Var { name, value: bare(value) }).find(|var| !var.value.is_empty())
    }

    /// The forms of an `OTEL_EXPORTER_OTLP_*` variable that are set, the winner first.
    pub(crate) fn otlp(&self, data: Data, ending: &str) -> impl Iterator<Item = Var<'_>> {
        otlp_names(data, ending).into_iter().filter_map(|name| self.get(&name))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>, Error> {
        self.get(name).map(Var::flag).transpose()
    }
}

/// OpenTelemetry specifies a warning for an unusable value of its variables, which then counts as not set.
#[derive(Default)]
pub(super) struct Warnings(pub(super) Vec<String>);

impl Warnings {
    /// Those that a variable lists.
    pub(super) fn usable_choices<T: Copy>(&mut self, var: Option<Var<'_>>, choices: &[(&str, T)]) -> Vec<T> {
        let listed = var.into_iter().flat_map(|var| var.list().map(move |word| var.choose(word, choices)));
        listed.filter_map(|choice| self.usable(choice)).collect()
    }

    pub(super) fn usable<T>(&mut self, read: Result<T, Error>) -> Option<T> {
        let warning = |error| format!("{error}; going on without that value");
        read.map_err(warning).map_err(|warning| (!self.0.contains(&warning)).then(|| self.0.push(warning))).ok()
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
        self.value.split(',').map(bare).filter(|item| !item.is_empty())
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
