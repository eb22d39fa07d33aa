//! Records the model calls that pass through an HTTP client. `call` and `body` do the work; the others fit them to one
//! client each. `rmcp` records tool calls over MCP.

#[cfg(feature = "async-openai")]
pub(crate) mod async_openai;
#[cfg(feature = "aws")]
pub(crate) mod aws;
#[cfg(any(feature = "reqwest", feature = "aws"))]
mod body;
#[cfg(any(feature = "reqwest", feature = "aws"))]
mod call;
#[cfg(feature = "reqwest")]
mod compressed;
#[cfg(feature = "reqwest-middleware")]
pub(crate) mod middleware;
#[cfg(feature = "reqwest")]
mod read_ahead;
#[cfg(any(feature = "reqwest", feature = "aws"))]
mod request;
#[cfg(feature = "reqwest")]
pub(crate) mod reqwest;
#[cfg(feature = "rmcp")]
pub(crate) mod rmcp;
#[cfg(feature = "reqwest")]
mod upload;
