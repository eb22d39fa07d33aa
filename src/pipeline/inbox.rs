//! The hand-over from the application's threads to the worker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tracing::Dispatch;

use crate::ledger::LANES;
use crate::record::Record;
use crate::run::Span;

/// A lane with this many bytes wakes the worker before its next round.
const WAKE_AT: usize = 1 << 20;

pub(super) enum Item {
    Settled(Box<Record>),
    /// It, or a span before it in its run, has a body that the caller should not have to parse.
    Unsettled(Span),
}

pub(crate) enum Command {
    Wake,
    /// Find out whether this subscriber would let a jido span through.
    Probe(Dispatch),
    Flush(mpsc::Sender<()>),
    Shutdown(mpsc::Sender<()>),
}

#[derive(Default)]
struct Lane {
    items: Vec<Item>,
    bytes: usize,
}

pub(crate) struct Inbox {
    lanes: [CachePadded<Mutex<Lane>>; LANES],
    /// The worker sleeps until it is woken. While spans keep coming it makes rounds instead, which
    /// spares the caller a system call.
    idle: AtomicBool,
    commands: mpsc::Sender<Command>,
}

impl Inbox {
    pub(crate) fn new() -> (Inbox, mpsc::Receiver<Command>) {
        let (commands, received) = mpsc::channel();
        (Inbox { lanes: Default::default(), idle: false.into(), commands }, received)
    }

    pub(super) fn command(&self, command: Command) {
        _ = self.commands.send(command);
    }

    pub(super) fn push(&self, lane: usize, item: Item, bytes: usize) {
        let mut lane = self.lanes[lane].lock();
        lane.items.push(item);
        let filled = lane.bytes < WAKE_AT && lane.bytes + bytes >= WAKE_AT;
        lane.bytes += bytes;
        drop(lane);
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

    /// Empties the lanes, one at a time. Returns whether any held something.
    pub(super) fn drain(&self, mut take: impl FnMut(Item)) -> bool {
        let mut any = false;
        for lane in &self.lanes {
            let items = std::mem::take(&mut *lane.lock()).items;
            any |= !items.is_empty();
            items.into_iter().for_each(&mut take);
        }
        any
    }
}
