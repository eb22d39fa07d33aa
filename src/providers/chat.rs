//! OpenAI Chat Completions, and the servers that imitate it.

use std::collections::BTreeMap;

use super::route::Route;
use super::stream::{self, append, overlay};
use super::{Api, Details, InBody, InMessage, message};
use crate::model::{Call, Tokens};
use crate::util::json::{self, Json};

pub(super) static API: Api = Api {
    system: "openai",
    provider: None,
    model_is_parameter: true,
    routes: &[
        Route::llm(&["/chat/completions", ":rawPredict", ":streamRawPredict"], &[&["messages"]]),
        Route::llm(&["/completions"], &[&["prompt"]]),
    ],
    body_keys: &[
        (InBody::Messages, &["messages"]),
        (InBody::Input, &["prediction"]),
        (InBody::Prompt, &["prompt", "suffix"]),
        (InBody::Tools, &["tools", "functions"]),
        (InBody::Output, &["choices"]),
        (InBody::Parameter, &["tool_choice", "function_call", "response_format", "stop", "logit_bias", "audio"]),
        (InBody::Parameter, &["reasoning", "reasoning_effort", "thinking", "verbosity", "modalities"]),
        (InBody::Parameter, &["stream_options", "prompt_cache_retention"]),
        (InBody::Envelope, &["id", "object", "model", "created", "usage", "system_fingerprint", "service_tier"]),
    ],
    message_keys: &[
        (InMessage::Structure, &["detail", "thought_signature"]),
        (InMessage::Nested, &["message", "function", "function_call", "audio", "reasoning_details"]),
        (InMessage::Nested, &["extra_content", "google"]),
        (InMessage::Arguments, &["custom"]),
        (InMessage::Image, &["image_url"]),
        (InMessage::Quote, &["prompt_logprobs", "prompt_token_ids"]),
    ],
    is_request: |body| body.has("messages") || (body.has("prompt") && body.has("model")),
    is_response: |body| body.has("choices"),
    is_chunk: |chunk| {
        let is_usage = || chunk.has("usage") && chunk.tag().is_empty() && Api::of_response(chunk).is_none();
        chunk.has("choices") || chunk.has("x_groq") || is_usage()
    },
    finish_reason: |body| body.at("choices").items().iter().find_map(|choice| choice.at("finish_reason").word()),
    tokens: Tokens::of_response,
    read,
    block: |_, _, _| false,
    merger: || Box::<Merger>::default(),
};

fn read<'j>(request: &'j Json<'j>, response: &'j Json<'j>, call: &mut Call<'j>) -> Details<'j> {
    super::inputs(request, &mut call.input_messages);
    for choice in response.at("choices").items() {
        message::read(choice.first(&["message", "text"]), "assistant", &mut call.output_messages);
        call.choices.extend(choice.at("text").str().map(Into::into));
    }
    call.prompts.extend(request.at("prompt").list().iter().filter_map(Json::str).map(Into::into));
    Vec::new()
}

#[derive(Default)]
struct Merger {
    body: Json<'static>,
    choices: BTreeMap<i64, Choice>,
    previous: String,
}

struct Choice {
    rest: Json<'static>,
    message: Json<'static>,
    calls: Vec<Json<'static>>,
    /// Which of `calls` each stream index stands for now.
    by_index: BTreeMap<i64, usize>,
}

impl stream::Merger for Merger {
    fn push(&mut self, chunk: &Json<'_>, text: &str) -> bool {
        let is_repeat = self.previous == text;
        text.clone_into(&mut self.previous);
        overlay(&mut self.body, chunk, &["choices", "object", "obfuscation"]);
        let mut generated = false;
        for (position, part) in (0..).zip(chunk.at("choices").items()) {
            let index = part.at("index").int().unwrap_or(position);
            let choice = self.choices.entry(index).or_insert_with(|| Choice {
                rest: json::object([("index", json::number(index))]),
                message: json::object([("role", json::string("assistant")), ("content", Json::Null)]),
                calls: Vec::new(),
                by_index: BTreeMap::new(),
            });
            // Perplexity sends both, and in an unstreamed response only `message` says anything.
            let has_said = part.at("delta").at("content").word().is_some() || choice.message.has("content");
            let is_whole = !has_said && part.at("message").at("content").word().is_some();
            let delta = if is_whole { part.at("message") } else { part.first(&["delta", "message"]) };
            let calls = delta.at("tool_calls").items();
            // The same word twice is speech. The same ending, start of a call or random padding is a repeat.
            let starts = |call: &Json<'_>| call.at("id").word().and(call.at("function").at("name").word()).is_some();
            if is_repeat
                && (part.at("finish_reason").word().is_some()
                    || chunk.at("obfuscation").str().is_some_and(|padding| padding.len() > 3)
                    || calls.iter().any(starts))
            {
                continue;
            }
            overlay(&mut choice.rest, part, &["index", "delta", "message", "text", "logprobs"]);
            // Together repeats a chat's delta as `text`.
            if part.has("text") && !delta.has("role") && !delta.has("content") {
                generated |= append(choice.rest.entry("text"), part.at("text"));
            }
            if part.has("logprobs") {
                fold(choice.rest.entry("logprobs"), part.at("logprobs"));
            }
            generated |= fold(&mut choice.message, delta) || !calls.is_empty();
            for call in calls {
                fold(choice.call_for(call), call);
            }
        }
        generated
    }

    fn held(&self) -> Vec<&Json<'static>> {
        let choices = self.choices.values().flat_map(|of| [&of.rest, &of.message].into_iter().chain(&of.calls));
        choices.chain([&self.body]).collect()
    }

    fn finish(self: Box<Self>) -> (Json<'static>, bool) {
        let finished = !self.choices.is_empty() && self.choices.values().all(|choice| choice.rest.has("finish_reason"));
        let mut body = self.body;
        *body.entry("object") = json::string("chat.completion");
        *body.entry("choices") = json::array(self.choices.into_values().map(|mut choice| {
            if !choice.calls.is_empty() {
                // A call's deltas may start before those of one with a lower index.
                choice.calls.sort_by_key(|call| call.at("index").int().unwrap_or(i64::MAX));
                let calls = choice.calls.iter().map(|call| {
                    let mut whole = json::object([]);
                    overlay(&mut whole, call, &["index"]);
                    whole
                });
                *choice.message.entry("tool_calls") = json::array(calls);
            }
            if !choice.rest.has("text") {
                *choice.rest.entry("message") = choice.message;
            }
            choice.rest
        }));
        (body, finished)
    }
}

impl Choice {
    /// Some servers leave the index out, or give every call index 0. Then a new id starts a new call, and so does a
    /// name that comes after whole arguments.
    fn call_for(&mut self, delta: &Json<'_>) -> &mut Json<'static> {
        let (index, id, function) = (delta.at("index").int(), delta.at("id").word(), delta.at("function"));
        let is_same = |at: &usize| {
            let known = self.calls[*at].at("function");
            let says_more = function.at("arguments").word().is_some() || function.at("name") != known.at("name");
            let is_whole = |arguments: &str| arguments.ends_with('}') && json::parse(arguments).is_some();
            match id.zip(self.calls[*at].at("id").word()) {
                Some((id, known)) => id == known,
                None => {
                    !(function.at("name").word().is_some()
                        && says_more
                        && known.at("arguments").str().is_some_and(is_whole))
                }
            }
        };
        let known = index.map_or(self.calls.len().checked_sub(1), |index| self.by_index.get(&index).copied());
        let at = known.filter(is_same).unwrap_or(self.calls.len());
        if at == self.calls.len() {
            self.calls.push(Json::Null);
            self.by_index.insert(index.unwrap_or(0), at);
        }
        &mut self.calls[at]
    }
}

/// Adds a delta to the object it extends. Returns whether it had any text.
pub(super) fn fold(target: &mut Json<'static>, delta: &Json<'_>) -> bool {
    let mut generated = false;
    for (key, value) in delta.pairs() {
        if value.is_null() || key == "tool_calls" || (value.str() == Some("") && key != "arguments") {
            continue;
        }
        let known = target.entry(key);
        match (&**key, value) {
            ("role" | "id" | "type" | "index" | "format" | "channel", _) => *known = value.owned(),
            ("name", _) if *known == *value => {}
            ("content", _) if matches!(known, Json::Array(_)) || matches!(value, Json::Array(_)) => {
                generated |= fold_parts(known, value);
            }
            ("reasoning_details", Json::Array(details)) => generated |= fold_reasoning(known.items_mut(), details),
            (key, Json::Object(_)) if key != "arguments" => generated |= fold(known, value),
            _ => generated |= append(known, value),
        }
    }
    generated
}

/// Mistral streams its thinking as lists of parts, and then its answer as plain text.
fn fold_parts(content: &mut Json<'static>, delta: &Json<'_>) -> bool {
    let as_part = |json: &Json<'_>| match json {
        Json::Str(_) => json::object([("type", json::string("text")), ("text", json.owned())]),
        part => part.owned(),
    };
    if content.str().is_some() {
        *content = json::array([as_part(content)]);
    }
    let parts = content.items_mut();
    for part in delta.list().iter().map(as_part) {
        match parts.last_mut() {
            Some(last) if last.tag() == part.tag() && ["text", "thinking"].contains(&part.tag()) => {
                _ = fold(last, &part)
            }
            _ => parts.push(part),
        }
    }
    !delta.list().is_empty()
}

/// OpenRouter streams each piece of reasoning as an item of its own.
fn fold_reasoning(known: &mut Vec<Json<'static>>, details: &[Json<'_>]) -> bool {
    for detail in details {
        let continues = |last: &Json<'_>| ["type", "index"].iter().all(|key| last.at(key) == detail.at(key));
        match known.last_mut() {
            Some(last) if continues(last) && !detail.has("data") => _ = fold(last, detail),
            _ => known.push(detail.owned()),
        }
    }
    !details.is_empty()
}
