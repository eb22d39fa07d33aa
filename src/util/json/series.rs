//! Parses texts that mostly differ only in a few values, as a stream's chunks do, by changing one tree in place.

use std::ops::Range;

use jiter::{Jiter, Peek};
use smallvec::SmallVec;

use super::parser::{Heap, value};
use super::{Arena, Json, parse_in};

/// A longer text is not kept as a pattern.
const LONGEST: usize = 2048;

#[derive(Default)]
pub(crate) struct Series {
    /// An earlier text, without its [`ending`].
    pattern: String,
    tree: Json<'static>,
    /// The values that are expected to change, in order.
    gaps: Vec<Gap>,
    /// How many texts in a row have not fitted.
    misses: u32,
}

/// A string, number, boolean or null.
struct Gap {
    range: Range<usize>,
    /// The place of each value on the way from the top of the tree.
    path: SmallVec<[u16; 8]>,
}

/// Takes off the last brace and the space before it, which Anthropic varies.
fn ending(text: &str) -> Option<&str> {
    Some(text.strip_suffix('}')?.trim_end_matches(' '))
}

impl Series {
    /// Gives `with` the tree that [`parse_in`] would.
    pub(crate) fn parse<T>(&mut self, text: &str, with: impl FnOnce(&Json<'_>) -> T) -> Option<T> {
        if self.fill(text).is_some() {
            self.misses = 0;
            return Some(with(&self.tree));
        }
        let arena = Arena::default();
        let tree = parse_in(text, &arena)?;
        self.misses = self.misses.saturating_add(1);
        // Learning costs more than parsing. A stream's first and last chunks are unlike the rest, and some streams never
        // settle.
        let first = if self.pattern.is_empty() { 2 } else { 3 };
        if text.len() <= LONGEST && (first..=5).contains(&(self.misses % 32)) {
            self.learn(text, &tree);
        }
        Some(with(&tree))
    }

    fn fill(&mut self, text: &str) -> Option<()> {
        let (mut rest, mut done) = (ending(text).filter(|_| !self.gaps.is_empty())?, 0);
        for Gap { range, path } in &self.gaps {
            rest = rest.strip_prefix(&self.pattern[done..range.start])?;
            let mut reader = Jiter::new(rest.as_bytes());
            match (
                path.iter().try_fold(&mut self.tree, |json, at| json.child_mut(usize::from(*at)))?,
                reader.peek().ok()?,
            ) {
                (Json::Str(known), Peek::String) => reader.known_str().ok()?.clone_into(known.to_mut()),
                (known, next) => *known = value(&mut reader, next, (rest, Heap), 0)?.owned(),
            }
            (rest, done) = (rest.get(reader.current_index()..)?, range.end);
        }
        (*rest == self.pattern[done..]).then_some(())
    }

    /// Makes `text` the pattern. If the last one had the same shape, the values that differ from it are its gaps.
    fn learn(&mut self, text: &str, tree: &Json<'_>) -> Option<()> {
        let (mut gaps, mut reader) = (Vec::new(), Jiter::new(text.as_bytes()));
        let (pattern, first) = (ending(text)?, reader.peek().ok()?);
        let earlier = std::mem::replace(&mut self.tree, tree.owned());
        let were_gaps = std::mem::take(&mut self.gaps);
        pattern.clone_into(&mut self.pattern);
        (!earlier.is_null()).then_some(())?;
        differences(&mut reader, first, (&earlier, tree), (&mut SmallVec::new(), &were_gaps), &mut gaps)?;
        self.gaps = gaps;
        Some(())
    }
}

/// Reads past the text of `new`, and lists where it differs from `old`, or did before.
fn differences(
    reader: &mut Jiter<'_>,
    next: Peek,
    (old, new): (&Json<'_>, &Json<'_>),
    (path, were_gaps): (&mut SmallVec<[u16; 8]>, &[Gap]),
    gaps: &mut Vec<Gap>,
) -> Option<()> {
    if !matches!(next, Peek::Object | Peek::Array) {
        let start = reader.current_index();
        reader.known_skip(next).ok()?;
        if old != new || were_gaps.iter().any(|gap| gap.path == *path) {
            gaps.push(Gap { range: start..reader.current_index(), path: path.clone() });
        }
        return Some(());
    }
    for at in 0.. {
        let has_more = match (next, at) {
            (Peek::Object, 0) => reader.known_object().ok()?.is_some(),
            (Peek::Object, _) => reader.next_key().ok()?.is_some(),
            (_, 0) => reader.known_array().ok()?.is_some(),
            _ => reader.array_step().ok()?.is_some(),
        };
        let Some(new) = new.child(at.into()).filter(|_| has_more) else { break };
        let (old, inner) = (old.child(at.into()).unwrap_or(&super::NULL), reader.peek().ok()?);
        path.push(at);
        differences(reader, inner, (old, new), (path, were_gaps), gaps)?;
        path.pop();
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::json::parse;

    #[test]
    fn every_text_of_a_series_gives_the_tree_that_it_gives_alone() {
        const VALUES: [&str; 14] = [
            r#""a""#,
            r#""""#,
            r#""\"}\n""#,
            r#""\ud83d""#,
            r#""ø""#,
            "1",
            "12",
            "-1.5e3",
            "null",
            "true",
            "[1]",
            "{}",
            "\"",
            " 1 ",
        ];
        let mut filled = 0;
        for seed in 0..300 {
            let (mut random, mut series, mut values) =
                (fastrand::Rng::with_seed(seed), Series::default(), [VALUES[0]; 4]);
            for _ in 0..60 {
                let at = if random.u8(..8) == 0 { random.usize(..4) } else { seed as usize % 4 };
                values[at] = VALUES[random.usize(..if seed % 2 == 0 { 10 } else { VALUES.len() })];
                let ([a, b, c, d], padding) = (values, " ".repeat(random.usize(..3)));
                let key = if random.u8(..20) == 0 { "a" } else { "d" };
                let text = format!(r#"{{"a":{a},"list":[{{"b": {b}}},{c}],"{key}":{d}{padding}}}"#);
                assert_eq!(series.parse(&text, |tree| tree.owned()), parse(&text), "{text}");
                filled += usize::from(series.misses == 0);
            }
        }
        assert!(filled > 3000, "only {filled} texts fitted their pattern");
    }
}
