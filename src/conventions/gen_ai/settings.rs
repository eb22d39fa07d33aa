//! A call's parameters and tool definitions, whichever way its provider spells them.

use crate::conventions::Attributes;
use crate::model::Scalar;
use crate::util::json::{self, Json};
use crate::util::text::Text;

enum Type {
    Float,
    Int,
    Bool,
    Texts,
}

/// Each attribute, and the parameters that give it.
#[rustfmt::skip]
const PARAMETERS: [(&str, Type, &[&str]); 11] = [
    ("temperature",       Type::Float, &["temperature"]),
    ("top_p",             Type::Float, &["top_p", "topP", "p"]),
    ("top_k",             Type::Float, &["top_k", "topK", "k"]),
    ("frequency_penalty", Type::Float, &["frequency_penalty", "frequencyPenalty"]),
    ("presence_penalty",  Type::Float, &["presence_penalty", "presencePenalty"]),
    ("max_tokens",        Type::Int,   &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens", "max_new_tokens", "num_predict"]),
    ("seed",              Type::Int,   &["seed"]),
    ("choice.count",      Type::Int,   &["n", "candidateCount", "candidate_count", "choice.count"]),
    ("stream",            Type::Bool,  &["stream"]),
    ("stop_sequences",    Type::Texts, &["stop_sequences", "stop", "stopSequences"]),
    ("encoding_formats",  Type::Texts, &["encoding_formats", "encoding_format", "embedding_types"]),
];

pub(super) fn write(out: &mut Attributes<'_>, parameters: &Json<'_>) {
    if parameters.pairs().iter().all(|(key, _)| key == "model") {
        return;
    }
    out.within("gen_ai.request.", |out| {
        for (key, of_type, names) in PARAMETERS {
            let value = parameters.first(names);
            let texts = Vec::from_iter(value.list().iter().filter_map(Json::str).map(Text::from));
            let scalar = match (of_type, value) {
                (Type::Float, _) => value.float().map(Scalar::Float),
                (Type::Int, _) => value.int().filter(|count| (key, *count) != ("choice.count", 1)).map(Scalar::Int),
                (Type::Bool, Json::Bool(bool)) => Some(Scalar::Bool(*bool)),
                (Type::Texts, _) if !texts.is_empty() => Some(Scalar::Texts(&texts)),
                _ => None,
            };
            out.optional(key, scalar);
        }
    });
    let format = parameters.first(&["response_format", "responseMimeType", "response_mime_type"]);
    let format = Some(parameters.at("text").at("format")).filter(|of| !of.is_null()).unwrap_or(format);
    let named = format.str().unwrap_or(format.tag());
    out.text("gen_ai.output.type", ["json", "text"].into_iter().find(|output| named.contains(output)));
}

/// `tools` holds the JSON of each.
pub(super) fn tools(tools: &[Text<'_>]) -> Option<String> {
    let parsed = Vec::from_iter(tools.iter().filter_map(|tool| json::parse(tool)).filter(|of| !of.pairs().is_empty()));
    (!parsed.is_empty()).then(|| json::array(parsed.iter().map(definition)).compact())
}

fn definition<'j>(tool: &'j Json<'j>) -> Json<'j> {
    const SCHEMAS: [&str; 5] =
        ["parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"];
    let function = Some(tool.first(&["function", "custom"])).filter(|inner| !inner.pairs().is_empty()).unwrap_or(tool);
    // One of Google's own tools is an object under its name.
    let only_key = || tool.pairs().first().map_or("", |(key, _)| key);
    let tag = tool.at("type").word().unwrap_or_else(|| if function.has("name") { "function" } else { only_key() });
    let mut pairs =
        vec![("type", json::string(tag)), ("name", json::string(function.at("name").word().unwrap_or(tag)))];
    for (key, value) in function.pairs().iter().filter(|(_, value)| !value.is_null()) {
        match &**key {
            "type" | "name" => {}
            // Bedrock has it one level down.
            "inputSchema" if value.has("json") => pairs.push(("parameters", value.at("json").clone())),
            key => pairs.push((if SCHEMAS.contains(&key) { "parameters" } else { key }, value.clone())),
        }
    }
    json::object(pairs)
}
