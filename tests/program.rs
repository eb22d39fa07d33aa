//! The `jido` program, on files that the layer wrote.
#![cfg(feature = "cli")]

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::receiver::{Receiver, Reply};
use serde_json::{Value, json};
use tracing::{info, info_span};
use tracing_jido::{Builder, TraceContext};
use tracing_subscriber::prelude::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/spool-2");

/// The exit code, stdout without durations, and stderr.
fn jido(arguments: &[&str], path: &Path, vars: &[(&str, &str)]) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_jido"))
        .args(arguments)
        .arg(path)
        .env_clear()
        .envs(vars.iter().copied())
        .output()
        .unwrap();
    let is_duration =
        |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with('s') && !word.contains(' ');
    let line = |line: &str| Vec::from_iter(line.split("  ").filter(|word| !is_duration(word))).join("  ") + "\n";
    let stdout = String::from_utf8(output.stdout).unwrap().lines().map(line).collect();
    (output.status.code().unwrap(), stdout, String::from_utf8(output.stderr).unwrap())
}

fn record(builder: Builder, path: &Path) {
    let (jido, guard) = builder.with_var("JIDO_FILE", path.to_str().unwrap()).build().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(jido), || {
        let saved = info_span!("jido.composer.agent", name = "helper", query = "Add.", result = "3", session_id = "s").in_scope(|| {
            let mut history = vec![json!({"role": "user", "content": "Add 1\x1b[2J and 2.\nTell me only the sum, as I have no time for more than that."})];
            let call = json!({"role": "assistant", "tool_calls": [{"id": "c", "name": "add", "arguments": {"a": 1}}]});
            let ask = |history: &[Value], reply: &Value| {
                info_span!("jido.composer.llm", model = "m", input_messages = %json!(history), output_messages = %reply, tokens.prompt = 5);
            };
            ask(&history, &call);
            info_span!("jido.composer.tool.add", a = 1, result = 3);
            history.extend([call, json!({"role": "tool", "tool_call_id": "c", "content": "3"})]);
            ask(&history, &json!({"role": "assistant", "content": "3"}));
            info!(name: "jido.score", name = "right", score = true, scope = "session");
            TraceContext::current().unwrap()
        });
        info_span!("jido.composer.tool.divide", error = "by zero");
        info!(name: "jido.score", name = "thumbs", label = "up", annotator = "human", traceparent = saved.traceparent());
    });
    guard.shutdown().unwrap();
}

#[test]
fn show_draws_a_file_in_either_convention() {
    let folder = tempfile::tempdir().unwrap();
    let [path, gen_ai] = ["new/spans.jsonl", "gen_ai.jsonl"].map(|name| folder.path().join(name));
    record(common::builder(&[]), &path);
    let tree = r#"AGENT helper  10 tokens  ok [session right=1]  Add. → 3
├─ LLM m  5 tokens  ok  Add 1\u{1b}[2J and 2.\nTell me only the sum, a… → add({"a":1})
├─ TOOL add  ok  {"a":1} → 3
└─ LLM m  5 tokens  ok  3 → 3
TOOL divide  error: by zero
EVALUATOR thumbs  ok [thumbs=up]
"#;
    assert_eq!(jido(&["show"], &path, &[]), (0, tree.into(), String::new()));
    let (lines, untidy) = (std::fs::read_to_string(&path).unwrap(), folder.path().join("untidy"));
    let pretty = |line| format!("{:#}\n", serde_json::from_str::<serde_json::Value>(line).unwrap());
    for text in [lines.repeat(2), lines.lines().map(pretty).collect()] {
        std::fs::write(&untidy, text).unwrap();
        assert_eq!(jido(&["show"], &untidy, &[]), (0, tree.into(), String::new()));
    }
    assert_eq!(jido(&["show", "--failed", "--full"], &path, &[]).1, "TOOL divide  error\n   error: by zero\n\n");

    let full = r#"AGENT helper  10 tokens  ok [session right=1]
│  in: Add.
│  out: 3
├─ LLM m  5 tokens  ok
│     user: Add 1\u{1b}[2J and 2.
│       Tell me only the sum, as I have no time
│       for more than that.
│     assistant: add({"a":1})
├─ TOOL add  ok
│     in: {"a":1}
│     out: 3
└─ LLM m  5 tokens  ok
      (3 earlier messages)
      assistant: 3
"#;
    let shown =
        |path| jido(&["show", "--full"], path, &[("COLUMNS", "50")]).1.split("\n\n").next().unwrap().to_owned() + "\n";
    assert_eq!(shown(&path), full);

    record(common::builder(&[("OPENINFERENCE_GENAI_SEMCONV_ONLY", "true")]), &gen_ai);
    let renamed =
        full.replace("AGENT", "AGENT invoke_agent").replace("LLM", "LLM chat").replace("TOOL", "TOOL execute_tool");
    assert_eq!(shown(&gen_ai), renamed.replace("in: Add.", "user: Add.").replacen("out: 3", "assistant: 3", 1));
}

#[test]
fn full_shows_events_and_unescaped_code_from_a_file_that_was_rotated() {
    let folder = tempfile::tempdir().unwrap();
    let [path, rotated] = ["spans.jsonl", "spans.1"].map(|name| folder.path().join(name));
    let (layer, guard) = common::builder(&[("JIDO_FILE", path.to_str().unwrap())]).build().unwrap();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
        info_span!("jido.composer.tool.before");
        guard.flush().unwrap();
        std::fs::rename(&path, &rotated).unwrap();
        let _run = info_span!("jido.composer.tool.run", code = "if a:\n    print(\"b\")", result = 0).entered();
        tracing::warn!(error = "no space", "cache is off");
    });
    guard.shutdown().unwrap();
    assert_eq!(jido(&["show"], &rotated, &[]).1, "TOOL before\n");
    let full = "TOOL run  ok\n   in:\n     code:\n     if a:\n         print(\"b\")\n   event: WARN cache is off: no space\n   out: 0\n\n";
    assert_eq!(jido(&["show", "--full"], &path, &[]).1, full);
}

#[test]
fn send_gives_a_phoenix_what_it_would_have_got_directly() {
    let (direct, later, file) = (Receiver::start(), Receiver::start(), tempfile::NamedTempFile::new().unwrap());
    record(common::builder(&[]).with_phoenix(direct.url()), file.path());
    let (code, _, said) = jido(&["send"], file.path(), &[("PHOENIX_COLLECTOR_ENDPOINT", &later.url())]);
    assert!(code == 0 && said.contains("sent 7 "), "{said}");

    let [direct, later] = [direct, later].map(|receiver| {
        let (spans, scores): (Vec<_>, Vec<_>) =
            receiver.requests().into_iter().partition(|request| request.path == "/v1/traces");
        let mut scores = Vec::from_iter(scores.into_iter().map(|request| (request.path, request.body)));
        scores.sort();
        let mut resource = spans[0].decoded().resource_spans.remove(0).resource.unwrap().attributes;
        resource.sort_by(|a, b| a.key.cmp(&b.key));
        (resource, Vec::from_iter(spans.iter().flat_map(|request| request.spans())), scores)
    });
    assert_eq!(direct, later);
}

#[test]
fn a_line_that_cannot_be_read_is_named_and_the_rest_goes_on() {
    let (receiver, file) = (Receiver::start(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, b"\n\xff\x1b[2J\n{\"other\":1}\n{\"resourceSpans\":[{\"scope").unwrap();
    record(common::builder(&[]), file.path());
    for command in ["show", "send"] {
        let (code, _, said) = jido(&[command], file.path(), &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url())]);
        let named = (1..6).filter(|line| said.contains(&format!("{}:{line}:", file.path().display())));
        assert_eq!((code, Vec::from_iter(named)), (1, vec![2, 3, 4]), "{said}");
    }
    assert_eq!(receiver.spans().len(), 6);
}

#[test]
fn the_exit_code_tells_a_wrong_call_from_a_failed_delivery() {
    let (receiver, file) = (Receiver::with(|_| Reply::Status(401)), tempfile::NamedTempFile::new().unwrap());
    record(common::builder(&[]), file.path());
    assert_eq!(jido(&["show"], Path::new("no-such-file"), &[]).0, 2);
    assert_eq!(jido(&["draw"], file.path(), &[]).0, 2);
    assert_eq!(jido(&["send"], file.path(), &[]).0, 2);
    assert!(jido(&["--help"], file.path(), &[]).1.contains("Exit codes"));
    let send = || jido(&["send"], file.path(), &[("PHOENIX_COLLECTOR_ENDPOINT", &receiver.url())]);
    assert!(matches!(send(), (1, _, said) if said.contains("401")));
    receiver.down();
    assert!(matches!(send(), (1, _, said) if said.contains("cannot be reached")));
}

#[test]
fn a_spool_is_shown_and_sent_and_stays_for_its_own_destination() {
    let (receiver, spool) = (Receiver::start(), tempfile::tempdir().unwrap());
    for file in fs::read_dir(FIXTURE).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), spool.path().join(file.file_name())).unwrap();
    }
    let tree = r#"AGENT coder  killed  Make the tests pass.
├─ CHAIN iteration 1
│  ├─ LLM gpt-4o #1  ok  Make the tests pass. → read_file({"path":"Makefile"})
│  └─ TOOL read_file  ok  {"path":"Makefile"} → test:\n\tread answer
└─ CHAIN iteration 2  killed
   ├─ LLM gpt-4o #2  ok  Make the tests pass. → shell({"command":"make test"})
   └─ TOOL shell  killed  {"command":"make test"}
"#;
    let (code, _, said) = jido(
        &["send"],
        spool.path(),
        &[("PHOENIX_COLLECTOR_ENDPOINT", &receiver.url()), ("PHOENIX_PROJECT", "chosen")],
    );
    assert!(code == 0 && said.contains("sent 8 ") && receiver.saw("chosen"), "{said}");
    assert_eq!(jido(&["show", "--failed"], spool.path(), &[]), (0, tree.into(), String::new()));
}
