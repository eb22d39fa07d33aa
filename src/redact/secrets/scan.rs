//! A text, and what is to be hidden in it.

use std::borrow::Cow;
use std::ops::Range;

use super::strings::Offsets;
use crate::util::text::REDACTED;

struct Secret {
    range: Range<usize>,
    /// For a secret that stands bare in JSON: how many backslashes the placeholder's quotes need.
    quote_escapes: Option<usize>,
}

pub(super) struct Scan<'t> {
    pub(super) text: &'t [u8],
    /// Where the last list, object or block that a rule went through ends. Going through one inside it again would
    /// take quadratic time.
    pub(super) walked_until: usize,
    secrets: Vec<Secret>,
    furthest: Range<usize>,
}

impl<'t> Scan<'t> {
    pub(super) fn new(text: &'t [u8]) -> Self {
        Scan { text, walked_until: 0, secrets: Vec::new(), furthest: 0..0 }
    }

    pub(super) fn hide(&mut self, range: Range<usize>) {
        self.hide_quoted(range, None);
    }

    /// Hides `range`, and puts the placeholder in quotes with that many backslashes, if any number is given.
    pub(super) fn hide_quoted(&mut self, range: Range<usize>, quote_escapes: Option<usize>) {
        if self.text.get(range.clone()).is_some_and(|secret| !secret.is_empty() && secret != REDACTED.as_bytes()) {
            if range.end > self.furthest.end {
                self.furthest = range.clone();
            }
            self.secrets.push(Secret { range, quote_escapes });
        }
    }

    /// Whether `at` is in the secret that ends last. Cues in there are passed over, so a long word is read once.
    pub(super) fn has_just_hidden(&self, at: usize) -> bool {
        self.furthest.contains(&at)
    }

    /// Runs `search` on the `decoded` form of `string`, and hides here what it hides there.
    pub(super) fn inside(&mut self, string: Range<usize>, decoded: &[u8], search: impl FnOnce(&mut Scan<'_>)) {
        let mut inner = Scan::new(decoded);
        search(&mut inner);
        let mut offsets = Offsets::new(&self.text[string.clone()]);
        for Secret { range, quote_escapes } in inner.into_secrets() {
            let range = string.start + offsets.encoded(range.start)..string.start + offsets.encoded(range.end);
            self.hide_quoted(range, quote_escapes.map(|escapes| 2 * escapes + 1));
        }
    }

    /// `text`, which is the one that was searched, with placeholders.
    #[inline]
    pub(super) fn replaced(self, text: &str) -> Cow<'_, str> {
        if self.secrets.is_empty() {
            return text.into();
        }
        let (mut out, mut done) = (String::with_capacity(text.len() + 4 * REDACTED.len()), 0);
        for Secret { range, quote_escapes } in self.into_secrets() {
            let quote = quote_escapes.map(|escapes| "\\".repeat(escapes) + "\"").unwrap_or_default();
            out.extend([&text[done..text.floor_char_boundary(range.start).max(done)], &quote, REDACTED, &quote]);
            done = text.ceil_char_boundary(range.end);
        }
        (out + &text[done..]).into()
    }

    /// In order, and joined where rules overlap.
    fn into_secrets(mut self) -> Vec<Secret> {
        self.secrets.sort_by_key(|secret| secret.range.start);
        self.secrets.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(next.range.end);
            }
            overlaps
        });
        self.secrets
    }
}
