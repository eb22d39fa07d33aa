//! Takes what the switches hide out of JSON. Providers name the keys that may stay, and the rest is hidden with the
//! text, so a provider's new field cannot leak.

use super::{Hide, Privacy, media};
use crate::providers::message::Block;
use crate::providers::{Api, ErrorBody, InBody, InMessage};
use crate::raw::{Field, Value};
use crate::schema::{Class, Kind, Meaning};
use crate::util::json::{self, Json};
use crate::util::text::REDACTED;

/// Removes hidden data from one field, and notes whether there was any.
struct Editor {
    privacy: Privacy,
    changed: bool,
}

/// What is hidden of the messages on one side of a call.
#[derive(Clone, Copy, Default)]
struct Side {
    all: bool,
    text: bool,
    images: bool,
}

/// `api` is that of the span's response, and `url` where its request went.
pub(super) fn edit(privacy: Privacy, kind: Kind, (api, url): (Option<&Api>, Option<&str>), field: &mut Field) {
    let (meaning, mut editor) = (field.role.meaning, Editor { privacy, changed: false });
    // A tool's result is on its way to a model, and an error or unknown field may repeat an input.
    let is_input = meaning.class() != Class::Output || kind == Kind::Tool;
    let images = Side { images: is_input && privacy.on(Hide::InputImages), ..Side::default() };
    // A model call's `input` may hold messages.
    let holds_messages = (kind, meaning) == (Kind::Llm, Meaning::Input);
    let Some(text) = field.value.str().filter(|_| meaning.holds_json() || holds_messages || images.images) else {
        return;
    };
    let mut json = json::parse(text).unwrap_or(json::string(text));
    match meaning {
        // The other switches hide these whole, once they have been read. Cohere's response repeats its images.
        Meaning::Request | Meaning::Response if kind != Kind::Llm => {
            editor.walk(&mut json, Side { images: privacy.on(Hide::InputImages), ..images })
        }
        _ if json.str().is_some() && hides_unreadable(privacy, meaning) => editor.hide(&mut json),
        // Nothing says which part of it is the model's words.
        Meaning::Response if privacy.hides_free_text(kind) && api.is_none() => editor.hide(&mut json),
        Meaning::Request | Meaning::Response => {
            let api = api.or_else(|| Api::of_request(&json, url));
            editor.body(&mut json, api, meaning == Meaning::Response)
        }
        Meaning::InputMessages | Meaning::System => editor.messages(&mut json, editor.input()),
        Meaning::OutputMessages => editor.messages(&mut json, editor.output()),
        Meaning::Tools => {}
        _ => editor.walk(&mut json, images),
    }
    if editor.changed {
        field.value = if json.str().is_some() { Value::Hidden } else { json.compact().into() };
    }
}

/// Whether a field that should be JSON and is not must be hidden whole, as no part of it can be told from another.
pub(crate) fn hides_unreadable(privacy: Privacy, meaning: Meaning) -> bool {
    use Hide::*;
    let of_request = privacy.any(&[InputMessages, InputText, InputImages, Prompts, LlmTools, LlmInvocationParameters]);
    match meaning {
        Meaning::Request => of_request,
        // A response can echo its request.
        Meaning::Response => of_request || privacy.any(&[OutputMessages, OutputText, Choices]),
        Meaning::InputMessages | Meaning::System => privacy.any(&[InputText, InputImages]),
        Meaning::OutputMessages => privacy.on(OutputText),
        Meaning::Documents => privacy.on(RetrievalDocuments),
        Meaning::Embeddings => privacy.any(&[EmbeddingsText, EmbeddingsVectors]),
        _ => false,
    }
}

impl Editor {
    fn input(&self) -> Side {
        let on = |hide| self.privacy.on(hide);
        Side { all: on(Hide::InputMessages), text: on(Hide::InputText), images: on(Hide::InputImages) }
    }

    fn output(&self) -> Side {
        Side { all: self.privacy.on(Hide::OutputMessages), text: self.privacy.on(Hide::OutputText), images: false }
    }

    fn hide(&mut self, json: &mut Json<'_>) {
        if !json.is_null() {
            (*json, self.changed) = (json::string(REDACTED), true);
        }
    }

    /// Requests and responses share one set of rules, as a response may repeat its request.
    fn body(&mut self, body: &mut Json<'_>, api: Option<&Api>, is_response: bool) {
        let (privacy, output) = (self.privacy, self.output());
        let unknown = Side { all: privacy.hides_free_text(Kind::Llm), ..self.input() };
        let is_error = is_response && Api::of_response(body).is_none() && ErrorBody::of(body).is_some();
        // Beside a prompt, Ollama's `system` is a part of it.
        let hides_system = privacy.on(Hide::Prompts) && body.at("prompt").str().is_some();
        let Json::Object(pairs) = body else { return self.messages(body, unknown) };
        pairs.retain(|key, value| {
            match InBody::of(key, api) {
                Some(InBody::Prompt) if privacy.on(Hide::Prompts) => self.hide(value),
                Some(InBody::Messages) if hides_system && key == "system" => self.hide(value),
                Some(InBody::Messages | InBody::Input | InBody::Prompt) => self.messages(value, self.input()),
                Some(InBody::Images) if privacy.any(&[Hide::InputImages, Hide::InputMessages]) => self.hide(value),
                Some(InBody::Images) => {}
                Some(InBody::Completion) if is_response && privacy.on(Hide::Choices) => self.hide(value),
                Some(InBody::Output | InBody::Completion) if is_response => {
                    let is_completion =
                        value.items().iter().any(|choice| choice.has("text") && choice.tag().is_empty());
                    let side = Side { text: output.text || (is_completion && privacy.on(Hide::Choices)), ..output };
                    let is_parts = side.text && !side.all && InMessage::of(key) == Some(InMessage::Content);
                    if is_parts { self.parts(value, side) } else { self.messages(value, side) }
                }
                Some(InBody::Tools) if privacy.on(Hide::LlmTools) && !value.list().is_empty() => self.hide(value),
                Some(InBody::Tools | InBody::Envelope) => {}
                _ if key != "error" && !is_error && privacy.on(Hide::LlmInvocationParameters) => {
                    self.changed = true;
                    return false;
                }
                Some(InBody::Parameter | InBody::Settings) => {}
                Some(InBody::Parameters) if value.str().is_none() => {}
                _ if matches!(value, Json::Bool(_) | Json::Number(_)) => {}
                _ if !unknown.all && InMessage::of(key) == Some(InMessage::Image) => self.image(value, unknown),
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
            Json::Array(items) => items.iter_mut().for_each(|item| self.walk(item, side)),
            Json::Object(_) => self.block(json, side),
            // A prompt can be given as token ids.
            _ if side.text => self.hide(json),
            Json::Str(text) if side.images => {
                // A tool's result is often JSON in a string, with its screenshot inside.
                let mut inner = Editor { privacy: self.privacy, changed: false };
                match json::parse(text).map(|nested| nested.owned()) {
                    Some(mut nested) => {
                        inner.walk(&mut nested, side);
                        if inner.changed {
                            (*text, self.changed) = (nested.compact().into(), true);
                        }
                    }
                    None if media::has_image(text) => self.hide(json),
                    None => {}
                }
            }
            _ => {}
        }
    }

    /// A message, or any object inside one.
    fn block(&mut self, json: &mut Json<'_>, side: Side) {
        let (block, privacy) = (Block::of(json), self.privacy);
        let may_be_image = block == Block::Image || Block::may_show(json);
        for (key, value) in json.children_mut() {
            match InMessage::of(key) {
                Some(InMessage::Structure) if value.pairs().is_empty() && value.items().is_empty() => {}
                Some(InMessage::Tools) if privacy.on(Hide::LlmTools) => self.hide(value),
                Some(InMessage::Citations) if privacy.on(Hide::InputMessages) => self.hide(value),
                Some(InMessage::Quote) if privacy.any(&[Hide::InputText, Hide::InputMessages, Hide::Prompts]) => {
                    self.hide(value)
                }
                Some(InMessage::Source | InMessage::Image | InMessage::Content | InMessage::Result)
                    if block == Block::Image =>
                {
                    self.image(value, side)
                }
                _ if may_be_image && side.images => self.hide(value),
                // Some blocks have no type but their key.
                _ if side.images && ["image", "video"].contains(&key) && block != Block::Call => self.hide(value),
                Some(InMessage::Image) => self.image(value, side),
                Some(InMessage::Arguments) if block == Block::Call => self.walk(value, Side { text: false, ..side }),
                Some(InMessage::Source) if block == Block::Encrypted => {}
                _ if !side.text => self.walk(value, side),
                _ if matches!(value, Json::Bool(_)) => {}
                // That of a Gemini candidate is a message.
                Some(InMessage::Content)
                    if block == Block::Other && value.has("parts") && Block::of(value) == Block::Message =>
                {
                    self.block(value, side)
                }
                Some(InMessage::Content) if block == Block::Message => self.parts(value, side),
                Some(InMessage::Content | InMessage::Result) => self.result(value, side),
                Some(InMessage::Nested) => self.walk(value, side),
                // Keys and numbers can be text as well: log probabilities spell it out.
                _ => self.hide(value),
            }
        }
    }

    /// A message's content, with its text hidden. Every block keeps its type.
    fn parts(&mut self, json: &mut Json<'_>, side: Side) {
        let Json::Array(items) = json else { return self.hide(json) };
        for item in items.iter_mut() {
            match (item.tag(), Block::of(item)) {
                ("", Block::Image | Block::Part) => self.walk(item, side),
                ("", _) => self.hide(item),
                (tag, Block::Other | Block::Message) => {
                    let key = if tag == "refusal" { "refusal" } else { "text" };
                    *item = json::object([("type", item.at("type").clone()), (key, json::string(REDACTED))]);
                    self.changed = true;
                }
                _ => self.walk(item, side),
            }
        }
    }

    /// A tool's result, with its text hidden. It can be any JSON, in which a `name` or `id` is text too.
    fn result(&mut self, json: &mut Json<'_>, side: Side) {
        let Json::Array(items) = json else { return self.hide(json) };
        for item in items.iter_mut() {
            let has_structure = Block::of(item) == Block::Image || item.tag().starts_with("tool_");
            if has_structure { self.walk(item, side) } else { self.hide(item) }
        }
    }

    /// An image's address or data.
    fn image(&mut self, json: &mut Json<'_>, side: Side) {
        if side.images && json.str().is_some() {
            return self.hide(json);
        }
        let inner = json.children_mut().filter(|(key, _)| InMessage::of(key) != Some(InMessage::Structure));
        inner.for_each(|(_, value)| self.image(value, side));
    }
}
