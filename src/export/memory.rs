//! The bound on the memory of closed spans. Each destination has an equal share of it, so that one that is down
//! takes nothing from the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use crate::raw::RawSpan;

/// What a waiting span takes besides its own bytes: its place in a list, its receipt, and the allocator's headers.
const OVERHEAD: usize = 192;

type Gauge = Arc<AtomicUsize>;

pub(crate) struct Memory {
    pub(crate) bound: usize,
    /// The spans that wait for the worker.
    inbox: Gauge,
    /// The largest of those that it is working on.
    in_hand: Gauge,
    /// Those that wait to learn if their run is kept.
    held: Gauge,
    queues: Vec<AtomicUsize>,
}

/// The bytes of some spans, which count against the bound until this is dropped.
///
/// Spans are counted a few at a time, as a counter that several cores write to costs more than encoding one.
pub(crate) struct Charge {
    gauge: Gauge,
    step: usize,
    counted: usize,
    pub(crate) bytes: usize,
}

impl Charge {
    pub(crate) fn add(&mut self, bytes: usize) {
        self.bytes += bytes + OVERHEAD;
        if self.bytes - self.counted > self.step {
            self.count();
        }
    }

    pub(crate) fn count(&mut self) {
        self.gauge.fetch_add(self.bytes - std::mem::replace(&mut self.counted, self.bytes), Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.gauge.fetch_sub(self.counted, Relaxed);
    }
}

/// How much of a span there is room for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Room {
    Whole,
    /// Only for a span that has shed its content.
    Structure,
    None,
}

impl Room {
    /// The last quarter is kept for structure, and the end of that for what is not counted yet. `elsewhere` is on its way here.
    fn of(used: usize, elsewhere: usize, limit: usize) -> Room {
        match used.saturating_add(OVERHEAD) {
            used if used.saturating_add(elsewhere) <= limit - limit / 4 => Room::Whole,
            used if used <= limit - limit / 16 => Room::Structure,
            _ => Room::None,
        }
    }
}

impl Memory {
    pub(crate) fn new(bound: usize, destinations: usize) -> Memory {
        let queues = std::iter::repeat_with(AtomicUsize::default).take(destinations).collect();
        Memory { bound, inbox: Gauge::default(), in_hand: Gauge::default(), held: Gauge::default(), queues }
    }

    /// What each destination may hold.
    #[cfg(feature = "http")]
    pub(super) fn share(&self) -> usize {
        self.bound / self.queues.len().max(1)
    }

    /// The bound, in words.
    pub(super) fn allowance(&self) -> String {
        match self.queues.len() {
            0 | 1 => format!("the {} bytes", self.bound),
            shares => format!("for one of {shares} destinations, the {} bytes", self.bound / shares),
        }
    }

    fn queued(&self) -> usize {
        self.queues.iter().map(|queue| queue.load(Relaxed)).sum()
    }

    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    fn unencoded(&self) -> usize {
        self.inbox.load(Relaxed) + self.held()
    }

    pub(crate) fn used(&self) -> usize {
        self.unencoded() + self.queued()
    }

    /// Spans that are not encoded yet may have whatever the queues leave, but keep no content that all would refuse.
    pub(crate) fn room(&self, bytes: usize) -> Room {
        let (coming, in_hand) = (self.unencoded() + bytes, self.in_hand.load(Relaxed));
        let shortest = self.queues.iter().map(|queue| queue.load(Relaxed)).min().unwrap_or(0);
        match Room::of(coming, in_hand, self.bound.saturating_sub(self.queued())) {
            Room::Whole if Room::of(shortest * self.queues.len(), coming + in_hand, self.bound) != Room::Whole => {
                Room::Structure
            }
            room => room,
        }
    }

    /// A span that the worker has in hand counts here only as the `bytes` that it becomes.
    pub(super) fn room_in(&self, queue: usize, bytes: usize) -> Room {
        let [coming, share] = [self.unencoded(), self.bound].map(|all| all / self.queues.len());
        Room::of(self.queues[queue].load(Relaxed) + bytes, coming, share)
    }

    /// Counts a span against a queue's share, until it is [given back](Self::give_back).
    pub(super) fn take(&self, queue: usize, bytes: usize) -> (usize, usize) {
        self.queues[queue].fetch_add(bytes + OVERHEAD, Relaxed);
        (queue, bytes + OVERHEAD)
    }

    pub(super) fn give_back(&self, (queue, bytes): (usize, usize)) {
        self.queues[queue].fetch_sub(bytes, Relaxed);
    }

    /// An empty charge for spans at this place.
    pub(crate) fn charge(&self, place: Place) -> Charge {
        let (gauge, step) = match place {
            Place::Inbox => (&self.inbox, (self.bound / 1024).min(64 << 10)),
            Place::Worker => (&self.in_hand, 0),
            Place::Held => (&self.held, 0),
        };
        Charge { gauge: gauge.clone(), step, counted: 0, bytes: 0 }
    }
}

pub(crate) enum Place {
    Inbox,
    Worker,
    Held,
}

/// The latest start of a span that was let in. Its ancestors are let in even past the bound, or it would be an
/// orphan. They all started before it, so there are never more of them than were open when the bound was reached.
#[derive(Default)]
pub(crate) struct LastAdmitted(Mutex<Option<Instant>>);

impl LastAdmitted {
    pub(crate) fn admits(&self, (start, has_children): (Instant, bool), room: Room) -> bool {
        let mut last = self.0.lock();
        if room != Room::None {
            *last = (*last).max(Some(start));
        }
        room != Room::None || (has_children && Some(start) <= *last)
    }
}

impl RawSpan {
    /// What [`LastAdmitted`] goes by.
    pub(crate) fn seniority(&self) -> (Instant, bool) {
        (self.start, self.has_children)
    }
}
