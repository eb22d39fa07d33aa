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
    /// The spans that are not encoded yet: they wait for the worker, or for their run's verdict.
    unencoded: Gauge,
    /// The part of that which waits for a verdict.
    held: Gauge,
    queues: Vec<Gauge>,
}

/// Bytes that count against the bound until this is dropped.
pub(crate) struct Charge(Gauge, pub(crate) usize);

impl Charge {
    fn new(gauge: &Gauge, bytes: usize) -> Charge {
        gauge.fetch_add(bytes, Relaxed);
        Charge(gauge.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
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
    /// The last quarter is kept for structure. `elsewhere` is on its way here.
    fn of(used: usize, elsewhere: usize, limit: usize) -> Room {
        match used.saturating_add(OVERHEAD) {
            used if used.saturating_add(elsewhere) <= limit - limit / 4 => Room::Whole,
            used if used <= limit => Room::Structure,
            _ => Room::None,
        }
    }
}

impl Memory {
    pub(crate) fn new(bound: usize, destinations: usize) -> Memory {
        let queues = std::iter::repeat_with(Gauge::default).take(destinations).collect();
        Memory { bound, unencoded: Gauge::default(), held: Gauge::default(), queues }
    }

    fn queued(&self) -> usize {
        self.queues.iter().map(|queue| queue.load(Relaxed)).sum()
    }

    pub(crate) fn used(&self) -> usize {
        self.unencoded.load(Relaxed) + self.queued()
    }

    /// Unencoded spans may have whatever the queues leave.
    pub(crate) fn room(&self, bytes: usize) -> Room {
        Room::of(self.unencoded.load(Relaxed) + bytes, 0, self.bound.saturating_sub(self.queued()))
    }

    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        Charge::new(&self.unencoded, bytes + OVERHEAD)
    }

    /// Counts a charged span as held. Also returns how much is held in all runs together.
    pub(crate) fn hold(&self, bytes: usize) -> (Charge, usize) {
        (Charge::new(&self.held, bytes), self.held.load(Relaxed))
    }

    pub(super) fn room_in(&self, queue: usize, bytes: usize) -> Room {
        let [coming, share] = [self.unencoded.load(Relaxed), self.bound].map(|all| all / self.queues.len());
        Room::of(self.queues[queue].load(Relaxed) + bytes, coming, share)
    }

    pub(super) fn charge_in(&self, queue: usize, bytes: usize) -> Charge {
        Charge::new(&self.queues[queue], bytes + OVERHEAD)
    }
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
