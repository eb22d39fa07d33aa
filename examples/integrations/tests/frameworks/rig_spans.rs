//! What a rig agent's own spans become.

use futures::StreamExt;
use integrations::MockProvider;
use serde_json::json;
use tracing::Level;
use tracing_jido::testing::Capture;

use crate::common::*;

async fn run(capture: Capture, model: &str, question: &str, mode: Mode) -> Capture {
    let works = ![MockProvider::BROKEN, MockProvider::FLAKY].contains(&model);
    captured(capture, async { assert_eq!(ask(&weather(model).await, question, mode).await, works) }).await
}

#[tokio::test]
async fn a_run_is_an_agent_over_its_model_calls_and_tools() {
    for mode in MODES {
        let capture = run(Capture::new(), "gpt-4o", QUESTION, mode).await;
        assert_eq!(capture.tree(), TREE, "{mode:?}");
        let (agent, tool) = (capture.span("weather"), capture.span("get_forecast"));
        assert_eq!((agent.input(), agent.output()), (Some(QUESTION), Some(ANSWER)));
        assert_eq!((tool.input(), tool.output()), (Some(r#"{"city":"Oslo"}"#), Some(FORECAST)));
        assert_eq!(tool.text("tool.id"), Some("call_Oslo"));
    }
}

#[tokio::test]
async fn a_model_call_has_its_messages_with_the_system_prompt_once() {
    for mode in MODES {
        let calls = of_kind(&run(Capture::new(), "gpt-4o", QUESTION, mode).await, "LLM");
        let history = [
            format!("system: {SYSTEM}"),
            format!("user: {QUESTION}"),
            r#"assistant: get_forecast({"city":"Oslo"})"#.into(),
            format!("tool: {FORECAST}"),
            format!("assistant: {ANSWER}"),
        ];
        assert_eq!(messages(&calls[0], "input"), history[..2], "{mode:?}");
        assert_eq!(messages(&calls[0], "output"), history[2..3], "{mode:?}");
        assert_eq!(messages(&calls[1], "input"), history[..4], "{mode:?}");
        assert_eq!(messages(&calls[1], "output"), history[4..], "{mode:?}");

        let last = &calls[1];
        assert_eq!(last.text("llm.input_messages.3.message.tool_call_id"), Some("call_Oslo"));
        assert_eq!((last.input(), last.output()), (Some(QUESTION), Some(ANSWER)));
        assert_eq!((last.text("llm.model_name"), last.text("llm.provider")), (Some("gpt-4o"), Some("openai")));
        assert_eq!(last.json("metadata").unwrap().get("rig.completion_parent"), None);
        assert_eq!(last.json("llm.invocation_parameters"), Some(json!({"stream": mode == Mode::Streamed})));
    }
}

#[tokio::test]
async fn tokens_are_counted_once() {
    for mode in MODES {
        let capture = run(Capture::new(), "gpt-4o", QUESTION, mode).await;
        let call = capture.span("gpt-4o");
        assert_eq!((call.int("llm.token_count.prompt"), call.int("llm.token_count.completion")), (Some(20), Some(5)));
        assert_eq!(total_tokens(&capture.spans()), 70, "{mode:?}");
        assert_eq!(capture.span("weather").int("agent.token_count.total"), Some(70), "{mode:?}");
    }
}

#[tokio::test]
async fn a_failed_tool_is_an_error_in_a_run_that_recovers() {
    for mode in MODES {
        let capture = run(Capture::new(), "gpt-4o", "Oslo or Atlantis?", mode).await;
        assert_eq!(
            capture.tree(),
            "AGENT weather ok\n├─ LLM gpt-4o ok\n├─ TOOL get_forecast ok\n├─ TOOL get_forecast error\n└─ LLM gpt-4o ok\n"
        );
        let failed = &of_kind(&capture, "TOOL")[1];
        assert_eq!((failed.error(), failed.output()), (Some("not_found"), Some("no station in Atlantis")));
        // rig puts both results in one message.
        let results = &messages(&of_kind(&capture, "LLM")[1], "input")[3..];
        assert_eq!(results, [format!("tool: {FORECAST}"), "tool: no station in Atlantis".into()]);
    }
}

/// rig records nothing of the error, so it cannot be told from a cancelled call.
#[tokio::test]
async fn a_providers_error_leaves_the_call_and_its_agent_unfinished() {
    for mode in MODES {
        let capture = run(Capture::new(), MockProvider::BROKEN, QUESTION, mode).await;
        assert_eq!(capture.tree(), "AGENT weather unfinished\n└─ LLM broken unfinished\n", "{mode:?}");
        assert_eq!(capture.span("broken").input(), Some(QUESTION));
    }
}

#[tokio::test]
async fn the_level_error_keeps_a_run_whose_call_failed_and_no_run_that_went_well() {
    for mode in MODES {
        for (model, kept) in [(MockProvider::BROKEN, 2), ("gpt-4o", 0), (MockProvider::UNCOUNTED, 0)] {
            let capture = Capture::with(tracing_jido::builder().with_level(tracing::Level::ERROR)).unwrap();
            assert_eq!(run(capture, model, QUESTION, mode).await.spans().len(), kept, "{model} {mode:?}");
        }
    }
}

#[tokio::test]
async fn with_a_provider_that_counts_no_tokens_a_run_is_ok_only_if_it_answers() {
    for mode in MODES {
        let capture = run(Capture::new(), MockProvider::UNCOUNTED, QUESTION, mode).await;
        assert_eq!(capture.tree(), TREE.replace("gpt-4o", MockProvider::UNCOUNTED), "{mode:?}");
    }
    let capture = captured(Capture::new(), async {
        assert!(weather(MockProvider::UNCOUNTED).await.prompt(QUESTION).max_turns(1).await.is_err());
    });
    assert!(capture.await.tree().starts_with("AGENT weather unfinished\n"));
}

#[tokio::test]
async fn a_run_that_fails_later_keeps_its_earlier_steps_and_their_tokens() {
    for mode in MODES {
        let capture = run(Capture::new(), MockProvider::FLAKY, QUESTION, mode).await;
        assert_eq!(
            capture.tree(),
            "AGENT weather unfinished\n├─ LLM flaky ok\n├─ TOOL get_forecast ok\n└─ LLM flaky unfinished\n",
            "{mode:?}"
        );
        assert_eq!(capture.span("weather").int("agent.token_count.total"), Some(25));
    }
}

#[tokio::test]
async fn a_run_out_of_turns_is_not_ok() {
    let capture = captured(Capture::new(), async {
        assert!(weather("gpt-4o").await.prompt(QUESTION).max_turns(1).await.is_err());
    });
    assert!(capture.await.tree().starts_with("AGENT weather unfinished\n"));
}

#[tokio::test]
async fn a_run_whose_stream_is_abandoned_is_unfinished() {
    let capture = captured(Capture::new(), async {
        let agent = weather("gpt-4o").await;
        assert!(agent.prompt("Hi").stream().next().await.is_some());
    });
    assert!(capture.await.tree().starts_with("AGENT weather unfinished\n"));
}

#[tokio::test]
async fn without_content_telemetry_the_tree_statuses_and_tokens_remain() {
    for mode in MODES {
        let capture = captured(Capture::new(), async {
            let agent = rig("weather", "gpt-4o").await.record_content_telemetry(false).tool(GetForecast).build();
            assert!(ask(&agent, QUESTION, mode).await);
        })
        .await;
        assert_eq!(capture.tree(), TREE, "{mode:?}");
        assert_eq!(total_tokens(&capture.spans()), 70);
        for content in [SYSTEM, QUESTION, "drizzle"] {
            assert_nowhere(&capture.spans(), content, "content off");
        }
    }
}

#[tokio::test]
async fn the_gen_ai_filter_switches_off_only_a_librarys_spans() {
    let capture = Capture::with(tracing_jido::builder().with_var("JIDO_LOG", "jido.gen_ai=off")).unwrap();
    let capture = run(capture, "gpt-4o", QUESTION, Mode::Plain).await;
    assert_eq!(capture.tree(), "");

    let capture = captured(capture, async {
        let ours = tracing::info_span!("jido.composer.agent", name = "ours");
        assert!(tracing::Instrument::instrument(ask(&weather("gpt-4o").await, QUESTION, Mode::Plain), ours).await);
    });
    assert_eq!(capture.await.tree(), "AGENT ours\n");
}

#[tokio::test]
async fn at_warn_only_runs_that_went_wrong_are_kept() {
    // No threshold that a busy machine could reach.
    let builder = tracing_jido::builder().with_level(Level::WARN).with_var("JIDO_SLOW_MS", "3600000");
    let mut capture = Capture::with(builder).unwrap();
    for (model, question) in [("gpt-4o", QUESTION), ("gpt-4o", "Atlantis?"), (MockProvider::BROKEN, "Hi")] {
        capture = run(capture, model, question, Mode::Plain).await;
    }
    let kept = of_kind(&capture, "AGENT");
    assert_eq!(kept.iter().map(|agent| agent.input()).collect::<Vec<_>>(), [Some("Atlantis?"), Some("Hi")]);
    assert_eq!(capture.spans().len(), 4 + 2);
}
