//! The native module of the Python package. `python/sparsegg/_native.pyi` describes it.

mod array;
mod destination;
mod device;
mod dlpack;
mod error;
mod export;
mod input;
mod options;
mod output;
mod plan;
mod program;
mod remembered;
mod sparse;
mod split;
mod tensor;
mod threads;
mod torch;

/// It keeps freed pages for the next result, where the system's allocator would fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The largest block that it keeps, in KiB. By default it would give back any of 32 MiB at once.
const LARGEST_KEPT: std::ffi::c_long = 256 << 10;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        device::{PyDeviceTensor, to_device},
        error::Error,
        options::PyOptions,
        plan::{PyPlan, evaluate},
        program::PyProgram,
        sparse::Parts,
        split::split,
        tensor::{PyTensor, read, tensor, write},
        torch::{build_pattern_program, list_read_inputs, promote_like_torch, select_outputs},
    };

    #[pymodule_init]
    fn initialize(module: &Bound<PyModule>) -> PyResult<()> {
        mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, crate::LARGEST_KEPT);
        crate::export::initialize(module.py());
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
