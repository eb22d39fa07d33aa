//! Each model call of a run repeats the history of the one before, which need not be copied again.

use std::sync::Arc;

use parking_lot::Mutex;
use smol_str::SmolStr;

use super::Value;

/// Texts are compared in blocks of this size, and shorter ones not at all.
const BLOCK: usize = 1024;

/// The last text of a run that was copied whole.
#[derive(Default)]
pub(crate) struct History(Mutex<SmolStr>);

/// A text that starts as an earlier one does.
#[derive(Debug, PartialEq)]
pub(crate) struct Continued {
    earlier: SmolStr,
    shared: usize,
    rest: Box<str>,
}

impl History {
    pub(crate) fn value(&self, text: &str) -> Value {
        if text.len() < 4 * BLOCK {
            return Value::Text(text.into());
        }
        let earlier = self.0.lock().clone();
        let blocks = text.as_bytes().chunks_exact(BLOCK).zip(earlier.as_bytes().chunks_exact(BLOCK));
        let shared = text.floor_char_boundary(BLOCK * blocks.take_while(|(new, old)| new == old).count());
        if shared > text.len().max(earlier.len()) / 2 {
            return Value::Continued(Arc::new(Continued { earlier, shared, rest: text[shared..].into() }));
        }
        let whole = SmolStr::from(text);
        *self.0.lock() = whole.clone();
        Value::Text(whole)
    }
}

impl Continued {
    pub(super) fn text(&self) -> String {
        [&self.earlier[..self.shared], &self.rest].concat()
    }

    /// All that it keeps alive, as the span that it shares with may be sent first.
    pub(super) fn bytes(&self) -> usize {
        self.earlier.len() + self.rest.len()
    }
}
