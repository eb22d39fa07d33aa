//! Metrics, through OpenTelemetry meters. Prometheus text is one more meter.

use std::sync::Arc;

use arc_swap::ArcSwap;
use opentelemetry::metrics::{AsyncInstrument, Counter, Histogram, Meter};
use opentelemetry::{KeyValue, StringValue};
use rustc_hash::FxHashMap;

use super::shown;
use crate::export::Shared;
use crate::observe::stats::Stats;
use crate::raw::{Fields, RawSpan, Status};
use crate::run::Summary;
use crate::schema::{EventKind, Kind};

/// The most values of one label. Later ones become [`OVERFLOW`].
const VALUE_LIMIT: usize = 100;
/// The most bytes of one value.
const LENGTH_LIMIT: usize = 128;
const OVERFLOW: &str = "_other";
const UNKNOWN: &str = "unknown";

/// From 100 μs to about 5 minutes, so that one scale serves signals and model calls.
const SECONDS: [f64; 19] = [
    0.0001, 0.0005, 0.001, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96,
    81.92, 327.68,
];

/// One label, and the values that it has had.
struct Label(&'static str, ArcSwap<FxHashMap<Box<str>, StringValue>>);

impl Label {
    fn new(key: &'static str) -> Label {
        Label(key, ArcSwap::default())
    }

    fn of(&self, value: Option<impl AsRef<str>>, shared: &Shared) -> KeyValue {
        let whole = value.as_ref().map_or(UNKNOWN, AsRef::as_ref);
        let value = crate::util::text::prefix(whole, LENGTH_LIMIT);
        let known = self.1.load();
        let found = known.get(value).cloned().or_else(|| (known.len() >= VALUE_LIMIT).then(|| OVERFLOW.into()));
        let shown = found.unwrap_or_else(|| {
            let fresh = StringValue::from(Arc::<str>::from(shown(whole, LENGTH_LIMIT, shared.mask.as_ref())));
            self.1.rcu(|known| {
                known
                    .iter()
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .chain([(value.into(), fresh.clone())])
                    .collect::<FxHashMap<_, _>>()
            });
            fresh
        });
        KeyValue::new(self.0, shown)
    }
}

struct Labels {
    instance: Label,
    signal_type: Label,
    directive_type: Label,
    agent: Label,
    tool: Label,
    model: Label,
    provider: Label,
    error_type: Label,
    from: Label,
    to: Label,
}

/// Takes values from the ledger, each with its `reason` label if it has one.
type Reading = fn(Stats) -> Vec<(Option<&'static str>, u64)>;

struct Instruments {
    cmd: (Counter<u64>, Histogram<f64>),
    signal: (Counter<u64>, Histogram<f64>),
    tool: (Counter<u64>, Histogram<f64>),
    directives: Counter<u64>,
    overflows: Counter<u64>,
    transitions: Counter<u64>,
    runs: Counter<u64>,
    iterations: Counter<u64>,
    call_duration: Histogram<f64>,
    first_token: Histogram<f64>,
    tokens: Histogram<u64>,
}

impl Instruments {
    fn new(meter: &Meter, shared: &Arc<Shared>) -> Instruments {
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        let seconds = |name, about| {
            meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(SECONDS.into()).build()
        };
        let observe = |read: Reading| {
            let shared = shared.clone();
            move |observer: &dyn AsyncInstrument<u64>| {
                for (reason, value) in read(shared.counters.stats()) {
                    let labels = [KeyValue::new("jido_instance", "global")]
                        .into_iter()
                        .chain(reason.map(|reason| KeyValue::new("reason", reason)));
                    observer.observe(value, &labels.collect::<Vec<_>>());
                }
            }
        };
        let total = |name, about, read| {
            _ = meter.u64_observable_counter(name).with_description(about).with_callback(observe(read)).build()
        };
        total("jido.spans.exported", "Spans delivered", |stats| vec![(None, stats.exported)]);
        total("jido.spans.filtered", "Spans left out on purpose", |stats| vec![(None, stats.filtered)]);
        total("jido.spans.cut", "Spans delivered without all their content", |stats| {
            vec![(Some("limit"), stats.cut), (Some("memory"), stats.shed)]
        });
        total("jido.spans.dropped", "Spans lost", |stats| {
            vec![
                (Some("queue_full"), stats.dropped_queue_full),
                (Some("rejected"), stats.dropped_rejected),
                (Some("failed"), stats.dropped_failed),
                (Some("shutdown"), stats.dropped_shutdown),
            ]
        });
        let queued = meter
            .u64_observable_gauge("jido.queue.size")
            .with_description("Memory held by queued spans")
            .with_unit("By");
        queued.with_callback(observe(|stats| vec![(None, stats.queued_bytes)])).build();
        Instruments {
            cmd: (
                counter("jido.agent.cmd.stop.count", "Commands run"),
                seconds("jido.agent.cmd.stop.duration", "Time of a command"),
            ),
            signal: (
                counter("jido.agent_server.signal.stop.count", "Signals processed"),
                seconds("jido.agent_server.signal.stop.duration", "Time of a signal"),
            ),
            tool: (
                counter("jido.composer.tool.calls", "Tool calls"),
                seconds("jido.composer.tool.duration", "Time of a tool call"),
            ),
            directives: counter("jido.agent_server.directive.stop.count", "Directives executed"),
            overflows: counter("jido.agent_server.queue.overflow.count", "Queue overflows"),
            transitions: counter("jido.agent.lifecycle.count", "Lifecycle transitions"),
            runs: counter("jido.composer.agent.runs", "Agent runs"),
            iterations: counter("jido.composer.agent.iterations", "Iterations of finished agent runs"),
            call_duration: seconds("gen_ai.client.operation.duration", "Time of a model call"),
            first_token: seconds("gen_ai.client.operation.time_to_first_chunk", "Time to a stream's first token"),
            tokens: meter
                .u64_histogram("gen_ai.client.token.usage")
                .with_description("Tokens of a model call")
                .with_unit("{token}")
                .with_boundaries((0..14).map(|power| 4_f64.powi(power)).collect())
                .build(),
        }
    }
}

pub(crate) struct Metrics {
    meters: Vec<Instruments>,
    labels: Labels,
    shared: Arc<Shared>,
}

impl Metrics {
    pub(crate) fn new(meters: &[Meter], shared: &Arc<Shared>) -> Metrics {
        let labels = Labels {
            instance: Label::new("jido_instance"),
            signal_type: Label::new("signal_type"),
            directive_type: Label::new("directive_type"),
            agent: Label::new("agent"),
            tool: Label::new("tool"),
            model: Label::new("gen_ai.request.model"),
            provider: Label::new("gen_ai.provider.name"),
            error_type: Label::new("error.type"),
            from: Label::new("from"),
            to: Label::new("to"),
        };
        Metrics {
            meters: meters.iter().map(|meter| Instruments::new(meter, shared)).collect(),
            labels,
            shared: shared.clone(),
        }
    }

    fn instance(&self, instance: Option<&str>) -> KeyValue {
        self.labels.instance.of(instance.or(Some("global")), &self.shared)
    }

    pub(crate) fn span(&self, raw: &RawSpan, summary: &Summary) {
        let Metrics { labels, shared, .. } = self;
        let instance = || self.instance(raw.instance().as_deref());
        let subject = |label: &Label| label.of(raw.subject(), shared);
        let status = KeyValue::new("status", raw.status.word());
        let timed = |(count, duration): &(Counter<u64>, Histogram<f64>), labels: &[KeyValue]| {
            count.add(1, labels);
            duration.record(raw.duration().as_secs_f64(), labels);
        };
        for meter in &self.meters {
            match raw.kind {
                Kind::Cmd => timed(&meter.cmd, &[instance()]),
                Kind::Signal => timed(&meter.signal, &[instance(), subject(&labels.signal_type)]),
                Kind::Directive => meter.directives.add(1, &[subject(&labels.directive_type), instance()]),
                Kind::Tool => timed(&meter.tool, &[instance(), status.clone(), subject(&labels.tool)]),
                Kind::Agent => {
                    let labels = [subject(&labels.agent), instance(), status.clone()];
                    meter.runs.add(1, &labels);
                    meter.iterations.add(raw.number.unwrap_or(0).try_into().unwrap_or(0), &labels);
                }
                kind if kind.is_call() => self.call(meter, raw, summary, instance()),
                _ => {}
            }
        }
    }

    fn call(&self, meter: &Instruments, raw: &RawSpan, summary: &Summary, instance: KeyValue) {
        let Metrics { labels, shared, .. } = self;
        let (provider, model) = raw.model();
        let provider = provider.or_else(|| Some(raw.reply()?.api?.system.into()));
        let operation =
            KeyValue::new("gen_ai.operation.name", if raw.kind == Kind::Llm { "chat" } else { "embeddings" });
        let mut all = smallvec::SmallVec::<[_; 5]>::from_iter([
            operation,
            labels.provider.of(provider, shared),
            labels.model.of(model, shared),
            instance,
        ]);
        if let Some(wait) = raw.reply().and_then(|reply| reply.first_token) {
            meter.first_token.record(wait.as_secs_f64(), &all);
        }
        for (tokens, direction) in [(summary.usage.prompt, "input"), (summary.usage.completion, "output")] {
            if let Some(tokens) = tokens {
                all.push(KeyValue::new("gen_ai.token.type", direction));
                meter.tokens.record(tokens.unsigned_abs(), &all);
                all.pop();
            }
        }
        if summary.usage.is_new_call {
            let class = raw.failure().map(|failure| failure.class.as_deref().unwrap_or("error"));
            let class = class.or((raw.status == Status::Unfinished).then_some("unfinished"));
            all.extend(class.map(|class| labels.error_type.of(Some(class), shared)));
            meter.call_duration.record(raw.duration().as_secs_f64(), &all);
        }
    }

    pub(crate) fn event(&self, kind: EventKind, fields: &Fields, instance: Option<&str>) {
        let label = |label: &Label| label.of(fields.named(label.0).map(|value| value.text()), &self.shared);
        for meter in &self.meters {
            match kind {
                EventKind::Overflow => meter.overflows.add(1, &[self.instance(instance)]),
                _ => meter
                    .transitions
                    .add(1, &[label(&self.labels.from), self.instance(instance), label(&self.labels.to)]),
            }
        }
    }
}
