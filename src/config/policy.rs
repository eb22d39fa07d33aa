//! Settings as they stand, with their defaults.

use std::time::Duration;

use rustc_hash::FxHashMap;
use tracing::level_filters::LevelFilter;

use super::settings::{Change, DebugEvents, Settings, Slow};
use crate::redact::Privacy;
use crate::schema::Kind;

const DEFAULT_LEVEL: LevelFilter = LevelFilter::INFO;

/// The settings of one instance.
#[derive(Clone)]
pub(crate) struct Policy {
    /// The longest name first.
    levels: Vec<(String, LevelFilter)>,
    /// In the order of [`Slow`].
    slow: [Duration; 6],
    pub(crate) interesting: Vec<String>,
    pub(crate) keep_ratio: f64,
    /// The least severe ordinary event that becomes a span event.
    pub(crate) events: LevelFilter,
    pub(crate) privacy: Privacy,
}

impl Default for Policy {
    fn default() -> Self {
        Policy {
            levels: Vec::new(),
            slow: [10, 5, 1_000, 10_000, 15_000, 30_000].map(Duration::from_millis),
            interesting: vec!["jido.strategy.init".to_owned(), "jido.strategy.complete".to_owned()],
            keep_ratio: 0.0,
            events: LevelFilter::WARN,
            privacy: Privacy::default(),
        }
    }
}

impl Policy {
    #[inline]
    pub(crate) fn level(&self, name: &str) -> LevelFilter {
        let fits = |start: &str| name.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
        self.levels.iter().find(|(start, _)| fits(start)).map_or(DEFAULT_LEVEL, |(_, level)| *level)
    }

    fn max_level(&self) -> LevelFilter {
        self.levels.iter().map(|(_, level)| *level).fold(self.level(super::settings::ALL_SPANS), LevelFilter::max)
    }

    pub(crate) fn slow(&self, kind: Kind) -> Duration {
        let spans = match kind {
            Kind::Directive => Slow::Directive,
            Kind::Llm => Slow::Llm,
            Kind::Iteration => Slow::Iteration,
            Kind::Agent => Slow::Agent,
            kind if kind.is_runtime() => Slow::Signal,
            _ => Slow::Tool,
        };
        self.slow[spans as usize]
    }

    fn apply(&mut self, settings: &Settings) {
        for change in &settings.0 {
            match change {
                Change::Levels(levels) => {
                    self.levels.retain(|(known, _)| !levels.iter().any(|(name, _)| known.starts_with(name)));
                    // Reversed, so that of two directives for one name the later is found.
                    self.levels.extend(levels.iter().rev().cloned());
                    self.levels.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
                    self.levels.dedup_by(|(a, _), (b, _)| a == b);
                }
                Change::Slow(spans, threshold) => self.slow[*spans as usize] = *threshold,
                Change::Interesting(names) => self.interesting.clone_from(names),
                Change::KeepRatio(ratio) => self.keep_ratio = *ratio,
                Change::DebugEvents(DebugEvents::Off) => self.events = LevelFilter::WARN,
                Change::DebugEvents(DebugEvents::Minimal) => self.events = LevelFilter::INFO,
                Change::DebugEvents(DebugEvents::All) => self.events = LevelFilter::TRACE,
                Change::Redact(on) => self.privacy.redact = *on,
                Change::Hide(hide, on) => self.privacy.set(*hide, *on),
                Change::ImageLimit(length) => self.privacy.image_limit = *length,
            }
        }
    }
}

/// The settings of all instances. An instance follows the global ones where it has none of its own.
#[derive(Clone, Default)]
pub(crate) struct Policies {
    global: Policy,
    instances: FxHashMap<String, (Settings, Policy)>,
    /// `OTEL_SDK_DISABLED`, which no level overrules.
    disabled: bool,
}

impl Policies {
    pub(crate) fn disabled() -> Policies {
        Policies { disabled: true, ..Policies::default() }
    }

    pub(crate) fn update(&mut self, instance: Option<&str>, settings: &Settings) {
        match instance {
            Some(name) => {
                let (Settings(own), _) = self.instances.entry(name.trim().to_owned()).or_default();
                own.retain(|earlier| !settings.0.iter().any(|change| change.replaces(earlier)));
                own.extend(settings.0.iter().cloned());
            }
            None => self.global.apply(settings),
        }
        for (own, policy) in self.instances.values_mut() {
            *policy = self.global.clone();
            policy.apply(own);
        }
    }

    pub(crate) fn has_instances(&self) -> bool {
        !self.instances.is_empty()
    }

    #[inline]
    pub(crate) fn of(&self, instance: Option<&str>) -> &Policy {
        instance.and_then(|name| self.instances.get(name)).map_or(&self.global, |(_, policy)| policy)
    }

    fn highest(&self, level: impl Fn(&Policy) -> LevelFilter) -> LevelFilter {
        let all = self.instances.values().map(|(_, policy)| policy).chain([&self.global]);
        all.filter(|_| !self.disabled).map(level).fold(LevelFilter::OFF, LevelFilter::max)
    }

    /// The highest level of any instance and span name.
    pub(crate) fn max_level(&self) -> LevelFilter {
        self.highest(Policy::max_level)
    }

    /// The highest level of any instance for spans of this name.
    pub(crate) fn max_level_for(&self, name: &str) -> LevelFilter {
        self.highest(|policy| policy.level(name))
    }

    /// The least severe ordinary event that any instance takes.
    pub(crate) fn max_event_level(&self) -> LevelFilter {
        self.highest(|policy| policy.events)
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.disabled
    }
}
