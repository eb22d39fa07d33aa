//! TOOL spans.

use super::draft::{Draft, Name};
use super::{keys, metadata};
use crate::schema::Meaning;
use crate::util::json::{self, JsonExt};

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    let name = match draft.raw.callsite.suffix {
        Some(suffix) if draft.raw.fields.label(Meaning::Name).is_none() => suffix.into(),
        _ => draft.name(),
    };
    draft.put("tool.name", name.clone());
    let (id, description) = (draft.label(Meaning::CallId), draft.source(Meaning::Description));
    draft.put_text("tool.id", id);
    draft.put_text("tool.description", description.map(|source| source.text));
    // A GenAI span's other fields describe the call; they are not its arguments.
    if draft.put_field(keys::INPUT, Meaning::Input).is_none() && !draft.raw.callsite.is_gen_ai() {
        arguments_from_fields(draft);
    }
    draft.put_field(keys::OUTPUT, Meaning::Output);
    name
}

/// Under `#[instrument]`, the function's arguments are the tool's.
fn arguments_from_fields(draft: &mut Draft<'_>) {
    let mut arguments = Vec::new();
    for field in draft.raw.fields.all(Meaning::Other) {
        arguments.push((field.name, metadata::json_of(draft.value(field))));
        draft.mark_used(field);
    }
    if !arguments.is_empty() {
        draft.put_value(keys::INPUT, &json::object(arguments).compact().into());
    }
}
