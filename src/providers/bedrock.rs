//! Amazon Bedrock's Converse, which is also what Nova speaks through InvokeModel. Claude speaks Anthropic's API there.

use std::collections::BTreeMap;

use super::route::Route;
use super::stream::{self, append, overlay};
use super::{Api, Details, InBody, InMessage, media, message};
use crate::model::{Call, Message, Part, Tokens};
use crate::schema::Count;
use crate::util::json::{self, Json};
use crate::util::text::Text;

pub(super) const INVOKE: &[&str] = &["/invoke", "/invoke-with-response-stream"];
const EVENTS: &[&str] =
    &["contentBlockDelta", "contentBlockStart", "contentBlockStop", "messageStart", "messageStop", "metadata"];

pub(super) static API: Api = Api {
    system: "amazon",
    provider: Some("aws"),
    model_is_parameter: false,
    routes: &[
        Route {
            within: "/model/",
            ..Route::llm(&["/converse", "/converse-stream"], &[&["messages", "promptVariables"]])
        },
        Route { within: "nova", ..Route::llm(INVOKE, &[&["messages"]]) },
        Route::llm(INVOKE, &[&["messages"], &["schemaVersion", "inferenceConfig"]]),
    ],
    body_keys: &[
        (InBody::Messages, &["messages", "system"]),
        (InBody::Input, &["promptVariables"]),
        (InBody::Tools, &["toolConfig"]),
        (InBody::Output, &["output"]),
        (InBody::Settings, &["inferenceConfig"]),
        (InBody::Parameter, &["guardrailConfig", "performanceConfig", "outputConfig"]),
        (InBody::Parameter, &["serviceTier", "schemaVersion"]),
        (InBody::Envelope, &["modelId", "stopReason", "usage", "metrics"]),
    ],
    message_keys: &[
        (InMessage::Structure, &["toolUseId", "redactedContent"]),
        (InMessage::Nested, &["toolUse", "toolResult", "reasoningContent", "reasoningText", "cachePoint"]),
        (InMessage::Nested, &["citationsContent"]),
        (InMessage::Quote, &["sourceContent"]),
    ],
    is_request: |body| {
        let own = ["modelId", "inferenceConfig", "toolConfig", "schemaVersion", "additionalModelRequestFields"];
        let is_untyped = |block: &Json<'_>| block.has("text") && block.tag().is_empty();
        let starts_untyped = || {
            body.at("messages").items().first().is_some_and(|first| first.at("content").items().iter().any(is_untyped))
        };
        body.has("messages") && (!body.first(&own).is_null() || (!body.has("model") && starts_untyped()))
    },
    is_response: |body| body.at("output").has("message") || (body.has("stopReason") && body.has("usage")),
    is_chunk: |chunk| event(chunk).is_some(),
    finish_reason: |body| body.at("stopReason").word(),
    tokens,
    read,
    block,
    merger: || Box::<Merger>::default(),
};

fn tokens(body: &Json<'_>) -> Tokens {
    let (usage, mut tokens) = (body.at("usage"), Tokens::default());
    for (count, keys) in [
        (Count::Prompt, &["inputTokens"][..]),
        (Count::Completion, &["outputTokens"]),
        (Count::Total, &["totalTokens"]),
        (Count::CacheRead, &["cacheReadInputTokens", "cacheReadInputTokenCount"]),
        (Count::CacheWrite, &["cacheWriteInputTokens", "cacheWriteInputTokenCount"]),
    ] {
        tokens.set(count, usage.first(keys).int());
    }
    tokens.add_cache_to_prompt();
    tokens
}

fn read<'j>(request: &'j Json<'j>, response: &'j Json<'j>, call: &mut Call<'j>) -> Details<'j> {
    super::inputs(request, &mut call.input_messages);
    message::list(response.at("output").at("message"), "assistant", &mut call.output_messages);
    let tools = request.at("toolConfig").at("tools").items().iter().filter(|tool| !tool.has("cachePoint"));
    call.tools = tools.filter_map(|tool| tool.first(&["toolSpec", "systemTool"]).text().or(tool.text())).collect();
    Vec::new()
}

/// A block is an object with one key, which is its type.
fn block<'j>(block: &'j Json<'j>, message: &mut Message<'j>, messages: &mut Vec<Message<'j>>) -> bool {
    let Some((key, inner @ Json::Object(_))) = block.sole() else { return false };
    match key {
        "toolUse" => message.calls.push(message::call(inner)),
        // The result of one of Amazon's own tools is part of the reply.
        "toolResult" if message.role == "assistant" => {
            message.parts.push(Part::new("tool_result", said(inner.at("content"))))
        }
        "toolResult" => {
            let mut result = Message { tool_call_id: inner.at("toolUseId").text(), ..Message::new("tool", None) };
            match inner.at("content").list() {
                all if all.iter().any(|item| media_part(item).is_some()) => result
                    .parts
                    .extend(all.iter().map(|item| media_part(item).unwrap_or_else(|| Part::new("text", said(item))))),
                _ => result.content = said(inner.at("content")),
            }
            messages.push(result);
        }
        "reasoningContent" => {
            let (text, data) = (inner.at("reasoningText"), inner.at("redactedContent").text());
            let signature = text.at("signature").text();
            message.parts.push(Part { signature, data, ..Part::new("reasoning", text.at("text").text()) });
        }
        "citationsContent" => {
            message.parts.extend(inner.at("content").list().iter().map(|text| Part::new("text", said(text))))
        }
        "guardContent" if inner.has("text") => message.parts.push(Part::new("text", said(inner.at("text")))),
        "cachePoint" => {}
        "guardContent" => return media_part(inner).map(|part| message.parts.push(part)).is_some(),
        _ => return media_part(block).map(|part| message.parts.push(part)).is_some(),
    }
    true
}

fn media_part<'j>(block: &'j Json<'j>) -> Option<Part<'j>> {
    let tag = ["image", "document", "video", "audio"].into_iter().find(|tag| block.at(tag).has("source"))?;
    Some(media::part(block.at(tag), tag))
}

/// The text or JSON of some blocks, each on its own line.
fn said<'j>(blocks: &'j Json<'j>) -> Option<Text<'j>> {
    let texts = blocks.list().iter().filter_map(|block| block.first(&["text", "json"]).text().or(block.text()));
    texts.reduce(|all, text| all + "\n" + text)
}

/// A chunk is an event under its type. InvokeModel puts its own figures beside the last.
fn event<'a, 'j>(chunk: &'a Json<'j>) -> Option<(&'a str, &'a Json<'j>)> {
    let set = chunk.pairs().iter().filter(|(_, value)| !value.is_null());
    let (name, event) = set.take(2).find(|(key, _)| EVENTS.contains(&&**key))?;
    (name != "metadata" || event.at("usage").has("inputTokens")).then_some((name, event))
}

#[derive(Default)]
struct Merger {
    body: Json<'static>,
    blocks: BTreeMap<i64, Json<'static>>,
}

impl stream::Merger for Merger {
    fn push(&mut self, chunk: &Json<'_>, _: &str) -> bool {
        let Some((name, event)) = event(chunk) else { return false };
        let (mut index, delta) = (event.at("contentBlockIndex").int().unwrap_or(0), event.at("delta"));
        // Nova can give each word a block of its own.
        if let Some((latest, block)) = self.blocks.last_key_value()
            && delta.has("text")
            && matches!(block.pairs(), [(key, _)] if key == "text")
            && index > *latest
        {
            index = *latest;
        }
        match name {
            // `p` is padding.
            "messageStop" | "metadata" => overlay(&mut self.body, event, &["p"]),
            "contentBlockStart" => overlay(self.blocks.entry(index).or_default(), event.at("start"), &[]),
            "contentBlockDelta" => add(self.blocks.entry(index).or_default(), delta),
            _ => {}
        }
        event.at("start").has("toolUse") || (!delta.is_null() && delta.at("text").str() != Some(""))
    }

    fn held(&self) -> Vec<&Json<'static>> {
        self.blocks.values().chain([&self.body]).collect()
    }

    fn finish(mut self: Box<Self>) -> (Json<'static>, bool) {
        let message = self.body.entry("output").entry("message");
        *message.entry("role") = json::string("assistant");
        message.entry("content").items_mut().extend(self.blocks.into_values().filter_map(whole));
        let finished = self.body.has("stopReason");
        (self.body, finished)
    }
}

fn add(block: &mut Json<'static>, delta: &Json<'_>) {
    for (key, more) in delta.pairs().iter().filter(|(_, more)| !more.is_null()) {
        let known = block.entry(key);
        match &**key {
            "toolUse" => _ = append(known.entry("input"), more.at("input")),
            "toolResult" => _ = append(known.entry("content"), more),
            "image" => _ = append(known.entry("source").entry("bytes"), more.at("source").at("bytes")),
            "citation" => known.items_mut().push(more.owned()),
            "reasoningContent" if more.has("redactedContent") => overlay(known, more, &[]),
            "reasoningContent" => _ = super::chat::fold(known.entry("reasoningText"), more),
            _ => _ = append(known, more),
        }
    }
}

/// The block as the unstreamed call has it.
fn whole(mut block: Json<'static>) -> Option<Json<'static>> {
    if block.has("toolUse") {
        let input = block.entry("toolUse").entry("input");
        *input = if input.word().is_some() { stream::parsed(std::mem::take(input)) } else { json::object([]) };
    } else if block.has("citation") {
        let [citations, text] = ["citation", "text"].map(|key| std::mem::take(block.entry(key)));
        let content = json::array((!text.is_null()).then(|| json::object([("text", text)])));
        block = json::object([("citationsContent", json::object([("content", content), ("citations", citations)]))]);
    }
    Some(block).filter(|block| !block.is_null() && block.at("text").str() != Some(""))
}
