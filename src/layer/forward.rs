//! Shows new spans and events to a handed-over layer, each under the right parent.

use std::sync::Arc;

use opentelemetry::trace::TraceContextExt;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::open::Placement;
use super::{Recorder, parent_in};
use crate::bridge::{Handed, HostSpan, Mode};
use crate::run::Entry;
use crate::schema::metadata;

/// The nearest span that the host's layer holds.
enum Holder {
    /// `is_current`: entering it made it OpenTelemetry's current span.
    Ours {
        id: Id,
        is_current: bool,
    },
    Hosts(Id),
}

pub(super) struct Forwarder<'a, 'c, S, H> {
    pub(super) recorder: &'a Recorder,
    pub(super) host: &'a H,
    pub(super) ctx: &'a Context<'c, S>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, H: Handed<S>> Forwarder<'_, '_, S, H> {
    fn holder(&self, direct: Option<Id>) -> Option<Holder> {
        let mut next = direct;
        while let Some(id) = next {
            let ours = self.recorder.pipeline.table.entry(&id, |entry| match entry {
                Entry::Live(span) => Some(span.is_sure && !span.raw.callsite.is_internal()),
                Entry::Off(_) => None,
            });
            match ours {
                Some(Some(is_current)) => return Some(Holder::Ours { id, is_current }),
                None if self.recorder.context(&id).is_some() => next = parent_in(self.ctx, &id),
                None if H::MODE == Mode::Bare || self.host.takes(self.ctx.metadata(&id)?, self.ctx) => {
                    return Some(Holder::Hosts(id));
                }
                _ => next = parent_in(self.ctx, &id),
            }
        }
        None
    }

    /// One of the application's spans. The jido span above it, if any, is now sure to be exported.
    pub(super) fn span(&self, attrs: &Attributes<'_>, id: &Id, direct: Option<Id>) {
        let parent = match self.holder(direct) {
            Some(Holder::Ours { is_current: true, .. }) if attrs.is_contextual() => None,
            Some(Holder::Ours { id, .. }) if self.host.takes(attrs.metadata(), self.ctx) => {
                self.recorder.pin(&id).map(|_| id)
            }
            Some(Holder::Hosts(id)) if attrs.parent().is_some() => Some(id),
            _ => None,
        };
        match parent {
            Some(parent) => self.host.on_new_span(
                &Attributes::child_of(parent, attrs.metadata(), attrs.values()),
                id,
                self.ctx.clone(),
            ),
            None => self.host.on_new_span(attrs, id, self.ctx.clone()),
        }
    }

    /// One of our spans, without its fields.
    pub(super) fn host_span(
        &self,
        attrs: &Attributes<'_>,
        id: &Id,
        direct: Option<Id>,
        placement: Placement,
    ) -> Option<Arc<HostSpan>> {
        let bridge = self.recorder.pipeline.bridge.as_ref()?;
        let (meta, host) = (attrs.metadata(), self.host.bare());
        let none = meta.fields().value_set(&[]);
        let root = Attributes::new_root(meta, &none);
        let Placement { parent, joins, is_sure, may_be_left_out, is_client } = placement;
        // A span's kind cannot be changed once it has started.
        let set_kind = |id: &Id| {
            let fields = metadata!("kind", module_path!(), Level::TRACE, &["otel.kind"], SPAN).fields();
            is_client
                .then(|| host.on_record(id, &Record::new(&fields.value_set_all(&[Some(&"client")])), self.ctx.clone()));
        };
        if let Some(parent) = parent.as_ref().filter(|_| is_sure) {
            bridge.start(parent);
        }
        // Naming a parent starts it, which is harmless once it has been started.
        let is_under_started = parent.as_ref().is_some_and(|parent| parent.context().is_some());
        let (blank, adrift) = match self.holder(direct) {
            _ if joins.is_some() => (Attributes::new_root(meta, &none), false),
            _ if parent.is_none() && attrs.is_contextual() => (Attributes::new(meta, &none), false),
            Some(Holder::Ours { id, .. }) if is_sure || is_under_started => {
                (Attributes::child_of(id, meta, &none), false)
            }
            Some(Holder::Hosts(id)) => (Attributes::child_of(id, meta, &none), false),
            _ => (Attributes::new_root(meta, &none), parent.is_some()),
        };
        host.on_new_span(&blank, id, self.ctx.clone());
        set_kind(id);
        if let Some(remote) = joins.flatten() {
            _ = bridge.set_parent(id, opentelemetry::Context::new().with_remote_span_context(remote));
        }
        let renew = |spare: &Id| {
            host.on_close(spare.clone(), self.ctx.clone());
            host.on_new_span(&root, spare, self.ctx.clone());
            set_kind(spare);
        };
        let needs_spare = may_be_left_out && parent.is_some();
        Some(bridge.host_span(id, parent, adrift, needs_spare.then_some(&renew)))
    }

    /// A span of the host's that no `tracing` span stands for.
    pub(super) fn root(&self) -> Option<Arc<HostSpan>> {
        let (meta, host) = (super::implied_callsite().meta, self.host.bare());
        self.recorder.pipeline.bridge.as_ref()?.root(&|spare| {
            host.on_close(spare.clone(), self.ctx.clone());
            host.on_new_span(&Attributes::new_root(meta, &meta.fields().value_set(&[])), spare, self.ctx.clone());
        })
    }

    /// An event that would land on one of our spans has been through our rules, and must not arrive raw as well.
    pub(super) fn event(&self, event: &Event<'_>, direct: Option<Id>, is_ours: bool) {
        if !is_ours && matches!(self.holder(direct), Some(Holder::Hosts(_))) {
            self.host.on_event(event, self.ctx.clone());
        } else if H::MODE == Mode::Filtered {
            // Its filter has a decision pending, which only an event clears. One outside any span is ignored.
            let meta = event.metadata();
            self.host.on_event(&Event::new_child_of(None, meta, &meta.fields().value_set(&[])), self.ctx.clone());
        }
    }
}
