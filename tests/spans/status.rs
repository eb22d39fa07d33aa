//! Status, events and end times.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use tracing::field::Empty;
use tracing::{debug, error, info, info_span, warn};
use tracing_jido::testing::{Capture, CapturedSpan};

use crate::common::{only, run};

#[test]
fn the_first_row_of_the_status_table_decides() {
    let capture = run(&[], || {
        info_span!("jido.composer.tool.error_field", result = "r", error = "boom");
        info_span!("jido.composer.tool.status", result = "r", status = " Failure ");
        info_span!("jido.composer.tool.no_error", result = "r", error = ?None::<u8>);
        info_span!("jido.composer.tool.status_ok", status = "ok");
        info_span!("jido.composer.tool.recovered", result = "r").in_scope(|| error!("retrying"));
        info_span!("jido.composer.tool.event", result = Empty).in_scope(|| error!("gave up"));
        info_span!("jido.composer.tool.declared", result = Empty).in_scope(|| warn!("slow"));
        info_span!("jido.composer.tool.nothing", error = Empty);
    });
    let expected = "TOOL error_field error\nTOOL status error\nTOOL no_error ok\nTOOL status_ok ok\nTOOL recovered ok\n\
                    TOOL event error\nTOOL declared unfinished\nTOOL nothing\n";
    assert_eq!(capture.tree(), expected);
    assert_eq!([capture.span("error_field").error(), capture.span("event").error()], ["boom", "gave up"].map(Some));
    for span in capture.spans() {
        assert_eq!(
            span.events.iter().filter(|event| event.name == "exception").count(),
            usize::from(span.error().is_some())
        );
    }
}

#[test]
fn an_error_brings_its_sources() {
    #[derive(Debug, thiserror::Error)]
    #[error("lookup failed")]
    struct Lookup(#[source] std::io::Error);

    let error = Lookup(std::io::Error::other("disk on fire"));
    let span = only(&[], || drop(info_span!("jido.composer.tool", error = &error as &dyn std::error::Error)));
    let chain =
        span.events[0].attributes.iter().find(|attribute| attribute.key.as_str() == "exception.stacktrace").unwrap();
    assert_eq!(
        (span.error(), &*chain.value.as_str()),
        (Some("lookup failed"), "lookup failed\ncaused by: disk on fire")
    );
}

#[test]
fn a_panic_fails_the_spans_that_it_interrupts_and_no_others() {
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            info_span!("jido.composer.tool.cleanup").in_scope(|| ());
        }
    }
    let capture = run(&[], || {
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            let _agent = info_span!("jido.composer.agent").entered();
            let _cleanup = Cleanup;
            let _held = info_span!("jido.composer.tool.held", result = Empty);
            let _done = info_span!("jido.composer.tool.done", result = "r").entered();
            std::panic::resume_unwind(Box::new("boom"));
        }));
        assert!(panicked.is_err());
    });
    assert_eq!(capture.tree(), "AGENT agent error\n├─ TOOL held error\n├─ TOOL done ok\n└─ TOOL cleanup\n");
}

#[test]
fn ordinary_events_become_span_events_as_set() {
    for (setting, expected) in [("off", &["w"][..]), ("Minimal", &["w", "i"]), ("all", &["w", "i", "d"])] {
        let span = only(&[("JIDO_DEBUG_EVENTS", setting)], || {
            let _tool = info_span!("jido.composer.tool").entered();
            info_span!("plain").in_scope(|| warn!(attempt = 2, "w"));
            info!("i");
            debug!("d");
            error!(parent: None, "nobody's");
        });
        assert_eq!(span.events.iter().map(|event| &*event.name).collect::<Vec<_>>(), expected);
        assert!(span.events[0].attributes.contains(&opentelemetry::KeyValue::new("attempt", 2)));
    }
}

/// A moment that is strictly between what comes before and after. Order is all that these tests assert.
fn mark() -> SystemTime {
    std::thread::sleep(Duration::from_millis(1));
    let now = SystemTime::now();
    std::thread::sleep(Duration::from_millis(1));
    now
}

/// Checks that the first span made by `work` ends between the two moments that it returns.
#[track_caller]
fn ends_within(work: impl FnOnce() -> (SystemTime, SystemTime)) -> CapturedSpan {
    let capture = Capture::new();
    let (after, before) = capture.run(work);
    let span = capture.spans().remove(0);
    assert!(after < span.end_time && span.end_time < before);
    span
}

#[test]
fn a_handle_kept_after_the_work_adds_nothing() {
    ends_within(|| {
        let span = info_span!("jido.composer.tool");
        (span.in_scope(mark), mark())
    });
}

#[test]
fn a_span_never_entered_ends_with_its_result() {
    ends_within(|| {
        let span = info_span!("jido.composer.tool", result = Empty);
        let after = mark();
        span.record("result", "r");
        (after, mark())
    });
}

#[test]
fn a_span_that_timed_out_ends_when_it_is_dropped() {
    ends_within(|| {
        let span = info_span!("jido.composer.tool", result = Empty);
        span.in_scope(|| ());
        let after = mark();
        drop(span);
        (after, mark())
    });
}

#[test]
fn a_span_that_saw_nothing_ends_when_it_is_dropped() {
    ends_within(|| {
        let span = info_span!("jido.composer.tool", result = "at creation");
        let after = mark();
        drop(span);
        (after, mark())
    });
}

#[test]
fn a_stream_ends_with_its_last_chunk() {
    let span = ends_within(|| {
        let span = info_span!("jido.composer.llm");
        info!(name: "jido.composer.llm.chunk", parent: &span, chunk = r#"{"choices":[{"delta":{"content":"Hi"}}]}"#);
        let after = mark();
        info!(name: "jido.composer.llm.chunk", parent: &span, chunk = r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#);
        (after, mark())
    });
    assert_eq!(span.text("llm.output_messages.0.message.content"), Some("Hi"));
}

#[test]
fn an_agent_that_only_spawns_a_child_ends_with_it() {
    ends_within(|| {
        let agent = info_span!("jido.composer.agent");
        let child = agent.in_scope(|| info_span!("jido.composer.tool"));
        let after = child.in_scope(mark);
        drop(child);
        (after, mark())
    });
}
