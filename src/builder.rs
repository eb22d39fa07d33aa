//! Set-up in code.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use opentelemetry::metrics::Meter;
use opentelemetry_sdk::trace::SpanExporter;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Subscriber};
use tracing_subscriber::layer::Identity;

use crate::config::{Policies, Setup, Vars};
use crate::export::{self, Console, Destination, Exporter, Pace, Shared};
use crate::host::Bridge;
use crate::ledger::Ledger;
use crate::pipeline::{self, Inbox, Pipeline, Reads};
use crate::privacy::Mask;
use crate::telemetry::{Metrics, Tracers};
use crate::voice::{Topic, Voice};
use crate::{Error, Guard, JidoLayer, OtelLayer, Settings, Tracer};

/// The most memory that closed spans hold while they wait.
const DEFAULT_MEMORY_LIMIT: usize = 128 << 20;
/// How long `flush` and `shutdown` wait.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// Sets the layer up in code. Code beats the environment, which beats the defaults.
///
/// ```
/// use tracing::Level;
/// use tracing_jido::{Hide, Settings};
///
/// let (jido, guard) = tracing_jido::builder()
///     .with_console()
///     .with_service_name("support-bot")
///     .with_level(Level::WARN)
///     .with_instance("billing", Settings::new().hide(Hide::Inputs, true))
///     .build()?;
/// # Ok::<(), tracing_jido::Error>(())
/// ```
#[must_use]
pub struct Builder<H = Identity> {
    options: Options,
    host: H,
}

#[derive(Default)]
struct Options {
    env: Option<Vars>,
    overrides: Vars,
    settings: Settings,
    instances: Vec<(String, Settings)>,
    phoenix: Option<String>,
    console: bool,
    exporters: Vec<Box<dyn Destination>>,
    has_host: bool,
    meters: Vec<Meter>,
    #[cfg(feature = "prometheus")]
    prometheus: bool,
    tracers: Vec<Box<dyn Tracer>>,
    mask: Option<Mask>,
    memory_limit: Option<usize>,
    timeout: Option<Duration>,
}

impl Builder {
    pub(crate) fn new() -> Builder {
        Builder { options: Options::default(), host: Identity::new() }
    }

    /// Takes over the application's `tracing-opentelemetry` layer, in place of stacking it beside ours.
    ///
    /// The application's spans pass through it unchanged, and jido spans leave through it as
    /// OpenInference, in the same trace. `OTEL_EXPORTER_OTLP_*` is then left to the application's exporter.
    ///
    /// ```
    /// use opentelemetry::trace::TracerProvider;
    /// use tracing_subscriber::prelude::*;
    ///
    /// # let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder().build();
    /// let otel = tracing_opentelemetry::layer().with_tracer(provider.tracer("app"));
    /// let (jido, guard) = tracing_jido::builder().with_otel_layer(otel).build()?;
    /// tracing_subscriber::registry().with(jido).init();
    /// # Ok::<(), tracing_jido::Error>(())
    /// ```
    pub fn with_otel_layer<S: Subscriber, L: OtelLayer<S>>(self, layer: L) -> Builder<L> {
        Builder { options: Options { has_host: true, ..self.options }, host: layer }
    }
}

impl<H> Builder<H> {
    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    /// Sends to a Phoenix, given as its base URL or with `/v1/traces`.
    pub fn with_phoenix(self, url: impl Into<String>) -> Self {
        self.with(|options| options.phoenix = Some(url.into()))
    }

    /// Sets `PHOENIX_API_KEY`.
    pub fn with_api_key(self, key: impl Into<String>) -> Self {
        self.with_var("PHOENIX_API_KEY", key)
    }

    /// Sets the Phoenix project, which defaults to the service name.
    pub fn with_project(self, name: impl Into<String>) -> Self {
        self.with_var("PHOENIX_PROJECT_NAME", name)
    }

    /// Sets the service name, which defaults to the name of the program.
    pub fn with_service_name(self, name: impl Into<String>) -> Self {
        self.with_var("OTEL_SERVICE_NAME", name)
    }

    /// Also draws each finished run as a tree on stderr.
    pub fn with_console(self) -> Self {
        self.with(|options| options.console = true)
    }

    /// Also sends to any exporter. It is called on a thread of ours with no async runtime, and does its own retrying.
    pub fn with_exporter(self, exporter: impl SpanExporter + 'static) -> Self {
        self.with(|options| options.exporters.push(Box::new(Exporter::new(exporter))))
    }

    /// Sets the level of all spans, as `JIDO_LOG=LEVEL` does.
    pub fn with_level(self, level: impl Into<LevelFilter>) -> Self {
        self.with_settings(Settings::new().level(level))
    }

    /// Sets levels, thresholds and privacy.
    pub fn with_settings(self, settings: Settings) -> Self {
        self.with(|options| options.settings = std::mem::take(&mut options.settings).then(settings))
    }

    /// Sets them for the spans of one `jido_instance`, over the global ones.
    pub fn with_instance(self, instance: impl Into<String>, settings: Settings) -> Self {
        self.with(|options| options.instances.push((instance.into(), settings)))
    }

    /// Passes every text through `mask` before it leaves. If `mask` panics, the text is hidden.
    pub fn with_mask(self, mask: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.with(|options| options.mask = Some(Mask(Box::new(mask))))
    }

    /// Records metrics on an OpenTelemetry meter.
    pub fn with_meter(self, meter: Meter) -> Self {
        self.with(|options| options.meters.push(meter))
    }

    /// Keeps metrics for [`Handle::prometheus_text`](crate::Handle::prometheus_text).
    #[cfg(feature = "prometheus")]
    pub fn with_prometheus(self) -> Self {
        self.with(|options| options.prometheus = true)
    }

    /// Adds a custom tracer.
    pub fn with_tracer(self, tracer: impl Tracer) -> Self {
        self.with(|options| options.tracers.push(Box::new(tracer)))
    }

    /// Sets `JIDO_TRACER_FAILURE_MODE` to `strict`, or back to `warn`.
    pub fn with_strict_tracers(self, strict: bool) -> Self {
        self.with_var("JIDO_TRACER_FAILURE_MODE", if strict { "strict" } else { "warn" })
    }

    /// Bounds the memory of spans that wait for a destination or a verdict; 128 MiB by default.
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        self.with(|options| options.memory_limit = Some(bytes))
    }

    /// Sets how long `flush` and `shutdown` wait; 5 s by default.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.with(|options| options.timeout = Some(timeout))
    }

    /// Sets any one of the environment variables that the layer reads, for this layer only.
    pub fn with_var(self, name: &str, value: impl Into<String>) -> Self {
        self.with(|options| options.overrides.set(name, value))
    }

    /// Ignores the process's environment.
    pub fn without_env(self) -> Self {
        self.with(|options| options.env = Some(Vars::default()))
    }

    /// Makes the layer, and the guard that must be kept for as long as it is in use.
    ///
    /// # Errors
    ///
    /// [`Error::Setting`] names a variable or method whose value cannot be used.
    pub fn build(self) -> Result<(JidoLayer<H>, Guard), Error> {
        let pipeline = self.options.start()?;
        Ok((JidoLayer::new(pipeline.clone(), self.host), Guard::new(pipeline)))
    }
}

impl<H> fmt::Debug for Builder<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.options.settings).finish_non_exhaustive()
    }
}

impl Options {
    fn policies(&self, vars: &Vars, disabled: bool) -> Result<Policies, Error> {
        let mut policies = if disabled { Policies::disabled() } else { Policies::default() };
        let from_vars = Settings::from_vars(vars)?;
        let instances = self.instances.iter().map(|(name, settings)| (Some(name.as_str()), settings));
        for (instance, settings) in [(None, &from_vars), (None, &self.settings)].into_iter().chain(instances) {
            settings.check()?;
            policies.update(instance, settings);
        }
        Ok(policies)
    }

    fn start(mut self) -> Result<Arc<Pipeline>, Error> {
        let mut vars = self.env.take().unwrap_or_else(Vars::of_process);
        vars.extend(std::mem::take(&mut self.overrides));
        let setup = Setup::read(&vars, self.phoenix.as_deref(), self.has_host)?;
        let policies = self.policies(&vars, setup.disabled)?;
        let bound = self.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT);
        if bound < 1024 {
            return Err(Error::setting("with_memory_limit", bound, "a number of bytes, at least 1024"));
        }
        let shared = Arc::new(Shared {
            ledger: Ledger::new(bound),
            voice: Voice::default(),
            mask: self.mask,
            pace: Pace::default(),
        });

        let trace_pages = setup.endpoint.as_ref().and_then(|endpoint| endpoint.trace_pages());
        let shares_endpoint = setup.endpoint.as_ref().is_some_and(|endpoint| !endpoint.is_phoenix);
        let mut destinations = self.exporters;
        destinations.extend(setup.endpoint.map(export::otlp).transpose()?);
        if self.console || setup.console {
            destinations.push(Box::new(Console::new(vars.get("NO_COLOR").is_none())));
        }
        destinations.retain(|_| !setup.disabled);
        let has_destination = self.has_host || !destinations.is_empty();
        if !has_destination && !setup.exporters_chosen && policies.max_level() >= Level::ERROR {
            shared.voice.hint(Topic("no destination", 0), || {
                "no destination is set, so spans are not sent anywhere; set PHOENIX_COLLECTOR_ENDPOINT, OTEL_EXPORTER_OTLP_ENDPOINT \
                 or OTEL_TRACES_EXPORTER=console"
                    .into()
            });
        }

        if setup.console_only {
            shared.voice.hint(Topic("console only", 0), || {
                "OTEL_TRACES_EXPORTER leaves out `otlp`, so nothing goes to the endpoint that is set; `console,otlp` does both".into()
            });
        }

        #[cfg(feature = "prometheus")]
        let prometheus = self.prometheus.then(crate::telemetry::Prometheus::new).transpose()?;
        #[cfg(feature = "prometheus")]
        self.meters.extend(prometheus.as_ref().map(|prometheus| prometheus.meter()));
        let metrics = (!self.meters.is_empty()).then(|| Metrics::new(&self.meters, &shared));
        let tracers = Tracers::new(self.tracers, setup.strict_tracers);
        let reads = match &metrics {
            _ if has_destination || tracers.is_some() => Reads::Everything,
            Some(_) => Reads::Bodies,
            None => Reads::Structure,
        };
        let (inbox, commands) = (!destinations.is_empty()).then(Inbox::new).unzip();
        let pipeline = Arc::new(Pipeline {
            policies: ArcSwap::from_pointee(policies),
            table: Default::default(),
            shared: shared.clone(),
            sampler: setup.sampler,
            reads,
            bridge: self.has_host.then(Bridge::default),
            inbox,
            metrics,
            #[cfg(feature = "prometheus")]
            prometheus,
            tracers,
            trace_pages,
            shares_endpoint,
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            lifecycle: Default::default(),
        });
        if let Some(commands) = commands {
            destinations.iter_mut().for_each(|destination| destination.set_resource(&setup.resource));
            let posts = destinations
                .into_iter()
                .map(|destination| export::spawn(destination, shared.clone()))
                .collect::<Result<_, _>>()?;
            pipeline::spawn(pipeline.clone(), commands, posts)?;
        }
        Ok(pipeline)
    }
}
