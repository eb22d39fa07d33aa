//! The one way to read a span's fields, which notes those that have found their place.

use smallvec::SmallVec;

use crate::model::{Payload, Scalar};
use crate::providers::Details;
use crate::raw::{Field, RawSpan, Response, Value};
use crate::schema::{Kind, Meaning};
use crate::util::json::{self, Json};
use crate::util::text::Text;

/// The JSON of those fields that are read in depth.
#[derive(Default)]
pub(crate) struct Trees<'a> {
    parsed: Vec<(Meaning, Json<'a>)>,
    /// A field that should have held JSON.
    pub(crate) unreadable: Option<&'static str>,
}

impl<'a> Trees<'a> {
    /// `response` spares parsing that again, if its text is still the span's.
    pub(crate) fn parse(raw: &'a RawSpan, mut response: Option<Response<'a>>) -> Trees<'a> {
        let mut trees = Trees::default();
        let may_be_list = matches!(raw.kind, Kind::Retriever | Kind::Reranker | Kind::Embedding);
        for field in raw.fields.iter().filter(|field| field.value != Value::Hidden) {
            let (meaning, text) = (field.role.meaning, field.value.str().unwrap_or_default());
            let is_read = meaning.holds_json() || (may_be_list && matches!(meaning, Meaning::Input | Meaning::Output));
            if is_read && raw.fields.is_best(field) {
                let known = response.take_if(|response| meaning == Meaning::Response && response.text == text);
                match known.map(|response| response.json).or_else(|| json::parse(text)) {
                    Some(json) => trees.parsed.push((meaning, json)),
                    None => trees.unreadable = trees.unreadable.or(meaning.holds_json().then_some(field.name)),
                }
            }
        }
        trees.unreadable = trees.unreadable.or(raw.reply().filter(|of| of.has_unreadable_chunk).and(Some("chunk")));
        trees
    }
}

pub(super) struct Reader<'a> {
    pub(super) raw: &'a RawSpan,
    trees: &'a Trees<'a>,
    used: SmallVec<[&'a Field; 16]>,
    /// What a body adds to metadata.
    pub(super) details: Details<'a>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(raw: &'a RawSpan, trees: &'a Trees<'a>) -> Self {
        Reader { raw, trees, used: SmallVec::new(), details: Vec::new() }
    }

    pub(super) fn mark_used(&mut self, field: &'a Field) {
        self.used.push(field);
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &'a Field> {
        self.raw.fields.iter().filter(|field| !self.used.iter().any(|used| std::ptr::eq(*used, *field)))
    }

    /// Reads the best field of a meaning. One that `read` makes nothing of stays for metadata.
    #[inline]
    pub(super) fn take<T>(&mut self, meaning: Meaning, read: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let field = self.raw.fields.field(meaning)?;
        read(&field.value).inspect(|_| self.mark_used(field))
    }

    /// A name or id.
    #[inline]
    pub(super) fn label(&mut self, meaning: Meaning) -> Option<Text<'a>> {
        self.raw.fields.label(meaning).inspect(|_| _ = self.take(meaning, Some))
    }

    #[inline]
    pub(super) fn text(&mut self, meaning: Meaning) -> Option<Text<'a>> {
        self.take(meaning, |value| Some(value.text()))
    }

    /// Null unless the field is one of the [`Trees`].
    pub(super) fn json(&self, meaning: Meaning) -> &'a Json<'a> {
        self.trees.parsed.iter().find(|(known, _)| *known == meaning).map_or(&json::NULL, |(_, json)| json)
    }

    /// A whole field, as a span's input or output.
    pub(super) fn payload(&mut self, meaning: Meaning) -> Option<Payload<'a>> {
        let text = self.text(meaning)?;
        Some(Payload::of(text, Some(self.json(meaning)).filter(|json| !json.is_null())))
    }

    /// The fields that the span's token counts were read from.
    pub(super) fn take_tokens(&mut self) {
        self.take(Meaning::Tokens, |value| value.int().map(drop).or_else(|| json::parse(value.str()?).map(drop)));
        let counts = self.raw.fields.all(Meaning::Count);
        self.used.extend(counts.filter(|field| field.value.int().is_some_and(|count| count >= 0)));
    }
}

/// A value as an attribute of its own.
pub(super) fn scalar(value: &Value) -> Scalar<'_> {
    match value {
        Value::Int(int) => Scalar::Int(*int),
        Value::Float(float) if float.is_finite() => Scalar::Float(*float),
        Value::Bool(bool) => Scalar::Bool(*bool),
        _ => Scalar::Text(value.text()),
    }
}
