//! The host's layer takes a parent only through a `tracing::Span`, and a layer has only ids. This
//! subscriber makes the one from the other: its "new" span is the parent that it is given.

use std::any::TypeId;
use std::marker::PhantomData;

use tracing::dispatcher::WeakDispatch;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::Layer;

struct SpanHandle<S, L>(WeakDispatch, PhantomData<fn(S, L)>);

pub(crate) fn span_handle<S: Subscriber, L: Layer<S>>(subscriber: WeakDispatch) -> Dispatch {
    Dispatch::new(SpanHandle::<S, L>(subscriber, PhantomData))
}

impl<S: Subscriber, L: Layer<S>> Subscriber for SpanHandle<S, L> {
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        span.parent().cloned().unwrap_or(Id::from_u64(u64::MAX))
    }

    #[allow(unsafe_code, reason = "the host's layer finds itself and the registry by downcasting")]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // The pointers outlive this handle on the subscriber: `Bridge::set_parent`, the only user of
        // the shim, holds another until it returns.
        let subscriber = self.0.upgrade()?;
        if id == TypeId::of::<S>() {
            return subscriber.downcast_ref::<S>().map(|inner| std::ptr::from_ref(inner).cast());
        }
        // SAFETY: the layer's own answer is passed on unchanged.
        unsafe { subscriber.downcast_ref::<L>()?.downcast_raw(id) }
    }

    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::never()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::OFF)
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        false
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
