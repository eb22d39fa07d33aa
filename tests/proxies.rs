//! Which proxy a request goes through, and what is said when it refuses.
//!
//! A request for a host other than this machine only ever goes to a mock proxy, so no name is looked up.
#![cfg(feature = "http")]

mod common;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use common::receiver::{Receiver, Reply};
use tracing::info_span;
use tracing_jido::{Error, Guard};
use tracing_subscriber::prelude::*;

const PLAIN: &str = "http://traces.invalid:6006";
const SECURE: &str = "https://traces.invalid";
const AMPLE: Duration = Duration::from_secs(60);

fn one_span(url: &str, vars: &[(&str, &str)], timeout: Duration) -> Guard {
    let builder = common::builder(vars).with_phoenix(url).with_api_key("k1").with_timeout(timeout);
    let (jido, guard) = builder.build().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(jido), || info_span!("jido.composer.agent"));
    guard
}

/// The variable that names the proxy for `url`. Each is unusable, so `build` tells without sending anything.
fn chosen(url: &str, names: &[&str], no_proxy: (&str, &str)) -> Option<String> {
    let vars: Vec<_> = names.iter().map(|name| (*name, "ftp://127.0.0.1")).chain([no_proxy]).collect();
    match common::builder(&vars).with_phoenix(url).build() {
        Ok(_) => None,
        Err(Error::Setting { name, .. }) => Some(name),
        Err(other) => panic!("{other}"),
    }
}

fn mock(serve: impl Fn(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().flatten().for_each(serve));
    address
}

#[test]
fn the_variable_for_the_scheme_is_used_and_then_all_proxy() {
    for (url, names, expected) in [
        (PLAIN, &["HTTPS_PROXY", "https_proxy"][..], None),
        (SECURE, &["HTTP_PROXY", "http_proxy"], None),
        (PLAIN, &["HTTP_PROXY", "HTTPS_PROXY", "all_proxy"], Some("HTTP_PROXY")),
        (PLAIN, &["HTTP_PROXY", "http_proxy"], Some("http_proxy")),
        (SECURE, &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], Some("HTTPS_PROXY")),
        ("HTTPS://traces.invalid", &["https_proxy"], Some("https_proxy")),
        (PLAIN, &["HTTPS_PROXY", "ALL_PROXY"], Some("ALL_PROXY")),
        (SECURE, &["all_proxy"], Some("all_proxy")),
    ] {
        assert_eq!(chosen(url, names, ("NO_PROXY", "")).as_deref(), expected, "{url} {names:?}");
    }
}

#[test]
fn no_proxy_takes_domains_wildcards_ports_and_ranges() {
    let (v4, v6) = ("http://192.0.2.7:6006", "http://[2001:db8::7]:6006");
    let direct = [
        (PLAIN, &["*", "traces.invalid", "TRACES.Invalid", "invalid", ".invalid", "*.invalid", ".traces.invalid"][..]),
        (PLAIN, &["traces.invalid:6006", "a.test, invalid ,", "a.test invalid", "\"a.test,invalid\"", "é,invalid"]),
        (SECURE, &["traces.invalid:443"]),
        (v4, &["*", "192.0.2.7", "192.0.2.0/24", "192.0.2.1/24", "192.0.2.7:6006", "192.0.*"]),
        (v6, &["*", "2001:db8::/32", "2001:DB8:0::7", "[2001:db8::7]", "[2001:db8::7]:6006"]),
    ];
    let proxied = [
        (
            PLAIN,
            &["", ",", ".", "aces.invalid", "a.traces.invalid", "traces", "traces.invalid:80", "0.0.0.0/0", "é*"][..],
        ),
        (v4, &["192.0.2.70", "192.0.2.8/29", "192.0.2.7/99", "::/0"]),
        (v6, &["2001:db9::/32", "2001:db8::8"]),
        ("http://localhost.invalid", &[""]),
        ("http://127.0.0.1.invalid", &[""]),
    ];
    for (cases, is_direct) in [(direct, true), (proxied, false)] {
        for (url, list) in cases.iter().flat_map(|(url, lists)| lists.iter().map(move |list| (url, list))) {
            for name in ["NO_PROXY", "no_proxy"] {
                assert_eq!(chosen(url, &["ALL_PROXY"], (name, list)).is_none(), is_direct, "{url} {name}={list}");
            }
        }
    }
}

#[test]
fn this_machine_is_always_reached_directly() {
    for host in ["LocalHost", "localhost.", "a.localhost", "127.8.9.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"] {
        assert_eq!(chosen(&format!("http://{host}:6006"), &["ALL_PROXY"], ("NO_PROXY", "a.test")), None, "{host}");
    }
    let (proxy, receiver) = (Receiver::start(), Receiver::start());
    let url = proxy.url();
    let vars = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &*url));
    one_span(&receiver.url(), &vars, AMPLE).shutdown().unwrap();
    assert_eq!((proxy.attempts(), receiver.spans().len()), (0, 1));
}

#[test]
fn a_request_is_given_to_the_proxy_with_its_credentials() {
    for spelling in ["http://me:p%40ss@HOST", "me:p%40ss@HOST", " 'HTTP://me:p%40ss@HOST/' "] {
        let proxy = Receiver::start();
        let url = spelling.replace("HOST", &proxy.address().to_string());
        one_span(PLAIN, &[("http_proxy", &url)], AMPLE).shutdown().unwrap();
        let request = &proxy.requests()[0];
        assert_eq!(request.path, format!("{PLAIN}/v1/traces"));
        assert_eq!(request.headers["proxy-authorization"], "Basic bWU6cEBzcw==");
    }
}

#[test]
fn a_socks_proxy_carries_the_request() {
    let receiver = Receiver::start();
    let target = receiver.address();
    let proxy = mock(move |mut client| {
        // A greeting and then a request for a name, each with the length of its rest in its last fixed byte.
        for (fixed, port, answer) in [(2, 0, &[5, 0][..]), (5, 2, &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0])] {
            let mut head = vec![0; fixed];
            client.read_exact(&mut head).unwrap();
            client.read_exact(&mut vec![0; usize::from(head[fixed - 1]) + port]).unwrap();
            client.write_all(answer).unwrap();
        }
        let server = TcpStream::connect(target).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &server, &mut &client));
            _ = std::io::copy(&mut &client, &mut &server);
        });
    });
    one_span(PLAIN, &[("ALL_PROXY", &format!("socks5h://{proxy}"))], AMPLE).shutdown().unwrap();
    assert_eq!(receiver.requests()[0].path, "/v1/traces");
}

#[test]
fn a_proxys_refusal_names_the_proxy_and_not_our_key() {
    for (status, is_about_our_key) in [(403, false), (407, false), (401, true)] {
        let proxy = Receiver::with(move |_| Reply::Status(status));
        let url = format!("http://canary:canary@{}", proxy.address());
        let said = one_span(PLAIN, &[("HTTP_PROXY", &url)], AMPLE).shutdown().unwrap_err().to_string();
        assert!(said.contains(&format!("the proxy {} (HTTP_PROXY) answered {status}", proxy.address())), "{said}");
        assert!(!said.contains("canary") && said.contains("PHOENIX_API_KEY") == is_about_our_key, "{said}");
    }
}

#[test]
fn a_refused_tunnel_names_the_proxy_which_never_sees_our_key() {
    let (came, heads) = mpsc::channel();
    let proxy = mock(move |mut client| {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        _ = came.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
        _ = client.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
    });
    let vars = [("HTTPS_PROXY", &*format!("http://canary:canary@{proxy}"))];
    let (guard, start) = (one_span(SECURE, &vars, Duration::from_millis(100)), Instant::now());
    let mut flushes = std::iter::repeat_with(|| guard.flush().unwrap_err().to_string());
    let said = flushes.find(|said| said.contains("403") || start.elapsed() > AMPLE).unwrap();
    assert!(said.contains(&format!("the proxy {proxy} (HTTPS_PROXY)")), "{said}");
    assert!(!said.contains("canary") && !said.contains("PHOENIX_API_KEY"), "{said}");
    let head = heads.recv().unwrap();
    assert!(head.starts_with("CONNECT traces.invalid:443 ") && !head.contains("Bearer"), "{head}");
}

#[test]
fn an_unusable_proxy_is_an_error_that_shows_no_credentials() {
    for url in ["ftp://canary@a.test", "http://canary:1/x@a.test", "http://canary:1#x@a.test", "a.test:99999", "/", "é"]
    {
        let error = common::builder(&[("HTTP_PROXY", url)]).with_phoenix(PLAIN).build().expect_err(url).to_string();
        assert!(error.starts_with("HTTP_PROXY is") && !error.contains("canary"), "{error}");
    }
}
