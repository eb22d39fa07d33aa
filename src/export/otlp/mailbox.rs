//! The sender's loop: it takes in spans and signals, and picks the next request.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::batch::{Backoff, HURRIED};
use super::protobuf::HUGE;
use super::{Item, annotations, retry::Sender};
use crate::export::{Shared, Signal, queue::Mail};
use crate::observe::stats::Disposition;

/// The most bytes in a request of several spans.
const REQUEST_LIMIT: usize = 4_000_000;
/// The most that a span's tag and length add to it, or that the envelope's lengths grow by.
const FRAMING: usize = 6;
/// How long a flush or shutdown waits by default for an endpoint that has refused every connection.
const NO_LISTENER_WAIT: Duration = Duration::from_millis(500);

/// glibc keeps freed memory only up to twice the largest block that it has freed. Without a large one, each batch's
/// pages would go back to the kernel and be faulted in again, which doubles the cost of a long history.
fn keep_freed_memory(block: usize) {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(block)));
}

pub(super) fn run(mailbox: &Receiver<Mail<Item>>, mut sender: Sender<'_>, shared: &Shared) {
    // A request that is compressed or goes by gRPC is a copy of its spans, which the memory bound does not count.
    let limit = (shared.memory.bound / 16).clamp(64 << 10, REQUEST_LIMIT);
    keep_freed_memory(limit);
    let mut for_huge_spans = Some((shared.memory.bound / 8).min(30 << 20));
    let room = limit.saturating_sub(sender.envelope.request(&[]).len + FRAMING);
    let (mut untried, mut signals, mut received) = (VecDeque::new(), Vec::new(), 0);
    let mut wait = Duration::MAX;
    loop {
        let first = mailbox.recv_timeout(wait);
        match first {
            Err(RecvTimeoutError::Disconnected) if wait == Duration::MAX => return,
            Err(RecvTimeoutError::Disconnected) => std::thread::sleep(wait),
            _ => {}
        }
        for mail in first.into_iter().chain(mailbox.try_iter()) {
            match mail {
                Mail::Spans(mut spans) => {
                    spans.iter_mut().for_each(|(_, receipt)| receipt.disposition = Disposition::Shutdown);
                    if let Some(block) =
                        for_huge_spans.take_if(|_| spans.iter().any(|(item, _)| item.bytes.len() > HUGE))
                    {
                        keep_freed_memory(block);
                    }
                    received += spans.len();
                    // The bound counts each span's place once, so the queue must not double.
                    if untried.len() + spans.len() > untried.capacity() {
                        untried.reserve_exact(spans.len().max(untried.len() / 8));
                    }
                    untried.extend(spans);
                }
                Mail::Released(_) => {}
                Mail::Signal(Signal::Flush(to) | Signal::Shutdown(to)) => signals.push((received, Instant::now(), to)),
            }
        }
        if shared.counters.is_abandoned() {
            (untried, sender.aside) = Default::default();
        }
        let position = received - untried.len();
        let is_futile = !sender.has_connected && sender.backoff.failures > 0 && !shared.is_timeout_chosen;
        signals.retain(|(after, arrived, waiter)| {
            let is_awaited = position < *after || sender.aside.iter().any(|batch| batch.position < *after);
            let is_over =
                waiter.since.elapsed() > waiter.patience || (is_futile && arrived.elapsed() > NO_LISTENER_WAIT);
            if is_awaited && is_over {
                _ = waiter.done.send(());
            }
            is_awaited && !is_over
        });
        let is_hurried = !signals.is_empty();

        let retry = sender.aside.iter().zip(0..).filter(|(batch, _)| !sender.holds_back(batch));
        let retry = retry.map(|(batch, index)| (batch.backoff.left(is_hurried), index)).min();
        let due = retry.filter(|_| untried.is_empty()).map_or(Duration::ZERO, |(left, _)| left);
        wait = due.max(sender.backoff.left(is_hurried)).max(sender.not_before - Instant::now()).min(HURRIED);
        if retry.is_none() {
            shared.trouble.lock().delay = None;
        }
        if retry.is_none() && untried.is_empty() {
            untried.shrink_to(1024);
            wait = Duration::MAX;
        }
        if !wait.is_zero() {
            continue;
        }
        // Requests that keep failing must leave later spans a turn.
        let retry =
            retry.filter(|(left, _)| left.is_zero() && (untried.is_empty() || sender.backoff.failures % 3 != 2));
        let batch = retry.and_then(|(_, index)| sender.aside.remove(index)).or_else(|| {
            let envelope = &untried.front()?.0.envelope;
            let sizes = untried
                .iter()
                .take_while(|(item, _)| item.envelope.as_ref().map(Arc::as_ptr) == envelope.as_ref().map(Arc::as_ptr))
                .map(|(item, _)| item.bytes.len() + FRAMING);
            let count = sizes.scan(room, |room, size| room.checked_sub(size).map(|left| *room = left)).count();
            let mut batches = annotations::batches(untried.drain(..count.max(1)), position).peekable();
            let spans = batches.next_if(|batch| batch.scope.is_none());
            sender.aside.extend(batches);
            spans
        });
        let Some(batch) = batch else { continue };
        let taken = sender.taken;
        sender.send(batch);
        // After a loss, a pause only serves to fill the next request.
        if sender.taken > taken || (sender.aside.is_empty() && !untried.is_empty()) {
            sender.backoff = Backoff::default();
        } else {
            sender.backoff.fail(1);
        }
    }
}
