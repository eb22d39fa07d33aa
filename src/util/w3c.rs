//! W3C trace context, as text.

use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId};

pub(crate) const TRACEPARENT: &str = "traceparent";
pub(crate) const TRACESTATE: &str = "tracestate";
/// The flags that are passed on: sampled, and random trace id. The SDK's propagator clears the second.
pub(crate) const FLAGS: TraceFlags = TraceFlags::new(0b11);

pub(crate) fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<SpanContext> {
    let mut parts = traceparent.trim().split('-');
    let is_hex = |part: &&str| part.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let mut hex =
        |digits| u128::from_str_radix(parts.next().filter(|part| part.len() == digits).filter(is_hex)?, 16).ok();
    let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, TraceFlags::new(hex(2)? as u8));
    // Only a later version may have more parts. A comma is where two headers were joined.
    if version == 0xff || (version == 0 && parts.next().is_some()) || traceparent.contains(',') {
        return None;
    }
    let state = tracestate.unwrap_or_default().split(',').map(str::trim).collect::<Vec<_>>().join(",");
    Some(SpanContext::new(trace_id.into(), span_id.into(), flags & FLAGS, true, state.parse().unwrap_or_default()))
        .filter(SpanContext::is_valid)
}

pub(crate) fn format(context: &SpanContext) -> String {
    format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags() & FLAGS)
}

/// The span id of a trace's root *context*, which no span has. It follows from the trace id, so that a
/// receiver can tell it from a real parent, and does not hang its run under a span that never arrives.
/// This rule is part of the stored format.
pub(crate) fn root_id(trace_id: TraceId) -> SpanId {
    SpanId::from((!u128::from_be_bytes(trace_id.to_bytes()) as u64).max(1))
}
