//! Log lines about spans and runtime events. They hold no payloads.

use std::collections::BTreeMap;
use std::fmt::Write;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::shown;
use crate::export::Shared;
use crate::privacy::Mask;
use crate::record::{Cause, Fields, Record, Value};
use crate::run::{Reason, Summary};
use crate::schema::{Count, EventKind, Kind, Slot};
use crate::text::Elapsed;
use crate::voice::About;

/// The most characters of a name or error.
const TEXT_LIMIT: usize = 200;

/// `page` is what goes before the trace id in a link to the trace, if the run was exported.
pub(crate) fn span(record: &Record, summary: &Summary, level: LevelFilter, page: Option<&str>, shared: &Shared) {
    let row = match summary.reason {
        Some(Reason::Failed) if record.is_top() => Level::ERROR,
        Some(Reason::Failed) => Level::WARN,
        Some(Reason::Slow) if !record.site.is_internal() => Level::WARN,
        _ if summary.is_top_agent => Level::INFO,
        Some(_) => Level::DEBUG,
        None => Level::TRACE,
    };
    let Some(listener) = (row <= level).then(|| shared.voice.listener(row)).flatten() else { return };
    let mask = shared.mask.as_ref();
    let mut line = describe(record, mask);
    if let Some(page) = page.filter(|_| summary.is_top_agent || record.is_top()) {
        _ = write!(line, " trace={page}{}", record.context.trace_id());
    }
    let agent_id = record.fields.label(Slot::AgentId).map(|id| shown(&id, TEXT_LIMIT, mask));
    let about = About {
        trace_id: Some(&record.context.trace_id()),
        span_id: Some(&record.context.span_id()),
        agent_id: agent_id.as_deref(),
        reason: summary.reason.map(Reason::word),
    };
    listener.say(&line, about);
}

fn describe(record: &Record, mask: Option<&Mask>) -> String {
    let mut line = format!("[{}]", record.kind.word());
    let mut put = |key: &str, value: &dyn std::fmt::Display| _ = write!(line, " {key}={value}");
    if let Some(subject) = record.subject() {
        let key = match record.kind {
            Kind::Signal | Kind::Directive => "type",
            Kind::Cmd => "action",
            Kind::Llm => "model",
            _ => "name",
        };
        put(key, &word(&subject, mask));
    }
    if let Some(step) = record.site.suffix.filter(|_| record.kind == Kind::Strategy) {
        put("step", &step);
    }
    if let Some(count) = record.fields.get(Slot::DirectiveCount).and_then(Value::int) {
        put("directives", &count);
    }
    for (kind, count) in directive_types(&record.fields.label(Slot::DirectiveTypes).unwrap_or_default()) {
        put(&word(kind, mask), &count);
    }
    if let Some(number) = record.number {
        put(if record.kind == Kind::Agent { "iterations" } else { "iteration" }, &number);
    }
    if !record.kind.is_runtime() || record.failure().is_some() {
        put("status", &record.status.word());
    }
    put("duration", &Elapsed(record.duration()));
    if let Some(total) = record.tokens.get(Count::Total) {
        put("tokens", &total);
    }
    match record.failure() {
        Some(failure) if failure.cause == Cause::Payload => {
            failure.class.iter().for_each(|class| put("error", &word(class, mask)))
        }
        Some(_) => put("error", &word(record.failure_message(), mask)),
        None => {}
    }
    line
}

/// Quoted where it could pass for another `key=value`.
fn word(text: &str, mask: Option<&Mask>) -> String {
    let text = shown(text, TEXT_LIMIT, mask);
    if text.contains([' ', '=', '"']) { format!("\"{}\"", text.replace('"', "\\\"")) } else { text }
}

/// Reads a list of types or a map of counts, as JSON, `Debug` output or plain words.
fn directive_types(text: &str) -> impl Iterator<Item = (&str, u64)> {
    const MOST_TYPES: usize = 16;
    let mut counts = BTreeMap::<&str, u64>::new();
    let mut words =
        text.split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)).filter(|word| !word.is_empty()).peekable();
    while let Some(kind) = words.next() {
        let count = words.next_if(|word| word.parse::<u64>().is_ok()).and_then(|count| count.parse().ok());
        let total = counts.entry(kind).or_default();
        *total = total.saturating_add(count.unwrap_or(1));
    }
    counts.into_iter().take(MOST_TYPES)
}

/// Queues the line of a runtime event.
pub(crate) fn event(kind: EventKind, fields: &Fields, level: LevelFilter, shared: &Shared) {
    let (row, mut line, keys) = match kind {
        EventKind::Overflow => (Level::ERROR, "[queue] overflow".to_owned(), ["queue_size", "signal_type"]),
        _ => (Level::DEBUG, "[lifecycle]".to_owned(), ["from", "to"]),
    };
    if row <= level {
        let mask = shared.mask.as_ref();
        for key in keys {
            fields.named(key).into_iter().for_each(|value| _ = write!(line, " {key}={}", word(&value.text(), mask)));
        }
        shared.voice.later(row, line, fields.named("agent_id").map(|id| shown(&id.text(), TEXT_LIMIT, mask)));
    }
}
