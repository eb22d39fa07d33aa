//! The ways in which a value is tied to a name.

use super::bytes::{Bytes, is_blank, is_dotted, is_identifier};
use super::commands::{self, Setter};
use super::names::{self, Kind, Name};
use super::scan::Scan;
use super::strings::{self, Literal, Quote};
use super::values::{self, Tie};
use super::{structures, words};
use crate::util::text::REDACTED;

/// Hides the value that belongs to `name`, if there is one and it is a secret.
pub(super) fn hide_value_of(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    if name.kind == Kind::Signature && !name.is_parameter() {
        return;
    }
    let separator = separator(text, name);
    if separator.is_none() {
        next_argument(scan, name);
    }
    password_of_login(scan, name);
    if let Some((tie, at)) = separator {
        after_separator(scan, name, tie, at);
    } else if let Some(at) = value_field(text, name) {
        values::hide(scan, name, Tie::Config, at);
    } else if name.quote.is_some() && name.previous_word() == b"variable" {
        terraform_default(scan, name);
    } else if name.quote.is_some() {
        second_of_pair(scan, name);
    } else if name.before.ends_with(b"<")
        || name.before.ends_with(b":")
        || (name.is_translated() && text.at(name.end) == b'>')
    {
        element_content(scan, name);
    } else if text.skip_blanks(name.end) > name.end {
        after_blank(scan, name);
    }
    credential_nearby(scan, name);
}

/// For syntax that no other rule knows, such as a table, a form or `set_password("…")`: a word that looks like a
/// credential, with only punctuation between a secret's name and it.
fn credential_nearby(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let is_sure =
        name.kind == Kind::Secret || name.is_translated() || (name.kind != Kind::Key && text.at(name.end) == b'(');
    // JSON has rules of its own, which keep it whole.
    if !is_sure || (name.quote.is_some() && b":,]}".contains(&text.at(text.skip_space(name.end)))) {
        return;
    }
    let mut at = name.end;
    for _ in 0..4 {
        at = text.up_to(at + 64).skip(at, |b| b.is_ascii_whitespace() || b"(|,:\"'`".contains(&b));
        at = words::after_entity(text, at).unwrap_or(at) + if text.rest(at).starts_with(b"%3D") { 3 } else { 0 };
    }
    let word = words::head(text, at);
    let is_tied = !name.before.ends_with(b":") && at > name.end && !text.rest(name.end).starts_with(b", ");
    let is_in_cell = name.previous() == b'|'
        && (name.word.ends_in_one_of(&["password"]) || name.is_translated())
        && words::is_password(word);
    if is_tied
        && (words::is_credential(word) || is_in_cell)
        && !words::is_id(word)
        && !word.iter().any(|b| b"=/".contains(b))
    {
        scan.hide(at..words::end(text, at));
    }
}

/// The `:` or `=` after `name`, and the position after it.
fn separator(text: &[u8], name: &Name<'_>) -> Option<(Tie, usize)> {
    // As in `env["KEY"] = …`, `user[password]=…` and Markdown.
    let end = text.skip(name.end, |b| b"]*`".contains(&b));
    let at = if name.quote.is_some() { text.skip_space(end) } else { text.skip_blanks(end) };
    let is_in_path = matches!(name.before, [.., b':'] | [.., b'!'..=b'~', b'/']);
    let is_symbol = name.before.ends_with(b":") && !name.before.ends_with(b"::");
    let is_in_ternary = name.quote.is_some() && name.before.ends_with(b"? ");
    match text.rest(at) {
        [b'=', b'=', ..] | [b':', b':', ..] | [b':', b'/', b'/', ..] => None,
        [b'=', b'>', ..] => (name.quote.is_some() || is_symbol).then_some((Tie::Assignment, at + 2)),
        [b':' | b'?', b'=', ..] => Some((Tie::Assignment, at + 2)),
        [b'=', next, ..] if !text[end..at].iter().any(|&b| is_blank(b)) && *next != b' ' => Some((Tie::Equals, at + 1)),
        [b'=', ..] => Some((Tie::Assignment, at + 1)),
        [b':', b'-', ..] if name.before.ends_with(b"${") => Some((Tie::Config, at + 2)),
        [b':', ..] if is_in_ternary || (name.quote.is_none() && is_in_path) || name.before.ends_with(b"${") => None,
        [b':', b'*', b'*', b' ', ..] => Some((Tie::Colon, at + 3)),
        [b':', ..] => Some((Tie::Colon, at + 1)),
        rest if rest.starts_with("：".as_bytes()) => Some((Tie::Colon, at + "：".len())),
        // `is`, in Chinese, Japanese and Korean.
        rest if rest.up_to(3).is_one_of(&["是", "为", "は", "는"]) => Some((Tie::Sentence, at + 3)),
        _ => None,
    }
}

fn after_separator(scan: &mut Scan<'_>, name: &Name<'_>, tie: Tie, at: usize) {
    let text = scan.text;
    let at = text.skip_blanks(at);
    let next = text.skip_space(at);
    if text.rest(at).starts_with(REDACTED.as_bytes()) {
        return;
    }
    if tie != Tie::Colon {
        values::hide(scan, name, tie, at);
    } else if name.quote.is_some() {
        values::hide(scan, name, tie, next);
    } else if next > at && text.rest(next).starts_with(b"value:") {
        values::hide(scan, name, Tie::Config, text.skip_blanks(next + "value:".len()));
    } else if next > at || matches!(text.rest(at), [b'|' | b'>', b'\n' | b'\r' | b'-' | b'+', ..]) {
        structures::hide_block(scan, name, at);
        alone_on_next_line(scan, name, next);
    } else if let Some(value) = after_type(text, at) {
        values::hide(scan, name, Tie::Declaration, value);
    } else {
        values::hide(scan, name, tie, at);
    }
}

/// The word at `at`, as after a prompt, under a form's label or in folded YAML.
fn alone_on_next_line(scan: &mut Scan<'_>, name: &Name<'_>, at: usize) {
    let text = scan.text;
    let word = words::head(text, at);
    // As in `if password:`.
    let opens_block = name.indent().is_none() && is_blank(text.before(at));
    // The next setting, a link or a shell's prompt.
    let is_other =
        word.contains(&b':') || word.iter().position(|&b| b == b'=').is_some_and(|at| words::is_variable(&word[..at]));
    if (name.kind == Kind::Secret || name.is_translated())
        && words::ends_line(text.rest(at + word.len()))
        && !opens_block
        && !is_other
    {
        values::hide(scan, &Name { kind: Kind::Qualified, ..*name }, Tie::Config, at);
    }
}

/// Where the value starts in `password: str = …`.
fn after_type(text: &[u8], at: usize) -> Option<usize> {
    let end = text.up_to(at + 48).skip(at, |b| is_identifier(b) || b"&':.[]<>|; ".contains(&b));
    let is_type = text.rest(end - 1).starts_with(b" = ")
        && (words::is_variable(words::head(text, at)) || !words::is_password(words::head(text, at)));
    is_type.then_some(end + 2)
}

/// Where the value starts if `name` is itself a value, as in `name: DB_PASSWORD` with `value: …` among the next fields.
fn value_field(text: &[u8], name: &Name<'_>) -> Option<usize> {
    let label = &name.before[..name.before.skip_back(name.before.len(), 8, |b| b" :=>\"'\\".contains(&b))];
    if !label.ends_in_one_of(&["name", "key", "selector"]) || !b":=>".contains(&name.previous()) {
        return None;
    }
    let near = text.up_to(name.end + 256);
    let mut at = name.end;
    if near.rest(at).starts_with(b"</") {
        at = near.skip_space(near.skip(at, |b| b != b'>') + 1);
        return near.rest(at).up_to(7).eq_ignore_ascii_case(b"<value>").then_some(at + 7);
    }
    for _ in 0..3 {
        let key_at = near.skip_space(near.skip(near.skip_space(at), |b| b == b','));
        let (key, key_end) = scalar(near, key_at)?;
        let separator = near.skip_space(key_end);
        if !b":=".contains(&near.at(separator)) {
            return None;
        }
        let value_at = text.skip_blanks(separator + 1);
        // A browser tool types its `text` into a field.
        if key.is_one_of(&["value", "ParameterValue"]) || (key == b"text" && label.ends_with(b"selector")) {
            return Some(value_at);
        }
        at = scalar(near, value_at)?.1;
    }
    None
}

/// The string or word at `at`, and the position after it.
fn scalar(text: &[u8], at: usize) -> Option<(&[u8], usize)> {
    match Literal::at(text, at) {
        Some(literal) => Some((&text[literal.content.clone()], literal.end())),
        None => {
            let end = text.skip(at, is_dotted);
            is_identifier(text.at(at)).then(|| (&text[at..end], end))
        }
    }
}

/// As in `variable "password" { default = "…" }`.
fn terraform_default(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let block = text.up_to(text.up_to(name.end + 512).skip(name.end, |b| b != b'}'));
    let starts = memchr::memmem::find_iter(block.rest(name.end), "default").map(|at| name.end + at + "default".len());
    if let Some(equals) = starts.map(|at| text.skip_blanks(at)).find(|&at| text.at(at) == b'=') {
        values::hide_literal(scan, name, text.skip_blanks(equals + 1));
    }
}

/// As in `[["Authorization", "…"]]`, `["--password", "…"]` and `header("x-api-key", "…")`.
fn second_of_pair(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let comma = text.skip_space(name.end);
    let at = text.skip_space(comma + 1);
    let Some(second) = (text.at(comma) == b',').then(|| Literal::at(text, at)).flatten() else { return };
    let closer = text.at(text.skip_space(text.skip(second.end(), |b| b == b',')));
    let is_pair = b"[(".contains(&name.previous()) && b"])".contains(&closer);
    let second = &text[second.content];
    // A schema's `required` is a list of names too.
    let is_header = is_in_list(name) && Kind::of(second).is_none();
    let is_secret = if name.is_flag() {
        !second.starts_with(b"-") && closer != b':'
    } else {
        is_pair && (is_header || words::is_password(second) || values::has_scheme(second))
    };
    // A longer text only happens to end in a name.
    if is_secret && name.word.len() <= names::MAX_LEN {
        values::hide_literal(scan, name, at);
    }
}

/// Whether the bracket before `name` opens an item of a list.
fn is_in_list(name: &Name<'_>) -> bool {
    let mut marks = name.before.iter().rev().take(256).filter(|b| !b.is_ascii_whitespace()).skip(1);
    matches!((marks.next(), marks.next()), (Some(b'['), _) | (Some(b','), Some(b']' | b')')))
}

/// As in `<password>…</password>`, with or without attributes.
fn element_content(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let tag_end = text.up_to(name.end + 256).skip(name.end, |b| !b"<>\n".contains(&b));
    if text.at(tag_end) != b'>' {
        return;
    }
    let start = text.skip_space(tag_end + 1);
    let is_cdata = text.rest(start).starts_with(b"<![CDATA[");
    let start = if is_cdata { start + "<![CDATA[".len() } else { start };
    let end = text.skip(start, |b| !b"<>\n".contains(&b));
    let (content, after) = (text[start..end].trim_ascii_end(), text.rest(text.skip_space(end)));
    let closing_tag = after.up_to(name.word.len() + 16).split(|&b| b == b'>').next().unwrap_or_default();
    let content = match content.strip_suffix(b"]]") {
        Some(content) if is_cdata => content,
        _ if closing_tag.starts_with(b"</") && closing_tag.ends_with(name.word) => content,
        _ => return,
    };
    scan.inside(start..start + content.len(), &strings::decode(content), |inner| values::hide_content(inner, name));
}

/// As in `auth=("ann", "…")` and `basic_auth("ann", Some("…"))`.
fn password_of_login(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let user = names::login_pair(text, name.end).and_then(|at| scalar(text.up_to(at + 128), text.skip_space(at)));
    if let Some((_, comma)) = user.filter(|&(_, end)| text.at(end) == b',') {
        values::hide_literal(scan, &Name { kind: Kind::Qualified, ..*name }, text.skip_space(comma + 1));
    }
}

/// As in `ENV API_KEY …`, `npm config set _authToken …` and `gh secret set API_KEY --body …`.
fn next_argument(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let is_argument = is_blank(text.at(name.end)) && !name.is_flag();
    let Some(setter) = is_argument.then(|| commands::setter(name.before)).flatten() else { return };
    let next = text.skip_blanks(name.end);
    let flagged = commands::after_value_flag(text, next);
    let kind = match name.kind {
        Kind::Secret if setter == Setter::Sure || flagged.is_some() => Kind::Secret,
        Kind::Secret | Kind::Token => Kind::Qualified,
        kind => kind,
    };
    if flagged.is_some() || text.at(next) != b'-' {
        values::hide(scan, &Name { kind, ..*name }, Tie::Flag, flagged.unwrap_or(next));
    }
}

/// As in `--password …`, a `.netrc`, SQL, and sentences such as `the password is …`.
fn after_blank(scan: &mut Scan<'_>, name: &Name<'_>) {
    let text = scan.text;
    let mut at = text.skip_blanks(name.end);
    let word = words::head(text, at);
    let is_directive = match name.word {
        b"password" => is_netrc(name),
        b"PASSWORD" => Quote::at(text, at).is_some(),
        b"requirepass" | b"masterauth" => name.indent().is_some(),
        _ => false,
    };
    if is_directive {
        return values::hide(scan, name, Tie::Config, at);
    }
    if name.is_flag() {
        // In `config set --secret dbPassword …` it takes no value.
        let is_switch = name.word.starts_with(b"--no-")
            || (name.word == b"--secret" && Kind::of(word).is_some() && commands::setter(name.before).is_some());
        if !word.starts_with(b"-") && !is_switch && text.at(name.end + 1) != b' ' {
            values::hide(scan, name, Tie::Flag, at);
        }
        return;
    }
    let mut tie = Tie::Mention;
    // As in `the password for the staging database is …`, or with a colon for the verb.
    if word.is_one_of(&["for", "of", "für", "pour", "de", "do", "da", "para", "от", "для"]) {
        let end = text.up_to(at + 64).skip(at, |b| is_dotted(b) || b" @'".contains(&b) || !b.is_ascii());
        match memchr::memmem::find(text.up_to(end).rest(at), b" is ") {
            Some(found) => at += found + 1,
            None if text.rest(end).starts_with(b": ") => (tie, at) = (Tie::Sentence, text.skip_blanks(end + 1)),
            None => {}
        }
    }
    for _ in 0..2 {
        let end = text.up_to(at + 16).skip(at, |b| b.is_ascii_lowercase() || !b.is_ascii());
        if text[at..end].is_one_of(words::LINKING_WORDS) && b": ".contains(&text.at(end)) {
            (tie, at) = (Tie::Sentence, text.skip_blanks(end + 1));
        }
    }
    values::hide(scan, name, tie, at);
}

/// Whether `name` comes straight after `machine HOST login USER`.
fn is_netrc(name: &Name<'_>) -> bool {
    let near = name.before.rest(name.before.len().saturating_sub(256));
    let mut words = near.rsplit(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let [_user, login, host, machine] = std::array::from_fn(|_| words.next().unwrap_or_default());
    login == b"login" && (machine.ends_with(b"machine") || host == b"default")
}
