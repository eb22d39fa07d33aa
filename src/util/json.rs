//! Forgiving access to JSON that borrows from its text.

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use jiter::JsonValue as Json;

use crate::util::text;

/// Deeper JSON stays text.
const MAX_DEPTH: usize = 128;

static NULL: Json<'static> = Json::Null;

/// `text` without the white space and byte order mark around it, if it starts as an object or array does.
pub(crate) fn candidate(text: &str) -> Option<&str> {
    let text = text.trim_start_matches('\u{feff}').trim_ascii();
    text.starts_with(['{', '[']).then_some(text)
}

/// The object or array that `text` holds.
pub(crate) fn parse(text: &str) -> Option<Json<'_>> {
    let text = candidate(text)?;
    let json = Json::parse(text.as_bytes(), false)
        .ok()
        .or_else(|| Json::parse(without_lone_surrogates(text)?.as_bytes(), false).ok().map(Json::into_static))?;
    fits(&json, MAX_DEPTH).then_some(json)
}

/// JavaScript and Python write half a surrogate pair when they cut a string inside an emoji. `None` if there is none.
fn without_lone_surrogates(text: &str) -> Option<String> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut next) = (None, 0);
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = at + 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.get_or_insert_with(|| text.to_owned()).replace_range(at..at + 6, r"\ufffd")
            }
            _ => {}
        }
    }
    mended
}

fn fits(json: &Json<'_>, depth: usize) -> bool {
    match json {
        Json::Array(items) => depth > 0 && items.iter().all(|item| fits(item, depth - 1)),
        Json::Object(pairs) => depth > 0 && pairs.iter().all(|(_, value)| fits(value, depth - 1)),
        _ => true,
    }
}

/// Whether valid JSON text is laid out for people. A raw line break cannot be inside a string.
pub(crate) fn is_laid_out(text: &str) -> bool {
    !text.starts_with(['{', '['])
        || !text.ends_with(['}', ']'])
        || memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some()
}

pub(crate) fn string(text: &str) -> Json<'_> {
    Json::Str(Cow::Borrowed(text))
}

pub(crate) fn array<'a>(items: impl IntoIterator<Item = Json<'a>>) -> Json<'a> {
    Json::Array(Arc::new(items.into_iter().collect()))
}

pub(crate) fn object<'a>(pairs: impl IntoIterator<Item = (&'a str, Json<'a>)>) -> Json<'a> {
    Json::Object(Arc::new(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}

/// Lookups that never fail: what is missing or of another type reads as null or empty.
pub(crate) trait JsonExt<'a> {
    fn at(&self, key: &str) -> &Json<'a>;
    /// The first of `keys` that is not null.
    fn first(&self, keys: &[&str]) -> &Json<'a>;
    fn has(&self, key: &str) -> bool;
    fn is_null(&self) -> bool;
    fn items(&self) -> &[Json<'a>];
    /// The items of an array, or anything else as a list of one.
    fn list(&self) -> &[Json<'a>];
    fn pairs(&self) -> &[(Cow<'a, str>, Json<'a>)];
    fn str(&self) -> Option<&str>;
    /// The `type` of an object; empty without one.
    fn tag(&self) -> &str;
    fn int(&self) -> Option<i64>;
    fn float(&self) -> Option<f64>;
    /// A string as itself, and anything else but null as JSON.
    fn text(&self) -> Option<Cow<'_, str>>;
    fn compact(&self) -> String;
    /// The value under `key`, after making this an object that has it.
    fn entry(&mut self, key: impl Into<Cow<'a, str>>) -> &mut Json<'a>;
}

impl<'a> JsonExt<'a> for Json<'a> {
    fn at(&self, key: &str) -> &Json<'a> {
        self.pairs().iter().rfind(|(k, _)| k == key).map_or(&NULL, |(_, value)| value)
    }

    fn first(&self, keys: &[&str]) -> &Json<'a> {
        keys.iter().map(|key| self.at(key)).find(|value| !value.is_null()).unwrap_or(&NULL)
    }

    fn has(&self, key: &str) -> bool {
        !self.at(key).is_null()
    }

    fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    fn items(&self) -> &[Json<'a>] {
        match self {
            Json::Array(items) => items,
            _ => &[],
        }
    }

    fn list(&self) -> &[Json<'a>] {
        match self {
            Json::Array(items) => items,
            Json::Null => &[],
            one => std::slice::from_ref(one),
        }
    }

    fn pairs(&self) -> &[(Cow<'a, str>, Json<'a>)] {
        match self {
            Json::Object(pairs) => pairs,
            _ => &[],
        }
    }

    fn str(&self) -> Option<&str> {
        match self {
            Json::Str(text) => Some(text),
            _ => None,
        }
    }

    fn tag(&self) -> &str {
        self.at("type").str().unwrap_or_default()
    }

    fn int(&self) -> Option<i64> {
        match self {
            Json::Int(int) => Some(*int),
            Json::Float(float) => text::whole(*float),
            Json::Str(_) | Json::BigInt(_) => text::integer(&self.text()?),
            _ => None,
        }
    }

    fn float(&self) -> Option<f64> {
        match self {
            Json::Int(int) => Some(*int as f64),
            Json::Float(float) => Some(*float),
            Json::Str(text) => text.trim().parse().ok(),
            _ => None,
        }
        .filter(|float| float.is_finite())
    }

    fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Json::Null => None,
            Json::Str(text) => Some(Cow::Borrowed(text)),
            other => Some(Cow::Owned(other.compact())),
        }
    }

    fn compact(&self) -> String {
        String::from_utf8(self.to_json()).unwrap_or_default()
    }

    fn entry(&mut self, key: impl Into<Cow<'a, str>>) -> &mut Json<'a> {
        let Json::Object(pairs) = self else {
            *self = object([]);
            return self.entry(key);
        };
        let (key, pairs) = (key.into(), Arc::make_mut(pairs));
        let at = pairs.iter().rposition(|(k, _)| *k == key).unwrap_or_else(|| {
            pairs.push((key, Json::Null));
            pairs.len() - 1
        });
        &mut pairs[at].1
    }
}

/// `text` on one line, if it is a JSON object or array. Builds no tree unless it has to.
pub(crate) fn one_line(text: &str) -> Option<Cow<'_, str>> {
    let bytes = candidate(text)?.as_bytes();
    if is_laid_out(text) {
        return parse(text).map(|json| json.compact().into());
    }
    let valid = if bytes.len() > 2 * MAX_DEPTH && memchr::memchr2_iter(b'{', b'[', bytes).nth(MAX_DEPTH).is_some() {
        parse(text).is_some()
    } else {
        let mut reader = jiter::Jiter::new(bytes);
        reader.next_skip().and_then(|()| reader.finish()).is_ok()
    };
    valid.then_some(text.into())
}
