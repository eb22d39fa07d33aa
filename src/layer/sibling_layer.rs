//! Living beside an OpenTelemetry layer that was not handed over: we take its ids for our spans.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use opentelemetry::trace::{SpanContext, TraceContextExt};
use tracing::span::Id;

use super::Recorder;
use super::without_payloads::Shielded;
use crate::bridge;
use crate::observe::diagnostics::Topic;
use crate::schema::{Callsite, Meaning};

/// The callsites whose spans no other OpenTelemetry layer holds, so that asking again is not worth it.
pub(super) struct Unshared(Box<[AtomicBool]>);

impl Default for Unshared {
    fn default() -> Self {
        Unshared((0..1024).map(|_| false.into()).collect())
    }
}

impl Unshared {
    pub(super) fn contains(&self, callsite: &Callsite) -> bool {
        self.0.get(callsite.index).is_some_and(|unshared| unshared.load(Relaxed))
    }
}

impl Recorder {
    /// Asking starts the host's span, after which `set_parent` fails. So this waits until the span is
    /// entered, has a child or an outcome, or closes.
    ///
    /// Where the span opens and closes, the host's layer may not have it yet or any more; an answer
    /// from elsewhere is `conclusive`.
    #[cold]
    pub(super) fn adopt_ids(&self, id: &Id, conclusive: bool) {
        let diagnostics = &self.pipeline.shared.diagnostics;
        let Some(subscriber) = diagnostics.subscriber() else { return };
        let context = bridge::context_of(id, &subscriber)
            .map(|context| context.span().span_context().clone())
            .filter(SpanContext::is_valid);
        let hides = self.pipeline.table.live(id, |span| {
            let raw = &mut span.raw;
            span.ids_final = conclusive || context.is_some();
            let Some(context) = context else {
                self.unshared
                    .0
                    .get(raw.callsite.index)
                    .filter(|_| conclusive)
                    .inspect(|unshared| unshared.store(true, Relaxed));
                return None;
            };
            raw.host_holds = true;
            // The host's layer knows nothing of `traceparent` fields, or of ancestors that it filters out.
            let is_free = raw.is_top() && raw.fields.label(Meaning::Traceparent).is_none();
            if is_free || context.trace_id() == raw.context.trace_id() {
                raw.adopt(context);
            }
            Some(raw.privacy.hides_anything())
        });
        let Some(Some(hides)) = hides else { return };
        const HAND_OVER: &str = "hand it over with `tracing_jido::builder().with_otel_layer(layer)`";
        if self.pipeline.shares_endpoint {
            diagnostics.hint(Topic("beside", 0), || {
                format!("another OpenTelemetry layer exports jido spans untranslated, so they are not sent to OTEL_EXPORTER_OTLP_* a second time; {HAND_OVER}")
            });
        }
        if hides && !subscriber.is::<Shielded>() {
            diagnostics.hint(Topic("beside", 1), || {
                format!(
                    "another OpenTelemetry layer can see and export the content that is set to be hidden; {HAND_OVER}"
                )
            });
        }
    }
}
