//! Which names announce a secret, how surely, and where in its line a name stands.

use std::ops::Range;

use super::bytes::{Bytes, is_alphanumeric, is_blank, is_dotted};
use super::commands;
use super::strings::{Quote, is_string_prefix};
use super::words::{self, LINKING_WORDS};
use crate::schema::is_secret_key;

/// Every English name below, and each that [`is_secret_key`] takes, has one of these in it.
#[rustfmt::skip]
pub(super) const STEMS: &[&str] = &[
    "pass",
    "passw",
    "passp",
    "pwd",
    "secret",
    "auth",
    "autho",
    "key",
    "token", "cookie",
    "bearer",
    "sig",
    "signature",
    "appid",
    "credential",
];
/// `pw` alone is too short for a stem.
pub(super) const PW_STEMS: &[&str] = &["-pw ", "pw>", "pw=", "pw:", "pw =", "pw\"", "pw'", "pw\\"];
/// The word for a password in other languages. Translations use them as labels, so the value must look like one.
#[rustfmt::skip]
pub(super) const TRANSLATIONS: &[&str] = &[
    "passwort", "kennwort", "wachtwoord", "passord", "adgangskode", "kodeord", "salasana", "lösenord", "LÖSENORD", "hasło",
    "HASŁO", "haslo", "senha", "palavra-passe", "contraseña", "CONTRASEÑA", "contrasena", "mot de passe", "mot_de_passe",
    "motdepasse", "пароль", "Пароль", "ПАРОЛЬ", "密码", "密碼", "口令", "パスワード", "비밀번호", "암호",
];

/// How much of a name is read, on either side of a stem.
pub(super) const MAX_LEN: usize = 64;

/// How far the start of a name's line is looked for.
const MAX_INDENT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Its value is a secret, unless it is plainly code or prose.
    Secret,
    /// `pw`, `pwd` or `pass`, which have other meanings. Its value must look like a password.
    Abbreviation,
    /// As in `DB_PASSWORD_PROD` and `resetPassword`. Likewise.
    Qualified,
    /// Its value must look like a credential.
    Token,
    /// Likewise, and not like an id or a hash.
    Key,
    /// Likewise, and be in a URL.
    Signature,
    Bearer,
    Cookie,
}

/// The kinds of the names that are no secret for sure, by their last word.
const LAST_WORDS: &[(&[&str], Kind)] = &[
    (&["token", "auth", "credential", "csrftoken", "authkey"], Kind::Token),
    (&["key", "appkey"], Kind::Key),
    (&["pwd", "pass", "pw"], Kind::Abbreviation),
    (&["requirepass", "masterauth", "storepass", "keypass", "sshpass", "dbpass"], Kind::Secret),
    (&["sig", "signature", "appid"], Kind::Signature),
    (&["bearer"], Kind::Bearer),
    (&["cookie"], Kind::Cookie),
];

/// Words that make an id of the `token` or `key` after them.
#[rustfmt::skip]
const ID_WORDS: &[&str] = &[
    "page", "paging", "pagination", "next", "prev", "previous", "continuation", "continue", "cursor", "sync", "resume",
    "scroll", "delta", "start", "starting", "end", "idempotency", "request",  "cache", "public", "pub",
    "publishable", "host", "primary", "foreign", "partition", "sort", "row", "range", "object", "file", "dedup",
    "routing", "trace", "socket", "websocket",
];

/// Words that may follow a secret's name, as in `API_KEY_PROD` and `client-key-data`.
#[rustfmt::skip]
const VARIANTS: &[&str] = &[
    "data", "base", "value", "string", "b64", "base64", "prod", "production", "dev", "test", "staging", "live", "old",
    "new", "confirmation", "confirm", "repeat", "again", "db", "admin", "root", "local", "stage", "qa",
];

/// Words that more often make a label or a reference of the `password` or `secret` after them.
const LABEL_WORDS: &[&str] = &["forgot", "reset", "change", "show", "hide", "existing", "pull"];

impl Kind {
    /// The kind of the name that `text` ends in.
    pub(super) fn of(text: &[u8]) -> Option<Kind> {
        let text = &text[..text.skip_back(text.len(), 3, |b| b.is_ascii_digit() || b == b'_')];
        // Every usage report has them, and they are counts.
        if text.ends_in_one_of(&["tokens"]) {
            return None;
        }
        if text.ends_in_one_of(TRANSLATIONS) {
            return Some(Kind::Qualified);
        }
        let (rest, last) = split_last_word(text);
        Kind::of_exact(text, rest, last).or_else(|| {
            let is_plural = matches!(last, [.., b's' | b'S']);
            let plain = if last.is_one_of(VARIANTS) { rest } else { is_plural.then(|| &text[..text.len() - 1])? };
            let (rest, last) = split_last_word(plain);
            match Kind::of_exact(plain, rest, last)? {
                Kind::Secret if !is_plural => Some(Kind::Qualified),
                Kind::Secret | Kind::Token => Some(Kind::Token),
                Kind::Key if !is_plural => Some(Kind::Key),
                Kind::Cookie => Some(Kind::Cookie),
                _ => None,
            }
        })
    }

    fn of_exact(text: &[u8], rest: &[u8], last: &[u8]) -> Option<Kind> {
        if is_secret_key(text) {
            return Some(if rest.ends_in_one_of(LABEL_WORDS) { Kind::Qualified } else { Kind::Secret });
        }
        let (_, kind) = LAST_WORDS.iter().find(|(words, _)| last.is_one_of(words))?;
        let owner = split_last_word(rest).1;
        match kind {
            Kind::Token | Kind::Key if owner.is_one_of(ID_WORDS) => None,
            Kind::Key if owner.is_one_of(&["auth", "consumer"]) => Some(Kind::Token),
            Kind::Abbreviation if !owner.is_empty() && words::is_variable(last) => Some(Kind::Secret),
            kind => Some(*kind),
        }
    }
}

/// Splits `next_page_token` or `nextPageToken` before its last word, and drops the separator.
fn split_last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let start = word_start(text, text.len(), is_alphanumeric);
    let is_hump = |&at: &usize| text[at].is_ascii_uppercase() && text[at - 1].is_ascii_lowercase();
    let (rest, last) = text.split_at((start + 1..text.len()).rfind(is_hump).unwrap_or(start));
    (&rest[..rest.skip_back(rest.len(), 1, |b| b"_-.".contains(&b))], last)
}

fn word_start(text: &[u8], end: usize, is_inside: fn(u8) -> bool) -> usize {
    let start = text.skip_back(end, MAX_LEN, is_inside);
    // The `32m` of a colour looks like part of the word too.
    let code_end = text.up_to(end).skip(start, |b| b.is_ascii_digit());
    let is_coloured = code_end > start && text.at(code_end) == b'm' && b"[;".contains(&text.before(start));
    end.min(if is_coloured { code_end + 1 } else { start + text.escape_tail(start) })
}

/// The last byte of the name that has a stem at `at`, if a secret may follow it.
pub(super) fn cue(text: &[u8], at: usize) -> Option<usize> {
    // The commonest words with a stem in them: `tokens`, `passed`, `author` and their like.
    match text.rest(at) {
        [b't' | b'T', b'o', b'k', b'e', b'n', b's', ..] | [b'p' | b'P', b'a', b's', b's', b'a'..=b'o', ..] => {
            return None;
        }
        [b'a' | b'A', b'u', b't', b'h', b'e', b'n', ..] => return None,
        [b'a' | b'A', b'u', b't', b'h', b'o', b'r', rest @ ..] if !rest.starts_with(b"iz") => return None,
        _ => {}
    }
    let end = text.up_to(at + MAX_LEN).skip(at, is_dotted);
    if is_in_sentence(text, at, end) {
        return None;
    }
    let may_be_secret = match Kind::of(&text[..end])? {
        Kind::Secret | Kind::Qualified | Kind::Bearer | Kind::Cookie => true,
        Kind::Abbreviation if text[..end].ends_in_one_of(&["--pw", "--pwd", "--pass"]) => true,
        Kind::Abbreviation => !text.at(text.skip_space(end)).is_ascii_alphabetic(),
        Kind::Signature if text.at(end) != b'=' => false,
        Kind::Token if login_pair(text, end).is_some() => true,
        Kind::Token if text.at(end) == b' ' && commands::setter(&text[..at]).is_some() => true,
        Kind::Key if text[..end].ends_with(b"_KEY") => true,
        Kind::Token | Kind::Key | Kind::Signature => words::has_random_word_soon(text, end),
    };
    may_be_secret.then_some(end - 1)
}

/// The position after the bracket in `auth=("user", "password")` or `BasicAuth(…)`, where that name ends at `end`.
pub(super) fn login_pair(text: &[u8], end: usize) -> Option<usize> {
    let open = text.up_to(end + 3).skip(end, |b| b == b' ' || b == b'=');
    (text.at(open) == b'(' && text.up_to(end).ends_in_one_of(&["auth"])).then_some(open + 1)
}

/// A quick way out for most stems in prose, as in `the key under the mat`.
fn is_in_sentence(text: &[u8], start: usize, end: usize) -> bool {
    let next_end = text.up_to(end + 12).skip(end + 1, |b| b.is_ascii_lowercase());
    let (name, next) = (&text[start..end], text.up_to(next_end).rest(end + 1));
    [text.before(start), text.at(end), text.at(next_end)] == [b' '; 3]
        && name.rest(1).iter().all(u8::is_ascii_lowercase)
        && name != b"password"
        && !next.is_empty()
        && !next.is_one_of(LINKING_WORDS)
}

/// A name that announces a secret, in its text.
#[derive(Clone, Copy)]
pub(super) struct Name<'t> {
    pub(super) kind: Kind,
    pub(super) word: &'t [u8],
    pub(super) quote: Option<Quote>,
    /// The text up to the name and its quote.
    pub(super) before: &'t [u8],
    /// The position after the name and its quote.
    pub(super) end: usize,
}

impl<'t> Name<'t> {
    pub(super) fn of_field(word: &'t [u8]) -> Option<Self> {
        Some(Name { kind: Kind::of(word)?, word, quote: Some(Quote::DOUBLE), before: &[], end: 0 })
    }

    /// The name that a double-quoted string ends in.
    pub(super) fn of_string(text: &'t [u8], content: Range<usize>, decoded: &'t [u8]) -> Option<Self> {
        Some(Name { before: before_quote(text, content.start - 1), end: content.end + 1, ..Name::of_field(decoded)? })
    }

    pub(super) fn ending_at(text: &'t [u8], end: usize) -> Option<Self> {
        let translation = TRANSLATIONS.iter().find(|word| text[..end].ends_in_one_of(&[word]));
        let (kind, start) =
            (Kind::of(&text[..end])?, word_start(text, end - translation.map_or(0, |word| word.len()), is_dotted));
        let quote = Quote::at(text, end);
        let quote_len = quote.map_or(0, Quote::len);
        let before = match quote {
            Some(quote) if text.before(start) == quote.mark => before_quote(text, start.saturating_sub(quote_len)),
            _ => &text[..start],
        };
        let name = Name { kind, word: &text[start..end], quote, before, end: end + quote_len };
        let is_password = kind == Kind::Abbreviation && name.is_parameter();
        Some(if is_password { Name { kind: Kind::Secret, ..name } } else { name })
    }

    pub(super) fn is_translated(&self) -> bool {
        self.word.ends_in_one_of(TRANSLATIONS)
    }

    pub(super) fn is_flag(&self) -> bool {
        self.word.starts_with(b"-")
    }

    pub(super) fn is_variable(&self) -> bool {
        words::is_variable(self.word)
    }

    /// Whether `word` is the name's end in another style, as in `--api-key KEY`.
    pub(super) fn is_spelt_by(&self, word: &[u8]) -> bool {
        let letters = |word: &[u8]| -> Vec<u8> {
            word.iter().filter(|b| b.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect()
        };
        letters(self.word).ends_with(&letters(word))
    }

    /// Whether it is in a query, a form or a connection string.
    pub(super) fn is_parameter(&self) -> bool {
        matches!(self.before, [.., b'?' | b'&' | b';'])
    }

    /// The last byte before it that is not white space.
    pub(super) fn previous(&self) -> u8 {
        self.before.before(self.before.skip_back(self.before.len(), MAX_INDENT, |b| b.is_ascii_whitespace()))
    }

    /// The word before it on its line, if blanks alone are between them.
    pub(super) fn previous_word(&self) -> &'t [u8] {
        let end = self.before.skip_back(self.before.len(), MAX_INDENT, is_blank);
        &self.before[word_start(self.before, end, is_alphanumeric)..end]
    }

    /// Its column, if it is the first word of its line, or of an error's cause.
    pub(super) fn indent(&self) -> Option<usize> {
        if matches!(self.before, [.., b'a'..=b'z', b':', b' ']) {
            return Some(0);
        }
        let start = self.before.skip_back(self.before.len(), MAX_INDENT, |b| b" \t-+<>#".contains(&b));
        matches!(self.before[..start], [] | [.., b'\n' | b'\r'] | [.., b'\\', b'n']).then(|| self.before.len() - start)
    }
}

fn before_quote(text: &[u8], quote_at: usize) -> &[u8] {
    &text[..text.skip_back(quote_at, 1, is_string_prefix)]
}
