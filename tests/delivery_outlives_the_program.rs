//! Whole programs, with a global subscriber and the real environment: however they end, their spans arrive.
//!
//! Each test runs itself again as the program, in a child process.
#![cfg(feature = "http")]

mod common;

use std::fmt;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use common::receiver::{Receiver, Reply};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tracing::field::Empty;
use tracing::info_span;
use tracing_jido::{Builder, Guard};

const IS_PROGRAM: &str = "DELIVERY_TEST_PROGRAM";

/// In the child this is `main`. The parent gets what the child printed, and how it ended.
fn program(receiver: &Receiver, vars: &[(&str, &str)], main: fn()) -> Output {
    if std::env::var_os(IS_PROGRAM).is_some() {
        main();
        std::process::exit(0);
    }
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs([(IS_PROGRAM, "1"), ("PHOENIX_COLLECTOR_ENDPOINT", &receiver.url())])
        .envs(vars.iter().copied())
        // Where an abort may leave a core file.
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap()
}

fn patient() -> Builder {
    tracing_jido::builder().with_timeout(Duration::from_secs(60))
}

fn init() -> Guard {
    patient().init().unwrap()
}

fn agent() -> tracing::span::EnteredSpan {
    info_span!("jido.composer.agent", name = "weather", result = Empty).entered()
}

#[track_caller]
fn assert_one_unfinished(receiver: &Receiver) {
    assert_eq!((receiver.spans().len(), receiver.saw("unfinished")), (1, true));
}

#[test]
fn on_return_from_main() {
    let receiver = Receiver::start();
    let output = program(&receiver, &[], || {
        let _guard = init();
        agent().record("result", "sunny");
    });
    assert!(output.status.success() && receiver.saw("sunny"), "{output:?}");
}

#[test]
fn on_a_panic_in_main() {
    let receiver = Receiver::start();
    let output = program(&receiver, &[], || {
        let _guard = init();
        let _agent = agent();
        panic!("a bug");
    });
    assert_eq!(output.status.code(), Some(101));
    assert_eq!(receiver.spans()[0].status.as_ref().unwrap().code, 2, "the span is an error");
}

#[test]
fn with_shutdown_before_process_exit() {
    let receiver = Receiver::start();
    let output = program(&receiver, &[], || {
        let guard = init();
        let _agent = agent();
        guard.shutdown().unwrap();
        std::process::exit(3);
    });
    assert_eq!(output.status.code(), Some(3));
    assert_one_unfinished(&receiver);
}

#[cfg(unix)]
#[test]
fn with_shutdown_on_a_signal() {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let receiver = Receiver::start();
    let output = program(&receiver, &[], || {
        let guard = init();
        let (handle, mut signals) = (guard.handle(), signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).unwrap());
        std::thread::spawn(move || {
            if let Some(signal) = signals.forever().next() {
                _ = handle.shutdown();
                std::process::exit(128 + signal);
            }
        });
        let _agent = agent();
        signal_hook::low_level::raise(SIGTERM).unwrap();
        std::thread::sleep(Duration::from_secs(60));
    });
    assert_eq!(output.status.code(), Some(128 + SIGTERM));
    assert_one_unfinished(&receiver);
}

#[test]
fn with_shutdown_in_the_hook_of_a_panic_that_aborts() {
    let receiver = Receiver::start();
    let output = program(&receiver, &[], || {
        let guard = init();
        let (handle, report) = (guard.handle(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            _ = handle.shutdown();
        }));
        // Cargo builds tests to unwind. This is what `panic = "abort"` does: the hook, and no destructor.
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            hook(panic);
            std::process::abort();
        }));
        let _agent = agent();
        panic!("a bug");
    });
    assert!(!matches!(output.status.code(), Some(0 | 101)), "{output:?}");
    assert_one_unfinished(&receiver);
}

#[test]
fn or_their_loss_is_printed_even_without_a_logger() {
    use tracing_subscriber::prelude::*;
    let receiver = Receiver::with(|_| Reply::Status(401));
    let output = program(&receiver, &[], || {
        let (jido, _guard) = patient().build().unwrap();
        tracing_subscriber::registry().with(jido).init();
        drop(agent());
    });
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.lines().count() == 1 && said.contains("401") && said.contains("lost"), "{said}");
}

#[test]
fn without_another_vendors_key_from_the_environment() {
    let receiver = Receiver::start();
    let vars = [
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor=canary"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "authorization=canary"),
    ];
    program(&receiver, &vars, || {
        let _guard = init();
        drop(agent());
    });
    assert!(!format!("{:?}", receiver.requests()[0].headers).contains("canary"));
}

#[test]
fn without_feedback_from_an_exporter_that_logs() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    #[derive(Debug)]
    struct Chatty;
    impl SpanExporter for Chatty {
        async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
            CALLS.fetch_add(1, Relaxed);
            let _traced = info_span!("jido.composer.tool", name = "export").entered();
            tracing::error!("exporting");
            Ok(())
        }
    }
    let receiver = Receiver::start();
    let output =
        program(&receiver, &[("RUST_LOG", "trace"), ("JIDO_LOG", "trace"), ("JIDO_DEBUG_EVENTS", "all")], || {
            let guard = patient().with_exporter(Chatty).init().unwrap();
            drop(agent());
            // Each flush would carry one more turn of a loop.
            (0..5).for_each(|_| guard.flush().unwrap());
            assert_eq!((CALLS.load(Relaxed), guard.stats().exported), (1, 1));
        });
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("exporting"), "{output:?}");
    assert_eq!((receiver.attempts(), receiver.spans().len()), (1, 1));
}

#[test]
fn whatever_a_debug_impl_does_on_eight_threads() {
    struct Unruly(usize);
    impl fmt::Debug for Unruly {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            match self.0 % 4 {
                0 => tracing::warn!("formatting"),
                1 => drop(info_span!("jido.composer.tool", name = "inner").entered()),
                // Unlike `panic!`, this prints nothing.
                2 => std::panic::resume_unwind(Box::new(())),
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
            f.write_str("value")
        }
    }
    let receiver = Receiver::start();
    let output = program(&receiver, &[], || {
        let guard = init();
        let shared = info_span!("jido.composer.agent", result = Empty);
        let work = || {
            for turn in 0..40 {
                let tool = info_span!(parent: &shared, "jido.composer.tool", arguments = ?Unruly(turn), result = Empty);
                tool.entered().record("result", tracing::field::debug(Unruly(turn)));
                shared.record("result", tracing::field::debug(Unruly(turn)));
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
        drop(shared);
        guard.shutdown().unwrap();
    });
    assert!(output.status.success(), "{output:?}");
    let count = |name| receiver.spans().iter().filter(|span| span.name == name).count();
    assert_eq!([count("agent"), count("tool"), count("inner")], [1, 8 * 40, 8 * 10 * 3]);
}

#[test]
fn the_console_draws_them_as_plain_text() {
    let output = program(&Receiver::start(), &[("OTEL_TRACES_EXPORTER", "console,otlp")], || {
        let _guard = init();
        let agent = agent();
        info_span!("jido.composer.llm", model = "m", input = "Rain?", output = "a\nb\x1b[2J", tokens.total = 9);
        info_span!("jido.composer.tool.forecast", error = "down");
        info_span!("jido.composer.tool.alerts").record("result", "undeclared");
        agent.record("result", "Yes");
    });
    let drawn = String::from_utf8(output.stderr).unwrap();
    let without_time = |row: &str| {
        let cells: Vec<_> = row.split("  ").collect();
        [&cells[..1], &cells[2..]].concat().join(" | ")
    };
    let expected = [
        "AGENT weather | 9 tokens | ok → Yes",
        r"├─ LLM m | 9 tokens | ok | Rain? → a\nb\u{1b}[2J",
        "├─ TOOL forecast | error: down",
        "└─ TOOL alerts | no result (to record one later, declare its field as `Empty`)",
    ];
    let rows = drawn.lines().filter(|line| !line.contains(" jido: "));
    assert_eq!(rows.map(without_time).collect::<Vec<_>>(), expected);
}
