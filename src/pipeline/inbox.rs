//! The hand-over from the application's threads to the worker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tracing::Dispatch;

use super::settle::Ticket;
use super::shard::Shard;
use crate::raw::RawSpan;
use crate::run::SHARDS;

/// A lane with this many bytes wakes the worker before its next round.
const WAKE_AT: usize = 1 << 20;

pub(crate) enum Command {
    Wake,
    /// Find out whether this subscriber would let a jido span through.
    Probe(Dispatch),
    Flush(mpsc::Sender<()>),
    Shutdown(mpsc::Sender<()>),
}

pub(crate) struct Inbox {
    shards: [CachePadded<Mutex<Shard>>; SHARDS],
    /// The worker sleeps until it is woken. While spans keep coming it makes rounds instead, which
    /// spares the caller a system call.
    idle: AtomicBool,
    commands: mpsc::Sender<Command>,
}

impl Inbox {
    pub(crate) fn new() -> (Inbox, mpsc::Receiver<Command>) {
        let (commands, received) = mpsc::channel();
        (Inbox { shards: Default::default(), idle: false.into(), commands }, received)
    }

    pub(super) fn command(&self, command: Command) {
        _ = self.commands.send(command);
    }

    pub(super) fn push(&self, shard: usize, raw: Box<RawSpan>, ticket: Option<Ticket>) {
        let mut shard = self.shards[shard].lock();
        let was_below = shard.bytes < WAKE_AT;
        shard.push(raw, ticket);
        let filled = was_below && shard.bytes >= WAKE_AT;
        drop(shard);
        if filled { self.command(Command::Wake) } else { self.wake_if_idle() }
    }

    pub(super) fn wake_if_idle(&self) {
        if self.idle.load(SeqCst) && self.idle.swap(false, SeqCst) {
            self.command(Command::Wake);
        }
    }

    pub(super) fn set_idle(&self, idle: bool) {
        self.idle.store(idle, SeqCst);
    }

    /// Empties the lanes, each in exchange for the empty `spare`. Returns whether any held something.
    pub(super) fn drain(&self, spare: &mut Shard, mut take: impl FnMut(Box<RawSpan>, Option<Ticket>)) -> bool {
        let mut any = false;
        for shard in &self.shards {
            let mut shard = shard.lock();
            if !shard.is_empty() {
                std::mem::swap(&mut *shard, spare);
                drop(shard);
                spare.drain(&mut take);
                any = true;
            }
        }
        any
    }
}
