//! The thread that empties the inbox, reads bodies, and passes batches to the destinations.
//! It never waits for one, so log lines and metrics go on during an outage.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use opentelemetry::Context;
use tracing::{Dispatch, Level, Metadata};

use super::Pipeline;
use super::inbox::{Command, Inbox};
use super::settle::Ticket;
use super::shard::Shard;
use crate::Error;
use crate::config::Setup;
use crate::export::{BATCH_LIMIT, Batch, Mail, Parcel};
use crate::observe::diagnostics::{Topic, metadata};
use crate::observe::stats::Disposition;
use crate::raw::{Loss, RawSpan};

/// The time between rounds while spans keep coming.
const ROUND: Duration = Duration::from_millis(50);
/// How long a program has to make its first span before a global filter is blamed.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) fn spawn(
    pipeline: Arc<Pipeline>,
    commands: mpsc::Receiver<Command>,
    posts: Vec<mpsc::Sender<Mail>>,
) -> Result<(), Error> {
    let run = move || {
        let _quiet = Context::enter_telemetry_suppressed_scope();
        if let Some(inbox) = &pipeline.inbox {
            Worker { pipeline: &pipeline, posts, parcels: Vec::new(), bytes: 0, vetoed_since: None }
                .run(inbox, &commands);
        }
    };
    thread::Builder::new()
        .name("jido-worker".into())
        .spawn(run)
        .map(drop)
        .map_err(|cause| Error::start("a thread", cause))
}

struct Worker<'p> {
    pipeline: &'p Pipeline,
    posts: Vec<mpsc::Sender<Mail>>,
    parcels: Vec<Parcel>,
    bytes: usize,
    vetoed_since: Option<Instant>,
}

impl Worker<'_> {
    fn run(mut self, inbox: &Inbox, commands: &mpsc::Receiver<Command>) {
        let (mut wait, mut spare) = (ROUND, Shard::default());
        loop {
            let command = commands.recv_timeout(wait).unwrap_or(Command::Wake);
            let mut busy = inbox.drain(&mut spare, |raw, ticket| self.take(raw, ticket)) || wait != ROUND;
            if !busy {
                // Set before a second look at the lanes, so that a span pushed after that look wakes us.
                inbox.set_idle(true);
                busy = inbox.drain(&mut spare, |raw, ticket| self.take(raw, ticket));
            }
            self.post_batch();
            self.blame_filter(matches!(command, Command::Flush(_) | Command::Shutdown(_)));
            self.pipeline.shared.diagnostics.write_waiting();
            match command {
                Command::Wake => {}
                Command::Probe(subscriber) => self.vetoed_since = vetoes(&subscriber).then(Instant::now),
                Command::Flush(done) => self.post(|| Mail::Flush(done.clone())),
                Command::Shutdown(done) => return self.post(|| Mail::Shutdown(done.clone())),
            }
            wait = if busy || self.vetoed_since.is_some() { ROUND } else { Duration::MAX };
            if wait == ROUND {
                inbox.set_idle(false);
            }
        }
    }

    fn take(&mut self, raw: Box<RawSpan>, ticket: Option<Ticket>) {
        match ticket {
            None => self.add(raw),
            Some(ticket) => {
                let (pipeline, run) = (self.pipeline, ticket.run.clone());
                // A meter that panics must not end all delivery.
                if catch_unwind(AssertUnwindSafe(|| pipeline.settle(raw, ticket, &mut |raw| self.add(raw)))).is_err() {
                    pipeline.shared.counters.ended(Disposition::Failed, Loss::None);
                    pipeline.shared.lose(1, "settling a span panicked");
                }
                run.deferred.fetch_sub(1, Ordering::Release);
            }
        }
    }

    fn add(&mut self, raw: Box<RawSpan>) {
        self.bytes += raw.charged;
        // A handed-over layer has exported it already.
        let disposition = if self.pipeline.bridge.is_some() { Disposition::Exported } else { Disposition::Filtered };
        self.parcels.push(Parcel::new(raw, disposition));
        if self.bytes >= BATCH_LIMIT / 4 {
            self.post_batch();
        }
    }

    fn post_batch(&mut self) {
        if !self.parcels.is_empty() {
            let (parcels, bytes) = (std::mem::take(&mut self.parcels), std::mem::take(&mut self.bytes));
            let batch = Arc::new(Batch { parcels, bytes, shared: self.pipeline.shared.clone() });
            // The last post gets our own handle, so that the ledger is up to date when its sender is done.
            for (post, batch) in self.posts.iter().zip(std::iter::repeat_n(batch, self.posts.len())) {
                _ = post.send(Mail::Batch(batch));
            }
        }
    }

    fn post(&self, mail: impl Fn() -> Mail) {
        self.posts.iter().for_each(|post| _ = post.send(mail()));
    }

    fn blame_filter(&mut self, now: bool) {
        let is_due = self.vetoed_since.take_if(|since| now || since.elapsed() > PATIENCE).is_some();
        let is_on = || self.pipeline.policies.load().max_level() >= Level::ERROR;
        if is_due && is_on() && self.pipeline.shared.counters.stats().seen == 0 {
            self.pipeline.shared.diagnostics.hint(Topic("global filter", 0), || {
                "no jido span has been seen, and a global filter rejects this program's INFO spans before any layer gets them; \
                 put the filter on your logging layer instead: `fmt::layer().with_filter(filter)`"
                    .into()
            });
        }
    }
}

/// Asked on this thread, because the question leaves per-layer filters with a stale answer.
fn vetoes(subscriber: &Dispatch) -> bool {
    let model = metadata!("jido.composer.agent", module_path!(), Level::INFO, &[], SPAN);
    let target = Setup::program().replace('-', "_");
    let fields = tracing::field::FieldSet::new(&[], model.callsite());
    !subscriber.enabled(&Metadata::new(
        model.name(),
        &target,
        Level::INFO,
        None,
        None,
        None,
        fields,
        tracing::metadata::Kind::SPAN,
    ))
}
