//! Takes a closed span to its end: a queue, the host's layer, its run's waiting room, or nowhere.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::MutexGuard;
use tracing::level_filters::LevelFilter;
use tracing::span::Id;

use super::Pipeline;
use crate::bridge::{self, Bridge, HostSpan};
use crate::conventions::openinference::Target;
use crate::observe::diagnostics::Topic;
use crate::observe::logs;
use crate::observe::stats::Disposition;
use crate::raw::{Loss, Parent, RawSpan, Status};
use crate::run::{Action, Closed, NodeKey, OpenSpan, Run, Tree};

/// Takes records for our own destinations.
type Queue<'q> = &'q mut dyn FnMut(Box<RawSpan>);

/// What settling a span takes besides its record.
pub(super) struct Ticket {
    id: Id,
    pub(super) run: Arc<Run>,
    node: NodeKey,
    host_span: Option<Arc<HostSpan>>,
    level: LevelFilter,
}

impl Pipeline {
    /// Settles a span here, or has the worker do it if that means parsing a body.
    pub(crate) fn finish(&self, span: OpenSpan) {
        let OpenSpan { id, mut raw, run, node, host_span, level, has_children, .. } = span;
        let (counters, shard, ticket) = (&self.shared.counters, run.shard, Ticket { id, run, node, host_span, level });
        counters.closed();
        let Some(inbox) = &self.inbox else { return self.settle(raw, ticket, &mut drop) };
        // Tracers and the host's layer need the span now, on this thread.
        let can_wait = self.tracers.is_none() && self.bridge.is_none();
        // A run is settled in order, so whatever closes after a waiting span waits too.
        let should_wait = raw.has_unread_bodies() || ticket.run.deferred.load(Ordering::Acquire) > 0;
        if can_wait && should_wait && counters.admit(&mut raw, has_children) {
            ticket.run.deferred.fetch_add(1, Ordering::Relaxed);
            ticket.run.subscriber.get_or_init(|| self.shared.diagnostics.subscriber());
            return inbox.push(shard, raw, Some(ticket));
        }
        self.settle(raw, ticket, &mut |raw| inbox.push(shard, raw, None));
    }

    pub(super) fn settle(&self, mut raw: Box<RawSpan>, ticket: Ticket, queue: Queue<'_>) {
        let Ticket { id, run, node, host_span, level } = ticket;
        let shared = &*self.shared;
        let policies = self.policies.load();
        let policy = policies.of(raw.instance().as_deref());
        raw.privacy = raw.privacy.stricter(policy.privacy);
        raw.read_bodies();

        let host = self.bridge.as_ref().zip(host_span.clone());
        let withdraw = || {
            host.as_ref().is_none_or(|(bridge, host_span)| host_span.context().is_none() && bridge.withdraw(host_span))
        };
        let mut closed = Closed { raw, host_span, admitted: false };
        let mut tree = run.tree.lock();
        let (action, summary) = tree.settle(node, &mut closed, (level, policy), &shared.counters, withdraw);
        self.release(tree, queue);

        if let (Action::Export, Some(bridge)) = (action, &self.bridge) {
            take_host_ids(bridge, &mut closed);
        }
        let raw = &closed.raw;
        if let Some(metrics) = &self.metrics {
            metrics.span(raw, &summary);
        }
        if let Some(tracers) = &self.tracers {
            let (data, _) = shared.translate(raw, Target::default());
            let failed = raw.status == Status::Error;
            tracers.call(&id, &shared.diagnostics, |tracer| {
                if failed { tracer.span_exception(&id, &data) } else { tracer.span_stop(&id, &data) }
            });
        }
        logs::span(raw, &summary, level, self.trace_pages.as_deref().filter(|_| action == Action::Export), shared);

        if action == Action::Hold {
            // Another thread may have brought the verdict meanwhile.
            let mut tree = run.tree.lock();
            tree.hold(closed, &shared.counters);
            self.release(tree, queue);
        } else {
            self.route(closed, action, queue);
        }
    }

    /// Unlocks a run, and routes the spans that it held if it has its verdict.
    #[inline]
    fn release(&self, mut tree: MutexGuard<'_, Tree>, queue: Queue<'_>) {
        if let Some((verdict, held)) = tree.release(&self.shared.counters) {
            drop(tree);
            held.into_iter().for_each(|held| self.route(held, verdict, queue));
        }
    }

    fn route(&self, mut closed: Closed, action: Action, queue: Queue<'_>) {
        let shared = &*self.shared;
        let mut disposition = Disposition::Filtered;
        if let (Action::Export, Some(bridge)) = (action, &self.bridge) {
            take_host_ids(bridge, &mut closed);
            if let Some(context) = closed
                .host_span
                .as_ref()
                .and_then(|host_span| host_span.context())
                .filter(|_| closed.raw.context.is_sampled())
            {
                bridge::fill(context, shared.translate(&closed.raw, bridge::TARGET).0);
                disposition = Disposition::Exported;
            }
        }
        let Closed { raw, admitted, .. } = closed;
        if action == Action::Export && raw.context.is_sampled() {
            if raw.loss == Loss::Shed || !admitted {
                self.warn_of_memory(admitted);
            }
            match &self.inbox {
                Some(_) if admitted => return queue(raw),
                Some(_) => disposition = Disposition::QueueFull,
                None => {}
            }
        }
        shared.counters.ended(disposition, raw.loss);
        shared.counters.release(raw.charged);
    }

    #[cold]
    fn warn_of_memory(&self, admitted: bool) {
        let loss = if admitted {
            "nearly used up, so new spans lose their content (`jido.content = shed`)"
        } else {
            "used up, so new spans are dropped"
        };
        let bound = self.shared.counters.bound;
        self.shared.diagnostics.warn(Topic("memory", admitted.into()), || {
            format!("the {bound} bytes allowed for waiting spans are {loss}")
        });
    }
}

/// Under a handed-over layer, the host's tracer chooses the ids and does the sampling.
fn take_host_ids(bridge: &Bridge, Closed { raw, host_span, .. }: &mut Closed) {
    let Some(host_span) = host_span.as_ref().filter(|_| !raw.host_holds) else { return };
    bridge.start(host_span);
    if let Some(context) = host_span.span_context() {
        if let Some(parent) = host_span.parent.as_ref().and_then(|parent| parent.span_context()) {
            raw.parent = Parent::Ours(parent.span_id());
        }
        raw.adopt(context);
    }
}
