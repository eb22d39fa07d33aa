//! How a span's fields, events, status and end are read.
//!
//! # Fields
//!
//! - A name may go on past its kind, so `jido.ai.llm.request` is a model call. A misspelt name, such as `composer.agent`
//!   or `jido.composer.tools`, gets one warning.
//! - If a span has both `query` and `input`, the one that the reference lists first is used, and the other goes to
//!   `metadata`. So it is with any two names for one thing, and with a value of the wrong type.
//! - An input or output that is a JSON object or list gets the type `application/json`.
//! - A document is a string, or an object with `id`, `content` (or `text`, or `page_content`), `score` and `metadata`.
//!   Its other keys join its metadata, except for its vector.
//! - A model call's tokens count once, even if one LLM span is inside another. An agent that records no tokens gets the
//!   sum of the calls below it, as `agent.token_count.*`.
//! - Put `jido_instance` on an `info_span!`. A `debug_span!` that is below the level does not exist, so its fields count
//!   for nothing.
//!
//! # `#[instrument]`
//!
//! ```rust
//! #[tracing::instrument(name = "jido.composer.tool.ban", ret, fields(user.id = "admin"))]
//! fn ban(user_id: &str, days: Option<u8>) -> bool {
//!     true
//! }
//!
//! let capture = tracing_jido::testing::Capture::new();
//! capture.run(|| ban("ann", Some(3)));
//! let span = capture.span("ban");
//! assert_eq!(span.input(), Some(r#"{"user_id":"ann","days":3}"#));
//! assert_eq!(span.text("user.id"), Some("admin"));
//! ```
//!
//! A function's parameters are its input. `Some(x)` is written as `x`, and a `serde_json::Value` as JSON. An agent takes
//! its parameters so only if it has no `query` or `input`. An `Err` is a failure even without `err`. The `ret` or `err` of
//! another function does not count for this span.
//!
//! We know a function by its `ret` or `err` event. On a `jido.composer.tool.NAME` span with no `arguments`, that decides
//! what a field means:
//!
//! | The field | It is |
//! |---|---|
//! | A plain name that a function's span is made with | An argument |
//! | A plain name that `info_span!` is given, such as `user_id` | What the reference says that it means, and otherwise an argument. Its text is hidden when inputs are. |
//! | A dotted name (`user.id`, `session.id`, `tool.description`), or anything recorded later | Our field |
//! | `jido_instance`, `call_id`, `traceparent`, `tracestate`, `causation_id`, `resumed_from` | Our field |
//!
//! During the first call of `ban`, we do not know yet whether `user_id` is a parameter or the user of the spans below it.
//! Those spans therefore wait until the call returns, or until a flush. The same goes for `session_id`, `tags` and
//! `metadata`. A context that is taken meanwhile has the session and user of the spans above, if they have any.
//!
//! # Events
//!
//! An event belongs to its `parent:`, else to the nearest jido span. WARN and ERROR events become span events;
//! `JIDO_DEBUG_EVENTS` adds more. `jido.record`, `jido.score`, chunk, `ret` and `err` events count at any level. The
//! events of a span that is switched off by name are dropped with it. A `debug_span!` that is below the level does not
//! exist at all, so make its events at the same level as the span.
//!
//! # Status
//!
//! A span's *outcome* is a recorded `result`, `output`, `response`, `output_messages`, `finish_reason`, `status`,
//! documents or vectors; its `ret` event; or a stream's last chunk. The first row that fits decides.
//!
//! | The span has | Status |
//! |---|---|
//! | an `error` field, its own `err` event, or a `status` of `error`, `failure` or `failed` | ERROR |
//! | a number from 400 up in `status` or `http.response.status_code` | ERROR, with the body's message, be it JSON, text or HTML |
//! | an error body, a finish reason of `error`, an MCP result with `"isError": true`, or a tool's JSON-RPC error | ERROR |
//! | an outcome | OK |
//! | a panic unwinding through it, or an ERROR event inside it | ERROR |
//! | declared an outcome field or begun a stream, as a cancelled future has | UNSET, with `jido.outcome = "unfinished"` |
//! | a `request`, but no reply, tokens or finished child | unfinished |
//! | no `ret` event, though earlier calls of its function had one; a timeout does this | unfinished |
//! | none of these | UNSET |
//!
//! A model call can fail after its status line, so a success code alone is no outcome there. Nor is `ret`, if one of our
//! adapters saw the call. An `error` of `false`, `None` or `""` means that there is no error.
//!
//! A span that failed has a message and an `exception` event. A `&dyn Error` also gives its sources. `%error`, `err` and
//! `record_result` write the error with `{:#}`, which shows anyhow's causes, and `record_result` adds its `Debug` form as
//! `exception.stacktrace`.
//!
//! Suppose that you record the status 429, try again, and record 200. The span is then OK, and has an event named
//! `attempt` with the first error. Each further `record_result`, status code, recorded stream or traced request begins
//! such an attempt, and the last one decides the span. The tokens of all attempts count.
//!
//! # When a span ends
//!
//! ```rust
//! let span = tracing::info_span!("jido.composer.tool.fetch", result = tracing::field::Empty);
//! span.record("result", "the page"); // the span's duration ends here
//! std::thread::sleep(std::time::Duration::from_millis(5));
//! drop(span); // and it is sent here
//! ```
//!
//! A span ends when it was last left, recorded on or given an event, so a handle that you keep adds no time. If it has no
//! outcome, it lasts at least as long as its children. Sometimes the drop is the only end that we know: for a span that is
//! unfinished, one to which nothing happened, and one that has no outcome and was never entered. Durations come from the
//! monotonic clock.
//!
//! A span is sent when its last handle is dropped. But a background task that was started inside it, such as a client's
//! connection, can keep a handle for as long as the program runs:
//!
//! | The span that is kept open has | It is sent |
//! |---|---|
//! | Its own `ret`, `err` or `record_result(Ok)`, and no open child or stream | Within two seconds. Later children still hang under it. |
//! | Only a recorded `result` | When it is dropped, as it may yet fail. One warning says that it is being held. |
//! | A run that `warn` or `error` may yet leave out | When it is dropped |
//!
//! Such a task enters the span each time that it wakes. From a second after the outcome, that no longer adds to the
//! span's duration.
//!
//! # Levels
//!
//! - A span that the level would leave out is still sent if a span below it is, if its context has been taken, if it has
//!   a score, or if its run is too large to wait in memory.
//! - With `RUST_LOG=jido.composer.tool=off` and `JIDO_LOG=info`, tools are on. A rule in `JIDO_LOG` replaces those in
//!   `RUST_LOG` for the same names or narrower ones, and a rule in code replaces those of both.
//! - With `JIDO_LOG=jido.composer.iteration=off`, an iteration's children hang under its agent. The iteration is still
//!   created, so that its events are not taken for the agent's, but none of its fields is formatted.
//! - Do not put the layer inside `reload::Layer`. Change its settings through the handle.
//!
//! # Log lines
//!
//! Our lines are ordinary events with the target `jido` and no parent span. They have the fields `jido_trace_id`,
//! `jido_span_id`, `agent_id` and `reason`. A failure's line has `error_type`, and the start of its message as `error`
//! unless text is hidden. A run with model bodies is read on a thread of ours, so its lines come up to 50 ms late. A
//! slow logger delays no delivery.
//!
//! Two events are recognised by name, inside a span or not:
//!
//! ```rust
//! tracing::warn!(name: "jido.agent_server.queue.overflow", queue_size = 100, signal_type = "heartbeat");
//! tracing::info!(name: "jido.agent.lifecycle", agent_id = "shop-1", from = "idle", to = "running");
//! ```
