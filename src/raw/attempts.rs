//! Work that is tried again on the same span. The last attempt decides it, and each earlier one becomes an event.

use std::time::Instant;

use tracing::Level;

use super::{Cause, EVENT_LIMIT, Field, Fields, RawEvent, RawSpan, Value};
use crate::model::{Cost, Event, Loss, Status, Tokens};
use crate::schema::{Kind, LOG_TARGET, Meaning};

/// What happens at most once in an attempt.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    StatusCode(i64),
    Stream,
    Result,
    /// A request that an adapter saw.
    #[cfg_attr(not(any(feature = "reqwest", feature = "aws")), allow(dead_code))]
    Call,
}

const STATUS_CODE: u8 = 1;
const STREAM: u8 = 2;
const RESULT: u8 = 4;
/// The application records a response before its status code.
const RESPONSE_FIRST: u8 = 8;
const CALL: u8 = 16;

impl RawSpan {
    /// Starts a new attempt if `step` cannot be part of the current one.
    pub(crate) fn take_step(&mut self, step: Step) {
        let seen = self.progress.steps;
        let (bit, is_hopeful) = match step {
            Step::StatusCode(code) => (STATUS_CODE, code < 400),
            Step::Stream => (STREAM, true),
            Step::Result => (RESULT, false),
            Step::Call => (CALL, true),
        };
        let has_given_up = seen & RESULT != 0 && self.fields.has_any([Meaning::Error]);
        if seen & bit != 0 || (bit == CALL && seen != 0) || (has_given_up && is_hopeful) {
            self.end_attempt(bit == STATUS_CODE && seen & RESPONSE_FIRST != 0);
        }
        let is_response_first = bit == STATUS_CODE && self.fields.has_any([Meaning::Response]);
        self.progress.steps |= bit | if is_response_first { RESPONSE_FIRST } else { 0 };
    }

    /// Whether an adapter records the current attempt, so that the application need not.
    pub(crate) fn is_captured(&self) -> bool {
        self.progress.steps & CALL != 0
    }

    /// Whether a tool's input or output is only that of an MCP call inside it, which may be just a part of its work.
    pub(crate) fn is_filled(&self, meaning: Meaning) -> bool {
        self.kind == Kind::Tool && self.fields.field(meaning).is_some_and(|field| field.name.is_empty())
    }

    /// Whether an adapter's call can be this span's: it has had none yet, or the last one came to nothing.
    #[cfg(any(feature = "reqwest", feature = "aws"))]
    pub(crate) fn takes_call(&mut self) -> bool {
        if self.progress.is_calling || self.progress.has_returned {
            return false;
        }
        let is_answered =
            self.fields.has_any([Meaning::Response]) || self.extras.as_ref().is_some_and(|of| of.stream.is_some());
        if !is_answered && !self.is_captured() {
            return true;
        }
        // An error can come in a body that began with 200.
        self.read_response(&Default::default());
        self.read_failure();
        !self.progress.outcome || self.failure().is_some_and(|failure| failure.cause < Cause::Panic)
    }

    /// `keeps_response`: the response that was recorded last is already the next attempt's.
    fn end_attempt(&mut self, keeps_response: bool) {
        use Meaning::*;
        let mut earlier = RawSpan::new(self.callsite, (self.clock, self.start), self.privacy);
        (earlier.kind, earlier.progress, earlier.end) = (self.kind, self.progress, Instant::now());
        let is_call = self.kind.is_call();
        self.fields.retain(|field| {
            let is_of_attempt = match field.role.meaning {
                Response => !keeps_response,
                Tokens | Count => is_call,
                BodyModel | Cost => field.name.is_empty(),
                Output | OutputMessages | FinishReason | Status | StatusMessage | Error | ErrorType | Causes => true,
                _ => false,
            };
            is_of_attempt.then(|| earlier.fields.set(field.clone())).is_none()
        });
        let progress = &mut self.progress;
        (progress.outcome, progress.expects_outcome) = (keeps_response, true);
        (progress.has_returned, progress.is_buffered, progress.steps) = (false, false, 0);
        progress.is_reply_trusted = false;
        progress.attempt = progress.attempt.wrapping_add(1);
        let (extras, moved) = (self.extras_mut(), earlier.extras_mut());
        (moved.stream, moved.failure) = (extras.stream.take(), extras.failure.take_if(|of| of.cause != Cause::Panic));
        moved.reply = extras.reply.take();
        if extras.earlier_attempts.len() < EVENT_LIMIT {
            extras.earlier_attempts.push(earlier);
        } else {
            self.loss = self.loss.max(Loss::Cut);
        }
    }

    /// Turns the earlier attempts into events, and returns the tokens and cost that they reported.
    pub(super) fn read_earlier_attempts(&mut self) -> (Tokens, Option<Cost>) {
        let mut cost = None;
        let (mut tokens, attempts) = (Tokens::default(), self.extras.as_mut().map(|all| &mut all.earlier_attempts));
        for (mut attempt, number) in attempts.map(std::mem::take).unwrap_or_default().into_iter().zip(1..) {
            let at = attempt.end;
            attempt.read_outcome(&Default::default());
            attempt.conclude(None, false);
            tokens.add(&attempt.tokens);
            cost = Cost::sum(cost, attempt.cost());
            if attempt.cost().is_none() && !attempt.tokens.is_empty() {
                self.extras_mut().unpriced.push(attempt.to_price());
            }
            let mut fields = Fields::default();
            let mut put = |name, meaning, value| fields.set(Field::new(name, meaning, value));
            put("attempt", Meaning::Label, Value::Int(number));
            put("status", Meaning::Label, attempt.status.word().into());
            if let Some(failure) = attempt.failure() {
                put(Event::EXCEPTION_TYPE, Meaning::Label, failure.class.as_deref().unwrap_or("error").into());
                put(Event::EXCEPTION_MESSAGE, Meaning::Error, attempt.failure_message().into());
            }
            // The switches know a body only as a span's, so under any of them this one stays out.
            let reply = [Meaning::Output, Meaning::Response].into_iter().find_map(|of| attempt.fields.get(of));
            if let Some(reply) = reply.filter(|_| attempt.status == Status::Ok && !self.privacy.hides_anything()) {
                put("output", Meaning::Other, reply.clone());
            }
            let level = if attempt.status == Status::Ok { Level::INFO } else { Level::WARN };
            self.add_event(RawEvent { at, level, name: "attempt", target: LOG_TARGET, fields });
        }
        (tokens, cost)
    }
}
