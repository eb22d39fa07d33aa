//! A span as the console shows it. It is made from attributes, so that one from a file looks the same.

use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::SpanId;
use rustc_hash::FxBuildHasher;

use super::Style;
use super::drawing::Shown;
use super::messages::{Messages, Said};
use super::tree::{self, Row};
use crate::conventions::{self, Audience, Conventions, OUTCOME, Sink, gen_ai, openinference};
use crate::model::{Cost, Event, Scalar, Status};
use crate::redact::Redacted;
use crate::schema::Kind;
use crate::util::json::{self, Json};
use crate::util::text::{Elapsed, Text, printable};

/// The most characters of an input or output in a row of the tree.
const PREVIEW: usize = 40;

pub(crate) struct View {
    pub(crate) id: SpanId,
    pub(crate) parent: SpanId,
    pub(crate) start: SystemTime,
    pub(crate) duration: Duration,
    pub(crate) name: String,
    pub(crate) is_ok: bool,
    pub(crate) error: Option<String>,
    /// `unfinished`, `killed` or `running`.
    pub(crate) outcome: Option<String>,
    pub(crate) scores: String,
    pub(crate) kind: String,
    pub(crate) input: Option<String>,
    output: Option<String>,
    /// It is the application's own, and of a kind that should have a result.
    expects_result: bool,
    tokens: Option<String>,
    cost: Option<Cost>,
    asked: Messages,
    answered: Messages,
    documents: Vec<String>,
    events: Vec<String>,
}

impl Sink for View {
    fn attribute(&mut self, prefix: &str, key: &'static str, value: &Scalar<'_>) {
        let value = match value {
            Scalar::Text(text) => text.to_string(),
            Scalar::Int(int) => int.to_string(),
            Scalar::Float(float) => float.to_string(),
            _ => return,
        };
        self.take(&[prefix, key].concat(), value);
    }
}

impl View {
    pub(crate) fn new((id, parent): (SpanId, SpanId), (start, end): (SystemTime, SystemTime), name: String) -> View {
        let (is_ok, error, outcome, scores, kind, input, output, expects_result) = Default::default();
        let (tokens, cost, asked, answered, documents, events) = Default::default();
        let duration = end.duration_since(start).unwrap_or_default();
        View {
            id,
            parent,
            start,
            duration,
            name,
            is_ok,
            error,
            outcome,
            scores,
            kind,
            input,
            output,
            expects_result,
            tokens,
            cost,
            asked,
            answered,
            documents,
            events,
        }
    }

    pub(crate) fn of(span: &Redacted<'_>) -> View {
        let content = &span.content;
        let mut view =
            View::new((span.context.span_id(), span.parent.id().0), (span.start, span.end), content.name.to_string());
        (view.is_ok, view.error) = (span.status == Status::Ok, content.error.as_deref().map(String::from));
        view.expects_result = matches!(span.kind, Kind::Agent | Kind::Llm | Kind::Tool) && !span.is_from_library;
        view.scores =
            content.scores.iter().map(|of| tree::score(of.scope, &of.name, of.value, of.label.as_deref())).collect();
        conventions::write(span, Audience::of(Conventions::OpenInference), &mut view);
        for Event { name, attributes, .. } in &content.events {
            view.take_event(name, |key| Some(attributes.iter().find(|(known, _)| *known == key)?.1.as_str()?.into()));
        }
        view
    }

    /// Takes a log event or an earlier attempt, given a way to get its attributes.
    pub(crate) fn take_event(&mut self, name: &str, get: impl Fn(&str) -> Option<String>) {
        let cause = get(Event::EXCEPTION_MESSAGE).or_else(|| get("error")).map(|cause| format!(": {cause}"));
        self.events.extend(get("level").map(|level| format!("{level} {name}{}", cause.unwrap_or_default())));
    }

    /// Takes an attribute of either convention.
    pub(crate) fn take(&mut self, key: &str, value: String) {
        if let Some(key) = key.strip_prefix("llm.input_messages.") {
            return self.asked.take(key, value);
        } else if let Some(key) = key.strip_prefix("llm.output_messages.") {
            return self.answered.take(key, value);
        }
        let count = |text: Option<&str>| text.and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
        match key.strip_prefix("jido.").filter(|key| key.starts_with("agent.")).unwrap_or(key) {
            openinference::KIND | gen_ai::KIND => self.kind = value,
            OUTCOME => self.outcome = Some(value),
            "input.value" | "jido.input" | "gen_ai.tool.call.arguments" | "gen_ai.retrieval.query.text" => {
                self.input = Some(value)
            }
            "output.value" | "jido.output" | "gen_ai.tool.call.result" | "gen_ai.retrieval.documents" => {
                self.output = Some(value)
            }
            "gen_ai.input.messages" => self.asked.take_parts(&value),
            "gen_ai.output.messages" => self.answered.take_parts(&value),
            "llm.token_count.total" | "agent.token_count.total" => self.tokens = Some(value),
            "gen_ai.usage.input_tokens" | "gen_ai.usage.output_tokens" => {
                self.tokens = Some(count(self.tokens.as_deref()).saturating_add(count(Some(&value))).to_string())
            }
            "llm.cost.total" | "agent.cost.total" | "gen_ai.usage.cost" => {
                self.cost = value.parse().ok().and_then(Cost::of)
            }
            _ if key.ends_with(".document.content") && !key.starts_with("reranker.input") => self.documents.push(value),
            _ => {}
        }
    }

    fn heading(&self, style: Style) -> String {
        let kind = printable(if self.kind.is_empty() { "SPAN" } else { &self.kind }, PREVIEW);
        let (kind, name) = (style.paint(36, &kind), style.paint(1, &printable(&self.name, 2 * PREVIEW)));
        let mut line = format!("{kind} {name}  {}", Elapsed(self.duration));
        line.extend(self.tokens.iter().map(|total| format!("  {} tokens", printable(total, PREVIEW))));
        line.extend(self.cost.map(|cost| format!("  {cost}")));
        line += &match (&self.outcome, &self.error) {
            (Some(outcome), error) => {
                style.paint(if error.is_some() { 31 } else { 33 }, &format!("  {}", printable(outcome, PREVIEW)))
            }
            (_, Some(_)) if style.is_full => style.paint(31, "  error"),
            (_, Some(error)) => style.paint(31, &format!("  error: {}", printable(error, 2 * PREVIEW))),
            _ if self.is_ok => style.paint(32, "  ok"),
            // `tracing` drops a `record` of an undeclared field without a word.
            _ if self.expects_result && style.is_full => style.paint(33, "  no result"),
            _ if self.expects_result => {
                style.paint(33, "  no result (to record one later, declare its field as `Empty`)")
            }
            _ => String::new(),
        };
        line.extend((!self.scores.is_empty()).then(|| style.paint(35, &self.scores)));
        line
    }

    pub(crate) fn shown(self, style: Style) -> Shown {
        let row =
            Row { id: self.id, parent: self.parent, start: self.start, text: self.heading(style), details: Vec::new() };
        let mut shown = Shown { row, has_failed: self.error.is_some(), asked: Vec::new(), replies: Vec::new() };
        if !style.is_full {
            // A body starts with ids and settings, so a model call shows the last thing that each side said.
            for (mark, messages, payload) in [("  ", &self.asked, &self.input), (" → ", &self.answered, &self.output)]
            {
                let text = messages.last_said().or_else(|| payload.clone());
                shown.row.text.extend(text.map(|text| style.paint(2, &format!("{mark}{}", printable(&text, PREVIEW)))));
            }
            return shown;
        }
        let View { asked, answered, input, output, documents, events, error, kind, outcome, .. } = self;
        // The next call's history repeats it.
        let result =
            output.clone().filter(|_| kind == "TOOL").map(|text| Said { role: "tool".into(), lines: vec![text] });
        shown.replies.extend(result.map(|said| FxBuildHasher.hash_one(said)));
        let (details, labelled) = (&mut shown.row.details, |label: &'static str| move |text| (label.to_owned(), text));
        details.extend(input.filter(|_| asked.all.is_empty()).map(unfolded).map(labelled("in")));
        details.extend(events.into_iter().map(labelled("event")));
        details.extend(answered.reasoning.into_iter().map(labelled("reasoning")));
        details.extend(
            output.filter(|_| answered.all.is_empty() && documents.is_empty()).map(unfolded).map(labelled("out")),
        );
        details.extend(documents.into_iter().map(labelled("document")));
        for said in answered.all.into_values() {
            shown.replies.push(FxBuildHasher.hash_one(&said));
            details.push((said.role, said.lines.join("\n")));
        }
        details.extend(error.filter(|_| outcome.is_none()).map(labelled("error")));
        shown.asked = asked.all.into_values().collect();
        shown
    }
}

/// An object that holds code or a log has each value on lines of its own, without its escapes.
fn unfolded(text: String) -> String {
    let has_lines = |value: &Json<'_>| value.str().is_some_and(|text| text.contains('\n'));
    let object = json::parse(&text).filter(|json| json.pairs().iter().any(|(_, value)| has_lines(value)));
    let entry = |(key, value): &(Text<'_>, Json<'_>)| {
        format!("\n{key}:{}{}", if has_lines(value) { "\n" } else { " " }, value.text().unwrap_or("null".into()))
    };
    object.map(|object| object.pairs().iter().map(entry).collect()).unwrap_or(text)
}
