//! What depends on callsite interest as a real program has it, so this is the only test in its process.

mod common;

use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::level_filters::LevelFilter;
use tracing::{debug, info_span, instrument, trace};
use tracing_subscriber::prelude::*;

#[instrument(name = "jido.composer.tool.quiet", ret(level = "debug"), err(level = "trace"))]
fn quiet(fails: bool) -> Result<u8, String> {
    if fails { Err("no".into()) } else { Ok(7) }
}

#[test]
fn our_events_count_at_any_level_and_a_slip_in_the_prefix_gets_a_hint() {
    let (exporter, logs) = (InMemorySpanExporter::default(), common::Logs::default());
    let (jido, guard) = tracing_jido::builder().without_env().with_exporter(exporter.clone()).build().unwrap();
    tracing_subscriber::registry().with(logs.layer().with_filter(LevelFilter::WARN)).with(jido).init();

    let llm = info_span!("jido.composer.llm");
    trace!(name: "jido.composer.llm.chunk", parent: &llm, delta = "Hi");
    drop(llm);
    info_span!("jido.composer.agent").in_scope(|| debug!(name: "jido.record", result = "done"));
    _ = (quiet(false), quiet(true));

    info_span!("composer.agent");
    info_span!("jdio.composer.llm");
    info_span!("Jido::composer::tool::add");
    info_span!("jido_composer_chain");
    info_span!("composer.install");
    info_span!("agent");

    guard.flush().unwrap();
    let spans = common::exported(&exporter);
    let results: Vec<_> = spans.iter().map(|span| span.error().or(span.output())).collect();
    assert_eq!(results, [Some("Hi"), Some("done"), Some("7"), Some("no")]);
    let hints = logs.with("is not traced");
    let meant: Vec<_> =
        hints.iter().filter_map(|hint| hint.rsplit('`').nth(1)?.strip_prefix("jido.composer.")).collect();
    assert_eq!(meant, ["agent", "llm", "tool", "chain"]);
}
