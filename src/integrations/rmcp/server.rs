//! A server's handler, run in its caller's context.

use std::borrow::Cow;

use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use tracing::{Instrument, Span, info_span};

use super::call::ToolCall;
use super::{meta, nowhere};

/// Wraps an rmcp `ServerHandler`, for any transport.
///
/// Each `tools/call` is a TOOL span in its caller's trace, with the caller's session and user. Other messages get the
/// context and no span. One without a valid context in `_meta` starts a trace of its own.
///
/// ```
/// use rmcp::{RoleServer, ServerHandler, ServiceExt, transport::Transport};
/// use tracing_jido::TracedServer;
///
/// async fn serve(tools: impl ServerHandler, transport: impl Transport<RoleServer> + 'static) -> anyhow::Result<()> {
///     TracedServer(tools).serve(transport).await?.waiting().await?;
///     Ok(())
/// }
/// ```
///
/// For HTTP, give `StreamableHttpService::new` the factory `|| Ok(TracedServer(tools))`. Keep your tools inside the
/// handler, as `#[tool_router]` does; rmcp's outer `Router` answers its own tools before any handler is asked. A value in `_meta` that is
/// malformed, or over 8,192 bytes, is ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct TracedServer<S>(pub S);

/// The caller's context, and nothing of the span in which the service was started.
fn context_of(meta: &JsonObject) -> Span {
    let root = nowhere();
    let from = (!root.is_disabled()).then(|| meta::read(meta)).flatten();
    from.map(|from| root.in_scope(|| from.span())).unwrap_or(root)
}

macro_rules! in_context {
    ($context:ident: $($method:ident($($name:ident: $type:ty)?) -> $returns:ty;)*) => {$(
        async fn $method(&self, $($name: $type,)? context: $context<RoleServer>) -> $returns {
            let span = context_of(&context.meta);
            async { self.0.$method($($name,)? context).await }.instrument(span).await
        }
    )*};
}

type Answer<T> = Result<T, ErrorData>;

// Wrapping `Service::handle_request` would be shorter, but rmcp's HTTP server takes only a `ServerHandler`.
#[warn(clippy::missing_trait_methods, reason = "a method that is left out would hide the application's")]
#[allow(deprecated, reason = "rmcp still calls them")]
impl<S: ServerHandler> ServerHandler for TracedServer<S> {
    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Answer<CallToolResponse> {
        let caller = context_of(&context.meta);
        let span = caller.in_scope(|| {
            let name = &*params.name;
            // The name tells it from the client's span of the same call.
            info_span!(target: "jido", "jido.composer.tool", tool_name = name, otel.name = %format_args!("tools/call {name}"))
        });
        let call = ToolCall::on(&span, &params);
        if let Some(call) = &call {
            call.label("jsonrpc.request.id", &context.id.to_string());
            context.protocol_version().inspect(|version| call.label("mcp.protocol.version", version.as_str()));
        }
        let cancellation = context.ct.clone();
        let answer = async { self.0.call_tool(params, context).await }.instrument(span).instrument(caller).await;
        let has_failed = match &answer {
            Ok(CallToolResponse::Complete(result)) => result.is_error == Some(true),
            other => other.is_err(),
        };
        // A handler that is cancelled can only give up by failing.
        if let Some(call) = call.filter(|_| !(has_failed && cancellation.is_cancelled())) {
            match &answer {
                Ok(CallToolResponse::Complete(result)) => call.answered(result),
                Ok(CallToolResponse::InputRequired(asked)) => call.returned(&asked.input_requests),
                Ok(CallToolResponse::Task(task)) => call.returned(task),
                Ok(_) => call.returned(&()),
                Err(error) => call.refused(error),
            }
        }
        answer
    }

    in_context! { RequestContext:
        ping() -> Answer<()>;
        initialize(params: InitializeRequestParams) -> Answer<InitializeResult>;
        discover() -> Answer<DiscoverResult>;
        complete(params: CompleteRequestParams) -> Answer<CompleteResult>;
        set_level(params: SetLevelRequestParams) -> Answer<()>;
        get_prompt(params: GetPromptRequestParams) -> Answer<GetPromptResponse>;
        list_prompts(params: Option<PaginatedRequestParams>) -> Answer<ListPromptsResult>;
        list_resources(params: Option<PaginatedRequestParams>) -> Answer<ListResourcesResult>;
        list_resource_templates(params: Option<PaginatedRequestParams>) -> Answer<ListResourceTemplatesResult>;
        read_resource(params: ReadResourceRequestParams) -> Answer<ReadResourceResponse>;
        read_resource_directory(params: ReadResourceDirectoryRequestParams) -> Answer<ReadResourceDirectoryResult>;
        subscribe(params: SubscribeRequestParams) -> Answer<()>;
        unsubscribe(params: UnsubscribeRequestParams) -> Answer<()>;
        list_tools(params: Option<PaginatedRequestParams>) -> Answer<ListToolsResult>;
        get_task(params: GetTaskParams) -> Answer<GetTaskResult>;
        update_task(params: UpdateTaskParams) -> Answer<()>;
        cancel_task(params: CancelTaskParams) -> Answer<()>;
        list_skills(params: Option<PaginatedRequestParams>) -> Answer<ListSkillsResult>;
        get_skill(params: GetSkillRequestParams) -> Answer<GetSkillResult>;
        on_custom_request(request: CustomRequest) -> Answer<CustomResult>;
    }

    in_context! { NotificationContext:
        on_cancelled(params: CancelledNotificationParam) -> ();
        on_progress(params: ProgressNotificationParam) -> ();
        on_initialized() -> ();
        on_roots_list_changed() -> ();
        on_custom_notification(notification: CustomNotification) -> ();
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let span = context_of(&context.request_context().meta);
        async { self.0.listen(context).await }.instrument(span).await
    }

    fn negotiate_initialize(&self, params: &InitializeRequestParams) -> Answer<InitializeResult> {
        self.0.negotiate_initialize(params)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.0.supported_protocol_versions()
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        self.0.accepted_subscription_filter(requested)
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.0.get_tool(name)
    }

    fn get_info(&self) -> ServerConfig {
        self.0.get_info()
    }
}
