//! Precompiled kernels for the [`Routine`](crate::backend::routine::Routine)s, in `f32` and `f64`, and for complex SpMM.
//!
//! [`find`] gives the kernel for some operands, [`nanoseconds`] estimates its time, and [`formats`]
//! lists what an operand is worth converting to.

mod cost;
mod formats;
mod kernel;
mod method;
#[cfg(test)]
mod tests;

pub use cost::nanoseconds;
pub use formats::{formats, survey};
pub use kernel::{Kernel, find};
pub use method::serves;
