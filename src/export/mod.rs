//! Delivery. Each destination has a thread that translates and sends, so a slow one holds up no other.

mod console;
mod exporter;
#[cfg(any(feature = "http", feature = "grpc"))]
mod otlp;
mod retry_timer;
mod sender;
pub(crate) mod tree;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;

pub(crate) use console::Console;
pub(crate) use exporter::Exporter;
pub(crate) use retry_timer::RetryTimer;
pub(crate) use sender::{Mail, spawn};

use crate::Error;
use crate::config::Endpoint;
use crate::conventions::openinference::{self, Target};
use crate::observe::diagnostics::{Diagnostics, Topic};
use crate::observe::stats::{Counters, Disposition};
use crate::raw::{Loss, RawSpan};
use crate::redact::Mask;

/// The largest request, and the most bytes of records that travel as one [`Batch`].
pub(crate) const BATCH_LIMIT: usize = 4_000_000;

/// What the stages after capture share.
pub(crate) struct Shared {
    pub(crate) counters: Counters,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) mask: Option<Mask>,
    pub(crate) retry_timer: RetryTimer,
}

impl Shared {
    /// Translates a record, and says what was wrong with it. Also returns whether anything was cut.
    pub(crate) fn translate(&self, raw: &RawSpan, target: Target) -> (SpanData, bool) {
        let translation = openinference::translate(raw, target, self.mask.as_ref());
        let meta = raw.callsite.meta;
        let place = || format!("`{}` at {}:{}", meta.name(), meta.file().unwrap_or("?"), meta.line().unwrap_or(0));
        if let Some(field) = translation.unreadable.filter(|_| raw.loss == Loss::None) {
            self.diagnostics.hint(Topic("not JSON", raw.callsite.index), || {
                format!("field `{field}` of {} is not JSON, so it is kept as text; record JSON text with `%`, or any `Serialize` value with `SpanExt::record_value`", place())
            });
        }
        if translation.cut || raw.loss == Loss::Cut {
            self.warn_of_cut(|| format!("{} is over a limit (32 MiB a field, 10,000 attributes, 128 events)", place()));
        }
        (translation.span, translation.cut)
    }

    fn warn_of_cut(&self, cause: impl FnOnce() -> String) {
        self.diagnostics.warn(Topic("cut", 0), || format!("{}; it was cut and marked `jido.content = cut`", cause()));
    }

    /// Notes a loss for `flush`, and warns of it.
    pub(crate) fn lose(&self, spans: usize, cause: &str) {
        self.trouble("loss", cause, &format!("spans lost: {spans}, and for a minute more are only counted"));
    }

    /// Each topic has its own rate, so that a warning of a delay cannot silence one of a loss.
    fn trouble(&self, topic: &'static str, cause: &str, consequence: &str) {
        *self.counters.trouble.lock() = Some(cause.to_owned());
        self.diagnostics.warn(Topic(topic, 0), || format!("{cause}; {consequence}"));
        self.diagnostics.write_waiting();
    }
}

pub(crate) trait Destination: Send {
    fn set_resource(&mut self, _: &Resource) {}

    fn target(&self) -> Target {
        Target::default()
    }

    fn accepts(&self, _: &RawSpan) -> bool {
        true
    }

    /// Adds a span of about `size` bytes to the next request.
    fn add(&mut self, span: SpanData, size: usize, raw: &RawSpan);

    /// Blocks until the spans added are delivered or never will be.
    fn send(&mut self, _: &Shared) -> Result<(), Refusal> {
        Ok(())
    }

    fn flush(&mut self) {}

    fn shutdown(&mut self) {}
}

/// Why spans were not delivered.
#[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(dead_code))]
pub(crate) enum Refusal {
    /// Fewer or smaller spans might be taken.
    Split(String),
    /// All but this many were taken.
    Partial(usize, String),
    Failed(String),
    /// Shutdown ran out of time.
    Abandoned,
}

pub(crate) fn otlp(endpoint: Endpoint) -> Result<Box<dyn Destination>, Error> {
    match endpoint.protocol {
        #[cfg(feature = "http")]
        crate::config::Protocol::Http => Ok(Box::new(otlp::Otlp::<otlp::Http>::new(endpoint)?)),
        #[cfg(feature = "grpc")]
        crate::config::Protocol::Grpc => Ok(Box::new(otlp::Otlp::<otlp::Grpc>::new(endpoint)?)),
        #[cfg(not(feature = "http"))]
        crate::config::Protocol::Http => Err(endpoint.needs("OTLP over HTTP only with tracing-jido's `http` feature")),
        #[cfg(not(feature = "grpc"))]
        crate::config::Protocol::Grpc => Err(endpoint.needs(
            "gRPC only with tracing-jido's `grpc` feature; without it, use OTLP over HTTP (port 6006 on Phoenix)",
        )),
    }
}

/// A record on its way, and the worst that has happened to it.
pub(crate) struct Parcel {
    raw: Box<RawSpan>,
    /// A bit for each [`Fate`] that it has met at some destination.
    dispositions: AtomicU8,
    cut: AtomicBool,
}

impl Parcel {
    pub(crate) fn new(raw: Box<RawSpan>, disposition: Disposition) -> Parcel {
        Parcel { raw, dispositions: AtomicU8::new(1 << disposition as u8), cut: false.into() }
    }

    fn meet(&self, disposition: Disposition) {
        self.dispositions.fetch_or(1 << disposition as u8, Relaxed);
    }
}

/// Parcels that all destinations share. They are entered in the ledger when the last is done with them.
pub(crate) struct Batch {
    pub(crate) parcels: Vec<Parcel>,
    pub(crate) bytes: usize,
    pub(crate) shared: Arc<Shared>,
}

impl Drop for Batch {
    fn drop(&mut self) {
        for parcel in self.parcels.drain(..) {
            let met = |disposition: &Disposition| parcel.dispositions.load(Relaxed) & (1 << *disposition as u8) != 0;
            let disposition =
                [Disposition::Shutdown, Disposition::Failed, Disposition::Rejected, Disposition::Exported]
                    .into_iter()
                    .find(met)
                    .unwrap_or(Disposition::Filtered);
            let loss = if parcel.cut.load(Relaxed) { parcel.raw.loss.max(Loss::Cut) } else { parcel.raw.loss };
            self.shared.counters.ended(disposition, loss);
        }
        self.shared.counters.release(self.bytes);
    }
}
