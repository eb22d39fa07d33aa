//! A span's attributes while they are being written, and the one way to read its fields.

use std::borrow::Cow;
use std::sync::Arc;

use opentelemetry::{KeyValue, StringValue};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::keys::{self, Item, Side, TokenKeys};
use crate::raw::{Field, RawSpan, Value};
use crate::redact::{self, bodies};
use crate::schema::Meaning;
use crate::util::json::{self, Json, JsonExt};
use crate::util::text::REDACTED;

/// An exported span name.
pub(super) type Name = Cow<'static, str>;

pub(super) struct Draft<'r> {
    pub(super) raw: &'r RawSpan,
    room: usize,
    attributes: Vec<KeyValue>,
    /// The items of lists, which go last, as they are the first to give way to a cap.
    pub(super) items: Vec<KeyValue>,
    /// The fields that have found their place. The rest go to `metadata`.
    used: SmallVec<[&'r Field; 16]>,
    pub(super) unreadable: Option<&'static str>,
    /// What a body adds to `metadata`.
    pub(super) details: Vec<(&'static str, Json<'static>)>,
}

/// A field's text, fit to leave.
pub(super) struct Source {
    pub(super) name: &'static str,
    pub(super) meaning: Meaning,
    pub(super) text: SmolStr,
}

/// A source, and its JSON with everything hidden taken out.
pub(super) struct Payload<'s> {
    text: &'s SmolStr,
    pub(super) json: Option<Json<'s>>,
    pub(super) edited: bool,
}

static HIDDEN: SmolStr = SmolStr::new_static(REDACTED);

impl Source {
    pub(super) fn is_hidden(&self) -> bool {
        self.text == REDACTED
    }
}

impl Payload<'_> {
    pub(super) fn json(&self) -> &Json<'_> {
        self.json.as_ref().unwrap_or(&Json::Null)
    }
}

impl<'r> Draft<'r> {
    pub(super) fn new(raw: &'r RawSpan, room: usize) -> Self {
        Draft {
            raw,
            room,
            attributes: Vec::with_capacity(12),
            items: Vec::new(),
            used: SmallVec::new(),
            unreadable: None,
            details: Vec::new(),
        }
    }

    pub(super) fn put(&mut self, key: &'static str, value: impl Into<opentelemetry::Value>) {
        self.attributes.push(KeyValue::new(key, value));
    }

    pub(super) fn put_text(&mut self, key: &'static str, text: Option<impl Into<String>>) {
        if let Some(text) = text {
            self.put(key, text.into());
        }
    }

    pub(super) fn put_item(&mut self, item: Item, leaf: &'static str, value: Option<impl Into<opentelemetry::Value>>) {
        if let Some(value) = value {
            self.items.push(KeyValue::new(item.key(leaf), value));
        }
    }

    /// Sets an attribute that the user spelt out, in place of any that we derived.
    pub(super) fn replace(&mut self, attribute: KeyValue) {
        match self.attributes.iter_mut().chain(&mut self.items).find(|known| known.key == attribute.key) {
            Some(known) => *known = attribute,
            None if attribute.key.as_str().contains(|c: char| c.is_ascii_digit()) => self.items.push(attribute),
            None => self.attributes.push(attribute),
        }
    }

    /// Whether a destination's cap could cost some list items.
    pub(super) fn overflows(&self) -> bool {
        const STILL_TO_COME: usize = 10;
        self.attributes.len() + self.items.len() + STILL_TO_COME > self.room
    }

    pub(super) fn into_attributes(mut self) -> Vec<KeyValue> {
        self.attributes.append(&mut self.items);
        self.attributes
    }

    pub(super) fn mark_used(&mut self, field: &'r Field) {
        self.used.push(field);
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &'r Field> {
        self.raw.fields.iter().filter(|field| !self.used.iter().any(|used| std::ptr::eq(*used, *field)))
    }

    /// A field's value as privacy stands now, which may be stricter than when it was recorded.
    pub(super) fn value(&self, field: &'r Field) -> &'r Value {
        let is_bare_number = field.role.meaning == Meaning::Other && field.value.str().is_none();
        if self.raw.privacy.hides(self.raw.kind, field.role.meaning) && !is_bare_number {
            &Value::Hidden
        } else {
            &field.value
        }
    }

    /// Reads the best field of a slot. One that `read` makes nothing of stays for `metadata`.
    pub(super) fn take<T>(&mut self, meaning: Meaning, read: impl FnOnce(&'r Value) -> Option<T>) -> Option<T> {
        let field = self.raw.fields.field(meaning)?;
        let taken = read(self.value(field))?;
        self.mark_used(field);
        Some(taken)
    }

    /// A name or id.
    pub(super) fn label(&mut self, meaning: Meaning) -> Option<Cow<'r, str>> {
        let label = self.raw.fields.label(meaning)?;
        self.take(meaning, Some);
        Some(cleaned(label))
    }

    pub(super) fn source(&mut self, meaning: Meaning) -> Option<Source> {
        let name = self.raw.fields.field(meaning)?.name;
        let text = self.take(meaning, |value| {
            Some(match (value, cleaned(value.text())) {
                (Value::Text(text), Cow::Borrowed(_)) => text.clone(),
                (_, text) => text.into(),
            })
        })?;
        Some(Source { name, meaning, text })
    }

    /// Parses a field that should be JSON.
    pub(super) fn payload<'s>(&mut self, source: &'s Source) -> Payload<'s> {
        self.parsed(source, json::parse(&source.text))
    }

    pub(super) fn parsed<'s>(&mut self, source: &'s Source, mut json: Option<Json<'s>>) -> Payload<'s> {
        let (privacy, mut text) = (self.raw.privacy, &source.text);
        let edited = json.as_mut().is_some_and(|json| bodies::edit(privacy, source.meaning, json, text));
        if json.is_none() && !source.is_hidden() {
            self.unreadable.get_or_insert(source.name);
            if bodies::hides_unreadable(privacy, source.meaning) {
                text = &HIDDEN;
            }
        }
        Payload { text, json, edited }
    }

    /// Writes a whole payload as the span's input or output.
    pub(super) fn put_payload(&mut self, side: Side, payload: &Payload<'_>) {
        match &payload.json {
            Some(Json::Str(_)) => self.put_side(side, REDACTED.into(), false),
            Some(json) if payload.edited || json::is_laid_out(payload.text) => {
                self.put_side(side, json.compact().into(), true)
            }
            json => self.put_side(side, shared(payload.text), json.is_some()),
        }
    }

    /// Writes any text as the span's input or output.
    pub(super) fn put_value(&mut self, side: Side, text: &SmolStr) {
        match json::one_line(text) {
            Some(Cow::Owned(line)) => self.put_side(side, line.into(), true),
            line => self.put_side(side, shared(text), line.is_some()),
        }
    }

    fn put_side(&mut self, side: Side, value: StringValue, is_json: bool) {
        let is_hidden = value.as_str() == REDACTED;
        self.put(side.value, value);
        if !is_hidden {
            self.put(side.mime_type, if is_json { "application/json" } else { "text/plain" });
        }
    }

    /// Writes a field as the span's input or output, and returns it.
    pub(super) fn put_field(&mut self, side: Side, meaning: Meaning) -> Option<Source> {
        self.source(meaning).inspect(|source| self.put_value(side, &source.text))
    }

    pub(super) fn put_input_and_output(&mut self) {
        self.put_field(keys::INPUT, Meaning::Input);
        self.put_field(keys::OUTPUT, Meaning::Output);
    }

    pub(super) fn put_tokens(&mut self, keys: &TokenKeys) {
        let raw = self.raw;
        self.take(Meaning::Tokens, |value| {
            (value.int().is_some() || json::one_line(value.str()?).is_some()).then_some(())
        });
        self.used
            .extend(raw.fields.all(Meaning::Count).filter(|field| field.value.int().is_some_and(|count| count >= 0)));
        for (count, key) in keys {
            if let Some(value) = raw.tokens.get(*count) {
                self.put(key, value);
            }
        }
    }

    /// The span's own name, else its kind.
    pub(super) fn name(&mut self) -> Name {
        self.label(Meaning::Name).map_or(self.raw.kind.word().into(), |name| name.into_owned().into())
    }
}

pub(super) fn cleaned(text: Cow<'_, str>) -> Cow<'_, str> {
    match redact::clean(&text) {
        Cow::Owned(cleaned) => cleaned.into(),
        Cow::Borrowed(_) => text,
    }
}

/// Long text is shared with the record, not copied.
pub(super) fn shared(text: &SmolStr) -> StringValue {
    Arc::<str>::from(text.clone()).into()
}
