//! Settings as they stand, with their defaults.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use tracing::level_filters::LevelFilter;

use super::settings::{Change, DebugEvents, Settings, Slow};
use crate::raw::RawSpan;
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
    pub(crate) costly_tokens: Option<i64>,
    pub(crate) costly_dollars: Option<f64>,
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
            costly_tokens: None,
            costly_dollars: None,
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

    fn with(mut self, settings: &Settings) -> Arc<Policy> {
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
                Change::Costly(tokens, dollars) => {
                    self.costly_tokens = tokens.map(|tokens| tokens.try_into().unwrap_or(i64::MAX));
                    self.costly_dollars = *dollars;
                }
                Change::KeepRatio(ratio) => self.keep_ratio = *ratio,
                Change::DebugEvents(DebugEvents::Off) => self.events = LevelFilter::WARN,
                Change::DebugEvents(DebugEvents::Minimal) => self.events = LevelFilter::INFO,
                Change::DebugEvents(DebugEvents::All) => self.events = LevelFilter::TRACE,
                Change::Redact(on) => self.privacy.redact = *on,
                Change::Hide(hide, on) => self.privacy.set(*hide, *on),
                Change::ImageLimit(length) => self.privacy.image_limit = *length,
            }
        }
        Arc::new(self)
    }
}

/// How many instances have each level.
#[derive(Default)]
struct Census(BTreeMap<LevelFilter, usize>);

impl Census {
    fn highest(&self) -> LevelFilter {
        self.0.iter().rfind(|(_, count)| **count > 0).map_or(LevelFilter::OFF, |(level, _)| *level)
    }

    /// Moves one instance to another level. Returns whether the highest has changed.
    fn shift(&mut self, from: Option<LevelFilter>, to: LevelFilter) -> bool {
        let before = self.highest();
        if let Some(count) = from.and_then(|from| self.0.get_mut(&from)) {
            *count -= 1;
        }
        *self.0.entry(to).or_default() += 1;
        self.highest() != before
    }
}

/// The instances that have settings of their own. Their levels are counted, so that a change to one looks at no other.
#[derive(Default)]
struct Instances {
    /// Each one's own settings, and what they come to.
    by_name: FxHashMap<String, (Settings, Arc<Policy>)>,
    max_levels: Census,
    event_levels: Census,
    /// For each span name that a callsite has asked about.
    span_levels: FxHashMap<&'static str, Census>,
}

impl Instances {
    /// Adds to an instance's own settings. Returns whether any highest level has changed.
    fn update(&mut self, name: &str, settings: &Settings, global: &Policy) -> bool {
        let (own, before) = self.by_name.remove(name).unzip();
        let Settings(mut own) = own.unwrap_or_default();
        own.retain(|earlier| !settings.0.iter().any(|change| change.replaces(earlier)));
        let own = Settings(own).then(settings.clone());
        let (before, policy) = (before.as_deref(), global.clone().with(&own));
        let mut has_changed = self.max_levels.shift(before.map(Policy::max_level), policy.max_level());
        has_changed |= self.event_levels.shift(before.map(|before| before.events), policy.events);
        for (span, census) in &mut self.span_levels {
            has_changed |= census.shift(before.map(|before| before.level(span)), policy.level(span));
        }
        self.by_name.insert(name.to_owned(), (own, policy));
        has_changed
    }
}

/// The settings of all instances. An instance follows the global ones where it has none of its own.
#[derive(Clone)]
pub(crate) struct Policies {
    global: Arc<Policy>,
    /// Shared by all versions, so that changing one instance does not copy the others.
    instances: Arc<RwLock<Instances>>,
    has_instances: bool,
    /// The highest level of any instance and span name.
    pub(crate) max_level: LevelFilter,
    /// The least severe ordinary event that any instance takes.
    pub(crate) max_event_level: LevelFilter,
    /// `OTEL_SDK_DISABLED`, which no level overrules.
    pub(crate) is_disabled: bool,
}

impl Policies {
    /// Its levels are worked out by the first [`update`](Self::update).
    pub(crate) fn new(is_disabled: bool) -> ArcSwap<Policies> {
        let (global, instances, has_instances) = Default::default();
        let (max_level, max_event_level) = (LevelFilter::OFF, LevelFilter::OFF);
        ArcSwap::from_pointee(Policies { global, instances, has_instances, max_level, max_event_level, is_disabled })
    }

    /// Returns whether callsites must be asked again.
    pub(crate) fn update(live: &ArcSwap<Policies>, instance: Option<&str>, settings: &Settings) -> bool {
        let instances = live.load().instances.clone();
        let mut instances = instances.write();
        let mut next = Policies::clone(&live.load());
        let mut has_new_levels = true;
        if let Some(name) = instance {
            has_new_levels = instances.update(name.trim(), settings, &next.global);
            next.has_instances = true;
        } else {
            next.global = Policy::clone(&next.global).with(settings);
            for name in Vec::from_iter(instances.by_name.keys().cloned()) {
                instances.update(&name, &Settings::new(), &next.global);
            }
        }
        if !next.is_disabled {
            next.max_level = next.global.max_level().max(instances.max_levels.highest());
            next.max_event_level = next.global.events.max(instances.event_levels.highest());
        }
        live.store(Arc::new(next));
        has_new_levels
    }

    pub(crate) fn is_on(&self) -> bool {
        self.max_level != LevelFilter::OFF
    }

    pub(crate) fn has_instances(&self) -> bool {
        self.has_instances
    }

    #[inline]
    pub(crate) fn of(&self, instance: Option<&str>) -> Cow<'_, Arc<Policy>> {
        let own = |name| Some(self.instances.read().by_name.get(name)?.1.clone());
        instance.filter(|_| self.has_instances).and_then(own).map_or(Cow::Borrowed(&self.global), Cow::Owned)
    }

    #[inline]
    pub(crate) fn of_span(&self, raw: &RawSpan) -> Cow<'_, Arc<Policy>> {
        self.of(self.has_instances.then(|| raw.instance()).flatten().as_deref())
    }

    /// The highest level of any instance for spans of this name. From now on `update` tells when it changes.
    pub(crate) fn max_level_for(&self, name: &'static str) -> LevelFilter {
        let Instances { by_name, span_levels, .. } = &mut *self.instances.write();
        let census = span_levels.entry(name).or_insert_with(|| {
            let mut census = Census::default();
            by_name.values().for_each(|(_, policy)| _ = census.shift(None, policy.level(name)));
            census
        });
        census.highest().max(self.global.level(name)).min(self.max_level)
    }
}
