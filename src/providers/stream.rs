//! Joins a stream's chunks into the body that the unstreamed call would have returned.

use std::sync::Arc;

use super::{APIS, complaint};
use crate::util::json::{self, Json, JsonExt};

/// Rebuilds one API's response.
pub(super) trait Merger<'j> {
    /// Takes a chunk and its text. Returns whether it carried something that the model generated.
    fn push(&mut self, chunk: &Json<'j>, text: &'j str) -> bool;
    /// The body, and whether the stream reached its end.
    fn finish(self: Box<Self>) -> (Json<'j>, bool);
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

#[derive(Default)]
pub(crate) struct Merged {
    /// The response, as JSON text.
    pub(crate) body: Option<String>,
    /// Plain deltas and whatever could not be read, unless the body has the reply.
    pub(crate) text: String,
    /// The index of the first item that carried a token.
    pub(crate) first_token: Option<usize>,
    pub(crate) finished: bool,
    /// Whether something given as a chunk was not JSON.
    pub(crate) unreadable: bool,
}

#[derive(Default)]
struct Reader<'j> {
    merged: Merged,
    merger: Option<Box<dyn Merger<'j> + 'j>>,
    error: Option<Json<'j>>,
    /// The index of the item being read.
    index: usize,
    first_text: Option<usize>,
    first_in_body: Option<usize>,
}

pub(crate) fn merge<'j>(items: impl Iterator<Item = (Piece, &'j str)>) -> Merged {
    let mut reader = Reader::default();
    for (piece, text) in items {
        if piece == Piece::Delta || !reader.take(piece, text) {
            reader.merged.unreadable |= piece == Piece::Chunk;
            reader.merged.text.push_str(text);
            reader.first_text = reader.first_text.or((!text.is_empty()).then_some(reader.index));
        }
        reader.index += 1;
    }
    let Reader { mut merged, merger, error, first_text, first_in_body, .. } = reader;
    if first_in_body.is_some() {
        merged.text.clear();
    }
    merged.first_token = first_in_body.or(first_text);
    let (mut body, finished) = merger.map_or((Json::Null, false), |merger| merger.finish());
    merged.finished |= finished || error.is_some();
    if let Some(error) = error {
        *body.entry("error") = error;
    }
    merged.body = (!body.is_null()).then(|| body.compact());
    merged
}

impl<'j> Reader<'j> {
    /// Takes a data object, or the server-sent events around some. Returns whether `text` was either.
    fn take(&mut self, piece: Piece, text: &'j str) -> bool {
        let text = text.trim_ascii();
        if self.data(text.strip_prefix("data:").map_or(text, str::trim_ascii)) {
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
            if self.data(data) { taken = true } else { refused |= !data.is_empty() }
        }
        // Plain text may start with a colon too, so framing alone counts only where chunks are expected.
        !refused && (taken || piece == Piece::Chunk || self.merger.is_some())
    }

    fn data(&mut self, data: &'j str) -> bool {
        let Some(chunk) = json::parse(data) else {
            self.merged.finished |= data == "[DONE]";
            return data == "[DONE]";
        };
        match APIS.into_iter().find(|api| (api.is_chunk)(&chunk)) {
            Some(api) => {
                if self.merger.get_or_insert_with(|| (api.merger)(&chunk)).push(&chunk, data) {
                    self.first_in_body.get_or_insert(self.index);
                }
            }
            None if complaint(&chunk).is_some() => {
                self.error = Some(if chunk.has("error") { chunk.at("error").clone() } else { chunk });
            }
            None => return self.merger.is_some(),
        }
        true
    }
}

/// Adds a delta's text to what came before. Returns whether there was any.
pub(super) fn append<'j>(target: &mut Json<'j>, delta: &Json<'j>) -> bool {
    match (&mut *target, delta) {
        (Json::Str(all), Json::Str(more)) => all.to_mut().push_str(more),
        (Json::Array(all), Json::Array(more)) => Arc::make_mut(all).extend(more.iter().cloned()),
        (_, Json::Null) => {}
        _ => *target = delta.clone(),
    }
    delta.str().is_some_and(|text| !text.is_empty())
}

/// Copies the keys of `from` that say something, leaving out `except`.
pub(super) fn overlay<'j>(target: &mut Json<'j>, from: &Json<'j>, except: &[&str]) {
    for (key, value) in from.pairs() {
        if !value.is_null() && value.str() != Some("") && !except.contains(&&**key) {
            *target.entry(key.clone()) = value.clone();
        }
    }
}
