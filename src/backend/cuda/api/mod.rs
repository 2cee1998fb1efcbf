//! Every call to the driver, NVRTC, cuSPARSE and cuBLAS.
//!
//! The libraries are found by name at run time, so tests put doubles of them on the loader's path.
//! All work goes to one stream, which orders allocations, copies, kernels and frees.

/// Calls one of the `sys` functions in scope, and turns its status into a result.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::api::Status::check(sys::$function($($argument),*), stringify!($function))
    };
}

/// Makes sure that the `sys` library in scope loads and has these functions, since cudarc panics if not.
macro_rules! require {
    ($library:literal, $remedy:expr, $($function:ident)*) => {
        // SAFETY: NVIDIA's libraries are safe to load, and the symbols are only looked up.
        unsafe {
            if !sys::is_culib_present() {
                return Err(GpuError::Missing { library: $library, remedy: $remedy });
            }
            let lacks = |name: &&str| sys::culib().get::<*const ()>(name.as_bytes()).is_err();
            if let Some(name) = [$(stringify!($function)),*].into_iter().find(lacks) {
                let what = format!("{}, which lacks `{name}`,", $library);
                return Err(GpuError::TooOld { what, needed: $crate::backend::cuda::api::OLDEST });
            }
        }
    };
}

pub mod blas;
mod driver;
mod memory;
mod module;
mod nvrtc;
pub mod sparse;

pub use driver::{Gpu, gpu};
pub use memory::Memory;
pub use module::{Kernel, Module};

use super::GpuError;
use crate::element::{DType, Scalar};

pub type Result<T> = std::result::Result<T, GpuError>;

/// An address on the GPU.
pub type Address = u64;

const OLDEST: &str = "CUDA 12.8 or later";
const FROM_TOOLKIT: &str =
    "install the CUDA toolkit or NVIDIA's wheel of it, and add its folder to LD_LIBRARY_PATH";

trait Status: std::fmt::Debug + Sized {
    fn is_success(&self) -> bool;

    /// Whether it says that memory ran out.
    fn is_exhaustion(&self) -> bool;

    fn check(self, call: &'static str) -> Result<()> {
        match self {
            _ if self.is_success() => Ok(()),
            _ if self.is_exhaustion() => Err(GpuError::Exhausted(call)),
            status => Err(GpuError::Call { call, status: format!("{status:?}") }),
        }
    }
}

/// A whole dense operand. A vector has one column.
#[derive(Clone, Copy)]
pub struct Dense {
    pub address: Address,
    pub shape: [usize; 2],
    pub row_major: bool,
}

impl Dense {
    pub fn transposed(self) -> Dense {
        Dense { shape: [self.shape[1], self.shape[0]], row_major: !self.row_major, ..self }
    }

    /// The shape of its memory, read as row-major.
    fn stored_shape(self) -> [usize; 2] {
        if self.row_major { self.shape } else { self.transposed().shape }
    }
}

/// An alpha or a beta, laid out as the libraries read one of its type from the host.
#[repr(C, align(16))]
pub struct Coefficient([u8; 16]);

impl Coefficient {
    pub fn new(value: Scalar) -> Coefficient {
        let value_parts = [value.to_complex().re, value.to_complex().im];
        Coefficient(match value.dtype().real() {
            DType::F32 => bytemuck::cast([value_parts[0] as f32, value_parts[1] as f32, 0.0, 0.0]),
            _ => bytemuck::cast(value_parts),
        })
    }

    fn as_ptr<T>(&self) -> *const T {
        self.0.as_ptr().cast()
    }
}

/// A device address as the libraries take it. The host never follows it.
fn pointer<T>(address: Address) -> *mut T {
    std::ptr::without_provenance_mut(address as usize)
}

/// The `sys::cudaDataType` in scope for an element type that the table allows.
macro_rules! data_type {
    ($dtype:expr) => {
        match $dtype {
            DType::F32 => sys::cudaDataType::CUDA_R_32F,
            DType::F64 => sys::cudaDataType::CUDA_R_64F,
            DType::C64 => sys::cudaDataType::CUDA_C_32F,
            DType::C128 => sys::cudaDataType::CUDA_C_64F,
            other => unreachable!("no library is offered {other}"),
        }
    };
}
use data_type;
