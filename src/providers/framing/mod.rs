//! Finds a stream's chunks in its bytes, wherever those were cut.

#[cfg(feature = "aws")]
mod aws;
mod events;

use serde::de::IgnoredAny;

use crate::util::text::{self, FIELD_LIMIT};
use events::{Events, is_whole};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// How the lines of server-sent events start.
const FIELDS: [&[u8]; 6] = [b"data:", b"event:", b":", b"id:", b"retry:", b"error: {"];
/// Unfinished JSON up to this size is tried again whenever it may have ended, and then each time that it has doubled.
const ALWAYS_TRIED: usize = 8 << 10;
pub(super) enum Frame<'a> {
    /// What should be a chunk's JSON.
    Data(&'a str),
    /// Bytes in no format that we know.
    Other(&'a [u8]),
    /// The start of a chunk whose end never came.
    Torn(&'a [u8]),
    /// A chunk was over the limit, or damaged.
    Lost,
}

type Take<'a> = &'a mut dyn FnMut(Frame<'_>);

#[derive(Default)]
pub(super) struct Framer {
    format: Format,
    /// What has yet to make a frame.
    pending: Vec<u8>,
}

#[derive(Default)]
enum Format {
    #[default]
    Unknown,
    Events(Box<Events>),
    /// Objects one after another, on lines or in an array. `tried` is how much of the next has proved too little.
    Json {
        tried: usize,
    },
    #[cfg(feature = "aws")]
    Aws(aws_smithy_eventstream::frame::MessageFrameDecoder),
    #[cfg(not(feature = "aws"))]
    Unsupported,
    Other,
    /// There is no finding the next chunk.
    Lost,
}

/// Whether `bytes` start as server-sent events do.
pub(super) fn starts_with_field(bytes: &[u8]) -> bool {
    FIELDS.iter().any(|field| bytes.starts_with(field))
}

impl Format {
    fn of(bytes: &[u8]) -> Format {
        let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start();
        match text {
            // The first byte of a frame's length.
            #[cfg(feature = "aws")]
            _ if bytes.first() == Some(&0) => Format::Aws(Default::default()),
            #[cfg(not(feature = "aws"))]
            _ if bytes.first() == Some(&0) => Format::Unsupported,
            [b'{' | b'[', ..] => Format::Json { tried: 0 },
            _ if starts_with_field(text) => Format::Events(Box::default()),
            _ if bytes.len() > ALWAYS_TRIED => Format::Other,
            _ if FIELDS.iter().chain([&BYTE_ORDER_MARK]).any(|start| start.starts_with(text)) => Format::Unknown,
            _ => Format::Other,
        }
    }
}

impl Framer {
    /// Whether the next bytes could be a whole chunk with nothing around it.
    pub(super) fn is_between_chunks(&self) -> bool {
        match &self.format {
            Format::Events(events) => events.is_between,
            #[cfg(feature = "aws")]
            Format::Aws(_) => false,
            _ => self.pending.is_empty(),
        }
    }

    /// The bytes that it holds.
    pub(super) fn bytes(&self) -> usize {
        self.pending.len() + if let Format::Events(events) = &self.format { events.bytes() } else { 0 }
    }

    pub(super) fn push(&mut self, bytes: &[u8], take: Take<'_>) {
        match &mut self.format {
            Format::Unknown => {
                self.pending.extend_from_slice(bytes);
                self.format = Format::of(&self.pending);
                if !matches!(self.format, Format::Unknown) {
                    let all = std::mem::take(&mut self.pending);
                    let text = all.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&all);
                    self.push(if matches!(self.format, Format::Other) { text } else { text.trim_ascii_start() }, take);
                }
            }
            Format::Events(events) => events.push(bytes, &mut self.pending, take),
            Format::Json { tried } => {
                self.pending.extend_from_slice(bytes);
                let is_due =
                    if *tried < ALWAYS_TRIED { bytes.contains(&b'}') } else { self.pending.len() > 2 * *tried };
                if is_due || *tried == 0 || self.pending.len() > FIELD_LIMIT {
                    self.split_json(take);
                }
            }
            #[cfg(feature = "aws")]
            Format::Aws(decoder) => {
                self.pending.extend_from_slice(bytes);
                let mut rest = &self.pending[..];
                if aws::split(decoder, &mut rest, take).is_none() || rest.len() > FIELD_LIMIT {
                    return self.lose(take);
                }
                self.pending.drain(..self.pending.len() - rest.len());
            }
            #[cfg(not(feature = "aws"))]
            Format::Unsupported => {
                take(Frame::Other(b"(an AWS event stream, which only tracing-jido's `aws` feature reads)"));
                self.format = Format::Lost;
            }
            Format::Other => take(Frame::Other(bytes)),
            Format::Lost => {}
        }
    }

    pub(super) fn finish(&mut self, take: Take<'_>) {
        match &mut self.format {
            Format::Events(events) => {
                let trailer = std::mem::take(&mut self.pending);
                events.decode(b"\n\n", &mut |frame| match frame {
                    Frame::Data(data) if !is_whole(data.as_bytes()) => take(Frame::Torn(data.as_bytes())),
                    frame => take(frame),
                });
                // Gemini ends a stream that fails with bare JSON.
                if let Some(at) = memchr::memmem::find(&[b"\n", &trailer[..]].concat(), b"\n{") {
                    self.pending = trailer[at..].to_vec();
                    self.split_json(take);
                }
            }
            Format::Json { .. } => self.split_json(take),
            Format::Unknown => return take(Frame::Other(self.pending.trim_ascii())),
            _ => return,
        }
        take(Frame::Torn(&self.pending));
    }

    fn split_json(&mut self, take: Take<'_>) {
        let mut rest = &self.pending[..];
        loop {
            rest = &rest[rest.iter().take_while(|byte| b"[], \t\r\n".contains(byte)).count()..];
            // The reader takes a number that stops at its sign or point for a wrong one, and not an unfinished one.
            let sure = &rest[..rest.len() - rest.iter().rev().take_while(|byte| b".eE+-".contains(byte)).count()];
            let mut values = serde_json::Deserializer::from_slice(sure).into_iter::<IgnoredAny>();
            let end = match (rest.first(), values.next()) {
                (Some(b'{'), Some(Ok(_))) => values.byte_offset(),
                (None, _) => break,
                (Some(b'{'), Some(Err(error))) if error.is_eof() => break,
                // What is no JSON costs the rest of its line.
                _ => memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1),
            };
            take(Frame::Data(&text::decoded(&rest[..end])));
            rest = &rest[end..];
        }
        self.format = Format::Json { tried: rest.len() };
        if rest.len() > FIELD_LIMIT {
            take(Frame::Torn(rest));
            return self.lose(take);
        }
        self.pending.drain(..self.pending.len() - rest.len());
    }

    fn lose(&mut self, take: Take<'_>) {
        *self = Framer { format: Format::Lost, pending: Vec::new() };
        take(Frame::Lost);
    }
}
