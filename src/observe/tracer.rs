//! The seam for backends that do not speak OTLP.

use std::cell::Cell;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};

use opentelemetry_sdk::trace::SpanData;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tracing::span::Id;

use crate::export::Shared;
use crate::observe::diagnostics::Topic;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// Receives every span that is not switched off, on the thread where it happens.
///
/// Spans come translated to OpenInference, with privacy applied. `id` is the same in all calls for one
/// span, and may be reused after the last. An `Err` or a panic costs one warning; in strict mode it is
/// raised as a panic where the span closes.
///
/// ```
/// use tracing::span::Id;
/// use tracing_jido::{Tracer, opentelemetry_sdk::trace::SpanData};
///
/// struct Printer;
///
/// impl Tracer for Printer {
///     fn span_stop(&self, _: &Id, span: &SpanData) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
///         println!("{} took {:?}", span.name, span.end_time.duration_since(span.start_time)?);
///         Ok(())
///     }
/// }
///
/// let (jido, guard) = tracing_jido::builder().with_tracer(Printer).build()?;
/// # Ok::<(), tracing_jido::Error>(())
/// ```
#[allow(unused_variables)]
pub trait Tracer: Send + Sync + 'static {
    /// A span has opened. It has only the fields that it was created with.
    fn span_start(&self, id: &Id, span: &SpanData) -> Outcome {
        Ok(())
    }

    /// A span has closed without failing.
    fn span_stop(&self, id: &Id, span: &SpanData) -> Outcome;

    /// A span has failed. By default this is [`span_stop`](Self::span_stop).
    fn span_exception(&self, id: &Id, span: &SpanData) -> Outcome {
        self.span_stop(id, span)
    }

    /// This thread has entered a span: the place to make the backend's own context current.
    fn span_enter(&self, id: &Id) -> Outcome {
        Ok(())
    }

    /// This thread has left a span.
    fn span_exit(&self, id: &Id) -> Outcome {
        Ok(())
    }
}

pub(crate) struct Tracers {
    all: Vec<Box<dyn Tracer>>,
    strict: bool,
    /// Failures that wait for their span to close. A panic from any earlier callback would leave the
    /// registry with a span that never closes.
    failures: Mutex<FxHashMap<Id, String>>,
}

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

impl Tracers {
    pub(crate) fn new(all: Vec<Box<dyn Tracer>>, strict: bool) -> Option<Tracers> {
        (!all.is_empty()).then(|| Tracers { all, strict, failures: Mutex::default() })
    }

    /// Spans that a tracer makes are not shown to tracers.
    pub(crate) fn call(&self, id: &Id, shared: &Shared, method: impl Fn(&dyn Tracer) -> Outcome) {
        if INSIDE.replace(true) {
            return;
        }
        for (index, tracer) in self.all.iter().enumerate() {
            let cause = match catch_unwind(AssertUnwindSafe(|| method(&**tracer).map_err(|error| error.to_string()))) {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => format!("tracer {} failed: {}", index + 1, shared.redactor.shown(&error, 200)),
                Err(_) => format!("tracer {} panicked", index + 1),
            };
            if self.strict && !std::thread::panicking() {
                self.failures.lock().entry(id.clone()).or_insert(cause);
            } else {
                shared.diagnostics.hint(Topic("tracer", index), || cause + "; its later failures are not reported");
            }
        }
        INSIDE.set(false);
    }

    pub(crate) fn raise(&self, id: &Id) {
        let failure = self.strict.then(|| self.failures.lock().remove(id)).flatten();
        if let Some(cause) = failure.filter(|_| !std::thread::panicking()) {
            panic!("{cause} (JIDO_TRACER_FAILURE_MODE is strict)");
        }
    }
}
