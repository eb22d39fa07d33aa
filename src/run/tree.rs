//! A run's shape, and whether it is kept.

use std::sync::Arc;
use std::time::Instant;

use slotmap::SlotMap;
use tracing::level_filters::LevelFilter;

use super::interest::{self, Reason};
use super::totals::{Summary, Totals};
use crate::bridge::HostSpan;
use crate::config::Policy;
use crate::export::{Charge, Memory, Place};
use crate::model::Status;
use crate::raw::{Inherited, RawSpan, Value};
use crate::schema::{Kind, Meaning};

slotmap::new_key_type!(
    pub(crate) struct NodeKey;
);

/// A run that holds more than this share of the memory bound is exported whatever the level.
const HOLD_SHARE: usize = 16;
/// So is one that takes all held spans together past this share, or uneventful runs would cost others their content.
const ALL_HELD_SHARE: usize = 2;

/// Which runs are exported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Yes,
    IfInteresting,
    IfFailed,
    No,
}

/// What becomes of a settled span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Export,
    /// Until it is known whether its run is kept.
    Hold,
    /// It is to be exported, once it is known which of the fields that it inherited are a function's parameters.
    Wait,
    Filter,
}

pub(crate) struct Closed {
    pub(crate) raw: Box<RawSpan>,
    pub(crate) host_span: Option<Arc<HostSpan>>,
    /// Its size, once there is room for it to wait.
    pub(crate) bytes: usize,
}

#[derive(Default)]
struct Node {
    parent: Option<NodeKey>,
    agent: Option<NodeKey>,
    /// The nearest iteration of the same agent.
    iteration: Option<NodeKey>,
    /// An iteration's number; for any other span, how many iterations it has numbered.
    number: i64,
    /// What the context spans between it and its parent pass down, outermost first.
    given: Vec<Arc<Inherited>>,
    passes_down: Option<Arc<Inherited>>,
    /// Those two laid over that of its ancestors, as of the tree's `version`.
    inherited: Option<Arc<Inherited>>,
    version: u64,
    open_children: usize,
    totals: Totals,
    /// Something that is exported hangs under it.
    needed: bool,
    /// Its callsite was in doubt when it opened.
    is_in_doubt: bool,
    is_below_doubt: bool,
}

impl Node {
    #[inline]
    fn inherit(&mut self, outer: Option<Arc<Inherited>>, version: u64) -> Option<Arc<Inherited>> {
        let layers = self.given.iter().chain(&self.passes_down);
        self.inherited = layers.fold(outer, |outer, inner| Inherited::join(outer.as_ref(), Some(inner)));
        self.version = version;
        self.inherited.clone()
    }
}

pub(crate) struct Tree {
    nodes: SlotMap<NodeKey, Node>,
    pub(crate) keep: Keep,
    held: Option<(Vec<(NodeKey, Closed)>, Charge)>,
    /// How many of those have a note in the spool.
    noted: usize,
    /// How many open spans are in doubt. Their descendants wait for them, and keep their nodes.
    pub(crate) doubts: usize,
    /// What the top span inherits from a run around it that is in another trace.
    outer: Option<Arc<Inherited>>,
    /// How often an inherited field was recorded after descendants had taken their copy.
    version: u64,
}

impl Tree {
    pub(super) fn new(keep: Keep, outer: Option<Arc<Inherited>>) -> Tree {
        Tree { nodes: SlotMap::with_capacity_and_key(4), keep, held: None, noted: 0, doubts: 0, outer, version: 0 }
    }

    pub(crate) fn open(
        &mut self,
        parent: Option<NodeKey>,
        raw: &mut RawSpan,
        given: Vec<Arc<Inherited>>,
        passes_down: Option<Arc<Inherited>>,
    ) -> NodeKey {
        let is_in_doubt = passes_down.is_some() && raw.callsite.is_in_doubt();
        self.doubts += usize::from(is_in_doubt);
        let mut node = Node { parent, given, passes_down, is_in_doubt, ..Node::default() };
        raw.inherited = node.inherit(self.inherited(parent), self.version);
        if let Some(above) = parent.and_then(|parent| self.nodes.get_mut(parent)) {
            above.open_children += 1;
            (node.agent, node.iteration) = (above.agent, above.iteration);
            node.is_below_doubt = above.is_in_doubt || above.is_below_doubt;
        }
        if raw.kind == Kind::Iteration {
            let counter = node
                .agent
                .or(parent)
                .filter(|key| node.iteration != Some(*key))
                .and_then(|key| self.nodes.get_mut(key));
            let counted = counter.map_or(1, |counter| {
                counter.number += 1;
                counter.number
            });
            node.number = raw.fields.get(Meaning::Iteration).and_then(Value::int).unwrap_or(counted);
        }
        raw.number = self.number(&node, raw);
        self.nodes.insert_with_key(|key| match raw.kind {
            Kind::Agent => Node { agent: Some(key), iteration: None, ..node },
            Kind::Iteration => Node { iteration: Some(key), ..node },
            _ => node,
        })
    }

    /// Takes note of fields that descendants read, recorded after the span opened.
    pub(crate) fn update(&mut self, key: NodeKey, raw: &mut RawSpan) {
        let Some(node) = self.nodes.get_mut(key) else { return };
        if let Some(number) =
            raw.fields.get(Meaning::Iteration).and_then(Value::int).filter(|_| raw.kind == Kind::Iteration)
        {
            node.number = number;
        }
        let own = Inherited::of(&raw.fields);
        if own.is_some() || node.passes_down.is_some() {
            let parent = node.parent;
            let outer = self.inherited(parent);
            let node = &mut self.nodes[key];
            self.version += u64::from(node.open_children > 0);
            node.passes_down = own;
            raw.inherited = node.inherit(outer, self.version);
        }
    }

    /// Takes back from the descendants that wait what turned out to be a function's parameters.
    pub(crate) fn retract(&mut self, key: NodeKey, raw: &mut RawSpan) {
        self.update(key, raw);
        self.version += 1;
        let mut held = self.held.take();
        for (key, closed) in held.iter_mut().flat_map(|(spans, _)| spans) {
            // One that has shed its content has nothing inherited left.
            if self.nodes.contains_key(*key) && closed.raw.inherited.is_some() {
                closed.raw.inherited = self.inherited(Some(*key));
            }
        }
        self.held = held;
    }

    /// What the children of a span inherit now, or without a span, what the top one does.
    pub(crate) fn inherited(&mut self, mut next: Option<NodeKey>) -> Option<Arc<Inherited>> {
        let mut stale = Vec::new();
        let mut inherited = loop {
            match next.and_then(|key| self.nodes.get(key)) {
                Some(node) if node.version == self.version => break node.inherited.clone(),
                Some(node) => stale.extend(std::mem::replace(&mut next, node.parent)),
                None => break self.outer.clone(),
            }
        };
        for key in stale.into_iter().rev() {
            inherited = self.nodes[key].inherit(inherited, self.version);
        }
        inherited
    }

    /// What a span or an ancestor gives for a field, other than what may yet turn out to be a function's parameter.
    pub(crate) fn beyond_doubt(&self, key: NodeKey, meaning: Meaning) -> Option<&Value> {
        let nodes = std::iter::successors(self.nodes.get(key), |node| self.nodes.get(node.parent?));
        let layers =
            nodes.flat_map(|node| node.passes_down.iter().filter(|_| !node.is_in_doubt).chain(node.given.iter().rev()));
        layers.chain(&self.outer).find_map(|layer| layer.get(meaning))
    }

    /// The last end of a span's descendants, if it has any. `None` while one of them is open.
    pub(crate) fn last_end_below(&self, key: NodeKey) -> Option<Option<Instant>> {
        self.nodes.get(key).filter(|node| node.open_children == 0).map(|node| node.totals.last_end)
    }

    /// Makes sure that a span is exported, and its run with it: something outside refers to it.
    pub(crate) fn pin(&mut self, key: NodeKey) {
        if let Some(node) = self.nodes.get_mut(key) {
            node.needed = true;
            self.keep = Keep::Yes;
        }
    }

    /// Concludes a closed span and decides on it.
    ///
    /// `withdraw` is called before a span is left out, and can refuse.
    pub(crate) fn settle(
        &mut self,
        key: NodeKey,
        closed: &mut Closed,
        (level, policy): (LevelFilter, &Policy),
        withdraw: impl FnOnce() -> bool,
    ) -> (Action, Summary) {
        let raw = &mut *closed.raw;
        if self.version > 0 {
            raw.inherited = self.inherited(Some(key));
        }
        let (waits, mut node) = match self.nodes.get_mut(key) {
            Some(node) if node.is_below_doubt && self.doubts > 0 => (
                true,
                Node {
                    totals: std::mem::take(&mut node.totals),
                    given: Vec::new(),
                    passes_down: None,
                    inherited: None,
                    ..*node
                },
            ),
            _ => (false, self.nodes.remove(key).unwrap_or_default()),
        };
        let is_librarys = raw.callsite.is_gen_ai();
        raw.progress.outcome |=
            is_librarys && raw.kind == Kind::Agent && raw.progress.expects_outcome && node.totals.ends_in_answer;
        raw.conclude(node.totals.last_end, node.totals.has_finished);
        if node.is_in_doubt {
            self.doubts = self.doubts.saturating_sub(1);
            // An async function that was cancelled has no `ret` either.
            (raw.status != Status::Unset || !raw.progress.has_yielded).then(|| raw.callsite.end_doubt());
        }
        raw.number = self.number(&node, raw);

        let over_budget = node.totals.over_budget(raw, policy);
        let reason = Reason::of(raw, policy).or(over_budget.as_ref().map(|_| Reason::Costly));
        // rig records nothing of a failure, so that looks the same as a cancellation unless an adapter saw the call.
        let gave_up = (raw.status == Status::Unfinished && is_librarys && !raw.is_captured())
            .then_some(node.totals.ends_in_failure);
        let may_have_failed = raw.status == Status::Error || gave_up.is_some();
        if (self.keep == Keep::IfInteresting && reason.is_some()) || (self.keep == Keep::IfFailed && may_have_failed) {
            self.keep = Keep::Yes;
        }
        let mut wanted = node.needed || interest::is_shown(raw, level, reason);
        if self.action(wanted) != Action::Export && !withdraw() {
            (wanted, self.keep) = (true, Keep::Yes);
        }
        if node.parent.is_none() && self.keep != Keep::Yes {
            self.keep = Keep::No;
        }
        wanted &= raw.context.is_sampled() || closed.host_span.is_some();
        let usage = node.totals.close(raw, wanted);

        let parent = node.parent.and_then(|parent| self.nodes.get_mut(parent));
        let is_top_agent = raw.kind == Kind::Agent && parent.as_ref().is_none_or(|parent| parent.agent.is_none());
        if let Some(parent) = parent {
            parent.open_children -= 1;
            parent.totals.absorb(node.totals);
            parent.needed |= wanted;
        }
        let action = self.action(wanted);
        (
            if waits && action == Action::Export { Action::Wait } else { action },
            Summary { reason, is_top_agent, gave_up, usage, over_budget },
        )
    }

    fn number(&self, node: &Node, raw: &RawSpan) -> Option<i64> {
        let recorded = |meaning| raw.fields.get(meaning).and_then(Value::int);
        match raw.kind {
            Kind::Agent => recorded(Meaning::Iterations).or((node.number > 0).then_some(node.number)),
            Kind::Iteration => Some(node.number),
            Kind::Llm => recorded(Meaning::Iteration).or_else(|| Some(self.nodes.get(node.iteration?)?.number)),
            _ => None,
        }
    }

    fn action(&self, wanted: bool) -> Action {
        match self.keep {
            Keep::Yes if wanted => Action::Export,
            Keep::IfInteresting | Keep::IfFailed if wanted => Action::Hold,
            _ => Action::Filter,
        }
    }

    pub(crate) fn hold(&mut self, key: NodeKey, closed: Closed, memory: &Memory) {
        let (held, charge) = self.held.get_or_insert_with(|| (Vec::new(), memory.charge(Place::Held)));
        charge.add(closed.bytes);
        held.push((key, closed));
        let is_too_much = charge.bytes > memory.bound / HOLD_SHARE || memory.held() > memory.bound / ALL_HELD_SHARE;
        if is_too_much && self.keep != Keep::No {
            (self.keep, self.doubts) = (Keep::Yes, 0);
        }
    }

    /// The spans that are held and have no note yet, if one of them ended `before` then.
    pub(crate) fn unnoted(&mut self, before: Instant) -> impl Iterator<Item = &mut RawSpan> {
        let held = self.held.as_mut().and_then(|(held, _)| held.get_mut(self.noted..)).unwrap_or_default();
        let count = if held.iter().any(|(_, closed)| closed.raw.end < before) { held.len() } else { 0 };
        self.noted += count;
        held[..count].iter_mut().map(|(_, closed)| &mut *closed.raw)
    }

    /// The spans that were held, once it is known whether the run is kept, and what becomes of them.
    pub(crate) fn release(&mut self) -> Option<(Action, Vec<(NodeKey, Closed)>)> {
        let action = self.action(true);
        let (held, _) = self.held.take_if(|_| action != Action::Hold && self.doubts == 0)?;
        self.noted = 0;
        Some((action, held))
    }
}
