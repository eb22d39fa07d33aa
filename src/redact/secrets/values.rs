//! Whether the value of a secret's name is a secret, and which part of it.

use std::ops::Range;

use super::bytes::{Bytes, is_base64, is_base64_url, is_dotted, is_identifier};
use super::names::{Kind, Name};
use super::scan::Scan;
use super::strings::{self, Literal};
use super::{structures, unquoted, words};

/// The schemes after which any word is a credential.
const SCHEMES: &[&str] =
    &["bearer", "basic", "token", "digest", "negotiate", "ntlm", "apikey", "api-key", "key", "bot", "oauth"];

/// What ties a value to its name. Code and prose have the same ties as settings do, some more often than others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tie {
    /// A syntax that only settings have.
    Config,
    /// `name=value`
    Equals,
    /// `name = value`
    Assignment,
    /// `name: Type = value`
    Declaration,
    /// `name: value`
    Colon,
    /// `--name value`
    Flag,
    /// `name is value`
    Sentence,
    /// `name value`
    Mention,
}

impl Tie {
    pub(super) fn is_prose(self) -> bool {
        matches!(self, Tie::Sentence | Tie::Mention)
    }
}

/// Hides the secret in the value that starts at `at`.
pub(super) fn hide(scan: &mut Scan<'_>, name: &Name<'_>, tie: Tie, at: usize) {
    let text = scan.text;
    let inner = after_wrappers(text, at, tie == Tie::Colon);
    if let Some(literal) = Literal::at(text, inner) {
        hide_quoted(scan, name, tie, &literal);
        // A Terraform plan has the old value and the new.
        if text.rest(literal.end()).starts_with(b" -> \"") {
            hide_literal(scan, name, literal.end() + " -> ".len());
        }
    } else if tie == Tie::Equals && text.at(at) == b'{' && name.previous() == b';' {
        // ODBC quotes a value in braces, which a template also has around its slots.
        let content = at + 1..text.up_to(at + words::JUDGED_LEN).skip(at, |b| b != b'}' && b != b'\n');
        if name.kind == Kind::Secret && words::is_password(&text[content.clone()]) {
            scan.hide(content);
        }
    } else if let Some(open) = structures::opening(text, inner).filter(|_| !tie.is_prose()) {
        structures::hide_leaves(scan, name, open);
    } else if tie != Tie::Declaration {
        let start =
            if text.rest(at).starts_with(b"Some(") || text.rest(at).starts_with(b"Number(") { inner } else { at };
        unquoted::hide(scan, name, tie, start + usize::from(text.at(start) == b'`'));
    }
}

/// As [`hide`], if the value is a string in quotes.
pub(super) fn hide_literal(scan: &mut Scan<'_>, name: &Name<'_>, at: usize) {
    if let Some(literal) = Literal::at(scan.text, after_wrappers(scan.text, at, true)) {
        hide_in_string(scan, name, literal.content);
    }
}

/// Passes `Some(` and its like. In `Debug` output any type may wrap a secret, but code passes other strings to types.
fn after_wrappers(text: &[u8], mut at: usize, is_any_type: bool) -> usize {
    for _ in 0..4 {
        let end = text.up_to(at + 32).skip(at, |b| is_identifier(b) || b == b':');
        let wrapper = text.up_to(end).rest(at);
        let is_type = is_any_type && text.at(at).is_ascii_uppercase() && !wrapper.contains(&b':');
        let is_wrapper = is_type || wrapper.is_one_of(&["Some", "String::from"]) || wrapper.starts_with(b"Secret");
        if text.at(end) != b'(' || !is_wrapper {
            break;
        }
        at = text.skip_space(end + 1);
    }
    at
}

fn hide_quoted(scan: &mut Scan<'_>, name: &Name<'_>, tie: Tie, literal: &Literal) {
    let text = scan.text;
    let content = &text[literal.content.clone()];
    if name.quote.is_some() && (literal.is_closed || literal.content.end == text.len()) {
        return hide_in_string(scan, name, literal.content.clone());
    }
    // As in `input('Password: ') or 'none'`.
    let closes_prompt = literal.quote.mark == b'\'' && b" ),;+]}.".contains(&content.at(0));
    let is_prose = tie == Tie::Colon && words::is_plain(name.word) && !name.previous_word().is_empty();
    match tie {
        _ if closes_prompt => {}
        _ if !literal.is_whole(text) => {
            let tie = if literal.quote.mark == b'"' && tie != Tie::Mention { tie } else { Tie::Sentence };
            unquoted::hide(scan, name, tie, literal.content.start);
        }
        Tie::Mention | Tie::Sentence if !looks_secret(name, tie, content.up_to(words::JUDGED_LEN)) => {}
        _ if is_prose && name.word.eq_ignore_ascii_case(b"secret") && content.contains(&b' ') => {}
        // As in `const KEY_VARIABLE = "OPENAI_API_KEY"`.
        Tie::Assignment | Tie::Declaration if names_itself(name, content) => {}
        _ => hide_in_string(scan, name, literal.content.clone()),
    }
}

/// Whether a constant holds the name of a header or a variable.
fn names_itself(name: &Name<'_>, content: &[u8]) -> bool {
    let content = content.strip_suffix(b"\\0").unwrap_or(content);
    let is_variable = words::is_variable(content) && content.contains(&b'_');
    // A single word is as likely a weak password.
    let is_own = || content.len() > "passphrase".len() && name.is_spelt_by(content);
    !words::is_password(content) && Kind::of(content).is_some() && (is_variable || is_own())
}

pub(super) fn hide_in_string(scan: &mut Scan<'_>, name: &Name<'_>, content: Range<usize>) {
    let decoded = strings::decode(&scan.text[content.clone()]);
    scan.inside(content, &decoded, |inner| hide_content(inner, name));
}

/// Hides the secret in a text that is all the value of `name`.
pub(super) fn hide_content(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let value = text.rest(after_scheme(text, 0).unwrap_or(0));
    let is_secret = match name.kind {
        Kind::Cookie if structures::hide_parameters(scan, 0) => false,
        // In quotes, `$uperSecret` is as likely as `$dbPassword`.
        Kind::Secret if matches!(value, [b'$', b'a'..=b'z', rest @ ..] if rest.iter().all(u8::is_ascii_alphabetic)) => {
            value.iter().any(u8::is_ascii_uppercase) || !words::is_stand_in(value)
        }
        Kind::Secret => !words::is_stand_in(value) && !text.eq_ignore_ascii_case(b"bearer"),
        _ => suits(name, value),
    };
    if is_secret {
        scan.hide(0..text.len());
    }
}

/// Whether `word` is a secret by its looks, where the name or the syntax says little.
pub(super) fn looks_secret(name: &Name<'_>, tie: Tie, word: &[u8]) -> bool {
    let is_password = name.word.ends_in_one_of(&["password", "passphrase"]);
    match name.kind {
        Kind::Abbreviation if tie.is_prose() => false,
        Kind::Qualified if tie == Tie::Mention => words::is_credential(word),
        Kind::Secret if is_password && (tie == Tie::Sentence || name.indent().is_some()) => words::is_password(word),
        _ => suits(name, word),
    }
}

/// Whether `word` is what a name that is no sure sign of a secret needs for one.
fn suits(name: &Name<'_>, word: &[u8]) -> bool {
    let is_credential = words::is_credential(word) && !words::is_path(word);
    match name.kind {
        Kind::Abbreviation => {
            words::is_password(word) && ![&b"PWD"[..], b"PASS"].contains(&name.word) && !words::is_stand_in(word)
        }
        Kind::Qualified if word.iter().any(words::is_east_asian) => false,
        Kind::Qualified => is_credential || (words::is_password(word) && !words::is_stand_in(word)),
        Kind::Key if name.is_variable() && words::is_short_credential(word) => true,
        Kind::Key => is_credential && (name.is_parameter() || name.is_variable() || !words::is_id(word)),
        // OpenWeather's is a key. Those of other lengths are public.
        Kind::Signature if name.word.is_one_of(&["appid"]) => is_credential && word.len() == 32,
        Kind::Bearer => {
            let is_long = word.len() >= 20 && word.iter().all(|&b| is_dotted(b) || is_base64(b));
            is_credential
                || (is_long && !words::is_named_like_secret(word))
                || (word.len() >= 12 && words::is_password(word))
        }
        _ => is_credential,
    }
}

pub(super) fn has_scheme(text: &[u8]) -> bool {
    after_scheme(text, 0).is_some()
}

/// Where the credential starts in `Bearer …`.
pub(super) fn after_scheme(text: &[u8], at: usize) -> Option<usize> {
    let end = text.up_to(at + 32).skip(at, is_base64_url);
    (text.at(end) == b' ' && text.up_to(end).rest(at).is_one_of(SCHEMES)).then(|| text.skip_blanks(end))
}
