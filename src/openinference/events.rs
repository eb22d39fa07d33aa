//! A span's status and events.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Event, Status as OtelStatus};
use opentelemetry_sdk::trace::SpanEvents;

use super::metadata::attribute_of;
use crate::privacy;
use crate::record::{self, EVENT_LIMIT, Record, Status, Value};
use crate::schema::Class;

pub(super) fn write(record: &Record) -> (OtelStatus, SpanEvents) {
    let mut events = SpanEvents::default();
    let mut status = if record.status == Status::Ok { OtelStatus::Ok } else { OtelStatus::Unset };
    let Some(extras) = record.extras() else { return (status, events) };
    let hidden = record.privacy.hides_free_text(record.kind);
    let failure = extras.failure.as_ref().filter(|_| record.status == Status::Error);

    let kept = extras.events.len().min(EVENT_LIMIT - usize::from(failure.is_some()));
    events.events.extend(extras.events[..kept].iter().map(|event| ordinary(event, hidden)));
    events.dropped_count = extras.dropped_events.saturating_add((extras.events.len() - kept) as u32);

    if let Some(failure) = failure {
        let message = privacy::clean(record.failure_message()).into_owned();
        let class = failure.class.as_deref().map_or("error".into(), privacy::clean).into_owned();
        let mut attributes =
            vec![KeyValue::new("exception.type", class), KeyValue::new("exception.message", message.clone())];
        if !hidden && !extras.sources.is_empty() {
            let chain = extras
                .sources
                .iter()
                .fold(message.clone(), |chain, source| chain + "\ncaused by: " + &privacy::clean(source));
            attributes.push(KeyValue::new("exception.stacktrace", chain));
        }
        events.events.push(Event::new("exception", record.end, attributes, 0));
        status = OtelStatus::error(message);
    }
    (status, events)
}

fn ordinary(event: &record::Event, hidden: bool) -> Event {
    let mut name = event.name.to_owned();
    let mut attributes = vec![KeyValue::new("level", event.level.as_str()), KeyValue::new("target", event.target)];
    for field in event.fields.iter() {
        let is_free_text = field.role.slot.class() != Class::Structure && field.value.str().is_some();
        let value = attribute_of(if hidden && is_free_text { &Value::Hidden } else { &field.value });
        match field.name {
            "message" => name = value.to_string(),
            // An event that came through the `log` crate has its real target in a field.
            "log.target" => attributes[1].value = value,
            key if key.starts_with("log.") => {}
            key => {
                attributes.retain(|known| known.key.as_str() != key);
                attributes.push(KeyValue::new(privacy::clean(key), value));
            }
        }
    }
    Event::new(name, event.at, attributes, 0)
}
