//! `#[instrument]` works as it reads.

use std::time::Duration;

use tracing::field::Empty;
use tracing::{info, info_span, instrument};
use tracing_jido::testing::Capture;

use crate::common::{only, run};

#[instrument(name = "jido.composer.tool.forecast", ret, err)]
fn forecast(city: &str, days: u8) -> Result<String, String> {
    if days < 8 { Ok(format!("\"Rain\"\nin {city}")) } else { Err("too far ahead".into()) }
}

#[instrument(name = "jido.composer.tool.parse", ret)]
fn parse(name: Option<&str>) -> Result<&str, &'static str> {
    name.ok_or("no name")
}

#[instrument(ret, err)]
fn helper(fails: bool) -> Result<u8, &'static str> {
    if fails { Err("helper failed") } else { Ok(1) }
}

#[test]
fn arguments_are_the_input_and_the_return_value_is_the_output() {
    let span = only(&[], || _ = forecast("Oslo", 2));
    assert_eq!([span.input(), span.output()], [r#"{"city":"Oslo","days":2}"#, "\"Rain\"\nin Oslo"].map(Some));
    assert_eq!(span.attribute("metadata"), None);
}

#[test]
fn an_err_is_a_failure_with_or_without_err() {
    assert_eq!(only(&[("JIDO_LOG", "error")], || _ = forecast("Oslo", 9)).error(), Some("too far ahead"));
    assert_eq!(only(&[("JIDO_LOG", "error")], || _ = parse(None)).error(), Some("no name"));
    assert_eq!(only(&[("JIDO_REDACT_SENSITIVE", "1")], || _ = parse(None)).error(), Some("__REDACTED__"));
    let span = only(&[], || _ = parse(Some("Ada")));
    assert_eq!((&*span.name, span.output(), span.error()), ("parse", Some("Ada"), None));
}

#[test]
fn an_err_event_of_any_level_is_a_failure() {
    #[instrument(name = "jido.composer.tool.quiet", err(level = "info"))]
    fn quiet() -> Result<(), &'static str> {
        Err("quietly")
    }
    assert_eq!(only(&[], || _ = quiet()).error(), Some("quietly"));
}

#[test]
fn another_functions_result_is_not_the_agents() {
    let capture = run(&[("JIDO_LOG", "jido.composer.tool=off")], || {
        let agent = info_span!("jido.composer.agent", name = "recovers", result = Empty);
        agent.in_scope(|| _ = (helper(true), forecast("Oslo", 9)));
        agent.record("result", "its own").in_scope(|| _ = (helper(false), forecast("Oslo", 1)));
        drop(agent);

        let _agent = info_span!("jido.composer.agent", name = "silent").entered();
        _ = (helper(false), forecast("Oslo", 9));
        info_span!("jido.composer.tool").in_scope(|| info!(name: "jido.record", result = "the tool's"));
    });
    assert_eq!(capture.tree(), "AGENT recovers ok\nAGENT silent\n");
    assert_eq!(capture.span("recovers").output(), Some("its own"));
    assert!(capture.span("silent").events.is_empty());
}

#[tokio::test]
async fn a_future_dropped_by_a_timeout_is_never_ok() {
    #[instrument(name = "jido.composer.tool.hangs", ret, err)]
    async fn hangs() -> Result<(), &'static str> {
        std::future::pending().await
    }
    #[instrument(name = "jido.composer.tool.declares", fields(result = Empty))]
    async fn declares() {
        std::future::pending().await
    }
    let capture = Capture::new();
    let _capturing = capture.enter();
    assert!(tokio::time::timeout(Duration::from_millis(1), hangs()).await.is_err());
    assert!(tokio::time::timeout(Duration::from_millis(1), declares()).await.is_err());
    assert_eq!(capture.tree(), "TOOL hangs\nTOOL declares unfinished\n");
}
