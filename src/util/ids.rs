//! The ids of spans, threads and the process. The first are random, and stay so after `fork`. The SDK's generator would repeat itself in each child.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use opentelemetry::trace::{SpanId, TraceId};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

struct Source {
    forks: forkguard::Guard,
    process: u32,
    random: SmallRng,
}

impl Source {
    fn new() -> Source {
        let process = std::process::id();
        let by_clock =
            || u64::from(process) << 32 ^ std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let random = SmallRng::try_from_os_rng().unwrap_or_else(|_| SmallRng::seed_from_u64(by_clock()));
        Source { forks: forkguard::new(), process, random }
    }
}

#[inline]
fn with<T>(read: impl FnOnce(&mut Source) -> T) -> T {
    // It has no destructor, so it is still there for a span that closes while its thread exits.
    thread_local!(static SOURCE: RefCell<Source> = RefCell::new(Source::new()));
    SOURCE.with_borrow_mut(|source| {
        if source.forks.detected_fork() {
            *source = Source::new();
        }
        read(source)
    })
}

pub(crate) fn span_id() -> SpanId {
    with(|source| source.random.random::<u64>().max(1).into())
}

pub(crate) fn trace_id() -> TraceId {
    with(|source| source.random.random::<u128>().max(1).into())
}

/// This process's id, without a system call.
pub(crate) fn process() -> u32 {
    with(|source| source.process)
}

/// How many copies there are of what all threads write to.
pub(crate) const SHARDS: usize = 16;

/// Which copy this thread uses.
#[inline]
pub(crate) fn shard() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHARD: usize = NEXT.fetch_add(1, Relaxed) % SHARDS);
    SHARD.with(|shard| *shard)
}
