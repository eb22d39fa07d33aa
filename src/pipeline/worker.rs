//! The thread that reads, redacts and encodes spans. It waits for no destination and no logger, so metrics and log
//! lines go on during an outage, and delivery while the log is stuck.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tracing::{Dispatch, Level, Metadata};

use super::inbox::Command;
use super::settle::Ticket;
use super::{Pipeline, watch};
use crate::config::Setup;
use crate::export::{Queues, Signal};
use crate::model::Loss;
use crate::observe::diagnostics::Topic;
use crate::observe::stats::Disposition;
use crate::run::Closed;
use crate::schema::metadata;

/// The time between rounds while spans keep coming.
const ROUND: Duration = Duration::from_millis(50);
/// How long a program has to make its first span before a global filter is blamed.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Worker<'p> {
    pipeline: &'p Pipeline,
    queues: Queues,
    vetoed_since: Option<Instant>,
}

impl Worker<'_> {
    pub(super) fn run(pipeline: &Pipeline, commands: &mpsc::Receiver<Command>, queues: Queues) {
        let Some(inbox) = &pipeline.inbox else { return };
        let mut worker = Worker { pipeline, queues, vetoed_since: None };
        let (mut next_round, mut next_check) = (Instant::now(), Instant::now());
        loop {
            let mut signal = None;
            match commands.recv_timeout(next_round - Instant::now()) {
                Ok(Command::Join(stream)) => {
                    _ = catch_unwind(AssertUnwindSafe(|| stream.catch_up()));
                    if Instant::now() < next_round {
                        continue;
                    }
                }
                Ok(Command::Probe(subscriber)) => worker.vetoed_since = vetoes(&subscriber).then(Instant::now),
                Ok(Command::Signal(given)) => signal = Some(given),
                Ok(Command::Wake) | Err(_) => {}
            }
            if Instant::now() >= next_check {
                let start = Instant::now();
                _ = catch_unwind(AssertUnwindSafe(|| {
                    pipeline.send_lingering();
                    pipeline.watch();
                    pipeline.keeps_notes().then(|| pipeline.note_waiting_spans(&mut worker.queues));
                }));
                next_check =
                    start + if pipeline.keeps_notes() { watch::CHECK_EVERY } else { watch::pause_after(start) };
            }
            let mut drain = || inbox.drain(&pipeline.shared.memory, |closed, ticket| worker.take(closed, ticket));
            let mut is_busy = drain();
            if !is_busy {
                // Set before a second look, so that a span pushed after that look wakes us.
                inbox.set_idle(true);
                is_busy = drain();
            }
            if is_busy {
                inbox.set_idle(false);
            }
            next_round = if is_busy { Instant::now() + ROUND } else { next_check };
            worker.blame_filter(signal.is_some());
            pipeline.shared.diagnostics.write_waiting();
            pipeline.post(&mut worker.queues, signal.as_ref());
            if let Some(Signal::Shutdown(_)) = signal {
                return;
            }
        }
    }

    fn take(&mut self, closed: Closed, ticket: Option<Ticket>) {
        let (pipeline, run) = (self.pipeline, ticket.as_ref().map(|ticket| ticket.run.clone()));
        let items = 1 + closed.raw.inline_scores().len();
        let process = || match ticket {
            Some(ticket) => pipeline.settle(closed, ticket, Some(&mut self.queues)),
            None => pipeline.enqueue(closed, None, &mut self.queues),
        };
        // One span must not end all delivery.
        if catch_unwind(AssertUnwindSafe(process)).is_err() {
            (0..items).for_each(|_| pipeline.shared.counters.ended(Disposition::Failed, Loss::None));
            pipeline.shared.lose(items, "spans", "reading a span panicked");
        }
        run.iter().for_each(|run| _ = run.deferred.fetch_sub(1, Ordering::Release));
    }

    fn blame_filter(&mut self, now: bool) {
        let is_due = self.vetoed_since.take_if(|since| now || since.elapsed() > PATIENCE).is_some();
        if is_due && self.pipeline.is_on() && self.pipeline.shared.stats().seen == 0 {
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
