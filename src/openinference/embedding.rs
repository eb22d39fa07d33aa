//! EMBEDDING spans.

use opentelemetry::{Array, Value};

use super::draft::{Draft, Name};
use super::keys::{self, Item};
use crate::json::{self, Json, JsonExt};
use crate::schema::Slot;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    let model = draft.label(Slot::Model);
    draft.put_text("embedding.model_name", model);
    draft.put_tokens(&keys::LLM_TOKENS);
    let input = draft.put_field(keys::INPUT, Slot::Input);
    let output = draft.put_field(keys::OUTPUT, Slot::Output);
    let source = draft.source(Slot::Embeddings);

    let texts = input.as_ref().map(|input| {
        json::parse(&input.text).filter(|list| !list.items().is_empty()).unwrap_or(json::string(&input.text))
    });
    let vectors = match (&source, &output) {
        (Some(source), _) => {
            let payload = draft.payload(source);
            if payload.json.is_none() && output.is_none() {
                draft.put_payload(keys::OUTPUT, &payload);
            }
            payload.json
        }
        (None, output) => output.as_ref().and_then(|output| json::parse(&output.text)),
    };
    let texts = texts.as_ref().map_or(&[][..], JsonExt::list);
    let vectors = match &vectors {
        Some(one) if one.items().first().is_some_and(|first| first.float().is_some()) => std::slice::from_ref(one),
        Some(body) if body.has("data") => body.at("data").items(),
        Some(many) => many.list(),
        None => &[],
    };
    for index in 0..texts.len().max(vectors.len()) {
        let item = Item::new("embedding.embeddings", index);
        let entry = vectors.get(index).unwrap_or(&Json::Null);
        let text = entry.at("text").text().or_else(|| texts.get(index)?.text());
        draft.put_item(item, "embedding.text", text.map(String::from));
        draft.put_item(
            item,
            "embedding.vector",
            vector(entry.first(&["vector", "embedding"])).or_else(|| vector(entry)),
        );
    }
    draft.name()
}

fn vector(json: &Json<'_>) -> Option<Value> {
    let numbers: Vec<f64> = json.items().iter().map(JsonExt::float).collect::<Option<_>>()?;
    (!numbers.is_empty()).then_some(Value::Array(Array::F64(numbers)))
}
