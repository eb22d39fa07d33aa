//! Closed spans, packed into a few buffers that are reused.
//!
//! A small allocation that is made on one thread and freed on another costs the first a cache miss
//! when it comes back, several times the price of copying its bytes. So the caller frees its own, and
//! the worker makes new ones.

use super::settle::Ticket;
use crate::raw::{Field, Fields, RawSpan, Value};

/// Longer texts are handed over as they are.
const PACKED_TEXT: usize = 2048;
/// A lane that has held more than this gives its buffers back.
const KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Shard {
    /// Each record, how many fields it has, and its ticket if it has yet to be settled.
    records: Vec<(RawSpan, usize, Option<Ticket>)>,
    /// Each field, and how much of `text` is its value.
    fields: Vec<(Field, usize)>,
    text: String,
    /// What the records count for against the memory bound.
    pub(super) bytes: usize,
}

impl Shard {
    pub(super) fn push(&mut self, mut raw: Box<RawSpan>, ticket: Option<Ticket>) {
        // These writes miss the cache, and freeing a text would wait for them. So that comes last.
        let fields = std::mem::take(&mut raw.fields);
        self.bytes += raw.charged;
        self.records.push((*raw, fields.iter().len(), ticket));
        self.fields.extend(fields.iter().map(|field| match &field.value {
            Value::Text(text) if text.is_heap_allocated() && text.len() <= PACKED_TEXT => {
                self.text.push_str(text);
                (Field { value: Value::Hidden, ..*field }, text.len())
            }
            _ => (field.clone(), 0),
        }));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(super) fn drain(&mut self, mut take: impl FnMut(Box<RawSpan>, Option<Ticket>)) {
        let mut text = self.text.as_str();
        let mut fields = self.fields.drain(..).map(|(field, len)| {
            let own;
            (own, text) = text.split_at(len);
            if len == 0 { field } else { Field { value: Value::Text(own.into()), ..field } }
        });
        for (mut raw, count, ticket) in self.records.drain(..) {
            raw.fields = Fields::from_unique(fields.by_ref().take(count).collect());
            take(Box::new(raw), ticket);
        }
        drop(fields);
        self.text.clear();
        if std::mem::take(&mut self.bytes) > KEPT_BYTES {
            *self = Shard::default();
        }
    }
}
