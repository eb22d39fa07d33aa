//! Any `SpanExporter` as a destination.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use super::{Destination, Refusal, Shared};
use crate::raw::RawSpan;
use crate::util::text;

pub(crate) struct Exporter<E>(E, Vec<SpanData>);

impl<E> Exporter<E> {
    pub(crate) fn new(exporter: E) -> Self {
        Exporter(exporter, Vec::new())
    }
}

impl<E: SpanExporter> Destination for Exporter<E> {
    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }

    fn add(&mut self, span: SpanData, _: usize, _: &RawSpan) {
        self.1.push(span);
    }

    /// Its errors do not say whether a retry could help, so retries are left to it.
    fn send(&mut self, _: &Shared) -> Result<(), Refusal> {
        futures_executor::block_on(self.0.export(std::mem::take(&mut self.1))).map_err(|error| {
            Refusal::Failed(format!("a span exporter failed: {}", text::printable(&error.to_string(), 200)))
        })
    }

    fn flush(&mut self) {
        _ = self.0.force_flush();
    }

    fn shutdown(&mut self) {
        self.flush();
        _ = self.0.shutdown();
    }
}
