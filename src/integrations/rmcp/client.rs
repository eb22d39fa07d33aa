//! A client's tool calls.

use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::{MaybeSendFuture, RunningService};
use rmcp::{Peer, RoleClient, Service, ServiceError};
use tracing::{Instrument, Span, info_span};

use super::call::ToolCall;
use super::meta;
use crate::TraceContext;
use crate::layer::Recorder;

type Answer = Result<CallToolResult, ServiceError>;

/// Adds `call_tool_traced` to rmcp's client and to its `Peer`.
///
/// ```
/// use rmcp::{Peer, RoleClient, ServiceError, model::CallToolRequestParams};
/// use tracing_jido::CallToolTraced;
///
/// async fn roll(client: &Peer<RoleClient>) -> Result<(), ServiceError> {
///     let result = client.call_tool_traced(CallToolRequestParams::new("roll_dice")).await?;
///     Ok(())
/// }
/// ```
///
/// | The nearest jido span is | The call |
/// |---|---|
/// | A tool's, be it yours or rig's | Fills that span. Its own name, arguments and result win; a failure fails it. |
/// | The same, after a call of the same tool that failed or was dropped | Is a new attempt on that span. |
/// | The same, after or during any other call | Opens a span under it. |
/// | Of another kind, or there is none | Opens a span under the current one. |
///
/// - `_meta` gets `traceparent`, `tracestate` and, with session, user and causation, `baggage`. Your other keys stay,
///   and so do your own baggage entries. So every server that you call this way learns the session and user, as your
///   mask leaves them.
/// - The call keeps its run at `warn` and `error`, as the server's spans will name it as their parent. With the level
///   off, nothing is serialised and `_meta` is untouched.
/// - Other requests carry no context unless you put the entries of `TraceContext::to_headers` in their `_meta`. Nor do
///   the calls that a library makes for you with `call_tool`.
///
/// # What is recorded
///
/// | The call | The span | `error.type` |
/// |---|---|---|
/// | Has a result | OK. The output is its text if it is one text, and else the whole result | |
/// | Has a result with `isError` | ERROR, with its text | `tool_error` |
/// | Gets a JSON-RPC error | ERROR, with its message. The output is its `data` | The code |
/// | Loses its transport, or gets an answer that rmcp cannot use | ERROR, with the causes | `transport_error`, `protocol_error` |
/// | Is dropped or cancelled | Unfinished; on the server, unless the tool succeeds all the same | |
///
/// The input is the arguments. `metadata` has these of OpenTelemetry's MCP conventions: `mcp.method.name`,
/// `mcp.protocol.version`, `gen_ai.tool.name`, `error.type`, `rpc.response.status_code` and, on the server,
/// `jsonrpc.request.id`. Other layers see the tool's name and no content. The spans have the target `jido`, which a
/// global filter must let through.
pub trait CallToolTraced: sealed::Sealed {
    /// As `call_tool`, but recorded as a TOOL span whose context the server gets in `_meta`.
    ///
    /// Inside a tool span, the call fills that span. Like [`TraceContext::current`], it keeps the run at any level.
    fn call_tool_traced(&self, params: CallToolRequestParams) -> impl Future<Output = Answer> + MaybeSendFuture;
}

mod sealed {
    #[allow(unreachable_pub, reason = "seals `CallToolTraced`")]
    pub trait Sealed {}
}

impl sealed::Sealed for Peer<RoleClient> {}

impl CallToolTraced for Peer<RoleClient> {
    async fn call_tool_traced(&self, params: CallToolRequestParams) -> Answer {
        traced(self, params, |params| self.call_tool(params)).await
    }
}

impl<S: Service<RoleClient>> sealed::Sealed for RunningService<RoleClient, S> {}

// Its own `call_tool` also answers a server that asks for more input, which the peer's does not.
impl<S: Service<RoleClient>> CallToolTraced for RunningService<RoleClient, S> {
    async fn call_tool_traced(&self, params: CallToolRequestParams) -> Answer {
        traced(self, params, |params| self.call_tool(params)).await
    }
}

async fn traced<F: Future<Output = Answer>>(
    peer: &Peer<RoleClient>,
    mut params: CallToolRequestParams,
    send: impl FnOnce(CallToolRequestParams) -> F,
) -> Answer {
    let is_on = tracing::dispatcher::get_default(|subscriber| Recorder::if_on(subscriber).is_some());
    let (span, call) = if is_on { start(peer, &mut params) } else { (Span::none(), None) };
    let answer = send(params).instrument(span).await;
    match (call, &answer) {
        (None, _) | (_, Err(ServiceError::Cancelled { .. })) => {}
        (Some(call), Ok(result)) => call.answered(result),
        (Some(call), Err(ServiceError::McpError(error))) => call.refused(error),
        (Some(call), Err(ServiceError::TransportSend(failed))) => call.broke("transport_error", &*failed.error),
        (Some(call), Err(error @ ServiceError::TransportClosed)) => call.broke("transport_error", error),
        (Some(call), Err(error)) => call.broke("protocol_error", error),
    }
    answer
}

/// The span is none if the call fills another.
fn start(peer: &Peer<RoleClient>, params: &mut CallToolRequestParams) -> (Span, Option<ToolCall>) {
    let mut span = Span::none();
    let call = ToolCall::filling(params).or_else(|| {
        span = info_span!(target: "jido", "jido.composer.tool", tool_name = &*params.name);
        ToolCall::on(&span, params)
    });
    if let Some((call, server)) = call.as_ref().zip(peer.peer_info()) {
        call.label("mcp.protocol.version", server.protocol_version.as_str());
    }
    // Where tool spans are switched off, the server's spans hang under the nearest that is not.
    if let Some(context) = TraceContext::of(&span).or_else(TraceContext::current) {
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let redactor = subscriber.downcast_ref::<Recorder>().map(|recorder| &recorder.pipeline.shared.redactor);
        meta::write(&redactor.into_iter().fold(context, TraceContext::redacted), params.meta.get_or_insert_default());
    }
    (span, call)
}
