//! A call to a language model. Each explicit field wins over what a body says.

use super::fields::Reader;
use crate::model::{Call, Content, Detail, Message, Payload, Status};
use crate::providers::{self, Api, InBody, message, route};
use crate::raw::Value;
use crate::schema::Meaning;
use crate::util::json::{self, Json};
use crate::util::text::{self, Text};

pub(super) fn read<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>) -> Option<Text<'a>> {
    let (raw, request, response) = (reader.raw, reader.json(Meaning::Request), reader.json(Meaning::Response));
    let answering_api = raw.reply().and_then(|reply| reply.api);
    let api = answering_api.or_else(|| Api::of_request(request, raw.url()));
    // A request that only looks like an API's shows it in the answer.
    let sure_api = api.filter(|_| answering_api.is_some() || response.is_null() || raw.status == Status::Error);
    let model = raw.model().1;
    content.provider = content.provider.take().or_else(|| Some(sure_api?.provider?.into()));
    reader.label(Meaning::Provider);
    reader.take(Meaning::Iteration, Value::int);

    let request = if api.is_some() { request } else { &json::NULL };
    let offered =
        request.pairs().iter().find(|(key, tools)| !tools.is_null() && InBody::of(key, api) == Some(InBody::Tools));
    // A provider serves the models of others too, so a body of no known API is of no known system.
    let has_body = raw.fields.has_any([Meaning::Request, Meaning::Response])
        || raw.reply().is_some_and(|reply| reply.has_unreadable_chunk);
    let by_provider = || {
        content.provider.clone().filter(|_| !has_body).map(|name| if name == "aws" { "amazon".into() } else { name })
    };
    let in_url = || route::model(raw.url()?);
    let mut call = Box::new(Call {
        system: sure_api.map(|api| api.system.into()).or_else(by_provider),
        response_id: response
            .first(&["id", "responseId"])
            .word()
            .or_else(|| raw.fields.named("gen_ai.response.id")?.str())
            .map(Text::from),
        request_model: providers::model(request).map(Text::from).or_else(in_url),
        response_model: providers::model(response).map(Text::from),
        first_token: raw.first_token().inspect(|_| _ = reader.take(Meaning::FirstChunk, Some)),
        tools: offered.iter().flat_map(|(_, tools)| tools.list()).filter_map(Json::text).collect(),
        ..Call::default()
    });
    content.parameters = parameters(reader, api, request);
    if let Some(api) = api {
        reader.details = (api.read)(request, answering_api.map_or(&json::NULL, |_| response), &mut call);
    }
    match (reader.text(Meaning::Tools), reader.json(Meaning::Tools)) {
        (Some(text), Json::Null) => call.tools = vec![text],
        (Some(_), tools) => call.tools = tools.list().iter().filter_map(Json::text).collect(),
        (None, _) => {}
    }
    inputs(reader, content, &mut call);
    outputs(reader, content, &mut call);
    content.template = super::template(reader);
    content.detail = Detail::Call(call);
    content.model = model.clone();
    Some(match (model, raw.number) {
        (Some(model), Some(number)) => format!("{model} #{number}").into(),
        (model, _) => model.unwrap_or("llm_call".into()),
    })
}

fn inputs<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>, call: &mut Call<'a>) {
    let (listed, messages) = (reader.json(Meaning::InputMessages), &mut call.input_messages);
    if !listed.is_null() {
        messages.clear();
        message::list(listed, "user", messages);
    }
    // rig puts its system prompt in both fields.
    if let Some(text) =
        reader.text(Meaning::System).filter(|_| messages.first().is_none_or(|first| first.role != "system"))
    {
        let mut prompt = Vec::new();
        match reader.json(Meaning::System) {
            Json::Null => prompt.extend((text != text::REDACTED).then(|| Message::new("system", Some(text)))),
            parts => message::system(parts, &mut prompt),
        }
        messages.splice(..0, prompt);
    }
    let history = reader.payload(Meaning::InputMessages);
    if content.input.is_none() && reader.raw.fields.has_any([Meaning::Request]) {
        content.input = reader.payload(Meaning::Request);
    } else if content.input.is_none() && history.is_some() {
        content.input = last_said(messages, "user").or(history.clone());
    }
    call.history = history.filter(|_| reader.take(Meaning::Request, Some).is_none());
}

fn outputs<'a>(reader: &mut Reader<'a>, content: &mut Content<'a>, call: &mut Call<'a>) {
    let listed = reader.json(Meaning::OutputMessages);
    if !listed.is_null() {
        call.output_messages.clear();
        message::list(listed, "assistant", &mut call.output_messages);
    }
    let (response, said) = (reader.payload(Meaning::Response), reader.payload(Meaning::OutputMessages));
    let gist = || said.map(|said| last_said(&call.output_messages, "assistant").unwrap_or(said));
    content.output = content.output.take().or(response).or_else(gist);

    // The GenAI conventions have a list of reasons, or one on each message, where rig writes `unknown`.
    let first_of = |text: Text<'a>| {
        let first = json::parse(&text).and_then(|list| Some(list.items().first()?.str()?.to_owned()));
        first.map_or(text, Text::from)
    };
    let in_message = || listed.list().first()?.at("finish_reason").str().filter(|reason| *reason != "unknown");
    call.finish_reason = reader.label(Meaning::FinishReason).map(first_of).or_else(|| Some(in_message()?.into()));
}

/// The text of the last message of `role`, which stands for the whole list.
fn last_said<'a>(messages: &[Message<'a>], role: &str) -> Option<Payload<'a>> {
    let text = messages.iter().rev().filter(|message| message.role == role).find_map(Message::text)?;
    Some(Payload::of(text, None))
}

/// A list of messages, as only the input or output that it amounts to.
pub(super) fn gist<'a>(reader: &mut Reader<'a>, meaning: Meaning, role: &'a str) -> Option<Payload<'a>> {
    let (whole, mut messages) = (reader.payload(meaning)?, Vec::new());
    message::list(reader.json(meaning), role, &mut messages);
    last_said(&messages, role).or(Some(whole))
}

fn parameters<'a>(reader: &mut Reader<'a>, api: Option<&Api>, request: &'a Json<'a>) -> Option<Text<'a>> {
    let is_parameter = |key: &str, value: &Json<'_>| match key {
        "prompt" => !value.pairs().is_empty(),
        "documents" | "promptVariables" => false,
        "model" | "modelId" => api.is_none_or(|api| api.model_is_parameter),
        key => !matches!(InBody::of(key, api), Some(InBody::Messages | InBody::Tools | InBody::Images)),
    };
    let from_body = request.pairs().iter().filter(|(key, value)| is_parameter(key, value));
    let from_body = from_body.flat_map(|pair @ (key, value)| match value {
        Json::Object(_) if InBody::of(key, api) == Some(InBody::Settings) => value.pairs(),
        _ => std::slice::from_ref(pair),
    });
    let mut parameters = json::object(from_body.map(|(key, value)| (&**key, value.clone())));
    for field in reader.raw.fields.all(Meaning::Parameter) {
        reader.mark_used(field);
        *parameters.entry(field.name.trim_start_matches("gen_ai.request.")) = parameter(&field.value);
    }
    (!parameters.pairs().is_empty() || !request.pairs().is_empty()).then(|| parameters.compact().into())
}

fn parameter(value: &Value) -> Json<'_> {
    match (value, value.float()) {
        (Value::Text(text), Some(number)) => text.trim().parse::<i64>().map_or(json::number(number), json::number),
        (Value::Float(_), Some(wide)) => json::number(format_args!("{:?}", text::unwidened(wide))),
        _ => value.json(),
    }
}
