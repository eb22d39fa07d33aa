//! Log lines about spans and runtime events. They hold no payloads.

use std::collections::BTreeMap;
use std::fmt::Write;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::shown;
use crate::export::Shared;
use crate::observe::diagnostics::About;
use crate::raw::{Cause, Fields, RawSpan, Value};
use crate::redact::Mask;
use crate::run::{Reason, Summary};
use crate::schema::{Count, EventKind, Kind, Meaning};
use crate::util::text::Elapsed;

/// The most characters of a name or error.
const TEXT_LIMIT: usize = 200;

/// `page` is what goes before the trace id in a link to the trace, if the run was exported.
pub(crate) fn span(raw: &RawSpan, summary: &Summary, level: LevelFilter, page: Option<&str>, shared: &Shared) {
    let row = match summary.reason {
        Some(Reason::Failed) if raw.is_top() => Level::ERROR,
        Some(Reason::Failed) => Level::WARN,
        Some(Reason::Slow) if !raw.callsite.is_internal() => Level::WARN,
        _ if summary.is_top_agent => Level::INFO,
        Some(_) => Level::DEBUG,
        None => Level::TRACE,
    };
    let Some(log_writer) = (row <= level).then(|| shared.diagnostics.log_writer(row)).flatten() else { return };
    let mask = shared.mask.as_ref();
    let mut line = describe(raw, mask);
    if let Some(page) = page.filter(|_| summary.is_top_agent || raw.is_top()) {
        _ = write!(line, " trace={page}{}", raw.context.trace_id());
    }
    let agent_id = raw.fields.label(Meaning::AgentId).map(|id| shown(&id, TEXT_LIMIT, mask));
    let about = About {
        trace_id: Some(&raw.context.trace_id()),
        span_id: Some(&raw.context.span_id()),
        agent_id: agent_id.as_deref(),
        reason: summary.reason.map(Reason::word),
    };
    log_writer.say(&line, about);
}

fn describe(raw: &RawSpan, mask: Option<&Mask>) -> String {
    let mut line = format!("[{}]", raw.kind.word());
    let mut put = |key: &str, value: &dyn std::fmt::Display| _ = write!(line, " {key}={value}");
    if let Some(subject) = raw.subject() {
        let key = match raw.kind {
            Kind::Signal | Kind::Directive => "type",
            Kind::Cmd => "action",
            Kind::Llm => "model",
            _ => "name",
        };
        put(key, &word(&subject, mask));
    }
    if let Some(step) = raw.callsite.suffix.filter(|_| raw.kind == Kind::Strategy) {
        put("step", &step);
    }
    if let Some(count) = raw.fields.get(Meaning::DirectiveCount).and_then(Value::int) {
        put("directives", &count);
    }
    for (kind, count) in directive_types(&raw.fields.label(Meaning::DirectiveTypes).unwrap_or_default()) {
        put(&word(kind, mask), &count);
    }
    if let Some(number) = raw.number {
        put(if raw.kind == Kind::Agent { "iterations" } else { "iteration" }, &number);
    }
    if !raw.kind.is_runtime() || raw.failure().is_some() {
        put("status", &raw.status.word());
    }
    put("duration", &Elapsed(raw.duration()));
    if let Some(total) = raw.tokens.get(Count::Total) {
        put("tokens", &total);
    }
    match raw.failure() {
        Some(failure) if failure.cause == Cause::Payload => {
            failure.class.iter().for_each(|class| put("error", &word(class, mask)))
        }
        Some(_) => put("error", &word(raw.failure_message(), mask)),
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
        shared.diagnostics.later(row, line, fields.named("agent_id").map(|id| shown(&id.text(), TEXT_LIMIT, mask)));
    }
}
