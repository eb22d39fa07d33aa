//! Translates a record into an OpenInference span. A pure function, shared by every destination.

mod agent;
mod documents;
mod draft;
mod embedding;
mod events;
pub(crate) mod keys;
mod llm;
mod messages;
mod metadata;
mod prompt;
mod step;
mod tool;

use once_cell::sync::Lazy;
use opentelemetry::trace::{Link, SpanId, SpanKind};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanLinks};

use crate::raw::{Loss, Parent, RawSpan, Status};
use crate::redact::{self, Mask};
use crate::schema::{Kind, Meaning};
use crate::util::text;
use draft::Draft;

/// The most attributes on one span.
const ATTRIBUTE_LIMIT: usize = 10_000;
/// The most characters in a span's name.
const NAME_LIMIT: usize = 256;

/// What differs between destinations.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// How many attributes are sure to arrive. They are ordered so that the ones that matter come first.
    pub(crate) room: usize,
    /// The destination never gets the application's own spans, so none of them can be a parent.
    pub(crate) stands_alone: bool,
}

impl Default for Target {
    fn default() -> Self {
        Target { room: ATTRIBUTE_LIMIT, stands_alone: false }
    }
}

pub(crate) struct Translation {
    pub(crate) span: SpanData,
    /// A field that should have held JSON.
    pub(crate) unreadable: Option<&'static str>,
    /// Whether attributes were left out.
    pub(crate) cut: bool,
}

pub(crate) fn translate(raw: &RawSpan, target: Target, mask: Option<&Mask>) -> Translation {
    static SCOPE: Lazy<InstrumentationScope> = Lazy::new(|| {
        InstrumentationScope::builder(env!("CARGO_PKG_NAME")).with_version(env!("CARGO_PKG_VERSION")).build()
    });

    let mut draft = Draft::new(raw, target.room);
    draft.put(keys::KIND, raw.kind.openinference());
    let name = match raw.kind {
        Kind::Agent => agent::write(&mut draft),
        Kind::Iteration => step::iteration(&mut draft),
        Kind::Llm => llm::write(&mut draft),
        Kind::Tool => tool::write(&mut draft),
        Kind::Retriever => documents::retriever(&mut draft),
        Kind::Reranker => documents::reranker(&mut draft),
        Kind::Embedding => embedding::write(&mut draft),
        Kind::Prompt => prompt::write(&mut draft),
        Kind::Chain | Kind::Guardrail | Kind::Evaluator => step::write(&mut draft),
        Kind::Signal | Kind::Directive | Kind::Cmd | Kind::Strategy => step::runtime(&mut draft),
    };
    let name = draft.label(Meaning::Rename).map_or(name, |name| name.into_owned().into());
    let name = if name.len() > NAME_LIMIT { text::printable(&name, NAME_LIMIT).into_owned().into() } else { name };
    metadata::write(&mut draft);
    if raw.status == Status::Unfinished {
        draft.put(keys::OUTCOME, "unfinished");
    }

    let unreadable = draft.unreadable;
    let mut attributes = draft.into_attributes();
    redact::spans::hide(raw.privacy, &mut attributes);
    let surplus = attributes.len().saturating_sub(ATTRIBUTE_LIMIT - 1);
    attributes.truncate(ATTRIBUTE_LIMIT - 1);
    match raw.loss {
        Loss::None if surplus == 0 => {}
        Loss::Shed => attributes.insert(1, KeyValue::new(keys::CONTENT, "shed")),
        _ => attributes.insert(1, KeyValue::new(keys::CONTENT, "cut")),
    }

    let mut links = SpanLinks::default();
    links.links.extend(raw.extras().into_iter().flat_map(|extras| &extras.links).cloned().map(Link::with_context));
    let (parent_span_id, parent_span_is_remote) = match &raw.parent {
        Parent::None => (SpanId::INVALID, false),
        Parent::Ours(id) => (*id, false),
        Parent::Outside(parent) if target.stands_alone && !parent.is_remote() => {
            links.links.push(Link::with_context((**parent).clone()));
            (SpanId::INVALID, false)
        }
        Parent::Outside(parent) => (parent.span_id(), parent.is_remote()),
    };
    let (status, events) = events::write(raw);
    let mut span = SpanData {
        span_context: raw.context.clone(),
        parent_span_id,
        parent_span_is_remote,
        span_kind: SpanKind::Internal,
        name,
        start_time: raw.start,
        end_time: raw.end,
        attributes,
        dropped_attributes_count: u32::try_from(surplus).unwrap_or(u32::MAX),
        events,
        links,
        status,
        instrumentation_scope: SCOPE.clone(),
    };
    if let Some(mask) = mask {
        redact::spans::mask(mask, &mut span);
    }
    Translation { span, unreadable, cut: surplus > 0 }
}
