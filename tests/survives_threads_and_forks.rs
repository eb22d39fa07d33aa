//! Whole programs that end threads, fork, or have keys in their environment. Each test runs itself again as the program.
#![cfg(feature = "http")]

mod common;

use std::cell::RefCell;
use std::process::Command;

use common::receiver::Receiver;
use tracing::{field::Empty, info_span};
use tracing_jido::{SpanExt, TraceContext};

const IS_PROGRAM: &str = "SURVIVAL_TEST_PROGRAM";

/// In the child this is `main`. The parent gets its receiver, and its stdout and stderr.
fn program(vars: &[(&str, &str)], main: fn()) -> (Receiver, String, String) {
    if std::env::var_os(IS_PROGRAM).is_some() {
        main();
        std::process::exit(0);
    }
    let receiver = Receiver::start();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs([(IS_PROGRAM, "1"), ("PHOENIX_COLLECTOR_ENDPOINT", &receiver.url())])
        .envs(vars.iter().copied())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    (receiver, String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_span_in_a_thread_local_closes_as_its_thread_exits() {
    struct Kept(Vec<tracing::span::EnteredSpan>);
    impl Drop for Kept {
        fn drop(&mut self) {
            self.0.drain(..).rev().for_each(|span| _ = span.record("result", "done").record_value("note", &1));
        }
    }
    thread_local!(static KEPT: RefCell<Kept> = const { RefCell::new(Kept(Vec::new())) });

    let (receiver, _, log) = program(&[], || {
        let guard = tracing_jido::builder().with_timeout(std::time::Duration::from_secs(60)).init().unwrap();
        // Thread-locals are destroyed in the reverse of the order in which they were first used.
        for is_first in [true, false] {
            let thread = std::thread::spawn(move || {
                is_first.then(|| KEPT.with(|_| ()));
                info_span!("jido.composer.agent", error = "this uses the logger's thread-locals");
                let agent = info_span!("jido.composer.agent", name = "kept", result = Empty).entered();
                let call = info_span!("jido.composer.llm", response = (!is_first).then_some("{}")).entered();
                KEPT.with_borrow_mut(|kept| kept.0.extend([agent, call]));
            });
            thread.join().unwrap();
        }
        guard.shutdown().unwrap();
    });
    assert_eq!(receiver.spans().len(), 6);
    assert!(!log.contains("panicked"), "{log}");
    assert_eq!(log.matches("name=kept status=ok").count(), 2, "{log}");
}

#[cfg(unix)]
#[test]
fn forked_children_have_ids_of_their_own_and_say_that_they_cannot_send() {
    let (receiver, printed, log) = program(&[], || {
        // If a child waited for the worker that it does not have, the test would never end.
        let guard = tracing_jido::builder().with_timeout(std::time::Duration::MAX).init().unwrap();
        drop(info_span!("jido.composer.tool"));
        guard.flush().unwrap();
        for _ in 0..2 {
            match fork::fork().unwrap() {
                fork::Fork::Parent(child) => _ = fork::waitpid(child),
                fork::Fork::Child => {
                    let context = info_span!("jido.composer.llm", response = "{}").in_scope(TraceContext::current);
                    println!("\nid {}", context.unwrap().traceparent());
                    assert!(guard.shutdown().unwrap_err().to_string().contains("forked"));
                    std::process::exit(0);
                }
            }
        }
    });
    let ids: Vec<_> = printed.lines().filter(|line| line.starts_with("id ")).collect();
    assert!(ids.len() == 2 && ids[0] != ids[1], "{printed}");
    assert_eq!((log.matches("was forked").count(), log.contains("panicked")), (2, false), "{log}");
    assert_eq!(receiver.spans().len(), 1);
}

#[test]
fn the_value_of_a_secret_variable_is_replaced_wherever_it_turns_up() {
    const VALUE: &str = "plain words of a canary";
    let (receiver, printed, log) =
        program(&[("LAB_API_KEY", &format!("\"{VALUE}\"\n")), ("OTEL_TRACES_EXPORTER", "console,otlp")], || {
            let _guard = tracing_jido::builder().with_timeout(std::time::Duration::from_secs(60)).init().unwrap();
            info_span!("jido.composer.agent", name = VALUE, query = format!("is {VALUE} mine?"), error = VALUE);

            let capture = tracing_jido::testing::Capture::new();
            capture.run(|| drop(info_span!("jido.composer.tool", result = VALUE)));
            println!("without the environment: {}", capture.span("tool").output() == Some(VALUE));
        });
    assert!(receiver.saw("is __REDACTED__ mine?") && !receiver.saw("canary"));
    assert!(log.contains("AGENT __REDACTED__") && !log.contains("canary"), "{log}");
    assert!(printed.contains("without the environment: true"), "{printed}");
}
