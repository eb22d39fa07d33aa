//! A model's stream while it is open. The caller only copies each item; they are joined some at a time, so that a
//! stream holds its reply and not its framing.

use std::ops::Range;
use std::time::Instant;

use parking_lot::Mutex;

use crate::providers::stream::{Joined, Joiner, Piece};
use crate::util::text::FIELD_LIMIT;

/// The worker is asked to join items once this many bytes of them wait.
const BATCH: usize = 24 << 10;
/// A caller that outruns the worker joins them itself, if it finds this many still waiting.
const BACKLOG_LIMIT: usize = 3 * BATCH;
/// Items are compared in blocks of this size.
const BLOCK: usize = 16;

#[derive(Default)]
pub(crate) struct Stream {
    waiting: Mutex<Items>,
    joiner: Mutex<Joiner>,
}

#[derive(Default)]
struct Items {
    bytes: Vec<u8>,
    all: Vec<Item>,
    /// Where the last item that was stored whole starts in `bytes`.
    last_whole: usize,
    last: Option<Instant>,
    /// The stream's source said that there is no more.
    is_exhausted: bool,
}

struct Item {
    piece: Piece,
    /// A stream's chunks mostly start alike. This is the start that it has in common with an earlier one, in `bytes`.
    shared: Range<usize>,
    /// Where the rest of it ends.
    end: usize,
    at: Instant,
}

/// How much of a stream waits to be joined.
#[derive(PartialEq)]
pub(crate) enum Backlog {
    Small,
    /// It has just become worth the worker's while.
    Due,
    Overdue,
}

impl Items {
    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.all[..])
    }

    fn push(&mut self, piece: Piece, item: &[u8], at: Instant) {
        if self.all.is_empty() {
            // Spares a stream its first many reallocations.
            self.bytes.reserve(BATCH / 4);
            self.all.reserve(64);
        }
        let (earlier, own) = (self.bytes[self.last_whole..].as_chunks::<BLOCK>().0, item.as_chunks::<BLOCK>().0);
        let mut len = BLOCK * earlier.iter().zip(own).take_while(|(earlier, own)| earlier == own).count();
        if len < item.len() / 4 {
            (len, self.last_whole) = (0, self.bytes.len());
        }
        self.bytes.extend_from_slice(&item[len..]);
        self.all.push(Item { piece, shared: self.last_whole..self.last_whole + len, end: self.bytes.len(), at });
        self.last = Some(at);
    }
}

impl Stream {
    pub(crate) fn push(&self, piece: Piece, item: &[u8], at: Instant) -> Backlog {
        let waiting = &mut *self.waiting.lock();
        let before = waiting.size();
        waiting.push(piece, &item[..item.len().min(2 * FIELD_LIMIT)], at);
        match before {
            BACKLOG_LIMIT.. => Backlog::Overdue,
            ..BATCH if waiting.size() >= BATCH => Backlog::Due,
            _ => Backlog::Small,
        }
    }

    pub(crate) fn end(&self) {
        self.waiting.lock().is_exhausted = true;
    }

    /// Joins the items that wait.
    pub(crate) fn catch_up(&self) {
        let (mut joiner, mut waiting) = (self.joiner.lock(), self.waiting.lock());
        let (bytes, items) = (std::mem::take(&mut waiting.bytes), std::mem::take(&mut waiting.all));
        waiting.last_whole = 0;
        drop(waiting);
        let (mut start, mut whole) = (0, Vec::new());
        for Item { piece, shared, end, at } in items {
            let rest = &bytes[std::mem::replace(&mut start, end)..end];
            if shared.is_empty() {
                joiner.push(piece, rest, at);
            } else {
                whole.clear();
                [&bytes[shared], rest].into_iter().for_each(|part| whole.extend_from_slice(part));
                joiner.push(piece, &whole, at);
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let joined = self.joiner.lock().bytes();
        let waiting = self.waiting.lock();
        joined + waiting.size().max(waiting.bytes.capacity())
    }

    /// All that came, and whether that was all that there was.
    pub(super) fn finish(&self) -> (Joined, bool) {
        self.catch_up();
        let joiner = std::mem::take(&mut *self.joiner.lock());
        let Items { last, is_exhausted, .. } = *self.waiting.lock();
        (joiner.finish(last.unwrap_or_else(Instant::now)), is_exhausted)
    }
}
