//! The files that this process answers for: its own, and those of one dead owner at a time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Release;
use std::time::SystemTime;
use std::{fs, io};

use opentelemetry::trace::SpanId;
use rustc_hash::FxHashSet;

use super::directory::{self, Directory, Owner};
use super::notes::Notes;
use super::records::{self, HEADER, Record, Tally, Writer};
use crate::export::Shared;
use crate::export::otlp::Item;
use crate::export::otlp::protobuf::span_id;
use crate::export::otlp::request::Envelope;
use crate::export::queue::Receipt;
use crate::model::Loss;
use crate::observe::diagnostics::Topic;
use crate::observe::stats::Disposition;

/// The size at which a file of spans is ended, unless the spool or the memory bound is small.
const SEGMENT: u64 = 4 << 20;

/// A file of spans.
struct Segment {
    path: PathBuf,
    /// How many of its records are not done, and how many spans they count for.
    live: usize,
    spans: u64,
    /// The sender has its records.
    is_lent: bool,
    /// Set if its owner is dead.
    died: Option<SystemTime>,
    /// How many items had come when it was begun.
    position: u64,
}

/// Where an item is on disk.
#[derive(Clone, Copy)]
pub(super) struct Place {
    segment: u64,
    offset: u64,
    pub(super) tally: Tally,
}

pub(super) struct Store<'s> {
    directory: Directory,
    shared: &'s Shared,
    envelope: Envelope,
    pub(super) segment_size: u64,
    /// Only while this process has files.
    own: Option<Owner>,
    adopted: Option<Owner>,
    segments: BTreeMap<u64, Segment>,
    last_key: u64,
    writing: Option<(u64, Writer)>,
    pub(super) notes: Notes,
    /// The files that are not ours to read, and have been warned of.
    left_alone: FxHashSet<PathBuf>,
}

impl<'s> Store<'s> {
    /// `memory` is the destination's share.
    pub(super) fn new(directory: Directory, memory: u64, shared: &'s Shared) -> Self {
        let segment_size = SEGMENT.min(directory.limit / 16).min(memory / 8).max(4096);
        let (own, adopted, segments, last_key, writing, notes, left_alone) = Default::default();
        let envelope = Envelope::new(&shared.resource);
        Store {
            directory,
            shared,
            envelope,
            segment_size,
            own,
            adopted,
            segments,
            last_key,
            writing,
            notes,
            left_alone,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.directory.path
    }

    fn warn_unwritable(&self, cause: io::Error) {
        let path = self.path().display();
        self.shared.warn_now("spool", || {
            format!("the spool {path} cannot be written ({cause}), so spans wait in memory only")
        });
    }

    fn leave_alone(&mut self, path: PathBuf, why: impl std::fmt::Display) {
        let name = self.shared.redactor.shown(&path.to_string_lossy(), 300);
        if self.left_alone.insert(path) {
            let topic = Topic("spool file", self.left_alone.len().min(10));
            self.shared.diagnostics.hint(topic, || format!("{name} is left alone: {why}"));
            self.shared.diagnostics.write_waiting();
        }
    }

    /// Whether spans of this process wait on disk alone, so that later ones must go behind them.
    pub(super) fn has_backlog(&self) -> bool {
        self.segments.values().any(|segment| !segment.is_lent && segment.died.is_none())
    }

    /// Whether anything that came before `position` waits on disk alone.
    pub(super) fn has_unlent_before(&self, position: u64) -> bool {
        self.segments.values().any(|segment| !segment.is_lent && segment.position < position)
    }

    pub(super) fn end_segment(&mut self) {
        self.writing = None;
    }

    /// Writes items, whose receipts then count nothing more. Returns their places; if the disk fails, for fewer.
    pub(super) fn write(&mut self, items: &mut [(&Item, &mut Receipt)], is_lent: bool, position: u64) -> Vec<Place> {
        let mut places = Vec::with_capacity(items.len());
        while places.len() < items.len() {
            let from = places.len();
            if let Err(cause) = self.write_some(&mut items[from..], (is_lent, position), &mut places) {
                self.warn_unwritable(cause);
                break;
            }
        }
        places
    }

    fn write_some(
        &mut self,
        items: &mut [(&Item, &mut Receipt)],
        (is_lent, position): (bool, u64),
        places: &mut Vec<Place>,
    ) -> io::Result<()> {
        let size = |(item, _): &(&Item, _)| (HEADER + item.bytes.len()) as u64;
        let first = items.first().map_or(0, size);
        let fits = |(key, writer): &(u64, Writer)| {
            self.segments.get(key).is_some_and(|of| of.is_lent == is_lent) && writer.len() + first <= self.segment_size
        };
        let (key, mut writer) = match self.writing.take().filter(fits) {
            Some(writing) => writing,
            None => {
                self.make_room(first.max(self.segment_size))?;
                self.last_key += 1;
                let ending = format!("{:010}.spans", self.last_key);
                (self.last_key, Writer::create(self.owner()?.path(&ending), &self.envelope)?)
            }
        };
        let mut added = Vec::new();
        for entry in items.iter_mut() {
            if !added.is_empty() && writer.len() + size(entry) > self.segment_size {
                break;
            }
            let tally = Tally { spans: entry.1.hand_over(), loss: entry.1.loss };
            added.push(Place { segment: key, offset: writer.add(entry.0, tally), tally });
        }
        if let Err(cause) = writer.commit() {
            (!self.segments.contains_key(&key)).then(|| fs::remove_file(&writer.path));
            items.iter_mut().zip(added).for_each(|((_, receipt), place)| receipt.take_back(place.tally.spans));
            return Err(cause);
        }
        let begun = || Segment { path: writer.path.clone(), live: 0, spans: 0, is_lent, died: None, position };
        let (segment, spans) = (
            self.segments.entry(key).or_insert_with(begun),
            added.iter().map(|of| u64::from(of.tally.spans)).sum::<u64>(),
        );
        (segment.live, segment.spans) = (segment.live + added.len(), segment.spans + spans);
        self.shared.counters.spooled.fetch_add(spans, Release);
        let noted = items[..added.len()].iter().filter(|(item, _)| self.notes.has(item));
        self.release(Vec::from_iter(noted.filter_map(|(item, _)| span_id(&item.bytes))));
        self.writing = Some((key, writer));
        places.extend(added);
        Ok(())
    }

    fn owner(&mut self) -> io::Result<&Owner> {
        let owner = self.own.take().map_or_else(|| self.directory.new_owner(), Ok)?;
        Ok(self.own.insert(owner))
    }

    pub(super) fn note(&mut self, items: &[&Item]) {
        let size = items.iter().map(|item| (HEADER + item.bytes.len()) as u64).sum::<u64>();
        let mut add = || {
            let (before, step) = (self.notes.len(), self.segment_size);
            if before == 0 || before / step < (before + size) / step {
                self.make_room(size.max(step))?;
            }
            self.owner()?;
            let Some(owner) = &self.own else { return Ok(()) };
            self.notes.compact(step, owner, &self.envelope)?;
            owner.show_alive();
            self.notes.add(items, owner, &self.envelope)
        };
        add().unwrap_or_else(|cause| self.warn_unwritable(cause));
    }

    pub(super) fn release(&mut self, ids: Vec<SpanId>) {
        if !ids.is_empty() {
            self.notes.release(ids).unwrap_or_else(|cause| self.warn_unwritable(cause));
        }
    }

    /// Counts what became of stored items, and takes them off the disk.
    pub(super) fn finish(&mut self, mut done: Vec<(Place, Disposition, Loss)>) {
        done.sort_by_key(|(place, ..)| place.segment);
        for group in done.chunk_by(|a, b| a.0.segment == b.0.segment) {
            let (key, mut spans) = (group[0].0.segment, 0);
            for (place, disposition, loss) in group {
                (0..place.tally.spans)
                    .for_each(|_| self.shared.counters.ended(*disposition, place.tally.loss.max(*loss)));
                spans += u64::from(place.tally.spans);
            }
            // It may have had to make room meanwhile.
            let Some(segment) = self.segments.get_mut(&key) else { continue };
            (segment.live, segment.spans) = (segment.live - group.len(), segment.spans - spans);
            self.shared.counters.spooled.fetch_sub(spans, Release);
            if segment.live == 0 {
                self.remove(key);
                continue;
            }
            let mut reopened = None;
            let writer = match &mut self.writing {
                Some((writing, writer)) if *writing == key => Some(writer),
                _ => Writer::reopen(&segment.path).ok().map(|writer| reopened.insert(writer)),
            };
            // If this fails, they are sent twice at worst.
            if let Some(writer) = writer {
                writer.mark_done(&Vec::from_iter(group.iter().map(|(place, ..)| place.offset)));
                _ = writer.commit();
            }
        }
    }

    pub(super) fn has(&self, place: &Place) -> bool {
        self.segments.contains_key(&place.segment)
    }

    fn forget(&mut self, key: u64) -> Option<Segment> {
        self.writing.take_if(|(writing, _)| *writing == key);
        self.segments.remove(&key).inspect(|segment| _ = self.shared.counters.spooled.fetch_sub(segment.spans, Release))
    }

    fn remove(&mut self, key: u64) -> Option<Segment> {
        self.forget(key).inspect(|segment| _ = fs::remove_file(&segment.path))
    }

    /// Reads the oldest file that the sender does not have yet. Returns its position, and its items with their places.
    pub(super) fn lend(&mut self) -> Option<(u64, Vec<(Item, Place)>)> {
        let unlent = self.segments.iter_mut().filter(|(_, segment)| !segment.is_lent);
        let (&key, segment) = unlent.min_by_key(|(key, segment)| (segment.position, **key))?;
        self.writing.take_if(|(writing, _)| *writing == key);
        let (is_adopted, position, path) = (segment.died.is_some(), segment.position, segment.path.clone());
        let contents = records::read(&path, segment.died);
        let records = contents.as_ref().map_or(&[][..], |contents| &contents.records);
        let lent = Vec::from_iter(records.iter().map(|Record { offset, item, tally }| {
            let tally = if is_adopted { Tally { spans: 1, ..*tally } } else { *tally };
            (item.clone(), Place { segment: key, offset: *offset, tally })
        }));
        let (spans, counters) =
            (lent.iter().map(|(_, place)| u64::from(place.tally.spans)).sum::<u64>(), &self.shared.counters);
        let expected = std::mem::replace(&mut segment.spans, spans);
        (segment.is_lent, segment.live) = (true, lent.len());
        (expected..spans).for_each(|_| counters.came());
        (spans..expected).for_each(|_| counters.ended(Disposition::Failed, Loss::None));
        counters.spooled.fetch_add(spans.wrapping_sub(expected), Release);
        if spans < expected {
            self.shared.trouble.lock().loss = Some("a file of the spool was damaged or removed".into());
        }
        match contents {
            Ok(contents) => {
                let damage = || format!("{} is torn or damaged; the rest of it is sent", path.display());
                contents.is_damaged.then(|| self.shared.warn_now("spool damage", damage));
                lent.is_empty().then(|| self.remove(key));
            }
            Err(cause) => {
                self.forget(key);
                self.leave_alone(path, cause);
            }
        }
        Some((position, lent))
    }

    /// If something has removed this process's files, counts what was only there as lost, and returns `true`.
    pub(super) fn notice_removal(&mut self) -> bool {
        if self.own.take_if(|own| !own.path("lock").exists()).is_none() {
            return false;
        }
        self.notes.clear();
        let own = self.segments.iter().filter(|(_, segment)| segment.died.is_none()).map(|(key, _)| *key);
        let gone = Vec::from_iter(own).into_iter().filter_map(|key| self.remove(key));
        let lost: u64 = gone.filter(|segment| !segment.is_lent).map(|segment| segment.spans).sum();
        (0..lost).for_each(|_| self.shared.counters.ended(Disposition::Failed, Loss::None));
        if lost > 0 {
            self.shared.lose(lost as usize, "spans", &format!("the files in {} were removed", self.path().display()));
        }
        true
    }

    /// Says so if spans wait here that this process will not send, as after a change of key.
    pub(super) fn mention_others(&self) {
        let is_idle = |(path, _): &(PathBuf, u64)| {
            path.metadata().and_then(|of| of.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 0))
        };
        let owners = directory::list(self.path()).unwrap_or_default().owners;
        if owners
            .iter()
            .any(|(name, files)| !self.directory.is_ours(name) && !files.is_empty() && files.iter().all(is_idle))
        {
            let path = self.path().display();
            self.shared.warn_now("spool others", || {
                format!("{path} holds spans for another URL, protocol or key, which stay there; `jido send` can deliver them")
            });
        }
    }

    /// Lets go of the locks that guard nothing any more. Returns whether that was a dead owner's.
    pub(super) fn tidy(&mut self) -> bool {
        let has_any = |is_adopted| self.segments.values().any(|segment| segment.died.is_some() == is_adopted);
        self.own.take_if(|_| !has_any(false) && self.notes.is_empty());
        self.adopted.take_if(|_| !has_any(true)).is_some()
    }

    pub(super) fn show_alive(&self) {
        self.own.iter().filter(|_| !self.notes.is_empty()).for_each(Owner::show_alive);
    }

    /// Takes over the oldest dead owner of this destination.
    pub(super) fn adopt(&mut self) {
        let Some(listing) = self.adopted.is_none().then(|| directory::list(self.path()).ok()).flatten() else { return };
        listing.foreign.into_iter().for_each(|path| self.leave_alone(path, "it is no file of a spool"));
        for (name, files) in listing.owners {
            // One with no files has left only its lock, which anybody can remove.
            let is_wanted =
                self.directory.is_ours(&name) && files.iter().any(|(path, _)| !self.left_alone.contains(path));
            let is_own = self.own.as_ref().is_some_and(|own| own.name == name);
            let owner = (!is_own && (is_wanted || files.is_empty())).then(|| Owner::lock(self.path(), &name).ok()?);
            let Some(owner) = owner.flatten().filter(|_| is_wanted) else { continue };
            let paths = Vec::from_iter(owner.files().into_iter().map(|(path, _)| path));
            if let [.., last] = &paths[..]
                && *last == owner.path("open")
                && let (Ok(mut notes), Ok(mut writer)) = (records::read(last, None), Writer::reopen(last))
            {
                writer
                    .mark_done(&directory::drop_replaced(&mut notes.records, paths.iter().nth_back(1).map(|of| &**of)));
                _ = writer.commit();
            }
            for path in paths.into_iter().filter(|path| !self.left_alone.contains(path)) {
                self.last_key += 1;
                let segment = Segment { path, live: 0, spans: 0, is_lent: false, died: Some(owner.died), position: 0 };
                self.segments.insert(self.last_key, segment);
            }
            self.adopted = Some(owner);
            return;
        }
    }

    /// Removes the oldest files that no other live process has, until `needed` more bytes fit.
    fn make_room(&mut self, needed: u64) -> io::Result<()> {
        self.directory.create()?;
        let (listing, limit) = (directory::list(self.path())?, self.directory.limit);
        // The margin is for files that are still growing.
        let mut total =
            listing.owners.values().flatten().map(|(_, size)| size).sum::<u64>() + needed + self.segment_size;
        for (name, files) in listing.owners.into_iter().filter(|_| needed <= limit / 2) {
            let is_held = [&self.own, &self.adopted].into_iter().flatten().any(|owner| owner.name == name);
            let dead = (total > limit && !is_held).then(|| Owner::lock(self.path(), &name).ok()?).flatten();
            for (path, size) in files.into_iter().filter(|_| is_held || dead.is_some()) {
                if total > limit && self.evict(&path, is_held) {
                    total -= size;
                }
            }
        }
        if total > limit { Err(io::Error::other("it would pass its bound, JIDO_SPOOL_MB")) } else { Ok(()) }
    }

    fn evict(&mut self, path: &Path, is_held: bool) -> bool {
        let known = self
            .segments
            .iter()
            .find(|(_, of)| of.path == path)
            .map(|(key, of)| (*key, of.is_lent || of.died.is_none()));
        let counters = &self.shared.counters;
        let lost = match known {
            // What the sender has may yet be delivered.
            Some((key, true)) => self.remove(key).filter(|segment| !segment.is_lent).map_or(0, |segment| segment.spans),
            None if is_held => return false,
            _ => {
                let Ok(contents) = records::read(path, None) else { return false };
                known.into_iter().for_each(|(key, _)| _ = self.forget(key));
                _ = fs::remove_file(path);
                let spans = contents.records.len() as u64;
                (0..spans).for_each(|_| counters.came());
                spans
            }
        };
        (0..lost).for_each(|_| counters.ended(Disposition::QueueFull, Loss::None));
        let limit = self.directory.limit >> 20;
        self.shared.warn_now("spool bound", || {
            format!("the spool is at its bound of {limit} MiB (JIDO_SPOOL_MB), so its oldest spans are dropped")
        });
        true
    }
}
