//! The table of span kinds: their names, and the fields that each reads.

use super::slot::{Names, Slot, TOKENS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Agent,
    Iteration,
    Llm,
    Tool,
    Chain,
    Retriever,
    Embedding,
    Reranker,
    Guardrail,
    Evaluator,
    Prompt,
    Signal,
    Directive,
    Cmd,
    Strategy,
}

pub(super) struct Row {
    pub(super) kind: Kind,
    word: &'static str,
    openinference: &'static str,
    /// Span names; trailing segments are allowed.
    pub(super) spans: &'static [&'static str],
    /// Values of `gen_ai.operation.name`.
    operations: &'static [&'static str],
    pub(super) fields: &'static [Names],
}

/// In the order of [`Kind`].
#[rustfmt::skip]
pub(super) static ROWS: [Row; 15] = [
    Row { kind: Kind::Agent,     word: "agent",     openinference: "AGENT",     spans: &["jido.composer.agent"],               operations: &["invoke_agent", "create_agent"], fields: &[AGENT, TOKENS] },
    Row { kind: Kind::Iteration, word: "iteration", openinference: "CHAIN",     spans: &["jido.composer.iteration"],           operations: &[], fields: &[ITERATION] },
    Row { kind: Kind::Llm,       word: "llm",       openinference: "LLM",       spans: &["jido.composer.llm", "jido.ai.llm"],  operations: &["chat", "chat_streaming", "text_completion", "generate_content", "interactions", "interactions_streaming"], fields: &[LLM, TOKENS, TEMPLATE] },
    Row { kind: Kind::Tool,      word: "tool",      openinference: "TOOL",      spans: &["jido.composer.tool", "jido.ai.tool"], operations: &["execute_tool"], fields: &[TOOL] },
    Row { kind: Kind::Chain,     word: "chain",     openinference: "CHAIN",     spans: &["jido.composer.chain"],               operations: &[], fields: &[STEP] },
    Row { kind: Kind::Retriever, word: "retriever", openinference: "RETRIEVER", spans: &["jido.composer.retriever"],           operations: &["retrieval"], fields: &[STEP, RETRIEVER] },
    Row { kind: Kind::Embedding, word: "embedding", openinference: "EMBEDDING", spans: &["jido.composer.embedding"],           operations: &["embeddings"], fields: &[STEP, EMBEDDING, TOKENS] },
    Row { kind: Kind::Reranker,  word: "reranker",  openinference: "RERANKER",  spans: &["jido.composer.reranker"],            operations: &["rerank"], fields: &[STEP, RERANKER] },
    Row { kind: Kind::Guardrail, word: "guardrail", openinference: "GUARDRAIL", spans: &["jido.composer.guardrail"],           operations: &[], fields: &[STEP] },
    Row { kind: Kind::Evaluator, word: "evaluator", openinference: "EVALUATOR", spans: &["jido.composer.evaluator"],           operations: &[], fields: &[STEP] },
    Row { kind: Kind::Prompt,    word: "prompt",    openinference: "PROMPT",    spans: &["jido.composer.prompt"],              operations: &[], fields: &[STEP, TEMPLATE] },
    Row { kind: Kind::Signal,    word: "signal",    openinference: "CHAIN",     spans: &["jido.agent_server.signal"],          operations: &[], fields: &[&[(Slot::Name, &["signal_type"])], RUNTIME] },
    Row { kind: Kind::Directive, word: "directive", openinference: "CHAIN",     spans: &["jido.agent_server.directive"],       operations: &[], fields: &[&[(Slot::Name, &["directive_type"])], RUNTIME] },
    Row { kind: Kind::Cmd,       word: "cmd",       openinference: "CHAIN",     spans: &["jido.agent.cmd"],                    operations: &[], fields: &[&[(Slot::Name, &["action"])], RUNTIME] },
    Row { kind: Kind::Strategy,  word: "strategy",  openinference: "CHAIN",     spans: &["jido.agent.strategy"],               operations: &[], fields: &[&[(Slot::Name, &["strategy"])], RUNTIME] },
];

const AGENT: Names = &[
    (Slot::Name, &["name", "agent.name", "agent_module"]),
    (Slot::Input, &["query", "input"]),
    (Slot::Output, &["result", "output"]),
    (Slot::Model, &["model"]),
    (Slot::Iterations, &["iterations"]),
];

const ITERATION: Names =
    &[(Slot::Iteration, &["iteration"]), (Slot::Input, &["input"]), (Slot::Output, &["output", "result"])];

const LLM: Names = &[
    (Slot::Model, &["model", "llm.model_name"]),
    (Slot::Provider, &["provider", "llm.provider"]),
    (Slot::Iteration, &["iteration"]),
    (Slot::InputMessages, &["input_messages", "conversation"]),
    (Slot::OutputMessages, &["output_messages"]),
    (Slot::Input, &["input"]),
    (Slot::Output, &["output", "result"]),
    (Slot::Tools, &["tools"]),
    (Slot::Request, &["request"]),
    (Slot::Response, &["response"]),
    (Slot::FinishReason, &["finish_reason", "llm.finish_reason"]),
    (Slot::Cost, &["cost", "llm.cost.total"]),
    (
        Slot::Parameter,
        &[
            "temperature",
            "top_p",
            "top_k",
            "min_p",
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "frequency_penalty",
            "presence_penalty",
            "repetition_penalty",
            "seed",
            "stop",
            "stop_sequences",
            "n",
            "stream",
            "tool_choice",
            "parallel_tool_calls",
            "response_format",
            "reasoning_effort",
        ],
    ),
];

const TOOL: Names = &[
    (Slot::Name, &["tool_name", "tool.name", "node_name", "tool", "name"]),
    (Slot::Input, &["arguments", "params"]),
    (Slot::Output, &["result", "output"]),
    (Slot::CallId, &["call_id"]),
    (Slot::Description, &["description"]),
];

const STEP: Names =
    &[(Slot::Name, &["name"]), (Slot::Input, &["input", "query"]), (Slot::Output, &["output", "result"])];

const RETRIEVER: Names = &[(Slot::Documents, &["documents"])];

const EMBEDDING: Names = &[
    (Slot::Model, &["model"]),
    (Slot::Input, &["text", "texts"]),
    (Slot::Embeddings, &["embeddings", "vectors", "vector"]),
];

const RERANKER: Names = &[
    (Slot::Model, &["model"]),
    (Slot::TopK, &["top_k"]),
    (Slot::InputDocuments, &["input_documents", "documents"]),
    (Slot::Documents, &["output_documents"]),
];

const TEMPLATE: Names = &[
    (Slot::Template, &["template", "llm.prompt_template.template"]),
    (Slot::Variables, &["variables", "llm.prompt_template.variables"]),
    (Slot::Version, &["version", "template_version"]),
];

const RUNTIME: Names = &[
    (Slot::Output, &["result", "output"]),
    (Slot::DirectiveCount, &["directive_count"]),
    (Slot::DirectiveTypes, &["directive_types"]),
    (Slot::Label, &["agent_module", "signal_type", "directive_type", "action", "strategy"]),
];

impl Kind {
    pub(super) fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The kind in log lines, and the name of a span that has no other.
    pub(crate) fn word(self) -> &'static str {
        self.row().word
    }

    pub(crate) fn openinference(self) -> &'static str {
        self.row().openinference
    }

    pub(crate) fn is_runtime(self) -> bool {
        matches!(self, Kind::Signal | Kind::Directive | Kind::Cmd | Kind::Strategy)
    }

    /// Whether the span is one call to a model.
    pub(crate) fn is_call(self) -> bool {
        matches!(self, Kind::Llm | Kind::Embedding)
    }

    pub(crate) fn of_operation(operation: &str) -> Kind {
        let listed = |row: &&Row| row.operations.iter().any(|name| name.eq_ignore_ascii_case(operation.trim()));
        ROWS.iter().find(listed).map_or(Kind::Chain, |row| row.kind)
    }
}
