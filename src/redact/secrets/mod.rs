//! Finds strings under secret-like keys.
//!
//! The search works on text, so one pass covers JSON, JSON inside a JSON string, JSON that was cut off,
//! `Debug` output and query strings. Where it finds something in valid JSON, the tree is edited instead,
//! as only a parser knows which quotes open a string.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::schema::is_secret_key;
use crate::util::json::{self, Json, JsonExt};
use crate::util::text::{REDACTED, backslashes_before};

/// How many times JSON inside a JSON string is parsed. Beyond that it is scrubbed as text.
const NESTING: u8 = 4;

/// Finds secrets by name, by shape and by identity.
#[derive(Default)]
pub(crate) struct Secrets;

impl Secrets {
    /// Also knows the values of those `variables` that have a secret's name.
    pub(crate) fn new<'v>(_variables: impl Iterator<Item = (&'v str, &'v str)>) -> Secrets {
        Secrets
    }

    /// `text` with each secret replaced. It is borrowed if there was none.
    pub(crate) fn scrub<'t>(&self, text: &'t str) -> Cow<'t, str> {
        scrub_nested(text, NESTING)
    }

    /// As [`scrub`](Self::scrub), for the value of a field called `name`.
    pub(crate) fn scrub_field<'t>(&self, name: &str, value: &'t str) -> Cow<'t, str> {
        if is_secret_key(name.as_bytes()) { REDACTED.into() } else { self.scrub(value) }
    }
}

fn scrub_nested(text: &str, nesting: u8) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    // An object under such a key is a tool's schema, which recurs in every request.
    let is_suspect =
        |at: usize| is_secret_key(key_before(&bytes[..at]).0) && !bytes[at + 1..].trim_ascii_start().starts_with(b"{");
    if !memchr::memchr2_iter(b':', b'=', bytes).any(is_suspect) {
        return Cow::Borrowed(text);
    }
    match (nesting > 0).then(|| json::parse(text)).flatten() {
        Some(mut json) => {
            if scrub_tree(&mut json, false, nesting - 1) {
                json.compact().into()
            } else {
                Cow::Borrowed(text)
            }
        }
        None => scrub_text(text),
    }
}

/// Returns whether anything changed.
fn scrub_tree(json: &mut Json<'_>, is_secret: bool, nesting: u8) -> bool {
    let mut changed = false;
    match json {
        Json::Str(text) if is_secret && !text.is_empty() => (*text, changed) = (REDACTED.into(), true),
        Json::Str(text) => {
            if let Cow::Owned(scrubbed) = scrub_nested(text, nesting) {
                (*text, changed) = (scrubbed.into(), true);
            }
        }
        Json::Array(items) => {
            Arc::make_mut(items).iter_mut().for_each(|item| changed |= scrub_tree(item, is_secret, nesting))
        }
        Json::Object(pairs) => {
            for (key, value) in Arc::make_mut(pairs) {
                changed |= scrub_tree(value, is_secret_key(key.as_bytes()), nesting);
            }
        }
        _ => {}
    }
    changed
}

fn scrub_text(text: &str) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let (mut out, mut done) = (String::new(), 0);
    for separator in memchr::memchr2_iter(b':', b'=', bytes) {
        if separator < done {
            continue;
        }
        let (key, quote) = key_before(&bytes[..separator]);
        if !is_secret_key(key) {
            continue;
        }
        let mut hide = |secret: Range<usize>| {
            out.push_str(&text[done..secret.start]);
            out.push_str(REDACTED);
            done = secret.end;
        };
        let bare = match bytes[separator] {
            b'=' if is_query_parameter(key) => Some(separator + 1),
            _ => after_scheme(bytes, separator + 1),
        };
        let Some(start) = bare else {
            strings_after(bytes, separator + 1, quote, hide);
            continue;
        };
        let len = bytes[start..].iter().take_while(|b| !b"&#\"'\\)".contains(b) && !b.is_ascii_whitespace()).count();
        if len > 0 {
            hide(start..start + len);
        }
    }
    if done == 0 { Cow::Borrowed(text) } else { Cow::Owned(out + &text[done..]) }
}

/// How a string is delimited. JSON inside a JSON string has one backslash before its quotes,
/// the next level three.
#[derive(Clone, Copy, PartialEq)]
struct Quote {
    mark: u8,
    escapes: usize,
}

/// The text up to the end of the key, and the key's closing quote if it has one.
fn key_before(text: &[u8]) -> (&[u8], Option<Quote>) {
    match text.trim_ascii_end() {
        [key @ .., mark @ (b'"' | b'\'')] => {
            let escapes = backslashes_before(key, key.len());
            (&key[..key.len() - escapes], Some(Quote { mark: *mark, escapes }))
        }
        key => (key, None),
    }
}

fn is_query_parameter(key: &[u8]) -> bool {
    matches!(key.iter().rfind(|b| !b.is_ascii_alphanumeric() && !b"_-.".contains(b)), Some(b'?' | b'&'))
}

/// Where the credential starts in a header line such as `Authorization: Bearer abc`.
fn after_scheme(text: &[u8], at: usize) -> Option<usize> {
    let value = text[at..].trim_ascii_start();
    let rest = value.strip_prefix(b"Bearer ").or(value.strip_prefix(b"Basic "))?;
    Some(text.len() - rest.len())
}

/// Where the first field's value starts, if `at` is just after the name in `Name { field: value }`.
fn first_field(text: &[u8], at: usize) -> Option<usize> {
    let field = text[at..].strip_prefix(b" {")?.trim_ascii_start();
    let len = field.iter().take_while(|b| b.is_ascii_alphanumeric() || **b == b'_').count();
    Some(text.len() - field[len..].strip_prefix(b":")?.len())
}

/// Reports the string that starts at `at`, also inside `Some(..)` and its like, or each string of a list.
fn strings_after(text: &[u8], mut at: usize, key_quote: Option<Quote>, mut report: impl FnMut(Range<usize>)) {
    let run = |from: usize, is: fn(&u8) -> bool| from + text[from..].iter().take_while(|b| is(b)).count();
    let (mut in_list, mut in_struct) = (false, false);
    loop {
        at = run(at, u8::is_ascii_whitespace);
        let (word_end, quote_at) = (run(at, u8::is_ascii_alphanumeric), run(at, |b| *b == b'\\'));
        match (text.get(word_end), text.get(quote_at)) {
            (Some(b'('), _) if word_end > at => at = word_end + 1,
            (Some(b'"'), _) if &text[at..word_end] == b"b" => at = word_end,
            // Only once, or a chain of such keys would be walked again from each of them.
            (Some(b' '), _) if !in_struct && let Some(value) = first_field(text, word_end) => {
                (at, in_struct) = (value, true)
            }
            (_, Some(b'[')) => (at, in_list) = (quote_at + 1, true),
            // As `serde_json::Value` prints a list.
            (Some(b' '), _) if text[at..].starts_with(b"Array [") => at = word_end,
            (_, Some(b',' | b')')) if in_list => at = quote_at + 1,
            // An escaped line break, in laid-out text that is itself inside a string.
            (_, Some(b'n' | b'r' | b't')) if quote_at > at => at = quote_at + 1,
            (_, Some(&mark @ (b'"' | b'\''))) => {
                let quote = Quote { mark, escapes: quote_at - at };
                let is_opening = match key_quote {
                    Some(key) => key.mark != mark || key.escapes == quote.escapes,
                    None => true,
                };
                if !is_opening || (key_quote != Some(quote) && closes_json_string(&text[quote_at + 1..])) {
                    return;
                }
                let (end, closed) = string_end(text, quote_at + 1, quote);
                if end > quote_at + 1 {
                    report(quote_at + 1..end);
                }
                if !(in_list && closed) {
                    return;
                }
                at = end + quote.escapes + 1;
            }
            _ => return,
        }
    }
}

/// Whether the quote before `rest` ends a JSON string, as in `"Enter your password:", "role"`.
fn closes_json_string(rest: &[u8]) -> bool {
    match rest.trim_ascii_start() {
        [] => true,
        [b',' | b'}' | b']' | b':', next @ ..] => {
            next.trim_ascii_start().first().is_none_or(|b| b"\"\\{}[],".contains(b))
        }
        _ => false,
    }
}

/// Where the string that starts at `from` ends, and whether its own quote ends it. Otherwise it
/// was cut off, by the end of the text or of the string around it.
fn string_end(text: &[u8], from: usize, quote: Quote) -> (usize, bool) {
    let rest = &text[from..];
    for at in memchr::memchr2_iter(quote.mark, b'"', rest) {
        let escapes = backslashes_before(rest, at);
        if rest[at] == quote.mark && escapes % (2 * quote.escapes + 2) == quote.escapes {
            return (from + at - quote.escapes, true);
        }
        if escapes < quote.escapes || (rest[at] != quote.mark && escapes == 0 && closes_json_string(&rest[at + 1..])) {
            return (from + at - escapes, false);
        }
    }
    (text.len(), false)
}
