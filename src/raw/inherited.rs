//! The fields that descendants take from their ancestors.

use std::sync::Arc;

use super::{Fields, Value};
use crate::schema::Meaning;

#[derive(Clone, Default)]
pub(crate) struct Inherited {
    pub(crate) session: Option<Value>,
    pub(crate) user: Option<Value>,
    pub(crate) instance: Option<Value>,
    /// Outermost first; an inner span adds to these.
    pub(crate) metadata: Vec<Value>,
    pub(crate) tags: Vec<Value>,
}

impl Inherited {
    /// What a span's own fields pass down, if anything.
    pub(crate) fn of(fields: &Fields) -> Option<Arc<Inherited>> {
        fields.iter().any(|field| field.role.meaning.is_inherited()).then(|| {
            let own = |meaning| fields.get(meaning).filter(|value| value.str() != Some("")).cloned();
            Arc::new(Inherited {
                session: own(Meaning::SessionId),
                user: own(Meaning::UserId),
                instance: own(Meaning::Instance),
                metadata: Vec::from_iter(own(Meaning::Metadata)),
                tags: Vec::from_iter(own(Meaning::Tags)),
            })
        })
    }

    /// `inner` laid over `outer`.
    pub(crate) fn join(outer: Option<&Arc<Inherited>>, inner: Option<&Arc<Inherited>>) -> Option<Arc<Inherited>> {
        let (Some(outer), Some(inner)) = (outer, inner) else { return outer.or(inner).cloned() };
        let nearest = |pick: fn(&Inherited) -> &Option<Value>| pick(inner).clone().or_else(|| pick(outer).clone());
        let both = |pick: fn(&Inherited) -> &[Value]| {
            pick(outer).iter().filter(|value| !pick(inner).contains(value)).chain(pick(inner)).cloned().collect()
        };
        Some(Arc::new(Inherited {
            session: nearest(|of| &of.session),
            user: nearest(|of| &of.user),
            instance: nearest(|of| &of.instance),
            metadata: both(|of| &of.metadata),
            tags: both(|of| &of.tags),
        }))
    }
}
