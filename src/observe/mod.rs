//! What is told of a span besides exporting it: log lines, metrics and custom tracers.

pub(crate) mod diagnostics;
pub(crate) mod logs;
mod metrics;
#[cfg(feature = "prometheus")]
mod prometheus;
pub(crate) mod stats;
mod tracer;

#[cfg(feature = "prometheus")]
pub(crate) use self::prometheus::Prometheus;
pub(crate) use metrics::Metrics;
pub use tracer::Tracer;
pub(crate) use tracer::Tracers;
