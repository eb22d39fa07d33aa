//! PROMPT spans, and the template of a model call.

use super::draft::{Draft, Name, shared};
use super::keys;
use crate::schema::Meaning;
use crate::util::json;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    if draft.put_field(keys::INPUT, Meaning::Input).is_none() {
        draft.put_field(keys::INPUT, Meaning::Variables);
    }
    draft.put_field(keys::OUTPUT, Meaning::Output);
    template(draft);
    draft.name()
}

pub(super) fn template(draft: &mut Draft<'_>) {
    if let Some(template) = draft.source(Meaning::Template) {
        draft.put("llm.prompt_template.template", shared(&template.text));
        let version = draft.label(Meaning::Version);
        draft.put_text("llm.prompt_template.version", version);
    }
    if let Some(variables) = draft.source(Meaning::Variables) {
        let text = json::one_line(&variables.text).unwrap_or(variables.text.as_str().into());
        draft.put_text("llm.prompt_template.variables", Some(text));
    }
}
