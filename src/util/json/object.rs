//! The pairs of a JSON object, in order.

use std::collections::HashMap;

use super::{Json, List};
use crate::util::text::Text;

/// An object that grows past this many keys gets an index, so that building it takes linear time.
const SEARCHED: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Object<'a> {
    pairs: List<'a, (Text<'a>, Json<'a>)>,
    #[allow(clippy::box_collection, reason = "few objects have one, and every node would grow")]
    index: Option<Box<HashMap<String, usize>>>,
}

impl<'a> From<List<'a, (Text<'a>, Json<'a>)>> for Object<'a> {
    fn from(pairs: List<'a, (Text<'a>, Json<'a>)>) -> Self {
        Object { pairs, index: None }
    }
}

impl<'a> FromIterator<(Text<'a>, Json<'a>)> for Object<'a> {
    fn from_iter<I: IntoIterator<Item = (Text<'a>, Json<'a>)>>(pairs: I) -> Self {
        List::from_iter(pairs).into()
    }
}

impl<'a> Object<'a> {
    pub(super) fn pairs(&self) -> &[(Text<'a>, Json<'a>)] {
        &self.pairs
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Json<'a>)> {
        self.pairs.iter_mut().map(|(key, value)| (&**key, value))
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&mut Text<'a>, &mut Json<'a>) -> bool) {
        self.index = None;
        self.pairs.to_mut().retain_mut(|(key, value)| keep(key, value));
    }

    // Inlined, a comparison with a constant key needs no call.
    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        #[cold]
        fn look_up(index: &HashMap<String, usize>, key: &str) -> Option<usize> {
            index.get(key).copied()
        }
        match &self.index {
            Some(index) => look_up(index, key),
            None => self.pairs.iter().rposition(|(known, _)| known == key),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, key: &str) -> Option<&Json<'a>> {
        self.position(key).map(|at| &self.pairs[at].1)
    }

    pub(super) fn entry(&mut self, key: &str) -> &mut Json<'a> {
        if self.pairs.len() > SEARCHED && self.index.is_none() {
            self.index = Some(Box::new(self.pairs.iter().map(|(key, _)| key.to_string()).zip(0..).collect()));
        }
        let at = self.position(key).unwrap_or_else(|| {
            self.index.iter_mut().for_each(|index| _ = index.insert(key.to_owned(), self.pairs.len()));
            self.pairs.to_mut().push((key.to_owned().into(), Json::Null));
            self.pairs.len() - 1
        });
        &mut self.pairs[at].1
    }
}
