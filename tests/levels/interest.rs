//! Levels and interest.

use std::time::Duration;

use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{debug_span, info_span, trace_span};
use tracing_jido::testing::Capture;
use tracing_jido::{Hide, Settings, Slow, TraceContext};

use crate::common::{builder, run};

/// Nothing is slow unless a test says so, however busy the machine.
pub(crate) const PATIENT: (&str, &str) = ("JIDO_SLOW_MS", "1000000");

fn runs() {
    info_span!("jido.composer.agent", name = "dull", result = "r").in_scope(|| {
        info_span!("jido.agent_server.signal", signal_type = "tick");
        debug_span!("jido.composer.tool.debug");
        trace_span!("jido.composer.tool.trace");
    });
    info_span!("jido.composer.agent", name = "odd", result = "r").in_scope(|| {
        info_span!("jido.composer.tool.fine", result = "r");
        info_span!("jido.agent_server.signal", signal_type = "order", directive_count = 2);
    });
    info_span!("jido.composer.agent", name = "broken", result = "r").in_scope(|| {
        info_span!("jido.composer.tool.fine", result = "r");
        info_span!("jido.agent.cmd", action = "pay", error = "declined");
    });
}

#[test]
fn each_level_exports_its_row() {
    let broken = "AGENT broken ok\n├─ TOOL fine ok\n└─ CHAIN cmd pay error\n";
    let (odd, odd_in_full) =
        ("AGENT odd ok\n└─ TOOL fine ok\n", "AGENT odd ok\n├─ TOOL fine ok\n└─ CHAIN signal order\n");
    for (level, expected) in [
        ("off", String::new()),
        ("error", broken.to_owned()),
        ("warn", format!("{odd}{broken}")),
        ("info", format!("AGENT dull ok\n{odd}{broken}")),
        ("debug", format!("AGENT dull ok\n{odd_in_full}{broken}")),
        ("trace", format!("AGENT dull ok\n├─ CHAIN signal tick\n├─ TOOL debug\n└─ TOOL trace\n{odd_in_full}{broken}")),
    ] {
        let capture = run(&[("JIDO_LOG", level), PATIENT], runs);
        assert_eq!(capture.tree(), expected, "{level}");
        let stats = capture.handle().stats();
        assert_eq!((stats.seen, stats.queued_bytes), (stats.exported + stats.filtered, 0));
    }
}

#[test]
fn each_reason_makes_an_internal_span_interesting() {
    let capture =
        run(&[("JIDO_LOG", "debug"), ("JIDO_SLOW_MS", "1000000, tool=0"), ("JIDO_INTERESTING", "vip, Refund")], || {
            info_span!("jido.agent_server.signal", signal_type = "dull", directive_count = 0);
            info_span!("jido.agent_server.signal", signal_type = "jido.strategy.init");
            info_span!("jido.agent_server.directive", directive_type = "Emit");
            info_span!("jido.agent_server.signal", signal_type = "vip");
            info_span!("jido.agent_server.directive", directive_type = "Spawn");
            info_span!("jido.agent.strategy.tick", strategy = "react", result = Empty);
            debug_span!("jido.composer.agent", name = "refund");
            debug_span!("jido.composer.guardrail").in_scope(|| std::thread::sleep(Duration::from_millis(1)));
        });
    assert_eq!(
        capture.tree(),
        "CHAIN signal vip\nCHAIN directive Spawn\nCHAIN strategy tick react unfinished\nAGENT refund\nGUARDRAIL guardrail\n"
    );
    let by_default = run(&[("JIDO_LOG", "debug"), PATIENT], || {
        drop(info_span!("jido.agent_server.signal", signal_type = "jido.strategy.init"))
    });
    assert_eq!(by_default.spans().len(), 1);
}

#[test]
fn a_dull_internal_span_is_exported_for_its_descendants() {
    let capture = run(&[PATIENT], || {
        let _signal = info_span!("jido.agent_server.signal", signal_type = "ask", agent_id = "a1").entered();
        info_span!("jido.agent.cmd");
        let _directive = info_span!("jido.agent_server.directive", directive_type = "Emit").entered();
        info_span!("jido.composer.agent");
    });
    assert_eq!(capture.tree(), "CHAIN signal ask\n└─ CHAIN directive Emit\n   └─ AGENT agent\n");
    assert_eq!(
        capture.span("signal ask").json("metadata"),
        Some(serde_json::json!({"signal_type": "ask", "agent_id": "a1"}))
    );
}

#[test]
fn children_of_a_span_that_is_off_hang_under_its_parent() {
    let capture = run(&[("RUST_LOG", "warn,hyper=debug,jido.composer.iteration=off")], || {
        let _agent = info_span!("jido.composer.agent").entered();
        info_span!("jido.composer.iteration").in_scope(|| drop(info_span!("jido.composer.tool")));
    });
    assert_eq!(capture.tree(), "AGENT agent\n└─ TOOL tool\n");
}

#[test]
fn a_child_that_outlives_its_root_still_decides_the_run() {
    for (error, expected) in [(None, ""), (Some("late"), "AGENT agent ok\n├─ TOOL early\n└─ TOOL late error\n")]
    {
        let capture = run(&[("JIDO_LOG", "warn"), PATIENT], || {
            let late = info_span!("jido.composer.agent", result = "r").in_scope(|| {
                info_span!("jido.composer.tool.early");
                info_span!("jido.composer.tool.late", error = Empty)
            });
            late.record("error", error);
        });
        assert_eq!(capture.tree(), expected);
    }
}

#[test]
fn an_error_body_keeps_its_run() {
    let capture = run(&[("JIDO_LOG", "error")], || {
        for response in [r#"{"choices":[]}"#, r#"{"error":{"message":"overloaded"}}"#] {
            info_span!("jido.composer.agent").in_scope(|| drop(info_span!("jido.composer.llm", response)));
        }
    });
    assert_eq!(capture.tree(), "AGENT agent\n└─ LLM llm_call error\n");
}

#[test]
fn the_keep_ratio_chooses_whole_runs_by_trace_id() {
    let kept = || {
        let capture = run(&[("JIDO_LOG", "warn"), ("JIDO_KEEP_RATIO", "0.25"), PATIENT], || {
            let mut random = fastrand::Rng::with_seed(1);
            for _ in 0..400 {
                let traceparent = format!("00-{:032x}-00f067aa0ba902b7-01", random.u128(..));
                info_span!("jido.composer.agent", traceparent).in_scope(|| drop(info_span!("jido.composer.tool")));
            }
        });
        capture.spans().iter().map(|span| span.span_context.trace_id()).collect::<Vec<_>>()
    };
    let ids = kept();
    assert!((150..250).contains(&ids.len()), "{}", ids.len());
    assert!(ids.chunks(2).all(|run| run[0] == run[1]) && ids == kept());
}

#[test]
fn handing_out_an_id_keeps_the_span_and_its_run() {
    let capture = run(&[("JIDO_LOG", "error")], || {
        let _agent = info_span!("jido.composer.agent").entered();
        info_span!("jido.composer.tool");
        info_span!("jido.agent.cmd").in_scope(TraceContext::current);
    });
    assert_eq!(capture.tree(), "AGENT agent\n├─ TOOL tool\n└─ CHAIN cmd\n");
}

#[test]
fn a_run_too_large_to_hold_is_exported_within_the_bound() {
    let limit = 1 << 20;
    let capture = Capture::with(builder(&[("JIDO_LOG", "warn"), PATIENT]).with_memory_limit(limit)).unwrap();
    let handle = capture.handle();
    capture.run(|| {
        let _endless = info_span!("jido.composer.agent").entered();
        info_span!("jido.composer.tool", result = "x".repeat(1000));
        assert_eq!((handle.stats().queued, handle.stats().queued_bytes > 1000), (1, true));
        for _ in 0..50 {
            (0..200).for_each(|_| drop(info_span!("jido.composer.tool", result = "x".repeat(1000))));
            assert!(handle.stats().queued_bytes <= limit as u64);
            handle.flush().unwrap();
        }
        assert_eq!((handle.stats().exported, handle.stats().queued_bytes), (10_001, 0));
    });
}

#[test]
fn a_level_that_changes_in_mid_run_leaves_no_orphan() {
    let capture = Capture::with(builder(&[PATIENT])).unwrap();
    let set = |level| capture.handle().update(Settings::new().level(level)).unwrap();
    capture.run(|| {
        let _agent = info_span!("jido.composer.agent").entered();
        set(LevelFilter::OFF);
        let _iteration = info_span!("jido.composer.iteration").entered();
        set(LevelFilter::TRACE);
        trace_span!("jido.composer.tool");
        set(LevelFilter::ERROR);
    });
    assert_eq!(capture.tree(), "AGENT agent\n└─ TOOL tool\n");
}

#[test]
fn an_instance_has_settings_of_its_own_which_change_while_running() {
    let setup = builder(&[("JIDO_LOG", "warn"), PATIENT])
        .with_instance("loud", Settings::new().level(LevelFilter::TRACE).hide(Hide::Inputs, true))
        .with_instance("hasty", Settings::new().slow(Slow::Agent, Duration::ZERO));
    let capture = Capture::with(setup).unwrap();
    let work = || {
        for name in ["loud", "hasty", "other"] {
            let _agent = info_span!("jido.composer.agent", name, query = "q", jido_instance = name).entered();
            debug_span!("jido.composer.tool");
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    capture.run(work);
    assert_eq!(capture.tree(), "AGENT loud\n└─ TOOL tool\nAGENT hasty\n");
    assert_eq!([capture.span("loud").input(), capture.span("hasty").input()], ["__REDACTED__", "q"].map(Some));

    capture.handle().update_instance("loud", Settings::new().level(LevelFilter::OFF)).unwrap();
    capture.handle().update(Settings::new().level(LevelFilter::INFO).redact_sensitive(true)).unwrap();
    capture.run(work);
    assert_eq!(capture.tree(), "AGENT loud\n└─ TOOL tool\nAGENT hasty\nAGENT hasty\nAGENT other\n");
    assert_eq!(capture.span("other").input(), Some("__REDACTED__"));
}

#[test]
fn hiding_applies_at_once_to_spans_that_are_open() {
    let capture = Capture::new();
    capture.run(|| {
        let _open = info_span!("jido.composer.agent", query = "q");
        capture.handle().update(Settings::new().hide(Hide::Inputs, true)).unwrap();
    });
    assert_eq!(capture.span("agent").input(), Some("__REDACTED__"));
}

#[test]
fn a_span_that_is_off_still_passes_its_instance_down() {
    let setup = builder(&[("JIDO_LOG", "jido.agent_server=off")])
        .with_instance("quiet", Settings::new().level(LevelFilter::OFF))
        .with_instance("private", Settings::new().redact_sensitive(true));
    let capture = Capture::with(setup).unwrap();
    capture.run(|| {
        for jido_instance in ["quiet", "private"] {
            let _signal = info_span!("jido.agent_server.signal", jido_instance).entered();
            let _directive = info_span!("jido.agent_server.directive").entered();
            let _agent = info_span!("jido.composer.agent", name = jido_instance, query = "q").entered();
            info_span!("jido.composer.tool", arguments = "a");
        }
    });
    assert_eq!(capture.tree(), "AGENT private\n└─ TOOL tool\n");
    assert_eq!([capture.span("private").input(), capture.span("tool").input()], [Some("__REDACTED__"); 2]);
}

#[test]
fn many_open_dull_runs_do_not_cost_a_failure_its_content() {
    let capture = Capture::with(builder(&[("JIDO_LOG", "error")]).with_memory_limit(1 << 20)).unwrap();
    let text = "x".repeat(10_000);
    capture.run(|| {
        let open: Vec<_> = (0..40).map(|_| info_span!("jido.composer.agent")).collect();
        for agent in &open {
            (0..4).for_each(|_| drop(info_span!(parent: agent, "jido.composer.tool", result = text)));
            capture.handle().flush().unwrap();
        }
        info_span!("jido.composer.tool.failed", arguments = text, error = "boom");
    });
    assert_eq!(capture.span("failed").input().map(str::len), Some(text.len()));
}

#[test]
fn a_directive_fits_a_name_with_capitals() {
    let capture = run(&[("JIDO_LOG", "jido.composer.tool.getWeather=off")], || {
        info_span!("jido.composer.tool.getWeather");
    });
    assert_eq!(capture.tree(), "");
}
