//! The one pass over all of a text, which finds the places worth a closer look.
//!
//! Whatever is a cue in a decoded string must also leave one in its encoded form, as only a cue has it decoded.

use std::sync::LazyLock;

use super::bytes::Bytes;
use super::identity::KnownValues;
use super::{commands, names, pem, shapes, urls};

#[derive(Clone, Copy)]
pub(super) enum Cue {
    /// The last byte of a secret's name.
    Name,
    /// The prefix of a key format.
    Key,
    /// A program that takes a password.
    Command,
    /// A flag or a program that takes one from a pipe.
    Piped,
    Mask,
    Pem,
    Url,
    Dsn,
    Oracle,
    PasswordFile,
    /// An escape that may disguise any other cue.
    Escape,
    /// A part of the known value with this index.
    Known(usize),
}

/// Tells whether there is a cue at a stem, and where it is.
type Check = fn(&[u8], usize) -> Option<(usize, Cue)>;

const CHECKS: [Check; 5] = [
    |text, at| Some((names::cue(text, at)?, Cue::Name)),
    |text, at| shapes::is_cue(text, at).then_some((at, Cue::Key)),
    |text, at| commands::is_cue(text, at).then_some((at, Cue::Command)),
    |text, at| Some((at, punctuation_cue(text.rest(at))?)),
    |text, at| {
        text.get(..at + KNOWN_STEM)?.ends_in_one_of(names::TRANSLATIONS).then_some((at + KNOWN_STEM - 1, Cue::Name))
    },
];

const PUNCTUATION_STEMS: &[&str] =
    &["://", ":/\\", ":\\/", ":\\\\/", ":\\\\\\", "\\u00", "@tcp(", ":thin:", commands::MASK, pem::STEM];

/// Each of the [translations](names::TRANSLATIONS) that is not ASCII has one of these, once JSON has escaped it.
#[rustfmt::skip]
const ESCAPED_LETTERS: &[&str] = &[
    r"\u00f1", r"\u00d1", r"\u00f6", r"\u00d6", r"\u0142", r"\u0141", r"\u044c", r"\u042c", r"\u5bc6", r"\u4ee4",
    r"\u30d1", r"\ud638",
];

fn punctuation_cue(rest: &[u8]) -> Option<Cue> {
    match rest {
        [b':', b'/', b'/', ..] => urls::is_cue(rest).then_some(Cue::Url),
        // Go and Gson escape `<` and `>`, which are part of no cue.
        [b'\\', b'u', b'0', b'0', b'3', b'c' | b'e', ..] => None,
        [b':', b'/', b'\\', ..] | [b'\\', b'u', b'0', b'0', b'0'..=b'7', ..] => Some(Cue::Escape),
        [b':', b'\\', ..] => (rest.at(rest.skip(1, |b| b == b'\\')) == b'/').then_some(Cue::Escape),
        [b'@', b't', b'c', b'p', b'(', ..] => Some(Cue::Dsn),
        [b':', b't', b'h', b'i', b'n', b':', ..] => Some(Cue::Oracle),
        [b'\\', ..] => rest.up_to(6).is_one_of(ESCAPED_LETTERS).then_some(Cue::Escape),
        _ if urls::POSTGRES_PORTS.iter().any(|port| rest.starts_with(port.as_bytes())) => Some(Cue::PasswordFile),
        _ if commands::PIPED.iter().any(|stem| rest.starts_with(stem.as_bytes())) => Some(Cue::Piped),
        _ if rest.starts_with(commands::MASK.as_bytes()) => Some(Cue::Mask),
        _ => rest.starts_with(pem::STEM.as_bytes()).then_some(Cue::Pem),
    }
}

/// How the stems start. Those of names match in any case, and a short one must end its word. A look costs the same however many stems there are.
///
/// The text is read in pairs of bytes, so a stem shows as one of two windows: its bytes one to four, or two to five.
/// Each window belongs to one of 32 groups, and two pairs in a row are suspect if some group has them both.
#[derive(Clone)]
pub(super) struct Stems {
    /// For each pair of bytes, the groups with a window that starts with it, and those with one that ends in it.
    groups: Box<[[u32; 2]; 1 << 16]>,
    /// By a hash of a stem's first three bytes, a bit for each of the [`CHECKS`], and one more for known values.
    checks: [u8; 1 << 14],
}

static STEMS: LazyLock<Stems> = LazyLock::new(|| {
    // Too large to pass through the stack.
    let groups = vec![[0; 2]; 1 << 16].try_into().expect("the lengths are the same");
    let mut table = Stems { groups, checks: [0; _] };
    let stems: Vec<_> = (names::STEMS.iter().map(|&stem| (0, stem)))
        .chain(shapes::prefixes().map(|stem| (1, stem)))
        .chain(commands::programs().map(|stem| (2, stem)))
        .chain(PUNCTUATION_STEMS.iter().chain(&commands::PIPED).chain(&urls::POSTGRES_PORTS).map(|&stem| (3, stem)))
        .collect();
    for (index, (check, stem)) in stems.iter().map(|&(check, stem)| (check, stem.as_bytes())).enumerate() {
        table.checks[hash(stem)] |= 1 << check;
        for window in [stem, &stem[1..]] {
            // Neighbours are alike, so their halves make few new windows. Short ones match more, and are kept apart.
            let group = match window.len() {
                4.. => index * 20 / stems.len(),
                3 => 22 + index * 6 / stems.len(),
                _ => 28 + index * 3 / stems.len(),
            };
            table.add_window(window, group, check == 0);
        }
    }
    // With any others, these would make many new windows. A word's end is rarer in English than its start.
    let translations = names::TRANSLATIONS
        .iter()
        .enumerate()
        .map(|(at, word)| (4, 20 + at % 2, &word.as_bytes()[word.len() - KNOWN_STEM..]));
    let letters = ESCAPED_LETTERS.iter().map(|stem| (3, 19, stem.as_bytes()));
    for (check, group, stem) in
        translations.chain(letters).chain(names::PW_STEMS.iter().map(|stem| (0, 31, stem.as_bytes())))
    {
        table.checks[hash(stem)] |= 1 << check;
        [stem, &stem[1..]].into_iter().for_each(|window| table.add_window(window, group, true));
    }
    table
});

/// How many bytes at the end of a known value, or of a translated name, make its stem.
pub(super) const KNOWN_STEM: usize = 5;

impl Stems {
    /// Ours, and these of known values.
    pub(super) fn with_known<'k>(known: impl Iterator<Item = &'k [u8; KNOWN_STEM]>) -> Stems {
        let mut table = STEMS.clone();
        for (index, stem) in known.enumerate() {
            table.checks[hash(stem)] |= 1 << CHECKS.len();
            [stem, &stem[1..]].into_iter().for_each(|window| table.add_window(window, index % 20, false));
        }
        table
    }

    fn add_window(&mut self, window: &[u8], group: usize, is_name: bool) {
        let ends_word = is_name && window.last().is_some_and(u8::is_ascii_alphabetic);
        let fits = |b: u8, at: usize| match window.get(at) {
            Some(&own) => own == b || (is_name && own.eq_ignore_ascii_case(&b)),
            None => !ends_word || at > window.len() || !b.is_ascii_lowercase() || b == b's',
        };
        let choices = |at: usize| (0..=u8::MAX).filter(|&b| fits(b, at)).collect::<Vec<u8>>();
        for half in 0..2 {
            let firsts = choices(2 * half);
            for second in choices(2 * half + 1) {
                firsts.iter().for_each(|&first| self.groups[pair([first, second])][half] |= 1 << group);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn check(&self, text: &[u8], window: usize, known: &KnownValues, cues: &mut Vec<(usize, Cue)>) {
        for at in window.saturating_sub(1)..window + 1 {
            let mut checks = self.checks[hash(&text[at..])];
            while checks != 0 {
                match CHECKS.get(checks.trailing_zeros() as usize) {
                    Some(check) => cues.extend(check(text, at)),
                    None => known.add_cues_at(text, at, cues),
                }
                checks &= checks - 1;
            }
        }
    }
}

fn pair(bytes: [u8; 2]) -> usize {
    u16::from_le_bytes(bytes).into()
}

/// Fourteen bits from the first three bytes, in either case.
fn hash(text: &[u8]) -> usize {
    let [a, b, c] = text.first_chunk().copied().unwrap_or_default();
    ((u32::from_le_bytes([a, b, c, 0]) | 0x0020_2020).wrapping_mul(0x9e37_79b1) >> 18) as usize
}

/// The cues of `text` and their positions, roughly in order.
pub(super) fn find(text: &[u8], known: &KnownValues) -> Vec<(usize, Cue)> {
    let (stems, mut cues) = (known.stems.as_deref().unwrap_or_else(|| &STEMS), Vec::new());
    known.add_cues_without_stems(text, &mut cues);
    let groups = &*stems.groups;
    let (pairs, _) = text.as_chunks();
    let mut look = |first: [u8; 2], second: [u8; 2], index: usize| {
        if groups[pair(first)][0] & groups[pair(second)][1] != 0 {
            stems.check(text, 2 * index, known, &mut cues);
        }
    };
    // A block of fixed length is unrolled, with no bounds checks.
    const BLOCK: usize = 16;
    let mut index = 0;
    while let Some(block) = pairs[index..].first_chunk::<{ BLOCK + 1 }>() {
        for offset in 0..BLOCK {
            look(block[offset], block[offset + 1], index + offset);
        }
        index += BLOCK;
    }
    for (index, &[first, second]) in (index..).zip(pairs[index..].array_windows()) {
        look(first, second, index);
    }
    cues
}
