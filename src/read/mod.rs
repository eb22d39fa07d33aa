//! Reads a span's fields and bodies into the [model](crate::model).

mod call;
mod events;
mod fields;
mod retrieval;

pub(crate) use fields::{Trees, Unreadable};

use crate::model::{self, Content, Cost, Detail, Payload, Score, Span, Template, short_name};
use crate::providers::vendor;
use crate::raw::{Inherited, RawScore, RawSpan, Value};
use crate::schema::{INSTANCE, Kind, Meaning};
use crate::util::json::{self, Json};
use crate::util::text::Text;
use fields::Reader;

pub(crate) fn span<'a>(raw: &'a RawSpan, trees: &'a Trees<'a>) -> Span<'a> {
    let (mut reader, mut content) = (Reader::new(raw, trees), Content::default());
    (content.input, content.output) = (reader.payload(Meaning::Input), reader.payload(Meaning::Output));
    if raw.kind.is_call() {
        reader.take_tokens();
        reader.label(Meaning::Model);
        let costs = raw.fields.all(Meaning::Cost).filter(|field| field.value.dollars().and_then(Cost::of).is_some());
        costs.for_each(|field| reader.mark_used(field));
        content.url = reader.label(Meaning::Url);
        let well_known =
            |name: Text<'_>| vendor::well_known(&name).map_or_else(|| name.to_lowercase().into(), Text::from);
        content.provider = raw.model().0.map(well_known);
    }
    content.cost = raw.cost();
    let name = match raw.kind {
        Kind::Agent => agent(&mut reader, &mut content),
        Kind::Iteration => {
            reader.take(Meaning::Iteration, Value::int);
            Some(format!("iteration {}", raw.number.unwrap_or(1)).into())
        }
        Kind::Llm => call::read(&mut reader, &mut content),
        Kind::Tool => tool(&mut reader, &mut content),
        Kind::Retriever | Kind::Reranker => retrieval::documents(&mut reader, &mut content),
        Kind::Embedding => retrieval::embeddings(&mut reader, &mut content),
        Kind::Prompt => {
            content.input = content.input.take().or_else(|| reader.payload(Meaning::Variables));
            content.template = template(&mut reader);
            reader.label(Meaning::Name)
        }
        // A GenAI operation that has no kind here is best known by its own word.
        Kind::Chain | Kind::Guardrail | Kind::Evaluator => {
            reader.label(Meaning::Name).or_else(|| reader.label(Meaning::Operation))
        }
        // Their fields all stay for metadata, where a backend can filter on them.
        Kind::Signal | Kind::Directive | Kind::Cmd | Kind::Strategy => {
            let words = [Some(raw.kind.word().into()), raw.callsite.suffix.map(Text::from), raw.subject()];
            Some(Vec::from_iter(words.into_iter().flatten()).join(" ").into())
        }
    };
    // A tool's own parameters win over the arguments of a call that filled its span.
    if content.input.is_none() || raw.is_filled(Meaning::Input) {
        content.input = arguments(&mut reader).or(content.input.take());
    }
    let chosen = reader.label(Meaning::Rename);
    let is_renamed = chosen.is_some();
    content.name = short_name(chosen.or(name).unwrap_or(raw.kind.word().into()));
    common(reader, &mut content);
    content.scores.extend(raw.extras.iter().flat_map(|extras| &extras.scores).map(score));
    let dropped_events = events::read(raw, &mut content);
    Span {
        context: &raw.context,
        parent: &raw.parent,
        links: raw.extras.as_ref().map_or(&[], |extras| &extras.links),
        run: raw.run,
        start: raw.clock.date(raw.start),
        end: raw.clock.date(raw.end),
        kind: raw.kind,
        status: raw.status,
        loss: raw.loss,
        tokens: raw.tokens,
        dropped_events,
        is_from_library: raw.callsite.is_gen_ai(),
        operation: raw.fields.label(Meaning::Operation).and_then(|given| {
            ["create_agent", "invoke_workflow", "generate_content"].into_iter().find(|known| *known == given)
        }),
        is_renamed,
        stage: raw.progress.stage,
        has_children: raw.has_children,
        host_holds: raw.host_holds,
        carrier: raw.extras.as_ref().and_then(|extras| extras.carrier),
        content,
    }
}

fn score(RawScore { value, annotator, scope, made, fields }: &RawScore) -> Score<'_> {
    let named = |name| fields.named(name).map(Value::text);
    let mut metadata = Inherited::metadata(fields.get(Meaning::Metadata));
    let others = fields.iter().filter(|field| {
        matches!(field.role.meaning, Meaning::Other | Meaning::Vendor | Meaning::Label | Meaning::UserId)
    });
    for field in others.filter(|field| ![RawScore::EXPLANATION, RawScore::ID].contains(&field.name)) {
        *metadata.entry(field.name) = field.value.json();
    }
    Score {
        name: fields.label(Meaning::Name).unwrap_or_default(),
        value: *value,
        label: fields.label(Meaning::ScoreLabel),
        explanation: named(RawScore::EXPLANATION),
        id: named(RawScore::ID),
        metadata: (!metadata.is_null()).then(|| metadata.compact().into()),
        annotator,
        scope: *scope,
        made: *made,
    }
}

fn agent<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>) -> Option<Text<'a>> {
    // An implied agent has the messages of its first and last call.
    content.input = content.input.take().or_else(|| call::gist(reader, Meaning::InputMessages, "user"));
    content.output = content.output.take().or_else(|| call::gist(reader, Meaning::OutputMessages, "assistant"));
    content.model = reader.label(Meaning::Model).and(reader.raw.model().1);
    reader.take(Meaning::Iterations, Value::int);
    reader.take_tokens();
    content.detail = reader.raw.number.map_or(Detail::None, Detail::Iterations);
    content.subject = reader.label(Meaning::Name).or(Some(Kind::Agent.word().into()));
    content.subject.clone()
}

fn tool<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>) -> Option<Text<'a>> {
    content.detail = Detail::Tool { id: reader.label(Meaning::CallId), description: reader.text(Meaning::Description) };
    content.subject = reader.label(Meaning::Name).or(reader.raw.subject()).or(Some(Kind::Tool.word().into()));
    content.subject.clone()
}

fn template<'a>(reader: &mut Reader<'a>) -> Template<'a> {
    let text = reader.text(Meaning::Template);
    Template {
        version: text.as_ref().and_then(|_| reader.label(Meaning::Version)),
        variables: reader.payload(Meaning::Variables).map(|variables| variables.text),
        text,
    }
}

/// The input of a span that names none: its function's parameters, or a tool's other fields.
fn arguments<'a>(reader: &mut Reader<'a>) -> Option<Payload<'a>> {
    let (raw, mut arguments) = (reader.raw, Vec::new());
    // A GenAI span's other fields describe the call.
    let takes_others = raw.kind == Kind::Tool && !raw.callsite.is_gen_ai();
    for field in raw.fields.iter() {
        match field.role.meaning {
            Meaning::Argument => reader.mark_used(field),
            Meaning::Other if takes_others => reader.mark_used(field),
            // Without `ret` or `err` nothing says whether this is a parameter, so it stays metadata as well.
            Meaning::Other if raw.kind == Kind::Agent && field.role.may_be_argument => {}
            _ => continue,
        }
        arguments.push((field.name, field.value.json()));
    }
    match &arguments[..] {
        [] => None,
        [("params", all)] => Some(Payload::of(all.text()?.into_owned().into(), None)),
        _ => Some(Payload { text: json::object(arguments).compact().into(), is_json: true }),
    }
}

/// What every kind shares: inherited fields, attributes that are spelt out, and metadata for the rest.
fn common<'a>(mut reader: Reader<'a>, content: &mut Content<'a>) {
    use Meaning::*;
    let fields = &reader.raw.fields;
    (content.session, content.user) = (fields.label(SessionId), fields.label(UserId));
    if fields.has_any([Tags]) {
        content.tags = Inherited::tags(fields.get(Tags));
    }
    let mut metadata = Inherited::metadata(fields.get(Metadata));
    for field in reader.unused() {
        match field.role.meaning {
            Instance => *metadata.entry(INSTANCE) = field.value.json(),
            Operation | Error | Causes | Traceparent | Tracestate | ResumedFrom => {}
            Attribute
                if field.name.starts_with("llm.cost.") && field.value.dollars().and_then(model::Cost::of).is_none() =>
            {
                *metadata.entry(field.name) = field.value.json()
            }
            Attribute | Vendor => content.attributes.push((field.name, fields::scalar(&field.value))),
            StatusMessage if reader.raw.failure().is_some() => {}
            _ if field.name.is_empty() => {}
            _ => *metadata.entry(field.name) = field.value.json(),
        }
    }
    for (key, value) in std::mem::take(&mut reader.details) {
        if let unknown @ Json::Null = metadata.entry(key) {
            *unknown = value;
        }
    }
    content.metadata = (!metadata.is_null()).then(|| metadata.compact().into());
}
