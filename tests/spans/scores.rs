//! Scores, as a destination other than Phoenix gets them.

use opentelemetry_sdk::trace::InMemorySpanExporter;
use tracing::field::Empty;
use tracing::{info, info_span};
use tracing_jido::TraceContext;
use tracing_jido::testing::{Capture, CapturedSpan};

use crate::common::{self, only, run};

const SAVED: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn agent(work: impl FnOnce()) {
    info_span!("jido.composer.agent", name = "a", session_id = "s", result = "done").in_scope(work)
}

/// The attributes under `prefix`, as `key=value`.
fn under(span: &CapturedSpan, prefix: &str) -> Vec<String> {
    let pairs = span.attributes.iter();
    pairs.filter_map(|pair| Some(format!("{}={}", pair.key.as_str().strip_prefix(prefix)?, pair.value))).collect()
}

#[test]
fn a_score_in_a_run_is_an_annotation_of_the_nearest_span() {
    let span = only(&[], || {
        agent(|| {
            let _own = info_span!("the application's").entered();
            info!(name: "jido.score", name = "grounded", score = 0.7f32, label = "yes", explanation = "cites it",
                annotator = " LLM ", id = 7, judge = "gpt-4o");
        })
    });
    assert_eq!(
        under(&span, "annotations.0.annotation."),
        [
            "name=grounded",
            "score=0.7",
            "label=yes",
            "explanation=cites it",
            "annotator_kind=LLM",
            "identifier=7",
            r#"metadata={"judge":"gpt-4o"}"#
        ]
    );
    assert!(span.events.is_empty());
}

#[test]
fn a_value_is_a_number_or_a_bool_as_people_write_them() {
    let capture = run(&[], || {
        agent(|| {
            info!(name: "jido.score", name = "a", score = true);
            info!(name: "jido.score", name = "b", score = " 0.5");
            info!(name: "jido.score", name = "c", score = ?Some(-2));
            info!(name: "jido.score", name = "d", score = "False", scope = "Trace");
            tracing::debug!(name: "jido.score", name = "e", label = %"good", score = None::<f64>, scope = "session");
        })
    });
    assert_eq!(capture.tree(), "AGENT a ok [a=1] [b=0.5] [c=-2] [trace d=0] [session e=good]\n");
}

#[test]
fn a_later_score_replaces_one_with_its_name_and_id() {
    let capture = run(&[], || {
        agent(|| {
            for (id, score) in [(None, 1), (Some("ann"), 2), (None, 3), (Some("bob"), 4), (Some("ann"), 5)] {
                info!(name: "jido.score", name = "stars", score, id);
            }
        })
    });
    assert_eq!(capture.tree(), "AGENT a ok [stars=3] [stars=5] [stars=4]\n");
    let stats = capture.handle().stats();
    assert_eq!((stats.seen, stats.exported, stats.filtered), (6, 4, 2));
}

#[test]
fn a_late_score_is_a_trace_of_its_own_that_links_to_its_span() {
    let saved = TraceContext::from_headers([("traceparent", SAVED)]).unwrap();
    let by_field = || info!(name: "jido.score", name = "thumbs", label = "down", traceparent = SAVED);
    let by_context = || saved.span().in_scope(|| info!(name: "jido.score", name = "thumbs", label = "down"));
    for work in [&by_field as &dyn Fn(), &by_context, &|| agent(by_field), &|| agent(by_context)] {
        let span = run(&[], work).span("thumbs");
        assert_eq!((span.kind(), span.text("annotations.0.annotation.label")), ("EVALUATOR", Some("down")));
        assert_eq!(Vec::from_iter(span.links.iter().map(|link| link.span_context.span_id())), [saved.span_id()]);
        assert_ne!(span.span_context.trace_id(), saved.trace_id());
    }
}

#[test]
fn a_session_can_be_scored_from_anywhere() {
    let span = only(&[], || info!(name: "jido.score", name = "solved", score = 1, scope = "session", session_id = "s"));
    assert_eq!(
        (span.text("session.id"), span.text("session.annotations.0.annotation.name")),
        (Some("s"), Some("solved"))
    );
}

#[test]
fn an_evaluator_or_guardrail_scores_the_span_around_it() {
    let capture = run(&[], || {
        agent(|| {
            info_span!("jido.composer.evaluator", name = "grounded", score = Empty).record("score", 0.5);
            info_span!("jido.composer.guardrail", name = "pii", label = "clean");
            info_span!("jido.composer.evaluator", name = "silent", score = Empty);
        });
        info_span!("jido.composer.evaluator", name = "alone", score = 1);
    });
    let tree = "AGENT a ok [grounded=0.5] [pii=clean]\n├─ EVALUATOR grounded\n├─ GUARDRAIL pii\n└─ EVALUATOR silent\n";
    assert_eq!(capture.tree(), format!("{tree}EVALUATOR alone [alone=1]\n"));
}

#[test]
fn a_librarys_evaluation_span_is_a_score() {
    let capture = run(&[], || {
        agent(|| {
            info_span!(
                "evaluation",
                gen_ai.evaluation.name = "relevance",
                gen_ai.evaluation.score.value = 4.0,
                gen_ai.evaluation.score.label = "good",
                gen_ai.evaluation.explanation = "on topic"
            );
        })
    });
    assert_eq!(capture.tree(), "AGENT a ok [relevance=4 good]\n");
    assert_eq!(capture.span("a").text("annotations.0.annotation.explanation"), Some("on topic"));
}

#[test]
fn an_event_keeps_its_run_at_any_level_but_off_and_a_field_does_not() {
    let event = || agent(|| info!(name: "jido.score", name = "n", score = 1));
    let field = || agent(|| _ = info_span!("jido.composer.evaluator", name = "n", score = 1));
    let counts = |capture: Capture| {
        let (spans, stats) = (capture.spans(), capture.handle().stats());
        (spans.len(), stats.exported, stats.filtered)
    };
    assert_eq!(counts(run(&[("JIDO_LOG", "error")], event)), (1, 2, 0));
    assert_eq!(counts(run(&[("JIDO_LOG", "error")], field)), (0, 0, 3));
    assert_eq!(counts(run(&[("JIDO_LOG", "off")], event)), (0, 0, 0));
    assert_eq!(counts(run(&[("OTEL_TRACES_SAMPLER", "always_off")], event)), (0, 0, 2));
    let unsampled = SAVED.replace("-01", "-00");
    assert_eq!(
        counts(run(&[], || info!(name: "jido.score", name = "n", score = 1, traceparent = unsampled))),
        (0, 0, 1)
    );
}

#[test]
fn an_explanation_is_content() {
    let scores = || {
        agent(|| info!(name: "jido.score", name = "n", score = 1, explanation = "CANARY", quote = "CANARY"));
        info!(name: "jido.score", name = "late", score = 1, explanation = "CANARY", traceparent = SAVED);
    };
    for switch in ["JIDO_REDACT_SENSITIVE", "OPENINFERENCE_HIDE_INPUTS", "OPENINFERENCE_HIDE_OUTPUT_TEXT"] {
        let capture = run(&[(switch, "true")], scores);
        assert_eq!(capture.tree(), "AGENT a ok [n=1]\nEVALUATOR late ok [late=1]\n");
        assert!(!format!("{:?}", capture.spans()).contains("CANARY"), "{switch}");
    }
    assert!(common::logged(common::builder(&[]), scores).with("CANARY").is_empty());

    let span = only(&[], || {
        agent(|| info!(name: "jido.score", name = "n", score = 0, explanation = "said password=hunter2x9"))
    });
    assert_eq!(span.text("annotations.0.annotation.explanation"), Some("said password=__REDACTED__"));
}

#[test]
fn a_bad_score_gets_one_hint_and_costs_nothing_else() {
    let bad = || {
        agent(|| {
            info!(name: "jido.score", score = 1);
            info!(name: "jido.score", name = "n");
            info!(name: "jido.score", name = "n", score = f64::NAN);
            info!(name: "jido.score", name = "n", score = 1, traceparent = "00-nonsense");
            info!(name: "jido.score", name = "n", score = 1, annotator = "cat");
            info!(name: "jido.score", name = "n", score = 1, scope = "world");
        });
        info!(name: "jido.score", name = "n", score = 1);
        info!(name: "jido.score", name = "n", score = 1, scope = "session");
    };
    assert_eq!(run(&[], bad).tree(), "AGENT a ok\n");
    assert_eq!(run(&[("JIDO_LOG", "error")], bad).tree(), "");

    let logs = common::logged(common::builder(&[]).with_exporter(InMemorySpanExporter::default()), || {
        (0..3).for_each(|_| bad())
    });
    let hints = logs.with("WARN");
    let causes = ["no `name`", "neither", "finite", "malformed", "`annotator`", "`scope`", "outside", "`session_id`"];
    assert_eq!(hints.len(), causes.len(), "{hints:?}");
    for cause in causes {
        assert!(hints.iter().any(|hint| hint.contains(cause) && hint.contains(file!())), "{cause}: {hints:?}");
    }
}

#[test]
fn no_score_is_lost_on_a_span_with_hundreds() {
    let capture = run(&[], || agent(|| (0..300).for_each(|id| info!(name: "jido.score", name = "n", score = 1, id))));
    assert_eq!(capture.tree().matches("[n=1]").count(), 300);
}

#[test]
fn an_evaluators_own_span_hides_the_explanation_too() {
    let capture = run(&[("OPENINFERENCE_HIDE_OUTPUT_TEXT", "true"), ("OPENINFERENCE_HIDE_LLM_TOOLS", "true")], || {
        agent(|| _ = info_span!("jido.composer.evaluator", name = "e", score = 1, explanation = "CANARY"))
    });
    assert_eq!(capture.spans().len(), 2);
    assert!(!format!("{:?}", capture.spans()).contains("CANARY"));
}

#[test]
fn an_evaluator_takes_an_id_and_a_scope_and_its_parameters_are_no_score() {
    #[tracing::instrument(name = "jido.composer.guardrail", ret)]
    fn check(label: &str, scope: &str) {}

    for vars in [&[][..], &[("OPENINFERENCE_HIDE_INPUTS", "true")]] {
        let capture = run(vars, || {
            agent(|| {
                (0..2).for_each(|id| {
                    _ = info_span!("jido.composer.evaluator", name = "r", label = "ok", id, scope = "trace")
                });
                check("spam", "inbox");
            })
        });
        assert_eq!(capture.tree().lines().next(), Some("AGENT a ok [trace r=ok] [trace r=ok]"));
    }
    assert_eq!(only(&[], || check("spam", "inbox")).input(), Some(r#"{"label":"spam","scope":"inbox"}"#));
}

#[test]
fn a_score_in_a_span_that_is_off_goes_to_its_parent() {
    let scored = || {
        let _off = info_span!("jido.composer.iteration").entered();
        info!(name: "jido.score", name = "n", score = %serde_json::Value::Null, label = "up", annotator = ?Some("human"));
    };
    let capture = run(&[("JIDO_LOG", "error,jido.composer.iteration=off")], || (scored(), agent(scored)).1);
    assert_eq!(capture.tree(), "AGENT a ok [n=up]\n");
}
