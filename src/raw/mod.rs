//! The plain data that stands between capture and export: one record for each span.

mod chunks;
mod history;
mod inherited;
mod outcome;
mod reply;
mod value;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanContext, SpanId};
use smol_str::SmolStr;
use tracing::Level;

pub(crate) use chunks::Chunks;
pub(crate) use history::History;
pub(crate) use inherited::Inherited;
pub(crate) use outcome::{Cause, Failure, Progress, Status};
pub(crate) use reply::Reply;
pub(crate) use value::{Field, Fields, Value};

use crate::providers::{self, Tokens};
use crate::redact::Privacy;
use crate::schema::{Callsite, Class, Kind, Meaning};

/// The most bytes kept of one field or stream.
pub(crate) const FIELD_LIMIT: usize = 32 << 20;
/// The most events, and the most links, kept on one span.
pub(crate) const EVENT_LIMIT: usize = 128;
/// The most bytes kept of any one text in a span that has lost its content.
const SHED_LIMIT: usize = 256;

#[derive(Clone)]
pub(crate) struct RawSpan {
    pub(crate) callsite: &'static Callsite,
    pub(crate) kind: Kind,
    pub(crate) context: SpanContext,
    pub(crate) parent: Parent,
    /// The same for all spans of one run.
    pub(crate) run: SpanId,
    pub(crate) start: SystemTime,
    pub(crate) end: SystemTime,
    pub(crate) fields: Fields,
    pub(crate) inherited: Option<Arc<Inherited>>,
    pub(crate) privacy: Privacy,
    pub(crate) progress: Progress,
    pub(crate) status: Status,
    pub(crate) tokens: Tokens,
    /// An iteration's or model call's number, or an agent's count of iterations.
    pub(crate) number: Option<i64>,
    pub(crate) loss: Loss,
    /// The host's OpenTelemetry layer exports this span too.
    pub(crate) host_holds: bool,
    /// The bytes counted against the memory bound for it.
    pub(crate) charged: usize,
    extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Parent {
    /// The top of a run, and of its trace.
    None,
    /// A span of the same run.
    Ours(SpanId),
    /// The top of a run, under a span of the application's or, if remote, of another process.
    Outside(Box<SpanContext>),
}

/// What a limit took from a span.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Loss {
    #[default]
    None,
    /// Part of a value, or some events.
    Cut,
    /// All content.
    Shed,
}

/// What most spans lack.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    pub(crate) events: Vec<RawEvent>,
    pub(crate) dropped_events: u32,
    pub(crate) links: Vec<SpanContext>,
    pub(crate) chunks: Option<Chunks>,
    pub(crate) reply: Option<Reply>,
    /// The sources of a recorded error.
    pub(crate) sources: Vec<SmolStr>,
    pub(crate) failure: Option<Failure>,
}

#[derive(Clone)]
pub(crate) struct RawEvent {
    pub(crate) at: SystemTime,
    pub(crate) level: Level,
    pub(crate) name: &'static str,
    pub(crate) target: &'static str,
    pub(crate) fields: Fields,
}

impl RawSpan {
    pub(crate) fn new(callsite: &'static Callsite, start: SystemTime, privacy: Privacy) -> RawSpan {
        RawSpan {
            callsite,
            kind: callsite.kind,
            context: SpanContext::NONE,
            parent: Parent::None,
            run: SpanId::INVALID,
            start,
            end: start,
            fields: Fields::default(),
            inherited: None,
            privacy,
            progress: Progress::default(),
            status: Status::Unset,
            tokens: Tokens::default(),
            number: None,
            loss: Loss::None,
            host_holds: false,
            charged: 0,
            extras: None,
        }
    }

    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.extras.as_deref()
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(crate) fn reply(&self) -> Option<&Reply> {
        self.extras()?.reply.as_ref()
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.extras()?.failure.as_ref()
    }

    pub(crate) fn is_top(&self) -> bool {
        !matches!(self.parent, Parent::Ours(_))
    }

    pub(crate) fn duration(&self) -> Duration {
        self.end.duration_since(self.start).unwrap_or_default()
    }

    /// A GenAI span's kind follows its operation.
    #[inline]
    pub(crate) fn read_operation(&mut self) {
        if let Some(operation) = self.fields.label(Meaning::Operation) {
            self.kind = Kind::of_operation(&operation);
        }
    }

    /// Takes the ids that the host's layer gave this span.
    pub(crate) fn adopt(&mut self, context: SpanContext) {
        // After `set_parent`, the span that it was opened under is no longer its parent.
        if matches!(&self.parent, Parent::Outside(parent) if parent.trace_id() != context.trace_id()) {
            self.parent = Parent::None;
        }
        (self.context, self.host_holds) = (context, true);
    }

    pub(crate) fn add_event(&mut self, event: RawEvent) {
        let extras = self.extras_mut();
        if extras.events.len() < EVENT_LIMIT {
            extras.events.push(event);
        } else {
            extras.dropped_events = extras.dropped_events.saturating_add(1);
            self.loss = self.loss.max(Loss::Cut);
        }
    }

    pub(crate) fn add_link(&mut self, link: SpanContext) {
        let links = &mut self.extras_mut().links;
        if links.len() < EVENT_LIMIT {
            links.push(link);
        } else {
            self.loss = self.loss.max(Loss::Cut);
        }
    }

    /// The provider and model of a call.
    pub(crate) fn model(&self) -> (Option<Cow<'_, str>>, Option<Cow<'_, str>>) {
        let reply = self.reply();
        let (prefix, model) = match self.fields.label(Meaning::Model) {
            Some(Cow::Borrowed(model)) => {
                let (provider, model) = providers::split_model(model);
                (provider, Some(model.into()))
            }
            other => (None, other.or_else(|| Some(reply?.model.as_deref()?.into()))),
        };
        (self.fields.label(Meaning::Provider).or_else(|| Some(prefix.or_else(|| reply?.api?.provider)?.into())), model)
    }

    /// Which agent, tool, model or signal type this span is about.
    pub(crate) fn subject(&self) -> Option<Cow<'_, str>> {
        match self.kind {
            Kind::Llm => self.model().1,
            Kind::Tool => self.fields.label(Meaning::Name).or(self.callsite.suffix.map(Cow::Borrowed)),
            _ => self.fields.label(Meaning::Name),
        }
    }

    pub(crate) fn instance(&self) -> Option<Cow<'_, str>> {
        Some(self.inherited.as_ref()?.instance.as_ref()?.text())
    }

    /// About how much memory the record holds.
    pub(crate) fn bytes(&self) -> usize {
        let extras = self.extras().map_or(0, |extras| {
            size_of::<Extras>()
                + extras.events.iter().map(|event| size_of::<RawEvent>() + event.fields.heap_bytes()).sum::<usize>()
                + size_of_val(&extras.links[..])
                + extras.chunks.as_ref().map_or(0, Chunks::len)
                + extras.reply.as_ref().map_or(0, Reply::bytes)
                + extras.sources.iter().map(SmolStr::len).sum::<usize>()
        });
        size_of::<RawSpan>() + self.fields.heap_bytes() + extras
    }

    /// Gives up all content, keeping structure, counts and status. Bodies must have been read.
    pub(crate) fn shed(&mut self) {
        let before = self.bytes();
        let shorten = |text: &mut SmolStr| *text = crate::util::text::prefix(text, SHED_LIMIT).into();
        self.fields.retain(|field| {
            let is_structure = field.role.meaning.class() == Class::Structure;
            if let (true, Value::Text(text)) = (is_structure, &mut field.value) {
                shorten(text);
            }
            is_structure || field.value.heap_bytes() == 0
        });
        if let Some(inherited) = &mut self.inherited
            && inherited.metadata.iter().any(|value| value.heap_bytes() > SHED_LIMIT)
        {
            Arc::make_mut(inherited).metadata.clear();
        }
        if let Some(extras) = &mut self.extras {
            extras.dropped_events = extras.dropped_events.saturating_add(extras.events.len() as u32);
            (extras.events, extras.sources) = Default::default();
            extras.reply.iter_mut().for_each(Reply::shed);
            extras.failure.iter_mut().for_each(|failure| shorten(&mut failure.message));
        }
        if self.bytes() < before {
            self.loss = Loss::Shed;
        }
    }
}
