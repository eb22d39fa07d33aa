//! Copies field values out of `tracing`'s visitor. This is the only work that grows with a payload on
//! the application's thread, and the only place where its `Debug` and `Serialize` code runs.

use std::borrow::Cow;
use std::cell::Cell;
use std::error::Error;
use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use smallvec::SmallVec;
use smol_str::SmolStr;
use tracing::field::{self, Visit};

use crate::pipeline::Reads;
use crate::raw::{FIELD_LIMIT, Field, Fields, History, Loss, RawSpan, Value};
use crate::redact::Privacy;
use crate::schema::{Callsite, Class, Kind, Meaning, Role};
use crate::util::text::{self, CUT_MARK};

/// The longest chain of error sources that is followed.
const SOURCE_LIMIT: usize = 32;
/// A thread's scratch buffer is not kept once it has grown past this.
const SCRATCH_LIMIT: usize = 1 << 20;
const PANICKED: &str = "(formatting this value panicked)";

/// What decides how much of a span's fields is copied.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) callsite: &'static Callsite,
    pub(crate) kind: Kind,
    pub(crate) privacy: Privacy,
    pub(crate) reads: Reads,
}

/// Where a field's role comes from.
#[derive(Clone, Copy)]
pub(crate) enum Roles {
    /// The span's own callsite.
    Declared,
    /// A `jido.record` event.
    ByName,
    /// Any other event.
    Event(Meaning),
}

/// What a capture found besides values.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) outcome: bool,
    cut: bool,
    sources: Option<Vec<SmolStr>>,
}

impl Notes {
    #[inline]
    pub(crate) fn apply(self, raw: &mut RawSpan) {
        raw.progress.outcome |= self.outcome;
        if self.cut {
            raw.loss = Loss::Cut;
        }
        if let Some(sources) = self.sources {
            raw.extras_mut().sources = sources;
        }
    }
}

/// Collects into `F`. One `record` call seldom has more than one field.
pub(crate) struct Copier<'a, F = SmallVec<[Field; 1]>> {
    rules: Rules,
    roles: Roles,
    pub(crate) fields: F,
    /// That of the span's run, if it has one yet.
    pub(crate) history: Option<&'a History>,
    pub(crate) notes: Notes,
}

pub(crate) trait Collect {
    fn put(&mut self, field: Field);
}

impl Collect for Fields {
    #[inline]
    fn put(&mut self, field: Field) {
        self.set(field);
    }
}

impl Collect for SmallVec<[Field; 1]> {
    #[inline]
    fn put(&mut self, field: Field) {
        self.push(field);
    }
}

impl Rules {
    #[inline]
    pub(crate) fn is_read(&self, meaning: Meaning) -> bool {
        match meaning {
            Meaning::Ignored => false,
            Meaning::Request | Meaning::Response => self.reads >= Reads::Bodies,
            _ => self.reads == Reads::Everything || is_label(meaning),
        }
    }
}

impl<F: Collect> Copier<'_, F> {
    pub(crate) fn new(rules: Rules, roles: Roles, fields: F) -> Self {
        Copier { rules, roles, fields, history: None, notes: Notes::default() }
    }

    #[inline]
    fn role(&self, field: &field::Field) -> Role {
        match self.roles {
            Roles::Declared => {
                self.rules.callsite.roles.get(field.index()).copied().unwrap_or(Role::of(Meaning::Ignored))
            }
            Roles::ByName => self.rules.callsite.role(field.name()),
            Roles::Event(meaning) => Role::unlisted(meaning, field.name()),
        }
    }

    fn number(&mut self, field: &field::Field, value: Value) {
        let role = self.role(field);
        self.notes.outcome |= role.outcome;
        if self.rules.is_read(role.meaning) {
            self.fields.put(Field { name: field.name(), role, value });
        }
    }

    /// Whether a text is to be copied. One that is hidden is noted without being formatted.
    #[inline]
    fn wants(&mut self, name: &'static str, role: Role) -> bool {
        self.notes.outcome |= role.outcome;
        let is_read = self.rules.is_read(role.meaning);
        let is_hidden = is_read && (role.secret || self.rules.privacy.hides(self.rules.kind, role.meaning));
        if is_hidden {
            self.fields.put(Field { name, role, value: Value::Hidden });
        }
        is_read && !is_hidden
    }

    #[inline]
    fn copy(&mut self, name: &'static str, role: Role, text: &str) {
        let text = if is_label(role.meaning) { text.trim_ascii() } else { text };
        self.notes.cut |= text.len() > FIELD_LIMIT;
        let value = match (role.meaning, self.history) {
            (Meaning::InputMessages | Meaning::Request, Some(history)) if text.len() <= FIELD_LIMIT => {
                history.value(text)
            }
            _ => Value::Text(limited(text)),
        };
        self.fields.put(Field { name, role, value });
    }

    pub(crate) fn debug(&mut self, name: &'static str, role: Role, value: &dyn fmt::Debug) {
        if self.wants(name, role) {
            formatted(value, FIELD_LIMIT, |text| {
                unwrapped(role.meaning, text).map(|text| self.copy(name, role, &text))
            });
        }
    }

    #[inline]
    pub(crate) fn str(&mut self, name: &'static str, role: Role, value: &str) {
        if self.wants(name, role) {
            self.copy(name, role, value);
        }
    }

    pub(crate) fn serialize<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) {
        let role = self.rules.callsite.role(name);
        if self.wants(name, role) {
            serialized(value, |text| self.copy(name, role, text));
        }
    }

    /// What the span's work returned. For a model call that is a body, unless it is plain text.
    pub(crate) fn result<T: Serialize>(&mut self, value: &T) {
        if self.rules.kind != Kind::Llm || !self.rules.is_read(Meaning::Response) {
            return self.serialize("result", value);
        }
        self.notes.outcome = true;
        serialized(value, |text| {
            let name = if text.trim_ascii_start().starts_with('{') { "response" } else { "result" };
            self.str(name, self.rules.callsite.role(name), text);
        });
    }

    fn error(&mut self, name: &'static str, role: Role, error: &dyn Error) {
        self.debug(name, role, &field::display(error));
        if role.meaning == Meaning::Error
            && self.rules.reads == Reads::Everything
            && !self.rules.privacy.hides_free_text(self.rules.kind)
        {
            let sources = std::iter::successors(error.source(), |source| (*source).source()).take(SOURCE_LIMIT);
            self.notes.sources =
                Some(sources.map(|source| formatted(&field::display(source), FIELD_LIMIT, limited)).collect());
        }
    }
}

impl<F: Collect> Visit for Copier<'_, F> {
    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.str(field.name(), self.role(field), value);
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
        self.debug(field.name(), self.role(field), value);
    }

    fn record_error(&mut self, field: &field::Field, value: &(dyn Error + 'static)) {
        self.error(field.name(), self.role(field), value);
    }

    fn record_bytes(&mut self, field: &field::Field, value: &[u8]) {
        let role = self.role(field);
        if self.wants(field.name(), role) {
            self.copy(field.name(), role, &String::from_utf8_lossy(value));
        }
    }

    fn record_bool(&mut self, field: &field::Field, value: bool) {
        self.number(field, Value::Bool(value));
    }

    fn record_f64(&mut self, field: &field::Field, value: f64) {
        self.number(field, Value::Float(value));
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.number(field, Value::Int(value));
    }

    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.number(field, integer(value));
    }

    fn record_i128(&mut self, field: &field::Field, value: i128) {
        self.number(field, integer(value));
    }

    fn record_u128(&mut self, field: &field::Field, value: u128) {
        self.number(field, integer(value));
    }
}

/// One too large for the wire keeps its digits; as a count it saturates.
fn integer(value: impl TryInto<i64> + ToString + Copy) -> Value {
    value.try_into().map_or_else(|_| Value::Text(value.to_string().into()), Value::Int)
}

#[inline]
fn is_label(meaning: Meaning) -> bool {
    meaning.class() == Class::Structure || meaning == Meaning::UserId
}

/// Names, ids and arguments read the same however they were recorded: `?Some("a")` is `a`.
fn unwrapped(meaning: Meaning, debug: &str) -> Option<Cow<'_, str>> {
    let unquoted = |text| text::unquote(text).unwrap_or(text.into());
    match meaning {
        _ if is_label(meaning) || meaning == Meaning::Parameter => {
            Some(text::inside("Some", debug).unwrap_or(debug)).filter(|text| *text != "None").map(unquoted)
        }
        Meaning::Other | Meaning::Input => Some(unquoted(debug)),
        _ => Some(debug.into()),
    }
}

#[inline]
pub(crate) fn limited(text: &str) -> SmolStr {
    if text.len() > FIELD_LIMIT { [text::prefix(text, FIELD_LIMIT), CUT_MARK].concat().into() } else { text.into() }
}

/// Lends this thread's buffer. It is taken out, as the code that fills it may record spans of its own.
fn with_scratch<T>(with: impl FnOnce(&mut String) -> T) -> T {
    thread_local!(static SCRATCH: Cell<String> = const { Cell::new(String::new()) });
    let mut buffer = SCRATCH.try_with(Cell::take).unwrap_or_default();
    buffer.clear();
    let result = with(&mut buffer);
    if buffer.capacity() <= SCRATCH_LIMIT {
        _ = SCRATCH.try_with(|scratch| scratch.set(buffer));
    }
    result
}

/// Formats a value, stopping just past `limit` bytes.
pub(crate) fn formatted<T>(value: &dyn fmt::Debug, limit: usize, with: impl FnOnce(&str) -> T) -> T {
    struct Bounded<'a>(&'a mut String, usize);

    impl Write for Bounded<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let room = self.1.saturating_sub(self.0.len());
            if text.len() <= room {
                self.0.push_str(text);
                return Ok(());
            }
            if self.0.len() <= self.1 {
                self.0.push_str(&text[..text.ceil_char_boundary(room + 1)]);
            }
            Err(fmt::Error)
        }
    }

    with_scratch(|buffer| {
        let written = catch_unwind(AssertUnwindSafe(|| write!(Bounded(buffer, limit), "{value:?}")));
        with(if written.is_ok() { buffer } else { PANICKED })
    })
}

/// A value as JSON, except that a string is itself. Null is nothing.
pub(crate) fn serialized<T: Serialize + ?Sized>(value: &T, with: impl FnOnce(&str)) {
    match catch_unwind(AssertUnwindSafe(|| serde_json::to_string(value))) {
        Ok(Ok(json)) if json.starts_with('"') => with(&serde_json::from_str::<String>(&json).unwrap_or(json)),
        Ok(Ok(json)) if json == "null" => {}
        Ok(Ok(json)) => with(&json),
        Ok(Err(error)) => with(&format!("(this value cannot be written as JSON: {error})")),
        Err(_) => with(PANICKED),
    }
}
