//! Reading settings.

use tracing::level_filters::LevelFilter;
use tracing::{Level, debug_span, info_span};
use tracing_jido::testing::Capture;
use tracing_jido::{Error, Settings};

use crate::common::receiver::Receiver;
use crate::common::{builder, logged, run};

#[test]
fn a_bad_setting_names_the_variable_its_value_and_what_is_accepted() {
    for (name, value, accepted) in [
        ("JIDO_LOG", "verbose", "off, error, warn, info, debug and trace"),
        ("JIDO_LOG", "jido=", "jido=debug"),
        ("JIDO_LOG", "hyper=debug", "jido=debug"),
        ("RUST_LOG", "info,jido.composer=loud", "debug and trace"),
        ("JIDO_SLOW_MS", "tool=fast", "signal=10,directive=5"),
        ("JIDO_SLOW_MS", "tools=5", "signal=10,directive=5"),
        ("JIDO_SLOW_MS", "-1", "milliseconds"),
        ("JIDO_KEEP_RATIO", "1.5", "from 0 to 1"),
        ("JIDO_KEEP_RATIO", "NaN", "from 0 to 1"),
        ("JIDO_DEBUG_EVENTS", "some", "off, minimal, all"),
        ("JIDO_REDACT_SENSITIVE", "maybe", "true, false"),
        ("JIDO_TRACER_FAILURE_MODE", "lax", "warn, strict"),
        ("OPENINFERENCE_HIDE_INPUTS", "ture", "true, false"),
        ("OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH", "32k", "whole number"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "phoenix", "http://"),
    ] {
        let error = builder(&[(name, value)]).build().unwrap_err();
        let message = error.to_string();
        assert!(
            matches!(error, Error::Setting { .. }) && [name, value, accepted].iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
    assert!(
        builder(&[])
            .with_settings(Settings::new().keep_ratio(2.0))
            .build()
            .unwrap_err()
            .to_string()
            .contains("keep_ratio")
    );
    assert!(Capture::new().handle().update(Settings::new().level_for("composer", Level::INFO)).is_err());
    assert!(Settings::new().filter("loud").is_err());
}

fn names(capture: Capture) -> String {
    capture.run(|| {
        info_span!("jido.composer.agent");
        info_span!("jido.composer.llm");
        debug_span!("jido.composer.tool");
    });
    capture.spans().iter().map(|span| &*span.name).collect::<Vec<_>>().join(" ")
}

#[test]
fn levels_are_read_as_people_write_them_and_jido_log_wins() {
    for (rust_log, jido_log, expected) in [
        ("", "", "agent llm_call"),
        ("off,my_app[span{a=1}]=trace,jido_app=off,=bad=", "  ", "agent llm_call"),
        ("warn, jido = TRACE ,", "", "agent llm_call tool"),
        ("jido", "", "agent llm_call tool"),
        ("jido.composer.llm=trace", " Off ", ""),
        ("jido=trace", "jido.composer.llm=off", "agent tool"),
        ("", "jido.composer.llm=info,off", "llm_call"),
        ("\"jido=trace,hyper=off\"", "'jido.composer.llm=off'", "agent tool"),
        ("", "off,trace", "agent llm_call tool"),
    ] {
        let capture = Capture::with(builder(&[("RUST_LOG", rust_log), ("JIDO_LOG", jido_log)])).unwrap();
        assert_eq!(names(capture), expected, "{rust_log:?} {jido_log:?}");
    }
}

#[test]
fn code_beats_the_environment() {
    let setup = builder(&[("JIDO_LOG", "jido.composer.llm=off")]).with_level(Level::INFO);
    assert_eq!(names(Capture::with(setup).unwrap()), "agent llm_call");
}

#[test]
fn booleans_take_every_usual_spelling() {
    for (values, expected) in
        [(["true", " 1", "YES", "On ", "\"true\""], "__REDACTED__"), (["False", "0", "no", "", "''"], "q")]
    {
        for value in values {
            let capture =
                run(&[("JIDO_REDACT_SENSITIVE", value)], || drop(info_span!("jido.composer.agent", query = "q")));
            assert_eq!(capture.span("agent").input(), Some(expected), "{value:?}");
        }
    }
}

#[test]
fn the_sampler_and_the_kill_switch_are_honoured() {
    let ratio = [("OTEL_TRACES_SAMPLER", "ParentBased_TraceIdRatio"), ("OTEL_TRACES_SAMPLER_ARG", "0")];
    for vars in
        [&[("OTEL_TRACES_SAMPLER", "always_off")][..], &ratio, &[("OTEL_SDK_DISABLED", "true"), ("JIDO_LOG", "trace")]]
    {
        assert_eq!(names(Capture::with(builder(vars)).unwrap()), "", "{vars:?}");
    }
}

#[test]
fn the_project_defaults_to_the_service_name() {
    for (project, name, expected) in [("", "", "shop"), ("", "'evals'", "evals"), ("\"first\"", "evals", "first")] {
        let receiver = Receiver::start();
        let url = receiver.url();
        let vars = [
            ("ARIZE_PHOENIX_OTLP_ENDPOINT", &*url),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop, team=a%20b"),
            ("PHOENIX_PROJECT", project),
            ("PHOENIX_PROJECT_NAME", name),
        ];
        logged(builder(&vars), || drop(info_span!("jido.composer.agent")));
        let resource = receiver.requests()[0].decoded().resource_spans.remove(0).resource.unwrap();
        let value =
            |key| format!("{:?}", resource.attributes.iter().find(|attribute| attribute.key == key).unwrap().value);
        assert!(
            value("openinference.project.name").contains(&format!("({expected:?})")) && value("team").contains("a b")
        );
    }
}

#[test]
fn an_instance_keeps_the_changes_that_later_ones_do_not_replace() {
    let capture = crate::common::run(&[], || ());
    let change = |settings| capture.handle().update_instance("a", settings).unwrap();
    change(Settings::new().level_for("jido.composer.llm", LevelFilter::OFF).hide(tracing_jido::Hide::Inputs, true));
    for on in [true, false].repeat(100) {
        change(
            Settings::new().level_for("jido.composer.tool", LevelFilter::INFO).hide(tracing_jido::Hide::Outputs, on),
        );
    }
    capture.run(|| {
        info_span!("jido.composer.llm", jido_instance = "a");
        info_span!("jido.composer.tool.t", jido_instance = "a", arguments = "in", result = "out");
    });
    let tool = capture.span("t");
    assert_eq!((capture.spans().len(), tool.input(), tool.output()), (1, Some("__REDACTED__"), Some("out")));
}

#[test]
fn a_name_that_the_layer_never_reads_is_an_error_that_suggests_the_nearest() {
    for (given, meant) in [
        ("PHOENIX_APIKEY", "PHOENIX_API_KEY"),
        ("jido_log", "JIDO_LOG"),
        ("JIDO_LOG ", "JIDO_LOG"),
        ("OPENINFERENCE_HIDE_INPUT", "OPENINFERENCE_HIDE_INPUTS"),
        ("OTEL_EXPORTER_OTLP_TRACE_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"),
    ] {
        let error = builder(&[(given, "canary")]).build().unwrap_err();
        assert!(matches!(&error, Error::Setting { name, .. } if name == given), "{error}");
        assert!(
            error.to_string().ends_with(&format!("mean {meant}?")) && !error.to_string().contains("canary"),
            "{error}"
        );
    }
}

#[test]
fn a_misspelt_privacy_variable_is_warned_of() {
    const IS_CHILD: &str = "MISSPELT_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        let logs = crate::common::logged(tracing_jido::builder(), || _ = tracing::info_span!("jido.composer.agent"));
        return print!("{}", logs.text());
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs([(IS_CHILD, "1"), ("OPENINFERENCE_HIDE_INPUT", "true"), ("JIDO_REDACT", "true")])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    for meant in ["OPENINFERENCE_HIDE_INPUTS?", "JIDO_REDACT_SENSITIVE?"] {
        assert!(said.contains(meant), "{said}");
    }
}
