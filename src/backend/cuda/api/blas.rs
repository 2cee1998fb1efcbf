//! cuBLAS, whose matrices are column-major.

use std::sync::OnceLock;

use cudarc::cublas::sys::{self, cublasOperation_t::*, cublasStatus_t::*};

use super::{Address, Coefficient, Dense, FROM_TOOLKIT, Gpu, GpuError, Result, Status, data_type, pointer};
use crate::element::DType;

impl Status for sys::cublasStatus_t {
    fn is_success(&self) -> bool {
        *self == CUBLAS_STATUS_SUCCESS
    }

    fn is_exhaustion(&self) -> bool {
        *self == CUBLAS_STATUS_ALLOC_FAILED
    }
}

pub struct Blas {
    gpu: &'static Gpu,
    handle: sys::cublasHandle_t,
}

// SAFETY: a handle may be used by one thread at a time, which taking turns on the GPU ensures.
unsafe impl Send for Blas {}
// SAFETY: as above.
unsafe impl Sync for Blas {}

/// cuBLAS reads a row-major matrix as its transpose, with this leading dimension.
fn step(matrix: Dense) -> i32 {
    matrix.stored_shape()[1] as i32
}

/// What cuBLAS must do to a matrix's memory to get the matrix.
fn operation(matrix: Dense) -> sys::cublasOperation_t {
    if matrix.row_major { CUBLAS_OP_T } else { CUBLAS_OP_N }
}

impl Blas {
    pub fn get(gpu: &'static Gpu) -> Result<&'static Blas> {
        static BLAS: OnceLock<Blas> = OnceLock::new();
        if let Some(blas) = BLAS.get() {
            return Ok(blas);
        }
        require!(
            "cuBLAS (libcublas)", FROM_TOOLKIT,
            cublasCreate_v2 cublasSetStream_v2 cublasGemmEx cublasSgemv_v2 cublasDgemv_v2 cublasCgemv_v2 cublasZgemv_v2
        );
        let (_entered, mut handle) = (gpu.enter()?, std::ptr::null_mut());
        // SAFETY: the handle and the stream live as long as the process.
        unsafe {
            call!(cublasCreate_v2(&mut handle))?;
            call!(cublasSetStream_v2(handle, gpu.stream.cast()))?;
        }
        Ok(BLAS.get_or_init(|| Blas { gpu, handle }))
    }

    /// `c = alpha * a * b + beta * c`, for a row-major `c`.
    ///
    /// # Safety
    /// The addresses must hold what the shapes and the type say, no extent may be 0 or beyond 31 bits,
    /// and the caller must have its turn.
    pub unsafe fn gemm(
        &self,
        dtype: DType,
        [alpha, beta]: &[Coefficient; 2],
        a: Dense,
        b: Dense,
        c: Address,
    ) -> Result<()> {
        // Unlike the types with `FAST` in their names, these keep all of `f32`'s precision.
        let compute = match dtype.real() {
            DType::F32 => sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
            _ => sys::cublasComputeType_t::CUBLAS_COMPUTE_64F,
        };
        let [rows, inner, columns] = [a.shape[0], a.shape[1], b.shape[1]].map(|extent| extent as i32);
        let data = data_type!(dtype);
        let _entered = self.gpu.enter()?;
        // SAFETY: the caller's promise. A row-major `c` is the column-major product of the transposes.
        unsafe {
            call!(cublasGemmEx(
                self.handle,
                operation(b.transposed()),
                operation(a.transposed()),
                columns,
                rows,
                inner,
                alpha.as_ptr(),
                pointer(b.address),
                data,
                step(b),
                pointer(a.address),
                data,
                step(a),
                beta.as_ptr(),
                pointer(c),
                data,
                columns,
                compute,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT,
            ))
        }
    }

    /// `y = alpha * a * x + beta * y`
    ///
    /// # Safety
    /// As for [`Blas::gemm`].
    pub unsafe fn gemv(
        &self,
        dtype: DType,
        [alpha, beta]: &[Coefficient; 2],
        a: Dense,
        x: Address,
        y: Address,
    ) -> Result<()> {
        let [n, m] = a.stored_shape().map(|extent| extent as i32);
        macro_rules! gemv {
            ($function:ident) => {
                call!($function(
                    self.handle,
                    operation(a),
                    m,
                    n,
                    alpha.as_ptr(),
                    pointer(a.address),
                    m,
                    pointer(x),
                    1,
                    beta.as_ptr(),
                    pointer(y),
                    1,
                ))
            };
        }
        let _entered = self.gpu.enter()?;
        // SAFETY: the caller's promise.
        unsafe {
            match dtype {
                DType::F32 => gemv!(cublasSgemv_v2),
                DType::F64 => gemv!(cublasDgemv_v2),
                DType::C64 => gemv!(cublasCgemv_v2),
                _ => gemv!(cublasZgemv_v2),
            }
        }
    }
}
