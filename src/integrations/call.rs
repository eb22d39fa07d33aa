//! One call to a model, as the span that it fills or opens.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use tracing::span::Id;
use tracing::{Dispatch, info_span};

use super::body::Tap;
use super::request::Request;
use crate::layer::Recorder;
use crate::layer::copy::{Copier, Roles};
use crate::model::Loss;
use crate::pipeline::{Pipeline, Reads};
use crate::providers::stream::Piece;
use crate::raw::{Field, RawSpan, Step, Stream, Value};
use crate::schema::{Kind, Meaning, Role};
use crate::util::text::{self, FIELD_LIMIT};

/// The headers in which providers name a request.
const REQUEST_IDS: [&str; 5] =
    ["x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "mistral-correlation-id"];

/// Keeps the span of a call open. A client that retries keeps one between its attempts.
pub(super) struct Call {
    subscriber: Dispatch,
    pipeline: Arc<Pipeline>,
    id: Id,
}

impl Clone for Call {
    fn clone(&self) -> Call {
        Call {
            subscriber: self.subscriber.clone(),
            pipeline: self.pipeline.clone(),
            id: self.subscriber.clone_span(&self.id),
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.subscriber.try_close(self.id.clone());
    }
}

impl Call {
    /// Fills the nearest jido span if that awaits such a call, and else opens one. `earlier` is this request's, if it
    /// has been tried before.
    fn claim(kind: Kind, earlier: Option<&Call>) -> Option<(Call, u8)> {
        let subscriber =
            earlier.map_or_else(|| tracing::dispatcher::get_default(Dispatch::clone), |call| call.subscriber.clone());
        let recorder = Recorder::if_on(&subscriber)?;
        let pipeline = &recorder.pipeline;
        let claim = |id: &Id, is_retry: bool| {
            let attempt = pipeline.table.live(id, |span| {
                let raw = &mut *span.raw;
                (raw.kind == kind && !span.has_left && (is_retry || raw.takes_call())).then(|| raw.start_call())
            })??;
            Some((
                Call { subscriber: subscriber.clone(), pipeline: pipeline.clone(), id: subscriber.clone_span(id) },
                attempt,
            ))
        };
        let again = earlier.and_then(|call| claim(&call.id, true));
        again.or_else(|| claim(&recorder.current(&subscriber)?, false)).or_else(|| {
            let span = match kind {
                Kind::Embedding => info_span!(target: "jido", "jido.composer.embedding"),
                Kind::Reranker => info_span!(target: "jido", "jido.composer.reranker"),
                _ => info_span!(target: "jido", "jido.composer.llm"),
            };
            Recorder::notice_filtered(&span);
            claim(&span.id()?, false)
        })
    }

    fn record(&self, fill: impl FnOnce(&mut Copier<'_>)) {
        self.subscriber.downcast_ref::<Recorder>().map(|recorder| recorder.record(&self.id, Roles::ByName, fill));
    }
}

impl RawSpan {
    /// Returns the number of the attempt.
    fn start_call(&mut self) -> u8 {
        self.take_step(Step::Call);
        // URL, request, status, request id and response, and three that are read from them.
        self.fields.reserve(8);
        let progress = &mut self.progress;
        (progress.is_calling, progress.expects_outcome) = (true, true);
        progress.open_streams += 1;
        progress.attempt
    }
}

/// One request and its response. Dropped before its body has ended, it leaves its span unfinished.
pub(super) struct Attempt {
    call: Call,
    number: u8,
    status: u16,
    reply: Reply,
    is_exhausted: bool,
}

enum Reply {
    /// It has not begun, or nothing will read it.
    Unread,
    /// Its first byte will tell whether it is a stream.
    Unknown,
    Whole(Vec<u8>),
    /// With its content encoding.
    #[cfg(feature = "reqwest")]
    Compressed(String, Vec<u8>),
    Stream(Arc<Stream>),
}

/// What is known of a response before its body.
pub(super) struct Head<'h> {
    pub(super) status: u16,
    pub(super) header: &'h dyn Fn(&'static str) -> Option<&'h str>,
}

impl Attempt {
    /// A client that retries keeps `call` from one try to the next.
    pub(super) fn start(request: &Request<'_>, call: Option<&mut Option<Call>>) -> Option<Attempt> {
        Attempt::start_as(request.kind()?, request, call)
    }

    pub(super) fn start_as(kind: Kind, request: &Request<'_>, call: Option<&mut Option<Call>>) -> Option<Attempt> {
        let (claimed, number) = Call::claim(kind, call.as_deref().and_then(Option::as_ref))?;
        claimed.record(|copier| {
            copier.str("url.full", Role::of(Meaning::Url), request.url);
            if !request.body.is_empty() {
                copier.bytes("request", Role::of(Meaning::Request), request.body);
            }
        });
        call.into_iter().for_each(|call| *call = Some(claimed.clone()));
        Some(Attempt { call: claimed, number, status: 0, reply: Reply::Unread, is_exhausted: false })
    }

    /// Has a span that was opened for this call start when its request did.
    #[cfg(feature = "reqwest")]
    pub(super) fn began(&self, at: (crate::raw::Clock, Instant)) {
        self.with_span(|raw| (at.1 < raw.start).then(|| (raw.clock, raw.start) = at));
    }

    /// For a client that learns its host only after it has begun.
    #[cfg(feature = "aws")]
    pub(super) fn goes_to(&self, url: &str) {
        self.call.record(|copier| copier.str("url.full", Role::of(Meaning::Url), url));
    }

    /// Runs `with`, unless another attempt has begun since.
    fn with_span<T>(&self, with: impl FnOnce(&mut RawSpan) -> T) -> Option<T> {
        let table = &self.call.pipeline.table;
        table.live(&self.call.id, |span| (span.raw.progress.attempt == self.number).then(|| with(&mut span.raw)))?
    }

    pub(super) fn answered(&mut self, Head { status, header }: Head<'_>) {
        self.status = status;
        let request_id = REQUEST_IDS.into_iter().find_map(header);
        let kind = self.with_span(|raw| {
            raw.fields.set(Field::new("http.response.status_code", Meaning::Status, Value::Int(status.into())));
            request_id.inspect(|id| raw.fields.set(Field::new("request_id", Meaning::Label, (*id).into())));
            raw.progress.is_calling = status < 400;
            raw.progress.work();
            raw.kind
        });
        let content_type = header("content-type").unwrap_or_default();
        // A client that was not asked to unpack a body leaves that to the application.
        let encoding = header("content-encoding").filter(|encoding| !encoding.eq_ignore_ascii_case("identity"));
        self.reply = match kind {
            _ if self.call.pipeline.reads == Reads::Structure => Reply::Unread,
            #[cfg(feature = "reqwest")]
            _ if let Some(encoding) = encoding => Reply::Compressed(encoding.into(), Vec::new()),
            #[cfg(not(feature = "reqwest"))]
            _ if encoding.is_some() => Reply::Unread,
            Some(Kind::Llm) if status < 400 && (content_type.contains("stream") || content_type.contains("ndjson")) => {
                self.stream()
            }
            Some(Kind::Llm) if status < 400 => Reply::Unknown,
            _ => Reply::Whole(Vec::new()),
        };
    }

    fn stream(&self) -> Reply {
        self.with_span(|raw| raw.extras_mut().stream.insert(Arc::default()).clone())
            .map_or(Reply::Unread, Reply::Stream)
    }

    /// The transport failed, before the response or in the middle of it.
    pub(super) fn fail(self, error: &dyn Error) {
        if self.with_span(|_| ()).is_some() {
            self.call.record(|copier| copier.transport_error(error));
        }
    }
}

pub(super) fn gather(all: &mut Vec<u8>, more: &[u8]) {
    // One byte past the limit shows that it was cut.
    all.extend_from_slice(&more[..more.len().min((FIELD_LIMIT + 1).saturating_sub(all.len()))]);
}

impl Tap for Attempt {
    #[inline]
    fn data(&mut self, bytes: &[u8]) {
        match &mut self.reply {
            Reply::Stream(stream) => self.call.pipeline.join(stream, stream.push(Piece::Chunk, bytes, Instant::now())),
            Reply::Whole(all) => gather(all, bytes),
            #[cfg(feature = "reqwest")]
            Reply::Compressed(_, all) => gather(all, bytes),
            Reply::Unread => {}
            Reply::Unknown => {
                // Vertex streams a JSON array, and some servers name no type for their events.
                self.reply = match bytes.trim_ascii_start().first() {
                    None => return,
                    Some(b'[' | b'd' | b'e' | b':' | 0) => self.stream(),
                    Some(_) => Reply::Whole(Vec::new()),
                };
                self.data(bytes);
            }
        }
    }

    fn end(mut self) {
        self.is_exhausted = true;
    }

    fn broke(self, error: &dyn Error) {
        self.fail(error);
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        #[cfg(feature = "reqwest")]
        if let Reply::Compressed(encoding, bytes) = &mut self.reply {
            self.reply =
                super::compressed::unpacked(encoding, std::mem::take(bytes)).map_or(Reply::Unread, Reply::Whole);
        }
        let (mut response, mut is_cut, is_unread) = (None, false, matches!(self.reply, Reply::Unread));
        let mut has_outcome = self.is_exhausted && !matches!(self.status, 204 | 300..400);
        match std::mem::replace(&mut self.reply, Reply::Unread) {
            // Its chunks say whether it came to its end.
            Reply::Stream(stream) => {
                std::mem::take(&mut has_outcome).then(|| stream.end());
            }
            Reply::Whole(bytes) if !bytes.is_empty() => {
                is_cut = bytes.len() > FIELD_LIMIT;
                response = Some(Value::from(&*text::cut(&text::decoded(&bytes), FIELD_LIMIT)));
            }
            _ => {}
        }
        self.call.pipeline.table.live(&self.call.id, |span| {
            let raw = &mut span.raw;
            raw.progress.open_streams = raw.progress.open_streams.saturating_sub(1);
            if raw.progress.attempt == self.number {
                response.into_iter().for_each(|value| raw.fields.set(Field::new("response", Meaning::Response, value)));
                raw.loss = raw.loss.max(if is_cut { Loss::Cut } else { Loss::None });
                raw.progress.outcome |= has_outcome;
                raw.progress.is_reply_trusted = has_outcome && (is_unread || is_cut || self.status >= 400);
                raw.progress.is_calling = false;
                raw.progress.work();
            }
        });
    }
}
