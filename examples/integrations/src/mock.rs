//! A scripted provider that speaks OpenAI's Chat Completions and Embeddings APIs.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const CITIES: [&str; 3] = ["Oslo", "Lisbon", "Atlantis"];

/// Calls the first tool offered for each of Oslo, Lisbon and Atlantis that the user names, then repeats the results.
///
/// Its token counts are 10 for each message that it is sent, and 5 for the reply.
pub struct MockProvider {
    /// The base URL, ending in `/v1`.
    pub url: String,
}

impl MockProvider {
    /// A model that always answers with HTTP 500.
    pub const BROKEN: &str = "broken";
    /// A model that calls tools, and answers their results with HTTP 500.
    pub const FLAKY: &str = "flaky";
    /// A model whose replies have no token counts.
    pub const UNCOUNTED: &str = "uncounted";

    /// Serves until the runtime stops.
    pub async fn start() -> MockProvider {
        let routes = Router::new().route("/v1/chat/completions", post(chat)).route("/v1/embeddings", post(embeddings));
        MockProvider { url: serve(routes).await + "/v1" }
    }
}

/// Serves `routes` on a free loopback port until the runtime stops, and returns the URL.
pub async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free loopback port");
    let url = format!("http://{}", listener.local_addr().expect("a bound address"));
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

async fn chat(Json(request): Json<Value>) -> Response {
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let results: Vec<_> = messages.iter().filter(|message| message["role"] == "tool").map(text).collect();
    if request["model"] == MockProvider::BROKEN || (request["model"] == MockProvider::FLAKY && !results.is_empty()) {
        let error = json!({"error": {"message": "The model is overloaded.", "type": "server_error"}});
        return (StatusCode::INTERNAL_SERVER_ERROR, Json(error)).into_response();
    }

    let calls = if results.is_empty() { calls(&request["tools"][0], messages.last()) } else { Vec::new() };
    let answer = if results.is_empty() { "Hello there.".into() } else { format!("I found: {}", results.join("; ")) };
    let (message, deltas, finish_reason): (_, Vec<_>, _) = if calls.is_empty() {
        let words = answer.split_inclusive(' ').map(|word| json!({"content": word}));
        (json!({"role": "assistant", "content": answer}), words.collect(), "stop")
    } else {
        let deltas = calls.iter().map(|call| json!({"tool_calls": [call]}));
        (json!({"role": "assistant", "content": null, "tool_calls": calls}), deltas.collect(), "tool_calls")
    };
    let prompt = 10 * messages.len();
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": 5, "total_tokens": prompt + 5});
    let usage = if request["model"] == MockProvider::UNCOUNTED { Value::Null } else { usage };
    let body = |object: &str, choices: Value, usage: &Value| {
        let model = &request["model"];
        json!({"id": "chatcmpl-1", "object": object, "created": 1, "model": model, "choices": choices, "usage": usage})
    };
    if request["stream"] != true {
        let choices = json!([{"index": 0, "message": message, "finish_reason": finish_reason}]);
        return Json(body("chat.completion", choices, &usage)).into_response();
    }

    let deltas = [json!({"role": "assistant"})].into_iter().chain(deltas).map(|delta| (delta, None));
    let events: String = deltas
        .chain([(json!({}), Some(finish_reason))])
        .map(|(delta, reason)| (json!([{"index": 0, "delta": delta, "finish_reason": reason}]), &Value::Null))
        .chain([(json!([]), &usage)])
        .map(|(choices, usage)| format!("data: {}\n\n", body("chat.completion.chunk", choices, usage)))
        .collect();
    ([(header::CONTENT_TYPE, "text/event-stream")], events + "data: [DONE]\n\n").into_response()
}

fn calls(tool: &Value, question: Option<&Value>) -> Vec<Value> {
    let (Some(name), Some(question)) = (tool["function"]["name"].as_str(), question.map(text)) else {
        return Vec::new();
    };
    // An agent offered as a tool takes a prompt.
    let delegates = tool["function"]["parameters"]["properties"]["prompt"].is_object();
    let call = |(index, city): (usize, &&str)| {
        let arguments = if delegates { json!({"prompt": city}) } else { json!({"city": city}) };
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"index": index, "id": format!("call_{city}"), "type": "function", "function": function})
    };
    CITIES.iter().filter(|city| question.contains(**city)).enumerate().map(call).collect()
}

/// A message's content is text, or a list of parts.
fn text(message: &Value) -> &str {
    message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap_or_default()
}

async fn embeddings(Json(request): Json<Value>) -> Json<Value> {
    Json(json!({
        "object": "list",
        "model": request["model"],
        "data": [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}],
        "usage": {"prompt_tokens": 3, "total_tokens": 3},
    }))
}
