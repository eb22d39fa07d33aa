//! Keys that are known by their format.

use super::bytes::{Bytes, is_alphanumeric, is_base64, is_base64_url, is_dotted, is_identifier};
use super::scan::Scan;
use super::words::{self, JUDGED_LEN};

/// Keys that start with one of `prefixes`, and go on with at least `min_len` bytes of an alphabet.
struct Format {
    prefixes: &'static [&'static str],
    alphabet: fn(u8) -> bool,
    min_len: usize,
}

const fn format(prefixes: &'static [&'static str], alphabet: fn(u8) -> bool, min_len: usize) -> Format {
    Format { prefixes, alphabet, min_len }
}

const FORMATS: &[Format] = &[
    // OpenAI, Anthropic, OpenRouter, DeepSeek and others; then Cerebras, NVIDIA, Voyage, Tavily, LangSmith, Pinecone
    format(&["sk-", "csk-", "nvapi-", "pa-", "tvly-", "lsv2_", "pcsk_"], is_base64_url, 20),
    // Groq, xAI, Perplexity, Hugging Face, Replicate, Fireworks
    format(&["gsk_", "xai-", "pplx-", "hf_", "r8_", "fw_"], is_alphanumeric, 24),
    // Together, Jina
    format(&["tgp_v1_", "jina_"], is_base64_url, 40),
    // AWS, Alibaba
    format(&["AKIA", "ASIA"], |b| b.is_ascii_uppercase() || b.is_ascii_digit(), 16),
    format(&["ABSK", "bedrock-api-key-"], is_base64, 60),
    format(&["LTAI"], is_alphanumeric, 20),
    // Google
    format(&["AIza", "GOCSPX-"], is_base64_url, 28),
    format(&["ya29.", "1//0"], is_dotted, 30),
    // DigitalOcean, Databricks, Vault, Doppler, Supabase, Tailscale, Heroku, Grafana, Sentry
    format(&["dop_v1_", "doo_v1_", "dor_v1_", "dapi", "sbp_"], |b| b.is_ascii_hexdigit(), 32),
    format(&["hvs.", "hvb.", "dp.pt.", "dp.st.", "sb_secret_", "tskey-", "HRKU-", "glsa_"], is_dotted, 24),
    format(&["glc_", "sntrys_", "sntryu_"], |b| is_base64(b) || b == b'_', 32),
    // GitHub, GitLab, Atlassian
    format(&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], is_identifier, 20),
    format(&["glpat-", "gldt-", "glrt-", "glptt-", "glcbt-"], is_dotted, 20),
    format(&["ATATT", "ATBB"], |b| is_base64_url(b) || b == b'=', 28),
    // npm, PyPI, RubyGems, Docker Hub, Postman, Linear, Notion
    format(&["npm_", "rubygems_", "lin_api_", "ntn_"], is_alphanumeric, 32),
    format(&["pypi-AgE", "dckr_pat_", "PMAK-"], is_base64_url, 24),
    // Slack, SendGrid, Brevo
    format(&["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxc-", "xoxe-", "xapp-", "xkeysib-"], is_base64_url, 16),
    format(&["SG."], is_dotted, 60),
    // Stripe, Shopify, Square
    format(&["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"], is_alphanumeric, 16),
    format(&["sk_", "shpat_", "shpca_", "shppa_", "shpss_"], is_alphanumeric, 32),
    format(&["sq0atp-", "sq0csp-"], is_base64_url, 22),
    // age
    format(&["AGE-SECRET-KEY-1"], is_alphanumeric, 58),
    format(&[JWT], is_dotted, 24),
    format(&[TELEGRAM], is_base64_url, 32),
];

/// `{"` in base64.
const JWT: &str = "eyJ";

/// It follows the bot's number.
const TELEGRAM: &str = ":AA";

pub(super) fn prefixes() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().flat_map(|format| format.prefixes).copied()
}

/// The formats that have a prefix at `at`, each with that prefix.
fn formats_at(text: &[u8], at: usize) -> impl Iterator<Item = (&'static Format, &'static str)> {
    let rest = text.rest(at);
    let is_there = |prefix: &&&str| prefix.as_bytes().at(0) == rest.at(0) && rest.starts_with(prefix.as_bytes());
    FORMATS.iter().filter_map(move |format| Some((format, *format.prefixes.iter().find(is_there)?)))
}

pub(super) fn is_cue(text: &[u8], at: usize) -> bool {
    let is_long = || text.up_to(at + 16).skip(at, |b| b > b' ' && b != b'"') == at + 16;
    let fills = |(format, prefix): (&Format, &str)| {
        let (start, end) = (at + prefix.len(), at + prefix.len() + format.min_len);
        text.up_to(end).skip(start, |b| (format.alphabet)(b) || b == b'\\') == end
    };
    starts_word(text, at) && is_long() && formats_at(text, at).any(fills)
}

/// Any prefix turns up in the middle of enough base64, such as a reasoning signature.
fn starts_word(text: &[u8], at: usize) -> bool {
    let follows_escape = |len: usize| at.checked_sub(len).is_some_and(|tail| text.escape_tail(tail) == len);
    match text[..at] {
        _ if text.at(at) == b':' => at - text.skip_back(at, 8, |b| b.is_ascii_digit()) == 8,
        // Percent-encoding, and a terminal's colours.
        [.., b'%', _, _] | [.., b'[' | b';', _, b'm'] | [.., b'[' | b';', _, _, b'm'] => true,
        _ => !is_base64_url(text.before(at)) || follows_escape(1) || follows_escape(5),
    }
}

pub(super) fn hide_key(scan: &mut Scan<'_>, at: usize) {
    let text = scan.text;
    for (format, prefix) in formats_at(text, at) {
        let start = at + prefix.len();
        let body = &text[start..text.up_to(start + JUDGED_LEN).skip(start, format.alphabet)];
        if body.len() >= format.min_len && if prefix == JWT { is_jwt(text, at) } else { is_generated(body) } {
            let end = text.skip_back(text.skip(start, format.alphabet), 3, |b| b == b'.');
            // In a table of AWS's, the secret follows its id.
            let next = text.up_to(end + 3).skip(end, |b| b",:\t |".contains(&b));
            if prefix.ends_with("IA") && text.up_to(next + 41).skip(next, is_base64) == next + 40 {
                scan.hide(next..next + 40);
            }
            return scan.hide(at + usize::from(prefix == TELEGRAM)..end);
        }
    }
}

/// Tells a key from a name such as `sk-learn-model-selection` or `hf_AutoModelForTokenClassification`.
fn is_generated(body: &[u8]) -> bool {
    let has = |such: fn(&u8) -> bool| body.iter().any(such);
    let is_long_run = |run: &[u8]| {
        let is_camel_case = || run.iter().any(u8::is_ascii_uppercase) && run.iter().any(u8::is_ascii_lowercase);
        run.len() >= 16 && (run.iter().any(u8::is_ascii_digit) || !is_camel_case())
    };
    words::is_credential(body)
        || body.split(|&b| !is_alphanumeric(b)).any(is_long_run)
        || (has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase))
}

/// A cursor is often JSON in base64 too, but has no second part.
fn is_jwt(text: &[u8], at: usize) -> bool {
    let dot = text.skip(at, is_base64_url);
    let is_part = |from: usize| text.up_to(from + 8).skip(from, is_dotted) == from + 8;
    dot >= at + 12 && text.at(dot) == b'.' && is_part(dot + 1)
}
