//! JSON as text: telling it from other text, mending it, and writing a tree with `jiter`.

use std::sync::LazyLock;

use jiter::{Jiter, JsonWriter};
use memchr::memmem::Finder;

use super::{Json, parse};
use crate::util::text::{Text, backslashes_before};

pub(crate) type Written = Result<(), <Vec<u8> as jiter::JsonBuffer>::Error>;

/// Deeper JSON stays text.
pub(super) const MAX_DEPTH: usize = 128;

/// `text` without the white space and byte order mark around it, if it starts as an object or array does.
#[inline]
pub(crate) fn candidate(text: &str) -> Option<&str> {
    let text = text.strip_prefix("\u{feff}").unwrap_or(text).trim_ascii();
    matches!(text.as_bytes(), [b'{' | b'[', ..]).then_some(text)
}

/// JSON text with U+FFFD for the escapes that parsers or stores refuse, if it has any: NUL, and the half of a
/// surrogate pair that JavaScript and Python write when they cut a string inside an emoji.
pub(crate) fn mended(text: &str) -> Option<String> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u"));
    let (mut mended, mut next) = (None, 0);
    for at in ESCAPE.find_iter(text.as_bytes()) {
        match unit(at).filter(|_| at >= next && backslashes_before(text.as_bytes(), at).is_multiple_of(2)) {
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => next = at + 12,
            Some(0 | 0xd800..=0xdfff) => {
                mended.get_or_insert_with(|| text.to_owned()).replace_range(at..at + 6, r"\ufffd")
            }
            _ => {}
        }
    }
    mended
}

/// `text` on one line, if it is a JSON object or array. `parsed` is its tree, if that is at hand.
pub(crate) fn one_line<'t>(text: &'t str, parsed: Option<&Json<'_>>) -> Option<Text<'t>> {
    let bytes = candidate(text)?.as_bytes();
    // A raw line break cannot be inside a string.
    if bytes.len() != text.len() || memchr::memchr2(b'\n', b'\r', bytes).is_some() {
        return parsed.map(Json::compact).or_else(|| Some(parse(text)?.compact())).map(Text::from);
    }
    let is_valid = match parsed {
        Some(_) => true,
        None if bytes.len() > 2 * MAX_DEPTH && memchr::memchr2_iter(b'{', b'[', bytes).nth(MAX_DEPTH).is_some() => {
            parse(text).is_some()
        }
        None => {
            let mut reader = Jiter::new(bytes);
            reader.next_skip().and_then(|()| reader.finish()).is_ok()
        }
    };
    is_valid.then_some(text.into())
}

/// The JSON that `write` makes, which is expected to have about `size` bytes.
pub(crate) fn written(size: usize, write: impl FnOnce(&mut JsonWriter<'_>) -> Written) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(size);
    let mut writer = JsonWriter::new(&mut bytes);
    let Ok(()) = write(&mut writer) else { return Vec::new() };
    writer.finish();
    bytes
}

impl Json<'_> {
    pub(crate) fn compact(&self) -> String {
        String::from_utf8(written(0, |writer| self.write(writer))).unwrap_or_default()
    }

    fn write(&self, writer: &mut JsonWriter<'_>) -> Written {
        match self {
            Json::Null => writer.write_null(),
            Json::Bool(bool) => writer.write_bool(*bool),
            Json::Number(number) => writer.write_raw(number),
            Json::Str(text) => writer.write_str(text),
            Json::Array(items) => {
                writer.start_array()?;
                items.iter().try_for_each(|item| item.write(writer))?;
                writer.end_array()
            }
            Json::Object(object) => {
                writer.start_object()?;
                object.pairs().iter().try_for_each(|(key, value)| writer.write_key(key).and(value.write(writer)))?;
                writer.end_object()
            }
        }
    }
}
