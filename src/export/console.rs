//! Draws each finished run on stderr.

use std::io::{IsTerminal, Write};

use opentelemetry::trace::{SpanId, Status as OtelStatus};
use opentelemetry_sdk::trace::SpanData;
use rustc_hash::FxHashMap;

use super::Destination;
use super::tree::{self, Row};
use crate::conventions::openinference::keys;
use crate::raw::{RawSpan, Status};
use crate::schema::{Count, Kind};
use crate::util::text::{Elapsed, printable};

/// With this many rows waiting for their runs to finish, they are drawn as they are.
const ROW_LIMIT: usize = 10_000;
/// The most characters of an input or output.
const PREVIEW: usize = 40;

pub(crate) struct Console {
    runs: FxHashMap<SpanId, Vec<Row>>,
    rows: usize,
    colour: bool,
}

impl Console {
    pub(crate) fn new(allow_colour: bool) -> Console {
        Console { runs: FxHashMap::default(), rows: 0, colour: allow_colour && std::io::stderr().is_terminal() }
    }

    fn line(&self, span: &SpanData, raw: &RawSpan) -> String {
        let paint =
            |code: u8, text: &str| if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() };
        let value = |key: &str| {
            span.attributes.iter().find(|attribute| attribute.key.as_str() == key).map(|found| found.value.as_str())
        };
        let kind = value(keys::KIND).unwrap_or_default();
        let mut line = format!(
            "{} {}  {}",
            paint(36, &printable(&kind, PREVIEW)),
            paint(1, &printable(&span.name, 80)),
            Elapsed(raw.duration())
        );
        if let Some(total) = raw.tokens.get(Count::Total) {
            line += &format!("  {total} tokens");
        }
        match (&span.status, raw.status) {
            (OtelStatus::Error { description }, _) => {
                line += &paint(31, &format!("  error: {}", printable(description, 2 * PREVIEW)))
            }
            (_, Status::Ok) => line += &paint(32, "  ok"),
            (_, Status::Unfinished) => line += &paint(33, "  unfinished"),
            // `tracing` drops a `record` of an undeclared field without a word.
            _ if matches!(raw.kind, Kind::Agent | Kind::Llm | Kind::Tool) && !raw.callsite.is_gen_ai() => {
                line += &paint(33, "  no result (to record one later, declare its field as `Empty`)")
            }
            _ => {}
        }
        // A body starts with ids and settings, so a model call shows the last thing that each side said.
        let last_said = |list: &str| {
            let is_said = |key: &str| {
                key.starts_with(list) && [".content", ".text", ".function.name"].iter().any(|leaf| key.ends_with(leaf))
            };
            span.attributes.iter().rfind(|attribute| is_said(attribute.key.as_str())).map(|found| found.value.as_str())
        };
        for (mark, list, side) in
            [("  ", keys::INPUT_MESSAGES, keys::INPUT), (" → ", keys::OUTPUT_MESSAGES, keys::OUTPUT)]
        {
            if let Some(text) = last_said(list).or_else(|| value(side.value)) {
                line += &paint(2, &format!("{mark}{}", printable(&text, PREVIEW)));
            }
        }
        line
    }

    fn draw(&mut self, run: SpanId) {
        let rows = self.runs.remove(&run).unwrap_or_default();
        self.rows -= rows.len();
        _ = std::io::stderr().write_all(tree::draw(rows).as_bytes());
    }
}

impl Destination for Console {
    fn add(&mut self, span: SpanData, _: usize, raw: &RawSpan) {
        let row = Row::new(&span, self.line(&span, raw));
        self.runs.entry(raw.run).or_default().push(row);
        self.rows += 1;
        if raw.is_top() {
            self.draw(raw.run);
        } else if self.rows >= ROW_LIMIT {
            self.shutdown();
        }
    }

    fn shutdown(&mut self) {
        let runs: Vec<_> = self.runs.keys().copied().collect();
        runs.into_iter().for_each(|run| self.draw(run));
    }
}
