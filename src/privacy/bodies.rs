//! Takes what is hidden out of parsed bodies and messages, before anything is read from them.
//!
//! The lists here name what may stay. Whatever they do not know is hidden, so a provider's new
//! field cannot leak.

use std::sync::Arc;

use super::{Hide, Privacy};
use crate::json::{self, Json, JsonExt};
use crate::schema::{Kind, Slot};
use crate::text::REDACTED;

/// The keys of a request that hold what the model reads.
const INPUT_KEYS: &[&str] = &["messages", "input", "system", "instructions", "prompt", "prediction"];
pub(crate) const TOOL_KEYS: &[&str] = &["tools", "functions"];
const OUTPUT_KEYS: &[&str] = &["choices", "output", "output_text", "content", "message"];

/// Keys of a body that are neither content nor parameters.
const ENVELOPE: &[&str] = &[
    "id",
    "object",
    "type",
    "role",
    "model",
    "created",
    "created_at",
    "status",
    "usage",
    "stop_reason",
    "incomplete_details",
    "system_fingerprint",
    "service_tier",
];

/// Parameters whose strings are no part of the conversation.
const PARAMETERS: &[&str] = &[
    "tool_choice",
    "function_call",
    "response_format",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "stop",
    "stop_sequences",
    "stop_sequence",
    "include",
    "modalities",
    "truncation",
    "verbosity",
    "previous_response_id",
    "output_config",
];

/// Keys inside messages whose strings are not message text.
const STRUCTURE: &[&str] = &[
    "role",
    "type",
    "id",
    "name",
    "call_id",
    "tool_call_id",
    "tool_use_id",
    "status",
    "finish_reason",
    "signature",
    "encrypted_content",
    "detail",
    "media_type",
    "mime_type",
    "modality",
    "format",
];

/// Removes hidden data from one JSON field, and notes whether there was any.
struct Editor {
    privacy: Privacy,
    changed: bool,
}

/// What is hidden of the messages on one side of a call.
#[derive(Clone, Copy)]
struct Side {
    all: bool,
    text: bool,
    images: bool,
}

/// Edits the JSON of a model call's field. Returns whether it now differs from `text`, its source.
pub(crate) fn edit(privacy: Privacy, slot: Slot, json: &mut Json<'_>, text: &str) -> bool {
    // Text this short cannot hold an image over the limit, whatever prefix its URL gets.
    if !privacy.hides_anything() && text.len() + 32 <= privacy.image_limit as usize {
        return false;
    }
    let mut editor = Editor { privacy, changed: false };
    match slot {
        Slot::Request | Slot::Response => editor.body(json),
        Slot::InputMessages | Slot::System => editor.messages(json, editor.input()),
        Slot::OutputMessages => editor.messages(json, editor.output()),
        _ => {}
    }
    editor.changed
}

/// Whether a field that should be JSON and is not must be hidden whole, as no part of it can be told from another.
pub(crate) fn hides_unreadable(privacy: Privacy, slot: Slot) -> bool {
    use Hide::*;
    privacy.any(match slot {
        Slot::Request => &[InputMessages, InputText, InputImages, Prompts, LlmTools, LlmInvocationParameters],
        // A response can echo its request.
        Slot::Response => {
            &[OutputMessages, OutputText, Choices, InputMessages, InputText, LlmTools, LlmInvocationParameters]
        }
        Slot::InputMessages | Slot::System => &[InputText, InputImages],
        Slot::OutputMessages => &[OutputText],
        Slot::Documents => &[RetrievalDocuments],
        Slot::Embeddings => &[EmbeddingsText, EmbeddingsVectors],
        _ => &[],
    })
}

impl Editor {
    fn input(&self) -> Side {
        let on = |hide| self.privacy.on(hide);
        Side { all: on(Hide::InputMessages), text: on(Hide::InputText), images: on(Hide::InputImages) }
    }

    fn output(&self) -> Side {
        let on = |hide| self.privacy.on(hide);
        Side { all: on(Hide::OutputMessages), text: on(Hide::OutputText), images: false }
    }

    fn hide(&mut self, json: &mut Json<'_>) {
        if !json.is_null() {
            *json = json::string(REDACTED);
            self.changed = true;
        }
    }

    /// Requests and responses share one set of rules, as a Responses reply repeats its request.
    fn body(&mut self, body: &mut Json<'_>) {
        let privacy = self.privacy;
        let free_text = privacy.hides_free_text(Kind::Llm);
        let Json::Object(pairs) = body else {
            let both = Side { all: free_text, ..self.input() };
            return self.messages(body, both);
        };
        Arc::make_mut(pairs).retain_mut(|(key, value)| {
            match &**key {
                "prompt" if privacy.on(Hide::Prompts) => self.hide(value),
                "choices" if privacy.on(Hide::Choices) && value.items().iter().any(|choice| choice.has("text")) => {
                    self.hide(value)
                }
                key if INPUT_KEYS.contains(&key) => self.messages(value, self.input()),
                key if OUTPUT_KEYS.contains(&key) => self.messages(value, self.output()),
                key if TOOL_KEYS.contains(&key) && privacy.on(Hide::LlmTools) && !value.list().is_empty() => {
                    self.hide(value)
                }
                key if TOOL_KEYS.contains(&key) || ENVELOPE.contains(&key) => {}
                key if key != "error" && privacy.on(Hide::LlmInvocationParameters) => {
                    self.changed = true;
                    return false;
                }
                "text" if value.has("format") => {}
                key if free_text && !PARAMETERS.contains(&key) => self.strings(value),
                _ => {}
            }
            true
        });
    }

    fn strings(&mut self, json: &mut Json<'_>) {
        match json {
            Json::Str(_) => self.hide(json),
            Json::Array(items) => Arc::make_mut(items).iter_mut().for_each(|item| self.strings(item)),
            Json::Object(pairs) => Arc::make_mut(pairs).iter_mut().for_each(|(_, value)| self.strings(value)),
            _ => {}
        }
    }

    fn messages(&mut self, json: &mut Json<'_>, side: Side) {
        if side.all { self.hide(json) } else { self.walk(json, side) }
    }

    fn walk(&mut self, json: &mut Json<'_>, side: Side) {
        let tag = json.tag();
        let is_image =
            tag.contains("image") || tag == "computer_screenshot" || json.at("modality").str() == Some("image");
        let is_binary = matches!(tag, "base64" | "blob" | "input_audio");
        let is_encrypted = tag == "redacted_thinking";
        let is_call = tag.ends_with("tool_use") || tag == "custom_tool_call";
        let url_prefix = url_prefix_len(json);
        match json {
            Json::Str(text) if side.text || is_long_data_url(self.privacy, text) => self.hide(json),
            Json::Array(items) => Arc::make_mut(items).iter_mut().for_each(|item| self.walk(item, side)),
            Json::Object(pairs) => {
                for (key, value) in Arc::make_mut(pairs) {
                    match &**key {
                        key if STRUCTURE.contains(&key) && value.str().is_some() => {}
                        "source" | "image_url" | "image" | "url" | "uri" | "data" | "content" | "result"
                        | "file_id"
                            if is_image =>
                        {
                            self.media(value, side.images, url_prefix);
                        }
                        "images" => self.media(value, side.images, url_prefix),
                        "data" | "content" | "input_audio" if is_binary && !side.text => {
                            self.media(value, false, url_prefix)
                        }
                        "arguments" | "custom" => {}
                        "input" if is_call => {}
                        "data" if is_encrypted => {}
                        // Its byte values spell the text out.
                        "logprobs" if side.text => self.hide(value),
                        "content" | "output" | "response" | "result" if side.text => self.content(value, side),
                        _ => self.walk(value, side),
                    }
                }
            }
            _ => {}
        }
    }

    /// A tool's result can be any JSON, whose keys and numbers are text as well.
    fn content(&mut self, json: &mut Json<'_>, side: Side) {
        let is_part = |item: &Json<'_>| {
            item.has("role") || ["text", "image", "tool", "thinking"].iter().any(|word| item.tag().contains(word))
        };
        match json {
            Json::Array(items) => {
                for item in Arc::make_mut(items) {
                    if is_part(item) { self.walk(item, side) } else { self.hide(item) }
                }
            }
            _ => self.hide(json),
        }
    }

    fn media(&mut self, json: &mut Json<'_>, hidden: bool, url_prefix: usize) {
        let url_prefix = url_prefix.max(url_prefix_len(json));
        match json {
            Json::Str(text) => {
                let prefix = if text.starts_with("data:") { 0 } else { url_prefix };
                if hidden || (text.len() + prefix > self.privacy.image_limit as usize && !text.starts_with("http")) {
                    self.hide(json);
                }
            }
            Json::Array(items) => Arc::make_mut(items).iter_mut().for_each(|item| self.media(item, hidden, url_prefix)),
            Json::Object(pairs) => {
                for (_, value) in Arc::make_mut(pairs).iter_mut().filter(|(key, _)| !STRUCTURE.contains(&&**key)) {
                    self.media(value, hidden, url_prefix);
                }
            }
            _ => {}
        }
    }
}

pub(super) fn is_long_data_url(privacy: Privacy, text: &str) -> bool {
    text.len() > privacy.image_limit as usize
        && text.starts_with("data:")
        && text.split_once(',').is_some_and(|(header, _)| header.ends_with(";base64"))
}

/// The limit is on the data URL, which bare base64 becomes.
fn url_prefix_len(block: &Json<'_>) -> usize {
    "data:;base64,".len() + block.first(&["media_type", "mime_type"]).str().map_or(0, str::len)
}
