//! Chunks, plain deltas and the adapters.

use futures_util::{FutureExt, StreamExt, stream};
use opentelemetry::trace::Status;
use serde_json::{Value, json};
use tracing::{info, info_span};
use tracing_jido::SpanExt;

use crate::{FIRST_TOKEN, common, hints, outputs, send, streamed, tokens};

fn delta(delta: Value) -> Value {
    json!({"model": "m", "choices": [{"index": 0, "delta": delta}]})
}

/// Each stream opens, says "Hi" and " there" at indices 2 and 3, and ends with 9 and 2 tokens.
fn chat() -> Vec<Value> {
    vec![
        json!({"id": "", "model": "", "choices": [], "prompt_filter_results": []}),
        delta(json!({"role": "assistant", "content": ""})),
        delta(json!({"content": "Hi"})),
        delta(json!({"content": " there"})),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}),
    ]
}

fn responses() -> Vec<Value> {
    let text = |n: u8, text| json!({"type": "response.output_text.delta", "sequence_number": n, "output_index": 0, "delta": text});
    let message =
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi there"}]});
    let usage = json!({"input_tokens": 9, "output_tokens": 2});
    vec![
        json!({"type": "response.created", "response": {"model": "m", "status": "in_progress", "output": []}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "role": "assistant"}}),
        text(2, "Hi"),
        text(3, " there"),
        json!({"type": "response.completed", "response": {"model": "m", "output": [message], "usage": usage}}),
    ]
}

fn anthropic() -> Vec<Value> {
    let text = |text| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}});
    vec![
        json!({"type": "message_start", "message": {"model": "m", "content": [], "usage": {"input_tokens": 9}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        text("Hi"),
        text(" there"),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}),
        json!({"type": "message_stop"}),
    ]
}

pub(crate) fn all() -> [Vec<Value>; 3] {
    [chat(), responses(), anthropic()]
}

#[track_caller]
fn assert_whole(span: &tracing_jido::testing::CapturedSpan) {
    assert!(outputs(span)[0].ends_with("= Hi there"), "{:#?}", outputs(span));
    assert_eq!((&*span.name, &span.status, tokens(span)), ("m", &Status::Ok, [Some(9), Some(2), Some(11)]));
    assert!(span.attribute(FIRST_TOKEN).is_some());
}

#[test]
fn a_stream_gives_messages_tokens_and_the_time_to_its_first_token() {
    all().iter().for_each(|chunks| assert_whole(&streamed(chunks)));
}

#[test]
fn opening_chunks_are_no_token() {
    for chunks in all() {
        assert_eq!(streamed(&chunks[..2]).attribute(FIRST_TOKEN), None);
    }
}

#[test]
fn an_abandoned_stream_keeps_what_arrived_and_is_unfinished() {
    for chunks in all() {
        let span = streamed(&chunks[..3]);
        assert!(outputs(&span)[0].ends_with("= Hi"), "{:#?}", outputs(&span));
        assert_eq!((&span.status, span.text("jido.outcome")), (&Status::Unset, Some("unfinished")));
    }
}

#[test]
fn a_stream_without_its_opening_chunks_still_has_its_text() {
    for chunks in all() {
        let span = streamed(&chunks[2..]);
        assert!(outputs(&span)[0].ends_with("= Hi there"), "{:#?}", outputs(&span));
        assert_eq!(span.status, Status::Ok);
    }
}

#[test]
fn repeated_chunks_and_done_do_no_harm() {
    for chunks in all() {
        let is_word = |at: usize, chunk: &Value| (2..4).contains(&at) && chunk["sequence_number"].is_null();
        let doubled = chunks
            .iter()
            .enumerate()
            .flat_map(|(at, chunk)| vec![chunk.to_string(); 2 - usize::from(is_word(at, chunk))]);
        assert_whole(&streamed(&doubled.chain(["[DONE]".into(), "[DONE]".into()]).collect::<Vec<_>>()));
    }
}

#[test]
fn the_same_word_twice_is_speech_unless_its_padding_is_the_same_too() {
    let mut chunk = json!({"choices": [{"delta": {"content": "ha"}, "finish_reason": ""}]});
    assert_eq!(outputs(&streamed(&[&chunk, &chunk]))[0], "0.content = haha");
    chunk["obfuscation"] = "Zx81q".into();
    assert_eq!(outputs(&streamed(&[&chunk, &chunk]))[0], "0.content = ha");
}

#[test]
fn calls_are_told_apart_without_indices_and_joined_when_every_delta_has_the_id() {
    let call = |id, name: Option<&str>, text| {
        delta(json!({"tool_calls": [{"id": id, "function": {"name": name, "arguments": text}}]}))
    };
    let span =
        streamed(&[call("a", Some("f"), "["), call("a", None, "1"), call("a", None, "1"), call("b", Some("g"), "{}")]);
    let arguments: Vec<_> = outputs(&span).into_iter().filter(|line| line.contains("arguments")).collect();
    assert_eq!(arguments, ["0.tool_calls.0.function.arguments = [11", "0.tool_calls.1.function.arguments = {}"]);
}

#[test]
fn thinking_parts_followed_by_plain_text_both_stay() {
    let thought =
        |text| delta(json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}));
    let lines = outputs(&streamed(&[
        thought("H"),
        thought("m"),
        delta(json!({"content": "O"})),
        delta(json!({"content": "K"})),
    ]));
    assert_eq!([&lines[0], &lines[2]], ["0.contents.0.text = Hm", "0.contents.1.text = OK"]);
}

#[test]
fn whole_server_sent_events_are_read_as_their_data() {
    for chunks in all() {
        let events: Vec<_> =
            chunks.iter().map(|chunk| format!(": alive\r\nevent: x\r\ndata: {chunk}\r\n\r\n")).collect();
        assert_whole(&streamed(&events));
        assert_whole(&streamed(&[events.concat()]));
        assert_whole(&streamed(&events.iter().flat_map(|event| event.lines()).collect::<Vec<_>>()));
    }
}

#[test]
fn an_error_in_mid_stream_fails_the_span_and_keeps_the_text() {
    let errors = [
        json!({"error": {"message": "Overloaded"}}),
        json!({"type": "error", "code": "server_error", "message": "Overloaded"}),
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    ];
    for (chunks, error) in all().into_iter().zip(errors) {
        let span = streamed(&[&chunks[..3], &[error]].concat());
        assert_eq!(span.error(), Some("Overloaded"));
        assert!(outputs(&span)[0].ends_with("= Hi"));
    }
}

#[test]
fn plain_deltas_are_the_reply_and_end_with_an_outcome() {
    let spoken = |end: fn()| {
        common::only(&[], || {
            let _span = info_span!("jido.composer.llm").entered();
            ["[", "DONE]", " ", "{}"].into_iter().for_each(|delta| info!(name: "jido.composer.llm.chunk", delta));
            end();
        })
    };
    let span = spoken(|| info!(name: "jido.record", finish_reason = "stop"));
    assert_eq!((span.output(), &span.status), (Some("[DONE] {}"), &Status::Ok));
    assert!(span.attribute(FIRST_TOKEN).is_some());
    assert_eq!(spoken(|| ()).text("jido.outcome"), Some("unfinished"));

    let span = spoken(|| send(&tracing::Span::current(), &chat()[5..]));
    assert_eq!((&*outputs(&span)[0], tokens(&span)[2]), ("0.content = [DONE] {}", Some(11)));
}

#[test]
fn chunks_that_are_not_json_are_kept_as_text_with_one_hint() {
    assert_eq!(streamed(&["Chunk(1)", "Chunk(2)"]).output(), Some("Chunk(1)Chunk(2)"));
    let twice = || (0..2).for_each(|_| send(&info_span!("jido.composer.llm"), &["Chunk(1)"]));
    assert_eq!(hints("`chunk`", twice).len(), 1);
}

#[test]
fn a_chunk_outside_a_model_call_gets_one_hint() {
    let hints = hints("is outside", || {
        send(&tracing::Span::none(), &chat());
        send(&info_span!("jido.composer.tool"), &chat());
    });
    assert_eq!(hints.len(), 1, "{hints:#?}");
}

#[test]
fn the_adapter_records_chunks_and_yields_them_unchanged() {
    for chunks in all() {
        assert_whole(&common::only(&[], || {
            let recorded = info_span!("jido.composer.llm").record_stream(stream::iter(chunks.clone()));
            assert_eq!(recorded.collect::<Vec<_>>().now_or_never().unwrap(), chunks);
        }));
        assert_whole(&common::only(&[], || {
            let texts = stream::iter(&chunks).map(|chunk| Ok::<_, String>(chunk.to_string()));
            info_span!("jido.composer.llm").record_try_stream(texts).count().now_or_never();
        }));
    }
}

#[test]
fn the_adapter_takes_plain_text_to_its_end() {
    let words = ["data:", " x", ": y", "\n", "[1]", "id: 3"];
    let span = common::only(&[], || {
        _ = info_span!("jido.composer.llm").record_stream(stream::iter(words)).count().now_or_never()
    });
    assert_eq!((span.output(), &span.status), (Some(&*words.concat()), &Status::Ok));
}

#[test]
fn an_adapter_that_is_dropped_or_runs_dry_early_is_unfinished() {
    for (given, taken) in [(6, 0), (6, 3), (3, 9)] {
        let span = common::only(&[], || {
            let recorded = info_span!("jido.composer.llm").record_stream(stream::iter(chat()).take(given));
            recorded.take(taken).count().now_or_never();
        });
        assert_eq!(span.text("jido.outcome"), Some("unfinished"), "{given} {taken}");
    }
}

#[test]
fn an_error_item_fails_the_span() {
    let span = common::only(&[], || {
        let items = stream::iter([Ok("Hi"), Err("reset")]);
        info_span!("jido.composer.llm").record_try_stream(items).count().now_or_never();
    });
    assert_eq!((span.output(), span.error()), (Some("Hi"), Some("reset")));
}

#[test]
fn a_stream_of_plain_text_keeps_the_word_that_ends_other_streams_in_its_place() {
    for words in [&["Hi", "[DONE]", " ", "b"][..], &["[DONE]", " ", "b"]] {
        let capture = crate::common::run(&[], || {
            let stream = info_span!("jido.composer.llm", model = "m").record_stream(futures_util::stream::iter(words));
            futures_executor::block_on_stream(stream).count();
        });
        assert_eq!(capture.span("m").output(), Some(&*words.concat()));
    }
}
