//! The hand-over from the application's threads to the worker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tracing::Dispatch;

use super::settle::Ticket;
use crate::export::Signal;
use crate::raw::Stream;
use crate::run::Closed;
use crate::util::ids::SHARDS;

/// A shard with this many bytes wakes the worker before its next round.
const WAKE_AT: usize = 1 << 20;

pub(crate) enum Command {
    Wake,
    /// Join the items of an open stream.
    Join(Arc<Stream>),
    /// Find out whether this subscriber would let a jido span through.
    Probe(Dispatch),
    Signal(Signal),
}

/// A closed span, with its ticket if it has yet to be settled.
pub(super) type Job = (Closed, Option<Ticket>);

/// The jobs of some runs, in order.
#[derive(Default)]
struct Shard {
    jobs: Vec<Job>,
    bytes: usize,
}

pub(crate) struct Inbox {
    shards: [CachePadded<Mutex<Shard>>; SHARDS],
    /// The worker sleeps until it is woken. While spans keep coming it makes rounds instead, which
    /// spares the caller a system call.
    idle: AtomicBool,
    commands: mpsc::Sender<Command>,
}

impl Inbox {
    pub(super) fn new() -> (Inbox, mpsc::Receiver<Command>) {
        let (commands, received) = mpsc::channel();
        (Inbox { shards: Default::default(), idle: false.into(), commands }, received)
    }

    pub(super) fn command(&self, command: Command) {
        _ = self.commands.send(command);
    }

    pub(super) fn push(&self, shard: usize, job: Job) {
        let mut shard = self.shards[shard].lock();
        let before = shard.bytes;
        shard.bytes += job.0.charge.as_ref().map_or(0, |charge| charge.1);
        shard.jobs.push(job);
        let has_filled = before < WAKE_AT && shard.bytes >= WAKE_AT;
        drop(shard);
        if has_filled { self.command(Command::Wake) } else { self.wake_if_idle() }
    }

    pub(super) fn wake_if_idle(&self) {
        if self.idle.load(SeqCst) && self.idle.swap(false, SeqCst) {
            self.command(Command::Wake);
        }
    }

    pub(super) fn set_idle(&self, idle: bool) {
        self.idle.store(idle, SeqCst);
    }

    /// Empties the shards. Returns whether any held something.
    pub(super) fn drain(&self, mut take: impl FnMut(Job)) -> bool {
        let taken = self.shards.iter().map(|shard| std::mem::take(&mut *shard.lock()).jobs);
        taken.flatten().map(&mut take).count() > 0
    }
}
