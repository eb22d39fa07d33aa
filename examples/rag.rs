//! Retrieval-augmented generation, with a span of every kind that it takes. The models are scripted, so it needs
//! no key and no server.
//!
//! `cargo run --example rag` draws the trace. With `PHOENIX_COLLECTOR_ENDPOINT` set, it also goes to Phoenix.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::{Span, instrument};
use tracing_jido::SpanExt;

const HANDBOOK: [(&str, &str); 4] = [
    ("bikes", "A bike travels free on every ferry, with no booking."),
    ("bike-hire", "You can hire a bike at the harbour office from April to October."),
    ("dogs", "A dog may board the ferry on a lead, and stays on the outer deck."),
    ("refunds", "A ticket is refunded in full until the day before sailing."),
];

const TEMPLATE: &str = "Answer from these notes alone.\n\n{notes}\n\nQuestion: {question}";

#[derive(Serialize)]
struct Document {
    id: &'static str,
    content: &'static str,
    score: f64,
    source: &'static str,
}

#[tokio::main]
async fn main() -> Result<(), tracing_jido::Error> {
    let guard = tracing_jido::builder().with_console().init()?;
    let answer = agent("Can I take my bike on the ferry?").await;
    guard.shutdown()?;
    println!("{answer}");
    Ok(())
}

#[instrument(name = "jido.composer.agent", fields(name = "ferry-help", session_id = "island-trip"), ret)]
async fn agent(query: &str) -> String {
    if !is_on_topic(query) {
        return "I can only help with the ferry.".into();
    }
    let notes = gather_notes(query).await;
    let answer = ask_model(&write_prompt(query, &notes)).await;
    grade(&answer, &notes);
    answer
}

#[instrument(name = "jido.composer.guardrail", fields(name = "on-topic"), ret)]
fn is_on_topic(input: &str) -> bool {
    input.contains("ferry")
}

#[instrument(name = "jido.composer.chain", fields(name = "gather notes"), ret)]
async fn gather_notes(query: &str) -> String {
    let best = rerank(query, search(query).await, 2).await;
    best.iter().map(|document| document.content).collect::<Vec<_>>().join("\n")
}

#[instrument(name = "jido.composer.retriever", fields(name = "handbook"))]
async fn search(query: &str) -> Vec<Document> {
    let wanted = embed(query).await;
    sleep(Duration::from_millis(15)).await;
    let scored = HANDBOOK.into_iter().map(|(id, content)| {
        let score = topics(content).iter().zip(wanted).map(|(a, b)| a * b).sum();
        Document { id, content, score, source: "handbook.md" }
    });
    let found: Vec<_> = scored.filter(|document| document.score > 0.0).collect();
    Span::current().record_value("documents", &found);
    found
}

#[instrument(name = "jido.composer.embedding", fields(model = "text-embedding-3-small", tokens.prompt = 9))]
async fn embed(text: &str) -> [f64; 4] {
    sleep(Duration::from_millis(25)).await;
    let vector = topics(text);
    Span::current().record_value("vector", &vector);
    vector
}

/// Stands in for an embedding model.
fn topics(text: &str) -> [f64; 4] {
    ["bike", "ferry", "dog", "ticket"].map(|topic| if text.contains(topic) { 0.5 } else { 0.0 })
}

#[instrument(name = "jido.composer.reranker", skip(documents), fields(model = "rerank-v3.5"))]
async fn rerank(query: &str, mut documents: Vec<Document>, top_k: usize) -> Vec<Document> {
    Span::current().record_value("input_documents", &documents);
    sleep(Duration::from_millis(30)).await;
    documents.sort_by(|a, b| b.score.total_cmp(&a.score));
    documents.truncate(top_k);
    Span::current().record_value("output_documents", &documents);
    documents
}

#[instrument(name = "jido.composer.prompt", skip_all, fields(name = "grounded answer", template = TEMPLATE, version = "3"), ret)]
fn write_prompt(question: &str, notes: &str) -> String {
    Span::current().record_value("variables", &json!({"question": question, "notes": notes}));
    TEMPLATE.replace("{notes}", notes).replace("{question}", question)
}

// The model, messages, parameters and tokens are all read from the two bodies.
#[instrument(name = "jido.composer.llm", skip_all, fields(provider = "openai"))]
async fn ask_model(prompt: &str) -> String {
    let request = json!({"model": "gpt-4o", "temperature": 0, "messages": [{"role": "user", "content": prompt}]});
    Span::current().record_value("request", &request);
    let response = scripted_response().await;
    Span::current().record_value("response", &response);
    response["choices"][0]["message"]["content"].as_str().unwrap_or_default().into()
}

async fn scripted_response() -> Value {
    sleep(Duration::from_millis(140)).await;
    let message = json!({"role": "assistant", "content": "Yes. A bike travels free on every ferry, with no booking."});
    json!({
        "object": "chat.completion",
        "model": "gpt-4o-2024-08-06",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 52, "completion_tokens": 15, "total_tokens": 67},
    })
}

#[instrument(name = "jido.composer.evaluator", skip_all, fields(name = "groundedness", input = answer), ret(Display))]
fn grade(answer: &str, notes: &str) -> Value {
    let is_grounded = notes.lines().any(|note| answer.contains(note));
    json!({"label": if is_grounded { "grounded" } else { "unsupported" }, "score": u8::from(is_grounded)})
}
