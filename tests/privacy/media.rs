//! The rules for media hold wherever the media is.

use serde_json::json;
use tracing::{info_span, warn};

use crate::common::{self, only};
use crate::{REDACTED, assert_absent, assert_present, hiding, sent};

const PNG: &str = "iVBORw0KGgo";

fn base64(start: &str, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    start.chars().chain(std::iter::repeat_with(|| char::from(alphabet[random.usize(..64)]))).take(length).collect()
}

/// The ways in which a tool returns a screenshot, with `DATA` for its base64.
fn forms() -> Vec<String> {
    let mcp = json!({"content": [{"type": "text", "text": "Look"}, {"type": "image", "mimeType": "image/png", "data": "DATA"}]});
    vec![
        "DATA".into(),
        "data:image/png;base64,DATA".into(),
        "Look: ![shot](data:image/png;base64,DATA) there".into(),
        "Look\nDATA\n".into(),
        json!({"shot": "DATA", "note": "Look"}).to_string(),
        json!({"output": "Look\nDATA"}).to_string(),
        json!({"result": mcp.to_string()}).to_string(),
        mcp.to_string(),
    ]
}

fn everywhere(text: &str) {
    let _agent = info_span!("jido.composer.agent", query = text, note = text).entered();
    warn!("{text}");
    info_span!("jido.composer.tool", arguments = text, result = text, error = text);
    let messages = json!([{"role": "tool", "content": text}]);
    info_span!("jido.composer.llm", request = %json!({"messages": messages}));
    info_span!("jido.composer.llm", input_messages = %messages);
}

#[test]
fn media_over_the_limit_goes_and_nothing_around_it() {
    for data in [base64(PNG, 40_000), base64("", 40_000) + "=="] {
        for form in forms() {
            let text = form.replace("DATA", &data);
            let span = only(&[], || _ = info_span!("jido.composer.tool", result = text));
            assert_eq!(span.output().unwrap(), form.replace("data:image/png;base64,", "").replace("DATA", REDACTED));
            assert_absent(&sent(common::builder(&[]), || everywhere(&text)), &data[200..240]);
        }
    }
}

#[test]
fn so_does_media_in_lines_or_with_escaped_slashes() {
    let data = base64(PNG, 40_000);
    let lines: Vec<_> = data.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
    for (text, left) in [
        (format!("$ base64 a.png\n{}\nDone", lines.join("\n")), format!("$ base64 a.png\n{REDACTED}\nDone")),
        (json!([lines.join("\r\n")]).to_string(), json!([REDACTED]).to_string()),
        (json!([data]).to_string().replace('/', r"\/"), json!([REDACTED]).to_string()),
    ] {
        assert_eq!(only(&[], || _ = info_span!("jido.composer.tool", result = text)).output(), Some(&*left));
    }
}

#[test]
fn small_media_signatures_and_long_words_stay() {
    let signed = json!({"type": "thinking", "signature": base64("", 40_000), "encrypted_content": base64("", 40_000)});
    let texts = [
        "x".repeat(50_000),
        "ACGT".repeat(20_000),
        "0123456789abcdef".repeat(4000),
        base64(PNG, 31_000),
        signed.to_string(),
    ];
    for text in texts {
        assert!(only(&[], || _ = info_span!("jido.composer.tool", result = text)).output() == Some(&text));
    }
}

#[test]
fn hidden_images_are_hidden_at_any_size() {
    let data = base64(PNG, 200);
    for form in forms() {
        let text = form.replace("DATA", &data);
        assert_present(&sent(common::builder(&[]), || everywhere(&text)), &[&data]);
        assert_absent(&sent(hiding("INPUT_IMAGES"), || everywhere(&text)), &data[20..60]);
    }
    let mcp = forms().pop().unwrap().replace("DATA", "canary");
    let bytes = sent(hiding("INPUT_IMAGES"), || everywhere(&mcp));
    assert_absent(&bytes, "canary");
    assert_present(&bytes, &["Look"]);
}

#[test]
fn json_stays_json_at_any_limit() {
    let random = &mut fastrand::Rng::with_seed(8);
    let bits = [
        "data:image/png",
        ";base64,",
        PNG,
        "/9j/",
        "\n",
        "\\",
        "\"",
        "/",
        "=",
        "é",
        " ",
        "Ab+",
        "image",
        "\u{1}",
        &"Q".repeat(64),
    ];
    for limit in ["0", "30", "150"] {
        let capture = common::run(&[("OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH", limit)], || {
            for _ in 0..500 {
                let mut text = || (0..random.u8(..12)).map(|_| random.choice(bits).unwrap()).collect::<String>();
                info_span!("jido.composer.tool", result = %json!({"data": text(), "in": json!([text()]).to_string()}));
            }
        });
        assert!(capture.spans().iter().all(|span| span.json("output.value").is_some()), "{limit}");
    }
}
