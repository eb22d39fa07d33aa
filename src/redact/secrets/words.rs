//! What a word looks like: a credential, a password, or something that only stands for one.

use super::bytes::{Bytes, is_alphanumeric, is_base64, is_dotted, is_identifier};
use crate::util::text::REDACTED;

/// How much of a word is read to judge it. A bound keeps time linear where words run into each other.
pub(super) const JUDGED_LEN: usize = 96;

const MIN_CREDENTIAL_LEN: usize = 16;

/// The shortest run of letters and digits that can be told from a word. A UUID ends in one.
const MIN_RANDOM_LEN: usize = 12;

/// Literals, types and statements, which follow a secret's name in code, and what tools print for a missing value.
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "true", "false", "null", "nil", "none", "undefined", "nan", "yes", "no", "on", "off", "str", "string", "bytes",
    "int", "integer", "number", "bool", "boolean", "any", "unknown", "object", "text", "varchar", "u8", "u16", "u32",
    "u64", "u128", "i32", "i64", "uint8array", "required", "optional", "return", "pass", "break", "continue", "raise", "await", "new",
    "redacted", "hidden", "sensitive", "masked", "unset", "empty", "missing", "read", "write",
];

/// Words with digits that say how a secret is kept.
const ALGORITHMS: &[&str] =
    &["sha256", "sha384", "sha512", "base64", "argon2", "argon2id", "pbkdf2", "aes128", "aes256", "ed25519", "oauth2"];

/// What a sentence puts between a secret's name and the secret.
pub(super) const LINKING_WORDS: &[&str] =
    &["is", "was", "to", "provided", "given", "supplied", "used", "ist", "lautet", "est", "es", "er", "é", "—"];

/// As in `DB_PASSWORD`.
pub(super) fn is_variable(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(|&b| is_identifier(b) && !b.is_ascii_lowercase())
}

pub(super) fn is_keyword(word: &[u8]) -> bool {
    word.is_one_of(KEYWORDS)
}

/// Whether it could be a word of some language, or a name in code.
pub(super) fn is_plain(word: &[u8]) -> bool {
    word.iter().all(|&b| b.is_ascii_alphabetic() || !b.is_ascii() || b"_-.".contains(&b))
}

/// Whether it says something of a value, as a form's errors do.
pub(super) fn is_sentence(text: &[u8]) -> bool {
    let mut words = text.split(|&b| b == b' ');
    text.contains(&b' ') && words.any(|word| word.is_one_of(&["is", "must", "be", "should", "not", "too", "does"]))
}

pub(super) fn is_number(word: &[u8]) -> bool {
    word.iter().any(u8::is_ascii_digit) && str::from_utf8(word).is_ok_and(|word| word.parse::<f64>().is_ok())
}

/// As in `hunter2`, or `qWxTrbKZe` for a generated one that happens to have no digit.
pub(super) fn is_password(word: &[u8]) -> bool {
    let count = |such: fn(&u8) -> bool| word.iter().filter(|b| such(b)).count();
    let is_mixed = match count(u8::is_ascii_digit) {
        0 => word.len() >= 9 && turns(word) >= 2 && count(u8::is_ascii_uppercase) * 10 > word.len() * 3,
        // The range has the letters of Europe.
        _ => word.len() >= 6 && count(|b| b.is_ascii_alphabetic() || (0xc3..=0xd1).contains(b)) > 0,
    };
    // As in `8-digit`.
    let is_measure =
        matches!(word, [b'0'..=b'9', b'-', rest @ ..] | [b'0'..=b'9', b'0'..=b'9', b'-', rest @ ..] if is_plain(rest));
    is_mixed && !is_measure && !word.contains(&b' ') && !is_path(word) && !word.is_one_of(ALGORITHMS)
}

pub(super) fn is_credential(word: &[u8]) -> bool {
    word.len() >= MIN_CREDENTIAL_LEN
        && word.iter().all(|&b| is_dotted(b) || is_base64(b) || b"~:%|!".contains(&b))
        && word.split(|&b| !is_alphanumeric(b)).any(is_random)
        && !has_extension(word)
        && !word.has("::")
}

/// Whether a variable's value is anything but a number, or words as in `MyProject2024`.
pub(super) fn is_short_credential(word: &[u8]) -> bool {
    let is_word = |part: &[u8]| {
        // As in `oauth2State`.
        let part = &part[..part.skip_back(part.len(), 1, |b| b.is_ascii_digit())];
        let capitals = part.iter().filter(|b| b.is_ascii_uppercase()).count();
        let is_spelt = part.iter().all(u8::is_ascii_alphabetic) && (capitals <= 1 || capitals == part.len());
        is_spelt && part.len() > 1 && vowels(part) > 0
    };
    let letters = &word[..word.skip_back(word.len(), usize::MAX, |b| b.is_ascii_digit())];
    let mut parts = letters.chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase());
    word.len() >= 10 && word.iter().all(u8::is_ascii_alphanumeric) && !parts.all(is_word)
}

fn vowels(word: &[u8]) -> usize {
    word.iter().filter(|b| b"aeiouy".contains(&b.to_ascii_lowercase())).count()
}

/// Tells a run of letters and digits that a machine made from one like `Sha256WithRsaEncryption`.
fn is_random(run: &[u8]) -> bool {
    let count = |such: fn(&u8) -> bool| run.iter().filter(|b| such(b)).count();
    // With few vowels, or many capitals among small letters, fewer turns are enough.
    let is_odd = || {
        vowels(run) * 4 < run.len()
            || (count(u8::is_ascii_uppercase) * 3 > run.len() && count(u8::is_ascii_lowercase) > 0)
    };
    run.len() >= MIN_RANDOM_LEN
        && (count(u8::is_ascii_digit) >= 4 || turns(run) * if is_odd() { 9 } else { 4 } > run.len())
}

/// Whether this byte starts a character of Chinese, Japanese or Korean, whose sentences can look like one word.
pub(super) fn is_east_asian(b: &u8) -> bool {
    EAST_ASIAN.contains(b)
}

pub(super) const EAST_ASIAN: &[u8] = &[0xe3, 0xe4, 0xe5, 0xe6, 0xe7, 0xe8, 0xe9, 0xea, 0xeb, 0xec, 0xed];

/// Tells the start of a generated password from a name like `b64decode`.
fn is_jumbled(word: &[u8]) -> bool {
    word.iter().any(u8::is_ascii_digit) && turns(word) * 3 > word.len()
}

/// How often it goes to or from a digit, or to a capital.
fn turns(word: &[u8]) -> usize {
    let is_turn = |[a, b]: &&[u8; 2]| {
        a.is_ascii_digit() != b.is_ascii_digit() || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    word.array_windows().filter(is_turn).count()
}

/// Whether a credential may be among the next few words, before a sentence goes on. Escapes count as the gaps that they stand for.
pub(super) fn has_random_word_soon(text: &[u8], mut at: usize) -> bool {
    for _ in 0..10 {
        at = text.skip(at, |b| !is_alphanumeric(b));
        while let tail @ 1.. = text.escape_tail(at) {
            at = text.skip(at + tail, |b| !is_alphanumeric(b));
        }
        let end = text.up_to(at + JUDGED_LEN).skip(at, is_alphanumeric);
        if is_random(&text[at..end]) {
            return true;
        }
        let is_spaced = text.before(at) == b' ' && text.at(end) == b' ' && text.at(end + 1).is_ascii_lowercase();
        if is_spaced && !text[at..end].is_one_of(LINKING_WORDS) && text.at(at).is_ascii_lowercase() {
            return false;
        }
        at = end;
    }
    false
}

/// A hash, a UUID, an object's path, or an id with its type in front, as in `user_01H…`.
pub(super) fn is_id(word: &[u8]) -> bool {
    let prefix = word.skip(0, |b| b.is_ascii_lowercase());
    let body = if matches!(word.at(prefix), b'_' | b'-') { word.rest(prefix + 1) } else { word };
    let is_ulid = body.len() == 26 && body.starts_with(b"0") && is_variable(body);
    let is_namespaced = prefix >= 3 && matches!(word.at(prefix), b':' | b'/');
    is_ulid || is_namespaced || body.iter().all(|&b| b.is_ascii_hexdigit() || b == b'-')
}

pub(super) fn is_path(word: &[u8]) -> bool {
    let has_path_letters = |part: &[u8]| part.iter().all(|&b| is_dotted(b) || b" /\\".contains(&b));
    match word {
        [b'.' | b'~', b'/', rest @ ..]
        | [b'.', b'.', b'/', rest @ ..]
        | [b'A'..=b'Z', b':', b'\\' | b'/', rest @ ..] => has_path_letters(rest),
        _ if !has_path_letters(word) => false,
        // Base64 can start with a slash too.
        [b'/', rest @ ..] => {
            let is_mixed =
                is_credential(word) || word.iter().filter(|b| b.is_ascii_uppercase()).count() * 4 > word.len().max(20);
            rest.contains(&b'/') && !(word.iter().all(|&b| is_base64(b)) && is_mixed)
        }
        _ => word.contains(&b'/') && has_extension(word),
    }
}

fn has_extension(word: &[u8]) -> bool {
    let start = word.skip_back(word.len(), 7, |b| b.is_ascii_lowercase());
    start < word.len() && word.before(start) == b'.'
}

/// Whether it only stands for a secret: a variable, a slot in a template, a mask or a file.
pub(super) fn is_stand_in(word: &[u8]) -> bool {
    match word {
        [b'$' | b'#' | b'%', b'{' | b'(', rest @ ..] | [b'{', b'{' | b'%', rest @ ..] => {
            is_plain(rest) || rest.iter().any(|b| b"{}) ".contains(b))
        }
        [b'<', slot @ .., b'>'] if is_password(slot) && slot.iter().any(|b| b"!@#$%^&*".contains(b)) => false,
        [b'<', slot @ .., b'>'] => !is_jumbled(slot),
        [b'%' | b'$', _] | [b'%', b's', b':', ..] => true,
        [b'[', word @ .., b']'] if is_keyword(word) => true,
        [start @ .., b'.', b'.', b'.'] if start.len() < 10 => true,
        _ if word.up_to(5).is_one_of(&["your_", "your-"]) => is_plain(word),
        [b'{', slot @ .., b'}'] => !slot.contains(&b'"') && !is_password(slot),
        [b'%', name @ .., b'%'] => is_variable(name),
        [b'$', name @ ..] => {
            let is_name = is_variable(name) && name.at(0).is_ascii_alphabetic();
            is_name || name.starts_with(b"env:") || (is_plain(name) && is_named_like_secret(name))
        }
        _ => {
            let is_mask = word.iter().all(|b| b"*.-_?xX ".contains(b)) && !word.eq_ignore_ascii_case(b"x");
            is_mask || word.is_one_of(&[REDACTED, "redacted"]) || word == "…".as_bytes() || is_path(word)
        }
    }
}

/// Whether a variable with this name would hold a secret.
pub(super) fn is_named_like_secret(word: &[u8]) -> bool {
    word.ends_in_one_of(&[
        "password",
        "passwd",
        "passphrase",
        "pass",
        "pwd",
        "pw",
        "secret",
        "key",
        "token",
        "auth",
        "authorization",
    ])
}

/// Whether `text` starts with a call, an index, a path or a generic type.
pub(super) fn is_expression(text: &[u8]) -> bool {
    let start = text.skip(0, |b| b"&*!(:".contains(&b));
    let end = text.skip(start, |b| is_identifier(b) || b == b'.');
    let is_name = (text.at(start).is_ascii_alphabetic() || text.at(start) == b'_') && !is_jumbled(&text[start..end]);
    let is_reference = start > 0 && (is_plain(&text[start..end]) || text.at(start) == b'[');
    let continues = matches!(
        text.rest(end),
        [b'(' | b'[' | b'<', ..] | [b':', b':', ..] | [b'-', b'>', ..] | [b'!', b'(' | b'[', ..] | [b'?', b'.', ..]
    );
    (is_name && continues && !text.rest(end).starts_with(b"</"))
        || (is_reference && !text.at(end).is_ascii_alphanumeric() && !b"@#$%^&*!".contains(&text.at(end)))
        || [&b"self."[..], b"this."].iter().any(|own| text.starts_with(own))
}

/// Where the unquoted value that starts at `start` ends. A password may have any punctuation in it, so that ends it only
/// where something else plainly begins.
pub(super) fn end(text: &[u8], start: usize) -> usize {
    end_before(text, start, b"")
}

/// As [`end`], where each of the `delimiters` ends it too.
pub(super) fn end_before(text: &[u8], start: usize, delimiters: &[u8]) -> usize {
    let starts_parameter = |at: usize| {
        let name_end = text.up_to(at + 32).skip(at, |b| is_dotted(b) || b" []".contains(&b));
        name_end > at && text.at(name_end) == b'='
    };
    let is_end = |&at: &usize| match (text[at], text.at(at + 1)) {
        (b, _) if delimiters.contains(&b) => true,
        (b'"' | b'\'' | b'`', next) => !next.is_ascii_alphanumeric(),
        (b'\\', next) => next <= b' ' || b"nrt\"'\\".contains(&next) || text.after_colour(at).is_some(),
        (b'&', _) if after_entity(text, at).is_some() => true,
        (b'&' | b';' | b',', next) => next <= b' ' || b"\"'\\&".contains(&next) || starts_parameter(at + 1),
        (b'<', next) => next == b'/',
        // The punctuation of Chinese and Japanese, which have no spaces.
        (0xe3, 0x80) | (0xef, 0xbc) => at > start,
        (b, _) => b <= b' ',
    };
    let end = (start..text.len()).find(is_end).unwrap_or(text.len()).max(start);
    let word = text.up_to(end).rest(start);
    let is_trailing = |b: u8| match b {
        b')' | b']' | b'}' | b'>' => !word.up_to(JUDGED_LEN).iter().any(|b| b"([{<".contains(b)),
        _ => b".,:".contains(&b),
    };
    start + word.skip_back(word.len(), 8, is_trailing)
}

/// Whether nothing but a comment or the end of a string is on the line `after` a word.
pub(super) fn ends_line(after: &[u8]) -> bool {
    matches!(
        after.rest(after.skip_blanks(0)),
        [] | [b'\n' | b'\r' | b'\'' | b'"' | b'#', ..] | [b'\\', b'n' | b'r' | b'"', ..]
    )
}

/// The position after the `&quot;` or `&amp;` at `at`.
pub(super) fn after_entity(text: &[u8], at: usize) -> Option<usize> {
    ["&quot;", "&amp;"]
        .iter()
        .find(|entity| text.rest(at).starts_with(entity.as_bytes()))
        .map(|entity| at + entity.len())
}

/// As much of the unquoted value at `start` as is needed to judge it.
pub(super) fn head(text: &[u8], start: usize) -> &[u8] {
    text.up_to(end(text.up_to(start + JUDGED_LEN), start)).rest(start)
}
