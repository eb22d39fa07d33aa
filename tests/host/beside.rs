//! The host's layer, not handed over.

use opentelemetry::trace::{Span as _, Tracer};
use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::field::Empty;
use tracing::info_span;
use tracing::subscriber::with_default;
use tracing_jido::Builder;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

use crate::Host;
use crate::common::receiver::Receiver;
use crate::common::{Logs, builder, exported};

fn program() {
    let _request = info_span!("request").entered();
    let agent = info_span!("jido.composer.agent", query = "q");
    info_span!(parent: &agent, "jido.composer.tool", result = Empty).record("result", "r");
    let _agent = agent.entered();
    info_span!("jido.composer.llm", finish_reason = "stop");
    info_span!("jido.composer.chain").in_scope(|| ());
}

/// Runs the program with our layer before the host's, and after it.
fn both_orders(setup: impl Fn() -> Builder, check: impl Fn(&Host, &Logs)) {
    for ours_first in [true, false] {
        let (host, logs, (jido, guard)) = (Host::new(), Logs::default(), setup().build().unwrap());
        let layers = if ours_first {
            vec![jido.boxed(), host.layer().boxed()]
        } else {
            vec![host.layer().boxed(), jido.boxed()]
        };
        with_default(registry().with(layers).with(logs.layer()), || {
            program();
            guard.flush().unwrap();
            check(&host, &logs);
        });
    }
}

#[test]
fn both_layers_use_the_same_ids() {
    let exporter = InMemorySpanExporter::default();
    both_orders(
        || builder(&[]).with_exporter(exporter.clone()),
        |host, logs| {
            let ids = |spans: &[tracing_jido::testing::CapturedSpan]| {
                spans.iter().map(|span| (span.span_context.clone(), span.parent_span_id)).collect::<Vec<_>>()
            };
            assert_eq!(ids(&exported(&exporter)), ids(&host.spans()[1..]));
            assert_eq!(logs.with("with_otel_layer").len(), 0);
            exporter.reset();
        },
    );
}

#[test]
fn the_shared_otlp_endpoint_gets_no_second_copy() {
    let collector = Receiver::start();
    both_orders(
        || builder(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url())]),
        |host, logs| {
            assert_eq!(
                (collector.spans().len(), host.spans().len(), logs.with("with_otel_layer(layer)").len()),
                (0, 5, 1)
            )
        },
    );
}

#[test]
fn a_layer_that_can_see_hidden_content_gets_one_warning() {
    let setup = || builder(&[("OPENINFERENCE_HIDE_INPUTS", "true")]).with_exporter(InMemorySpanExporter::default());
    both_orders(setup, |_, logs| assert_eq!(logs.with("set to be hidden").len(), 1));

    let (host, logs, (jido, _guard)) = (Host::new(), Logs::default(), setup().build().unwrap());
    with_default(registry().with(tracing_jido::without_payloads(host.layer())).with(jido).with(logs.layer()), program);
    assert_eq!((logs.with("set to be hidden").len(), host.span("jido.composer.agent").attribute("query")), (0, None));
}

#[test]
fn a_run_under_a_span_that_phoenix_never_gets_is_a_root_with_a_link() {
    let phoenix = Receiver::start();
    both_orders(
        || builder(&[]).with_phoenix(phoenix.url()),
        |host, _| {
            let (agent, request) = (phoenix.spans().pop().unwrap(), host.span("request").span_context.clone());
            assert_eq!((&*agent.name, agent.parent_span_id.len()), ("agent", 0));
            assert_eq!(
                (&agent.trace_id[..], &agent.links[0].span_id[..]),
                (&request.trace_id().to_bytes()[..], &request.span_id().to_bytes()[..])
            );
        },
    );
}

#[test]
fn manual_spans_nest_both_ways_with_no_other_layer() {
    let host = Host::new();
    let (jido, guard) = builder(&[]).with_exporter(host.exporter.clone()).build().unwrap();
    with_default(registry().with(jido), || {
        host.tracer().in_span("outer", |_| {
            info_span!("jido.composer.agent").in_scope(|| host.tracer().start("inner").end());
            host.tracer().start("after").end();
        });
    });
    guard.flush().unwrap();
    assert_eq!(host.edges(), "outer agent<outer inner<agent after<outer");
}
