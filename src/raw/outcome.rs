//! How a span ended: its status, end time and token counts.

use std::time::SystemTime;

use smol_str::SmolStr;

use super::{RawSpan, Value};
use crate::providers::Tokens;
use crate::schema::{Count, Kind, Meaning};
use crate::util::json;
use crate::util::text::REDACTED;

/// What happened to a span while it was open.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// Its last exit, record or own event.
    pub(crate) last: Option<SystemTime>,
    pub(crate) closed: Option<SystemTime>,
    /// How many times it is entered now.
    pub(crate) depth: u32,
    pub(crate) entered: bool,
    pub(crate) outcome: bool,
    /// It declared an outcome field or began a stream, or was still open at shutdown.
    pub(crate) expects_outcome: bool,
    /// It was made or entered by a destructor during a panic that is not its own.
    pub(crate) amid_panic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    Error,
    Unfinished,
    Unset,
}

impl Status {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Status::Ok => "ok",
            Status::Error => "error",
            Status::Unfinished => "unfinished",
            Status::Unset => "unset",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    /// The error's type, which is shown even when its message is hidden.
    pub(crate) class: Option<SmolStr>,
    pub(crate) message: SmolStr,
}

/// Where a failure showed, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// An `error` field or `err` event.
    Field,
    /// An error body or returned `Err`, which log lines must not repeat.
    Payload,
    Status,
    // An outcome overrules those below.
    Panic,
    Event,
}

impl RawSpan {
    /// Notes a failure, unless a more telling one is known.
    pub(crate) fn fail(&mut self, cause: Cause, message: SmolStr) {
        let failure = &mut self.extras_mut().failure;
        if failure.as_ref().is_none_or(|known| cause < known.cause) {
            *failure = Some(Failure { cause, class: (cause == Cause::Panic).then(|| "panic".into()), message });
        }
    }

    /// The failure's message, as far as privacy allows. An error often quotes the input that caused it.
    pub(crate) fn failure_message(&self) -> &str {
        match self.failure() {
            Some(failure) if matches!(failure.cause, Cause::Status | Cause::Panic) => &failure.message,
            Some(_) if self.privacy.hides_free_text(self.kind) => REDACTED,
            Some(failure) if !failure.message.is_empty() => &failure.message,
            _ => "error",
        }
    }

    /// Whether [`Record::conclude`] could need the time of the close, which costs a clock reading.
    pub(crate) fn may_end_at_close(&self) -> bool {
        !(self.progress.outcome && self.progress.last.is_some() && self.progress.depth == 0)
    }

    /// Settles status, end time and the span's own token counts. `children` is the last end of a child.
    pub(crate) fn conclude(&mut self, children: Option<SystemTime>) {
        if self.fields.has_any([Meaning::Error, Meaning::ErrorType, Meaning::Status]) {
            self.read_failure();
        }
        let Progress { last, closed, depth, entered, outcome, expects_outcome, .. } = self.progress;
        let cause = self.failure().map(|failure| failure.cause);
        let reported = cause.is_some_and(|cause| cause < Cause::Panic);
        self.status = match cause {
            Some(_) if reported || !outcome => Status::Error,
            _ if outcome => Status::Ok,
            _ if expects_outcome => Status::Unfinished,
            _ => Status::Unset,
        };
        if self.status == Status::Ok && cause.is_some() {
            self.extras_mut().failure = None;
        }
        let end = match (outcome || reported, self.status) {
            _ if depth > 0 => None,
            (true, _) => last,
            (false, Status::Unfinished) => None,
            (false, _) => last.max(children).filter(|_| entered),
        };
        self.end = end.or(closed).unwrap_or(self.start).max(self.start);
        if self.fields.has_any([Meaning::Tokens, Meaning::Count]) || self.reply().is_some() {
            self.tokens = self.own_tokens();
        }
    }

    #[inline(never)]
    fn read_failure(&mut self) {
        // `error = false` and `error = ?None` say that there is none.
        let error = self.fields.label(Meaning::Error).filter(|text| !["false", "None", "null"].contains(&&**text));
        if let Some(message) = error.map(|text| if text == "true" { "error".into() } else { SmolStr::from(text) }) {
            self.fail(Cause::Field, message);
        }
        let is_failure = |text: &str| ["error", "failure", "failed"].iter().any(|word| word.eq_ignore_ascii_case(text));
        let class = self.fields.label(Meaning::ErrorType).map(SmolStr::from);
        let status =
            self.fields.all(Meaning::Status).filter_map(|field| field.value.str()).find(|text| is_failure(text));
        // By the GenAI conventions, only a failed call has an error type.
        if let Some(message) = status.map(SmolStr::from).or_else(|| class.clone().filter(|_| self.callsite.is_gen_ai()))
        {
            self.fail(Cause::Status, class.clone().unwrap_or(message));
        }
        if class.is_some() && self.failure().is_some() {
            self.extras_mut().failure.iter_mut().for_each(|failure| failure.class = class.clone());
        }
    }

    /// Single fields win over the `tokens` object, and both over a body.
    fn own_tokens(&self) -> Tokens {
        let object = self.fields.get(Meaning::Tokens);
        let mut tokens =
            object.and_then(Value::str).and_then(json::parse).map(|usage| Tokens::read(&usage)).unwrap_or_default();
        tokens.set(Count::Total, object.and_then(Value::int));
        for field in self.fields.all(Meaning::Count) {
            field.role.count.into_iter().for_each(|count| tokens.set(count, field.value.int()));
        }
        if self.callsite.is_gen_ai() {
            tokens.include_cache();
        }
        match self.reply() {
            // Its total waits for what its descendants add.
            _ if self.kind == Kind::Agent => tokens,
            reply => tokens.over(&reply.map(|reply| reply.tokens).unwrap_or_default()),
        }
    }
}
