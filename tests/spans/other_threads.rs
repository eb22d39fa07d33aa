//! Spans on threads that the test did not set up.

use tracing::{Instrument, Span, info_span};
use tracing_jido::testing::Capture;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_capture_follows_its_spans_into_tasks_and_blocking_closures() {
    let capture = Capture::new();
    let _capturing = capture.enter();
    let agent = async {
        let task = async {
            let inner = async { drop(info_span!("jido.composer.llm", output = "Hi")) };
            tokio::task::yield_now().await;
            tokio::spawn(inner.instrument(info_span!("jido.composer.tool.spawned"))).await.unwrap();
        };
        tokio::spawn(task.in_current_span()).await.unwrap();
        let span = Span::current();
        let blocking = move || span.in_scope(|| drop(info_span!("jido.composer.tool.blocking")));
        tokio::task::spawn_blocking(blocking).await.unwrap();
        tokio::spawn(async { drop(info_span!("jido.composer.tool.bare")) }).await.unwrap();
    };
    agent.instrument(info_span!("jido.composer.agent")).await;
    // A task's future is dropped just after it is joined.
    while capture.handle().stats().open > 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(capture.tree(), "AGENT agent\n├─ TOOL spawned\n│  └─ LLM llm_call ok\n└─ TOOL blocking\n");
}
