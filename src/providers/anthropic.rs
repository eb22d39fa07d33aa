//! Anthropic Messages.

use std::collections::BTreeMap;

use super::stream::{self, append, overlay};
use super::{Api, message};
use crate::json::{self, Json, JsonExt};

pub(super) static API: Api = Api {
    system: "anthropic",
    provider: Some("anthropic"),
    model_is_parameter: false,
    is_request: |body| {
        let is_claude = body.at("model").str().is_some_and(|model| model.starts_with("claude"));
        body.has("messages") && (body.has("system") || is_claude)
    },
    is_response: |body| !body.has("choices") && (body.tag() == "message" || body.has("content")),
    is_chunk: |chunk| ["message_", "content_block_", "ping"].iter().any(|start| chunk.tag().starts_with(start)),
    outputs: |body, emit| message::read(body, "assistant", emit),
    finish_reason: |body| body.at("stop_reason").str(),
    merger: |_| {
        let body = json::object([("type", json::string("message")), ("role", json::string("assistant"))]);
        Box::new(Merger { body, blocks: BTreeMap::new(), started: false, stopped: false })
    },
};

struct Merger<'j> {
    body: Json<'j>,
    /// Each block, and the JSON text of its tool input so far.
    blocks: BTreeMap<i64, (Json<'j>, String)>,
    started: bool,
    stopped: bool,
}

impl<'j> stream::Merger<'j> for Merger<'j> {
    fn push(&mut self, chunk: &Json<'j>, _: &'j str) -> bool {
        let latest = self.blocks.keys().next_back().copied();
        let (index, delta) = (chunk.at("index").int(), chunk.at("delta"));
        match chunk.tag() {
            "message_start" if !self.started => {
                self.started = true;
                overlay(&mut self.body, chunk.at("message"), &[]);
            }
            "message_delta" => {
                overlay(&mut self.body, delta, &[]);
                overlay(self.body.entry("usage"), chunk.at("usage"), &[]);
            }
            "message_stop" => self.stopped = true,
            "content_block_start" => {
                let index = index.unwrap_or(latest.map_or(0, |latest| latest.saturating_add(1)));
                self.blocks.entry(index).or_insert_with(|| (chunk.at("content_block").clone(), String::new()));
                return chunk.at("content_block").has("name");
            }
            "content_block_delta" => {
                let (key, tag) = match delta.tag() {
                    "thinking_delta" => ("thinking", "thinking"),
                    "signature_delta" => ("signature", "thinking"),
                    "input_json_delta" => ("partial_json", "tool_use"),
                    "citations_delta" => ("citation", "text"),
                    _ => ("text", "text"),
                };
                let blank = || (json::object([("type", json::string(tag))]), String::new());
                let (block, input) = self.blocks.entry(index.or(latest).unwrap_or(0)).or_insert_with(blank);
                let value = delta.at(key);
                match key {
                    "partial_json" => input.push_str(value.str().unwrap_or_default()),
                    "citation" => _ = append(block.entry("citations"), &json::array([value.clone()])),
                    "signature" => *block.entry(key) = value.clone(),
                    _ => return append(block.entry(key), value),
                }
            }
            _ => {}
        }
        false
    }

    fn finish(mut self: Box<Self>) -> (Json<'j>, bool) {
        let blocks = self.blocks.into_values().map(|(mut block, input)| {
            if !input.is_empty() {
                // Input that was cut off stays text.
                *block.entry("input") = json::parse(&input).map(Json::into_static).unwrap_or(Json::Str(input.into()));
            }
            block
        });
        append(self.body.entry("content"), &json::array(blocks));
        let finished = self.stopped || self.body.has("stop_reason");
        (self.body, finished)
    }
}
