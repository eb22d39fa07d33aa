//! The variables that are read once, at start.

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::Sampler;

use super::endpoint::Endpoint;
use super::vars::{Var, Vars};
use crate::Error;

pub(crate) struct Setup {
    pub(crate) disabled: bool,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) console: bool,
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

impl Setup {
    /// `phoenix` is an endpoint set in code. With a `host` layer, `OTEL_EXPORTER_OTLP_*` is its exporter's.
    pub(crate) fn read(vars: &Vars, phoenix: Option<&str>, host: bool) -> Result<Setup, Error> {
        let chosen = vars.get("OTEL_TRACES_EXPORTER");
        let choices = [("otlp", "otlp"), ("console", "console"), ("none", "none")];
        let exporters: Vec<_> = chosen
            .iter()
            .flat_map(|var| var.list().map(|word| var.choose(word, &choices)))
            .collect::<Result<_, _>>()?;
        let asks_otlp = exporters.contains(&"otlp");
        let phoenix_var = vars.get("PHOENIX_COLLECTOR_ENDPOINT").or(vars.get("ARIZE_PHOENIX_OTLP_ENDPOINT"));
        let disabled = vars.flag("OTEL_SDK_DISABLED")?.unwrap_or(false);
        let names_endpoint = phoenix_var.is_some() || (!host && vars.otlp("ENDPOINT").is_some());
        let endpoint = match (phoenix, phoenix_var, vars.otlp("ENDPOINT")) {
            (Some(url), ..) => Some(Endpoint::phoenix(Var { name: "with_phoenix", value: url.trim() }, vars)?),
            _ if disabled || (chosen.is_some() && !asks_otlp) => None,
            (_, Some(var), _) => Some(Endpoint::phoenix(var, vars)?),
            (.., var) if host || (var.is_none() && !asks_otlp) => None,
            (.., var) => Some(Endpoint::otlp(var, vars)?),
        };
        let mode = vars.get("JIDO_TRACER_FAILURE_MODE");
        let console = exporters.contains(&"console");
        Ok(Setup {
            disabled,
            warnings: Vec::new(),
            console_only: console && names_endpoint && endpoint.is_none() && !disabled,
            endpoint,
            console,
            exporters_chosen: chosen.is_some(),
            resource: resource(vars)?,
            sampler: sampler(vars)?,
            strict_tracers: mode.map_or(Ok(false), |var| var.choice(&[("warn", false), ("strict", true)]))?,
        })
    }

    /// The name of this program, which stands in for a service name.
    pub(crate) fn program() -> String {
        let stem = std::env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_string_lossy().into_owned()));
        stem.unwrap_or_else(|| "unknown_service".to_owned())
    }
}

fn resource(vars: &Vars) -> Result<Resource, Error> {
    let listed = vars.get("OTEL_RESOURCE_ATTRIBUTES").map(Var::pairs).transpose()?.unwrap_or_default();
    let pick = |var: &str, key: &str| {
        let listed = listed.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value.clone());
        vars.get(var).map(|var| var.value.to_owned()).or(listed)
    };
    let (service_key, project_key) = ("service.name", "openinference.project.name");
    let service = pick("OTEL_SERVICE_NAME", service_key).unwrap_or_else(Setup::program);
    let project = pick("PHOENIX_PROJECT_NAME", project_key).unwrap_or_else(|| service.clone());
    Ok(Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(listed.iter().map(|(key, value)| KeyValue::new(Key::from(key.to_string()), value.clone())))
        .with_attributes([KeyValue::new(service_key, service), KeyValue::new(project_key, project)])
        .build())
}

/// The SDK reads these too, but falls back to sampling everything on a value that it does not know.
fn sampler(vars: &Vars) -> Result<Sampler, Error> {
    let choices = [
        ("always_on", (false, Some(true))),
        ("always_off", (false, Some(false))),
        ("traceidratio", (false, None)),
        ("parentbased_always_on", (true, Some(true))),
        ("parentbased_always_off", (true, Some(false))),
        ("parentbased_traceidratio", (true, None)),
    ];
    let (follows_parent, always) =
        vars.get("OTEL_TRACES_SAMPLER").map_or(Ok((true, Some(true))), |var| var.choice(&choices))?;
    let root = match always {
        Some(true) => Sampler::AlwaysOn,
        Some(false) => Sampler::AlwaysOff,
        None => Sampler::TraceIdRatioBased(vars.get("OTEL_TRACES_SAMPLER_ARG").map_or(Ok(1.0), Var::ratio)?),
    };
    Ok(if follows_parent { Sampler::ParentBased(Box::new(root)) } else { root })
}
