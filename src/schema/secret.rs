//! The names under which secrets are kept.

/// Endings of secret keys, in lower case without separators. A bare `token` is not among them:
/// in model payloads it is a word of text.
const ENDINGS: &[&str] = &[
    "apikey",
    "secretkey",
    "privatekey",
    "accesskey",
    "accountkey",
    "signingkey",
    "encryptionkey",
    "subscriptionkey",
    "authorization",
    "password",
    "passwd",
    "passphrase",
    "secret",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "authorizationtoken",
    "privatetoken",
    "secrettoken",
    "bottoken",
    "apitoken",
    "bearertoken",
    "sessiontoken",
    "securitytoken",
];

/// Whether `text` ends in the name of a secret.
#[inline]
pub(crate) fn is_secret_key(text: &[u8]) -> bool {
    // Nearly every key is ruled out by its last two letters.
    let [.., a, b] = text else { return false };
    if !matches!(&[a | 0x20, b | 0x20], b"ey" | b"on" | b"rd" | b"wd" | b"se" | b"et" | b"en") {
        return false;
    }
    let letters =
        text.iter().rev().take(32).filter(|b| !matches!(b, b'_' | b'-' | b'.' | b' ')).map(u8::to_ascii_lowercase);
    ENDINGS.iter().any(|ending| letters.clone().take(ending.len()).eq(ending.bytes().rev()))
}
