//! The one way to read a span's fields, which notes those that have found their place.

use smallvec::SmallVec;

use crate::model::{Payload, Scalar, Status};
use crate::providers::{Api, Details, embeddings};
use crate::raw::{Field, RawSpan, Response, Value};
use crate::schema::{Kind, Meaning};
use crate::util::json::{self, Arena, Json};
use crate::util::text::Text;

/// The JSON of those fields that are read in depth.
#[derive(Default)]
pub(crate) struct Trees<'a> {
    parsed: Vec<(Meaning, Json<'a>)>,
    pub(crate) unreadable: Option<Unreadable>,
}

/// A field that is kept as it came.
#[derive(Clone, Copy)]
pub(crate) enum Unreadable {
    NotJson(&'static str),
    UnknownApi(&'static str),
    /// Either of those.
    Chunk,
}

impl Unreadable {
    /// `place` names the span.
    pub(crate) fn hint(self, place: &str) -> String {
        const JSON: &str = "record JSON text with `%`, or any `Serialize` value with `SpanExt::record_value`";
        const FIELDS: &str =
            "for messages and tokens, record fields such as `input_messages`, `output_messages` and `tokens`";
        match self {
            Self::NotJson(field) => format!("field `{field}` of {place} is not JSON, so it is kept as text; {JSON}"),
            Self::UnknownApi(field) => {
                format!("field `{field}` of {place} is of no known API, so it is kept whole; {FIELDS}")
            }
            Self::Chunk => {
                format!("a `chunk` of {place} is not JSON, or of no known API, so it is kept as text; {JSON}")
            }
        }
    }
}

impl<'a> Trees<'a> {
    /// `response` spares parsing that again, if its text is still the span's.
    pub(crate) fn parse(raw: &'a RawSpan, mut response: Option<Response<'a>>, arena: &'a Arena) -> Trees<'a> {
        let mut trees = Trees::default();
        let may_be_list = matches!(raw.kind, Kind::Retriever | Kind::Reranker | Kind::Embedding);
        for field in raw.fields.iter().filter(|field| field.value != Value::Hidden) {
            let (meaning, text) = (field.role.meaning, field.value.str().unwrap_or_default());
            let is_read = meaning.holds_json() || (may_be_list && matches!(meaning, Meaning::Input | Meaning::Output));
            if is_read && raw.fields.is_best(field) {
                // A response that was dropped half read is no slip of the application's.
                let is_slip = meaning.holds_json() && !(raw.is_captured() && raw.status == Status::Unfinished);
                let known = response.take_if(|response| meaning == Meaning::Response && response.text == text);
                match known.map(|response| response.json).or_else(|| json::parse_in(text, arena)) {
                    Some(json) => trees.parsed.push((meaning, json)),
                    None => trees.unreadable = trees.unreadable.or(is_slip.then_some(Unreadable::NotJson(field.name))),
                }
            }
        }
        trees.unreadable =
            trees.unreadable.or(raw.reply().filter(|of| of.has_unreadable_chunk).and(Some(Unreadable::Chunk)));
        // Hiding can take from a body what it is known by.
        let is_whole = raw.fields.has_any([Meaning::Request, Meaning::Response]) && !raw.privacy.hides_anything();
        trees.unreadable =
            trees.unreadable.or_else(|| is_whole.then(|| trees.unknown_body(raw))?.map(Unreadable::UnknownApi));
        trees
    }

    fn get(&self, meaning: Meaning) -> &Json<'a> {
        self.parsed.iter().find(|(known, _)| *known == meaning).map_or(&json::NULL, |(_, json)| json)
    }

    fn unknown_body(&self, raw: &RawSpan) -> Option<&'static str> {
        let (request, response) = (self.get(Meaning::Request), self.get(Meaning::Response));
        let is_answered = raw.reply().is_some_and(|reply| reply.api.is_some());
        let is_unknown = match raw.kind {
            Kind::Llm => [!is_answered && Api::of_request(request, raw.url()).is_none(), !is_answered],
            _ => [embeddings::inputs(request).is_empty() && !request.has("images"), false],
        };
        let bodies = [("request", request), ("response", response)].into_iter().zip(is_unknown);
        bodies.into_iter().find(|((_, body), is_unknown)| *is_unknown && !body.is_null()).map(|((name, _), _)| name)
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
        self.trees.get(meaning)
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
