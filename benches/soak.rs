//! Delivery under load and faults: `cargo bench --bench soak [-- SCENARIO [SECONDS]]`.
//!
//! It prints what it measured, and fails if a promise was missed. Memory is read from Linux's `/proc`.

#[allow(dead_code, unreachable_pub, reason = "shared with the tests")]
#[path = "../tests/common/receiver.rs"]
mod receiver;

use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use receiver::{Receiver, Reply};
use tracing::info_span;
use tracing_jido::{Builder, Guard, Stats};
use tracing_subscriber::prelude::*;

/// Takes its length, and returns whether every promise was kept.
type Scenario = fn(Duration) -> bool;

/// With the default seconds of those that have a length.
const SCENARIOS: [(&str, Scenario, u64); 4] =
    [("burst", burst, 0), ("outage", outage, 20), ("hung", hung, 0), ("faults", faults, 300)];

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|arg| arg == "--bench") {
        return ExitCode::SUCCESS;
    }
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let scenario = SCENARIOS.iter().find(|(name, ..)| args.first().is_some_and(|asked| asked == name));
    let kept = match (scenario, args.get(1).map(|seconds| seconds.parse()).transpose()) {
        (Some((name, run, default)), Ok(seconds)) => {
            println!("{name}");
            run(Duration::from_secs(seconds.unwrap_or(*default)))
        }
        // A process each, as peak memory and the global subscriber belong to the process.
        _ if args.is_empty() => {
            let run = |name| Command::new(std::env::current_exe().unwrap()).args([name, "--bench"]).status().unwrap();
            SCENARIOS.map(|(name, ..)| run(name)).iter().all(|status| status.success())
        }
        _ => {
            eprintln!("usage: cargo bench --bench soak [-- burst | outage [SECONDS] | hung | faults [SECONDS]]");
            false
        }
    };
    if kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn burst(_: Duration) -> bool {
    const SPANS: u64 = 100_000;
    let (sink, start) = (Sink::start(), Instant::now());
    let guard = install(sink.builder());
    (0..SPANS).for_each(|number| tool(number, "ok"));
    let (made, flushed) = (start.elapsed(), guard.flush());
    println!(
        "  made in {made:.0?}, delivered after {:.0?}, peak {:.0} MiB resident",
        start.elapsed(),
        mebibytes("VmHWM")
    );
    check(flushed.is_ok(), format!("flush: {flushed:?}")) & sink.got_each_once(SPANS)
}

fn outage(length: Duration) -> bool {
    const SPANS: u32 = 1000;
    let sink = Sink::start();
    let guard = install(sink.builder());
    sink.receiver.down();
    for number in 0..SPANS {
        tool(number.into(), "ok");
        sleep(length / SPANS);
    }
    sink.receiver.up();
    // No flush, which would hurry the retry.
    let start = Instant::now();
    while guard.stats().queued > 0 && start.elapsed() < Duration::from_secs(30) {
        sleep(Duration::from_millis(10));
    }
    println!("  down for {length:?}, caught up {:.1?} later", start.elapsed());
    sink.got_each_once(SPANS.into()) & check(guard.shutdown().is_ok(), "shutdown reports no loss".into())
}

fn hung(_: Duration) -> bool {
    let sink = Sink::start();
    sink.receiver.always(Reply::Stall);
    let guard = install(sink.builder());
    let content = "x".repeat(1_000_000);
    (0..2000).for_each(|number| tool(number, &content));
    let (held, start) = (guard.stats(), Instant::now());
    let failed = guard.shutdown().is_err();
    let (took, peak, lost) = (start.elapsed(), mebibytes("VmHWM"), guard.stats().dropped);
    check(
        peak < 256.0,
        format!("peak {peak:.0} MiB resident, with {} spans in {} MiB queued", held.queued, held.queued_bytes >> 20),
    ) & check(took <= Duration::from_secs(5), format!("shutdown took {took:.2?}"))
        & check(failed && lost == 2000, format!("shutdown reports {lost} of 2000 lost"))
}

fn faults(length: Duration) -> bool {
    /// Small, so that it is reached early and often, and memory after that has no reason to grow.
    const MEMORY_LIMIT: usize = 16 << 20;
    let sink = Sink::start();
    let guard = install(sink.builder().with_memory_limit(MEMORY_LIMIT).with_var("OTEL_EXPORTER_OTLP_TIMEOUT", "2000"));
    let (made, is_faulty, is_over) = (AtomicU64::new(0), AtomicBool::new(false), AtomicBool::new(false));
    let [healthy, faulty] = [(); 2].map(|()| Latencies::new());
    let (mut peaks, mut added_up) = ([0.0_f64; 3], true);
    thread::scope(|scope| {
        let work = || {
            let content = "x".repeat(4000);
            while !is_over.load(Relaxed) {
                let (first, start) = (made.fetch_add(3, Relaxed), Instant::now());
                info_span!("jido.composer.agent", name = first, result = "done").in_scope(|| {
                    (1..3).for_each(|child| tool(first + child, &content[..fastrand::usize(..content.len())]));
                });
                if is_faulty.load(Relaxed) { &faulty } else { &healthy }.add(start.elapsed());
                sleep(Duration::from_millis(4));
            }
        };
        for _ in 0..8 {
            scope.spawn(work);
        }
        sleep(length / 5);
        is_faulty.store(true, Relaxed);
        for peak in &mut peaks {
            let start = Instant::now();
            while start.elapsed() < length / 3 {
                sink.misbehave_for(Duration::from_millis(fastrand::u64(100..1000)));
                *peak = peak.max(mebibytes("VmRSS"));
                added_up &= adds_up(&guard.stats());
            }
        }
        is_over.store(true, Relaxed);
    });
    let end = Instant::now() + Duration::from_secs(30);
    while guard.stats().queued > 0 && Instant::now() < end {
        _ = guard.flush();
    }
    _ = guard.shutdown();

    let (stats, made, rejected) = (guard.stats(), made.into_inner(), sink.tally.lock().unwrap().rejected);
    let is_exact = stats.seen == made
        && stats.dropped == stats.dropped_queue_full + rejected
        && stats.dropped_rejected == rejected;
    let (healthy, faulty) = (healthy.tail(), faulty.tail());
    check(
        added_up && adds_up(&stats) && is_exact,
        format!(
            "{made} spans: {} exported ({} shed, {} cut), {} dropped at the memory bound, {} rejected (the receiver says {rejected}), {} lost otherwise",
            stats.exported,
            stats.shed,
            stats.cut,
            stats.dropped_queue_full,
            stats.dropped_rejected,
            stats.dropped_failed + stats.dropped_shutdown
        ),
    ) & sink.got_each_once(stats.exported)
        & check(
            peaks[2] <= peaks[0].max(peaks[1]) + (MEMORY_LIMIT >> 20) as f64,
            format!("peak MiB resident in each third: {peaks:.0?}"),
        )
        & check(
            faulty <= 2 * healthy,
            format!("99.9th percentile of a run of 3 spans: {healthy:?} healthy, {faulty:?} under faults"),
        )
}

fn install(builder: Builder) -> Guard {
    let (jido, guard) = builder.build().unwrap();
    tracing_subscriber::registry().with(jido).init();
    guard
}

/// Spans are named by number, which the receiver ticks off.
fn tool(number: u64, output: &str) {
    info_span!("jido.composer.tool", name = number, result = output);
}

fn check(is_kept: bool, figure: String) -> bool {
    println!("  {} {figure}", if is_kept { "ok  " } else { "MISS" });
    is_kept
}

fn adds_up(stats: &Stats) -> bool {
    stats.seen == stats.open + stats.queued + stats.exported + stats.filtered + stats.dropped
}

fn mebibytes(figure: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is measured on Linux only");
    let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// A receiver that counts spans in a bit each, so that it adds little to the memory measured.
struct Sink {
    receiver: Receiver,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    fault: Option<Reply>,
    arrived: Vec<u64>,
    repeats: u64,
    rejected: u64,
}

impl Sink {
    fn start() -> Sink {
        let tally = Arc::<Mutex<Tally>>::default();
        let shared = tally.clone();
        let receiver = Receiver::with(move |request| {
            let mut tally = shared.lock().unwrap();
            let (reply, rejected) = match tally.fault.unwrap_or(Reply::Take) {
                Reply::Status(413) if request.body.len() < 100_000 => (Reply::Take, 0),
                reply @ Reply::Take => (reply, 0),
                reply @ Reply::Partial(rejected) => (reply, rejected),
                refusal => return refusal,
            };
            let spans = request.spans();
            tally.rejected += rejected.min(spans.len()) as u64;
            for span in spans.iter().skip(rejected) {
                let number: usize = span.name.parse().unwrap();
                let (word, bit) = (number / 64, 1 << (number % 64));
                if tally.arrived.len() <= word {
                    tally.arrived.resize(word + 1, 0);
                }
                tally.repeats += u64::from(tally.arrived[word] & bit != 0);
                tally.arrived[word] |= bit;
            }
            reply
        });
        Sink { receiver: receiver.forgetful(), tally }
    }

    fn builder(&self) -> Builder {
        tracing_jido::builder().without_env().with_phoenix(self.receiver.url())
    }

    /// One random fault, or as likely none.
    fn misbehave_for(&self, time: Duration) {
        let faults =
            [Reply::Status(503), Reply::Status(413), Reply::Throttle(1), Reply::Partial(1), Reply::Stall, Reply::Reset];
        let choice = fastrand::usize(..2 * (faults.len() + 1));
        if choice == faults.len() {
            self.receiver.down();
            sleep(time);
            return self.receiver.up();
        }
        self.tally.lock().unwrap().fault = faults.get(choice).copied();
        sleep(time);
        self.tally.lock().unwrap().fault = None;
    }

    fn got_each_once(&self, expected: u64) -> bool {
        let Tally { arrived, repeats, .. } = &*self.tally.lock().unwrap();
        let arrived: u64 = arrived.iter().map(|word| u64::from(word.count_ones())).sum();
        check(arrived == expected && *repeats == 0, format!("{arrived} of {expected} arrived, {repeats} of them twice"))
    }
}

/// How many runs took each number of microseconds.
struct Latencies(Vec<AtomicU64>);

impl Latencies {
    fn new() -> Latencies {
        Latencies((0..50_000).map(|_| AtomicU64::new(0)).collect())
    }

    fn add(&self, time: Duration) {
        self.0[(time.as_micros() as usize).min(self.0.len() - 1)].fetch_add(1, Relaxed);
    }

    /// The 99.9th percentile.
    fn tail(&self) -> Duration {
        let counts = self.0.iter().map(|count| count.load(Relaxed));
        let (allowed, mut slower) = (counts.clone().sum::<u64>() / 1000, 0);
        let micros = counts.into_iter().rposition(|count| {
            slower += count;
            slower > allowed
        });
        Duration::from_micros(micros.unwrap_or(0) as u64 + 1)
    }
}
