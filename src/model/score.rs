//! A judgement of a span, a trace or a session.

use std::time::Instant;

use super::Scalar;
use crate::util::text::Text;

pub(crate) struct Score<'a> {
    pub(crate) name: Text<'a>,
    pub(crate) value: Option<f64>,
    pub(crate) label: Option<Text<'a>>,
    pub(crate) explanation: Option<Text<'a>>,
    pub(crate) id: Option<Text<'a>>,
    /// A JSON object.
    pub(crate) metadata: Option<Text<'a>>,
    /// `HUMAN`, `LLM` or `CODE`.
    pub(crate) annotator: &'static str,
    pub(crate) scope: Scope,
    #[cfg_attr(not(any(feature = "http", feature = "grpc")), allow(dead_code))]
    pub(crate) made: Instant,
}

impl Score<'_> {
    /// Its name, value, label, explanation, annotator, id and metadata. Each convention has a key for each.
    pub(crate) fn parts(&self) -> [Option<Scalar<'_>>; 7] {
        fn text(text: Option<&str>) -> Option<Scalar<'_>> {
            text.map(|text| Scalar::Text(text.into()))
        }
        let [label, explanation, id, metadata] =
            [&self.label, &self.explanation, &self.id, &self.metadata].map(|of| text(of.as_deref()));
        [
            text(Some(&self.name)),
            self.value.map(Scalar::Float),
            label,
            explanation,
            text(Some(self.annotator)),
            id,
            metadata,
        ]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Span,
    Trace,
    Session,
}

impl Scope {
    pub(crate) const ALL: [Scope; 3] = [Scope::Span, Scope::Trace, Scope::Session];

    pub(crate) fn word(self) -> &'static str {
        ["span", "trace", "session"][self as usize]
    }
}

/// A span that is only there to take one score to the destinations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Carrier {
    /// It follows the span that was scored, whose ids it has. That span holds the score too.
    Inline,
    /// It is a trace of its own, with a link to the span that was scored.
    Late,
}
