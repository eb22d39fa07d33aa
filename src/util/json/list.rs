//! The items of an array, or the pairs of an object.

use std::ops::{Deref, DerefMut};

/// As `Cow<[T]>`, which would not let a tree stand for one with a shorter lifetime.
#[derive(Clone, Debug)]
pub(crate) enum List<'a, T> {
    InArena(&'a [T]),
    Owned(Vec<T>),
}

impl<T: Clone> List<'_, T> {
    pub(crate) fn to_mut(&mut self) -> &mut Vec<T> {
        match self {
            List::Owned(items) => items,
            List::InArena(items) => {
                *self = List::Owned(items.to_vec());
                self.to_mut()
            }
        }
    }
}

impl<T> Deref for List<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            List::InArena(items) => items,
            List::Owned(items) => items,
        }
    }
}

impl<T: Clone> DerefMut for List<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.to_mut()
    }
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        List::Owned(Vec::new())
    }
}

impl<T: PartialEq> PartialEq for List<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T> FromIterator<T> for List<'_, T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        List::Owned(items.into_iter().collect())
    }
}
