//! A subscriber that follows its spans to other threads.
//!
//! `tracing` gives a new span to the thread's default subscriber, even inside a span of another one. So a task that
//! is spawned `in_current_span` would make its spans for nobody.

use std::any::TypeId;
use std::cell::RefCell;
use std::sync::OnceLock;

use tracing::dispatcher::{self, DefaultGuard, WeakDispatch};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_core::dispatcher::get_current;
use tracing_core::span::Current;

/// Is the default of a thread for as long as that is inside one of its spans.
pub(super) struct Following<S>(pub(super) S, pub(super) OnceLock<WeakDispatch>);

thread_local!(static ENTERED: RefCell<Vec<(Id, DefaultGuard)>> = const { RefCell::new(Vec::new()) });

impl<S: Subscriber> Following<S> {
    fn become_default(&self) -> Option<DefaultGuard> {
        let is_self = |current: &Dispatch| current.downcast_ref::<Self>().is_some_and(|it| std::ptr::eq(it, self));
        // There is no answer while the default is in use, and then it cannot be replaced.
        let own = get_current(is_self).filter(|is_default| !is_default).and(self.1.get()?.upgrade())?;
        Some(dispatcher::set_default(&own))
    }
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $returns:ty;)*) => {$(
        fn $method(&self, $($name: $type),*) -> $returns {
            self.0.$method($($name),*)
        }
    )*};
}

impl<S: Subscriber> Subscriber for Following<S> {
    forward! {
        register_callsite(meta: &'static Metadata<'static>) -> Interest;
        max_level_hint() -> Option<LevelFilter>;
        enabled(meta: &Metadata<'_>) -> bool;
        event_enabled(event: &Event<'_>) -> bool;
        event(event: &Event<'_>) -> ();
        new_span(attributes: &Attributes<'_>) -> Id;
        record(id: &Id, values: &Record<'_>) -> ();
        record_follows_from(id: &Id, earlier: &Id) -> ();
        clone_span(id: &Id) -> Id;
        current_span() -> Current;
    }

    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        _ = self.1.set(subscriber.downgrade());
        self.0.on_register_dispatch(subscriber);
    }

    fn enter(&self, id: &Id) {
        _ = ENTERED.try_with(|all| self.become_default().map(|guard| all.borrow_mut().push((id.clone(), guard))));
        self.0.enter(id);
    }

    fn exit(&self, id: &Id) {
        self.0.exit(id);
        if self.0.current_span().id() != Some(id) {
            _ = ENTERED.try_with(|all| all.borrow_mut().pop_if(|(entered, _)| entered == id));
        }
    }

    /// The registry lets go of a closed span's parent through the thread's default.
    fn try_close(&self, id: Id) -> bool {
        let _default = self.become_default();
        self.0.try_close(id)
    }

    #[allow(unsafe_code, reason = "our layer and the registry are found by downcasting")]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: this is `self` under its own type, or the inner subscriber's answer, passed on unchanged.
        if id == TypeId::of::<Self>() {
            Some(std::ptr::from_ref(self).cast())
        } else {
            unsafe { self.0.downcast_raw(id) }
        }
    }
}
