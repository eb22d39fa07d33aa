//! The rules that need a field's name or the environment.

use std::borrow::Cow;

use serde_json::json;

use super::Secrets;
use crate::schema::is_secret_key;
use crate::util::text::REDACTED;

fn credential() -> String {
    "x7Qp2Lm9".repeat(3)
}

fn knowing(name: &str, value: &str) -> Secrets {
    Secrets::new([(name, value)].into_iter())
}

#[test]
fn only_sure_names_are_secret_keys() {
    for name in ["password", "X-Api-Key", "clientSecret", "id_token", "googleIdToken", "GITHUB_TOKEN"] {
        assert!(is_secret_key(name.as_bytes()), "{name}");
    }
    for name in ["", "token", "key", "max_tokens", "page_token", "next_token", "NEXT_PAGE_TOKEN", "invalid_token"] {
        assert!(!is_secret_key(name.as_bytes()), "{name}");
    }
}

#[test]
fn a_field_with_a_weak_name_needs_a_credential() {
    let (secrets, credential) = (Secrets::default(), credential());
    for name in ["token", "key", "auth", "github_token", "password"] {
        assert_eq!(secrets.scrub_field(name, &credential), REDACTED, "{name}");
    }
    assert_eq!(secrets.scrub_field("token", &format!("{:?}", Some(&credential))), format!("{:?}", Some(REDACTED)));
    assert_eq!(secrets.scrub_field("cookie", "a=b; sid=c"), format!("a=b; sid={REDACTED}"));
    assert_eq!(secrets.scrub_field("key", "?password=abc"), format!("?password={REDACTED}"));
    for (name, value) in [("token", "the"), ("key", "user:42"), ("page_token", &credential), ("password", REDACTED)] {
        assert!(matches!(secrets.scrub_field(name, value), Cow::Borrowed(_)), "{name}");
    }
}

#[test]
fn a_known_value_is_found_however_it_is_written() {
    let values = [
        "correct horse battery",
        "a/b\"c\\d\ne'f<g&h-ijk",
        "пароль-пароль-пароль",
        "🌊ééééééééééééééééé",
        "0123456789012345",
    ];
    for value in values {
        let secrets = knowing("DB_PASSWORD", value);
        let wrap = |text: &str| json!({"a": text}).to_string();
        let (text, left) = (format!("x{value}{value}y"), format!("x{REDACTED}{REDACTED}y"));
        assert_eq!(secrets.scrub(&text), left);
        assert_eq!(secrets.scrub(&wrap(&wrap(&text))), wrap(&wrap(&left)));
        let escaped: String = value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        assert_eq!(secrets.scrub(&format!("[\"{escaped}\"]")), json!([REDACTED]).to_string());
    }
}

#[test]
fn a_known_value_that_is_json_leaves_json() {
    for value in ["1234567890123456", r#"{"user":"ann","pin":1234}"#] {
        let (secrets, text, left) =
            (knowing("A_SECRET", value), format!("[{value},1]"), json!([REDACTED, 1]).to_string());
        assert_eq!(secrets.scrub(&text), left);
        assert_eq!(secrets.scrub(&json!([text]).to_string()), json!([left]).to_string());
    }
}

#[test]
fn paths_short_values_and_other_variables_are_not_known() {
    let credential = credential();
    for (name, value) in [
        ("PWD", "/home/ann/projects/shop"),
        ("FOO_TOKEN_FILE", &credential),
        ("PRIVATE_KEY", "/run/secrets/private_key"),
        ("DB_PASSWORD", "secrets/db_password.txt"),
        ("DB_PASSWORD", "fifteen letters"),
        ("SORT_KEY", "created_at_descending"),
    ] {
        assert!(matches!(knowing(name, value).scrub(value), Cow::Borrowed(_)), "{name}");
    }
}

#[test]
fn a_string_nested_too_deep_is_hidden_whole() {
    let wrap = |text: String, _| format!("\"{}\"", text.replace('\\', "\\u005c").replace('"', "\\u0022"));
    let text = (0..40).fold("password=changeme".to_owned(), wrap);
    assert!(!Secrets::default().scrub(&text).contains("changeme"));
}
