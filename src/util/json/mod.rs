//! A JSON tree that borrows from its text and keeps numbers as they were written, which no library's tree does.
//! Lookups never fail: what is missing or of another type reads as null or empty.

mod arena;
mod debug;
mod list;
mod object;
mod parser;
mod series;
mod text;

use std::borrow::Cow;

pub(crate) use arena::Arena;
pub(crate) use debug::from_debug;
pub(crate) use list::List;
pub(crate) use object::Object;
pub(crate) use parser::{parse, parse_in};
pub(crate) use series::Series;
pub(crate) use text::{Written, candidate, mended, one_line, written};

use super::text::{Text, integer};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Json<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Text<'a>),
    Str(Text<'a>),
    Array(List<'a, Json<'a>>),
    Object(Object<'a>),
}

pub(crate) static NULL: Json<'static> = Json::Null;

pub(crate) fn string<'a>(text: impl Into<Text<'a>>) -> Json<'a> {
    Json::Str(text.into())
}

pub(crate) fn number(number: impl ToString) -> Json<'static> {
    Json::Number(number.to_string().into())
}

pub(crate) fn object<'a>(pairs: impl IntoIterator<Item = (&'a str, Json<'a>)>) -> Json<'a> {
    Json::Object(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

pub(crate) fn array<'a>(items: impl IntoIterator<Item = Json<'a>>) -> Json<'a> {
    Json::Array(items.into_iter().collect())
}

impl<'a> Json<'a> {
    #[inline]
    pub(crate) fn at(&self, key: &str) -> &Json<'a> {
        if let Json::Object(object) = self { object.get(key).unwrap_or(&NULL) } else { &NULL }
    }

    /// The first of `keys` that is not null.
    pub(crate) fn first(&self, keys: &[&str]) -> &Json<'a> {
        keys.iter().map(|key| self.at(key)).find(|value| !value.is_null()).unwrap_or(&NULL)
    }

    #[inline]
    pub(crate) fn has(&self, key: &str) -> bool {
        !self.at(key).is_null()
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    pub(crate) fn items(&self) -> &[Json<'a>] {
        if let Json::Array(items) = self { items } else { &[] }
    }

    /// The items of an array, or anything else as a list of one.
    pub(crate) fn list(&self) -> &[Json<'a>] {
        if matches!(self, Json::Array(_) | Json::Null) { self.items() } else { std::slice::from_ref(self) }
    }

    pub(crate) fn pairs(&self) -> &[(Text<'a>, Json<'a>)] {
        if let Json::Object(object) = self { object.pairs() } else { &[] }
    }

    /// The one pair of an object that is not null. A union that is written as a struct has null for its other variants.
    pub(crate) fn sole(&self) -> Option<(&str, &Json<'a>)> {
        let mut set = self.pairs().iter().filter(|(_, value)| !value.is_null());
        set.next().filter(|_| set.next().is_none()).map(|(key, value)| (&**key, value))
    }

    /// The value at this place in an array or object.
    fn child(&self, at: usize) -> Option<&Json<'a>> {
        self.items().get(at).or_else(|| Some(&self.pairs().get(at)?.1))
    }

    fn child_mut(&mut self, at: usize) -> Option<&mut Json<'a>> {
        match self {
            Json::Array(items) => items.get_mut(at),
            Json::Object(object) => Some(object.iter_mut().nth(at)?.1),
            _ => None,
        }
    }

    /// The values of an array or object, each with its key. An array's is empty.
    pub(crate) fn children_mut(&mut self) -> impl Iterator<Item = (&str, &mut Json<'a>)> {
        let (items, object) = match self {
            Json::Array(items) => (&mut items[..], None),
            Json::Object(object) => (&mut [][..], Some(object)),
            _ => (&mut [][..], None),
        };
        items.iter_mut().map(|item| ("", item)).chain(object.into_iter().flat_map(Object::iter_mut))
    }

    pub(crate) fn str(&self) -> Option<&str> {
        if let Json::Str(text) = self { Some(text) } else { None }
    }

    /// A string that says something. Some servers write an empty one where others write null.
    pub(crate) fn word(&self) -> Option<&str> {
        self.str().filter(|word| !word.is_empty())
    }

    /// The `type` of an object; empty without one.
    pub(crate) fn tag(&self) -> &str {
        self.at("type").str().unwrap_or_default()
    }

    pub(crate) fn int(&self) -> Option<i64> {
        if let Json::Number(text) | Json::Str(text) = self { integer(text) } else { None }
    }

    pub(crate) fn float(&self) -> Option<f64> {
        let (Json::Number(text) | Json::Str(text)) = self else { return None };
        text.trim().parse().ok().filter(|float: &f64| float.is_finite())
    }

    /// A string as itself, and anything else but null as JSON.
    pub(crate) fn text(&self) -> Option<Text<'_>> {
        (!self.is_null()).then(|| self.str().map_or_else(|| self.compact().into(), Cow::Borrowed))
    }

    /// The value under `key`, after making this an object that has it.
    pub(crate) fn entry(&mut self, key: &str) -> &mut Json<'a> {
        let Json::Object(pairs) = self else {
            *self = object([]);
            return self.entry(key);
        };
        pairs.entry(key)
    }

    /// The items, after making this an array.
    pub(crate) fn items_mut(&mut self) -> &mut Vec<Json<'a>> {
        let Json::Array(items) = self else {
            *self = array([]);
            return self.items_mut();
        };
        items.to_mut()
    }

    /// A copy that outlives the text.
    pub(crate) fn owned(&self) -> Json<'static> {
        let own = |text: &Text<'_>| Text::from(text.to_string());
        match self {
            Json::Null => Json::Null,
            Json::Bool(bool) => Json::Bool(*bool),
            Json::Number(text) => Json::Number(own(text)),
            Json::Str(text) => Json::Str(own(text)),
            Json::Array(items) => Json::Array(items.iter().map(Json::owned).collect()),
            Json::Object(object) => {
                Json::Object(object.pairs().iter().map(|(key, value)| (own(key), value.owned())).collect())
            }
        }
    }

    /// The memory that an owned tree holds.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Json<'_>>()
            + match self {
                Json::Number(Cow::Owned(text)) | Json::Str(Cow::Owned(text)) => text.capacity(),
                Json::Array(items) => items.iter().map(Json::bytes).sum(),
                _ => self.pairs().iter().map(|(key, value)| size_of_val(key) + key.len() + value.bytes()).sum(),
            }
    }
}
