//! reqwest, and what the clients that are built on it share.

use std::error::Error;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, Method, RequestBuilder, Response, ResponseBuilderExt};

use super::body::Tapped;
use super::call::{Attempt, Call, Head};
use super::read_ahead::ReadAhead;
use super::request::{Request, may_be_call};
use super::upload::Upload;

/// Adds [`send_traced`](Self::send_traced) to reqwest's requests.
///
/// ```no_run
/// use tracing_jido::SendTraced;
///
/// # async fn ask(client: reqwest::Client, body: String) -> reqwest::Result<String> {
/// let response = client.post("https://api.openai.com/v1/chat/completions").body(body).send_traced().await?;
/// response.text().await
/// # }
/// ```
///
/// The other adapters follow the same rules.
///
/// # Which span a call gets
///
/// | The nearest jido span is | The call |
/// |---|---|
/// | Of the call's kind, be it yours or a library's | Fills that span. Your own fields, such as `model`, win; a `url` of yours wins only if it is the address of a model's API. |
/// | The same, after a call that failed or was dropped | Is a new attempt on that span. |
/// | The same, after a success or during another call | Opens a span under it. |
/// | Of another kind, or there is none | Opens a span under the current one. |
///
/// The span stays open until the response has been read or dropped. Spans that we open have the target `jido`, which a
/// global filter must let through.
///
/// | The response | The span |
/// |---|---|
/// | Has a status from 400 up | ERROR, with the body's message. We wait up to 100 ms for that body before you get the response |
/// | Never comes, or breaks off | ERROR, with the error's causes |
/// | Is dropped before its end | Keeps what was read, and is unfinished |
/// | Is no reply: empty, a redirect, a web page, cut-off JSON, or a stream that lacks its last chunk | Keeps the body, and is unfinished |
/// | Is whole JSON of an API that we do not know | OK |
///
/// In a function with `#[instrument(ret)]`, the response still decides the status and is the `output.value`; the return
/// value is left out. An outcome that you record yourself, such as `finish_reason` or `record_result`, makes the span
/// OK.
///
/// # What is recorded
///
/// A call is a POST whose path and JSON body both fit an API. Any other request passes untouched. Only the end of a
/// path counts, so gateways and prefixes work.
///
/// | The path ends in | The body has | API |
/// |---|---|---|
/// | `/chat/completions`; `/completions` | `messages`; `prompt` | OpenAI Chat and Completions |
/// | `/responses` | `model` and `input` | OpenAI Responses |
/// | `/messages`, `:rawPredict`, `:streamRawPredict` | `messages`, and `model` or `anthropic_version` | Anthropic |
/// | `:generateContent`, `:streamGenerateContent` | `contents` | Gemini and Vertex |
/// | `/converse`, `/invoke` and their streams | `messages` | Bedrock |
/// | `/api/chat`; `/api/generate` | `model`, and `messages` or `prompt` | Ollama |
/// | `/v2/chat` | `model` and `messages` | Cohere |
/// | `/embeddings`, `/embed`, `:embedContent`, `:batchEmbedContents`; `:predict` or `/invoke` on an embedding model | its input | Embeddings |
/// | `/rerank`, `/reranking` | `query` and `documents` | Rerank |
///
/// - The span gets the URL without its query or credentials, the status, both bodies, and the provider's request id as
///   `request_id` in `metadata`. No other header is recorded, and none is added.
/// - A request body that is a stream is copied as it is sent, if its path fits and its content type is JSON or absent.
///   If the connection fails before any of it is sent, it is a call if its path is just as a provider has it, such as
///   `/v1/messages`.
/// - If a response reaches you still compressed (gzip, deflate, Brotli or Zstandard), we unpack our copy once it has
///   ended. One that is damaged is no reply.
/// - You get the same status, headers, URL and bytes, as they arrive. An error in the middle of a body has the same
///   kind, message and root cause, with two more links in its chain of sources.
/// - With the level off, nothing is copied.
pub trait SendTraced: sealed::Sealed {
    /// As `send`. A call to a model is recorded, with its response as that is read; any other request is only sent.
    ///
    /// The call fills the span that it is made in, if that is of its kind, and else gets a span of its own.
    fn send_traced(self) -> impl Future<Output = reqwest::Result<Response>> + Send;
}

mod sealed {
    #[allow(unreachable_pub, reason = "seals `SendTraced`")]
    pub trait Sealed {}

    impl Sealed for reqwest::RequestBuilder {}
}

impl SendTraced for RequestBuilder {
    async fn send_traced(self) -> reqwest::Result<Response> {
        let (client, request) = self.build_split();
        let mut request = request?;
        let Some(started) = start(&mut request, None) else { return client.execute(request).await };
        let answer = client.execute(request).await;
        let Some(attempt) = started.attempt(None) else { return answer };
        with_error_read(finish(Some(attempt), answer)).await
    }
}

/// A request on its way.
pub(super) enum Started {
    Call(Attempt),
    /// Its body has yet to show whether it is a call.
    Upload(Upload),
}

/// A client that retries keeps `call` from one try to the next.
pub(super) fn start(request: &mut reqwest::Request, call: Option<&mut Option<Call>>) -> Option<Started> {
    if !may_be_call(request.method() == Method::POST, request.url().path()) {
        return None;
    }
    let url = request.url().as_str();
    if let Some(body) = request.body()?.as_bytes() {
        return Attempt::start(&Request { url, body }, call).map(Started::Call);
    }
    let is_json = |kind: &reqwest::header::HeaderValue| {
        kind.to_str().is_ok_and(|kind| kind.to_ascii_lowercase().contains("json"))
    };
    if !request.headers().get(CONTENT_TYPE).is_none_or(is_json) {
        return None;
    }
    let (upload, tap) = Upload::start(url, call.and_then(|call| call.clone()))?;
    *request.body_mut() = request.body_mut().take().map(|body| Body::wrap(Tapped::new(body, tap, |error| error)));
    Some(Started::Upload(upload))
}

impl Started {
    /// Its attempt, once it has been answered or has failed. `call` is as for [`start`].
    pub(super) fn attempt(self, call: Option<&mut Option<Call>>) -> Option<Attempt> {
        match self {
            Started::Call(attempt) => Some(attempt),
            Started::Upload(upload) => upload.attempt(call),
        }
    }
}

pub(super) fn finish<E: Error>(attempt: Option<Attempt>, answer: Result<Response, E>) -> Result<Response, E> {
    let Some(mut attempt) = attempt else { return answer };
    let response = match answer {
        Ok(response) => response,
        Err(error) => {
            attempt.fail(&error);
            return Err(error);
        }
    };
    let headers = response.headers();
    attempt.answered(Head {
        status: response.status().as_u16(),
        header: &|name| headers.get_all(name).iter().next_back()?.to_str().ok(),
    });
    Ok(taken_apart(response).map(|body| Body::wrap(Tapped::new(body, attempt, |error| error))).into())
}

/// For a client whose application may drop an error's body unread.
pub(super) async fn with_error_read<E>(answer: Result<Response, E>) -> Result<Response, E> {
    let response = answer?;
    if response.status().as_u16() < 400 {
        return Ok(response);
    }
    let (head, body) = taken_apart(response).into_parts();
    Ok(http::Response::from_parts(head, Body::wrap(ReadAhead::new(body).await)).into())
}

fn taken_apart(response: Response) -> http::Response<Body> {
    // A response's URL gets back into it only as an extension that a builder has made.
    let mut with_url = http::Response::builder().url(response.url().clone());
    let mut response = http::Response::from(response);
    response.extensions_mut().extend(with_url.extensions_mut().map(std::mem::take).unwrap_or_default());
    response
}
