//! Reads what a model call's status and counts depend on from its response or stream.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use jiter::{Jiter, Peek};
use serde::de::IgnoredAny;
use smol_str::SmolStr;

use super::{Cause, Field, RawSpan, Value};
use crate::model::{Loss, Tokens};
use crate::providers::route::Route;
use crate::providers::stream::{Joined, Joiner, Piece};
use crate::providers::{self, Api, ErrorBody, OddEnding, embeddings, is_first_chunk};
use crate::redact;
use crate::schema::{Kind, Meaning, Role};
use crate::util::json::{self, Json};
use crate::util::text::REDACTED;

/// What a call's response says, besides the fields that are derived from it.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(crate) api: Option<&'static Api>,
    pub(super) tokens: Tokens,
    pub(crate) ending: Option<OddEnding>,
    pub(crate) first_token: Option<Duration>,
    pub(crate) has_unreadable_chunk: bool,
    /// The response is what a stream added up to.
    is_joined: bool,
}

/// A parsed response, passed along with its span so that it need not be parsed again.
pub(crate) struct Response<'t> {
    pub(crate) text: &'t str,
    pub(crate) json: Json<'t>,
}

/// Where the text of a [`Response`] is kept while its tree is in use.
#[derive(Default)]
pub(crate) struct ResponseText {
    recorded: OnceCell<Value>,
    joined: OnceCell<Value>,
    arena: json::Arena,
}

impl RawSpan {
    /// Whether there is JSON to parse before the span's status and tokens are known.
    pub(crate) fn has_unread_bodies(&self) -> bool {
        let is_spread = |extras: &super::Extras| extras.stream.is_some() || !extras.earlier_attempts.is_empty();
        self.kind.is_call()
            && (self.fields.has_any([Meaning::Request, Meaning::Response])
                || self.extras.as_deref().is_some_and(is_spread))
    }

    /// Reading it again changes nothing.
    pub(super) fn read_response<'t>(&mut self, kept: &'t ResponseText) -> Option<Response<'t>> {
        if self.is_captured() && self.reply().is_none() {
            self.doubt_outcome();
        }
        let mut reply = self.extras_mut().reply.take().unwrap_or_default();
        let streamed = self.read_stream(&mut reply);
        let recorded = self.fields.get(Meaning::Response).cloned();
        let json = recorded.as_ref().and_then(Value::str).and_then(json::candidate);
        // Nearly every response is one object. Whatever else it is, it may be all the chunks of a stream.
        let is_object = json.is_some_and(|text| text.starts_with('{'));
        let whole = recorded.as_ref().filter(|_| is_object).and_then(|recorded| {
            let text = kept.recorded.get_or_init(|| recorded.clone()).str()?;
            // A long one is mostly log probabilities or vectors, whose many values would leave an arena half empty.
            let json = if text.len() > 16 << 10 { json::parse(text) } else { json::parse_in(text, &kept.arena) };
            Some(Response { text, json: json.filter(|json| reply.is_joined || !is_first_chunk(json))? })
        });
        // A body that the application dropped at its very end is whole all the same.
        self.progress.outcome |= whole.is_some() && !reply.is_joined;
        let response = whole.or_else(|| {
            let json = match &recorded {
                Some(recorded) => self.join_buffered_stream(recorded.str()?, &mut reply)?,
                None => streamed?,
            };
            let value = Value::from(json.compact());
            self.fields.set(Field { value: value.clone(), ..self.response_field() });
            reply.is_joined = true;
            Some(Response { text: kept.joined.get_or_init(|| value).str()?, json })
        });
        let array = recorded.as_ref().filter(|_| response.is_none()).and_then(|text| json::parse(text.str()?));
        let is_redirect = self.status_codes().any(|code| (300..400).contains(&code));
        self.progress.outcome = (self.progress.outcome || array.is_some()) && !is_redirect;
        self.progress.expects_outcome |= is_redirect;
        if self.is_captured() && (self.progress.has_returned || self.fields.all(Meaning::Url).nth(1).is_some()) {
            self.prefer_wire(reply.has_unreadable_chunk || self.fields.has_any([Meaning::Response]));
        }
        self.read_body(response.as_ref().map(|of| &of.json).or(array.as_ref()).unwrap_or(&json::NULL), reply);
        response
    }

    /// That a body ended, or that the function around the call returned, does not say that a model replied.
    fn doubt_outcome(&mut self) {
        let is_told = |Field { name, role, value }: &Field| {
            role.outcome && *name != Field::RETURN && (role.meaning != Meaning::Status || value.status_code().is_none())
        };
        self.progress.outcome &= self.progress.is_reply_trusted || self.fields.iter().any(is_told);
    }

    /// What a function returns is not the model's reply, and its `url` may be only a base, or a page to ask about.
    fn prefer_wire(&mut self, has_body: bool) {
        self.fields.retain(|field| {
            if field.role.meaning == Meaning::Url && Route::to(&field.value.text()).next().is_none() {
                field.role = Role::of(Meaning::Other);
            }
            !(has_body && field.name == Field::RETURN)
        });
    }

    fn response_field(&self) -> Field {
        let made = || Field::new("response", Meaning::Response, Value::Hidden);
        self.fields.field(Meaning::Response).cloned().unwrap_or_else(made)
    }

    fn read_body(&mut self, body: &Json<'_>, mut reply: Reply) {
        if self.kind == Kind::Llm {
            reply.api = reply.api.or_else(|| Api::of_response(body));
            reply.tokens = reply.api.map_or(Tokens::of_response as fn(&Json<'_>) -> Tokens, |api| api.tokens)(body);
            reply.ending = OddEnding::of_response(body);
        } else {
            reply.tokens = embeddings::tokens(body);
        }
        // A library knows less of its call than the wire does.
        if self.callsite.is_gen_ai() && reply.api.is_some() && self.fields.has_any([Meaning::Request]) {
            use Meaning::*;
            let is_replaced = |of| matches!(of, InputMessages | System | OutputMessages | Tools | FinishReason);
            let has_tokens = !reply.tokens.is_empty();
            self.fields
                .retain(|field| !(is_replaced(field.role.meaning) || (has_tokens && field.role.meaning == Count)));
        }
        let is_named = self.fields.has_any([Meaning::Model]);
        let model =
            providers::model(body).map(SmolStr::from).or_else(|| (!is_named).then(|| self.requested_model())?);
        let reason = reply.api.and_then(|api| (api.finish_reason)(body)).map(Value::from);
        let cost = providers::cost(body).map(Value::Float);
        for (meaning, value) in
            [(Meaning::BodyModel, model.map(Value::Text)), (Meaning::FinishReason, reason), (Meaning::Cost, cost)]
        {
            value.into_iter().for_each(|value| self.fields.set(Field::derived(meaning, value)));
        }
        if let Some(ErrorBody { class, message }) = ErrorBody::of(body) {
            self.fail(Cause::Payload, class.as_deref(), message.as_deref().unwrap_or("the model call failed"));
        }
        self.extras_mut().reply = Some(reply);
    }

    /// A `response` may be all the chunks of a stream. A secret that they split is found only once they are joined.
    fn join_buffered_stream(&mut self, chunks: &str, reply: &mut Reply) -> Option<Json<'static>> {
        let mut joiner = Joiner::default();
        (self.kind == Kind::Llm).then(|| joiner.push(Piece::Chunk, chunks.as_bytes(), self.start))?;
        let Joined { body, api, is_finished, .. } = joiner.finish(self.start);
        let is_stream = api.is_some() || (!body.is_null() && json::candidate(chunks).is_none());
        is_stream.then(|| {
            (self.progress.outcome, self.progress.expects_outcome, reply.api) = (is_finished, true, api);
            body
        })
    }

    /// Takes a response that is all the bytes of a stream.
    pub(crate) fn take_buffered_stream(&mut self, bytes: &[u8]) {
        let stream = self.extras_mut().stream.insert(Default::default());
        stream.push(Piece::Chunk, bytes, Instant::now());
        stream.end();
        (self.progress.is_buffered, self.progress.expects_outcome) = (true, true);
    }

    /// Returns the body that the chunks add up to.
    fn read_stream(&mut self, reply: &mut Reply) -> Option<Json<'static>> {
        let (joined, is_exhausted) = self.extras_mut().stream.take()?.finish();
        let Joined { body, text, has_unreadable, .. } = joined;
        reply.first_token = joined.first_token.map(|at| at - self.start).filter(|_| !self.progress.is_buffered);
        reply.has_unreadable_chunk = has_unreadable;
        let is_plain = !text.is_empty() && !has_unreadable;
        // Chunks of an API that we do not know, or whatever else a server sent in place of a stream.
        let is_foreign = has_unreadable && (text.starts_with('{') || self.is_captured());
        let may_be_whole = !self.is_captured() || (is_foreign && is_json_sequence(&text));
        // An API's stream that runs dry before its last chunk was cut short.
        self.progress.outcome |= joined.is_finished || (is_exhausted && (body.is_null() || is_plain) && may_be_whole);
        self.loss = self.loss.max(if joined.is_cut { Loss::Cut } else { Loss::None });
        if !self.fields.has_any([Meaning::Response]) {
            reply.api = joined.api;
        }
        if self.failing_status().is_some() && !text.is_empty() && body.is_null() {
            self.fields.set(Field { value: text.into(), ..self.response_field() });
        } else if !text.is_empty() && !self.fields.has_any([Meaning::OutputMessages]) {
            // A chunk that could not be read may echo the request.
            let is_hidden = self.privacy.hides(Kind::Llm, Meaning::Output)
                || (has_unreadable && redact::hides_unreadable(self.privacy, Meaning::Response));
            let text = if is_hidden { REDACTED } else { &text };
            let message = || json::object([("role", json::string("assistant")), ("content", json::string(text))]);
            self.fields.set(match is_foreign {
                true => Field::derived(Meaning::Output, text.into()),
                false => Field::derived(Meaning::OutputMessages, message().compact().into()),
            });
        }
        Some(body).filter(|body| !body.is_null())
    }

    fn requested_model(&self) -> Option<SmolStr> {
        self.skim_request().0.or_else(|| {
            let request = self.fields.get(Meaning::Request).filter(|_| self.kind == Kind::Embedding)?.text();
            Some(embeddings::model(&json::parse(&request)?)?.into())
        })
    }

    /// The model that the request names, and whether it asks for a text completion. Neither is worth a tree.
    pub(crate) fn skim_request(&self) -> (Option<SmolStr>, bool) {
        let request = self.fields.get(Meaning::Request).map(Value::text).unwrap_or_default();
        let mut reader = Jiter::new(json::candidate(&request).unwrap_or_default().as_bytes());
        let (mut model, mut is_completion) = (None, None);
        let mut key = reader.next_object().ok().flatten().map(SmolStr::from);
        while let Some(name) = key.filter(|_| model.is_none() || is_completion.is_none()) {
            match (&*name, reader.peek()) {
                ("model" | "modelId", Ok(Peek::String)) => model = reader.known_str().ok().map(SmolStr::from),
                (name, value) => {
                    let is_prompt = name == "prompt" && !matches!(value, Ok(Peek::Object));
                    is_completion =
                        is_completion.or((is_prompt || name == "messages" || name == "contents").then_some(is_prompt));
                    _ = (model.is_none() || is_completion.is_none()).then(|| reader.next_skip());
                }
            }
            key = reader.next_key().ok().flatten().map(SmolStr::from);
        }
        (model, is_completion == Some(true))
    }
}

fn is_json_sequence(text: &str) -> bool {
    serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}
