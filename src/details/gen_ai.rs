//! OpenTelemetry's GenAI conventions: how we read a library's spans, and how we write ours.
//!
//! # Reading
//!
//! A span with a `gen_ai.operation.name` or `gen_ai.request.model` field is treated like a jido span. The tests use rig
//! 0.44 and genai 0.7.
//!
//! | `gen_ai.operation.name` | Kind | Named after |
//! |---|---|---|
//! | `invoke_agent`, `create_agent` | AGENT | `gen_ai.agent.name` |
//! | `chat`, `text_completion`, `generate_content`, and rig's `chat_streaming`, `interactions`, `interactions_streaming`; or none, as in adk-rust | LLM | the model |
//! | `execute_tool` | TOOL | `gen_ai.tool.name` |
//! | `embeddings`, `retrieval`, `rerank` | EMBEDDING, RETRIEVER, RERANKER | |
//! | `invoke_workflow`, and any other | CHAIN | `gen_ai.workflow.name` |
//!
//! | Field, after `gen_ai.` | Becomes |
//! |---|---|
//! | `prompt`, `tool.call.arguments`, `retrieval.query.text` | `input.value` |
//! | `completion`, `tool.call.result` | `output.value` |
//! | `system_instructions`, `input.messages` | `llm.input_messages`, with the system prompt once and a message for each tool result |
//! | `output.messages` | `llm.output_messages` |
//! | `retrieval.documents` | `retrieval.documents` |
//! | `tool.definitions` | `llm.tools` |
//! | `response.model`, else `request.model` | `llm.model_name` |
//! | `provider.name`, else `system` | `llm.provider`, by OpenInference's names |
//! | other `request.*` | `llm.invocation_parameters` |
//! | `response.finish_reasons` | `llm.finish_reason` |
//! | `response.time_to_first_chunk` | `llm.time_to_first_token_ms` |
//! | `usage.*` (input, output, cache, reasoning and audio tokens) | `llm.token_count.*`; on an agent, `agent.token_count.*` |
//! | `tool.call.id`, `tool.description` | `tool.id`, `tool.description` |
//! | `conversation.id` | `session.id` |
//! | anything else | a key in `metadata` |
//!
//! A span is ERROR if it has an `error.type`, or `error` in `otel.status_code` or `gen_ai.tool.call.outcome`. It is OK
//! once it has a response, a result or token counts.
//!
//! A `jido.composer.llm` span around a library's model call counts its tokens once, on the inner span.
//!
//! ## rig
//!
//! rig opens its agent span only when no other span is current.
//!
//! | Around the run | The trace |
//! |---|---|
//! | nothing | rig's agent over its model calls and tools |
//! | a `jido.composer.agent` | your agent over them; they inherit its `session_id`, `user_id` and `metadata` |
//! | an application span, such as an HTTP request's | an implied agent, with the first call's question and the last call's answer |
//! | an application span, exported by the layer given to `with_otel_layer` | that span over them, with no agent |
//! | one of rig's tools (an agent used as a tool) | that tool over them |
//!
//! Several runs in one application span share one implied agent, named after the first. To keep them apart, put a
//! `jido.composer.agent` span around each.
//!
//! - rig records nothing when a model call fails. Our middleware adds the provider's error, along with tool definitions,
//!   parameters and the time to the first token. Without it the call is *unfinished*, and its run is kept at every level
//!   but `off`.
//! - Its agent is OK once rig has recorded its tokens. If the provider reports none, it is OK if its last step is a reply
//!   that asks for no tool.
//! - A failed tool's error is a type, such as `not_found`. Its output is what the model was told, which is `the tool
//!   failed` unless the tool implements `map_error`.
//! - rig's own TRACE events hold prompts even with content off, so keep that level of it out of your logs.
//!
//! ## genai
//!
//! - For a stream, it needs `with_capture_usage`, `with_capture_content` and `with_capture_tool_calls` in its
//!   `ChatOptions`.
//! - It has no agent loop; `genai::otel::agent` makes spans for yours. Its agent span has no input, output or outcome,
//!   so prefer `jido.composer.agent`. With content off, a tool span that did not fail has no status.
//! - An error is a type, such as `500`.
//!
//! # Writing
//!
//! | Span | Operation | Its own `gen_ai.*` attributes |
//! |---|---|---|
//! | Agent | `invoke_agent` | `agent.name`; its query and result as `input.messages` and `output.messages` |
//! | Model call | `chat`, `text_completion` | `input.messages`, `output.messages`, `tool.definitions`, `response.id`, `.model`, `.finish_reasons` and `.time_to_first_chunk` |
//! | Tool | `execute_tool` | `tool.name`, `.type`, `.description`, `tool.call.id`, `.arguments` and `.result` |
//! | Retriever, reranker | `retrieval`, `rerank` | `retrieval.query.text`, `retrieval.documents` |
//! | Embedding | `embeddings` | `embeddings.dimension.count` |
//! | Any other | none | |
//!
//! Every span has `gen_ai.conversation.id` if it has a session, and `error.type` if it failed. Model, embedding and
//! rerank calls have `gen_ai.provider.name`, `gen_ai.request.*`, `gen_ai.usage.*`, `server.address` and `server.port`.
//! A score is a `gen_ai.evaluation.result` event.
//!
//! - An agent has no `gen_ai.usage.*`, so a backend that sums a trace counts each token once.
//! - A system prompt is the first of the input messages.
//! - A finish reason is `stop`, `length`, `tool_call` or `content_filter` where the provider's word means that. A reply
//!   that has none says `unknown`, as the schema requires one.
//! - What is not known is left out, even where the conventions require it: a provider's name, or a document's id and
//!   score.
//! - The conventions have no attribute for cost. We write `gen_ai.usage.cost`.
//!
//! ## With OpenInference off
//!
//! Model, embedding and rerank calls and retrievers are CLIENT spans. A span keeps the name that you gave it with
//! `otel.name`, and any OpenInference key that you spelt out. `session.id`, `user.id` and `url.full` stay, as
//! OpenTelemetry defines them too. What the conventions have no place for is kept under `jido.`:
//!
//! | Attribute | Holds |
//! |---|---|
//! | `jido.span.kind` | `AGENT`, `CHAIN`, `GUARDRAIL` and so on |
//! | `jido.input`, `jido.output` | Those of a chain and its like, the text that was embedded, and a body of no known API |
//! | `jido.metadata`, `jido.tags`, `jido.invocation_parameters`, `jido.prompt_template.*` | What their names say |
//! | `jido.agent.token_count.*`, `jido.agent.cost.*`, `jido.agent.iterations` | An agent's sums |
//!
//! Whole bodies of known APIs, embedding vectors, a reranker's candidates and reasoning signatures are not sent.
