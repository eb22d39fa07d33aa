//! Retries, proxies, and the smaller limits.
//!
//! # Retries
//!
//! | HTTP | gRPC | What happens |
//! |---|---|---|
//! | No connection, TLS error, reset, timeout | the same | Retried until shutdown |
//! | 408, 429, any 5xx | Any code that is not listed below | Retried until shutdown. Nothing is sent sooner than `Retry-After` or `RetryInfo` asks. |
//! | 401, 403, 404, 405, 407 | `UNAUTHENTICATED`, `PERMISSION_DENIED`, `NOT_FOUND`, `UNIMPLEMENTED` | Retried for ten seconds if the endpoint has taken a request before; otherwise, or after that, the spans are lost |
//! | 400, 413, 422 | `INVALID_ARGUMENT`; `RESOURCE_EXHAUSTED` or `OUT_OF_RANGE` with a message that says the request is too large | Refused: the request is halved until its parts are taken |
//! | Partial success | the same | The rejected spans are lost |
//! | Any other status, a redirect, a web page | `ALREADY_EXISTS`, `FAILED_PRECONDITION` | The request's spans are lost |
//!
//! We retry more than the OTLP specification asks for, because Phoenix reports a full disk or queue in other ways. The
//! specification retries only 429, 502, 503 and 504. It does not retry `INTERNAL`, `UNKNOWN`, `RESOURCE_EXHAUSTED`
//! without `RetryInfo`, or anything in the third row, and it does not send a refused request again in parts.
//!
//! The wait between retries doubles from 100 ms to 2.5 s, and jitter adds up to as much again. While a flush or
//! shutdown waits, it is at most 250 ms. If every connection so far was refused, they stop waiting for that endpoint in
//! under a second, unless `with_timeout` was set.
//!
//! A warning or error quotes up to 200 characters of the receiver's explanation. Secrets are scrubbed from it, and so
//! is any word that repeats a part of our headers or of the URL's credentials.
//!
//! If a receiver stores a request but its answer is lost, it gets those spans again, with the same ids. An exporter
//! given to `with_exporter` does its own retrying: an error from it is a loss.
//!
//! ## A request that keeps failing
//!
//! Suppose that a gateway answers 502 to every request of over 1 MB. We put the failing request aside and go on with later
//! spans. When those are taken, we know that the receiver works, and halve the request until the large span is alone. That
//! span is then cut to fit. So spans can arrive out of order, and a flush waits for all of them.
//!
//! In an outage nothing is halved or cut, because we blame a request only when we have this evidence:
//!
//! | Request | Evidence | What happens |
//! |---|---|---|
//! | Several spans | Other spans were taken between two of its failures. To find out, we send its smallest, middle and largest span alone after its second failure. | It is halved. |
//! | One span | That has happened 8 times. Failures with 429 or a wait do not count, and the count starts again when a retry of another request succeeds. | It is cut, and cut again after every two further failures. When no more can be cut, it is lost. |
//! | One span of 64 KiB or more | As for any one span. We also count a failure if the receiver takes an empty request but fails a dummy of the span's size. | As for any one span |
//!
//! A small span that always fails therefore waits until enough other spans have been taken, or until shutdown gives up.
//!
//! If a request is refused as bad or too large, we first send the same three samples alone, and cut them if need be. If
//! all three are refused, the whole request is lost, and the next one waits as a retry would. A receiver that refuses
//! everything thus gets four requests for a batch of small spans.
//!
//! # Several endpoints
//!
//! The variables for headers, protocol and a client certificate apply to an endpoint of `with_otlp` only if it is the
//! only OTLP endpoint and no layer is handed over, as they may be another's. Otherwise it gets protobuf, by gRPC if its
//! port is 4317. A Phoenix takes only `_COMPRESSION`, `_TIMEOUT` and `_CERTIFICATE` from the `OTEL_EXPORTER_OTLP_*`
//! variables. Only `true` turns `_INSECURE` on.
//!
//! `with_phoenix` replaces the endpoint of the environment, be that a Phoenix or an OTLP one. Other destinations that
//! are set in code are added to it.
//!
//! # Proxies
//!
//! An `https://` endpoint is reached through `HTTPS_PROXY` and an `http://` one through `HTTP_PROXY`. Without that
//! variable, `ALL_PROXY` is used. Each name also works in lower case, which wins. The proxy's URL may start with
//! `http://`, `https://`, `socks5://` or `socks5h://`; percent-encode its password.
//!
//! `localhost`, loopback addresses and `0.0.0.0` are always reached directly. So is any host that `NO_PROXY` lists:
//!
//! | Entry | Covers |
//! |---|---|
//! | `corp.example`, `.corp.example` | that name and every name under it |
//! | `*.corp.example` | every name under it |
//! | `10.1.2.3`, `10.0.0.0/8`, `fd00::/8` | an endpoint written as such an address; names are not looked up |
//! | `corp.example:4318` | that port only |
//! | `*` | every host |
//!
//! Messages about a request name its proxy, without the credentials. The proxy can read what is sent to an `http://`
//! endpoint, keys included, and a 403 there may be its own.
//!
//! gRPC always connects directly and reads none of these variables. Behind a proxy, use `http/protobuf`.
//!
//! # Limits
//!
//! | What | Limit | Past it |
//! |---|---|---|
//! | One run that `warn` or `error` may yet leave out | 1/16 of the memory bound | The run is exported |
//! | All such runs | Half of the memory bound | The run that adds to them is exported |
//! | One request's time | 10 s, or `OTEL_EXPORTER_OTLP_TIMEOUT` | It is retried |
//! | One request's size, as protobuf | 1/16 of the memory bound, but from 64 KiB to 4,000,000 bytes | Another request starts; a larger span goes alone |
//! | A span that is refused alone | the receiver's | Sent again with each value cut to 1 MiB, then 128 KiB, 8 KiB and 256 bytes, and all attributes to 16 times that; then lost |
//! | A wait that a receiver asks for | 5 min | Retried then |
//! | Depth of JSON | 128 | Kept as text |
//! | Earlier attempts of a span | 128 | Later ones are left out, but not the last |
//! | Links of a span | 128 | Later ones are left out |
//! | A span's name | 256 characters | Shortened |
//! | Sources of an error | 32 | Not followed |
//! | Series of one metric | 2,000 on a meter, 50,000 for Prometheus | The labels of later ones become `_other` |
//! | A metric label's value | 128 bytes | Shortened |
//! | A name or error in a log line | 200 characters | Shortened |
//! | Directive types in a log line | 16 | Left out |
//! | Log lines that wait to be written | 10,000 | Left out; warnings are kept |
//! | Each kind of warning | one a minute | Only counted in `stats()` |
//! | Console rows of unfinished runs | 10,000 | Drawn as they stand |
//! | Text in a console row | 40 characters of input or output, 80 of a name or error | Shortened |
//!
//! Spans that lose their content at the memory bound keep ids, names, times, tokens, status, and 256 bytes of each
//! label or error. The ancestors of a waiting span are let in even past the bound, so that it is no orphan. A stream
//! that is cut keeps its last 4 chunks, for usage and finish reason. A span with too many attributes loses its oldest
//! messages after the system prompt.
//!
//! The memory bound leaves out open spans, the copies of the one span that is being encoded, and the copy of a request
//! that gzip, JSON or gRPC makes. Those copies show only when one span is a large part of the bound.
//!
//! # The spool
//!
//! - It serves a Phoenix, our OTLP endpoints and `JIDO_FILE`, each apart. While it is on, an endpoint that turns us
//!   away, as with a wrong key, is retried for as long as the program runs.
//! - While a destination keeps up, a span goes to disk only if it has children or has not been taken within 300 ms.
//! - A request that is on its way at a kill is sent again, with the same ids. A score on a span that is still open is
//!   lost.
//! - A killed span has the fields that it was given, but not the start of a stream or the sums of its descendants.
//! - The spool outlasts the process, but is not synced, so it may not outlast the machine.
//! - With a handed-over layer, a run is stored only once it is sure to be kept.
//! - Spans from an earlier process count in `stats()` as `seen`.
