//! Plain `tracing` macros become the right spans.

#[path = "../common/mod.rs"]
mod common;

mod instrument;
mod kinds;
mod stacking;
mod status;
mod trees;
mod values;
