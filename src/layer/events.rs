//! Events: records, chunks, `ret` and `err`, the runtime's, and ordinary ones.

use std::fmt;
use std::time::Instant;

use tracing::field;
use tracing::span::Id;
use tracing::{Event, Level};

use super::copy::{self, Copier, Roles, Rules};
use super::format::formatted;
use super::streams::ChunkVisitor;
use super::{Parents, Recorder};
use crate::observe::diagnostics::Topic;
use crate::observe::logs;
use crate::pipeline::Reads;
use crate::raw::{Cause, Field, Fields, RawEvent, RawSpan, Value};
use crate::redact::Privacy;
use crate::run::Entry;
use crate::schema::{EventKind, INSTANCE, Kind, Meaning, Role};
use crate::util::text::{FIELD_LIMIT, REDACTED};

/// The span that an event belongs to.
struct Owner {
    id: Id,
    rules: Rules,
    takes_event: bool,
}

impl Recorder {
    /// `direct` gives the event's span in `tracing`. Returns whether the event was one of our spans' own.
    pub(super) fn event(
        &self,
        event: &Event<'_>,
        kind: EventKind,
        direct: impl FnOnce() -> Option<Id>,
        parents: Parents<'_>,
    ) -> bool {
        let meta = event.metadata();
        let is_taken =
            || *meta.level() <= Level::WARN || *meta.level() <= self.pipeline.policies.load().max_event_level;
        if kind == EventKind::Line || (kind == EventKind::Ordinary && !is_taken()) {
            return false;
        }
        let direct = direct();
        let nearest = self.owner(direct.clone(), *meta.level(), parents);
        let is_switched_off = matches!(nearest, Some(None));
        let owner = nearest.flatten();
        let is_own = |owner: &Owner| Some(&owner.id) == direct.as_ref() && owner.rules.callsite.owns(meta);
        match (kind, &owner) {
            (EventKind::Record, Some(owner)) => {
                _ = self.record(&owner.id, Roles::ByName, |copier| event.record(copier))
            }
            (EventKind::Chunk, Some(owner)) if owner.rules.kind == Kind::Llm => {
                event.record(&mut ChunkVisitor(self, &owner.id))
            }
            (EventKind::Chunk | EventKind::Record, _) => {
                if !is_switched_off && self.pipeline.is_on() {
                    let (name, needs) = (
                        meta.name(),
                        if kind == EventKind::Chunk { "a `jido.composer.llm` span" } else { "any jido span" },
                    );
                    self.pipeline.shared.diagnostics.hint(Topic(name, 0), || {
                        format!("the `{name}` event at {}:{} is outside {needs}, and is ignored; enter the span, or name it with `parent:`", meta.file().unwrap_or("?"), meta.line().unwrap_or(0))
                    });
                    self.pipeline.wake_worker();
                }
            }
            (EventKind::Return, Some(owner)) if is_own(owner) => {
                self.claim_arguments(owner, true);
                event.record(&mut |_: &field::Field, value: &dyn fmt::Debug| self.returned(owner, value))
            }
            (EventKind::Err, Some(owner)) if is_own(owner) => {
                self.claim_arguments(owner, false);
                self.record(&owner.id, Roles::ByName, |copier| {
                    copier.notes.returned = true;
                    event.record(copier)
                });
            }
            (EventKind::Overflow | EventKind::Lifecycle, _) => self.runtime_event(kind, event, owner.as_ref()),
            (_, Some(owner)) => {
                if owner.takes_event {
                    self.span_event(event, owner);
                }
                return false;
            }
            (_, None) => return false,
        }
        true
    }

    /// The nearest jido span, or `Some(None)` if that is switched off.
    fn owner(&self, direct: Option<Id>, level: Level, parents: Parents<'_>) -> Option<Option<Owner>> {
        self.nearest(direct, parents, |id, entry| match entry {
            Entry::Live(span) => {
                Some(Owner { id: id.clone(), rules: self.rules(span), takes_event: level <= span.event_level })
            }
            Entry::Off(_) => None,
        })
    }

    /// The span is a function's, so the plain fields that it was made with were that function's parameters.
    fn claim_arguments(&self, Owner { id, rules, .. }: &Owner, is_ret: bool) {
        rules.callsite.note_function(is_ret);
        self.pipeline.table.live(id, |span| {
            let (raw, mut was_passed_down) = (&mut *span.raw, false);
            raw.fields.retain(|field| {
                if field.role.may_be_argument && field.role.meaning != Meaning::Argument {
                    was_passed_down |= field.role.meaning.is_inherited();
                    raw.progress.outcome &= !field.role.outcome;
                    let is_unwrapped = field.role.meaning.is_label() || field.role.meaning == Meaning::Other;
                    field.role = field.role.as_argument();
                    if let Some(text) = field.value.str().filter(|_| !is_unwrapped) {
                        let Some(text) = copy::unwrapped(field.role, text) else { return false };
                        field.value = Value::from(&*text);
                    }
                }
                true
            });
            if was_passed_down {
                span.run.tree.lock().retract(span.node, raw);
            }
        });
    }

    /// Under `ret` without `err`, the value prints as `Ok(..)` or `Err(..)`.
    fn returned(&self, Owner { id, rules, .. }: &Owner, value: &dyn fmt::Debug) {
        // Of a value that nobody will see, only enough is formatted to tell the two apart.
        let is_read = (rules.is_read(Meaning::Output) && !rules.privacy.skips(rules.kind, Meaning::Output))
            || (!rules.privacy.hides_free_text(rules.kind) && formatted(value, 3, |start| start == "Err("));
        formatted(value, if is_read { FIELD_LIMIT } else { "Err".len() }, |text| {
            let inside = |variant: &str| {
                let rest = text.strip_prefix(variant)?.strip_prefix('(')?;
                Some(rest.strip_suffix(')').unwrap_or(rest))
            };
            let (error, text) = (inside("Err"), inside("Ok").unwrap_or(text));
            let text = copy::plain(error.unwrap_or(text));
            if error.is_some() {
                self.pipeline
                    .table
                    .live(id, |span| span.raw.fail(Cause::Payload, None, if is_read { &text } else { REDACTED }));
            }
            self.record(id, Roles::ByName, |copier| {
                copier.notes.returned = true;
                if error.is_none() {
                    // It ranks above only the result of a call that filled the span.
                    copier.str(
                        Field::RETURN,
                        Role { outcome: true, rank: u8::MAX - 1, ..Role::of(Meaning::Output) },
                        &text,
                    );
                }
            });
        });
    }

    fn span_event(&self, event: &Event<'_>, Owner { id, rules, .. }: &Owner) {
        let meta = event.metadata();
        let mut copier = Copier::new(*rules, Roles::Event(Meaning::Other), Fields::default());
        event.record(&mut copier);
        let Copier { fields, notes, .. } = copier;
        let said = ["message", "error"].into_iter().filter_map(|name| Some(fields.named(name)?.text()));
        let failure = (*meta.level() == Level::ERROR).then(|| said.collect::<Vec<_>>().join(": "));
        self.add_event(id, event, fields, |raw| {
            notes.apply(raw);
            failure.into_iter().for_each(|message| raw.fail(Cause::Event, None, &message));
        });
    }

    fn add_event(&self, id: &Id, event: &Event<'_>, fields: Fields, also: impl FnOnce(&mut RawSpan)) {
        let meta = event.metadata();
        let event =
            RawEvent { at: Instant::now(), level: *meta.level(), name: meta.name(), target: meta.target(), fields };
        self.pipeline.table.live(id, |span| {
            span.raw.progress.work_at(event.at);
            also(&mut span.raw);
            if self.pipeline.reads == Reads::Everything {
                span.raw.add_event(event);
            }
        });
    }

    fn runtime_event(&self, kind: EventKind, event: &Event<'_>, owner: Option<&Owner>) {
        let (pipeline, meta) = (&self.pipeline, event.metadata());
        let rules = Rules {
            callsite: super::implied_callsite(),
            kind: Kind::Chain,
            privacy: Privacy::default(),
            reads: Reads::Structure,
        };
        let known = ["queue_size", "signal_type", "agent_id", "from", "to", INSTANCE];
        let mut copier = Copier::new(rules, Roles::Event(Meaning::Label), Fields::default());
        event.record(&mut copier);
        let mut fields = copier.fields;
        fields.retain(|field| known.contains(&field.name));

        let inherited =
            || pipeline.table.live(&owner?.id, |span| span.raw.inherited.as_ref()?.get(Meaning::Instance).cloned())?;
        let instance = fields.named(INSTANCE).cloned().or_else(inherited);
        let instance = instance.as_ref().map(Value::text);
        let policies = pipeline.policies.load();
        let level = policies.of(instance.as_deref()).level(meta.name());
        if policies.is_disabled || level < Level::ERROR {
            return;
        }
        if let Some(metrics) = &pipeline.metrics {
            metrics.event(kind, &fields, instance.as_deref());
        }
        logs::event(kind, &fields, level, &pipeline.shared);
        // If every layer takes this event, no filter has a decision pending that our line could overwrite.
        let diagnostics = &pipeline.shared.diagnostics;
        if diagnostics.subscriber().is_some_and(|subscriber| subscriber.register_callsite(meta).is_always()) {
            diagnostics.write_waiting()
        } else {
            pipeline.wake_worker()
        }
        if let Some(owner) = owner {
            self.add_event(&owner.id, event, fields, |_| ());
        }
    }
}
