//! The attributes whose values are fixed words of ours, and never the user's text.

pub(crate) const KIND: &str = "openinference.span.kind";
/// `unfinished`, on a span whose outcome never came.
pub(crate) const OUTCOME: &str = "jido.outcome";
/// `cut` or `shed`, on a span that lost content to a limit.
pub(crate) const CONTENT: &str = "jido.content";
