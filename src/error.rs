//! The crate's one error type.

/// Why set-up failed, or why spans were not delivered.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that cannot be used.
    #[error("{name} is {value:?}, but it takes {accepted}")]
    Setting {
        /// The environment variable or builder method.
        name: String,
        /// The value given. Keys and headers are not repeated.
        value: String,
        /// What would have been accepted.
        accepted: String,
    },
    /// A thread, runtime or exporter could not be started.
    #[error("could not start {0}")]
    Start(String),
    /// [`init`](crate::init) was called in a program that already has a subscriber.
    #[error("a global subscriber is already set; stack `tracing_jido::layer()` on it instead of calling `init()`")]
    AlreadyInitialized,
    /// Some spans did not reach a destination.
    #[error("{lost} spans were lost and {pending} are still waiting: {cause}")]
    Undelivered {
        /// Spans that will never arrive.
        lost: u64,
        /// Spans that were still queued when the timeout ran out.
        pending: u64,
        /// The latest reason.
        cause: String,
    },
}

// An error returned from `main` is printed with `Debug`, and should read as the message.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn setting(name: &str, value: impl ToString, accepted: impl ToString) -> Self {
        Self::Setting { name: name.to_owned(), value: value.to_string(), accepted: accepted.to_string() }
    }

    pub(crate) fn start(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::Start(format!("{what}: {cause}"))
    }
}
