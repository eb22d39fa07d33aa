//! Lets `flush` and `shutdown` cut a retry's wait short.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
pub(crate) struct RetryTimer {
    waiters: AtomicUsize,
    stopped: AtomicBool,
}

impl RetryTimer {
    /// Retries come sooner while `wait` runs.
    pub(crate) fn hurry<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.waiters.fetch_add(1, SeqCst);
        let result = wait();
        self.waiters.fetch_sub(1, SeqCst);
        result
    }

    #[cfg(any(feature = "http", feature = "grpc"))]
    pub(super) fn is_hurried(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    pub(crate) fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }
}
