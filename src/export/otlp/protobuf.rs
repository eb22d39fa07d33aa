//! Writes a span straight to OTLP's protobuf. The numbers are the fields of `trace.proto` and `common.proto`.

use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry::trace::{SpanContext, SpanId, TraceState};
use opentelemetry_proto::tonic::trace::v1::{SpanFlags, span::SpanKind, status::StatusCode};
use prost::bytes::{Bytes, BytesMut};
use prost::encoding::{self, WireType, encode_varint, encoded_len_varint};

use super::{Item, Role};
use crate::conventions::{self, Audience, Sink};
use crate::export::queue::{Admit, Receipt};
use crate::model::{Parent, Scalar, Stage, Status};
use crate::redact::Redacted;

/// A span of more bytes than this is not copied, and no buffer of its size is kept.
pub(super) const HUGE: usize = 1 << 20;

/// The size of a field of `len` bytes, with its tag and length.
#[inline]
pub(super) fn framed(len: usize) -> usize {
    1 + encoded_len_varint(len as u64) + len
}

#[inline(always)]
pub(super) fn header(out: &mut Vec<u8>, field: u8, len: usize) {
    // All these fields have a tag of one byte, and most a length of one or two.
    let tag = field << 3 | WireType::LengthDelimited as u8;
    match len {
        ..0x80 => out.extend_from_slice(&[tag, len as u8]),
        0x80..0x4000 => out.extend_from_slice(&[tag, len as u8 | 0x80, (len >> 7) as u8]),
        _ => [tag.into(), len as u64].into_iter().for_each(|number| encode_varint(number, out)),
    }
}

#[inline(always)]
pub(super) fn bytes(out: &mut Vec<u8>, field: u8, bytes: impl AsRef<[u8]>) {
    let bytes = bytes.as_ref();
    header(out, field, bytes.len());
    // Or the buffer would double for the few bytes that follow.
    if bytes.len() > HUGE {
        out.reserve_exact(bytes.len() + HUGE / 16);
    }
    out.extend_from_slice(bytes);
}

/// A message whose length is not known beforehand. If that takes more than one byte, the message is moved along.
fn nested(out: &mut Vec<u8>, field: u8, write: impl FnOnce(&mut Vec<u8>)) {
    header(out, field, 0);
    let start = out.len();
    write(out);
    match out.len() - start {
        len @ ..0x80 => out[start - 1] = len as u8,
        len => {
            let mut varint = Vec::new();
            encode_varint(len as u64, &mut varint);
            out.splice(start - 1..start, varint);
        }
    }
}

fn time(out: &mut Vec<u8>, field: u8, at: SystemTime) {
    out.push(field << 3 | WireType::SixtyFourBit as u8);
    out.extend((at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64).to_le_bytes());
}

/// The trace id, span id and trace state, which spans and links number alike, and the flags.
fn ids(out: &mut Vec<u8>, context: &SpanContext, flags_field: u32, is_remote: bool) {
    bytes(out, 1, context.trace_id().to_bytes());
    bytes(out, 2, context.span_id().to_bytes());
    if *context.trace_state() != TraceState::NONE {
        bytes(out, 3, context.trace_state().header());
    }
    let remote =
        SpanFlags::ContextHasIsRemoteMask as u32 | (SpanFlags::ContextIsRemoteMask as u32 * u32::from(is_remote));
    encoding::fixed32::encode(flags_field, &(u32::from(context.trace_flags().to_u8()) | remote), out);
}

/// The id of a span that was encoded here. It comes second, after that of the trace.
#[cfg(feature = "http")]
pub(super) fn span_id(span: &[u8]) -> Option<SpanId> {
    Some(SpanId::from_bytes(*span.get(framed(16) + 2..)?.first_chunk()?))
}

/// The same span with another end. Of a field that is given twice, the last counts.
#[cfg(feature = "http")]
pub(super) fn ending_at(span: &[u8], end: SystemTime) -> Bytes {
    let mut span = span.to_vec();
    time(&mut span, 8, end);
    span.into()
}

/// An `AnyValue`.
fn value(out: &mut Vec<u8>, scalar: &Scalar<'_>) {
    match scalar {
        Scalar::Text(text) => bytes(out, 1, &**text),
        Scalar::Bool(bool) => encoding::bool::encode(2, bool, out),
        Scalar::Int(int) => encoding::int64::encode(3, int, out),
        Scalar::Float(float) => encoding::double::encode(4, float, out),
        Scalar::Texts(texts) => list(out, texts.iter().map(|text| Scalar::Text((&**text).into()))),
        Scalar::Floats(floats) => list(out, floats.iter().copied().map(Scalar::Float)),
    }
}

fn list<'a>(out: &mut Vec<u8>, items: impl Iterator<Item = Scalar<'a>>) {
    nested(out, 5, |out| items.for_each(|item| nested(out, 1, |out| value(out, &item))));
}

#[inline(always)]
fn key(out: &mut Vec<u8>, prefix: &str, name: &str) {
    header(out, 1, prefix.len() + name.len());
    if !prefix.is_empty() {
        out.extend_from_slice(prefix.as_bytes());
    }
    out.extend_from_slice(name.as_bytes());
}

/// Writes each attribute as this field of a span or event.
struct Attributes<'o>(&'o mut Vec<u8>, u8);

impl Sink for Attributes<'_> {
    fn attribute(&mut self, prefix: &str, name: &'static str, scalar: &Scalar<'_>) {
        if let Scalar::Text(text) = scalar {
            return self.text(prefix, name, text);
        }
        nested(self.0, self.1, |out| {
            key(out, prefix, name);
            nested(out, 2, |out| value(out, scalar));
        });
    }

    /// Its lengths are worked out first, so that a long text is never moved.
    fn text(&mut self, prefix: &str, name: &'static str, text: &str) {
        let Attributes(out, field) = self;
        header(out, *field, framed(prefix.len() + name.len()) + framed(framed(text.len())));
        key(out, prefix, name);
        header(out, 2, framed(text.len()));
        bytes(out, 1, text);
    }
}

/// Makes `Span` messages.
#[derive(Default)]
pub(super) struct Encoder {
    scratch: Vec<u8>,
    /// Small spans lie side by side, as an allocation for each would cost more than its bytes do.
    shared: BytesMut,
}

impl Encoder {
    const SHARED: usize = 32 << 10;

    pub(super) fn encode(
        &mut self,
        span: &Redacted<'_>,
        audience: Audience,
        admit: Admit<'_>,
    ) -> Option<(Item, Receipt)> {
        self.scratch.clear();
        self.scratch.shrink_to(HUGE);
        let dropped = write_span(span, audience, &mut self.scratch);
        let len = self.scratch.len();
        let receipt = admit(len, dropped)?;
        let encoded = match len {
            _ if len > HUGE => std::mem::take(&mut self.scratch).into_boxed_slice().into(),
            _ if len > Self::SHARED / 8 => Bytes::copy_from_slice(&self.scratch),
            _ => {
                if self.shared.capacity() < len {
                    // Filling it takes it into this core's cache at once, and not by a wait for each span.
                    self.shared = BytesMut::zeroed(Self::SHARED);
                    self.shared.clear();
                }
                self.shared.extend_from_slice(&self.scratch);
                self.shared.split().freeze()
            }
        };
        let role = match span.stage {
            Stage::Final if span.has_children => Role::Parent,
            Stage::Final => Role::Leaf,
            stage => Role::Note(stage),
        };
        Some((Item { bytes: encoded, role, envelope: None }, receipt))
    }
}

/// Returns how many attributes were left out. A Phoenix never gets the application's own spans, so none of them can be
/// a parent.
fn write_span(span: &Redacted<'_>, audience: Audience, out: &mut Vec<u8>) -> u32 {
    let unseen_parent = match span.parent {
        Parent::Outside(parent) if audience.is_phoenix && !parent.is_remote() => Some(&**parent),
        _ => None,
    };
    let (parent, is_remote) = unseen_parent.map_or(span.parent.id(), |_| Parent::None.id());
    ids(out, span.context, 16, is_remote);
    if parent != SpanId::INVALID {
        bytes(out, 4, parent.to_bytes());
    }
    bytes(out, 5, &*audience.name(span));
    out.extend([6 << 3, SpanKind::from(audience.conventions.span_kind(span.kind)) as u8]);
    time(out, 7, span.start);
    time(out, 8, span.end);
    let dropped = conventions::write(span, audience, &mut Attributes(out, 9));
    for (field, count) in [(10, dropped), (12, span.dropped_events)].into_iter().filter(|(_, count)| *count > 0) {
        encoding::uint32::encode(field, &count, out);
    }
    for event in span.content.events.iter().chain(&audience.more_events(span)) {
        nested(out, 11, |out| {
            time(out, 1, event.at);
            bytes(out, 2, &*event.name);
            event.attributes.iter().for_each(|(key, value)| Attributes(out, 3).attribute("", key, value));
        });
    }
    for link in span.links.iter().chain(unseen_parent) {
        nested(out, 13, |out| ids(out, link, 6, link.is_remote()));
    }
    let (message, code) = match &span.content.error {
        Some(message) => (&**message, StatusCode::Error),
        None => ("", if span.status == Status::Ok { StatusCode::Ok } else { StatusCode::Unset }),
    };
    header(out, 15, framed(message.len()) + 2);
    bytes(out, 2, message);
    out.extend([3 << 3, code as u8]);
    dropped
}
