//! The OpenAI Responses API.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Api;
use super::message::{self, Call, Message, Part};
use super::stream::{self, append, overlay};
use crate::util::json::{self, Json, JsonExt};

pub(super) static API: Api = Api {
    system: "openai",
    provider: None,
    model_is_parameter: true,
    is_request: |body| {
        !body.has("messages") && !body.first(&["input", "instructions", "previous_response_id"]).is_null()
    },
    is_response: |body| body.at("object").str() == Some("response") || matches!(body.at("output"), Json::Array(_)),
    is_chunk: |chunk| chunk.tag().starts_with("response."),
    outputs: |body, emit| message::list(body.at("output"), "assistant", emit),
    finish_reason,
    // A reply repeats the tools with their defaults filled in, and those of a stored prompt.
    tools: |_, response| Some(Vec::from_iter(response.at("tools").items())).filter(|tools| !tools.is_empty()),
    details: |_, _| Vec::new(),
    merger: |_| Box::<Merger<'_>>::default(),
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

/// The URLs of the images that a response generated.
pub(crate) fn images<'j>(request: &'j Json<'j>, response: &'j Json<'j>) -> impl Iterator<Item = Cow<'j, str>> {
    let generated = response.at("output").items().iter().filter(|item| item.tag() == "image_generation_call");
    generated.filter_map(|item| {
        let format = request.at("tools").items().iter().find_map(|tool| tool.at("output_format").str());
        message::url(item, "image", format)
    })
}

/// An input or output item that is not a message, as one.
pub(super) fn item<'j>(item: &'j Json<'j>) -> Message<'j> {
    let mut message = Message { role: "assistant", ..Message::default() };
    let id = item.first(&["call_id", "id"]);
    match item.tag() {
        "reasoning" => {
            let mut texts = ["summary", "content"].into_iter().filter_map(|key| {
                let parts = item.at(key).list().iter();
                let texts: Vec<_> = parts.filter_map(|part| part.at("text").str().or(part.str())).collect();
                (!texts.is_empty()).then(|| Cow::from(texts.join("\n")))
            });
            message.parts.push(Part {
                tag: "reasoning",
                text: texts.next(),
                id: item.at("id").text(),
                encrypted: item.at("encrypted_content").text(),
                ..Part::default()
            });
            message.parts.extend(texts.map(|text| Part { tag: "reasoning", text: Some(text), ..Part::default() }));
        }
        "image_generation_call" => {
            message.parts.push(Part { tag: "image", url: message::url(item, "image", None), ..Part::default() })
        }
        tag if tag.ends_with("_call_output") => return Message::tool_result(id, item.at("output")),
        tag if tag.ends_with("_call") => {
            let wrapped = ["input", "code", "queries"].into_iter().find(|key| item.has(key));
            let wrapped = wrapped.map(|key| Cow::Owned(json::object([(key, item.at(key).clone())]).compact()));
            message.calls.push(Call {
                id: id.text(),
                name: item.at("name").text().or(Some(tag.into())),
                arguments: item.first(&["arguments", "action", "operation"]).text().or(wrapped),
            });
        }
        _ => message.parts.push(message::part(item)),
    }
    message
}

#[derive(Default)]
struct Merger<'j> {
    body: Option<Json<'j>>,
    items: BTreeMap<i64, Json<'j>>,
    /// For servers that leave `output_index` out.
    by_id: FxHashMap<String, i64>,
    numbered: FxHashSet<&'j str>,
    finished: bool,
}

impl<'j> stream::Merger<'j> for Merger<'j> {
    fn push(&mut self, chunk: &Json<'j>, text: &'j str) -> bool {
        if self.finished || (chunk.has("sequence_number") && !self.numbered.insert(text)) {
            return false;
        }
        let event = chunk.tag().trim_start_matches("response.");
        let (tag, list, key) = match event {
            "completed" | "incomplete" | "failed" => {
                self.finished = true;
                let mut body = chunk.at("response").clone();
                if !body.has("status") {
                    *body.entry("status") = Json::Str(event.to_owned().into());
                }
                if !body.has("model") {
                    overlay(&mut body, self.body.as_ref().unwrap_or(&Json::Null), &["status", "output", "usage"]);
                }
                self.body = Some(body);
                return false;
            }
            "output_item.added" | "output_item.done" => {
                let (item, known) = (chunk.at("item"), self.item_for(chunk, ""));
                if event.ends_with("done") || known.tag().is_empty() {
                    *known = item.clone();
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
                overlay(self.body.get_or_insert(Json::Null), chunk.at("response"), &[]);
                return false;
            }
        };
        let mut target = self.item_for(chunk, tag);
        if let Some((list, index, tag)) = list {
            target = part_at(target.entry(list), chunk.at(index).int().unwrap_or(0), tag);
        }
        append(target.entry(key), chunk.at("delta"))
    }

    fn finish(self: Box<Self>) -> (Json<'j>, bool) {
        let mut body = self.body.unwrap_or(Json::Null);
        if body.at("output").items().is_empty() {
            *body.entry("output") = json::array(self.items.into_values());
        }
        (body, self.finished)
    }
}

impl<'j> Merger<'j> {
    /// The output item that a chunk is about, started as a `tag` if its opening chunk is missing.
    fn item_for(&mut self, chunk: &Json<'j>, tag: &'static str) -> &mut Json<'j> {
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
            .or_insert_with(|| json::object([("type", json::string(tag)), ("id", chunk.at("item_id").clone())]))
    }
}

fn part_at<'a, 'j>(list: &'a mut Json<'j>, index: i64, tag: &'static str) -> &'a mut Json<'j> {
    let Json::Array(parts) = list else {
        *list = json::array([]);
        return part_at(list, index, tag);
    };
    let parts = Arc::make_mut(parts);
    let index = usize::try_from(index).unwrap_or(0).min(parts.len());
    if index == parts.len() {
        parts.push(json::object([("type", json::string(tag))]));
    }
    &mut parts[index]
}
