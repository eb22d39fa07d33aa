//! The ways of writing a span as attributes.

pub(crate) mod openinference;
