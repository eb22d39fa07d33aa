//! Endpoints, headers and keys, as people write them.

use crate::common::receiver::{Reply, Request};
use crate::*;

const PHOENIX: &str = "PHOENIX_COLLECTOR_ENDPOINT";
const OTLP: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";

/// The request that these variables lead to. `PORT` stands for the receiver's, and `URL` for its base URL.
fn request(vars: &[(&str, &str)]) -> Request {
    let receiver = Receiver::start();
    let fill =
        |value: &str| value.replace("URL", &receiver.url()).replace("PORT", &receiver.address().port().to_string());
    let builder = vars.iter().fold(common::builder(&[]), |builder, (name, value)| builder.with_var(name, fill(value)));
    let app = App::new(builder.with_timeout(AMPLE));
    tool("ok");
    app.guard.shutdown().unwrap();
    assert_each_once(&receiver, 1);
    receiver.requests().remove(0)
}

#[test]
fn every_spelling_of_an_endpoint_reaches_the_traces_path() {
    for name in [PHOENIX, "ARIZE_PHOENIX_OTLP_ENDPOINT", OTLP] {
        for (url, path) in [
            ("URL", "/v1/traces"),
            ("URL/", "/v1/traces"),
            ("URL/v1/traces", "/v1/traces"),
            ("URL/v1/traces/", "/v1/traces"),
            ("  URL \n", "/v1/traces"),
            ("\"URL\"", "/v1/traces"),
            (" 'URL/ '\r", "/v1/traces"),
            ("HTTP://127.0.0.1:PORT", "/v1/traces"),
            ("127.0.0.1:PORT", "/v1/traces"),
            ("LOCALHOST:PORT/", "/v1/traces"),
            ("URL/s/Team/", "/s/Team/v1/traces"),
            ("URL?tenant=a", "/v1/traces?tenant=a"),
        ] {
            assert_eq!(request(&[(name, url)]).path, path, "{name}={url}");
        }
    }
}

#[test]
fn the_endpoint_for_traces_wins_and_is_used_as_it_is() {
    assert_eq!(request(&[(OTLP, "URL/all"), ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "URL/own")]).path, "/own");
}

#[test]
fn gzip_is_used_on_request() {
    for (value, encoding) in [(" GZIP ", Some("gzip")), ("'gzip'", Some("gzip")), ("none", None), ("", None)] {
        let request = request(&[(OTLP, "URL"), ("OTEL_EXPORTER_OTLP_COMPRESSION", value)]);
        assert_eq!(request.headers.get("content-encoding").map(String::as_str), encoding);
    }
}

#[test]
fn headers_are_decoded_and_cannot_mislabel_the_body() {
    let listed = "Authorization=Basic%20YQ==, x-team = a%2Cb,Content-Type=application/json,content-length=1";
    let headers = request(&[(OTLP, "URL"), (HEADERS, listed)]).headers;
    let sent = ["authorization", "x-team", "content-type"].map(|name| &*headers[name]);
    assert_eq!(sent, ["Basic YQ==", "a,b", "application/x-protobuf"]);
}

#[test]
fn a_phoenix_key_is_sent_as_one_bearer_token() {
    for key in ["k1", " k1\n", "Bearer k1", "bearer  k1", "\"k1\"", "'Bearer k1'"] {
        assert_eq!(request(&[(PHOENIX, "URL"), ("PHOENIX_API_KEY", key)]).headers["authorization"], "Bearer k1");
    }
}

#[test]
fn a_key_goes_only_to_the_endpoint_that_it_is_for() {
    let keys = [(HEADERS, "x-vendor=theirs"), ("PHOENIX_API_KEY", "ours"), (OTLP, "URL/vendor")];
    let to_vendor = request(&keys);
    assert!(to_vendor.headers.contains_key("x-vendor") && !to_vendor.headers.contains_key("authorization"));
    let to_phoenix = request(&[&keys[..], &[(PHOENIX, "URL")]].concat());
    assert_eq!(to_phoenix.path, "/v1/traces");
    assert!(!to_phoenix.headers.contains_key("x-vendor") && to_phoenix.headers.contains_key("authorization"));
}

#[test]
fn a_bad_value_is_an_error_that_names_its_variable_and_no_key() {
    let receiver = Receiver::start();
    let url = receiver.url();
    let urls = [
        "example.invalid:6006",
        "ftp://localhost",
        "http://",
        "http://localhost:99999",
        "http://localhost:x",
        "http://a b",
        "/v1/traces",
        "é",
        "localhost:canary@example.invalid",
        "htp://localhost?key=canary",
    ];
    let others = [
        (HEADERS, "canary"),
        (HEADERS, "a b=canary"),
        (HEADERS, "a=canary%0Ab"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "no/such/file"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "Cargo.toml"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "-----BEGIN canary"),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "without-its-key.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "-----BEGIN canary"),
    ];
    let check = |base: &str, name: &str, value: &str| {
        let error = common::builder(&[(base, &url), (name, value)]).build().map(drop).expect_err(value);
        assert!(matches!(&error, Error::Setting { name: named, .. } if named == name), "{error}");
        assert!(!error.to_string().contains("canary"), "{error}");
    };
    urls.iter().for_each(|value| [PHOENIX, OTLP].iter().for_each(|name| check(name, name, value)));
    others.iter().for_each(|(name, value)| check(OTLP, name, value));
    check(PHOENIX, "PHOENIX_API_KEY", "canary\nline");
}

#[test]
fn an_endpoint_that_the_console_displaces_gets_a_hint() {
    let receiver = Receiver::start();
    for (exporters, hints) in [("console", 1), ("console,otlp", 0), ("none", 0)] {
        let builder = common::builder(&[("OTEL_TRACES_EXPORTER", exporters), (PHOENIX, &receiver.url())]);
        assert_eq!(common::logged(builder, || ()).with("`console,otlp`").len(), hints, "{exporters}");
    }
}

#[test]
fn a_port_that_answers_in_http_2_is_said_to_be_for_grpc() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            // An empty SETTINGS frame.
            _ = std::io::Write::write_all(&mut client, &[0, 0, 0, 4, 0, 0, 0, 0, 0]);
            _ = std::io::copy(&mut client, &mut std::io::sink());
        }
    });
    let app = App::new(common::builder(&[(OTLP, &url)]).with_timeout(Duration::from_millis(100)));
    tool("ok");
    until(|| !app.warnings().is_empty());
    assert!(app.warnings()[0].contains("may be a gRPC port"), "{:?}", app.warnings());
}

#[test]
fn quotes_are_taken_off_a_whole_value_but_not_from_inside_it() {
    let headers = request(&[(OTLP, "URL"), (HEADERS, r#"'a=1,b="2"'"#)]).headers;
    assert_eq!([&*headers["a"], &*headers["b"]], ["1", "\"2\""]);
    for (key, sent) in [("\"", "\""), ("\"k1'", "\"k1'"), ("k\"1\"", "k\"1\"")] {
        let headers = request(&[(PHOENIX, "URL"), ("PHOENIX_API_KEY", key)]).headers;
        assert_eq!(headers["authorization"], format!("Bearer {sent}"));
    }
    assert_eq!(request(&[(PHOENIX, "\"\""), (OTLP, "URL/vendor")]).path, "/vendor/v1/traces");
}

#[test]
fn an_unusable_choice_or_number_is_one_warning_and_the_default() {
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s"),
        ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "-1"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_TRACES_EXPORTER", "zipkin,otlp"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_TRACES_SAMPLER_ARG", "1.5"),
        ("OTEL_SDK_DISABLED", "2"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
    ] {
        let receiver = Receiver::start();
        let vars = [(OTLP, &*receiver.url()), ("OTEL_TRACES_SAMPLER", "traceidratio"), (name, value)];
        let logs = common::logged(common::builder(&vars).with_timeout(AMPLE), || tool("ok"));
        let warnings = logs.with("WARN");
        assert!(warnings.len() == 1 && warnings[0].contains(&format!("{name} is")), "{name}: {warnings:?}");
        assert_each_once(&receiver, 1);
        assert!(!receiver.requests()[0].headers.contains_key("content-encoding"));
    }
}

#[test]
fn an_unusable_form_for_traces_gives_way_to_the_general_one() {
    let vars = [("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "zstd"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")];
    assert_eq!(request(&[vars[0], vars[1], (OTLP, "URL")]).headers["content-encoding"], "gzip");
}

#[test]
fn no_otel_variable_stops_a_program_whose_sdk_is_disabled() {
    let endings = ["ENDPOINT", "HEADERS", "PROTOCOL", "COMPRESSION", "TIMEOUT", "CERTIFICATE", "CLIENT_KEY"];
    let others = ["TRACES_EXPORTER", "TRACES_SAMPLER", "RESOURCE_ATTRIBUTES"].map(String::from);
    let names = endings.map(|ending| format!("EXPORTER_OTLP_{ending}")).into_iter().chain(others);
    let disabled = || common::builder(&[("OTEL_SDK_DISABLED", "TRUE")]);
    let spoilt = || names.clone().fold(disabled(), |builder, name| builder.with_var(&format!("OTEL_{name}"), "?"));
    assert!(spoilt().build().is_ok());
    assert!(spoilt().with_phoenix(Receiver::start().url()).build().is_ok());
    disabled().with_var("JIDO_REDACT_SENSITIVE", "?").build().unwrap_err();
}

#[test]
fn a_phoenix_that_refuses_us_is_said_not_to_have_had_the_otlp_headers() {
    for (status, name) in [(401, HEADERS), (403, "OTEL_EXPORTER_OTLP_TRACES_HEADERS")] {
        for headers in ["authorization=canary", ""] {
            let receiver = Receiver::with(move |_| Reply::Status(status));
            let app = App::new(to(&receiver).with_var(name, headers));
            tool("ok");
            let (.., cause) = undelivered(app.guard.shutdown());
            assert!(cause.contains("PHOENIX_API_KEY") && !cause.contains("canary"), "{cause}");
            let hints = [name, "PHOENIX_CLIENT_HEADERS)"].map(|part| cause.contains(part));
            assert_eq!(hints, [!headers.is_empty(); 2], "{cause}");
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_is_the_errors_source() {
    let vars = [(OTLP, &*Receiver::start().url()), ("OTEL_EXPORTER_OTLP_CERTIFICATE", "no/such/file")];
    let error = common::builder(&vars).build().unwrap_err().clone();
    let source: &std::io::Error = std::error::Error::source(&error).unwrap().downcast_ref().unwrap();
    assert!(source.kind() == std::io::ErrorKind::NotFound && error.to_string().ends_with(&source.to_string()));
}
