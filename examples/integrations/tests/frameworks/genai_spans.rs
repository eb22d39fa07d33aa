//! What genai's spans become.

use std::process::Command;

use futures::TryStreamExt;
use genai::Client;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, MessageContent, Tool, ToolResponse};
use genai::otel::agent::{AgentSpan, ExecuteToolSpan, execute_tool_span, set_error};
use genai::otel::{CAPTURE_CONTENT_ENV, capture_content};
use integrations::MockProvider;
use serde_json::json;
use tracing::{Instrument, info_span};
use tracing_jido::testing::Capture;

use crate::common::*;

/// genai reads its content switch once, from the environment. If it is not `wanted`, this runs the
/// calling test in a process where it is, and returns true.
fn ran_apart_with_content(wanted: bool) -> bool {
    if capture_content() == wanted {
        return false;
    }
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env(CAPTURE_CONTENT_ENV, wanted.to_string());
    let report = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    true
}

async fn chat(model: &str, request: ChatRequest, mode: Mode) -> genai::Result<MessageContent> {
    let (client, model) = (Client::new()?, genai_model(model).await);
    // genai knows a stream's content and tokens only if it is asked to capture them.
    let options = ChatOptions::default()
        .with_temperature(0.5)
        .with_capture_usage(true)
        .with_capture_content(true)
        .with_capture_tool_calls(true);
    if mode == Mode::Plain {
        return Ok(client.exec_chat(model, request, Some(&options)).await?.content);
    }
    let events: Vec<_> = client.exec_chat_stream(model, request, Some(&options)).await?.stream.try_collect().await?;
    match events.into_iter().next_back() {
        Some(ChatStreamEvent::End(end)) => Ok(end.captured_content.unwrap()),
        other => panic!("the stream ended with {other:?}"),
    }
}

/// genai has no agent loop, only the spans for one.
async fn run(capture: Capture, mode: Mode) -> Capture {
    let steps = async {
        let tool = Tool::new("get_forecast").with_schema(json!({"type": "object"}));
        let request = ChatRequest::from_user(QUESTION).with_system(SYSTEM).with_tools([tool]);
        let calls = chat("gpt-4o", request.clone(), mode).await.unwrap().into_tool_calls();
        ExecuteToolSpan::record_result(&execute_tool_span(&calls[0]), FORECAST);
        let result = ToolResponse::new(&calls[0].call_id, FORECAST);
        chat("gpt-4o", request.append_message(calls).append_message(result), mode).await.unwrap();
    };
    captured(capture, async { steps.instrument(AgentSpan::invoke_agent().with_name("weather").start()).await }).await
}

#[tokio::test]
async fn with_content_a_run_has_its_messages_tools_and_results() {
    if ran_apart_with_content(true) {
        return;
    }
    for mode in MODES {
        let capture = run(Capture::new(), mode).await;
        // genai's agent span has no field for an outcome.
        assert_eq!(capture.tree(), TREE.replace("weather ok", "weather"), "{mode:?}");
        let (last, tool) = (&of_kind(&capture, "LLM")[1], capture.span("get_forecast"));
        let history = [
            format!("system: {SYSTEM}"),
            format!("user: {QUESTION}"),
            r#"assistant: get_forecast({"city":"Oslo"})"#.into(),
            format!("tool: {FORECAST}"),
        ];
        assert_eq!(messages(last, "input"), history, "{mode:?}");
        assert_eq!(messages(last, "output"), [format!("assistant: {ANSWER}")]);
        assert_eq!((last.input(), last.output()), (Some(QUESTION), Some(ANSWER)));
        assert_eq!(last.json("llm.tools.0.tool.json_schema").unwrap()["name"], "get_forecast");
        assert_eq!((tool.input(), tool.output()), (Some(r#"{"city":"Oslo"}"#), Some(FORECAST)));
        assert_eq!(tool.text("tool.id"), Some("call_Oslo"));
    }
}

#[tokio::test]
async fn without_content_a_run_has_its_tokens_parameters_and_finish_reasons() {
    if ran_apart_with_content(false) {
        return;
    }
    for mode in MODES {
        let capture = run(Capture::new(), mode).await;
        assert_eq!(capture.tree(), "AGENT weather\n├─ LLM gpt-4o ok\n├─ TOOL get_forecast\n└─ LLM gpt-4o ok\n");
        assert_eq!(
            (total_tokens(&capture.spans()), capture.span("weather").int("agent.token_count.total")),
            (70, Some(70))
        );
        let calls = of_kind(&capture, "LLM");
        let reasons: Vec<_> = calls.iter().map(|call| call.text("llm.finish_reason")).collect();
        assert_eq!(reasons, [Some("tool_calls"), Some("stop")]);
        let parameters = json!({"stream": mode == Mode::Streamed, "temperature": 0.5});
        assert_eq!(calls[0].json("llm.invocation_parameters"), Some(parameters));
        assert_eq!(calls[1].attribute("llm.time_to_first_token_ms").is_some(), mode == Mode::Streamed);
        assert_nowhere(&capture.spans(), QUESTION, "content off");
    }
}

#[tokio::test]
async fn hidden_content_is_nowhere() {
    if ran_apart_with_content(true) {
        return;
    }
    for switches in [&["OPENINFERENCE_HIDE_INPUTS", "OPENINFERENCE_HIDE_OUTPUTS"][..], &["JIDO_REDACT_SENSITIVE"]] {
        let builder = switches.iter().fold(tracing_jido::builder(), |builder, name| builder.with_var(name, "true"));
        let spans = run(Capture::with(builder).unwrap(), Mode::Streamed).await.spans();
        for canary in [SYSTEM, QUESTION, "city", "drizzle"] {
            assert_nowhere(&spans, canary, switches[0]);
        }
        assert_eq!(total_tokens(&spans), 70);
    }
}

#[tokio::test]
async fn a_providers_error_fails_the_call() {
    for mode in MODES {
        let capture = captured(Capture::new(), async {
            assert!(chat(MockProvider::BROKEN, ChatRequest::from_user("Hi"), mode).await.is_err());
        })
        .await;
        assert_eq!(capture.tree(), "LLM broken error\n", "{mode:?}");
        let error_type = if mode == Mode::Plain { "500" } else { "web_stream" };
        assert_eq!(capture.span("broken").error(), Some(error_type));
    }
}

#[test]
fn a_failed_tool_has_its_error_type() {
    let capture = Capture::new();
    capture.run(|| set_error(&ExecuteToolSpan::new("get_forecast").start(), "timeout"));
    assert_eq!(capture.span("get_forecast").error(), Some("timeout"));
}

#[tokio::test]
async fn an_embedding_has_its_model_and_tokens() {
    let capture = captured(Capture::new(), async {
        Client::new().unwrap().embed(genai_model("text-embedding-3-small").await, "Oslo", None).await.unwrap();
    });
    let span = &capture.await.spans()[0];
    assert_eq!((span.kind(), span.text("embedding.model_name")), ("EMBEDDING", Some("text-embedding-3-small")));
    assert_eq!(span.int("llm.token_count.prompt"), Some(3));
}

#[tokio::test]
async fn our_llm_span_around_genais_counts_the_call_once() {
    for mode in MODES {
        let capture = captured(Capture::new(), async {
            let ours = info_span!("jido.composer.llm", model = "outer", tokens.prompt = 10, tokens.completion = 5);
            chat("gpt-4o", ChatRequest::from_user("Hi"), mode).instrument(ours).await.unwrap();
        })
        .await;
        assert_eq!(capture.tree(), "LLM outer\n└─ LLM gpt-4o ok\n");
        assert_eq!(total_tokens(&capture.spans()), 15);
    }
}
