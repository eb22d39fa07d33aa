//! The switches, for the fields that an application spells as OpenInference attributes.

use super::{Hide::*, Privacy};
use crate::raw::{Field, Value};

/// Returns whether the field stays, with or without its value.
pub(super) fn stays(privacy: Privacy, Field { name, value, .. }: &mut Field) -> bool {
    let ends_in = |leaves: &[&str]| name.rsplit('.').next().is_some_and(|leaf| leaves.contains(&leaf));
    let is_text = !ends_in(&["role", "type", "id", "name", "tool_call_id", "arguments", "url"]);
    let mut segments = name.split('.');
    // What leaves the attribute out, and what leaves the placeholder in it.
    let (removes, blanks) = match (segments.next().unwrap_or_default(), segments.next().unwrap_or_default()) {
        ("reranker", "query") => (None, Some(Inputs)),
        ("input", "images") => (Some(InputImages), None),
        ("input", _) | ("reranker", "input_documents") | ("tool", "parameters" | "json_schema") => (Some(Inputs), None),
        ("output", _) | ("reranker", "output_documents") => (Some(Outputs), None),
        ("llm", "input_messages") if name.ends_with(".image.url") && privacy.on(InputImages) => return false,
        ("llm", "input_messages") => (Some(InputMessages), is_text.then_some(InputText)),
        ("llm", "output_messages") => (Some(OutputMessages), is_text.then_some(OutputText)),
        ("llm", "function_call") => (Some(OutputMessages), None),
        ("llm", "tools") => (Some(LlmTools), None),
        ("llm" | "embedding", "invocation_parameters") => (Some(LlmInvocationParameters), None),
        ("llm", "prompts") => (None, Some(Prompts)),
        ("llm", "choices") => (None, Some(Choices)),
        ("embedding", "embeddings") => {
            (None, Some(if ends_in(&["vector"]) { EmbeddingsVectors } else { EmbeddingsText }))
        }
        ("retrieval", "documents") if !ends_in(&["id", "score"]) => (None, Some(RetrievalDocuments)),
        ("llm", "prompt_template") if !ends_in(&["version"]) => (None, Some(Inputs)),
        ("tool", "description") | ("prompt", "url") => return !privacy.redact,
        _ => (None, None),
    };
    if blanks.is_some_and(|hide| privacy.on(hide)) {
        *value = Value::Hidden;
    }
    removes.is_none_or(|hide| !privacy.on(hide))
}
