//! rig inside other spans, where it opens no agent span of its own.

use integrations::MockProvider;
use tracing::field::Empty;
use tracing::{Instrument, info_span};
use tracing_jido::testing::{Capture, CapturedSpan};
use tracing_jido::{SpanExt, builder};

use crate::common::*;
use crate::hosts::{beside_a_logger, handed_over};

/// Each span as `parent > KIND name`.
fn edges(spans: &[CapturedSpan]) -> Vec<String> {
    let edge = |span: &CapturedSpan| {
        let parent = spans.iter().find(|parent| parent.span_context.span_id() == span.parent_span_id);
        format!("{} > {} {}", parent.map_or("", |parent| &parent.name), span.kind(), span.name)
            .trim()
            .replace("  ", " ")
    };
    spans.iter().map(edge).collect()
}

const EDGES: [&str; 4] =
    ["> AGENT weather", "weather > LLM gpt-4o", "weather > TOOL get_forecast", "weather > LLM gpt-4o"];

async fn in_a_request(model: &str, mode: Mode) -> bool {
    ask(&weather(model).await, QUESTION, mode).instrument(info_span!("request")).await
}

#[tokio::test]
async fn inside_an_applications_span_the_steps_still_hang_under_an_agent() {
    for mode in MODES {
        let spans = beside_a_logger(builder(), async { assert!(in_a_request("gpt-4o", mode).await) }).await;
        assert_eq!(edges(&spans), EDGES, "{mode:?}");
        let agent = &spans[0];
        assert_eq!((agent.input(), agent.output()), (Some(QUESTION), Some(ANSWER)));
        assert_eq!(agent.status, opentelemetry::trace::Status::Ok);
        assert_eq!((agent.int("agent.token_count.total"), total_tokens(&spans)), (Some(70), 70));
        assert!(spans.iter().all(|span| span.end_time <= agent.end_time));
    }
}

#[tokio::test]
async fn an_implied_agent_whose_last_call_fails_is_unfinished() {
    for mode in MODES {
        let spans = beside_a_logger(builder(), async { assert!(!in_a_request(MockProvider::FLAKY, mode).await) }).await;
        let agent = &spans[0];
        assert_eq!((agent.kind(), agent.text("jido.outcome"), agent.output()), ("AGENT", Some("unfinished"), None));
    }
}

#[tokio::test]
async fn concurrent_requests_are_separate_runs() {
    let spans = beside_a_logger(builder(), async {
        let (plain, streamed) =
            tokio::join!(in_a_request("gpt-4o", Mode::Plain), in_a_request("gpt-4o", Mode::Streamed));
        assert!(plain && streamed);
    })
    .await;
    let traces = spans.iter().filter(|span| span.kind() == "AGENT").map(|agent| agent.span_context.trace_id());
    let runs: Vec<Vec<_>> = traces
        .map(|trace| spans.iter().filter(|span| span.span_context.trace_id() == trace).cloned().collect())
        .collect();
    assert_eq!(runs.iter().map(|run| edges(run)).collect::<Vec<_>>(), [EDGES, EDGES]);
}

/// rig leaves no sign of where one run ends and the next begins.
#[tokio::test]
async fn two_runs_in_one_applications_span_share_an_agent() {
    let spans = beside_a_logger(builder(), async {
        let (weather, greeter) = (weather("gpt-4o").await, rig("greeter", "gpt-4o").await.build());
        let both = async { ask(&weather, QUESTION, Mode::Plain).await && ask(&greeter, "Hi", Mode::Plain).await };
        assert!(both.instrument(info_span!("request")).await);
    })
    .await;
    assert_eq!(edges(&spans), [&EDGES[..], &["weather > LLM gpt-4o"]].concat());
    assert_eq!((spans[0].input(), spans[0].output()), (Some(QUESTION), Some("Hello there.")));
}

#[tokio::test]
async fn inside_our_agent_the_steps_are_its_children_and_share_its_session() {
    for mode in MODES {
        let capture = captured(Capture::new(), async {
            let ours = info_span!("jido.composer.agent", name = "weather", session_id = "trip", result = Empty);
            assert!(ask(&weather("gpt-4o").await, QUESTION, mode).instrument(ours.clone()).await);
            ours.record("result", "done");
        })
        .await;
        assert_eq!(capture.tree(), TREE, "{mode:?}");
        assert_eq!(capture.span("weather").int("agent.token_count.total"), Some(70));
        assert!(capture.spans().iter().all(|span| span.text("session.id") == Some("trip")));
    }
}

#[tokio::test]
async fn our_agent_span_gives_a_providers_error_its_message() {
    let capture = captured(Capture::new(), async {
        let (agent, ours) = (weather(MockProvider::BROKEN).await, info_span!("jido.composer.agent", name = "weather"));
        let answer = async { agent.prompt(QUESTION).await }.instrument(ours.clone()).await;
        ours.record_result(&answer.map(|response| response.output().to_string()));
    })
    .await;
    assert_eq!(capture.tree(), "AGENT weather error\n└─ LLM broken unfinished\n");
    assert!(capture.span("weather").error().unwrap().contains("The model is overloaded."));
}

#[tokio::test]
async fn an_agent_used_as_a_tool_runs_under_that_tool() {
    let capture = captured(Capture::new(), async {
        let planner = rig("planner", "o3").await.dynamic_tool(weather("gpt-4o").await.into_tool().unwrap()).build();
        assert!(ask(&planner, QUESTION, Mode::Plain).await);
    })
    .await;
    let tree = [
        "AGENT planner ok",
        "├─ LLM o3 ok",
        "├─ TOOL weather ok",
        "│  ├─ LLM gpt-4o ok",
        "│  ├─ TOOL get_forecast ok",
        "│  └─ LLM gpt-4o ok",
        "└─ LLM o3 ok",
    ];
    assert_eq!(capture.tree().lines().collect::<Vec<_>>(), tree);
    assert_eq!(total_tokens(&capture.spans()), 140);
    assert_eq!(capture.span("planner").int("agent.token_count.total"), Some(140));
}

#[tokio::test]
async fn our_llm_span_around_rigs_counts_the_call_once() {
    for mode in MODES {
        let capture = captured(Capture::new(), async {
            let agent = info_span!("jido.composer.agent", name = "ours");
            let llm = info_span!(parent: &agent, "jido.composer.llm", model = "outer", tokens.prompt = 20, tokens.completion = 5);
            assert!(ask(&rig("greeter", "gpt-4o").await.build(), "Hi", mode).instrument(llm).await);
        })
        .await;
        assert_eq!(capture.tree(), "AGENT ours\n└─ LLM outer\n   └─ LLM gpt-4o ok\n", "{mode:?}");
        assert_eq!(
            (total_tokens(&capture.spans()), capture.span("ours").int("agent.token_count.total")),
            (25, Some(25))
        );
    }
}

#[tokio::test]
async fn a_handed_over_layer_sends_the_run_as_openinference_only() {
    for mode in MODES {
        let spans =
            handed_over(builder(), async { assert!(ask(&weather("gpt-4o").await, QUESTION, mode).await) }).await;
        assert_eq!(edges(&spans), EDGES, "{mode:?}");
        assert_eq!((spans[0].input(), spans[0].output()), (Some(QUESTION), Some(ANSWER)));
        assert_eq!((messages(&spans[3], "input").len(), total_tokens(&spans)), (4, 70));
        let mut keys = spans.iter().flat_map(|span| &span.attributes).map(|attribute| attribute.key.as_str());
        assert_eq!(keys.find(|key| key.starts_with("gen_ai.")), None);
    }
}

#[tokio::test]
async fn through_a_handed_over_layer_the_steps_hang_under_the_applications_span() {
    for mode in MODES {
        let spans = handed_over(builder(), async { assert!(in_a_request("gpt-4o", mode).await) }).await;
        let expected = ["> request", "request > LLM gpt-4o", "request > TOOL get_forecast", "request > LLM gpt-4o"];
        assert_eq!(edges(&spans), expected, "{mode:?}");
        assert_eq!(total_tokens(&spans), 70);
    }
}
