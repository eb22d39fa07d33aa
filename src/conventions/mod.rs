//! The ways of writing a span as attributes. A convention sees only a redacted span, and knows no encoding.

pub(crate) mod openinference;

use crate::model::{Loss, Scalar, Status};
use crate::redact::Redacted;
use crate::util::text::Text;

/// Each writes the attributes that matter most first.
static CONVENTIONS: [fn(&Redacted<'_>, &mut Attributes<'_>); 1] = [openinference::write];

/// `unfinished`, on a span whose outcome never came.
pub(crate) const OUTCOME: &str = "jido.outcome";
/// `cut` or `shed`, on a span that lost content to a limit.
pub(crate) const CONTENT: &str = "jido.content";
/// The most attributes on one span.
pub(crate) const ATTRIBUTE_LIMIT: usize = 10_000;

/// Encodes attributes.
pub(crate) trait Sink {
    /// The attribute's key is `prefix` followed by `key`.
    fn attribute(&mut self, prefix: &str, key: &'static str, value: &Scalar<'_>);
}

/// What a convention writes to.
pub(crate) struct Attributes<'s> {
    sink: &'s mut dyn Sink,
    /// How many attributes are sure to arrive.
    room: usize,
    count: usize,
    /// The list item that is being written, such as `llm.input_messages.3.`.
    prefix: String,
    /// Those that the application spelt out, which stand in place of any that we derive.
    spelt_out: &'s [(&'static str, Scalar<'s>)],
}

/// Writes a span's attributes, and returns how many were left out. `room` is how many the destination is sure to keep.
pub(crate) fn write(span: &Redacted<'_>, room: usize, sink: &mut dyn Sink) -> u32 {
    let mut out = Attributes { sink, room, count: 0, prefix: String::new(), spelt_out: &[] };
    let loss = [None, Some("cut"), Some("shed")][span.loss as usize];
    out.text(CONTENT, loss);
    out.text(OUTCOME, (span.status == Status::Unfinished).then_some(span.status.word()));
    for (key, value) in &span.content.attributes {
        let kind = value.as_str().filter(|_| *key == openinference::KIND).map(|kind| kind.trim().to_uppercase());
        out.put(key, kind.map(|kind| Scalar::Text(kind.into())).as_ref().unwrap_or(value));
    }
    out.spelt_out = &span.content.attributes;
    CONVENTIONS.iter().for_each(|write| write(span, &mut out));
    let dropped = out.count.saturating_sub(ATTRIBUTE_LIMIT - 1);
    if dropped > 0 && span.loss == Loss::None {
        out.sink.attribute("", CONTENT, &Scalar::Text("cut".into()));
    }
    u32::try_from(dropped).unwrap_or(u32::MAX)
}

impl Attributes<'_> {
    #[inline]
    fn put(&mut self, key: &'static str, value: &Scalar<'_>) {
        if !self.spelt_out.iter().any(|(given, _)| given.strip_suffix(key) == Some(&self.prefix)) {
            self.count += 1;
            if self.count < ATTRIBUTE_LIMIT {
                self.sink.attribute(&self.prefix, key, value);
            }
        }
    }

    #[inline]
    fn text(&mut self, key: &'static str, text: Option<&str>) {
        text.into_iter().for_each(|text| self.put(key, &Scalar::Text(Text::Borrowed(text))));
    }

    fn optional(&mut self, key: &'static str, value: Option<Scalar<'_>>) {
        value.iter().for_each(|value| self.put(key, value));
    }

    /// Has `write` write each item's attributes under `name.INDEX.`.
    fn list<T>(&mut self, name: &str, items: impl IntoIterator<Item = (usize, T)>, write: impl Fn(&mut Self, T)) {
        let outer = self.prefix.len();
        for (index, item) in items {
            self.prefix.extend([name, ".", itoa::Buffer::new().format(index), "."]);
            write(self, item);
            self.prefix.truncate(outer);
        }
    }
}
