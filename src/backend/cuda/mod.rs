//! The back end for NVIDIA GPUs: cuSPARSE and cuBLAS where they have a kernel, and generated CUDA C elsewhere.
//!
//! Only [`api`] calls NVIDIA's libraries. Planning and printing code need none of them.

mod api;
mod code;
mod device;
mod error;
mod finish;
mod nests;
mod run;
mod scaling;
mod table;
mod tensor;

pub use device::Cuda;
pub use error::GpuError;
pub use tensor::DeviceTensor;
