//! An open span is entered, left, recorded on, and closed.

use std::time::SystemTime;

use opentelemetry::trace::{SpanContext, TraceContextExt};
use smallvec::SmallVec;
use tracing::span::Id;

use super::capture::{Capture, Roles, Rules};
use super::{Parents, Recorder, ambient};
use crate::host;
use crate::record::{Cause, Record};
use crate::run::{Entry, Span};
use crate::schema::{Kind, Slot};

impl Recorder {
    /// Runs `with` if the span is a live one of ours. `None` means that it is the application's.
    #[inline]
    fn ours<T>(&self, id: &Id, with: impl FnOnce(&mut Span) -> T) -> Option<Option<T>> {
        self.pipeline.table.entry(id, |entry| match entry {
            Entry::Live(span) if span.is_implied => None,
            Entry::Live(span) => Some(Some(with(span))),
            Entry::Off(_) => Some(None),
        })?
    }

    pub(super) fn rules(&self, span: &Span) -> Rules {
        let record = &span.record;
        // The host's sampler may yet overrule ours.
        let reads = self.reads(Some(&record.context).filter(|_| span.ids_final));
        Rules { site: record.site, kind: record.kind, privacy: record.privacy, reads }
    }

    /// Returns whether the span is ours, as the methods below do.
    pub(crate) fn record(&self, id: &Id, roles: Roles, fill: impl FnOnce(&mut Capture<'_>)) -> bool {
        let run_of_call = |span: &Span| (span.record.kind == Kind::Llm).then(|| span.run.clone());
        let Some(found) = self.ours(id, |span| (self.rules(span), run_of_call(span))) else { return false };
        let Some((rules, run)) = found else { return true };
        let mut capture = Capture::new(rules, roles, SmallVec::new());
        capture.history = run.as_ref().map(|run| &run.history);
        fill(&mut capture);
        let Capture { fields, notes, .. } = capture;
        let wants_ids = self.pipeline.table.live(id, |span| {
            let (record, mut is_passed_down) = (&mut *span.record, false);
            notes.apply(record);
            for field in fields {
                let slot = field.role.slot;
                if !matches!(slot, Slot::Instance | Slot::Traceparent) {
                    record.fields.set(field);
                    if slot == Slot::Operation {
                        record.read_operation();
                    }
                    is_passed_down |= slot.is_inherited() || slot == Slot::Iteration;
                }
            }
            touch(record);
            if is_passed_down {
                span.run.tree.lock().update(span.node, record);
            }
            !span.ids_final && record.progress.outcome
        });
        if wants_ids == Some(true) {
            self.adopt_ids(id, true);
        }
        true
    }

    pub(super) fn enter(&self, id: &Id) -> bool {
        let pipeline = &self.pipeline;
        // With no destination, a span made current would be a parent that nobody ever receives.
        let current = |span: &Span| {
            let is_shown = pipeline.has_destination() && !span.record.site.is_internal();
            match &span.twin {
                Some(twin) => (None, (is_shown && span.is_sure).then(|| twin.clone())),
                None if is_shown && !span.record.host_holds => {
                    (ambient::with(|current| current.with_remote_span_context(span.record.context.clone())), None)
                }
                None => (None, None),
            }
        };
        let entered = self.ours(id, |span| {
            let progress = &mut span.record.progress;
            progress.depth += 1;
            progress.entered = true;
            progress.amid_panic =
                std::thread::panicking() && (progress.amid_panic || progress.last.is_none() || progress.outcome);
            span.ids_final.then(|| current(span))
        });
        let Some(Some(known)) = entered else { return entered.is_some() };
        let adopted = || {
            self.adopt_ids(id, true);
            pipeline.table.live(id, |span| current(span))
        };
        match known.or_else(adopted) {
            Some((Some(context), _)) => ambient::attach(id, context),
            Some((_, Some(twin))) => {
                if let Some(context) = pipeline.bridge.as_ref().and_then(|bridge| bridge.start(&twin)) {
                    ambient::attach(id, context.clone());
                }
            }
            _ => {}
        }
        if let Some(tracers) = &pipeline.tracers {
            tracers.call(id, &pipeline.shared.voice, |tracer| tracer.span_enter(id));
        }
        true
    }

    pub(super) fn exit(&self, id: &Id) -> bool {
        let exited = self.ours(id, |span| {
            span.record.progress.depth = span.record.progress.depth.saturating_sub(1);
            touch(&mut span.record);
            notice_panic(&mut span.record);
        });
        if let Some((tracers, _)) = self.pipeline.tracers.as_ref().zip(exited.flatten()) {
            tracers.call(id, &self.pipeline.shared.voice, |tracer| tracer.span_exit(id));
        }
        // Also for a span that shutdown switched off while it was entered.
        exited.inspect(|_| ambient::detach(id)).is_some()
    }

    pub(super) fn follow(&self, id: &Id, earlier: &Id) -> bool {
        let ours = self.ours(id, |_| ());
        if ours.flatten().is_some()
            && let Some(link) = self.context_of(earlier).filter(SpanContext::is_valid)
        {
            self.pipeline.table.live(id, |span| span.record.add_link(link));
        }
        ours.is_some()
    }

    /// The ids under which any open span will be exported, as far as they are known.
    fn context_of(&self, id: &Id) -> Option<SpanContext> {
        if self.ours(id, |span| span.ids_final) == Some(Some(false)) {
            self.adopt_ids(id, true);
        }
        match self.ours(id, |span| (span.record.context.clone(), span.twin.clone(), span.is_sure)) {
            Some(Some((context, None, _))) => Some(context),
            Some(Some((_, Some(twin), is_sure))) => {
                self.pipeline.bridge.as_ref().filter(|_| is_sure).and_then(|bridge| bridge.start(&twin));
                twin.span_context()
            }
            Some(None) => None,
            None => {
                Some(host::context_of(id, &self.pipeline.shared.voice.subscriber()?)?.span().span_context().clone())
            }
        }
    }

    /// Makes sure that a span is exported, as something outside is about to refer to it, and returns its ids.
    pub(crate) fn pin(&self, id: &Id) -> Option<SpanContext> {
        self.pipeline
            .table
            .live(id, |span| {
                if !span.is_sure && self.pipeline.has_destination() {
                    span.run.tree.lock().pin(span.node);
                }
                span.twin.clone()
            })?
            .zip(self.pipeline.bridge.as_ref())
            .and_then(|(twin, bridge)| bridge.start(&twin).map(drop));
        self.context_of(id)
    }

    pub(super) fn close(&self, id: &Id, parents: Parents<'_>) -> bool {
        let pipeline = &self.pipeline;
        let mut span = match pipeline.table.remove(id) {
            Some(Entry::Live(span)) => span,
            other => return other.is_some(),
        };
        if !span.ids_final {
            pipeline.table.insert(id, Entry::Live(span));
            self.adopt_ids(id, false);
            pipeline.table.live(id, |span| span.ids_final = true);
            return self.close(id, parents);
        }
        let record = &mut span.record;
        // A span that has been left is not in the way of a later panic, unless it still waits for its outcome.
        if !record.progress.entered || record.progress.expects_outcome {
            notice_panic(record);
        }
        if record.may_end_at_close() {
            record.progress.closed = Some(SystemTime::now());
        }
        if record.site.is_gen_ai() && record.kind == Kind::Llm {
            parents(id).inspect(|around| self.tell_implied_agent(around, record));
        }
        let is_ours = !span.is_implied;
        pipeline.finish(span);
        is_ours
    }

    /// An implied agent's input is that of its first model call; its output, outcome and end are those of the last.
    fn tell_implied_agent(&self, around: &Id, call: &Record) {
        self.pipeline.table.live(around, |agent| {
            if agent.is_implied {
                let agent = &mut agent.record;
                let asked =
                    call.fields.all(Slot::InputMessages).filter(|_| agent.fields.get(Slot::InputMessages).is_none());
                let told: SmallVec<[_; 2]> = asked.chain(call.fields.all(Slot::OutputMessages)).cloned().collect();
                // An earlier turn's reply is not the answer of a run whose last call gave none.
                agent.fields.retain(|field| field.role.slot != Slot::OutputMessages);
                told.into_iter().for_each(|field| agent.fields.set(field));
                (agent.progress.outcome, agent.progress.last) = (call.progress.outcome, Some(SystemTime::now()));
            }
        });
    }
}

/// Notes activity. While the span is entered its exit is still to come, so the clock is spared.
pub(super) fn touch(record: &mut Record) {
    if record.progress.depth == 0 {
        record.progress.last = Some(SystemTime::now());
    }
}

fn notice_panic(record: &mut Record) {
    if std::thread::panicking() && !record.progress.amid_panic {
        record.fail(Cause::Panic, "a panic unwound through this span".into());
    }
}
