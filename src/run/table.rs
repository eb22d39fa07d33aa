//! Finds our open spans by id.
//!
//! The registry's extensions would do this, but they cannot be listed at shutdown, share one lock
//! with other layers, and cost a lookup even for spans that are not ours.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use rustc_hash::FxHashMap;
use spin::mutex::SpinMutex;
use spin::relax::Yield;
use tracing::span::Id;

use super::Span;

const SHARD_BITS: u32 = 8;

pub(crate) enum Entry {
    Live(Span),
    /// A span that is switched off. It is known so that its events do not fall to its parent.
    Off,
}

#[derive(Default)]
struct Shard {
    len: AtomicUsize,
    /// Taken about eight times for each span, briefly, and hardly ever by two threads at once. This kind
    /// of lock costs half as much then, and yields the thread otherwise.
    entries: SpinMutex<FxHashMap<u64, Entry>, Yield>,
}

/// No user code may run while an entry is borrowed.
pub(crate) struct Table(Box<[CachePadded<Shard>]>);

impl Default for Table {
    fn default() -> Self {
        Table((0..1 << SHARD_BITS).map(|_| CachePadded::default()).collect())
    }
}

impl Table {
    #[inline]
    fn shard(&self, id: &Id) -> &Shard {
        // The top bits of a registry id count reuses of its slot. Without them a thread keeps to a few shards.
        let slot = id.into_u64() & (u64::MAX >> 16);
        &self.0[(slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHARD_BITS)) as usize]
    }

    #[inline]
    fn occupied(&self, id: &Id) -> Option<&Shard> {
        Some(self.shard(id)).filter(|shard| shard.len.load(Relaxed) > 0)
    }

    pub(crate) fn insert(&self, id: &Id, entry: Entry) {
        let shard = self.shard(id);
        let mut entries = shard.entries.lock();
        entries.insert(id.into_u64(), entry);
        shard.len.store(entries.len(), Relaxed);
    }

    /// Adds the entry that `make` returns, unless there is one.
    pub(crate) fn ensure(&self, id: &Id, make: impl FnOnce() -> Entry) {
        let shard = self.shard(id);
        let mut entries = shard.entries.lock();
        entries.entry(id.into_u64()).or_insert_with(make);
        shard.len.store(entries.len(), Relaxed);
    }

    #[inline]
    pub(crate) fn remove(&self, id: &Id) -> Option<Entry> {
        let shard = self.occupied(id)?;
        let mut entries = shard.entries.lock();
        let entry = entries.remove(&id.into_u64());
        shard.len.store(entries.len(), Relaxed);
        entry
    }

    #[inline]
    pub(crate) fn entry<T>(&self, id: &Id, with: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.occupied(id)?.entries.lock().get_mut(&id.into_u64()).map(with)
    }

    #[inline]
    pub(crate) fn live<T>(&self, id: &Id, with: impl FnOnce(&mut Span) -> T) -> Option<T> {
        self.entry(id, |entry| match entry {
            Entry::Live(span) => Some(with(span)),
            Entry::Off => None,
        })?
    }

    /// Switches every span off and returns them, children before parents.
    pub(crate) fn drain(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for shard in &self.0 {
            for entry in shard.entries.lock().values_mut() {
                if let Entry::Live(span) = std::mem::replace(entry, Entry::Off) {
                    spans.push(span);
                }
            }
        }
        spans.sort_by_key(|span| std::cmp::Reverse(span.depth));
        spans
    }
}
