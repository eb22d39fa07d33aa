//! What is past a limit is cut and marked, and odd values cost nothing.

use serde_json::json;

use crate::*;

pub(crate) fn sent(work: impl FnOnce()) -> (Vec<Span>, Stats, Vec<String>) {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    work();
    app.guard.shutdown().unwrap();
    (receiver.spans(), app.stats(), app.warnings())
}

#[test]
fn a_field_is_cut_past_32_mib_on_a_character_boundary() {
    let (spans, stats, warnings) = sent(|| tool(&"€".repeat((32 << 20) / 3 + 1)));
    assert!(text(&spans[0], "output.value") == Some(&("€".repeat((32 << 20) / 3) + "…[cut]")));
    assert_eq!((text(&spans[0], "jido.content"), stats.cut, warnings.len()), (Some("cut"), 1, 1));
}

#[test]
fn a_stream_is_cut_past_32_mib_and_keeps_its_usage_and_finish_reason() {
    let piece = "€".repeat((1 << 20) / 3);
    let (spans, stats, warnings) = sent(|| {
        let _span = info_span!("jido.composer.llm").entered();
        let chunk = json!({"choices": [{"delta": {"content": piece}}]}).to_string();
        (0..40).for_each(|_| tracing::info!(name: "jido.composer.llm.chunk", chunk));
        let chunk = json!({"choices": [{"delta": {}, "finish_reason": "length"}], "usage": {"total_tokens": 7}});
        tracing::info!(name: "jido.composer.llm.chunk", %chunk);
    });
    let reply = text(&spans[0], "llm.output_messages.0.message.content").unwrap();
    assert!((30 << 20..35 << 20).contains(&reply.len()), "{}", reply.len());
    assert_eq!(text(&spans[0], "llm.finish_reason"), Some("length"));
    assert!(text(&spans[0], "output.value").unwrap().contains(r#""total_tokens":7"#));
    assert_eq!((text(&spans[0], "jido.content"), stats.cut, warnings.len()), (Some("cut"), 1, 1));
}

#[test]
fn a_stream_of_plain_text_is_cut_past_32_mib_and_keeps_its_start() {
    let pieces: Vec<_> = (0..40).map(|at| format!("{at} {}", "€".repeat((1 << 20) / 3))).collect();
    let (spans, stats, warnings) = sent(|| {
        let _span = info_span!("jido.composer.llm").entered();
        pieces.iter().for_each(|delta| tracing::info!(name: "jido.composer.llm.chunk", delta));
    });
    let reply = text(&spans[0], "output.value").unwrap();
    assert!((30 << 20..=32 << 20).contains(&reply.len()), "{}", reply.len());
    assert!(pieces.concat().starts_with(reply));
    assert_eq!((text(&spans[0], "jido.content"), stats.cut, warnings.len()), (Some("cut"), 1, 1));
}

#[test]
fn a_span_keeps_10_000_attributes_with_those_that_matter() {
    let messages = json!(vec![json!({"role": "user", "content": "hi"}); 6000]);
    let (spans, stats, warnings) = sent(|| {
        info_span!("jido.composer.llm", model = "m", input_messages = %messages, result = "bye", session_id = "s");
    });
    let span = &spans[0];
    assert_eq!(span.attributes.len(), 10_000);
    assert!(span.dropped_attributes_count >= 2000);
    let kept = ["llm.model_name", "output.value", "session.id", "jido.content"].map(|key| text(span, key));
    assert_eq!(kept, ["m", "bye", "s", "cut"].map(Some));
    assert_eq!((stats.cut, warnings.len()), (1, 1));
}

#[test]
fn a_span_keeps_128_events_with_its_exception() {
    let (spans, stats, _) = sent(|| {
        let _tool = info_span!("jido.composer.tool", error = "gave up").entered();
        (0..200).for_each(|attempt| tracing::warn!(attempt, "retrying"));
    });
    let span = &spans[0];
    assert_eq!((span.events.len(), span.dropped_events_count, &*span.events[127].name), (128, 73, "exception"));
    assert_eq!((text(span, "jido.content"), stats.cut), (Some("cut"), 1));
}

#[test]
fn json_deeper_than_128_stays_text() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let (spans, ..) = sent(|| [128, 129, 100_000].into_iter().for_each(|depth| tool(&nested(depth))));
    let types: Vec<_> = spans.iter().map(|span| text(span, "output.mime_type").unwrap()).collect();
    assert_eq!(types, ["application/json", "text/plain", "text/plain"]);
    assert!(text(&spans[2], "output.value") == Some(&nested(100_000)));
}

#[test]
fn nul_nan_and_odd_keys_reach_the_wire_in_a_form_that_stores_take() {
    let (spans, ..) = sent(|| {
        tool("before");
        let _odd = info_span!(
            "jido.composer.llm",
            model = "a\0b",
            temperature = f64::NAN,
            cost = f64::INFINITY,
            tokens.total = f64::NAN,
            "llm.input_messages.².message.role" = "user",
            "" = 1,
            "a..b" = f64::NEG_INFINITY,
            result = r#"{"k\u0000":"v\u0000"}"#,
        )
        .entered();
        tracing::warn!(ratio = f64::NAN, "x.²" = 1, "a\0b");
        tool("after");
    });
    assert_eq!(spans.len(), 3);
    let span = &spans[2];
    assert!(!span.name.contains('\0') && !span.events[0].name.contains('\0'));
    assert!(span.attributes.iter().all(|attribute| !attribute.key.is_empty() && attribute.key.is_ascii()));
    for attribute in span.attributes.iter().chain(&span.events[0].attributes) {
        let is_sound = match attribute.value.as_ref().unwrap().value.as_ref().unwrap() {
            Value::DoubleValue(number) => number.is_finite(),
            Value::StringValue(text) => !text.contains('\0') && !text.contains(r"\u0000"),
            _ => true,
        };
        assert!(is_sound, "{attribute:?}");
    }
    serde_json::from_str::<serde_json::Value>(text(span, "metadata").unwrap()).unwrap();
}
