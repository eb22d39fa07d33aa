//! RETRIEVER and RERANKER spans.

use super::draft::{Draft, Name, Source, shared};
use super::keys::{self, Item, Side};
use crate::raw::Value;
use crate::schema::Meaning;
use crate::util::json::{self, Json, JsonExt};

const CONTENT: &[&str] = &["content", "text", "page_content", "document"];
const SCORE: &[&str] = &["score", "relevance_score"];

pub(super) fn retriever(draft: &mut Draft<'_>) -> Name {
    draft.put_field(keys::INPUT, Meaning::Input);
    results(draft, "retrieval.documents");
    draft.name()
}

pub(super) fn reranker(draft: &mut Draft<'_>) -> Name {
    let query = draft.put_field(keys::INPUT, Meaning::Input);
    if let Some(query) = &query {
        draft.put("reranker.query", shared(&query.text));
    }
    let model = draft.label(Meaning::Model);
    draft.put_text("reranker.model_name", model);
    if let Some(top_k) = draft.take(Meaning::TopK, Value::int) {
        draft.put("reranker.top_k", top_k);
    }
    results(draft, "reranker.output_documents");
    if let Some(candidates) = draft.source(Meaning::InputDocuments) {
        field(draft, "reranker.input_documents", &candidates, query.is_none().then_some(keys::INPUT));
    }
    draft.name()
}

/// Without a field of documents, an output that is a list is one.
fn results(draft: &mut Draft<'_>, list: &'static str) {
    match (draft.put_field(keys::OUTPUT, Meaning::Output), draft.source(Meaning::Documents)) {
        (output, Some(documents)) => field(draft, list, &documents, output.is_none().then_some(keys::OUTPUT)),
        (Some(output), None) => {
            json::parse(&output.text).iter().for_each(|json| write(draft, list, unwrapped(json).items()))
        }
        (None, None) => {}
    }
}

/// What is not JSON is kept as text: on the `vacant` side, or as one document.
fn field(draft: &mut Draft<'_>, list: &'static str, source: &Source, vacant: Option<Side>) {
    let payload = draft.payload(source);
    match (&payload.json, vacant) {
        (Some(json), _) => write(draft, list, unwrapped(json).list()),
        (None, Some(side)) => draft.put_payload(side, &payload),
        (None, None) => write(draft, list, &[json::string(&source.text)]),
    }
}

/// Search and rerank services wrap their list in an object.
fn unwrapped<'a, 'j>(json: &'a Json<'j>) -> &'a Json<'j> {
    let mut lists = ["documents", "results", "matches", "data"].into_iter().map(|key| json.at(key));
    lists.find(|list| matches!(list, Json::Array(_))).filter(|_| json.first(CONTENT).is_null()).unwrap_or(json)
}

fn write(draft: &mut Draft<'_>, list: &'static str, documents: &[Json<'_>]) {
    for (index, document) in documents.iter().enumerate() {
        let item = Item::new(list, index);
        let text = |json: &Json<'_>| json.text().map(String::from);
        let content = document.first(CONTENT);
        let content = Some(content.at("text")).filter(|_| content.pairs().len() == 1).and_then(text).or(text(content));
        let metadata = if content.is_some() { metadata(document) } else { document.at("metadata").clone() };
        draft.put_item(item, "document.id", text(document.at("id")));
        draft.put_item(item, "document.content", content.or_else(|| text(document)));
        draft.put_item(item, "document.score", document.first(SCORE).float());
        draft.put_item(item, "document.metadata", text(&metadata));
    }
}

/// A document's metadata, with the keys that have no attribute of their own. Its vector would only be bulk.
fn metadata<'j>(document: &Json<'j>) -> Json<'j> {
    let placed = [CONTENT, SCORE, &["id", "metadata", "embedding", "vector"]];
    let rest = document.pairs().iter().filter(|(key, _)| !placed.iter().any(|keys| keys.contains(&&**key)));
    let mut metadata = match document.at("metadata") {
        known @ (Json::Object(_) | Json::Null) => known.clone(),
        // OpenInference wants an object.
        other => other
            .str()
            .and_then(json::parse)
            .filter(|json| !json.pairs().is_empty())
            .map_or_else(|| json::object([("metadata", other.clone())]), |json| json.into_static()),
    };
    for (key, value) in rest.filter(|(_, value)| !value.is_null()) {
        if !metadata.has(key) {
            *metadata.entry(key.clone()) = value.clone();
        }
    }
    metadata
}
