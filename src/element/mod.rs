//! Element types, single values, and the scalar operations on them.

mod dtype;
mod op;
mod quad;
mod scalar;
#[cfg(test)]
mod tests;

pub use dtype::{DType, MAX_NARROW_TERMS, Width};
pub use op::{Op, Reduction};
pub use quad::Quad;
pub use scalar::Scalar;
