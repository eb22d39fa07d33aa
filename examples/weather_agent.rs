//! A ReAct loop with parallel tools. The model is scripted, so it needs no key and no server.
//!
//! `cargo run --example weather_agent` draws the trace. With `PHOENIX_COLLECTOR_ENDPOINT` set, it also
//! goes to Phoenix.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span, instrument};
use tracing_jido::SpanExt;

#[tokio::main]
async fn main() -> Result<(), tracing_jido::Error> {
    let guard = tracing_jido::builder().with_console().init()?;
    let answer = agent("Should I pack an umbrella for Oslo or Lisbon this weekend?").await;
    guard.shutdown()?;
    println!("{answer}");
    Ok(())
}

#[instrument(name = "jido.composer.agent", fields(name = "weather", session_id = "weekend-trip"), ret)]
async fn agent(query: &str) -> String {
    let mut messages = vec![
        json!({"role": "system", "content": "You help people pack. Check the weather before you answer."}),
        json!({"role": "user", "content": query}),
    ];
    loop {
        if let Some(answer) = step(&mut messages).instrument(info_span!("jido.composer.iteration")).await {
            return answer;
        }
    }
}

/// Asks the model, and runs the tools that it calls. Returns the answer once there is one.
async fn step(messages: &mut Vec<Value>) -> Option<String> {
    let reply = ask_model(messages).await;
    messages.push(reply.clone());
    let Some(calls) = reply["tool_calls"].as_array() else { return reply["content"].as_str().map(String::from) };
    let results = calls.iter().map(|call| async move {
        let city = call["arguments"]["city"].as_str().unwrap_or_default();
        let content = match call["name"].as_str() {
            Some("get_forecast") => get_forecast(city).await,
            _ => get_alerts(city).await,
        };
        json!({"role": "tool", "tool_call_id": call["id"], "content": content})
    });
    messages.extend(join_all(results).await);
    None
}

#[instrument(name = "jido.composer.llm", skip_all, fields(model = "openai:gpt-4o", temperature = 0.2, finish_reason = Empty))]
async fn ask_model(messages: &[Value]) -> Value {
    let span = Span::current();
    span.record_value("input_messages", messages);
    sleep(Duration::from_millis(120)).await;

    let call = |id, name, city| json!({"id": id, "name": name, "arguments": {"city": city}});
    let (reply, finish_reason) = match messages.iter().filter(|message| message["role"] == "assistant").count() {
        0 => (
            json!({"role": "assistant", "tool_calls": [call("call_1", "get_forecast", "Oslo"), call("call_2", "get_forecast", "Lisbon")]}),
            "tool_calls",
        ),
        1 => (json!({"role": "assistant", "tool_calls": [call("call_3", "get_alerts", "Oslo")]}), "tool_calls"),
        _ => (
            json!({"role": "assistant", "content": "For Oslo, yes: heavy rain is due on Saturday. Lisbon will be sunny."}),
            "stop",
        ),
    };
    span.record_value("output_messages", &[&reply]);
    span.record_value("tokens", &json!({"prompt": 60 * messages.len(), "completion": 30}));
    span.record("finish_reason", finish_reason);
    reply
}

// A tool's arguments are its input, and what it returns is its output.
#[instrument(name = "jido.composer.tool.get_forecast", ret(Display))]
async fn get_forecast(city: &str) -> Value {
    sleep(Duration::from_millis(60)).await;
    if city == "Oslo" { json!({"sky": "rain", "celsius": 7}) } else { json!({"sky": "sun", "celsius": 21}) }
}

#[instrument(name = "jido.composer.tool.get_alerts", ret(Display))]
async fn get_alerts(city: &str) -> Value {
    sleep(Duration::from_millis(35)).await;
    json!([{"area": city, "warning": "heavy rain", "day": "Saturday"}])
}
