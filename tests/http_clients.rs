//! A model call that passes through an adapter is recorded, and the application gets what it would have got.
#![cfg(all(feature = "reqwest-middleware", feature = "async-openai"))]

mod common;

use std::error::Error;

use async_openai::middleware::{HttpRequestFactory, ReqwestService};
use common::provider::{Answer, Provider};
use futures_util::{StreamExt, future, stream};
use reqwest::{Body, Client, RequestBuilder};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tracing::{Instrument, info_span, instrument};
use tracing_jido::testing::{Capture, CapturedSpan};
use tracing_jido::{JidoMiddleware, OpenAiLayer, SendTraced, SpanExt};
use tracing_subscriber::prelude::*;

const CHAT: &str = "/v1/chat/completions";

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

fn question() -> Value {
    json!({"model": "m", "messages": [{"role": "user", "content": "Tide?"}]})
}

fn ask(provider: &Provider) -> RequestBuilder {
    client().post(format!("{}{CHAT}", provider.url)).body(question().to_string())
}

fn reply() -> Answer {
    Answer::json(200, json!({"choices": [{"message": {"content": "Noon."}}], "usage": {"total_tokens": 7}}))
}

fn busy() -> Answer {
    Answer::json(429, json!({"error": {"message": "Slow down"}}))
}

fn events(chunks: &[Value]) -> Answer {
    let pieces = chunks.iter().map(|chunk| format!("data: {chunk}\n\n").into_bytes()).collect();
    Answer { pieces, ..Answer::new(200, "text/event-stream", "") }
}

fn words() -> [Value; 2] {
    [
        json!({"choices": [{"delta": {"content": "No"}}]}),
        json!({"choices": [{"delta": {"content": "on."}, "finish_reason": "stop"}]}),
    ]
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn run(work: impl Future<Output = ()>) -> Capture {
    common::run(&[], || block_on(work))
}

async fn text(request: RequestBuilder) -> String {
    request.send_traced().await.unwrap().text().await.unwrap()
}

fn said(span: &CapturedSpan) -> Option<&str> {
    span.text("llm.output_messages.0.message.content")
}

fn attempts(span: &CapturedSpan) -> usize {
    span.events.iter().filter(|event| event.name == "attempt").count()
}

#[test]
fn a_call_opens_a_span_and_both_sides_get_what_they_would_have() {
    let mut answer = reply();
    answer.headers.extend([("x-request-id", "req_1".into()), ("set-cookie", "private".into())]);
    let provider = Provider::start([answer.clone(), answer]);
    let capture = run(async {
        let request = || {
            client()
                .post(format!("{}{CHAT}?code=private", provider.url))
                .bearer_auth("private")
                .body(question().to_string())
        };
        let plain = request().send().await.unwrap();
        let traced = request().send_traced().instrument(info_span!("jido.composer.agent")).await.unwrap();
        let head = |of: &reqwest::Response| {
            (of.status(), of.version(), of.url().clone(), of.headers().clone(), of.content_length(), of.remote_addr())
        };
        assert_eq!(head(&traced), head(&plain));
        assert_eq!(traced.bytes().await.unwrap(), plain.bytes().await.unwrap());
    });
    assert_eq!(provider.asked()[0], provider.asked()[1]);
    assert_eq!(capture.tree(), "AGENT agent\n└─ LLM m ok\n");
    let span = capture.span("m");
    assert_eq!((span.json("input.value"), said(&span)), (Some(question()), Some("Noon.")));
    assert_eq!(span.text("url.full"), Some(&*format!("{}{CHAT}", provider.url)));
    assert_eq!(span.json("metadata").unwrap()["request_id"], "req_1");
    assert!(!format!("{span:?}").contains("private"));
}

#[test]
fn any_other_request_passes_unrecorded() {
    let provider = Provider::start([]);
    let nested = json!({"data": question(), "note": "\"messages\""}).to_string();
    let capture = run(async {
        let to = |path: &str| format!("{}{path}", provider.url);
        for request in [
            client().get(to(CHAT)),
            client().post(to(CHAT)),
            client().put(to(CHAT)).body(question().to_string()),
            client().post(to("/v1/orders")).body(question().to_string()),
            client().post(to("/v1/messages/count_tokens")).body(question().to_string()),
            client().post(to("/v1/messages")).body(r#"{"messages":["Hi"],"to":"+47"}"#),
            client().post(to("/api/chat")).body(nested),
            client().post(to(CHAT)).body("model=m&messages=1"),
        ] {
            provider.then(reply());
            text(request).await;
        }
    });
    assert_eq!((capture.tree(), provider.asked().len()), (String::new(), 8));
}

#[test]
fn a_long_or_untidy_request_is_known_too() {
    let provider = Provider::start([reply(), reply()]);
    let long = json!({"messages": [{"role": "user", "content": "Tide? ".repeat(9000)}], "model": "m"});
    let capture = run(async {
        text(client().post(format!("{}/v1/messages", provider.url)).body(long.to_string())).await;
        text(
            client().post(format!("{}/V1/Chat/Completions/", provider.url)).body(format!("\u{feff}\n{:#}", question())),
        )
        .await;
    });
    assert_eq!(capture.tree(), "LLM m ok\nLLM m ok\n");
}

#[test]
fn a_call_fills_the_span_around_it_and_its_retries_are_attempts() {
    let failed_midway = events(&[words()[0].clone(), json!({"error": {"message": "Overloaded"}})]);
    let provider = Provider::start([busy(), failed_midway, events(&words()), reply()]);
    let capture = run(async {
        let calls = async {
            // The first response is dropped only after the next attempt has begun.
            let refused = ask(&provider).send_traced().await.unwrap();
            text(ask(&provider)).await;
            refused.text().await.unwrap();
            text(ask(&provider)).instrument(info_span!("the application's")).await;
            text(ask(&provider)).await;
        };
        calls.instrument(info_span!("jido.composer.llm", model = "outer")).await;
    });
    assert_eq!(capture.tree(), "LLM outer ok\n└─ LLM m ok\n");
    let outer = capture.span("outer");
    assert_eq!((attempts(&outer), said(&outer)), (2, Some("Noon.")));
    assert!(outer.attribute("llm.time_to_first_token_ms").is_some());
}

#[test]
fn calls_in_one_span_each_count_their_tokens() {
    let provider = Provider::start([reply(), reply(), reply()]);
    let capture = run(async {
        let calls = future::join_all([(); 3].map(|()| text(ask(&provider))));
        let agent = info_span!("jido.composer.agent");
        calls.instrument(info_span!(parent: &agent, "jido.composer.llm")).await;
    });
    assert_eq!(capture.tree(), "AGENT agent\n└─ LLM m ok\n   ├─ LLM m ok\n   └─ LLM m ok\n");
    assert_eq!(Vec::from_iter(capture.spans().iter().filter_map(|span| span.int("llm.token_count.total"))), [7; 3]);
    assert_eq!(capture.span("agent").int("agent.token_count.total"), Some(21));
}

#[test]
fn what_the_application_records_as_well_is_not_there_twice() {
    let provider = Provider::start([events(&words())]);
    let capture = run(async {
        let span = info_span!("jido.composer.llm");
        let response = ask(&provider).send_traced().instrument(span.clone()).await.unwrap();
        span.record_value("status", &response.status().as_u16());
        span.record_try_stream(response.bytes_stream()).count().await;
    });
    assert_eq!((said(&capture.span("m")), attempts(&capture.span("m"))), (Some("Noon."), 0));
}

#[test]
fn an_embedding_inside_a_model_call_gets_a_span_of_its_own() {
    let provider = Provider::start([Answer::json(200, json!({"data": [{"embedding": [0.5]}]}))]);
    let request = client().post(format!("{}/v1/embeddings", provider.url)).body(r#"{"input":"Tide?"}"#);
    let capture = run(async { _ = text(request).instrument(info_span!("jido.composer.llm", model = "m")).await });
    assert_eq!(capture.tree(), "LLM m\n└─ EMBEDDING CreateEmbeddings ok\n");
}

#[test]
fn a_providers_message_is_kept_though_the_application_drops_the_body() {
    let provider = Provider::start([]);
    // We wait only briefly for the body, which a busy machine can outlast.
    let mut errors = (0..50).map(|_| {
        provider.then(busy());
        let capture = run(async {
            let response = ask(&provider).send_traced().await.unwrap();
            assert_eq!(response.content_length(), Some(busy().pieces[0].len() as u64));
            response.error_for_status().unwrap_err();
        });
        capture.spans()[0].error().unwrap().to_owned()
    });
    assert!(errors.any(|error| error.ends_with("Slow down")));
}

#[test]
fn bad_answers_cost_neither_the_span_nor_the_response() {
    let invalid = b"{\"choices\":[{\"message\":{\"content\":\"a\xffb\"}}]}";
    let page = Answer::new(502, "text/html", "<h1>Bad gateway</h1>");
    let provider = Provider::start([page, Answer::new(200, "", invalid), Answer::json(200, "{\"choices\":[")]);
    let capture = run(async {
        assert_eq!(text(ask(&provider)).await, "<h1>Bad gateway</h1>");
        assert_eq!(ask(&provider).send_traced().await.unwrap().bytes().await.unwrap(), invalid[..]);
        text(ask(&provider)).await;
    });
    let [page, invalid, cut_off] = &capture.spans()[..] else { panic!("{}", capture.tree()) };
    assert_eq!(page.error(), Some("HTTP 502: Bad gateway"));
    assert_eq!([said(invalid), cut_off.output()], [Some("a\u{fffd}b"), Some("{\"choices\":[")]);
}

#[test]
fn a_transport_error_is_the_same_error_and_fails_the_span_with_its_causes() {
    let broken = Answer { breaks: true, ..events(&words()[..1]) };
    let provider = Provider::start([broken.clone(), broken]);
    let facts = |error: reqwest::Error| {
        let root =
            std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last().unwrap().to_string();
        (error.to_string(), root, error.is_decode(), error.is_body(), error.is_request(), error.is_timeout())
    };
    let capture = run(async {
        let plain = ask(&provider).send().await.unwrap().bytes().await.unwrap_err();
        assert_eq!(facts(ask(&provider).send_traced().await.unwrap().bytes().await.unwrap_err()), facts(plain));
        // With nothing left in its script, the provider hangs up.
        let request = || client().post(format!("{}{CHAT}?code=private", provider.url)).body(question().to_string());
        assert_eq!(facts(request().send_traced().await.unwrap_err()), facts(request().send().await.unwrap_err()));
    });
    let [midway, unanswered] = &capture.spans()[..] else { panic!("{}", capture.tree()) };
    assert_eq!((said(midway), midway.error().unwrap().contains("unexpected EOF")), (Some("No"), true), "{midway:?}");
    let message = unanswered.error().unwrap();
    assert!(message.contains("connection closed") && !message.contains("private"), "{message}");
}

#[test]
fn a_response_that_is_dropped_early_is_unfinished() {
    let (mut halves, long) = (reply(), [words()[0].clone(), words()[0].clone()]);
    halves.pieces = halves.pieces[0].chunks(9).map(Vec::from).collect();
    let provider = Provider::start([events(&long), halves, reply()]);
    let capture = run(async {
        for _ in 0..2 {
            ask(&provider).send_traced().await.unwrap().chunk().await.unwrap();
        }
        ask(&provider).send_traced().await.unwrap();
    });
    assert_eq!(capture.tree(), "LLM m unfinished\n".repeat(3));
}

#[test]
fn a_request_body_that_can_be_read_only_once_is_recorded_as_it_is_sent() {
    let provider = Provider::start([reply()]);
    let capture = run(async { assert!(text(ask(&provider).body(piecemeal(question()))).await.contains("Noon.")) });
    assert_eq!((capture.span("m").json("input.value"), said(&capture.span("m"))), (Some(question()), Some("Noon.")));
}

fn piecemeal(body: Value) -> Body {
    let pieces = Vec::from_iter(body.to_string().as_bytes().chunks(5).map(|piece| Ok::<_, String>(piece.to_vec())));
    Body::wrap_stream(stream::iter(pieces))
}

#[test]
fn a_streamed_request_is_a_call_only_if_its_body_fits() {
    let provider = Provider::start([]);
    let post = |path: &str, body| {
        provider.then(reply());
        client().post(format!("{}{path}", provider.url)).body(piecemeal(body))
    };
    let private = || json!({"to": "+47", "messages": ["private"]});
    let capture = run(async {
        text(post("/surveys/1/responses", private())).await;
        text(post("/messages", private())).instrument(info_span!("jido.composer.llm", model = "around")).await;
        let client = reqwest_middleware::ClientBuilder::new(client()).with(JidoMiddleware).build();
        client.execute(post("/messages", private()).build().unwrap()).await.unwrap().text().await.unwrap();
        text(post(CHAT, question())).instrument(info_span!("jido.composer.llm", model = "filled")).await;
        let sized = post(CHAT, question()).header("content-length", question().to_string().len());
        text(sized).instrument(info_span!("jido.composer.agent")).await;
    });
    assert_eq!(capture.tree(), "LLM around\nLLM filled ok\nAGENT agent\n└─ LLM m ok\n");
    let around = capture.span("around");
    assert_eq!([around.input(), around.output(), around.text("url.full"), around.text("metadata")], [None; 4]);
    assert_eq!(
        [capture.span("filled").json("input.value"), capture.span("m").json("input.value")],
        [(); 2].map(|()| Some(question()))
    );
}

#[test]
fn a_streamed_request_that_cannot_connect_is_a_failed_call_if_its_path_says_so() {
    let nobody = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let capture = run(async {
        for path in [CHAT, "/v1/messages", "/channels/7/messages", "/lambda/invoke", "/embed", "/v1/embeddings"] {
            let request = client().post(format!("http://{nobody}{path}")).body(piecemeal(question()));
            assert!(request.send_traced().await.unwrap_err().is_connect());
        }
    });
    assert_eq!(capture.tree(), "LLM llm_call error\nLLM llm_call error\nEMBEDDING CreateEmbeddings error\n");
    assert!(capture.spans()[0].error().unwrap().contains("refused"));
}

#[test]
fn the_span_of_a_streamed_request_starts_before_its_upload() {
    let provider = Provider::start([reply()]);
    let (tell, told) = std::sync::mpsc::channel();
    let body = stream::once(async move {
        tell.send(std::time::SystemTime::now()).unwrap();
        Ok::<_, String>(question().to_string())
    });
    let capture = run(async { _ = text(ask(&provider).body(Body::wrap_stream(body))).await });
    assert!(capture.span("m").start_time < told.recv().unwrap());
}

#[test]
fn a_response_that_is_still_compressed_is_recorded_and_passed_on_as_it_is() {
    use std::io::Read;
    let all = |mut reader: Box<dyn Read + '_>| {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    };
    let zstd = |part: &[u8]| ruzstd::encoding::compress_to_vec(part, ruzstd::encoding::CompressionLevel::Fastest);
    for plain in [reply(), events(&words()), busy()] {
        let body = &plain.pieces.concat()[..];
        // One block that is stored as it is, and an empty last one.
        let header = ((body.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
        for (encoding, packed) in [
            ("GZIP", all(Box::new(flate2::read::GzEncoder::new(body, Default::default())))),
            ("deflate", all(Box::new(flate2::read::ZlibEncoder::new(body, Default::default())))),
            ("br", [&header[..3], body, &[3]].concat()),
            ("deflate", all(Box::new(flate2::read::DeflateEncoder::new(body, Default::default())))),
            ("zstd", body.chunks(40).flat_map(zstd).collect()),
            ("zstd, identity, gzip", all(Box::new(flate2::read::GzEncoder::new(&zstd(body)[..], Default::default())))),
        ] {
            let mut answer = Answer { pieces: packed.chunks(9).map(Vec::from).collect(), ..plain.clone() };
            answer.headers.push(("content-encoding", encoding.into()));
            let provider = Provider::start([answer]);
            let capture =
                run(async { assert_eq!(ask(&provider).send_traced().await.unwrap().bytes().await.unwrap(), packed) });
            let span = capture.span("m");
            let expected = if plain.status == 200 { ("LLM m ok\n", "Noon.") } else { ("LLM m error\n", "Slow down") };
            assert_eq!((&*capture.tree(), said(&span).or(span.error()).unwrap()), expected, "{encoding}");
        }
    }
}

#[test]
fn a_fragment_changes_nothing() {
    let provider = Provider::start([reply()]);
    let request = client().post(format!("{}{CHAT}#top", provider.url)).body(question().to_string());
    assert_eq!(run(async { _ = text(request).await }).tree(), "LLM m ok\n");
}

#[test]
fn a_success_code_without_a_reply_is_unfinished() {
    let page = "<h1>Log in</h1>";
    let mut to_login = Answer::new(302, "", "");
    to_login.headers.push(("location", "/login".into()));
    let mut damaged = Answer::new(200, "application/json", b"\x1f\x8b");
    damaged.headers.push(("content-encoding", "gzip".into()));
    for (answers, kept) in [
        (vec![damaged], None),
        (vec![Answer::json(200, "")], None),
        (vec![Answer::new(204, "", "")], None),
        (vec![Answer::new(200, "text/event-stream", "")], None),
        (vec![Answer::new(200, "text/event-stream", ": ping\n\n")], None),
        (vec![Answer::new(200, "text/event-stream", page)], Some(page)),
        (vec![Answer::json(200, r#"{"choices":["#)], Some(r#"{"choices":["#)),
        (vec![Answer::json(200, r#"[{"candidates":["#)], Some(r#"{"candidates":["#)),
        (vec![Answer::new(200, "text/plain", "denied")], Some("denied")),
        (vec![to_login, Answer::new(200, "text/html", page)], Some(page)),
        (vec![Answer::new(307, "", "")], None),
        (vec![Answer::json(307, r#"{"moved":true}"#)], Some(r#"{"moved":true}"#)),
        (
            vec![Answer::json(200, r#"{"model":"m","response":"No","done":false}"#)],
            Some(r#"{"model":"m","done":false,"response":"No"}"#),
        ),
    ] {
        let provider = Provider::start(answers);
        let capture = common::run(&[("JIDO_LOG", "warn")], || _ = block_on(text(ask(&provider))));
        assert_eq!((&*capture.tree(), capture.span("m").output()), ("LLM m unfinished\n", kept));
    }
}

#[test]
fn a_whole_reply_that_we_cannot_read_is_ok() {
    let mut packed = Answer::new(200, "application/json", b"\x1f\x9d");
    packed.headers.push(("content-encoding", "compress".into()));
    let unknown = json!({"generation": "Noon."});
    for answer in [Answer::json(200, &unknown), Answer::json(200, json!([unknown])), events(&[unknown]), packed] {
        let provider = Provider::start([answer]);
        assert_eq!(run(async { _ = text(ask(&provider)).await }).tree(), "LLM m ok\n");
    }
    let provider = Provider::start([Answer::json(200, "[[0.5]]")]);
    let request = client().post(format!("{}/v1/embeddings", provider.url)).body(r#"{"input":"Tide?"}"#);
    assert_eq!(run(async { _ = text(request).await }).tree(), "EMBEDDING CreateEmbeddings ok\n");
}

#[instrument(name = "jido.composer.llm", ret, err)]
async fn chat(url: &str) -> Result<&'static str, String> {
    text(client().post(format!("{url}{CHAT}")).body(question().to_string())).await;
    Ok("returned")
}

#[test]
fn the_wire_wins_over_what_a_function_takes_and_returns() {
    let provider = Provider::start([events(&words()[..1]), events(&words()), reply(), reply()]);
    let capture = run(async {
        for _ in 0..3 {
            chat(&provider.url).await.unwrap();
        }
    });
    assert_eq!(capture.tree(), "LLM m unfinished\nLLM m ok\nLLM m ok\n");
    for span in capture.spans() {
        assert!(span.json("output.value").unwrap()["choices"].is_array() && span.end_time > span.start_time);
    }
    let hidden = common::only(&[("OPENINFERENCE_HIDE_INPUTS", "1")], || _ = block_on(chat(&provider.url)));
    assert_eq!(hidden.text("url.full"), Some(&*format!("{}{CHAT}", provider.url)));
    assert!(!hidden.text("metadata").unwrap().contains(&provider.url));
}

#[test]
fn an_error_that_quotes_its_source_says_it_once() {
    // With nothing in its script, the provider hangs up.
    let provider = Provider::start([]);
    let request = ask(&provider).build().unwrap();
    let factory = HttpRequestFactory::new(move || future::ready(Ok(request.try_clone().unwrap())));
    let capture = run(async { _ = OpenAiLayer.layer(ReqwestService::new(client())).oneshot(factory).await });
    assert_eq!(capture.span("m").error().unwrap().matches("error sending request").count(), 1);
}

#[test]
fn with_the_level_off_there_is_no_span_and_a_global_filter_gets_one_hint() {
    let provider = Provider::start([(); 4].map(|()| reply()));
    for level in ["off", "jido.composer.llm=off"] {
        let capture = common::run(&[("JIDO_LOG", level)], || _ = block_on(text(ask(&provider))));
        assert_eq!(capture.handle().stats().seen, 0);
    }
    let (logs, (jido, guard)) = (common::Logs::default(), common::builder(&[]).with_console().build().unwrap());
    let filter = tracing_subscriber::EnvFilter::new("warn,http_clients=info");
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(logs.layer()).with(jido).with(filter),
        || {
            (0..2).for_each(|_| _ = block_on(text(ask(&provider))));
            guard.shutdown().unwrap();
        },
    );
    assert_eq!(logs.with("`jido=info`").len(), 1, "{}", logs.text());
}

#[test]
fn the_tries_of_a_retrying_middleware_are_attempts_of_one_span() {
    struct Retry;

    #[async_trait::async_trait]
    impl reqwest_middleware::Middleware for Retry {
        async fn handle(
            &self,
            request: reqwest::Request,
            extensions: &mut http::Extensions,
            next: reqwest_middleware::Next<'_>,
        ) -> reqwest_middleware::Result<reqwest::Response> {
            next.clone().run(request.try_clone().unwrap(), extensions).await?;
            next.run(request, extensions).await
        }
    }

    let provider = Provider::start([busy(), reply()]);
    let client = reqwest_middleware::ClientBuilder::new(client()).with(Retry).with(JidoMiddleware).build();
    let capture = run(async { _ = client.execute(ask(&provider).build().unwrap()).await.unwrap().text().await });
    assert_eq!((capture.tree(), attempts(&capture.span("m"))), ("LLM m ok\n".into(), 1));
}

#[test]
fn async_openais_service_retries_in_one_span_and_its_layer_records_too() {
    let mut overloaded = Answer::json(503, json!({"error": {"message": "Overloaded"}}));
    overloaded.headers.push(("retry-after", "0".into()));
    let provider = Provider::start([overloaded, reply(), busy()]);
    let request = ask(&provider).build().unwrap();
    let factory = HttpRequestFactory::new(move || future::ready(Ok(request.try_clone().unwrap())));
    let capture = run(async {
        tracing_jido::openai_service(client()).oneshot(factory.clone()).await.unwrap().text().await.unwrap();
        OpenAiLayer.layer(ReqwestService::new(client())).oneshot(factory).await.unwrap().text().await.unwrap();
    });
    assert_eq!((capture.tree(), attempts(&capture.spans()[0])), ("LLM m ok\nLLM m error\n".into(), 1));
}
