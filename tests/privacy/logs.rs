//! `without_payloads` keeps content out of the host's log.

use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::field::Empty;
use tracing::{Instrument, debug, info, info_span, instrument};
use tracing_jido::without_payloads;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry};

use crate::common::{self, Logs};
use crate::{assert_absent, assert_present};

#[instrument(name = "jido.composer.tool.lookup", ret)]
async fn lookup(city: &str, pin: u32) -> String {
    info!("looking");
    format!("canary from {city}")
}

#[instrument(ret)]
fn helper() -> u8 {
    41
}

async fn agent() {
    let llm = info_span!(
        "jido.composer.llm",
        model = "gpt-4o",
        request = "canary",
        response = Empty,
        api_key = "canary",
        error = "oops"
    );
    llm.record("response", "canary");
    info!(name: "jido.composer.llm.chunk", parent: &llm, delta = "canary");
    debug!(name: "jido.composer.llm.chunk", parent: &llm, delta = "canary");
    llm.in_scope(|| info!("asking"));
    lookup("canary", 987_654).await;
    debug!("too quiet");
    info!(name: "jido.record", result = "canary");
    helper();
    info!("thinking");
}

/// Serves one request, whose agent is a task of its own.
fn check(logs: &Logs, layer: impl Layer<Registry> + Send + Sync) {
    let exporter = InMemorySpanExporter::default();
    let (jido, guard) = common::builder(&[]).with_exporter(exporter.clone()).build().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer).with(jido), || {
        let span = info_span!("request", path = "/ask")
            .in_scope(|| info_span!("jido.composer.agent", name = "weather", query = "canary", note = "canary"));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(runtime.spawn(agent().instrument(span))).unwrap();
        guard.flush().unwrap();
    });
    let text = logs.text();
    for absent in ["canary", r#"error="oops""#, "987654", "too quiet"] {
        assert_absent(&text, absent);
    }
    assert_present(&text, &["looking", "return=41", r#"model="gpt-4o""#]);
    assert_present(&logs.with("thinking")[0], &[r#"request{path="/ask"}:jido.composer.agent{name="weather"}"#]);
    let spans = common::exported(&exporter);
    assert_eq!(
        spans.iter().map(|span| span.output().unwrap()).collect::<Vec<_>>(),
        ["canary", "canary", "canary from canary"]
    );
}

#[test]
fn no_payload_is_logged_with_the_filter_outside() {
    let logs = Logs::default();
    check(&logs, without_payloads(logs.layer().with_span_events(FmtSpan::FULL)).with_filter(EnvFilter::new("info")));
}

#[test]
fn no_payload_is_logged_with_the_filter_inside() {
    let logs = Logs::default();
    check(&logs, without_payloads(logs.layer().with_span_events(FmtSpan::FULL).with_filter(EnvFilter::new("info"))));
}

#[test]
fn no_payload_is_logged_under_a_filter_that_decides_for_each_event() {
    let filter = || EnvFilter::new("off,[request]=info,[jido.composer.agent]=info,[jido.composer.llm]=info");
    let (outside, inside) = (Logs::default(), Logs::default());
    check(&outside, without_payloads(outside.layer()).with_filter(filter()));
    check(&inside, without_payloads(inside.layer().with_filter(filter())));
}

#[test]
fn an_err_event_is_scrubbed_and_hidden_with_its_spans_errors() {
    #[instrument(name = "jido.composer.tool.fetch", err)]
    fn fetch() -> Result<(), String> {
        Err("404 for https://example.com/Oslo?api_key=canary".into())
    }
    for (vars, shown) in [
        (&[][..], "error=404 for https://example.com/Oslo?api_key=__REDACTED__"),
        (&[("JIDO_REDACT_SENSITIVE", "1")], "error=__REDACTED__"),
        (&[("JIDO_REDACT_SENSITIVE", "1"), ("JIDO_LOG", "off")], "error=__REDACTED__"),
    ] {
        let logs = common::logged(common::builder(vars), || _ = fetch());
        assert!(logs.with("privacy::logs:")[0].ends_with(shown), "{}", logs.text());
        assert_absent(&logs.text(), "canary");
    }
}
