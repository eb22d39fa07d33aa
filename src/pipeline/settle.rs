//! Takes a closed span to its end: a queue, the host's layer, its run's waiting room, or nowhere.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::MutexGuard;
use tracing::level_filters::LevelFilter;
use tracing::span::Id;

use super::Pipeline;
use crate::host::{self, Bridge, Twin};
use crate::ledger::Fate;
use crate::openinference::Target;
use crate::record::{Loss, Parent, Record, Status};
use crate::run::{Action, Closed, NodeKey, Run, Span, Tree};
use crate::telemetry::logs;
use crate::voice::Topic;

/// Takes records for our own destinations.
type Queue<'q> = &'q mut dyn FnMut(Box<Record>);

/// What settling a span takes besides its record.
pub(super) struct Ticket {
    id: Id,
    pub(super) run: Arc<Run>,
    node: NodeKey,
    twin: Option<Arc<Twin>>,
    level: LevelFilter,
}

impl Pipeline {
    /// Settles a span here, or has the worker do it if that means parsing a body.
    pub(crate) fn finish(&self, span: Span) {
        let Span { id, mut record, run, node, twin, level, has_children, .. } = span;
        let (ledger, lane, ticket) = (&self.shared.ledger, run.lane, Ticket { id, run, node, twin, level });
        ledger.closed();
        let Some(inbox) = &self.inbox else { return self.settle(record, ticket, &mut drop) };
        // Tracers and the host's layer need the span now, on this thread.
        let can_wait = self.tracers.is_none() && self.bridge.is_none();
        // A run is settled in order, so whatever closes after a waiting span waits too.
        let should_wait = record.has_unread_bodies() || ticket.run.deferred.load(Ordering::Acquire) > 0;
        if can_wait && should_wait && ledger.admit(&mut record, has_children) {
            ticket.run.deferred.fetch_add(1, Ordering::Relaxed);
            ticket.run.subscriber.get_or_init(|| self.shared.voice.subscriber());
            return inbox.push(lane, record, Some(ticket));
        }
        self.settle(record, ticket, &mut |record| inbox.push(lane, record, None));
    }

    pub(super) fn settle(&self, mut record: Box<Record>, ticket: Ticket, queue: Queue<'_>) {
        let Ticket { id, run, node, twin, level } = ticket;
        let shared = &*self.shared;
        let policies = self.policies.load();
        let policy = policies.of(record.instance().as_deref());
        record.privacy = record.privacy.stricter(policy.privacy);
        record.read_bodies();

        let host = self.bridge.as_ref().zip(twin.clone());
        let withdraw = || host.as_ref().is_none_or(|(bridge, twin)| twin.context().is_none() && bridge.withdraw(twin));
        let mut closed = Closed { record, twin, admitted: false };
        let mut tree = run.tree.lock();
        let (action, summary) = tree.settle(node, &mut closed, (level, policy), &shared.ledger, withdraw);
        self.release(tree, queue);

        if let (Action::Export, Some(bridge)) = (action, &self.bridge) {
            take_host_ids(bridge, &mut closed);
        }
        let record = &closed.record;
        if let Some(metrics) = &self.metrics {
            metrics.span(record, &summary);
        }
        if let Some(tracers) = &self.tracers {
            let (data, _) = shared.translate(record, Target::default());
            let failed = record.status == Status::Error;
            tracers.call(&id, &shared.voice, |tracer| {
                if failed { tracer.span_exception(&id, &data) } else { tracer.span_stop(&id, &data) }
            });
        }
        logs::span(record, &summary, level, self.trace_pages.as_deref().filter(|_| action == Action::Export), shared);

        if action == Action::Hold {
            // Another thread may have brought the verdict meanwhile.
            let mut tree = run.tree.lock();
            tree.hold(closed, &shared.ledger);
            self.release(tree, queue);
        } else {
            self.route(closed, action, queue);
        }
    }

    /// Unlocks a run, and routes the spans that it held if it has its verdict.
    #[inline]
    fn release(&self, mut tree: MutexGuard<'_, Tree>, queue: Queue<'_>) {
        if let Some((verdict, held)) = tree.release(&self.shared.ledger) {
            drop(tree);
            held.into_iter().for_each(|held| self.route(held, verdict, queue));
        }
    }

    fn route(&self, mut closed: Closed, action: Action, queue: Queue<'_>) {
        let shared = &*self.shared;
        let mut fate = Fate::Filtered;
        if let (Action::Export, Some(bridge)) = (action, &self.bridge) {
            take_host_ids(bridge, &mut closed);
            if let Some(context) =
                closed.twin.as_ref().and_then(|twin| twin.context()).filter(|_| closed.record.context.is_sampled())
            {
                host::fill(context, shared.translate(&closed.record, host::TARGET).0);
                fate = Fate::Exported;
            }
        }
        let Closed { record, admitted, .. } = closed;
        if action == Action::Export && record.context.is_sampled() {
            if record.loss == Loss::Shed || !admitted {
                self.warn_of_memory(admitted);
            }
            match &self.inbox {
                Some(_) if admitted => return queue(record),
                Some(_) => fate = Fate::QueueFull,
                None => {}
            }
        }
        shared.ledger.ended(fate, record.loss);
        shared.ledger.release(record.charged);
    }

    #[cold]
    fn warn_of_memory(&self, admitted: bool) {
        let loss = if admitted {
            "nearly used up, so new spans lose their content (`jido.content = shed`)"
        } else {
            "used up, so new spans are dropped"
        };
        let bound = self.shared.ledger.bound;
        self.shared.voice.warn(Topic("memory", admitted.into()), || {
            format!("the {bound} bytes allowed for waiting spans are {loss}")
        });
    }
}

/// Under a handed-over layer, the host's tracer chooses the ids and does the sampling.
fn take_host_ids(bridge: &Bridge, Closed { record, twin, .. }: &mut Closed) {
    let Some(twin) = twin.as_ref().filter(|_| !record.host_holds) else { return };
    bridge.start(twin);
    if let Some(context) = twin.span_context() {
        if let Some(parent) = twin.parent.as_ref().and_then(|parent| parent.span_context()) {
            record.parent = Parent::Ours(parent.span_id());
        }
        record.adopt(context);
    }
}
