//! LLM spans.

use std::borrow::Cow;

use super::draft::{Draft, Name, Payload, Source, cleaned};
use super::keys::{self, Item};
use super::{messages, metadata, prompt};
use crate::providers::message::{self, Message};
use crate::providers::{self, Api};
use crate::raw::{Reply, Value};
use crate::redact::bodies::{self, TOOL_KEYS};
use crate::schema::Meaning;
use crate::util::json::{self, Json, JsonExt};

pub(super) fn write(draft: &mut Draft<'_>) -> Name {
    let request = draft.source(Meaning::Request);
    let request = request.as_ref().map(|source| draft.payload(source));
    let body = request.as_ref().map_or(&Json::Null, Payload::json);
    let api = draft.raw.reply().and_then(|reply| reply.api).or_else(|| Api::of_request(body));

    let name = model(draft, api, body);
    draft.put_tokens(&keys::LLM_TOKENS);
    if let Some(cost) = draft.take(Meaning::Cost, Value::float) {
        draft.put("llm.cost.total", cost);
    }
    let reply = draft.raw.reply().and_then(Reply::body);
    let source = reply.map(|(text, _)| Source { name: "response", meaning: Meaning::Response, text: text.clone() });
    let response = source.as_ref().zip(reply).map(|(source, (_, json))| draft.parsed(source, json.cloned()));
    let answer = response.as_ref().map_or(&Json::Null, Payload::json);
    output(draft, response.as_ref());
    parameters(draft, api, body);
    prompt::template(draft);
    tools(draft, body, api.and_then(|api| (api.tools)(body, answer)));
    input(draft, request.as_ref());
    if let Some(api) = api {
        beside_messages(draft, api, body, answer);
    }
    name
}

fn beside_messages(draft: &mut Draft<'_>, api: &Api, request: &Json<'_>, response: &Json<'_>) {
    for (index, text) in providers::prompts(request).enumerate() {
        draft.put_item(Item::new("llm.prompts", index), "prompt.text", Some(text.to_owned()));
    }
    for (index, text) in providers::completions(response).enumerate() {
        draft.put_item(Item::new("llm.choices", index), "completion.text", Some(text.to_owned()));
    }
    for (index, url) in providers::images(request, response).enumerate() {
        draft.put_item(Item::new("output.images", index), "image.url", Some(url.into_owned()));
    }
    draft.details.extend((api.details)(request, response).into_iter().map(|(key, value)| (key, value.into_static())));
}

fn model(draft: &mut Draft<'_>, api: Option<&'static Api>, request: &Json<'_>) -> Name {
    let raw = draft.raw;
    draft.label(Meaning::Model);
    draft.label(Meaning::Provider);
    draft.take(Meaning::Iteration, Value::int);
    let (provider, model) = raw.model();
    let model = model.map(cleaned);
    let provider =
        provider.map(|provider| cleaned(provider).to_lowercase()).or_else(|| api?.provider.map(String::from));
    draft.put(keys::MODEL, model.as_deref().unwrap_or("unknown").to_owned());
    draft.put_text("llm.system", api.map(|api| api.system).or(provider.as_deref()));
    draft.put_text("llm.provider", provider);
    draft.put_text("llm.request.model_name", request.at("model").str());
    let answered = raw.reply().and_then(Reply::body).and_then(|(_, json)| json?.at("model").str());
    draft.put_text("llm.response.model_name", answered);
    match (model, raw.number) {
        (Some(model), Some(number)) => format!("{model} #{number}").into(),
        (Some(model), None) => model.into_owned().into(),
        (None, _) => "llm_call".into(),
    }
}

/// Writes one list of messages, and keeps the one that stands for the whole.
struct Transcript<'j> {
    list: &'static str,
    /// The last message of this role is kept.
    role: &'static str,
    count: usize,
    kept: Option<Message<'j>>,
}

impl<'j> Transcript<'j> {
    fn new(list: &'static str, role: &'static str) -> Self {
        Transcript { list, role, count: 0, kept: None }
    }

    fn push(&mut self, draft: &mut Draft<'_>, message: Message<'j>) {
        messages::write(draft, Item::new(self.list, self.count), &message);
        self.count += 1;
        self.keep(message);
    }

    fn keep(&mut self, message: Message<'j>) {
        if message.role.eq_ignore_ascii_case(self.role) && message.has_text() {
            self.kept = Some(message);
        }
    }

    /// Writes the kept message's text as the span's input or output, or else all of `payload`.
    fn sum_up(self, draft: &mut Draft<'_>, side: keys::Side, payload: &Payload<'_>) {
        match self.kept.and_then(Message::into_text) {
            Some(text) => draft.put_value(side, &text.into()),
            None => draft.put_payload(side, payload),
        }
    }
}

/// Writes a list of messages as only the input or output that it amounts to.
pub(super) fn sum_up(draft: &mut Draft<'_>, side: keys::Side, meaning: Meaning, role: &'static str) {
    if let Some(source) = draft.source(meaning) {
        let (payload, mut transcript) = (draft.payload(&source), Transcript::new("", role));
        message::list(payload.json(), role, &mut |message| transcript.keep(message));
        transcript.sum_up(draft, side, &payload);
    }
}

fn input(draft: &mut Draft<'_>, request: Option<&Payload<'_>>) {
    let (system, history) = (draft.source(Meaning::System), draft.source(Meaning::InputMessages));
    let system = system.as_ref().map(|source| draft.payload(source));
    let history = history.as_ref().map(|source| draft.payload(source));
    let mut transcript = Transcript::new(keys::INPUT_MESSAGES, "user");
    let mut emit = |message| transcript.push(draft, message);
    let listed = history.as_ref().map_or(&Json::Null, Payload::json);
    // rig puts its system prompt in both fields.
    if let Some(system) = &system
        && listed.list().first().is_none_or(|first| first.at("role").str() != Some("system"))
    {
        message::system(system.json(), &mut emit);
    }
    match request {
        Some(request) if listed.is_null() => providers::inputs(request.json(), &mut emit),
        _ => message::list(listed, "user", &mut emit),
    }
    match (request, &history) {
        // What a cap would take from the list must still be somewhere.
        (None, Some(history)) if draft.overflows() => draft.put_payload(keys::INPUT, history),
        _ if own_input(draft).is_some() => {}
        (Some(request), _) => draft.put_payload(keys::INPUT, request),
        (None, Some(history)) => transcript.sum_up(draft, keys::INPUT, history),
        (None, None) => {}
    }
}

/// The `input` field may hold messages, images and all.
fn own_input(draft: &mut Draft<'_>) -> Option<()> {
    let source = draft.source(Meaning::Input)?;
    if bodies::may_edit(draft.raw.privacy, &source.text) {
        let json = json::parse(&source.text).unwrap_or(json::string(&source.text));
        let payload = draft.parsed(&source, Some(json));
        if payload.edited {
            draft.put_payload(keys::INPUT, &payload);
            return Some(());
        }
    }
    draft.put_value(keys::INPUT, &source.text);
    Some(())
}

fn output(draft: &mut Draft<'_>, response: Option<&Payload<'_>>) {
    let reply = draft.raw.reply();
    if reply.is_some_and(|reply| reply.unreadable_chunk) {
        draft.unreadable.get_or_insert("chunk");
    }
    let said = draft.source(Meaning::OutputMessages);
    let said = said.as_ref().map(|source| draft.payload(source));
    let listed = said.as_ref().map_or(&Json::Null, Payload::json);

    let mut transcript = Transcript::new(keys::OUTPUT_MESSAGES, "assistant");
    let mut emit = |message| transcript.push(draft, message);
    match response.zip(reply.and_then(|reply| reply.api)) {
        Some((response, api)) if listed.is_null() => (api.outputs)(response.json(), &mut emit),
        _ => message::list(listed, "assistant", &mut emit),
    }
    match (response, &said) {
        _ if draft.put_field(keys::OUTPUT, Meaning::Output).is_some() => {}
        (Some(response), _) => draft.put_payload(keys::OUTPUT, response),
        (None, Some(said)) => transcript.sum_up(draft, keys::OUTPUT, said),
        (None, None) => {}
    }

    // The GenAI conventions have a list of reasons, or one on each message, where rig writes `unknown`.
    let first_of = |text: Cow<'_, str>| {
        json::parse(&text).and_then(|list| Some(list.items().first()?.str()?.to_owned())).unwrap_or(text.into_owned())
    };
    let in_message = || listed.list().first()?.at("finish_reason").str().filter(|reason| *reason != "unknown");
    let reason = draft.label(Meaning::FinishReason).map(first_of);
    draft.put_text(
        "llm.finish_reason",
        reason.as_deref().or_else(|| reply?.finish_reason.as_deref()).or_else(in_message),
    );
    if let Some(wait) = reply.and_then(|reply| reply.first_token) {
        draft.put("llm.time_to_first_token_ms", wait.as_micros() as f64 / 1e3);
    }
}

fn parameters(draft: &mut Draft<'_>, api: Option<&'static Api>, request: &Json<'_>) {
    let is_parameter = |key: &str, value: &Json<'_>| match key {
        "messages" | "input" | "system" | "instructions" => false,
        "prompt" => !value.pairs().is_empty(),
        "model" => api.is_none_or(|api| api.model_is_parameter),
        key => !TOOL_KEYS.contains(&key),
    };
    let from_body = request.pairs().iter().filter(|(key, value)| is_parameter(key, value));
    let mut parameters: Vec<_> = from_body.map(|(key, value)| (&**key, value.clone())).collect();
    for field in draft.raw.fields.all(Meaning::Parameter) {
        draft.mark_used(field);
        let key = field.name.trim_start_matches("gen_ai.request.");
        parameters.retain(|(known, _)| *known != key);
        parameters.push((key, parameter(draft.value(field))));
    }
    if !parameters.is_empty() || !request.pairs().is_empty() {
        draft.put("llm.invocation_parameters", json::object(parameters).compact());
    }
}

fn parameter(value: &Value) -> Json<'_> {
    match (value, value.float()) {
        (Value::Text(text), Some(number)) => text.trim().parse().map_or(Json::Float(number), Json::Int),
        // `tracing` widens an `f32`, which turns 0.7 into 0.699999988079071.
        (Value::Float(_), Some(wide)) if f64::from(wide as f32) == wide => {
            Json::Float((wide as f32).to_string().parse().unwrap_or(wide))
        }
        _ => metadata::json_of(value),
    }
}

fn tools(draft: &mut Draft<'_>, request: &Json<'_>, offered: Option<Vec<&Json<'_>>>) {
    let source = draft.source(Meaning::Tools);
    let given = source.as_ref().map(|source| draft.payload(source).json.unwrap_or(json::string(&source.text)));
    let tools = match (&given, offered) {
        (None, Some(offered)) => offered,
        (given, _) => given.as_ref().unwrap_or(request.first(TOOL_KEYS)).list().iter().collect(),
    };
    for (index, tool) in tools.into_iter().enumerate() {
        draft.put_item(Item::new("llm.tools", index), "tool.json_schema", tool.text().map(String::from));
    }
}
