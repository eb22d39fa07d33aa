//! Our own log lines, hints and warnings, as `tracing` events for the host's formatter.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use opentelemetry::Context;
use opentelemetry::trace::SpanContext;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tracing::dispatcher::{self, WeakDispatch};
use tracing::field::{Value, display};
use tracing::{Dispatch, Event, Level, Metadata};

use crate::Error;
use crate::schema::{EventKind, LOG_TARGET, metadata};

/// How often the same warning may repeat.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// The most lines that wait for a safe moment, or for a slow logger. Hints and warnings are never left out.
const WAITING_LIMIT: usize = 10_000;
/// How long a flush waits for a logger that takes no line.
const STUCK: Duration = Duration::from_millis(500);

thread_local!(static AVOIDS_LOGGER: Cell<bool> = const { Cell::new(false) });

/// From now on this thread leaves its lines to the one that writes them for ours.
pub(crate) fn avoid_logger() {
    AVOIDS_LOGGER.set(true);
}

/// Starts a thread that never waits for the logger, and whose own work is not traced.
pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(|| {
        let _untraced = Context::enter_telemetry_suppressed_scope();
        avoid_logger();
        run();
    });
    thread.map(drop).map_err(|cause| Error::start("a thread", cause))
}

/// What a hint or warning is about, so that it is not repeated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Topic(pub(crate) &'static str, pub(crate) usize);

pub(crate) struct Line {
    /// The event macros will not do: they go to the thread's default subscriber, which need not be the host's.
    to: Option<Dispatch>,
    level: Level,
    /// Goes to stderr if the host's filters would show it to nobody.
    must_be_seen: bool,
    pub(crate) message: String,
    pub(crate) span: Option<SpanContext>,
    pub(crate) agent_id: Option<String>,
    pub(crate) reason: Option<&'static str>,
}

enum ToLogger {
    Write(Line),
    Confirm(#[allow(dead_code, reason = "only dropped")] mpsc::Sender<()>),
}

#[derive(Default)]
pub(crate) struct Diagnostics {
    subscriber: OnceLock<WeakDispatch>,
    waiting: Mutex<Vec<Line>>,
    has_waiting: AtomicBool,
    said: Mutex<FxHashMap<Topic, Instant>>,
    /// The thread that writes the lines of our other threads, and how many it has yet to write.
    logger: OnceLock<mpsc::Sender<ToLogger>>,
    backlog: Arc<AtomicUsize>,
}

impl Diagnostics {
    pub(crate) fn attach(&self, subscriber: &Dispatch) {
        _ = self.subscriber.set(subscriber.downgrade());
    }

    /// The subscriber that our layer is part of.
    pub(crate) fn subscriber(&self) -> Option<Dispatch> {
        self.subscriber.get().map_or_else(|| Some(dispatcher::get_default(Dispatch::clone)), WeakDispatch::upgrade)
    }

    /// Says something once.
    pub(crate) fn hint(&self, topic: Topic, message: impl FnOnce() -> String) {
        self.notice(topic, Duration::MAX, message);
    }

    /// Says something at a limited rate.
    pub(crate) fn warn(&self, topic: Topic, message: impl FnOnce() -> String) {
        self.notice(topic, WARNING_INTERVAL, message);
    }

    fn notice(&self, topic: Topic, interval: Duration, message: impl FnOnce() -> String) {
        let mut said = self.said.lock();
        if said.get(&topic).is_none_or(|at| at.elapsed() > interval) {
            said.insert(topic, Instant::now());
            drop(said);
            self.write_later(Line { message: message(), must_be_seen: true, ..Line::new(None, Level::WARN) });
        }
    }

    /// An empty line to fill, unless no layer would take one at this level.
    pub(crate) fn line(&self, level: Level) -> Option<Line> {
        let to = self.subscriber().filter(|to| !to.register_callsite(callsite(level)).is_never())?;
        Some(Line::new(Some(to), level))
    }

    /// Keeps a line for a safe moment. In `on_new_span` and `on_event`, other layers' filters have decisions
    /// pending in a thread-local, which an event of ours would overwrite.
    pub(crate) fn write_later(&self, line: Line) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < WAITING_LIMIT || line.must_be_seen {
            waiting.push(line);
            self.has_waiting.store(true, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn write_waiting(&self) {
        // Our threads start before the layer is part of a subscriber.
        if self.has_waiting.load(Relaxed) && (self.subscriber.get().is_some() || !AVOIDS_LOGGER.get()) {
            self.has_waiting.store(false, Relaxed);
            let lines = std::mem::take(&mut *self.waiting.lock());
            lines.into_iter().for_each(|line| self.write(line));
        }
    }

    pub(crate) fn write(&self, mut line: Line) {
        line.to = line.to.or_else(|| self.subscriber());
        if !AVOIDS_LOGGER.get() {
            return line.write();
        }
        let logger = self.logger.get_or_init(|| {
            let ((logger, lines), backlog) = (mpsc::channel(), self.backlog.clone());
            _ = spawn("jido-log", move || {
                for line in lines {
                    let ToLogger::Write(line) = line else { continue };
                    line.write();
                    backlog.fetch_sub(1, Relaxed);
                }
            });
            logger
        });
        if self.backlog.load(Relaxed) < WAITING_LIMIT || line.must_be_seen {
            self.backlog.fetch_add(1, Relaxed);
            _ = logger.send(ToLogger::Write(line));
        }
    }

    /// Returns when all lines so far are written, unless the logger is stuck or `patience` runs out.
    pub(crate) fn flush(&self, patience: Duration) {
        if let Some(logger) = self.logger.get() {
            let ((confirm, confirmed), start, mut left) = (mpsc::channel(), Instant::now(), self.backlog.load(Relaxed));
            _ = logger.send(ToLogger::Confirm(confirm));
            while confirmed.recv_timeout(STUCK) == Err(mpsc::RecvTimeoutError::Timeout) {
                let before = std::mem::replace(&mut left, self.backlog.load(Relaxed));
                if before == left || start.elapsed() > patience {
                    return;
                }
            }
        }
        self.write_waiting();
    }
}

fn callsite(level: Level) -> &'static Metadata<'static> {
    const FIELDS: &[&str] = &["message", "jido_trace_id", "jido_span_id", "agent_id", "reason"];
    match level {
        Level::ERROR => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::ERROR, FIELDS, EVENT),
        Level::WARN => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::WARN, FIELDS, EVENT),
        Level::INFO => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::INFO, FIELDS, EVENT),
        Level::DEBUG => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::DEBUG, FIELDS, EVENT),
        Level::TRACE => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::TRACE, FIELDS, EVENT),
    }
}

impl Line {
    fn new(to: Option<Dispatch>, level: Level) -> Line {
        Line { to, level, must_be_seen: false, message: String::new(), span: None, agent_id: None, reason: None }
    }

    fn write(self) {
        fn value<T: Value>(value: &Option<T>) -> Option<&dyn Value> {
            value.as_ref().map(|value| value as _)
        }
        let meta = callsite(self.level);
        let ids = self.span.map(|span| (display(span.trace_id()), display(span.span_id()))).unzip();
        let message = Some(display(&self.message));
        let values = [value(&message), value(&ids.0), value(&ids.1), value(&self.agent_id), value(&self.reason)];
        match self.to.filter(|to| !to.register_callsite(meta).is_never()) {
            // A layer that panics on our line must not cost a span, or a thread of ours.
            Some(to) => {
                let values = meta.fields().value_set_all(&values);
                let write = || to.enabled(meta).then(|| to.event(&Event::new_child_of(None, meta, &values)));
                _ = catch_unwind(AssertUnwindSafe(write));
            }
            None if self.must_be_seen => _ = writeln!(std::io::stderr(), "tracing-jido: {}", self.message),
            None => {}
        }
    }
}
