//! Parents, sums and inheritance.

use opentelemetry::{Array, Value};
use serde_json::json;
use tracing::field::Empty;
use tracing::instrument::WithSubscriber;
use tracing::{Instrument, info_span};
use tracing_jido::testing::Capture;
use tracing_subscriber::prelude::*;

use crate::common::{Logs, builder, exported, run};

fn llm(tokens: u32) {
    info_span!("jido.composer.llm", model = "m", tokens.prompt = tokens, finish_reason = "stop");
}

fn llm_total(capture: &Capture) -> i64 {
    capture.spans().iter().filter_map(|span| span.int("llm.token_count.total")).sum()
}

#[test]
fn a_nested_agent_hangs_under_its_tool_and_counts_its_own_iterations() {
    let capture = run(&[], || {
        let _outer = info_span!("jido.composer.agent", name = "outer").entered();
        info_span!("jido.composer.iteration").in_scope(|| {
            llm(10);
            let _tool = info_span!("jido.composer.tool.delegate").entered();
            let _plain = info_span!("plain").entered();
            let _inner = info_span!("jido.composer.agent", name = "inner").entered();
            llm(1);
            info_span!("jido.composer.iteration").in_scope(|| llm(4));
        });
        info_span!("jido.composer.iteration").in_scope(|| llm(20));
    });
    let expected = "\
AGENT outer
├─ CHAIN iteration 1
│  ├─ LLM m #1 ok
│  └─ TOOL delegate
│     └─ AGENT inner
│        ├─ LLM m ok
│        └─ CHAIN iteration 1
│           └─ LLM m #1 ok
└─ CHAIN iteration 2
   └─ LLM m #2 ok
";
    assert_eq!(capture.tree(), expected);
    let sums = |name| ["agent.iterations", "agent.token_count.total"].map(|key| capture.span(name).int(key));
    assert_eq!((sums("outer"), sums("inner")), ([Some(2), Some(35)], [Some(1), Some(5)]));
    assert_eq!(llm_total(&capture), 35);
}

#[test]
fn an_agent_that_records_one_count_gets_the_other_and_the_total_from_its_calls() {
    let capture = run(&[], || {
        let _agent = info_span!("jido.composer.agent", name = "a", tokens.prompt = 30).entered();
        info_span!("jido.composer.llm", tokens.prompt = 10, tokens.completion = 5);
    });
    let count = |part| capture.span("a").int(&format!("agent.token_count.{part}"));
    assert_eq!(["prompt", "completion", "total"].map(count), [Some(30), Some(5), Some(35)]);
}

#[test]
fn tokens_in_bodies_reach_the_agent_too() {
    let capture = run(&[], || {
        let _agent = info_span!("jido.composer.agent", name = "a").entered();
        for tokens in [10, 20] {
            let _iteration = info_span!("jido.composer.iteration").entered();
            info_span!("jido.composer.llm", response = %json!({"choices": [], "usage": {"total_tokens": tokens}}));
        }
    });
    assert_eq!((capture.span("a").int("agent.token_count.total"), llm_total(&capture)), (Some(30), 30));
}

#[test]
fn a_call_inside_a_call_is_counted_once() {
    for (inner, total) in [(Some(10), 10), (None, 11)] {
        let capture = run(&[], || {
            let _agent = info_span!("jido.composer.agent", name = "a").entered();
            let _ours = info_span!("jido.composer.llm", tokens.prompt = 11, cost = 0.5).entered();
            info_span!("jido.composer.llm", tokens.prompt = inner, cost = 0.5);
        });
        assert_eq!((llm_total(&capture), capture.span("a").int("agent.token_count.total")), (total, Some(total)));
        assert_eq!(capture.spans().iter().filter(|span| span.attribute("llm.cost.total").is_some()).count(), 1);
    }
    // The inner span is not exported, so the outer one must carry the count.
    let capture = run(&[("JIDO_LOG", "debug")], || {
        let _ours = info_span!("jido.composer.llm").entered();
        tracing::debug_span!("jido.composer.llm", tokens.prompt = 10);
    });
    assert_eq!((capture.spans().len(), llm_total(&capture)), (1, 10));
}

#[test]
fn a_tree_spans_threads() {
    let capture = Capture::new();
    capture.run(|| {
        let agent = info_span!("jido.composer.agent", name = "a");
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| capture.run(|| info_span!(parent: &agent, "jido.composer.tool.t").in_scope(|| llm(1))));
            }
        });
    });
    assert_eq!(
        capture.tree(),
        format!("AGENT a\n{}└─ TOOL t\n   └─ LLM m ok\n", "├─ TOOL t\n│  └─ LLM m ok\n".repeat(3))
    );
    assert_eq!(capture.span("a").int("agent.token_count.prompt"), Some(4));
}

#[tokio::test]
async fn interleaved_tasks_keep_their_own_trees() {
    let capture = Capture::new();
    let _capturing = capture.enter();
    let agents = ["a", "b"].map(|name| {
        let work = async move {
            for _ in 0..2 {
                tokio::task::yield_now().instrument(info_span!("jido.composer.tool", tool_name = name)).await;
            }
        };
        tokio::spawn(work.instrument(info_span!("jido.composer.agent", name)).with_current_subscriber())
    });
    futures_util::future::try_join_all(agents).await.unwrap();
    assert_eq!(capture.tree(), "AGENT a\n├─ TOOL a\n└─ TOOL a\nAGENT b\n├─ TOOL b\n└─ TOOL b\n");
}

#[test]
fn descendants_inherit_session_user_metadata_tags_and_instance() {
    let capture = run(&[], || {
        let _agent = info_span!(
            "jido.composer.agent",
            session_id = "s",
            user_id = 7,
            metadata = r#"{"a":1,"b":1}"#,
            tags = "x, y",
            jido_instance = "eu"
        )
        .entered();
        let _iteration = info_span!("jido.composer.iteration").entered();
        info_span!("jido.composer.tool.t", metadata = r#"{"b":2}"#, tags = ?["y", "z"]);
    });
    let tool = capture.span("t");
    assert_eq!((tool.text("session.id"), tool.text("user.id")), (Some("s"), Some("7")));
    assert_eq!(tool.json("metadata"), Some(json!({"a": 1, "b": 2, "jido_instance": "eu"})));
    assert_eq!(
        tool.attribute("tag.tags"),
        Some(&Value::Array(Array::String(vec!["x".into(), "y".into(), "z".into()])))
    );
}

#[test]
fn fields_recorded_late_reach_descendants_that_are_open() {
    let capture = run(&[], || {
        let agent = info_span!("jido.composer.agent", session_id = Empty).entered();
        let iteration = info_span!("jido.composer.iteration", iteration = Empty).entered();
        let _call = info_span!("jido.composer.llm", model = "m");
        agent.record("session_id", "late");
        iteration.record("iteration", 7);
    });
    assert_eq!(capture.tree(), "AGENT agent\n└─ CHAIN iteration 7\n   └─ LLM m #7\n");
    assert!(capture.spans().iter().all(|span| span.text("session.id") == Some("late")));
}

#[test]
fn follows_from_is_a_link_and_harmless_on_a_closed_span() {
    let capture = run(&[], || {
        let closed = info_span!("jido.composer.tool.closed").id();
        let first = info_span!("jido.composer.tool.first");
        info_span!("jido.composer.tool.second").follows_from(&first).follows_from(closed);
    });
    let links: Vec<_> = capture.span("second").links.iter().map(|link| link.span_context.clone()).collect();
    assert_eq!(links, [capture.span("first").span_context.clone()]);
}

#[test]
fn a_late_field_keeps_what_a_span_in_another_trace_inherits() {
    let traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let capture = run(&[], || {
        let _outer = info_span!("jido.composer.agent", session_id = "s").entered();
        let joined = info_span!("jido.composer.agent", traceparent, user_id = Empty).entered();
        joined.record("user_id", "u");
        info_span!("jido.composer.tool");
    });
    let tool = capture.span("tool");
    assert_eq!((tool.text("session.id"), tool.text("user.id")), (Some("s"), Some("u")));
}

#[test]
fn a_session_recorded_late_travels_with_a_descendants_context() {
    run(&[], || {
        let agent = info_span!("jido.composer.agent", session_id = Empty).entered();
        let _iteration = info_span!("jido.composer.iteration").entered();
        agent.record("session_id", "s");
        assert_eq!(tracing_jido::TraceContext::current().unwrap().session_id(), Some("s"));
    });
}

#[test]
fn a_run_under_a_detached_span_does_not_hang_under_the_agent_that_polls_it() {
    let exporter = opentelemetry_sdk::trace::InMemorySpanExporter::default();
    let (jido, guard) = builder(&[("JIDO_LOG", "error")]).with_exporter(exporter.clone()).build().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(Logs::default().layer()).with(jido), || {
        let _dull = info_span!("jido.composer.agent").entered();
        let _job = info_span!(parent: None, "job").entered();
        info_span!("jido.composer.agent", error = "boom");
    });
    guard.flush().unwrap();
    let parents: Vec<_> = exported(&exporter).iter().map(|span| span.parent_span_id).collect();
    assert_eq!(parents, [opentelemetry::trace::SpanId::INVALID]);
}

#[test]
fn an_embedding_seen_by_a_library_too_is_counted_once() {
    let capture = run(&[], || {
        let _agent = info_span!("jido.composer.agent").entered();
        let _ours = info_span!("jido.composer.embedding", tokens.prompt = 10).entered();
        info_span!("embeddings", gen_ai.operation.name = "embeddings", gen_ai.usage.input_tokens = 10);
    });
    assert_eq!((llm_total(&capture), capture.span("agent").int("agent.token_count.total")), (10, Some(10)));
}
