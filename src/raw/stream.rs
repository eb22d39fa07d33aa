//! A model's stream while it is open. The caller only copies each item; they are joined some at a time, so that a
//! stream holds its reply and not its framing.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::Mutex;

use super::FIELD_LIMIT;
use crate::providers::stream::{Joined, Piece};
use crate::util::json::Json;
use crate::util::text;

/// The worker is asked to join items once this many bytes of them wait.
const BATCH: usize = 16 << 10;
/// A caller that outruns the worker joins them itself at this many.
const BACKLOG_LIMIT: usize = 8 * BATCH;
/// A stream's last items hold its usage and finish reason, so they outlast the limit.
const TAIL: usize = 4;

#[derive(Default)]
pub(crate) struct Stream {
    waiting: Mutex<Items>,
    reply: Mutex<Reply>,
}

#[derive(Default)]
struct Items {
    text: String,
    /// Where each ends in `text`, and when it came.
    ends: Vec<(Piece, usize, Instant)>,
    /// The stream's source said that there is no more.
    is_exhausted: bool,
}

#[derive(Default)]
struct Reply {
    joined: Joined,
    /// At least the reply's size. It is measured only when this passes the limit.
    most_bytes: usize,
    /// The last items, once the reply is over the limit.
    tail: Option<VecDeque<(Piece, String, Instant)>>,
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
    fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }
}

impl Stream {
    pub(crate) fn push(&self, piece: Piece, text: &str, at: Instant) -> Backlog {
        let Items { text: all, ends, .. } = &mut *self.waiting.lock();
        let before = all.len() + size_of_val(&ends[..]);
        // Spares a stream its first many reallocations.
        all.reserve(if all.is_empty() { BATCH / 4 } else { 0 });
        all.push_str(text::prefix(text, FIELD_LIMIT + 4));
        ends.push((piece, all.len(), at));
        match all.len() + size_of_val(&ends[..]) {
            BACKLOG_LIMIT.. => Backlog::Overdue,
            BATCH.. if before < BATCH => Backlog::Due,
            _ => Backlog::Small,
        }
    }

    pub(crate) fn end(&self) {
        self.waiting.lock().is_exhausted = true;
    }

    /// Joins the items that wait.
    pub(crate) fn catch_up(&self) {
        let (mut reply, mut waiting) = (self.reply.lock(), self.waiting.lock());
        let (text, ends) = (std::mem::take(&mut waiting.text), std::mem::take(&mut waiting.ends));
        drop(waiting);
        let mut start = 0;
        for (piece, end, at) in ends {
            reply.push(piece, &text[std::mem::replace(&mut start, end)..end], at);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let joined = self.reply.lock().joined.size(Json::bytes);
        let waiting = self.waiting.lock();
        joined + waiting.bytes().max(waiting.text.capacity())
    }

    /// All that came, whether that was all that there was, and whether some was left out.
    pub(super) fn finish(&self) -> (Joined, bool, bool) {
        self.catch_up();
        let Reply { mut joined, tail, .. } = std::mem::take(&mut *self.reply.lock());
        // The end of plain text would read as if nothing were missing before it.
        let last = tail.iter().flatten().filter(|(piece, ..)| *piece != Piece::Delta);
        last.for_each(|(piece, text, at)| joined.push(*piece, text, *at));
        (joined, self.waiting.lock().is_exhausted, tail.is_some())
    }
}

impl Reply {
    fn push(&mut self, piece: Piece, text: &str, at: Instant) {
        if self.tail.is_none() && self.most_bytes + text.len() > FIELD_LIMIT {
            self.most_bytes = self.joined.size(|json| json.compact().len());
            // The margin keeps a reply that is nearly full from being measured at every item.
            if self.most_bytes + text.len() > FIELD_LIMIT - FIELD_LIMIT / 32 {
                self.tail = Some(VecDeque::new());
            }
        }
        let Some(tail) = &mut self.tail else {
            self.most_bytes += text.len();
            return self.joined.push(piece, text, at);
        };
        tail.push_back((piece, text.to_owned(), at));
        tail.drain(..tail.len().saturating_sub(TAIL));
    }
}
