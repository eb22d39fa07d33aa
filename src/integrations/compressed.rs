//! A response that reaches the application still compressed, as it does in a gateway that passes headers on.

use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;

use crate::util::text::FIELD_LIMIT;

/// As much of the body as can be unpacked, up to one byte past the limit. `None` for an encoding that we do not know.
pub(super) fn unpacked(encodings: &str, body: Vec<u8>) -> Option<Vec<u8>> {
    encodings.to_ascii_lowercase().rsplit(',').try_fold(body, |body, encoding| {
        let (mut packed, mut unpacked) = (&body[..], Vec::new());
        // A body that breaks off keeps its start.
        let mut read = |reader: &mut dyn Read| {
            reader.take((FIELD_LIMIT + 1 - unpacked.len()) as u64).read_to_end(&mut unpacked).is_ok()
        };
        match encoding.trim() {
            "" | "identity" => return Some(body),
            "gzip" | "x-gzip" => _ = read(&mut MultiGzDecoder::new(packed)),
            // Some servers leave out zlib's header.
            "deflate" if packed.first().is_some_and(|method| method & 0x0f != 8) => {
                _ = read(&mut DeflateDecoder::new(packed))
            }
            "deflate" => _ = read(&mut ZlibDecoder::new(packed)),
            "br" => _ = read(&mut brotli_decompressor::Decompressor::new(packed, 4096)),
            "zstd" => while StreamingDecoder::new(&mut packed).is_ok_and(|mut frame| read(&mut frame)) {},
            _ => return None,
        }
        Some(unpacked)
    })
}
