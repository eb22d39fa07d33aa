//! Credentials in a URL, other than in its query, and in other addresses of databases.

use std::ops::Range;

use super::bytes::{Bytes, is_base64_url};
use super::scan::Scan;
use super::words;

const SLASHES: &str = "://";

/// Hosts and paths after which the rest of the path is the secret.
const WEBHOOKS: &[(&str, &str)] =
    &[("hooks.slack.com", "/services/"), ("discord.com", "/api/webhooks/"), ("discordapp.com", "/api/webhooks/")];

/// Whether the URL whose `://` starts `rest` may hold a secret.
pub(super) fn is_cue(rest: &[u8]) -> bool {
    let address = address(rest, SLASHES.len());
    memchr::memchr(b'@', address).is_some() || WEBHOOKS.iter().any(|(host, _)| address.starts_with(host.as_bytes()))
}

/// The rest of the URL, up to any next one inside it.
fn address(text: &[u8], start: usize) -> &[u8] {
    let rest = text.rest(start);

    let is_end =
        |(at, &b): (usize, &u8)| b <= b' ' || b == b'"' || (b == b':' && rest[at..].starts_with(SLASHES.as_bytes()));
    &rest[..rest.iter().enumerate().position(is_end).unwrap_or(rest.len())]
}

pub(super) fn hide_credentials(scan: &mut Scan<'_>, at: usize) {
    let start = at + SLASHES.len();
    let address = address(scan.text, start);
    let secret = webhook_path(address).or_else(|| user_info(address));
    if let Some(secret) = secret.filter(|secret| !words::is_stand_in(&address[secret.clone()])) {
        scan.hide(start + secret.start..start + secret.end);
    }
}

fn webhook_path(address: &[u8]) -> Option<Range<usize>> {
    let rest = WEBHOOKS
        .iter()
        .find_map(|(host, path)| address.strip_prefix(host.as_bytes())?.strip_prefix(path.as_bytes()))?;
    let (start, len) = (address.len() - rest.len(), rest.skip(0, |b| is_base64_url(b) || b == b'/'));
    (len >= 24).then_some(start..start + len)
}

/// The password, or a token in the place of the user. People do not encode a password's `@`, `/` or `#`.
fn user_info(address: &[u8]) -> Option<Range<usize>> {
    let ends_host = |b: u8| b"/?#".contains(&b);
    let colon = address.skip(0, |b| b != b':' && b != b'[' && !ends_host(b));
    let user = address[..colon].split(|&b| b == b'@').next().unwrap_or_default();
    let is_token = words::is_credential(user);
    if address.at(colon) != b':' || address.rest(colon + 1).starts_with(b"@") {
        return (is_token && address.contains(&b'@')).then_some(0..user.len());
    }
    let port_end = address.skip(colon + 1, |b| b.is_ascii_digit());
    let has_port = port_end > colon + 1 && b"/?#,;'\\".contains(&address.at(port_end));
    let first_at = address.skip(colon, |b| b != b'@');
    let host_end = address.skip(first_at, |b| !ends_host(b) && !b",;'\\".contains(&b));
    let end = address[..host_end].iter().rposition(|&b| b == b'@')?;
    (end > colon && !has_port).then_some(colon + 1..end)
}

/// As in Oracle's `jdbc:oracle:thin:user/password@host`, whose `:thin:` is at `at`.
pub(super) fn hide_oracle_password(scan: &mut Scan<'_>, at: usize) {
    let near = scan.text.up_to(at + words::JUDGED_LEN);
    let slash = near.skip(at + ":thin:".len(), is_base64_url);
    let end = near.skip(slash, |b| b > b' ' && b != b'@' && b != b'"');
    if near.at(slash) == b'/' && near.at(end) == b'@' && !words::is_stand_in(&near[slash + 1..end]) {
        scan.hide(slash + 1..end);
    }
}

/// As in Go's `user:password@tcp(host)/db`, whose `@` is at `at`.
pub(super) fn hide_dsn_password(scan: &mut Scan<'_>, at: usize) {
    let text = scan.text;
    let start = text.skip_back(at, words::JUDGED_LEN, |b| b > b' ' && !b":\"'`".contains(&b));
    if text.before(start) == b':' && !text.rest(start).starts_with(b"//") && !words::is_stand_in(&text[start..at]) {
        scan.hide(start..at);
    }
}

pub(super) const POSTGRES_PORTS: [&str; 4] = [":5432:", ":5433:", ":6432:", ":*:"];

/// As in `host:5432:database:user:password`, a line of `.pgpass`, whose port is at `at`.
pub(super) fn hide_pgpass_password(scan: &mut Scan<'_>, at: usize) {
    let near = scan.text.up_to(at + 3 * words::JUDGED_LEN);
    let is_in_name = |b: u8| is_base64_url(b) || b"*.@".contains(&b);
    let after_name = |start: usize| {
        let end = near.skip(start, is_in_name);
        (end > start && near.at(end) == b':' && !near.at(start).is_ascii_digit()).then_some(end + 1)
    };
    // An ARN or an IPv6 address has more fields before it.
    let host = near.skip_back(at, words::JUDGED_LEN, is_in_name);
    let database = near.skip(at + 1, is_in_name) + 1;
    let password = after_name(database).and_then(after_name).filter(|_| host < at && near.before(host) != b':');
    if let Some(start) = password.filter(|start| !words::is_stand_in(words::head(near, *start))) {
        let is_whole_line = matches!(near.before(host), 0 | b'\n');
        scan.hide(start..if is_whole_line { near.skip(start, |b| b >= b' ') } else { words::end(near, start) });
    }
}
