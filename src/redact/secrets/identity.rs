//! The values of this process's secret variables, which are hidden wherever they turn up.

use memchr::memmem::Finder;

use super::bytes::Bytes;
use super::cues::{Cue, KNOWN_STEM, Stems};
use super::names::Kind;
use super::scan::Scan;
use super::words;

/// A shorter value may well be a word that has other uses.
const MIN_CHARS: usize = 16;

#[derive(Default)]
pub(super) struct KnownValues {
    /// Those whose plain part is too short to have a stem come first.
    values: Vec<Known>,
    /// So that one pass finds the others, however many there are.
    pub(super) stems: Option<Box<Stems>>,
}

struct Known {
    value: Box<[u8]>,
    /// Finds the longest part of the value that JSON does not escape.
    plain_part: Finder<'static>,
    plain_start: usize,
}

impl KnownValues {
    pub(super) fn new<'v>(variables: impl Iterator<Item = (&'v str, &'v str)>) -> Self {
        let secrets = variables.filter(|(name, value)| is_secret(name, value));
        let mut values: Vec<_> = secrets.map(|(_, value)| Known::new(value.as_bytes())).collect();
        values.sort_by_key(|known| known.stem().is_some());
        let stems = (!values.is_empty()).then(|| Box::new(Stems::with_known(values.iter().filter_map(Known::stem))));
        KnownValues { values, stems }
    }

    /// Adds a cue for each value that has its stem at `at`.
    pub(super) fn add_cues_at(&self, text: &[u8], at: usize, cues: &mut Vec<(usize, Cue)>) {
        for (index, known) in self.values.iter().enumerate().filter(|(_, known)| known.stem().is_some()) {
            let before = text.get(..at + KNOWN_STEM).and_then(|text| text.strip_suffix(known.plain_part.needle()));
            cues.extend(before.map(|before| (before.len(), Cue::Known(index))));
        }
    }

    #[inline]
    pub(super) fn add_cues_without_stems(&self, text: &[u8], cues: &mut Vec<(usize, Cue)>) {
        for (index, known) in self.values.iter().take_while(|known| known.stem().is_none()).enumerate() {
            let mut from = 0;
            while let Some(found) = known.plain_part.find(&text[from..]) {
                cues.push((from + found, Cue::Known(index)));
                from += found + 1;
            }
            // A value with no plain part is all escapes, once it is encoded.
            if !is_plain(known.plain_part.needle().at(0)) {
                cues.extend(memchr::memchr_iter(b'\\', text).map(|at| (at, Cue::Escape)));
            }
        }
    }

    /// Hides the value if the whole of it, as it is, surrounds the cue at `at`.
    pub(super) fn hide(&self, scan: &mut Scan<'_>, index: usize, at: usize, is_in_string: bool) {
        let (text, Known { value, plain_start, .. }) = (scan.text, &self.values[index]);
        let Some(start) = at.checked_sub(*plain_start).filter(|&start| text[start..].starts_with(value)) else {
            return;
        };
        let end = start + value.len();
        let is_json = matches!(text.up_to(64).trim_ascii_start(), [b'{' | b'[', ..]) && text.len() > value.len();
        let splits_no_escape = text.before(start) != b'\\' && text.before(end) != b'\\';
        if is_json && !is_in_string && words::is_number(value) {
            let is_numeric = |b: u8| b.is_ascii_digit() || b"+-.eE".contains(&b);
            if !scan.has_just_hidden(at) {
                scan.hide_quoted(text.skip_back(start, usize::MAX, is_numeric)..text.skip(end, is_numeric), Some(0));
            }
        } else if is_json && matches!(**value, [b'{' | b'[', ..]) && value.contains(&b'"') {
            scan.hide_quoted(start..end, Some(0));
        } else if !is_in_string || (value.iter().any(|b| b"\"\\".contains(b)) && splits_no_escape) {
            // Any other value is still there once its string is decoded.
            scan.hide(start..end);
        }
    }
}

impl Known {
    /// The end of a key is more random than its prefix.
    fn stem(&self) -> Option<&[u8; KNOWN_STEM]> {
        self.plain_part.needle().last_chunk().filter(|stem| is_plain(stem[0]))
    }

    fn new(value: &[u8]) -> Known {
        let runs = (0..value.len()).filter(|&at| !is_plain(value.before(at))).map(|at| at..value.skip(at, is_plain));
        let plain = runs.max_by_key(|run| run.len()).filter(|run| !run.is_empty()).unwrap_or(0..value.len());
        Known { value: value.into(), plain_start: plain.start, plain_part: Finder::new(&value[plain]).into_owned() }
    }
}

fn is_plain(b: u8) -> bool {
    matches!(b, b' '..=b'~') && !b"\"\\/".contains(&b)
}

fn is_secret(name: &str, value: &str) -> bool {
    let suits_name = match Kind::of(name.as_bytes()) {
        Some(Kind::Secret) => true,
        Some(Kind::Qualified | Kind::Token | Kind::Key | Kind::Bearer | Kind::Cookie) => {
            words::is_credential(value.as_bytes())
        }
        Some(Kind::Abbreviation | Kind::Signature) | None => false,
    };
    suits_name && value.chars().count() >= MIN_CHARS && !words::is_stand_in(value.as_bytes())
}
