//! The many ways of writing token counts.

use crate::model::Tokens;
use crate::schema::Count;
use crate::util::json::Json;

impl Tokens {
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
