//! Trouble in one place costs nothing in another.

use std::sync::{Arc, Mutex};

use opentelemetry::metrics::{Histogram, HistogramBuilder, InstrumentProvider, Meter, SyncInstrument};

use crate::common::receiver::Reply;
use crate::*;

#[test]
fn a_dead_destination_costs_a_live_one_nothing() {
    let (dead, live) = (Receiver::start(), opentelemetry_sdk::trace::InMemorySpanExporter::default());
    dead.down();
    let app = App::new(to(&dead).with_exporter(live.clone()).with_memory_limit(2 << 20).with_timeout(BRIEF));
    let content = "x".repeat(2000);
    for _ in 0..100 {
        (0..100).for_each(|_| tool(&content));
        until(|| live.get_finished_spans().unwrap().len() == 100);
        let is_whole = |span: &opentelemetry_sdk::trace::SpanData| {
            span.attributes.iter().any(|of| of.key.as_str() == "output.value" && of.value.as_str() == content)
        };
        assert!(live.get_finished_spans().unwrap().iter().all(is_whole));
        live.reset();
    }
    assert!(app.stats().dropped_queue_full > 0, "the dead one's share was used up");
}

#[test]
fn a_locked_log_writer_does_not_stall_delivery() {
    let (receiver, lock) = (Receiver::scripted([Reply::Status(503)]), Arc::new(Mutex::new(())));
    let (jido, guard) = to(&receiver).build().unwrap();
    let wanted = lock.clone();
    let log = tracing_subscriber::fmt::layer().with_writer(move || {
        // The application's own thread is the one that holds the lock.
        if std::thread::current().name().is_some_and(|name| name.starts_with("jido-")) {
            drop(wanted.lock());
        }
        std::io::sink()
    });
    let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(log).with(jido));
    let _held = lock.lock().unwrap();
    for count in 1..=3 {
        // With a body to read, the run's log line is the worker's to write.
        info_span!("jido.composer.agent", result = "done").in_scope(|| {
            info_span!("jido.composer.llm", response = r#"{"model":"m","choices":[]}"#);
        });
        until(|| receiver.spans().len() == 2 * count);
    }
    guard.shutdown().unwrap();
}

#[test]
fn a_meter_that_panics_leaks_nothing() {
    struct Panics;
    impl SyncInstrument<f64> for Panics {
        fn measure(&self, _: f64, _: &[opentelemetry::KeyValue]) {
            // Unlike `panic!`, this prints nothing.
            std::panic::resume_unwind(Box::new(()));
        }
    }
    impl InstrumentProvider for Panics {
        fn f64_histogram(&self, _: HistogramBuilder<'_, Histogram<f64>>) -> Histogram<f64> {
            Histogram::new(Arc::new(Panics))
        }
    }
    let receiver = Receiver::start();
    let app = App::new(to(&receiver).with_meter(Meter::new(Arc::new(Panics))).with_memory_limit(1 << 20));
    let body = format!(r#"{{"model":"m","choices":[{{"message":{{"content":"{}"}}}}]}}"#, "x".repeat(50_000));
    for _ in 0..50 {
        info_span!("jido.composer.llm", response = body);
        tool("settled on this thread");
        _ = app.guard.flush();
    }
    let stats = app.stats();
    assert_eq!((stats.exported, stats.shed, stats.queued), (100, 0, 0), "{stats:?}");
}
