//! Anthropic Messages.

use std::collections::BTreeMap;

use super::route::Route;
use super::stream::{self, append, overlay};
use super::{Api, Details, InBody, InMessage, message};
use crate::model::{Call, Tokens};
use crate::util::json::{self, Json};
use crate::util::text::Text;

pub(super) static API: Api = Api {
    system: "anthropic",
    provider: Some("anthropic"),
    model_is_parameter: false,
    routes: &[
        Route::llm(&["/messages"], &[&["model"], &["messages"]]),
        Route::llm(&[":rawPredict", ":streamRawPredict"], &[&["anthropic_version"], &["messages"]]),
        Route::llm(super::bedrock::INVOKE, &[&["anthropic_version"], &["messages"]]),
    ],
    body_keys: &[
        (InBody::Messages, &["messages", "system"]),
        (InBody::Tools, &["tools"]),
        (InBody::Output, &["content"]),
        (InBody::Parameter, &["tool_choice", "thinking", "stop_sequences", "stop_sequence", "output_config"]),
        (InBody::Parameter, &["cache_control", "inference_geo", "speed", "betas", "anthropic_version"]),
        (InBody::Envelope, &["id", "type", "role", "model", "usage", "stop_reason", "service_tier"]),
    ],
    message_keys: &[
        (InMessage::Structure, &["tool_use_id", "is_error", "signature", "media_type", "server_name"]),
        (InMessage::Source, &["source"]),
        (InMessage::Tools, &["definition"]),
        (InMessage::Citations, &["citations"]),
        (InMessage::Quote, &["cited_text"]),
    ],
    is_request: |body| {
        let is_claude = body.at("model").str().is_some_and(|model| model.starts_with("claude"));
        body.has("messages") && (body.has("system") || body.has("anthropic_version") || is_claude)
    },
    is_response: |body| {
        let has_blocks =
            matches!(body.at("content"), Json::Array(all) if all.first().is_none_or(|first| first.has("type")));
        let is_message = body.tag() == "message" || has_blocks || body.has("stop_reason");
        is_message && body.has("content") && !body.has("choices")
    },
    is_chunk: |chunk| ["message_", "content_block_", "ping"].iter().any(|start| chunk.tag().starts_with(start)),
    finish_reason: |body| body.at("stop_reason").str(),
    tokens: Tokens::of_response,
    read,
    block: |_, _, _| false,
    merger: || {
        let body = json::object([("type", json::string("message")), ("role", json::string("assistant"))]);
        Box::new(Merger { body, ..Merger::default() })
    },
};

fn read<'j>(request: &'j Json<'j>, response: &'j Json<'j>, call: &mut Call<'j>) -> Details<'j> {
    super::inputs(request, &mut call.input_messages);
    if response.has("content") {
        message::read(response, "assistant", &mut call.output_messages);
    }
    if let Some(tools) = changed_tools(request) {
        call.tools = tools.into_iter().filter_map(Json::text).collect();
    }
    details(request, response)
}

fn history<'a, 'j>(request: &'a Json<'j>) -> impl Iterator<Item = &'a Json<'j>> {
    request.at("messages").items().iter().flat_map(|message| message.at("content").items())
}

/// The tools on offer after the conversation has added or removed some.
fn changed_tools<'j>(request: &'j Json<'j>) -> Option<Vec<&'j Json<'j>>> {
    let changes = history(request).flat_map(|block| match block.tag() {
        "compaction" => block.at("tool_changes").items(),
        "tool_addition" | "tool_removal" => std::slice::from_ref(block),
        _ => &[],
    });
    let mut changes = changes.peekable();
    changes.peek()?;
    let name = |tool: &'j Json<'j>| tool.first(&["name", "mcp_server_name", "server_name"]).str();
    // Each tool by name, with its place in the list while it is on offer.
    let mut known = BTreeMap::new();
    let listed = request.at("tools").items();
    for (place, tool) in listed.iter().enumerate() {
        known.insert(name(tool).ok_or(place), (Some(place), tool));
    }
    for (place, change) in (listed.len()..).zip(changes) {
        let tool = change.at("tool");
        if tool.has("definition") {
            known.insert(name(tool.at("definition")).ok_or(place), (Some(place), tool.at("definition")));
        } else if let Some((offered, _)) = known.get_mut(&name(tool).ok_or(place)) {
            *offered = offered.or(Some(place)).filter(|_| change.tag() == "tool_addition");
        }
    }
    let offered: BTreeMap<_, _> = known.into_values().filter_map(|(place, tool)| Some((place?, tool))).collect();
    Some(offered.into_values().collect())
}

/// Under the names that the official instrumentor uses in `metadata`.
fn details<'j>(request: &Json<'j>, response: &Json<'j>) -> Details<'j> {
    let (usage, said) = (response.at("usage"), response.at("content").items());
    let [mut citations, mut servers, mut callers, mut toolsets] = [const { Vec::new() }; 4];
    let id = |block: &Json<'j>| Text::from(block.first(&["id", "tool_use_id"]).str().unwrap_or_default().to_owned());
    for (index, block) in said.iter().enumerate() {
        if !block.at("citations").items().is_empty() {
            citations.push((index.to_string().into(), block.at("citations").clone()));
        }
        if block.tag() == "mcp_tool_use" {
            servers.push((id(block), block.at("server_name").clone()));
        }
    }
    for block in history(request).chain(said) {
        for (key, value) in block.pairs() {
            match &**key {
                "caller" if !["", "direct"].contains(&value.tag()) => callers.push((id(block), value.clone())),
                "toolset_name" if !value.is_null() => toolsets.push((id(block), value.clone())),
                _ => {}
            }
        }
    }
    let searches = Some(usage.at("server_tool_use"))
        .filter(|counts| counts.pairs().iter().any(|(_, count)| count.int().is_some_and(|count| count != 0)));
    let copied = [
        ("stop_details", response.at("stop_details")),
        ("cache_miss_reason", response.at("diagnostics").at("cache_miss_reason")),
        ("container_id", response.at("container").at("id")),
        ("context_management_applied_edits", response.at("context_management").at("applied_edits")),
        ("input_transformations", response.at("input_transformations")),
        ("usage_iterations", usage.at("iterations")),
        ("server_tool_use", searches.unwrap_or(&Json::Null)),
    ];
    let copied = copied.into_iter().filter(|(_, value)| !value.list().is_empty()).map(|(k, value)| (k, value.clone()));
    let gathered = [
        ("citations", citations),
        ("mcp_server_names", servers),
        ("tool_callers", callers),
        ("toolset_names", toolsets),
    ];
    let gathered = gathered.into_iter().filter(|(_, pairs)| !pairs.is_empty()).map(|(key, pairs)| {
        let unique: BTreeMap<_, _> = pairs.into_iter().collect();
        (key, Json::Object(unique.into_iter().collect()))
    });
    copied.chain(gathered).collect()
}

#[derive(Default)]
struct Merger {
    body: Json<'static>,
    /// Each block, and the JSON text of its tool input so far.
    blocks: BTreeMap<i64, [Json<'static>; 2]>,
    started: bool,
    stopped: bool,
}

impl stream::Merger for Merger {
    fn push(&mut self, chunk: &Json<'_>, _: &str) -> bool {
        let latest = self.blocks.keys().next_back().copied();
        let (index, delta) = (chunk.at("index").int(), chunk.at("delta"));
        match chunk.tag() {
            "message_start" if !self.started => {
                self.started = true;
                overlay(&mut self.body, chunk.at("message"), &[]);
            }
            "message_delta" => {
                overlay(&mut self.body, chunk, &["type", "delta", "usage"]);
                overlay(&mut self.body, delta, &[]);
                // Some relays fill in zeros for the counts that came at the start.
                let is_padded = chunk.at("usage").at("input_tokens").int() == Some(0);
                let zeros = chunk.at("usage").pairs().iter().filter(|(_, count)| is_padded && count.int() == Some(0));
                let zeros = Vec::from_iter(zeros.map(|(key, _)| &**key).filter(|key| self.body.at("usage").has(key)));
                overlay(self.body.entry("usage"), chunk.at("usage"), &zeros);
            }
            "message_stop" => self.stopped = true,
            "content_block_stop" if *chunk.at("incomplete") == Json::Bool(true) => {
                let abandoned = index.or(latest).and_then(|index| self.blocks.remove(&index));
                *self.body.entry("incomplete_content") = json::array(abandoned.map(whole));
            }
            "content_block_start" => {
                if let Some(model) = chunk.at("content_block").at("to").at("model").word() {
                    *self.body.entry("model") = json::string(model.to_owned());
                    if self.body.has("incomplete_content") {
                        self.body.entry("incomplete_content").items_mut().clear();
                    }
                }
                let index = index.unwrap_or(latest.map_or(0, |latest| latest.saturating_add(1)));
                self.blocks.entry(index).or_insert_with(|| [chunk.at("content_block").owned(), Json::Null]);
                let first_words = chunk.at("content_block").first(&["name", "text", "thinking"]);
                return first_words.word().is_some();
            }
            "content_block_delta" => {
                let (key, tag) = match delta.tag() {
                    "thinking_delta" => ("thinking", "thinking"),
                    "signature_delta" => ("signature", "thinking"),
                    "input_json_delta" => ("partial_json", "tool_use"),
                    "citations_delta" => ("citation", "text"),
                    "compaction_delta" => ("content", "compaction"),
                    _ => ("text", "text"),
                };
                let blank = || [json::object([("type", json::string(tag))]), Json::Null];
                let [block, input] = self.blocks.entry(index.or(latest).unwrap_or(0)).or_insert_with(blank);
                let value = delta.at(key);
                match key {
                    "partial_json" => _ = append(input, value),
                    "citation" => block.entry("citations").items_mut().push(value.owned()),
                    "signature" => *block.entry(key) = value.owned(),
                    _ => {
                        overlay(block, delta, &["type", key]);
                        return !value.is_null() && append(block.entry(key), value);
                    }
                }
            }
            _ => {}
        }
        false
    }

    fn held(&self) -> Vec<&Json<'static>> {
        self.blocks.values().flatten().chain([&self.body]).collect()
    }

    fn finish(mut self: Box<Self>) -> (Json<'static>, bool) {
        self.body.entry("content").items_mut().extend(self.blocks.into_values().map(whole));
        let finished = self.stopped || self.body.has("stop_reason");
        (self.body, finished)
    }
}

fn whole([mut block, input]: [Json<'static>; 2]) -> Json<'static> {
    if input.word().is_some() {
        *block.entry("input") = stream::parsed(input);
    }
    block
}
