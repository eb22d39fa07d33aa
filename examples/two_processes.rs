//! A tool starts a child process, whose agent hangs under that tool in the same trace and session.
//!
//! ```sh
//! PHOENIX_COLLECTOR_ENDPOINT=http://localhost:6006 cargo run --example two_processes
//! ```

use std::process::{Command, Stdio};

use tracing::{info_span, instrument};
use tracing_jido::TraceContext;
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (jido, guard) = tracing_jido::builder().with_console().build()?;
    tracing_subscriber::registry().with(jido).init();
    match std::env::args().nth(1) {
        Some(topic) => print!("{}", researcher(&topic)),
        None => println!("{}", planner("Plan a day in Bergen")?),
    }
    Ok(guard.shutdown()?)
}

#[instrument(name = "jido.composer.agent", fields(name = "planner", session_id = "trip-1"), ret, err)]
fn planner(query: &str) -> std::io::Result<String> {
    Ok(format!("Start with this: {}", delegate("Bergen")?))
}

#[instrument(name = "jido.composer.tool.delegate", ret, err)]
fn delegate(topic: &str) -> std::io::Result<String> {
    // The same pairs would go on an HTTP request as its headers.
    let context = TraceContext::current().unwrap_or_else(TraceContext::root).with_causation_id("task-1");
    let child = Command::new(std::env::current_exe()?)
        .arg(topic)
        .envs(context.to_headers())
        .stderr(Stdio::inherit())
        .output()?;
    Ok(String::from_utf8_lossy(&child.stdout).into_owned())
}

fn researcher(topic: &str) -> String {
    let from = TraceContext::from_headers(std::env::vars()).unwrap_or_else(TraceContext::root);
    let answer = format!("the funicular above {topic}");
    let _agent = info_span!(
        "jido.composer.agent",
        name = "researcher",
        query = topic,
        result = answer,
        traceparent = from.traceparent(),
        tracestate = from.tracestate(),
        causation_id = from.causation_id(),
        session_id = from.session_id(),
    )
    .entered();
    info_span!("jido.composer.tool.search", topic, result = answer);
    answer
}
