//! The one-line set-up for a program that has no subscriber yet.

use std::io::IsTerminal;

use tracing::Metadata;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing_subscriber::filter::FilterExt;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use crate::schema::EventKind;
use crate::{Builder, Error, Guard, without_payloads};

/// Lets our log lines through. They are made only at our level, and not by macros, so it wakes no callsite.
struct OurLines;

impl<S> Filter<S> for OurLines {
    fn enabled(&self, meta: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        meta.name() == EventKind::LINE_NAME
    }

    fn callsite_enabled(&self, meta: &'static Metadata<'static>) -> Interest {
        if meta.name() == EventKind::LINE_NAME { Interest::always() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::OFF)
    }
}

impl Builder {
    /// As [`init`](crate::init), with these settings.
    ///
    /// # Errors
    ///
    /// As [`init`](crate::init).
    pub fn init(self) -> Result<Guard, Error> {
        let (jido, guard) = self.build()?;
        let format = if std::io::stdout().is_terminal() { fmt::layer() } else { fmt::layer().with_ansi(false) };
        let logs = without_payloads(format).with_filter(EnvFilter::from_default_env().or(OurLines));
        tracing_subscriber::registry().with(logs).with(jido).try_init().map_err(|_| Error::AlreadyInitialized)?;
        Ok(guard)
    }
}
