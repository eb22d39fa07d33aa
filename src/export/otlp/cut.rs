//! Makes a span smaller, for a receiver that refuses it.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::conventions::CONTENT;
use crate::util::text::{self, CUT_MARK};

/// A span that is refused alone is sent again with its values cut to each of these in turn.
const LIMITS: [usize; 4] = [1 << 20, 128 << 10, 8 << 10, 256];

/// The span at the first limit that takes something from it.
pub(super) fn smaller(encoded: &[u8]) -> Option<prost::bytes::Bytes> {
    let mut span = Span::decode(encoded).ok()?;
    LIMITS.into_iter().find(|limit| cut(&mut span, *limit))?;
    if !span.attributes.iter().any(|attribute| attribute.key == CONTENT) {
        let value = Some(AnyValue { value: Some(Value::StringValue("cut".into())) });
        span.attributes.insert(0, KeyValue { key: CONTENT.into(), value, ..KeyValue::default() });
    }
    Some(span.encode_to_vec().into())
}

/// Cuts each text to `limit` bytes, and all attributes to 16 times that. Returns whether anything was over.
fn cut(span: &mut Span, limit: usize) -> bool {
    let before = span.encoded_len();
    let (mut texts, mut lists) =
        (Vec::from_iter(span.status.as_mut().map(|of| &mut of.message)), vec![&mut span.attributes]);
    for event in &mut span.events {
        texts.push(&mut event.name);
        lists.push(&mut event.attributes);
    }
    for value in lists.into_iter().flatten().filter_map(|attribute| attribute.value.as_mut()?.value.as_mut()) {
        if let Value::StringValue(text) = value {
            texts.push(text);
        } else if value.encoded_len() > limit {
            *value = Value::StringValue(CUT_MARK.into());
        }
    }
    for text in texts.into_iter().filter(|text| text.len() > limit + CUT_MARK.len()) {
        *text = text::cut(text, limit).into_owned();
    }
    let sizes = span.attributes.iter().map(Message::encoded_len);
    let kept = sizes.scan(16 * limit, |room, size| room.checked_sub(size).map(|left| *room = left)).count();
    let surplus = span.attributes.drain(kept..).count() as u32;
    span.dropped_attributes_count = span.dropped_attributes_count.saturating_add(surplus);
    span.encoded_len() < before
}
