//! What happens to a span once it closes: it is settled, told of, and routed.

mod inbox;
mod settle;
mod shard;
mod start;
mod worker;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
use opentelemetry_sdk::trace::Sampler;
use tracing::Dispatch;

pub(crate) use inbox::Inbox;
pub(crate) use start::Options;

use crate::Error;
use crate::bridge::Bridge;
use crate::config::Policies;
use crate::export::Shared;
use crate::observe::diagnostics::Topic;
use crate::observe::stats::Stats;
use crate::observe::{Metrics, Tracers};
use crate::run::Table;
use inbox::Command;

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
    pub(crate) shared: Arc<Shared>,
    pub(crate) sampler: Sampler,
    pub(crate) reads: Reads,
    /// Present if the host's layer was handed over.
    pub(crate) bridge: Option<Bridge>,
    /// Present if there is a destination of our own.
    pub(crate) inbox: Option<Inbox>,
    pub(crate) metrics: Option<Metrics>,
    #[cfg(feature = "prometheus")]
    pub(crate) prometheus: Option<crate::observe::Prometheus>,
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
    /// Shutdown used up its timeout.
    ran_out: AtomicBool,
    verdict: OnceLock<Result<(), Error>>,
    /// How many losses `flush` has owned up to.
    reported: AtomicU64,
}

impl Pipeline {
    pub(crate) fn has_destination(&self) -> bool {
        self.inbox.is_some() || self.bridge.is_some()
    }

    #[inline]
    pub(crate) fn is_shut_down(&self) -> bool {
        self.lifecycle.closing.load(Ordering::Relaxed)
    }

    /// Meets the subscriber that the layer has become part of.
    pub(crate) fn attach(&self, subscriber: &Dispatch) {
        self.shared.diagnostics.attach(subscriber);
        if let Some(inbox) = &self.inbox {
            inbox.command(Command::Probe(subscriber.clone()));
        }
    }

    /// Has waiting lines written soon, if there is a worker to do it.
    pub(crate) fn wake_worker(&self) {
        self.inbox.iter().for_each(Inbox::wake_if_idle);
    }

    pub(crate) fn flush(&self) -> Result<(), Error> {
        let in_time = self.is_shut_down() || self.wait_for(Command::Flush, Instant::now());
        // The worker takes no command after a shutdown's, so only that shutdown knows when all is over.
        if self.is_shut_down() {
            _ = self.shutdown();
        }
        self.shared.diagnostics.write_waiting();
        let stats = self.shared.counters.stats();
        let lost = stats.dropped.saturating_sub(self.lifecycle.reported.fetch_max(stats.dropped, Ordering::Relaxed));
        self.verdict(&stats, lost, if in_time { 0 } else { stats.queued })
    }

    pub(crate) fn shutdown(&self) -> Result<(), Error> {
        let start = Instant::now();
        let verdict = self.lifecycle.verdict.get_or_init(|| {
            // First, or a span opened after the drain would stay open for good, and be missed.
            self.lifecycle.closing.store(true, Ordering::Relaxed);
            let now = SystemTime::now();
            for mut span in self.table.drain() {
                span.raw.progress.expects_outcome = true;
                span.raw.progress.closed = Some(now);
                self.finish(span);
            }
            let in_time = self.wait_for(Command::Shutdown, start);
            self.lifecycle.ran_out.store(!in_time, Ordering::Relaxed);
            self.shared.retry_timer.stop();
            self.shared.counters.abandon();
            let stats = self.shared.counters.stats();
            // Other losses were warned of as they happened.
            if !in_time && stats.dropped_shutdown > 0 {
                self.shared.diagnostics.warn(Topic("shutdown", 0), || {
                    format!("shutdown gave up after {:?}; spans lost in all: {}", self.timeout, stats.dropped)
                });
            }
            self.verdict(&stats, stats.dropped, 0)
        });
        self.shared.diagnostics.write_waiting();
        verdict.clone()
    }

    /// Returns whether every destination got to the command in time.
    fn wait_for(&self, command: fn(mpsc::Sender<()>) -> Command, start: Instant) -> bool {
        let Some(inbox) = &self.inbox else { return true };
        // The last fiftieth is for waking up and reporting.
        let left = (self.timeout - self.timeout / 50).saturating_sub(start.elapsed());
        let (done, all_done) = mpsc::channel();
        inbox.command(command(done));
        self.shared.retry_timer.hurry(|| all_done.recv_timeout(left)) != Err(mpsc::RecvTimeoutError::Timeout)
    }

    fn verdict(&self, stats: &Stats, lost: u64, pending: u64) -> Result<(), Error> {
        if lost == 0 && pending == 0 {
            return Ok(());
        }
        let own_cause = if stats.dropped_queue_full > 0 {
            "the memory bound was reached"
        } else if stats.dropped_shutdown > 0 && !self.lifecycle.ran_out.load(Ordering::Relaxed) {
            "they came after shutdown"
        } else {
            "a destination did not answer in time"
        };
        Err(Error::Undelivered {
            lost,
            pending,
            cause: self.shared.counters.trouble.lock().clone().unwrap_or(own_cause.into()),
        })
    }
}
