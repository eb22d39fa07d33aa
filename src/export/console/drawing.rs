//! The rows of one run, in which each message is shown once.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Style;
use super::messages::Said;
use super::tree::{self, Row};

/// A row, and the messages that it may yet turn out to repeat.
pub(crate) struct Shown {
    pub(super) row: Row,
    pub(super) has_failed: bool,
    pub(super) asked: Vec<Said>,
    /// A hash of each.
    pub(super) replies: Vec<u64>,
}

impl Shown {
    pub(super) fn bytes(&self) -> usize {
        let details = self.row.details.iter().map(|(_, text)| text);
        let texts = self.asked.iter().flat_map(|said| &said.lines).chain(details).chain([&self.row.text]);
        size_of::<Shown>() + texts.map(|text| 2 * size_of::<String>() + text.capacity()).sum::<usize>()
    }
}

/// The spans of one run.
#[derive(Default)]
pub(crate) struct Drawing {
    pub(crate) rows: Vec<Row>,
    pub(crate) bytes: usize,
    pub(crate) has_failed: bool,
    /// By its hash, the most times that a message has stood in one conversation.
    seen: FxHashMap<u64, usize>,
}

impl Drawing {
    /// Leaves out the messages that an earlier call has shown. Returns the bytes that the span adds.
    pub(crate) fn add(&mut self, mut shown: Shown) -> usize {
        let (asked, mut here) = (std::mem::take(&mut shown.asked), FxHashMap::<u64, usize>::default());
        let mut is_new = |hash| {
            let (count, most) = (here.entry(hash).or_default(), self.seen.entry(hash).or_default());
            *count += 1;
            *count > std::mem::replace(most, (*most).max(*count))
        };
        let total = asked.len();
        let new = asked.into_iter().filter(|said| is_new(FxBuildHasher.hash_one(said)));
        let mut details = Vec::from_iter(new.map(|said| (said.role, said.lines.join("\n"))));
        shown.replies.iter().for_each(|hash| _ = is_new(*hash));
        match total - details.len() {
            0 => {}
            1 => details.insert(0, (String::new(), "(1 earlier message)".into())),
            count => details.insert(0, (String::new(), format!("({count} earlier messages)"))),
        }
        shown.row.details.splice(..0, details);
        let bytes = shown.bytes();
        (self.bytes, self.has_failed) = (self.bytes + bytes, self.has_failed || shown.has_failed);
        self.rows.push(shown.row);
        bytes
    }

    pub(crate) fn text(self, style: Style) -> String {
        tree::draw(self.rows, style) + if style.is_full { "\n" } else { "" }
    }
}
