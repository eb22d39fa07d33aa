//! What may leave the process. Every span passes [`Redactor::redact`], whatever its destination, and only that
//! makes the [`Redacted`] span that a convention or encoder takes.
//!
//! Fields are redacted before anything is read from them, so a body and the messages in it cannot disagree.

mod attributes;
mod bodies;
mod lists;
mod mask;
mod media;
mod privacy;
mod secrets;

use std::ops::Deref;

pub(crate) use bodies::hides_unreadable;
pub(crate) use mask::Mask;
pub use privacy::Hide;
pub(crate) use privacy::Privacy;
pub(crate) use secrets::Secrets;

use crate::model::Span;
use crate::providers::route::Route;
use crate::raw::{Failure, Field, RawScore, RawSpan, Response, Value};
use crate::read::{self, Trees, Unreadable};
use crate::schema::{Class, Kind, Meaning};
use crate::util::json;
use crate::util::text::{self, Text};

/// A span with nothing in it that must not leave.
pub(crate) struct Redacted<'a> {
    span: Span<'a>,
    pub(crate) unreadable: Option<Unreadable>,
}

impl<'a> Deref for Redacted<'a> {
    type Target = Span<'a>;

    fn deref(&self) -> &Span<'a> {
        &self.span
    }
}

#[derive(Default)]
pub(crate) struct Redactor {
    pub(crate) secrets: Secrets,
    pub(crate) mask: Option<Mask>,
}

impl Redactor {
    /// `response` is the span's, if that has been parsed already.
    pub(crate) fn redact<T>(
        &self,
        raw: &mut RawSpan,
        response: Option<Response<'_>>,
        with: impl FnOnce(&Redacted<'_>) -> T,
    ) -> T {
        self.redact_fields(raw);
        let arena = json::Arena::default();
        let trees = Trees::parse(raw, response, &arena);
        let mut span = read::span(raw, &trees);
        lists::hide(raw, &mut span.content);
        self.mask.iter().for_each(|mask| mask.apply_to_all(&mut span.content));
        with(&Redacted { span, unreadable: trees.unreadable })
    }

    /// At most `max` characters of `text`, as they may stand outside a span: in a log line or a metric's label.
    pub(crate) fn shown(&self, text: &str, max: usize) -> String {
        // The margin is for a secret that starts within the limit, or a mask that shortens the text.
        let text = self.secrets.scrub(text::whole_words(text, 64 << 10));
        let text = self.mask.as_ref().map_or(Text::from(&*text), |mask| mask.apply(&text).into());
        text::printable(&text, max).into_owned()
    }

    fn redact_fields(&self, raw: &mut RawSpan) {
        raw.take_inherited();
        let (privacy, kind, api) = (raw.privacy, raw.kind, raw.reply().and_then(|reply| reply.api));
        let url = raw.fields.get(Meaning::Url).filter(|_| privacy.hides_anything()).cloned();
        let mut redact_as = |kind, field: &mut Field| {
            if let Value::Continued(_) = &field.value
                && let Text::Owned(joined) = field.value.text()
            {
                field.value = joined.into();
            }
            if is_hidden(privacy, kind, field) {
                field.value = Value::Hidden;
            } else if privacy.hides_anything() {
                bodies::edit(privacy, kind, (api, url.as_ref().and_then(Value::str)), field);
            }
            raw.is_scrubbed |= self.clean(privacy, field);
            match field.role.meaning {
                Meaning::Attribute => attributes::stays(privacy, field),
                meaning => {
                    field.value != Value::Hidden || !(meaning.class() == Class::Detail || meaning.is_inherited())
                }
            }
        };
        // Content that loses to another field goes to metadata, where the rules for lists do not reach.
        let loses = |field: &&Field| {
            matches!(field.role.meaning.class(), Class::Input | Class::Output)
                && !field.name.is_empty()
                && !raw.fields.is_best(field)
        };
        let losing: Vec<_> =
            raw.fields.iter().filter(|_| privacy.hides_anything()).filter(loses).map(|field| field.name).collect();
        raw.fields.retain(|field| {
            if losing.contains(&field.name) {
                field.value = Value::Hidden;
            }
            // It is a score's too.
            let is_explanation =
                matches!(kind, Kind::Evaluator | Kind::Guardrail) && field.name == RawScore::EXPLANATION;
            redact_as(if is_explanation { Kind::Llm } else { kind }, field)
        });
        let Some(extras) = &mut raw.extras else { return };
        extras.events.iter_mut().for_each(|event| event.fields.retain(|field| redact_as(kind, field)));
        // An explanation may quote anything that a model read or said.
        extras.scores.iter_mut().for_each(|score| score.fields.retain(|field| redact_as(Kind::Llm, field)));
        for text in extras.failure.iter_mut().flat_map(Failure::texts_mut) {
            let mut field = Field::derived(Meaning::Label, Value::Text(text.clone()));
            redact_as(kind, &mut field);
            *text = field.value.text().into();
        }
    }

    /// Takes out what no setting lets through: large media, NUL, which stores on PostgreSQL refuse, and secrets.
    /// Returns whether there was a secret.
    fn clean(&self, privacy: Privacy, field: &mut Field) -> bool {
        if field.role.secret && !matches!(field.value, Value::Bool(_)) {
            field.value = Value::Hidden;
            return true;
        }
        let Some(text) = field.value.str() else { return false };
        let mut text = media::without_large(text, privacy.image_limit as usize).map_or(Text::from(text), Text::from);
        if memchr::memchr(0, text.as_bytes()).is_some() {
            text = text.replace('\0', "\u{fffd}").into();
        }
        let mended =
            json::candidate(&text).and_then(|_| json::mended(&text)).filter(|text| json::parse(text).is_some());
        let text = mended.map_or(text, Text::from);
        // The names that we know say nothing of secrets.
        let is_users_name = field.role.meaning.class() == Class::Unknown;
        let scrubbed =
            if is_users_name { self.secrets.scrub_field(field.name, &text) } else { self.secrets.scrub(&text) };
        let has_secret = matches!(scrubbed, Text::Owned(_));
        if has_secret || matches!(text, Text::Owned(_)) {
            field.value = Value::from(&*scrubbed);
        }
        has_secret
    }
}

/// Whether a field is hidden whole. Privacy may be stricter now than when it was recorded.
fn is_hidden(privacy: Privacy, kind: Kind, Field { role, value, .. }: &Field) -> bool {
    match (role.meaning, value) {
        _ if !privacy.hides_anything() => false,
        (_, Value::Int(_) | Value::Float(_) | Value::Bool(_)) if role.outcome => privacy.hides(kind, role.meaning),
        (Meaning::Label | Meaning::ScoreLabel, _) => false,
        _ if role.may_be_argument && privacy.on(Hide::Inputs) => true,
        (Meaning::Other | Meaning::Vendor | Meaning::Argument, Value::Bool(_)) => false,
        (Meaning::Other | Meaning::Vendor | Meaning::Argument, Value::Int(_) | Value::Float(_)) => privacy.redact,
        // One that is not an API's could be that of a page which the model is asked about.
        (Meaning::Url, _) => privacy.hides_free_text(kind) && Route::to(&value.text()).next().is_none(),
        (Meaning::Error, _) => privacy.hides_free_text(kind),
        // Anything but bare vectors may repeat the text.
        (Meaning::Output, _) if kind == Kind::Embedding && privacy.on(Hide::EmbeddingsText) => {
            privacy.on(Hide::EmbeddingsVectors)
                || !value.text().bytes().all(|b| b"0123456789eE+-.,[] \r\n".contains(&b))
        }
        (meaning, _) => privacy.hides(kind, meaning),
    }
}
