//! A span's status and events.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Event, Status as OtelStatus};
use opentelemetry_sdk::trace::SpanEvents;

use super::metadata::attribute_of;
use crate::raw::{self, EVENT_LIMIT, RawSpan, Status, Value};
use crate::redact;
use crate::schema::Class;

pub(super) fn write(raw: &RawSpan) -> (OtelStatus, SpanEvents) {
    let mut events = SpanEvents::default();
    let mut status = if raw.status == Status::Ok { OtelStatus::Ok } else { OtelStatus::Unset };
    let Some(extras) = raw.extras() else { return (status, events) };
    let hidden = raw.privacy.hides_free_text(raw.kind);
    let failure = extras.failure.as_ref().filter(|_| raw.status == Status::Error);

    let kept = extras.events.len().min(EVENT_LIMIT - usize::from(failure.is_some()));
    events.events.extend(extras.events[..kept].iter().map(|event| ordinary(event, hidden)));
    events.dropped_count = extras.dropped_events.saturating_add((extras.events.len() - kept) as u32);

    if let Some(failure) = failure {
        let message = redact::clean(raw.failure_message()).into_owned();
        let class = failure.class.as_deref().map_or("error".into(), redact::clean).into_owned();
        let mut attributes =
            vec![KeyValue::new("exception.type", class), KeyValue::new("exception.message", message.clone())];
        if !hidden && !extras.sources.is_empty() {
            let chain = extras
                .sources
                .iter()
                .fold(message.clone(), |chain, source| chain + "\ncaused by: " + &redact::clean(source));
            attributes.push(KeyValue::new("exception.stacktrace", chain));
        }
        events.events.push(Event::new("exception", raw.end, attributes, 0));
        status = OtelStatus::error(message);
    }
    (status, events)
}

fn ordinary(event: &raw::RawEvent, hidden: bool) -> Event {
    let mut name = event.name.to_owned();
    let mut attributes = vec![KeyValue::new("level", event.level.as_str()), KeyValue::new("target", event.target)];
    for field in event.fields.iter() {
        let is_free_text = field.role.meaning.class() != Class::Structure && field.value.str().is_some();
        let value = attribute_of(if hidden && is_free_text { &Value::Hidden } else { &field.value });
        match field.name {
            "message" => name = value.to_string(),
            // An event that came through the `log` crate has its real target in a field.
            "log.target" => attributes[1].value = value,
            key if key.starts_with("log.") => {}
            key => {
                attributes.retain(|known| known.key.as_str() != key);
                attributes.push(KeyValue::new(redact::clean(key), value));
            }
        }
    }
    Event::new(name, event.at, attributes, 0)
}
