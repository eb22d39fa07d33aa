//! A request is split, cut or dropped only when it is to blame, and then it holds up no other.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use crate::common::receiver::{Reply, Request};
use crate::*;

/// Holds a run until it fails, so that its spans leave together.
fn batched(receiver: &Receiver) -> App {
    App::new(to(receiver).with_level(Level::ERROR))
}

fn failed_run(work: impl FnOnce()) {
    info_span!("jido.composer.agent", error = "failed").in_scope(work);
}

fn is_poisoned(request: &Request) -> bool {
    request.spans().iter().any(|span| text(span, "tool.name") == Some("poison"))
}

fn poison() {
    info_span!("jido.composer.tool", name = "poison", result = "x".repeat(1000));
}

#[test]
fn a_span_too_large_for_a_gateway_arrives_cut_with_or_without_others() {
    for (reply, others) in [(Reply::Status(502), 20), (Reply::Status(502), 0), (Reply::Reset, 0)] {
        let receiver = Receiver::with(move |request| if request.body.len() > 1_000_000 { reply } else { Reply::Take });
        let app = App::new(to(&receiver));
        tool(&"x".repeat(2_000_000));
        (0..others).for_each(|_| tool("ok"));
        app.guard.flush().unwrap();
        assert_each_once(&receiver, others + 1);
        assert_eq!(app.stats().cut, 1);
    }
}

#[test]
fn a_request_too_large_for_a_gateway_arrives_whole_in_parts() {
    let receiver =
        Receiver::with(|request| if request.body.len() > 200_000 { Reply::Status(502) } else { Reply::Take });
    let app = batched(&receiver);
    failed_run(|| (0..200).for_each(|_| tool(&"x".repeat(10_000))));
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 201);
    assert_eq!(app.stats().cut, 0);
}

#[test]
fn a_backend_that_takes_only_empty_requests_costs_nothing() {
    for (status, large) in [(500, 0), (503, 1_000_000), (500, 5_000_000)] {
        let is_down = Arc::new(AtomicBool::new(true));
        let seen = is_down.clone();
        let receiver = Receiver::with(move |request| {
            if seen.load(Relaxed) && !request.spans().is_empty() { Reply::Status(status) } else { Reply::Take }
        });
        let app = App::new(to(&receiver).with_timeout(BRIEF));
        tool(&"x".repeat(large));
        // More than it takes to cut a span, as a large one has two probes after each failure.
        while receiver.attempts() < if large > 0 { 36 } else { 12 } {
            (large == 0).then(|| tool("ok"));
            assert_eq!(undelivered(app.guard.flush()).0, 0);
        }
        is_down.store(false, Relaxed);
        app.drain();
        assert_each_once(&receiver, app.stats().seen as usize);
        assert_eq!(app.stats().cut, 0);
    }
}

#[test]
fn a_receiver_that_fails_at_random_costs_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let receiver = Receiver::with(move |_| if random.bool() { Reply::Status(503) } else { Reply::Take });
    let app = App::new(to(&receiver).with_timeout(Duration::from_millis(20)));
    for _ in 0..200 {
        tool(&"x".repeat(1000));
        _ = app.guard.flush();
    }
    app.drain();
    assert_each_once(&receiver, 200);
    assert_eq!(app.stats().cut, 0);
}

#[test]
fn a_span_that_always_fails_is_dropped_while_later_ones_are_taken() {
    for reply in [Reply::Status(500), Reply::Status(403), Reply::Reset] {
        let receiver = Receiver::with(move |request| if is_poisoned(request) { reply } else { Reply::Take });
        let app = App::new(to(&receiver).with_timeout(BRIEF));
        tool("ok");
        app.drain();
        (0..20).for_each(|index| if index == 7 { poison() } else { tool("ok") });
        until(|| {
            tool("later");
            assert!(app.guard.flush().is_err() || app.stats().dropped == 1, "a flush waits for what was put aside");
            app.stats().dropped > 0
        });
        app.drain();
        assert_each_once(&receiver, app.stats().seen as usize - 1);
        assert_eq!((app.stats().dropped_rejected, app.stats().cut), (1, 0));
    }
}

#[test]
fn a_throttled_span_is_never_cut_and_no_other_is_sent_during_the_wait() {
    let ((came, times), mut waits) = (mpsc::channel(), [1].into_iter().chain([0; 12]));
    let receiver = Receiver::with(move |request| {
        came.send(Instant::now()).unwrap();
        is_poisoned(request).then(|| waits.next()).flatten().map_or(Reply::Take, Reply::Throttle)
    });
    let app = App::new(to(&receiver).with_timeout(BRIEF));
    poison();
    until(|| {
        tool("later");
        app.guard.flush().is_ok()
    });
    assert!(times.recv().map(|first| times.recv().unwrap() - first).unwrap() >= Duration::from_secs(1));
    assert_eq!((app.stats().dropped, app.stats().cut), (0, 0));
}

#[test]
fn a_passing_denial_is_waited_out_where_a_request_was_taken_before() {
    for status in [401, 403, 404] {
        let receiver = Receiver::scripted([Reply::Take, Reply::Status(status), Reply::Status(status)]);
        let app = App::new(to(&receiver));
        for count in [1, 1000] {
            (0..count).for_each(|_| tool("ok"));
            app.guard.flush().unwrap();
        }
        assert_each_once(&receiver, 1001);
    }
}

#[test]
fn a_denial_that_lasts_ten_seconds_is_a_loss() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.flush().unwrap();
    receiver.always(Reply::Status(401));
    let start = Instant::now();
    (0..10).for_each(|_| tool("denied"));
    assert_eq!((undelivered(app.guard.flush()).0, app.stats().dropped_failed), (10, 10));
    assert!(start.elapsed() >= Duration::from_secs(10));
}

#[test]
fn a_receiver_that_refuses_everything_gets_a_few_requests_a_batch() {
    let receiver = Receiver::with(|_| Reply::Status(400));
    let app = batched(&receiver);
    for _ in 0..3 {
        failed_run(|| (0..999).for_each(|_| tool("ok")));
        assert_eq!(undelivered(app.guard.flush()).0, 1000);
    }
    // Four a batch, and the worker's round may divide a run.
    assert!(receiver.attempts() <= 36, "{}", receiver.attempts());
    assert_eq!(app.stats().dropped_rejected, 3000);
}

#[test]
fn many_refused_spans_side_by_side_cost_no_neighbour() {
    let receiver = Receiver::with(|request| if is_poisoned(request) { Reply::Status(400) } else { Reply::Take });
    let app = batched(&receiver);
    failed_run(|| (0..40).for_each(|index| if index < 25 { poison() } else { tool("ok") }));
    assert_eq!(undelivered(app.guard.flush()).0, 25);
    assert_each_once(&receiver, 16);
}

#[test]
fn spans_that_are_all_over_a_limit_all_arrive_cut() {
    let receiver = Receiver::with(|request| if request.body.len() > 20_000 { Reply::Status(400) } else { Reply::Take });
    let app = App::new(to(&receiver));
    (0..10).for_each(|_| tool(&"x".repeat(30_000)));
    app.guard.flush().unwrap();
    assert_eq!((receiver.spans().len(), app.stats().cut), (10, 10));
}

#[test]
fn a_request_is_at_most_a_sixteenth_of_the_memory_bound_with_its_envelope() {
    let receiver = Receiver::start();
    let resource = format!("team={}", "t".repeat(20_000));
    let app = App::new(to(&receiver).with_memory_limit(8 << 20).with_var("OTEL_RESOURCE_ATTRIBUTES", resource));
    together(&receiver, &app, || (0..1000).for_each(|_| tool(&"x".repeat(1000))));
    app.guard.flush().unwrap();
    assert_each_once(&receiver, 1001);
    assert!(receiver.requests().iter().all(|request| request.body.len() <= 512 << 10));
}
