//! Which OpenInference attributes a model call gets, from its bodies, fields, messages and stream.
//!
//! # Bodies
//!
//! The APIs are told apart by the shape of a body, and by the `url` if you give one.
//!
//! | API | `llm.system` | Also reads |
//! |---|---|---|
//! | OpenAI Chat Completions, Responses and Completions | `openai` | Azure, OpenRouter, Groq, Mistral, DeepSeek, xAI, llama.cpp and other imitators |
//! | Anthropic Messages | `anthropic` | Claude on Bedrock and Vertex |
//! | Gemini `generateContent` | `google` | Vertex |
//! | Bedrock Converse | `amazon` | Nova through InvokeModel |
//! | Ollama chat and generate | `ollama` | |
//! | Cohere Chat, version 2 | `cohere` | |
//!
//! | In the bodies | Attribute |
//! |---|---|
//! | The request and response themselves | `input.value`, `output.value` |
//! | The model | `llm.model_name` (the response's, else the request's, else the URL's), `llm.request.model_name`, `llm.response.model_name` |
//! | The API | `llm.system`; unless it is OpenAI's, also `llm.provider` |
//! | The system prompt and messages | `llm.input_messages.*` |
//! | The reply | `llm.output_messages.*` |
//! | Tool definitions | `llm.tools.*.tool.json_schema` |
//! | The request's other keys, and those in `generationConfig`, `inferenceConfig` or `options` | `llm.invocation_parameters` |
//! | The finish or stop reason | `llm.finish_reason` |
//! | Usage | `llm.token_count.*`, with cache, reasoning and audio details |
//! | The cost that OpenRouter, xAI or Perplexity reports | `llm.cost.total` |
//! | A text completion's prompt and choices | `llm.prompts.*`, `llm.choices.*` |
//! | Images from the Responses API's tool | `output.images.*` |
//! | Citations, stop details, search queries and the like | `metadata` |
//! | An error body, or a finish reason of `error` | Status ERROR, and an `exception` event with its type and message |
//!
//! The prompt count always includes cached tokens, and the completion count reasoning, so the two add up to the
//! provider's total. A reply that was refused, blocked, malformed or cut off at its token limit is OK, and interesting.
//! Any of several choices or candidates can make it so; `llm.finish_reason` is that of the first.
//!
//! An embedding or reranker span also takes `request`, `response`, `url`, `status` and `cost`. It reads the bodies of
//! OpenAI, Cohere, Gemini, Vertex, Ollama, Amazon Titan, Voyage and their imitators. Vectors in base64 are decoded, and
//! token ids are not written as text. A ranked document has its content from the request, and its place there as its
//! id.
//!
//! # Fields
//!
//! Each of these wins over what a body says.
//!
//! | Field | Attribute |
//! |---|---|
//! | `model`, `provider` | `llm.model_name`, `llm.provider`. `openai:gpt-4o` gives both. A provider gets OpenInference's name for it: `gemini` is `google`. |
//! | `url` or `url.full` | `url.full`, without query or credentials. Its host gives `llm.provider`, and its path the API and a Gemini, Bedrock or Azure model. |
//! | `input_messages` or `conversation`; `output_messages` | `llm.input_messages.*`; `llm.output_messages.*` |
//! | `input`; `output` or `result` | `input.value`; `output.value`. Without these or a body: the last user message, and the reply. |
//! | `tools` | `llm.tools.*.tool.json_schema` |
//! | `temperature`, `top_p`, `max_tokens`, `stop`, `seed` and their like | `llm.invocation_parameters` |
//! | `http.response.status_code`, or a number in `status` | From 400 up, status ERROR with the body's message; a redirect is unfinished. Recording a second code counts as a retry. |
//! | `finish_reason`, `cost` | `llm.finish_reason`, `llm.cost.total` |
//! | `tokens.prompt`, `.completion`, `.total`, `.cache_read`, `.cache_write`, `.reasoning`, or one JSON `tokens` | `llm.token_count.*` |
//!
//! # Messages
//!
//! One list may mix these forms.
//!
//! | Form | A message with a tool call |
//! |---|---|
//! | Plain | `{"role": "assistant", "tool_calls": [{"id": "c1", "name": "tide", "arguments": {}}]}` |
//! | OpenAI | `{"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "tide", "arguments": "{}"}}]}` |
//! | Anthropic | `{"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "tide", "input": {}}]}` |
//! | Gemini | `{"role": "model", "parts": [{"functionCall": {"name": "tide", "args": {}}}]}` |
//! | Bedrock | `{"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "tide", "input": {}}}]}` |
//! | OTel GenAI | `{"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "tide", "arguments": {}}]}` |
//!
//! | Content | Becomes |
//! |---|---|
//! | A string, refusal or audio transcript | `message.content`; beside reasoning or images, a part of type `text` |
//! | Text, image, audio, video and document parts | `message.contents.*`; base64 becomes a data URL |
//! | Thinking, reasoning and Cohere's tool plan | A part of type `reasoning` |
//! | Function, server, hosted and MCP tool calls | `message.tool_calls.*`, with Gemini's signature as `tool_call.reasoning_signature` |
//! | A tool result | A message of role `tool`, with `message.tool_call_id` |
//! | Any other block | A part of its own type, with the block's JSON as text and no base64 source |
//!
//! # Streams
//!
//! A streamed call gets the messages and tokens of the unstreamed one, and `llm.time_to_first_token_ms`. Its
//! `output.value` is the response that the chunks add up to. In place of `record_stream`, you can send an event for
//! each item: `chunk` takes a chunk's JSON or bytes, and `delta` takes plain text.
//!
//! ```rust
//! use tracing::{field::Empty, info, info_span};
//!
//! let span = info_span!("jido.composer.llm", model = "llama3", finish_reason = Empty);
//! for word in ["High ", "tide"] {
//!     info!(name: "jido.composer.llm.chunk", parent: &span, delta = word);
//! }
//! span.record("finish_reason", "stop");
//! ```
//!
//! Bytes may be cut anywhere, even inside a character. They may be server-sent events, JSON lines, a JSON array, or
//! with the feature `aws` an AWS event stream.
//!
//! | The stream | The span |
//! |---|---|
//! | Reaches its API's last chunk (for every choice that began) or `[DONE]`, or an outcome is recorded | OK |
//! | Is plain text, and `record_stream` reads it to its end | OK |
//! | Is of an unknown API, and has a `stop_reason`, a `finish_reason` or Bedrock's metrics, or `record_stream` reads it to its end | OK |
//! | Is dropped or runs dry before that | Keeps what arrived, with `jido.outcome = "unfinished"` |
//! | Holds an error chunk, an event named `error`, or an `error:` line of older llama.cpp | ERROR, and keeps what arrived |
//! | Lacks or repeats opening or closing chunks | The same messages |
//! | Repeats a text delta | Has the text twice, as a model may repeat a word. OpenAI's chunks have a sequence number or random padding, so there the repeat is left out. |
//!
//! OpenAI's Chat Completions stream has token counts only if the request sets `stream_options.include_usage`.
//!
//! # Untidy input
//!
//! | Input | Result |
//! |---|---|
//! | Pretty-printed JSON, CRLF, a byte order mark, counts as text | The same span |
//! | Unknown keys, roles and blocks | Kept |
//! | Null keys beside a Bedrock block or event, as serde writes a struct of `Option`s | The same messages |
//! | `?debug` output, a cut-off body | Kept as text, with one hint for each callsite |
//! | NUL, half a surrogate pair, invalid UTF-8 | U+FFFD |
//! | Numbers of any length | As given |
//! | A chunk outside an LLM span | Ignored, with one hint |
//!
//! # Cost
//!
//! - The `cost` field comes first, unless it is negative or not finite. Then comes the figure in the response, and then
//!   a list of prices.
//! - A cost from a list is also written as `llm.cost.prompt` and `llm.cost.completion`. Cached and audio tokens have
//!   their own rates. Batch and priority tiers are not told apart.
//! - A model that is not listed has no cost, and neither has one from a provider that the list does not know, such as
//!   Ollama. If nothing tells the provider, the model's name decides, so give a model that you host a `provider` such
//!   as `vllm`.
//! - Each attempt of a call is priced at its own model. Where two spans nest around one call, it counts once, and the
//!   inner span's cost wins.
//! - A name in `JIDO_PRICES` matches the model that answered or the one that was asked for, in any letter case and with
//!   any date after it. `my-model*` matches every name that starts so. A whole list in the format of genai-prices works
//!   too.
//!
//! # Differences from the Python instrumentors
//!
//! `cargo test --test conformance` compares spans with those of the official OpenInference instrumentors, on 52
//! model-written calls. Every attribute of theirs is present and equal there, except that:
//!
//! - Responses messages are numbered from 0 also when there are no instructions.
//! - What a narrow switch hides is also taken out of `input.value` and `output.value`.
//! - A streamed `output.value` has the shape of the unstreamed response.
//!
//! The test fails on any attribute that they lack, but for these: the time to the first token, the request's and the
//! response's model, a cache count of zero, a reasoning item's id, and content that they do not read (audio and
//! document parts, refusals, `functions`, and a web search's query).
