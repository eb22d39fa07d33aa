//! The fields that descendants take from their ancestors.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use super::{Field, Fields, RawSpan, Value};
use crate::schema::Meaning;
use crate::util::json::{self, Json};
use crate::util::text::Text;

type Values = [Option<Value>; Meaning::INHERITED.len()];

pub(crate) struct Inherited {
    /// The innermost value of each field.
    values: Values,
    /// What its metadata and tags add to. They are merged only for a span that is exported, and not by the caller.
    outer: Option<Arc<Inherited>>,
    merged: OnceLock<Values>,
}

impl Drop for Inherited {
    // A long chain must not drop by recursion.
    fn drop(&mut self) {
        while let Some(mut outer) = self.outer.take().and_then(Arc::into_inner) {
            self.outer = outer.outer.take();
        }
    }
}

impl Inherited {
    fn new(values: Values, outer: Option<Arc<Inherited>>) -> Arc<Inherited> {
        Arc::new(Inherited { values, outer, merged: OnceLock::new() })
    }

    /// What a span's own fields pass down, if anything.
    pub(crate) fn of(fields: &Fields) -> Option<Arc<Inherited>> {
        let own = |meaning| fields.get(meaning).filter(|value| value.str() != Some("")).cloned();
        fields.has_any(Meaning::INHERITED).then(|| Inherited::new(Meaning::INHERITED.map(own), None))
    }

    pub(crate) fn get(&self, meaning: Meaning) -> Option<&Value> {
        self.values[Meaning::INHERITED.iter().position(|known| *known == meaning)?].as_ref()
    }

    /// `inner` laid over `outer`. It adds to their metadata and tags.
    pub(crate) fn join(outer: Option<&Arc<Inherited>>, inner: Option<&Arc<Inherited>>) -> Option<Arc<Inherited>> {
        let (Some(outer), Some(inner)) = (outer, inner) else { return outer.or(inner).cloned() };
        let values = Meaning::INHERITED.map(|meaning| inner.get(meaning).or(outer.get(meaning)).cloned());
        let adds = [Meaning::Metadata, Meaning::Tags].into_iter().any(|meaning| outer.get(meaning).is_some());
        Some(Inherited::new(values, adds.then(|| outer.clone())))
    }

    fn merged(&self) -> &Values {
        let Some(outer) = &self.outer else { return &self.values };
        self.merged.get_or_init(|| {
            // From the top, so that none recurses.
            let above = std::iter::successors(Some(outer), |above| above.outer.as_ref());
            let unmerged: Vec<_> = above.take_while(|above| above.merged.get().is_none()).collect();
            unmerged.iter().rev().for_each(|above| _ = above.merged());
            std::array::from_fn(|at| match (Meaning::INHERITED[at], &outer.merged()[at], &self.values[at]) {
                (Meaning::Metadata | Meaning::Tags, merged, inner)
                    if *inner == outer.values[at] || *inner == Some(Value::Hidden) =>
                {
                    merged.clone().or(inner.clone())
                }
                (_, Some(Value::Hidden), inner) => inner.clone(),
                (Meaning::Metadata, Some(outer), Some(inner)) => {
                    Some(Inherited::metadata([outer, inner]).compact().into())
                }
                (Meaning::Tags, Some(outer), Some(inner)) => {
                    let tags = Inherited::tags([outer, inner]).into_iter().map(Json::Str);
                    Some(json::array(tags).compact().into())
                }
                (_, _, inner) => inner.clone(),
            })
        })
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
}

impl RawSpan {
    /// Makes what it inherited its own fields, in place of those that went into that.
    pub(crate) fn take_inherited(&mut self) {
        let Some(inherited) = self.inherited.take() else { return };
        self.fields.retain(|field| !field.role.meaning.is_inherited());
        for (meaning, value) in Meaning::INHERITED.into_iter().zip(inherited.merged()) {
            value.iter().for_each(|value| self.fields.set(Field::derived(meaning, value.clone())));
        }
    }
}
