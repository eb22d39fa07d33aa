//! Source code and real replies pass through a tool's result as they are. The texts are not part of this project, so
//! these tests are ignored, and take lists of paths, separated as in `PATH`, from the environment.

mod common;

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};
use tracing::info_span;

/// Folders of Python's standard library. Installed packages in them are left out.
const PYTHON: &str = "JIDO_TEST_PYTHON_SOURCES";
/// Folders of Rust crates.
const RUST: &str = "JIDO_TEST_RUST_SOURCES";
/// Files of JSON lines, each with a `response`, `chunks` or a `raw` stream.
const TRAFFIC: &str = "JIDO_TEST_TRAFFIC";

fn paths(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"))).collect()
}

fn files(path: &Path, extension: &str, without: &[&str]) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(_) if without.iter().any(|folder| path.ends_with(folder)) => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path(), extension, without)).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|own| own == extension).then(|| path.to_owned())),
    }
}

fn output_of(result: &str) -> String {
    common::only(&[], || _ = info_span!("jido.composer.tool", result)).output().unwrap_or_default().to_owned()
}

/// Prints each line that changes, and allows one in 10,000.
fn check_sources(variable: &str, extension: &str, without: &[&str]) {
    let (mut total, mut changed) = (0, 0);
    for file in paths(variable).iter().flat_map(|path| files(path, extension, without)) {
        let Ok(source) = fs::read_to_string(&file) else { continue };
        // In parts, to stay under the limit on a value's size.
        for lines in source.lines().collect::<Vec<_>>().chunks(400) {
            let text = format!("File:\n{}\nEnd", lines.join("\n"));
            let output = output_of(&text);
            assert_eq!(output.lines().count(), text.lines().count(), "{}", file.display());
            let [body, expected] = [&text, &output].map(|text| json!([text]).to_string());
            assert!(output_of(&body) == expected, "{}", file.display());
            total += lines.len();
            for (line, _) in text.lines().zip(output.lines()).filter(|(line, left)| line != left) {
                println!("{}: {}", file.display(), line.trim());
                changed += 1;
            }
        }
    }
    println!("{changed} of {total} lines changed");
    assert!(changed * 10_000 < total, "{changed} of {total} lines changed");
}

#[test]
#[ignore = "needs JIDO_TEST_PYTHON_SOURCES"]
fn pythons_library_arrives() {
    check_sources(PYTHON, "py", &["site-packages", "test", "tests", "idle_test"]);
}

#[test]
#[ignore = "needs JIDO_TEST_PYTHON_SOURCES"]
fn pythons_library_arrives_with_its_tests() {
    check_sources(PYTHON, "py", &["site-packages"]);
}

#[test]
#[ignore = "needs JIDO_TEST_RUST_SOURCES"]
fn crates_arrive() {
    check_sources(RUST, "rs", &[]);
}

#[test]
#[ignore = "needs JIDO_TEST_TRAFFIC"]
fn nothing_changes_in_real_replies() {
    let mut count = 0;
    for file in paths(TRAFFIC) {
        for line in fs::read_to_string(file).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let chunks = case["chunks"].as_array().into_iter().flatten();
            for reply in chunks.chain(case.get("response")).chain(case.get("raw")) {
                // The word in front keeps laid-out JSON from being made compact.
                let text = format!("Reply: {}", reply.as_str().map_or_else(|| reply.to_string(), str::to_owned));
                assert!(output_of(&text) == text, "{}", case["id"]);
                count += 1;
            }
        }
    }
    assert!(count > 0);
}
