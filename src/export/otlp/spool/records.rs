//! The files of a spool: stored format 2, which `docs/reference.md` describes.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use prost::Message;
use prost::bytes::{Buf, BufMut, Bytes};
use rustc_hash::FxHashSet;

use crate::export::otlp::annotations::ScoreKey;
use crate::export::otlp::request::Envelope;
use crate::export::otlp::{Item, Role, protobuf};
use crate::model::{Loss, Scope, Stage};

const START: &[u8] = b"jido-spool 2\n";
pub(super) const HEADER: usize = 16;

const ENVELOPE: u8 = 0;
const DONE: u8 = 1;
const SPAN: u8 = 2;
const OPEN_SPAN: u8 = 3;
/// Followed by one for each further [`Scope`].
const SCORE: u8 = 4;

/// Whether a file that starts so is a spool's, in any version of the format.
pub(in crate::export::otlp) fn is_of_a_spool(start: &[u8]) -> bool {
    start.starts_with(b"jido-spool ")
}

/// Files that only their owner can read.
pub(in crate::export::otlp) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// What the writer's own statistics need to know of a record.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub(super) spans: u16,
    pub(super) loss: Loss,
}

impl Tally {
    pub(super) const NONE: Tally = Tally { spans: 0, loss: Loss::None };
}

fn put(out: &mut Vec<u8>, kind: u8, tally: Tally, payload: &[u8]) {
    let start = out.len();
    out.extend([kind, tally.loss as u8]);
    out.put_u16_le(tally.spans);
    out.put_u32_le(payload.len() as u32);
    out.put_u32_le(crc32fast::hash(payload));
    out.put_u32_le(crc32fast::hash(&out[start..]));
    out.extend_from_slice(payload);
}

/// A file that records are added to.
pub(super) struct Writer {
    pub(super) path: PathBuf,
    file: File,
    /// How much has been written.
    len: u64,
    pending: Vec<u8>,
}

impl Writer {
    pub(super) fn create(path: PathBuf, envelope: &Envelope) -> io::Result<Writer> {
        let mut pending = START.to_vec();
        put(&mut pending, ENVELOPE, Tally::NONE, &envelope.encode_to_vec());
        Ok(Writer { file: private().create_new(true).append(true).open(&path)?, path, len: 0, pending })
    }

    pub(super) fn reopen(path: &Path) -> io::Result<Writer> {
        let file = private().append(true).open(path)?;
        Ok(Writer { len: file.metadata()?.len(), file, path: path.into(), pending: Vec::new() })
    }

    pub(super) fn len(&self) -> u64 {
        self.len + self.pending.len() as u64
    }

    /// Returns the record's offset, by which it is known from then on.
    pub(super) fn add(&mut self, item: &Item, tally: Tally) -> u64 {
        let kind = match item.role {
            Role::Score(key) => SCORE + key.scope() as u8,
            Role::Note(Stage::Open) => OPEN_SPAN,
            _ => SPAN,
        };
        let offset = self.len();
        put(&mut self.pending, kind, tally, &item.bytes);
        offset
    }

    pub(super) fn mark_done(&mut self, offsets: &[u64]) {
        if !offsets.is_empty() {
            put(&mut self.pending, DONE, Tally::NONE, &Vec::from_iter(offsets.iter().flat_map(|at| at.to_le_bytes())));
        }
    }

    /// Hands what was added to the system, which keeps it if the process dies. On an error none of it is in the file.
    pub(super) fn commit(&mut self) -> io::Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.file.write_all(&pending).inspect_err(|_| _ = self.file.set_len(self.len))?;
        self.len += pending.len() as u64;
        Ok(())
    }
}

pub(in crate::export::otlp) struct Record {
    pub(super) offset: u64,
    pub(in crate::export::otlp) item: Item,
    pub(super) tally: Tally,
}

/// The records of a file that are not done.
pub(in crate::export::otlp) struct Contents {
    pub(in crate::export::otlp) records: Vec<Record>,
    /// Some bytes were no whole record.
    pub(in crate::export::otlp) is_damaged: bool,
}

/// The kind, tally and payload of the record that `bytes` starts with, if it is whole.
fn record(bytes: &[u8]) -> Option<(u8, Tally, &[u8])> {
    let (mut header, rest) = bytes.split_at_checked(HEADER)?;
    let checked = crc32fast::hash(&header[..HEADER - 4]);
    let (kind, loss, spans) = (header.get_u8(), header.get_u8(), header.get_u16_le());
    let (len, sum) = (header.get_u32_le(), header.get_u32_le());
    let payload =
        rest.get(..len as usize).filter(|payload| header.get_u32_le() == checked && crc32fast::hash(payload) == sum)?;
    let loss = *[Loss::None, Loss::Cut, Loss::Shed].get(usize::from(loss))?;
    Some((kind, Tally { spans, loss }, payload))
}

/// `died` becomes the end of the spans that were open. Without it they stay notes.
pub(in crate::export::otlp) fn read(path: &Path, died: Option<SystemTime>) -> io::Result<Contents> {
    let bytes = Bytes::from(std::fs::read(path)?);
    // One that was torn as it was made holds nothing.
    if !bytes.starts_with(START) && !START.starts_with(&bytes) {
        let what =
            if is_of_a_spool(&bytes) { "a later version of tracing-jido wrote it" } else { "it is no file of a spool" };
        return Err(io::Error::new(io::ErrorKind::InvalidData, what));
    }
    let (mut records, mut done, mut envelope) = (Vec::new(), FxHashSet::default(), None);
    let (mut at, mut is_damaged) = (START.len(), false);
    while at < bytes.len() {
        let Some((kind, tally, payload)) = record(&bytes[at..]) else {
            (at, is_damaged) = (at + 1, true);
            continue;
        };
        let offset = at as u64;
        at += HEADER + payload.len();
        let (bytes, role) = match (kind, died) {
            (ENVELOPE, _) => {
                envelope = Envelope::decode(payload).ok().map(Arc::new);
                continue;
            }
            (DONE, _) => {
                done.extend(payload.as_chunks().0.iter().copied().map(u64::from_le_bytes));
                continue;
            }
            (SPAN, _) => (bytes.slice_ref(payload), Role::Leaf),
            (OPEN_SPAN, Some(died)) => (protobuf::ending_at(payload, died), Role::Leaf),
            (OPEN_SPAN, None) => (bytes.slice_ref(payload), Role::Note(Stage::Open)),
            _ => match Scope::ALL.get(usize::from(kind - SCORE)) {
                Some(scope) => (bytes.slice_ref(payload), Role::Score(ScoreKey::of(*scope, payload))),
                None => return Err(io::Error::new(io::ErrorKind::InvalidData, "it has a record of no known kind")),
            },
        };
        records.push(Record { offset, item: Item { bytes, role, envelope: envelope.clone() }, tally });
    }
    records.retain(|record| !done.contains(&record.offset));
    Ok(Contents { records, is_damaged })
}
