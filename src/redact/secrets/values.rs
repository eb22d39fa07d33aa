//! Whether the value of a secret's name is a secret, and which part of it.

use std::ops::Range;

use super::bytes::{Bytes, is_base64, is_base64_url, is_dotted, is_identifier};
use super::names::{Kind, Name};
use super::scan::Scan;
use super::strings::{self, Literal, Quote};
use super::{structures, words};
use crate::util::text::REDACTED;

/// The schemes after which any word is a credential.
const SCHEMES: &[&str] =
    &["bearer", "basic", "token", "digest", "negotiate", "ntlm", "apikey", "api-key", "key", "bot", "oauth"];

/// How the names of types end.
const TYPE_ENDINGS: &[&str] = &["Str", "String", "Bytes", "Type", "Field", "Value", "Key", "Token", "Ref", "Der"];

/// What follows a flag that is only spoken of.
#[rustfmt::skip]
const AFTER_FLAG_IN_PROSE: &[&str] = &[
    "flag", "option", "argument", "parameter", "switch", "is", "was", "to", "and", "or", "for", "with", "in", "if",
    "when", "the", "a", "as", "can",
];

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

/// Hides the secret in the value that starts at `at`.
pub(super) fn hide(scan: &mut Scan<'_>, name: &Name<'_>, tie: Tie, at: usize) {
    let text = scan.text;
    let inner = after_wrappers(text, at, tie == Tie::Colon);
    if let Some(literal) = Literal::at(text, inner) {
        hide_quoted(scan, name, tie, &literal);
    } else if tie == Tie::Equals && text.at(at) == b'{' && name.previous() == b';' {
        // ODBC quotes a value in braces, which a template also has around its slots.
        let content = at + 1..text.up_to(at + words::JUDGED_LEN).skip(at, |b| b != b'}' && b != b'\n');
        if name.kind == Kind::Secret && words::is_password(&text[content.clone()]) {
            scan.hide(content);
        }
    } else if let Some(open) = structures::opening(text, inner).filter(|_| !matches!(tie, Tie::Sentence | Tie::Mention))
    {
        structures::hide_leaves(scan, name, open);
    } else if tie != Tie::Declaration {
        let start =
            if text.rest(at).starts_with(b"Some(") || text.rest(at).starts_with(b"Number(") { inner } else { at };
        hide_bare(scan, name, tie, start + usize::from(text.at(start) == b'`'));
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
            hide_bare(scan, name, tie, literal.content.start);
        }
        Tie::Mention | Tie::Sentence if !is_secret_word(name, tie, content.up_to(words::JUDGED_LEN)) => {}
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
    let letters = |word: &[u8]| -> Vec<u8> {
        word.iter().filter(|b| b.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect()
    };
    // A single word is as likely a weak password.
    let is_own = || content.len() > "passphrase".len() && letters(name.word).ends_with(&letters(content));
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
        Kind::Secret => !words::is_stand_in(value) && !text.eq_ignore_ascii_case(b"bearer"),
        _ => suits(name, value),
    };
    if is_secret {
        scan.hide(0..text.len());
    }
}

/// Whether `word` is what a name that is no sure sign of a secret needs for one.
fn suits(name: &Name<'_>, word: &[u8]) -> bool {
    let is_credential = words::is_credential(word) && !words::is_path(word);
    match name.kind {
        Kind::Abbreviation => words::is_password(word) && !name.is_variable() && !words::is_stand_in(word),
        Kind::Key => is_credential && (name.is_parameter() || name.is_variable() || !words::is_id(word)),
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
fn after_scheme(text: &[u8], at: usize) -> Option<usize> {
    let end = text.up_to(at + 32).skip(at, is_base64_url);
    (text.at(end) == b' ' && text.up_to(end).rest(at).is_one_of(SCHEMES)).then(|| text.skip_blanks(end))
}

fn hide_bare(scan: &mut Scan<'_>, name: &Name<'_>, tie: Tie, start: usize) {
    let text = scan.text;
    if name.quote.is_some() {
        // In JSON nothing but the number may go.
        let end = text.skip(start, |b| b.is_ascii_digit() || b"+-.eE".contains(&b));
        let is_whole = !text.at(end).is_ascii_graphic() || b",}])\\".contains(&text.at(end));
        if is_whole && words::is_number(text.up_to(end).rest(start)) {
            if name.kind == Kind::Secret {
                scan.hide_quoted(start..end, name.quote.and_then(Quote::json_escapes));
            }
            return;
        }
        if words::is_keyword(text.up_to(text.skip(start, is_identifier)).rest(start)) {
            return;
        }
    }
    let is_header = matches!(tie, Tie::Colon | Tie::Equals | Tie::Config);
    if name.kind == Kind::Cookie && is_header && structures::hide_parameters(scan, start) {
        return;
    }
    let word = words::head(text, start);
    let after = text.skip_blanks(start + word.len());
    let is_authorization = is_header && name.word.ends_in_one_of(&["authorization"]) && after > start + word.len();
    if is_authorization && word.iter().all(|&b| is_base64_url(b)) && !word.is_empty() {
        let next = words::head(text, after);
        if structures::hide_parameters(scan, after) {
            return;
        }
        if !word.is_one_of(SCHEMES) && words::is_password(next) && !words::is_credential(word) {
            return scan.hide(after..words::end(text, after));
        }
    }
    let (start, is_secret) = match after_scheme(text, start).filter(|_| is_header) {
        Some(start) => (start, is_secret_after_scheme(text, name, start)),
        None => (start, is_secret_value(text, name, tie, start)),
    };
    if is_secret && !words::head(text, start).has(REDACTED) {
        scan.hide(start..start + own_part(name, text.up_to(words::end(text, start)).rest(start)).len());
    }
}

/// In a query, a value has no `&` or `#`.
fn own_part<'w>(name: &Name<'_>, word: &'w [u8]) -> &'w [u8] {
    let is_query = name.is_parameter() && name.previous() != b';';
    word.up_to(word.skip(0, |b| !(is_query && b"&#".contains(&b))))
}

fn is_secret_after_scheme(text: &[u8], name: &Name<'_>, start: usize) -> bool {
    let word = words::head(text, start);
    let is_prose = word.iter().all(u8::is_ascii_alphabetic) && !ends_line(text, start + word.len());
    let is_named = words::is_variable(word) || word.is_one_of(&["token", "key"]);
    let is_stand_in = words::is_stand_in(word) || word.starts_with(b"<") || (is_named && words::is_plain(word));
    words::is_credential(word) || (name.kind == Kind::Secret && !is_prose && !is_stand_in)
}

fn is_secret_value(text: &[u8], name: &Name<'_>, tie: Tie, start: usize) -> bool {
    let word = own_part(name, words::head(text, start));
    let is_example = word.len() < 10 && text.rest(start + word.len()).starts_with(b"...");
    let is_slot =
        matches!(word, [b'<' | b'[', b'a'..=b'z' | b'A'..=b'Z', ..] | [b'(' | b'{' | b'|', ..] | [b'#' | b'=']);
    let has_substance = word.iter().any(|b| b.is_ascii_alphanumeric() || !b.is_ascii());
    if is_slot || is_example || !has_substance || words::is_stand_in(word) || words::is_keyword(word) {
        return false;
    }
    // A variable's value is code only if it goes on as code does, as in `KEY=getenv("KEY")`.
    let is_env_line = name.is_variable()
        && tie == Tie::Equals
        && ends_line(text, start + word.len())
        && !b"([])".contains(&word.before(word.len()))
        && !word.iter().any(|b| b"\"'".contains(b));
    if !is_env_line && words::is_expression(text.rest(start).up_to(words::JUDGED_LEN)) {
        return false;
    }
    if name.kind != Kind::Secret || matches!(tie, Tie::Mention | Tie::Sentence) {
        return is_secret_word(name, tie, word);
    }
    let is_listed = b",;".contains(&text.at(start + word.len())) && word.iter().all(|&b| is_identifier(b));
    match tie {
        _ if words::is_credential(word) => true,
        Tie::Config => true,
        Tie::Colon if word.starts_with(b"http") && word.has("://") => false,
        Tie::Assignment | Tie::Colon if is_listed && (word.contains(&b'_') || word.len() < 6) => false,
        // Constants and counts are shorter, or in hexadecimal.
        Tie::Assignment | Tie::Colon if word.starts_with(b"0x") => false,
        Tie::Assignment | Tie::Colon if words::is_number(word) => word.len() >= 4 && !word.starts_with(b"-"),
        _ if words::is_plain(word.strip_suffix(b"?").unwrap_or(word)) => {
            is_weak_password(text, name, tie, start..start + word.len())
        }
        Tie::Assignment | Tie::Colon => word.len() >= 4,
        _ => true,
    }
}

/// Whether `word` is a secret by its looks, where the syntax says little.
fn is_secret_word(name: &Name<'_>, tie: Tie, word: &[u8]) -> bool {
    let is_password =
        name.word.ends_in_one_of(&["password", "passphrase"]) && (tie == Tie::Sentence || name.indent().is_some());
    match name.kind {
        Kind::Abbreviation if matches!(tie, Tie::Mention | Tie::Sentence) => false,
        Kind::Secret if is_password => words::is_password(word),
        _ => suits(name, word),
    }
}

/// Tells `password: changeme` from `password: String` and `password = entered`, by what is around the word.
fn is_weak_password(text: &[u8], name: &Name<'_>, tie: Tie, range: Range<usize>) -> bool {
    let (word, is_last) = (&text[range.clone()], ends_line(text, range.end));
    let own_name = name.word.rsplit(|&b| b == b'.').next().unwrap_or_default();
    let is_compound = word.iter().any(|b| b"_.".contains(b));
    let is_passed_on = word == own_name || (words::is_named_like_secret(word) && word.contains(&b'.'));
    let is_attribute = words::is_expression(name.word) || name.before.ends_with(b"->");
    let is_argument = b"(,".contains(&name.previous()) && b",)".contains(&text.at(range.end));
    let is_type = word.at(0).is_ascii_uppercase() && TYPE_ENDINGS.iter().any(|end| word.ends_with(end.as_bytes()));
    match tie {
        Tie::Equals if name.is_parameter() || name.is_flag() => {
            !words::is_variable(word) || !word.ends_with(b"PASSWORD")
        }
        Tie::Equals => {
            !is_passed_on && !is_attribute && !is_argument && (name.is_variable() || text.at(range.end) != b',')
        }
        Tie::Flag => !words::is_variable(word) && (is_last || !word.is_one_of(AFTER_FLAG_IN_PROSE)),
        Tie::Assignment => is_last && name.indent() == Some(0) && !is_passed_on && !is_attribute && !is_compound,
        _ => {
            let is_ordinary_word = name.word.iter().all(u8::is_ascii_alphabetic) || text.at(name.end) == b'`';
            let is_setting = name.indent().is_some()
                || !is_ordinary_word
                || (word.len() >= 5 && name.word.ends_in_one_of(&["password"]));
            is_last && is_setting && !is_type && !(is_passed_on && is_compound)
        }
    }
}

/// Whether nothing but a comment or the end of a string follows on the line.
fn ends_line(text: &[u8], at: usize) -> bool {
    match text.rest(text.skip_blanks(at)) {
        [] | [b'\n' | b'\r' | b'\'' | b'"', ..] | [b'\\', b'n' | b'r' | b'"', ..] => true,
        [b'#', ..] => text.at(at) != b'#',
        _ => false,
    }
}
