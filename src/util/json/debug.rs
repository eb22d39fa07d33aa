//! Reads what `Debug` prints for a `serde_json::Value`, which is how `#[instrument]` records one.

use super::{parse, string};
use crate::util::text::{backslashes_before, inside, unquote};

/// What goes before each value, and is no part of JSON.
const WRAPPERS: [&str; 5] = ["Object ", "Array ", "String(", "Number(", "Bool("];

/// The JSON of a value, or of a list of them. A string is itself.
pub(crate) fn from_debug(mut rest: &str) -> Option<String> {
    if let Some(text) = inside("String", rest) {
        return unquote(text).map(String::from);
    }
    // Most text is ruled out by how it starts.
    let first = rest.trim_start_matches('[');
    if !WRAPPERS.iter().any(|wrapper| first.starts_with(wrapper)) && rest != "Null" {
        return None;
    }
    let mut json = String::from("[");
    while let Some(next) = rest.chars().next() {
        let mut taken = 1;
        if let Some(wrapper) = WRAPPERS.iter().find(|wrapper| rest.starts_with(**wrapper)) {
            taken = wrapper.len();
        } else if let Some(word) = ["Null", "true", "false"].iter().find(|word| rest.starts_with(**word)) {
            taken = word.len();
            json += &word.to_lowercase();
        } else if next == '"' {
            let is_end = |at: &usize| backslashes_before(rest.as_bytes(), *at).is_multiple_of(2);
            taken = memchr::memchr_iter(b'"', rest.as_bytes()).skip(1).find(is_end)? + 1;
            json += &string(unquote(&rest[..taken])?).compact();
        } else if next != ')' {
            json.push(Some(next).filter(|next| next.is_ascii_digit() || "{}[],: +-.e".contains(*next))?);
        }
        rest = &rest[taken..];
    }
    json.push(']');
    match parse(&json)?.items() {
        [value] => Some(value.compact()),
        _ => None,
    }
}
