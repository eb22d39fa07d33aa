//! A span that something keeps open after its work is done.

use std::time::{Duration, SystemTime};

use futures_util::stream;
use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::{Span, field::Empty, info_span, instrument};
use tracing_jido::SpanExt;
use tracing_jido::testing::Capture;
use tracing_subscriber::prelude::*;

use crate::common::{Logs, builder, exported};

/// Waits, with `meanwhile` standing for the task that keeps entering a span.
fn until(meanwhile: impl Fn(), is_so: impl Fn() -> bool) {
    for _ in 0..3000 {
        if is_so() {
            return;
        }
        meanwhile();
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("it never happened");
}

#[instrument(name = "jido.composer.agent", skip(kept), ret)]
fn connects(session_id: &str, kept: &mut Span) -> &'static str {
    *kept = Span::current();
    "done"
}

#[test]
fn a_span_that_has_returned_is_sent_and_later_children_hang_under_it() {
    let capture = Capture::new();
    let _capturing = capture.enter();
    let mut kept = Span::none();
    connects("s1", &mut kept);
    let returned = SystemTime::now() + Duration::from_millis(1);
    until(|| kept.in_scope(|| ()), || !capture.spans().is_empty());
    assert!(capture.span("agent").end_time <= returned);

    kept.in_scope(|| drop(info_span!("jido.composer.tool.late", result = 1)));
    drop(kept);
    assert_eq!(capture.tree(), "AGENT agent ok\n└─ TOOL late ok\n");
    assert_eq!(capture.span("late").text("session.id"), Some("s1"));
    let stats = capture.handle().stats();
    assert_eq!((stats.seen, stats.exported, stats.open), (2, 2, 0));
}

#[test]
fn it_waits_for_an_open_child_a_stream_and_its_run_to_be_kept() {
    let capture = Capture::with(
        builder(&[("JIDO_SLOW_MS", "1000000")])
            .with_instance("quiet", tracing_jido::Settings::new().level(tracing::Level::WARN)),
    )
    .unwrap();
    let _capturing = capture.enter();
    let done = Ok::<_, u8>("done");
    let parent = info_span!("jido.composer.agent", name = "parent");
    let child = info_span!(parent: parent.record_result(&done), "jido.composer.tool");
    let call = info_span!("jido.composer.llm", model = "streams");
    let chunks = call.record_stream(stream::pending::<u8>());
    call.record_result(&done);
    let dull = info_span!("jido.composer.agent", name = "dull", jido_instance = "quiet");
    dull.record_result(&done);
    let free = info_span!("jido.composer.agent", name = "free");
    free.record_result(&done);

    until(|| (), || !capture.spans().is_empty());
    assert_eq!(capture.tree(), "AGENT free ok\n");
    drop((child, chunks));
    until(|| (), || capture.spans().len() == 4);
    assert_eq!(capture.handle().stats().open, 1);
}

#[test]
fn one_with_only_a_result_waits_for_its_close_with_a_hint_and_gets_no_longer() {
    let (logs, exporter) = (Logs::default(), InMemorySpanExporter::default());
    let (jido, guard) = builder(&[]).with_exporter(exporter.clone()).build().unwrap();
    let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(logs.layer()).with(jido));
    let agent = info_span!("jido.composer.agent", result = Empty);
    agent.in_scope(|| _ = agent.record("result", "done"));
    let recorded = SystemTime::now() + Duration::from_millis(1);
    until(|| agent.in_scope(|| ()), || !logs.with("is being held open").is_empty());
    assert_eq!(guard.stats().open, 1);
    drop(agent);
    guard.flush().unwrap();
    assert!(exported(&exporter)[0].end_time <= recorded);
}
