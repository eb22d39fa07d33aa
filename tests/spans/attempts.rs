//! A retry on the same span.

use futures_util::{FutureExt, StreamExt, stream};
use opentelemetry::trace::Status;
use serde_json::{Value, json};
use tracing::{Span, field::Empty, info_span};
use tracing_jido::SpanExt;
use tracing_jido::testing::CapturedSpan;

use crate::common::only;
use crate::failures::detail;

fn call(work: impl FnOnce(&Span)) -> CapturedSpan {
    only(&[], || work(&info_span!("jido.composer.llm", status = Empty, response = Empty)))
}

fn reply(text: &str, tokens: u8) -> Value {
    json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": {"prompt_tokens": tokens}})
}

fn stream(span: &Span, items: Vec<Result<Value, &str>>) {
    span.record_try_stream(stream::iter(items)).count().now_or_never();
}

fn said(span: &CapturedSpan) -> Option<&str> {
    span.text("llm.output_messages.0.message.content")
}

#[test]
fn the_last_attempt_decides_and_each_earlier_one_is_an_event() {
    let span = only(&[], || {
        let span = info_span!("jido.composer.tool");
        [Err("reset"), Err("busy"), Ok(7)].iter().for_each(|result| _ = span.record_result(result));
    });
    assert_eq!((&span.status, span.output()), (&Status::Ok, Some("7")));
    assert_eq!([0, 1].map(|event| detail(&span, event, "exception.message").unwrap()), ["reset", "busy"]);

    let span = only(&[], || {
        _ = info_span!("jido.composer.tool").record_result(&Ok::<_, u8>(7)).record_result(&Err::<u8, _>("no"))
    });
    assert_eq!((span.error(), span.output()), (Some("no"), None));
}

#[test]
fn a_second_stream_replaces_the_first_and_the_tokens_of_both_count() {
    let begun = json!({"choices": [{"delta": {"content": "Hel"}}], "usage": {"prompt_tokens": 5}});
    let span = call(|span| {
        stream(span, vec![Ok(begun), Err("reset")]);
        stream(span, vec![Ok(reply("Hello", 6))]);
    });
    assert_eq!((&span.status, said(&span), span.int("llm.token_count.total")), (&Status::Ok, Some("Hello"), Some(11)));
    assert_eq!(detail(&span, 0, "exception.message").unwrap(), "reset");
}

#[test]
fn another_status_code_starts_an_attempt_whether_the_body_comes_before_or_after() {
    let turns = [(429, json!({"error": {"message": "Slow down"}}).to_string()), (200, reply("Hi", 6).to_string())];
    for span in [
        call(|span| turns.iter().for_each(|(code, body)| _ = span.record("status", code).record("response", body))),
        call(|span| turns.iter().for_each(|(code, body)| _ = span.record("response", body).record("status", code))),
    ] {
        assert_eq!((&span.status, said(&span), span.events.len()), (&Status::Ok, Some("Hi"), 1));
        assert_eq!(detail(&span, 0, "exception.type").unwrap(), "429");
    }
}

#[test]
fn a_stream_after_a_failure_to_connect_is_another_attempt() {
    let span = call(|span| stream(span.record_result(&Err::<(), _>("refused")), vec![Ok(reply("Hi", 6))]));
    assert_eq!((&span.status, span.events.len()), (&Status::Ok, 1));
}

#[test]
fn the_steps_of_one_attempt_stay_together() {
    let span = call(|span| {
        stream(span.record("status", 200), vec![Ok(reply("Hi", 6))]);
        span.record_result(&Ok::<_, u8>("Hi"));
    });
    assert_eq!((&span.status, span.events.len(), span.int("llm.token_count.total")), (&Status::Ok, 0, Some(6)));
    let span = call(|span| _ = span.record("status", 500).record_result(&Ok::<_, u8>(reply("Hi", 6))));
    assert!(span.error().is_some());
}

#[test]
fn an_earlier_error_is_hidden_like_any_other_and_endless_retries_are_cut() {
    let span = only(&[("OPENINFERENCE_HIDE_INPUTS", "1")], || {
        let span = info_span!("jido.composer.tool");
        (0..500).for_each(|_| _ = span.record_result(&Err::<(), _>("canary")));
        span.record_result(&Ok::<_, u8>(1));
    });
    assert_eq!((&span.status, span.events.len(), span.text("jido.content")), (&Status::Ok, 128, Some("cut")));
    assert!(!format!("{span:?}").contains("canary"));
}

#[test]
fn the_reply_of_an_earlier_attempt_that_succeeded_is_in_its_event_unless_anything_is_hidden() {
    let work = || {
        let span = info_span!("jido.composer.llm");
        span.record_result(&Ok::<_, u8>(reply("canary", 1))).record_result(&Err::<u8, _>("not a date"));
    };
    assert!(detail(&only(&[], work), 0, "output").unwrap().contains("canary"));
    assert!(!format!("{:?}", only(&[("OPENINFERENCE_HIDE_OUTPUT_TEXT", "1")], work)).contains("canary"));
}
