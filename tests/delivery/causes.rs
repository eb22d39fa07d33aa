//! A loss is told with its true cause, in the receiver's words and without our keys.

use crate::common::receiver::Reply;
use crate::*;

fn cause_of(reply: Reply, configure: impl FnOnce(Builder) -> Builder) -> String {
    let receiver = Receiver::with(move |_| reply);
    let app = App::new(configure(to(&receiver)));
    tool("ok");
    let (.., cause) = undelivered(app.guard.shutdown());
    assert!(app.warnings()[0].contains(&cause), "{cause}: {}", app.logs.text());
    cause
}

#[test]
fn the_receivers_explanation_is_shown_in_any_form() {
    for (kind, body, ending) in [
        ("text/plain", &b"no such project\n"[..], "Request: no such project"),
        ("application/json", br#"{"detail":"no such project"}"#, "Request: no such project"),
        ("text/plain", br#"{"error":{"code":3,"message":"no such project"}}"#, "Request: no such project"),
        ("application/json", br#"{"errors": ["no such project"]}"#, r#"Request: {"errors":["no such project"]}"#),
        ("application/x-protobuf", b"\x08\x03\x12\x0fno such project", "Request: no such project"),
        ("text/plain", b"two\nlines\x1b[2J", r"Request: two\nlines\u{1b}[2J"),
        ("text/html", b"<html>a page</html>", "400 Bad Request"),
        ("application/octet-stream", b"\xff\xfe", "400 Bad Request"),
    ] {
        let cause = cause_of(Reply::Explained(400, kind, body), |builder| builder);
        assert!(cause.ends_with(ending), "{cause}");
    }
}

#[test]
fn a_long_explanation_is_shortened() {
    let cause =
        cause_of(Reply::Explained(400, "text/plain", "é ".repeat(100_000).leak().as_bytes()), |builder| builder);
    assert!(cause.ends_with('…') && cause.chars().count() < 300, "{cause}");
}

#[test]
fn no_echo_of_a_key_or_header_is_shown() {
    for echo in [
        "bad: plum/orchard+canary=",
        "bad: plum%2Forchard%2Bcanary%3D",
        r#"{"message":"bad: plum\/orchard\u002bcanary"}"#,
        "bad tenant marmalade",
        "bad tenant marmalad...",
        "bad: sk-proj-Zq8Lm3Xv7Rt1Ky5Wn9Bc2Hd6Jf4Gs0PaUe8Io3Tx",
    ] {
        let cause = cause_of(Reply::Explained(401, "text/plain", echo.as_bytes()), |builder| {
            builder.with_api_key("plum/orchard+canary=").with_var("PHOENIX_CLIENT_HEADERS", "x-team=marmalade")
        });
        assert!(cause.contains(": bad"), "{cause}");
        assert!(!["plum", "orchard", "canary", "marmal", "Zq8L"].iter().any(|part| cause.contains(part)), "{cause}");
    }
}

#[test]
fn a_full_disk_is_named_and_waited_out() {
    let receiver = Receiver::with(|_| Reply::Explained(507, "text/plain", b"insufficient storage"));
    let app = App::new(to(&receiver).with_timeout(BRIEF));
    tool("ok");
    until(|| undelivered(app.guard.flush()).2.ends_with(": insufficient storage"));
    receiver.always(Reply::Take);
    app.drain();
    assert_each_once(&receiver, 1);
}

#[test]
fn a_cause_that_is_over_is_not_blamed_for_later_trouble() {
    for first in [503, 415] {
        let receiver = Receiver::scripted([Reply::Status(first)]);
        let app = App::new(to(&receiver).with_timeout(BRIEF).with_memory_limit(50_000));
        tool("first");
        app.drain();
        receiver.always(Reply::Stall);
        tool("stalled");
        assert_eq!(undelivered(app.guard.flush()).2, "a destination did not answer in time");
        (0..1000).for_each(|_| tool("too many"));
        let (.., cause) = undelivered(app.guard.flush());
        assert_eq!(cause, "a destination did not answer in time; the memory bound was reached");
    }
}

#[test]
fn spans_that_come_too_late_are_not_blamed_on_an_old_outage() {
    let receiver = Receiver::scripted([Reply::Status(503)]);
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.shutdown().unwrap();
    tool("late");
    assert_eq!(undelivered(app.guard.flush()).2, "they came after shutdown");
}
