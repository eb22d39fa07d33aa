//! Reads what model providers send and receive. One file for each API.

mod anthropic;
mod chat;
mod layout;
pub(crate) mod message;
mod responses;
pub(crate) mod stream;
mod usage;

pub(crate) use layout::{InBody, InMessage};

use crate::model::{Call, Message};
use crate::util::json::Json;
use crate::util::text::Text;
use layout::Keys;

/// One provider API.
pub(crate) struct Api {
    /// Whose API it is.
    pub(crate) system: &'static str,
    /// Set where the format tells who served the call. Many servers speak OpenAI's.
    pub(crate) provider: Option<&'static str>,
    /// Whether a call's parameters repeat its model, as the official instrumentor's do.
    pub(crate) model_is_parameter: bool,
    body_keys: Keys<InBody>,
    message_keys: Keys<InMessage>,
    is_request: fn(&Json<'_>) -> bool,
    is_response: fn(&Json<'_>) -> bool,
    is_chunk: fn(&Json<'_>) -> bool,
    pub(crate) finish_reason: for<'j> fn(&'j Json<'j>) -> Option<&'j str>,
    /// Reads a response into a call, with whatever else is particular to the API. Returns what belongs in metadata.
    pub(crate) read: for<'j> fn(request: &'j Json<'j>, response: &'j Json<'j>, &mut Call<'j>) -> Details<'j>,
    merger: fn() -> Box<dyn stream::Merger>,
}

pub(crate) type Details<'j> = Vec<(&'static str, Json<'j>)>;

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
pub(crate) fn inputs<'j>(request: &'j Json<'j>, messages: &mut Vec<Message<'j>>) {
    let system = Some(request.at("system")).filter(|system| !system.is_null() && system.str() != Some(""));
    message::system(system.unwrap_or(request.at("instructions")), messages);
    // In the Responses API a `prompt` object names a stored template.
    let keys = if request.at("prompt").pairs().is_empty() {
        &["messages", "input", "prompt"][..]
    } else {
        &["messages", "input"]
    };
    message::list(request.first(keys), "user", messages);
}

/// What an error body says.
pub(crate) struct ErrorBody<'j> {
    pub(crate) class: Option<Text<'j>>,
    pub(crate) message: Option<Text<'j>>,
}

impl<'j> ErrorBody<'j> {
    pub(crate) fn of(body: &'j Json<'j>) -> Option<ErrorBody<'j>> {
        let body = body.list().first()?;
        let places = [body, body.at("x_groq")].into_iter().chain(body.at("choices").items().first());
        let is_set = |error: &&Json<'_>| !error.pairs().is_empty() || error.word().is_some();
        let is_error_itself = body.tag() == "error"
            || body.at("object").str() == Some("error")
            || body.at("status").str() == Some("failed")
            || (body.has("detail") && body.pairs().len() == 1);
        let error = places.map(|place| place.at("error")).find(is_set).or(is_error_itself.then_some(body));
        // OpenRouter gives the model's own reason beside a finish reason of `error`.
        let stopped = || {
            let choice = body.at("choices").items().iter().find(|of| of.at("finish_reason").str() == Some("error"))?;
            let reason = choice.at("native_finish_reason").word()?;
            Some(ErrorBody {
                class: Some(reason.into()),
                message: Some(format!("the reply ended with {reason}").into()),
            })
        };
        error.map(ErrorBody::read).or_else(stopped)
    }

    /// Reads what is known to be an error.
    pub(crate) fn read(error: &'j Json<'j>) -> ErrorBody<'j> {
        let class = Some(error.at("type")).filter(|class| class.word().is_some_and(|class| class != "error"));
        let message = if error.str().is_some() { error } else { error.first(&["message", "Message", "detail"]) };
        ErrorBody { class: class.unwrap_or(error.at("code")).text(), message: message.text() }
    }
}

/// Splits `openai:gpt-4o` into provider and model. `llama3:8b` is a model with a tag.
pub(crate) fn split_model(model: &str) -> (Option<&'static str>, &str) {
    const PROVIDERS: &str = "openai anthropic google google_vertex vertexai gemini azure aws bedrock amazon_bedrock \
        mistralai cohere xai groq fireworks moonshot cerebras perplexity together ollama openrouter vllm deepseek \
        mistral meta zai minimax";
    // `mistral:7b` and `mistral:latest` are Ollama tags, though `mistral` is a provider too.
    let is_tag = |rest: &str| {
        rest.starts_with(|c: char| c.is_ascii_digit()) || ["", "latest", "instruct", "text"].contains(&rest)
    };
    let split = model.split_once(':').and_then(|(head, rest)| {
        let provider = PROVIDERS.split(' ').find(|provider| provider.eq_ignore_ascii_case(head.trim()))?;
        (!is_tag(rest.trim())).then(|| (Some(provider), rest.trim()))
    });
    split.unwrap_or((None, model))
}
