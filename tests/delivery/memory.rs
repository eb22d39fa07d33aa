//! Held data stays within its bound: content goes first, then whole spans, and never a parent alone.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::common::receiver::Reply;
use crate::*;

#[test]
fn a_hung_receiver_costs_bounded_memory_and_shutdown_returns() {
    let receiver = Receiver::with(|_| Reply::Stall);
    let app = App::new(to(&receiver).with_memory_limit(1 << 20).with_timeout(BRIEF));
    let large = "x".repeat(100_000);
    for _ in 0..6000 {
        tool(&large);
        assert!(app.stats().queued_bytes <= 1 << 20);
    }
    assert_eq!(undelivered(app.guard.shutdown()).0, 6000);
    let stats = app.stats();
    assert!(stats.dropped_queue_full > 0 && stats.dropped_shutdown > 0 && stats.queued == 0, "{stats:?}");
}

#[test]
fn content_is_shed_and_marked_before_any_span_is_dropped() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver).with_memory_limit(1 << 20));
    receiver.down();
    let content = "x".repeat(50_000);
    let body = format!(
        r#"{{"model":"m","choices":[{{"message":{{"role":"assistant","content":"{content}"}},"finish_reason":"stop"}}],"usage":{{"prompt_tokens":3,"completion_tokens":4}}}}"#
    );
    for _ in 0..100 {
        info_span!("jido.composer.llm", session_id = "s", response = body);
    }
    receiver.up();
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 100);

    let (shed, whole): (Vec<_>, Vec<_>) =
        receiver.spans().into_iter().partition(|span| text(span, "jido.content") == Some("shed"));
    assert!(!whole.is_empty() && whole.iter().all(|span| text(span, "output.value") == Some(&body)));
    assert!(shed.len() > 80);
    for span in &shed {
        assert_eq!(
            (text(span, "llm.model_name"), text(span, "session.id"), text(span, "output.value")),
            (Some("m"), Some("s"), None)
        );
        let total = span.attributes.iter().find(|attribute| attribute.key == "llm.token_count.total").unwrap();
        assert_eq!(total.value.as_ref().unwrap().value, Some(Value::IntValue(7)));
        assert_eq!(span.status.as_ref().unwrap().code, 1);
    }
    assert_eq!((app.stats().shed, app.stats().queued_bytes), (shed.len() as u64, 0));
    assert_eq!(app.logs.with("jido.content = shed").len(), 1);

    tool(&content);
    app.guard.flush().unwrap();
    assert!(text(&receiver.spans()[100], "output.value") == Some(&content), "content is kept again");
}

fn run(content: &str) {
    let _agent = info_span!("jido.composer.agent", query = content).entered();
    for _ in 0..2 {
        let _iteration = info_span!("jido.composer.iteration").entered();
        // A body sends the rest of the run through the worker.
        tool(content);
        info_span!("jido.composer.llm", response = r#"{"model":"m","choices":[]}"#);
    }
}

#[test]
fn under_pressure_no_span_is_an_orphan_and_the_ledger_agrees_with_the_receiver() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver).with_memory_limit(100_000));
    let (subscriber, done) = (tracing::dispatcher::get_default(Clone::clone), AtomicBool::new(false));
    let handle = app.guard.handle();
    receiver.down();
    std::thread::scope(|scope| {
        let work = || {
            let _default = tracing::dispatcher::set_default(&subscriber);
            while !done.load(Relaxed) {
                run(&"x".repeat(fastrand::usize(..3000)));
                std::thread::yield_now();
            }
        };
        for _ in 0..4 {
            scope.spawn(work);
        }
        until(|| handle.stats().dropped_queue_full > 0);
        receiver.up();
        until(|| app.stats().exported > 1000);
        done.store(true, Relaxed);
    });
    let (lost, ..) = undelivered(app.guard.flush());

    let (spans, stats) = (receiver.spans(), app.stats());
    let ids: HashSet<_> = spans.iter().map(|span| &span.span_id).collect();
    assert!(spans.iter().all(|span| span.parent_span_id.is_empty() == (span.name == "agent")));
    assert!(spans.iter().all(|span| span.name == "agent" || ids.contains(&span.parent_span_id)));
    assert_each_once(&receiver, stats.exported as usize);
    assert_eq!(stats.shed as usize, spans.iter().filter(|span| text(span, "jido.content") == Some("shed")).count());
    assert_eq!((stats.seen, stats.dropped_queue_full), (stats.exported + lost, lost));
    assert_eq!(app.logs.with("new spans are dropped").len(), 1);
}

#[test]
fn the_ledger_names_where_each_span_is() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver).with_level(Level::ERROR));
    tool("a dull run");
    info_span!("jido.composer.tool", error = "a failed run");
    let undecided = info_span!("jido.composer.agent");
    undecided.in_scope(|| tool("held until the run is decided"));
    app.guard.flush().unwrap();
    let stats = app.stats();
    assert_eq!((stats.seen, stats.filtered, stats.exported, stats.open, stats.queued), (4, 1, 1, 1, 1));
    assert!(stats.queued_bytes > 0);
    drop(undecided);
    assert_eq!((app.stats().filtered, app.stats().queued_bytes), (3, 0));
    assert_each_once(&receiver, 1);
}
