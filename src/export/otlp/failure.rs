//! Why a request was not taken, and how that is told without our keys.

use std::time::Duration;

use crate::config::Endpoint;
use crate::redact::Redactor;
use crate::util::text::{REDACTED, printable};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::export) enum Kind {
    /// The connection was refused.
    NoListener,
    /// The connection broke, or time ran out.
    Broken,
    /// Try again, after the time given if we are being throttled.
    Later(Option<Duration>),
    /// A wrong key or path, or a gateway that is being reloaded.
    Denied,
    /// Too large, or bad data.
    Refused,
    Final,
}

/// With our words for it, which go after the URL, and the receiver's.
pub(in crate::export) struct Failure(pub(super) Kind, pub(super) String, pub(super) String);

impl Failure {
    pub(super) fn told(&self, endpoint: &Endpoint, redactor: &Redactor) -> String {
        // A receiver may echo a key in part, or escaped, so any word that shares a stretch with one is hidden.
        let is_gap = |c: char| !c.is_alphanumeric();
        let login = endpoint.url.authority().and_then(|authority| Some(authority.as_str().rsplit_once('@')?.0));
        let query =
            endpoint.url.query().into_iter().flat_map(|all| all.split('&')).flat_map(|of| of.splitn(2, '=').last());
        let headers = endpoint.headers.values().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let keys: Vec<_> = headers.chain(login).chain(query).flat_map(|key| key.split(is_gap)).collect();
        let is_in = |word: &str, key: &str| match key.len() {
            ..4 => !key.is_empty() && word == key,
            len => key.as_bytes().windows(len.min(8)).any(|of| memchr::memmem::find(word.as_bytes(), of).is_some()),
        };
        let mut said = String::new();
        for piece in redactor.shown(self.2.trim(), 1000).split_inclusive(is_gap) {
            let (word, gap) = piece.split_at(piece.trim_end_matches(is_gap).len());
            said.extend([if keys.iter().any(|key| is_in(word, key)) { REDACTED } else { word }, gap]);
        }
        let (what, colon) = (redactor.shown(&self.1, 300), if said.is_empty() { "" } else { ": " });
        format!("{} {what}{colon}{}", endpoint.route(), printable(&said, 200))
    }
}
