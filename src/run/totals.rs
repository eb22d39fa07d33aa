//! What a span's descendants add up to.

use std::time::Instant;

use super::Reason;
use crate::config::Policy;
use crate::model::{Cost, Status, Tokens};
use crate::raw::RawSpan;
use crate::schema::{Count, Kind, Meaning};

#[derive(Default)]
pub(super) struct Totals {
    /// Absent until a model call has closed below, which for most spans is never.
    calls: Option<Box<Calls>>,
    pub(super) last_end: Option<Instant>,
    pub(super) has_finished: bool,
    /// The last child to close was a model call that [answered without a count](answers_uncounted).
    pub(super) ends_in_answer: bool,
    /// The last child to close failed.
    pub(super) ends_in_failure: bool,
}

#[derive(Default)]
struct Calls {
    tokens: Tokens,
    cost: Option<Cost>,
    /// A model call below, with no tool or agent between. It is this span's call, seen by a library.
    /// There is one for each kind of call: an embedding made during a chat call is another call.
    inner: [Option<InnerCall>; 3],
}

#[derive(Default)]
struct InnerCall {
    tokens: Tokens,
    cost: Option<Cost>,
    /// A span below carries these to the backend.
    sent_tokens: bool,
    sent_cost: bool,
}

/// What log lines and metrics need to know of a settled span.
pub(crate) struct Summary {
    pub(crate) reason: Option<Reason>,
    pub(crate) is_top_agent: bool,
    /// Set for a library's span that is unfinished, to whether its last step is known to have failed.
    pub(crate) gave_up: Option<bool>,
    pub(crate) usage: Usage,
    pub(crate) over_budget: Option<Box<(Tokens, Option<Cost>)>>,
}

/// What a model call adds to that of the spans below it.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) is_new_call: bool,
    pub(crate) prompt: Option<i64>,
    pub(crate) completion: Option<i64>,
    pub(crate) cost: Option<Cost>,
}

impl Totals {
    /// What a span or the calls below it have used, if that is over a threshold.
    #[inline]
    pub(super) fn over_budget(&self, raw: &RawSpan, policy: &Policy) -> Option<Box<(Tokens, Option<Cost>)>> {
        (policy.costly_tokens.is_some() || policy.costly_dollars.is_some()).then_some(())?;
        let is_over = |(tokens, cost): &(Tokens, Option<Cost>)| {
            policy.costly_tokens.is_some_and(|most| tokens.get(Count::Total) > Some(most))
                || policy.costly_dollars.zip(*cost).is_some_and(|(most, cost)| cost.total > most)
        };
        let below = self.calls.as_ref().map(|calls| (calls.tokens, calls.cost));
        below.into_iter().chain([(raw.tokens, raw.cost())]).find(is_over).map(Box::new)
    }

    /// Gives `raw` its final counts, and turns these totals into what the parent gets from it.
    pub(super) fn close(&mut self, raw: &mut RawSpan, is_sent: bool) -> Usage {
        self.last_end = self.last_end.max(Some(raw.end));
        self.has_finished = raw.status != Status::Unfinished;
        (self.ends_in_answer, self.ends_in_failure) = (answers_uncounted(raw), raw.status == Status::Error);
        match raw.kind {
            kind if kind.is_call() => return self.calls.get_or_insert_default().close_call(raw, is_sent),
            Kind::Agent => {
                let calls = self.calls.get_or_insert_default();
                raw.tokens = raw.tokens.over(&calls.tokens);
                // rig's own sum leaves out an agent that was used as a tool.
                if raw.callsite.is_gen_ai() && calls.tokens.get(Count::Total) > raw.tokens.get(Count::Total) {
                    raw.tokens = calls.tokens;
                }
                raw.set_cost(calls.cost);
                **calls = Calls { tokens: raw.tokens, cost: calls.cost, inner: Default::default() };
            }
            Kind::Tool => self.calls.iter_mut().for_each(|calls| calls.inner = Default::default()),
            _ => {}
        }
        Usage::default()
    }

    pub(super) fn absorb(&mut self, child: Totals) {
        self.last_end = self.last_end.max(child.last_end);
        self.has_finished |= child.has_finished;
        (self.ends_in_answer, self.ends_in_failure) = (child.ends_in_answer, child.ends_in_failure);
        let Some(more) = child.calls else { return };
        let Some(calls) = &mut self.calls else { return self.calls = Some(more) };
        calls.tokens.add(&more.tokens);
        calls.cost = Cost::sum(calls.cost, more.cost);
        for (inner, other) in calls.inner.iter_mut().zip(more.inner) {
            let Some(other) = other else { continue };
            let inner = inner.get_or_insert_default();
            inner.tokens.add(&other.tokens);
            inner.cost = Cost::sum(inner.cost, other.cost);
            inner.sent_tokens |= other.sent_tokens;
            inner.sent_cost |= other.sent_cost;
        }
    }
}

/// rig marks its agent as done only by recording tokens. If a provider reports none, a last reply that asks for no tool
/// is the only sign.
fn answers_uncounted(raw: &RawSpan) -> bool {
    let asks_for_tool = || {
        let has = |meaning, word| raw.fields.get(meaning).is_some_and(|value| value.text().contains(word));
        has(Meaning::FinishReason, "tool") || has(Meaning::OutputMessages, r#""tool_call""#)
    };
    raw.kind == Kind::Llm && raw.status == Status::Ok && raw.tokens.is_empty() && !asks_for_tool()
}

impl Calls {
    fn close_call(&mut self, raw: &mut RawSpan, is_sent: bool) -> Usage {
        let inner =
            &mut self.inner[[Kind::Embedding, Kind::Reranker].iter().position(|of| *of == raw.kind).unwrap_or(2)];
        // What an adapter saw on this span is a call of its own.
        inner.take_if(|_| raw.is_captured());
        let mut usage = Usage { is_new_call: inner.is_none(), ..Usage::default() };
        let inner = inner.get_or_insert_default();
        if inner.tokens.is_empty() {
            inner.tokens = raw.tokens;
            self.tokens.add(&raw.tokens);
            (usage.prompt, usage.completion) = (raw.tokens.get(Count::Prompt), raw.tokens.get(Count::Completion));
        }
        raw.tokens = if inner.sent_tokens { Tokens::default() } else { inner.tokens };
        if inner.cost.is_none() {
            (inner.cost, usage.cost) = (raw.cost(), raw.cost());
            self.cost = Cost::sum(self.cost, usage.cost);
        }
        raw.set_cost(inner.cost.filter(|_| !inner.sent_cost));
        inner.sent_tokens |= is_sent && !raw.tokens.is_empty();
        inner.sent_cost |= is_sent && raw.cost().is_some();
        usage
    }
}
