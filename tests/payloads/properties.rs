//! Seeded random inputs.

use fastrand::Rng;
use serde_json::{Value, json};
use tracing::info_span;

use crate::{FIRST_TOKEN, attributes, common, send};

/// The keys and tags that the readers act on.
const WORDS: &str = "type role content parts text messages input output system instructions choices message delta \
    index usage tool_calls function name arguments id tools source data image image_url base64 tool_use tool_result \
    thinking reasoning summary error item response output_index content_index content_block partial_json prompt \
    message_start message_delta content_block_start content_block_delta input_json_delta citations_delta citations \
    response.completed response.output_text.delta response.output_item.added function_call image_generation_call \
    result prompt_tokens input_tokens cache_read_input_tokens finish_reason logprobs embedding score metadata tool \
    api_key password: password:\" secret=' \\ \\u0000 ?secret= data:image/png;base64,é é";

fn any_json(rng: &mut Rng, depth: u8) -> Value {
    let word = |rng: &mut Rng| rng.choice(WORDS.split(' ').collect::<Vec<_>>()).unwrap();
    match rng.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => rng.choice([json!(null), json!(true), json!(0), json!(-1), json!(i64::MAX), json!(1e308)]).unwrap(),
        1 | 2 => word(rng).into(),
        3 | 4 => (0..rng.u8(..3)).map(|_| any_json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..5)).map(|_| (word(rng), any_json(rng, depth - 1))).collect(),
    }
}

/// Replaces a few random nodes of a real body, which reaches deeper than JSON made from nothing.
fn damaged(rng: &mut Rng, json: &Value) -> Value {
    match json {
        _ if rng.u8(..14) == 0 => any_json(rng, 3),
        Value::Array(items) => items.iter().take(8).map(|item| damaged(rng, item)).collect(),
        Value::Object(pairs) => pairs.iter().map(|(key, value)| (key.clone(), damaged(rng, value))).collect(),
        other => other.clone(),
    }
}

#[test]
fn no_json_costs_a_span() {
    let cases = include_str!("../data/conformance.jsonl").lines();
    let cases: Vec<Value> = cases.map(|line| serde_json::from_str(line).unwrap()).collect();
    let hiding = [
        ("OPENINFERENCE_HIDE_INPUT_TEXT", "1"),
        ("OPENINFERENCE_HIDE_OUTPUT_TEXT", "1"),
        ("OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH", "0"),
    ];
    for (seed, vars) in [(1, &[][..]), (2, &hiding[..2]), (3, &hiding[2..])] {
        let rng = &mut Rng::with_seed(seed);
        let capture = common::run(vars, || {
            for case in cases.iter().cycle().take(400) {
                let (request, response) = (damaged(rng, &case["request"]), damaged(rng, &case["response"]));
                info_span!("jido.composer.llm", request = %request, response = %response);
                let chunks = case["chunks"].as_array().map_or(&[][..], Vec::as_slice).iter();
                let chunks: Vec<_> = chunks.map(|chunk| damaged(rng, chunk)).collect();
                send(&info_span!("jido.composer.llm"), &chunks);

                let json = any_json(rng, 5).to_string();
                let any =
                    if rng.bool() { &json[..] } else { &json[..json.floor_char_boundary(rng.usize(..=json.len()))] };
                send(&info_span!("jido.composer.llm", input_messages = any, tools = any, input = any), &[any]);
                info_span!("jido.composer.reranker", documents = any, result = any);
                info_span!("jido.composer.embedding", texts = any, vectors = any);
            }
        });
        assert_eq!(capture.spans().len(), 2000, "seed {seed}");
    }
}

/// What a model says: thoughts, words, and the arguments of its calls.
struct Reply {
    thought: String,
    text: String,
    calls: Vec<Value>,
}

fn any_reply(rng: &mut Rng) -> Reply {
    let mut text = || {
        let bits = ["a", "a", " ", "\n", "\"", "\\", "🌊", "é", "[DONE]", "data: ", "{}", "api_key: \"k\""];
        (0..rng.u8(1..12)).map(|_| rng.choice(bits).unwrap()).collect::<String>()
    };
    let (thought, words, arguments) = (text(), text(), [text(), text()]);
    Reply { thought, text: words, calls: arguments[..rng.usize(..3)].iter().map(|text| json!({"q": text})).collect() }
}

/// One chunk for each piece of `text`, cut at random places.
fn cut(rng: &mut Rng, mut text: &str, chunk: impl Fn(&str) -> Value) -> Vec<Value> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(rng.usize(..5)));
        chunks.push(chunk(piece));
        text = rest;
    }
    chunks
}

/// Mixes the deltas of several parts, keeping the order within each.
fn interleaved(rng: &mut Rng, parts: Vec<Vec<Value>>) -> Vec<Value> {
    let mut turns: Vec<_> = parts.iter().enumerate().flat_map(|(at, part)| vec![at; part.len()]).collect();
    rng.shuffle(&mut turns);
    let mut parts: Vec<_> = parts.into_iter().map(Vec::into_iter).collect();
    turns.into_iter().filter_map(|at| parts[at].next()).collect()
}

fn chat(rng: &mut Rng, reply: &Reply) -> (Value, Vec<Value>) {
    let chunk = |delta: Value| json!({"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta}]});
    let mut message = json!({"role": "assistant", "reasoning_content": reply.thought, "content": reply.text});
    let mut parts = vec![
        cut(rng, &reply.thought, |piece| chunk(json!({"reasoning_content": piece}))),
        cut(rng, &reply.text, |piece| chunk(json!({"content": piece}))),
    ];
    let mut calls = Vec::new();
    for (index, arguments) in reply.calls.iter().map(Value::to_string).enumerate() {
        let call = |arguments| json!({"id": format!("c{index}"), "type": "function", "function": {"name": "f", "arguments": arguments}});
        let mut start = call("");
        start["index"] = index.into();
        let more = |piece: &str| chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}));
        parts.push([vec![chunk(json!({"tool_calls": [start]}))], cut(rng, &arguments, more)].concat());
        calls.push(call(&arguments));
        message["tool_calls"] = calls.clone().into();
    }
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2});
    let mut chunks = interleaved(rng, parts);
    chunks.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}));
    let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
    (json!({"id": "c", "model": "m", "object": "chat.completion", "choices": [choice], "usage": usage}), chunks)
}

fn anthropic(rng: &mut Rng, reply: &Reply) -> (Value, Vec<Value>) {
    let mut blocks = vec![
        (json!({"type": "thinking", "thinking": reply.thought}), "thinking", "thinking_delta"),
        (json!({"type": "text", "text": reply.text}), "text", "text_delta"),
    ];
    let call =
        |input| (json!({"type": "tool_use", "id": "c", "name": "f", "input": input}), "input", "input_json_delta");
    blocks.extend(reply.calls.iter().map(call));
    let mut whole =
        json!({"type": "message", "role": "assistant", "model": "m", "content": [], "usage": {"input_tokens": 9}});
    let mut chunks = vec![json!({"type": "message_start", "message": whole})];
    for (index, (block, key, tag)) in blocks.iter().enumerate() {
        let (mut start, is_call) = (block.clone(), *key == "input");
        start[key] = if is_call { json!({}) } else { json!("") };
        chunks.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        let text = block[key].as_str().map_or_else(|| block[key].to_string(), String::from);
        let key = if is_call { "partial_json" } else { key };
        chunks.extend(cut(
            rng,
            &text,
            |piece| json!({"type": "content_block_delta", "index": index, "delta": {"type": tag, key: piece}}),
        ));
    }
    chunks.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}));
    whole["content"] = blocks.into_iter().map(|(block, ..)| block).collect();
    (whole["stop_reason"], whole["usage"]["output_tokens"]) = (json!("end_turn"), json!(2));
    (whole, chunks)
}

/// The last chunk has no output, as on some servers, so that the deltas have to add up to it.
fn responses(rng: &mut Rng, reply: &Reply) -> (Value, Vec<Value>) {
    let call = |arguments: &str| json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments});
    let mut items = vec![
        (json!({"type": "reasoning"}), "reasoning_summary_text", reply.thought.clone()),
        (json!({"type": "message", "role": "assistant"}), "output_text", reply.text.clone()),
    ];
    items.extend(reply.calls.iter().map(|arguments| (call(""), "function_call_arguments", arguments.to_string())));
    let parts = items.iter().enumerate().map(|(index, (item, event, text))| {
        let more =
            |piece: &str| json!({"type": format!("response.{event}.delta"), "output_index": index, "delta": piece});
        [vec![json!({"type": "response.output_item.added", "output_index": index, "item": item})], cut(rng, text, more)]
            .concat()
    });
    let parts = parts.collect();
    let mut chunks = interleaved(rng, parts);
    let mut whole = json!({"object": "response", "model": "m", "status": "completed", "usage": {"input_tokens": 9}});
    chunks.push(json!({"type": "response.completed", "response": whole}));
    let said = [
        json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": reply.thought}]}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}),
    ];
    whole["output"] =
        said.into_iter().chain(reply.calls.iter().map(|arguments| call(&arguments.to_string()))).collect();
    (whole, chunks)
}

#[test]
fn a_stream_cut_anywhere_gives_the_span_of_the_whole_response() {
    let rng = &mut Rng::with_seed(4);
    let capture = common::run(&[], || {
        for api in [chat, anthropic, responses].repeat(100) {
            let reply = any_reply(rng);
            let (whole, chunks) = api(rng, &reply);
            info_span!("jido.composer.llm", response = %whole);
            send(&info_span!("jido.composer.llm"), &chunks);
        }
    });
    let spans = capture.spans();
    assert_eq!(spans.len(), 600);
    for pair in spans.chunks(2) {
        let [whole, streamed] = [&pair[0], &pair[1]].map(|span| {
            let mut attributes = attributes(span);
            attributes.retain(|key, _| key != FIRST_TOKEN && key != "output.value");
            (span.name.clone(), span.status.clone(), attributes, span.json("output.value").unwrap())
        });
        assert_eq!(whole, streamed);
    }
}
