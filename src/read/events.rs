//! A span's events and error.

use super::fields::scalar;
use crate::model::{Content, Event, Scalar, Status};
use crate::raw::{Clock, EVENT_LIMIT, RawEvent, RawSpan};
use crate::schema::Meaning;

/// Returns how many events were left out.
pub(super) fn read<'a>(raw: &'a RawSpan, content: &mut Content<'a>) -> u32 {
    let Some(extras) = &raw.extras else { return 0 };
    let failure = raw.failure().filter(|_| raw.status == Status::Error);
    let kept = extras.events.len().min(EVENT_LIMIT - usize::from(failure.is_some()));
    content.events.extend(extras.events[..kept].iter().map(|event| ordinary(event, raw.clock)));
    if let Some(failure) = failure {
        let (class, message) = (failure.class.as_deref().unwrap_or("error"), raw.failure_message());
        let mut attributes = vec![
            (Event::EXCEPTION_TYPE, Scalar::Text(class.into())),
            (Event::EXCEPTION_MESSAGE, Scalar::Text(message.into())),
        ];
        let causes = raw.fields.get(Meaning::Causes).filter(|causes| causes.str().is_some_and(|text| !text.is_empty()));
        attributes.extend(causes.map(|causes| (Event::EXCEPTION_CAUSES, scalar(causes))));
        content.events.push(Event { at: raw.clock.date(raw.end), name: Event::EXCEPTION.into(), attributes });
        content.error = Some(message.into());
    }
    extras.dropped_events.saturating_add((extras.events.len() - kept) as u32)
}

fn ordinary(event: &RawEvent, clock: Clock) -> Event<'_> {
    let mut name = event.name.into();
    let mut attributes =
        vec![("level", Scalar::Text(event.level.as_str().into())), ("target", Scalar::Text(event.target.into()))];
    for field in event.fields.iter() {
        match field.name {
            "message" => name = field.value.text(),
            // An event that came through the `log` crate has its real target in a field.
            "log.target" => attributes[1].1 = scalar(&field.value),
            key if key.starts_with("log.") => {}
            key => {
                attributes.retain(|(known, _)| *known != key);
                attributes.push((key, scalar(&field.value)));
            }
        }
    }
    Event { at: clock.date(event.at), name, attributes }
}
