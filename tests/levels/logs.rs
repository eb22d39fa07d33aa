//! Log lines.

use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::{info, info_span, warn};

use crate::common::receiver::Receiver;
use crate::common::{Logs, builder, exported, logged};
use crate::interest::PATIENT;

const NOWHERE: (&str, &str) = ("OTEL_TRACES_EXPORTER", "none");

/// Our lines, up to their durations.
fn starts(logs: &Logs) -> Vec<String> {
    logs.with(" jido: ")
        .iter()
        .map(|line| line.split(" duration=").next().unwrap().trim().replace(" jido:", ""))
        .collect()
}

#[test]
fn each_level_adds_its_lines_to_those_above() {
    let rows = [
        ("error", "ERROR [agent] name=broken status=error"),
        ("warn", "WARN [tool] name=inner status=error"),
        ("warn", "WARN [llm] model=slow status=ok"),
        ("info", "INFO [agent] name=fine status=ok"),
        ("debug", "DEBUG [signal] type=order.placed directives=2 Emit=1 Schedule=1"),
        ("trace", "TRACE [directive] type=Emit"),
    ];
    for (level, count) in [("off", 0), ("error", 1), ("warn", 3), ("info", 4), ("debug", 5), ("trace", 6)] {
        let logs = logged(builder(&[("JIDO_LOG", level), ("JIDO_SLOW_MS", "1000000,llm=0"), NOWHERE]), || {
            info_span!("jido.composer.agent", name = "broken", error = "boom");
            info_span!("jido.composer.agent", name = "fine", result = "r").in_scope(|| {
                info_span!("jido.composer.tool.inner", error = "boom");
                info_span!("jido.composer.llm", model = "slow", finish_reason = "stop")
                    .in_scope(|| std::thread::sleep(std::time::Duration::from_millis(1)));
            });
            info_span!("jido.agent_server.signal", signal_type = "order.placed", directive_count = 2, directive_types = ?["Schedule", "Emit"]);
            info_span!("jido.agent_server.directive", directive_type = "Emit");
        });
        assert_eq!(starts(&logs), rows[..count].iter().map(|(_, line)| *line).collect::<Vec<_>>(), "{level}");
    }
}

#[test]
fn an_agents_line_has_its_ids_tokens_and_link_and_no_payload_or_span() {
    let (phoenix, exporter) = (Receiver::start(), InMemorySpanExporter::default());
    let mut spans = Vec::new();
    let logs = logged(builder(&[PATIENT]).with_phoenix(phoenix.url()).with_exporter(exporter.clone()), || {
        let _request = info_span!("request").entered();
        info_span!("jido.composer.agent", name = "a", agent_id = "a-1", query = "canary", result = "canary").in_scope(
            || {
                info_span!("jido.composer.llm", response = r#"{"choices":[],"usage":{"total_tokens":12}}"#);
            },
        );
        while spans.len() < 2 {
            spans = exported(&exporter);
        }
    });
    let (trace, span) = (spans[0].span_context.trace_id(), spans[0].span_context.span_id());
    let text = logs.text();
    assert!(text.starts_with(" INFO jido: [agent] name=a status=ok duration="), "{text}");
    let end = format!(
        "s tokens=12 trace={}/redirects/traces/{trace} jido_trace_id={trace} jido_span_id={span} agent_id=\"a-1\"\n",
        phoenix.url()
    );
    assert!(text.ends_with(&end), "{text}");
}

#[test]
fn runtime_events_are_logged_inside_a_span_or_not() {
    let logs = logged(builder(&[("JIDO_LOG", "debug"), PATIENT, NOWHERE]), || {
        warn!(name: "jido.agent_server.queue.overflow", queue_size = 100, signal_type = "tick");
        info_span!("jido.agent.cmd")
            .in_scope(|| info!(name: "jido.agent.lifecycle", agent_id = "a", from = "idle", to = "running"));
    });
    assert_eq!(
        starts(&logs),
        [
            "ERROR [queue] overflow queue_size=100 signal_type=tick",
            "DEBUG [lifecycle] from=idle to=running agent_id=\"a\""
        ]
    );
}

#[test]
fn names_and_errors_stay_on_their_line() {
    let nasty = "a\nERROR forged\x1b[2J\u{202e}";
    let logs = logged(builder(&[NOWHERE]), || {
        drop(info_span!("jido.composer.agent", name = nasty, agent_id = nasty, error = nasty))
    });
    let text = logs.text();
    assert_eq!((text.lines().count(), text.contains(['\x1b', '\u{202e}'])), (1, false), "{text}");
    assert!(text.contains(r#"name="a\nERROR forged\u{1b}[2J\u{202e}""#), "{text}");
}

#[test]
fn an_error_is_hidden_in_the_log_as_in_the_span() {
    let logs = logged(builder(&[("OPENINFERENCE_HIDE_INPUTS", "true"), NOWHERE]), || {
        drop(info_span!("jido.composer.agent", error = "canary"))
    });
    assert!(logs.text().contains("error=__REDACTED__") && !logs.text().contains("canary"));
}

#[test]
fn with_no_destination_one_line_says_how_to_set_one_and_no_payload_is_formatted() {
    struct Untouchable;
    impl std::fmt::Debug for Untouchable {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            std::process::abort()
        }
    }
    let work = || {
        (0..2).for_each(|_| {
            drop(info_span!("jido.composer.agent", query = ?Untouchable, extra = ?Untouchable, result = ?Untouchable))
        })
    };
    let logs = logged(builder(&[]), work);
    assert_eq!((logs.with("PHOENIX_COLLECTOR_ENDPOINT").len(), logs.with("[agent] status=ok").len()), (1, 2));
    for quiet in [("JIDO_LOG", "off"), ("OTEL_SDK_DISABLED", "TRUE")] {
        assert_eq!(logged(builder(&[quiet]), work).text(), "");
    }
}

#[test]
fn a_librarys_run_that_records_no_outcome_is_told_of_by_its_last_step() {
    let logs = logged(builder(&[NOWHERE, ("JIDO_LOG", "warn"), PATIENT]), || {
        for (name, error) in [("refused", Some("429")), ("silent", None)] {
            let _agent = info_span!(
                "a",
                gen_ai.operation.name = "invoke_agent",
                gen_ai.agent.name = name,
                gen_ai.usage.input_tokens = tracing::field::Empty
            )
            .entered();
            info_span!(
                "chat",
                gen_ai.operation.name = "chat",
                error,
                gen_ai.usage.input_tokens = tracing::field::Empty
            );
        }
    });
    let agents = Vec::from_iter(starts(&logs).into_iter().filter(|line| line.contains("[agent]")));
    assert_eq!(agents, ["ERROR [agent] name=refused status=unfinished", "WARN [agent] name=silent status=unfinished"]);
}
