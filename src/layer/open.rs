//! A span opens: it gets its settings, its fields and its place in a run.

use std::fmt;
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::trace::{Sampler, SamplingDecision, ShouldSample};
use tracing::Level;
use tracing::field::{self, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};

use super::contexts::Given;
use super::copy::{Copier, Roles, Rules};
use super::{Parents, Recorder, callsite_filter, otel_context};
use crate::bridge::{self, HostSpan};
use crate::config::Policy;
use crate::model::{Loss, Parent};
use crate::observe::diagnostics::Topic;
use crate::observe::stats::Disposition;
use crate::pipeline::Reads;
use crate::raw::{Clock, Field, Fields, Inherited, Note, RawSpan, Value};
use crate::run::{Entry, Keep, NodeKey, OpenSpan, Run};
use crate::schema::{Callsite, INSTANCE, Kind, Meaning};
use crate::util::{ids, w3c};

/// What a new span takes from its nearest live ancestor.
struct Above {
    run: Arc<Run>,
    run_id: SpanId,
    node: NodeKey,
    context: SpanContext,
    inherited: Option<Arc<Inherited>>,
    host_span: Option<Arc<HostSpan>>,
    depth: u32,
    clock: Clock,
    note: Option<Arc<Note>>,
}

/// What a handed-over layer must know to open its own span for one of ours.
pub(super) struct Placement {
    pub(super) parent: Option<Arc<HostSpan>>,
    /// The span has a `traceparent` field, which holds this if it is well formed.
    pub(super) joins: Option<Option<SpanContext>>,
    pub(super) is_sure: bool,
    pub(super) may_be_left_out: bool,
    pub(super) is_client: bool,
}

impl Recorder {
    /// `direct` is the span's parent in `tracing`. `host_span` opens it in a handed-over layer.
    pub(super) fn open(
        &self,
        callsite: &'static Callsite,
        attrs: &Attributes<'_>,
        (id, direct): (&Id, Option<Id>),
        parents: Parents<'_>,
        host_span: impl FnOnce(Placement) -> Option<Arc<HostSpan>>,
    ) {
        let pipeline = &*self.pipeline;
        let policies = pipeline.policies.load();
        if policies.is_disabled || otel_context::with(Context::is_telemetry_suppressed) == Some(true) {
            return pipeline.table.insert(id, Entry::Off(None));
        }
        let mut above = self.above(direct.clone(), callsite, parents);
        let is_parent = |entry: &Entry| matches!(entry, Entry::Live(span) if !span.is_implied || callsite.is_gen_ai());
        let mut given = self.given(direct.clone(), parents, is_parent);
        let (mut instance, mut is_under_off) = (None, false);
        if policies.has_instances() {
            let passed = self.instance_of_off_parent(direct.clone(), parents);
            is_under_off = passed.is_some();
            let inherited = || above.as_ref()?.inherited.as_ref()?.get(Meaning::Instance).cloned();
            instance = instance_of(callsite, attrs)
                .or_else(|| given.get(Meaning::Instance).cloned())
                .or(passed)
                .or_else(inherited);
        }
        let policy: &Policy = &policies.of(instance.as_ref().map(Value::text).as_deref());
        let level = policy.level(callsite.filter_name);
        if !callsite_filter::is_on(*callsite.meta.level(), level) || self.is_too_late() {
            return pipeline.table.insert(id, Entry::Off(instance));
        }
        if let Some(meant) = callsite.near_miss {
            let name = callsite.filter_name;
            pipeline.shared.diagnostics.hint(Topic("near miss", callsite.index), || {
                format!("the span `{name}` is of no known kind, so it counts as an agent; did you mean `{meant}`?")
            });
        }

        let mut raw =
            Box::new(RawSpan::new(callsite, Clock::read(above.as_ref().map(|above| above.clock)), policy.privacy));
        let reads = self.reads(above.as_ref().map(|above| &above.context));
        let rules = Rules { callsite, kind: callsite.kind, privacy: policy.privacy, reads };
        let mut copier = Copier::new(rules, Roles::AtCreation, Fields::with_capacity(callsite.roles.len()));
        let history = |text: &str| Some(above.as_ref()?.run.history.value(text));
        copier.history = &history;
        attrs.record(&mut copier);
        raw.fields = copier.fields;
        copier.notes.apply(&mut raw);
        if let Some(value) = instance.filter(|_| is_under_off) {
            raw.fields.set(Field { name: INSTANCE, role: callsite.role(INSTANCE), value });
        }
        if callsite.is_gen_ai() {
            raw.read_operation();
        }

        if let Some(around) = direct.as_ref().filter(|_| above.is_none() && is_agents_step(&raw))
            && self.imply_agent((around, attrs), &raw, &given, (level, policy))
        {
            (above, given) = (self.above(Some(around.clone()), callsite, parents), Given::default());
        }
        if !given.is_empty() {
            given.add_to(&mut raw.fields);
        }
        let joins = joined_by(&raw.fields);
        if let Some(resumed) = raw.fields.label(Meaning::ResumedFrom).and_then(|saved| w3c::parse(&saved, None)) {
            raw.add_link(resumed);
        }
        let outside = match &joins {
            None if above.is_none() => self.host_parent(attrs, direct.as_ref()),
            joins => joins.clone().flatten(),
        };
        // What is inherited follows the program's nesting, even into another trace.
        let inherited = above.as_ref().and_then(|above| above.inherited.clone());
        let (mut span, mut placement) =
            self.place(id, raw, (inherited, &given), above.filter(|_| joins.is_none()), outside, (level, policy));
        placement.joins = joins;
        span.host_span = host_span(placement);

        if let Some(tracers) = &pipeline.tracers {
            let data = pipeline.span_data(&mut span.raw.clone());
            tracers.call(id, &pipeline.shared, |tracer| tracer.span_start(id, &data));
        }
        let wants_ids = !span.ids_final && span.raw.progress.outcome;
        pipeline.table.insert(id, Entry::Live(span));
        if wants_ids {
            self.adopt_ids(id, false);
        }
    }

    /// A run that is not sampled needs no content, unless a tracer or the host's own sampler has a say.
    pub(super) fn reads(&self, context: Option<&SpanContext>) -> Reads {
        let pipeline = &self.pipeline;
        let is_unread = context.is_some_and(|context| !context.is_sampled())
            && pipeline.tracers.is_none()
            && pipeline.bridge.is_none();
        if is_unread { pipeline.reads.min(Reads::Bodies) } else { pipeline.reads }
    }

    pub(super) fn is_too_late(&self) -> bool {
        let is_late = self.pipeline.is_shut_down();
        let shared = &self.pipeline.shared;
        if is_late && self.pipeline.has_destination() {
            shared.counters.came();
            shared.counters.ended(Disposition::Shutdown, Loss::None);
            shared.diagnostics.hint(Topic("too late", 0), || {
                "a span was opened after the guard was dropped or shut down, and is lost; keep the guard until the program ends: \
                 bind it to `_guard`, not `_`"
                    .into()
            });
        }
        is_late && self.pipeline.has_destination()
    }

    fn above(&self, direct: Option<Id>, callsite: &Callsite, parents: Parents<'_>) -> Option<Above> {
        let mut next = direct;
        while let Some(id) = next {
            let found = self.pipeline.table.live(&id, |span| {
                let is_parent = !span.is_implied || callsite.is_gen_ai();
                span.raw.has_children |= is_parent;
                is_parent.then(|| span.ids_final.then(|| Above::of(span, self.pipeline.keeps_notes())))
            });
            match found.flatten() {
                Some(Some(above)) => return Some(above),
                Some(None) => {
                    self.adopt_ids(&id, true);
                    return self.pipeline.table.live(&id, |span| Above::of(span, self.pipeline.keeps_notes()));
                }
                None => next = parents(&id),
            }
        }
        None
    }

    /// The instance of the nearest jido span, if that is switched off and so has no record to inherit from.
    fn instance_of_off_parent(&self, direct: Option<Id>, parents: Parents<'_>) -> Option<Value> {
        self.nearest(direct, parents, |_, entry| match entry {
            Entry::Live(_) => None,
            Entry::Off(instance) => instance.clone(),
        })?
    }

    /// The application's OpenTelemetry span around a new run.
    fn host_parent(&self, attrs: &Attributes<'_>, direct: Option<&Id>) -> Option<SpanContext> {
        let valid = |context: &Context| Some(context.span().span_context().clone()).filter(SpanContext::is_valid);
        let current = attrs.is_contextual().then(|| otel_context::with(valid)).flatten().flatten();
        // A span of ours that is current, yet no ancestor in `tracing`, only happens to be on this thread's stack.
        current
            .filter(|current| !otel_context::is_ours(current))
            .or_else(|| valid(&bridge::context_of(direct?, &self.pipeline.shared.diagnostics.subscriber()?)?))
    }

    /// rig opens no agent span inside another span, which would leave each of its steps a trace of its own.
    /// Returns whether there is one now.
    fn imply_agent(
        &self,
        (around, attrs): (&Id, &Attributes<'_>),
        step: &RawSpan,
        given: &Given,
        settings: (LevelFilter, &Policy),
    ) -> bool {
        if self.pipeline.bridge.is_some()
            || joined_by(&step.fields).is_some()
            || self.host_parent(attrs, Some(around)).is_some()
        {
            return false;
        }
        let mut raw = Box::new(RawSpan::new(super::implied_callsite(), (step.clock, step.start), step.privacy));
        step.fields.all(Meaning::Name).for_each(|name| raw.fields.set(name.clone()));
        given.add_to(&mut raw.fields);
        raw.progress.entered = true;
        self.pipeline.table.ensure(around, || {
            let outside = joined_by(&raw.fields).flatten();
            let (span, _) = self.place(around, raw, (None, given), None, outside, settings);
            Entry::Live(OpenSpan { is_implied: true, ids_final: true, ..span })
        });
        true
    }

    fn place(
        &self,
        id: &Id,
        mut raw: Box<RawSpan>,
        (inherited, given): (Option<Arc<Inherited>>, &Given),
        above: Option<Above>,
        outside: Option<SpanContext>,
        (level, policy): (LevelFilter, &Policy),
    ) -> (OpenSpan, Placement) {
        let (pipeline, callsite) = (&self.pipeline, raw.callsite);
        let own = Inherited::of(&raw.fields);
        raw.progress.expects_outcome = callsite.expects_outcome();
        raw.progress.amid_panic = std::thread::panicking();
        let span_id = ids::span_id();
        let (run, parent_node, host_parent, depth) = match above {
            Some(Above { run, run_id, node, context, host_span, depth, note, .. }) => {
                (raw.parent, raw.run, raw.note) = (Parent::Ours(context.span_id()), run_id, note);
                raw.context = SpanContext::new(
                    context.trace_id(),
                    span_id,
                    context.trace_flags(),
                    false,
                    context.trace_state().clone(),
                );
                (run, Some(node), host_span, depth + 1)
            }
            None => {
                pipeline.start_watching();
                (raw.context, raw.run) = (self.top_context(span_id, outside.as_ref()), span_id);
                let parent = outside.filter(|parent| parent.span_id() != w3c::root_id(parent.trace_id()));
                raw.parent = parent.map_or(Parent::None, |parent| Parent::Outside(parent.into()));
                (Run::new(self.keep(level, policy, raw.context.trace_id()), inherited), None, None, 0)
            }
        };
        let mut tree = run.tree.lock();
        let (node, keep) = (tree.open(parent_node, &mut raw, given.layers(), own), tree.keep);
        drop(tree);
        pipeline.shared.counters.opened();

        let is_sure = keep == Keep::Yes && (!callsite.is_internal() || level == LevelFilter::TRACE);
        let is_client = pipeline.shared.conventions.span_kind(raw.kind) == SpanKind::Client;
        let ids_final = pipeline.bridge.is_some() || self.unshared.contains(callsite);
        let span = OpenSpan {
            id: id.clone(),
            raw,
            run,
            node,
            host_span: None,
            level,
            event_level: policy.events,
            depth,
            has_left: false,
            is_sure,
            ids_final,
            is_implied: false,
            watch: Default::default(),
        };
        (span, Placement { parent: host_parent, joins: None, is_sure, may_be_left_out: keep != Keep::Yes, is_client })
    }

    fn top_context(&self, span_id: SpanId, outside: Option<&SpanContext>) -> SpanContext {
        let trace_id = outside.map_or_else(ids::trace_id, SpanContext::trace_id);
        let parent = outside.map(|parent| Context::new().with_remote_span_context(parent.clone()));
        let is_sampled = samples(&self.pipeline.sampler, parent.as_ref(), trace_id);
        let is_callers_choice = |parent: &SpanContext| parent.is_remote() && !parent.is_sampled();
        if !is_sampled && outside.is_some_and(is_callers_choice) && self.pipeline.has_destination() {
            self.pipeline.shared.diagnostics.hint(Topic("unsampled", 0), || {
                "a run is not sent, as it joined a `traceparent` that is not sampled (it ends in `-00`); \
                 OTEL_TRACES_SAMPLER=always_on sends such runs all the same"
                    .into()
            });
        }
        let flags =
            outside.map_or(TraceFlags::default(), |parent| parent.trace_flags() & w3c::FLAGS).with_sampled(is_sampled);
        SpanContext::new(
            trace_id,
            span_id,
            flags,
            false,
            outside.map_or(TraceState::NONE, |parent| parent.trace_state().clone()),
        )
    }

    fn keep(&self, level: LevelFilter, policy: &Policy, trace_id: TraceId) -> Keep {
        match level {
            _ if !self.pipeline.has_destination() => Keep::No,
            _ if level >= Level::INFO || samples(&Sampler::TraceIdRatioBased(policy.keep_ratio), None, trace_id) => {
                Keep::Yes
            }
            LevelFilter::WARN => Keep::IfInteresting,
            _ => Keep::IfFailed,
        }
    }
}

impl Above {
    fn of(span: &mut OpenSpan, keeps_notes: bool) -> Above {
        let note = (keeps_notes && !span.has_left).then(|| span.raw.note_for_child(&span.host_span)).flatten();
        let raw = &span.raw;
        Above {
            run: span.run.clone(),
            run_id: raw.run,
            node: span.node,
            context: raw.context.clone(),
            inherited: raw.inherited.clone(),
            host_span: span.host_span.clone(),
            depth: span.depth,
            clock: raw.clock,
            note,
        }
    }
}

/// Whether there is a `traceparent` field, and what it holds if it is well formed.
#[inline]
pub(crate) fn joined_by(fields: &Fields) -> Option<Option<SpanContext>> {
    let traceparent = fields.has_any([Meaning::Traceparent]).then(|| fields.label(Meaning::Traceparent))??;
    Some(w3c::parse(&traceparent, fields.label(Meaning::Tracestate).as_deref()))
}

fn samples(sampler: &Sampler, parent: Option<&Context>, trace_id: TraceId) -> bool {
    sampler.should_sample(parent, trace_id, "", &SpanKind::Internal, &[], &[]).decision
        == SamplingDecision::RecordAndSample
}

/// Whether a span is a GenAI model call that names the agent it is made for.
fn is_agents_step(raw: &RawSpan) -> bool {
    raw.callsite.is_gen_ai() && raw.kind == Kind::Llm && raw.fields.get(Meaning::Name).is_some()
}

/// The instance decides what may be formatted, so it is read before the other fields.
fn instance_of(callsite: &'static Callsite, attrs: &Attributes<'_>) -> Option<Value> {
    struct Only<'a>(&'static Callsite, Copier<'a>);

    impl Only<'_> {
        fn takes(&self, field: &field::Field) -> bool {
            self.0.roles.get(field.index()).is_some_and(|role| role.meaning == Meaning::Instance)
        }
    }

    impl Visit for Only<'_> {
        fn record_str(&mut self, field: &field::Field, value: &str) {
            if self.takes(field) {
                self.1.record_str(field, value);
            }
        }

        fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
            if self.takes(field) {
                self.1.record_debug(field, value);
            }
        }
    }

    if !callsite.roles.iter().any(|role| role.meaning == Meaning::Instance) {
        return None;
    }
    let rules = Rules { callsite, kind: callsite.kind, privacy: Default::default(), reads: Reads::Structure };
    let mut only = Only(callsite, Copier::new(rules, Roles::Declared, Default::default()));
    attrs.record(&mut only);
    only.1.fields.pop().map(|field| field.value).filter(|own| own.str() != Some(""))
}
