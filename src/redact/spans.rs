//! The last gate: each switch's effect on attributes, as OpenInference specifies it, then the user's mask.

use opentelemetry::trace::Status;
use opentelemetry::{Array, KeyValue, StringValue, Value};
use opentelemetry_sdk::trace::SpanData;

use super::{Hide, Mask, Privacy, bodies};
use crate::schema::marks;
use crate::util::text::REDACTED;

enum Effect {
    Keep,
    Redact,
    Remove,
}

/// Applies the switches to a list of attributes.
pub(crate) fn hide(privacy: Privacy, attributes: &mut Vec<KeyValue>) {
    if privacy.hides_anything() {
        attributes.retain_mut(|attribute| keeps(privacy, attribute));
    }
}

/// Applies the switches and the image limit to one attribute; `false` removes it.
pub(crate) fn keeps(privacy: Privacy, attribute: &mut KeyValue) -> bool {
    let key = attribute.key.as_str();
    let too_long = key.ends_with(".url") && bodies::is_long_data_url(privacy, &attribute.value.as_str());
    match effect(privacy, key) {
        Effect::Remove => return false,
        Effect::Keep if !too_long => {}
        _ => attribute.value = REDACTED.into(),
    }
    true
}

fn effect(privacy: Privacy, key: &str) -> Effect {
    use Hide::*;
    let remove = |hide| if privacy.on(hide) { Effect::Remove } else { Effect::Keep };
    let redact = |hide| if privacy.on(hide) { Effect::Redact } else { Effect::Keep };
    let is_text = || [".content", ".text", ".transcript"].iter().any(|leaf| key.ends_with(leaf));
    let mut segments = key.splitn(3, '.');
    match (segments.next().unwrap_or_default(), segments.next().unwrap_or_default()) {
        ("input", "value") | ("reranker", "query") => redact(Inputs),
        ("output", "value") => redact(Outputs),
        ("input", "images") => remove(InputImages),
        ("input", _) | ("reranker", "input_documents") => remove(Inputs),
        ("output", _) | ("reranker", "output_documents") => remove(Outputs),
        ("llm", "input_messages") if privacy.on(InputMessages) => Effect::Remove,
        ("llm", "input_messages") if key.ends_with(".image.url") => remove(InputImages),
        ("llm", "input_messages") if is_text() => redact(InputText),
        ("llm", "output_messages") if is_text() && !privacy.on(OutputMessages) => redact(OutputText),
        ("llm", "output_messages" | "function_call") => remove(OutputMessages),
        ("llm", "tools") => remove(LlmTools),
        ("llm" | "embedding", "invocation_parameters") => remove(LlmInvocationParameters),
        ("llm", "prompts") => redact(Prompts),
        ("llm", "choices") => redact(Choices),
        ("embedding", "embeddings") if key.ends_with(".vector") => redact(EmbeddingsVectors),
        ("embedding", "embeddings") => redact(EmbeddingsText),
        ("retrieval", "documents") if !key.ends_with(".id") && !key.ends_with(".score") => redact(RetrievalDocuments),
        ("llm", "prompt_template") if !key.ends_with(".version") => redact(Inputs),
        ("tool", "parameters" | "json_schema") => remove(Inputs),
        ("tool", "description") | ("prompt", "url") if privacy.redact => Effect::Remove,
        _ => Effect::Keep,
    }
}

/// Passes every text of a span through the user's mask.
pub(crate) fn mask(mask: &Mask, span: &mut SpanData) {
    span.name = mask.apply(&span.name).into();
    if let Status::Error { description } = &mut span.status {
        *description = mask.apply(description).into();
    }
    let apply = |text: &mut StringValue| *text = mask.apply(text.as_str()).into();
    // Backends parse these words, and none of them is the user's.
    let is_ours = |attribute: &KeyValue| match attribute.key.as_str() {
        marks::KIND | marks::OUTCOME | marks::CONTENT => true,
        key => {
            key.ends_with("put.mime_type") && ["text/plain", "application/json"].contains(&&*attribute.value.as_str())
        }
    };
    let mut attributes: Vec<_> = span.attributes.iter_mut().filter(|attribute| !is_ours(attribute)).collect();
    for event in &mut span.events.events {
        if event.name != "exception" {
            event.name = mask.apply(&event.name).into();
        }
        attributes.extend(&mut event.attributes);
    }
    for attribute in attributes {
        match &mut attribute.value {
            Value::String(text) => apply(text),
            Value::Array(Array::String(texts)) => texts.iter_mut().for_each(apply),
            _ => {}
        }
    }
}
