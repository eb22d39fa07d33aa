//! A meter whose values can be read as Prometheus text.

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};

use crate::Error;

pub(crate) struct Prometheus {
    registry: prometheus::Registry,
    provider: SdkMeterProvider,
}

impl Prometheus {
    /// The most series of one metric: room for every tool on every instance, with each status.
    pub(crate) const SERIES_LIMIT: usize = 50_000;

    pub(crate) fn new() -> Result<Prometheus, Error> {
        let registry = prometheus::Registry::new();
        let reader = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_target_info()
            .scope_info_enabled(false);
        let reader = reader.build().map_err(|cause| Error::start("the Prometheus exporter", cause))?;
        let view = |_: &Instrument| Stream::builder().with_cardinality_limit(Self::SERIES_LIMIT).build().ok();
        Ok(Prometheus { registry, provider: SdkMeterProvider::builder().with_reader(reader).with_view(view).build() })
    }

    pub(crate) fn meter(&self) -> Meter {
        self.provider.meter(env!("CARGO_PKG_NAME"))
    }

    pub(crate) fn text(&self) -> String {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
