//! Text that is not the tidy JSON of a fixture.

use serde_json::json;
use tracing::info_span;

use crate::{attributes, call, common, completion, hints, inputs, outputs, tokens};

#[test]
fn text_that_is_not_json_stays_text() {
    let span = call(r#"Request { model: "a" }"#, r#"{"choices":[{"mess"#);
    assert_eq!((span.input(), span.output()), (Some(r#"Request { model: "a" }"#), Some(r#"{"choices":[{"mess"#)));
    assert_eq!((span.text("input.mime_type"), span.text("output.mime_type")), (Some("text/plain"), Some("text/plain")));

    let span = common::only(&[], || _ = info_span!("jido.composer.llm", input_messages = ?[("user", "Hi")]));
    assert_eq!(span.input(), Some(r#"[("user", "Hi")]"#));
}

#[test]
fn text_that_is_not_json_gets_one_hint_for_each_callsite() {
    let hints = hints("is not JSON", || {
        for _ in 0..3 {
            info_span!("jido.composer.llm", request = "{cut");
            info_span!("jido.composer.llm", input_messages = "Hi");
            info_span!("jido.composer.llm", request = "{}");
        }
    });
    assert_eq!(hints.len(), 2, "{hints:#?}");
    assert!(hints[0].contains("`request`") && hints[1].contains("`input_messages`"), "{hints:#?}");
}

#[test]
fn layout_line_endings_and_a_byte_order_mark_change_nothing() {
    let (request, response) = (json!({"model": "a", "messages": [{"content": "One\r\ntwo"}]}), completion("Hi"));
    let expected = attributes(&call(&request, &response));
    for lay_out in [
        |pretty: String| pretty,
        |pretty: String| pretty.replace('\n', "\r\n") + "\r\n",
        |pretty: String| format!("\u{feff}\t{pretty}"),
    ] {
        assert_eq!(attributes(&call(lay_out(format!("{request:#}")), lay_out(format!("{response:#}")))), expected);
    }
}

#[test]
fn counts_written_as_text_or_floats_are_integers() {
    let response =
        json!({"choices": [], "usage": {"prompt_tokens": "9", "completion_tokens": 2.0, "total_tokens": " 11"}});
    assert_eq!(tokens(&call("{}", response)), [Some(9), Some(2), Some(11)]);
}

#[test]
fn json_deeper_than_128_stays_text() {
    for (depth, mime) in [(128, "application/json"), (129, "text/plain"), (100_000, "text/plain")] {
        let text = "[".repeat(depth) + &"]".repeat(depth);
        let span = call(&text, &text);
        assert_eq!((span.input(), span.output()), (Some(&*text), Some(&*text)));
        assert_eq!((span.text("input.mime_type"), span.text("output.mime_type")), (Some(mime), Some(mime)));
        let tool = common::only(&[], || _ = info_span!("jido.composer.tool", result = text));
        assert_eq!(tool.text("output.mime_type"), Some(mime));
    }
}

#[test]
fn half_a_surrogate_pair_costs_one_character() {
    let span = call("{}", completion("X").to_string().replace('X', r"\ud83c\udf0a \\ud83c \ud83c"));
    assert_eq!(outputs(&span)[0], "0.content = 🌊 \\ud83c \u{fffd}");
    assert_eq!(tokens(&span)[2], Some(11));
}

#[test]
fn nul_is_replaced_raw_or_escaped() {
    let tool = |result: &str| common::only(&[], || _ = info_span!("jido.composer.tool", result));
    assert_eq!(tool("a\0b").output(), Some("a\u{fffd}b"));
    assert_eq!(tool(r#"{"a":"\u0000"}"#).json("output.value"), Some(json!({"a": "\u{fffd}"})));

    let span = call(json!({"messages": [{"role": "tool", "content": "a\0b"}]}), completion("\0"));
    assert_eq!(inputs(&span)[0], "0.content = a\u{fffd}b");
    assert!(attributes(&span).values().all(|value| !value.contains('\0') && !value.contains(r"\u0000")));
}
