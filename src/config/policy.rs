//! Settings as they stand, with their defaults.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::RwLock;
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

    /// Whether both wake the same callsites.
    fn has_levels_of(&self, other: &Policy) -> bool {
        (&self.levels, self.events) == (&other.levels, other.events)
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

/// Each instance's own settings, and what they come to.
type Instances = FxHashMap<String, (Settings, Arc<Policy>)>;

/// The settings of all instances. An instance follows the global ones where it has none of its own.
#[derive(Clone)]
pub(crate) struct Policies {
    global: Arc<Policy>,
    /// Shared by all versions, so that changing one instance does not copy the others.
    instances: Arc<RwLock<Instances>>,
    /// One policy for each set of levels that instances have, and how many have it.
    variants: Vec<(Arc<Policy>, usize)>,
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
        let (global, instances, variants) = Default::default();
        let (max_level, max_event_level) = (LevelFilter::OFF, LevelFilter::OFF);
        ArcSwap::from_pointee(Policies { global, instances, variants, max_level, max_event_level, is_disabled })
    }

    /// Returns whether callsites must be asked again.
    pub(crate) fn update(live: &ArcSwap<Policies>, instance: Option<&str>, settings: &Settings) -> bool {
        let instances = live.load().instances.clone();
        let mut instances = instances.write();
        let mut next = Policies::clone(&live.load());
        let mut has_new_levels = instance.is_none();
        if let Some(name) = instance.map(str::trim) {
            let (Settings(mut own), before) =
                instances.remove(name).map(|(own, was)| (own, Some(was))).unwrap_or_default();
            own.retain(|earlier| !settings.0.iter().any(|change| change.replaces(earlier)));
            let own = Settings(own).then(settings.clone());
            let policy = Policy::clone(&next.global).with(&own);
            has_new_levels |= next.count(&policy, 1);
            has_new_levels |= before.is_some_and(|before| next.count(&before, -1));
            instances.insert(name.to_owned(), (own, policy));
        } else {
            (next.global, next.variants) = (Policy::clone(&next.global).with(settings), Vec::new());
            for (own, policy) in instances.values_mut() {
                *policy = Policy::clone(&next.global).with(own);
                next.count(policy, 1);
            }
        }
        (next.max_level, next.max_event_level) = (next.highest(Policy::max_level), next.highest(|of| of.events));
        live.store(Arc::new(next));
        has_new_levels
    }

    /// Returns whether a variant came or went.
    fn count(&mut self, policy: &Arc<Policy>, change: isize) -> bool {
        let before = self.variants.len();
        match self.variants.iter_mut().find(|(known, _)| known.has_levels_of(policy)) {
            Some((_, count)) => *count = count.saturating_add_signed(change),
            None => self.variants.push((policy.clone(), 1)),
        }
        self.variants.retain(|(_, count)| *count > 0);
        self.variants.len() != before
    }

    pub(crate) fn has_instances(&self) -> bool {
        !self.variants.is_empty()
    }

    #[inline]
    pub(crate) fn of(&self, instance: Option<&str>) -> Cow<'_, Arc<Policy>> {
        let own = |name| Some(self.instances.read().get(name)?.1.clone());
        instance.filter(|_| self.has_instances()).and_then(own).map_or(Cow::Borrowed(&self.global), Cow::Owned)
    }

    fn highest(&self, level: impl Fn(&Policy) -> LevelFilter) -> LevelFilter {
        let all = self.variants.iter().map(|(policy, _)| policy).chain([&self.global]);
        all.filter(|_| !self.is_disabled).map(|policy| level(policy)).fold(LevelFilter::OFF, LevelFilter::max)
    }

    /// The highest level of any instance for spans of this name.
    pub(crate) fn max_level_for(&self, name: &str) -> LevelFilter {
        self.highest(|policy| policy.level(name))
    }
}
