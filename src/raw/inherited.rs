//! The fields that descendants take from their ancestors.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Field, Fields, RawSpan, Value};
use crate::schema::Meaning;
use crate::util::json::Json;
use crate::util::text::Text;

#[derive(Clone, Default)]
pub(crate) struct Inherited([Option<Value>; Meaning::INHERITED.len()]);

impl Inherited {
    /// What a span's own fields pass down, if anything.
    pub(crate) fn of(fields: &Fields) -> Option<Arc<Inherited>> {
        let own = |meaning| fields.get(meaning).filter(|value| value.str() != Some("")).cloned();
        fields.has_any(Meaning::INHERITED).then(|| Arc::new(Inherited(Meaning::INHERITED.map(own))))
    }

    pub(crate) fn get(&self, meaning: Meaning) -> Option<&Value> {
        self.0[Meaning::INHERITED.iter().position(|known| *known == meaning)?].as_ref()
    }

    /// `inner` laid over `outer`. It adds to their metadata and tags.
    pub(crate) fn join(outer: Option<&Arc<Inherited>>, inner: Option<&Arc<Inherited>>) -> Option<Arc<Inherited>> {
        let (Some(outer), Some(inner)) = (outer, inner) else { return outer.or(inner).cloned() };
        let joined = |meaning| match (meaning, outer.get(meaning), inner.get(meaning)) {
            (_, Some(Value::Hidden), Some(inner)) | (_, Some(inner), Some(Value::Hidden))
                if matches!(meaning, Meaning::Metadata | Meaning::Tags) =>
            {
                Some(inner.clone())
            }
            (Meaning::Metadata, Some(outer), Some(inner)) if outer != inner => {
                Some(Inherited::metadata([outer, inner]).compact().into())
            }
            (Meaning::Tags, Some(outer), Some(inner)) if outer != inner => {
                let tags = Inherited::tags([outer, inner]).into_iter().map(Json::Str);
                Some(Json::Array(tags.collect()).compact().into())
            }
            (_, outer, inner) => inner.or(outer).cloned(),
        };
        Some(Arc::new(Inherited(Meaning::INHERITED.map(joined))))
    }

    /// The one object that `metadata` fields add up to.
    pub(crate) fn metadata<'v>(values: impl IntoIterator<Item = &'v Value>) -> Json<'v> {
        values.into_iter().map(Value::json).fold(Json::Null, |mut all, json| {
            match json {
                Json::Object(_) if all.is_null() => return json,
                Json::Object(_) => json.pairs().iter().for_each(|(key, value)| *all.entry(key) = value.clone()),
                other => *all.entry("metadata") = other,
            }
            all
        })
    }

    /// The tags of `tags` fields, each once.
    pub(crate) fn tags<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<Text<'static>> {
        let listed = |value: &Value| match value.json() {
            list @ (Json::Array(_) | Json::Object(_)) => {
                list.list().iter().filter_map(Json::text).map(String::from).collect()
            }
            _ => Vec::from_iter(value.text().split(',').map(|tag| tag.trim().to_owned())),
        };
        let mut seen = FxHashSet::default();
        values
            .into_iter()
            .flat_map(listed)
            .filter(|tag| !tag.is_empty() && seen.insert(tag.clone()))
            .map(Text::from)
            .collect()
    }

    /// The memory of the metadata and tags that [`Inherited::join`] made.
    pub(super) fn merged_bytes(&self) -> usize {
        self.0.iter().flatten().filter(|value| matches!(value, Value::Continued(_))).map(Value::heap_bytes).sum()
    }
}

impl RawSpan {
    /// Makes what it inherited its own fields, in place of those that went into that.
    pub(crate) fn take_inherited(&mut self) {
        let Some(inherited) = self.inherited.take() else { return };
        self.fields.retain(|field| !field.role.meaning.is_inherited());
        for (meaning, value) in Meaning::INHERITED.into_iter().zip(&inherited.0) {
            value.iter().for_each(|value| self.fields.set(Field::derived(meaning, value.clone())));
        }
    }
}
