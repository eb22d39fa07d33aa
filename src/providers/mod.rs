//! Reads what model providers send and receive. One file for each API.

mod anthropic;
mod chat;
pub(crate) mod message;
mod responses;
pub(crate) mod stream;
mod usage;

use std::borrow::Cow;

pub(crate) use responses::images;
pub(crate) use usage::Tokens;

use crate::util::json::{Json, JsonExt};
use message::Emit;

/// One provider API.
pub(crate) struct Api {
    /// The value of `llm.system`.
    pub(crate) system: &'static str,
    /// Set where the format tells who served the call. Many servers speak OpenAI's.
    pub(crate) provider: Option<&'static str>,
    /// Whether `llm.invocation_parameters` repeats the model, as the official instrumentor's does.
    pub(crate) model_is_parameter: bool,
    is_request: fn(&Json<'_>) -> bool,
    is_response: fn(&Json<'_>) -> bool,
    is_chunk: fn(&Json<'_>) -> bool,
    pub(crate) outputs: for<'j> fn(&'j Json<'j>, Emit<'_, 'j>),
    pub(crate) finish_reason: for<'j> fn(&'j Json<'j>) -> Option<&'j str>,
    /// The tools that were on offer, where a request and its response show others than the request lists.
    pub(crate) tools: for<'j> fn(&'j Json<'j>, &'j Json<'j>) -> Option<Vec<&'j Json<'j>>>,
    /// What a request and its response say that OpenInference has no attribute for.
    pub(crate) details: for<'j> fn(&Json<'j>, &Json<'j>) -> Vec<(&'static str, Json<'j>)>,
    merger: for<'j> fn(&Json<'j>) -> Box<dyn stream::Merger<'j> + 'j>,
}

/// The most particular first.
static APIS: [&Api; 3] = [&responses::API, &anthropic::API, &chat::API];

impl Api {
    pub(crate) fn of_request(body: &Json<'_>) -> Option<&'static Api> {
        APIS.into_iter().find(|api| (api.is_request)(body))
    }

    pub(crate) fn of_response(body: &Json<'_>) -> Option<&'static Api> {
        APIS.into_iter().find(|api| (api.is_response)(body))
    }
}

/// The messages of a request. The APIs use different keys, so one reader serves them all.
pub(crate) fn inputs<'j>(request: &'j Json<'j>, emit: Emit<'_, 'j>) {
    let system = Some(request.at("system")).filter(|system| !system.is_null() && system.str() != Some(""));
    message::system(system.unwrap_or(request.at("instructions")), emit);
    // In the Responses API a `prompt` object names a stored template.
    let prompt = Some(request.at("prompt")).filter(|prompt| prompt.pairs().is_empty());
    let messages = Some(request.first(&["messages", "input"])).filter(|list| !list.is_null());
    if let Some(list) = messages.or(prompt) {
        message::list(list, "user", emit);
    }
}

/// The prompts of a text completion.
pub(crate) fn prompts<'j>(request: &'j Json<'j>) -> impl Iterator<Item = &'j str> {
    request.at("prompt").list().iter().filter_map(JsonExt::str)
}

/// The choices of a text completion.
pub(crate) fn completions<'j>(response: &'j Json<'j>) -> impl Iterator<Item = &'j str> {
    response.at("choices").items().iter().filter_map(|choice| choice.at("text").str())
}

/// What an error body says.
pub(crate) struct Complaint<'j> {
    pub(crate) class: Option<Cow<'j, str>>,
    pub(crate) message: Cow<'j, str>,
}

pub(crate) fn complaint<'j>(body: &'j Json<'j>) -> Option<Complaint<'j>> {
    let body = body.list().first()?;
    let in_choice = body.at("choices").items().first().map(|choice| choice.at("error"));
    let is_set = |error: &&Json<'_>| !error.pairs().is_empty() || error.str().is_some_and(|text| !text.is_empty());
    let is_error_itself = body.tag() == "error"
        || body.at("object").str() == Some("error")
        || body.at("status").str() == Some("failed")
        || (body.has("detail") && body.pairs().len() == 1);
    let error = [body.at("error")].into_iter().chain(in_choice).find(is_set).or(is_error_itself.then_some(body))?;
    Some(Complaint {
        class: Some(error.at("type"))
            .filter(|class| class.str().is_some_and(|class| class != "error"))
            .unwrap_or(error.at("code"))
            .text(),
        message: error
            .str()
            .map(Cow::Borrowed)
            .or_else(|| error.first(&["message", "detail"]).text())
            .unwrap_or("the model call failed".into()),
    })
}

/// Splits `openai:gpt-4o` into provider and model. `llama3:8b` is a model with a tag.
pub(crate) fn split_model(model: &str) -> (Option<&'static str>, &str) {
    const PROVIDERS: &[&str] = &[
        "openai",
        "anthropic",
        "google",
        "google_vertex",
        "vertexai",
        "gemini",
        "azure",
        "aws",
        "bedrock",
        "amazon_bedrock",
        "mistralai",
        "cohere",
        "xai",
        "groq",
        "fireworks",
        "moonshot",
        "cerebras",
        "perplexity",
        "together",
        "ollama",
        "openrouter",
        "vllm",
        "deepseek",
        "mistral",
        "meta",
        "zai",
        "minimax",
    ];
    // `mistral:7b` and `mistral:latest` are Ollama tags, though `mistral` is a provider too.
    let is_tag = |rest: &str| {
        rest.starts_with(|c: char| c.is_ascii_digit()) || ["", "latest", "instruct", "text"].contains(&rest)
    };
    let split = model.split_once(':').and_then(|(head, rest)| {
        let provider = PROVIDERS.iter().find(|provider| provider.eq_ignore_ascii_case(head.trim()))?;
        (!is_tag(rest.trim())).then(|| (Some(*provider), rest.trim()))
    });
    split.unwrap_or((None, model))
}
