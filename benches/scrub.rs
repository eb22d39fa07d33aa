//! The speed of the secret scanner on ordinary, short and awkward text, by this thread's CPU time.
//!
//! `cargo bench --bench scrub`
#![allow(dead_code, unused_imports, reason = "the scanner is private, so its source is included with what it needs")]

#[path = "../src/schema/secret.rs"]
mod schema;
#[path = "../src/redact/secrets/mod.rs"]
mod secrets;
#[path = "../src/util/text.rs"]
pub(crate) mod text;
mod util {
    pub(crate) use crate::text;
}

use std::hint::black_box;

use cpu_time::ThreadTime;
use secrets::Secrets;
use serde_json::json;

const MEGABYTE: usize = 1 << 20;

const PROSE: &str = "The harbour office opens at seven, and the first ferry leaves a quarter of an hour later. Passengers \
    with bicycles should wait by the second gate, where a member of the crew will check their tickets. In winter the \
    crossing can take twice as long: the channel is narrow, and the pilot slows down whenever there is fog. The café on \
    the upper deck sells coffee, soup and sandwiches, but it takes no cash. If you miss the last boat, the inn across \
    the square usually has a room, and its owner will leave the key under the mat. Timetables for the coming year are \
    published in October (see https://example.com/ferries), and season tickets can be renewed by post or in person. \
    Children under five travel free, as do guide dogs. \"We have never lost a suitcase,\" the manager says.\n";

const AWKWARD: &[&str] = &[
    "password=",
    "password: x1y2z3 ",
    "password='",
    "?password=a1#",
    "\"password\":{",
    "\"token\":[",
    "key ",
    "Cookie: a=b; ",
    "\"",
    "\\",
    "\\u0041",
    ":",
    "://",
    "sk-",
    " sk-",
    "eyJ",
    "-----BEGIN PRIVATE KEY-----",
    "curl -u ",
];

fn main() {
    let variables =
        ["A", "B", "C", "D"].map(|name| (format!("{name}_API_KEY"), format!("{name}7x-Qp2Lm9Rt4Vb8Nc3Zk6")));
    let knowing = Secrets::new(variables.iter().map(|(name, value)| (&**name, &**value)));
    let plain = Secrets::default();

    println!("{:<44}{:>12}{:>20}", "", "", "four known values");
    let with_secret = chat_body().replacen("The harbour", "DB_PASSWORD=changeme", 1);
    for (name, text) in
        [("prose", prose(MEGABYTE)), ("chat body", chat_body()), ("chat body with a secret", with_secret)]
    {
        let [plain, knowing] = [&plain, &knowing].map(|secrets| text.len() as f64 / nanoseconds(secrets, &text));
        println!("{name:<44}{plain:>7.1} GB/s{knowing:>15.1} GB/s");
    }
    for text in ["get_weather", "claude-sonnet-4-20250514", &PROSE[..300]] {
        let [plain, knowing] = [&plain, &knowing].map(|secrets| nanoseconds(secrets, text));
        println!("{:<44}{plain:>7.0} ns  {knowing:>15.0} ns", format!("{} clean bytes", text.len()));
    }

    println!("\n{:<44}{:>12}{:>20}", "repeated", "1 MB", "4 MB");
    for piece in AWKWARD {
        let [one, four] = [1, 4].map(|size| nanoseconds(&plain, &piece.repeat(size * MEGABYTE / piece.len())) / 1e6);
        println!("{:<44}{one:>9.1} ms{four:>17.1} ms", format!("`{piece}`"));
    }
}

/// Words in random order, so that the processor cannot learn the text.
fn prose(len: usize) -> String {
    let (words, mut rng) = (PROSE.split(' ').collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
    let mut text = String::new();
    while text.len() < len {
        text.extend([words[rng.usize(..words.len())], " "]);
    }
    text
}

fn chat_body() -> String {
    let text = prose(MEGABYTE);
    let words: Vec<_> = text.split(' ').collect();
    let turns = words.chunks(150).enumerate().flat_map(|(turn, words)| {
        let (id, arguments) = (format!("call_{turn:024x}"), json!({"city": words[0], "days": 3}).to_string());
        let call = json!({"id": id, "type": "function", "function": {"name": "get_weather", "arguments": arguments}});
        [
            json!({"role": "user", "content": words.join(" ")}),
            json!({"role": "assistant", "content": null, "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": r#"{"celsius":4,"sky":"overcast"}"#}),
        ]
    });
    json!({"model": "gpt-4o", "max_tokens": 1024, "messages": turns.collect::<Vec<_>>()}).to_string()
}

/// For one call, in the best of five rounds.
fn nanoseconds(secrets: &Secrets, text: &str) -> f64 {
    let calls = (2 * MEGABYTE / text.len()).max(1);
    let round = |_| {
        let start = ThreadTime::now();
        (0..calls).for_each(|_| drop(black_box(secrets.scrub(black_box(text)))));
        start.elapsed().as_nanos() as f64 / calls as f64
    };
    (0..5).map(round).fold(f64::INFINITY, f64::min)
}
