//! The vocabulary: which spans, events and fields are ours, and what each stands for.

mod event;
mod kind;
pub(crate) mod marks;
mod secret;
mod site;
mod slot;

pub(crate) use event::{EventKind, LOG_TARGET};
pub(crate) use kind::Kind;
pub(crate) use secret::is_secret_key;
pub(crate) use site::Site;
pub(crate) use slot::{Class, Count, Role, Slot};
