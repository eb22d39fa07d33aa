//! Writes a span as the SDK's `SpanData`, for users' exporters, tracers and the host's layer.

use std::hash::BuildHasher;
use std::sync::{LazyLock, OnceLock};

use opentelemetry::trace::{Event, Link, Status as OtelStatus};
use opentelemetry::{Array, InstrumentationScope, Key, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use rustc_hash::FxBuildHasher;

use crate::conventions::{self, Audience, Conventions, Sink};
use crate::model::{Scalar, Status};
use crate::redact::Redacted;

pub(super) static SCOPE: LazyLock<InstrumentationScope> = LazyLock::new(|| {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME")).with_version(env!("CARGO_PKG_VERSION")).build()
});

/// The commonest values, which need no allocation.
const COMMON: [&str; 8] = ["application/json", "text/plain", "user", "assistant", "TOOL", "LLM", "CHAIN", "AGENT"];

impl Sink for Vec<KeyValue> {
    fn attribute(&mut self, prefix: &str, key: &'static str, value: &Scalar<'_>) {
        let value = match value {
            Scalar::Text(text) => match COMMON.into_iter().find(|common| common == text) {
                Some(common) => common.into(),
                None => String::from(&**text).into(),
            },
            Scalar::Int(int) => (*int).into(),
            Scalar::Float(float) => (*float).into(),
            Scalar::Bool(bool) => (*bool).into(),
            Scalar::Texts(texts) => Value::Array(Array::String(texts.iter().map(|of| of.to_string().into()).collect())),
            Scalar::Floats(floats) => Value::Array(Array::F64(floats.clone())),
        };
        self.push(KeyValue::new(joined(prefix, key), value));
    }
}

/// The keys of lists are the same in span after span, so the first to reach each slot is allocated only once.
fn joined(prefix: &str, key: &'static str) -> Key {
    static SLOTS: [OnceLock<String>; 2048] = [const { OnceLock::new() }; _];
    if prefix.is_empty() {
        return key.into();
    }
    let whole = || [prefix, key].concat();
    let known = SLOTS[FxBuildHasher.hash_one((prefix, key)) as usize % SLOTS.len()].get_or_init(whole);
    if known.strip_prefix(prefix) == Some(key) { known.as_str().into() } else { whole().into() }
}

/// `room` is how many attributes the destination is sure to keep.
pub(crate) fn of(span: &Redacted<'_>, room: usize, conventions: Conventions) -> SpanData {
    let audience = Audience { room, ..Audience::of(conventions) };
    let (mut attributes, mut events, mut links) =
        (Vec::with_capacity(if span.kind.is_call() { 32 } else { 8 }), SpanEvents::default(), SpanLinks::default());
    let dropped_attributes_count = conventions::write(span, audience, &mut attributes);
    for event in span.content.events.iter().chain(&audience.more_events(span)) {
        let mut attributes = Vec::new();
        event.attributes.iter().for_each(|(key, value)| attributes.attribute("", key, value));
        events.events.push(Event::new(event.name.to_string(), event.at, attributes, 0));
    }
    events.dropped_count = span.dropped_events;
    links.links.extend(span.links.iter().cloned().map(Link::with_context));
    let (parent_span_id, parent_span_is_remote) = span.parent.id();
    SpanData {
        span_context: span.context.clone(),
        parent_span_id,
        parent_span_is_remote,
        span_kind: conventions.span_kind(span.kind),
        name: audience.name(span).into_owned().into(),
        start_time: span.start,
        end_time: span.end,
        attributes,
        dropped_attributes_count,
        events,
        links,
        status: match &span.content.error {
            Some(message) => OtelStatus::error(message.to_string()),
            None if span.status == Status::Ok => OtelStatus::Ok,
            None => OtelStatus::Unset,
        },
        instrumentation_scope: SCOPE.clone(),
    }
}

/// The memory that it holds.
pub(super) fn bytes(span: &SpanData) -> usize {
    let value = |value: &Value| match value {
        Value::String(text) => text.as_str().len(),
        Value::Array(Array::F64(floats)) => size_of_val(&floats[..]),
        Value::Array(Array::String(texts)) => texts.iter().map(|text| size_of_val(text) + text.as_str().len()).sum(),
        _ => 0,
    };
    let list = |all: &Vec<KeyValue>| {
        all.capacity() * size_of::<KeyValue>()
            + all.iter().map(|of| of.key.as_str().len() + value(&of.value)).sum::<usize>()
    };
    let events = span.events.iter().map(|event| size_of_val(event) + event.name.len() + list(&event.attributes));
    let error = if let OtelStatus::Error { description } = &span.status { description.len() } else { 0 };
    size_of::<SpanData>()
        + span.name.len()
        + error
        + list(&span.attributes)
        + events.sum::<usize>()
        + size_of_val(&span.links[..])
}
