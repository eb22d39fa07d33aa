//! OTLP as a destination: retries as the specification has them, over either transport.

mod cut;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "http")]
mod http;
mod protobuf;

use std::sync::mpsc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;

#[cfg(feature = "grpc")]
pub(super) use self::grpc::Grpc;
#[cfg(feature = "http")]
pub(super) use self::http::Http;
use super::queue::{self, Mail, Receipt};
use super::{Destination, Shared, Signal};
use crate::Error;
use crate::config::Endpoint;
use crate::model::Loss;
use crate::observe::stats::Disposition;
use protobuf::Envelope;

/// The most bytes of spans in one request.
const REQUEST_LIMIT: usize = 4_000_000;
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

pub(super) trait Transport: Send + Sized + 'static {
    fn new(endpoint: &Endpoint) -> Result<Self, Error>;
    /// Sends an encoded `ExportTraceServiceRequest`.
    fn attempt(&mut self, endpoint: &Endpoint, request: Vec<u8>) -> Answer;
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

type Queued = (prost::bytes::Bytes, Receipt);

pub(super) fn destination<T: Transport>(endpoint: Endpoint) -> Result<Destination, Error> {
    let (transport, is_phoenix, mut buffer) = (T::new(&endpoint)?, endpoint.is_phoenix, protobuf::Encoder::default());
    Ok(queue::destination(
        // The host's own exporter reads the same `OTEL_EXPORTER_OTLP_*` variables.
        move |span, admit| (is_phoenix || !span.host_holds).then(|| buffer.encode(span, is_phoenix, admit))?,
        |mailbox, shared| {
            Sender { endpoint, transport, envelope: Envelope::new(&shared.resource), shared }.run(&mailbox)
        },
    ))
}

struct Sender<'s, T> {
    endpoint: Endpoint,
    transport: T,
    envelope: Envelope,
    shared: &'s Shared,
}

impl<T: Transport> Sender<'_, T> {
    fn run(mut self, mailbox: &mpsc::Receiver<Mail<prost::bytes::Bytes>>) {
        let (mut request, mut bytes) = (Vec::new(), 0);
        // What piled up during the last request goes together.
        while let Some(mail) = mailbox.try_recv().ok().or_else(|| {
            self.deliver(std::mem::take(&mut request));
            mailbox.recv().ok()
        }) {
            match mail {
                Mail::Spans(spans) => {
                    for span in spans {
                        bytes = if request.is_empty() { 0 } else { bytes } + span.0.len() + 8;
                        if bytes > REQUEST_LIMIT - 2000 {
                            self.deliver(std::mem::take(&mut request));
                            bytes = span.0.len();
                        }
                        request.push(span);
                    }
                }
                Mail::Signal(signal) => {
                    self.deliver(std::mem::take(&mut request));
                    if let Signal::Shutdown(_done) = signal {
                        return;
                    }
                }
            }
        }
    }

    fn attempt(&mut self, spans: &[Queued]) -> Answer {
        self.transport.attempt(&self.endpoint, self.envelope.request(spans.iter().map(|(span, _)| &**span)))
    }

    /// Blocks until the spans are delivered or never will be.
    fn deliver(&mut self, mut spans: Vec<Queued>) {
        let (shared, url) = (self.shared, self.endpoint.route());
        let told = |what: &str| format!("{url} {}", shared.redactor.shown(what, 300));
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(LONGEST_BACKOFF).with_jitter();
        let (mut breaks, mut is_routine) = (0, false);
        let (mut lost, mut disposition, mut why) = (spans.len(), Disposition::Shutdown, None);
        for delay in backoff.without_max_times().build() {
            if spans.is_empty() || shared.retry_timer.is_stopped() {
                break;
            }
            let mut answer = self.attempt(&spans);
            // A proxy may hang up on a large body instead of answering 413, and a slow link may never
            // carry one in time. An empty request tells those from an outage.
            if let Answer::Broken(cause) = &answer {
                breaks =
                    if matches!(self.attempt(&[]), Answer::Taken(_) | Answer::Refused(_)) { breaks + 1 } else { 0 };
                is_routine = breaks == 1;
                if breaks == if spans.len() > 1 { BREAKS_TO_SPLIT } else { BREAKS_TO_CUT } {
                    answer = Answer::Refused(cause.clone());
                }
            }
            let (cause, asked) = match answer {
                Answer::Taken(response) => {
                    let partial = response.partial_success.unwrap_or_default();
                    lost = usize::try_from(partial.rejected_spans).unwrap_or(0).min(spans.len());
                    disposition = Disposition::Rejected;
                    why = (lost > 0).then(|| format!("took only part of a request ({})", partial.error_message));
                    break;
                }
                Answer::Refused(_) if spans.len() > 1 => {
                    let second = spans.split_off(spans.len().div_ceil(2));
                    return [spans, second].into_iter().for_each(|half| self.deliver(half));
                }
                Answer::Refused(cause) => {
                    if let Some(smaller) = cut::smaller(&spans[0].0) {
                        (spans[0].0, spans[0].1.loss) = (smaller, spans[0].1.loss.max(Loss::Cut));
                        shared.warn_of_cut(|| format!("{} to a single span", told(&cause)));
                        return self.deliver(spans);
                    }
                    (disposition, why) = (Disposition::Rejected, Some(cause));
                    break;
                }
                Answer::Failed(cause) => {
                    (disposition, why) = (Disposition::Failed, Some(cause));
                    break;
                }
                Answer::Broken(cause) => (cause, None),
                Answer::Later(cause, asked) => (cause, asked),
            };
            // One break at a healthy receiver is routine: it has closed an idle connection.
            if !std::mem::take(&mut is_routine) {
                shared.trouble("delay", &told(&cause), "spans are kept and retried until shutdown");
            }
            shared.retry_timer.pause(delay, asked.unwrap_or_default().min(LONGEST_THROTTLE));
        }
        why.iter().for_each(|cause| shared.lose(lost, &told(cause)));
        // A partial success tells how many were rejected, but not which.
        for (index, (_, receipt)) in spans.into_iter().enumerate() {
            receipt.settle(if index < lost { disposition } else { Disposition::Exported });
        }
        shared.diagnostics.write_waiting();
    }
}
