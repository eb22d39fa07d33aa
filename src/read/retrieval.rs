//! Retrievers, rerankers and embeddings.

use super::fields::Reader;
use crate::model::{Content, Detail, Document, Embedding, Payload, Scalar};
use crate::raw::Value;
use crate::schema::{Kind, Meaning};
use crate::util::json::{self, Json};
use crate::util::text::Text;

const CONTENT: &[&str] = &["content", "text", "page_content", "document"];
const SCORE: &[&str] = &["score", "relevance_score"];

pub(super) fn documents<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>) -> Option<Text<'a>> {
    // Without a field of documents, an output that is a list is one.
    let in_output = unwrapped(reader.json(Meaning::Output)).items();
    let results = list(reader, Meaning::Documents, &mut content.output);
    let results = results.unwrap_or_else(|| in_output.iter().map(document).collect());
    // A reranker's input is its query, so it is never vacant for documents.
    let candidates = list(reader, Meaning::InputDocuments, &mut Some(Payload::HIDDEN)).unwrap_or_default();
    if reader.raw.kind == Kind::Reranker {
        content.model = reader.label(Meaning::Model);
    }
    content.detail = Detail::Documents { top_k: reader.take(Meaning::TopK, Value::int), candidates, results };
    reader.label(Meaning::Name)
}

/// What is not JSON is kept as text: on its `side` of the span if that is vacant, or as one document.
fn list<'a>(reader: &mut Reader<'a>, meaning: Meaning, side: &mut Option<Payload<'a>>) -> Option<Vec<Document<'a>>> {
    let text = reader.text(meaning)?;
    Some(match (reader.json(meaning), side) {
        (Json::Null, side @ None) => {
            *side = Some(Payload { text, is_json: false });
            Vec::new()
        }
        (Json::Null, _) => vec![Document { content: Some(text), ..Document::default() }],
        (json, _) => unwrapped(json).list().iter().map(document).collect(),
    })
}

/// Search and rerank services wrap their list in an object.
fn unwrapped<'a>(json: &'a Json<'a>) -> &'a Json<'a> {
    let mut lists = ["documents", "results", "matches", "data"].into_iter().map(|key| json.at(key));
    lists.find(|list| matches!(list, Json::Array(_))).filter(|_| json.first(CONTENT).is_null()).unwrap_or(json)
}

fn document<'a>(json: &'a Json<'a>) -> Document<'a> {
    let content = json.first(CONTENT);
    let content = content.at("text").text().filter(|_| content.pairs().len() == 1).or_else(|| content.text());
    Document {
        id: json.at("id").text(),
        score: json.first(SCORE).float(),
        metadata: if content.is_some() { metadata(json) } else { json.at("metadata").text() },
        content: content.or_else(|| json.text()),
    }
}

/// A document's metadata, with the keys that have no attribute of their own. Its vector would only be bulk.
fn metadata(document: &Json<'_>) -> Option<Text<'static>> {
    let placed = [CONTENT, SCORE, &["id", "metadata", "embedding", "vector"]];
    let rest = document.pairs().iter().filter(|(key, _)| !placed.iter().any(|keys| keys.contains(&&**key)));
    let mut metadata = match document.at("metadata") {
        known @ (Json::Object(_) | Json::Null) => known.clone(),
        // It has to be an object.
        other => other
            .str()
            .and_then(json::parse)
            .filter(|json| !json.pairs().is_empty())
            .unwrap_or_else(|| json::object([("metadata", other.clone())])),
    };
    for (key, value) in rest.filter(|(_, value)| !value.is_null()) {
        if let unknown @ Json::Null = metadata.entry(key) {
            *unknown = value.clone();
        }
    }
    (!metadata.is_null()).then(|| metadata.compact().into())
}

pub(super) fn embeddings<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>) -> Option<Text<'a>> {
    content.model = reader.label(Meaning::Model);
    reader.take_tokens();
    let input = reader.json(Meaning::Input);
    let texts: Vec<_> = match if input.has("input") { input.at("input") } else { input }.list() {
        texts @ [Json::Str(_), ..] => texts.iter().map(Json::text).collect(),
        // A list of numbers is one input, as token ids.
        _ => content.input.iter().map(|input| Some(input.text.clone())).collect(),
    };
    let given = reader.payload(Meaning::Embeddings);
    let vectors = match reader.json(if given.is_some() { Meaning::Embeddings } else { Meaning::Output }) {
        one if one.items().first().is_some_and(|first| first.float().is_some()) => std::slice::from_ref(one),
        body if body.has("data") || body.has("embeddings") => body.first(&["data", "embeddings"]).items(),
        many => many.list(),
    };
    content.output = content.output.take().or(given.filter(|given| !given.is_json));
    let embedding = |index| {
        let entry = vectors.get(index).unwrap_or(&json::NULL);
        Embedding {
            text: entry.at("text").text().or_else(|| texts.get(index).cloned()?),
            vector: vector(entry.first(&["vector", "embedding"])).or_else(|| vector(entry)),
        }
    };
    content.detail = Detail::Embeddings((0..texts.len().max(vectors.len())).map(embedding).collect());
    reader.label(Meaning::Name)
}

fn vector(json: &Json<'_>) -> Option<Scalar<'static>> {
    let numbers: Vec<f64> = json.items().iter().map(Json::float).collect::<Option<_>>()?;
    (!numbers.is_empty()).then_some(Scalar::Floats(numbers))
}
