//! The kinds that are only an input and an output: iterations, chains, guardrails, evaluators and runtime spans.

use super::draft::{Draft, Name, cleaned};
use crate::raw::Value;
use crate::schema::Meaning;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    draft.put_input_and_output();
    // A GenAI operation that has no kind here is best known by its own word.
    let operation = draft.label(Meaning::Operation).filter(|_| draft.raw.fields.get(Meaning::Name).is_none());
    operation.map_or_else(|| draft.name(), |operation| operation.into_owned().into())
}

pub(super) fn iteration(draft: &mut Draft<'_>) -> Name {
    draft.put_input_and_output();
    draft.take(Meaning::Iteration, Value::int);
    format!("iteration {}", draft.raw.number.unwrap_or(1)).into()
}

/// Its fields all stay for `metadata`, where a backend can filter on them.
pub(super) fn runtime(draft: &mut Draft<'_>) -> Name {
    draft.put_input_and_output();
    let raw = draft.raw;
    let subject = raw.subject().map(cleaned);
    [Some(raw.kind.word()), raw.callsite.suffix, subject.as_deref()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
        .into()
}
