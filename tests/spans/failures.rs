//! No failure looks fine, and no cut-off work uneventful.

use serde_json::json;
use tracing::field::{Empty, display};
use tracing::{info, info_span};
use tracing_jido::SpanExt;
use tracing_jido::testing::CapturedSpan;

use crate::common::{builder, logged, only, run};

const ONLY_FAILED: &[(&str, &str)] = &[("JIDO_LOG", "error")];

pub(crate) fn detail(span: &CapturedSpan, event: usize, key: &str) -> Option<String> {
    span.events[event].attributes.iter().find(|of| of.key.as_str() == key).map(|of| of.value.to_string())
}

#[test]
fn a_status_of_400_or_more_fails_a_call_whatever_its_body_is() {
    let page =
        "<html><head><title>Bad Gateway</title><style>p{top:0}</style></head>\n<body><h1>nginx</h1></body></html>";
    for (response, message) in [
        ("upstream connect error", "HTTP 502: upstream connect error"),
        (page, "HTTP 502: Bad Gateway nginx"),
        (r#"{"message":"Too busy"}"#, "HTTP 502: Too busy"),
        (r#"{"error":{"message":"Too busy"}}"#, "Too busy"),
        ("", "HTTP 502"),
    ] {
        for span in [
            only(ONLY_FAILED, || _ = info_span!("jido.composer.llm", status = 502, response)),
            only(ONLY_FAILED, || _ = info_span!("jido.composer.llm", status = "502 Bad Gateway", response)),
            only(ONLY_FAILED, || _ = info_span!("jido.composer.llm", http.response.status_code = 502_u16, response)),
        ] {
            assert_eq!((span.error(), detail(&span, 0, "exception.type")), (Some(message), Some("502".into())));
        }
    }
    assert_eq!(only(ONLY_FAILED, || _ = info_span!("jido.composer.tool", status = 429)).error(), Some("HTTP 429"));
}

#[test]
fn a_success_code_alone_is_no_outcome_of_a_model_call() {
    let capture = run(&[], || {
        info_span!("jido.composer.llm", model = "cut", status = Empty).record("status", display("200 OK"));
        info_span!("jido.composer.llm", model = "whole", status = 200, response = r#"{"choices":[]}"#);
        info_span!("jido.composer.tool", status = 200);
    });
    assert_eq!(capture.tree(), "LLM cut unfinished\nLLM whole ok\nTOOL tool ok\n");
}

#[test]
fn an_mcp_result_that_is_an_error_fails_its_tool_even_when_hidden() {
    let result = |is_error| json!({"content": [{"type": "text", "text": "No such file"}], "isError": is_error});
    for text in [result(true).to_string(), format!("{:#}", result(true))] {
        let tool = || _ = info_span!("jido.composer.tool", result = text);
        assert_eq!(only(ONLY_FAILED, tool).error(), Some("No such file"));
        let hidden = only(&[("JIDO_REDACT_SENSITIVE", "1")], tool);
        assert_eq!((hidden.error(), hidden.output()), (Some("__REDACTED__"), Some("__REDACTED__")));
    }
    for fine in [result(false), json!({"rows": [result(true)]}), json!({"text": result(true).to_string()})] {
        assert_eq!(only(&[], || _ = info_span!("jido.composer.tool").record_value("result", &fine)).error(), None);
    }
}

#[test]
fn a_finish_reason_of_error_and_groqs_own_error_fail_the_call() {
    let stopped = json!({"choices": [{"finish_reason": "error", "message": {"content": ""}}]});
    let groq = json!({"choices": [{"delta": {"content": "Hi"}}], "x_groq": {"error": "over capacity"}});
    let capture = run(ONLY_FAILED, || {
        info_span!("jido.composer.llm", response = %stopped);
        info_span!("jido.composer.llm", finish_reason = "ERROR");
        info_span!("jido.composer.llm").in_scope(|| info!(name: "jido.composer.llm.chunk", chunk = %stopped));
        info_span!("jido.composer.llm").in_scope(|| info!(name: "jido.composer.llm.chunk", chunk = %groq));
    });
    let errors: Vec<_> = capture.spans().iter().map(|span| span.error().unwrap().to_owned()).collect();
    assert!(errors[..3].iter().all(|error| error.contains("finish reason")), "{errors:?}");
    assert_eq!(errors[3], "over capacity");
}

#[test]
fn a_failures_log_line_has_the_message_and_the_type() {
    #[tracing::instrument(name = "jido.composer.tool.t", ret)]
    fn fails() -> Result<u8, &'static str> {
        Err("no disk")
    }
    let body = json!({"error": {"type": "rate_limit", "message": "Slow down"}});
    let exporter = opentelemetry_sdk::trace::InMemorySpanExporter::default();
    let logs = logged(builder(&[]).with_exporter(exporter), || _ = info_span!("jido.composer.llm", response = %body));
    assert!(logs.text().contains(r#"error="Slow down" error_type=rate_limit"#), "{}", logs.text());
    let logs = logged(builder(&[("OTEL_TRACES_EXPORTER", "none")]), || _ = fails());
    assert!(logs.text().contains(r#"error="no disk""#), "{}", logs.text());
}

#[test]
fn a_request_that_got_no_reply_is_unfinished() {
    let request = r#"{"model":"m","messages":[]}"#;
    let capture = run(&[], || {
        info_span!("jido.composer.llm", request);
        info_span!("jido.composer.llm").record_value("request", &json!({"model": "m"}));
        info_span!("jido.composer.llm", request, tokens.total = 3);
        info_span!("jido.composer.llm", request).in_scope(|| drop(info_span!("jido.composer.llm", output = "Hi")));
    });
    assert_eq!(capture.tree(), "LLM m unfinished\nLLM m unfinished\nLLM m\nLLM m\n└─ LLM llm_call ok\n");
    assert_eq!(only(&[("JIDO_LOG", "warn")], || _ = info_span!("jido.composer.llm", request)).name, "m");
}

#[test]
fn a_recorded_error_keeps_its_causes() {
    #[derive(Debug, thiserror::Error)]
    #[error("lookup failed")]
    struct Lookup(#[source] std::io::Error);

    fn recorded(error: impl std::fmt::Display + std::fmt::Debug) -> (String, Option<String>) {
        let span = only(&[], || _ = info_span!("jido.composer.tool").record_result(&Err::<(), _>(error)));
        (span.error().unwrap().to_owned(), detail(&span, 0, "exception.stacktrace"))
    }
    let lookup = || Lookup(std::io::Error::other("disk on fire"));
    let (message, causes) = recorded(lookup());
    assert!(message == "lookup failed" && causes.unwrap().contains("disk on fire"));
    assert_eq!(recorded(anyhow::Error::new(lookup()).context("no answer")).0, "no answer: lookup failed: disk on fire");
    assert_eq!(recorded("plain"), ("plain".into(), None));

    let hidden = only(&[("OPENINFERENCE_HIDE_INPUTS", "1")], || {
        _ = info_span!("jido.composer.tool").record_result(&Err::<(), _>(lookup()))
    });
    assert!(!format!("{hidden:?}").contains("disk"));
}

#[test]
fn directives_make_any_kind_interesting() {
    let work = |directive_count: u8| {
        info_span!("jido.composer.agent", directive_count, directive_types = "Emit,Emit", result = "r");
        info_span!("jido.composer.tool.t", directive_count, result = "r");
        info_span!("jido.composer.llm", directive_count, output = "r");
    };
    let at = |level| [("JIDO_LOG", level), ("JIDO_SLOW_MS", "1000000")];
    assert_eq!([0, 2].map(|count| run(&at("warn"), || work(count)).spans().len()), [0, 3]);
    let internal = |directive_count: u8| _ = tracing::debug_span!("jido.composer.tool", directive_count);
    assert_eq!([0, 2].map(|count| run(&at("debug"), || internal(count)).spans().len()), [0, 1]);
    assert_eq!(logged(builder(&at("debug")), || work(2)).with("[agent] directives=2 Emit=2").len(), 1);
}

#[test]
fn a_json_rpc_error_fails_a_tool() {
    let result = r#"{"id":1,"error":{"code":-32602,"message":"Unknown tool"},"jsonrpc":"2.0"}"#;
    assert_eq!(only(ONLY_FAILED, || _ = info_span!("jido.composer.tool", result)).error(), Some("Unknown tool"));
    let result = r#"{"found":{"jsonrpc":"2.0"},"error":{"message":"a row of the log"}}"#;
    assert_eq!(only(&[], || _ = info_span!("jido.composer.tool", result)).error(), None);
}

#[test]
fn an_err_event_has_anyhows_causes_and_debug_stays_on_one_line() {
    #[tracing::instrument(name = "jido.composer.tool.read", err)]
    fn read() -> anyhow::Result<()> {
        Err(anyhow::anyhow!("not a number").context("reading the port"))
    }
    assert_eq!(only(&[], || _ = read()).error(), Some("reading the port: not a number"));
    assert_eq!(only(&[], || _ = info_span!("jido.composer.tool", error = ?(1, 2))).error(), Some("(1, 2)"));
}
