//! What a field means, and the field names that every kind shares.

/// The meaning of a field. Several names can share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Name,
    Rename,
    Operation,
    Model,
    /// The model that a body names.
    BodyModel,
    Provider,
    /// Where a call went, without query or credentials.
    Url,
    Iteration,
    Iterations,
    FinishReason,
    /// The seconds until a stream began.
    FirstChunk,
    CallId,
    Count,
    Tokens,
    Cost,
    TopK,
    Version,
    Score,
    ScoreLabel,
    Status,
    Error,
    ErrorType,
    /// The message that goes with a status of error.
    StatusMessage,
    /// The sources of an error.
    Causes,
    AgentId,
    DirectiveCount,
    DirectiveTypes,
    /// A name or id that only goes to `metadata`.
    Label,
    SessionId,
    Instance,
    Traceparent,
    Tracestate,
    ResumedFrom,

    UserId,
    Metadata,
    Tags,
    Description,
    Parameter,

    Input,
    InputMessages,
    System,
    Tools,
    Request,
    Template,
    Variables,
    InputDocuments,

    Output,
    OutputMessages,
    Response,
    Documents,
    Embeddings,

    /// Already spelt as an OpenInference attribute.
    Attribute,
    /// An attribute of one backend's own.
    Vendor,
    /// A parameter of the function that the span instruments.
    Argument,
    Other,
    Ignored,
}

/// One of a model call's token counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    Prompt,
    Completion,
    Total,
    CacheRead,
    CacheWrite,
    Reasoning,
    PromptAudio,
    CompletionAudio,
}

/// How much a field can give away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Names, ids and counts.
    Structure,
    /// Describes the call or its user, but is no payload.
    Detail,
    Input,
    Output,
    /// Could be anything.
    Unknown,
}

impl Meaning {
    /// What descendants take from their ancestors.
    pub(crate) const INHERITED: [Meaning; 5] =
        [Meaning::SessionId, Meaning::UserId, Meaning::Instance, Meaning::Metadata, Meaning::Tags];

    #[inline]
    pub(crate) fn class(self) -> Class {
        use Meaning::*;
        match self {
            UserId | Metadata | Tags | Description | Parameter => Class::Detail,
            Input | InputMessages | System | Tools | Request | Template | Variables | InputDocuments => Class::Input,
            Output | OutputMessages | Response | Documents | Embeddings => Class::Output,
            Attribute | Vendor | Argument | Causes | StatusMessage | Other | Ignored => Class::Unknown,
            _ => Class::Structure,
        }
    }

    pub(crate) fn bit(self) -> u64 {
        1 << self as u8
    }

    pub(crate) fn is_inherited(self) -> bool {
        Meaning::INHERITED.contains(&self)
    }

    /// Whether its text is expected to be JSON.
    pub(crate) fn holds_json(self) -> bool {
        use Meaning::*;
        matches!(self, Request | Response | InputMessages | OutputMessages | System | Tools)
            || matches!(self, Documents | InputDocuments | Embeddings)
    }

    /// Whether it is a name or id, which reads the same however it was recorded.
    #[inline]
    pub(crate) fn is_label(self) -> bool {
        self.class() == Class::Structure || self == Meaning::UserId
    }
}

/// What one field name does on one kind of span.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Role {
    pub(crate) meaning: Meaning,
    /// Among the names of a meaning, the lowest rank present wins.
    pub(crate) rank: u8,
    /// Recording it shows that the work finished.
    pub(crate) outcome: bool,
    /// Which count a [`Meaning::Count`] is.
    pub(crate) count: Option<Count>,
    /// Its name says that its text is a secret.
    pub(crate) secret: bool,
    /// It was given at creation, and is an [`Meaning::Argument`] if the span turns out to be a function's.
    pub(crate) may_be_argument: bool,
}

impl Role {
    pub(crate) const fn of(meaning: Meaning) -> Role {
        Role { meaning, rank: u8::MAX, outcome: false, count: None, secret: false, may_be_argument: false }
    }

    /// The role of the same field, as a function's parameter.
    pub(crate) fn as_argument(self) -> Role {
        Role { secret: self.secret, may_be_argument: true, ..Role::of(Meaning::Argument) }
    }

    /// The role of a field that no table names.
    #[inline(never)]
    pub(crate) fn unlisted(meaning: Meaning, name: &str) -> Role {
        Role { secret: super::is_secret_key(name.as_bytes()), ..Role::of(meaning) }
    }
}

/// Field names by meaning, best first.
pub(super) type Names = &'static [(Meaning, &'static [&'static str])];

/// The field, and the label of metrics, that names an instance.
pub(crate) const INSTANCE: &str = "jido_instance";

pub(super) const OUTCOMES: &[&str] = &[
    "result",
    "output",
    "response",
    "output_messages",
    "finish_reason",
    "status",
    "output.value",
    "llm.finish_reason",
];

pub(super) const COMMON: Names = &[
    (Meaning::Rename, &["otel.name"]),
    (Meaning::Status, &["status", "otel.status_code", "http.response.status_code"]),
    (Meaning::StatusMessage, &["otel.status_description", "otel.status_message"]),
    (Meaning::DirectiveCount, &["directive_count"]),
    (Meaning::DirectiveTypes, &["directive_types"]),
    (Meaning::Error, &["error"]),
    (Meaning::ErrorType, &["error.type", "error_type"]),
    (Meaning::SessionId, &["session_id", "session.id"]),
    (Meaning::UserId, &["user_id", "user.id"]),
    (Meaning::Metadata, &["metadata"]),
    (Meaning::Tags, &["tags", "tag.tags"]),
    (Meaning::Instance, &[INSTANCE]),
    (Meaning::AgentId, &["agent_id"]),
    (Meaning::Traceparent, &["traceparent"]),
    (Meaning::Tracestate, &["tracestate"]),
    (Meaning::ResumedFrom, &["resumed_from"]),
    (Meaning::Label, &["causation_id"]),
    (Meaning::Input, &["input.value"]),
    (Meaning::Output, &["output.value"]),
    (Meaning::Ignored, &["self", "otel.kind"]),
];

/// The plain names that are never taken for a function's parameters.
pub(super) const ALWAYS_OURS: &[&str] =
    &[INSTANCE, "call_id", "traceparent", "tracestate", "causation_id", "resumed_from", "self"];

/// The fields of [`Meaning::Count`], on the kinds that count tokens.
const COUNTS: &[(Count, &[&str])] = &[
    (Count::Prompt, &["tokens.prompt", "llm.token_count.prompt", "gen_ai.usage.input_tokens"]),
    (Count::Completion, &["tokens.completion", "llm.token_count.completion", "gen_ai.usage.output_tokens"]),
    (Count::Total, &["tokens.total", "llm.token_count.total"]),
    (
        Count::CacheRead,
        &["tokens.cache_read", "llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"],
    ),
    (
        Count::CacheWrite,
        &[
            "tokens.cache_write",
            "llm.token_count.prompt_details.cache_write",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
        ],
    ),
    (
        Count::Reasoning,
        &[
            "tokens.reasoning",
            "llm.token_count.completion_details.reasoning",
            "gen_ai.usage.reasoning_tokens",
            "gen_ai.usage.reasoning.output_tokens",
        ],
    ),
    (
        Count::PromptAudio,
        &["llm.token_count.prompt_details.audio", "gen_ai.usage.audio.input_tokens", "gen_ai.usage.audio_input_tokens"],
    ),
    (
        Count::CompletionAudio,
        &[
            "llm.token_count.completion_details.audio",
            "gen_ai.usage.audio.output_tokens",
            "gen_ai.usage.audio_output_tokens",
        ],
    ),
];

pub(super) fn counts() -> impl Iterator<Item = (Count, &'static str)> {
    COUNTS.iter().flat_map(|(count, names)| names.iter().map(|name| (*count, *name)))
}

pub(super) const TOKENS: Names = &[(Meaning::Tokens, &["tokens"])];

/// The fields of every call to a model.
pub(super) const CALL: Names = &[
    (Meaning::Tokens, &["tokens"]),
    (Meaning::Request, &["request"]),
    (Meaning::Response, &["response"]),
    (Meaning::Url, &["url", "url.full"]),
    (Meaning::Cost, &["cost", "llm.cost.total"]),
];

/// The field that marks a span as following OpenTelemetry's GenAI conventions.
pub(super) const OPERATION: &str = "gen_ai.operation.name";
/// This does too, and makes a span without the other a chat.
pub(super) const REQUEST_MODEL: &str = "gen_ai.request.model";

/// This marks a span that is only a score.
pub(super) const EVALUATION: &str = "gen_ai.evaluation.name";

/// The GenAI conventions, with the spellings of rig and genai.
pub(super) const GEN_AI: Names = &[
    (Meaning::Operation, &[OPERATION]),
    (Meaning::Tokens, &["tokens"]),
    (Meaning::Url, &["url.full"]),
    (Meaning::Cost, &["gen_ai.usage.cost"]),
    (Meaning::Documents, &["gen_ai.retrieval.documents"]),
    (Meaning::Name, &["gen_ai.tool.name", "gen_ai.agent.name", "gen_ai.workflow.name", EVALUATION]),
    (Meaning::Score, &["gen_ai.evaluation.score.value"]),
    (Meaning::ScoreLabel, &["gen_ai.evaluation.score.label"]),
    (Meaning::Model, &["gen_ai.response.model", REQUEST_MODEL]),
    (Meaning::Provider, &["gen_ai.provider.name", "gen_ai.system"]),
    (Meaning::Input, &["gen_ai.prompt", "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"]),
    (Meaning::Output, &["gen_ai.completion", "gen_ai.tool.call.result"]),
    (Meaning::System, &["gen_ai.system_instructions"]),
    (Meaning::InputMessages, &["gen_ai.input.messages"]),
    (Meaning::OutputMessages, &["gen_ai.output.messages"]),
    (Meaning::Tools, &["gen_ai.tool.definitions"]),
    (Meaning::FinishReason, &["gen_ai.response.finish_reasons"]),
    (Meaning::FirstChunk, &["gen_ai.response.time_to_first_chunk"]),
    (Meaning::CallId, &["gen_ai.tool.call.id"]),
    (Meaning::Description, &["gen_ai.tool.description"]),
    (Meaning::Status, &["gen_ai.tool.call.outcome"]),
    (Meaning::ErrorType, &["gen_ai.tool.error.type"]),
    (Meaning::SessionId, &["gen_ai.conversation.id"]),
    (Meaning::Label, &["gen_ai.response.id", "gen_ai.agent.id", "gen_ai.tool.type"]),
    // These libraries name their spans `chat gpt-4o`; ours are named like every other span.
    (Meaning::Ignored, &["otel.name"]),
    // rig's marker for its own use.
    (Meaning::Ignored, &["rig.completion_parent"]),
];

/// With content off, these are the only signs that a GenAI call came back.
///
/// `gen_ai.completion` is not one: rig records it after each streamed turn, also of a run that then fails.
pub(super) const GEN_AI_OUTCOMES: &[&str] = &[
    "gen_ai.output.messages",
    "gen_ai.response.finish_reasons",
    "gen_ai.response.id",
    "gen_ai.response.model",
    "gen_ai.tool.call.result",
    "gen_ai.tool.call.outcome",
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
];

pub(super) fn is_vendors(name: &str) -> bool {
    let is_vendor = |start| ["langfuse", "langsmith", "braintrust", "mlflow"].contains(&start);
    name.split_once('.').is_some_and(|(start, rest)| is_vendor(start) && !rest.is_empty())
}

/// Whether `name` is an attribute of the OpenInference specification that no meaning already covers.
///
/// The list is closed because Phoenix nests keys at their dots: a made-up `llm.token_count` or
/// `input.value.x` would displace the real ones.
pub(super) fn is_attribute(name: &str) -> bool {
    const KEYS: &[&str] = &[
        "openinference.span.kind",
        "agent.name",
        "input.mime_type",
        "output.mime_type",
        "llm.model_name",
        "llm.request.model_name",
        "llm.response.model_name",
        "llm.provider",
        "llm.system",
        "llm.finish_reason",
        "llm.invocation_parameters",
        "llm.function_call",
        "llm.prompts",
        "llm.prompt_template.template",
        "llm.prompt_template.variables",
        "llm.prompt_template.version",
        "llm.cost.prompt",
        "llm.cost.completion",
        "llm.cost.total",
        "tool.name",
        "tool.id",
        "tool.description",
        "tool.parameters",
        "tool.json_schema",
        "embedding.model_name",
        "embedding.invocation_parameters",
        "reranker.query",
        "reranker.model_name",
        "reranker.top_k",
        "graph.node.id",
        "graph.node.name",
        "graph.node.parent_id",
        "prompt.id",
        "prompt.url",
        "prompt.vendor",
    ];
    const FAMILIES: &[&str] = &["llm.cost.prompt_details.", "llm.cost.completion_details."];
    const LISTS: &[&str] = &[
        "llm.input_messages.",
        "llm.output_messages.",
        "llm.tools.",
        "llm.prompts.",
        "llm.choices.",
        "retrieval.documents.",
        "reranker.input_documents.",
        "reranker.output_documents.",
        "embedding.embeddings.",
        "input.images.",
        "output.images.",
        "input.documents.",
        "output.documents.",
    ];
    let plain = |rest: &str| {
        rest.split('.').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'))
    };
    let indexed = |rest: &str| rest.split_once('.').is_some_and(|(at, leaf)| at.parse::<u32>().is_ok() && plain(leaf));
    KEYS.contains(&name)
        || FAMILIES.iter().filter_map(|family| name.strip_prefix(family)).any(plain)
        || LISTS.iter().filter_map(|list| name.strip_prefix(list)).any(indexed)
}
