//! OTLP as a destination: retries as the specification has them, over either transport.

#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "http")]
mod http;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;

#[cfg(feature = "grpc")]
pub(super) use self::grpc::Grpc;
#[cfg(feature = "http")]
pub(super) use self::http::Http;
use super::{Destination, Refusal, Shared};
use crate::Error;
use crate::config::Endpoint;
use crate::conventions::openinference::Target;
use crate::raw::RawSpan;
use crate::util::text;

/// Spans are encoded this many bytes at a time, while they are still in the processor's cache. That
/// takes half the time of encoding a whole request at once.
const SLICE: usize = 32 << 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Jitter can double this.
const LONGEST_BACKOFF: Duration = Duration::from_millis(2500);
/// The longest that a receiver can ask us to stay away.
const LONGEST_THROTTLE: Duration = Duration::from_secs(300);
/// How often in a row a request may break, while empty ones are answered, before it counts as refused.
const BREAKS_TO_SPLIT: usize = 3;
/// The same for a single span, which then loses content or is lost.
const BREAKS_TO_CUT: usize = 8;
/// What could not be started when certificates are unusable.
const TLS: &str = "TLS with the certificates of the system or of OTEL_EXPORTER_OTLP_*";
const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub(super) trait Transport: Send + Sized {
    type Request: Default + Send;

    fn new(endpoint: &Endpoint) -> Result<Self, Error>;
    fn set_resource(&mut self, resource: &Resource);
    /// Adds spans to a request.
    fn encode(&self, spans: Vec<SpanData>, request: &mut Self::Request) -> Result<(), String>;
    fn attempt(&mut self, endpoint: &Endpoint, request: &Self::Request) -> Answer;
}

/// What came of one request. The texts go after the URL.
pub(super) enum Answer {
    Taken(ExportTraceServiceResponse),
    /// Try again, after the time given if any.
    Later(String, Option<Duration>),
    /// The connection broke after it was made, or time ran out.
    Broken(String),
    /// Too large, or bad data.
    Refused(String),
    Failed(String),
}

pub(super) struct Otlp<T: Transport> {
    endpoint: Endpoint,
    transport: T,
    next: Pending<T::Request>,
}

/// The request that is being filled.
#[derive(Default)]
struct Pending<R> {
    request: R,
    spans: usize,
    /// Not encoded yet.
    slice: Vec<SpanData>,
    slice_bytes: usize,
    error: Option<String>,
}

impl<T: Transport> Otlp<T> {
    pub(super) fn new(endpoint: Endpoint) -> Result<Self, Error> {
        Ok(Otlp { transport: T::new(&endpoint)?, endpoint, next: Pending::default() })
    }

    fn answers_an_empty_request(&mut self) -> bool {
        let mut empty = T::Request::default();
        self.transport.encode(Vec::new(), &mut empty).is_ok()
            && matches!(self.transport.attempt(&self.endpoint, &empty), Answer::Taken(_) | Answer::Refused(_))
    }

    fn encode_slice(&mut self) {
        let next = &mut self.next;
        next.slice_bytes = 0;
        if !next.slice.is_empty()
            && let Err(error) = self.transport.encode(std::mem::take(&mut next.slice), &mut next.request)
        {
            next.error = Some(error);
        }
    }
}

impl<T: Transport> Destination for Otlp<T> {
    fn set_resource(&mut self, resource: &Resource) {
        self.transport.set_resource(resource);
    }

    fn target(&self) -> Target {
        Target { stands_alone: self.endpoint.is_phoenix, ..Target::default() }
    }

    /// The host's own exporter reads the same `OTEL_EXPORTER_OTLP_*` variables.
    fn accepts(&self, raw: &RawSpan) -> bool {
        self.endpoint.is_phoenix || !raw.host_holds
    }

    fn add(&mut self, span: SpanData, size: usize, _: &RawSpan) {
        self.next.slice.push(span);
        self.next.spans += 1;
        self.next.slice_bytes += size;
        // Not every receiver reads on after the first of several gzip members.
        if self.next.slice_bytes >= SLICE && !self.endpoint.gzip {
            self.encode_slice();
        }
    }

    fn send(&mut self, shared: &Shared) -> Result<(), Refusal> {
        self.encode_slice();
        let Pending { request, spans, error, .. } = std::mem::take(&mut self.next);
        let url = self.endpoint.route();
        let told = |what: &str| format!("{url} {}", text::printable(what, 300));
        if let Some(error) = error {
            return Err(Refusal::Failed(told(&error)));
        }
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(LONGEST_BACKOFF).with_jitter();
        let (mut breaks, mut is_routine) = (0, false);
        for delay in backoff.without_max_times().build() {
            let (cause, asked) = match self.transport.attempt(&self.endpoint, &request) {
                Answer::Taken(response) => {
                    let partial = response.partial_success.unwrap_or_default();
                    return match usize::try_from(partial.rejected_spans).unwrap_or(0).min(spans) {
                        0 => Ok(()),
                        lost => Err(Refusal::Partial(
                            lost,
                            told(&format!("took only part of a request ({})", partial.error_message)),
                        )),
                    };
                }
                Answer::Refused(cause) => return Err(Refusal::Split(told(&cause))),
                Answer::Failed(cause) => return Err(Refusal::Failed(told(&cause))),
                // A proxy may hang up on a large body instead of answering 413, and a slow link may never
                // carry one in time. An empty request tells those from an outage.
                Answer::Broken(cause) => {
                    breaks = if self.answers_an_empty_request() { breaks + 1 } else { 0 };
                    if breaks == if spans > 1 { BREAKS_TO_SPLIT } else { BREAKS_TO_CUT } {
                        return Err(Refusal::Split(told(&cause)));
                    }
                    is_routine = breaks == 1;
                    (cause, None)
                }
                Answer::Later(cause, asked) => (cause, asked),
            };
            // One break at a healthy receiver is routine: it has closed an idle connection.
            if !std::mem::take(&mut is_routine) {
                shared.trouble("delay", &told(&cause), "spans are kept and retried until shutdown");
            }
            if !shared.retry_timer.pause(delay, asked.unwrap_or_default().min(LONGEST_THROTTLE)) {
                break;
            }
        }
        Err(Refusal::Abandoned)
    }
}
