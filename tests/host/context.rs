//! Trace context across processes and checkpoints.

use opentelemetry::trace::SpanId;
use serde_json::{Value, json};
use tracing::info_span;
use tracing_jido::TraceContext;

use crate::TRACEPARENT;
use crate::common::{only, run};

const STORED: &str = include_str!("../fixtures/trace_context_v1.json");

#[test]
fn the_stored_form_opens_whole_and_is_written_back_the_same() {
    let context: TraceContext = serde_json::from_str(STORED).unwrap();
    assert_eq!(
        (context.traceparent().as_str(), context.span_id().to_string().as_str()),
        (TRACEPARENT, "b7ad6b7169203331")
    );
    assert_eq!(
        [context.causation_id(), context.session_id(), context.user_id()],
        ["signal-17", "session 1", "zoë"].map(Some)
    );
    assert_eq!(serde_json::to_value(&context).unwrap(), serde_json::from_str::<Value>(STORED).unwrap());
}

#[test]
fn a_stored_root_context_is_still_known_as_one() {
    let span = only(&[], || {
        drop(info_span!("jido.composer.agent", traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-5c316d62f1f1b8c9-01"))
    });
    assert_eq!(span.parent_span_id, SpanId::INVALID);
}

#[test]
fn it_round_trips_through_headers_and_signals() {
    let context = serde_json::from_str::<TraceContext>(STORED).unwrap().with_causation_id("50% a\r\nx-forged: 1");
    let headers: http::HeaderMap =
        context.to_headers().into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    assert_eq!(TraceContext::from_headers(&headers).as_ref(), Some(&context));

    let mut signal = json!({"type": "order.placed", "data": {"n": 1}});
    context.write_json(&mut signal);
    assert_eq!((TraceContext::from_json(&signal), &signal["type"]), (Some(context), &json!("order.placed")));
    let root = TraceContext::root();
    root.write_json(&mut signal);
    assert_eq!(
        TraceContext::from_json(&signal).map(|read| (read.span_id(), read.parent_span_id())),
        Some((root.span_id(), None))
    );
}

#[test]
fn either_a_traceparent_or_the_flat_ids_are_enough() {
    let spaced = [("TraceParent", format!(" {TRACEPARENT} "))];
    let flat =
        json!({"trace_id": "4BF92F3577B34DA6A3CE929D0E0E4736", "span_id": "00f067aa0ba902b7", "parent_span_id": null});
    assert_eq!(TraceContext::from_headers(spaced).unwrap().traceparent(), TRACEPARENT);
    assert_eq!(TraceContext::from_json(&flat).unwrap().traceparent(), TRACEPARENT);
    assert!(serde_json::from_value::<TraceContext>(json!({"trace_id": "x"})).is_err());
}

#[test]
fn a_receiver_hangs_under_the_sender_also_by_way_of_a_child_context() {
    let capture = run(&[], || {
        assert_eq!(TraceContext::current(), None);
        let sent = info_span!("jido.composer.agent", name = "parent", session_id = "s", user_id = "u")
            .in_scope(|| {
                info_span!("jido.composer.tool").in_scope(|| info_span!("plain").in_scope(TraceContext::current))
            })
            .unwrap();
        let child = sent.child().with_causation_id("signal-1");
        assert_eq!(
            (child.trace_id(), child.parent_span_id(), child.user_id()),
            (sent.trace_id(), Some(sent.span_id()), Some("u"))
        );
        assert_ne!(child.span_id(), sent.span_id());
        info_span!(
            "jido.composer.agent",
            name = "child",
            traceparent = child.traceparent(),
            causation_id = child.causation_id(),
            session_id = child.session_id()
        );
    });
    assert_eq!(capture.tree(), "AGENT parent\n└─ TOOL tool\n   └─ AGENT child\n");
    let child = capture.span("child");
    assert_eq!(
        (child.text("session.id"), child.json("metadata")),
        (Some("s"), Some(json!({"causation_id": "signal-1"})))
    );
    assert!(child.parent_span_is_remote);
}

#[test]
fn joining_a_root_context_makes_a_root_of_that_trace() {
    let root = TraceContext::root();
    let span = only(&[], || drop(info_span!("jido.composer.agent", traceparent = root.child().traceparent())));
    assert_eq!((span.span_context.trace_id(), span.parent_span_id), (root.trace_id(), SpanId::INVALID));
}

#[test]
fn the_sampled_flag_and_tracestate_are_honoured() {
    let unsampled = TRACEPARENT.replace("-01", "-00");
    let capture = run(&[], || {
        let passed_on =
            info_span!("jido.composer.agent", traceparent = unsampled).in_scope(TraceContext::current).unwrap();
        assert!(passed_on.traceparent().ends_with("-00"));
        let _agent = info_span!("jido.composer.agent", traceparent = TRACEPARENT, tracestate = "a=1, b=2").entered();
        assert_eq!(
            info_span!("jido.composer.tool").in_scope(TraceContext::current).unwrap().tracestate().as_deref(),
            Some("a=1,b=2")
        );
    });
    assert_eq!(capture.tree(), "AGENT agent\n└─ TOOL tool\n");
    assert_eq!(capture.span("tool").span_context.trace_state().header(), "a=1,b=2");
}

#[test]
fn a_malformed_traceparent_starts_a_new_trace() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut cases = vec![
        format!("00-{:032}-00f067aa0ba902b7-01", 0),
        TRACEPARENT.replace("00f067aa0ba902b7", &"0".repeat(16)),
        "00-1-2-01".into(),
        TRACEPARENT.replace("4bf", "4BF"),
        TRACEPARENT.replace("0ba9", "0BA9"),
        TRACEPARENT.replace("-01", "-0B"),
        TRACEPARENT.replace("-00f", "-+0f"),
        TRACEPARENT.replacen("00", "ff", 1),
        format!("{TRACEPARENT}-"),
        format!("{TRACEPARENT},{TRACEPARENT}"),
        format!("cc{}-more,{TRACEPARENT}", &TRACEPARENT[2..]),
        "é".repeat(55),
    ];
    cases.extend((0..200).map(|_| {
        let at = random.usize(..TRACEPARENT.len());
        format!("{}{}{}", &TRACEPARENT[..at], random.choice(["é", "z", "--", "\0"]).unwrap(), &TRACEPARENT[at + 1..])
    }));
    let capture =
        run(&[], || cases.iter().for_each(|traceparent| drop(info_span!("jido.composer.agent", traceparent))));
    assert_eq!(
        capture
            .spans()
            .iter()
            .filter(|span| span.span_context.is_valid() && span.parent_span_id == SpanId::INVALID)
            .count(),
        cases.len()
    );
    assert!(cases.iter().all(|case| TraceContext::from_headers([("traceparent", case)]).is_none()));
    assert!(cases.iter().all(|case| TraceContext::from_json(&json!({"trace_id": case, "span_id": case})).is_none()));
}

#[test]
fn a_resumed_flow_is_a_new_trace_that_links_to_the_old() {
    let capture = run(&[], || {
        let before = info_span!("jido.composer.agent", name = "before", status = "suspended");
        let checkpoint = serde_json::to_string(&before.in_scope(TraceContext::current)).unwrap();
        drop(before);
        let saved: TraceContext = serde_json::from_str(&checkpoint).unwrap();
        info_span!("jido.composer.agent", name = "after", resumed_from = saved.traceparent());
    });
    assert_eq!(capture.tree(), "AGENT before ok\nAGENT after\n");
    assert_eq!(capture.span("after").links[0].span_context.span_id(), capture.span("before").span_context.span_id());
}

#[test]
fn the_user_travels_through_a_process_with_no_destination() {
    crate::common::logged(crate::common::builder(&[]), || {
        let _agent = info_span!("jido.composer.agent", user_id = "u").entered();
        assert_eq!(TraceContext::current().unwrap().user_id(), Some("u"));
    });
}

#[test]
fn two_traceparent_headers_are_refused_and_two_tracestates_joined() {
    for second in [TRACEPARENT, &TRACEPARENT.replace("4bf", "5bf"), ""] {
        assert_eq!(TraceContext::from_headers([("traceparent", TRACEPARENT), ("TraceParent", second)]), None);
    }
    let headers = [("tracestate", "a=1"), ("traceparent", TRACEPARENT), ("tracestate", "b=2")];
    assert_eq!(TraceContext::from_headers(headers).unwrap().tracestate().as_deref(), Some("a=1,b=2"));
}

#[test]
fn a_later_version_is_read_and_passed_on_as_ours() {
    let later = format!("cc{}-more", &TRACEPARENT[2..]);
    assert_eq!(TraceContext::from_headers([("traceparent", later)]).unwrap().traceparent(), TRACEPARENT);
}

/// As they come, and as they go on.
const FLAGS: [(&str, &str); 4] = [("-01", "-01"), ("-02", "-02"), ("-03", "-03"), ("-ff", "-03")];

#[test]
fn a_context_keeps_the_random_flag_and_clears_unknown_ones() {
    for (given, kept) in FLAGS {
        let context = TraceContext::from_headers([("traceparent", TRACEPARENT.replace("-01", given))]).unwrap();
        let stored: TraceContext = serde_json::from_value(json!(context.child())).unwrap();
        assert_eq!(stored.traceparent(), TRACEPARENT.replace("-01", kept));
    }
}

#[test]
fn a_run_passes_the_random_flag_on() {
    for (given, kept) in FLAGS {
        run(&[], || {
            let _agent = info_span!("jido.composer.agent", traceparent = TRACEPARENT.replace("-01", given)).entered();
            assert!(
                info_span!("jido.composer.tool").in_scope(TraceContext::current).unwrap().traceparent().ends_with(kept)
            );
        });
    }
}

#[test]
fn a_run_that_may_be_dropped_is_no_parent_for_instrumented_clients() {
    use opentelemetry::trace::TraceContextExt;
    let is_offered = || opentelemetry::Context::current().span().span_context().is_valid();
    crate::common::run(&[("JIDO_LOG", "warn"), crate::PATIENT], || {
        let _agent = info_span!("jido.composer.agent").entered();
        assert!(!is_offered());
        info_span!("jido.composer.tool", error = "now the run is kept");
        assert!(info_span!("jido.composer.tool").in_scope(is_offered));
    });
}

#[test]
fn a_traceparent_that_is_not_sampled_gets_one_hint() {
    let exporter = opentelemetry_sdk::trace::InMemorySpanExporter::default();
    let traceparent = crate::TRACEPARENT.replace("-01", "-00");
    let logs = crate::common::logged(crate::common::builder(&[]).with_exporter(exporter), || {
        (0..2).for_each(|_| drop(info_span!("jido.composer.agent", traceparent)));
    });
    assert_eq!(logs.with("ends in `-00`").len(), 1, "{}", logs.text());
}
