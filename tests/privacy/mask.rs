//! The user's mask, and what custom tracers see.

use std::error::Error;
use std::sync::{Arc, Mutex};

use opentelemetry_sdk::trace::SpanData;
use serde_json::json;
use tracing::span::Id;
use tracing::{info, info_span, warn};
use tracing_jido::Tracer;
use tracing_jido::testing::Capture;

use crate::{REDACTED, assert_absent, assert_present, common, hiding, sent};

#[test]
fn the_mask_sees_every_text_that_leaves() {
    let text = "ann@example.com";
    let bytes = sent(common::builder(&[]).with_mask(|text| text.replace("ann@example.com", "<email>")), || {
        let _agent = info_span!(
            "jido.composer.agent",
            name = text,
            query = text,
            user_id = text,
            tags = text,
            note = text,
            error = text
        )
        .entered();
        warn!(jido.detail = text, input.mime_type = text, "{text}");
        let _llm =
            info_span!("jido.composer.llm", request = %json!({"model": text, "messages": [text], "tools": [text]}))
                .entered();
        text.split_inclusive('@').for_each(|delta| info!(name: "jido.composer.llm.chunk", delta));
    });
    assert_absent(&bytes, "example.com");
    assert_present(&bytes, &["<email>"]);
}

#[test]
fn a_mask_that_panics_hides_the_text_and_keeps_the_span() {
    let mask = |text: &str| if text.contains("canary") { panic!("in the mask") } else { text.to_uppercase() };
    let capture = Capture::with(common::builder(&[]).with_mask(mask)).unwrap();
    capture.run(|| _ = info_span!("jido.composer.tool", arguments = "canary", result = "fine"));
    let span = capture.span("TOOL");
    assert_eq!((span.input(), span.output()), (Some(REDACTED), Some("FINE")));
    assert_eq!(span.text("output.mime_type"), Some("text/plain"));
}

#[derive(Clone, Default)]
struct Spy(Arc<Mutex<String>>);

impl Tracer for Spy {
    fn span_start(&self, id: &Id, span: &SpanData) -> Result<(), Box<dyn Error + Send + Sync>> {
        self.span_stop(id, span)
    }

    fn span_stop(&self, _: &Id, span: &SpanData) -> Result<(), Box<dyn Error + Send + Sync>> {
        self.0.lock().unwrap().push_str(&format!("{span:?}"));
        Ok(())
    }
}

#[test]
fn a_tracer_sees_only_what_privacy_allows() {
    let spy = Spy::default();
    let builder =
        hiding("INPUT_TEXT").with_mask(|text| text.replace("canary-masked", "<masked>")).with_tracer(spy.clone());
    sent(builder, || {
        let request = json!({"messages": [{"role": "user", "content": "canary-hidden"}]});
        let response = json!({"instructions": "canary-echoed", "output": [{"role": "assistant", "content": "shown"}]});
        info_span!("jido.composer.llm", request = %request, response = %response, error = "canary-quoted");
        info_span!("jido.composer.tool", api_key = "canary-secret", result = "canary-masked");
    });
    let seen = spy.0.lock().unwrap();
    assert_absent(&seen, "canary");
    assert_present(&seen, &["shown", "<masked>"]);
}

#[test]
fn the_mask_sees_each_decoded_string_and_the_whole_body() {
    let mask = |text: &str| text.replace("Søren \"Ås\"", "<name>").replace(r#""seat":12"#, r#""seat":0"#);
    let escaped = r#"S\u00f8ren \"\u00c5s\""#;
    let nested = json!(format!(r#"{{"who":"{escaped}"}}"#));
    let response = format!(
        r#"{{"seat":12,"{escaped}":1,"choices":[{{"message":{{"content":"{escaped}","tool_calls":[{{"arguments":{nested}}}]}}}}]}}"#
    );
    let bytes = sent(common::builder(&[]).with_mask(mask), || _ = info_span!("jido.composer.llm", response));
    ["øren", "f8ren", ":12"].iter().for_each(|text| assert_absent(&bytes, text));
    assert_present(&bytes, &[r#""content":"<name>""#, r#""seat":0"#]);
}
