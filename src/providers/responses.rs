//! The OpenAI Responses API.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::route::Route;
use super::stream::{self, append, overlay};
use super::{Api, Details, InBody, InMessage, media, message};
use crate::model::{Call, Message, Part, Tokens, ToolCall};
use crate::util::json::{self, Json};
use crate::util::text::Text;

pub(super) static API: Api = Api {
    system: "openai",
    provider: None,
    model_is_parameter: true,
    routes: &[Route::llm(
        &["/responses"],
        &[&["model", "prompt"], &["input", "prompt", "previous_response_id", "conversation"]],
    )],
    body_keys: &[
        (InBody::Messages, &["input", "instructions"]),
        (InBody::Prompt, &["prompt"]),
        (InBody::Tools, &["tools"]),
        (InBody::Output, &["output", "output_text"]),
        (InBody::Parameter, &["tool_choice", "reasoning", "include", "truncation", "previous_response_id"]),
        (InBody::Parameter, &["stream_options", "prompt_cache_retention"]),
        (InBody::Parameters, &["text"]),
        (InBody::Envelope, &["id", "object", "model", "created_at", "status", "usage"]),
        (InBody::Envelope, &["incomplete_details", "service_tier"]),
    ],
    message_keys: &[
        (InMessage::Structure, &["call_id", "status", "encrypted_content", "output_format", "server_label"]),
        (InMessage::Nested, &["summary"]),
        (InMessage::Result, &["output"]),
        (InMessage::Arguments, &["action", "actions", "operation", "code", "queries"]),
        (InMessage::Tools, &["tools"]),
    ],
    is_request: |body| {
        let has_input = body.has("input") && body.at("input").pairs().is_empty();
        !body.has("messages") && (has_input || body.has("instructions") || body.has("previous_response_id"))
    },
    is_response: |body| {
        body.at("object").str() == Some("response")
            || matches!(body.at("output"), Json::Array(items) if items.iter().all(|item| !item.pairs().is_empty()))
    },
    is_chunk: |chunk| chunk.tag().starts_with("response."),
    finish_reason,
    tokens: Tokens::of_response,
    read,
    block: |_, _, _| false,
    merger: || Box::<Merger>::default(),
};

/// In the words of Chat Completions, as the official instrumentor has it.
fn finish_reason<'j>(body: &'j Json<'j>) -> Option<&'j str> {
    match body.at("incomplete_details").at("reason").str().or(body.at("status").str())? {
        "completed" => Some("stop"),
        "max_output_tokens" => Some("length"),
        "failed" => Some("error"),
        "in_progress" | "queued" => None,
        other => Some(other),
    }
}

fn read<'j>(request: &'j Json<'j>, response: &'j Json<'j>, call: &mut Call<'j>) -> Details<'j> {
    super::inputs(request, &mut call.input_messages);
    message::list(response.at("output"), "assistant", &mut call.output_messages);
    // A reply repeats the tools with their defaults filled in, and those of a stored prompt.
    if let tools @ [_, ..] = response.at("tools").items() {
        call.tools = tools.iter().filter_map(Json::text).collect();
    }
    let format = request.at("tools").items().iter().find_map(|tool| tool.at("output_format").str());
    let generated = response.at("output").items().iter().filter(|item| item.tag() == "image_generation_call");
    call.images.extend(generated.filter_map(|item| media::url(item, "image", format)));
    Vec::new()
}

/// An input or output item that is not a message, as one.
pub(super) fn item<'j>(item: &'j Json<'j>) -> Message<'j> {
    let mut message = Message::new("assistant", None);
    let id = item.first(&["call_id", "id"]);
    match item.tag() {
        "reasoning" => {
            let mut texts = ["summary", "content"].into_iter().filter_map(|key| {
                let parts = item.at(key).list().iter();
                let texts: Vec<_> = parts.filter_map(|part| part.at("text").str().or(part.str())).collect();
                (!texts.is_empty()).then(|| Text::from(texts.join("\n")))
            });
            let (id, encrypted) = (item.at("id").text(), item.at("encrypted_content").text());
            message.parts.push(Part { id, encrypted, ..Part::new("reasoning", texts.next()) });
            message.parts.extend(texts.map(|text| Part::new("reasoning", Some(text))));
        }
        "image_generation_call" => {
            message.parts.push(Part { url: media::url(item, "image", None), ..Part::new("image", None) })
        }
        tag if tag.ends_with("_call_output") => return message::tool_result(id, item.at("output")),
        tag if tag.ends_with("_call") => {
            let wrapped = ["input", "code", "queries", "actions"].into_iter().find(|key| item.has(key));
            let wrapped = wrapped.map(|key| Text::from(json::object([(key, item.at(key).clone())]).compact()));
            message.calls.push(ToolCall {
                id: id.text(),
                name: item.at("name").text().or(Some(tag.into())),
                arguments: item.first(&["arguments", "action", "operation"]).text().or(wrapped),
                signature: None,
            });
        }
        _ => message.parts.push(message::part(item)),
    }
    message
}

#[derive(Default)]
struct Merger {
    body: Json<'static>,
    items: BTreeMap<i64, Json<'static>>,
    /// For servers that leave `output_index` out.
    by_id: FxHashMap<String, i64>,
    /// A hash of each chunk that had a sequence number, to know it again.
    numbered: FxHashSet<u64>,
    finished: bool,
}

impl stream::Merger for Merger {
    fn push(&mut self, chunk: &Json<'_>, text: &str) -> bool {
        if self.finished || (chunk.has("sequence_number") && !self.numbered.insert(FxBuildHasher.hash_one(text))) {
            return false;
        }
        let event = chunk.tag().trim_start_matches("response.");
        let (tag, list, key) = match event {
            "completed" | "incomplete" | "failed" => {
                self.finished = true;
                let mut body = chunk.at("response").owned();
                if !body.has("status") {
                    *body.entry("status") = json::string(event.to_owned());
                }
                if !body.has("model") {
                    overlay(&mut body, &self.body, &["status", "output", "usage"]);
                }
                self.body = body;
                return false;
            }
            "output_item.added" | "output_item.done" => {
                let (item, known) = (chunk.at("item"), self.item_for(chunk, ""));
                if event.ends_with("done") || known.tag().is_empty() {
                    *known = item.owned();
                }
                return item.tag().ends_with("_call");
            }
            "output_text.delta" => ("message", Some(("content", "content_index", "output_text")), "text"),
            "refusal.delta" => ("message", Some(("content", "content_index", "refusal")), "refusal"),
            "reasoning_text.delta" => ("reasoning", Some(("content", "content_index", "reasoning_text")), "text"),
            "reasoning_summary_text.delta" => ("reasoning", Some(("summary", "summary_index", "summary_text")), "text"),
            "function_call_arguments.delta" => ("function_call", None, "arguments"),
            "mcp_call_arguments.delta" => ("mcp_call", None, "arguments"),
            "custom_tool_call_input.delta" => ("custom_tool_call", None, "input"),
            "code_interpreter_call_code.delta" => ("code_interpreter_call", None, "code"),
            _ => {
                overlay(&mut self.body, chunk.at("response"), &[]);
                return false;
            }
        };
        let mut target = self.item_for(chunk, tag);
        if let Some((list, index, tag)) = list {
            target = part_at(target.entry(list), chunk.at(index).int().unwrap_or(0), tag);
        }
        append(target.entry(key), chunk.at("delta"))
    }

    fn held(&self) -> Vec<&Json<'static>> {
        self.items.values().chain([&self.body]).collect()
    }

    fn finish(self: Box<Self>) -> (Json<'static>, bool) {
        let mut body = self.body;
        if body.at("output").items().is_empty() {
            *body.entry("output") = json::array(self.items.into_values());
        }
        (body, self.finished)
    }
}

impl Merger {
    /// The output item that a chunk is about, started as a `tag` if its opening chunk is missing.
    fn item_for(&mut self, chunk: &Json<'_>, tag: &'static str) -> &mut Json<'static> {
        let latest = self.items.keys().next_back().copied();
        let index = chunk.at("output_index").int().unwrap_or_else(|| {
            match chunk.at("item_id").str().or(chunk.at("item").first(&["id", "call_id"]).str()) {
                Some(id) => {
                    *self.by_id.entry(id.to_owned()).or_insert(latest.map_or(0, |latest| latest.saturating_add(1)))
                }
                None => latest.unwrap_or(0),
            }
        });
        self.items
            .entry(index)
            .or_insert_with(|| json::object([("type", json::string(tag)), ("id", chunk.at("item_id").owned())]))
    }
}

fn part_at<'a, 'j>(list: &'a mut Json<'j>, index: i64, tag: &'static str) -> &'a mut Json<'j> {
    let parts = list.items_mut();
    let index = usize::try_from(index).unwrap_or(0).min(parts.len());
    if index == parts.len() {
        parts.push(json::object([("type", json::string(tag))]));
    }
    &mut parts[index]
}
