//! Takes what is hidden out of parsed bodies and messages, before anything is read from them.
//!
//! The lists here name what may stay. Whatever they do not know is hidden, so a provider's new
//! field cannot leak.

use std::sync::Arc;

use super::{Hide, Privacy};
use crate::providers::Api;
use crate::schema::{Kind, Meaning};
use crate::util::json::{self, Json, JsonExt};
use crate::util::text::REDACTED;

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
    "stream_options",
    "logit_bias",
    "audio",
    "cache_control",
    "prompt_cache_retention",
    "inference_geo",
    "speed",
    "betas",
    "anthropic_version",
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
    "mimeType",
    "format",
    "output_format",
    "server_name",
    "server_label",
];

/// Keys inside messages that hold more of a message's structure.
const NESTED: &[&str] = &["message", "summary", "tool_calls", "function", "function_call", "audio"];

/// The kinds of block that are an image.
const IMAGES: &[&str] = &["image", "image_url", "input_image", "image_generation_call", "computer_screenshot"];
/// The keys of such a block that lead to the image.
const IMAGE_KEYS: &[&str] = &["source", "image_url", "image", "url", "uri", "data", "content", "result", "file_id"];

/// The keys under which a tool call has its arguments.
const ARGUMENTS: &[&str] =
    &["arguments", "custom", "input", "args", "params", "action", "operation", "code", "queries"];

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

/// Whether [`edit`] could change `text`. Short text cannot hold an image over the limit, whatever prefix its URL gets.
pub(crate) fn may_edit(privacy: Privacy, text: &str) -> bool {
    privacy.hides_anything() || text.len() + 32 > privacy.image_limit as usize
}

/// Edits the JSON of a model call's field. Returns whether it now differs from `text`, its source.
pub(crate) fn edit(privacy: Privacy, meaning: Meaning, json: &mut Json<'_>, text: &str) -> bool {
    if !may_edit(privacy, text) {
        return false;
    }
    let mut editor = Editor { privacy, changed: false };
    match meaning {
        // Nothing says which part of it is the model's words.
        Meaning::Response if privacy.hides_free_text(Kind::Llm) && Api::of_response(json).is_none() => {
            editor.hide(json)
        }
        Meaning::Request | Meaning::Response => editor.body(json, meaning == Meaning::Response),
        Meaning::Input | Meaning::InputMessages | Meaning::System => editor.messages(json, editor.input()),
        Meaning::OutputMessages => editor.messages(json, editor.output()),
        _ => {}
    }
    editor.changed
}

/// Whether a field that should be JSON and is not must be hidden whole, as no part of it can be told from another.
pub(crate) fn hides_unreadable(privacy: Privacy, meaning: Meaning) -> bool {
    use Hide::*;
    privacy.any(match meaning {
        Meaning::Request => &[InputMessages, InputText, InputImages, Prompts, LlmTools, LlmInvocationParameters],
        // A response can echo its request.
        Meaning::Response => &[
            OutputMessages,
            OutputText,
            Choices,
            InputMessages,
            InputText,
            InputImages,
            Prompts,
            LlmTools,
            LlmInvocationParameters,
        ],
        Meaning::InputMessages | Meaning::System => &[InputText, InputImages],
        Meaning::OutputMessages => &[OutputText],
        Meaning::Documents => &[RetrievalDocuments],
        Meaning::Embeddings => &[EmbeddingsText, EmbeddingsVectors],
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
    fn body(&mut self, body: &mut Json<'_>, is_response: bool) {
        let privacy = self.privacy;
        let free_text = privacy.hides_free_text(Kind::Llm);
        let unknown = Side { all: free_text, ..self.input() };
        let Json::Object(pairs) = body else { return self.messages(body, unknown) };
        Arc::make_mut(pairs).retain_mut(|(key, value)| {
            match &**key {
                "prompt" | "suffix" if privacy.on(Hide::Prompts) => self.hide(value),
                "choices" if privacy.on(Hide::Choices) && value.items().iter().any(|choice| choice.has("text")) => {
                    self.messages(value, Side { text: true, ..self.output() })
                }
                key if INPUT_KEYS.contains(&key) => self.messages(value, self.input()),
                "content" if is_response && self.output().text && !self.output().all => {
                    self.parts(value, self.output())
                }
                key if is_response && OUTPUT_KEYS.contains(&key) => self.messages(value, self.output()),
                key if TOOL_KEYS.contains(&key) && privacy.on(Hide::LlmTools) && !value.list().is_empty() => {
                    self.hide(value)
                }
                key if TOOL_KEYS.contains(&key) || ENVELOPE.contains(&key) => {}
                key if key != "error" && privacy.on(Hide::LlmInvocationParameters) => {
                    self.changed = true;
                    return false;
                }
                "text" if value.has("format") || value.has("verbosity") => {}
                key if PARAMETERS.contains(&key) => {}
                _ if matches!(value, Json::Bool(_) | Json::Int(_) | Json::Float(_)) => {}
                "images" if !free_text => self.media(value, unknown.images, 0),
                _ => self.messages(value, unknown),
            }
            true
        });
    }

    fn messages(&mut self, json: &mut Json<'_>, side: Side) {
        if side.all { self.hide(json) } else { self.walk(json, side) }
    }

    fn walk(&mut self, json: &mut Json<'_>, side: Side) {
        match json {
            Json::Str(text) if side.images && text.contains("data:image/") => self.hide(json),
            Json::Str(text) if is_long_data_url(self.privacy, text) => self.hide(json),
            Json::Array(items) => Arc::make_mut(items).iter_mut().for_each(|item| self.walk(item, side)),
            Json::Object(_) => self.block(json, side),
            // A prompt can be given as token ids.
            _ if side.text => self.hide(json),
            _ => {}
        }
    }

    /// A message, or any object inside one.
    fn block(&mut self, json: &mut Json<'_>, side: Side) {
        let (tag, privacy) = (json.tag(), self.privacy);
        let is_image = IMAGES.contains(&tag) || json.at("modality").str() == Some("image");
        let may_be_image = is_image || tag.contains("image");
        let is_binary = matches!(tag, "base64" | "blob" | "input_audio") || json.has("transcript");
        let is_encrypted = tag == "redacted_thinking";
        let is_call = tag.ends_with("tool_use")
            || tag.ends_with("_call")
            || matches!(tag, "function" | "custom")
            || (tag.is_empty() && json.has("name") && !json.has("role"));
        let is_message = json.at("role").str().is_some_and(|role| !matches!(role, "tool" | "function"));
        let url_prefix = url_prefix_len(json);
        let Json::Object(pairs) = json else { return };
        for (key, value) in Arc::make_mut(pairs) {
            match &**key {
                key if STRUCTURE.contains(&key) && value.str().is_some() => {}
                "index" | "is_error" if matches!(value, Json::Int(_) | Json::Bool(_)) => {}
                // Tools can be offered in mid-conversation.
                "tools" | "definition" if privacy.on(Hide::LlmTools) => self.hide(value),
                // These parts of a reply quote the input.
                "citations" if privacy.on(Hide::InputMessages) => self.hide(value),
                "cited_text" | "prompt_logprobs" | "prompt_token_ids"
                    if privacy.any(&[Hide::InputText, Hide::InputMessages, Hide::Prompts]) =>
                {
                    self.hide(value)
                }
                key if is_image && IMAGE_KEYS.contains(&key) => self.media(value, side.images, url_prefix),
                _ if may_be_image && side.images => self.hide(value),
                "images" | "image_url" => self.media(value, side.images, url_prefix),
                "inline_data" | "inlineData" if !side.text => self.media(value, side.images, url_prefix),
                "file_data" if !side.text && !side.images => self.media(value, false, url_prefix),
                "data" | "content" | "input_audio" if is_binary && !side.text => self.media(value, false, url_prefix),
                key if is_call && ARGUMENTS.contains(&key) => {}
                "data" if is_encrypted => {}
                _ if !side.text => self.walk(value, side),
                "content" | "parts" if is_message => self.parts(value, side),
                "content" | "parts" | "output" | "response" | "result" => self.result(value, side),
                key if NESTED.contains(&key) => self.walk(value, side),
                // Keys and numbers can be text as well: log probabilities spell it out.
                _ => self.hide(value),
            }
        }
    }

    /// A message's content, with its text hidden. Every block keeps its type.
    fn parts(&mut self, json: &mut Json<'_>, side: Side) {
        let Json::Array(items) = json else { return self.hide(json) };
        for item in Arc::make_mut(items) {
            match item.tag() {
                "" => self.hide(item),
                _ if is_part(item) || item.has("modality") => self.walk(item, side),
                tag => {
                    let key = if tag == "refusal" { "refusal" } else { "text" };
                    *item = json::object([("type", item.at("type").clone()), (key, json::string(REDACTED))]);
                    self.changed = true;
                }
            }
        }
    }

    /// A tool's result, with its text hidden. It can be any JSON, in which a `name` or `id` is text too.
    fn result(&mut self, json: &mut Json<'_>, side: Side) {
        let Json::Array(items) = json else { return self.hide(json) };
        for item in Arc::make_mut(items) {
            if IMAGES.contains(&item.tag()) || item.tag().starts_with("tool_") {
                self.walk(item, side)
            } else {
                self.hide(item)
            }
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

/// Whether a block has structure that outlasts its text.
fn is_part(block: &Json<'_>) -> bool {
    let tag = block.tag();
    IMAGES.contains(&tag)
        || tag.ends_with("tool_use")
        || ["tool_result", "tool_call", "tool_call_response", "thinking", "redacted_thinking", "compaction"]
            .contains(&tag)
        || (tag == "text" && block.has("content"))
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
