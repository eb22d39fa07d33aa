//! W3C trace context, as text.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;

pub(crate) const TRACEPARENT: &str = "traceparent";
pub(crate) const TRACESTATE: &str = "tracestate";

pub(crate) fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<SpanContext> {
    let traceparent = traceparent.trim().to_ascii_lowercase();
    // The propagator would pad a short id with zeros.
    if !traceparent.split('-').take(4).map(str::len).eq([2, 32, 16, 2]) {
        return None;
    }
    let tracestate = tracestate.unwrap_or_default().split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent), (TRACESTATE.to_owned(), tracestate)]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

pub(crate) fn format(context: &SpanContext) -> String {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new()
        .inject_context(&Context::new().with_remote_span_context(context.clone()), &mut carrier);
    carrier.remove(TRACEPARENT).unwrap_or_default()
}

/// The span id of a trace's root *context*, which no span has. It follows from the trace id, so that a
/// receiver can tell it from a real parent, and does not hang its run under a span that never arrives.
/// This rule is part of the stored format.
pub(crate) fn root_id(trace_id: TraceId) -> SpanId {
    SpanId::from((!u128::from_be_bytes(trace_id.to_bytes()) as u64).max(1))
}
