//! A receiver that fails for a while costs no span.

use std::sync::mpsc;
use std::time::Instant;

use crate::common::receiver::Reply;
use crate::*;

#[test]
fn a_burst_of_100_000_spans_arrives() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    (0..100_000).for_each(|_| tool("ok"));
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 100_000);
    assert_eq!((app.stats().exported, app.stats().shed, app.stats().queued_bytes), (100_000, 0, 0));
}

#[test]
fn spans_made_while_the_receiver_is_down_arrive_once_each() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver).with_timeout(BRIEF));
    tool("before");
    app.drain();
    receiver.down();
    (0..1000).for_each(|_| tool("during"));
    until(|| !app.warnings().is_empty());
    let (lost, pending, cause) = undelivered(app.guard.flush());
    assert_eq!((lost, pending, app.stats().queued), (0, 1000, 1000));
    assert!(cause.contains(&receiver.url()), "{cause}");

    receiver.up();
    app.drain();
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 1001);
    assert_eq!(app.warnings().len(), 1, "{}", app.logs.text());
}

#[test]
fn retries_go_on_without_a_flush() {
    let receiver = Receiver::scripted([Reply::Status(503)]);
    let app = App::new(to(&receiver));
    tool("ok");
    until(|| app.stats().exported == 1);
    assert_eq!(receiver.attempts(), 2);
}

#[test]
fn every_retryable_status_is_retried() {
    let receiver = Receiver::scripted([408, 429, 500, 501, 502, 503, 504, 507, 521].map(Reply::Status));
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.flush().unwrap();
    assert_eq!((receiver.attempts(), receiver.spans().len()), (10, 1));
}

#[test]
fn retry_after_is_honoured_even_during_a_flush() {
    let (came, times) = mpsc::channel();
    let mut reply = Reply::Throttle(1);
    let receiver = Receiver::with(move |_| {
        came.send(Instant::now()).unwrap();
        std::mem::replace(&mut reply, Reply::Take)
    });
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.flush().unwrap();
    let times: Vec<_> = times.try_iter().collect();
    // A lower bound, which a slow machine cannot break.
    assert!(times[1] - times[0] >= Duration::from_secs(1));
    assert_each_once(&receiver, 1);
}

#[test]
fn an_endless_retry_after_does_not_hold_up_shutdown() {
    let receiver = Receiver::with(|_| Reply::Throttle(u64::MAX));
    let app = App::new(to(&receiver).with_timeout(BRIEF));
    tool("ok");
    until(|| !app.warnings().is_empty());
    let (lost, _, cause) = undelivered(app.guard.shutdown());
    assert_eq!((lost, receiver.attempts()), (1, 1));
    assert!(cause.contains("429"), "{cause}");
}

#[test]
fn one_reset_is_retried_without_a_warning() {
    let receiver = Receiver::scripted([Reply::Reset]);
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 1);
    assert_eq!(app.warnings(), [""; 0]);
}

#[test]
fn a_flaky_connection_does_not_cost_a_small_span() {
    let receiver = Receiver::scripted([Reply::Reset, Reply::Take].repeat(5));
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 1);
}

#[test]
fn a_stalled_request_times_out_and_is_sent_again() {
    let receiver = Receiver::scripted([Reply::Stall]);
    let app = App::new(to(&receiver).with_var("OTEL_EXPORTER_OTLP_TIMEOUT", "1000"));
    tool("ok");
    app.guard.flush().unwrap();
    assert!(receiver.saw("lookup"));
    assert_eq!(app.stats().exported, 1);
}

#[test]
fn a_hung_receiver_holds_up_no_other_destination() {
    let receiver = Receiver::with(|_| Reply::Stall);
    let exporter = opentelemetry_sdk::trace::InMemorySpanExporter::default();
    let app = App::new(to(&receiver).with_exporter(exporter.clone()).with_timeout(BRIEF));
    for count in 1..=2 {
        tool("ok");
        until(|| common::exported(&exporter).len() == count);
    }
    assert_eq!((app.stats().exported, app.stats().queued), (0, 2));
}

#[test]
fn a_logger_that_panics_on_a_warning_does_not_end_delivery() {
    struct Panics;
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Panics {
        fn on_event(&self, _: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
            assert!(!std::thread::current().name().unwrap().starts_with("jido-"), "the log is closed");
        }
    }
    let receiver = Receiver::scripted([Reply::Status(503)]);
    let (jido, guard) = to(&receiver).build().unwrap();
    let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(Panics).with(jido));
    for count in 1..=2 {
        tool("ok");
        guard.flush().unwrap();
        assert_each_once(&receiver, count);
    }
}
