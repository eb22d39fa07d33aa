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
    "masterkey",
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

/// What else the `TOKEN` of a variable's name can be: a place in a list, or a piece of text.
const OTHER_TOKENS: &[&str] =
    &["PAGE", "PAGINATION", "NEXT", "CONTINUATION", "SYNC", "MAX", "PER", "START", "END", "STOP", "BOS", "EOS", "PAD"];

/// Whether `text` ends in the name of a secret.
#[inline]
pub(crate) fn is_secret_key(text: &[u8]) -> bool {
    // Nearly every key is ruled out by its last two letters.
    let [.., a, b] = text else { return false };
    if !matches!(&[a | 0x20, b | 0x20], b"ey" | b"on" | b"rd" | b"wd" | b"se" | b"et" | b"en") {
        return false;
    }
    let mut letters = [0; 20];
    let from_end = text.iter().rev().take(32).filter(|b| !matches!(b, b'_' | b'-' | b'.' | b' '));
    letters.iter_mut().rev().zip(from_end).for_each(|(letter, b)| *letter = b.to_ascii_lowercase());
    // The first letter rules out most endings without a comparison.
    let fits = |ending: &[u8]| letters[letters.len() - ending.len()] == ending[0] && letters.ends_with(ending);
    ENDINGS.iter().any(|ending| fits(ending.as_bytes()))
        || (letters.ends_with(b"idtoken") && !letters.ends_with(b"validtoken"))
        || is_token_variable(text)
}

/// As in `GITHUB_TOKEN`.
fn is_token_variable(name: &[u8]) -> bool {
    let owner = name.strip_suffix(b"_TOKEN").and_then(|owner| owner.rsplit(|b| !b.is_ascii_alphanumeric()).next());
    owner.is_some_and(|owner| !owner.is_empty() && !OTHER_TOKENS.iter().any(|other| other.as_bytes() == owner))
}
