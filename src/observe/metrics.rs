//! Metrics, through OpenTelemetry meters. Prometheus text is one more meter.

use std::hash::BuildHasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use opentelemetry::metrics::{AsyncInstrument, Counter, Histogram, Meter};
use opentelemetry::{KeyValue, StringValue};
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::export::Shared;
use crate::model::Status;
use crate::observe::diagnostics::Topic;
use crate::observe::stats::Stats;
use crate::providers::vendor;
use crate::raw::{Fields, RawScore, RawSpan, Value};
use crate::run::Summary;
use crate::schema::{EventKind, INSTANCE, Kind, Meaning};
use crate::util::text::{self, Text};

/// The most values of one label. Later ones become [`OVERFLOW`].
const VALUE_LIMIT: usize = 100;
/// The most bytes of one value.
const LENGTH_LIMIT: usize = 128;
const OVERFLOW: &str = "_other";
const NO_INSTANCE: &str = "global";
const UNKNOWN: &str = "unknown";

/// From 100 μs to about 5 minutes, so that one scale serves signals and model calls.
const SECONDS: [f64; 19] = [
    0.0001, 0.0005, 0.001, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96,
    81.92, 327.68,
];

/// Most scores are shares, or stars.
const SCORES: [f64; 16] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 2.0, 3.0, 4.0, 5.0, 10.0];

type Labels = SmallVec<[KeyValue; 6]>;

/// Takes values from the statistics, each with its `reason` label if it has one.
type Reading = fn(Stats) -> Vec<(Option<&'static str>, u64)>;

struct Instruments {
    /// A hash of each set of labels that is in use, by the name of its first label, and the most there may be.
    series: (RwLock<FxHashMap<String, FxHashSet<u64>>>, usize),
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
    cost: Counter<f64>,
    scores: (Counter<u64>, Histogram<f64>),
}

impl Instruments {
    fn new((meter, series_limit): &(Meter, usize), shared: &Arc<Shared>) -> Instruments {
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        let seconds = |name, about| {
            meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(SECONDS.into()).build()
        };
        let observe = |read: Reading| {
            let shared = shared.clone();
            move |observer: &dyn AsyncInstrument<u64>| {
                for (reason, value) in read(shared.stats()) {
                    let labels = [KeyValue::new(INSTANCE, NO_INSTANCE)]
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
            // The last quarter is for what the series beyond the limit are folded into.
            series: (RwLock::default(), series_limit - series_limit / 4),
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
            scores: (
                counter("jido.scores", "Scores given"),
                meter
                    .f64_histogram("jido.score.value")
                    .with_description("Value of a score")
                    .with_boundaries(SCORES.into())
                    .build(),
            ),
            cost: meter
                .f64_counter("jido.llm.cost")
                .with_description("Cost of model calls, in US dollars")
                .with_unit("{USD}")
                .build(),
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

    /// Past its own limit on series the SDK drops every label. Before that, we give up only the users' names.
    fn within_limit(&self, labels: &Labels) -> Labels {
        let ((series, limit), mut labels) = (&self.series, labels.clone());
        let (metric, hash) = (labels[0].key.as_str(), FxBuildHasher.hash_one(&labels[..]));
        let known = series.read().get(metric).map(|known| (known.contains(&hash), known.len()));
        match known.unwrap_or_default() {
            (true, _) => {}
            (_, count) if count < *limit => _ = series.write().entry(metric.to_owned()).or_default().insert(hash),
            _ => {
                let is_kept =
                    |key: &str| [INSTANCE, "status", "gen_ai.operation.name", "gen_ai.token.type"].contains(&key);
                labels
                    .iter_mut()
                    .filter(|label| !is_kept(label.key.as_str()))
                    .for_each(|label| label.value = OVERFLOW.into());
            }
        }
        labels
    }
}

pub(crate) struct Metrics {
    meters: Vec<Instruments>,
    /// The values that each label has had, and how each is shown.
    values: RwLock<FxHashMap<&'static str, FxHashMap<Box<str>, StringValue>>>,
    shared: Arc<Shared>,
}

impl Metrics {
    /// The most series of one metric, unless the application's provider says otherwise.
    pub(crate) const SDK_SERIES_LIMIT: usize = 2000;

    /// Each meter comes with its limit on series.
    pub(crate) fn new(meters: &[(Meter, usize)], shared: &Arc<Shared>) -> Metrics {
        let meters = meters.iter().map(|meter| Instruments::new(meter, shared)).collect();
        Metrics { meters, values: RwLock::default(), shared: shared.clone() }
    }

    fn label(&self, key: &'static str, whole: Option<&str>) -> KeyValue {
        let whole = whole.unwrap_or(if key == INSTANCE { NO_INSTANCE } else { UNKNOWN });
        let value = text::prefix(whole, LENGTH_LIMIT);
        let known = self.values.read().get(key).and_then(|known| {
            known.get(value).cloned().or_else(|| (known.len() >= VALUE_LIMIT).then(|| OVERFLOW.into()))
        });
        let fresh = || {
            let shown = StringValue::from(Arc::<str>::from(self.shared.redactor.shown(whole, LENGTH_LIMIT)));
            self.values.write().entry(key).or_default().insert(value.into(), shown.clone());
            shown
        };
        KeyValue::new(key, known.unwrap_or_else(fresh))
    }

    /// Has every meter `record` with these labels. A meter that panics costs only its own figures.
    fn record(&self, labels: &Labels, record: impl Fn(&Instruments, &[KeyValue])) {
        for meter in &self.meters {
            if catch_unwind(AssertUnwindSafe(|| record(meter, &meter.within_limit(labels)))).is_err() {
                self.shared
                    .diagnostics
                    .hint(Topic("meter", 0), || "a meter panicked, so some metrics are missing".into());
            }
        }
    }

    pub(crate) fn span(&self, raw: &RawSpan, summary: &Summary) {
        let instance = || self.label(INSTANCE, raw.instance().as_deref());
        let about = |key| Labels::from_iter([self.label(key, raw.subject().as_deref()), instance()]);
        let with_status = |key| about(key).into_iter().chain([KeyValue::new("status", raw.status.word())]).collect();
        let timed = |(count, duration): &(Counter<u64>, Histogram<f64>), labels: &[KeyValue]| {
            count.add(1, labels);
            duration.record(raw.duration().as_secs_f64(), labels);
        };
        match raw.kind {
            Kind::Cmd => self.record(&Labels::from_iter([instance()]), |meter, labels| timed(&meter.cmd, labels)),
            Kind::Signal => self.record(&about("signal_type"), |meter, labels| timed(&meter.signal, labels)),
            Kind::Directive => self.record(&about("directive_type"), |meter, labels| meter.directives.add(1, labels)),
            Kind::Tool => self.record(&with_status("tool"), |meter, labels| timed(&meter.tool, labels)),
            Kind::Agent => self.record(&with_status("agent"), |meter, labels| {
                meter.runs.add(1, labels);
                meter.iterations.add(summable(raw.number.unwrap_or(0)), labels);
            }),
            // Without a request it may call no model at all.
            Kind::Reranker if !raw.progress.has_request => {}
            kind if kind.is_call() => self.call(raw, summary, instance()),
            _ => {}
        }
    }

    fn call(&self, raw: &RawSpan, summary: &Summary, instance: KeyValue) {
        let (provider, model) = raw.model();
        let provider = provider.as_deref().map(|name| match name.contains('.') {
            true => name,
            false => vendor::well_known(name).unwrap_or(name),
        });
        let provider = vendor::in_gen_ai(provider, raw.reply().and_then(|reply| Some(reply.api?.system)), raw.url());
        // A failed call has no response, so only the request names the same model for all.
        let (in_body, is_completion) = raw.skim_request();
        let in_body = in_body.filter(|_| !raw.fields.has_any([Meaning::Model]));
        let requested =
            raw.fields.named("gen_ai.request.model").map(Value::text).or(in_body.as_deref().map(Text::from));
        let named = raw.fields.label(Meaning::Operation).unwrap_or_default();
        let operation =
            match ["text_completion", "generate_content"].into_iter().find(|of| of.eq_ignore_ascii_case(&named)) {
                _ if raw.kind == Kind::Embedding => "embeddings",
                _ if raw.kind == Kind::Reranker => "rerank",
                known => known.unwrap_or(if is_completion { "text_completion" } else { "chat" }),
            };
        let labels = Labels::from_iter([
            KeyValue::new("gen_ai.operation.name", operation),
            self.label("gen_ai.provider.name", provider),
            self.label("gen_ai.request.model", requested.or(model).as_deref()),
            instance,
        ]);
        let with = |label: Option<KeyValue>| labels.iter().cloned().chain(label).collect();
        if let Some(wait) = raw.first_token() {
            self.record(&labels, |meter, labels| meter.first_token.record(wait.as_secs_f64(), labels));
        }
        for (tokens, direction) in [(summary.usage.prompt, "input"), (summary.usage.completion, "output")] {
            let Some(tokens) = tokens else { continue };
            let labels = with(Some(KeyValue::new("gen_ai.token.type", direction)));
            self.record(&labels, |meter, labels| meter.tokens.record(summable(tokens), labels));
        }
        if let Some(cost) = summary.usage.cost {
            self.record(&labels, |meter, labels| meter.cost.add(cost.total, labels));
        }
        if summary.usage.is_new_call {
            let class = raw.failure().map(|failure| failure.class.as_deref().unwrap_or("error"));
            let class = class.or((raw.status == Status::Unfinished).then_some("unfinished"));
            let labels = with(class.map(|class| self.label("error.type", Some(class))));
            self.record(&labels, |meter, labels| meter.call_duration.record(raw.duration().as_secs_f64(), labels));
        }
    }

    pub(crate) fn score(&self, score: &RawScore, instance: Option<&str>) {
        let [name, label] = [Meaning::Name, Meaning::ScoreLabel].map(|meaning| score.fields.label(meaning));
        let mut labels = Labels::from_iter([self.label("score", name.as_deref()), self.label(INSTANCE, instance)]);
        if let Some(value) = score.value {
            self.record(&labels, |meter, labels| meter.scores.1.record(value, labels));
        }
        labels.extend(label.map(|label| self.label("label", Some(&label))));
        self.record(&labels, |meter, labels| meter.scores.0.add(1, labels));
    }

    pub(crate) fn event(&self, kind: EventKind, fields: &Fields, instance: Option<&str>) {
        let instance = self.label(INSTANCE, instance);
        let label = |key| self.label(key, fields.named(key).map(Value::text).as_deref());
        match kind {
            EventKind::Overflow => {
                self.record(&Labels::from_iter([instance]), |meter, labels| meter.overflows.add(1, labels))
            }
            _ => self.record(&Labels::from_iter([label("from"), label("to"), instance]), |meter, labels| {
                meter.transitions.add(1, labels)
            }),
        }
    }
}

/// The SDK's sums overflow on a count that no real call has.
fn summable(count: i64) -> u64 {
    count.clamp(0, u32::MAX.into()).unsigned_abs()
}
