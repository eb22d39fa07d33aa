//! OpenTelemetry's current context on this thread.

use std::cell::RefCell;

use opentelemetry::{Context, ContextGuard};
use tracing::span::Id;

/// The contexts that entered spans have attached.
struct Attached(Vec<(Id, ContextGuard)>);

impl Drop for Attached {
    // At thread exit the stack that the guards point into may be gone.
    fn drop(&mut self) {
        self.0.drain(..).for_each(std::mem::forget);
    }
}

thread_local! {
    static ATTACHED: RefCell<Attached> = {
        // Made after OpenTelemetry's stack, and so destroyed before it. Once it is gone we keep away
        // from that stack, which would panic.
        Context::map_current(|_| ());
        RefCell::new(Attached(Vec::new()))
    };
}

#[inline]
pub(super) fn with<T>(read: impl FnOnce(&Context) -> T) -> Option<T> {
    ATTACHED.try_with(|_| Context::map_current(read)).ok()
}

pub(super) fn attach(id: &Id, context: Context) {
    _ = ATTACHED.try_with(|attached| {
        let guard = context.attach();
        attached.borrow_mut().0.push((id.clone(), guard));
    });
}

pub(super) fn detach(id: &Id) {
    // The guard is dropped after the borrow has ended: it can end a span, which can log.
    let _guard = ATTACHED.try_with(|attached| {
        let guards = &mut attached.borrow_mut().0;
        guards.iter().rposition(|(entered, _)| entered == id).map(|at| guards.remove(at))
    });
}
