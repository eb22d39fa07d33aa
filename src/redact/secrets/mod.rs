//! Finds secrets by name, by shape and by identity, and replaces them in place.
//!
//! One fast pass looks for [`cues`], and most texts have none. A cue inside a double-quoted string has that string
//! decoded and searched as a text of its own, so the rules see the same text however often it was wrapped in JSON, and
//! cannot reach past its quotes. Any other cue goes to its rule. Rules only mark ranges: nothing is serialised again.
//!
//! | By | Rules |
//! |---|---|
//! | Name | [`names`] finds one, [`syntax`] its value, and [`values`], [`unquoted`] or [`structures`] the secret in that |
//! | Shape | [`shapes`], [`pem`], [`urls`], [`commands`] |
//! | Identity | [`identity`] |

mod bytes;
mod commands;
mod cues;
mod identity;
mod names;
mod pem;
mod scan;
mod shapes;
mod strings;
mod structures;
mod syntax;
#[cfg(test)]
mod tests;
mod unquoted;
mod urls;
mod values;
mod words;

use std::borrow::Cow;

use crate::schema::is_secret_key;
use cues::Cue;
use identity::KnownValues;
use names::Name;
use scan::Scan;
use strings::Strings;

/// How deep strings inside strings are decoded, which keeps time linear. A deeper one with a cue is hidden whole.
const MAX_NESTING: u8 = 16;

/// Finds secrets by name, by shape and by identity.
#[derive(Default)]
pub(crate) struct Secrets {
    known: KnownValues,
}

impl Secrets {
    /// Also knows the values of those `variables` that have a secret's name.
    pub(crate) fn new<'v>(variables: impl Iterator<Item = (&'v str, &'v str)>) -> Secrets {
        Secrets { known: KnownValues::new(variables) }
    }

    /// `text` with each secret replaced. It is borrowed if there was none.
    #[inline]
    pub(crate) fn scrub<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut scan = Scan::new(text.as_bytes());
        self.search(&mut scan, 0);
        scan.replaced(text)
    }

    /// As [`scrub`](Self::scrub), for the value of a field called `name`.
    pub(crate) fn scrub_field<'t>(&self, name: &str, value: &'t str) -> Cow<'t, str> {
        let mut scan = Scan::new(value.as_bytes());
        if is_secret_key(name.as_bytes()) {
            scan.hide(0..value.len());
        } else {
            if let Some(name) = Name::of_field(name.as_bytes()) {
                values::hide_content(&mut scan, &name);
                // The value may be `Debug` output, such as `Some("…")`.
                values::hide_literal(&mut scan, &name, 0);
            }
            self.search(&mut scan, 0);
        }
        scan.replaced(value)
    }

    #[inline]
    fn search(&self, scan: &mut Scan<'_>, nesting: u8) {
        let cues = cues::find(scan.text, &self.known);
        if !cues.is_empty() {
            self.follow(cues, scan, nesting);
        }
    }

    fn follow(&self, mut cues: Vec<(usize, Cue)>, scan: &mut Scan<'_>, nesting: u8) {
        cues.sort_by_key(|(at, _)| *at);
        let text = scan.text;
        let mut strings = Strings::new(text);
        let mut searched_until = 0;
        for (at, cue) in cues {
            let string = strings.around(at);
            if let Cue::Known(index) = cue {
                self.known.hide(scan, index, at, string.is_some());
            }
            // A program that ends its string may have its arguments in the next ones.
            if matches!(cue, Cue::Command)
                && string.as_ref().is_some_and(|string| string.end == commands::program_end(text, at))
            {
                commands::hide_password(scan, at);
            }
            match string {
                _ if scan.has_just_hidden(at) => {}
                None => apply_rule(scan, at, cue),
                Some(string) if nesting == MAX_NESTING => scan.hide(string),
                Some(string) if at >= searched_until => {
                    searched_until = string.end;
                    let decoded = strings::decode(&text[string.clone()]);
                    scan.inside(string.clone(), &decoded, |inner| self.search(inner, nesting + 1));
                    // What a string ends in may say what the next one is.
                    if let Some(name) = Name::of_string(text, string.clone(), &decoded) {
                        syntax::hide_value_of(scan, &name);
                    }
                    pem::hide_lines_after_string(scan, &decoded, string.end);
                }
                Some(_) => {}
            }
        }
    }
}

fn apply_rule(scan: &mut Scan<'_>, at: usize, cue: Cue) {
    match cue {
        Cue::Name => {
            if let Some(name) = Name::ending_at(scan.text, at + 1) {
                syntax::hide_value_of(scan, &name);
            }
        }
        Cue::Key => shapes::hide_key(scan, at),
        Cue::Command => commands::hide_password(scan, at),
        Cue::Piped => commands::hide_piped(scan, at),
        Cue::Mask => commands::hide_masked(scan, at),
        Cue::Pem => pem::hide_key(scan, at),
        Cue::Url => urls::hide_credentials(scan, at),
        Cue::Oracle => urls::hide_oracle_password(scan, at),
        Cue::PasswordFile => urls::hide_pgpass_password(scan, at),
        Cue::Dsn => urls::hide_dsn_password(scan, at),
        Cue::Escape | Cue::Known(_) => {}
    }
}
