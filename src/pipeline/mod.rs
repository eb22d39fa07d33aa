//! What happens to a span once it closes: it is settled, told of, and routed.

mod block;
mod inbox;
mod lingering;
mod notes;
#[cfg(feature = "prices")]
mod prices;
mod settle;
mod start;
mod watch;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use opentelemetry_sdk::trace::Sampler;
use parking_lot::Mutex;
use tracing::Dispatch;

pub(crate) use start::Options;

use crate::Error;
use crate::bridge::Bridge;
use crate::config::Policies;
use crate::export::{Shared, Signal, Waiter};
use crate::layer::ContextSpan;
use crate::observe::diagnostics::Topic;
use crate::observe::stats::{Disposition, Stats};
use crate::observe::{Metrics, Tracers};
use crate::raw::{Backlog, RawSpan, Released, Stream};
use crate::run::Table;
use crate::util::ids;
use inbox::{Command, Inbox};

/// How much of a span's content anything will read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reads {
    /// Only log lines are written.
    Structure,
    /// Metrics take model and tokens from bodies.
    Bodies,
    Everything,
}

/// Everything that one layer and its handles share.
pub(crate) struct Pipeline {
    pub(crate) policies: ArcSwap<Policies>,
    pub(crate) table: Table,
    pub(crate) contexts: Table<Arc<ContextSpan>>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) sampler: Sampler,
    pub(crate) reads: Reads,
    /// Present if the host's layer was handed over.
    pub(crate) bridge: Option<Bridge>,
    /// Present if there is any destination, and with it a worker.
    inbox: Option<Inbox>,
    /// Present if there is none.
    watcher: Option<(Once, Weak<Pipeline>)>,
    /// Present if there is a spool.
    released: Option<Arc<Released>>,
    /// There is a destination of our own.
    has_queues: bool,
    /// The one that our threads are in.
    process: u32,
    pub(crate) metrics: Option<Metrics>,
    #[cfg(feature = "prometheus")]
    pub(crate) prometheus: Option<crate::observe::Prometheus>,
    #[cfg(feature = "http")]
    pushed_metrics: Option<crate::export::PushedMetrics>,
    #[cfg(feature = "prices")]
    prices: prices::Prices,
    pub(crate) tracers: Option<Tracers>,
    /// What goes before a trace id to make a link to it.
    pub(crate) trace_pages: Option<String>,
    /// One of the destinations comes from `OTEL_EXPORTER_OTLP_*`.
    pub(crate) shares_endpoint: bool,
    pub(crate) timeout: Duration,
    pub(crate) lifecycle: Lifecycle,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    closing: AtomicBool,
    /// Shutdown gave up waiting.
    ran_out: AtomicBool,
    shutdown_result: OnceLock<Result<(), Error>>,
    /// The losses that `flush` has owned up to.
    reported: Mutex<Stats>,
}

impl Pipeline {
    /// Whether any span has a level other than `off`.
    pub(crate) fn is_on(&self) -> bool {
        self.policies.load().is_on()
    }

    pub(crate) fn has_destination(&self) -> bool {
        self.inbox.is_some()
    }

    /// `None` in a child that was forked from the process, as that has no threads.
    #[inline]
    fn inbox(&self) -> Option<&Inbox> {
        self.inbox.as_ref().filter(|_| self.process == ids::process())
    }

    #[cold]
    fn lose_to_fork(&self, raw: &RawSpan) {
        const CAUSE: &str = "this process was forked after the layer was set up, so its spans cannot be sent";
        self.ended(raw, Disposition::Failed);
        self.shared.trouble.lock().loss = Some(CAUSE.into());
        self.shared.diagnostics.hint(Topic("fork", 0), || format!("{CAUSE}; set the layer up after the fork"));
    }

    /// Sees to it that the items of an open stream do not pile up.
    pub(crate) fn join(&self, stream: &Arc<Stream>, backlog: Backlog) {
        match (&backlog, (backlog == Backlog::Due).then(|| self.inbox()).flatten()) {
            (Backlog::Small, _) => {}
            (Backlog::Due, Some(inbox)) => inbox.command(Command::Join(stream.clone())),
            _ => stream.catch_up(),
        }
    }

    #[inline]
    pub(crate) fn is_shut_down(&self) -> bool {
        self.lifecycle.closing.load(Ordering::Relaxed)
    }

    /// Meets the subscriber that the layer has become part of.
    pub(crate) fn attach(&self, subscriber: &Dispatch) {
        self.shared.diagnostics.attach(subscriber);
        if let Some(inbox) = self.inbox() {
            inbox.command(Command::Probe(subscriber.clone()));
        }
    }

    /// Has waiting lines written soon, if there is a worker to do it.
    pub(crate) fn wake_worker(&self) {
        self.inbox().into_iter().for_each(Inbox::wake_if_idle);
    }

    pub(crate) fn flush(&self) -> Result<(), Error> {
        let start = Instant::now();
        self.stop_waiting();
        let in_time = self.is_shut_down() || self.wait_for(Signal::Flush, start);
        // The worker takes no command after a shutdown's, so only that shutdown knows when all is over.
        if self.is_shut_down() {
            _ = self.shutdown();
        }
        self.push_metrics(false, start);
        self.write_lines(start);
        let mut reported = self.lifecycle.reported.lock();
        let stats = self.shared.stats();
        self.report_losses(&std::mem::replace(&mut reported, stats), &stats, if in_time { 0 } else { stats.queued })
    }

    pub(crate) fn shutdown(&self) -> Result<(), Error> {
        let start = Instant::now();
        let result = self.lifecycle.shutdown_result.get_or_init(|| {
            // First, or a span opened after the drain would stay open for good, and be missed.
            self.lifecycle.closing.store(true, Ordering::Relaxed);
            for mut span in self.table.drain() {
                span.raw.progress.expects_outcome = true;
                span.raw.progress.closed = Some(start);
                self.finish(span);
            }
            let in_time = self.wait_for(Signal::Shutdown, start);
            self.lifecycle.ran_out.store(!in_time, Ordering::Relaxed);
            self.shared.counters.abandon();
            self.push_metrics(true, start);
            let stats = self.shared.stats();
            // Other losses were warned of as they happened.
            if !in_time && stats.dropped_shutdown > 0 {
                self.shared.diagnostics.warn(Topic("shutdown", 0), || {
                    let waited =
                        self.timeout.min(Duration::from_millis(start.elapsed().as_millis() as u64 / 100 * 100 + 100));
                    format!("shutdown gave up after {waited:?}; spans lost in all: {}", stats.dropped)
                });
            }
            self.report_losses(&Stats::default(), &stats, 0)
        });
        self.write_lines(start);
        result.clone()
    }

    #[cfg_attr(not(feature = "http"), allow(unused_variables))]
    fn push_metrics(&self, is_last: bool, start: Instant) {
        #[cfg(feature = "http")]
        if let Some(metrics) = self.pushed_metrics.as_ref().filter(|_| self.process == ids::process()) {
            metrics.push(is_last, self.timeout.saturating_sub(start.elapsed()));
        }
    }

    fn write_lines(&self, start: Instant) {
        match self.inbox() {
            Some(_) => self.shared.diagnostics.flush(self.timeout.saturating_sub(start.elapsed())),
            None => self.shared.diagnostics.write_waiting(),
        }
    }

    /// Returns whether every destination got to the signal in time.
    fn wait_for(&self, signal: fn(Waiter) -> Signal, start: Instant) -> bool {
        let Some(inbox) = self.inbox() else { return true };
        // The last fiftieth is for waking up and reporting.
        let left = || (self.timeout - self.timeout / 50).saturating_sub(start.elapsed());
        let (done, all_done) = mpsc::channel();
        inbox.command(Command::Signal(signal(Waiter { done, since: start, patience: self.timeout })));
        // A destination that gives up says so. The others still get their time.
        let gave_up = std::iter::from_fn(|| all_done.recv_timeout(left()).ok()).count() > 0;
        !gave_up && all_done.try_recv() == Err(mpsc::TryRecvError::Disconnected)
    }

    /// Names a cause for each kind of loss since `before`, and for the spans that are `pending`.
    fn report_losses(&self, before: &Stats, now: &Stats, pending: u64) -> Result<(), Error> {
        const SILENCE: &str = "a destination did not answer in time";
        let lost = now.dropped.saturating_sub(before.dropped);
        if lost == 0 && pending == 0 {
            return Ok(());
        }
        let (trouble, ran_out) = (self.shared.trouble.lock(), self.lifecycle.ran_out.load(Ordering::Relaxed));
        let grew = |count: fn(&Stats) -> u64| count(now) > count(before);
        let (is_late, is_full) = (grew(|of| of.dropped_shutdown), grew(|of| of.dropped_queue_full));
        let has_failed = grew(|of| of.dropped_rejected + of.dropped_failed);
        let causes = [
            has_failed.then(|| trouble.loss.as_deref().unwrap_or("a destination failed")),
            (pending > 0 || (is_late && ran_out)).then(|| trouble.delay.as_deref().unwrap_or(SILENCE)),
            is_full.then_some(
                ["the memory bound was reached", "the bound of the spool or of memory was reached"]
                    [usize::from(self.keeps_notes())],
            ),
            (is_late && !ran_out).then_some("they came after shutdown"),
        ];
        Err(Error::Undelivered { lost, pending, cause: Vec::from_iter(causes.into_iter().flatten()).join("; ") })
    }
}
