//! The layers that can be handed over.

use opentelemetry::trace::Tracer;
use tracing::{Metadata, Subscriber};
use tracing_opentelemetry::OpenTelemetryLayer;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Identity};
use tracing_subscriber::registry::LookupSpan;

/// What [`Builder::with_otel_layer`](crate::Builder::with_otel_layer) takes: an [`OpenTelemetryLayer`],
/// bare or with a filter of its own. That filter applies to the application's spans, not to jido spans.
pub trait OtelLayer<S: Subscriber>: Handed<S> {}

impl<S: Subscriber, L: Handed<S>> OtelLayer<S> for L {}

#[allow(unreachable_pub, reason = "part of a sealed trait")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Absent,
    Bare,
    Filtered,
}

#[allow(unreachable_pub, reason = "seals `OtelLayer`")]
pub trait Handed<S: Subscriber>: Layer<S> {
    const MODE: Mode;
    type Bare: Layer<S>;

    /// The layer without its filter.
    fn bare(&self) -> &Self::Bare;

    /// Whether it takes one of the application's spans.
    fn takes(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        true
    }
}

impl<S: Subscriber> Handed<S> for Identity {
    const MODE: Mode = Mode::Absent;
    type Bare = Self;

    fn bare(&self) -> &Self {
        self
    }
}

impl<S, T> Handed<S> for OpenTelemetryLayer<S, T>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    T: Tracer<Span: Send + Sync> + 'static,
{
    const MODE: Mode = Mode::Bare;
    type Bare = Self;

    fn bare(&self) -> &Self {
        self
    }
}

impl<S, T, F> Handed<S> for Filtered<OpenTelemetryLayer<S, T>, F, S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    T: Tracer<Span: Send + Sync> + 'static,
    F: Filter<S> + 'static,
{
    const MODE: Mode = Mode::Filtered;
    type Bare = OpenTelemetryLayer<S, T>;

    fn bare(&self) -> &Self::Bare {
        self.inner()
    }

    fn takes(&self, meta: &Metadata<'_>, ctx: &Context<'_, S>) -> bool {
        self.filter().enabled(meta, ctx)
    }
}
