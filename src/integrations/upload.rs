//! A request whose body is a stream. Nothing is recorded until a copy of the body has shown that it is a call.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use opentelemetry::Context;
use parking_lot::Mutex;
use tracing::{Dispatch, Span, dispatcher};

use super::body::Tap;
use super::call::{Attempt, Call, gather};
use super::request::Request;
use crate::layer::{Recorder, otel_context};
use crate::raw::Clock;
use crate::schema::Kind;

pub(super) struct Upload(Arc<Mutex<State>>);

/// Copies the body.
pub(super) struct Copying(Arc<Mutex<State>>);

struct State {
    unjudged: Option<Unjudged>,
    call: Option<Call>,
    attempt: Option<Attempt>,
}

/// A body is sent by its connection's task, so this keeps where and when the request was made.
struct Unjudged {
    url: String,
    body: Vec<u8>,
    subscriber: Dispatch,
    around: Span,
    context: Option<Context>,
    began: (Clock, Instant),
}

impl Upload {
    /// `call` is this request's, if it has been tried before.
    pub(super) fn start(url: &str, call: Option<Call>) -> Option<(Upload, Copying)> {
        let subscriber = dispatcher::get_default(Dispatch::clone);
        Recorder::if_on(&subscriber)?;
        let (around, context, began) = (Span::current(), otel_context::with(Context::clone), Clock::read(None));
        let unjudged = Some(Unjudged { url: url.into(), body: Vec::new(), subscriber, around, context, began });
        let state = Arc::new(Mutex::new(State { unjudged, call, attempt: None }));
        Some((Upload(state.clone()), Copying(state)))
    }

    /// A request can be answered, or fail, before its whole body has been sent. Then the part that was sent decides,
    /// and if no part was, the path.
    pub(super) fn attempt(self, call: Option<&mut Option<Call>>) -> Option<Attempt> {
        let mut state = self.0.lock();
        state.judge(|request| if request.body.is_empty() { request.likely_kind() } else { request.kind() });
        call.into_iter().for_each(|call| *call = state.call.take());
        state.attempt.take()
    }
}

impl State {
    fn judge(&mut self, kind: fn(&Request<'_>) -> Option<Kind>) {
        let Some(Unjudged { url, body, subscriber, around, context, began }) = self.unjudged.take() else { return };
        self.attempt = dispatcher::with_default(&subscriber, || {
            let _around = around.enter();
            let _context = context.filter(|_| !otel_context::is_gone()).map(Context::attach);
            let request = Request { url: &url, body: &body };
            Attempt::start_as(kind(&request)?, &request, Some(&mut self.call)).inspect(|attempt| attempt.began(began))
        });
    }
}

impl Tap for Copying {
    fn data(&mut self, bytes: &[u8]) {
        self.0.lock().unjudged.iter_mut().for_each(|unjudged| gather(&mut unjudged.body, bytes));
    }

    fn end(self) {}

    fn broke(self, _: &dyn Error) {}
}

impl Drop for Copying {
    // The client has sent all that it will.
    fn drop(&mut self) {
        let mut state = self.0.lock();
        if state.unjudged.as_ref().is_some_and(|unjudged| !unjudged.body.is_empty()) {
            state.judge(|request| request.kind());
        }
    }
}
