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
    let receiver = Receiver::scripted([Reply::Status(415)]);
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

#[test]
fn an_endpoint_that_never_listened_is_not_given_the_default_timeout() {
    let receiver = Receiver::start();
    receiver.down();
    let app = App::new(common::builder(&[]).with_phoenix(receiver.url()));
    tool("ok");
    let (lost, pending, cause) = undelivered(app.guard.flush());
    assert!((lost, pending) == (0, 1) && cause.contains("cannot be reached"), "{cause}");
    assert_eq!(undelivered(app.guard.shutdown()), (1, 0, cause));
    assert_eq!((app.logs.with("gave up after").len(), app.logs.with("gave up after 5s").len()), (1, 0));
}

#[test]
fn an_endpoint_is_waited_for_if_it_listened_once_or_a_timeout_was_set() {
    for has_listened in [true, false] {
        let receiver = Receiver::start();
        let app =
            App::new(if has_listened { common::builder(&[]).with_phoenix(receiver.url()) } else { to(&receiver) });
        if has_listened {
            tool("ok");
            app.drain();
        }
        receiver.down();
        tool("ok");
        std::thread::scope(|scope| {
            scope.spawn(|| (std::thread::sleep(Duration::from_millis(1500)), receiver.up()));
            app.guard.shutdown().unwrap();
        });
    }
}

#[test]
fn giving_up_on_one_destination_leaves_another_its_time() {
    #[derive(Debug)]
    struct Slow(std::sync::mpsc::Sender<()>);
    impl opentelemetry_sdk::trace::SpanExporter for Slow {
        async fn export(&self, _: Vec<opentelemetry_sdk::trace::SpanData>) -> opentelemetry_sdk::error::OTelSdkResult {
            std::thread::sleep(Duration::from_millis(1500));
            self.0.send(()).unwrap();
            Ok(())
        }
    }
    let (receiver, (done, is_done)) = (Receiver::start(), std::sync::mpsc::channel());
    receiver.down();
    let app = App::new(common::builder(&[]).with_phoenix(receiver.url()).with_exporter(Slow(done)));
    tool("ok");
    assert!(app.guard.shutdown().is_err() && is_done.try_recv().is_ok());
}
