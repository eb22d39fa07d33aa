//! A span as it was recorded: its fields, uninterpreted, and what happened to it while it was open.

mod attempts;
mod cost;
mod history;
mod inherited;
mod note;
mod outcome;
mod progress;
mod response;
mod score;
mod stream;
mod value;

use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::trace::{SpanContext, SpanId};
use smallvec::SmallVec;
use smol_str::SmolStr;
use tracing::Level;

pub(crate) use attempts::Step;
pub(crate) use history::History;
pub(crate) use inherited::Inherited;
pub(crate) use note::{Note, Released};
pub(crate) use outcome::{Cause, Failure};
pub(crate) use progress::{Clock, Progress};
pub(crate) use response::{Reply, Response, ResponseText};
pub(crate) use score::RawScore;
pub(crate) use stream::{Backlog, Stream};
pub(crate) use value::{Field, Fields, Value};

use crate::model::{Carrier, Cost, Loss, Parent, Status, Tokens};
use crate::providers::{route, vendor};
use crate::redact::Privacy;
use crate::schema::{Callsite, Class, Kind, Meaning};
use crate::util::text::{self, Text};

/// The most events, the most links, and the most earlier attempts kept on one span.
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
    pub(crate) clock: Clock,
    pub(crate) start: Instant,
    pub(crate) end: Instant,
    pub(crate) fields: Fields,
    pub(crate) inherited: Option<Arc<Inherited>>,
    pub(crate) privacy: Privacy,
    pub(crate) progress: Progress,
    pub(crate) status: Status,
    pub(crate) tokens: Tokens,
    /// An iteration's or model call's number, or an agent's count of iterations.
    pub(crate) number: Option<i64>,
    pub(crate) loss: Loss,
    pub(crate) has_children: bool,
    /// The host's OpenTelemetry layer exports this span too.
    pub(crate) host_holds: bool,
    /// A secret in it was replaced.
    pub(crate) is_scrubbed: bool,
    /// With a spool, its own or else its parent's.
    pub(crate) note: Option<Arc<Note>>,
    pub(crate) extras: Option<Box<Extras>>,
}

/// What most spans lack.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    pub(crate) events: Vec<RawEvent>,
    pub(crate) dropped_events: u32,
    pub(crate) links: SmallVec<[SpanContext; 1]>,
    pub(crate) stream: Option<Arc<Stream>>,
    pub(crate) failure: Option<Failure>,
    pub(crate) scores: Vec<RawScore>,
    pub(crate) carrier: Option<Carrier>,
    cost: Option<Cost>,
    /// On a call that was tried again, the model and tokens of each attempt that came without a cost.
    pub(crate) unpriced: Vec<(Option<SmolStr>, Tokens)>,
    reply: Option<Reply>,
    earlier_attempts: Vec<RawSpan>,
}

#[derive(Clone)]
pub(crate) struct RawEvent {
    pub(crate) at: Instant,
    pub(crate) level: Level,
    pub(crate) name: &'static str,
    pub(crate) target: &'static str,
    pub(crate) fields: Fields,
}

impl RawSpan {
    pub(crate) fn new(callsite: &'static Callsite, (clock, start): (Clock, Instant), privacy: Privacy) -> RawSpan {
        RawSpan {
            callsite,
            kind: callsite.kind,
            context: SpanContext::NONE,
            parent: Parent::None,
            run: SpanId::INVALID,
            clock,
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
            has_children: false,
            host_holds: false,
            is_scrubbed: false,
            note: None,
            extras: None,
        }
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(crate) fn reply(&self) -> Option<&Reply> {
        self.extras.as_ref()?.reply.as_ref()
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.extras.as_ref()?.failure.as_ref()
    }

    pub(crate) fn is_top(&self) -> bool {
        !matches!(self.parent, Parent::Ours(_))
    }

    pub(crate) fn duration(&self) -> Duration {
        self.end - self.start
    }

    /// A copy that can be read while the span goes on. It has no stream, as reading one uses it up.
    pub(crate) fn snapshot(&self) -> RawSpan {
        let mut copy = RawSpan { note: None, ..self.clone() };
        if let Some(extras) = &mut copy.extras {
            (extras.stream, extras.scores) = Default::default();
            extras.earlier_attempts.iter_mut().for_each(|attempt| attempt.extras_mut().stream = None);
        }
        copy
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
            return extras.events.push(event);
        }
        extras.dropped_events = extras.dropped_events.saturating_add(1);
        self.loss = self.loss.max(Loss::Cut);
    }

    pub(crate) fn add_link(&mut self, link: SpanContext) {
        let links = &mut self.extras_mut().links;
        if links.len() < EVENT_LIMIT { links.push(link) } else { self.loss = self.loss.max(Loss::Cut) }
    }

    /// How long a stream took to its first token, as we saw it or else as a library says.
    pub(crate) fn first_token(&self) -> Option<Duration> {
        let recorded = || Duration::try_from_secs_f64(self.fields.get(Meaning::FirstChunk)?.float()?).ok();
        self.reply().and_then(|reply| reply.first_token).or_else(recorded)
    }

    pub(crate) fn url(&self) -> Option<&str> {
        self.fields.get(Meaning::Url)?.str()
    }

    /// The provider and model of a call.
    pub(crate) fn model(&self) -> (Option<Text<'_>>, Option<Text<'_>>) {
        let (prefix, model) = match self.fields.label(Meaning::Model) {
            Some(Text::Borrowed(model)) => {
                let (provider, model) = vendor::split_model(model);
                (provider, Some(model.into()))
            }
            other => {
                (None, other.or_else(|| self.fields.label(Meaning::BodyModel)).or_else(|| route::model(self.url()?)))
            }
        };
        let known =
            || Some(prefix.or_else(|| vendor::of_url(self.url()?)).or_else(|| self.reply()?.api?.provider)?.into());
        (self.fields.label(Meaning::Provider).or_else(known), model)
    }

    /// Which agent, tool, model or signal type this span is about.
    pub(crate) fn subject(&self) -> Option<Text<'_>> {
        match self.kind {
            Kind::Llm => self.model().1,
            Kind::Tool => self.fields.label(Meaning::Name).or(self.callsite.suffix.map(Text::from)),
            _ => self.fields.label(Meaning::Name),
        }
    }

    pub(crate) fn instance(&self) -> Option<Text<'_>> {
        let inherited = self.inherited.as_ref().and_then(|inherited| inherited.get(Meaning::Instance));
        inherited.or_else(|| self.fields.get(Meaning::Instance)).map(Value::text)
    }

    /// The memory that the span holds. What it shares with an ancestor or an earlier call counts there.
    pub(crate) fn bytes(&self) -> usize {
        let extras = self.extras.as_ref().map_or(0, |extras| {
            size_of::<Extras>()
                + extras.events.capacity() * size_of::<RawEvent>()
                + extras.events.iter().map(|event| event.fields.heap_bytes()).sum::<usize>()
                + extras.scores.iter().map(|score| size_of::<RawScore>() + score.fields.heap_bytes()).sum::<usize>()
                + extras.links.capacity() * size_of::<SpanContext>()
                + extras.stream.as_ref().map_or(0, |stream| stream.bytes())
                + extras.failure.iter().flat_map(Failure::texts).map(SmolStr::len).sum::<usize>()
                + extras.earlier_attempts.iter().map(RawSpan::bytes).sum::<usize>()
        });
        let inherited = if self.fields.has_any(Meaning::INHERITED) { size_of::<Inherited>() } else { 0 };
        size_of::<RawSpan>() + self.fields.heap_bytes() + inherited + extras
    }

    /// Gives up all content, keeping structure, counts and status.
    pub(crate) fn shed(&mut self) {
        self.read_outcome(&Default::default());
        self.take_inherited();
        let before = self.bytes();
        let shorten = |text: &mut SmolStr| *text = text::whole_words(text, SHED_LIMIT).into();
        let is_structure = |Field { role, value, .. }: &mut Field| match value {
            Value::Text(text) if role.meaning.is_label() => {
                shorten(text);
                true
            }
            _ => value.heap_bytes() <= if role.meaning.class() == Class::Detail { SHED_LIMIT } else { 0 },
        };
        self.fields.retain(is_structure);
        if let Some(extras) = &mut self.extras {
            extras.scores.iter_mut().for_each(|score| score.fields.retain(is_structure));
            let events = std::mem::take(&mut extras.events);
            extras.dropped_events = extras.dropped_events.saturating_add(events.len() as u32);
            extras.failure.iter_mut().flat_map(Failure::texts_mut).for_each(shorten);
        }
        if self.bytes() < before {
            self.loss = Loss::Shed;
        }
    }
}
