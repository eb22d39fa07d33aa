//! Each destination's queue of encoded spans.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use super::{Charge, Destination, LastAdmitted, Room, Shared};
use crate::conventions::ATTRIBUTE_LIMIT;
use crate::model::Loss;
use crate::observe::stats::Disposition;
use crate::raw::{RawSpan, Response};
use crate::redact::Redacted;

/// Spans go to a destination's thread at the end of each round, or once this many bytes of them are ready.
const BATCH: usize = 3 << 20;

/// A span in the form in which it waits.
pub(super) struct Encoded<T> {
    pub(super) span: T,
    /// The memory that it holds.
    pub(super) bytes: usize,
    /// Attributes were left out.
    pub(super) is_cut: bool,
}

pub(super) enum Mail<T> {
    Spans(Vec<(T, Receipt)>),
    Signal(Signal),
}

/// Dropping the sender tells the waiter that all earlier spans are dealt with.
#[derive(Clone)]
pub(crate) enum Signal {
    Flush(#[allow(dead_code, reason = "only dropped")] mpsc::Sender<()>),
    Shutdown(#[allow(dead_code, reason = "only dropped")] mpsc::Sender<()>),
}

/// The worker's end of a queue.
pub(crate) trait Queue: Send {
    /// Encodes a span, unless it is not for this destination, and queues it if `admit` takes that many bytes.
    fn offer(&mut self, span: &Redacted<'_>, admit: &mut dyn FnMut(usize, bool) -> Option<Receipt>);
    /// Passes on the spans that are ready, and then `signal`.
    fn post(&mut self, signal: Option<Signal>);
}

struct Channel<T, E> {
    encode: E,
    ready: Vec<(T, Receipt)>,
    bytes: usize,
    mail: mpsc::Sender<Mail<T>>,
}

/// A destination that `encode`s on the worker, and has a thread to `send` on until it is told to shut down.
pub(super) fn destination<T: Send + 'static>(
    encode: impl FnMut(&Redacted<'_>) -> Option<Encoded<T>> + Send + 'static,
    send: impl FnOnce(mpsc::Receiver<Mail<T>>, &Shared) + Send + 'static,
) -> Destination {
    Box::new(|shared| {
        let ((mail, mailbox), shared) = (mpsc::channel(), shared.clone());
        crate::observe::diagnostics::spawn("jido-sender", move || send(mailbox, &shared))?;
        Ok(Box::new(Channel { encode, ready: Vec::new(), bytes: 0, mail }))
    })
}

impl<T: Send, E: FnMut(&Redacted<'_>) -> Option<Encoded<T>> + Send> Queue for Channel<T, E> {
    fn offer(&mut self, span: &Redacted<'_>, admit: &mut dyn FnMut(usize, bool) -> Option<Receipt>) {
        let Some(Encoded { span, bytes, is_cut }) = (self.encode)(span) else { return };
        let Some(receipt) = admit(bytes, is_cut) else { return };
        self.ready.push((span, receipt));
        self.bytes += bytes;
        if self.bytes >= BATCH {
            self.post(None);
        }
    }

    fn post(&mut self, signal: Option<Signal>) {
        if !self.ready.is_empty() {
            self.bytes = 0;
            _ = self.mail.send(Mail::Spans(self.ready.drain(..).collect()));
        }
        signal.into_iter().for_each(|signal| _ = self.mail.send(Mail::Signal(signal)));
    }
}

/// What became of one span at all its destinations. It is counted when the last is done with it.
struct Outcome {
    shared: Arc<Shared>,
    /// The worst [`Disposition`] and [`Loss`] so far.
    disposition: AtomicU8,
    loss: AtomicU8,
}

impl Drop for Outcome {
    fn drop(&mut self) {
        let disposition = Disposition::ALL[usize::from(*self.disposition.get_mut())];
        self.shared.counters.ended(disposition, Loss::ALL[usize::from(*self.loss.get_mut())]);
    }
}

/// A queued span's claim on memory and on the counts. Dropping it gives up the one and settles the other.
pub(crate) struct Receipt {
    outcome: Arc<Outcome>,
    pub(super) disposition: Disposition,
    pub(super) loss: Loss,
    _charge: Charge,
}

impl Receipt {
    pub(super) fn settle(mut self, disposition: Disposition) {
        self.disposition = disposition;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.outcome.disposition.fetch_max(self.disposition as u8, Relaxed);
        self.outcome.loss.fetch_max(self.loss as u8, Relaxed);
    }
}

/// The worker's end of all queues.
pub(crate) struct Queues {
    shared: Arc<Shared>,
    queues: Vec<(Box<dyn Queue>, LastAdmitted)>,
}

impl Queues {
    pub(crate) fn start(destinations: Vec<Destination>, shared: &Arc<Shared>) -> Result<Queues, crate::Error> {
        let queues = destinations.into_iter().map(|start| Ok((start(shared)?, LastAdmitted::default())));
        Ok(Queues { queues: queues.collect::<Result<_, _>>()?, shared: shared.clone() })
    }

    pub(crate) fn post(&mut self, signal: Option<&Signal>) {
        self.queues.iter_mut().for_each(|(queue, _)| queue.post(signal.cloned()));
    }

    /// Queues a span for every destination: whole where there is room, and else without its content.
    ///
    /// `so_far` is what became of it in the host's layer.
    pub(crate) fn push(
        &mut self,
        (raw, mut charge): (&mut RawSpan, Option<Charge>),
        mut response: Option<Response<'_>>,
        so_far: Disposition,
    ) {
        let (shared, seniority, mut outcome) = (&self.shared, raw.seniority(), None);
        let mut wanting: smallvec::SmallVec<[usize; 4]> = (0..self.queues.len()).collect();
        for needs in [Room::Whole, Room::Structure] {
            if needs == Room::Structure {
                raw.shed();
            } else if wanting.iter().all(|index| shared.memory.room_in(*index, 0) == Room::None) {
                continue;
            }
            shared.redact(raw, response.take(), |span| {
                let outcome: &Arc<Outcome> = outcome.get_or_insert_with(|| {
                    span.is_scrubbed.then(|| shared.counters.scrubbed());
                    Arc::new(Outcome { shared: shared.clone(), disposition: (so_far as u8).into(), loss: 0.into() })
                });
                wanting.retain(|index| {
                    let ((queue, last_admitted), mut wants_less) = (&mut self.queues[*index], false);
                    queue.offer(span, &mut |bytes, is_cut| {
                        drop(charge.take());
                        let room = shared.memory.room_in(*index, bytes);
                        wants_less = needs == Room::Whole && room != Room::Whole;
                        if wants_less {
                            return None;
                        } else if !last_admitted.admits(seniority, room) {
                            shared.warn_of_memory(Room::None);
                            outcome.disposition.fetch_max(Disposition::QueueFull as u8, Relaxed);
                            return None;
                        } else if span.loss == Loss::Shed {
                            shared.warn_of_memory(Room::Structure);
                        } else if is_cut {
                            shared.warn_of_cut(|| format!("a span has more than {ATTRIBUTE_LIMIT} attributes"));
                        }
                        let loss = span.loss.max(if is_cut { Loss::Cut } else { Loss::None });
                        let _charge = shared.memory.charge_in(*index, bytes);
                        // A span that its destination drops without a word has failed.
                        Some(Receipt { outcome: outcome.clone(), disposition: Disposition::Failed, loss, _charge })
                    });
                    wants_less
                });
            });
            if wanting.is_empty() {
                break;
            }
        }
    }
}
