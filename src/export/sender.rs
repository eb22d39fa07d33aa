//! A destination's thread: translates, packs requests, and makes the best of refusals.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use opentelemetry::trace::Status;
use opentelemetry::{Array, Context, KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;

use super::{BATCH_LIMIT, Batch, Destination, Parcel, Refusal, Shared};
use crate::Error;
use crate::conventions::openinference::keys;
use crate::observe::stats::Disposition;
use crate::util::text::{self, CUT_MARK};

/// A span that is refused alone is sent again with its values cut to each of these in turn.
const CUTS: [usize; 4] = [1 << 20, 128 << 10, 8 << 10, 256];

pub(crate) enum Mail {
    Batch(Arc<Batch>),
    /// Dropping the sender tells the waiter that all earlier mail is dealt with.
    Flush(mpsc::Sender<()>),
    Shutdown(mpsc::Sender<()>),
}

pub(crate) fn spawn(destination: Box<dyn Destination>, shared: Arc<Shared>) -> Result<mpsc::Sender<Mail>, Error> {
    let (post, mailbox) = mpsc::channel();
    let run = move || {
        // An exporter that is itself traced must not feed us.
        let _quiet = Context::enter_telemetry_suppressed_scope();
        Sender { destination, shared }.run(&mailbox);
    };
    thread::Builder::new().name("jido-sender".into()).spawn(run).map_err(|cause| Error::start("a thread", cause))?;
    Ok(post)
}

struct Sender {
    destination: Box<dyn Destination>,
    shared: Arc<Shared>,
}

impl Sender {
    fn run(mut self, mailbox: &mpsc::Receiver<Mail>) {
        while let Ok(first) = mailbox.recv() {
            // What piled up during the last request goes together.
            let (mut next, mut batches, mut bytes) = (Some(first), Vec::new(), 0);
            while let Some(Mail::Batch(batch)) = next {
                bytes += batch.bytes;
                batches.push(batch);
                next = if bytes < BATCH_LIMIT { mailbox.try_recv().ok() } else { None };
            }
            let all = batches.iter().flat_map(|batch| &batch.parcels);
            let parcels: Vec<_> = all.filter(|parcel| self.destination.accepts(&parcel.raw)).collect();
            self.pack(&parcels);
            drop(batches);
            self.shared.diagnostics.write_waiting();
            match next {
                Some(Mail::Flush(_done)) => _ = catch_unwind(AssertUnwindSafe(|| self.destination.flush())),
                Some(Mail::Shutdown(_done)) => {
                    _ = catch_unwind(AssertUnwindSafe(|| self.destination.shutdown()));
                    return;
                }
                _ => {}
            }
        }
    }

    fn translate(&self, parcel: &Parcel) -> SpanData {
        let (span, cut) = self.shared.translate(&parcel.raw, self.destination.target());
        if cut {
            parcel.cut.store(true, Relaxed);
        }
        span
    }

    fn pack(&mut self, parcels: &[&Parcel]) {
        if self.shared.retry_timer.is_stopped() {
            return parcels.iter().for_each(|parcel| parcel.meet(Disposition::Shutdown));
        }
        let (mut request, mut bytes) = (Vec::new(), 0);
        for parcel in parcels {
            let Ok(span) = catch_unwind(AssertUnwindSafe(|| self.translate(parcel))) else {
                parcel.meet(Disposition::Failed);
                self.shared.lose(1, "translating a span panicked");
                continue;
            };
            let size = wire_size(&span);
            if bytes + size > BATCH_LIMIT {
                self.deliver(&std::mem::take(&mut request), &CUTS);
                bytes = 0;
            }
            bytes += size;
            request.push(*parcel);
            self.destination.add(span, size, &parcel.raw);
        }
        self.deliver(&request, &CUTS);
    }

    /// Sends what was added of `parcels`. A refused request is translated anew, which spares every other request a copy.
    fn deliver(&mut self, parcels: &[&Parcel], cuts: &[usize]) {
        if parcels.is_empty() || self.shared.retry_timer.is_stopped() {
            return parcels.iter().for_each(|parcel| parcel.meet(Disposition::Shutdown));
        }
        let sent = catch_unwind(AssertUnwindSafe(|| self.destination.send(&self.shared)));
        let (lost, disposition, cause) =
            match sent.unwrap_or_else(|_| Err(Refusal::Failed("a span exporter panicked".into()))) {
                Ok(()) => (0, Disposition::Exported, None),
                Err(Refusal::Split(_)) if parcels.len() > 1 => {
                    return parcels.chunks(parcels.len().div_ceil(2)).for_each(|half| self.pack(half));
                }
                Err(Refusal::Split(cause)) => {
                    let mut span = self.translate(parcels[0]);
                    if let Some(tried) = cuts.iter().position(|limit| shrink(&mut span, *limit)) {
                        parcels[0].cut.store(true, Relaxed);
                        self.shared.warn_of_cut(|| format!("{cause} to a single span"));
                        self.destination.add(span, 0, &parcels[0].raw);
                        return self.deliver(parcels, &cuts[tried + 1..]);
                    }
                    (1, Disposition::Rejected, Some(cause))
                }
                Err(Refusal::Partial(lost, cause)) => (lost, Disposition::Rejected, Some(cause)),
                Err(Refusal::Failed(cause)) => (parcels.len(), Disposition::Failed, Some(cause)),
                Err(Refusal::Abandoned) => (parcels.len(), Disposition::Shutdown, None),
            };
        // A partial success tells how many were rejected, but not which.
        for (index, parcel) in parcels.iter().enumerate() {
            parcel.meet(if index < lost { disposition } else { Disposition::Exported });
        }
        if let Some(cause) = cause {
            self.shared.lose(lost, &cause);
        }
    }
}

/// At least the span's size in protobuf.
fn wire_size(span: &SpanData) -> usize {
    const FRAMING: usize = 20;
    let size = |attribute: &KeyValue| {
        let value = match &attribute.value {
            Value::String(text) => text.as_str().len(),
            Value::Array(Array::F64(numbers)) => numbers.len() * 11,
            Value::Array(Array::String(texts)) => texts.iter().map(|text| text.as_str().len() + FRAMING).sum(),
            _ => 0,
        };
        FRAMING + attribute.key.as_str().len() + value
    };
    let status = if let Status::Error { description } = &span.status { description.len() } else { 0 };
    let events =
        span.events.iter().map(|event| FRAMING + event.name.len() + event.attributes.iter().map(size).sum::<usize>());
    let contexts = span.links.iter().map(|link| &link.span_context).chain([&span.span_context]);
    let ids = contexts.map(|context| 4 * FRAMING + context.trace_state().header().len());
    span.name.len() + status + span.attributes.iter().map(size).chain(events).chain(ids).sum::<usize>()
}

/// Cuts each text to `limit` bytes, and lists to a few times that. Returns whether anything was over.
fn shrink(span: &mut SpanData, limit: usize) -> bool {
    let mut changed = false;
    let mut cut = |text: &str| {
        changed |= text.len() > limit;
        (text.len() > limit).then(|| format!("{}{CUT_MARK}", text::prefix(text, limit)))
    };
    if let Status::Error { description } = &mut span.status {
        cut(description).into_iter().for_each(|short| *description = short.into());
    }
    let mut lists = vec![&mut span.attributes];
    for event in &mut span.events.events {
        cut(&event.name).into_iter().for_each(|short| event.name = short.into());
        lists.push(&mut event.attributes);
    }
    for attribute in lists.into_iter().flatten() {
        cut(&attribute.value.as_str()).into_iter().for_each(|short| attribute.value = short.into());
    }
    let mut room = 16 * limit;
    let fits = |attribute: &&KeyValue| {
        room.checked_sub(attribute.key.as_str().len() + attribute.value.as_str().len())
            .inspect(|left| room = *left)
            .is_some()
    };
    let kept = span.attributes.iter().take_while(fits).count();
    let surplus = span.attributes.len() - kept;
    changed |= surplus > 0;
    span.dropped_attributes_count = span.dropped_attributes_count.saturating_add(surplus as u32);
    span.attributes.truncate(kept);
    if changed && !span.attributes.iter().any(|attribute| attribute.key.as_str() == keys::CONTENT) {
        span.attributes.push(KeyValue::new(keys::CONTENT, "cut"));
    }
    changed
}
