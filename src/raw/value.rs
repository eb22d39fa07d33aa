//! Field values, as captured.

use std::borrow::Cow;
use std::sync::Arc;

use smol_str::SmolStr;

use super::history::Continued;
use crate::schema::{Meaning, Role};
use crate::util::text::{self, REDACTED};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// Cheap to clone, and allocated only past 23 bytes.
    Text(SmolStr),
    /// Only in the fields that hold a model call's history.
    Continued(Arc<Continued>),
    Int(i64),
    Float(f64),
    Bool(bool),
    /// Recorded, but never formatted.
    Hidden,
}

impl Value {
    pub(crate) fn str(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Value::Text(text) => Cow::Borrowed(text),
            Value::Continued(continued) => continued.text().into(),
            Value::Int(int) => int.to_string().into(),
            Value::Float(float) => float.to_string().into(),
            Value::Bool(bool) => bool.to_string().into(),
            Value::Hidden => REDACTED.into(),
        }
    }

    pub(crate) fn int(&self) -> Option<i64> {
        match self {
            Value::Int(int) => Some(*int),
            Value::Float(float) => text::whole(*float),
            Value::Text(text) => text::integer(text),
            _ => None,
        }
    }

    pub(crate) fn float(&self) -> Option<f64> {
        match self {
            Value::Int(int) => Some(*int as f64),
            Value::Float(float) => Some(*float),
            Value::Text(text) => text.trim().parse().ok(),
            _ => None,
        }
        .filter(|float| float.is_finite())
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Value::Text(text) if text.is_heap_allocated() => text.len() + size_of::<Arc<str>>(),
            Value::Continued(continued) => continued.bytes(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(crate) value: Value,
}

/// A span's fields, each name once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields {
    list: Vec<Field>,
    /// A bit for each slot in `list`: most lookups are for fields that are not there.
    meanings: u64,
}

impl Fields {
    pub(crate) fn with_capacity(capacity: usize) -> Fields {
        Fields { list: Vec::with_capacity(capacity), meanings: 0 }
    }

    pub(crate) fn from_unique(list: Vec<Field>) -> Fields {
        Fields { meanings: list.iter().fold(0, |meanings, field| meanings | field.role.meaning.bit()), list }
    }

    /// Whether any of these slots has a field.
    #[inline]
    pub(crate) fn has_any<const N: usize>(&self, meanings: [Meaning; N]) -> bool {
        meanings.into_iter().fold(0, |mask, meaning| mask | meaning.bit()) & self.meanings != 0
    }

    /// The last value of a name wins.
    #[inline]
    pub(crate) fn set(&mut self, field: Field) {
        let bit = field.role.meaning.bit();
        if self.meanings & bit != 0
            && let Some(known) = self.list.iter_mut().find(|known| known.name == field.name)
        {
            return *known = field;
        }
        self.meanings |= bit;
        self.list.push(field);
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&mut Field) -> bool) {
        self.list.retain_mut(keep);
        *self = Fields::from_unique(std::mem::take(&mut self.list));
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Field> {
        self.list.iter()
    }

    pub(crate) fn all(&self, meaning: Meaning) -> impl Iterator<Item = &Field> {
        let list = if self.meanings & meaning.bit() == 0 { &[] } else { &self.list[..] };
        list.iter().filter(move |field| field.role.meaning == meaning)
    }

    /// The best-ranked field of a slot.
    #[inline]
    pub(crate) fn field(&self, meaning: Meaning) -> Option<&Field> {
        self.all(meaning).min_by_key(|field| field.role.rank)
    }

    #[inline]
    pub(crate) fn get(&self, meaning: Meaning) -> Option<&Value> {
        self.field(meaning).map(|field| &field.value)
    }

    /// A name or id. A blank one counts as absent.
    #[inline]
    pub(crate) fn label(&self, meaning: Meaning) -> Option<Cow<'_, str>> {
        let said = self.all(meaning).filter(|field| field.value.str() != Some(""));
        said.min_by_key(|field| field.role.rank).map(|field| field.value.text())
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Value> {
        self.list.iter().find(|field| field.name == name).map(|field| &field.value)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.list.capacity() * size_of::<Field>()
            + self.list.iter().map(|field| field.value.heap_bytes()).sum::<usize>()
    }
}
