//! Joins a stream's chunks, as they come, into the body that the unstreamed call would have returned.

use std::collections::VecDeque;
use std::time::Instant;

use super::framing::{self, Frame, Framer};
use super::{APIS, Api, ErrorBody};
use crate::util::json::{self, Json, Series};
use crate::util::text::{self, FIELD_LIMIT};

/// A stream's last chunks hold its usage and finish reason, so they outlast the limit.
const TAIL: usize = 4;
/// Text that has not turned out to be server-sent events by this length is plain.
const DOUBT_LIMIT: usize = 64 << 10;

const DONE: &str = "[DONE]";

/// Rebuilds one API's response.
pub(super) trait Merger: Send {
    /// Takes a chunk and its text. Returns whether it carried something that the model generated.
    fn push(&mut self, chunk: &Json<'_>, text: &str) -> bool;
    /// All the JSON that it holds.
    fn held(&self) -> Vec<&Json<'static>>;
    /// The body, and whether the stream reached its end.
    fn finish(self: Box<Self>) -> (Json<'static>, bool);
}

/// One item of a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Piece {
    /// A chunk, or any part of the bytes that chunks come in.
    Chunk,
    /// Plain text.
    Delta,
    /// Whichever it looks like.
    Either,
}

/// What a stream has added up to so far.
#[derive(Default)]
pub(crate) struct Joiner {
    framer: Framer,
    reply: Reply,
    /// Items that could be either have turned out to be server-sent events.
    is_framed: bool,
}

#[derive(Default)]
struct Reply {
    merger: Option<(&'static Api, Box<dyn Merger>)>,
    series: Option<Box<Series>>,
    /// An error, or a response that came in one piece.
    whole: Json<'static>,
    /// Plain deltas and whatever could not be read.
    text: Vec<u8>,
    has_unreadable: bool,
    is_done: bool,
    /// Where in `text` [`DONE`] came.
    done_at: Option<usize>,
    is_cut: bool,
    first_text: Option<Instant>,
    first_in_body: Option<Instant>,
    /// At least its size. That is measured only when this passes the limit.
    most_bytes: usize,
    /// The last chunks, once it is over the limit.
    tail: Option<VecDeque<String>>,
}

/// All of a stream.
pub(crate) struct Joined {
    /// The response that its chunks add up to; null without any.
    pub(crate) body: Json<'static>,
    /// Whose chunks they were.
    pub(crate) api: Option<&'static Api>,
    /// Plain deltas and whatever could not be read, unless the body has the reply.
    pub(crate) text: String,
    /// Something that was given as a chunk was none that we know.
    pub(crate) has_unreadable: bool,
    /// It reached its API's last chunk.
    pub(crate) is_finished: bool,
    /// Some of it was left out.
    pub(crate) is_cut: bool,
    pub(crate) first_token: Option<Instant>,
}

impl Joiner {
    pub(crate) fn push(&mut self, piece: Piece, bytes: &[u8], at: Instant) {
        // What ends a stream of plain text was the model's own word, if more follows.
        if piece == Piece::Either
            && !self.is_framed
            && !bytes.trim_ascii().is_empty()
            && let Some(place) =
                self.reply.done_at.take_if(|_| self.reply.merger.is_none() && !self.reply.has_unreadable)
        {
            self.reply.text.splice(place..place, DONE.bytes());
            self.reply.is_done = false;
        }
        let is_bare = || {
            Some(bytes).filter(|bytes| {
                self.framer.is_between_chunks() && matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..])
            })
        };
        match piece {
            Piece::Delta => self.reply.add_text(bytes, at),
            _ if is_bare().is_some_and(|bytes| self.reply.add_chunk(&text::decoded(bytes), at)) => {}
            Piece::Either if !self.is_framed => self.add_doubtful(bytes, at),
            _ => self.framer.push(bytes, &mut |frame| self.reply.add_frame(frame, at)),
        }
    }

    /// A model's own words can start as an event does, so only a chunk inside one settles it.
    fn add_doubtful(&mut self, bytes: &[u8], at: Instant) {
        let before = self.reply.text.len();
        self.reply.add_text(bytes, at);
        let is_events = |start: &usize| {
            let (text, mut trial) = (&self.reply.text[*start..], Joiner::default());
            framing::starts_with_field(text.trim_ascii_start()) && {
                trial.push(Piece::Chunk, text, at);
                trial.reply.merger.is_some() || !trial.reply.whole.is_null() || trial.reply.is_done
            }
        };
        let may_end_event = before < DOUBT_LIMIT && bytes.iter().any(|byte| b"}]\n".contains(byte));
        if let Some(start) = [0, before].into_iter().filter(|_| may_end_event).find(is_events) {
            let events = self.reply.text.split_off(start);
            self.reply.first_text.take_if(|_| start == 0);
            self.is_framed = true;
            self.push(Piece::Chunk, &events, at);
        }
    }

    /// The memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.framer.bytes() + self.reply.size(Json::bytes)
    }

    /// `at` is when the last item came.
    pub(crate) fn finish(self, at: Instant) -> Joined {
        let Joiner { mut framer, mut reply, .. } = self;
        framer.finish(&mut |frame| reply.add_frame(frame, at));
        for chunk in reply.tail.take().into_iter().flatten() {
            reply.most_bytes = 0;
            reply.add_chunk(&chunk, at);
        }
        let (api, merger) = reply.merger.unzip();
        let (mut body, is_finished) = merger.map(|merger| merger.finish()).unwrap_or_default();
        let is_finished = is_finished || reply.is_done || !reply.whole.is_null();
        match (api, reply.whole) {
            (_, Json::Null) => {}
            (None, whole) => body = whole,
            (Some(_), error) => overlay(&mut body, &error, &[]),
        }
        let text =
            if reply.first_in_body.is_some() { String::new() } else { String::from_utf8_lossy(&reply.text).into() };
        let Reply { has_unreadable, is_cut, first_in_body, first_text, .. } = reply;
        Joined { body, api, text, has_unreadable, is_finished, is_cut, first_token: first_in_body.or(first_text) }
    }
}

impl Reply {
    fn is_plain(&self) -> bool {
        self.merger.is_none() && !self.has_unreadable && !self.text.trim_ascii().is_empty()
    }

    fn size(&self, size: fn(&Json<'static>) -> usize) -> usize {
        let held = self.merger.iter().flat_map(|(_, merger)| merger.held());
        self.text.len() + held.chain([&self.whole]).map(size).sum::<usize>()
    }

    fn has_room(&mut self, more: usize) -> bool {
        if self.tail.is_none() && self.most_bytes + more > FIELD_LIMIT {
            self.most_bytes = self.size(|json| json.compact().len());
            // The margin keeps a reply that is nearly full from being measured at every item.
            if self.most_bytes + more > FIELD_LIMIT - FIELD_LIMIT / 32 {
                (self.tail, self.is_cut) = (Some(VecDeque::new()), true);
            }
        }
        self.most_bytes += more;
        self.tail.is_none()
    }

    fn add_text(&mut self, text: &[u8], at: Instant) {
        let is_first_too_many = self.tail.is_none() && !self.has_room(text.len());
        if self.tail.is_none() || is_first_too_many {
            self.text.extend_from_slice(&text[..text.len().min(FIELD_LIMIT.saturating_sub(self.text.len()))]);
        }
        self.first_text = self.first_text.or((!text.is_empty()).then_some(at));
    }

    fn add_frame(&mut self, frame: Frame<'_>, at: Instant) {
        let unreadable = match frame {
            Frame::Data(data) if data.trim_ascii().is_empty() || self.add_chunk(data, at) => return,
            Frame::Data(data) => &[data.trim_ascii().as_bytes(), b"\n"].concat(),
            Frame::Torn(_) if self.merger.is_some() => return,
            Frame::Other(bytes) | Frame::Torn(bytes) => bytes,
            Frame::Lost => return self.is_cut = true,
        };
        self.has_unreadable |= !unreadable.is_empty();
        self.add_text(unreadable, at);
    }

    /// Returns whether `data` was a chunk.
    fn add_chunk(&mut self, data: &str, at: Instant) -> bool {
        let data = data.trim_ascii();
        if !data.starts_with('{') {
            if data == DONE {
                (self.is_done, self.done_at) = (true, Some(self.text.len()));
            }
            return data == DONE;
        }
        let mut series = self.series.take().unwrap_or_default();
        let was_chunk = series.parse(data, |chunk| self.add_json(chunk, data, at));
        self.series = Some(series);
        was_chunk == Some(true)
    }

    fn add_json(&mut self, chunk: &Json<'_>, data: &str, at: Instant) -> bool {
        let so_far = self.merger.as_ref().map(|(api, _)| *api);
        if let Some(api) = so_far.into_iter().chain(APIS).find(|api| (api.is_chunk)(chunk)) {
            self.has_room(data.len());
            if let Some(tail) = &mut self.tail {
                tail.push_back(data.to_owned());
                tail.drain(..tail.len().saturating_sub(TAIL));
            } else if self.merger.get_or_insert_with(|| (api, (api.merger)())).1.push(chunk, data) {
                self.first_in_body.get_or_insert(at);
            }
        } else if let Some(ErrorBody { class, message }) =
            ErrorBody::of(chunk).filter(|error| error.message.is_some() || !self.is_plain())
        {
            let told =
                [("type", class), ("message", message)].map(|(key, text)| (key, text.map_or(Json::Null, Json::Str)));
            let error = if chunk.has("error") { chunk.at("error").clone() } else { json::object(told) };
            self.whole = json::object([("error", error)]).owned();
        } else if so_far.is_none() && self.text.is_empty() && Api::of_response(chunk).is_some() {
            self.whole = chunk.owned();
        } else {
            // Of an API that we do not know, only these say that the chunk is its last.
            let last = chunk.first(&["stop_reason", "finish_reason", "amazon-bedrock-invocationMetrics"]);
            self.is_done |= so_far.is_none() && !self.is_plain() && (last.word().is_some() || !last.pairs().is_empty());
            return so_far.is_some();
        }
        true
    }
}

/// A tool call's input, once all its text has come. Input that was cut off stays text.
pub(super) fn parsed(input: Json<'static>) -> Json<'static> {
    let json = input.str().and_then(json::parse).map(|json| json.owned());
    json.unwrap_or(input)
}

/// Adds a delta's text to what came before. Returns whether there was any.
pub(super) fn append(target: &mut Json<'static>, delta: &Json<'_>) -> bool {
    match (&mut *target, delta) {
        (Json::Str(all), Json::Str(more)) => all.to_mut().push_str(more),
        (Json::Array(all), Json::Array(more)) => all.to_mut().extend(more.iter().map(Json::owned)),
        (_, Json::Null) => {}
        _ => *target = delta.owned(),
    }
    delta.word().is_some()
}

/// Copies the keys of `from` that say something new, leaving out `except`.
pub(super) fn overlay(target: &mut Json<'static>, from: &Json<'_>, except: &[&str]) {
    for (key, value) in from.pairs() {
        if !value.is_null() && value.str() != Some("") && !except.contains(&&**key) {
            let known = target.entry(key);
            if *known != *value {
                *known = value.owned();
            }
        }
    }
}
