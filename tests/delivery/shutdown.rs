//! `flush` and `shutdown` deliver what there is, and say what they could not.

use tracing::field::Empty;

use crate::common::receiver::Reply;
use crate::*;

#[test]
fn spans_open_at_shutdown_arrive_once_as_unfinished() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    let agent = info_span!("jido.composer.agent", query = "why?", result = Empty).entered();
    let tool = info_span!("jido.composer.tool");
    app.guard.flush().unwrap();
    assert_eq!((receiver.spans().len(), app.stats().open), (0, 2));
    app.guard.shutdown().unwrap();
    drop((tool, agent));

    let [tool, agent] = &receiver.spans()[..] else { panic!("{:?}", receiver.spans()) };
    assert_eq!([text(tool, "jido.outcome"), text(agent, "jido.outcome")], [Some("unfinished"); 2]);
    assert_eq!((&tool.parent_span_id, text(agent, "input.value")), (&agent.span_id, Some("why?")));
    assert_eq!((app.stats().seen, app.stats().exported), (2, 2));
}

#[tokio::test(flavor = "current_thread")]
async fn shutdown_delivers_on_a_current_thread_runtime() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    tool("ok");
    app.guard.shutdown().unwrap();
    assert_each_once(&receiver, 1);
}

#[test]
fn flush_tells_of_a_loss_once_and_shutdown_always() {
    let receiver = Receiver::scripted([Reply::Status(500)]);
    let app = App::new(to(&receiver));
    tool("lost");
    assert_eq!(undelivered(app.guard.flush()).0, 1);
    tool("ok");
    app.guard.flush().unwrap();
    assert_eq!([undelivered(app.guard.shutdown()).0, undelivered(app.guard.shutdown()).0], [1, 1]);
}

#[test]
fn a_flush_during_a_shutdown_does_not_claim_what_is_still_waiting() {
    let receiver = Receiver::with(|_| Reply::Stall);
    let app = App::new(to(&receiver).with_timeout(Duration::from_secs(1)));
    let (_open, handle) = (info_span!("jido.composer.tool"), app.guard.handle());
    let shutdown = std::thread::spawn(move || handle.shutdown());
    until(|| receiver.attempts() == 1);
    assert_eq!(undelivered(app.guard.flush()).0, 1);
    assert_eq!(undelivered(shutdown.join().unwrap()).0, 1);
}

#[test]
fn a_flush_after_shutdown_tells_of_spans_that_came_too_late() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver));
    app.guard.shutdown().unwrap();
    app.guard.flush().unwrap();
    tool("late");
    assert_eq!(undelivered(app.guard.flush()), (1, 0, "they came after shutdown".into()));
}

#[test]
fn a_dropped_guard_warns_of_what_an_outage_cost() {
    let receiver = Receiver::with(|_| Reply::Status(503));
    let App { guard, logs, _default } = App::new(to(&receiver).with_timeout(BRIEF));
    tool("ok");
    until(|| !logs.with("retried until shutdown").is_empty());
    drop(guard);
    assert_eq!(logs.with("shutdown gave up after 200ms; spans lost in all: 1").len(), 1, "{}", logs.text());
}

#[test]
fn a_guard_dropped_at_once_gives_one_clear_message() {
    let receiver = Receiver::start();
    let (logs, (jido, _)) = (Logs::default(), to(&receiver).build().map(|(jido, guard)| (jido, drop(guard))).unwrap());
    let subscriber = tracing_subscriber::registry().with(logs.layer()).with(jido);
    tracing::subscriber::with_default(subscriber, || (0..3).for_each(|_| tool("late")));
    assert_eq!(logs.text().lines().count(), 1, "{}", logs.text());
    assert!(logs.text().contains("bind it to `_guard`"));
}

#[test]
fn the_shortest_and_longest_timeouts_are_usable() {
    let receiver = Receiver::start();
    let app = App::new(to(&receiver).with_timeout(Duration::MAX).with_memory_limit(usize::MAX));
    tool("ok");
    app.guard.shutdown().unwrap();
    drop(app);
    receiver.always(Reply::Stall);
    let app = App::new(to(&receiver).with_timeout(Duration::ZERO));
    tool("ok");
    assert_eq!(undelivered(app.guard.shutdown()).0, 1);
}
