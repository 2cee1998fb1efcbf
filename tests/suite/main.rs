//! The integration tests, linked as one binary.

mod accuracy;
mod cancellation;
mod cases;
#[cfg(feature = "cli")]
mod cli;
mod cuda;
mod differential;
mod gradient;
mod imports;
mod language;
mod lasting;
mod meaning;
mod mlir;
mod plans;
mod random;
mod reuse;
mod rules;
mod safety;
mod support;
