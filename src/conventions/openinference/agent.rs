//! AGENT spans.

use super::draft::{Draft, Name, cleaned};
use super::{keys, llm};
use crate::raw::Value;
use crate::schema::Meaning;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    let name = draft.name();
    draft.put("agent.name", name.clone());
    // An implied agent has the messages of its first and last call.
    for (side, meaning, messages, role) in [
        (keys::INPUT, Meaning::Input, Meaning::InputMessages, "user"),
        (keys::OUTPUT, Meaning::Output, Meaning::OutputMessages, "assistant"),
    ] {
        if draft.put_field(side, meaning).is_none() {
            llm::sum_up(draft, side, messages, role);
        }
    }
    draft.label(Meaning::Model);
    draft.put_text(keys::MODEL, draft.raw.model().1.map(cleaned));
    draft.take(Meaning::Iterations, Value::int);
    if let Some(iterations) = draft.raw.number {
        draft.put("agent.iterations", iterations);
    }
    draft.put_tokens(&keys::AGENT_TOKENS);
    name
}
