//! Small helpers that know nothing of spans.

pub(crate) mod ids;
pub(crate) mod json;
pub(crate) mod text;
pub(crate) mod w3c;
