//! One reader for messages in plain, OpenAI, Anthropic and GenAI form. Their block types do not
//! collide, so a list may mix them.

use super::layout::{InMessage::*, Keys};
use super::{InMessage, responses};
use crate::model::{Message, Part, ToolCall};
use crate::util::json::{self, Json};
use crate::util::text::{REDACTED, Text};

/// The keys of the plain and GenAI forms, which the APIs share.
pub(super) const KEYS: Keys<InMessage> = &[
    (Structure, &["role", "type", "id", "name", "index", "tool_call_id", "finish_reason"]),
    (Structure, &["modality", "mime_type", "mimeType", "format"]),
    (Nested, &["tool_calls"]),
    (Content, &["content", "parts"]),
    (Result, &["response", "result"]),
    (Arguments, &["arguments", "input", "args", "params"]),
    (Image, &["images", "inline_data", "inlineData"]),
    (Source, &["image", "url", "uri", "data", "file_id"]),
];

/// What privacy must know of an object inside a list of messages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Block {
    Image,
    Call,
    /// A message that is not a tool's.
    Message,
    /// Reasoning that only the provider can read.
    Encrypted,
    /// A part with structure that outlasts its text.
    Part,
    Other,
}

impl Block {
    pub(crate) fn of(json: &Json<'_>) -> Block {
        match (json.tag(), json.at("role").str()) {
            ("image" | "image_url" | "input_image" | "image_generation_call" | "computer_screenshot", _) => {
                Block::Image
            }
            _ if json.at("modality").str() == Some("image") => Block::Image,
            (_, Some(role)) if !matches!(role, "tool" | "function") => Block::Message,
            ("redacted_thinking", _) => Block::Encrypted,
            ("function" | "custom", _) => Block::Call,
            (tag, _) if tag.ends_with("tool_use") || tag.ends_with("_call") => Block::Call,
            ("", None) if json.has("name") => Block::Call,
            ("tool_result" | "tool_call_response" | "thinking" | "compaction", _) => Block::Part,
            ("text", _) if json.has("content") => Block::Part,
            _ if json.has("modality") => Block::Part,
            _ => Block::Other,
        }
    }
}

pub(super) fn tool_result<'j>(id: &'j Json<'j>, content: &'j Json<'j>) -> Message<'j> {
    Message { tool_call_id: id.text(), ..Message::new("tool", quoted(content)) }
}

/// A list of messages, or a single one. `role` is for those that name none.
pub(crate) fn list<'j>(json: &'j Json<'j>, role: &'j str, messages: &mut Vec<Message<'j>>) {
    messages.reserve(json.list().len());
    json.list().iter().for_each(|message| read(message, role, messages));
}

/// A system prompt: text, or a list of parts.
pub(crate) fn system<'j>(prompt: &'j Json<'j>, messages: &mut Vec<Message<'j>>) {
    if !prompt.list().is_empty() {
        let mut message = Message::new("system", None);
        content(prompt, &mut message, messages);
        messages.push(message);
    }
}

pub(super) fn read<'j>(json: &'j Json<'j>, role: &'j str, messages: &mut Vec<Message<'j>>) {
    let mut message = Message::new(json.at("role").str().unwrap_or(role), None);
    let (mut body, mut tag, mut has_role, mut aside) = (None, "", false, None);
    for (key, value) in json.pairs().iter().filter(|(_, value)| !value.is_null()) {
        match &**key {
            "role" => has_role = true,
            "content" | "parts" | "text" => body = Some(value),
            "type" => tag = value.str().unwrap_or_default(),
            "name" => message.name = value.text(),
            "tool_call_id" => message.tool_call_id = value.text(),
            "tool_calls" => message.calls.extend(value.list().iter().map(call)),
            "function_call" => message.function_call = Some(Box::new(call(value))),
            "refusal" => aside = value.text().filter(|text| !text.is_empty()).or(aside),
            "reasoning_content" | "reasoning" | "thinking" if value.word().is_some() && message.parts.is_empty() => {
                message.parts.push(Part::new("reasoning", value.text()));
            }
            "audio" => aside = value.at("transcript").text().or(aside),
            _ => {}
        }
    }
    if !has_role && !["", "message", "text"].contains(&tag) {
        return messages.push(responses::item(json));
    }
    let before = messages.len();
    match body {
        // A tool's own JSON may have a `type` that is no kind of part.
        Some(body @ Json::Object(_)) if message.role == "tool" && !body.tag().starts_with("tool_") => {
            message.content = quoted(body)
        }
        Some(body) => content(body, &mut message, messages),
        // Something that is no message at all is kept, as the text of one.
        None if !has_role && message.calls.is_empty() => message.content = json.text(),
        None => {}
    }
    message.content = message.content.filter(|text| !text.is_empty()).or(aside);
    if messages.len() == before || !message.parts.is_empty() || !message.calls.is_empty() || message.content.is_some() {
        messages.push(message);
    }
}

/// Reads text or parts into `message`. Tool results become messages of their own.
fn content<'j>(content: &'j Json<'j>, message: &mut Message<'j>, messages: &mut Vec<Message<'j>>) {
    let blocks = content.list();
    if !blocks.is_empty() && blocks.iter().all(|block| block.tag().is_empty() && !block.has("text")) {
        return message.content = content.text();
    }
    for block in blocks {
        match block.tag() {
            "tool_result" | "tool_call_response" => messages.push(tool_result(
                block.first(&["tool_use_id", "id"]),
                block.first(&["content", "response", "result"]),
            )),
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                message.parts.push(Part { call: Some(message.calls.len()), ..Part::new("tool_use", None) });
                message.calls.push(call(block));
            }
            "tool_call" => message.calls.push(call(block)),
            // In GenAI form even the plainest message is a list of parts.
            "text" if blocks.len() == 1 && block.has("content") => message.content = block.at("content").text(),
            _ => message.parts.push(part(block)),
        }
    }
}

pub(super) fn part<'j>(block: &'j Json<'j>) -> Part<'j> {
    let text = || match block.first(&["text", "content", "refusal", "thinking"]) {
        // Mistral's thinking is a list of text parts.
        Json::Array(parts) if parts.iter().all(|part| part.tag() == "text") => {
            Some(parts.iter().filter_map(|part| part.at("text").str()).collect::<String>().into())
        }
        text => text.text(),
    };
    let signed = |tag| Part { signature: block.at("signature").word().map(Text::from), ..Part::new(tag, text()) };
    let modality = block.at("modality").str().unwrap_or_default();
    match block.tag() {
        "" => Part::new("text", text().or_else(|| block.text())),
        "text" | "input_text" | "output_text" | "refusal" => Part::new("text", text()),
        "thinking" | "redacted_thinking" | "reasoning" => Part { data: block.at("data").text(), ..signed("reasoning") },
        "compaction" => Part { encrypted: block.at("encrypted_content").text(), ..signed("text") },
        "fallback" if block.has("to") => {
            let [from, to] = ["from", "to"].map(|end| block.at(end).at("model").str().unwrap_or("unknown"));
            let why = block.at("trigger").at("category").str().map(|category| format!(" (refusal: {category})"));
            Part::new("fallback", Some(format!("{from} -> {to}{}", why.unwrap_or_default()).into()))
        }
        "image" | "image_url" | "input_image" => media(block, "image"),
        "input_audio" => media(block, "audio"),
        "uri" | "blob" if ["image", "audio"].contains(&modality) => media(block, modality),
        tag => Part::new(tag, quoted(block)),
    }
}

/// Media without an address, such as an uploaded file, is kept as its block.
fn media<'j>(block: &'j Json<'j>, tag: &'j str) -> Part<'j> {
    let url = url(block, tag, None);
    let text = if url.is_none() { quoted(block) } else { None };
    Part { url, ..Part::new(tag, text) }
}

/// JSON as the text of a message. Base64 sources are left out, as no backend could show them there.
fn quoted<'j>(json: &'j Json<'j>) -> Option<Text<'j>> {
    fn strip(json: &mut Json<'_>) {
        match json.at("source").tag() {
            "base64" => *json.entry("source").entry("data") = json::string(REDACTED),
            _ => json.children_mut().for_each(|(_, child)| strip(child)),
        }
    }
    match json.text()? {
        Text::Owned(text) if text.contains(r#""base64""#) => {
            let mut json = json.clone();
            strip(&mut json);
            Some(json.compact().into())
        }
        text => Some(text),
    }
}

/// Where a block's media is: its URL, or a data URL made of its base64. `format` is for a block that names none.
pub(super) fn url<'j>(block: &'j Json<'j>, modality: &str, format: Option<&str>) -> Option<Text<'j>> {
    let inner = block.first(&["image_url", "source", "input_audio", "image"]);
    let source = if inner.is_null() { block } else { inner };
    if let Some(url) = source.str().or(source.first(&["url", "uri"]).str()) {
        return Some(url.into());
    }
    let data = source.first(&["data", "content", "result"]).str()?;
    let format = source.first(&["format", "output_format"]).str().or(format);
    Some(match source.first(&["media_type", "mime_type", "mimeType"]).str() {
        _ if data == REDACTED || data.starts_with("data:") => data.into(),
        Some(mime) => format!("data:{mime};base64,{data}").into(),
        None => format!("data:{modality}/{};base64,{data}", format.unwrap_or("png")).into(),
    })
}

fn call<'j>(json: &'j Json<'j>) -> ToolCall<'j> {
    let function = Some(json.first(&["function", "custom"])).filter(|inner| !inner.pairs().is_empty()).unwrap_or(json);
    ToolCall {
        id: json.first(&["id", "call_id"]).text(),
        name: function.at("name").text(),
        arguments: function.first(&["arguments", "input", "args", "params"]).text(),
    }
}
