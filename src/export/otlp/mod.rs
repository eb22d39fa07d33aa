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
use super::{Destination, Parcel, Refusal, Shared};
use crate::Error;
use crate::config::Endpoint;
use crate::openinference::Target;
use crate::record::Record;
use crate::text;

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
    type Request;

    fn new(endpoint: &Endpoint) -> Result<Self, Error>;
    fn set_resource(&mut self, resource: &Resource);
    fn encode(&self, spans: Vec<SpanData>) -> Result<Self::Request, String>;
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

pub(super) struct Otlp<T> {
    endpoint: Endpoint,
    transport: T,
}

impl<T: Transport> Otlp<T> {
    pub(super) fn new(endpoint: Endpoint) -> Result<Self, Error> {
        Ok(Otlp { transport: T::new(&endpoint)?, endpoint })
    }

    fn answers_an_empty_request(&mut self) -> bool {
        self.transport.encode(Vec::new()).is_ok_and(|empty| {
            matches!(self.transport.attempt(&self.endpoint, &empty), Answer::Taken(_) | Answer::Refused(_))
        })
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
    fn accepts(&self, record: &Record) -> bool {
        self.endpoint.is_phoenix || !record.host_holds
    }

    fn send(&mut self, spans: Vec<SpanData>, parcels: &[&Parcel], shared: &Shared) -> Result<(), Refusal> {
        let url = self.endpoint.shown();
        let told = |what: &str| format!("{url} {}", text::printable(what, 300));
        let request = self.transport.encode(spans).map_err(|cause| Refusal::Failed(told(&cause)))?;
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(LONGEST_BACKOFF).with_jitter();
        let (mut breaks, mut is_routine) = (0, false);
        for delay in backoff.without_max_times().build() {
            let (cause, asked) = match self.transport.attempt(&self.endpoint, &request) {
                Answer::Taken(response) => {
                    let partial = response.partial_success.unwrap_or_default();
                    return match usize::try_from(partial.rejected_spans).unwrap_or(0).min(parcels.len()) {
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
                    if breaks == if parcels.len() > 1 { BREAKS_TO_SPLIT } else { BREAKS_TO_CUT } {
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
            if !shared.pace.pause(delay, asked.unwrap_or_default().min(LONGEST_THROTTLE)) {
                break;
            }
        }
        Err(Refusal::Abandoned)
    }
}

/// The first thing to check after an answer that a retry cannot mend.
fn advice(is_about_keys: bool, endpoint: &Endpoint) -> &'static str {
    match (is_about_keys, endpoint.is_phoenix) {
        (true, true) => " (check PHOENIX_API_KEY)",
        (true, false) => " (check OTEL_EXPORTER_OTLP_HEADERS)",
        (false, _) => "",
    }
}
