//! A run's shape, and its verdict.

use std::sync::Arc;

use slotmap::SlotMap;
use tracing::level_filters::LevelFilter;

use super::interest::{self, Reason};
use super::tally::{Summary, Tally};
use crate::config::Policy;
use crate::host::Twin;
use crate::ledger::Ledger;
use crate::record::{Inherited, Record, Value};
use crate::schema::{Kind, Slot};

slotmap::new_key_type!(
    pub(crate) struct NodeKey;
);

/// A run that holds more than this share of the memory bound is exported without a verdict.
const HOLD_SHARE: usize = 16;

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
    /// Until its run has a verdict.
    Hold,
    Filter,
}

pub(crate) struct Closed {
    pub(crate) record: Box<Record>,
    pub(crate) twin: Option<Arc<Twin>>,
    /// There is room for it in the queue.
    pub(crate) admitted: bool,
}

#[derive(Default)]
struct Node {
    parent: Option<NodeKey>,
    agent: Option<NodeKey>,
    /// The nearest iteration of the same agent.
    iteration: Option<NodeKey>,
    /// An iteration's number; for any other span, how many iterations it has numbered.
    number: i64,
    passes_down: Option<Arc<Inherited>>,
    tally: Tally,
    /// Something that is exported hangs under it.
    needed: bool,
    /// Something in the queue hangs under it.
    depended_on: bool,
}

pub(crate) struct Tree {
    nodes: SlotMap<NodeKey, Node>,
    pub(crate) keep: Keep,
    held: Vec<Closed>,
    held_bytes: usize,
    /// An inherited field was recorded after descendants had taken their copy.
    stale: bool,
}

impl Tree {
    pub(super) fn new(keep: Keep) -> Tree {
        Tree { nodes: SlotMap::with_capacity_and_key(4), keep, held: Vec::new(), held_bytes: 0, stale: false }
    }

    pub(crate) fn open(
        &mut self,
        parent: Option<NodeKey>,
        record: &mut Record,
        passes_down: Option<Arc<Inherited>>,
    ) -> NodeKey {
        let (agent, iteration) = parent
            .and_then(|parent| self.nodes.get(parent))
            .map_or((None, None), |above| (above.agent, above.iteration));
        let mut node = Node { parent, agent, iteration, passes_down, ..Node::default() };
        if record.kind == Kind::Iteration {
            let counter =
                agent.or(parent).filter(|key| iteration != Some(*key)).and_then(|key| self.nodes.get_mut(key));
            let counted = counter.map_or(1, |counter| {
                counter.number += 1;
                counter.number
            });
            node.number = record.fields.get(Slot::Iteration).and_then(Value::int).unwrap_or(counted);
        }
        record.number = self.number(&node, record);
        self.nodes.insert_with_key(|key| match record.kind {
            Kind::Agent => Node { agent: Some(key), iteration: None, ..node },
            Kind::Iteration => Node { iteration: Some(key), ..node },
            _ => node,
        })
    }

    /// Takes note of fields that descendants read, recorded after the span opened.
    pub(crate) fn update(&mut self, key: NodeKey, record: &mut Record, has_children: bool) {
        let Some(node) = self.nodes.get_mut(key) else { return };
        if let Some(number) =
            record.fields.get(Slot::Iteration).and_then(Value::int).filter(|_| record.kind == Kind::Iteration)
        {
            node.number = number;
        }
        if let Some(own) = Inherited::of(&record.fields) {
            node.passes_down = Some(own);
            self.stale |= has_children;
            record.inherited = self.inherited(key);
        }
    }

    fn inherited(&self, key: NodeKey) -> Option<Arc<Inherited>> {
        let path = std::iter::successors(self.nodes.get(key), |node| self.nodes.get(node.parent?));
        path.fold(None, |inner, node| Inherited::join(node.passes_down.as_ref(), inner.as_ref()))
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
        ledger: &Ledger,
        withdraw: impl FnOnce() -> bool,
    ) -> (Action, Summary) {
        let record = &mut *closed.record;
        if self.stale {
            record.inherited = self.inherited(key);
        }
        let mut node = self.nodes.remove(key).unwrap_or_default();
        record.conclude(node.tally.last_end);
        record.number = self.number(&node, record);

        let reason = Reason::of(record, policy);
        if matches!((self.keep, reason), (Keep::IfInteresting, Some(_)) | (Keep::IfFailed, Some(Reason::Failed))) {
            self.keep = Keep::Yes;
        }
        let mut wanted = node.needed || interest::is_shown(record, level, reason);
        if self.action(wanted) != Action::Export && !withdraw() {
            (wanted, self.keep) = (true, Keep::Yes);
        }
        if node.parent.is_none() && self.keep != Keep::Yes {
            self.keep = Keep::No;
        }
        wanted &= record.context.is_sampled() || closed.twin.is_some();
        let usage = node.tally.close(record, wanted);

        if self.action(wanted) != Action::Filter {
            closed.admitted = ledger.admit(record, node.depended_on);
            if !closed.admitted {
                self.keep = Keep::Yes;
            }
        }
        let parent = node.parent.and_then(|parent| self.nodes.get_mut(parent));
        let is_top_agent = record.kind == Kind::Agent && parent.as_ref().is_none_or(|parent| parent.agent.is_none());
        if let Some(parent) = parent {
            parent.tally.absorb(node.tally);
            parent.needed |= wanted;
            parent.depended_on |= closed.admitted;
        }
        (self.action(wanted), Summary { reason, is_top_agent, usage })
    }

    fn number(&self, node: &Node, record: &Record) -> Option<i64> {
        let recorded = |slot| record.fields.get(slot).and_then(Value::int);
        match record.kind {
            Kind::Agent => recorded(Slot::Iterations).or((node.number > 0).then_some(node.number)),
            Kind::Iteration => Some(node.number),
            Kind::Llm => recorded(Slot::Iteration).or_else(|| Some(self.nodes.get(node.iteration?)?.number)),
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

    pub(crate) fn hold(&mut self, closed: Closed, bound: usize) {
        self.held_bytes += closed.record.bytes();
        self.held.push(closed);
        if self.held_bytes > bound / HOLD_SHARE && self.keep != Keep::No {
            self.keep = Keep::Yes;
        }
    }

    /// The spans that were held, once the run has its verdict, and what becomes of them.
    pub(crate) fn release(&mut self) -> Option<(Action, Vec<Closed>)> {
        let action = self.action(true);
        (action != Action::Hold && !self.held.is_empty()).then(|| (action, std::mem::take(&mut self.held)))
    }
}
