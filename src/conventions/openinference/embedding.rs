//! EMBEDDING spans.

use opentelemetry::{Array, Value};

use super::draft::{Draft, Name};
use super::keys::{self, Item};
use crate::redact::Hide;
use crate::schema::Meaning;
use crate::util::json::{self, Json, JsonExt};
use crate::util::text::REDACTED;

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    let model = draft.label(Meaning::Model);
    draft.put_text("embedding.model_name", model);
    draft.put_tokens(&keys::LLM_TOKENS);
    let input = draft.put_field(keys::INPUT, Meaning::Input);
    let output = draft.source(Meaning::Output);
    if let Some(output) = &output {
        // Anything but bare vectors may repeat the text.
        let is_bare = || output.text.bytes().all(|b| b"0123456789eE+-.,[] \r\n".contains(&b));
        let is_hidden = draft.raw.privacy.on(Hide::EmbeddingsText) && !is_bare();
        draft.put_value(keys::OUTPUT, &if is_hidden { REDACTED.into() } else { output.text.clone() });
    }
    let source = draft.source(Meaning::Embeddings);

    let texts = input.as_ref().map(|input| {
        // A list of numbers is one input, as token ids.
        let is_texts = |list: &Json<'_>| list.list().first().is_some_and(|first| first.str().is_some());
        let listed =
            json::parse(&input.text).map(|json| if json.has("input") { json.at("input").clone() } else { json });
        listed.filter(is_texts).unwrap_or(json::string(&input.text))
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
        Some(body) if body.has("data") || body.has("embeddings") => body.first(&["data", "embeddings"]).items(),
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
