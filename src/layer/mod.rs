//! The `Layer`: tells our spans from the application's, and passes each to where it belongs.

mod callsite_filter;
mod contexts;
pub(crate) mod copy;
mod events;
pub(crate) mod format;
mod forward;
mod open;
pub(crate) mod otel_context;
mod pending_filters;
mod scores;
mod sibling_layer;
mod streams;
mod update;
mod without_payloads;

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, Identity};
use tracing_subscriber::registry::LookupSpan;

pub(crate) use callsite_filter::ask_again;
pub(crate) use contexts::{CAUSATION_ID, ContextSpan};
pub(crate) use open::joined_by;
pub use without_payloads::{WithoutPayloads, without_payloads};

use crate::bridge::{self, Mode, OtelLayer};
use crate::observe::diagnostics::Topic;
use crate::pipeline::Pipeline;
use crate::run::Entry;
use crate::schema::{Callsite, EventKind, metadata};
use callsite_filter::CallsiteFilter;
use copy::Roles;
use forward::Forwarder;
use scores::Origin;

/// The layer that turns jido spans into OpenInference spans.
///
/// It comes from [`layer`](crate::layer) or [`Builder::build`](crate::Builder::build), and stacks anywhere
/// on a [`Registry`](tracing_subscriber::Registry). It filters for itself alone: other layers see what they saw before. `H` is the
/// layer given to [`with_otel_layer`](crate::Builder::with_otel_layer), if any.
pub struct JidoLayer<H = Identity> {
    recorder: Recorder,
    filter: CallsiteFilter,
    host: H,
}

/// The part of the layer that does not depend on the subscriber's type. A span's handle finds it by downcasting.
pub(crate) struct Recorder {
    pub(crate) pipeline: Arc<Pipeline>,
    unshared: sibling_layer::Unshared,
    has_contexts: AtomicBool,
}

/// Starts a span in a handed-over layer, as a trace of its own.
type HostRoot<'a> = &'a dyn Fn() -> Option<Arc<bridge::HostSpan>>;

/// Gives a span's parent in `tracing`.
type Parents<'a> = &'a dyn Fn(&Id) -> Option<Id>;

fn parent_in<S: Subscriber + for<'a> LookupSpan<'a>>(ctx: &Context<'_, S>, id: &Id) -> Option<Id> {
    Some(ctx.span(id)?.parent()?.id())
}

/// A span and its ancestors. `iter::successors` would look each parent up before it is asked for.
fn upwards(mut next: Option<Id>, parents: Parents<'_>) -> impl Iterator<Item = Id> {
    let mut is_first = true;
    std::iter::from_fn(move || {
        if !std::mem::take(&mut is_first) {
            next = parents(next.as_ref()?);
        }
        next.clone()
    })
}

fn direct<S: Subscriber>(ctx: &Context<'_, S>, explicit: Option<&Id>, is_contextual: bool) -> Option<Id> {
    if is_contextual { ctx.current_span().id().cloned() } else { explicit.cloned() }
}

/// The callsite of an agent that opened no span of its own.
fn implied_callsite() -> &'static Callsite {
    let meta = metadata!("jido.composer.agent", module_path!(), Level::INFO, &["result"], SPAN);
    Callsite::cached(meta, meta.name())
}

impl<H> JidoLayer<H> {
    pub(crate) fn new(pipeline: Arc<Pipeline>, host: H) -> Self {
        JidoLayer {
            recorder: Recorder { pipeline, unshared: Default::default(), has_contexts: false.into() },
            filter: CallsiteFilter::new(),
            host,
        }
    }
}

/// Runs `with` if `span` is enabled in a subscriber that has our layer.
pub(crate) fn with_recorder(span: &tracing::Span, with: impl FnOnce(&Recorder, &Id)) {
    span.with_subscriber(|(id, subscriber)| subscriber.downcast_ref().map(|recorder| with(recorder, id)));
}

impl Recorder {
    /// Our layer in this subscriber, unless it is switched off.
    pub(crate) fn if_on(subscriber: &Dispatch) -> Option<&Recorder> {
        subscriber.downcast_ref::<Recorder>().filter(|recorder| recorder.pipeline.is_on())
    }

    /// A span with a slip in its prefix never reaches us, so its callsite is the only place to say so.
    fn notice_stray(&self, meta: &'static Metadata<'static>) {
        let name = meta.name();
        // We ask about this one for each line that we might write.
        if name == EventKind::LINE_NAME {
            return;
        }
        let is_near = |known: &&str| (1..=2).contains(&strsim::osa_distance(name, known));
        if let Some(meant) =
            ["jido.score", "jido.record"].into_iter().filter(|_| meta.is_event() && name.len() < 14).find(is_near)
            && self.pipeline.is_on()
        {
            let hint = || format!("the event `{name}` is of no known kind; did you mean `{meant}`?");
            self.pipeline.shared.diagnostics.hint(Topic(name, 0), hint);
        }
        if let Some(meant) = Callsite::stray(meta)
            && self.pipeline.is_on()
        {
            self.pipeline.shared.diagnostics.hint(Topic(meta.name(), 0), || {
                format!(
                    "the span `{}` is not traced, as its name does not start with `jido.`; is it `{meant}`?",
                    meta.name()
                )
            });
        }
    }

    /// Reads the nearest jido span from `direct` upwards, whether it is live or switched off.
    fn nearest<T>(&self, direct: Option<Id>, parents: Parents<'_>, read: impl Fn(&Id, &Entry) -> T) -> Option<T> {
        upwards(direct, parents).find_map(|id| {
            self.pipeline.table.entry(&id, |entry| match entry {
                Entry::Live(span) if span.is_implied => None,
                entry => Some(read(&id, entry)),
            })?
        })
    }

    /// The nearest live span of ours around this thread's current span.
    pub(crate) fn current(&self, subscriber: &Dispatch) -> Option<Id> {
        self.around(subscriber, subscriber.current_span().id()?).0
    }
}

impl<H> fmt::Debug for JidoLayer<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JidoLayer").finish_non_exhaustive()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, H: OtelLayer<S>> Layer<S> for JidoLayer<H> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.filter.on_layer(subscriber);
        self.host.on_layer(subscriber);
    }

    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        self.host.on_register_dispatch(subscriber);
        self.recorder.pipeline.attach(subscriber);
        if let Some(bridge) = &self.recorder.pipeline.bridge {
            bridge.attach(subscriber, bridge::span_handle::<S, H::Bare>);
        }
    }

    fn register_callsite(&self, meta: &'static Metadata<'static>) -> Interest {
        let wanted = callsite_filter::wants(meta, &self.recorder.pipeline.policies.load());
        self.recorder.notice_stray(meta);
        match H::MODE {
            Mode::Bare => self.filter.vote(meta, wanted || callsite_filter::is_hosts(meta)),
            Mode::Filtered if callsite_filter::is_hosts(meta) => {
                let voted = self.host.register_callsite(meta);
                if wanted { self.filter.vote(meta, true) } else { voted }
            }
            _ => self.filter.vote(meta, wanted),
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let own = self.filter.hint(&self.recorder.pipeline.policies.load());
        if H::MODE == Mode::Absent { own } else { Some(own?.max(self.host.max_level_hint()?)) }
    }

    fn enabled(&self, meta: &Metadata<'_>, ctx: Context<'_, S>) -> bool {
        H::MODE != Mode::Filtered || !callsite_filter::is_hosts(meta) || self.host.enabled(meta, ctx)
    }

    fn event_enabled(&self, event: &Event<'_>, ctx: Context<'_, S>) -> bool {
        let asks_host = H::MODE == Mode::Filtered && callsite_filter::is_hosts(event.metadata());
        !pending_filters::refuses_event() && (!asks_host || self.host.event_enabled(event, ctx))
    }

    fn on_new_span(&self, attrs: &Attributes<'_>, id: &Id, ctx: Context<'_, S>) {
        let forward = Forwarder { recorder: &self.recorder, host: &self.host, ctx: &ctx };
        let direct = || direct(&ctx, attrs.parent(), attrs.is_contextual());
        if let Some(callsite) = Callsite::of(attrs.metadata()) {
            self.filter.widen(&self.recorder.pipeline);
            if callsite.is_context || callsite.is_score {
                return self.recorder.open_context(id, callsite, |copier| attrs.record(copier));
            }
            let direct = direct();
            self.recorder.open(callsite, attrs, (id, direct.clone()), &|id| parent_in(&ctx, id), |placement| {
                forward.host_span(attrs, id, direct, placement)
            });
        } else if H::MODE != Mode::Absent {
            forward.span(attrs, id, direct());
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, ctx: Context<'_, S>) {
        if !self.recorder.record(id, Roles::Declared, |copier| values.record(copier))
            && !self.recorder.record_on_context(id, |copier| values.record(copier))
        {
            self.host.on_record(id, values, ctx);
        }
    }

    fn on_follows_from(&self, id: &Id, earlier: &Id, ctx: Context<'_, S>) {
        if !self.recorder.follow(id, earlier) && H::MODE != Mode::Absent && self.recorder.context(id).is_none() {
            self.recorder.pin(earlier);
            self.host.on_follows_from(id, earlier, ctx);
        }
    }

    fn on_event(&self, event: &Event<'_>, ctx: Context<'_, S>) {
        let direct = || direct(&ctx, event.parent(), event.is_contextual());
        let (kind, parents) = (EventKind::of(event.metadata()), &|id: &Id| parent_in(&ctx, id));
        if kind == EventKind::Score {
            let host_root = &|| Forwarder { recorder: &self.recorder, host: &self.host, ctx: &ctx }.root();
            return self
                .recorder
                .score_event(event, Origin { meta: event.metadata(), direct: direct().as_ref(), parents, host_root });
        }
        let is_ours = self.recorder.event(event, kind, direct, parents);
        if H::MODE != Mode::Absent && callsite_filter::is_hosts(event.metadata()) {
            Forwarder { recorder: &self.recorder, host: &self.host, ctx: &ctx }.event(event, direct(), is_ours);
        }
    }

    fn on_enter(&self, id: &Id, ctx: Context<'_, S>) {
        if !self.recorder.enter(id) {
            self.host.on_enter(id, ctx);
        }
    }

    fn on_exit(&self, id: &Id, ctx: Context<'_, S>) {
        if !self.recorder.exit(id) {
            self.host.on_exit(id, ctx);
        }
        self.recorder.pipeline.shared.diagnostics.write_waiting();
    }

    fn on_close(&self, id: Id, ctx: Context<'_, S>) {
        let pipeline = &self.recorder.pipeline;
        let (parents, host_root) = (&|id: &Id| parent_in(&ctx, id), &|| {
            Forwarder { recorder: &self.recorder, host: &self.host, ctx: &ctx }.root()
        });
        let is_ours = self.recorder.close(&id, parents, host_root);
        let context = (!is_ours).then(|| pipeline.contexts.remove(&id)).flatten();
        if let Some(span) = context.as_ref().filter(|span| span.callsite.is_score) {
            let direct = parents(&id);
            self.recorder.score_from_library(
                span,
                Origin { meta: span.callsite.meta, direct: direct.as_ref(), parents, host_root },
            );
        }
        pipeline.shared.diagnostics.write_waiting();
        match &pipeline.tracers {
            Some(tracers) if is_ours => tracers.raise(&id),
            _ if is_ours || context.is_some() => {}
            _ => self.host.on_close(id, ctx),
        }
    }

    #[allow(unsafe_code, reason = "per-layer filtering, `SpanExt` and the host's layer all work by downcasting")]
    #[inline]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Self>() {
            return Some(std::ptr::from_ref(self).cast());
        }
        if id == TypeId::of::<Recorder>() {
            return Some(std::ptr::from_ref(&self.recorder).cast());
        }
        // SAFETY: the answers of the inner layers, which live as long as this one, are passed on unchanged.
        let (filter, host) = unsafe { (self.filter.downcast_raw(id), self.host.bare().downcast_raw(id)) };
        if id == TypeId::of::<H::Bare>() && H::MODE != Mode::Absent && !bridge::is_busy() {
            // Of `OpenTelemetrySpanExt`, only `context()` asks for the layer itself. It is about to start the
            // current span there. Its ancestors must be started first.
            let subscriber = self.recorder.pipeline.shared.diagnostics.subscriber();
            subscriber.and_then(|subscriber| self.recorder.pin(&self.recorder.current(&subscriber)?));
        }
        filter.or(host)
    }
}
