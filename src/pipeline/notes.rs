//! Notes for the spool: copies of the spans that a kill would lose, as they are open or wait to learn if their run is kept.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pipeline;
use super::settle::take_host_ids;
use crate::conventions::KILLED;
use crate::export::{Queues, Signal};
use crate::model::{Stage, Status};
use crate::observe::stats::Disposition;
use crate::raw::{Cause, Note};
use crate::run::{Closed, Keep};

/// With the time between checks, these keep the promise of two seconds for an open span and one for a closed one.
const OPEN_FOR: Duration = Duration::from_millis(1200);
const HELD_FOR: Duration = Duration::from_millis(300);

impl Pipeline {
    #[inline]
    pub(crate) fn keeps_notes(&self) -> bool {
        self.released.is_some()
    }

    /// Passes on what has been queued, with a note for each ancestor of it that is still to come.
    pub(super) fn post(&self, queues: &mut Queues, signal: Option<&Signal>) {
        for note in std::mem::take(&mut queues.owed) {
            note.take_draft().into_iter().for_each(|draft| self.queue_note(draft, &note, Stage::Open, queues));
        }
        let released = self.released.as_ref().map(|released| std::mem::take(&mut *released.lock()));
        queues.post(&released.unwrap_or_default(), signal);
    }

    pub(super) fn note_waiting_spans(&self, queues: &mut Queues) {
        let (now, mut due, mut runs) = (Instant::now(), Vec::new(), Vec::new());
        let policies = self.policies.load();
        self.table.each(|span| {
            let (age, raw) = (now - span.raw.start, &mut *span.raw);
            // The host's layer gives a span its ids only once it is sure to be exported.
            if span.has_left
                || !raw.context.is_sampled()
                || span.host_span.as_ref().is_some_and(|of| of.context().is_none())
            {
                return;
            }
            runs.extend((span.depth == 0 && age > HELD_FOR && self.bridge.is_none()).then(|| span.run.clone()));
            let state =
                (1 + raw.fields.heap_bytes() + raw.fields.iter().len() + usize::from(raw.progress.has_returned)) as u32;
            let state = Some((state, policies.of_span(raw).privacy));
            if age > OPEN_FOR && span.watch.noted != state && span.run.tree.lock().keep != Keep::No {
                span.watch.noted = state;
                due.extend(
                    raw.own_note().cloned().map(|note| (note, raw.snapshot(), span.host_span.clone(), Stage::Open)),
                );
            }
        });
        for run in runs {
            for raw in run.tree.lock().unnoted(now.checked_sub(HELD_FOR).unwrap_or(now)) {
                due.extend(raw.own_note().cloned().map(|note| (note, raw.snapshot(), None, Stage::Held)));
            }
        }
        for (note, raw, host_span, stage) in due {
            raw.cover(Some(&note), &mut queues.owed);
            self.queue_note(Closed { raw: Box::new(raw), host_span, bytes: 0 }, &note, stage, queues);
            queues.is_full().then(|| self.post(queues, None));
        }
    }

    fn queue_note(&self, mut copy: Closed, note: &Arc<Note>, stage: Stage, queues: &mut Queues) {
        self.bridge.iter().for_each(|bridge| take_host_ids(bridge, &mut copy));
        let raw = &mut *copy.raw;
        raw.progress.stage = if raw.progress.has_returned { Stage::Held } else { stage };
        if stage == Stage::Open {
            self.read_open(raw, Instant::now());
            if raw.progress.has_returned {
                raw.conclude(None, true);
            } else {
                raw.fail(Cause::Status, Some(KILLED), "the process was killed while this span was open");
                raw.status = Status::Error;
            }
        }
        queues.push(raw, None, Disposition::Filtered);
        self.released.iter().for_each(|released| note.mark_written(raw.context.span_id(), released));
    }
}
