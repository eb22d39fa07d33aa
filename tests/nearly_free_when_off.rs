//! Callsite interest is global, so this is the only test in its process.

use std::cell::Cell;

use tracing::level_filters::LevelFilter;
use tracing::{debug_span, info, info_span, warn};
use tracing_jido::{Settings, SpanExt};
use tracing_subscriber::prelude::*;

#[test]
fn only_the_callsites_that_we_need_are_woken() {
    let exporter = opentelemetry_sdk::trace::InMemorySpanExporter::default();
    let (jido, guard) = tracing_jido::builder().without_env().with_exporter(exporter).build().unwrap();
    tracing_subscriber::registry().with(jido).init();

    assert_eq!(LevelFilter::current(), LevelFilter::INFO, "the `log` crate takes its limit from this");

    struct Counted<'a>(&'a dyn Fn() -> u8);
    impl serde::Serialize for Counted<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_u8((self.0)())
        }
    }
    let woken = || {
        let seen = Cell::new(String::new());
        let note = |what: &str| {
            seen.set(seen.take() + what);
            0_u8
        };
        info_span!("jido.composer.agent", n = note("ours ")).record_value("result", &Counted(&|| note("typed ")));
        debug_span!("jido.composer.tool", n = note("debug "));
        info_span!("plain", n = note("plain "));
        info!(n = note("info "));
        tracing::trace!(n = note("trace "));
        warn!(n = note("warn "));
        seen.take()
    };
    assert_eq!(woken(), "ours typed warn ");
    guard.update(Settings::new().level(LevelFilter::OFF)).unwrap();
    assert_eq!((woken().as_str(), LevelFilter::current()), ("", LevelFilter::OFF));
    guard.update(Settings::new().level(LevelFilter::DEBUG)).unwrap();
    assert_eq!(woken(), "ours typed debug warn ");
}
