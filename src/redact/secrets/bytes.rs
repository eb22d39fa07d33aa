//! Steps through text that may end anywhere.

/// Reading by position, where a position past the end is no error.
pub(super) trait Bytes {
    /// The byte at `at`, or zero.
    fn at(&self, at: usize) -> u8;

    /// The byte before `at`, or zero.
    fn before(&self, at: usize) -> u8;

    /// Everything from `at` on.
    fn rest(&self, at: usize) -> &[u8];

    /// The text cut off at `len`, to bound a search.
    fn up_to(&self, len: usize) -> &[u8];

    /// The end of the run of such bytes that starts at `from`.
    fn skip(&self, from: usize, such: impl Fn(u8) -> bool) -> usize;

    /// The start of the run of at most `max` such bytes that ends at `end`.
    fn skip_back(&self, end: usize, max: usize, such: impl Fn(u8) -> bool) -> usize;

    /// The position after the terminal's colour code at `at`, which may be written with an escape.
    fn after_colour(&self, at: usize) -> Option<usize>;

    /// Passes spaces, tabs and colours.
    fn skip_blanks(&self, from: usize) -> usize;

    /// Passes white space, and also line breaks that are written as escapes.
    fn skip_space(&self, from: usize) -> usize;

    /// The length of the escape's tail, such as `n` or `u00e9`, if one starts at `at`. It looks like part of a word.
    fn escape_tail(&self, at: usize) -> usize;

    /// Whether the text is one of these words, in any case.
    fn is_one_of(&self, words: &[&str]) -> bool;

    /// Whether the text ends in one of these words, likewise.
    fn ends_in_one_of(&self, words: &[&str]) -> bool;

    fn has(&self, part: &str) -> bool;
}

impl Bytes for [u8] {
    fn at(&self, at: usize) -> u8 {
        self.get(at).copied().unwrap_or(0)
    }

    fn before(&self, at: usize) -> u8 {
        self.at(at.wrapping_sub(1))
    }

    fn rest(&self, at: usize) -> &[u8] {
        self.get(at..).unwrap_or_default()
    }

    fn up_to(&self, len: usize) -> &[u8] {
        self.get(..len).unwrap_or(self)
    }

    fn skip(&self, from: usize, such: impl Fn(u8) -> bool) -> usize {
        from + self.rest(from).iter().take_while(|&&b| such(b)).count()
    }

    fn skip_back(&self, end: usize, max: usize, such: impl Fn(u8) -> bool) -> usize {
        end - self.up_to(end).iter().rev().take(max).take_while(|&&b| such(b)).count()
    }

    fn after_colour(&self, at: usize) -> Option<usize> {
        let escape = ["\x1b[", r"\u{1b}[", r"\u001b[", r"\x1b[", r"\033["]
            .iter()
            .find(|escape| self.rest(at).starts_with(escape.as_bytes()))?;
        let last = self.up_to(at + 40).skip(at + escape.len(), |b| b.is_ascii_digit() || b == b';');
        b"mK".contains(&self.at(last)).then_some(last + 1)
    }

    fn skip_blanks(&self, mut from: usize) -> usize {
        loop {
            from = self.skip(from, is_blank);
            // French puts one of these before a colon.
            let unbreakable =
                || ["\u{a0}", "\u{202f}"].into_iter().find(|space| self.rest(from).starts_with(space.as_bytes()));
            let Some(next) = self.after_colour(from).or_else(|| Some(from + unbreakable()?.len())) else { return from };
            from = next;
        }
    }

    fn skip_space(&self, mut from: usize) -> usize {
        loop {
            from = self.skip_blanks(from);
            if self.at(from).is_ascii_whitespace() {
                from += 1;
                continue;
            }
            let letter = self.skip(from, |b| b == b'\\');
            if letter == from || !b"nrt".contains(&self.at(letter)) {
                return from;
            }
            from = letter + 1;
        }
    }

    fn escape_tail(&self, at: usize) -> usize {
        match (self.before(at), self.rest(at)) {
            (b'\\', [b'n' | b'r' | b't' | b'b' | b'f', ..]) => 1,
            (b'\\', [b'u', code @ ..]) if code.up_to(4).skip(0, |b| b.is_ascii_hexdigit()) == 4 => 5,
            _ => 0,
        }
    }

    #[inline]
    fn is_one_of(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.eq_ignore_ascii_case(word.as_bytes()))
    }

    fn ends_in_one_of(&self, words: &[&str]) -> bool {
        let ends_in = |word: &[u8]| self.rest(self.len().saturating_sub(word.len())).eq_ignore_ascii_case(word);
        // The last letter rules out most without a comparison.
        let last = self.before(self.len()) | 0x20;
        words.iter().map(|word| word.as_bytes()).any(|word| word.before(word.len()) | 0x20 == last && ends_in(word))
    }

    fn has(&self, part: &str) -> bool {
        memchr::memmem::find(self, part.as_bytes()).is_some()
    }
}

pub(super) fn is_blank(b: u8) -> bool {
    b == b' ' || b == b'\t'
}

pub(super) fn is_alphanumeric(b: u8) -> bool {
    b.is_ascii_alphanumeric()
}

pub(super) fn is_identifier(b: u8) -> bool {
    b.is_ascii_alphanumeric() || b == b'_'
}

pub(super) fn is_base64(b: u8) -> bool {
    b.is_ascii_alphanumeric() || matches!(b, b'+' | b'/' | b'=')
}

pub(super) fn is_base64_url(b: u8) -> bool {
    is_identifier(b) || b == b'-'
}

/// What names and most keys are made of.
pub(super) fn is_dotted(b: u8) -> bool {
    is_base64_url(b) || b == b'.'
}
