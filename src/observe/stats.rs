//! Accounts for every span, and for the bytes held.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use crate::raw::{Loss, RawSpan};

/// Where every span has gone, from [`Handle::stats`](crate::Handle::stats).
///
/// It always adds up: `seen == open + queued + exported + filtered + dropped`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Spans that were recognised and not switched off.
    pub seen: u64,
    /// Not closed yet.
    pub open: u64,
    /// Closed, and waiting for a destination or for their run's verdict.
    pub queued: u64,
    /// Taken by every destination that they were for.
    pub exported: u64,
    /// Left out on purpose: by level, interest or sampler, or because there is no destination.
    pub filtered: u64,
    /// Lost. The sum of the four reasons below.
    pub dropped: u64,
    /// Lost because the memory bound was reached.
    pub dropped_queue_full: u64,
    /// Lost because the receiver rejected them.
    pub dropped_rejected: u64,
    /// Lost to an error that a retry cannot mend, such as a wrong key.
    pub dropped_failed: u64,
    /// Lost because shutdown ran out of time, or had already happened.
    pub dropped_shutdown: u64,
    /// Exported with part of their content cut off by a limit.
    pub cut: u64,
    /// Exported without their content, because memory was nearly full.
    pub shed: u64,
    /// The memory that queued spans hold.
    pub queued_bytes: u64,
}

/// How a closed span's story ends. Where destinations differ, the last listed counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Disposition {
    Filtered,
    Exported,
    QueueFull,
    Rejected,
    Failed,
    Shutdown,
}

const SEEN: usize = Disposition::Shutdown as usize + 1;
const CLOSED: usize = SEEN + 1;
const CUT: usize = SEEN + 2;
const SHED: usize = SEEN + 3;

pub(crate) struct Counters {
    /// Each thread has its own, so counting needs no locked instruction.
    counts: ThreadLocal<CachePadded<[AtomicU64; SHED + 1]>>,
    bytes: CachePadded<AtomicUsize>,
    /// The part of `bytes` that waits for a verdict, in all runs together.
    pub(crate) held: CachePadded<AtomicUsize>,
    pub(crate) bound: usize,
    /// Shutdown is over, so what is still queued is lost.
    abandoned: AtomicBool,
    /// Why the latest delivery went wrong.
    pub(crate) trouble: Mutex<Option<String>>,
}

impl Counters {
    pub(crate) fn new(bound: usize) -> Counters {
        Counters {
            counts: Default::default(),
            bytes: Default::default(),
            held: Default::default(),
            bound,
            abandoned: false.into(),
            trouble: None.into(),
        }
    }

    #[inline]
    fn count(&self, counter: usize) {
        let count = &self.counts.get_or_default()[counter];
        count.store(count.load(Relaxed) + 1, Release);
    }

    pub(crate) fn opened(&self) {
        self.count(SEEN);
    }

    pub(crate) fn closed(&self) {
        self.count(CLOSED);
    }

    pub(crate) fn ended(&self, disposition: Disposition, loss: Loss) {
        self.count(disposition as usize);
        match (disposition, loss) {
            (Disposition::Exported, Loss::Cut) => self.count(CUT),
            (Disposition::Exported, Loss::Shed) => self.count(SHED),
            _ => {}
        }
    }

    /// Makes room for a record, at the price of its content if memory is nearly full.
    ///
    /// A span that others `depend` on is let in even past the bound, or they would be orphans. There
    /// are never more of those than were open when the bound was reached.
    pub(crate) fn admit(&self, raw: &mut RawSpan, depend: bool) -> bool {
        let others = self.bytes.load(Relaxed).saturating_sub(raw.charged);
        let mut bytes = raw.bytes();
        if others + bytes > self.bound - self.bound / 4 {
            raw.read_bodies();
            raw.shed();
            bytes = raw.bytes();
            if others + bytes > self.bound && !depend {
                return false;
            }
        }
        self.bytes.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut raw.charged, bytes)), Relaxed);
        true
    }

    pub(crate) fn release(&self, bytes: usize) {
        if bytes > 0 {
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }

    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Release);
    }

    pub(crate) fn stats(&self) -> Stats {
        let sum = |counter: usize| self.counts.iter().map(|counts| counts[counter].load(Acquire)).sum::<u64>();
        // Later stages are read first, so that no span is seen to end before it began.
        let ended @ [filtered, exported, dropped_queue_full, dropped_rejected, dropped_failed, too_late] =
            std::array::from_fn(sum);
        let (closed, seen) = (sum(CLOSED), sum(SEEN));
        let waiting = closed.saturating_sub(ended.iter().sum());
        let queued = if self.abandoned.load(Acquire) { 0 } else { waiting };
        let dropped_shutdown = too_late + waiting - queued;
        Stats {
            seen,
            open: seen.saturating_sub(closed),
            queued,
            exported,
            filtered,
            dropped: dropped_queue_full + dropped_rejected + dropped_failed + dropped_shutdown,
            dropped_queue_full,
            dropped_rejected,
            dropped_failed,
            dropped_shutdown,
            cut: sum(CUT),
            shed: sum(SHED),
            queued_bytes: if queued == 0 { 0 } else { self.bytes.load(Relaxed) as u64 },
        }
    }
}
