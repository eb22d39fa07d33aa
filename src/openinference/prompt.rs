//! PROMPT spans, and the template of a model call.

use super::draft::{Draft, Name, shared};
use super::keys;
use crate::json;
use crate::schema::Slot;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    if draft.put_field(keys::INPUT, Slot::Input).is_none() {
        draft.put_field(keys::INPUT, Slot::Variables);
    }
    draft.put_field(keys::OUTPUT, Slot::Output);
    template(draft);
    draft.name()
}

pub(super) fn template(draft: &mut Draft<'_>) {
    if let Some(template) = draft.source(Slot::Template) {
        draft.put("llm.prompt_template.template", shared(&template.text));
        let version = draft.label(Slot::Version);
        draft.put_text("llm.prompt_template.version", version);
    }
    if let Some(variables) = draft.source(Slot::Variables) {
        let text = json::one_line(&variables.text).unwrap_or(variables.text.as_str().into());
        draft.put_text("llm.prompt_template.variables", Some(text));
    }
}
