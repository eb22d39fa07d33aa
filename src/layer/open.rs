//! A span opens: it gets its settings, its fields and its place in a run.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, Sampler, SamplingDecision, ShouldSample};
use tracing::Level;
use tracing::field::{self, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};

use super::capture::{Capture, Roles, Rules};
use super::{Parents, Recorder, ambient, gate};
use crate::config::Policy;
use crate::host::{self, Twin};
use crate::ledger::Fate;
use crate::openinference::Target;
use crate::pipeline::Reads;
use crate::record::{Field, Fields, Inherited, Loss, Parent, Record, Value};
use crate::run::{Entry, Keep, NodeKey, Run, Span};
use crate::schema::{Kind, Site, Slot};
use crate::voice::Topic;
use crate::w3c;

/// What a new span takes from its nearest live ancestor.
struct Above {
    run: Arc<Run>,
    run_id: SpanId,
    node: NodeKey,
    context: SpanContext,
    inherited: Option<Arc<Inherited>>,
    twin: Option<Arc<Twin>>,
    depth: u32,
}

/// What a handed-over layer must know to open a span's twin.
pub(super) struct Placement {
    pub(super) parent: Option<Arc<Twin>>,
    /// The span has a `traceparent` field, which holds this if it is well formed.
    pub(super) joins: Option<Option<SpanContext>>,
    pub(super) is_sure: bool,
    pub(super) awaits_verdict: bool,
}

impl Recorder {
    /// `direct` is the span's parent in `tracing`. `twin` opens it in a handed-over layer.
    pub(super) fn open(
        &self,
        site: &'static Site,
        attrs: &Attributes<'_>,
        (id, direct): (&Id, Option<Id>),
        parents: Parents<'_>,
        twin: impl FnOnce(Placement) -> Option<Arc<Twin>>,
    ) {
        let pipeline = &*self.pipeline;
        let policies = pipeline.policies.load();
        if policies.is_disabled() || ambient::with(Context::is_telemetry_suppressed) == Some(true) {
            return pipeline.table.insert(id, Entry::Off(None));
        }
        let mut above = self.above(direct.clone(), site, parents);
        let (mut instance, mut is_under_off) = (None, false);
        if policies.has_instances() {
            let passed = self.instance_of_off_parent(direct.clone(), parents);
            is_under_off = passed.is_some();
            let inherited = || above.as_ref()?.inherited.as_ref()?.instance.clone();
            instance = instance_of(site, attrs).or(passed).or_else(inherited);
        }
        let policy = policies.of(instance.as_ref().map(Value::text).as_deref());
        let level = policy.level(site.filter_name);
        if !gate::is_on(*site.meta.level(), level) || self.is_too_late() {
            return pipeline.table.insert(id, Entry::Off(instance));
        }
        if let Some(meant) = site.near_miss {
            let name = site.filter_name;
            pipeline.shared.voice.hint(Topic("near miss", site.index), || {
                format!("the span `{name}` is of no known kind, so it counts as an agent; did you mean `{meant}`?")
            });
        }

        let mut record = Box::new(Record::new(site, SystemTime::now(), policy.privacy));
        let reads = self.reads(above.as_ref().map(|above| &above.context));
        let rules = Rules { site, kind: site.kind, privacy: policy.privacy, reads };
        let mut capture = Capture::new(rules, Roles::Declared, Fields::with_capacity(site.roles.len()));
        capture.history = above.as_ref().map(|above| &above.run.history);
        attrs.record(&mut capture);
        capture.notes.apply(&mut record);
        record.fields = capture.fields;
        if let Some(value) = instance.filter(|_| is_under_off) {
            record.fields.set(Field { name: "jido_instance", role: site.role("jido_instance"), value });
        }
        if site.is_gen_ai() {
            record.read_operation();
        }

        let label = |slot| record.fields.has_any([slot]).then(|| record.fields.label(slot))?;
        let joins =
            label(Slot::Traceparent).map(|traceparent| w3c::parse(&traceparent, label(Slot::Tracestate).as_deref()));
        if let Some(resumed) = label(Slot::ResumedFrom).and_then(|traceparent| w3c::parse(&traceparent, None)) {
            record.add_link(resumed);
        }
        let mut outside = joins.clone().flatten();
        if joins.is_none() && above.is_none() {
            outside = self.host_parent(attrs, direct.as_ref());
            if let Some(around) =
                direct.filter(|_| outside.is_none() && pipeline.bridge.is_none() && is_agents_step(&record))
            {
                self.imply_agent(&around, &record, (level, policy));
                above = self.above(Some(around), site, parents);
            }
        }
        // What is inherited follows the program's nesting, even into another trace.
        let inherited = above.as_ref().and_then(|above| above.inherited.clone());
        let (mut span, mut placement) =
            self.place(id, record, inherited, above.filter(|_| joins.is_none()), outside, (level, policy));
        placement.joins = joins;
        span.twin = twin(placement);

        if let Some(tracers) = &pipeline.tracers {
            let (data, _) = pipeline.shared.translate(&span.record, Target::default());
            tracers.call(id, &pipeline.shared.voice, |tracer| tracer.span_start(id, &data));
        }
        let wants_ids = !span.ids_final && span.record.progress.outcome;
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

    fn is_too_late(&self) -> bool {
        let is_late = self.pipeline.is_shut_down();
        let shared = &self.pipeline.shared;
        if is_late && self.pipeline.has_destination() {
            shared.ledger.opened();
            shared.ledger.closed();
            shared.ledger.ended(Fate::Shutdown, Loss::None);
            shared.voice.hint(Topic("too late", 0), || {
                "a span was opened after the guard was dropped or shut down, and is lost; keep the guard until the program ends: \
                 bind it to `_guard`, not `_`"
                    .into()
            });
        }
        is_late && self.pipeline.has_destination()
    }

    fn above(&self, direct: Option<Id>, site: &Site, parents: Parents<'_>) -> Option<Above> {
        let mut next = direct;
        while let Some(id) = next {
            let found = self.pipeline.table.live(&id, |span| {
                let is_parent = !span.is_implied || site.is_gen_ai();
                span.has_children |= is_parent;
                is_parent.then(|| span.ids_final.then(|| Above::of(span)))
            });
            match found.flatten() {
                Some(Some(above)) => return Some(above),
                Some(None) => {
                    self.adopt_ids(&id, true);
                    return self.pipeline.table.live(&id, |span| Above::of(span));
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
        let current = attrs.is_contextual().then(|| ambient::with(valid)).flatten().flatten();
        // A span of ours that is current, yet no ancestor in `tracing`, only happens to be on this thread's stack.
        current
            .filter(|current| !ambient::is_ours(current))
            .or_else(|| valid(&host::context_of(direct?, &self.pipeline.shared.voice.subscriber()?)?))
    }

    /// rig opens no agent span inside another span, which would leave each of its steps a trace of its own.
    fn imply_agent(&self, around: &Id, step: &Record, settings: (LevelFilter, &Policy)) {
        let mut record = Box::new(Record::new(super::implied_site(), step.start, step.privacy));
        step.fields.all(Slot::Name).for_each(|name| record.fields.set(name.clone()));
        record.progress.entered = true;
        self.pipeline.table.ensure(around, || {
            let (span, _) = self.place(around, record, None, None, None, settings);
            Entry::Live(Span { is_implied: true, ids_final: true, ..span })
        });
    }

    fn place(
        &self,
        id: &Id,
        mut record: Box<Record>,
        inherited: Option<Arc<Inherited>>,
        above: Option<Above>,
        outside: Option<SpanContext>,
        (level, policy): (LevelFilter, &Policy),
    ) -> (Span, Placement) {
        let (pipeline, site) = (&self.pipeline, record.site);
        let has_own = site.declares_inherited || record.fields.has_any([Slot::Instance]);
        let own = has_own.then(|| Inherited::of(&record.fields)).flatten();
        record.progress.expects_outcome = site.declares_outcome;
        record.progress.amid_panic = std::thread::panicking();
        let span_id = RandomIdGenerator::default().new_span_id();
        let (run, parent_node, parent_twin, depth) = match above {
            Some(Above { run, run_id, node, context, twin, depth, .. }) => {
                (record.parent, record.run) = (Parent::Ours(context.span_id()), run_id);
                record.context = SpanContext::new(
                    context.trace_id(),
                    span_id,
                    context.trace_flags(),
                    false,
                    context.trace_state().clone(),
                );
                (run, Some(node), twin, depth + 1)
            }
            None => {
                (record.context, record.run) = (self.top_context(span_id, outside.as_ref()), span_id);
                let parent = outside.filter(|parent| parent.span_id() != w3c::root_id(parent.trace_id()));
                record.parent = parent.map_or(Parent::None, |parent| Parent::Outside(parent.into()));
                (Run::new(self.keep(level, policy, record.context.trace_id()), inherited), None, None, 0)
            }
        };
        let mut tree = run.tree.lock();
        let (node, keep) = (tree.open(parent_node, &mut record, own), tree.keep);
        drop(tree);
        pipeline.shared.ledger.opened();

        let is_sure = keep == Keep::Yes && (!site.is_internal() || level == LevelFilter::TRACE);
        let ids_final = pipeline.bridge.is_some() || self.unshared.contains(site);
        let span = Span {
            id: id.clone(),
            record,
            run,
            node,
            twin: None,
            level,
            event_level: policy.events,
            depth,
            has_children: false,
            is_sure,
            ids_final,
            is_implied: false,
        };
        (span, Placement { parent: parent_twin, joins: None, is_sure, awaits_verdict: keep != Keep::Yes })
    }

    fn top_context(&self, span_id: SpanId, outside: Option<&SpanContext>) -> SpanContext {
        let trace_id = outside.map_or_else(|| RandomIdGenerator::default().new_trace_id(), SpanContext::trace_id);
        let parent = outside.map(|parent| Context::new().with_remote_span_context(parent.clone()));
        let flags = TraceFlags::default().with_sampled(samples(&self.pipeline.sampler, parent.as_ref(), trace_id));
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
    fn of(span: &Span) -> Above {
        let record = &span.record;
        Above {
            run: span.run.clone(),
            run_id: record.run,
            node: span.node,
            context: record.context.clone(),
            inherited: record.inherited.clone(),
            twin: span.twin.clone(),
            depth: span.depth,
        }
    }
}

fn samples(sampler: &Sampler, parent: Option<&Context>, trace_id: TraceId) -> bool {
    sampler.should_sample(parent, trace_id, "", &SpanKind::Internal, &[], &[]).decision
        == SamplingDecision::RecordAndSample
}

/// Whether a span is a GenAI model call that names the agent it is made for.
fn is_agents_step(record: &Record) -> bool {
    record.site.is_gen_ai() && record.kind == Kind::Llm && record.fields.get(Slot::Name).is_some()
}

/// The instance decides what may be formatted, so it is read before the other fields.
fn instance_of(site: &'static Site, attrs: &Attributes<'_>) -> Option<Value> {
    struct Only<'a>(&'static Site, Capture<'a>);

    impl Only<'_> {
        fn takes(&self, field: &field::Field) -> bool {
            self.0.roles.get(field.index()).is_some_and(|role| role.slot == Slot::Instance)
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

    if !site.declares_inherited {
        return None;
    }
    let rules = Rules { site, kind: site.kind, privacy: Default::default(), reads: Reads::Structure };
    let mut only = Only(site, Capture::new(rules, Roles::Declared, Default::default()));
    attrs.record(&mut only);
    only.1.fields.pop().map(|field| field.value).filter(|own| own.str() != Some(""))
}
