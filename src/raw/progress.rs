//! When things happened to a span.

use std::time::{Duration, Instant, SystemTime};

use crate::model::Stage;

/// Entering and leaving a finished span this long after its work is no part of that work.
const LONG_AFTER: Duration = Duration::from_secs(1);

/// Turns the monotonic clock's readings into dates, so that a step of the wall clock changes no duration.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant, SystemTime);

impl Clock {
    /// The time now, by the parent's clock while that is recent.
    #[inline]
    pub(crate) fn read(parent: Option<Clock>) -> (Clock, Instant) {
        let now = Instant::now();
        let recent = parent.filter(|Clock(set, _)| now - *set < Duration::from_secs(1));
        (recent.unwrap_or_else(|| Clock(now, SystemTime::now())), now)
    }

    pub(crate) fn date(self, moment: Instant) -> SystemTime {
        self.1 + (moment - self.0)
    }
}

/// What happened to a span while it was open.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// Its last exit, record or own event.
    pub(crate) last: Option<Instant>,
    /// The same, leaving out the entries in which nothing was recorded.
    pub(crate) last_work: Option<Instant>,
    pub(crate) closed: Option<Instant>,
    /// How many times it is entered now.
    pub(crate) depth: u32,
    pub(crate) open_streams: u32,
    pub(crate) entered: bool,
    /// It was entered again after it had been left, as a future's is.
    pub(crate) has_yielded: bool,
    /// Something was recorded since it was entered.
    is_working: bool,
    pub(crate) outcome: bool,
    /// It declared an outcome field or began a stream, or was still open at shutdown.
    pub(crate) expects_outcome: bool,
    pub(crate) has_request: bool,
    /// It had its own `ret` or `err` event or a `record_result(Ok)`, so nothing more is to come.
    pub(crate) has_returned: bool,
    /// It was made or entered by a destructor during a panic that is not its own.
    pub(crate) amid_panic: bool,
    /// Its stream was recorded in one piece, afterwards.
    pub(crate) is_buffered: bool,
    pub(super) is_read: bool,
    pub(crate) stage: Stage,
    /// Its `note` is its own, and not an ancestor's.
    pub(super) has_own_note: bool,
    /// How many attempts have ended.
    pub(crate) attempt: u8,
    /// An adapter's call has yet to succeed or fail.
    #[cfg_attr(not(any(feature = "reqwest", feature = "aws")), allow(dead_code))]
    pub(crate) is_calling: bool,
    /// An adapter saw all of a response that will not be read as a reply: it cannot be unpacked, or is too long, or is an error's.
    pub(crate) is_reply_trusted: bool,
    /// A bit for each [`Step`](super::Step) of the current attempt.
    pub(super) steps: u8,
}

impl Progress {
    /// Notes work. While the span is entered its exit is still to come, so the clock is mostly spared.
    #[inline]
    pub(crate) fn work(&mut self) {
        self.is_working = self.depth > 0;
        if self.depth == 0 || self.has_returned {
            self.work_at(Instant::now());
        }
    }

    pub(crate) fn work_at(&mut self, at: Instant) {
        (self.last, self.last_work, self.is_working) = (Some(at), Some(at), self.depth > 0);
    }

    #[inline]
    pub(crate) fn exit(&mut self) {
        self.depth = self.depth.saturating_sub(1);
        match (self.depth, self.is_working) {
            (0, true) => self.work_at(Instant::now()),
            (0, false) => self.last = Some(Instant::now()),
            _ => {}
        }
    }

    /// When a span with an outcome was done. `children` is the last end of a child.
    pub(super) fn done(&self, children: Option<Instant>) -> Option<Instant> {
        let work = self.last_work.and(self.last_work.max(children));
        work.filter(|work| self.last > Some(*work + LONG_AFTER)).or(self.last)
    }

    /// Whether its work may be going on, as against its being only kept open.
    pub(crate) fn is_at_work(&self) -> bool {
        !self.has_returned && (!self.outcome || self.depth > 0 || self.open_streams > 0)
    }

    /// Whether the span's end could be the time of its close, which costs a clock reading.
    pub(crate) fn may_end_at_close(&self) -> bool {
        !(self.outcome && self.last.is_some() && self.depth == 0)
    }
}
