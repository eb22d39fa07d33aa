//! Token counts, and the many ways of writing them.

use crate::schema::Count;
use crate::util::json::{Json, JsonExt};

/// A model call's token counts. Details are subsets of the prompt and completion counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tokens([i64; 8]);

const UNKNOWN: i64 = -1;

impl Default for Tokens {
    fn default() -> Self {
        Tokens([UNKNOWN; 8])
    }
}

impl Tokens {
    pub(crate) fn get(&self, count: Count) -> Option<i64> {
        Some(self.0[count as usize]).filter(|value| *value != UNKNOWN)
    }

    /// A negative number is no count, and changes nothing.
    pub(crate) fn set(&mut self, count: Count, value: Option<i64>) {
        if let Some(value @ 0..) = value {
            self.0[count as usize] = value;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Tokens::default()
    }

    pub(crate) fn add(&mut self, other: &Tokens) {
        for (own, other) in self.0.iter_mut().zip(other.0).filter(|(_, other)| *other != UNKNOWN) {
            *own = (*own).max(0).saturating_add(other);
        }
    }

    /// These counts, with `base` filling the gaps and a total derived if there is none.
    pub(crate) fn over(mut self, base: &Tokens) -> Tokens {
        // The base's total is of the base's parts.
        let own_parts = self.sum(&[Count::Prompt, Count::Completion]).is_some();
        let total = self.get(Count::Total).or(base.get(Count::Total).filter(|_| !own_parts));
        for (own, base) in self.0.iter_mut().zip(base.0).filter(|(own, _)| **own == UNKNOWN) {
            *own = base;
        }
        self.set(Count::Total, total.or(self.sum(&[Count::Prompt, Count::Completion])));
        self
    }

    fn sum(&self, counts: &[Count]) -> Option<i64> {
        counts.iter().filter_map(|count| self.get(*count)).reduce(i64::saturating_add)
    }

    /// Anthropic leaves cached tokens out of its input count; everyone else includes them.
    fn add_cache_to_prompt(&mut self) {
        self.set(Count::Prompt, self.sum(&[Count::Prompt, Count::CacheRead, Count::CacheWrite]));
    }

    /// Mends counts that a library passed on from Anthropic as they were, where that shows.
    pub(crate) fn include_cache(&mut self) {
        if self.sum(&[Count::CacheRead, Count::CacheWrite]) > self.get(Count::Prompt) {
            self.add_cache_to_prompt();
        }
    }

    /// Finds the counts in a response. Groq and Moonshot stream them in places of their own, and Ollama has no
    /// `usage`.
    pub(crate) fn of_response(body: &Json<'_>) -> Tokens {
        let usage = Some(body.at("usage")).filter(|usage| !usage.is_null()).or_else(|| {
            let mut places = [body.at("x_groq")].into_iter().chain(body.at("choices").items());
            places.find(|place| place.has("usage")).map(|place| place.at("usage"))
        });
        usage.map(Tokens::read).unwrap_or_else(|| {
            let mut tokens = Tokens::default();
            tokens.set(Count::Prompt, body.at("prompt_eval_count").int());
            tokens.set(Count::Completion, body.at("eval_count").int());
            tokens
        })
    }

    /// Reads a provider's `usage` object, or the `tokens` field.
    pub(crate) fn read(usage: &Json<'_>) -> Tokens {
        let input = usage.first(&["prompt_tokens_details", "input_tokens_details"]);
        let output = usage.first(&["completion_tokens_details", "output_tokens_details"]);
        let mut tokens = Tokens::default();
        for (count, value) in [
            (Count::Prompt, usage.first(&["prompt_tokens", "input_tokens", "prompt", "input"])),
            (Count::Completion, usage.first(&["completion_tokens", "output_tokens", "completion", "output"])),
            (Count::Total, usage.first(&["total_tokens", "total"])),
            (
                Count::CacheRead,
                usage.first(&["cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens", "cache_read"]),
            ),
            (Count::CacheRead, input.at("cached_tokens")),
            (Count::CacheWrite, usage.first(&["cache_creation_input_tokens", "cache_write"])),
            (Count::CacheWrite, input.at("cache_write_tokens")),
            (Count::Reasoning, usage.first(&["reasoning_tokens", "reasoning"])),
            (Count::Reasoning, output.first(&["reasoning_tokens", "thinking_tokens"])),
            (Count::PromptAudio, input.at("audio_tokens")),
            (Count::CompletionAudio, output.at("audio_tokens")),
        ] {
            tokens.set(count, value.int());
        }
        if !usage.has("prompt_tokens")
            && (usage.has("cache_read_input_tokens") || usage.has("cache_creation_input_tokens"))
        {
            tokens.add_cache_to_prompt();
        }
        tokens
    }
}
