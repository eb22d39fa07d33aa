//! OTLP over HTTP, on `ureq`.

use std::io::{ErrorKind, Read};
use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use prost::Message;
use ureq::tls::{self, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

use super::{Answer, TLS, Transport, USER_AGENT};
use crate::Error;
use crate::config::Endpoint;

pub(in crate::export) struct Http(ureq::Agent);

impl Transport for Http {
    fn new(endpoint: &Endpoint) -> Result<Http, Error> {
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
        Ok(Http(agent))
    }

    fn attempt(&mut self, endpoint: &Endpoint, mut body: Vec<u8>) -> Answer {
        let mut request = self.0.post(&endpoint.url).header(CONTENT_TYPE, "application/x-protobuf");
        for (name, value) in &endpoint.headers {
            request = request.header(name, value);
        }
        if endpoint.gzip {
            request = request.header(CONTENT_ENCODING, "gzip");
            // Reading from memory cannot fail.
            _ = flate2::read::GzEncoder::new(&std::mem::take(&mut body)[..], Default::default()).read_to_end(&mut body);
        }
        let mut response = match request.send(&body[..]) {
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
