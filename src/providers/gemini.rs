//! Gemini's `generateContent`, at Google AI and on Vertex. Both take each key in camel case or with underscores.

use std::collections::BTreeMap;

use super::route::Route;
use super::stream::{self, append, overlay};
use super::{Api, Details, InBody, InMessage, media, message};
use crate::model::{Call, Message, Part, Tokens, ToolCall};
use crate::schema::Count;
use crate::util::json::{self, Json};

pub(super) static API: Api = Api {
    system: "google",
    provider: Some("google"),
    model_is_parameter: false,
    routes: &[Route::llm(&[":generateContent", ":streamGenerateContent"], &[&["contents"]])],
    body_keys: &[
        (InBody::Messages, &["contents", "systemInstruction", "system_instruction"]),
        (InBody::Tools, &["tools"]),
        (InBody::Output, &["candidates"]),
        (InBody::Settings, &["generationConfig", "generation_config"]),
        (InBody::Parameter, &["toolConfig", "tool_config"]),
        (InBody::Parameter, &["safetySettings", "safety_settings", "cachedContent", "cached_content"]),
        (InBody::Envelope, &["model", "modelVersion", "model_version", "responseId", "createTime"]),
        (InBody::Envelope, &["usageMetadata", "usage_metadata"]),
    ],
    message_keys: &[
        (InMessage::Structure, &["thoughtSignature", "finishReason", "toolType", "tool_type", "language", "outcome"]),
        (InMessage::Nested, &["functionCall", "functionResponse", "function_response"]),
        (InMessage::Nested, &["toolCall", "tool_call", "toolResponse", "tool_response"]),
        (InMessage::Source, &["inlineData", "inline_data", "fileData", "file_data"]),
    ],
    is_request: |body| body.has("contents"),
    is_response,
    is_chunk: is_response,
    finish_reason,
    tokens,
    read,
    block,
    merger: || Box::<Merger>::default(),
};

/// The value under a key that is given in camel case, however it is written.
fn get<'a, 'j>(json: &'a Json<'j>, key: &str) -> &'a Json<'j> {
    let is_it = |known: &str| {
        let mut letters = known.bytes().filter(|byte| *byte != b'_');
        key.bytes().all(|byte| letters.next().is_some_and(|own| own.eq_ignore_ascii_case(&byte)))
            && letters.next().is_none()
    };
    json.pairs().iter().find(|(known, _)| is_it(known)).map_or(&json::NULL, |(_, value)| value)
}

fn is_response(body: &Json<'_>) -> bool {
    let has_candidates = body.at("candidates").items().first().is_some_and(|first| !first.pairs().is_empty());
    has_candidates || body.has("usageMetadata") || body.has("promptFeedback")
}

/// It reads that of an OpenAI choice too, whose key differs only in its spelling.
pub(super) fn candidates_reason<'j>(candidate: &'j Json<'j>) -> Option<&'j str> {
    // Vertex can send an enum as its number.
    const NUMBERED: &str =
        "STOP MAX_TOKENS SAFETY RECITATION OTHER BLOCKLIST PROHIBITED_CONTENT SPII MALFORMED_FUNCTION_CALL MODEL_ARMOR";
    let by_number = |reason: &Json<'_>| NUMBERED.split(' ').nth(usize::try_from(reason.int()?).ok()?.checked_sub(1)?);
    let reason = get(candidate, "finishReason");
    specified(reason).or_else(|| by_number(reason))
}

fn specified<'j>(reason: &'j Json<'j>) -> Option<&'j str> {
    reason.word().filter(|reason| !reason.ends_with("_UNSPECIFIED"))
}

fn block_reason<'j>(body: &'j Json<'j>) -> Option<&'j str> {
    let blocked = get(get(body, "promptFeedback"), "blockReason");
    specified(blocked).or(blocked.int().filter(|code| *code > 0).map(|_| "BLOCKED"))
}

fn finish_reason<'j>(body: &'j Json<'j>) -> Option<&'j str> {
    body.at("candidates").items().iter().find_map(candidates_reason).or_else(|| block_reason(body))
}

pub(super) fn tokens(body: &Json<'_>) -> Tokens {
    let (usage, mut tokens) = (get(body, "usageMetadata"), Tokens::default());
    for (count, key) in [
        (Count::Prompt, "promptTokenCount"),
        (Count::Prompt, "toolUsePromptTokenCount"),
        (Count::Completion, "candidatesTokenCount"),
        (Count::Completion, "thoughtsTokenCount"),
        (Count::Reasoning, "thoughtsTokenCount"),
        (Count::CacheRead, "cachedContentTokenCount"),
        (Count::Total, "totalTokenCount"),
    ] {
        tokens.raise(count, get(usage, key).int());
    }
    for (count, key) in
        [(Count::PromptAudio, "promptTokensDetails"), (Count::CompletionAudio, "candidatesTokensDetails")]
    {
        let audio = get(usage, key).items().iter().find(|of| of.at("modality").str() == Some("AUDIO"));
        tokens.set(count, audio.and_then(|audio| get(audio, "tokenCount").int()));
    }
    tokens
}

fn read<'j>(request: &'j Json<'j>, response: &'j Json<'j>, call: &mut Call<'j>) -> Details<'j> {
    let system = get(request, "systemInstruction");
    message::system(if system.has("parts") { system.at("parts") } else { system }, &mut call.input_messages);
    message::list(request.at("contents"), "user", &mut call.input_messages);
    let candidates = response.at("candidates").items();
    for content in candidates.iter().map(|candidate| candidate.at("content")) {
        if content.has("parts") || content.str().is_some() {
            message::read(content, "assistant", &mut call.output_messages);
        }
    }
    // One entry holds any number of functions, or one of Google's own tools.
    let tools = request.at("tools").list().iter().flat_map(|tool| match get(tool, "functionDeclarations") {
        Json::Null => std::slice::from_ref(tool),
        functions => functions.list(),
    });
    call.tools = tools.filter_map(Json::text).collect();
    let first = candidates.first().unwrap_or(&json::NULL);
    let details = [
        ("finish_message", get(first, "finishMessage")),
        ("web_search_queries", get(get(first, "groundingMetadata"), "webSearchQueries")),
    ];
    details.into_iter().filter(|(_, value)| !value.list().is_empty()).map(|(key, value)| (key, value.clone())).collect()
}

/// The inline or uploaded file of a part.
pub(super) fn file<'a, 'j>(part: &'a Json<'j>) -> &'a Json<'j> {
    part.first(&["inlineData", "inline_data", "fileData", "file_data"])
}

fn file_part<'j>(part: &'j Json<'j>) -> Option<Part<'j>> {
    let file = Some(file(part)).filter(|file| !file.is_null())?;
    let is_video =
        || get(file, "fileUri").str().is_some_and(|url| url.contains("youtube.com/") || url.contains("youtu.be/"));
    let tag = media::mime_type(file).map_or_else(|| if is_video() { "video" } else { "document" }, media::tag_of);
    Some(media::part(file, tag))
}

fn block<'j>(part: &'j Json<'j>, message: &mut Message<'j>, messages: &mut Vec<Message<'j>>) -> bool {
    let signature = get(part, "thoughtSignature").text();
    let [call, result, hosted_call, code] =
        ["functionCall", "functionResponse", "toolCall", "executableCode"].map(|key| get(part, key));
    if !call.is_null() {
        message.calls.push(ToolCall { signature, ..message::call(call) });
    } else if !hosted_call.is_null() {
        message.calls.push(ToolCall {
            signature,
            name: get(hosted_call, "toolType").text(),
            ..message::call(hosted_call)
        });
    } else if !code.is_null() {
        let (name, arguments) = (Some("executableCode".into()), code.text());
        message.calls.push(ToolCall { id: code.at("id").text(), name, arguments, signature });
    } else if !result.is_null() {
        let mut said = message::tool_result(result.at("id"), result.at("response"));
        said.name = result.at("name").text();
        said.parts.extend(result.at("parts").items().iter().filter_map(file_part));
        messages.push(said);
    } else if let Some(file) = file_part(part) {
        message.parts.push(Part { signature, ..file });
    } else if let Some(tag) = ["codeExecutionResult", "toolResponse"].into_iter().find(|key| !get(part, key).is_null())
    {
        message.parts.push(Part { signature, ..Part::new("tool_result", get(part, tag).text()) });
    } else if part.has("thought") || signature.is_some() {
        let tag = if *part.at("thought") == Json::Bool(true) { "reasoning" } else { "text" };
        message.parts.push(Part { signature, ..Part::new(tag, part.at("text").text()) });
    } else {
        return false;
    }
    true
}

#[derive(Default)]
struct Merger {
    body: Json<'static>,
    candidates: BTreeMap<i64, Json<'static>>,
}

impl stream::Merger for Merger {
    fn push(&mut self, chunk: &Json<'_>, _: &str) -> bool {
        // The last counts are whole, but on Vertex most chunks have a `usageMetadata` without any.
        let [known, more] = [&self.body, chunk].map(|of| of.at("usageMetadata").has("totalTokenCount"));
        let except: &[_] = if known && !more { &["candidates", "usageMetadata"] } else { &["candidates"] };
        overlay(&mut self.body, chunk, except);
        let mut generated = false;
        for (position, more) in (0..).zip(chunk.at("candidates").items()) {
            let candidate = self.candidates.entry(more.at("index").int().unwrap_or(position)).or_default();
            let content = candidate.entry("content");
            overlay(content, more.at("content"), &["parts"]);
            for part in more.at("content").at("parts").items() {
                generated |= part.at("text").str() != Some("");
                add_part(content.entry("parts").items_mut(), part);
            }
            overlay(candidate, more, &["content"]);
        }
        generated
    }

    fn held(&self) -> Vec<&Json<'static>> {
        self.candidates.values().chain([&self.body]).collect()
    }

    fn finish(mut self: Box<Self>) -> (Json<'static>, bool) {
        let have_ended =
            !self.candidates.is_empty() && self.candidates.values().all(|of| candidates_reason(of).is_some());
        let finished = have_ended || block_reason(&self.body).is_some();
        *self.body.entry("candidates") = json::array(self.candidates.into_values());
        (self.body, finished)
    }
}

fn add_part(parts: &mut Vec<Json<'static>>, part: &Json<'_>) {
    let is_thought = |part: &Json<'_>| *part.at("thought") == Json::Bool(true);
    let call = part.at("functionCall");
    match parts.last_mut() {
        Some(last)
            if last.has("text")
                && part.has("text")
                && is_thought(last) == is_thought(part)
                && !(last.has("thoughtSignature") && part.has("thoughtSignature")) =>
        {
            append(last.entry("text"), part.at("text"));
            overlay(last, part, &["text"]);
        }
        // Vertex can stream a call's arguments, in parts that have no name.
        Some(last) if last.has("functionCall") && !call.is_null() && call.at("name").word().is_none() => {
            add_arguments(last.entry("functionCall"), call)
        }
        _ if part.at("text").str() == Some("") && part.pairs().len() == 1 => {}
        _ if call.has("partialArgs") || call.has("willContinue") => {
            let mut started = part.owned();
            *started.entry("functionCall") = Json::Null;
            add_arguments(started.entry("functionCall"), call);
            parts.push(started);
        }
        _ => parts.push(part.owned()),
    }
}

fn add_arguments(call: &mut Json<'static>, more: &Json<'_>) {
    const DEEPEST: usize = 64;
    overlay(call, more, &["partialArgs", "willContinue"]);
    for piece in more.at("partialArgs").items() {
        // A path such as `$.stops[0].city`.
        let steps = piece.at("jsonPath").str().unwrap_or_default().split(['.', '[']).skip(1).take(DEEPEST);
        let place =
            steps.fold(call.entry("args"), |place, step| match step.strip_suffix(']').map(str::parse::<usize>) {
                Some(Ok(index)) => {
                    let items = place.items_mut();
                    let index = index.min(items.len());
                    items.resize(items.len().max(index + 1), Json::Null);
                    &mut items[index]
                }
                _ => place.entry(step.trim_end_matches(']').trim_matches(['\'', '"'])),
            });
        append(place, piece.first(&["stringValue", "numberValue", "boolValue"]));
    }
}
