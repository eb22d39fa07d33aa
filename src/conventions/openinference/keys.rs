//! Attribute keys that more than one file needs, and the keys of list items.

use std::cell::RefCell;
use std::sync::Arc;

use opentelemetry::Key;
use rustc_hash::FxHashMap;

use crate::schema::Count;
pub(crate) use crate::schema::marks::{CONTENT, KIND, OUTCOME};

pub(crate) const MODEL: &str = "llm.model_name";
pub(crate) const INPUT_MESSAGES: &str = "llm.input_messages";
pub(crate) const OUTPUT_MESSAGES: &str = "llm.output_messages";
pub(crate) const METADATA: &str = "metadata";

/// The keys of a span's input or output.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) value: &'static str,
    pub(super) mime_type: &'static str,
}

pub(crate) const INPUT: Side = Side { value: "input.value", mime_type: "input.mime_type" };
pub(crate) const OUTPUT: Side = Side { value: "output.value", mime_type: "output.mime_type" };

pub(crate) type TokenKeys = [(Count, &'static str); 8];

macro_rules! token_keys {
    ($family:literal) => {
        [
            (Count::Total, concat!($family, ".token_count.total")),
            (Count::Prompt, concat!($family, ".token_count.prompt")),
            (Count::Completion, concat!($family, ".token_count.completion")),
            (Count::CacheRead, concat!($family, ".token_count.prompt_details.cache_read")),
            (Count::CacheWrite, concat!($family, ".token_count.prompt_details.cache_write")),
            (Count::PromptAudio, concat!($family, ".token_count.prompt_details.audio")),
            (Count::Reasoning, concat!($family, ".token_count.completion_details.reasoning")),
            (Count::CompletionAudio, concat!($family, ".token_count.completion_details.audio")),
        ]
    };
}

pub(crate) const LLM_TOKENS: TokenKeys = token_keys!("llm");
/// Not under `llm`, or a backend that sums a trace would count each call twice.
pub(crate) const AGENT_TOKENS: TokenKeys = token_keys!("agent");

/// An item of a list attribute, such as `llm.input_messages.3` or `llm.input_messages.3.message.contents.0`.
#[derive(Clone, Copy)]
pub(super) struct Item {
    outer: (&'static str, usize),
    inner: (&'static str, usize),
}

impl Item {
    pub(super) fn new(list: &'static str, index: usize) -> Item {
        Item { outer: (list, index), inner: ("", 0) }
    }

    pub(super) fn child(self, list: &'static str, index: usize) -> Item {
        Item { inner: (list, index), ..self }
    }

    /// The same few keys recur on every span, so each thread keeps those it has made.
    pub(super) fn key(self, leaf: &'static str) -> Key {
        const CACHED: usize = 1 << 14;
        thread_local!(static KEYS: RefCell<FxHashMap<[usize; 5], Key>> = RefCell::default());

        let make = || {
            let text = match (self.outer, self.inner) {
                ((list, i), ("", _)) => format!("{list}.{i}.{leaf}"),
                ((list, i), (inner, j)) => format!("{list}.{i}.{inner}.{j}.{leaf}"),
            };
            Key::from(Arc::<str>::from(text))
        };
        // A static string is known by its place and length, which is quicker than by its letters.
        let id = |text: &'static str| text.as_ptr().addr().rotate_left(8) ^ text.len();
        let id = [id(self.outer.0), self.outer.1, id(self.inner.0), self.inner.1, id(leaf)];
        KEYS.try_with(|keys| {
            let mut keys = keys.borrow_mut();
            if keys.len() >= CACHED {
                keys.clear();
            }
            keys.entry(id).or_insert_with(make).clone()
        })
        .unwrap_or_else(|_| make())
    }
}
