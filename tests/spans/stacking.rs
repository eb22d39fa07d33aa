//! The layer stacks anywhere, and changes nothing for its neighbours.

use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::field::Empty;
use tracing::subscriber::with_default;
use tracing::{Level, debug, debug_span, info, info_span, warn};
use tracing_jido::{Guard, JidoLayer};
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, registry};

use crate::common::{Logs, builder, exported};

fn jido() -> (JidoLayer, Guard, InMemorySpanExporter) {
    let exporter = InMemorySpanExporter::default();
    let (layer, guard) = builder(&[]).with_exporter(exporter.clone()).build().unwrap();
    (layer, guard, exporter)
}

fn program() {
    let _request = info_span!("request", id = 42).entered();
    let agent = info_span!("jido.composer.agent", name = "a", result = Empty).entered();
    info!("inside");
    debug_span!("detail").in_scope(|| debug!("fine print"));
    info_span!("jido.composer.tools").in_scope(|| warn!("careful"));
    info!(name: "jido.composer.llm.chunk", delta = "astray");
    warn!(name: "jido.agent_server.queue.overflow", queue_size = 3);
    agent.record("result", "done");
    info!(name: "jido.record", extra = 1);
}

#[test]
fn the_hosts_log_is_the_same_with_and_without_us() {
    for filter in ["error", "warn", "info", "debug", "[request]=debug"] {
        let log = |position: u8| {
            let (logs, (layer, guard, exporter)) = (Logs::default(), jido());
            let filter = EnvFilter::new(filter);
            match position {
                0 => with_default(registry().with(logs.layer().with_filter(filter)), program),
                1 => with_default(registry().with(logs.layer().with_filter(filter)).with(layer), program),
                _ => with_default(registry().with(layer).with(logs.layer().with_filter(filter)), program),
            }
            guard.flush().unwrap();
            assert_eq!(exported(&exporter).len(), if position == 0 { 0 } else { 2 });
            logs.text().lines().filter(|line| !line.contains(" jido: ")).collect::<Vec<_>>().join("\n")
        };
        assert_eq!([log(1), log(2)], [log(0), log(0)], "{filter}");
    }
}

#[test]
fn it_stacks_boxed_optional_filtered_and_on_a_finished_fmt_subscriber() {
    let stacks: [fn(JidoLayer); 5] = [
        |layer| with_default(registry().with(vec![Logs::default().layer().boxed(), layer.boxed()]), program),
        |layer| with_default(registry().with(Some(layer)).with(LevelFilter::INFO), program),
        |layer| with_default(registry().with(Logs::default().layer().and_then(layer)), program),
        |layer| with_default(registry().with(layer.with_filter(LevelFilter::INFO)), program),
        |layer| with_default(tracing_subscriber::fmt().with_writer(Logs::default()).finish().with(layer), program),
    ];
    for (index, stack) in stacks.into_iter().enumerate() {
        let (layer, guard, exporter) = jido();
        stack(layer);
        guard.flush().unwrap();
        let spans = exported(&exporter);
        assert_eq!((spans.len(), spans[0].output()), (2, Some("done")), "stack {index}");
    }
}

#[test]
fn an_explicit_parent_that_only_another_layer_takes_is_looked_through() {
    let (layer, guard, exporter) = jido();
    with_default(registry().with(layer).with(Logs::default().layer().with_filter(LevelFilter::TRACE)), || {
        let agent = info_span!("jido.composer.agent");
        let off = debug_span!(parent: &agent, "jido.composer.iteration");
        let plain = debug_span!(parent: &off, "plain");
        info_span!(parent: &plain, "jido.composer.tool");
        info!(name: "jido.record", parent: &plain, result = "the iteration's");
    });
    guard.flush().unwrap();
    let [agent, tool] = &exported(&exporter)[..] else { panic!("two spans expected") };
    assert_eq!((tool.parent_span_id, agent.output()), (agent.span_context.span_id(), None));
}

#[test]
fn a_probe_just_before_our_span_does_not_hide_it() {
    let (layer, guard, exporter) = jido();
    let logs = Logs::default().layer().with_filter(filter_fn(|meta| meta.is_span() || *meta.level() <= Level::DEBUG));
    with_default(registry().with(logs).with(layer), || {
        assert!(tracing::enabled!(Level::DEBUG));
        info_span!("jido.composer.agent");
    });
    guard.flush().unwrap();
    assert_eq!(exported(&exporter).len(), 1);
}

#[test]
fn two_copies_of_the_layer_each_get_the_run() {
    let ((first, first_guard, first_spans), (second, second_guard, second_spans)) = (jido(), jido());
    with_default(registry().with(first).with(second), program);
    for (guard, exporter) in [(first_guard, first_spans), (second_guard, second_spans)] {
        guard.flush().unwrap();
        let [agent, child] = &exported(&exporter)[..] else { panic!("two spans expected") };
        assert_eq!(child.parent_span_id, agent.span_context.span_id());
    }
}

#[test]
fn a_global_filter_that_silences_us_gets_one_hint() {
    for (level, hints) in [(LevelFilter::WARN, 1), (LevelFilter::INFO, 0)] {
        let (logs, (layer, guard, _)) = (Logs::default(), jido());
        with_default(registry().with(logs.layer()).with(layer).with(level), || {
            program();
            guard.flush().unwrap();
            guard.shutdown().unwrap();
        });
        assert_eq!(logs.with("a global filter rejects").len(), hints, "{}", logs.text());
    }
}
