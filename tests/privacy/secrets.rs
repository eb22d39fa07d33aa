//! Secrets are replaced with no setting at all.
#![allow(dead_code, reason = "the fields are read through `Debug`")]

use fastrand::Rng;
use serde_json::{Value, json};
use tracing::{info_span, instrument, warn};

use crate::common::{self, only};
use crate::{REDACTED, assert_absent, assert_present, sent};

const KEY: &str = "sk-canary";

#[derive(Debug)]
struct Wrapped {
    inner: &'static str,
}

#[derive(Debug)]
struct Client {
    api_key: &'static str,
    password: Option<&'static str>,
    secret: Wrapped,
    region: &'static str,
}

const CLIENT: Client = Client { api_key: KEY, password: Some(KEY), secret: Wrapped { inner: KEY }, region: "north" };

impl Client {
    #[instrument(name = "jido.composer.tool.lookup", ret)]
    fn lookup(&self, name: &str, api_key: &str, other: &Client) -> Client {
        CLIENT
    }
}

fn output_of(result: &str) -> String {
    only(&[], || _ = info_span!("jido.composer.tool", result)).output().unwrap().to_owned()
}

#[test]
fn secrets_are_replaced_in_fields_json_and_debug_output() {
    let json = json!({"a": [{"b": {"X-Api-Key": KEY, "accessToken": [KEY, KEY], "authorization_token": KEY}}], "password": format!(",\"{KEY}")});
    let texts = [
        json.to_string(),
        format!("{json:#}"),
        format!("{json:?}"),
        format!("{json:#?}"),
        json!({"arguments": json!({"inner": format!("{json:#}")}).to_string()}).to_string(),
        json!({"error": format!("{CLIENT:#?}")}).to_string(),
        format!("{CLIENT:?}"),
        format!("{CLIENT:#?}"),
        format!("{:?}", json.to_string()),
        format!(r#"{{"client_secret": "{KEY}"#),
        format!("{{'api_key': '{KEY}'}}"),
        format!(r#"Key {{ private_key: b"{KEY}" }}"#),
        format!("GET https://example.com/?q=1&api_key={KEY}&n=2"),
        format!("Authorization: Bearer {KEY}\r\nAccept: */*"),
    ];
    for text in texts {
        let bytes = sent(common::builder(&[]), || {
            let _agent = info_span!(
                "jido.composer.agent",
                query = text,
                metadata = text,
                note = text,
                error = text,
                OPENAI_API_KEY = KEY
            )
            .entered();
            warn!(password = KEY, text, "{text}");
            let body = json!({"messages": [{"content": text}], "choices": [{"message": {"content": text}}]});
            info_span!("jido.composer.llm", request = %body, response = %body, tools = text);
            info_span!("jido.composer.retriever", documents = text);
        });
        assert_absent(&bytes, KEY);
    }
}

#[test]
fn only_the_secret_is_replaced() {
    assert_eq!(output_of(&format!("{CLIENT:?}")), format!("{CLIENT:?}").replace(KEY, REDACTED));
    assert_eq!(output_of(r#"{"secret":"a\"b","n":1}"#), r#"{"secret":"__REDACTED__","n":1}"#);
}

#[test]
fn counts_ids_schemas_and_prose_are_left_alone() {
    for text in [
        r#"{"max_tokens": 5, "token": "the", "prompt_tokens": "9", "session_id": "s1", "key": "k"}"#,
        r#"{"properties": {"password": {"type": "string"}, "api_key": {"description": "The key"}}, "required": ["password"]}"#,
        r#"["Enter your password:", 1, "the secret: ", true, "x"]"#,
        r#"{"password": null, "secret": "", "next": "x"}"#,
        "The secret: patience. Is ?password= empty?",
    ] {
        assert_eq!(output_of(text), text);
    }
    let span = only(&[], || _ = info_span!("jido.composer.llm", session_id = "s1", tokens.prompt = 9, max_tokens = 5));
    assert_eq!((span.text("session.id"), span.int("llm.token_count.prompt")), (Some("s1"), Some(9)));
    assert_eq!(span.text("llm.invocation_parameters"), Some(r#"{"max_tokens":5}"#));
}

#[test]
fn scrubbing_never_changes_the_shape_of_json() {
    let rng = &mut Rng::with_seed(3);
    let bits = ["password", "?secret", ":", "=", " ", "\"", "'", "\\", ",", "[", "}", "Some(", "é", "\n", "Bearer "];
    let mut text = || (0..rng.u8(..9)).map(|_| rng.choice(bits).unwrap()).collect::<String>();
    let capture = common::run(&[], || {
        for _ in 0..2000 {
            let result = json!([format!("password:{}", text()), 1, {"kept": "x", "api_key": text() + KEY}, text()]);
            info_span!("jido.composer.tool", result = %result);
        }
    });
    assert_eq!(capture.spans().len(), 2000);
    for span in capture.spans() {
        let json: Value = span.json("output.value").unwrap_or_else(|| panic!("{:?}", span.output()));
        assert_eq!((&json[1], &json[2]), (&json!(1), &json!({"kept": "x", "api_key": REDACTED})));
    }
}

#[test]
fn an_instrumented_method_sends_no_key_and_keeps_its_name() {
    let bytes = sent(common::builder(&[]), || _ = CLIENT.lookup("Ann", KEY, &CLIENT));
    assert_absent(&bytes, KEY);
    assert_present(&bytes, &["north"]);

    let span = only(&[], || _ = CLIENT.lookup("Ann", KEY, &CLIENT));
    let input = span.json("input.value").unwrap();
    assert_eq!((&*span.name, &input["name"], &input["self"]), ("lookup", &json!("Ann"), &Value::Null));
}

#[test]
fn a_secret_is_found_across_a_streams_chunks_and_its_span_is_counted() {
    let capture = common::run(&[], || {
        info_span!("jido.composer.tool", result = "nothing here");
        info_span!("jido.composer.tool", pin_password = 99_887_766, token = "canary1x7Qp2Lm9Rt4Vb8Nc3Zk6");
        let _llm = info_span!("jido.composer.llm").entered();
        for letter in "export DB_PASSWORD=canary77".chars() {
            let chunk = json!({"choices": [{"delta": {"content": letter}}]});
            tracing::info!(name: "jido.composer.llm.chunk", chunk = %chunk);
        }
    });
    let attributes = format!("{:?}", capture.spans().iter().map(|span| &span.attributes).collect::<Vec<_>>());
    ["canary", "99887766"].iter().for_each(|secret| assert_absent(&attributes, secret));
    assert_eq!(capture.handle().stats().scrubbed, 2);
}

#[test]
fn a_key_that_a_buffered_stream_splits_is_replaced() {
    let event = |text: &str| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": text}}]}));
    let cut_off = [event("Use sk-"), event("proj-Q7x2M9r4V8"), event("n3Z6k5T1w0Y2 now")].concat();
    for (response, outcome) in [(cut_off.clone() + "data: [DONE]\n\n", None), (cut_off, Some("unfinished"))] {
        let span = only(&[], || _ = info_span!("jido.composer.llm", response));
        assert_eq!(span.text("llm.output_messages.0.message.content"), Some("Use __REDACTED__ now"));
        assert!(!span.output().unwrap().contains("Q7x2"));
        assert_eq!(span.text("jido.outcome"), outcome);
    }
}
