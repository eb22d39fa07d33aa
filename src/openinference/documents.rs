//! RETRIEVER and RERANKER spans.

use super::draft::{Draft, Name, Source, shared};
use super::keys::{self, Item, Side};
use crate::json::{self, Json, JsonExt};
use crate::record::Value;
use crate::schema::Slot;

pub(super) fn retriever(draft: &mut Draft<'_>) -> Name {
    draft.put_field(keys::INPUT, Slot::Input);
    results(draft, "retrieval.documents");
    draft.name()
}

pub(super) fn reranker(draft: &mut Draft<'_>) -> Name {
    let query = draft.put_field(keys::INPUT, Slot::Input);
    if let Some(query) = &query {
        draft.put("reranker.query", shared(&query.text));
    }
    let model = draft.label(Slot::Model);
    draft.put_text("reranker.model_name", model);
    if let Some(top_k) = draft.take(Slot::TopK, Value::int) {
        draft.put("reranker.top_k", top_k);
    }
    results(draft, "reranker.output_documents");
    if let Some(candidates) = draft.source(Slot::InputDocuments) {
        field(draft, "reranker.input_documents", &candidates, query.is_none().then_some(keys::INPUT));
    }
    draft.name()
}

/// Without a field of documents, an output that is a list is one.
fn results(draft: &mut Draft<'_>, list: &'static str) {
    match (draft.put_field(keys::OUTPUT, Slot::Output), draft.source(Slot::Documents)) {
        (output, Some(documents)) => field(draft, list, &documents, output.is_none().then_some(keys::OUTPUT)),
        (Some(output), None) => json::parse(&output.text).iter().for_each(|json| write(draft, list, json.items())),
        (None, None) => {}
    }
}

/// What is not JSON is kept as text: on the `vacant` side, or as one document.
fn field(draft: &mut Draft<'_>, list: &'static str, source: &Source, vacant: Option<Side>) {
    let payload = draft.payload(source);
    match (&payload.json, vacant) {
        (Some(json), _) => write(draft, list, json.list()),
        (None, Some(side)) => draft.put_payload(side, &payload),
        (None, None) => write(draft, list, &[json::string(&source.text)]),
    }
}

fn write(draft: &mut Draft<'_>, list: &'static str, documents: &[Json<'_>]) {
    for (index, document) in documents.iter().enumerate() {
        let item = Item::new(list, index);
        let text = |json: &Json<'_>| json.text().map(String::from);
        let content = document.first(&["content", "text", "page_content", "document"]);
        draft.put_item(item, "document.id", text(document.at("id")));
        draft.put_item(item, "document.content", text(content).or_else(|| text(document)));
        draft.put_item(item, "document.score", document.first(&["score", "relevance_score"]).float());
        draft.put_item(item, "document.metadata", text(document.at("metadata")));
    }
}
