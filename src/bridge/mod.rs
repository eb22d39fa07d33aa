//! The host's `tracing-opentelemetry` layer, when it is handed over.
//!
//! Each of our spans has a [`HostSpan`] there, which never sees a field. The SDK exports any span that it
//! has started, so it is started only once ours is sure to be exported; at close it gets the redacted
//! attributes and is ended.

mod handed;
mod span_handle;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::trace::SpanData;
use parking_lot::Mutex;
use tracing::dispatcher::WeakDispatch;
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Level, Span};
use tracing_opentelemetry::{OpenTelemetrySpanExt, SetParentError, get_otel_context};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

pub use handed::OtelLayer;
pub(crate) use handed::{Handed, Mode};
pub(crate) use span_handle::span_handle;

use crate::schema::metadata;

/// The SDK keeps 128 attributes, and the host's layer adds some of its own.
pub(crate) const ROOM: usize = 128 - 8;

thread_local!(static BUSY: Cell<bool> = const { Cell::new(false) });

/// Whether the host's layer is being called by us, and not by the application.
pub(crate) fn is_busy() -> bool {
    BUSY.get()
}

fn busy<T>(call: impl FnOnce() -> T) -> T {
    let was = BUSY.replace(true);
    let result = call();
    BUSY.set(was);
    result
}

/// The context of a span in the host's layer, handed over or not. This starts it there.
pub(crate) fn context_of(id: &Id, subscriber: &Dispatch) -> Option<Context> {
    // `get_otel_context` panics on a span that has closed.
    subscriber.downcast_ref::<Registry>()?.span(id)?;
    busy(|| get_otel_context(id, subscriber))
}

pub(crate) struct HostSpan {
    pub(crate) parent: Option<Arc<HostSpan>>,
    place: Mutex<Place>,
    started: OnceLock<Context>,
    spare: Option<Spare>,
}

/// The registry span on which the host keeps its unstarted span.
#[derive(Clone)]
struct Place {
    id: Id,
    /// The host has yet to be told its parent.
    adrift: bool,
}

/// A second unstarted span of the host's, on a registry span that no layer knows of.
///
/// The host fixes a start time when a span opens and forgets the span when it closes, yet whether a run
/// is kept is known only later. The spare has the true start time, and lasts until then.
struct Spare(Id, Arc<Mutex<Vec<Id>>>);

impl Drop for Spare {
    fn drop(&mut self) {
        self.1.lock().push(self.0.clone());
    }
}

impl Drop for HostSpan {
    // A long chain must not drop by recursion.
    fn drop(&mut self) {
        while let Some(mut parent) = self.parent.take().and_then(Arc::into_inner) {
            self.parent = parent.parent.take();
        }
    }
}

impl HostSpan {
    pub(crate) fn context(&self) -> Option<&Context> {
        self.started.get()
    }

    pub(crate) fn span_context(&self) -> Option<SpanContext> {
        Some(self.context()?.span().span_context().clone()).filter(SpanContext::is_valid)
    }
}

type MakeSpanHandle = fn(WeakDispatch) -> Dispatch;

#[derive(Default)]
pub(crate) struct Bridge {
    link: OnceLock<(WeakDispatch, MakeSpanHandle)>,
    /// Made on first use: one more dispatcher costs every callsite its cached interest.
    span_handle: OnceLock<Dispatch>,
    spares: Arc<Mutex<Vec<Id>>>,
}

impl Bridge {
    pub(crate) fn attach(&self, subscriber: &Dispatch, span_handle: MakeSpanHandle) {
        _ = self.link.set((subscriber.downgrade(), span_handle));
    }

    fn subscriber(&self) -> Option<Dispatch> {
        self.link.get()?.0.upgrade()
    }

    /// Wraps a span that the host has just been shown. `renew` shows it another, for a spare.
    pub(crate) fn host_span(
        &self,
        id: &Id,
        parent: Option<Arc<HostSpan>>,
        adrift: bool,
        renew: Option<&dyn Fn(&Id)>,
    ) -> Arc<HostSpan> {
        let spare = renew.and_then(|renew| self.spare(renew)).inspect(|Spare(id, _)| _ = self.silence(id));
        Arc::new(HostSpan {
            parent,
            place: Mutex::new(Place { id: id.clone(), adrift }),
            started: OnceLock::new(),
            spare,
        })
    }

    /// A span that is sure to be exported, on a spare.
    pub(crate) fn root(&self, renew: &dyn Fn(&Id)) -> Option<Arc<HostSpan>> {
        let spare = self.spare(renew)?;
        let place = Mutex::new(Place { id: spare.0.clone(), adrift: false });
        Some(Arc::new(HostSpan { parent: None, place, started: OnceLock::new(), spare: Some(spare) }))
    }

    fn spare(&self, renew: &dyn Fn(&Id)) -> Option<Spare> {
        let pooled = self.spares.lock().pop();
        let id = pooled.or_else(|| self.hidden_span())?;
        renew(&id);
        Some(Spare(id, self.spares.clone()))
    }

    /// These are reused and never closed, as the registry would tell every layer of the close.
    fn hidden_span(&self) -> Option<Id> {
        let meta = metadata!("spare", module_path!(), Level::TRACE, &[], SPAN);
        let subscriber = self.subscriber()?;
        let registry = subscriber.downcast_ref::<Registry>()?;
        Some(tracing::Subscriber::new_span(registry, &Attributes::new_root(meta, &meta.fields().value_set_all(&[]))))
    }

    /// Fails once the span has started.
    pub(crate) fn set_parent(&self, id: &Id, parent: Context) -> Result<(), SetParentError> {
        let (subscriber, span_handle) = self.link.get().ok_or(SetParentError::LayerNotFound)?;
        let _alive = subscriber.upgrade().ok_or(SetParentError::LayerNotFound)?;
        let span_handle = self.span_handle.get_or_init(|| span_handle(subscriber.clone()));
        let meta = metadata!("handle", module_path!(), Level::TRACE, &[], SPAN);
        busy(|| {
            Span::child_of_with(id.clone(), meta, &meta.fields().value_set_all(&[]), span_handle).set_parent(parent)
        })
    }

    /// Makes sure that nothing comes of a span. Returns `false` if it is too late.
    fn silence(&self, id: &Id) -> bool {
        !matches!(self.set_parent(id, Context::new().with_telemetry_suppressed()), Err(SetParentError::AlreadyStarted))
    }

    /// Takes a closing span from the host, leaving its spare if it has one. Returns `false` if the
    /// application has started it, so that it will be exported whatever we decide.
    pub(crate) fn withdraw(&self, host_span: &HostSpan) -> bool {
        let id = host_span.place.lock().id.clone();
        let silenced = self.silence(&id);
        if let (true, Some(Spare(spare, _))) = (silenced, &host_span.spare) {
            *host_span.place.lock() = Place { id: spare.clone(), adrift: true };
        }
        silenced
    }

    /// Starts it, after its ancestors.
    pub(crate) fn start<'t>(&self, host_span: &'t HostSpan) -> Option<&'t Context> {
        if host_span.context().is_none() {
            let subscriber = self.subscriber()?;
            let chain = std::iter::successors(Some(host_span), |host_span| host_span.parent.as_deref());
            let chain: smallvec::SmallVec<[_; 4]> =
                chain.take_while(|host_span| host_span.context().is_none()).collect();
            for host_span in chain.into_iter().rev() {
                let Place { id, adrift } = host_span.place.lock().clone();
                if let Some(parent) = host_span.parent.as_ref().and_then(|parent| parent.context()).filter(|_| adrift) {
                    _ = self.set_parent(&id, parent.clone());
                }
                if let Some(context) = context_of(&id, &subscriber) {
                    _ = host_span.started.set(context);
                }
            }
        }
        host_span.context()
    }
}

/// Sends a translated span through the host's tracer.
pub(crate) fn fill(context: &Context, data: SpanData) {
    let span = context.span();
    span.update_name(data.name);
    span.set_attributes(data.attributes);
    for event in data.events {
        span.add_event_with_timestamp(event.name, event.timestamp, event.attributes);
    }
    for link in data.links {
        span.add_link(link.span_context, link.attributes);
    }
    span.set_status(data.status);
    span.end_with_timestamp(data.end_time);
}
