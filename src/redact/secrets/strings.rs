//! Quoted strings: where they are, and what their escapes stand for.

use std::borrow::Cow;
use std::ops::Range;

use super::bytes::{Bytes, is_identifier};
use crate::util::text::backslashes_before;

/// Enough for JSON three strings deep. A bound keeps the search for closing quotes linear.
const MAX_QUOTE_ESCAPES: usize = 7;

/// How a string is delimited. Its quotes are escaped where the string around it could not be decoded, as in a
/// fragment or between single quotes.
#[derive(Clone, Copy)]
pub(super) struct Quote {
    pub(super) mark: u8,
    pub(super) escapes: usize,
}

impl Quote {
    pub(super) const DOUBLE: Quote = Quote { mark: b'"', escapes: 0 };

    pub(super) fn at(text: &[u8], at: usize) -> Option<Quote> {
        let mark_at = text.up_to(at + MAX_QUOTE_ESCAPES).skip(at, |b| b == b'\\');
        matches!(text.at(mark_at), b'"' | b'\'').then(|| Quote { mark: text.at(mark_at), escapes: mark_at - at })
    }

    pub(super) fn len(self) -> usize {
        self.escapes + 1
    }

    /// What a placeholder needs to be JSON beside this quote.
    pub(super) fn json_escapes(self) -> Option<usize> {
        (self.mark == b'"').then_some(self.escapes)
    }
}

/// A string in quotes, on one line.
pub(super) struct Literal {
    pub(super) quote: Quote,
    pub(super) content: Range<usize>,
    /// Otherwise the line, the text or the string around it ended first.
    pub(super) is_closed: bool,
}

impl Literal {
    /// The one that opens at `at`, with or without a prefix such as `b`.
    pub(super) fn at(text: &[u8], at: usize) -> Option<Literal> {
        let at = at + usize::from(is_string_prefix(text.at(at)));
        let quote = Quote::at(text, at)?;
        let is_triple = text.rest(at).starts_with(&[quote.mark; 3]);
        Some(Literal::starting(text, at + if is_triple { 3 } else { quote.len() }, quote))
    }

    fn starting(text: &[u8], start: usize, quote: Quote) -> Literal {
        let rest = text.rest(start);
        let literal = |len: usize, is_closed| Literal { quote, content: start..start + len, is_closed };
        for at in memchr::memchr2_iter(quote.mark, b'\n', rest) {
            let escapes = backslashes_before(rest, at);
            if rest[at] == b'\n' || escapes < quote.escapes {
                return literal(at - escapes, false);
            }
            if escapes % (2 * quote.len()) == quote.escapes {
                return literal(at - quote.escapes, true);
            }
        }
        literal(rest.len(), false)
    }

    /// The position after it.
    pub(super) fn end(&self) -> usize {
        self.content.end + if self.is_closed { self.quote.len() } else { 0 }
    }

    /// Whether its quotes are a pair, and not an apostrophe or the ends of two other strings.
    pub(super) fn is_whole(&self, text: &[u8]) -> bool {
        self.is_closed && !is_identifier(text.at(self.end()))
    }
}

pub(super) fn is_string_prefix(b: u8) -> bool {
    matches!(b, b'b' | b'f' | b'r' | b'u')
}

/// Finds the double-quoted strings of a text, front to back. It is exact for JSON, whole or cut off. Elsewhere a stray
/// quote can mislead it only to the end of that line.
pub(super) struct Strings<'t> {
    text: &'t [u8],
    next: usize,
    last: Range<usize>,
}

impl<'t> Strings<'t> {
    pub(super) fn new(text: &'t [u8]) -> Self {
        Strings { text, next: 0, last: 0..0 }
    }

    /// The content of the string that `at` is in. Positions must not decrease from call to call.
    pub(super) fn around(&mut self, at: usize) -> Option<Range<usize>> {
        let text = self.text;
        // No string goes on past a line break, or ends with a letter after its quote, so reading can start there.
        let unread = text[..at].rest(self.next);
        let is_fresh_start =
            |&at: &usize| unread[at] == b'\n' || (is_identifier(unread.at(at + 1)) && unread.before(at) != b'\\');
        self.next += memchr::memrchr2_iter(b'\n', b'"', unread).find(is_fresh_start).unwrap_or(0);
        while let Some(found) = memchr::memchr(b'"', text[..at].rest(self.next)) {
            let open = self.next + found;
            self.next = open + 1;
            let before = text.before(open);
            if before == b'\\' || (is_identifier(before) && !is_string_prefix(before)) {
                continue;
            }
            let literal = Literal::starting(text, open + 1, Quote::DOUBLE);
            if literal.is_whole(text) || literal.content.end == text.len() {
                (self.next, self.last) = (literal.end(), literal.content);
            }
        }
        self.next = self.next.max(at);
        self.last.contains(&at).then(|| self.last.clone())
    }
}

/// The content of a JSON string with its escapes resolved. Those of other languages stay as they are.
pub(super) fn decode(mut encoded: &[u8]) -> Cow<'_, [u8]> {
    if !encoded.contains(&b'\\') {
        return Cow::Borrowed(encoded);
    }
    let mut decoded = Vec::with_capacity(encoded.len());
    while let Some(at) = memchr::memchr(b'\\', encoded) {
        let (c, len) = unescape(&encoded[at..]);
        decoded.extend_from_slice(&encoded[..at]);
        decoded.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        encoded = &encoded[at + len..];
    }
    decoded.extend_from_slice(encoded);
    Cow::Owned(decoded)
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn unescape(text: &[u8]) -> (char, usize) {
    let unit = |at: usize| {
        let digits = text.rest(at).strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0, |unit, &b| Some(unit << 4 | char::from(b).to_digit(16)? as u16))
    };
    match text.at(1) {
        b @ (b'"' | b'\\' | b'/') => (b.into(), 2),
        b'n' => ('\n', 2),
        b'r' => ('\r', 2),
        b't' => ('\t', 2),
        b'b' => ('\u{8}', 2),
        b'f' => ('\u{c}', 2),
        _ => match char::decode_utf16([0, 6].into_iter().map_while(unit)).next() {
            Some(Ok(c)) => (c, 6 * c.len_utf16()),
            Some(Err(_)) => (char::REPLACEMENT_CHARACTER, 6),
            None => ('\\', 1),
        },
    }
}

/// Takes rising positions in a [decoded](decode) string back to the encoded one.
pub(super) struct Offsets<'t> {
    text: &'t [u8],
    encoded: usize,
    decoded: usize,
}

impl<'t> Offsets<'t> {
    pub(super) fn new(text: &'t [u8]) -> Self {
        Offsets { text, encoded: 0, decoded: 0 }
    }

    pub(super) fn encoded(&mut self, decoded: usize) -> usize {
        while self.decoded < decoded {
            let (rest, wanted) = (self.text.rest(self.encoded), decoded - self.decoded);
            let (encoded_len, decoded_len) = match memchr::memchr(b'\\', rest.up_to(wanted)).unwrap_or(wanted) {
                0 => {
                    let (c, len) = unescape(rest);
                    (len, c.len_utf8())
                }
                plain => (plain, plain),
            };
            self.encoded += encoded_len;
            self.decoded += decoded_len;
        }
        self.encoded
    }
}
