//! Leaks and wrong statuses that users of other tools reported. The cases are in `tests/data/failing.jsonl`.

use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde_json::Value;
use tracing::info_span;
use tracing_subscriber::prelude::*;

use crate::common::{self, receiver::Receiver};
use crate::{REDACTED, assert_absent, assert_present};

/// Checks a case, and that the texts in `kept` still arrive.
fn check(id: &str, kept: &[&str]) {
    let tail: String = ('a'..='g').zip('P'..).zip('2'..).flat_map(|((a, b), c)| [a, b, c]).collect();
    let line = include_str!("../data/failing.jsonl").lines().find(|line| line.contains(id)).unwrap();
    let keys = line.split("<CANARY").skip(1).map(|rest| format!("CANARY{}", rest.replacen('>', &tail, 1)));
    let case: Value = line.split("<CANARY").take(1).map(String::from).chain(keys).collect::<String>().parse().unwrap();

    let vars = case["env"].as_object().unwrap().iter().map(|(name, value)| (&**name, value.as_str().unwrap()));
    let receiver = Receiver::start();
    let (jido, guard) = common::builder(&Vec::from_iter(vars)).with_phoenix(receiver.url()).build().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(jido), || {
        info_span!("jido.composer.llm", request = %case["request"], response = %case["response"]);
    });
    guard.shutdown().unwrap();

    let status = if case["expected"]["status"] == "OK" { StatusCode::Ok } else { StatusCode::Error };
    assert_eq!(Vec::from_iter(receiver.spans().into_iter().map(|span| span.status.unwrap().code())), [status]);
    let bytes = String::from_utf8_lossy(&receiver.requests()[0].body).into_owned();
    for text in case["absent"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()) {
        assert!(format!("{}{}", case["request"], case["response"]).contains(text), "{text} was never recorded");
        assert_absent(&bytes, text);
    }
    assert_absent(&bytes, &tail);
    assert_present(&bytes, kept);
}

#[test]
fn the_finish_reason_error_fails_a_call_that_has_no_error_body() {
    check("finish-reason-error-no-payload", &["MALFORMED_FUNCTION_CALL"]);
}

#[test]
fn a_key_in_an_errors_url_is_replaced() {
    check("gemini-key-in-error-url", &["x:generateContent?key=", REDACTED]);
}

#[test]
fn keys_and_tokens_in_a_dump_of_the_environment_are_replaced() {
    check("env-dump-api-key-auth-token", &["HOME=/home/user", "LAB_API_KEY=", REDACTED]);
}

#[test]
fn a_password_in_a_url_is_replaced() {
    check("url-userinfo-password", &["postgres://app:", "@db.example:5432/shop", REDACTED]);
}

#[test]
fn keys_in_header_lines_are_replaced() {
    check("header-line-api-key", &["POST /v1/messages", "x-api-key: ", REDACTED]);
}

#[test]
fn an_mcp_image_in_a_tool_message_is_left_out_over_the_limit() {
    check("mcp-image-in-tool-message-over-limit", &["image/png", REDACTED]);
}

#[test]
fn a_gemini_images_address_is_hidden_with_input_images() {
    check("gemini-file-uri-hidden", &["Noon."]);
}

#[test]
fn a_bedrock_images_bytes_are_hidden_with_input_images() {
    check("bedrock-image-hidden", &["What is this?", "A chart."]);
}
