//! Joins a stream's chunks, as they come, into the body that the unstreamed call would have returned.

use std::time::Instant;

use super::{APIS, ErrorBody};
use crate::util::json::{self, Json};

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
    /// An SSE data object.
    Chunk,
    /// Plain text.
    Delta,
    /// Whichever it looks like.
    Either,
}

/// What a stream has added up to so far.
#[derive(Default)]
pub(crate) struct Joined {
    merger: Option<Box<dyn Merger>>,
    error: Option<Json<'static>>,
    /// Plain deltas and whatever could not be read, unless the body has the reply.
    pub(crate) text: String,
    /// Whether something given as a chunk was not JSON.
    pub(crate) has_unreadable: bool,
    is_done: bool,
    first_text: Option<Instant>,
    first_in_body: Option<Instant>,
}

impl Joined {
    pub(crate) fn push(&mut self, piece: Piece, text: &str, at: Instant) {
        if piece == Piece::Delta || !self.take(piece, text, at) {
            self.has_unreadable |= piece == Piece::Chunk;
            self.text.push_str(text);
            self.first_text = self.first_text.or((!text.is_empty()).then_some(at));
        }
    }

    pub(crate) fn first_token(&self) -> Option<Instant> {
        self.first_in_body.or(self.first_text)
    }

    /// The size of the reply, with its JSON measured by `size`.
    pub(crate) fn size(&self, size: fn(&Json<'static>) -> usize) -> usize {
        self.text.len() + self.merger.iter().flat_map(|merger| merger.held()).map(size).sum::<usize>()
    }

    /// The response, null if there is none, and whether the stream reached its end.
    pub(crate) fn finish(&mut self) -> (Json<'static>, bool) {
        if self.first_in_body.is_some() {
            self.text.clear();
        }
        let (mut body, is_finished) = self.merger.take().map(|merger| merger.finish()).unwrap_or_default();
        let error = self.error.take().map(|error| *body.entry("error") = error);
        (body, is_finished || self.is_done || error.is_some())
    }

    /// Takes a data object, or the server-sent events around some. Returns whether `text` was either.
    fn take(&mut self, piece: Piece, text: &str, at: Instant) -> bool {
        let text = text.trim_ascii();
        if self.data(text.strip_prefix("data:").map_or(text, str::trim_ascii), at) {
            return true;
        }
        let is_framing = |line: &str| {
            line.is_empty() || [":", "event:", "id:", "retry:"].iter().any(|start| line.starts_with(start))
        };
        if !text.lines().all(|line| is_framing(line) || line.starts_with("data:")) {
            return false;
        }
        let (mut taken, mut refused) = (false, false);
        for data in text.lines().filter_map(|line| line.strip_prefix("data:")).map(str::trim_ascii) {
            if self.data(data, at) { taken = true } else { refused |= !data.is_empty() }
        }
        // Plain text may start with a colon too, so framing alone counts only where chunks are expected.
        !refused && (taken || piece == Piece::Chunk || self.merger.is_some())
    }

    fn data(&mut self, data: &str, at: Instant) -> bool {
        let Some(chunk) = json::parse(data) else {
            self.is_done |= data == "[DONE]";
            return data == "[DONE]";
        };
        match APIS.into_iter().find(|api| (api.is_chunk)(&chunk)) {
            Some(api) => {
                if self.merger.get_or_insert_with(api.merger).push(&chunk, data) {
                    self.first_in_body.get_or_insert(at);
                }
            }
            None if ErrorBody::of(&chunk).is_some() => {
                self.error = Some(if chunk.has("error") { chunk.at("error") } else { &chunk }.owned());
            }
            None => return self.merger.is_some(),
        }
        true
    }
}

/// Adds a delta's text to what came before. Returns whether there was any.
pub(super) fn append(target: &mut Json<'static>, delta: &Json<'_>) -> bool {
    match (&mut *target, delta) {
        (Json::Str(all), Json::Str(more)) => all.to_mut().push_str(more),
        (Json::Array(all), Json::Array(more)) => all.extend(more.iter().map(Json::owned)),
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
