//! Which callsites we wake, said as a per-layer filter says it, so that other layers are not affected.
//!
//! We only vote on interest. The other half of per-layer filtering, a bit in a thread-local, is never
//! set or read: callbacks decide for themselves. So a stale bit cannot hide a span from us, and we see
//! the true parent of every span.

use std::any::TypeId;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tracing::level_filters::LevelFilter;
use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Dispatch, Level, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

use crate::config::Policies;
use crate::pipeline::{Pipeline, Reads};
use crate::schema::{Callsite, EventKind};

struct Nothing;

impl Layer<Registry> for Nothing {}

struct Vote(bool);

impl Filter<Registry> for Vote {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, Registry>) -> bool {
        self.0
    }

    fn callsite_enabled(&self, _: &'static Metadata<'static>) -> Interest {
        if self.0 { Interest::always() } else { Interest::never() }
    }
}

pub(super) struct CallsiteFilter {
    /// Only a `Filtered` layer can vote, so there is one for each answer.
    votes: Option<[Filtered<Nothing, Vote, Registry>; 2]>,
    widening: Once,
    is_wide: AtomicBool,
}

impl CallsiteFilter {
    pub(super) fn new() -> CallsiteFilter {
        let votes = Some([false, true].map(|vote| Nothing.with_filter(Vote(vote))));
        CallsiteFilter { votes, widening: Once::new(), is_wide: false.into() }
    }

    pub(super) fn on_layer<S: Subscriber + for<'a> LookupSpan<'a>>(&mut self, subscriber: &mut S) {
        // What `fmt().finish()` returns panics on a per-layer filter. It has a global one, which then decides.
        if std::any::type_name::<S>().contains("tracing_subscriber::fmt::Subscriber") {
            self.votes = None;
        } else {
            subscriber.register_filter();
        }
    }

    pub(super) fn vote(&self, meta: &'static Metadata<'static>, wanted: bool) -> Interest {
        self.votes.as_ref().map_or(Interest::always(), |votes| votes[usize::from(wanted)].register_callsite(meta))
    }

    pub(super) fn hint(&self, policies: &Policies) -> Option<LevelFilter> {
        let level = policies.max_level;
        let least = if self.is_wide.load(Relaxed) { LevelFilter::TRACE } else { LevelFilter::INFO };
        self.votes
            .as_ref()
            .map(|_| if level == LevelFilter::OFF { level } else { level.max(policies.max_event_level).max(least) })
    }

    /// Lets our own events, such as `ret` and chunks, reach us at any level.
    ///
    /// This waits for the first span, as the `log` crate takes its limit from the hint at set-up, and has no
    /// callsites that we could leave asleep.
    #[inline]
    pub(super) fn widen(&self, pipeline: &Pipeline) {
        self.widening.call_once(|| {
            // A wrapper may not have told us our subscriber, and asking none would put every callsite to sleep.
            let subscriber =
                pipeline.shared.diagnostics.subscriber().filter(|subscriber| !subscriber.is::<NoSubscriber>());
            if let Some(subscriber) = subscriber.filter(|_| pipeline.reads > Reads::Structure) {
                self.is_wide.store(true, Relaxed);
                // This thread's default subscriber is borrowed while a span opens.
                thread::scope(|scope| _ = thread::Builder::new().spawn_scoped(scope, || ask_again(&subscriber)));
            }
        });
    }

    /// Answers the private type by which a subscriber knows a per-layer filter.
    #[allow(unsafe_code, reason = "forwards `Layer::downcast_raw`")]
    #[inline]
    pub(super) unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the inner layer's answer is passed on unchanged.
        unsafe { self.votes.as_ref()?[0].downcast_raw(id) }
    }
}

/// Has every callsite put to the vote anew.
pub(crate) fn ask_again(subscriber: &Dispatch) {
    // With only one subscriber, `tracing` asks this thread's default, which need not be ours.
    tracing::dispatcher::with_default(subscriber, tracing::callsite::rebuild_interest_cache);
}

/// Whether a span made at `made` is seen at `level`.
pub(super) fn is_on(made: Level, level: LevelFilter) -> bool {
    level != LevelFilter::OFF && made <= level.max(LevelFilter::INFO)
}

pub(super) fn wants(meta: &Metadata<'_>, policies: &Policies) -> bool {
    if !policies.is_on() {
        false
    } else if meta.is_span() {
        // A span that is off by name is woken too, or its events would fall to its parent.
        Callsite::filter_name(meta).is_some_and(|name| {
            Callsite::names_context(name) || is_on(*meta.level(), policies.max_level_for(name).max(LevelFilter::INFO))
        })
    } else {
        match EventKind::of(meta) {
            EventKind::Line => false,
            // `#[instrument(err(level = "info"))]` has an event like this.
            EventKind::Err | EventKind::Return if Callsite::any_owns(meta) => true,
            EventKind::Return => is_on(*meta.level(), policies.max_level),
            EventKind::Ordinary | EventKind::Err => meta.is_event() && *meta.level() <= policies.max_event_level,
            _ => true,
        }
    }
}

/// Whether a callsite is the application's own business, which a handed-over layer has a say in.
#[inline]
pub(super) fn is_hosts(meta: &Metadata<'_>) -> bool {
    if meta.is_span() {
        Callsite::filter_name(meta).is_none()
    } else {
        matches!(EventKind::of(meta), EventKind::Ordinary | EventKind::Return | EventKind::Err)
    }
}
