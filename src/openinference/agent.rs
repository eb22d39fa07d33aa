//! AGENT spans.

use super::draft::{Draft, Name, cleaned};
use super::{keys, llm};
use crate::record::Value;
use crate::schema::Slot;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    let name = draft.name();
    draft.put("agent.name", name.clone());
    // An implied agent has the messages of its first and last call.
    for (side, slot, messages, role) in [
        (keys::INPUT, Slot::Input, Slot::InputMessages, "user"),
        (keys::OUTPUT, Slot::Output, Slot::OutputMessages, "assistant"),
    ] {
        if draft.put_field(side, slot).is_none() {
            llm::sum_up(draft, side, messages, role);
        }
    }
    draft.label(Slot::Model);
    draft.put_text(keys::MODEL, draft.record.model().1.map(cleaned));
    draft.take(Slot::Iterations, Value::int);
    if let Some(iterations) = draft.record.number {
        draft.put("agent.iterations", iterations);
    }
    draft.put_tokens(&keys::AGENT_TOKENS);
    name
}
