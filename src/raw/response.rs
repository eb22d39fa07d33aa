//! Reads what a model call's status and counts depend on from its response or stream.

use std::cell::OnceCell;
use std::time::Duration;

use jiter::{Jiter, Peek};
use smol_str::SmolStr;

use super::{Cause, Field, RawSpan, Value};
use crate::model::{Loss, Tokens};
use crate::providers::stream::{Joined, Piece};
use crate::providers::{Api, ErrorBody};
use crate::redact;
use crate::schema::{Kind, Meaning};
use crate::util::json::{self, Json};
use crate::util::text::REDACTED;

/// What a call's response says, besides the fields that are derived from it.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(crate) api: Option<&'static Api>,
    pub(super) tokens: Tokens,
    pub(crate) first_token: Option<Duration>,
    pub(crate) has_unreadable_chunk: bool,
}

/// A parsed response, passed along with its span so that it need not be parsed again.
pub(crate) struct Response<'t> {
    pub(crate) text: &'t str,
    pub(crate) json: Json<'t>,
}

impl RawSpan {
    /// Whether there is JSON to parse before the span's status and tokens are known.
    pub(crate) fn has_unread_bodies(&self) -> bool {
        let is_spread = |extras: &super::Extras| extras.stream.is_some() || !extras.earlier_attempts.is_empty();
        self.kind == Kind::Llm
            && (self.fields.has_any([Meaning::Request, Meaning::Response])
                || self.extras.as_deref().is_some_and(is_spread))
    }

    /// `text` is where the response's text is kept while its tree is in use.
    pub(super) fn read_response<'t>(&mut self, text: &'t OnceCell<SmolStr>) -> Option<Response<'t>> {
        let mut reply = Reply::default();
        let streamed = self.read_stream(&mut reply);
        self.join_buffered_stream();
        let response = match (self.fields.get(Meaning::Response), streamed) {
            (Some(Value::Text(recorded)), _) => {
                let text = text.get_or_init(|| recorded.clone());
                json::parse(text).map(|json| Response { text, json })
            }
            (None, Some(json)) => {
                let text = text.get_or_init(|| json.compact().into());
                self.fields.set(Field::new("response", Meaning::Response, Value::Text(text.clone())));
                Some(Response { text, json })
            }
            _ => None,
        };
        let json = response.as_ref().map_or(&json::NULL, |response| &response.json);
        (reply.api, reply.tokens) = (Api::of_response(json), Tokens::of_response(json));
        let is_named = self.fields.has_any([Meaning::Model]);
        let model =
            json.at("model").word().map(SmolStr::from).or_else(|| (!is_named).then(|| self.skim_request().0)?);
        let reason = reply.api.and_then(|api| (api.finish_reason)(json)).map(SmolStr::from);
        for (meaning, word) in [(Meaning::BodyModel, model), (Meaning::FinishReason, reason)] {
            word.into_iter().for_each(|word| self.fields.set(Field::derived(meaning, Value::Text(word))));
        }
        if let Some(ErrorBody { class, message }) = ErrorBody::of(json) {
            self.fail(Cause::Payload, class.as_deref(), message.as_deref().unwrap_or("the model call failed"));
        }
        self.extras_mut().reply = Some(reply);
        response
    }

    /// A `response` may be all the events of a stream. A secret that they split is found only once they are joined.
    fn join_buffered_stream(&mut self) {
        let Some(field) = self.fields.field(Meaning::Response) else { return };
        let Some(events) = field.value.str().filter(|text| json::candidate(text).is_none()) else { return };
        let mut joined = Joined::default();
        joined.push(Piece::Chunk, events.trim_start_matches('\u{feff}'), self.start);
        if let (body @ Json::Object(_), is_finished) = joined.finish() {
            self.fields.set(Field { value: Value::Text(body.compact().into()), ..*field });
            (self.progress.outcome, self.progress.expects_outcome) = (is_finished, true);
        }
    }

    /// Returns the body that the chunks add up to.
    fn read_stream(&mut self, reply: &mut Reply) -> Option<Json<'static>> {
        let (mut joined, is_exhausted, is_cut) = self.extras_mut().stream.take()?.finish();
        let (body, is_finished) = joined.finish();
        reply.first_token = joined.first_token().map(|at| at - self.start);
        reply.has_unreadable_chunk = joined.has_unreadable;
        let is_plain = !joined.text.is_empty() && !joined.has_unreadable;
        // An API's stream that runs dry before its last chunk was cut short.
        self.progress.outcome |= is_finished || (is_exhausted && (body.is_null() || is_plain));
        self.loss = self.loss.max(if is_cut { Loss::Cut } else { Loss::None });
        if !joined.text.is_empty() && !self.fields.has_any([Meaning::OutputMessages]) {
            // A chunk that could not be read may echo the request.
            let is_hidden = self.privacy.hides(Kind::Llm, Meaning::Output)
                || (joined.has_unreadable && redact::hides_unreadable(self.privacy, Meaning::Response));
            let text = if is_hidden { REDACTED } else { &joined.text };
            let message = json::object([("role", json::string("assistant")), ("content", json::string(text))]);
            self.fields.set(Field::derived(Meaning::OutputMessages, message.compact().into()));
        }
        Some(body).filter(|body| !body.is_null())
    }

    /// The model that the request names, and whether it asks for a text completion. Neither is worth a tree.
    pub(crate) fn skim_request(&self) -> (Option<SmolStr>, bool) {
        let request = self.fields.get(Meaning::Request).map(Value::text).unwrap_or_default();
        let mut reader = Jiter::new(json::candidate(&request).unwrap_or_default().as_bytes());
        let (mut model, mut is_completion) = (None, None);
        let mut key = reader.next_object().ok().flatten().map(SmolStr::from);
        while let Some(name) = key.filter(|_| model.is_none() || is_completion.is_none()) {
            match (&*name, reader.peek()) {
                ("model", Ok(Peek::String)) => model = reader.known_str().ok().map(SmolStr::from),
                (name, value) => {
                    let is_prompt = name == "prompt" && !matches!(value, Ok(Peek::Object));
                    is_completion = is_completion.or((is_prompt || name == "messages").then_some(is_prompt));
                    _ = (model.is_none() || is_completion.is_none()).then(|| reader.next_skip());
                }
            }
            key = reader.next_key().ok().flatten().map(SmolStr::from);
        }
        (model, is_completion == Some(true))
    }
}
