//! Records typed values on a span, unseen by other layers.

use std::fmt::Display;

use futures_core::Stream;
use serde::Serialize;
use tracing::Span;
use tracing::field::display;

use crate::layer::copy::Roles;
use crate::layer::with_recorder;
use crate::schema::{Meaning, Role};
use crate::stream::RecordedStream;

/// Records `Serialize` values, results and streams on a jido span.
///
/// The fields need not be declared, other layers do not see them, and nothing is serialised when the
/// span is off or the field is hidden.
///
/// ```
/// use serde_json::json;
/// use tracing_jido::{SpanExt, testing::Capture};
///
/// let capture = Capture::new();
/// capture.run(|| {
///     let span = tracing::info_span!("jido.composer.tool.weather");
///     span.record_value("arguments", &json!({"city": "Oslo"}));
///     span.record_result(&Ok::<_, String>(json!({"celsius": 4})));
/// });
/// assert_eq!(capture.span("weather").output(), Some(r#"{"celsius":4}"#));
/// ```
pub trait SpanExt: sealed::Sealed {
    /// Sets a field to `value` as JSON. A string is recorded as itself, and `None` leaves no value.
    fn record_value<T: Serialize + ?Sized>(&self, field: &'static str, value: &T) -> &Self;

    /// Records `Ok` as the span's `result` (a model call's `response`), and `Err` as its `error`.
    fn record_result<T: Serialize, E: Display>(&self, result: &Result<T, E>) -> &Self;

    /// Records each item of a model's stream on this LLM span as it is polled.
    ///
    /// An item is a chunk of a supported API, typed or as JSON text, or a piece of plain text. The
    /// stream keeps the span open until it ends; dropped early, it leaves the span unfinished.
    ///
    /// ```
    /// use futures_util::{StreamExt, stream};
    /// use tracing_jido::SpanExt;
    ///
    /// # futures_executor::block_on(async {
    /// let span = tracing::info_span!("jido.composer.llm", model = "gpt-4o");
    /// // The adapter is `Unpin` if the stream is; otherwise wrap it in `std::pin::pin!`.
    /// let mut words = span.record_stream(stream::iter(["Take ", "a coat."]));
    /// while let Some(word) = words.next().await {
    ///     print!("{word}");
    /// }
    /// # });
    /// ```
    fn record_stream<S: Stream<Item: Serialize>>(&self, stream: S) -> RecordedStream<S>;

    /// As [`record_stream`](Self::record_stream), for a stream of results. An `Err` fails the span.
    fn record_try_stream<S, T, E>(&self, stream: S) -> RecordedStream<S>
    where
        S: Stream<Item = Result<T, E>>,
        T: Serialize,
        E: Display;
}

mod sealed {
    #[allow(unreachable_pub, reason = "seals `SpanExt`")]
    pub trait Sealed {}

    impl Sealed for tracing::Span {}
}

fn record_error(span: &Span, error: &dyn Display) {
    with_recorder(span, |recorder, id| {
        _ = recorder
            .record(id, Roles::ByName, |copier| copier.debug("error", Role::of(Meaning::Error), &display(error)))
    });
}

impl SpanExt for Span {
    fn record_value<T: Serialize + ?Sized>(&self, field: &'static str, value: &T) -> &Self {
        with_recorder(self, |recorder, id| {
            _ = recorder.record(id, Roles::ByName, |copier| copier.serialize(field, value))
        });
        self
    }

    fn record_result<T: Serialize, E: Display>(&self, result: &Result<T, E>) -> &Self {
        match result {
            Ok(value) => with_recorder(self, |recorder, id| {
                _ = recorder.record(id, Roles::ByName, |copier| copier.result(value))
            }),
            Err(error) => record_error(self, error),
        }
        self
    }

    fn record_stream<S: Stream<Item: Serialize>>(&self, stream: S) -> RecordedStream<S> {
        RecordedStream::new(self, stream, crate::stream::record_item)
    }

    fn record_try_stream<S, T, E>(&self, stream: S) -> RecordedStream<S>
    where
        S: Stream<Item = Result<T, E>>,
        T: Serialize,
        E: Display,
    {
        RecordedStream::new(self, stream, |span, item| match item {
            Ok(item) => crate::stream::record_item(span, item),
            Err(error) => record_error(span, error),
        })
    }
}
