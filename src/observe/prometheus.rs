//! A meter whose values can be read as Prometheus text.

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;

use crate::Error;

pub(crate) struct Prometheus {
    registry: prometheus::Registry,
    provider: SdkMeterProvider,
}

impl Prometheus {
    pub(crate) fn new() -> Result<Prometheus, Error> {
        let registry = prometheus::Registry::new();
        let reader = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_target_info()
            .scope_info_enabled(false);
        let reader = reader.build().map_err(|cause| Error::start("the Prometheus exporter", cause))?;
        Ok(Prometheus { registry, provider: SdkMeterProvider::builder().with_reader(reader).build() })
    }

    pub(crate) fn meter(&self) -> Meter {
        self.provider.meter(env!("CARGO_PKG_NAME"))
    }

    pub(crate) fn text(&self) -> String {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
