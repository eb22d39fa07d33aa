//! One contender on one workload. It runs in a process of its own, under a global subscriber, as in production.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider};
use serde::{Deserialize, Serialize};
use tracing::Subscriber;
use tracing_opentelemetry::OpenTelemetryLayer;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{layer::Identity, registry};

use crate::rows::{Case, History, Who, Work};
use crate::script::{SPANS, Script};
use crate::sink::{self, Totals};
use crate::{ours, peers, traffic};

/// CPU nanoseconds for each span.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) caller: f64,
    pub(crate) process: f64,
}

fn stock_layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    url: &str,
) -> (OpenTelemetryLayer<S, SdkTracer>, SdkTracerProvider) {
    // Its default limits would drop spans and attributes, and so do less work.
    let batches = BatchConfigBuilder::default().with_max_queue_size(1 << 16).build();
    let processor = BatchSpanProcessor::builder(sink::exporter(url)).with_batch_config(batches).build();
    let provider =
        SdkTracerProvider::builder().with_span_processor(processor).with_max_attributes_per_span(10_000).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"));
    (layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false), provider)
}

/// Installs a contender, and returns how to flush it.
fn install(who: Who, url: &str, folder: &Path) -> Box<dyn Fn()> {
    let start = || tracing_jido::builder().without_env().with_var("JIDO_SLOW_MS", "60000");
    let (builder, sending) = (start(), start().with_otlp(url));
    let builder = match who {
        Who::Nobody => return Box::new(|| ()),
        Who::EmptyLayer => {
            registry().with(Identity::new()).init();
            return Box::new(|| ());
        }
        Who::Stock => {
            let (layer, provider) = stock_layer(url);
            registry().with(layer).init();
            return Box::new(move || provider.force_flush().unwrap());
        }
        Who::Fastrace => {
            let resource = std::borrow::Cow::Owned(opentelemetry_sdk::Resource::builder().build());
            let reporter =
                fastrace_opentelemetry::OpenTelemetryReporter::new(sink::exporter(url), resource, Default::default());
            fastrace::set_reporter(reporter, Default::default());
            return Box::new(fastrace::flush);
        }
        Who::OursHandedOver => {
            let (layer, provider) = stock_layer(url);
            let (jido, guard) = builder.with_otel_layer(layer).build().unwrap();
            registry().with(jido).init();
            return Box::new(move || guard.flush().map(|()| provider.force_flush().unwrap()).unwrap());
        }
        Who::Ours(variables) => variables.iter().fold(sending, |builder, (name, value)| builder.with_var(name, *value)),
        Who::OursBesideEmptyLayer => sending,
        Who::OursToNowhere => builder.with_var("OTEL_TRACES_EXPORTER", "none"),
        Who::OursToPhoenix => builder.with_phoenix(url),
        Who::OursToFile => builder.with_var("JIDO_FILE", folder.join("spans").to_str().unwrap()),
        Who::OursWithSpool => sending.with_var("JIDO_SPOOL", folder.to_str().unwrap()),
        Who::OursWithMetrics => sending.with_prometheus(),
    };
    let (jido, guard) = builder.build().unwrap();
    match who {
        Who::OursBesideEmptyLayer => registry().with(Identity::new()).with(jido).init(),
        _ => registry().with(jido).init(),
    }
    Box::new(move || {
        guard.flush().unwrap();
        assert_eq!(guard.stats().shed, 0);
    })
}

impl Case {
    /// How many spans one piece of work counts for, and how many of them should reach the receiver.
    fn spans(self) -> (usize, usize) {
        let made = match self.work {
            Work::Mcp { is_traced } => return (1, 2 * usize::from(is_traced)),
            Work::OwnSpan | Work::OwnEvent => 1,
            Work::Tools | Work::Scores | Work::LateScores => 11,
            Work::Deep | Work::Wide | Work::Apart => self.messages,
            _ => SPANS,
        };
        let is_silent = matches!(
            self.who,
            Who::Nobody
                | Who::EmptyLayer
                | Who::OursBesideEmptyLayer
                | Who::OursToNowhere
                | Who::OursToFile
                | Who::Ours([("JIDO_LOG", _)])
        );
        (made, if is_silent { 0 } else { made })
    }

    /// How much work each thread does in a round, which must fit every contender's queue.
    fn repeats(self) -> usize {
        match self.work {
            Work::OwnSpan | Work::OwnEvent => 20_000,
            _ if matches!(self.who, Who::Nobody | Who::Ours([("JIDO_LOG", "off")])) => 200_000,
            _ => (16_000 / (self.messages + 12)).max(1).div_ceil(self.threads),
        }
    }

    fn scripts(self) -> Vec<Script> {
        let messages = if matches!(self.work, Work::Deep | Work::Wide | Work::Apart) { 4 } else { self.messages };
        let count = (self.repeats() * self.threads).min(16) as u64;
        match self.history {
            History::Real => traffic::scripts(),
            history => (0..count).map(|seed| Script::new(seed, messages, history, self.work)).collect(),
        }
    }
}

/// Prints the digest of what it sends, and then the cost of a round for each line of input.
pub(crate) fn serve(case: Case) {
    let (scripts, totals, folder) = (case.scripts(), Arc::<Totals>::default(), tempfile::tempdir().unwrap());
    let flush = install(case.who, &sink::receive(totals.clone()), folder.path());
    let work = |script| match (case.who, case.work) {
        (_, Work::OwnSpan) => ours::work(case, script),
        (Who::Stock, work) => peers::stock::run(work, script),
        (Who::Fastrace, work) => peers::fastrace::run(work, script),
        _ => ours::work(case, script),
    };
    let (repeats, (made, sent)) = (case.repeats(), case.spans());
    let round = |repeats: usize| {
        let (process, receiver) = (ProcessTime::now(), totals.nanos.load(SeqCst));
        let time = |thread: usize| {
            let start = ThreadTime::now();
            scripts.iter().cycle().skip(thread * repeats % scripts.len()).take(repeats).for_each(work);
            start.elapsed()
        };
        let caller = std::thread::scope(|scope| {
            let others: Vec<_> = (1..case.threads).map(|thread| scope.spawn(move || time(thread))).collect();
            time(0) + others.into_iter().map(|other| other.join().unwrap()).sum::<Duration>()
        });
        flush();
        let all = repeats * case.threads;
        assert_eq!(totals.spans.swap(0, SeqCst), (all * sent) as u64, "spans were lost");
        let each = |time: Duration| time.as_nanos() as f64 / (all * made) as f64;
        let receiver = Duration::from_nanos(totals.nanos.load(SeqCst) - receiver);
        Cost { caller: each(caller), process: each(process.elapsed() - receiver) }
    };
    *totals.digest.lock().unwrap() = Some(Default::default());
    round(repeats);
    let digest = totals.digest.lock().unwrap().take();
    round(repeats);
    println!("{}", serde_json::to_string(&digest).unwrap());
    for _ in std::io::stdin().lines() {
        // The other contenders have had the caches since its last turn.
        round(repeats.div_ceil(3));
        println!("{}", serde_json::to_string(&round(repeats)).unwrap());
    }
}
