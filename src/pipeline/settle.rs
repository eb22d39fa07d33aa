//! Takes a closed span to its end: the destinations' queues, the host's layer, its run's held spans, or nowhere.

use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use opentelemetry_sdk::trace::SpanData;
use parking_lot::MutexGuard;
use tracing::level_filters::LevelFilter;
use tracing::span::Id;

use super::Pipeline;
use crate::bridge::{self, Bridge, HostSpan};
use crate::conventions::ATTRIBUTE_LIMIT;
use crate::export::{Queues, Room, span_data};
use crate::model::{Loss, Parent, Status};
use crate::observe::logs;
use crate::observe::stats::Disposition;
use crate::raw::{RawSpan, Response, ResponseText};
use crate::run::{Action, Closed, Keep, NodeKey, OpenSpan, Run, Tree};

/// What settling a span takes besides the span.
pub(super) struct Ticket {
    id: Id,
    pub(super) run: Arc<Run>,
    node: NodeKey,
    level: LevelFilter,
}

impl Pipeline {
    /// The thread that closes a span settles it, unless a body has to be parsed first. Then the worker does, and
    /// also settles whatever else of that run closes meanwhile, as a parent must come after its children.
    pub(crate) fn finish(&self, span: OpenSpan) {
        let OpenSpan { id, raw, run, node, host_span, level, has_left: false, .. } = span else { return };
        self.shared.counters.closed();
        let (mut closed, ticket) = (Closed { raw, host_span, bytes: 0 }, Ticket { id, run, node, level });
        // Tracers and the host's layer need the span now, on this thread.
        let inbox = self.inbox().filter(|_| self.tracers.is_none() && self.bridge.is_none());
        let run = &ticket.run;
        if let Some(inbox) = inbox
            && (closed.raw.has_unread_bodies() || run.deferred.load(Ordering::Acquire) > 0)
            && self.admit(&mut closed, run)
        {
            run.deferred.fetch_add(1, Ordering::Relaxed);
            run.subscriber.get_or_init(|| self.shared.diagnostics.subscriber());
            return inbox.push(run.shard, closed, Some(ticket), &self.shared.memory);
        }
        self.settle(closed, ticket, None);
    }

    /// Makes room for a span to wait, at the price of its content if memory is nearly full.
    fn admit(&self, closed: &mut Closed, run: &Run) -> bool {
        let (memory, raw) = (&self.shared.memory, &mut closed.raw);
        let mut bytes = raw.bytes();
        // One that the worker has in hand is counted already.
        let mut room = memory.room(bytes.saturating_sub(closed.bytes));
        if room != Room::Whole {
            raw.shed();
            bytes = raw.bytes();
            room = memory.room(bytes);
        }
        let is_admitted = run.last_admitted.admits(raw.seniority(), room);
        closed.bytes = if is_admitted { bytes } else { 0 };
        is_admitted
    }

    /// Works out a span's status and sums, tells of it, and routes it. Only the worker has `queues`.
    pub(super) fn settle(&self, mut closed: Closed, ticket: Ticket, mut queues: Option<&mut Queues>) {
        let (Ticket { id, run, node, level }, shared) = (ticket, &*self.shared);
        let (policies, raw, response_text) = (self.policies.load(), &mut *closed.raw, ResponseText::default());
        let policy = policies.of_span(raw);
        raw.privacy = raw.privacy.stricter(policy.privacy);
        let response = raw.read_outcome(&response_text);
        #[cfg(feature = "prices")]
        raw.kind.is_call().then(|| raw.set_cost(self.prices.cost_of(raw)));

        let host = self.bridge.as_ref().zip(closed.host_span.clone());
        let withdraw = || host.as_ref().is_none_or(|(bridge, span)| span.context().is_none() && bridge.withdraw(span));
        let mut tree = run.tree.lock();
        let (action, summary) = tree.settle(node, &mut closed, (level, &policy), withdraw);
        self.release(tree, &run, queues.as_deref_mut());

        if let (Action::Export | Action::Wait, Some(bridge)) = (action, &self.bridge) {
            take_host_ids(bridge, &mut closed);
        }
        let raw = &mut *closed.raw;
        self.metrics.iter().for_each(|metrics| metrics.span(raw, &summary));
        logs::span(raw, &summary, level, self.trace_pages.as_deref().filter(|_| action == Action::Export), shared);
        if let Some(tracers) = &self.tracers {
            let (has_failed, data) = (raw.status == Status::Error, self.span_data(raw));
            tracers.call(&id, shared, |tracer| {
                if has_failed { tracer.span_exception(&id, &data) } else { tracer.span_stop(&id, &data) }
            });
        }

        if matches!(action, Action::Export | Action::Filter) {
            self.route(closed, action, response, &run, queues);
        } else if self.admit(&mut closed, &run) {
            // Another thread may have decided on the run meanwhile.
            let mut tree = run.tree.lock();
            tree.hold(node, closed, &shared.memory);
            self.release(tree, &run, queues);
        } else {
            self.drop_for_want_of_room(&closed.raw);
        }
    }

    /// A span as tracers get it.
    pub(crate) fn span_data(&self, raw: &mut RawSpan) -> SpanData {
        self.shared.redact(raw, None, |span| span_data::of(span, ATTRIBUTE_LIMIT, self.shared.conventions))
    }

    /// Routes the spans that wait to learn what they inherit, as they are.
    pub(super) fn stop_waiting(&self) {
        let mut runs = Vec::new();
        self.table.each(|span| runs.extend((span.run.tree.lock().doubts > 0).then(|| span.run.clone())));
        for run in runs {
            let mut tree = run.tree.lock();
            tree.doubts = 0;
            self.release(tree, &run, None);
        }
    }

    /// Unlocks a run, and routes the spans that it held once it is known whether it is kept.
    #[inline]
    pub(super) fn release(&self, mut tree: MutexGuard<'_, Tree>, run: &Run, mut queues: Option<&mut Queues>) {
        if let Some((action, held)) = tree.release() {
            drop(tree);
            held.into_iter().for_each(|(_, held)| self.route(held, action, None, run, queues.as_deref_mut()));
        }
    }

    fn route(
        &self,
        mut closed: Closed,
        action: Action,
        mut response: Option<Response<'_>>,
        run: &Run,
        queues: Option<&mut Queues>,
    ) {
        let mut disposition = Disposition::Filtered;
        if let (Action::Export, Some(bridge)) = (action, &self.bridge) {
            take_host_ids(bridge, &mut closed);
            let context = closed.host_span.take().and_then(|span| span.context().cloned());
            if let Some(context) = context.filter(|_| closed.raw.context.is_sampled()) {
                let data = self.shared.redact(&mut closed.raw, response.take(), |span| {
                    span_data::of(span, bridge::ROOM, self.shared.conventions)
                });
                bridge::fill(&context, data);
                disposition = Disposition::Exported;
            }
        }
        if action != Action::Export || !closed.raw.context.is_sampled() || !self.has_queues {
            (closed.raw.is_scrubbed && disposition == Disposition::Exported).then(|| self.shared.counters.scrubbed());
            return self.ended(&closed.raw, disposition);
        }
        match (queues, self.inbox()) {
            (Some(queues), _) => self.enqueue(closed, response, queues),
            (_, Some(inbox)) if closed.bytes > 0 || self.admit(&mut closed, run) => {
                inbox.push(run.shard, closed, None, &self.shared.memory)
            }
            (_, Some(_)) => self.drop_for_want_of_room(&closed.raw),
            (_, None) => self.lose_to_fork(&closed.raw),
        }
    }

    pub(super) fn enqueue(&self, mut closed: Closed, response: Option<Response<'_>>, queues: &mut Queues) {
        let so_far = if self.bridge.is_some() { Disposition::Exported } else { Disposition::Filtered };
        let carriers = closed.raw.score_carriers();
        closed.raw.cover(closed.raw.note.as_ref(), &mut queues.owed);
        queues.push(&mut closed.raw, response, so_far);
        carriers.into_iter().for_each(|mut carrier| queues.push(&mut carrier, None, so_far));
        if queues.is_full() {
            self.post(queues, None);
        }
    }

    /// Routes a span that belongs to no run.
    pub(crate) fn send_alone(&self, raw: RawSpan, host_span: Option<Arc<HostSpan>>) {
        static NO_RUN: LazyLock<Arc<Run>> = LazyLock::new(|| Run::new(Keep::Yes, None));
        let closed = Closed { raw: Box::new(raw), host_span, bytes: 0 };
        self.route(closed, Action::Export, None, &NO_RUN, None);
    }

    /// Counts a span that goes to no queue, and its scores.
    pub(super) fn ended(&self, raw: &RawSpan, disposition: Disposition) {
        self.shared.counters.ended(disposition, raw.loss);
        raw.inline_scores().iter().for_each(|_| self.shared.counters.ended(disposition, Loss::None));
    }

    #[cold]
    fn drop_for_want_of_room(&self, raw: &RawSpan) {
        self.shared.warn_of_memory(Room::None);
        self.ended(raw, Disposition::QueueFull);
    }
}

/// Under a handed-over layer, the host's tracer chooses the ids and does the sampling.
pub(super) fn take_host_ids(bridge: &Bridge, Closed { raw, host_span, .. }: &mut Closed) {
    let Some(host_span) = host_span.as_ref().filter(|_| !raw.host_holds) else { return };
    bridge.start(host_span);
    if let Some(context) = host_span.span_context() {
        if let Some(parent) = host_span.parent.as_ref().and_then(|parent| parent.span_context()) {
            raw.parent = Parent::Ours(parent.span_id());
        }
        raw.adopt(context);
    }
}
