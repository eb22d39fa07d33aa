//! Passwords on command lines, after a flag whose name says nothing.

use std::ops::Range;

use super::bytes::{Bytes, is_alphanumeric};
use super::scan::Scan;
use super::strings::Literal;
use super::{structures, words};

/// How much of a command is read.
const MAX_LEN: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    /// `-p secret` or `-psecret`
    Password,
    /// Only `-psecret`, as a word after a space is something else.
    JoinedPassword,
    /// `-u user:secret`
    UserAndPassword,
    /// `-b 'session=secret'`
    Cookies,
}

/// How a program's name starts, a flag of it, and what that flag takes.
const FLAGS: &[(&str, &str, Takes)] = &[
    ("curl", "-u", Takes::UserAndPassword),
    ("curl", "-U", Takes::UserAndPassword),
    ("curl", "--user", Takes::UserAndPassword),
    ("curl", "--proxy-user", Takes::UserAndPassword),
    ("curl", "-b", Takes::Cookies),
    ("curl", "--cookie", Takes::Cookies),
    ("mysql", "-p", Takes::JoinedPassword),
    ("mariadb", "-p", Takes::JoinedPassword),
    ("mongosh", "-p", Takes::Password),
    ("redis-cli", "-a", Takes::Password),
    ("sqlcmd", "-P", Takes::Password),
    ("sshpass", "-p", Takes::Password),
    // Of docker, podman, helm, az and oc.
    ("login", "-p", Takes::Password),
    // SQL reads the same way.
    ("IDENTIFIED", "BY", Takes::Password),
];

pub(super) fn programs() -> impl Iterator<Item = &'static str> {
    FLAGS.iter().map(|(program, ..)| *program)
}

fn program_at(text: &[u8], at: usize) -> Option<&'static str> {
    programs().find(|program| text.rest(at).starts_with(program.as_bytes()))
}

pub(super) fn is_cue(text: &[u8], at: usize) -> bool {
    let ends_word =
        |name: &str| b" \t\\".contains(&text.at(text.up_to(at + 16).skip(at + name.len(), is_alphanumeric)));
    program_at(text, at).is_some_and(ends_word)
}

/// Goes through the arguments of the program at `at`.
pub(super) fn hide_password(scan: &mut Scan<'_>, at: usize) {
    let text = scan.text.up_to(at + MAX_LEN);
    let Some(program) = program_at(text, at) else { return };
    let mut at = argument(text, at).1;
    loop {
        at = text.skip_blanks(at);
        if matches!(text.rest(at), [b'\\', b'\n' | b'\r', ..]) {
            at = text.skip_space(at + 1);
        }
        let (word, end) = argument(text, at);
        if end == at || matches!(&text[word], b"|" | b"&&" | b"||" | b";") {
            return;
        }
        for &(_, flag, takes) in
            FLAGS.iter().filter(|(name, flag, _)| *name == program && text[at..].starts_with(flag.as_bytes()))
        {
            let after = at + flag.len();
            match text.at(after) {
                b' ' if takes == Takes::JoinedPassword => {}
                b' ' | b'=' => hide_argument(scan, argument(scan.text, text.skip_blanks(after + 1)).0, takes),
                _ if flag.len() == 2 => hide_argument(scan, argument(scan.text, after).0, takes),
                _ => {}
            }
            // The flags after its own are another program's.
            if program == "sshpass" {
                return;
            }
        }
        // The rest is read from that cue.
        if (at..end).any(|at| text[at..].starts_with(program.as_bytes()) && is_cue(text, at)) {
            return;
        }
        at = end;
    }
}

pub(super) const PIPED: &str = "-stdin";

/// As in `echo … | docker login --password-stdin`, where that flag ends at `at`.
pub(super) fn hide_piped(scan: &mut Scan<'_>, at: usize) {
    let text = scan.text;
    let line = text.skip_back(at, 256, |b| b != b'\n');
    let Some(echo) = memchr::memmem::rfind(&text[line..at], b"echo ") else { return };
    let start = line + echo + "echo ".len();
    let (word, end) = argument(text, start + if text.rest(start).starts_with(b"-n ") { 3 } else { 0 });
    if text[..at].ends_with(b"--password") && text.at(text.skip_blanks(end)) == b'|' {
        hide_argument(scan, word, Takes::Password);
    }
}

/// The content of the shell word at `at`, and the position after it.
fn argument(text: &[u8], at: usize) -> (Range<usize>, usize) {
    let text = text.up_to(at + MAX_LEN);
    match Literal::at(text, at).filter(|literal| literal.is_closed) {
        Some(literal) => (literal.content.clone(), literal.end()),
        None => (at..words::end(text, at).max(at), text.skip(at, |b| b > b' ')),
    }
}

fn hide_argument(scan: &mut Scan<'_>, range: Range<usize>, takes: Takes) {
    let Some(word) = scan.text.get(range.clone()) else { return };
    let start = match (takes, word.iter().position(|&b| b == b':')) {
        (Takes::Cookies, _) => {
            structures::hide_parameters(scan, range.start);
            return;
        }
        (Takes::UserAndPassword, None) => return,
        // Some services take the key as the user, with no password.
        (Takes::UserAndPassword, Some(colon)) if words::is_credential(&word[..colon]) && colon + 2 >= word.len() => 0,
        (Takes::UserAndPassword, Some(colon)) => colon + 1,
        _ => 0,
    };
    if !word.starts_with(b"-") && !words::is_stand_in(&word[start..]) {
        scan.hide(range.start + start..range.end);
    }
}
