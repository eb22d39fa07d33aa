//! A finished span, in no provider's and no convention's terms. It borrows its text from what was recorded.

mod cost;
mod message;
mod score;
mod tokens;

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanContext, SpanId};

pub(crate) use cost::Cost;
pub(crate) use message::{Message, Part, ToolCall};
pub(crate) use score::{Carrier, Scope, Score};
pub(crate) use tokens::Tokens;

use crate::schema::Kind;
use crate::util::json::{self, Json};
use crate::util::text::{self, REDACTED, Text};

/// The most characters in a span's name.
const NAME_LIMIT: usize = 256;

pub(crate) fn short_name(name: Text<'_>) -> Text<'_> {
    if name.len() > NAME_LIMIT { text::printable(&name, NAME_LIMIT).into_owned().into() } else { name }
}

pub(crate) struct Span<'a> {
    pub(crate) context: &'a SpanContext,
    pub(crate) parent: &'a Parent,
    pub(crate) links: &'a [SpanContext],
    /// The same for all spans of one run.
    pub(crate) run: SpanId,
    pub(crate) start: SystemTime,
    pub(crate) end: SystemTime,
    pub(crate) kind: Kind,
    pub(crate) status: Status,
    pub(crate) loss: Loss,
    pub(crate) tokens: Tokens,
    pub(crate) dropped_events: u32,
    /// It follows the GenAI conventions, and is not the application's own.
    pub(crate) is_from_library: bool,
    /// A library's GenAI operation, where the kind does not tell it.
    pub(crate) operation: Option<&'static str>,
    /// The application chose its whole name.
    pub(crate) is_renamed: bool,
    /// The host's OpenTelemetry layer exports it too.
    #[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(dead_code))]
    pub(crate) host_holds: bool,
    pub(crate) carrier: Option<Carrier>,
    pub(crate) stage: Stage,
    #[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(dead_code))]
    pub(crate) has_children: bool,
    pub(crate) content: Content<'a>,
}

/// All of a span that its application can have written.
#[derive(Default)]
pub(crate) struct Content<'a> {
    pub(crate) name: Text<'a>,
    /// The agent or tool that ran.
    pub(crate) subject: Option<Text<'a>>,
    pub(crate) model: Option<Text<'a>>,
    /// Where a call went.
    pub(crate) url: Option<Text<'a>>,
    /// Who served it.
    pub(crate) provider: Option<Text<'a>>,
    pub(crate) cost: Option<Cost>,
    /// A call's settings, as a JSON object.
    pub(crate) parameters: Option<Text<'a>>,
    pub(crate) input: Option<Payload<'a>>,
    pub(crate) output: Option<Payload<'a>>,
    pub(crate) detail: Detail<'a>,
    pub(crate) template: Template<'a>,
    /// The message of a span that failed.
    pub(crate) error: Option<Text<'a>>,
    pub(crate) events: Vec<Event<'a>>,
    pub(crate) scores: Vec<Score<'a>>,
    pub(crate) session: Option<Text<'a>>,
    pub(crate) user: Option<Text<'a>>,
    pub(crate) tags: Vec<Text<'a>>,
    /// A JSON object.
    pub(crate) metadata: Option<Text<'a>>,
    /// The fields that the application spelt as attributes.
    pub(crate) attributes: Vec<(&'static str, Scalar<'a>)>,
}

impl Content<'_> {
    pub(crate) fn error_type(&self) -> Option<&str> {
        let exception = self.error.as_ref().and(self.events.last())?;
        exception.attributes.iter().find(|(key, _)| *key == Event::EXCEPTION_TYPE)?.1.as_str()
    }
}

/// What only some kinds have.
#[derive(Default)]
pub(crate) enum Detail<'a> {
    #[default]
    None,
    Iterations(i64),
    Tool {
        id: Option<Text<'a>>,
        description: Option<Text<'a>>,
    },
    Call(Box<Call<'a>>),
    Documents {
        /// A reranker's.
        query: Option<Text<'a>>,
        top_k: Option<i64>,
        candidates: Vec<Document<'a>>,
        results: Vec<Document<'a>>,
    },
    Embeddings(Vec<Embedding<'a>>),
}

/// A call to a language model.
#[derive(Default)]
pub(crate) struct Call<'a> {
    /// Whose API it is.
    pub(crate) system: Option<Text<'a>>,
    pub(crate) response_id: Option<Text<'a>>,
    pub(crate) request_model: Option<Text<'a>>,
    pub(crate) response_model: Option<Text<'a>>,
    pub(crate) finish_reason: Option<Text<'a>>,
    pub(crate) first_token: Option<Duration>,
    /// The JSON of each tool on offer.
    pub(crate) tools: Vec<Text<'a>>,
    pub(crate) input_messages: Vec<Message<'a>>,
    pub(crate) output_messages: Vec<Message<'a>>,
    /// The input messages as they were recorded, if the span's input is less than that.
    pub(crate) history: Option<Payload<'a>>,
    /// Those of a text completion.
    pub(crate) prompts: Vec<Text<'a>>,
    pub(crate) choices: Vec<Text<'a>>,
    /// The URLs of the images that were generated.
    pub(crate) images: Vec<Text<'a>>,
}

#[derive(Default)]
pub(crate) struct Template<'a> {
    pub(crate) text: Option<Text<'a>>,
    pub(crate) version: Option<Text<'a>>,
    pub(crate) variables: Option<Text<'a>>,
}

#[derive(Clone, Default)]
pub(crate) struct Document<'a> {
    pub(crate) id: Option<Text<'a>>,
    pub(crate) content: Option<Text<'a>>,
    pub(crate) score: Option<f64>,
    pub(crate) metadata: Option<Text<'a>>,
}

pub(crate) struct Embedding<'a> {
    pub(crate) text: Option<Text<'a>>,
    /// Numbers, or the placeholder.
    pub(crate) vector: Option<Scalar<'a>>,
}

/// A span's input or output.
#[derive(Clone)]
pub(crate) struct Payload<'a> {
    pub(crate) text: Text<'a>,
    pub(crate) is_json: bool,
}

impl<'a> Payload<'a> {
    pub(crate) const HIDDEN: Payload<'static> = Payload { text: Text::Borrowed(REDACTED), is_json: false };

    pub(crate) fn is_hidden(&self) -> bool {
        self.text == REDACTED
    }

    /// JSON goes on one line. `parsed` is the text's tree, if that is at hand.
    pub(crate) fn of(text: Text<'a>, parsed: Option<&Json<'_>>) -> Payload<'a> {
        match json::one_line(&text, parsed) {
            Some(Text::Owned(line)) => Payload { text: line.into(), is_json: true },
            line => Payload { is_json: line.is_some(), text },
        }
    }
}

pub(crate) struct Event<'a> {
    pub(crate) at: SystemTime,
    pub(crate) name: Text<'a>,
    pub(crate) attributes: Vec<(&'static str, Scalar<'a>)>,
}

impl Event<'_> {
    /// The name of the event that tells of the span's failure.
    pub(crate) const EXCEPTION: &'static str = "exception";
    pub(crate) const EXCEPTION_TYPE: &'static str = "exception.type";
    pub(crate) const EXCEPTION_MESSAGE: &'static str = "exception.message";
    pub(crate) const EXCEPTION_CAUSES: &'static str = "exception.stacktrace";
}

/// What an attribute can hold.
pub(crate) enum Scalar<'a> {
    Text(Text<'a>),
    Int(i64),
    Float(f64),
    Bool(bool),
    Texts(&'a [Text<'a>]),
    Floats(Vec<f64>),
}

impl Scalar<'_> {
    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Scalar::Text(text) = self { Some(text) } else { None }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Parent {
    /// The top of a run, and of its trace.
    None,
    /// A span of the same run.
    Ours(SpanId),
    /// The top of a run, under a span of the application's or, if remote, of another process.
    Outside(Box<SpanContext>),
}

impl Parent {
    /// Its id, and whether it is in another process.
    pub(crate) fn id(&self) -> (SpanId, bool) {
        match self {
            Parent::None => (SpanId::INVALID, false),
            Parent::Ours(id) => (*id, false),
            Parent::Outside(parent) => (parent.span_id(), parent.is_remote()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    Error,
    Unfinished,
    Unset,
}

impl Status {
    pub(crate) fn word(self) -> &'static str {
        ["ok", "error", "unfinished", "unset"][self as usize]
    }
}

/// Whether a span is itself, or a note that a spool sends only if the process dies.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Final,
    /// It is done, but has not left.
    Held,
    /// It is open, and is written as it would be if it were killed.
    Open,
}

/// What a limit took from a span.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Loss {
    None,
    /// Part of a value, or some events.
    Cut,
    /// All content.
    Shed,
}
