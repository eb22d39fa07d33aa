//! A workflow is an agent with one tool span for each node. This one runs on its own, and then as an
//! orchestrator's tool, where a node fails and the orchestrator recovers.

use std::num::ParseFloatError;

use serde_json::json;
use tracing::field::Empty;
use tracing::{info, info_span, instrument};
use tracing_jido::SpanExt;

fn main() -> Result<(), tracing_jido::Error> {
    let guard = tracing_jido::builder().with_console().init()?;
    _ = etl("orders.csv");
    orchestrator("Load yesterday's refunds");
    guard.shutdown()
}

fn etl(source: &str) -> Result<usize, ParseFloatError> {
    let agent = info_span!("jido.composer.agent", name = "etl", input = source).entered();
    let loaded = transform(&extract(source)).map(|amounts| load(&amounts));
    agent.record_result(&loaded);
    loaded
}

#[instrument(name = "jido.composer.tool.extract", ret)]
fn extract(source: &str) -> Vec<&'static str> {
    if source == "orders.csv" { vec!["19.90", "5.00"] } else { vec!["12.50", "n/a"] }
}

#[instrument(name = "jido.composer.tool.transform", ret)]
fn transform(rows: &[&str]) -> Result<Vec<f64>, ParseFloatError> {
    rows.iter().map(|row| row.parse()).collect()
}

#[instrument(name = "jido.composer.tool.load", ret)]
fn load(amounts: &[f64]) -> usize {
    amounts.len()
}

fn orchestrator(task: &str) {
    let _agent = info_span!("jido.composer.agent", name = "data_assistant", query = task).entered();
    let mut messages = vec![json!({"role": "user", "content": task})];
    let arguments = json!({"source": "refunds.csv"});

    info_span!("jido.composer.iteration").in_scope(|| {
        model(
            &mut messages,
            json!({"role": "assistant", "tool_calls": [{"id": "call_1", "name": "run_etl", "arguments": arguments}]}),
        );
        let tool = info_span!("jido.composer.tool", tool_name = "run_etl", call_id = "call_1", arguments = %arguments);
        let result = tool.in_scope(|| etl("refunds.csv"));
        tool.record_result(&result);
        messages.push(json!({"role": "tool", "tool_call_id": "call_1", "content": format!("{result:?}")}));
    });

    let answer = "One row of refunds.csv is not a number, so nothing was loaded.";
    info_span!("jido.composer.iteration")
        .in_scope(|| model(&mut messages, json!({"role": "assistant", "content": answer})));
    // Sets a field that the agent did not declare.
    info!(name: "jido.record", result = answer);
}

/// Stands in for a model that gives this reply.
fn model(messages: &mut Vec<serde_json::Value>, reply: serde_json::Value) {
    let span = info_span!(
        "jido.composer.llm",
        model = "anthropic:claude-sonnet-4-5",
        input_messages = %json!(messages),
        output_messages = Empty,
        tokens.prompt = 90 * messages.len(),
        tokens.completion = 25,
    );
    span.record("output_messages", json!([reply]).to_string());
    messages.push(reply);
}
