//! What is not hidden arrives as it was recorded.

use serde_json::json;
use tracing::info_span;

use crate::common::only;

fn output_of(result: &str) -> String {
    only(&[], || _ = info_span!("jido.composer.tool", result)).output().unwrap().to_owned()
}

#[test]
fn numbers_keep_their_digits() {
    let numbers = "[12345678901234567.89,1.10,1E+400,-0,123456789012345678901234567890]";
    assert_eq!(output_of(&numbers.replace(',', ",\n  ")), numbers);
    let call = format!(r#"{{"content":[{{"type":"tool_use","name":"pay","input":{numbers}}}],"extra":"x"}}"#);
    let span = only(&[("OPENINFERENCE_HIDE_OUTPUT_TEXT", "1")], || {
        info_span!("jido.composer.llm", response = call, metadata = format!(r#"{{"n":{numbers}}}"#));
    });
    for key in ["output.value", "metadata", "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments"] {
        assert!(span.text(key).unwrap().contains(numbers), "{key}");
    }
}

#[test]
fn only_an_escape_that_parsers_or_stores_refuse_is_replaced() {
    for text in [r#"{"path":"C:\\u0000\\\\u0000\\ud83d"}"#, r#"[section] nul = "\u0000""#, r"print('\u0000 \ud83d')"] {
        assert_eq!(output_of(text), text);
    }
    let mended = output_of(r#"{"a":"\ud83d","b":"\\\u0000","c":"\ud83c\udf0a\udf0a"}"#);
    let parsed: serde_json::Value = serde_json::from_str(&mended).unwrap();
    assert_eq!(parsed, json!({"a": "\u{fffd}", "b": "\\\u{fffd}", "c": "🌊\u{fffd}"}));
}

#[test]
fn a_message_that_is_broken_json_is_not_marked_as_json() {
    let messages = json!([{"role": "user", "content": r#"{"cut":"\ud83d"}"#}]);
    let span = only(&[], || _ = info_span!("jido.composer.llm", input_messages = %messages));
    assert!(span.text("input.mime_type") == Some("text/plain") || span.json("input.value").is_some());
}

#[test]
fn an_error_body_has_no_parameters_to_hide() {
    let response = r#"{"object":"error","message":"No log probabilities here","type":"invalid_request"}"#;
    let span = only(&[("OPENINFERENCE_HIDE_LLM_INVOCATION_PARAMETERS", "1")], || {
        _ = info_span!("jido.composer.llm", response)
    });
    assert_eq!(span.output(), Some(response));
}

#[test]
fn a_rerankers_documents_are_never_taken_for_its_query() {
    let span = only(&[], || _ = info_span!("jido.composer.reranker", documents = "one page"));
    assert_eq!(span.text("reranker.query"), None);
    assert_eq!(span.text("reranker.input_documents.0.document.content"), Some("one page"));
}
