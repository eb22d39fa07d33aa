//! Spans that have been at work for too long, and the list of all that are open.

use std::sync::Weak;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Pipeline;
use crate::observe::{diagnostics, logs};
use crate::raw::RawSpan;
use crate::run::Keep;

/// How often open spans are looked at.
pub(super) const CHECK_EVERY: Duration = Duration::from_millis(250);
/// How many times its slow threshold a span has to be open to get a line.
const OVERDUE: u32 = 10;

/// Thousands of open spans take a while to look at, and are then looked at less often.
pub(super) fn pause_after(start_of_check: Instant) -> Duration {
    (1000 * start_of_check.elapsed()).clamp(CHECK_EVERY, 3 * CHECK_EVERY)
}

impl Pipeline {
    /// Without a destination there is no worker, so the first run starts a thread that only watches.
    #[inline]
    pub(crate) fn start_watching(&self) {
        if let Some((once, pipeline)) = &self.watcher {
            once.call_once(|| watch_alone(pipeline.clone()));
        }
    }

    /// Keeps the runs of slow spans, and says which spans seem to hang.
    pub(super) fn watch(&self) {
        let (now, policies) = (Instant::now(), self.policies.load());
        let (mut slow_runs, mut overdue) = (Vec::new(), Vec::new());
        self.table.each(|span| {
            let raw = &span.raw;
            if span.watch.is_overdue || span.has_left || !raw.progress.is_at_work() {
                return;
            }
            let (age, slow) = (now - raw.start, policies.of_span(raw).slow(raw.kind));
            if age > slow && !std::mem::replace(&mut span.watch.is_slow, true) && !span.is_sure {
                slow_runs.push(span.run.clone());
            }
            let limit = slow.saturating_mul(OVERDUE).max(CHECK_EVERY);
            if age > limit {
                span.watch.is_overdue = true;
                overdue.push((raw.snapshot(), span.level, limit));
            }
        });
        for run in slow_runs {
            let mut tree = run.tree.lock();
            if tree.keep == Keep::IfInteresting {
                tree.keep = Keep::Yes;
                self.release(tree, &run, None);
            }
        }
        if overdue.is_empty() {
            return;
        }
        let (mut parents, mut inner) = (FxHashMap::default(), Vec::new());
        self.table.each(|span| {
            let (id, parent) = (span.raw.context.span_id(), span.raw.parent.id().0);
            parents.insert(id, parent);
            inner.extend((span.watch.is_overdue && !span.raw.callsite.is_internal()).then_some(parent));
        });
        let mut outer = FxHashSet::default();
        while let Some(id) = inner.pop() {
            inner.extend(parents.get(&id).filter(|_| outer.insert(id)));
        }
        for (mut raw, level, limit) in overdue.into_iter().filter(|(raw, ..)| !outer.contains(&raw.context.span_id())) {
            self.read_open(&mut raw, now);
            logs::still_running(&raw, limit, level, &self.shared);
        }
    }

    /// A copy of each open span, as it stands.
    pub(crate) fn open_spans(&self) -> Vec<RawSpan> {
        let mut spans = Vec::new();
        self.table.each(|span| spans.extend((!span.has_left).then(|| span.raw.snapshot())));
        let now = Instant::now();
        spans.iter_mut().for_each(|raw| self.read_open(raw, now));
        spans
    }

    /// Makes the snapshot of an open span fit to be shown.
    pub(super) fn read_open(&self, raw: &mut RawSpan, now: Instant) {
        raw.privacy = raw.privacy.stricter(self.policies.load().of_span(raw).privacy);
        raw.read_outcome(&Default::default());
        raw.end = now.max(raw.start);
    }
}

#[cold]
fn watch_alone(pipeline: Weak<Pipeline>) {
    _ = diagnostics::spawn("jido-watch", move || {
        while let Some(pipeline) = pipeline.upgrade().filter(|pipeline| !pipeline.is_shut_down()) {
            let start = Instant::now();
            pipeline.watch();
            drop(pipeline);
            std::thread::sleep(pause_after(start));
        }
    });
}
