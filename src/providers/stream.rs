//! Joins a stream's chunks into the body that the unstreamed call would have returned.

use std::sync::Arc;

use super::{APIS, complaint};
use crate::json::{self, Json, JsonExt};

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
    /// Plain deltas, and whatever could not be read.
    pub(crate) text: String,
    /// The index of the first item that carried a token.
    pub(crate) first_token: Option<usize>,
    pub(crate) finished: bool,
    /// Whether something given as a chunk was not JSON.
    pub(crate) unreadable: bool,
}

pub(crate) fn merge<'j>(items: impl Iterator<Item = (Piece, &'j str)>) -> Merged {
    let (mut merged, mut merger, mut error) = (Merged::default(), None, None);
    for (index, (piece, text)) in items.enumerate() {
        let data = text.trim_ascii();
        let data = data.strip_prefix("data:").map_or(data, str::trim_ascii);
        let chunk = if piece == Piece::Delta { None } else { json::parse(data) };
        let api = chunk.as_ref().and_then(|chunk| APIS.into_iter().find(|api| (api.is_chunk)(chunk)));
        let generated = match (chunk, api) {
            (Some(chunk), Some(api)) => merger.get_or_insert_with(|| (api.merger)(&chunk)).push(&chunk, data),
            (Some(chunk), None) if complaint(&chunk).is_some() => {
                error = Some(if chunk.has("error") { chunk.at("error").clone() } else { chunk });
                false
            }
            (Some(_), None) if merger.is_some() => false,
            (None, _) if piece != Piece::Delta && data == "[DONE]" => {
                merged.finished = true;
                false
            }
            (None, _)
                if piece == Piece::Chunk
                    && (data.is_empty() || data.starts_with(':') || data.starts_with("event:")) =>
            {
                false
            }
            _ => {
                merged.unreadable |= piece == Piece::Chunk;
                merged.text.push_str(text);
                !text.is_empty()
            }
        };
        if generated {
            merged.first_token.get_or_insert(index);
        }
    }
    let (mut body, finished) = merger.map_or((Json::Null, false), |merger| merger.finish());
    merged.finished |= finished || error.is_some();
    if let Some(error) = error {
        *body.entry("error") = error;
    }
    merged.body = (!body.is_null()).then(|| body.compact());
    merged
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
