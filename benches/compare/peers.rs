//! The same OpenInference attributes, written by hand from typed messages, so with no JSON to parse.

use std::borrow::Cow;

use crate::script::{ARGUMENTS, Call, MODEL, Message, RESULT, Script};

const JSON: &str = "application/json";
const TEXT: &str = "text/plain";

fn flatten(list: &str, messages: &[Message], mut set: impl FnMut(String, Cow<'static, str>)) {
    for (index, message) in messages.iter().enumerate() {
        set(format!("llm.{list}.{index}.message.role"), message.role.into());
        set(format!("llm.{list}.{index}.message.content"), message.content.clone().into());
    }
}

/// A call's input, output, their type, and the reply.
fn sides<'c>(interface: &str, call: &'c Call) -> (&'c str, &'c str, &'static str, Cow<'c, [Message]>) {
    let joined =
        || vec![Message { role: "assistant", content: call.chunks.iter().map(|(_, text)| text.as_str()).collect() }];
    match interface {
        "bodies" => (&call.request, &call.response, JSON, call.reply[..].into()),
        "streams" => (&call.request, &call.response, JSON, joined().into()),
        _ => (&call.messages[call.messages.len() - 1].content, &call.reply[0].content, TEXT, call.reply[..].into()),
    }
}

/// What we read from bodies besides messages.
fn from_bodies(mime_type: &str) -> &'static [(&'static str, &'static str)] {
    const FACTS: &[(&str, &str)] = &[
        ("llm.system", "openai"),
        ("llm.request.model_name", MODEL),
        ("llm.response.model_name", MODEL),
        ("llm.finish_reason", "stop"),
        ("llm.invocation_parameters", r#"{"model":"gpt-4o"}"#),
    ];
    if mime_type == JSON { FACTS } else { &[] }
}

pub(crate) fn stock(interface: &str, script: &Script) {
    use opentelemetry::trace::Status;
    use tracing::field::Empty;
    use tracing::info_span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    let agent = info_span!(
        "weather",
        openinference.span.kind = "AGENT",
        agent.name = "weather",
        input.value = script.query,
        input.mime_type = TEXT,
        output.value = Empty,
        output.mime_type = TEXT,
    )
    .entered();
    for (call, number) in script.calls.iter().zip(1..) {
        let _iteration =
            info_span!("iteration", otel.name = format!("iteration {number}"), openinference.span.kind = "CHAIN")
                .entered();
        let (input, output, mime_type, reply) = sides(interface, call);
        let llm = info_span!(
            "llm",
            otel.name = format!("{MODEL} #{number}"),
            openinference.span.kind = "LLM",
            llm.model_name = MODEL,
            input.value = input,
            input.mime_type = mime_type,
            output.value = Empty,
            output.mime_type = mime_type,
        )
        .entered();
        flatten("input_messages", &call.messages, |key, value| llm.set_attribute(key, value));
        flatten("output_messages", &reply, |key, value| llm.set_attribute(key, value));
        from_bodies(mime_type).iter().for_each(|(key, value)| llm.set_attribute(*key, *value));
        for (key, count) in
            [("llm.token_count.prompt", 100), ("llm.token_count.completion", 20), ("llm.token_count.total", 120)]
        {
            llm.set_attribute(key, count);
        }
        llm.record("output.value", output).set_status(Status::Ok);
        drop(llm);
        for _ in 0..2 {
            let tool = info_span!(
                "forecast",
                openinference.span.kind = "TOOL",
                tool.name = "forecast",
                input.value = ARGUMENTS,
                input.mime_type = JSON,
                output.value = Empty,
                output.mime_type = JSON,
            );
            tool.entered().record("output.value", RESULT).set_status(Status::Ok);
        }
    }
    for (key, count) in [
        ("agent.iterations", 3),
        ("agent.token_count.prompt", 300),
        ("agent.token_count.completion", 60),
        ("agent.token_count.total", 360),
    ] {
        agent.set_attribute(key, count);
    }
    agent.record("output.value", script.answer()).set_status(Status::Ok);
}

pub(crate) fn fastrace(interface: &str, script: &Script) {
    use fastrace::prelude::{LocalSpan, Span, SpanContext};

    const KIND: &str = "openinference.span.kind";
    const OK: (&str, &str) = ("span.status_code", "ok");
    let agent = Span::root("weather", SpanContext::random())
        .with_properties(|| {
            [(KIND, "AGENT"), ("agent.name", "weather"), ("input.mime_type", TEXT), ("output.mime_type", TEXT)]
        })
        .with_property(|| ("input.value", script.query.clone()));
    let _current = agent.set_local_parent();
    for (call, number) in script.calls.iter().zip(1..) {
        let _iteration =
            LocalSpan::enter_with_local_parent(format!("iteration {number}")).with_property(|| (KIND, "CHAIN"));
        let (input, output, mime_type, reply) = sides(interface, call);
        let mut messages = Vec::with_capacity(2 * call.messages.len() + 2);
        flatten("input_messages", &call.messages, |key, value| messages.push((key, value)));
        flatten("output_messages", &reply, |key, value| messages.push((key, value)));
        let llm = LocalSpan::enter_with_local_parent(format!("{MODEL} #{number}"))
            .with_properties(|| {
                [
                    (KIND, "LLM"),
                    ("llm.model_name", MODEL),
                    ("input.mime_type", mime_type),
                    ("output.mime_type", mime_type),
                    OK,
                ]
            })
            .with_properties(|| [("input.value", input.to_owned()), ("output.value", output.to_owned())])
            .with_properties(|| {
                [("llm.token_count.prompt", 100), ("llm.token_count.completion", 20), ("llm.token_count.total", 120)]
                    .map(|(key, count)| (key, count.to_string()))
            })
            .with_properties(|| from_bodies(mime_type).iter().copied())
            .with_properties(|| messages);
        drop(llm);
        for _ in 0..2 {
            let _tool = LocalSpan::enter_with_local_parent("forecast")
                .with_properties(|| {
                    [
                        (KIND, "TOOL"),
                        ("tool.name", "forecast"),
                        ("input.mime_type", JSON),
                        ("output.mime_type", JSON),
                        OK,
                    ]
                })
                .with_properties(|| [("input.value", ARGUMENTS.to_owned()), ("output.value", RESULT.to_owned())]);
        }
    }
    let counts = [
        ("agent.iterations", 3),
        ("agent.token_count.prompt", 300),
        ("agent.token_count.completion", 60),
        ("agent.token_count.total", 360),
    ];
    agent.add_properties(|| counts.map(|(key, count)| (key, count.to_string())));
    agent.add_properties(|| [("output.value", script.answer().to_owned()), (OK.0, OK.1.to_owned())]);
}
