//! Values without quotes, where settings are hardest to tell from code and prose. At most one word goes.

use super::bytes::{Bytes, is_base64_url, is_identifier};
use super::names::{Kind, Name, TRANSLATIONS};
use super::scan::Scan;
use super::strings::Quote;
use super::values::{self, Tie};
use super::{structures, words};
use crate::util::text::REDACTED;

/// How the names of types end.
const TYPE_ENDINGS: &[&str] = &["Str", "String", "Bytes", "Type", "Field", "Value", "Key", "Token", "Ref", "Der"];

/// What follows a flag that is only spoken of.
#[rustfmt::skip]
const AFTER_FLAG_IN_PROSE: &[&str] = &[
    "flag", "option", "argument", "parameter", "switch", "is", "was", "to", "and", "or", "for", "with", "in", "if",
    "when", "the", "a", "as", "can",
];

/// Hides the secret in the value that starts at `start`.
pub(super) fn hide(scan: &mut Scan<'_>, name: &Name<'_>, tie: Tie, start: usize) {
    let text = scan.text;
    if name.quote.is_some() && hide_json_scalar(scan, name, start) {
        return;
    }
    let is_header = matches!(tie, Tie::Colon | Tie::Equals | Tie::Config);
    let credential = after_scheme(text, name, start).filter(|_| is_header);
    let start = credential.unwrap_or(start);
    if is_header && (credential.is_some() || name.kind == Kind::Cookie) && structures::hide_parameters(scan, start) {
        return;
    }
    let delimiters: &[u8] = match () {
        _ if name.is_parameter() && name.previous() != b';' => b"&#",
        _ if name.word.iter().any(words::is_east_asian) => words::EAST_ASIAN,
        _ => b"",
    };
    let word = text.up_to(words::end_before(text.up_to(start + words::JUDGED_LEN), start, delimiters)).rest(start);
    let value = Value { name, tie, word, from: text.rest(start) };
    let is_secret = if credential.is_some() { value.is_secret_after_scheme() } else { value.is_secret() };
    if is_secret && !word.has(REDACTED) {
        scan.hide(start..words::end_before(text, start, delimiters));
    }
}

/// Tells whether a number, `true`, `false` or `null` is at `start`. To leave JSON whole, only the number may go.
fn hide_json_scalar(scan: &mut Scan<'_>, name: &Name<'_>, start: usize) -> bool {
    let text = scan.text;
    let end = text.skip(start, |b| is_identifier(b) || b"+-.".contains(&b));
    let word = text.up_to(end).rest(start);
    let is_number = words::is_number(word);
    if is_number && name.kind == Kind::Secret {
        scan.hide_quoted(start..end, name.quote.and_then(Quote::json_escapes));
    }
    is_number || words::is_keyword(word)
}

/// Where the credential starts after a known scheme or, in an `Authorization` header, after any.
fn after_scheme(text: &[u8], name: &Name<'_>, start: usize) -> Option<usize> {
    values::after_scheme(text, start).or_else(|| {
        let scheme = words::head(text, start);
        let next = text.skip_blanks(start + scheme.len());
        let is_scheme = scheme.iter().all(|&b| is_base64_url(b)) && !words::is_credential(scheme);
        let credential = words::head(text, next);
        let is_followed = next > start + scheme.len() && (words::is_password(credential) || credential.contains(&b'='));
        (name.word.ends_in_one_of(&["authorization"]) && is_scheme && is_followed).then_some(next)
    })
}

/// A word to be judged.
struct Value<'v> {
    name: &'v Name<'v>,
    tie: Tie,
    word: &'v [u8],
    /// The text from the word on.
    from: &'v [u8],
}

impl Value<'_> {
    fn is_secret(&self) -> bool {
        let Value { name, tie, word, .. } = *self;
        if self.is_absent() || self.is_expression() || self.is_name_in_code() {
            return false;
        }
        match tie {
            _ if name.kind != Kind::Secret || tie.is_prose() => values::looks_secret(name, tie, word),
            _ if tie == Tie::Config || words::is_credential(word) => true,
            Tie::Assignment | Tie::Colon if self.is_constant_or_link() => false,
            _ if words::is_plain(word.strip_suffix(b"?").unwrap_or(word)) => self.is_weak_password(),
            Tie::Assignment | Tie::Colon => word.len() >= 4,
            _ => true,
        }
    }

    fn is_secret_after_scheme(&self) -> bool {
        let word = self.word;
        let is_prose = word.iter().all(u8::is_ascii_alphabetic) && !self.ends_line();
        let is_name = word.is_one_of(&["token", "key"]) || (words::is_variable(word) && Kind::of(word).is_some());
        words::is_credential(word) || (self.name.kind == Kind::Secret && !is_prose && !is_name && !self.is_absent())
    }

    /// Whether it only marks the place of a value.
    fn is_absent(&self) -> bool {
        let word = self.word;
        let is_slot = matches!(word, [b'<' | b'[', b'a'..=b'z' | b'A'..=b'Z', ..] | [b'(' | b'{' | b'|', ..]);
        let is_example = word.len() < 10 && self.after().starts_with(b"...");
        let is_punctuation = word.iter().all(u8::is_ascii_punctuation);
        is_slot || is_example || is_punctuation || words::is_stand_in(word) || words::is_keyword(word)
    }

    fn is_expression(&self) -> bool {
        // On a line of an env file, a bracket is part of a password unless it goes on as in `KEY=getenv("KEY")`.
        let is_call =
            matches!(self.word, [.., b'(' | b')' | b'[' | b']']) || self.word.iter().any(|b| b"\"'".contains(b));
        let is_env_line = self.name.is_variable() && self.tie == Tie::Equals && self.ends_line() && !is_call;
        let is_in_query = self.name.is_parameter() && self.tie == Tie::Equals && self.name.previous() != b';';
        !is_env_line && !is_in_query && words::is_expression(self.from.up_to(words::JUDGED_LEN))
    }

    /// As in `f(pw: float32)` and `password = args.password1`, where a digit makes a name look like a password.
    fn is_name_in_code(&self) -> bool {
        let Value { name, tie, word, .. } = *self;
        let letters = &word[..word.skip_back(word.len(), 1, |b| b.is_ascii_digit())];
        let is_passed_on = tie == Tie::Assignment && word.contains(&b'.') && words::is_named_like_secret(letters);
        let ends_item = matches!((tie, self.after().at(0)), (Tie::Colon, b')') | (Tie::Assignment, b';'));
        is_passed_on || (name.kind == Kind::Abbreviation && ends_item)
    }

    fn is_constant_or_link(&self) -> bool {
        let word = self.word;
        let is_listed = b",;".contains(&self.after().at(0)) && word.iter().all(|&b| is_identifier(b));
        (is_listed && (word.contains(&b'_') || word.len() < 6))
            || matches!(word, [b'0', b'x', ..] | [b'-', b'0'..=b'9', ..])
            || word.has("<<")
            || (word.starts_with(b"http") && word.has("://"))
    }

    /// Tells `password: changeme` from `password: String` and `password = entered`, by what is around the word.
    fn is_weak_password(&self) -> bool {
        let Value { name, word, .. } = *self;
        let next = self.after().at(0);
        let is_compound = word.iter().any(|b| b"_.".contains(b));
        let is_passed_on = name.word.rsplit(|&b| b == b'.').next() == Some(word)
            || (words::is_named_like_secret(word) && word.contains(&b'.'));
        let is_code = is_passed_on || words::is_expression(name.word) || name.before.ends_with(b"->");
        let is_usage =
            (words::is_variable(word) && name.is_spelt_by(word)) || (name.is_flag() && word.is_one_of(TRANSLATIONS));
        match self.tie {
            Tie::Equals if name.is_parameter() || name.is_flag() => !is_usage,
            Tie::Equals => {
                let is_argument =
                    (next == b',' && !name.is_variable()) || (next == b')' && b"(,".contains(&name.previous()));
                !is_code && !is_argument
            }
            Tie::Flag => !is_usage && (self.ends_line() || !word.is_one_of(AFTER_FLAG_IN_PROSE)),
            Tie::Assignment => self.ends_line() && name.indent() == Some(0) && !is_code && !is_compound,
            _ if is_passed_on && is_compound => false,
            _ if word.iter().filter(|b| words::is_east_asian(b)).count() > 6 => false,
            _ => self.ends_line() && !self.ends_sentence() && !self.is_type(),
        }
    }

    /// As in `and that is the secret: patience`.
    fn ends_sentence(&self) -> bool {
        let name = self.name;
        let is_word = name.word.iter().all(u8::is_ascii_alphabetic) || name.before.ends_with(b"`");
        name.indent().is_none() && is_word && (self.word.len() < 5 || !name.word.ends_in_one_of(&["password"]))
    }

    fn is_type(&self) -> bool {
        self.word.at(0).is_ascii_uppercase() && TYPE_ENDINGS.iter().any(|end| self.word.ends_with(end.as_bytes()))
    }

    fn after(&self) -> &[u8] {
        self.from.rest(self.word.len())
    }

    fn ends_line(&self) -> bool {
        words::ends_line(self.after())
    }
}
