//! Random trees, levels and close orders, against a model of what must be exported.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use opentelemetry::trace::{SpanId, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter as Level;
use tracing::{Span, debug_span, info_span};
use tracing_subscriber::prelude::*;

use tracing_jido::testing::CapturedSpan;

use crate::common::{Logs, builder, exported};
use crate::interest::PATIENT;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Shape {
    Agent,
    /// Switched off by name in some cases.
    Iteration,
    Tool,
    /// Has a body, so the worker settles it and all that follows.
    Llm,
    Signal,
    DebugTool,
    /// The application's own, which only the logger takes.
    Plain,
}

#[derive(Debug)]
struct Node {
    shape: Shape,
    parent: Option<usize>,
    failed: bool,
    unfinished: bool,
}

fn open(node: &Node, n: usize, parent: Option<&Span>) -> Span {
    let (parent, name, error) = (parent.and_then(Span::id), n.to_string(), node.failed.then_some("boom"));
    let span = match node.shape {
        Shape::Agent => info_span!(parent: parent, "jido.composer.agent", otel.name = name, error, status = Empty),
        Shape::Iteration => {
            info_span!(parent: parent, "jido.composer.iteration", otel.name = name, error, status = Empty)
        }
        Shape::Tool => info_span!(parent: parent, "jido.composer.tool", otel.name = name, error, status = Empty),
        Shape::Llm => {
            info_span!(parent: parent, "jido.composer.llm", otel.name = name, error, status = Empty, request = "{}")
        }
        Shape::Signal => {
            info_span!(parent: parent, "jido.agent_server.signal", otel.name = name, error, status = Empty)
        }
        Shape::DebugTool => debug_span!(parent: parent, "jido.composer.tool", otel.name = name, error, status = Empty),
        Shape::Plain => info_span!(parent: parent, "plain"),
    };
    if !node.unfinished {
        span.record("status", "done");
    }
    span
}

/// Each span that must be exported, with its parent.
fn model(nodes: &[Node], level: Level, is_on: impl Fn(&Node) -> bool) -> BTreeMap<usize, Option<usize>> {
    let up = |n: usize| {
        std::iter::successors(Some(n), |n| nodes[*n].parent).filter(|n| is_on(&nodes[*n])).collect::<Vec<_>>()
    };
    let on: Vec<_> = (0..nodes.len()).filter(|n| is_on(&nodes[*n])).collect();
    let keeps = |node: &Node| level >= Level::INFO || node.failed || (level == Level::WARN && node.unfinished);
    let kept_runs: BTreeSet<_> = on.iter().filter(|n| keeps(&nodes[**n])).filter_map(|n| up(*n).pop()).collect();
    let is_shown = |node: &Node| {
        !matches!(node.shape, Shape::Signal | Shape::DebugTool)
            || level == Level::TRACE
            || node.failed
            || (level == Level::DEBUG && node.unfinished)
    };
    let paths = on
        .iter()
        .filter(|n| is_shown(&nodes[**n]))
        .map(|n| up(*n))
        .filter(|path| kept_runs.contains(path.last().unwrap()));
    paths.flatten().map(|n| (n, up(n).get(1).copied())).collect()
}

fn check(seed: u64, handed_over: bool) {
    use Shape::*;
    let mut random = Rng::with_seed(seed);
    let level = random.choice([Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE]).unwrap();
    let iterations_on = random.bool();
    let nodes: Vec<_> = (0..random.usize(1..30))
        .map(|n| Node {
            shape: random.choice([Agent, Iteration, Tool, Llm, Signal, DebugTool, Plain]).unwrap(),
            parent: (n > 0 && random.u8(..6) > 0).then(|| random.usize(..n)),
            failed: random.u8(..12) == 0,
            unfinished: random.u8(..12) == 0,
        })
        .collect();
    let is_on = |node: &Node| match node.shape {
        Plain => false,
        Iteration => iterations_on,
        DebugTool => level >= Level::DEBUG,
        _ => true,
    };

    let filter = format!("{level}{}", if iterations_on { "" } else { ",jido.composer.iteration=off" });
    let (setup, exporter) = (builder(&[("JIDO_LOG", &filter), PATIENT]), InMemorySpanExporter::default());
    #[cfg(feature = "prometheus")]
    let setup = setup.with_prometheus();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let (layer, guard) = if handed_over {
        let otel = tracing_opentelemetry::layer().with_tracer(provider.tracer("app")).with_filter(Level::OFF);
        setup.with_otel_layer(otel).build().map(|(layer, guard)| (layer.boxed(), guard)).unwrap()
    } else {
        setup.with_exporter(exporter.clone()).build().map(|(layer, guard)| (layer.boxed(), guard)).unwrap()
    };
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer).with(Logs::default().layer()), || {
        let mut spans: Vec<Span> = Vec::new();
        for (n, node) in nodes.iter().enumerate() {
            spans.push(open(node, n, node.parent.map(|parent| &spans[parent])));
            random.bool().then(|| spans[n].in_scope(|| ()));
        }
        random.shuffle(&mut spans);
    });
    guard.flush().unwrap();

    let spans = exported(&exporter);
    let by_id: BTreeMap<_, usize> =
        spans.iter().map(|span| (span.span_context.span_id().to_bytes(), span.name.parse().unwrap())).collect();
    let parent = |id: SpanId| (id != SpanId::INVALID).then(|| by_id[&id.to_bytes()]);
    let found: BTreeMap<usize, _> =
        spans.iter().map(|span| (span.name.parse().unwrap(), parent(span.parent_span_id))).collect();
    assert_eq!(
        (&found, found.len()),
        (&model(&nodes, level, is_on), spans.len()),
        "seed {seed} at {filter}: {nodes:#?}"
    );
    // True start times, also for spans that waited to learn if their run is kept. Each run sets its own clock.
    for span in &spans {
        let parent = spans.iter().find(|parent| parent.span_context.span_id() == span.parent_span_id);
        let siblings = spans.iter().filter(|other| parent.is_some() && other.parent_span_id == span.parent_span_id);
        let is_earlier = |other: &&CapturedSpan| other.name.parse::<usize>().unwrap() < span.name.parse().unwrap();
        assert!(parent.into_iter().chain(siblings).filter(is_earlier).all(|other| other.start_time <= span.start_time));
    }

    let (stats, seen) = (guard.stats(), nodes.iter().filter(|node| is_on(node)).count() as u64);
    assert_eq!(
        (stats.seen, stats.exported, stats.filtered),
        (seen, spans.len() as u64, seen - spans.len() as u64),
        "seed {seed}"
    );
    #[cfg(feature = "prometheus")]
    for (name, shapes) in [
        ("jido_composer_tool_calls_total", &[Tool, DebugTool][..]),
        ("jido_composer_agent_runs_total", &[Agent]),
        ("jido_agent_server_signal_stop_count_total", &[Signal]),
    ] {
        let count = nodes.iter().filter(|node| is_on(node) && shapes.contains(&node.shape)).count();
        assert_eq!(crate::metrics::sum(&guard.prometheus_text(), name, &[]), count as f64, "seed {seed}: {name}");
    }
}

#[test]
fn kept_runs_are_whole_with_no_orphan_or_duplicate_and_exact_counts() {
    (0..300).for_each(|seed| check(seed, false));
}

#[test]
fn the_same_holds_through_a_handed_over_layer() {
    (0..300).for_each(|seed| check(seed, true));
}
