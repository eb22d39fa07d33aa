//! How we speak: log lines, hints and warnings, as `tracing` events for the host's formatter.

use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tracing::dispatcher::{self, WeakDispatch};
use tracing::field::{Value, display};
use tracing::{Dispatch, Event, Level, Metadata};

use crate::schema::{EventKind, LOG_TARGET};

/// How often the same warning may repeat.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// The most lines that wait for a safe moment.
const WAITING_LIMIT: usize = 1024;

/// Declares the metadata of a span or event that no macro call stands for.
macro_rules! metadata {
    ($name:expr, $target:expr, $level:expr, $fields:expr, $kind:ident) => {{
        static CALLSITE: tracing_core::callsite::DefaultCallsite = tracing_core::callsite::DefaultCallsite::new(&META);
        static META: tracing::Metadata<'static> = tracing_core::metadata! {
            name: $name, target: $target, level: $level, fields: $fields, callsite: &CALLSITE,
            kind: tracing::metadata::Kind::$kind,
        };
        &META
    }};
}
pub(crate) use metadata;

/// The fields of a log line, besides its message.
#[derive(Default)]
pub(crate) struct About<'a> {
    pub(crate) trace_id: Option<&'a dyn fmt::Display>,
    pub(crate) span_id: Option<&'a dyn fmt::Display>,
    pub(crate) agent_id: Option<&'a str>,
    pub(crate) reason: Option<&'a str>,
}

/// What a hint or warning is about, so that it is not repeated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Topic(pub(crate) &'static str, pub(crate) usize);

struct Waiting {
    to: Option<Dispatch>,
    level: Level,
    message: String,
    agent_id: Option<String>,
    /// Goes to stderr if the host's filters would show it to nobody.
    must_be_seen: bool,
}

#[derive(Default)]
pub(crate) struct Diagnostics {
    subscriber: OnceLock<WeakDispatch>,
    waiting: Mutex<Vec<Waiting>>,
    has_waiting: AtomicBool,
    said: Mutex<FxHashMap<Topic, Instant>>,
}

impl Diagnostics {
    pub(crate) fn attach(&self, subscriber: &Dispatch) {
        _ = self.subscriber.set(subscriber.downgrade());
    }

    /// The subscriber that our layer is part of.
    pub(crate) fn subscriber(&self) -> Option<Dispatch> {
        match self.subscriber.get() {
            Some(subscriber) => subscriber.upgrade(),
            None => Some(dispatcher::get_default(Dispatch::clone)),
        }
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
            self.wait(Waiting { to: None, level: Level::WARN, message: message(), agent_id: None, must_be_seen: true });
        }
    }

    /// Keeps a log line until [`Voice::speak`].
    pub(crate) fn later(&self, level: Level, message: String, agent_id: Option<String>) {
        self.wait(Waiting { to: self.subscriber(), level, message, agent_id, must_be_seen: false });
    }

    fn wait(&self, line: Waiting) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < WAITING_LIMIT || line.must_be_seen {
            waiting.push(line);
            self.has_waiting.store(true, Relaxed);
        }
    }

    /// Writes the lines that are waiting.
    ///
    /// Not for `on_new_span` or `on_event`: there, other layers' filters have decisions pending in a
    /// thread-local, which an event of ours would overwrite.
    #[inline]
    pub(crate) fn write_waiting(&self) {
        if self.has_waiting.load(Relaxed) {
            self.write_now();
        }
    }

    #[cold]
    fn write_now(&self) {
        self.has_waiting.store(false, Relaxed);
        let lines = std::mem::take(&mut *self.waiting.lock());
        for line in lines {
            let log_writer = line.to.or_else(|| self.subscriber()).and_then(|to| LogWriter::new(to, line.level));
            match log_writer {
                Some(log_writer) => {
                    log_writer.say(&line.message, About { agent_id: line.agent_id.as_deref(), ..About::default() })
                }
                None if line.must_be_seen => _ = writeln!(std::io::stderr(), "tracing-jido: {}", line.message),
                None => {}
            }
        }
    }

    /// `None` if no layer would take a line at this level.
    pub(crate) fn log_writer(&self, level: Level) -> Option<LogWriter> {
        LogWriter::new(self.subscriber()?, level)
    }
}

/// A subscriber that wants lines of one level.
///
/// The event macros will not do: they go to the thread's default subscriber, and on our threads that
/// need not be the host's.
pub(crate) struct LogWriter(Dispatch, &'static Metadata<'static>);

impl LogWriter {
    fn new(subscriber: Dispatch, level: Level) -> Option<LogWriter> {
        const FIELDS: &[&str] = &["message", "jido_trace_id", "jido_span_id", "agent_id", "reason"];
        let meta = match level {
            Level::ERROR => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::ERROR, FIELDS, EVENT),
            Level::WARN => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::WARN, FIELDS, EVENT),
            Level::INFO => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::INFO, FIELDS, EVENT),
            Level::DEBUG => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::DEBUG, FIELDS, EVENT),
            Level::TRACE => metadata!(EventKind::LINE_NAME, LOG_TARGET, Level::TRACE, FIELDS, EVENT),
        };
        (!subscriber.register_callsite(meta).is_never()).then_some(LogWriter(subscriber, meta))
    }

    pub(crate) fn say(&self, message: &str, about: About<'_>) {
        fn value<T: Value>(value: &Option<T>) -> Option<&dyn Value> {
            value.as_ref().map(|value| value as _)
        }
        let LogWriter(subscriber, meta) = self;
        let (message, trace_id, span_id) = (display(message), about.trace_id.map(display), about.span_id.map(display));
        let values =
            [Some(&message as _), value(&trace_id), value(&span_id), value(&about.agent_id), value(&about.reason)];
        if subscriber.enabled(meta) {
            let values = meta.fields().value_set_all(&values);
            // A layer that panics on our line must not cost a span, or a thread of ours.
            _ = catch_unwind(AssertUnwindSafe(|| subscriber.event(&Event::new_child_of(None, meta, &values))));
        }
    }
}
