//! Flattens messages into indexed attributes.

use opentelemetry::Value;

use super::draft::Draft;
use super::keys::Item;
use crate::providers::message::{Call, Message, Text};

pub(super) fn write(draft: &mut Draft<'_>, item: Item, message: &Message<'_>) {
    let role = ["user", "assistant", "tool", "system"].into_iter().find(|role| role.eq_ignore_ascii_case(message.role));
    draft.put_item(item, "message.role", Some(role.map_or_else(|| Value::from(message.role.to_owned()), Value::from)));
    put(draft, item, "message.content", &message.content);
    put(draft, item, "message.name", &message.name);
    put(draft, item, "message.tool_call_id", &message.tool_call_id);
    for (index, part) in message.parts.iter().enumerate() {
        let item = item.child("message.contents", index);
        draft.put_item(item, "message_content.type", Some(part.tag.to_owned()));
        put(draft, item, "message_content.text", &part.text);
        let url =
            if part.tag == "audio" { "message_content.audio.audio.url" } else { "message_content.image.image.url" };
        put(draft, item, url, &part.url);
        put(draft, item, "message_content.id", &part.id);
        put(draft, item, "message_content.signature", &part.signature);
        put(draft, item, "message_content.data", &part.data);
        put(draft, item, "message_content.encrypted_content", &part.encrypted);
        if let Some(call) = part.call.and_then(|at| message.calls.get(at)) {
            write_call(draft, item, call);
        }
    }
    for (index, call) in message.calls.iter().enumerate() {
        write_call(draft, item.child("message.tool_calls", index), call);
    }
    if let Some(call) = &message.function_call {
        put(draft, item, "message.function_call_name", &call.name);
        put(draft, item, "message.function_call_arguments_json", &call.arguments);
    }
}

fn write_call(draft: &mut Draft<'_>, item: Item, call: &Call<'_>) {
    put(draft, item, "tool_call.id", &call.id);
    put(draft, item, "tool_call.function.name", &call.name);
    put(draft, item, "tool_call.function.arguments", &call.arguments);
}

#[inline]
fn put(draft: &mut Draft<'_>, item: Item, leaf: &'static str, text: &Text<'_>) {
    draft.put_item(item, leaf, text.as_deref().map(str::to_owned));
}
