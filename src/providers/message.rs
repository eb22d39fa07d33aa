//! One reader for messages in plain, OpenAI, Anthropic and GenAI form. Their block types do not
//! collide, so a list may mix them.

use std::borrow::Cow;
use std::sync::Arc;

use super::responses;
use crate::util::json::{self, Json, JsonExt};
use crate::util::text::REDACTED;

pub(crate) type Text<'j> = Option<Cow<'j, str>>;

/// Receives messages as they are read.
pub(crate) type Emit<'e, 'j> = &'e mut dyn FnMut(Message<'j>);

#[derive(Default)]
pub(crate) struct Message<'j> {
    pub(crate) role: &'j str,
    pub(crate) name: Text<'j>,
    pub(crate) tool_call_id: Text<'j>,
    pub(crate) content: Text<'j>,
    pub(crate) parts: Vec<Part<'j>>,
    pub(crate) calls: Vec<Call<'j>>,
    /// The single call of OpenAI's older function calling.
    pub(crate) function_call: Option<Box<Call<'j>>>,
}

#[derive(Default)]
pub(crate) struct Part<'j> {
    pub(crate) tag: &'j str,
    pub(crate) text: Text<'j>,
    pub(crate) url: Text<'j>,
    pub(crate) id: Text<'j>,
    pub(crate) signature: Text<'j>,
    pub(crate) data: Text<'j>,
    pub(crate) encrypted: Text<'j>,
    /// The message's call that stands at this place.
    pub(crate) call: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Call<'j> {
    pub(crate) id: Text<'j>,
    pub(crate) name: Text<'j>,
    pub(crate) arguments: Text<'j>,
}

impl<'j> Message<'j> {
    pub(crate) fn has_text(&self) -> bool {
        self.content.is_some() || self.parts.iter().any(|part| part.tag == "text")
    }

    /// What the message says, without its reasoning, media and calls.
    pub(crate) fn into_text(self) -> Text<'j> {
        let texts = self.parts.into_iter().filter(|part| part.tag == "text").filter_map(|part| part.text);
        self.content.into_iter().chain(texts).reduce(|mut all, text| {
            all.to_mut().extend(["\n", &text]);
            all
        })
    }

    pub(super) fn tool_result(id: &'j Json<'j>, content: &'j Json<'j>) -> Message<'j> {
        Message { role: "tool", tool_call_id: id.text(), content: quoted(content), ..Message::default() }
    }
}

/// A list of messages, or a single one. `role` is for those that name none.
pub(crate) fn list<'j>(messages: &'j Json<'j>, role: &'j str, emit: Emit<'_, 'j>) {
    for message in messages.list() {
        read(message, role, emit);
    }
}

/// A system prompt: text, or a list of parts.
pub(crate) fn system<'j>(prompt: &'j Json<'j>, emit: Emit<'_, 'j>) {
    if !prompt.list().is_empty() {
        let mut message = Message { role: "system", ..Message::default() };
        content(prompt, &mut message, emit);
        emit(message);
    }
}

pub(crate) fn read<'j>(json: &'j Json<'j>, role: &'j str, emit: Emit<'_, 'j>) {
    let mut message = Message { role, ..Message::default() };
    let (mut body, mut tag, mut has_role, mut aside) = (None, "", false, None);
    for (key, value) in json.pairs().iter().filter(|(_, value)| !value.is_null()) {
        match &**key {
            "role" => (message.role, has_role) = (value.str().unwrap_or(role), true),
            "content" | "parts" | "text" => body = Some(value),
            "type" => tag = value.str().unwrap_or_default(),
            "name" => message.name = value.text(),
            "tool_call_id" => message.tool_call_id = value.text(),
            "tool_calls" => message.calls.extend(value.list().iter().map(call)),
            "function_call" => message.function_call = Some(Box::new(call(value))),
            "refusal" => aside = value.text().filter(|text| !text.is_empty()).or(aside),
            "reasoning_content" | "reasoning" | "thinking"
                if value.str().is_some_and(|text| !text.is_empty()) && message.parts.is_empty() =>
            {
                message.parts.push(Part { tag: "reasoning", text: value.text(), ..Part::default() });
            }
            "audio" => aside = value.at("transcript").text().or(aside),
            _ => {}
        }
    }
    if !has_role && !["", "message", "text"].contains(&tag) {
        return emit(responses::item(json));
    }
    // Something that is no message at all is kept, as the text of one.
    let is_stranger = !has_role && message.calls.is_empty() && !json.is_null();
    let results = match body {
        // A tool's own JSON may have a `type` that is no kind of part.
        Some(body @ Json::Object(_)) if message.role == "tool" && !body.tag().starts_with("tool_") => {
            message.content = quoted(body);
            0
        }
        Some(body) => content(body, &mut message, emit),
        None if is_stranger => {
            message.content = json.text();
            0
        }
        None => 0,
    };
    message.content = message.content.filter(|text| !text.is_empty()).or(aside);
    if results == 0 || !message.parts.is_empty() || !message.calls.is_empty() || message.content.is_some() {
        emit(message);
    }
}

/// Reads text or parts into `message`. Tool results become messages of their own; returns how many.
fn content<'j>(content: &'j Json<'j>, message: &mut Message<'j>, emit: Emit<'_, 'j>) -> usize {
    let blocks = content.list();
    if !blocks.is_empty() && blocks.iter().all(|block| block.tag().is_empty() && !block.has("text")) {
        message.content = content.text();
        return 0;
    }
    let mut results = 0;
    for block in blocks {
        match block.tag() {
            "tool_result" | "tool_call_response" => {
                results += 1;
                emit(Message::tool_result(
                    block.first(&["tool_use_id", "id"]),
                    block.first(&["content", "response", "result"]),
                ));
            }
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                message.parts.push(Part { tag: "tool_use", call: Some(message.calls.len()), ..Part::default() });
                message.calls.push(call(block));
            }
            "tool_call" => message.calls.push(call(block)),
            // In GenAI form even the plainest message is a list of parts.
            "text" if blocks.len() == 1 && block.has("content") => message.content = block.at("content").text(),
            _ => message.parts.push(part(block)),
        }
    }
    results
}

pub(super) fn part<'j>(block: &'j Json<'j>) -> Part<'j> {
    let text = || match block.first(&["text", "content", "refusal", "thinking"]) {
        // Mistral's thinking is a list of text parts.
        Json::Array(parts) if parts.iter().all(|part| part.tag() == "text") => {
            Some(parts.iter().filter_map(|part| part.at("text").str()).collect::<String>().into())
        }
        text => text.text(),
    };
    let signature = || block.at("signature").text().filter(|signature| !signature.is_empty());
    let modality = block.at("modality").str().unwrap_or_default();
    match block.tag() {
        "" => Part { tag: "text", text: text().or_else(|| block.text()), ..Part::default() },
        "text" | "input_text" | "output_text" | "refusal" => Part { tag: "text", text: text(), ..Part::default() },
        "thinking" | "redacted_thinking" | "reasoning" => Part {
            tag: "reasoning",
            text: text(),
            signature: signature(),
            data: block.at("data").text(),
            ..Part::default()
        },
        "compaction" => Part {
            tag: "text",
            text: text(),
            signature: signature(),
            encrypted: block.at("encrypted_content").text(),
            ..Part::default()
        },
        "fallback" if block.has("to") => {
            let [from, to] = ["from", "to"].map(|end| block.at(end).at("model").str().unwrap_or("unknown"));
            let why = block.at("trigger").at("category").str().map(|category| format!(" (refusal: {category})"));
            let text = format!("{from} -> {to}{}", why.unwrap_or_default());
            Part { tag: "fallback", text: Some(text.into()), ..Part::default() }
        }
        "image" | "image_url" | "input_image" => media(block, "image"),
        "input_audio" => media(block, "audio"),
        "uri" | "blob" if ["image", "audio"].contains(&modality) => media(block, modality),
        tag => Part { tag, text: quoted(block), ..Part::default() },
    }
}

/// Media without an address, such as an uploaded file, is kept as its block.
fn media<'j>(block: &'j Json<'j>, tag: &'j str) -> Part<'j> {
    let url = url(block, tag, None);
    Part { tag, text: if url.is_none() { quoted(block) } else { None }, url, ..Part::default() }
}

/// JSON as the text of a message. Base64 sources are left out, as no backend could show them there.
fn quoted<'j>(json: &'j Json<'j>) -> Text<'j> {
    fn strip(json: &mut Json<'_>) {
        match json {
            _ if json.at("source").tag() == "base64" => *json.entry("source").entry("data") = json::string(REDACTED),
            Json::Array(items) => Arc::make_mut(items).iter_mut().for_each(strip),
            Json::Object(pairs) => Arc::make_mut(pairs).iter_mut().for_each(|(_, value)| strip(value)),
            _ => {}
        }
    }
    match json.text()? {
        Cow::Owned(text) if text.contains(r#""base64""#) => {
            let mut json = json.clone();
            strip(&mut json);
            Some(json.compact().into())
        }
        text => Some(text),
    }
}

/// Where a block's media is: its URL, or a data URL made of its base64. `format` is for a block that names none.
pub(super) fn url<'j>(block: &'j Json<'j>, modality: &str, format: Option<&str>) -> Text<'j> {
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

fn call<'j>(json: &'j Json<'j>) -> Call<'j> {
    let function = Some(json.first(&["function", "custom"])).filter(|inner| !inner.pairs().is_empty()).unwrap_or(json);
    Call {
        id: json.first(&["id", "call_id"]).text(),
        name: function.at("name").text(),
        arguments: function.first(&["arguments", "input", "args", "params"]).text(),
    }
}
