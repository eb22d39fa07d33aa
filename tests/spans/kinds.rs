//! Names, fallbacks and attributes of each kind.

use serde_json::json;
use tracing::field::Empty;
use tracing::{info, info_span};
use tracing_jido::SpanExt;

use crate::common::{builder, logged, only, run};

#[test]
fn an_agent_has_its_name_query_result_and_model() {
    let span = only(&[], || {
        info_span!(
            "jido.composer.agent",
            name = "weather",
            query = "Rain?",
            result = "No.",
            model = "openai:gpt-4o",
            iterations = 4,
            tokens.prompt = 7,
            tokens.completion = 3
        );
    });
    assert_eq!(
        (span.kind(), &*span.name, span.input(), span.output()),
        ("AGENT", "weather", Some("Rain?"), Some("No."))
    );
    assert_eq!((span.text("agent.name"), span.text("llm.model_name")), (Some("weather"), Some("gpt-4o")));
    assert_eq!((span.int("agent.iterations"), span.int("agent.token_count.total")), (Some(4), Some(10)));
    assert_eq!(
        (span.text("input.mime_type"), span.attribute("llm.token_count.total"), span.attribute("metadata")),
        (Some("text/plain"), None, None)
    );
}

#[test]
fn names_fall_back_in_order() {
    let capture = run(&[], || {
        info_span!("jido.composer.agent", agent_module = "My.Agent", name = "");
        info_span!("jido.composer.agent");
        info_span!("jido.something.else", name = "other");
        info_span!("jido.composer.tool.suffix", tool_name = "a", node_name = "b", tool = "c", name = "d");
        info_span!("jido.composer.tool.suffix", node_name = "b", tool = "c", name = "d");
        info_span!("jido.composer.tool.suffix", tool = "c", name = "d");
        info_span!("jido.composer.tool.suffix", name = "d");
        info_span!("jido.composer.tool", name = "d");
        info_span!("jido.ai.tool.execute");
        info_span!("jido.ai.llm.request", model = "llama3:8b", iteration = 2);
        info_span!("jido.composer.llm");
        info_span!("jido.composer.iteration", iteration = "3");
        info_span!("jido.composer.chain");
        info_span!(target: "elsewhere", "jido.composer.agent", name = "a", otel.name = "renamed");
        info_span!("jidoka.line.agent");
    });
    let expected = "AGENT My.Agent\nAGENT agent\nAGENT other\nTOOL a\nTOOL b\nTOOL c\nTOOL suffix\nTOOL d\nTOOL tool\n\
                    LLM llama3:8b #2\nLLM llm_call\nCHAIN iteration 3\nCHAIN chain\nAGENT renamed\n";
    assert_eq!(capture.tree(), expected);
    assert_eq!(capture.span("llm_call").text("llm.model_name"), Some("unknown"));
    assert_eq!(capture.span("llama3:8b #2").text("llm.provider"), None);
}

#[test]
fn the_first_listed_field_wins_and_the_other_goes_to_metadata() {
    let span = only(&[], || {
        drop(info_span!("jido.composer.agent", input = "second", query = "first", output = "second", result = "first"))
    });
    assert_eq!((span.input(), span.output()), (Some("first"), Some("first")));
    assert_eq!(span.json("metadata"), Some(json!({"input": "second", "output": "second"})));
    assert_eq!(
        only(&[], || drop(info_span!("jido.composer.iteration", result = "second", output = "first"))).output(),
        Some("first")
    );
}

#[test]
fn a_model_call_has_messages_parameters_tokens_and_cost() {
    let history = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Rain in Oslo?"},
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "forecast", "arguments": {"city": "Oslo"}}]},
        {"role": "tool", "tool_call_id": "c1", "content": "rain"},
    ]);
    let span = only(&[], || {
        info_span!(
            "jido.composer.llm",
            model = "OpenAI:gpt-4o",
            conversation = %history,
            output_messages = r#"[{"role":"assistant","content":"Yes."}]"#,
            tools = r#"[{"name":"forecast"}]"#,
            temperature = 0.7_f32,
            max_tokens = "100",
            finish_reason = "stop",
            tokens = r#"{"prompt":100,"completion":10,"cache_read":80}"#,
            cost = 0.002,
        );
    });
    assert_eq!((&*span.name, span.input(), span.output()), ("gpt-4o", Some("Rain in Oslo?"), Some("Yes.")));
    for (key, value) in [
        ("llm.provider", "openai"),
        ("llm.finish_reason", "stop"),
        ("llm.input_messages.0.message.role", "system"),
        ("llm.input_messages.2.message.tool_calls.0.tool_call.id", "c1"),
        ("llm.input_messages.2.message.tool_calls.0.tool_call.function.name", "forecast"),
        ("llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments", r#"{"city":"Oslo"}"#),
        ("llm.input_messages.3.message.tool_call_id", "c1"),
        ("llm.output_messages.0.message.content", "Yes."),
        ("llm.tools.0.tool.json_schema", r#"{"name":"forecast"}"#),
        ("llm.invocation_parameters", r#"{"temperature":0.7,"max_tokens":100}"#),
    ] {
        assert_eq!(span.text(key), Some(value), "{key}");
    }
    assert_eq!(
        (span.int("llm.token_count.total"), span.int("llm.token_count.prompt_details.cache_read")),
        (Some(110), Some(80))
    );
    assert_eq!((span.attribute("llm.cost.total"), span.attribute("metadata")), (Some(&0.002.into()), None));
}

#[test]
fn a_tool_has_its_call_id_description_and_json() {
    let span = only(&[], || {
        info_span!(
            "jido.composer.tool",
            tool_name = "add",
            params = r#"{"a":1}"#,
            result = 3,
            call_id = "c1",
            description = "Adds"
        );
    });
    assert_eq!(
        [span.text("tool.name"), span.text("tool.id"), span.text("tool.description")],
        ["add", "c1", "Adds"].map(Some)
    );
    assert_eq!([span.input(), span.text("input.mime_type")], [r#"{"a":1}"#, "application/json"].map(Some));
    assert_eq!([span.output(), span.text("output.mime_type")], ["3", "text/plain"].map(Some));
}

#[test]
fn other_fields_are_never_bare_and_spelt_out_ones_pass_through() {
    let span = only(&[], || {
        info_span!(
            "jido.composer.tool",
            tool_name = "t",
            arguments = "{}",
            input = "bare",
            llm = 1,
            session = true,
            llm.token_count = 2,
            "llm.input_messages.².message.role" = "user",
            graph.node.id = "n1",
            tool.id = "spelt",
            call_id = "derived",
        );
    });
    assert_eq!(
        span.json("metadata"),
        Some(
            json!({"input": "bare", "llm": 1, "session": true, "llm.token_count": 2, "llm.input_messages.².message.role": "user"})
        )
    );
    assert_eq!((span.text("graph.node.id"), span.text("tool.id")), (Some("n1"), Some("spelt")));
    let keys: std::collections::BTreeSet<_> = span.attributes.iter().map(|attribute| attribute.key.as_str()).collect();
    assert_eq!(keys.len(), span.attributes.len());
    assert!(!keys.contains("input") && !keys.contains("llm"));
}

#[test]
fn fields_can_be_set_without_declaring_them() {
    let capture = run(&[], || {
        let agent = info_span!("jido.composer.agent", name = "a");
        let tool = info_span!(parent: &agent, "jido.composer.tool.t", result = Empty);
        tool.in_scope(|| info!(name: "jido.record", parent: &agent, result = "for the agent", extra = 5));
        tool.in_scope(|| info_span!("plain").in_scope(|| info!(name: "jido.record", call_id = "c1")));
        tool.record_value("arguments", &json!({"n": 1})).record_result(&Ok::<_, String>("text"));
    });
    assert_eq!(
        (capture.span("a").output(), capture.span("a").json("metadata")),
        (Some("for the agent"), Some(json!({"extra": 5})))
    );
    let tool = capture.span("t");
    assert_eq!([tool.input(), tool.output(), tool.text("tool.id")], [r#"{"n":1}"#, "text", "c1"].map(Some));
}

#[test]
fn a_typed_result_of_a_model_call_is_its_response() {
    let body = json!({"model": "m", "choices": [{"message": {"role": "assistant", "content": "Hi"}}], "usage": {"prompt_tokens": 2, "completion_tokens": 1}});
    let span = only(&[], || _ = info_span!("jido.composer.llm").record_result(&Ok::<_, String>(body)));
    assert_eq!(
        (span.text("llm.output_messages.0.message.content"), span.int("llm.token_count.total")),
        (Some("Hi"), Some(3))
    );
}

#[test]
fn a_misspelt_name_gets_one_hint() {
    let logs = logged(builder(&[("OTEL_TRACES_EXPORTER", "none")]), || {
        for _ in 0..3 {
            info_span!("jido.composer.tools");
            info_span!("jido.compser.llm");
            info_span!("jido.tool.add");
            info_span!("jido.my_app.planner");
        }
    });
    let hints = logs.with("did you mean");
    assert_eq!(hints.len(), 3, "{}", logs.text());
    assert!(hints[2].contains("`jido.composer.tool`"));
    assert!(hints[0].contains("`jido.composer.tool`") && hints[1].contains("`jido.composer.llm`"));
}

#[test]
#[should_panic(expected = "no span is named \"missing\"; 0 are still open, and these were exported:\nAGENT there")]
fn asking_a_capture_for_a_missing_span_fails_and_shows_the_tree() {
    run(&[], || drop(info_span!("jido.composer.agent", name = "there"))).span("missing");
}
