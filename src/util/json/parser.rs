//! From text to a tree, on `jiter`'s reader.

use bumpalo::Bump;
use jiter::{Jiter, Peek};

use super::text::{MAX_DEPTH, candidate, mended};
use super::{Arena, Json, List};
use crate::util::text::Text;

/// The object or array that `text` holds.
pub(crate) fn parse(text: &str) -> Option<Json<'_>> {
    document(text, Heap)
}

/// The same, without an allocation for each value.
pub(crate) fn parse_in<'a>(text: &'a str, arena: &'a Arena) -> Option<Json<'a>> {
    document(text, arena.memory())
}

fn document<'a>(text: &'a str, memory: impl Memory<'a>) -> Option<Json<'a>> {
    fn strictly<'a>(text: &'a str, memory: impl Memory<'a>) -> Option<Json<'a>> {
        let mut reader = Jiter::new(text.as_bytes());
        let first = reader.peek().ok()?;
        value(&mut reader, first, (text, memory), MAX_DEPTH).filter(|_| reader.finish().is_ok())
    }
    let text = candidate(text)?;
    strictly(text, memory).or_else(|| Some(strictly(&mended(text)?, Heap)?.owned()))
}

/// Where a tree keeps what it cannot borrow from its text.
pub(super) trait Memory<'a>: Copy {
    fn text(self, text: &str) -> Text<'a>;

    /// Takes items until `next` has no more, or has failed.
    fn list<T: 'a>(self, next: impl FnMut() -> Option<Option<T>>) -> Option<List<'a, T>>;
}

#[derive(Clone, Copy)]
pub(super) struct Heap;

impl<'a> Memory<'a> for Heap {
    fn text(self, text: &str) -> Text<'a> {
        text.to_owned().into()
    }

    fn list<T: 'a>(self, mut next: impl FnMut() -> Option<Option<T>>) -> Option<List<'a, T>> {
        let mut items = Vec::new();
        while let Some(item) = next()? {
            items.push(item);
        }
        Some(List::Owned(items))
    }
}

// It drops nothing, and need not, as nothing in it owns anything.
impl<'a> Memory<'a> for &'a Bump {
    fn text(self, text: &str) -> Text<'a> {
        Text::Borrowed(self.alloc_str(text))
    }

    #[inline(always)]
    fn list<T: 'a>(self, mut next: impl FnMut() -> Option<Option<T>>) -> Option<List<'a, T>> {
        let mut items = bumpalo::collections::Vec::with_capacity_in(4, self);
        while let Some(item) = next()? {
            items.push(item);
        }
        Some(List::InArena(items.into_bump_slice()))
    }
}

pub(super) fn value<'a>(
    reader: &mut Jiter<'a>,
    next: Peek,
    (text, memory): (&'a str, impl Memory<'a>),
    depth: usize,
) -> Option<Json<'a>> {
    // The reader lends a string from `text` unless it had to decode it.
    let lent = |part: &[u8]| text.get(text.as_bytes().element_offset(part.first()?)?..)?.get(..part.len());
    let keep = |string: &str| lent(string.as_bytes()).map_or_else(|| memory.text(string), Text::Borrowed);
    let mut is_first = true;
    Some(match next {
        Peek::String => Json::Str(keep(reader.known_str().ok()?)),
        Peek::Object => {
            let depth = depth.checked_sub(1)?;
            let pairs = memory.list(|| {
                let key = if std::mem::take(&mut is_first) { reader.known_object() } else { reader.next_key() };
                let Some(key) = key.ok()?.map(keep) else { return Some(None) };
                let next = reader.peek().ok()?;
                Some(Some((key, value(reader, next, (text, memory), depth)?)))
            });
            Json::Object(pairs?.into())
        }
        Peek::Array => {
            let depth = depth.checked_sub(1)?;
            Json::Array(memory.list(|| {
                let next = if std::mem::take(&mut is_first) { reader.known_array() } else { reader.array_step() };
                let Some(next) = next.ok()? else { return Some(None) };
                value(reader, next, (text, memory), depth).map(Some)
            })?)
        }
        Peek::Null => reader.known_null().ok().map(|()| Json::Null)?,
        Peek::True | Peek::False => Json::Bool(reader.known_bool(next).ok()?),
        _ => Json::Number(lent(reader.known_number_bytes(next).ok()?)?.into()),
    })
}
