//! The vocabulary: which spans, events and fields are ours, and what each stands for.

mod callsite;
mod event;
mod field;
mod kind;
mod secret;

pub(crate) use callsite::{Callsite, metadata};
pub(crate) use event::{EventKind, LOG_TARGET};
pub(crate) use field::{Class, Count, INSTANCE, Meaning, Role};
pub(crate) use kind::Kind;
pub(crate) use secret::is_secret_key;
