//! Builds the pipeline and starts its threads.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use opentelemetry::metrics::Meter;

use super::worker::Worker;
use super::{Inbox, Pipeline, Reads};
use crate::bridge::Bridge;
use crate::config::{Console, OtlpInCode, Policies, Setup, Vars};
use crate::export::{self, Destination, Memory, Queues, Shared};
use crate::observe::diagnostics::{self, Topic};
use crate::observe::{Metrics, Tracers};
use crate::redact::{Mask, Redactor, Secrets};
use crate::util::ids;
use crate::{Error, Settings, Tracer};

/// The most memory that closed spans hold while they wait.
const DEFAULT_MEMORY_LIMIT: usize = 128 << 20;
/// How long `flush` and `shutdown` wait.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// What a [`Builder`](crate::Builder) has collected.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) env: Option<Vars>,
    pub(crate) overrides: Vars,
    pub(crate) settings: Settings,
    pub(crate) instances: Vec<(String, Settings)>,
    pub(crate) phoenix: Option<String>,
    pub(crate) otlp: Vec<OtlpInCode>,
    pub(crate) console: bool,
    pub(crate) exporters: Vec<Destination>,
    pub(crate) has_host: bool,
    pub(crate) meters: Vec<Meter>,
    #[cfg(feature = "prometheus")]
    pub(crate) prometheus: bool,
    pub(crate) tracers: Vec<Box<dyn Tracer>>,
    pub(crate) mask: Option<Mask>,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) timeout: Option<Duration>,
}

impl Options {
    fn policies(&self, vars: &Vars, disabled: bool) -> Result<ArcSwap<Policies>, Error> {
        let policies = Policies::new(disabled);
        let from_vars = Settings::from_vars(vars)?;
        let instances = self.instances.iter().map(|(name, settings)| (Some(name.as_str()), settings));
        for (instance, settings) in [(None, &from_vars), (None, &self.settings)].into_iter().chain(instances) {
            settings.check()?;
            Policies::update(&policies, instance, settings);
        }
        Ok(policies)
    }

    pub(crate) fn start(mut self) -> Result<Arc<Pipeline>, Error> {
        let vars = self.env.take().unwrap_or_else(Vars::of_process).with(std::mem::take(&mut self.overrides))?;
        let setup = Setup::read(&vars, self.phoenix.as_deref(), &self.otlp, self.has_host)?;
        #[cfg(feature = "prices")]
        let prices = super::prices::Prices::new(&vars)?;
        #[cfg(not(feature = "prices"))]
        if let Some(var) = vars.get("JIDO_PRICES") {
            return Err(var.discreet_error("a price list only with tracing-jido's `prices` feature"));
        }
        let policies = self.policies(&vars, setup.disabled)?;
        let bound = self.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT);
        if bound < 1024 {
            return Err(Error::setting("with_memory_limit", bound, "a number of bytes, at least 1024"));
        }
        let trace_pages = setup.endpoints.iter().find_map(|endpoint| endpoint.trace_pages());
        let shares_endpoint = setup.endpoints.iter().any(|endpoint| endpoint.is_shared);
        let mut destinations = self.exporters;
        let is_spooled = setup.spool.is_some() && (!setup.endpoints.is_empty() || setup.file.is_some());
        for endpoint in setup.endpoints {
            destinations.push(export::otlp(endpoint, setup.spool.as_ref())?);
        }
        destinations.extend(setup.file.map(|path| export::file(&path, setup.spool.as_ref())).transpose()?);
        let console = setup.console.or(self.console.then_some(Console::Tree));
        destinations.extend(console.map(|console| export::console(console, &vars)));
        destinations.retain(|_| !setup.disabled);
        let redactor = Redactor { secrets: Secrets::new(vars.all()), mask: self.mask };
        let shared = Shared::new(Memory::new(bound, destinations.len()), redactor, setup.resource);
        let shared =
            Arc::new(Shared { conventions: setup.conventions, is_timeout_chosen: self.timeout.is_some(), ..shared });
        let has_destination = self.has_host || !destinations.is_empty();
        if !has_destination && !setup.exporters_chosen && policies.load().is_on() {
            shared.diagnostics.hint(Topic("no destination", 0), || {
                "no destination is set, so spans are not sent anywhere; set PHOENIX_COLLECTOR_ENDPOINT, OTEL_EXPORTER_OTLP_ENDPOINT, \
                 JIDO_FILE or JIDO_CONSOLE=tree"
                    .into()
            });
        }

        for (index, warning) in setup.warnings.into_iter().enumerate() {
            shared.diagnostics.hint(Topic("setting", index), || warning);
        }
        if setup.spool.is_some() && !is_spooled {
            shared.diagnostics.hint(Topic("spool unused", 0), || {
                "JIDO_SPOOL does nothing, as it serves only a Phoenix, an OTLP endpoint of ours or JIDO_FILE".into()
            });
        }
        if setup.console_only {
            shared.diagnostics.hint(Topic("console only", 0), || {
                "OTEL_TRACES_EXPORTER leaves out `otlp`, so nothing goes to the endpoint that is set; `console,otlp` does both".into()
            });
        }

        // With a meter of the application's, the variable is for that one's provider.
        let pushes = setup.metrics.filter(|_| self.meters.is_empty());
        #[cfg(not(feature = "http"))]
        if pushes.is_some() {
            return Err(Error::setting(
                "OTEL_METRICS_EXPORTER",
                "otlp",
                "otlp only with tracing-jido's `http` feature",
            ));
        }
        #[cfg(feature = "http")]
        let pushed_metrics = pushes.map(|pushes| export::PushedMetrics::start(pushes, &shared)).transpose()?;
        #[cfg(feature = "http")]
        self.meters.extend(pushed_metrics.as_ref().map(export::PushedMetrics::meter));
        #[allow(unused_mut)]
        let mut meters = Vec::from_iter(self.meters.into_iter().map(|meter| (meter, Metrics::SDK_SERIES_LIMIT)));
        #[cfg(feature = "prometheus")]
        let prometheus = self.prometheus.then(crate::observe::Prometheus::new).transpose()?;
        #[cfg(feature = "prometheus")]
        meters.extend(
            prometheus.as_ref().map(|prometheus| (prometheus.meter(), crate::observe::Prometheus::SERIES_LIMIT)),
        );
        let metrics = (!meters.is_empty()).then(|| Metrics::new(&meters, &shared));
        let tracers = Tracers::new(self.tracers, setup.strict_tracers);
        let reads = match &metrics {
            _ if has_destination || tracers.is_some() => Reads::Everything,
            Some(_) => Reads::Bodies,
            None => Reads::Structure,
        };
        let (inbox, commands) = has_destination.then(Inbox::new).unzip();
        let pipeline = Arc::new_cyclic(|pipeline| Pipeline {
            watcher: (!has_destination).then(|| (std::sync::Once::new(), pipeline.clone())),
            released: is_spooled.then(Arc::default),
            policies,
            table: Default::default(),
            contexts: Default::default(),
            shared: shared.clone(),
            sampler: setup.sampler,
            reads,
            bridge: self.has_host.then(Bridge::default),
            inbox,
            has_queues: !destinations.is_empty(),
            process: ids::process(),
            metrics,
            #[cfg(feature = "prometheus")]
            prometheus,
            #[cfg(feature = "http")]
            pushed_metrics,
            #[cfg(feature = "prices")]
            prices,
            tracers,
            trace_pages,
            shares_endpoint,
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            lifecycle: Default::default(),
        });
        if let Some(commands) = commands {
            let (queues, pipeline) = (Queues::start(destinations, &shared)?, pipeline.clone());
            diagnostics::spawn("jido-worker", move || Worker::run(&pipeline, &commands, queues))?;
        }
        Ok(pipeline)
    }
}
