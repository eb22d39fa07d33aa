//! `jido.context` spans. They are never exported, and only give their fields to the jido spans beneath them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tracing::span::Id;
use tracing::{Dispatch, Span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

use super::copy::{Copier, Roles, Rules};
use super::{Parents, Recorder, upwards};
use crate::observe::diagnostics::Topic;
use crate::raw::{Field, Fields, Inherited, Value};
use crate::run::Entry;
use crate::schema::{Callsite, Meaning};

/// A library's span that is only a score waits for its close as one of these too.
pub(crate) struct ContextSpan {
    pub(super) callsite: &'static Callsite,
    pub(super) fields: Fields,
    passes_down: Option<Arc<Inherited>>,
}

/// The context spans between a place in the program and the nearest jido span above it, innermost first.
#[derive(Default)]
pub(crate) struct Given(Vec<Arc<ContextSpan>>);

impl Given {
    /// What they pass down, outermost first.
    pub(crate) fn layers(&self) -> Vec<Arc<Inherited>> {
        self.0.iter().rev().filter_map(|context| context.passes_down.clone()).collect()
    }

    /// The innermost value of an inherited field.
    pub(crate) fn get(&self, meaning: Meaning) -> Option<&Value> {
        self.0.iter().find_map(|context| context.passes_down.as_ref()?.get(meaning))
    }

    /// Adds the fields that go only to the topmost spans, where `fields` lack them.
    pub(crate) fn add_to(&self, fields: &mut Fields) {
        let all = || self.0.iter().map(|context| &context.fields);
        if let Some(joins) = all().find(|own| own.label(Meaning::Traceparent).is_some())
            && fields.label(Meaning::Traceparent).is_none()
        {
            joins.all(Meaning::Traceparent).chain(joins.all(Meaning::Tracestate)).for_each(|of| fields.set(of.clone()));
        }
        if let Some(cause) =
            all().find_map(|own| own.named(CAUSATION_ID)).filter(|_| fields.named(CAUSATION_ID).is_none())
        {
            fields.set(Field::new(CAUSATION_ID, Meaning::Label, cause.clone()));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub(crate) const CAUSATION_ID: &str = "causation_id";

impl Recorder {
    pub(super) fn open_context(
        &self,
        id: &Id,
        callsite: &'static Callsite,
        fill: impl FnOnce(&mut Copier<'_, Fields>),
    ) {
        if !self.has_contexts() {
            self.has_contexts.store(true, Relaxed);
        }
        self.pipeline.contexts.insert(id, self.context_span(callsite, Fields::default(), fill));
    }

    /// Returns whether the span is a context. Spans that are open beneath it already keep what they were given.
    pub(super) fn record_on_context(&self, id: &Id, fill: impl FnOnce(&mut Copier<'_, Fields>)) -> bool {
        let Some(known) = self.context(id) else { return false };
        let changed = self.context_span(known.callsite, known.fields.clone(), fill);
        self.pipeline.contexts.entry(id, |entry| *entry = changed).is_some()
    }

    fn context_span(
        &self,
        callsite: &'static Callsite,
        fields: Fields,
        fill: impl FnOnce(&mut Copier<'_, Fields>),
    ) -> Arc<ContextSpan> {
        // Privacy is that of each span beneath it, and is applied when that one leaves.
        let rules = Rules { callsite, kind: callsite.kind, privacy: Default::default(), reads: self.pipeline.reads };
        let mut copier = Copier::new(rules, Roles::Declared, fields);
        fill(&mut copier);
        Arc::new(ContextSpan { callsite, passes_down: Inherited::of(&copier.fields), fields: copier.fields })
    }

    /// Spares a program that has never had one a second walk up each span's parents.
    #[inline]
    fn has_contexts(&self) -> bool {
        self.has_contexts.load(Relaxed)
    }

    #[inline]
    pub(super) fn context(&self, id: &Id) -> Option<Arc<ContextSpan>> {
        self.pipeline.contexts.entry(id, |context| context.clone())
    }

    /// The context spans from `direct` up to the first span for which `ends` is true.
    pub(super) fn given(&self, direct: Option<Id>, parents: Parents<'_>, ends: impl Fn(&Entry) -> bool) -> Given {
        if !self.has_contexts() {
            return Given::default();
        }
        let below =
            upwards(direct, parents).take_while(|id| self.pipeline.table.entry(id, |of| ends(of)) != Some(true));
        Given(below.filter_map(|id| self.context(&id)).collect())
    }

    /// The nearest live span of ours from `id` upwards, and the context spans on the way.
    pub(crate) fn around(&self, subscriber: &Dispatch, id: &Id) -> (Option<Id>, Given) {
        let registry = subscriber.downcast_ref::<Registry>();
        let parents = |id: &Id| Some(registry?.span(id)?.parent()?.id());
        let is_ours = |entry: &Entry| matches!(entry, Entry::Live(span) if !span.is_implied);
        let mut all = upwards(Some(id.clone()), &parents);
        (
            all.find(|id| self.pipeline.table.entry(id, |of| is_ours(of)) == Some(true)),
            self.given(Some(id.clone()), &parents, is_ours),
        )
    }

    /// Says so if a span that one of our helpers made was rejected, though our level is on.
    pub(crate) fn notice_filtered(span: &Span) {
        if span.is_disabled()
            && let Some(recorder) = Recorder::if_on(&tracing::dispatcher::get_default(Dispatch::clone))
        {
            let diagnostics = &recorder.pipeline.shared.diagnostics;
            diagnostics.hint(Topic("helper filtered", 0), || {
                "a model call, tool call or context is not traced, as a global filter rejects INFO spans with the target \
                 `jido`; add `jido=info` to that filter, or put it on your logging layer"
                    .into()
            });
            diagnostics.write_waiting();
        }
    }
}
