//! Every reference case yields what the official Python OpenInference instrumentors emit for it.

mod common;

use opentelemetry::Value as Attribute;
use serde_json::Value;
use tracing::{info, info_span};
use tracing_jido::SpanExt;
use tracing_jido::testing::CapturedSpan;

const REDACTED: &str = "__REDACTED__";

#[test]
fn model_written_cases_yield_every_reference_attribute() {
    assert_eq!(check(include_str!("data/conformance.jsonl")), 52);
}

#[test]
#[ignore = "needs RECORDED_CASES, the path of a file of cases that is not in this repository"]
fn recorded_cases_yield_every_reference_attribute() {
    let path = std::env::var("RECORDED_CASES").expect("RECORDED_CASES names no file");
    assert!(check(&std::fs::read_to_string(path).unwrap()) > 0);
}

#[test]
fn a_wrong_or_missing_attribute_is_noticed() {
    let mut case: Value = serde_json::from_str(include_str!("data/conformance.jsonl").lines().next().unwrap()).unwrap();
    case["expected"]["llm.token_count.total"] = (-1).into();
    case["expected"]["llm.made_up"] = "x".into();
    assert_eq!(faults(&case).len(), 2);
}

/// Returns how many cases there were.
fn check(cases: &str) -> usize {
    let cases: Vec<Value> = cases.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let faults: Vec<_> = cases.iter().flat_map(faults).collect();
    assert!(faults.is_empty(), "{} attributes differ:\n{}", faults.len(), faults.join("\n"));
    cases.len()
}

fn faults(case: &Value) -> Vec<String> {
    let span = span_of(case);
    let mut faults = Vec::new();
    for (key, expected) in case["expected"].as_object().unwrap() {
        let key = our_key(case, key);
        let found = span.attribute(&key).map(json_of);
        if !found.as_ref().is_some_and(|found| agrees(case, &key, &parsed(expected), &parsed(found))) {
            faults.push(format!(
                "{} {key}\n  expected {expected}\n  found    {}",
                case["id"],
                found.unwrap_or_default()
            ));
        }
    }
    faults
}

fn span_of(case: &Value) -> CapturedSpan {
    let vars = case["env"].as_object().into_iter().flatten();
    let vars: Vec<_> = vars.map(|(name, value)| (name.as_str(), value.as_str().unwrap())).collect();
    common::only(&vars, || {
        let span = info_span!("jido.composer.llm", request = %case["request"]);
        span.record_value("response", &case["response"]);
        for chunk in case["chunks"].as_array().into_iter().flatten() {
            info!(name: "jido.composer.llm.chunk", parent: &span, chunk = %chunk);
        }
    })
}

/// Deliberate difference: the reference keeps index 0 for a Responses request's instructions even when there
/// are none. Our lists have no gaps.
fn our_key(case: &Value, key: &str) -> String {
    let is_shifted = case["api"] == "openai-responses" && case["request"]["instructions"].is_null();
    match key.strip_prefix("llm.input_messages.").and_then(|rest| rest.split_once('.')) {
        Some((index, leaf)) if is_shifted => format!("llm.input_messages.{}.{leaf}", index.parse::<u32>().unwrap() - 1),
        _ => key.to_owned(),
    }
}

fn agrees(case: &Value, key: &str, expected: &Value, found: &Value) -> bool {
    let hides = case["env"].as_object().is_some_and(|vars| !vars.is_empty());
    match key {
        _ if expected == found => true,
        // Deliberate difference: the reference leaves what a narrow switch hides in the whole bodies.
        "input.value" | "output.value" if hides => is_redaction_of(expected, found),
        // Deliberate difference: a streamed body is rebuilt in the shape of the unstreamed response, where the
        // reference has its own merge of the chunks. The messages read from it are compared like any others.
        "output.value" if case["chunks"].is_array() => found.is_object() && found["id"] == expected["id"],
        _ => false,
    }
}

/// Whether `found` is `whole` with parts left out or replaced by the placeholder.
fn is_redaction_of(whole: &Value, found: &Value) -> bool {
    match (whole, found) {
        (Value::Object(whole), Value::Object(found)) => {
            found.iter().all(|(key, found)| whole.get(key).is_some_and(|whole| is_redaction_of(whole, found)))
        }
        (Value::Array(whole), Value::Array(found)) => {
            whole.len() == found.len() && whole.iter().zip(found).all(|(whole, found)| is_redaction_of(whole, found))
        }
        _ => found == whole || found == REDACTED,
    }
}

fn json_of(attribute: &Attribute) -> Value {
    match attribute {
        Attribute::I64(int) => (*int).into(),
        Attribute::F64(float) => (*float).into(),
        Attribute::Bool(bool) => (*bool).into(),
        other => other.as_str().into(),
    }
}

/// JSON text is compared by its meaning, without nulls.
fn parsed(value: &Value) -> Value {
    fn without_nulls(value: Value) -> Value {
        match value {
            Value::Object(pairs) => {
                pairs.into_iter().filter(|(_, value)| !value.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
            }
            Value::Array(items) => items.into_iter().map(without_nulls).collect(),
            // Python writes a whole timestamp as a float.
            Value::Number(number) => number.as_f64().into(),
            other => other,
        }
    }
    let text = value.as_str().filter(|text| text.starts_with(['{', '[']));
    text.and_then(|text| serde_json::from_str(text).ok()).map_or_else(|| value.clone(), without_nulls)
}
