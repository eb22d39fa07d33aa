//! The four forms of a list of messages.

use serde_json::{Value, json};
use tracing::info_span;
use tracing_jido::testing::CapturedSpan;

use crate::{common, inputs, outputs};

fn asked(messages: &Value) -> CapturedSpan {
    common::only(&[], || _ = info_span!("jido.composer.llm", input_messages = %messages))
}

#[test]
fn plain_openai_and_gen_ai_forms_give_the_same_messages() {
    let plain = json!([
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "tide", "arguments": {"port": "Oban"}}]},
        {"role": "tool", "tool_call_id": "c1", "content": "3 m"},
    ]);
    let openai = json!([
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "content": null, "tool_calls": [
            {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": r#"{"port":"Oban"}"#}}]},
        {"role": "tool", "tool_call_id": "c1", "content": "3 m"},
    ]);
    let gen_ai = json!([
        {"role": "user", "parts": [{"type": "text", "content": "Tide?"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "tide", "arguments": {"port": "Oban"}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "3 m"}]},
    ]);
    for form in [plain, openai, gen_ai] {
        let span = asked(&form);
        let expected = [
            "0.content = Tide?",
            "0.role = user",
            "1.role = assistant",
            r#"1.tool_calls.0.function.arguments = {"port":"Oban"}"#,
            "1.tool_calls.0.function.name = tide",
            "1.tool_calls.0.id = c1",
            "2.content = 3 m",
            "2.role = tool",
            "2.tool_call_id = c1",
        ];
        assert_eq!(inputs(&span), expected, "{form}");
        assert_eq!(span.input(), Some("Tide?"));
    }
}

#[test]
fn anthropic_tool_results_become_tool_messages() {
    let span = asked(&json!([
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "tide", "input": {}}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": "3 m"}, {"type": "text", "text": "And Mull?"}]},
    ]));
    assert_eq!(span.text("llm.input_messages.0.message.tool_calls.0.tool_call.function.name"), Some("tide"));
    let expected = [
        "1.content = 3 m",
        "1.role = tool",
        "1.tool_call_id = c1",
        "2.contents.0.text = And Mull?",
        "2.contents.0.type = text",
        "2.role = user",
    ];
    assert!(inputs(&span).ends_with(&expected.map(String::from)), "{:#?}", inputs(&span));
    assert_eq!(span.input(), Some("And Mull?"));
}

#[test]
fn the_reply_is_the_output_and_tools_keep_their_schema() {
    let tool = json!({"name": "tide", "parameters": {"type": "object"}});
    let span = common::only(&[], || {
        let (reply, tools) = (json!({"content": "High."}), json!([tool]));
        info_span!("jido.composer.llm", conversation = r#"["Tide?"]"#, output_messages = %reply, tools = %tools);
    });
    assert_eq!(inputs(&span), ["0.content = Tide?", "0.role = user"]);
    assert_eq!(outputs(&span), ["0.content = High.", "0.role = assistant"]);
    assert_eq!(span.output(), Some("High."));
    assert_eq!(span.json("llm.tools.0.tool.json_schema"), Some(tool));
}

#[test]
fn unknown_roles_blocks_and_items_are_kept() {
    let span = asked(&json!([
        {"role": "critic", "content": [{"type": "hologram", "depth": 3}]},
        {"speaker": "Ann"},
        {"role": "tool", "content": {"type": "ferry", "seats": 2}},
    ]));
    let expected = [
        r#"0.contents.0.text = {"depth":3,"type":"hologram"}"#,
        "0.contents.0.type = hologram",
        "0.role = critic",
        r#"1.content = {"speaker":"Ann"}"#,
        "1.role = user",
        r#"2.content = {"seats":2,"type":"ferry"}"#,
        "2.role = tool",
    ];
    assert_eq!(inputs(&span), expected);
}

#[test]
fn histories_that_start_alike_each_arrive_as_recorded() {
    let mut random = fastrand::Rng::with_seed(5);
    let (mut said, mut texts) = (String::new(), Vec::new());
    for _ in 0..60 {
        // Mostly it grows; sometimes its end is rewritten, and the change can fall inside a character.
        said.truncate(said.floor_char_boundary(if random.u8(..4) == 0 {
            random.usize(..=said.len())
        } else {
            said.len()
        }));
        said.extend((0..random.usize(..2000)).map(|_| ['a', 'é', 'è', '日', '🦀'][random.usize(..5)]));
        texts.push(json!([{"role": "user", "content": said}]).to_string());
    }
    let capture = common::run(&[], || {
        let _agent = info_span!("jido.composer.agent").entered();
        texts.iter().for_each(|text| drop(info_span!("jido.composer.llm", input_messages = text)));
    });
    let spans = capture.spans();
    assert_eq!(spans.len(), 1 + texts.len());
    for (span, text) in spans[1..].iter().zip(&texts) {
        let recorded: Value = serde_json::from_str(text).unwrap();
        assert_eq!(span.text("llm.input_messages.0.message.content"), recorded[0]["content"].as_str());
    }
}
