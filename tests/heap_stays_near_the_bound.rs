//! Whatever holds the bytes, the heap stays near the memory bound, and what is not there does not count against it.
//!
//! The peak belongs to the process, so each test runs itself again in a child. `HEAP_TEST_MIB=128` sets the bound,
//! and `--nocapture` prints the peaks.
#![cfg(feature = "http")]

mod common;

use std::alloc::System;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use common::receiver::Receiver;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::json;
use tracing::field::Empty;
use tracing::{Level, Span, info, info_span};
use tracing_jido::{Builder, Guard, SpanExt};
use tracing_subscriber::prelude::*;

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

const IS_CHILD: &str = "HEAP_TEST_CHILD";
const BOUND: &str = "HEAP_TEST_MIB";

/// Runs `test` in a process of its own for each bound, which it gets in bytes.
fn alone(mebibytes: &[usize], test: impl Fn(usize)) {
    let chosen = std::env::var(BOUND).ok().map(|bound| [bound.parse().unwrap()]);
    for bound in chosen.as_ref().map_or(mebibytes, |chosen| chosen) {
        if std::env::var_os(IS_CHILD).is_some() {
            return test(bound << 20);
        }
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
            .envs([(IS_CHILD, "1"), (BOUND, &bound.to_string())])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{said}");
        said.lines().filter(|line| line.starts_with("peak")).for_each(|line| println!("{line}"));
    }
}

fn install(builder: Builder) -> Guard {
    let (jido, guard) = builder.build().unwrap();
    tracing_subscriber::registry().with(jido).init();
    guard
}

/// Does `work`, which records about `size` bytes, until three times the bound has gone to a receiver that never
/// answers, and then fills what room is left with small spans. Returns the peak, as a multiple of the bound.
fn peak_in_outage(bound: usize, configure: fn(Builder) -> Builder, size: usize, mut work: impl FnMut()) -> f64 {
    // The list of prices is decoded once, whatever the bound.
    drop(common::builder(&[]).build());
    let (silent, before) = (TcpListener::bind("127.0.0.1:0").unwrap(), HEAP.allocated());
    let builder = common::builder(&[("OTEL_EXPORTER_OTLP_TIMEOUT", "200")])
        .with_phoenix(format!("http://{}", silent.local_addr().unwrap()))
        .with_memory_limit(bound)
        .with_timeout(Duration::from_millis(500));
    let guard = install(configure(builder));
    (0..3 * bound / size).for_each(|_| work());
    _ = guard.flush();
    (0..bound / 500).for_each(|_| drop(info_span!("jido.composer.tool", error = "small")));
    _ = guard.flush();
    let (ratio, stats) = ((HEAP.max_allocated() - before) as f64 / bound as f64, guard.stats());
    eprintln!("peak {ratio:.2} times {} MiB in {}", bound >> 20, std::thread::current().name().unwrap());
    assert!(stats.queued_bytes as usize > bound / 2, "{stats:?}");
    ratio
}

fn outage(bound: usize, configure: fn(Builder) -> Builder, size: usize, work: impl FnMut()) {
    assert!(peak_in_outage(bound, configure, size, work) <= 1.25);
}

const HUGE: usize = 2_500_000;

/// The bound leaves out the encoding of the one span that is being worked on, which has the text this many `times`.
fn outage_of_huge_spans(times: usize, work: impl Fn()) {
    alone(&[8], |bound| {
        let encoding = (times * HUGE) as f64 / bound as f64;
        assert!(peak_in_outage(bound, |builder| builder, HUGE, &work) - encoding <= 1.25);
    });
}

fn words(bytes: usize) -> String {
    "some words ".repeat(bytes / 11)
}

fn tool(result: &str) {
    info_span!("jido.composer.tool", name = "read", result);
}

#[test]
fn with_large_results() {
    let result = words(200_000);
    alone(&[8, 32, 128], |bound| outage(bound, |builder| builder, result.len(), || tool(&result)));
}

#[test]
fn with_huge_results() {
    let result = words(HUGE);
    outage_of_huge_spans(1, || tool(&result));
}

#[test]
fn with_huge_events() {
    let detail = words(HUGE);
    outage_of_huge_spans(1, || info_span!("jido.composer.tool").in_scope(|| tracing::warn!(detail, "again")));
}

#[test]
fn with_huge_errors() {
    let error = words(HUGE);
    outage_of_huge_spans(2, || drop(info_span!("jido.composer.tool", error)));
}

#[test]
fn with_huge_requests() {
    let request = json!({"model": "m", "messages": [{"role": "user", "content": words(HUGE)}]}).to_string();
    outage_of_huge_spans(2, || drop(info_span!("jido.composer.llm", request)));
}

#[test]
fn with_small_results() {
    alone(&[8], |bound| outage(bound, |builder| builder, 500, || tool("ok")));
}

#[test]
fn with_large_errors() {
    let error = Err::<(), _>(words(200_000));
    let work = || _ = info_span!("jido.composer.tool", name = "read").record_result(&error);
    alone(&[8, 32], |bound| outage(bound, |builder| builder, 200_000, work));
}

#[test]
fn with_inherited_metadata_and_tags() {
    let metadata = json!({"notes": words(10_000)}).to_string();
    let tags = Vec::from_iter((0..500).map(|number| format!("a-longer-tag-{number:05}"))).join(",");
    let work = || info_span!("jido.composer.agent", metadata, tags).in_scope(|| (0..20).for_each(|_| tool("ok")));
    alone(&[8, 32], |bound| outage(bound, |builder| builder, 400_000, work));
}

#[test]
fn with_log_probabilities() {
    let choice = json!({"token": "a", "logprob": -0.5, "bytes": [97]});
    let token = json!({"token": "a", "logprob": -0.5, "bytes": [97], "top_logprobs": vec![choice; 5]});
    let message = json!({"role": "assistant", "content": "a".repeat(200)});
    let choices = json!([{"message": message, "logprobs": {"content": vec![token; 200]}, "finish_reason": "stop"}]);
    let response = json!({"model": "m", "choices": choices}).to_string();
    let work = || drop(info_span!("jido.composer.llm", response));
    alone(&[8, 32], |bound| outage(bound, |builder| builder, response.len(), work));
}

#[test]
fn with_events() {
    let detail = words(1000);
    let work = || info_span!("jido.composer.tool").in_scope(|| (0..100).for_each(|_| tracing::warn!(detail, "again")));
    alone(&[8, 32], |bound| outage(bound, |builder| builder, 100_000, work));
}

#[test]
fn with_idle_agents_after_large_requests() {
    let request = json!({"model": "m", "messages": [{"role": "user", "content": words(200_000)}]}).to_string();
    alone(&[8, 32], |bound| {
        let mut idle = Vec::new();
        outage(
            bound,
            |builder| builder,
            request.len(),
            || {
                let agent = info_span!("jido.composer.agent", result = Empty);
                info_span!(parent: &agent, "jido.composer.llm", request, result = "done");
                idle.push(agent);
            },
        );
    });
}

#[test]
fn with_spans_held_until_their_run_is_decided() {
    let result = words(20_000);
    alone(&[8, 32], |bound| {
        let mut undecided = Vec::new();
        outage(
            bound,
            |builder| builder.with_level(Level::WARN),
            10 * result.len(),
            || {
                let agent = info_span!("jido.composer.agent");
                agent.in_scope(|| (0..10).for_each(|_| tool(&result)));
                undecided.push(agent);
            },
        );
    });
}

#[test]
fn with_an_exporter_that_hangs() {
    #[derive(Debug)]
    struct Hangs;
    impl SpanExporter for Hangs {
        async fn export(&self, _spans: Vec<SpanData>) -> OTelSdkResult {
            std::future::pending().await
        }
    }
    let result = words(20_000);
    let configure = |builder: Builder| builder.with_exporter(Hangs);
    alone(&[8, 32], |bound| outage(bound, configure, result.len(), || tool(&result)));
}

fn healthy(receiver: &Receiver, bound: usize) -> Builder {
    common::builder(&[]).with_phoenix(receiver.url()).with_memory_limit(bound).with_timeout(Duration::from_secs(120))
}

const TOKEN: &str = " word";

fn stream(span: &Span, delta: &str, finish_reason: &str) {
    let chunk = format!(
        r#"{{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1700000000,"model":"m","system_fingerprint":"fp_1","service_tier":"default","choices":[{{"index":0,"delta":{{"content":"{delta}"}},"logprobs":null,"finish_reason":{finish_reason}}}],"usage":null,"padding":"{:60}"}}"#,
        ""
    );
    info!(name: "jido.composer.llm.chunk", parent: span, chunk);
}

/// Streams the replies side by side, checks that they arrive whole, and returns the peak while they were open.
fn stream_replies(bound: usize, replies: usize, tokens: usize) -> usize {
    let receiver = Receiver::start();
    let (guard, before) = (install(healthy(&receiver, bound)), HEAP.allocated());
    let spans = Vec::from_iter((0..replies).map(|_| info_span!("jido.composer.llm")));
    (0..tokens).for_each(|_| spans.iter().for_each(|span| stream(span, TOKEN, "null")));
    let peak = HEAP.max_allocated() - before;
    eprintln!("peak {} KiB for {replies} replies of {tokens} tokens", peak >> 10);
    spans.into_iter().for_each(|span| stream(&span, "", r#""stop""#));
    guard.flush().unwrap();
    assert_eq!((guard.stats().exported, guard.stats().shed, guard.stats().cut), (replies as u64, 0, 0));
    let reply = format!("\"{}\"", TOKEN.repeat(tokens));
    assert!(receiver.spans().iter().all(|span| format!("{span:?}").contains(&reply)));
    peak
}

#[test]
fn open_streams_hold_memory_in_proportion_to_their_replies() {
    alone(&[128], |bound| assert!(stream_replies(bound, 100, 8000) <= 5 * 100 * 8000 * TOKEN.len()));
}

#[test]
fn a_reply_of_128_000_tokens_is_whole() {
    alone(&[128], |bound| _ = stream_replies(bound, 1, 128_000));
}

#[test]
fn a_dull_run_with_a_growing_history_is_not_exported_at_error() {
    alone(&[128], |bound| {
        let receiver = Receiver::start();
        let guard = install(healthy(&receiver, bound).with_level(Level::ERROR));
        let (agent, mut messages) = (info_span!("jido.composer.agent", result = "done").entered(), Vec::new());
        for _ in 0..70 {
            let reply = json!({"role": "assistant", "content": words(1000)});
            messages.push(json!({"role": "user", "content": words(1000)}));
            let request = json!({"model": "m", "messages": messages});
            let response = json!({"model": "m", "choices": [{"message": reply, "finish_reason": "stop"}]});
            info_span!("jido.composer.llm", %request, %response);
            messages.push(reply);
        }
        drop(agent);
        guard.flush().unwrap();
        assert_eq!((guard.stats().filtered, receiver.attempts()), (71, 0));
    });
}
