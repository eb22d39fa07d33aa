//! Copies field values out of `tracing`'s visitor. This is the only work that grows with a payload on
//! the application's thread.

use std::error::Error;
use std::fmt;

use serde::Serialize;
use smallvec::SmallVec;
use tracing::field::{self, Visit};

use super::format::{formatted, serialized, serialized_body};
use crate::model::{Event, Loss};
use crate::pipeline::Reads;
use crate::providers::route;
use crate::providers::stream::Piece;
use crate::raw::{Field, Fields, History, RawSpan, Step, Value};
use crate::redact::{Hide, Privacy};
use crate::schema::{Callsite, Kind, Meaning, Role};
use crate::util::json;
use crate::util::text::{self, FIELD_LIMIT, Text};

/// The longest chain of error sources that is followed.
const SOURCE_LIMIT: usize = 32;
/// The most bytes kept of a URL.
const URL_LIMIT: usize = 2048;
/// The name of the field that holds an error's sources.
const CAUSES: &str = Event::EXCEPTION_CAUSES;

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
    /// The span's own callsite, as the span opens.
    AtCreation,
    /// The same, later.
    Declared,
    /// A `jido.record` event.
    ByName,
    /// Any other event.
    Event(Meaning),
}

/// What a copier found besides values.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) outcome: bool,
    /// The span's work has returned.
    pub(crate) returned: bool,
    pub(crate) step: Option<Step>,
    request: bool,
    cut: bool,
    /// A response that is not text.
    binary: Option<Box<[u8]>>,
}

impl Notes {
    /// Comes before the fields are set, as they may be those of a new attempt.
    #[inline]
    pub(crate) fn apply(self, raw: &mut RawSpan) {
        self.step.into_iter().for_each(|step| raw.take_step(step));
        raw.progress.outcome |= self.outcome;
        raw.progress.has_returned |= self.returned;
        raw.progress.has_request |= self.request;
        if let Some(bytes) = self.binary {
            raw.take_buffered_stream(&bytes);
        }
        if self.cut {
            raw.loss = Loss::Cut;
        }
    }
}

/// Collects into `F`. One `record` call seldom has more than one field.
pub(crate) struct Copier<'a, F = SmallVec<[Field; 1]>> {
    rules: Rules,
    roles: Roles,
    pub(crate) fields: F,
    /// Keeps a long text in the [`History`] of the span's run, if it has one yet.
    pub(crate) history: &'a dyn Fn(&str) -> Option<Value>,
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
            // It can say that the tool failed.
            Meaning::Output if self.kind == Kind::Tool => self.reads >= Reads::Bodies,
            _ => self.reads == Reads::Everything || meaning.is_label(),
        }
    }
}

impl<F: Collect> Copier<'_, F> {
    pub(crate) fn new(rules: Rules, roles: Roles, fields: F) -> Self {
        Copier { rules, roles, fields, history: &|_| None, notes: Notes::default() }
    }

    #[inline]
    fn role(&self, field: &field::Field) -> Role {
        let Rules { callsite, privacy, .. } = self.rules;
        let declared = || callsite.roles.get(field.index()).copied().unwrap_or(Role::of(Meaning::Ignored));
        match self.roles {
            Roles::AtCreation => match declared() {
                role if !role.may_be_argument => role,
                role if callsite.is_function() => role.as_argument(),
                // A name or id that may be an input cannot be hidden and still be a name or id.
                role if privacy.on(Hide::Inputs)
                    && !role.outcome
                    && !matches!(role.meaning, Meaning::Error | Meaning::Label | Meaning::ScoreLabel) =>
                {
                    Role { meaning: Meaning::Other, ..role }
                }
                role => role,
            },
            Roles::Declared => Role { may_be_argument: false, ..declared() },
            Roles::ByName => callsite.role(field.name()),
            Roles::Event(meaning) => Role::unlisted(meaning, field.name()),
        }
    }

    #[inline]
    fn put(&mut self, name: &'static str, role: Role, value: Value) {
        let code = (role.meaning == Meaning::Status).then(|| value.status_code()).flatten();
        if let Some(code) = code {
            self.notes.step = Some(Step::StatusCode(code));
        }
        // A model's reply can fail long after its status line.
        self.notes.outcome |= role.outcome && !(code.is_some() && self.rules.kind.is_call());
        self.fields.put(Field { name, role, value });
    }

    fn number(&mut self, field: &field::Field, value: Value) {
        match self.role(field) {
            role if self.rules.is_read(role.meaning) => self.put(field.name(), role, value),
            role => self.notes.outcome |= role.outcome,
        }
    }

    /// Whether a text is to be copied. One that is hidden is noted without being formatted.
    #[inline]
    fn wants(&mut self, name: &'static str, role: Role) -> bool {
        self.notes.outcome |= role.outcome && role.meaning != Meaning::Status;
        self.notes.request |= role.meaning == Meaning::Request;
        let is_read = self.rules.is_read(role.meaning);
        let is_hidden = is_read && (role.secret || self.rules.privacy.skips(self.rules.kind, role.meaning));
        if is_hidden {
            self.put(name, role, Value::Hidden);
        }
        is_read && !is_hidden
    }

    #[inline]
    fn copy(&mut self, name: &'static str, role: Role, text: &str) {
        let text = if role.meaning.is_label() { text.trim_ascii() } else { text };
        if role.meaning == Meaning::Url {
            return self.url(name, role, text);
        }
        self.notes.cut |= text.len() > FIELD_LIMIT;
        let text = text::cut(text, FIELD_LIMIT);
        let is_history =
            text.len() >= History::WORTH_SHARING && matches!(role.meaning, Meaning::InputMessages | Meaning::Request);
        let shared = is_history.then(|| (self.history)(&text)).flatten();
        self.put(name, role, shared.unwrap_or_else(|| Value::from(&*text)));
    }

    /// Whatever else is in a field called `url` is an unknown field.
    #[inline(never)]
    fn url(&mut self, name: &'static str, role: Role, text: &str) {
        match route::bare(text) {
            Some(url) => self.put(name, role, Value::from(text::prefix(&url, URL_LIMIT))),
            None => self.str(name, Role::of(Meaning::Other), text),
        }
    }

    pub(crate) fn bytes(&mut self, name: &'static str, role: Role, bytes: &[u8]) {
        match bytes {
            // An AWS event stream starts so.
            [0, ..] if role.meaning == Meaning::Response && self.rules.kind == Kind::Llm => {
                self.notes.binary = self.rules.is_read(role.meaning).then(|| bytes.into());
                self.notes.outcome |= self.notes.binary.is_none();
            }
            _ if self.wants(name, role) => self.copy(name, role, &text::decoded(bytes)),
            _ => {}
        }
    }

    pub(crate) fn debug(&mut self, name: &'static str, role: Role, value: &dyn fmt::Debug) {
        if self.wants(name, role) {
            formatted(value, FIELD_LIMIT, |text| match optional_scalar(role, text) {
                Some(scalar) => self.put(name, role, scalar),
                None => _ = unwrapped(role, text).map(|text| self.copy(name, role, &text)),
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
        self.serialize_as(name, self.rules.callsite.role(name), value);
    }

    pub(crate) fn serialize_as<T: Serialize + ?Sized>(&mut self, name: &'static str, role: Role, value: &T) {
        if matches!(role.meaning, Meaning::Request | Meaning::Response) && self.rules.is_read(role.meaning) {
            serialized_body(value, |body, _| self.bytes(name, role, body));
        } else if self.wants(name, role) {
            let is_unknown = matches!(role.meaning, Meaning::Other | Meaning::Vendor | Meaning::Attribute);
            serialized(value, |text, is_json| match (is_json && is_unknown).then(|| scalar(text)).flatten() {
                Some(scalar) => self.put(name, role, scalar),
                None => self.copy(name, role, text),
            });
        }
    }

    /// What the span's work returned. For a model call that is a body, unless it is plain text.
    pub(crate) fn result<T: Serialize>(&mut self, value: &T) {
        (self.notes.outcome, self.notes.returned) = (true, true);
        if self.rules.kind != Kind::Llm || !self.rules.is_read(Meaning::Response) {
            return self.serialize("result", value);
        }
        serialized_body(value, |body, piece| {
            let is_body = piece == Piece::Chunk || body.trim_ascii_start().starts_with(b"{");
            let name = if is_body { "response" } else { "result" };
            self.bytes(name, self.rules.callsite.role(name), body);
        });
    }

    /// An error that need not be an `Error`. Its sources show in its alternate form, as anyhow's do, or in `Debug`.
    pub(crate) fn failure(&mut self, error: &(impl fmt::Display + fmt::Debug)) {
        let message = formatted(&format_args!("{error:#}"), FIELD_LIMIT, str::to_owned);
        self.str("error", Role::of(Meaning::Error), &message);
        if self.wants(CAUSES, Role::of(Meaning::Causes)) {
            formatted(error, FIELD_LIMIT, |debug| {
                let says_more = text::unquote(debug).as_deref().unwrap_or(debug) != message;
                self.copy(CAUSES, Role::of(Meaning::Causes), if says_more { debug } else { "" });
            });
        }
    }

    /// An HTTP client's error says little without its causes, and repeats the URL.
    #[cfg(any(feature = "reqwest", feature = "aws", feature = "rmcp"))]
    pub(crate) fn transport_error(&mut self, error: &dyn Error) {
        let causes = std::iter::successors(Some(error), |error| (*error).source()).take(SOURCE_LIMIT);
        let mut said: Vec<_> =
            causes.map(|cause| formatted(&field::display(cause), FIELD_LIMIT, route::with_bare_urls)).collect();
        // A wrapper may quote its source.
        said.dedup_by(|source, error| error.ends_with(&**source));
        self.str("error", Role::of(Meaning::Error), &said.join(": "));
    }

    fn error(&mut self, name: &'static str, role: Role, error: &dyn Error) {
        self.debug(name, role, &field::display(error));
        if role.meaning == Meaning::Error {
            let chain = fmt::from_fn(|f| {
                let sources = std::iter::successors(error.source(), |source| (*source).source()).take(SOURCE_LIMIT);
                error.source().map_or(Ok(()), |_| write!(f, "{error}"))?;
                sources.into_iter().try_for_each(|source| write!(f, "\ncaused by: {source}"))
            });
            self.debug(CAUSES, Role::of(Meaning::Causes), &chain);
        }
    }
}

impl<F: Collect> Visit for Copier<'_, F> {
    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.str(field.name(), self.role(field), value);
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
        let role = self.role(field);
        // The alternate form of `%error` has anyhow's causes, but that of `?error` only more lines.
        let with_causes = fmt::from_fn(|f| match format!("{value:#?}") {
            line if !line.contains('\n') => f.write_str(&line),
            _ => value.fmt(f),
        });
        self.debug(field.name(), role, if role.meaning == Meaning::Error { &with_causes } else { value });
    }

    fn record_error(&mut self, field: &field::Field, value: &(dyn Error + 'static)) {
        self.error(field.name(), self.role(field), value);
    }

    fn record_bytes(&mut self, field: &field::Field, value: &[u8]) {
        self.bytes(field.name(), self.role(field), value);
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

/// The number or boolean that JSON text is, unless it is an integer too large for the wire.
fn scalar(json: &str) -> Option<Value> {
    let float = || json.parse().ok().filter(|_| json.contains(['.', 'e'])).map(Value::Float);
    json.parse().map(Value::Int).or(json.parse().map(Value::Bool)).ok().or_else(float)
}

/// The number or boolean in an argument that `Debug` printed as `Some(3)`.
fn optional_scalar(role: Role, debug: &str) -> Option<Value> {
    let is_argument = role.may_be_argument && matches!(role.meaning, Meaning::Argument | Meaning::Other);
    scalar(text::inside("Some", debug).filter(|_| is_argument)?)
}

/// One too large for the wire keeps its digits; as a count it saturates.
fn integer(value: impl TryInto<i64> + ToString + Copy) -> Value {
    value.try_into().map_or_else(|_| Value::Text(value.to_string().into()), Value::Int)
}

/// Names, ids and arguments read the same however they were recorded: `?Some("a")` is `a`.
pub(super) fn unwrapped(role: Role, debug: &str) -> Option<Text<'_>> {
    let present = || Some(text::inside("Some", debug).unwrap_or(debug)).filter(|text| *text != "None");
    match role.meaning {
        Meaning::Parameter | Meaning::Argument => present().map(plain),
        Meaning::Other if role.may_be_argument => present().map(plain),
        Meaning::Other | Meaning::Vendor | Meaning::Input => Some(plain(debug)),
        meaning if meaning.is_label() => present().map(plain),
        Meaning::Output => Some(json::from_debug(debug).map_or(debug.into(), Text::from)),
        _ => Some(debug.into()),
    }
}

/// What `Debug` printed, as the string or the JSON that it was if it was either.
pub(super) fn plain(debug: &str) -> Text<'_> {
    text::unquote(debug).or_else(|| json::from_debug(debug).map(Text::from)).unwrap_or(debug.into())
}
