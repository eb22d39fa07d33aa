//! A response that reaches the application still compressed, as it does in a gateway that passes headers on.

use std::io::{self, Read};

use crate::util::text::FIELD_LIMIT;

/// As much of the body as can be unpacked, up to one byte past the limit.
pub(super) fn unpacked(encoding: &str, body: &[u8]) -> Vec<u8> {
    let reader: Box<dyn Read> = match &*encoding.trim().to_ascii_lowercase() {
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(body)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(body)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(body, 4096)),
        "zstd" if let Ok(decoder) = ruzstd::decoding::StreamingDecoder::new(body) => Box::new(decoder),
        _ => Box::new(io::empty()),
    };
    let mut unpacked = Vec::new();
    // A body that breaks off keeps its start.
    _ = reader.take(FIELD_LIMIT as u64 + 1).read_to_end(&mut unpacked);
    unpacked
}
