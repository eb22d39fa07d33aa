//! A receiver that turns requests away costs as little as it can, and the loss is told.

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use crate::common::receiver::Reply;
use crate::*;

fn over(limit: usize, reply: Reply) -> Receiver {
    Receiver::with(move |request| if request.body.len() > limit { reply } else { Reply::Take })
}

#[test]
fn requests_stay_under_4_mb() {
    let receiver = over(4_000_000, Reply::Status(413));
    let app = App::new(to(&receiver));
    together(&receiver, &app, || (0..512).for_each(|_| tool(&"x".repeat(50_000))));
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 513);
    assert_eq!(receiver.attempts(), receiver.requests().len());
    assert!(receiver.attempts() < 20, "spans that wait share requests");
}

#[test]
fn a_span_over_4_mb_goes_alone_and_whole() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    let large = "x".repeat(5 << 20);
    together(&receiver, &app, || ["before", &large, "after"].into_iter().for_each(tool));
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 4);
    let spans = receiver.requests().into_iter().find(|request| request.body.len() > 4 << 20).unwrap().spans();
    assert_eq!(spans.len(), 1);
    assert!(text(&spans[0], "output.value") == Some(&large));
}

#[test]
fn a_refused_request_is_split_until_it_fits() {
    for status in [413, 400] {
        let receiver = over(100_000, Reply::Status(status));
        let app = App::new(to(&receiver));
        together(&receiver, &app, || (0..64).for_each(|_| tool(&"x".repeat(10_000))));
        app.guard.flush().unwrap();
        assert_each_once(&receiver, 65);
        assert!(receiver.attempts() > receiver.requests().len());
        assert_eq!(app.stats().cut, 0);
    }
}

#[test]
fn a_request_too_large_to_get_through_is_split() {
    // A proxy that hangs up, and a link too slow for the timeout.
    for reply in [Reply::Reset, Reply::Stall] {
        let receiver = over(15_000, reply);
        let app = App::new(to(&receiver).with_var("OTEL_EXPORTER_OTLP_TIMEOUT", "300"));
        together(&receiver, &app, || (0..2).for_each(|_| tool(&"x".repeat(10_000))));
        app.guard.flush().unwrap();
        assert_eq!((app.stats().exported, app.stats().cut), (3, 0));
    }
}

#[test]
fn a_span_refused_alone_arrives_cut_and_marked() {
    let receiver = over(500_000, Reply::Status(413));
    let app = App::new(to(&receiver));
    info_span!("jido.composer.tool", name = "read", arguments = "short", result = "€".repeat(1_000_000));
    app.guard.flush().unwrap();
    let span = &receiver.spans()[0];
    assert!(text(span, "output.value") == Some(&("€".repeat((128 << 10) / 3) + "…[cut]")));
    assert_eq!((text(span, "input.value"), text(span, "jido.content")), (Some("short"), Some("cut")));
    assert_eq!((app.stats().exported, app.stats().cut), (1, 1));
    assert!(app.warnings()[0].contains("413"), "{}", app.logs.text());
}

#[test]
fn a_span_refused_for_its_many_values_arrives_with_fewer() {
    let receiver = over(300_000, Reply::Status(413));
    let app = App::new(to(&receiver));
    let messages = serde_json::json!(vec![serde_json::json!({"role": "user", "content": "x".repeat(500)}); 1000]);
    info_span!("jido.composer.llm", model = "m", input_messages = %messages, tokens.total = 7, finish_reason = "stop");
    app.guard.flush().unwrap();
    let span = &receiver.spans()[0];
    assert_eq!((text(span, "llm.model_name"), text(span, "jido.content")), (Some("m"), Some("cut")));
    assert!(span.attributes.iter().any(|attribute| attribute.key == "llm.token_count.total"));
    assert!(span.dropped_attributes_count > 1000);
}

#[test]
fn a_span_that_is_always_refused_costs_no_neighbour() {
    let receiver = Receiver::with(|request| {
        if String::from_utf8_lossy(&request.body).contains("poison") { Reply::Status(400) } else { Reply::Take }
    });
    let app = App::new(to(&receiver));
    together(&receiver, &app, || (0..20).for_each(|index| tool(if index == 7 { "poison" } else { "ok" })));
    let (lost, pending, cause) = undelivered(app.guard.flush());
    assert_eq!((lost, pending, app.stats().dropped_rejected, app.stats().exported), (1, 0, 1, 20));
    assert!(cause.contains("400"), "{cause}");
    assert_each_once(&receiver, 20);
    assert_eq!(app.logs.with("spans lost: 1").len(), 1, "the outage's warning must not silence this one");
}

#[test]
fn shutdown_tells_of_a_500_on_the_last_export() {
    let receiver = Receiver::with(|_| Reply::Status(500));
    let app = App::new(to(&receiver).with_timeout(BRIEF));
    tool("ok");
    until(|| !app.warnings().is_empty());
    let (lost, _, cause) = undelivered(app.guard.shutdown());
    assert_eq!((lost, app.stats().dropped_shutdown), (1, 1));
    assert!(cause.contains("500"), "{cause}");
}

#[test]
fn shutdown_tells_of_a_partial_success_which_is_not_retried() {
    let receiver = Receiver::scripted([Reply::Take, Reply::Partial(1)]);
    let app = App::new(to(&receiver));
    together(&receiver, &app, || (0..5).for_each(|_| tool("ok")));
    let (lost, _, cause) = undelivered(app.guard.shutdown());
    assert_eq!((lost, app.stats().dropped_rejected, app.stats().exported), (1, 1, 5));
    assert!(cause.contains("over quota"), "{cause}");
    assert_each_once(&receiver, 6);
}

#[test]
fn an_absurd_partial_success_leaves_the_ledger_sound() {
    let receiver = Receiver::scripted([Reply::Partial(1_000_000), Reply::Partial(usize::MAX), Reply::Partial(0)]);
    let app = App::new(to(&receiver));
    for _ in 0..3 {
        tool("ok");
        _ = app.guard.flush();
    }
    assert_eq!((app.stats().dropped_rejected, app.stats().exported), (1, 2));
}

#[test]
fn a_wrong_key_or_path_gives_one_warning_with_url_and_status_but_no_key() {
    for (reply, told) in [
        (Reply::Status(401), "401 Unauthorized (check PHOENIX_API_KEY)"),
        (Reply::Status(404), "404"),
        (Reply::Status(307), "307"),
        (Reply::Page, "web page"),
    ] {
        let receiver = Receiver::with(move |_| reply);
        let url = format!("http://user:canary@{}/?key=canary", receiver.address());
        let app = App::new(to(&receiver).with_phoenix(url).with_api_key("canary"));
        for _ in 0..3 {
            tool("ok");
            assert_eq!(undelivered(app.guard.flush()).0, 1);
        }
        let error = app.guard.shutdown().unwrap_err().to_string();
        let warnings = app.warnings();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        for said in [&warnings[0], &error] {
            assert!(said.contains(&format!("{}/v1/traces", receiver.url())) && said.contains(told), "{said}");
            assert!(!said.contains("canary"), "{said}");
        }
    }
}

#[test]
fn an_exporter_that_fails_or_panics_is_told_of_and_used_again() {
    #[derive(Debug)]
    struct Moody;
    impl SpanExporter for Moody {
        async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
            match &*spans[0].name {
                "fail" => Err(OTelSdkError::InternalFailure("disk full".into())),
                "panic" => panic!("a bug"),
                _ => Ok(()),
            }
        }
    }
    let app = App::new(common::builder(&[]).with_exporter(Moody).with_timeout(AMPLE));
    for (name, told) in [("fail", "disk full"), ("panic", "panicked")] {
        info_span!("jido.composer.tool", name);
        assert!(undelivered(app.guard.flush()).2.contains(told));
    }
    tool("ok");
    app.guard.flush().unwrap();
    assert_eq!((app.stats().dropped_failed, app.stats().exported), (2, 1));
}
