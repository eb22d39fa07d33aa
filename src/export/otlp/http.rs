//! OTLP over HTTP: `opentelemetry-otlp` encodes, and `ureq` sends.
//!
//! The exporter's own sending hides the status, `Retry-After` and partial successes, and adds the
//! headers of `OTEL_EXPORTER_OTLP_HEADERS` whatever the endpoint. So its client only takes the request.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Compression, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use parking_lot::Mutex;
use prost::Message;
use ureq::tls::{self, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

use super::{Answer, TLS, Transport, USER_AGENT};
use crate::Error;
use crate::config::Endpoint;

pub(in crate::export) struct Http {
    encoder: opentelemetry_otlp::SpanExporter,
    tap: Arc<Tap>,
    agent: ureq::Agent,
}

#[derive(Debug, Default)]
struct Tap(Mutex<Option<Request<Bytes>>>);

#[async_trait::async_trait]
impl HttpClient for Tap {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        *self.0.lock() = Some(request);
        Ok(Response::default())
    }
}

impl Transport for Http {
    type Request = Request<Vec<u8>>;

    fn new(endpoint: &Endpoint) -> Result<Http, Error> {
        let tap = Arc::<Tap>::default();
        // Client and protocol are named, as another crate's features can change their defaults.
        let builder = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(endpoint.shown())
            .with_shared_http_client(tap.clone())
            .with_max_request_body_size(usize::MAX);
        let builder = if endpoint.gzip { builder.with_compression(Compression::Gzip) } else { builder };
        let encoder = builder.build().map_err(|cause| Error::start("the OTLP exporter", cause))?;
        let agent = ureq::Agent::config_builder()
            .tls_config(tls_config(endpoint).map_err(|cause| Error::start(TLS, cause))?)
            // `None` too, or `ureq` would take one from the environment.
            .proxy(endpoint.proxy.as_ref().map(|proxy| proxy.server.clone()))
            .timeout_global(Some(endpoint.timeout))
            .http_status_as_error(false)
            // A redirect could carry a key to another host.
            .max_redirects(0)
            .user_agent(USER_AGENT)
            .build()
            .into();
        Ok(Http { encoder, tap, agent })
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.encoder.set_resource(resource);
    }

    /// Protobuf messages written one after another read as one, with their lists joined.
    fn encode(&self, spans: Vec<SpanData>, request: &mut Self::Request) -> Result<(), String> {
        let result = futures_executor::block_on(self.encoder.export(spans));
        let tapped = self.tap.0.lock().take();
        let (head, body) =
            tapped.ok_or_else(|| format!("was not sent spans that could not be encoded: {result:?}"))?.into_parts();
        *request.headers_mut() = head.headers;
        request.body_mut().extend_from_slice(&body);
        Ok(())
    }

    fn attempt(&mut self, endpoint: &Endpoint, encoded: &Self::Request) -> Answer {
        let mut request = self.agent.post(&endpoint.url);
        let framing = encoded.headers().iter().filter(|(name, _)| [CONTENT_TYPE, CONTENT_ENCODING].contains(name));
        for (name, value) in endpoint.headers.iter().chain(framing) {
            request = request.header(name, value);
        }
        let mut response = match request.send(&encoded.body()[..]) {
            Ok(response) => response,
            Err(ureq::Error::Io(cause))
                if matches!(
                    cause.kind(),
                    ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
                ) =>
            {
                return Answer::Broken(format!("hung up ({cause})"));
            }
            Err(ureq::Error::Timeout(_)) => return Answer::Broken("did not answer in time".into()),
            Err(ureq::Error::Protocol(cause)) => {
                return Answer::Later(format!("does not speak HTTP/1, so it may be a gRPC port ({cause})"), None);
            }
            Err(cause) => return Answer::Later(format!("cannot be reached ({cause})"), None),
        };
        let body = response.body_mut().read_to_vec().unwrap_or_default();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let answered = format!("answered {}", response.status());
        match response.status().as_u16() {
            200..300 if header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html")) => {
                Answer::Failed(answered + " with a web page, so it is no OTLP endpoint")
            }
            200..300 => Answer::Taken(Message::decode(&body[..]).unwrap_or_default()),
            429 | 502 | 503 | 504 => Answer::Later(answered, header(RETRY_AFTER).and_then(retry_after)),
            400 | 413 | 422 => Answer::Refused(answered),
            404 | 405 => Answer::Failed(answered + " (check the URL's path)"),
            403 | 407 if endpoint.proxy.as_ref().is_some_and(|proxy| proxy.answers) => {
                Answer::Failed(answered + " (check the proxy's rules and credentials, or list the host in NO_PROXY)")
            }
            401 | 403 => Answer::Failed(answered + &endpoint.key_advice),
            _ => Answer::Failed(answered),
        }
    }
}

/// Seconds, or a date.
fn retry_after(header: &str) -> Option<Duration> {
    let date = || httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok();
    header.trim().parse().ok().map(Duration::from_secs).or_else(date)
}

fn tls_config(endpoint: &Endpoint) -> Result<TlsConfig, ureq::Error> {
    let certificates = |pem| -> Result<Vec<_>, ureq::Error> {
        let items: Vec<_> = tls::parse_pem(pem).collect::<Result<_, _>>()?;
        Ok(items
            .into_iter()
            .filter_map(|item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None })
            .collect())
    };
    let roots = match &endpoint.authorities {
        Some(pem) => RootCerts::new_with_certs(&certificates(pem)?),
        None => RootCerts::PlatformVerifier,
    };
    let identity = match &endpoint.identity {
        Some((chain, key)) => Some(ClientCert::new_with_certs(&certificates(chain)?, PrivateKey::from_pem(key)?)),
        None => None,
    };
    Ok(TlsConfig::builder().root_certs(roots).client_cert(identity).build())
}
