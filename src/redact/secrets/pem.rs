//! Private keys in PEM. The armour and the line breaks stay.

use super::bytes::{Bytes, is_base64};
use super::scan::Scan;
use super::words;

/// What the cue is, in `-----BEGIN RSA PRIVATE KEY-----`.
pub(super) const STEM: &str = "--BEGIN ";

/// Lines between the armour and the key.
const HEADERS: &[&str] = &["Proc-Type", "DEK-Info", "Version", "Comment"];

/// A shorter run of base64 is a word, unless the key ends after it.
const MIN_LINE_LEN: usize = 20;

pub(super) fn hide_key(scan: &mut Scan<'_>, at: usize) {
    let start = at + STEM.len();
    let end = scan.text.skip(start, |b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b' ');
    if scan.text[start..end].has("PRIVATE KEY") {
        hide_lines(scan, scan.text.up_to(end + 5).skip(end, |b| b == b'-'));
    }
}

/// For a key that has a string for each line, as in source code. The first is `decoded`, and ends at `end`.
pub(super) fn hide_lines_after_string(scan: &mut Scan<'_>, decoded: &[u8], end: usize) {
    let last_line = decoded.trim_ascii_end().rest(decoded.len().saturating_sub(48));
    if last_line.ends_with(b"PRIVATE KEY-----") && last_line.has(STEM) {
        hide_lines(scan, end);
    }
}

fn hide_lines(scan: &mut Scan<'_>, mut at: usize) {
    let text = scan.text;
    let mut is_inside = false;
    loop {
        let start = next_line(text, at);
        let header_end = text.up_to(start + 16).skip(start, |b| b.is_ascii_alphabetic() || b == b'-');
        if text.at(header_end) == b':' && text[start..header_end].is_one_of(HEADERS) && start >= scan.walked_until {
            at = text.skip(header_end, |b| !b"\n\\\"".contains(&b));
            scan.walked_until = at;
            continue;
        }
        at = text.skip(start, is_base64);
        let (line, after) = (&text[start..at], text.rest(next_line(text, at)));
        let is_last = (after.starts_with(b"-----END") || after.is_empty())
            && (is_inside || line.starts_with(b"MI") || !words::is_plain(line));
        // PGP's checksum follows its last line.
        let is_key = line.len() >= MIN_LINE_LEN || is_last || (is_inside && after.starts_with(b"="));
        if line.is_empty() || !is_key || words::is_keyword(line) || words::is_number(line) {
            return;
        }
        scan.hide(start..at);
        is_inside = true;
    }
}

/// Passes line breaks, and what source code, comments and numbered listings put between lines.
fn next_line(text: &[u8], mut at: usize) -> usize {
    loop {
        let gap_end = text.skip(text.skip_space(at), |b| b"\"',#>|:".contains(&b) || !b.is_ascii());
        let next = match text.skip(gap_end, |b| b.is_ascii_digit() || b"+\\".contains(&b)) {
            end if text.at(end).is_ascii_alphabetic() || b"/=".contains(&text.at(end)) || end > gap_end + 6 => gap_end,
            end => end,
        };
        if next == at {
            return at;
        }
        at = next;
    }
}
