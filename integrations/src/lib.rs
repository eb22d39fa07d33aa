//! What the examples and tests share, so that they need no key and no network.

mod mock;

pub use mock::{MockProvider, serve};
