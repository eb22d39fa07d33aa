//! A stream's items, kept raw so that the caller only copies them.

use std::collections::VecDeque;
use std::time::SystemTime;

use super::FIELD_LIMIT;
use crate::providers::stream::{self, Merged, Piece};

/// A stream's last items hold its usage and finish reason, so they outlast the limit.
const TAIL: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Chunks {
    text: String,
    /// Where each item ends in `text`, and when it came.
    items: Vec<(Piece, usize, SystemTime)>,
    tail: VecDeque<(Piece, String)>,
    /// The stream's source said that there is no more.
    pub(crate) exhausted: bool,
}

impl Chunks {
    pub(crate) fn push(&mut self, piece: Piece, text: &str, at: SystemTime) {
        if self.tail.is_empty() && self.len() + text.len() <= FIELD_LIMIT {
            // Spares a stream its first many reallocations.
            if self.items.is_empty() {
                self.text.reserve(8 << 10);
                self.items.reserve(64);
            }
            self.text.push_str(text);
            self.items.push((piece, self.text.len(), at));
        } else {
            if self.tail.len() == TAIL {
                self.tail.pop_front();
            }
            // The end of plain text would read as if nothing were missing before it.
            self.tail.push_back((piece, if piece == Piece::Delta { String::new() } else { text.to_owned() }));
        }
    }

    pub(crate) fn is_cut(&self) -> bool {
        !self.tail.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len() + size_of_val(&self.items[..])
    }

    /// The joined stream, and when its first token came.
    pub(super) fn merge(&self) -> (Merged, Option<SystemTime>) {
        let mut start = 0;
        let head =
            self.items.iter().map(|(piece, end, _)| (*piece, &self.text[std::mem::replace(&mut start, *end)..*end]));
        let merged = stream::merge(head.chain(self.tail.iter().map(|(piece, text)| (*piece, text.as_str()))));
        let first_token = merged.first_token.and_then(|index| self.items.get(index)).map(|(.., at)| *at);
        (merged, first_token)
    }
}
