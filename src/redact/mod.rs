//! What may leave the process. Every rule is here; translation applies them for all destinations.
//!
//! A span passes four gates: [`Privacy::hides`] before a field is formatted, [`clean`] on each
//! field's text, [`bodies`] on parsed JSON, and [`spans`] on the finished attributes.

pub(crate) mod bodies;
mod secrets;
pub(crate) mod spans;

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use secrets::Secrets;

use crate::schema::{Class, Kind, Meaning};
use crate::util::json;
use crate::util::text::REDACTED;

/// Something that can be kept out of spans. Each is one `OPENINFERENCE_HIDE_*` variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hide {
    /// Every input: values, messages, tool definitions, documents and templates.
    Inputs,
    /// Every output: values, messages, documents and vectors.
    Outputs,
    /// The messages sent to a model.
    InputMessages,
    /// The messages that a model returned.
    OutputMessages,
    /// The text of the messages sent to a model. Roles and tool calls stay.
    InputText,
    /// The text of the messages that a model returned. Roles and tool calls stay.
    OutputText,
    /// The images sent to a model.
    InputImages,
    /// The tool definitions offered to a model.
    LlmTools,
    /// Temperature and its like.
    LlmInvocationParameters,
    /// The prompt of a text completion.
    Prompts,
    /// The choices of a text completion.
    Choices,
    /// The text that was embedded.
    EmbeddingsText,
    /// Embedding vectors.
    EmbeddingsVectors,
    /// The content and metadata of retrieved documents.
    RetrievalDocuments,
}

impl Hide {
    pub(crate) const VARIABLES: [(&str, Hide); 15] = [
        ("OPENINFERENCE_HIDE_INPUTS", Hide::Inputs),
        ("OPENINFERENCE_HIDE_OUTPUTS", Hide::Outputs),
        ("OPENINFERENCE_HIDE_INPUT_MESSAGES", Hide::InputMessages),
        ("OPENINFERENCE_HIDE_OUTPUT_MESSAGES", Hide::OutputMessages),
        ("OPENINFERENCE_HIDE_INPUT_TEXT", Hide::InputText),
        ("OPENINFERENCE_HIDE_OUTPUT_TEXT", Hide::OutputText),
        ("OPENINFERENCE_HIDE_INPUT_IMAGES", Hide::InputImages),
        ("OPENINFERENCE_HIDE_LLM_TOOLS", Hide::LlmTools),
        ("OPENINFERENCE_HIDE_LLM_INVOCATION_PARAMETERS", Hide::LlmInvocationParameters),
        ("OPENINFERENCE_HIDE_PROMPTS", Hide::Prompts),
        ("OPENINFERENCE_HIDE_CHOICES", Hide::Choices),
        ("OPENINFERENCE_HIDE_EMBEDDINGS_TEXT", Hide::EmbeddingsText),
        ("OPENINFERENCE_HIDE_EMBEDDINGS_VECTORS", Hide::EmbeddingsVectors),
        ("OPENINFERENCE_HIDE_EMBEDDING_VECTORS", Hide::EmbeddingsVectors),
        ("OPENINFERENCE_HIDE_RETRIEVAL_DOCUMENTS", Hide::RetrievalDocuments),
    ];

    /// The broad switch that includes this one.
    fn side(self) -> Hide {
        use Hide::*;
        match self {
            InputMessages | InputText | InputImages | LlmTools | Prompts | EmbeddingsText => Inputs,
            OutputMessages | OutputText | Choices | EmbeddingsVectors | RetrievalDocuments => Outputs,
            Inputs | Outputs | LlmInvocationParameters => self,
        }
    }

    fn bit(self) -> u16 {
        1 << self as u16
    }
}

/// The privacy settings of one span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Privacy {
    switches: u16,
    /// No content at all.
    pub(crate) redact: bool,
    /// The longest base64 data URL that is kept.
    pub(crate) image_limit: u32,
}

impl Default for Privacy {
    fn default() -> Self {
        Privacy { switches: 0, redact: false, image_limit: 32_000 }
    }
}

impl Privacy {
    pub(crate) fn set(&mut self, hide: Hide, on: bool) {
        self.switches = if on { self.switches | hide.bit() } else { self.switches & !hide.bit() };
    }

    /// Hides whatever either does.
    pub(crate) fn stricter(self, other: Privacy) -> Privacy {
        Privacy {
            switches: self.switches | other.switches,
            redact: self.redact || other.redact,
            image_limit: self.image_limit.min(other.image_limit),
        }
    }

    pub(crate) fn hides_anything(self) -> bool {
        self.redact || self.switches != 0
    }

    pub(crate) fn on(self, hide: Hide) -> bool {
        self.redact || self.switches & (hide.bit() | hide.side().bit()) != 0
    }

    fn any(self, hides: &[Hide]) -> bool {
        hides.iter().any(|hide| self.on(*hide))
    }

    /// Whether text of unknown origin is hidden: errors, events and unrecognised fields may quote a payload.
    pub(crate) fn hides_free_text(self, kind: Kind) -> bool {
        use Hide::*;
        self.any(match kind {
            Kind::Llm => &[InputMessages, OutputMessages, InputText, OutputText, Prompts, Choices],
            Kind::Embedding => &[EmbeddingsText, EmbeddingsVectors],
            Kind::Retriever => &[Inputs, RetrievalDocuments],
            _ => &[Inputs, Outputs],
        })
    }

    /// Whether a field is hidden whole and nothing else is read from it, so that it need not be formatted.
    #[inline]
    pub(crate) fn hides(self, kind: Kind, meaning: Meaning) -> bool {
        self.hides_anything() && self.switches_hide(kind, meaning)
    }

    fn switches_hide(self, kind: Kind, meaning: Meaning) -> bool {
        use Hide::*;
        match (kind, meaning) {
            (_, Meaning::Request | Meaning::Response) => false,
            (_, Meaning::Attribute) => false,
            // Their ids and scores stay.
            (Kind::Retriever, Meaning::Documents) => self.redact,
            (_, Meaning::InputMessages | Meaning::System) => self.on(InputMessages),
            (_, Meaning::OutputMessages) => self.on(OutputMessages),
            (_, Meaning::Tools) => self.on(LlmTools),
            (_, Meaning::Parameter) => self.on(LlmInvocationParameters),
            (Kind::Llm, Meaning::Input | Meaning::Template | Meaning::Variables) => {
                self.any(&[InputMessages, InputText, Prompts])
            }
            (Kind::Llm, Meaning::Output) => self.any(&[OutputMessages, OutputText, Choices]),
            (Kind::Embedding, Meaning::Input) => self.on(EmbeddingsText),
            (Kind::Embedding, Meaning::Output) => self.on(EmbeddingsVectors),
            (Kind::Embedding, Meaning::Embeddings) => self.on(EmbeddingsVectors) && self.on(EmbeddingsText),
            (Kind::Retriever, Meaning::Output) => self.on(RetrievalDocuments),
            _ => match meaning.class() {
                Class::Structure => false,
                Class::Detail => self.redact,
                Class::Input => self.on(Inputs),
                Class::Output => self.on(Outputs),
                Class::Unknown => self.hides_free_text(kind),
            },
        }
    }
}

/// `text` without secrets, and without NUL, which stores backed by PostgreSQL refuse.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    const ESCAPED_NUL: &str = r"\u0000";
    let mut text = Secrets::default().scrub(text);
    if memchr::memchr2(0, b'\\', text.as_bytes()).is_none() {
        return text;
    }
    if memchr::memchr(0, text.as_bytes()).is_some() {
        text = text.replace('\0', "\u{fffd}").into();
    }
    if json::candidate(&text).is_some() && text.contains(ESCAPED_NUL) {
        text = text.replace(ESCAPED_NUL, r"\ufffd").into();
    }
    text
}

/// The user's own filter for every text that leaves.
pub(crate) struct Mask(pub(crate) Box<dyn Fn(&str) -> String + Send + Sync>);

impl Mask {
    pub(crate) fn apply(&self, text: &str) -> String {
        catch_unwind(AssertUnwindSafe(|| (self.0)(text))).unwrap_or_else(|_| REDACTED.to_owned())
    }
}

/// `text` as it may appear outside a span: in a log line or a metric label.
pub(crate) fn outgoing<'a>(text: &'a str, mask: Option<&Mask>) -> Cow<'a, str> {
    let text = clean(text);
    match mask {
        Some(mask) => mask.apply(&text).into(),
        None => text,
    }
}
