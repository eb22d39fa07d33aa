//! Whole requests and responses.

use serde_json::json;
use tracing::info_span;
use tracing_jido::SpanExt;

use crate::{call, common, completion, inputs, outputs, tokens, under};

#[test]
fn bodies_become_the_input_and_output_with_their_unknown_fields() {
    let request = json!({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi", "mood": 1}], "novel": [1]});
    let span = call(&request, completion("Hello"));
    assert_eq!(span.name, "gpt-4o-2024");
    assert_eq!((span.json("input.value"), span.json("output.value")), (Some(request), Some(completion("Hello"))));
    assert_eq!(span.text("output.mime_type"), Some("application/json"));
    assert_eq!(span.json("llm.invocation_parameters"), Some(json!({"model": "gpt-4o", "novel": [1]})));
}

#[test]
fn explicit_fields_win_over_bodies() {
    let request =
        json!({"model": "a", "temperature": 1, "seed": 4, "messages": ["body"], "tools": [{"n": 1}, {"n": 2}]});
    let span = common::only(&[], || {
        info_span!(
            "jido.composer.llm",
            request = %request, response = %completion("body"),
            model = "mine", provider = "azure", temperature = 0.5, finish_reason = "length", tokens.prompt = 100,
            input_messages = r#"["asked"]"#, output_messages = r#"["said"]"#, tools = r#"[{"n":3}]"#,
            input = "in", output = "out",
        );
    });
    assert_eq!((span.text("llm.model_name"), span.text("llm.provider")), (Some("mine"), Some("azure")));
    assert_eq!(span.json("llm.invocation_parameters"), Some(json!({"model": "a", "temperature": 0.5, "seed": 4})));
    assert_eq!(span.text("llm.finish_reason"), Some("length"));
    assert_eq!(tokens(&span), [Some(100), Some(2), Some(102)]);
    assert_eq!(inputs(&span), ["0.content = asked", "0.role = user"]);
    assert_eq!(outputs(&span), ["0.content = said", "0.role = assistant"]);
    assert_eq!(under(&span, "llm.tools."), [r#"0.tool.json_schema = {"n":3}"#]);
    assert_eq!((span.input(), span.output()), (Some("in"), Some("out")));
}

#[test]
fn a_recorded_result_is_the_response() {
    let span =
        common::only(&[], || _ = info_span!("jido.composer.llm").record_result(&Ok::<_, String>(completion("Hi"))));
    assert_eq!(outputs(&span), ["0.content = Hi", "0.role = assistant"]);
}

#[test]
fn cached_tokens_are_counted_once_in_the_prompt() {
    for (body, written) in [
        (
            json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 80}}}),
            None,
        ),
        (
            json!({"output": [], "usage": {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 80}}}),
            None,
        ),
        (
            json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_cache_hit_tokens": 80}}),
            None,
        ),
        (
            json!({"content": [], "usage": {"input_tokens": 5, "output_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 15}}),
            Some(15),
        ),
    ] {
        let span = call("{}", &body);
        assert_eq!(tokens(&span), [Some(100), Some(10), Some(110)], "{body}");
        assert_eq!(span.int("llm.token_count.prompt_details.cache_read"), Some(80));
        assert_eq!(span.int("llm.token_count.prompt_details.cache_write"), written);
    }
}

#[test]
fn tokens_are_found_where_compatible_servers_put_them() {
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 3});
    for body in [
        json!({"choices": [], "x_groq": {"usage": usage}}),
        json!({"choices": [{"message": {"content": "Hi"}, "usage": usage}]}),
        json!({"message": {"role": "assistant", "content": "Hi"}, "prompt_eval_count": 7, "eval_count": 3}),
    ] {
        assert_eq!(tokens(&call("{}", &body)), [Some(7), Some(3), Some(10)], "{body}");
    }
}

#[test]
fn an_error_body_fails_the_span_with_its_type_and_message() {
    for (body, class) in [
        (json!({"error": {"message": "No.", "type": "rate_limit", "code": null}}), "rate_limit"),
        (json!({"type": "error", "error": {"type": "overloaded_error", "message": "No."}}), "overloaded_error"),
        (
            json!({"object": "response", "status": "failed", "error": {"code": "server_error", "message": "No."}}),
            "server_error",
        ),
        (json!({"error": {"code": 400, "message": "No."}}), "400"),
        (json!([{"error": {"code": 429, "message": "No."}}]), "429"),
        (json!({"object": "error", "type": "BadRequestError", "message": "No."}), "BadRequestError"),
        (json!({"choices": [{"error": {"code": 502, "message": "No."}}]}), "502"),
        (json!({"error": "No."}), "error"),
        (json!({"detail": "No."}), "error"),
    ] {
        let span = call(json!({"messages": ["Hi"], "model": "gpt-4o"}), &body);
        assert_eq!((&*span.name, span.error()), ("gpt-4o", Some("No.")), "{body}");
        assert_eq!(span.events[0].attributes[0].value.as_str(), class);
        assert_eq!(span.json("output.value"), Some(body));
    }
}

#[test]
fn a_null_error_is_none() {
    assert_eq!(call("{}", json!({"object": "response", "status": "completed", "error": null})).error(), None);
}

#[test]
fn a_text_completion_has_prompts_and_choices() {
    let span = call(json!({"prompt": ["a", "b"]}), json!({"choices": [{"text": "c"}]}));
    assert_eq!(under(&span, "llm.prompts."), ["0.prompt.text = a", "1.prompt.text = b"]);
    assert_eq!(under(&span, "llm.choices."), ["0.completion.text = c"]);
}

#[test]
fn tools_that_a_response_echoes_stand_for_those_requested() {
    let echo = json!({"name": "tide", "strict": true});
    let span = call(json!({"input": "Hi", "tools": [{"name": "tide"}]}), json!({"output": [], "tools": [echo]}));
    assert_eq!(span.json("llm.tools.0.tool.json_schema"), Some(echo));
}

#[test]
fn an_empty_system_prompt_is_no_message() {
    assert_eq!(inputs(&call(json!({"system": "", "messages": ["Hi"]}), "{}")), ["0.content = Hi", "0.role = user"]);
}

#[test]
fn tools_added_or_removed_in_the_conversation_count() {
    let change = |tag, name| json!({"type": tag, "tool": {"type": "tool_reference", "name": name}});
    let changes = json!([
        change("tool_removal", "a"),
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "c"}}},
        {"type": "compaction", "tool_changes": [change("tool_removal", "b"), change("tool_addition", "a")]},
    ]);
    let request = json!({"tools": [{"name": "a"}, {"name": "b"}], "messages": [{"role": "user", "content": changes}]});
    let expected = [r#"0.tool.json_schema = {"name":"c"}"#, r#"1.tool.json_schema = {"name":"a"}"#];
    assert_eq!(under(&call(request, json!({"content": []})), "llm.tools."), expected);
}
