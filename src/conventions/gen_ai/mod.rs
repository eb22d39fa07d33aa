//! OpenTelemetry's GenAI conventions, version 1.41.

mod messages;
mod settings;

use opentelemetry::trace::SpanKind;

use super::{Attributes, Conventions, openinference};
use crate::model::{Call, Content, Detail, Document, Event, Scalar, Scope};
use crate::providers::vendor;
use crate::redact::Redacted;
use crate::schema::{Count, Kind};
use crate::util::json::{self, Json};
use crate::util::text::Text;

/// OpenInference's word for the span's kind, as the conventions have an operation for only some.
pub(crate) const KIND: &str = "jido.span.kind";
pub(crate) const EVALUATION: &str = "gen_ai.evaluation.result";
/// In the order of [`Score::parts`](crate::model::Score::parts).
pub(crate) const SCORE_KEYS: [&str; 7] = [
    "gen_ai.evaluation.name",
    "gen_ai.evaluation.score.value",
    "gen_ai.evaluation.score.label",
    "gen_ai.evaluation.explanation",
    "jido.score.annotator",
    "jido.score.id",
    "jido.score.metadata",
];
pub(crate) const SCORE_SCOPE: &str = "jido.score.scope";

const COUNTS: [(Count, &str); 5] = [
    (Count::Prompt, "gen_ai.usage.input_tokens"),
    (Count::Completion, "gen_ai.usage.output_tokens"),
    (Count::CacheRead, "gen_ai.usage.cache_read.input_tokens"),
    (Count::CacheWrite, "gen_ai.usage.cache_creation.input_tokens"),
    (Count::Reasoning, "gen_ai.usage.reasoning.output_tokens"),
];

fn operation(span: &Redacted<'_>) -> Option<&'static str> {
    Some(match (span.kind, &span.content.detail) {
        _ if let Some(given) = span.operation => given,
        (_, Detail::Call(call)) if !call.prompts.is_empty() || !call.choices.is_empty() => "text_completion",
        (Kind::Llm, _) => "chat",
        (Kind::Agent, _) => "invoke_agent",
        (Kind::Tool, _) => "execute_tool",
        (Kind::Embedding, _) => "embeddings",
        (Kind::Retriever, _) => "retrieval",
        (Kind::Reranker, _) => "rerank",
        _ => return None,
    })
}

fn requested_model<'s>(content: &'s Content<'_>) -> Option<&'s str> {
    let in_request = if let Detail::Call(call) = &content.detail { call.request_model.as_deref() } else { None };
    in_request.or(content.model.as_deref())
}

pub(super) fn name<'s>(span: &'s Redacted<'_>) -> Option<Text<'s>> {
    let (operation, content) = (operation(span).filter(|_| !span.is_renamed)?, &span.content);
    let subject = if span.kind.is_call() { requested_model(content) } else { Some(&*content.name) };
    // A span with no name of its own has its kind for one.
    match subject.filter(|subject| *subject != span.kind.word()) {
        Some(subject) => Some(super::short_name([operation, " ", subject].concat().into())),
        None => Some(operation.into()),
    }
}

pub(super) fn span_kind(kind: Kind) -> SpanKind {
    if kind.is_call() || kind == Kind::Retriever { SpanKind::Client } else { SpanKind::Internal }
}

pub(super) fn write(span: &Redacted<'_>, out: &mut Attributes<'_>) {
    let (content, stands_alone) = (&span.content, out.audience.conventions == Conventions::GenAi);
    let [input, output] = [&content.input, &content.output].map(|side| side.as_ref().map(|payload| &*payload.text));
    out.text("gen_ai.operation.name", operation(span));
    out.text("gen_ai.conversation.id", content.session.as_deref());
    out.text("gen_ai.request.model", requested_model(content));
    out.text("error.type", content.error_type());
    if span.kind.is_call() {
        // An agent's sums are not written here, or a backend that sums a trace would count each call twice.
        COUNTS.iter().for_each(|(count, key)| out.optional(key, span.tokens.get(*count).map(Scalar::Int)));
        out.optional("gen_ai.usage.cost", content.cost.map(|cost| Scalar::Float(cost.total)));
        server(out, content);
        settings::write(out, &content.parameters.as_deref().and_then(json::parse).unwrap_or_default());
    }
    let given = content.metadata.as_deref().filter(|_| span.is_from_library).and_then(json::parse).unwrap_or_default();
    librarys_own(out, &given, content);
    // Whether the input and the output have found a place.
    let placed = match (&content.detail, span.kind) {
        (Detail::Call(of_model), _) => call(out, of_model, content, stands_alone),
        (_, Kind::Agent) => {
            out.text("gen_ai.agent.name", content.subject.as_deref());
            let reason = if content.error.is_some() { "error" } else { "stop" };
            out.json(messages::INPUT, input.map(|text| messages::of_texts(&[text], None)));
            out.json(messages::OUTPUT, output.map(|text| messages::of_texts(&[text], Some(reason))));
            [true; 2]
        }
        (Detail::Tool { id, description }, _) => {
            out.text("gen_ai.tool.name", content.subject.as_deref());
            out.text("gen_ai.tool.type", given.at("gen_ai.tool.type").str().or(Some("function")));
            out.text("gen_ai.tool.call.id", id.as_deref());
            out.text("gen_ai.tool.description", description.as_deref());
            out.text("gen_ai.tool.call.arguments", input);
            out.text("gen_ai.tool.call.result", output);
            [true; 2]
        }
        (Detail::Documents { query, top_k, results, .. }, kind) => {
            let is_query = kind == Kind::Retriever && content.input.as_ref().is_some_and(|input| !input.is_json);
            out.text("gen_ai.retrieval.query.text", query.as_deref().or(input.filter(|_| is_query)));
            out.optional("gen_ai.request.top_k", top_k.map(|count| Scalar::Float(count as f64)));
            out.text("gen_ai.retrieval.documents", (!results.is_empty()).then(|| documents(results)).as_deref());
            [is_query, !results.is_empty()]
        }
        (Detail::Embeddings(all), _) => {
            let size = all
                .iter()
                .find_map(|of| if let Some(Scalar::Floats(vector)) = &of.vector { Some(vector.len()) } else { None });
            out.optional("gen_ai.embeddings.dimension.count", size.map(|size| Scalar::Int(size as i64)));
            [false, true]
        }
        _ => [false; 2],
    };
    if stands_alone {
        rest(span, out);
        out.text("jido.input", input.filter(|_| !placed[0]));
        out.text("jido.output", output.filter(|_| !placed[1]));
    }
}

/// What a library recorded and we have no use for is in `metadata`. It goes back to its place.
fn librarys_own(out: &mut Attributes<'_>, given: &Json<'_>, content: &Content<'_>) {
    if given.is_null() {
        return;
    }
    for key in ["gen_ai.agent.id", "gen_ai.agent.description", "gen_ai.agent.version", "gen_ai.data_source.id"] {
        out.text(key, given.at(key).str());
    }
    if content.url.is_none() {
        out.text("server.address", given.at("server.address").str());
        out.optional("server.port", given.at("server.port").int().map(Scalar::Int));
    }
}

/// What only OpenInference has a place for, when that is off.
fn rest(span: &Redacted<'_>, out: &mut Attributes<'_>) {
    let content = &span.content;
    out.text(KIND, Some(openinference::kind(span.kind)));
    out.text("session.id", content.session.as_deref());
    out.text("user.id", content.user.as_deref());
    out.text("url.full", content.url.as_deref());
    out.optional("jido.tags", (!content.tags.is_empty()).then_some(Scalar::Texts(&content.tags)));
    out.text("jido.metadata", content.metadata.as_deref());
    out.text("jido.invocation_parameters", content.parameters.as_deref());
    out.text("jido.prompt_template.template", content.template.text.as_deref());
    out.text("jido.prompt_template.version", content.template.version.as_deref());
    out.text("jido.prompt_template.variables", content.template.variables.as_deref());
    if span.kind == Kind::Agent {
        out.within("jido.agent.", |out| openinference::usage(span, out));
    }
    if let Detail::Iterations(count) = content.detail {
        out.put("jido.agent.iterations", &Scalar::Int(count));
    }
}

fn server(out: &mut Attributes<'_>, content: &Content<'_>) {
    let system = if let Detail::Call(call) = &content.detail { call.system.as_deref() } else { None };
    let url = content.url.as_deref();
    out.text("gen_ai.provider.name", vendor::in_gen_ai(content.provider.as_deref(), system, url));
    if let Some(url) = url.and_then(|url| url.parse::<http::Uri>().ok()).filter(|url| url.scheme().is_some()) {
        let usual = if url.scheme_str() == Some("http") { 80 } else { 443 };
        out.text("server.address", url.host());
        out.put("server.port", &Scalar::Int(url.port_u16().unwrap_or(usual).into()));
    }
}

fn call(out: &mut Attributes<'_>, call: &Call<'_>, content: &Content<'_>, stands_alone: bool) -> [bool; 2] {
    let reason = messages::finish_reason(call);
    out.text("gen_ai.response.id", call.response_id.as_deref());
    out.text("gen_ai.response.model", call.response_model.as_deref());
    out.optional("gen_ai.response.finish_reasons", reason.as_ref().map(std::slice::from_ref).map(Scalar::Texts));
    out.optional("gen_ai.response.time_to_first_chunk", call.first_token.map(|wait| Scalar::Float(wait.as_secs_f64())));
    out.text("gen_ai.tool.definitions", settings::tools(&call.tools).as_deref());
    // The schema asks for a reason on each reply.
    let reason = reason.as_deref().unwrap_or(if content.error.is_some() { "error" } else { "unknown" });
    [
        (messages::INPUT, &call.input_messages, &call.prompts, &content.input, None),
        (messages::OUTPUT, &call.output_messages, &call.choices, &content.output, Some(reason)),
    ]
    .map(|(key, listed, texts, payload, reason)| {
        let plain = payload.as_ref().filter(|payload| stands_alone && !payload.is_json && !payload.is_hidden());
        let json = match plain {
            _ if !listed.is_empty() => messages::of(listed, reason),
            _ if !texts.is_empty() => messages::of_texts(texts, reason),
            Some(payload) if content.error.is_none() || reason.is_none() => {
                messages::of_texts(&[&payload.text], reason)
            }
            _ => return false,
        };
        out.json(key, Some(json));
        true
    })
}

fn documents(all: &[Document<'_>]) -> String {
    let document = |Document { id, content, score, metadata }: &'_ Document<'_>| {
        let pairs = [
            ("id", id.as_deref().map(json::string)),
            ("score", score.map(|score| json::number(format_args!("{score:?}")))),
            ("content", content.as_deref().map(json::string)),
            ("metadata", metadata.as_deref().map(|text| json::parse(text).unwrap_or(json::string(text)))),
        ];
        json::object(pairs.into_iter().filter_map(|(key, value)| Some((key, value?)))).owned()
    };
    json::array(all.iter().map(document)).compact()
}

/// An event for each score.
pub(super) fn evaluations<'s>(span: &'s Redacted<'_>) -> Vec<Event<'s>> {
    let events = span.content.scores.iter().map(|score| {
        let scope = (score.scope != Scope::Span).then(|| Scalar::Text(score.scope.word().into()));
        let attributes = SCORE_KEYS.into_iter().zip(score.parts()).chain([(SCORE_SCOPE, scope)]);
        let attributes = attributes.filter_map(|(key, value)| Some((key, value?))).collect();
        Event { at: span.end, name: EVALUATION.into(), attributes }
    });
    events.collect()
}
