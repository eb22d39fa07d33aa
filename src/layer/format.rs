//! Runs the application's `Debug` and `Serialize` code, which may panic, log, or never end.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};

use crate::providers::stream::Piece;
use crate::util::text::{self, Text};

/// A thread's scratch buffer is not kept once it has grown past this.
const SCRATCH_LIMIT: usize = 1 << 20;
const PANICKED: &str = "(formatting this value panicked)";

/// Lends this thread's buffer. It is taken out, as the code that fills it may record spans of its own.
fn with_scratch<T>(with: impl FnOnce(&mut String) -> T) -> T {
    thread_local!(static SCRATCH: Cell<String> = const { Cell::new(String::new()) });
    let mut buffer = SCRATCH.try_with(Cell::take).unwrap_or_default();
    buffer.clear();
    let result = with(&mut buffer);
    if buffer.capacity() <= SCRATCH_LIMIT {
        _ = SCRATCH.try_with(|scratch| scratch.set(buffer));
    }
    result
}

/// Formats a value, stopping just past `limit` bytes.
pub(crate) fn formatted<T>(value: &dyn fmt::Debug, limit: usize, with: impl FnOnce(&str) -> T) -> T {
    struct Bounded<'a>(&'a mut String, usize);

    impl Write for Bounded<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let room = self.1.saturating_sub(self.0.len());
            if text.len() <= room {
                self.0.push_str(text);
                return Ok(());
            }
            if self.0.len() <= self.1 {
                self.0.push_str(&text[..text.ceil_char_boundary(room + 1)]);
            }
            Err(fmt::Error)
        }
    }

    with_scratch(|buffer| {
        let write = AssertUnwindSafe(|| write!(Bounded(buffer, limit), "{value:?}"));
        let written = super::pending_filters::set_aside(|| catch_unwind(write));
        with(if written.is_ok() { buffer } else { PANICKED })
    })
}

/// A value as JSON, except that a string is itself. Null is nothing. `with` is also told whether it got JSON.
pub(crate) fn serialized<T: Serialize + ?Sized>(value: &T, with: impl FnOnce(&str, bool)) {
    // Only serde_json can write its own `RawValue` and long numbers, but it takes three times as long over a history.
    static OF_SERDE_JSON: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#"{"$serde_json::private::"#));
    let written = catch_unwind(AssertUnwindSafe(|| match jiter::serde::to_string(value) {
        Ok(json) if OF_SERDE_JSON.find(json.as_bytes()).is_none() => Ok(json),
        _ => serde_json::to_string(value),
    }));
    let is_json = !matches!(&written, Ok(Ok(json)) if json.starts_with('"'));
    text_of(written.map(|written| written.map(Text::from))).inspect(|text| with(text, is_json));
}

/// The same for a body or a part of one, which may be bytes. Those and an object are a [`Piece::Chunk`].
pub(crate) fn serialized_body<T: Serialize + ?Sized>(value: &T, mut with: impl FnMut(&[u8], Piece)) {
    let mut shape = Shape::Other;
    with_bytes(|out| {
        let mut serializer = Serializer::with_formatter(&mut *out, BytesBare { depth: 0, shape: &mut shape });
        match (catch_unwind(AssertUnwindSafe(|| value.serialize(&mut serializer))), shape) {
            (_, Shape::Object) => {}
            (_, Shape::Bytes) => with(out, Piece::Chunk),
            (_, Shape::ListOfBytes) => with(&out[1..], Piece::Chunk),
            (written, Shape::Other) => {
                let json = written.map(|written| written.map(|()| text::decoded(out)));
                text_of(json).inspect(|text| with(text.as_bytes(), Piece::Either));
            }
        }
    });
    if shape == Shape::Object {
        serialized(value, |text, _| with(text.as_bytes(), Piece::Chunk));
    }
}

fn with_bytes(with: impl FnOnce(&mut Vec<u8>)) {
    with_scratch(|buffer| {
        let mut bytes = std::mem::take(buffer).into_bytes();
        with(&mut bytes);
        bytes.clear();
        *buffer = String::from_utf8(bytes).unwrap_or_default();
    });
}

fn text_of(written: std::thread::Result<serde_json::Result<Text<'_>>>) -> Option<Text<'_>> {
    match written {
        Ok(Ok(json)) if json.starts_with('"') => serde_json::from_str::<String>(&json).ok().map(Text::from),
        Ok(Ok(json)) => Some(json).filter(|json| json != "null"),
        Ok(Err(error)) => Some(format!("(this value cannot be written as JSON: {error})").into()),
        Err(_) => Some(PANICKED.into()),
    }
}

/// What a value turns out to be.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Object,
    Bytes,
    /// They are written after its opening bracket.
    ListOfBytes,
    Other,
}

/// Writes `Bytes` or a list of `u8` as they are, stops at the start of an object, and writes anything else as JSON.
struct BytesBare<'s> {
    /// How many lists have begun, or more than one once an object has.
    depth: usize,
    shape: &'s mut Shape,
}

impl Formatter for BytesBare<'_> {
    fn begin_array<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.depth += 1;
        writer.write_all(b"[")
    }

    fn begin_array_value<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first || *self.shape == Shape::ListOfBytes { b"" } else { b"," })
    }

    fn end_array<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(if *self.shape == Shape::ListOfBytes { b"" } else { b"]" })
    }

    fn begin_object<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        if self.depth == 0 {
            *self.shape = Shape::Object;
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.depth += 2;
        writer.write_all(b"{")
    }

    fn write_u8<W: ?Sized + io::Write>(&mut self, writer: &mut W, byte: u8) -> io::Result<()> {
        if self.depth != 1 {
            return CompactFormatter.write_u8(writer, byte);
        }
        *self.shape = Shape::ListOfBytes;
        writer.write_all(&[byte])
    }

    fn write_byte_array<W: ?Sized + io::Write>(&mut self, writer: &mut W, bytes: &[u8]) -> io::Result<()> {
        if self.depth != 0 {
            return CompactFormatter.write_byte_array(writer, bytes);
        }
        *self.shape = Shape::Bytes;
        writer.write_all(bytes)
    }
}
