//! The variables that are read once, at start.

use std::path::PathBuf;
use std::time::Duration;

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::Sampler;

use super::endpoint::{Endpoint, OtlpInCode};
use super::vars::{Data, Var, Vars, Warnings, bare};
use crate::Error;
use crate::conventions::Conventions;

/// The resource's attribute for Phoenix's project.
pub(crate) const PROJECT: &str = "openinference.project.name";

pub(crate) struct Setup {
    pub(crate) disabled: bool,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) metrics: Option<MetricsSetup>,
    pub(crate) conventions: Conventions,
    pub(crate) console: Option<Console>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) spool: Option<SpoolSetup>,
    /// `OTEL_TRACES_EXPORTER` is set, so having no destination is a choice.
    pub(crate) exporters_chosen: bool,
    /// An endpoint is set, but `OTEL_TRACES_EXPORTER=console` leaves it unused.
    pub(crate) console_only: bool,
    pub(crate) resource: Resource,
    pub(crate) sampler: Sampler,
    pub(crate) strict_tracers: bool,
    /// What to say once there is a subscriber to say it to.
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Console {
    Tree,
    Full,
}

#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) struct SpoolSetup {
    pub(crate) directory: PathBuf,
    /// In bytes.
    pub(crate) limit: u64,
}

/// Where metrics are pushed, and how.
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) struct MetricsSetup {
    pub(crate) endpoint: Endpoint,
    pub(crate) interval: Duration,
    pub(crate) is_delta: bool,
}

impl Setup {
    /// `phoenix` and `otlp` are endpoints set in code. With a `host` layer, `OTEL_EXPORTER_OTLP_*` is its exporter's.
    pub(crate) fn read(vars: &Vars, phoenix: Option<&str>, otlp: &[OtlpInCode], host: bool) -> Result<Setup, Error> {
        let mut warnings = Warnings(vars.misspelt_privacy().map(|error| error.to_string()).collect());
        let choices = [("otlp", "otlp"), ("console", "console"), ("none", "none")];
        let exporters = warnings.usable_choices(vars.get("OTEL_TRACES_EXPORTER"), &choices);
        let (exporters_chosen, asks_otlp) = (!exporters.is_empty(), exporters.contains(&"otlp"));
        let disabled = warnings.usable(vars.flag("OTEL_SDK_DISABLED")).flatten().unwrap_or(false);
        let (phoenix_var, otlp_var) =
            (vars.get("PHOENIX_COLLECTOR_ENDPOINT"), vars.otlp(Data::Traces, "ENDPOINT").next());
        let names_endpoint = phoenix_var.is_some() || (!host && otlp_var.is_some());
        let in_code = phoenix.map(|url| Var { name: "with_phoenix", value: bare(url) });
        let endpoint = match in_code.or(phoenix_var) {
            _ if disabled || (in_code.is_none() && exporters_chosen && !asks_otlp) => None,
            Some(var) => Some(Endpoint::phoenix(var, vars, &mut warnings)?),
            None if host || (otlp_var.is_none() && (!asks_otlp || !otlp.is_empty())) => None,
            None => Some(Endpoint::otlp(Data::Traces, otlp_var, vars, &mut warnings)?),
        };
        let console_only = exporters.contains(&"console") && names_endpoint && endpoint.is_none() && !disabled;
        let mut endpoints = Vec::from_iter(endpoint);
        for given in otlp.iter().filter(|_| !disabled) {
            let is_alone = otlp.len() == 1 && otlp_var.is_none() && !host;
            let mut endpoint = given.endpoint(Data::Traces, is_alone, vars, &mut warnings)?;
            // One that is named twice gets each span once.
            if let Some(same) = endpoints.pop_if(|known| known.is_shared && known.url == endpoint.url) {
                let own = std::mem::replace(&mut endpoint, same).headers;
                endpoint.headers.extend(own);
            }
            endpoints.insert(0, endpoint);
        }
        let conventions =
            match (vars.flag("OPENINFERENCE_GENAI_SEMCONV_ONLY")?, vars.flag("OPENINFERENCE_ENABLE_GENAI_SEMCONV")?) {
                (Some(true), _) => Conventions::GenAi,
                (_, Some(true)) => Conventions::Both,
                _ => Conventions::OpenInference,
            };
        let consoles = [("tree", Some(Console::Tree)), ("full", Some(Console::Full)), ("off", None)];
        let console = vars.get("JIDO_CONSOLE").map(|var| {
            var.choice(&consoles).or_else(|error| var.flag().map(|on| on.then_some(Console::Tree)).or(Err(error)))
        });
        let console = console.transpose()?;
        let mode = vars.get("JIDO_TRACER_FAILURE_MODE");
        Ok(Setup {
            disabled,
            console_only,
            endpoints,
            metrics: if disabled { None } else { metrics(vars, otlp, host, &mut warnings)? },
            conventions,
            console: console.flatten().or(exporters.contains(&"console").then_some(Console::Tree)),
            file: vars.get("JIDO_FILE").filter(|_| !disabled).map(|var| path(var.value)),
            spool: spool(vars)?.filter(|_| !disabled),
            exporters_chosen,
            resource: resource(vars, &mut warnings),
            sampler: sampler(vars, &mut warnings),
            warnings: warnings.0,
            strict_tracers: mode.map_or(Ok(false), |var| var.choice(&[("warn", false), ("strict", true)]))?,
        })
    }

    /// The name of this program, which stands in for a service name.
    pub(crate) fn program() -> String {
        let stem = std::env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_string_lossy().into_owned()));
        stem.unwrap_or_else(|| "unknown_service".to_owned())
    }
}

/// No shell has expanded the `~` of a path from an env file.
fn path(given: &str) -> PathBuf {
    let in_home = given.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| given.into())
}

fn spool(vars: &Vars) -> Result<Option<SpoolSetup>, Error> {
    let mebibytes = vars.get("JIDO_SPOOL_MB").map(|var| {
        var.whole("MiB").ok().filter(|size| *size > 0).ok_or_else(|| var.error("a whole number of MiB, at least 1"))
    });
    let limit = mebibytes.transpose()?.unwrap_or(1024).saturating_mul(1 << 20);
    Ok(vars.get("JIDO_SPOOL").map(|var| SpoolSetup { directory: path(var.value), limit }))
}

fn metrics(
    vars: &Vars,
    otlp: &[OtlpInCode],
    host: bool,
    warnings: &mut Warnings,
) -> Result<Option<MetricsSetup>, Error> {
    // The others are for the application's own provider.
    let choices = [("otlp", true), ("none", false), ("prometheus", false), ("console", false)];
    if !warnings.usable_choices(vars.get("OTEL_METRICS_EXPORTER"), &choices).contains(&true) {
        return Ok(None);
    }
    let endpoint = match (vars.otlp(Data::Metrics, "ENDPOINT").next(), otlp) {
        (None, [first, others @ ..]) => {
            let is_alone = others.is_empty() && !host && vars.otlp(Data::Traces, "ENDPOINT").next().is_none();
            first.endpoint(Data::Metrics, is_alone, vars, warnings)?
        }
        (var, _) => Endpoint::otlp(Data::Metrics, var, vars, warnings)?,
    };
    let interval = vars.get("OTEL_METRIC_EXPORT_INTERVAL").and_then(|var| warnings.usable(var.whole("milliseconds")));
    let temporalities = [("cumulative", false), ("delta", true), ("lowmemory", true)];
    let temporality = vars.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE");
    Ok(Some(MetricsSetup {
        endpoint,
        interval: Duration::from_millis(interval.filter(|millis| *millis > 0).unwrap_or(60_000).min(u32::MAX.into())),
        is_delta: temporality.and_then(|var| warnings.usable(var.choice(&temporalities))).unwrap_or(false),
    }))
}

fn resource(vars: &Vars, warnings: &mut Warnings) -> Resource {
    let listed = vars.get("OTEL_RESOURCE_ATTRIBUTES").and_then(|var| warnings.usable(var.pairs())).unwrap_or_default();
    let pick = |var: &str, key: &str| {
        let listed = listed.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value.clone());
        vars.get(var).map(|var| var.value.to_owned()).or(listed)
    };
    let (service_key, project_key) = ("service.name", PROJECT);
    let service = pick("OTEL_SERVICE_NAME", service_key).unwrap_or_else(Setup::program);
    let project = pick("PHOENIX_PROJECT", project_key).unwrap_or_else(|| service.clone());
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(listed.iter().map(|(key, value)| KeyValue::new(Key::from(key.to_string()), value.clone())))
        .with_attributes([KeyValue::new(service_key, service), KeyValue::new(project_key, project)])
        .build()
}

fn sampler(vars: &Vars, warnings: &mut Warnings) -> Sampler {
    let choices = [
        ("always_on", (false, Some(true))),
        ("always_off", (false, Some(false))),
        ("traceidratio", (false, None)),
        ("parentbased_always_on", (true, Some(true))),
        ("parentbased_always_off", (true, Some(false))),
        ("parentbased_traceidratio", (true, None)),
    ];
    let chosen = vars.get("OTEL_TRACES_SAMPLER").and_then(|var| warnings.usable(var.choice(&choices)));
    let (follows_parent, always) = chosen.unwrap_or((true, Some(true)));
    let mut ratio = || vars.get("OTEL_TRACES_SAMPLER_ARG").and_then(|var| warnings.usable(var.ratio()));
    let root = match always {
        Some(true) => Sampler::AlwaysOn,
        Some(false) => Sampler::AlwaysOff,
        None => Sampler::TraceIdRatioBased(ratio().unwrap_or(1.0)),
    };
    if follows_parent { Sampler::ParentBased(Box::new(root)) } else { root }
}
