//! Draws each finished run on stderr.

mod drawing;
mod messages;
pub(crate) mod tree;
mod view;

use std::io::{IsTerminal, Write};

use opentelemetry::trace::SpanId;
use rustc_hash::FxHashMap;

pub(crate) use drawing::Drawing;
pub(crate) use view::View;

use super::queue::{self, Mail, Takes};
use super::{Destination, Signal};
use crate::config::{Console, Vars};
use crate::model::Parent;
use crate::observe::stats::Disposition;

/// With this many rows or bytes waiting for their runs to finish, they are drawn as they are.
const ROW_LIMIT: usize = 10_000;
pub(crate) const BYTE_LIMIT: usize = 32 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) is_full: bool,
    pub(crate) has_colour: bool,
    pub(crate) width: usize,
}

impl Style {
    pub(crate) const PLAIN: Style = Style { is_full: false, has_colour: false, width: 80 };

    pub(crate) fn new(console: Console, is_terminal: bool, vars: &Vars) -> Style {
        let width = vars.get("COLUMNS").and_then(|var| var.value.parse().ok()).unwrap_or(Style::PLAIN.width);
        Style { is_full: console == Console::Full, has_colour: is_terminal && vars.get("NO_COLOR").is_none(), width }
    }

    fn paint(self, code: u8, text: &str) -> String {
        if self.has_colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

pub(crate) fn destination(console: Console, vars: &Vars) -> Destination {
    let style = Style::new(console, std::io::stderr().is_terminal(), vars);
    let draw = move |run: Drawing| _ = std::io::stderr().write_all(run.text(style).as_bytes());
    queue::destination(
        Takes::SPANS,
        move |span, _, admit| {
            let (shown, is_top) = (View::of(span).shown(style), !matches!(span.parent, Parent::Ours(_)));
            admit(shown.bytes(), 0).map(|receipt| ((shown, span.run, is_top), receipt))
        },
        move |mailbox, _, _| {
            let (mut runs, mut rows, mut bytes) = (FxHashMap::<SpanId, Drawing>::default(), 0, 0);
            for mail in mailbox {
                let spans = match mail {
                    Mail::Spans(spans) => spans,
                    Mail::Signal(Signal::Shutdown(_done)) => return runs.into_values().for_each(draw),
                    _ => continue,
                };
                for ((shown, run, is_top), receipt) in spans {
                    (rows, bytes) = (rows + 1, bytes + runs.entry(run).or_default().add(shown));
                    if let Some(run) = is_top.then(|| runs.remove(&run)).flatten() {
                        (rows, bytes) = (rows - run.rows.len(), bytes - run.bytes);
                        draw(run);
                    } else if rows >= ROW_LIMIT || bytes >= BYTE_LIMIT {
                        (rows, bytes) = (0, 0);
                        runs.drain().for_each(|(_, run)| draw(run));
                    }
                    receipt.settle(Disposition::Exported);
                }
            }
        },
    )
}
