//! Log lines about spans and runtime events. They hold no payloads.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::diagnostics::Line;
use crate::export::Shared;
use crate::raw::{Fields, RawSpan, Value};
use crate::redact::Redactor;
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
        _ if raw.is_top() && summary.gave_up == Some(true) => Level::ERROR,
        _ if raw.is_top() && summary.gave_up.is_some() => Level::WARN,
        Some(Reason::Slow) if !raw.callsite.is_internal() => Level::WARN,
        _ if summary.over_budget.is_some() && (summary.is_top_agent || raw.is_top()) => Level::WARN,
        _ if summary.is_top_agent => Level::INFO,
        Some(_) => Level::DEBUG,
        None => Level::TRACE,
    };
    let Some(mut line) = (row <= level).then(|| shared.diagnostics.line(row)).flatten() else { return };
    line.message = describe(raw, summary, &shared.redactor);
    if let Some(page) = page.filter(|_| summary.is_top_agent || raw.is_top()) {
        _ = write!(line.message, " trace={page}{}", raw.context.trace_id());
    }
    write_about(raw, summary.reason, line, shared);
}

/// `limit` is the time that the span has been open for more than.
pub(crate) fn still_running(raw: &RawSpan, limit: Duration, level: LevelFilter, shared: &Shared) {
    // A signal that waits for a model is a hundred times over its threshold, and nothing is wrong.
    let row = if raw.callsite.is_internal() { Level::DEBUG } else { Level::WARN };
    let Some(mut line) = (row <= level).then(|| shared.diagnostics.line(row)).flatten() else { return };
    line.message = format!("{} still running after {}", heading(raw, &shared.redactor), Elapsed(limit));
    write_about(raw, Some(Reason::Slow), line, shared);
}

fn write_about(raw: &RawSpan, reason: Option<Reason>, mut line: Line, shared: &Shared) {
    line.agent_id = raw.fields.label(Meaning::AgentId).map(|id| shared.redactor.shown(&id, TEXT_LIMIT));
    (line.span, line.reason) = (Some(raw.context.clone()), reason.map(Reason::word));
    shared.diagnostics.write(line);
}

fn heading(raw: &RawSpan, redactor: &Redactor) -> String {
    let key = match raw.kind {
        Kind::Signal | Kind::Directive => "type",
        Kind::Cmd => "action",
        Kind::Llm => "model",
        _ => "name",
    };
    let mut line = format!("[{}]", raw.kind.word());
    raw.subject().iter().for_each(|subject| _ = write!(line, " {key}={}", word(subject, redactor)));
    line
}

fn describe(raw: &RawSpan, summary: &Summary, redactor: &Redactor) -> String {
    let mut line = heading(raw, redactor);
    let mut put = |key: &str, value: &dyn std::fmt::Display| _ = write!(line, " {key}={value}");
    if let Some(step) = raw.callsite.suffix.filter(|_| raw.kind == Kind::Strategy) {
        put("step", &step);
    }
    if let Some(count) = raw.fields.get(Meaning::DirectiveCount).and_then(Value::int) {
        put("directives", &count);
    }
    for (kind, count) in directive_types(&raw.fields.label(Meaning::DirectiveTypes).unwrap_or_default()) {
        put(&word(kind, redactor), &count);
    }
    if let Some(number) = raw.number {
        put(if raw.kind == Kind::Agent { "iterations" } else { "iteration" }, &number);
    }
    if !raw.kind.is_runtime() || raw.failure().is_some() {
        put("status", &raw.status.word());
    }
    put("duration", &Elapsed(raw.duration()));
    let of_run = summary.over_budget.as_deref().filter(|_| raw.tokens.is_empty());
    let (tokens, cost) = of_run.copied().unwrap_or((raw.tokens, raw.cost()));
    if let Some(total) = tokens.get(Count::Total) {
        put("tokens", &total);
    }
    if let Some(cost) = cost {
        put("cost", &cost);
    }
    if let Some(failure) = raw.failure() {
        let message = raw.failure_message();
        put("error", &word(message, redactor));
        let class = failure.class.iter().filter(|class| !message.contains(&***class));
        class.for_each(|class| put("error_type", &word(class, redactor)));
    }
    line
}

/// Quoted where it could pass for another `key=value`.
fn word(text: &str, redactor: &Redactor) -> String {
    let text = redactor.shown(text, TEXT_LIMIT);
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
    let (row, start, keys) = match kind {
        EventKind::Overflow => (Level::ERROR, "[queue] overflow", ["queue_size", "signal_type"]),
        _ => (Level::DEBUG, "[lifecycle]", ["from", "to"]),
    };
    let Some(mut line) = (row <= level).then(|| shared.diagnostics.line(row)).flatten() else { return };
    let pair = |key: &str| Some(format!(" {key}={}", word(&fields.named(key)?.text(), &shared.redactor)));
    line.message = start.to_owned() + &String::from_iter(keys.into_iter().filter_map(pair));
    line.agent_id = fields.named("agent_id").map(|id| shared.redactor.shown(&id.text(), TEXT_LIMIT));
    shared.diagnostics.write_later(line);
}
