//! Delivery. The worker encodes a span into each destination's queue, and each has a thread that sends from it.

pub(crate) mod console;
mod exporter;
mod memory;
#[cfg(any(feature = "http", feature = "grpc"))]
pub(crate) mod otlp;
mod queue;
mod receipt;
pub(crate) mod span_data;

use std::sync::Arc;

use opentelemetry_sdk::Resource;
use parking_lot::Mutex;

pub(crate) use console::destination as console;
pub(crate) use exporter::exporter;
pub(crate) use memory::{Charge, LastAdmitted, Memory, Place, Room};
#[cfg(feature = "http")]
pub(crate) use otlp::PushedMetrics;
pub(crate) use queue::{Queue, Queues, Signal, Waiter};

use crate::Error;
use crate::config::{Endpoint, SpoolSetup};
use crate::conventions::Conventions;
use crate::model::{Loss, Status};
use crate::observe::diagnostics::{Diagnostics, Topic};
use crate::observe::stats::{Counters, Stats};
use crate::raw::{RawSpan, Response};
use crate::redact::{Redacted, Redactor};

/// What the stages after capture share.
pub(crate) struct Shared {
    pub(crate) counters: Counters,
    pub(crate) memory: Memory,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) redactor: Redactor,
    pub(crate) resource: Resource,
    pub(crate) conventions: Conventions,
    /// `with_timeout` was called.
    #[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(dead_code))]
    pub(crate) is_timeout_chosen: bool,
    /// Losses and delays are only noted, as the `jido` program tells of them in its own words.
    pub(crate) is_quiet: bool,
    pub(crate) trouble: Mutex<Trouble>,
}

#[derive(Default)]
pub(crate) struct Trouble {
    /// Why spans are being retried, for as long as they are.
    pub(crate) delay: Option<String>,
    /// Why spans were last rejected, or failed.
    pub(crate) loss: Option<String>,
}

/// Starts a destination's thread and returns its queue, given the number of its share of the memory bound.
pub(crate) type Destination = Box<dyn FnOnce(usize, &Arc<Shared>) -> Result<Box<dyn Queue>, Error> + Send>;

impl Shared {
    pub(crate) fn new(memory: Memory, redactor: Redactor, resource: Resource) -> Shared {
        let (counters, diagnostics, trouble, is_timeout_chosen) = Default::default();
        let conventions = Conventions::OpenInference;
        Shared {
            counters,
            memory,
            diagnostics,
            redactor,
            resource,
            conventions,
            is_timeout_chosen,
            is_quiet: false,
            trouble,
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        self.counters.stats(self.memory.used())
    }

    /// Redacts a span for `with`, and says what was wrong with it.
    pub(crate) fn redact<T>(
        &self,
        raw: &mut RawSpan,
        response: Option<Response<'_>>,
        with: impl FnOnce(&Redacted<'_>) -> T,
    ) -> T {
        let (meta, index) = (raw.callsite.meta, raw.callsite.index);
        let place = || format!("`{}` at {}:{}", meta.name(), meta.file().unwrap_or("?"), meta.line().unwrap_or(0));
        self.redactor.redact(raw, response, |span| {
            // An error page is no slip of the application's.
            if let Some(flaw) = span.unreadable.filter(|_| span.loss == Loss::None && span.status != Status::Error) {
                self.diagnostics.hint(Topic("unreadable", index), || flaw.hint(&place()));
            }
            if span.loss == Loss::Cut {
                self.warn_of_cut(|| {
                    format!("{} is over a limit (32 MiB a field, 128 events) or has a damaged stream", place())
                });
            }
            with(span)
        })
    }

    fn warn_of_cut(&self, cause: impl FnOnce() -> String) {
        self.diagnostics.warn(Topic("cut", 0), || format!("{}; it was cut and marked `jido.content = cut`", cause()));
    }

    #[cold]
    pub(crate) fn warn_of_memory(&self, room: Room) {
        let loss = match room {
            Room::None => "used up, so new spans are dropped",
            _ => "nearly used up, so new spans lose their content (`jido.content = shed`)",
        };
        let message = || format!("{} allowed for waiting spans are {loss}", self.memory.allowance());
        self.diagnostics.warn(Topic("memory", room as usize), message);
    }

    /// Notes a loss for `flush`, and warns of it.
    pub(crate) fn lose(&self, count: usize, what: &str, cause: &str) {
        self.trouble.lock().loss = Some(cause.to_owned());
        let message = || format!("{cause}; {what} lost: {count}, and for a minute more are only counted");
        self.warn_now("loss", message);
    }

    /// For our own threads, which have no safe moment to wait for.
    fn warn_now(&self, topic: &'static str, message: impl FnOnce() -> String) {
        if !self.is_quiet {
            self.diagnostics.warn(Topic(topic, 0), message);
            self.diagnostics.write_waiting();
        }
    }

    /// The same for a delay, at a rate of its own so that it cannot silence a loss.
    #[cfg(any(feature = "http", feature = "grpc"))]
    fn delay(&self, cause: String, until: &str) {
        self.trouble.lock().delay = Some(cause.clone());
        self.warn_now("delay", || format!("{cause}; spans are kept and retried {until}"));
    }
}

#[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(unused_variables))]
pub(crate) fn otlp(endpoint: Endpoint, spool: Option<&SpoolSetup>) -> Result<Destination, Error> {
    #[cfg(not(feature = "http"))]
    if spool.is_some() {
        return Err(Error::setting("JIDO_SPOOL", "set", "a directory only with tracing-jido's `http` feature"));
    }
    #[cfg(any(feature = "http", feature = "grpc"))]
    return otlp::destination(endpoint, spool);
    #[cfg(not(any(feature = "http", feature = "grpc")))]
    Err(endpoint.unspoken())
}

#[cfg(feature = "http")]
pub(crate) use otlp::file::destination as file;

#[cfg(not(feature = "http"))]
pub(crate) fn file(path: &std::path::Path, _: Option<&SpoolSetup>) -> Result<Destination, Error> {
    Err(Error::setting("JIDO_FILE", path.display(), "a path only with tracing-jido's `http` feature"))
}
