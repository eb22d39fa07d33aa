//! What every kind shares: inherited fields, attributes spelt out by the user, and `metadata` for the rest.

use opentelemetry::{Array, KeyValue, StringValue};

use super::draft::{Draft, cleaned};
use super::keys;
use crate::raw::{Inherited, Value};
use crate::redact::{self, spans};
use crate::schema::{Class, Meaning};
use crate::util::json::{self, Json, JsonExt};

pub(super) fn write(draft: &mut Draft<'_>) {
    let raw = draft.raw;
    let mut metadata = Json::Null;
    if let Some(inherited) = &raw.inherited {
        write_inherited(draft, inherited, &mut metadata);
    }
    let mut spelt_out = Vec::new();
    for field in draft.unused() {
        let value = draft.value(field);
        match field.role.meaning {
            meaning if meaning.is_inherited() => {}
            Meaning::Operation | Meaning::Error | Meaning::Traceparent | Meaning::Tracestate | Meaning::ResumedFrom => {
            }
            Meaning::Attribute if field.name == keys::KIND => {
                spelt_out.push(KeyValue::new(field.name, value.text().trim().to_uppercase()))
            }
            Meaning::Attribute => spelt_out.push(KeyValue::new(field.name, attribute_of(value))),
            // Content that lost to another field has not been through the rules for its kind of payload.
            meaning if matches!(meaning.class(), Class::Input | Class::Output) && raw.privacy.hides_anything() => {
                *metadata.entry(redact::clean(field.name)) = json_of(&Value::Hidden);
            }
            _ => *metadata.entry(redact::clean(field.name)) = json_of(value),
        }
    }
    for (key, value) in std::mem::take(&mut draft.details) {
        if !metadata.has(key) {
            *metadata.entry(key) = value;
        }
    }
    if !metadata.is_null() {
        draft.put(keys::METADATA, metadata.compact());
    }
    for mut attribute in spelt_out {
        if spans::keeps(raw.privacy, &mut attribute) {
            draft.replace(attribute);
        }
    }
}

fn write_inherited<'r>(draft: &mut Draft<'_>, inherited: &'r Inherited, metadata: &mut Json<'r>) {
    let raw = draft.raw;
    let shown = |meaning| !raw.privacy.hides(raw.kind, meaning);
    let text = |value: &'r Value| cleaned(value.text());
    draft.put_text("session.id", inherited.session.as_ref().map(text));
    draft.put_text("user.id", inherited.user.as_ref().filter(|_| shown(Meaning::UserId)).map(text));

    let mut tags = Vec::<StringValue>::new();
    for list in inherited.tags.iter().filter(|_| shown(Meaning::Tags)).map(text) {
        let listed =
            json::parse(&list).map(|json| json.list().iter().filter_map(|tag| tag.text().map(String::from)).collect());
        let listed: Vec<String> = listed.unwrap_or_else(|| list.split(',').map(|tag| tag.trim().to_owned()).collect());
        for tag in listed.into_iter().filter(|tag| !tag.is_empty()).map(StringValue::from) {
            if !tags.contains(&tag) {
                tags.push(tag);
            }
        }
    }
    if !tags.is_empty() {
        draft.put("tag.tags", opentelemetry::Value::Array(Array::String(tags)));
    }

    for value in inherited.metadata.iter().filter(|_| shown(Meaning::Metadata)) {
        match json_of(value) {
            object @ Json::Object(_) if metadata.is_null() => *metadata = object,
            Json::Object(pairs) => pairs.iter().for_each(|(key, value)| *metadata.entry(key.clone()) = value.clone()),
            other => *metadata.entry(keys::METADATA) = other,
        }
    }
    if let Some(instance) = &inherited.instance {
        *metadata.entry("jido_instance") = json_of(instance);
    }
}

/// A value inside JSON. Text that is JSON itself is nested as such.
pub(super) fn json_of(value: &Value) -> Json<'_> {
    match value {
        Value::Int(int) => Json::Int(*int),
        Value::Float(float) if float.is_finite() => Json::Float(*float),
        Value::Bool(bool) => Json::Bool(*bool),
        _ => {
            let text = cleaned(value.text());
            json::parse(&text).map(Json::into_static).unwrap_or(Json::Str(text))
        }
    }
}

/// A value as an attribute of its own.
pub(super) fn attribute_of(value: &Value) -> opentelemetry::Value {
    match value {
        Value::Int(int) => (*int).into(),
        Value::Float(float) if float.is_finite() => (*float).into(),
        Value::Bool(bool) => (*bool).into(),
        _ => cleaned(value.text()).into_owned().into(),
    }
}
