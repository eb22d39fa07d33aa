//! Reads spans back from a file of JSON lines or a spool.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::request::Envelope;
use super::spool::directory::{self, Owner};
use super::spool::records;
use super::{Item, Role};
use crate::conventions::{gen_ai, openinference};
use crate::model::{Scope, Score, Stage};
use crate::util::text::Text;

/// A longer line is not read. One span can have several fields of 32 MiB.
const LINE_LIMIT: u64 = 512 << 20;

/// Spans of one process.
pub(crate) struct Stored {
    pub(crate) spans: Vec<Span>,
    /// They are open in a process that is alive.
    pub(crate) are_running: bool,
    pub(super) envelope: Arc<Envelope>,
    /// Scores as a Phoenix takes them.
    pub(super) scores: Vec<Item>,
}

pub(crate) trait Reader {
    fn take(&mut self, stored: Stored) -> io::Result<()>;
    /// Names something that cannot be read.
    fn flaw(&mut self, message: String);
    /// This many bytes of all have been read.
    fn progress(&mut self, _read: u64, _of: u64) {}
    /// Whether it wants the files of a process that is alive.
    fn takes_live(&self) -> bool;
    /// The files of a dead owner have been read, and are still locked.
    fn finish_owner(&mut self, _name: &str, _files: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }
}

/// A directory is taken for a spool.
pub(crate) fn read(path: &Path, reader: &mut impl Reader) -> io::Result<()> {
    if path.is_dir() { read_spool(path, reader) } else { read_lines(path, reader) }
}

fn read_lines(path: &Path, reader: &mut impl Reader) -> io::Result<()> {
    let file = File::open(path)?;
    let (size, mut lines, mut line, mut read) = (file.metadata()?.len(), BufReader::new(file), Vec::new(), 0);
    match lines.fill_buf()? {
        start if records::is_of_a_spool(start) => {
            return Err(io::Error::other("it is one file of a spool; give its directory"));
        }
        [0x1f, 0x8b, ..] => return Err(io::Error::other("it is compressed; unpack it with gunzip")),
        [b'{', b'\r' | b'\n', ..] => {
            // Pretty-printed, so its lines mean nothing.
            let mut requests = serde_json::Deserializer::from_reader(lines).into_iter();
            return requests.try_for_each(|request| take_request(request?, reader));
        }
        _ => {}
    }
    for number in 1.. {
        line.clear();
        match (&mut lines).take(LINE_LIMIT).read_until(b'\n', &mut line)? as u64 {
            0 => break,
            LINE_LIMIT => read += LINE_LIMIT + lines.skip_until(b'\n')? as u64,
            count => read += count,
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let request = match serde_json::from_slice::<ExportTraceServiceRequest>(text) {
            Ok(request)
                if !request.resource_spans.is_empty() || memchr::memmem::find(text, b"resourceSpans").is_some() =>
            {
                request
            }
            _ if text.is_empty() => continue,
            parsed => {
                let why = parsed
                    .err()
                    .map_or("it has no `resourceSpans`".into(), |cause| cause.to_string().replace(" line 1 ", " "));
                reader.flaw(format!("{}:{number}: it is not OTLP's JSON: {why}", path.display()));
                continue;
            }
        };
        take_request(request, reader)?;
        reader.progress(read, size);
    }
    Ok(())
}

fn take_request(request: ExportTraceServiceRequest, reader: &mut impl Reader) -> io::Result<()> {
    for of_resource in request.resource_spans {
        let resource = of_resource.resource.unwrap_or_default().encode_to_vec();
        for of_scope in of_resource.scope_spans {
            let envelope =
                Envelope { resource: resource.clone(), scope: of_scope.scope.unwrap_or_default().encode_to_vec() };
            reader.take(Stored {
                spans: of_scope.spans,
                are_running: false,
                envelope: envelope.into(),
                scores: Vec::new(),
            })?;
        }
    }
    Ok(())
}

fn read_spool(directory: &Path, reader: &mut impl Reader) -> io::Result<()> {
    let listing = directory::list(directory)?;
    listing.foreign.iter().for_each(|path| reader.flaw(format!("{}: it is no file of a spool", path.display())));
    let (size, mut read) = (listing.owners.values().flatten().map(|(_, size)| size).sum(), 0);
    for (name, listed) in listing.owners.into_iter().filter(|(_, files)| !files.is_empty()) {
        // A spool that cannot be written to, such as a copy, has no live owner.
        let locked = Owner::lock(directory, &name);
        let died = locked
            .as_ref()
            .map_or_else(|_| listed.last()?.0.metadata().ok()?.modified().ok(), |owner| Some(owner.as_ref()?.died));
        if died.is_none() && !reader.takes_live() {
            reader.flaw(format!(
                "{}: a running process has these spans, and will send them",
                directory.join(name).display()
            ));
            continue;
        }
        let files = locked.iter().flatten().next().map_or(listed, Owner::files);
        let mut whole = Vec::new();
        for (at, (path, bytes)) in files.iter().enumerate() {
            let mut contents = match records::read(path, died) {
                Ok(contents) => contents,
                // Its owner has sent it meanwhile.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                Err(cause) => {
                    reader.flaw(format!("{}: {cause}", path.display()));
                    continue;
                }
            };
            if contents.is_damaged && died.is_some() {
                reader.flaw(format!("{}: a part of it is torn or damaged", path.display()));
            }
            if path.extension().is_some_and(|ending| ending == "open") {
                directory::drop_replaced(&mut contents.records, at.checked_sub(1).map(|last| &*files[last].0));
            }
            let items = Vec::from_iter(contents.records.into_iter().map(|record| record.item));
            for items in
                items.chunk_by(|a, b| (a.role == Role::Note(Stage::Open)) == (b.role == Role::Note(Stage::Open)))
            {
                let (scores, spans): (Vec<_>, Vec<_>) =
                    items.iter().cloned().partition(|item| matches!(item.role, Role::Score(_)));
                let spans = spans.into_iter().filter_map(|item| Span::decode(item.bytes).ok()).collect();
                let (are_running, envelope) =
                    (items[0].role == Role::Note(Stage::Open), items[0].envelope.clone().unwrap_or_default());
                reader.take(Stored { spans, are_running, envelope, scores })?;
            }
            read += bytes;
            reader.progress(read, size);
            whole.push(path.clone());
        }
        locked.iter().flatten().try_for_each(|_| reader.finish_owner(&name, &whole))?;
    }
    Ok(())
}

pub(crate) fn ids(trace: &[u8], span: &[u8]) -> (TraceId, SpanId) {
    (TraceId::from_bytes(trace.try_into().unwrap_or_default()), SpanId::from_bytes(span.try_into().unwrap_or_default()))
}

/// A text or a number.
pub(crate) fn text(attribute: &KeyValue) -> Option<Text<'_>> {
    match attribute.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text.into()),
        Value::IntValue(int) => Some(int.to_string().into()),
        Value::DoubleValue(float) => Some(float.to_string().into()),
        _ => None,
    }
}

pub(crate) fn find<'s>(attributes: &'s [KeyValue], key: &str) -> Option<Text<'s>> {
    text(attributes.iter().find(|attribute| attribute.key == key)?)
}

/// The scores on a span, in either convention.
pub(crate) fn scores(span: &Span) -> Vec<Score<'_>> {
    fn score<'s>(get: impl Fn(usize) -> Option<Text<'s>>, scope: Scope) -> Option<Score<'s>> {
        let annotator =
            get(4).and_then(|given| ["HUMAN", "LLM"].into_iter().find(|known| *known == given)).unwrap_or("CODE");
        let value = get(1).and_then(|text| text.parse().ok());
        Some(Score {
            name: get(0)?,
            value,
            label: get(2),
            explanation: get(3),
            annotator,
            id: get(5),
            metadata: get(6),
            scope,
            made: Instant::now(),
        })
    }
    let mut scores = Vec::new();
    if span.attributes.iter().any(|attribute| attribute.key.contains("annotations.")) {
        for (scope, list) in Scope::ALL.into_iter().zip(openinference::SCORES) {
            let of = |index| {
                score(
                    |key| find(&span.attributes, &format!("{list}.{index}.{}", openinference::SCORE_KEYS[key])),
                    scope,
                )
            };
            scores.extend((0..).map_while(of));
        }
        return scores;
    }
    for event in span.events.iter().filter(|event| event.name == gen_ai::EVALUATION) {
        let scope = find(&event.attributes, gen_ai::SCORE_SCOPE);
        let scope = Scope::ALL.into_iter().find(|known| scope.as_deref() == Some(known.word())).unwrap_or(Scope::Span);
        scores.extend(score(|key| find(&event.attributes, gen_ai::SCORE_KEYS[key]), scope));
    }
    scores
}
