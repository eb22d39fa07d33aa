//! The agent run that every contender traces: 1 agent, 3 iterations, 3 model calls and 6 tools.

use serde::Serialize;
use serde_json::json;

pub(crate) const SPANS: usize = 13;
pub(crate) const MODEL: &str = "gpt-4o";
pub(crate) const ARGUMENTS: &str = r#"{"city":"Oslo","days":3}"#;
pub(crate) const RESULT: &str = r#"{"sky":"rain","celsius":7,"wind":"north-west"}"#;

#[derive(Clone, Serialize)]
pub(crate) struct Message {
    pub(crate) role: &'static str,
    pub(crate) content: String,
}

/// One model call, in every form that an application might have it in.
pub(crate) struct Call {
    pub(crate) messages: Vec<Message>,
    pub(crate) reply: [Message; 1],
    pub(crate) messages_json: String,
    pub(crate) reply_json: String,
    pub(crate) request: String,
    pub(crate) response: String,
    /// Each chunk, and the text in it.
    pub(crate) chunks: Vec<(String, String)>,
    pub(crate) parts_json: String,
    pub(crate) reply_parts_json: String,
}

pub(crate) struct Script {
    pub(crate) query: String,
    pub(crate) calls: Vec<Call>,
}

/// Prose with some quotes, line breaks and letters outside ASCII.
fn prose(random: &mut fastrand::Rng, bytes: usize) -> String {
    const WORDS: &str = "the of and weather forecast tomorrow light rain in with a chance wind station Tromsø reports that will be \
                         degrees morning please check again for my trip to is it \"severe\" note: later.\n";
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut text = String::new();
    while text.len() < bytes {
        text.extend([words[random.usize(..words.len())], " "]);
    }
    text + "end."
}

impl Call {
    pub(crate) fn new(messages: Vec<Message>, reply: Message) -> Call {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120});
        let chunk = |delta, finish, usage| {
            let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
            json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL, "choices": choices, "usage": usage}).to_string()
        };
        let words = reply
            .content
            .split_inclusive(' ')
            .map(|word| (chunk(json!({"content": word}), None, None), word.to_owned()));
        let chunks = words.chain([(chunk(json!({}), Some("stop"), Some(&usage)), String::new())]).collect();
        let choices = json!([{"index": 0, "message": reply, "finish_reason": "stop"}]);
        let parts = |messages: &[Message]| {
            let messages = messages
                .iter()
                .map(|message| json!({"role": message.role, "parts": [{"type": "text", "content": message.content}]}));
            serde_json::Value::from_iter(messages).to_string()
        };
        let (reply, messages_json) = ([reply], serde_json::to_string(&messages).unwrap());
        Call {
            request: format!(r#"{{"model":"{MODEL}","messages":{messages_json}}}"#),
            response: json!({"id": "chatcmpl-1", "object": "chat.completion", "model": MODEL, "choices": choices, "usage": usage}).to_string(),
            reply_json: serde_json::to_string(&reply).unwrap(),
            parts_json: parts(&messages),
            reply_parts_json: parts(&reply),
            messages_json,
            chunks,
            messages,
            reply,
        }
    }
}

impl Script {
    /// The history has `messages` at the second call; each call adds a reply and a question. Messages
    /// are `bytes` long on average, and no two scripts share one.
    pub(crate) fn new(seed: u64, messages: usize, bytes: usize, reply_bytes: usize) -> Script {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut say = |role, bytes: usize| {
            let bytes = random.usize(bytes / 2..=bytes * 3 / 2);
            Message { role, content: prose(&mut random, bytes) }
        };
        let mut history: Vec<_> = (0..messages - 2).map(|n| say(["assistant", "user"][n % 2], bytes)).collect();
        let calls = (0..3).map(|_| {
            let call = Call::new(history.clone(), say("assistant", reply_bytes));
            history.extend([call.reply[0].clone(), say("user", bytes)]);
            call
        });
        let calls = calls.collect();
        Script { query: say("user", 60).content, calls }
    }

    pub(crate) fn answer(&self) -> &str {
        &self.calls[2].reply[0].content
    }
}
