//! Server-sent events, with the ways in which servers and applications depart from them.

use std::num::NonZeroUsize;

use serde::de::IgnoredAny;
use sse_core::{SseDecoder, SseEvent};

use super::{Frame, Take, starts_with_field};
use crate::providers::ErrorBody;
use crate::util::json;
use crate::util::text::{self, FIELD_LIMIT};

/// The line that makes an event's data an error, whatever its shape.
const ERROR_EVENT: [&[u8]; 2] = [b"event: error", b"event:error"];
/// How much is kept of what follows the last event.
const TRAILER_LIMIT: usize = 64 << 10;

pub(super) fn is_whole(data: &[u8]) -> bool {
    let data = data.trim_ascii();
    data == b"[DONE]" || (data.ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(data).is_ok())
}

/// A chunk that says that `data` is an error.
fn as_error(data: &str) -> String {
    match json::parse(data) {
        Some(error) if ErrorBody::of(&error).is_some() => data.into(),
        Some(error) if ErrorBody::read(&error).message.is_some() => json::object([("error", error)]).compact(),
        _ => json::object([("error", json::string(data))]).compact(),
    }
}

/// Watches for the lines that tell of an error. The decoder skips older llama.cpp's `error:`, and forgets an event's
/// name if we end the event early.
#[derive(Default)]
struct ErrorLines {
    /// The current line, unless its start has ruled it out.
    line: Vec<u8>,
    is_skipping: bool,
    /// The next data is an error.
    is_announced: bool,
}

impl ErrorLines {
    fn push(&mut self, mut bytes: &[u8], take: Take<'_>) {
        while let Some(first) = bytes.first() {
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            self.is_skipping |= (self.line.is_empty() && *first != b'e') || self.line.len() > TRAILER_LIMIT;
            if !self.is_skipping {
                self.line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            }
            let Some(end) = end else { return };
            self.is_announced |= ERROR_EVENT.contains(&self.line.trim_ascii_end());
            // A model's own words can start so too, but hardly go on as an error body.
            if let Some(said) = self.line.strip_prefix(b"error:").map(text::decoded)
                && json::parse(&said).is_some_and(|error| error.has("message") || error.has("error"))
            {
                take(Frame::Data(&as_error(&said)));
            }
            self.line.clear();
            (self.is_skipping, bytes) = (false, &bytes[end + 1..]);
        }
    }
}

pub(super) struct Events {
    decoder: SseDecoder,
    errors: ErrorLines,
    /// How many bytes have come since the last event.
    unfinished: usize,
    is_at_line_start: bool,
    pub(super) is_between: bool,
}

impl Default for Events {
    fn default() -> Self {
        let decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(FIELD_LIMIT));
        Events { decoder, errors: ErrorLines::default(), unfinished: 0, is_at_line_start: true, is_between: true }
    }
}

impl Events {
    /// The bytes that it holds.
    pub(super) fn bytes(&self) -> usize {
        self.unfinished + self.errors.line.len()
    }

    /// `trailer` gets the start of what follows the last event.
    pub(super) fn push(&mut self, bytes: &[u8], trailer: &mut Vec<u8>, take: Take<'_>) {
        let mut rest = self.decode(bytes, take);
        // An application that has split the events itself has taken off the line ends between them.
        let is_line_end = |byte: &u8| b"\r\n".contains(byte);
        let text = &rest[..rest.len() - rest.iter().rev().take_while(|byte| is_line_end(byte)).count()];
        let line_start = text.iter().rposition(is_line_end).map(|at| at + 1);
        let line_start = line_start.or((self.is_at_line_start || rest.len() < bytes.len()).then_some(0));
        let is_last = |line: &[u8]| match line.strip_prefix(b"data:").or(line.strip_prefix(b"error:")) {
            Some(data) => is_whole(data),
            None => starts_with_field(line) && !ERROR_EVENT.iter().any(|all| all.starts_with(line) && *all != line),
        };
        if line_start.is_some_and(|at| is_last(&text[at..])) {
            self.decode(b"\n\n", take);
            (rest, self.is_at_line_start, self.is_between) = (&[], true, true);
        } else if let Some(last) = bytes.last() {
            self.is_at_line_start = is_line_end(last);
            self.is_between = text.is_empty() && (self.is_between || rest.len() < bytes.len());
        }
        if rest.len() < bytes.len() {
            trailer.clear();
            self.unfinished = 0;
        }
        self.unfinished = (self.unfinished + rest.len()).min(FIELD_LIMIT);
        trailer.extend_from_slice(&rest[..rest.len().min(TRAILER_LIMIT - trailer.len())]);
    }

    /// Returns what follows the last event in `bytes`.
    pub(super) fn decode<'b>(&mut self, mut bytes: &'b [u8], take: Take<'_>) -> &'b [u8] {
        let mut rest = bytes;
        loop {
            let (before, event) = (bytes, self.decoder.next(&mut bytes));
            self.errors.push(&before[..before.len() - bytes.len()], take);
            match event {
                Some(Ok(SseEvent::Message(message))) => {
                    rest = bytes;
                    let error = std::mem::take(&mut self.errors.is_announced).then(|| as_error(&message.data));
                    take(Frame::Data(error.as_ref().unwrap_or(&message.data)));
                }
                Some(Ok(SseEvent::Retry(_))) => {}
                Some(Err(_)) => take(Frame::Lost),
                None => return rest,
            }
        }
    }
}
