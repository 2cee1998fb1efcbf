//! The CPU back end.

mod device;
pub mod jit;
pub mod library;
mod run;
mod simd;
pub mod sink;

pub use device::Cpu;
