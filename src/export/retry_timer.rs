//! Lets `flush` and `shutdown` cut a retry's wait short.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// The wait between retries while somebody is waiting for them.
const HURRIED: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct RetryTimer {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiters: usize,
    stopped: bool,
}

impl RetryTimer {
    /// Retries come sooner while `wait` runs.
    pub(crate) fn hurry<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.state.lock().waiters += 1;
        self.changed.notify_all();
        let result = wait();
        self.state.lock().waiters -= 1;
        result
    }

    pub(crate) fn stop(&self) {
        self.state.lock().stopped = true;
        self.changed.notify_all();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.state.lock().stopped
    }

    /// Sleeps for `backoff`, and never for less than the receiver `asked`.
    #[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(dead_code))]
    pub(super) fn pause(&self, backoff: Duration, asked: Duration) {
        let (start, mut state) = (Instant::now(), self.state.lock());
        while !state.stopped {
            let wait = if state.waiters > 0 { backoff.min(HURRIED) } else { backoff };
            if self.changed.wait_until(&mut state, start + wait.max(asked)).timed_out() {
                break;
            }
        }
    }
}
