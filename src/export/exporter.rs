//! Any `SpanExporter` as a destination.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use super::{Destination, Parcel, Refusal, Shared};
use crate::text;

pub(crate) struct Exporter<E>(pub(crate) E);

impl<E: SpanExporter> Destination for Exporter<E> {
    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }

    /// Its errors do not say whether a retry could help, so retries are left to it.
    fn send(&mut self, spans: Vec<SpanData>, _: &[&Parcel], _: &Shared) -> Result<(), Refusal> {
        futures_executor::block_on(self.0.export(spans)).map_err(|error| {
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
