//! What holds for any text, tried on random ones.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::secrets_forms::{COMMANDS_AND_HTTP, DATA_AND_ERRORS, HARMLESS, SETTINGS, SHAPES, fill, outputs};

const FORMS: &[&[&str]] = &[SETTINGS, COMMANDS_AND_HTTP, DATA_AND_ERRORS, SHAPES, HARMLESS];

fn any_form(rng: &mut Rng) -> (String, String) {
    let forms = rng.choice(FORMS).unwrap();
    fill(rng.choice(*forms).unwrap(), rng)
}

/// A JSON document with forms for strings, and what should be left of it.
fn planted(rng: &mut Rng, depth: u8) -> (Value, Value) {
    if depth == 0 {
        let (text, left) = any_form(rng);
        return (text.into(), left.into());
    }
    let ((a, a_left), (b, b_left)) = (planted(rng, depth - 1), planted(rng, depth - 1));
    let join = rng.choice::<[fn(Value, Value) -> Value; 4]>([
        |a, b| json!([a, 1.5, b]),
        |a, b| json!({"role": "tool", "content": a, "more": b}),
        |a, b| json!([a, b]).to_string().into(),
        |a, b| format!("{:#}", json!({"a": a, "b": b})).into(),
    ]);
    (join.unwrap()(a, b), join.unwrap()(a_left, b_left))
}

#[test]
fn only_planted_secrets_change() {
    let rng = &mut Rng::with_seed(1);
    let documents = (0..200).map(|round| planted(rng, round % 4));
    let (texts, expected): (Vec<_>, Vec<_>) =
        documents.map(|(a, b)| (json!([a]).to_string(), json!([b]).to_string())).unzip();
    for (found, expected) in outputs(&texts).iter().zip(&expected) {
        assert_eq!(found, expected);
    }
}

/// Pieces of forms, joined by punctuation.
fn jumble(rng: &mut Rng) -> String {
    let mut text = String::new();
    for _ in 0..rng.u8(1..4) {
        let form: Vec<char> = any_form(rng).0.chars().collect();
        let start = rng.usize(..form.len());
        text.extend(form[start..].iter().take(rng.usize(..60)));
        text.extend(rng.choice(['"', '\'', '\\', ':', '=', ',', '[', '{', ' ', '\n', 'é', '🌊']));
    }
    text
}

/// As a JSON string, with the escapes that other encoders choose.
fn encode(text: &str, rng: &mut Rng) -> String {
    let one_in = rng.choice([3, 30, u32::MAX]).unwrap();
    let escape = |c: char| match c {
        _ if rng.u32(..one_in) == 0 => {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        '/' if rng.bool() => "\\/".to_owned(),
        _ => json!(c).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_owned(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[test]
fn a_string_loses_the_same_inside_json_as_alone() {
    let rng = &mut Rng::with_seed(2);
    // The word in front keeps a text from being taken for a string literal.
    let texts: Vec<_> = (0..1500).map(|_| format!("Got {}", jumble(rng))).collect();
    let bodies: Vec<_> = texts.iter().map(|text| format!("[{}]", encode(text, rng))).collect();
    for ((alone, inside), body) in outputs(&texts).iter().zip(outputs(&bodies)).zip(&bodies) {
        assert_eq!(serde_json::from_str::<Value>(&inside).ok(), Some(json!([alone])), "{body}");
    }
}

#[test]
fn json_stays_json_inside_json() {
    let rng = &mut Rng::with_seed(3);
    let mut document = || {
        let name = rng.choice(["password", "token", "cookie", "--secret"]).unwrap();
        json!({name: [jumble(rng), 7, {jumble(rng): -1.5}], jumble(rng) + name: 1, "name": name, "value": 2})
    };
    let bodies: Vec<_> = (0..500).map(|_| json!([document().to_string()]).to_string()).collect();
    for output in outputs(&bodies) {
        let [inner]: [String; 1] = serde_json::from_str(&output).unwrap();
        assert!(serde_json::from_str::<Value>(&inner).is_ok(), "{inner}");
    }
}
