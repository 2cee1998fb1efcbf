use crate::tensor::memory::Bytes;

/// A GPU that is missing, or that cannot do what a plan asks.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// A shared library that the loader cannot find.
    #[error("the `cuda` device needs {library}, which could not be loaded; {remedy}")]
    Missing {
        /// Its name and file.
        library: &'static str,
        /// How to get it.
        remedy: &'static str,
    },
    /// A driver, library or GPU from before what this crate needs.
    #[error("{what} is too old: the `cuda` device needs {needed}")]
    TooOld {
        /// What was found.
        what: String,
        /// What would do.
        needed: &'static str,
    },
    /// A driver without a GPU to drive.
    #[error("the NVIDIA driver finds no usable GPU ({0})")]
    NoGpu(String),
    /// An allocation that the GPU refused.
    #[error("out of GPU memory: could not allocate {}, with {} free of {}", Bytes(*wanted), Bytes(*free as f64), Bytes(*total as f64))]
    OutOfMemory {
        /// The bytes asked for.
        wanted: f64,
        /// The bytes that were free.
        free: u64,
        /// The bytes that the GPU has.
        total: u64,
    },
    /// A library call that ran out of room of its own.
    #[error("out of GPU memory: {0} cannot get the resources that it needs")]
    Exhausted(&'static str),
    /// Generated code that NVRTC does not take.
    #[error("NVRTC could not compile a kernel: {0}")]
    Compile(String),
    /// Any other failure of a call to the driver or a library.
    #[error("{call} failed with {status}")]
    Call {
        /// The function.
        call: &'static str,
        /// What it returned.
        status: String,
    },
    /// Another library's array that cannot be used in place.
    #[error("the array on the GPU cannot be used: {0}")]
    Foreign(&'static str),
    /// Tensors on the GPU, given to a plan for another device.
    #[error("tensors on the GPU need a plan for the `cuda` device")]
    WrongDevice,
}
