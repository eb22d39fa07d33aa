//! Replays recorded agent runs to the destination that the environment names.
//!
//! `RECORDED_CASES` is a file of JSON lines, each with `run`, `request` and `response` in Anthropic's form.

use serde_json::Value;
use tracing::info_span;
use tracing_jido::SpanExt;

fn blocks<'a>(message: &'a Value, tag: &'a str) -> impl Iterator<Item = &'a Value> {
    message["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == tag)
}

fn text(message: &Value) -> Option<&str> {
    message["content"].as_str().or_else(|| blocks(message, "text").last()?["text"].as_str())
}

fn history(turn: &Value) -> &[Value] {
    turn["request"]["messages"].as_array().unwrap()
}

fn replay(turns: &[Value]) {
    let (name, query) = (turns[0]["run"].as_str(), text(&history(&turns[0])[0]));
    let agent = info_span!("jido.composer.agent", name, query, session_id = name).entered();
    for turn in turns {
        let _iteration = info_span!("jido.composer.iteration").entered();
        info_span!("jido.composer.llm", request = %turn["request"], response = %turn["response"]);
        for call in blocks(&turn["response"], "tool_use") {
            let tool = info_span!("jido.composer.tool", tool_name = call["name"].as_str(), call_id = call["id"].as_str(), arguments = %call["input"]);
            // A tool's result is known only from a later request.
            let mut results = turns.iter().flat_map(history).flat_map(|message| blocks(message, "tool_result"));
            if let Some(result) = results.find(|result| result["tool_use_id"] == call["id"]) {
                let body: Value =
                    serde_json::from_str(result["content"].as_str().unwrap_or_default()).unwrap_or_default();
                tool.record_value("result", &result["content"]).record_value("error", &body["error"]);
            }
        }
    }
    let last = &turns[turns.len() - 1]["response"];
    agent.record_value("result", &text(last).map_or(last["content"][0]["input"].clone(), Value::from));
}

#[test]
#[ignore = "needs RECORDED_CASES and a destination"]
fn recorded_runs_are_delivered() {
    let file = std::fs::read_to_string(std::env::var("RECORDED_CASES").unwrap()).unwrap();
    let turns: Vec<Value> = file.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let guard = tracing_jido::init().unwrap();
    turns.chunk_by(|a, b| a["run"] == b["run"]).for_each(replay);
    guard.shutdown().unwrap();
    assert!(guard.stats().seen > 2 * turns.len() as u64);
    assert_eq!(guard.stats().exported, guard.stats().seen);
}
