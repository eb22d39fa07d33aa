//! Each destination's queue of encoded spans.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use smallvec::SmallVec;

pub(super) use super::receipt::Receipt;
use super::receipt::{Group, Outcome};
use super::{Charge, Destination, LastAdmitted, Place, Room, Shared};
use crate::Error;
use crate::conventions::ATTRIBUTE_LIMIT;
use crate::model::Loss;
use crate::observe::diagnostics;
use crate::observe::stats::Disposition;
use crate::raw::{RawSpan, Response};
use crate::redact::Redacted;

/// Spans go to a destination's thread at the end of each round, or once this many bytes of them are ready.
const BATCH: usize = 3 << 20;

pub(super) enum Mail<T> {
    Spans(Vec<(T, Receipt)>),
    Signal(Signal),
}

/// Dropping the sender tells the waiter that all earlier spans are dealt with. A message tells it to wait no longer.
#[derive(Clone)]
pub(crate) enum Signal {
    Flush(#[allow(dead_code, reason = "only an OTLP sender gives up")] mpsc::Sender<()>),
    Shutdown(#[allow(dead_code, reason = "only an OTLP sender gives up")] mpsc::Sender<()>),
}

/// Tells whether there is room for an encoded span, given its bytes and how many attributes it left out.
pub(super) type Admit<'a> = &'a mut dyn FnMut(usize, u32) -> bool;

/// The part of a queue that knows the form in which its spans wait.
pub(crate) trait Queue: Send {
    /// Encodes a span and keeps it, if it is for this destination and `admit` takes it.
    fn offer(&mut self, span: &Redacted<'_>, admit: Admit<'_>);
    /// Passes on the spans that were kept, each with its receipt, and then `signal`.
    fn post(&mut self, receipts: Vec<Receipt>, signal: Option<Signal>);
}

struct Channel<T, E> {
    encode: E,
    kept: Vec<T>,
    mail: mpsc::Sender<Mail<T>>,
}

/// A destination that `encode`s on the worker, and has a thread to `send` on until it is told to shut down.
pub(super) fn destination<T: Send + 'static>(
    encode: impl FnMut(&Redacted<'_>, Admit<'_>) -> Option<T> + Send + 'static,
    send: impl FnOnce(mpsc::Receiver<Mail<T>>, &Shared) + Send + 'static,
) -> Destination {
    Box::new(|shared| {
        let ((mail, mailbox), shared) = (mpsc::channel(), shared.clone());
        diagnostics::spawn("jido-sender", move || send(mailbox, &shared))?;
        Ok(Box::new(Channel { encode, kept: Vec::new(), mail }))
    })
}

impl<T: Send, E: FnMut(&Redacted<'_>, Admit<'_>) -> Option<T> + Send> Queue for Channel<T, E> {
    fn offer(&mut self, span: &Redacted<'_>, admit: Admit<'_>) {
        self.kept.extend((self.encode)(span, admit));
    }

    fn post(&mut self, receipts: Vec<Receipt>, signal: Option<Signal>) {
        let spans = (!receipts.is_empty())
            .then(|| Mail::Spans(std::mem::take(&mut self.kept).into_iter().zip(receipts).collect()));
        spans.into_iter().chain(signal.map(Mail::Signal)).for_each(|mail| _ = self.mail.send(mail));
    }
}

/// A queue, and the accounts of the spans that it has not passed on yet.
struct Outbox {
    queue: Box<dyn Queue>,
    index: usize,
    last_admitted: LastAdmitted,
    receipts: Vec<Receipt>,
    bytes: usize,
    /// The spans that will make the next [`Group`], and their bytes.
    ungrouped: Vec<(Loss, Option<Arc<Outcome>>)>,
    charge: Charge,
}

impl Outbox {
    fn group(&mut self, shared: &Arc<Shared>) {
        let mut charge = std::mem::replace(&mut self.charge, shared.memory.charge(Place::Queue(self.index)));
        charge.count();
        self.bytes += charge.bytes;
        let group = Group::new(shared, charge);
        self.receipts.extend(self.ungrouped.drain(..).map(|(loss, outcome)| Receipt::new(&group, loss, outcome)));
    }

    fn post(&mut self, shared: &Arc<Shared>, signal: Option<Signal>) {
        self.group(shared);
        self.queue.post(std::mem::take(&mut self.receipts), signal);
        self.bytes = 0;
    }
}

/// The worker's end of all queues.
pub(crate) struct Queues {
    shared: Arc<Shared>,
    outboxes: Vec<Outbox>,
}

impl Queues {
    pub(crate) fn start(destinations: Vec<Destination>, shared: &Arc<Shared>) -> Result<Queues, Error> {
        let outboxes = destinations.into_iter().enumerate().map(|(index, start)| {
            let (last_admitted, receipts, bytes, ungrouped) = Default::default();
            let charge = shared.memory.charge(Place::Queue(index));
            Ok(Outbox { queue: start(shared)?, index, last_admitted, receipts, bytes, ungrouped, charge })
        });
        Ok(Queues { outboxes: outboxes.collect::<Result<_, _>>()?, shared: shared.clone() })
    }

    pub(crate) fn post(&mut self, signal: Option<&Signal>) {
        self.outboxes.iter_mut().for_each(|outbox| outbox.post(&self.shared, signal.cloned()));
    }

    /// Queues a span for every destination: whole where there is room, and else without its content.
    ///
    /// `so_far` is what became of it in the host's layer.
    pub(crate) fn push(&mut self, raw: &mut RawSpan, response: Option<Response<'_>>, so_far: Disposition) {
        let Queues { shared, outboxes } = self;
        let mut offers = Offers { seniority: raw.seniority(), taken: SmallVec::new(), worst: so_far };
        let mut wanting: SmallVec<[&mut Outbox; 4]> = outboxes.iter_mut().collect();
        if wanting.iter().any(|outbox| shared.memory.room_in(outbox.index, 0) != Room::None) {
            shared.redact(raw, response, |span| wanting.retain(|to| !offers.make(span, to, Room::Whole, shared)));
        }
        if !wanting.is_empty() {
            raw.shed();
            shared.redact(raw, None, |span| wanting.retain(|to| !offers.make(span, to, Room::Structure, shared)));
        }
        drop(wanting);
        if raw.is_scrubbed {
            shared.counters.scrubbed();
        }
        // The usual span has one destination, and its receipt alone says what became of it.
        let is_alone = offers.taken.len() == 1 && offers.worst <= Disposition::Exported;
        let outcome = (!is_alone).then(|| Outcome::new(shared, offers.worst));
        for (index, loss) in offers.taken {
            let outbox = &mut outboxes[index];
            outbox.ungrouped.push((loss, outcome.clone()));
            if outbox.bytes + outbox.charge.bytes >= BATCH {
                outbox.post(shared, None);
            } else if outbox.charge.bytes > shared.memory.step() {
                outbox.group(shared);
            }
        }
    }
}

/// What comes of offering one span to the queues.
struct Offers {
    seniority: (Instant, bool),
    /// The queues that took it, and what it lost on the way.
    taken: SmallVec<[(usize, Loss); 4]>,
    worst: Disposition,
}

impl Offers {
    /// Returns `false` if the queue has less room than the span `needs`, so that a smaller one is worth offering.
    fn make(&mut self, span: &Redacted<'_>, to: &mut Outbox, needs: Room, shared: &Shared) -> bool {
        let mut is_final = true;
        to.queue.offer(span, &mut |bytes, dropped_attributes| {
            let room = shared.memory.room_in(to.index, bytes);
            is_final = needs != Room::Whole || room == Room::Whole;
            if !is_final {
                return false;
            } else if !to.last_admitted.admits(self.seniority, room) {
                shared.warn_of_memory(Room::None);
                self.worst = Disposition::QueueFull;
                return false;
            } else if span.loss == Loss::Shed {
                shared.warn_of_memory(Room::Structure);
            } else if dropped_attributes > 0 {
                shared.warn_of_cut(|| format!("a span has more than {ATTRIBUTE_LIMIT} attributes"));
            }
            to.charge.add(bytes);
            self.taken.push((to.index, span.loss.max(if dropped_attributes > 0 { Loss::Cut } else { Loss::None })));
            true
        });
        is_final
    }
}
