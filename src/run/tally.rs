//! What a span's descendants add up to.

use std::time::SystemTime;

use super::Reason;
use crate::providers::Tokens;
use crate::record::Record;
use crate::schema::{Kind, Slot};

#[derive(Default)]
pub(super) struct Tally {
    tokens: Tokens,
    /// A model call below, with no tool or agent between. It is this span's call, seen by a library.
    inner: Option<InnerCall>,
    pub(super) last_end: Option<SystemTime>,
}

#[derive(Clone, Copy)]
struct InnerCall {
    tokens: Tokens,
    /// A span below carries these to the backend.
    sent_tokens: bool,
    sent_cost: bool,
}

/// What log lines and metrics need to know of a settled span.
pub(crate) struct Summary {
    pub(crate) reason: Option<Reason>,
    pub(crate) is_top_agent: bool,
    /// The tokens that no span below has counted.
    pub(crate) new_tokens: Tokens,
    /// A span below has counted this model call.
    pub(crate) is_wrapper: bool,
}

impl Tally {
    /// Gives `record` its final counts, and turns this tally into what the parent gets from it.
    /// Returns the tokens counted here for the first time, and whether the call was counted below.
    pub(super) fn close(&mut self, record: &mut Record, is_sent: bool) -> (Tokens, bool) {
        self.last_end = self.last_end.max(Some(record.end));
        let (mut new_tokens, mut is_wrapper) = (Tokens::default(), false);
        match record.kind {
            kind if kind.is_call() => {
                is_wrapper = self.inner.is_some();
                let inner = self.inner.get_or_insert(InnerCall {
                    tokens: Tokens::default(),
                    sent_tokens: false,
                    sent_cost: false,
                });
                if inner.tokens.is_empty() {
                    (new_tokens, inner.tokens) = (record.tokens, record.tokens);
                    self.tokens.add(&new_tokens);
                }
                record.tokens = if inner.sent_tokens { Tokens::default() } else { inner.tokens };
                if inner.sent_cost {
                    record.fields.retain(|field| field.role.slot != Slot::Cost);
                }
                inner.sent_tokens |= is_sent && !record.tokens.is_empty();
                inner.sent_cost |= is_sent && record.fields.get(Slot::Cost).is_some();
                // An embedding made during a chat call is another call.
                if kind == Kind::Embedding {
                    self.inner = None;
                }
            }
            Kind::Agent => {
                record.tokens = record.tokens.over(&self.tokens);
                (self.tokens, self.inner) = (record.tokens, None);
            }
            Kind::Tool => self.inner = None,
            _ => {}
        }
        (new_tokens, is_wrapper)
    }

    pub(super) fn absorb(&mut self, child: &Tally) {
        self.tokens.add(&child.tokens);
        self.last_end = self.last_end.max(child.last_end);
        match (&mut self.inner, &child.inner) {
            (Some(inner), Some(other)) => {
                inner.tokens.add(&other.tokens);
                inner.sent_tokens |= other.sent_tokens;
                inner.sent_cost |= other.sent_cost;
            }
            (inner, other) => *inner = inner.or(*other),
        }
    }
}
