//! OpenAI Chat Completions, and the servers that imitate it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Api;
use super::message::{self, Emit};
use super::stream::{self, append, overlay};
use crate::util::json::{self, Json, JsonExt};

pub(super) static API: Api = Api {
    system: "openai",
    provider: None,
    model_is_parameter: true,
    is_request: |body| body.has("messages") || body.has("prompt"),
    is_response: |body| body.has("choices") || !body.at("message").pairs().is_empty(),
    is_chunk: |chunk| chunk.has("choices") || (chunk.has("usage") && chunk.tag().is_empty()),
    outputs,
    finish_reason: |body| {
        let reasons = body.at("choices").items().iter().map(|choice| choice.at("finish_reason"));
        reasons.chain([body.at("done_reason")]).find_map(word)
    },
    tools: |_, _| None,
    details: |_, _| Vec::new(),
    merger: |_| Box::<Merger<'_>>::default(),
};

/// Some servers write an empty string where OpenAI writes null.
fn word<'j>(json: &'j Json<'_>) -> Option<&'j str> {
    json.str().filter(|word| !word.is_empty())
}

fn outputs<'j>(body: &'j Json<'j>, emit: Emit<'_, 'j>) {
    // Ollama's own API has a message and no choices.
    let choices = if body.has("choices") { body.at("choices").items() } else { std::slice::from_ref(body) };
    for choice in choices {
        message::read(choice.first(&["message", "text"]), "assistant", emit);
    }
}

#[derive(Default)]
struct Merger<'j> {
    body: Option<Json<'j>>,
    choices: BTreeMap<i64, Choice<'j>>,
    previous: &'j str,
}

struct Choice<'j> {
    rest: Json<'j>,
    message: Json<'j>,
    calls: Vec<Json<'j>>,
    /// Which of `calls` each stream index stands for now.
    by_index: BTreeMap<i64, usize>,
}

impl<'j> stream::Merger<'j> for Merger<'j> {
    fn push(&mut self, chunk: &Json<'j>, text: &'j str) -> bool {
        let is_repeat = std::mem::replace(&mut self.previous, text) == text;
        overlay(self.body.get_or_insert(Json::Null), chunk, &["choices", "object", "obfuscation"]);
        let mut generated = false;
        for (position, part) in (0..).zip(chunk.at("choices").items()) {
            let index = part.at("index").int().unwrap_or(position);
            let choice = self.choices.entry(index).or_insert_with(|| Choice {
                rest: json::object([("index", Json::Int(index))]),
                message: json::object([("role", json::string("assistant")), ("content", Json::Null)]),
                calls: Vec::new(),
                by_index: BTreeMap::new(),
            });
            let delta = part.first(&["delta", "message"]);
            let calls = delta.at("tool_calls").items();
            // The same word twice is speech. The same ending, start of a call or random padding is a repeat.
            let starts = |call: &Json<'_>| word(call.at("id")).and(word(call.at("function").at("name"))).is_some();
            if is_repeat
                && (word(part.at("finish_reason")).is_some()
                    || chunk.at("obfuscation").str().is_some_and(|padding| padding.len() > 3)
                    || calls.iter().any(starts))
            {
                continue;
            }
            overlay(&mut choice.rest, part, &["index", "delta", "message", "text", "logprobs"]);
            if part.has("text") {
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

    fn finish(self: Box<Self>) -> (Json<'j>, bool) {
        let finished = !self.choices.is_empty() && self.choices.values().all(|choice| choice.rest.has("finish_reason"));
        let mut body = self.body.unwrap_or(Json::Null);
        *body.entry("object") = json::string("chat.completion");
        *body.entry("choices") = json::array(self.choices.into_values().map(|mut choice| {
            if !choice.calls.is_empty() {
                // A call's deltas may start before those of one with a lower index.
                choice.calls.sort_by_key(|call| call.at("index").int());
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

impl<'j> Choice<'j> {
    /// Some servers leave the index out, or give every call index 0; then a new id starts a new call.
    fn call_for(&mut self, delta: &Json<'j>) -> &mut Json<'j> {
        let index = delta.at("index").int().unwrap_or(0);
        let id = word(delta.at("id"));
        let is_same = |at: &usize| id.is_none() || self.calls[*at].at("id").str().is_none_or(|known| Some(known) == id);
        let at = self.by_index.get(&index).copied().filter(is_same).unwrap_or(self.calls.len());
        if at == self.calls.len() {
            self.calls.push(Json::Null);
            self.by_index.insert(index, at);
        }
        &mut self.calls[at]
    }
}

/// Adds a delta to the object it extends. Returns whether it had any text.
fn fold<'j>(target: &mut Json<'j>, delta: &Json<'j>) -> bool {
    let mut generated = false;
    for (key, value) in delta.pairs() {
        if value.is_null() || key == "tool_calls" || (value.str() == Some("") && key != "arguments") {
            continue;
        }
        let known = target.entry(key.clone());
        match (&**key, value) {
            ("role" | "id" | "type" | "index", _) => *known = value.clone(),
            ("name", _) if known == value => {}
            ("content", _) if [&*known, value].iter().any(|content| matches!(content, Json::Array(_))) => {
                generated |= fold_parts(known, value);
            }
            (key, Json::Object(_)) if key != "arguments" => generated |= fold(known, value),
            _ => generated |= append(known, value),
        }
    }
    generated
}

/// Mistral streams its thinking as lists of parts, and then its answer as plain text.
fn fold_parts<'j>(content: &mut Json<'j>, delta: &Json<'j>) -> bool {
    let as_part = |json: &Json<'j>| match json {
        Json::Str(_) => json::object([("type", json::string("text")), ("text", json.clone())]),
        part => part.clone(),
    };
    let mut parts = match std::mem::replace(content, Json::Null) {
        Json::Array(parts) => parts,
        text => Arc::new(text.list().iter().map(as_part).collect()),
    };
    for part in delta.list().iter().map(as_part) {
        let parts = Arc::make_mut(&mut parts);
        match parts.last_mut() {
            Some(last) if last.tag() == part.tag() && ["text", "thinking"].contains(&part.tag()) => {
                _ = fold(last, &part)
            }
            _ => parts.push(part),
        }
    }
    *content = Json::Array(parts);
    !delta.list().is_empty()
}
