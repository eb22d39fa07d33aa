//! reqwest-middleware, and so rig.

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next, Result};

use super::reqwest::{finish, start, with_error_read};

/// Records the model calls of a `reqwest-middleware` client, as [`send_traced`](crate::SendTraced::send_traced) does.
///
/// Add it after any middleware that retries: each try is then an attempt of one span.
///
/// ```no_run
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new()).with(tracing_jido::JidoMiddleware).build();
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct JidoMiddleware;

#[async_trait::async_trait]
impl Middleware for JidoMiddleware {
    async fn handle(&self, mut request: Request, extensions: &mut Extensions, next: Next<'_>) -> Result<Response> {
        // The extensions are the same in each try.
        let mut call = extensions.remove();
        let started = start(&mut request, Some(&mut call));
        let answer = next.run(request, extensions).await;
        let attempt = started.and_then(|started| started.attempt(Some(&mut call)));
        // The application's own extensions may outlive the request, so a success leaves nothing in them.
        if let Some(call) = call.filter(|_| !answer.as_ref().is_ok_and(|response| response.status().is_success())) {
            extensions.insert::<super::call::Call>(call);
        }
        if attempt.is_none() {
            return answer;
        }
        // Boxed, so that the future of every other request stays small.
        Box::pin(with_error_read(finish(attempt, answer))).await
    }
}
