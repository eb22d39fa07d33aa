//! OTLP as a destination. `mailbox` picks what to send and when, and `retry` acts on the answer.

mod batch;
mod cut;
mod failure;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "http")]
mod http;
mod mailbox;
mod protobuf;
mod request;
mod retry;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;

#[cfg(feature = "grpc")]
pub(super) use self::grpc::Grpc;
#[cfg(feature = "http")]
pub(super) use self::http::Http;
use super::{Destination, queue};
use crate::{Error, config::Endpoint};

/// What could not be started when certificates are unusable.
const TLS: &str = "TLS with the certificates of the system or of OTEL_EXPORTER_OTLP_*";
const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub(super) trait Transport: Send + Sized + 'static {
    fn new(endpoint: &Endpoint) -> Result<Self, Error>;
    fn attempt(&mut self, endpoint: &Endpoint, request: request::Request<'_>) -> Answer;
}

type Answer = Result<ExportTraceServiceResponse, failure::Failure>;

pub(super) fn destination<T: Transport>(endpoint: Endpoint) -> Result<Destination, Error> {
    let (transport, is_phoenix, mut buffer) = (T::new(&endpoint)?, endpoint.is_phoenix, protobuf::Encoder::default());
    Ok(queue::destination(
        // The host's own exporter reads the same `OTEL_EXPORTER_OTLP_*` variables.
        move |span, admit| (is_phoenix || !span.host_holds).then(|| buffer.encode(span, is_phoenix, admit))?,
        |mailbox, shared| mailbox::run(&mailbox, retry::Sender::new(endpoint, transport, shared), shared),
    ))
}
