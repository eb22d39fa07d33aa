//! Where every contender's spans end: encoded by `opentelemetry-otlp`, counted, and thrown away.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cpu_time::ThreadTime;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) spans: AtomicU64,
    pub(crate) encoder_nanos: AtomicU64,
    /// While this is set, `facts` sums a hash of each span's name, status and attributes.
    pub(crate) checking: AtomicBool,
    pub(crate) facts: AtomicU64,
}

#[derive(Debug)]
struct Nowhere;

#[async_trait::async_trait]
impl HttpClient for Nowhere {
    async fn send_bytes(&self, _: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        Ok(Response::default())
    }
}

#[derive(Debug)]
pub(crate) struct Sink(opentelemetry_otlp::SpanExporter, Arc<Totals>);

impl Sink {
    pub(crate) fn new(totals: &Arc<Totals>) -> Sink {
        let builder = opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary);
        Sink(builder.with_http_client(Nowhere).with_max_request_body_size(usize::MAX).build().unwrap(), totals.clone())
    }
}

fn facts(span: &SpanData) -> u64 {
    // Only we time a stream, and a merged response has its keys in another order.
    let is_shared =
        |(key, value): &(&str, String)| *key != "llm.time_to_first_token_ms" && !value.contains("chat.completion");
    let mut attributes: Vec<_> =
        span.attributes.iter().map(|pair| (pair.key.as_str(), pair.value.to_string())).filter(is_shared).collect();
    attributes.sort();
    let mut hasher = DefaultHasher::new();
    (&span.name, format!("{:?}", span.status), attributes).hash(&mut hasher);
    hasher.finish()
}

impl SpanExporter for Sink {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let Sink(encoder, totals) = self;
        if totals.checking.load(Relaxed) {
            batch.iter().for_each(|span| _ = totals.facts.fetch_add(facts(span), Relaxed));
        }
        totals.spans.fetch_add(batch.len() as u64, Relaxed);
        let start = ThreadTime::now().as_duration();
        let result = encoder.export(batch).await;
        totals.encoder_nanos.fetch_add((ThreadTime::now().as_duration() - start).as_nanos() as u64, Relaxed);
        result
    }
}
