//! Reads a model call's response or stream, once, for everything that needs it.

use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

use super::{Cause, Failure, Field, Loss, RawSpan, Value};
use crate::providers::{self, Api, Tokens};
use crate::redact;
use crate::schema::{Kind, Meaning, Role};
use crate::util::json::{self, Json, JsonExt};
use crate::util::text::REDACTED;

type Parsed<'a> = Option<Json<'a>>;

self_cell::self_cell!(
    struct Body {
        owner: SmolStr,
        #[covariant]
        dependent: Parsed,
    }
);

/// What a call's bodies say.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    body: Option<Arc<Body>>,
    pub(crate) api: Option<&'static Api>,
    pub(crate) model: Option<SmolStr>,
    pub(crate) finish_reason: Option<SmolStr>,
    pub(crate) tokens: Tokens,
    pub(crate) first_token: Option<Duration>,
    /// Whether a chunk was not JSON.
    pub(crate) unreadable_chunk: bool,
}

impl Reply {
    /// The response's text, already cleaned, and its JSON if it is any.
    pub(crate) fn body(&self) -> Option<(&SmolStr, Option<&Json<'_>>)> {
        self.body.as_ref().map(|body| (body.borrow_owner(), body.borrow_dependent().as_ref()))
    }

    /// The parsed form is taken to be twice the size of the text.
    pub(super) fn bytes(&self) -> usize {
        self.body().map_or(0, |(text, _)| 3 * text.len())
    }

    pub(super) fn shed(&mut self) {
        self.body = None;
    }

    fn read(&mut self, text: SmolStr) -> Option<Failure> {
        let text = match redact::clean(&text) {
            std::borrow::Cow::Owned(cleaned) => cleaned.into(),
            _ => text,
        };
        let body = self.body.insert(Arc::new(Body::new(text, |text| json::parse(text))));
        let json = body.borrow_dependent().as_ref()?;
        self.api = Api::of_response(json);
        self.model = json.at("model").str().filter(|model| !model.is_empty()).map(SmolStr::from);
        self.finish_reason = self.api.and_then(|api| (api.finish_reason)(json)).map(SmolStr::from);
        self.tokens = Tokens::of_response(json);
        let complaint = providers::complaint(json)?;
        Some(Failure {
            cause: Cause::Payload,
            class: complaint.class.map(SmolStr::from),
            message: complaint.message.into(),
        })
    }
}

impl RawSpan {
    /// Whether there is JSON to parse before the span's status and tokens are known.
    pub(crate) fn has_unread_bodies(&self) -> bool {
        self.kind == Kind::Llm
            && self.reply().is_none()
            && (self.extras().is_some_and(|extras| extras.chunks.is_some())
                || self.fields.get(Meaning::Response).and_then(Value::str).is_some()
                || self.fields.has_any([Meaning::Request]))
    }

    pub(crate) fn read_bodies(&mut self) {
        if !self.has_unread_bodies() {
            return;
        }
        let mut reply = Reply::default();
        let streamed = self.read_stream(&mut reply);
        let mut response = None;
        self.fields.retain(|field| match (field.role.meaning, &field.value) {
            (Meaning::Response, Value::Text(text)) => response.replace(text.clone()).is_some(),
            _ => true,
        });
        let failure = response.or(streamed).and_then(|text| reply.read(text));
        if reply.model.is_none() && self.fields.get(Meaning::Model).is_none() {
            reply.model = self.fields.get(Meaning::Request).and_then(|request| requested_model(&request.text()));
        }
        let extras = self.extras_mut();
        extras.failure =
            extras.failure.take().filter(|known| known.cause < Cause::Payload || failure.is_none()).or(failure);
        extras.reply = Some(reply);
    }

    /// Returns the body that the chunks add up to.
    fn read_stream(&mut self, reply: &mut Reply) -> Option<SmolStr> {
        let chunks = self.extras_mut().chunks.take()?;
        let (merged, first_token) = chunks.merge();
        reply.first_token = first_token.and_then(|at| at.duration_since(self.start).ok());
        reply.unreadable_chunk = merged.unreadable;
        let is_plain = !merged.text.is_empty() && !merged.unreadable;
        // An API's stream that runs dry before its last chunk was cut short.
        self.progress.outcome |= merged.finished || (chunks.exhausted && (merged.body.is_none() || is_plain));
        if chunks.is_cut() {
            self.loss = self.loss.max(Loss::Cut);
        }
        if !merged.text.is_empty() && self.fields.get(Meaning::OutputMessages).is_none() {
            // A chunk that could not be read may echo the request.
            let is_hidden = self.privacy.hides(Kind::Llm, Meaning::Output)
                || (merged.unreadable && redact::bodies::hides_unreadable(self.privacy, Meaning::Response));
            let text = if is_hidden { REDACTED } else { &merged.text };
            let message = json::object([("role", json::string("assistant")), ("content", json::string(text))]);
            let value = Value::Text(message.compact().into());
            self.fields.set(Field { name: "output_messages", role: Role::of(Meaning::OutputMessages), value });
        }
        merged.body.map(SmolStr::from)
    }
}

/// A failed call names its model only in the request, which is not worth building a tree of for that.
fn requested_model(request: &str) -> Option<SmolStr> {
    let mut reader = jiter::Jiter::new(json::candidate(request)?.as_bytes());
    let mut found = reader.next_object().ok()?? == "model";
    while !found {
        reader.next_skip().ok()?;
        found = reader.next_key().ok()?? == "model";
    }
    reader.next_str().ok().map(SmolStr::from)
}
