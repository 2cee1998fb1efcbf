//! cuSPARSE's generic interface.

mod descriptor;
mod spgemm;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::cusparse::sys::{self, cusparseOperation_t::*, cusparseStatus_t::*};
use cudarc::cusparse::sys::{cusparseSpMMAlg_t::*, cusparseSpMVAlg_t::*};
use descriptor::{DenseMatrix, DenseVector, SparseMatrix};
pub use descriptor::{Sparse, Storage};

use super::{
    Address, Coefficient, Dense, FROM_TOOLKIT, Gpu, GpuError, Memory, Result, Status, data_type, pointer,
};
use crate::element::DType;

impl Status for sys::cusparseStatus_t {
    fn is_success(&self) -> bool {
        *self == CUSPARSE_STATUS_SUCCESS
    }

    fn is_exhaustion(&self) -> bool {
        matches!(self, CUSPARSE_STATUS_ALLOC_FAILED | CUSPARSE_STATUS_INSUFFICIENT_RESOURCES)
    }
}

/// cuSPARSE's own major, minor and patch numbers, which are not CUDA's.
pub type Version = [i32; 3];

/// Loads the library, which needs no GPU.
pub fn version() -> Result<Version> {
    fn load() -> Result<Version> {
        require!(
            "cuSPARSE (libcusparse, with libnvJitLink)", FROM_TOOLKIT,
            cusparseGetProperty cusparseCreate cusparseSetStream
            cusparseCreateCsr cusparseCreateCsc cusparseCreateCoo cusparseCreateBsr cusparseDestroySpMat
            cusparseSpMatSetValues cusparseSpMatGetSize cusparseCsrSetPointers
            cusparseCreateDnVec cusparseDnVecSetValues cusparseDestroyDnVec
            cusparseCreateDnMat cusparseDnMatSetValues cusparseDestroyDnMat
            cusparseSpMV_bufferSize cusparseSpMV_preprocess cusparseSpMV
            cusparseSpMM_bufferSize cusparseSpMM_preprocess cusparseSpMM
            cusparseSDDMM_bufferSize cusparseSDDMM_preprocess cusparseSDDMM
            cusparseSpGEMM_createDescr cusparseSpGEMM_destroyDescr cusparseSpGEMM_workEstimation
            cusparseSpGEMM_estimateMemory cusparseSpGEMM_compute cusparseSpGEMM_copy
        );
        use sys::libraryPropertyType::*;
        let mut version = [0; 3];
        for (property, part) in [MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL].into_iter().zip(&mut version) {
            // SAFETY: it writes one integer.
            unsafe { call!(cusparseGetProperty(property, part)) }?;
        }
        Ok(version)
    }
    static VERSION: OnceLock<Result<Version>> = OnceLock::new();
    VERSION.get_or_init(load).clone()
}

pub struct Cusparse {
    gpu: &'static Gpu,
    handle: sys::cusparseHandle_t,
}

// SAFETY: a handle may be used by one thread at a time, which taking turns on the GPU ensures.
unsafe impl Send for Cusparse {}
// SAFETY: as above.
unsafe impl Sync for Cusparse {}

impl Cusparse {
    pub fn get(gpu: &'static Gpu) -> Result<&'static Cusparse> {
        static CUSPARSE: OnceLock<Cusparse> = OnceLock::new();
        if let Some(library) = CUSPARSE.get() {
            return Ok(library);
        }
        version()?;
        let (_entered, mut handle) = (gpu.enter()?, null_mut());
        // SAFETY: the handle and the stream live as long as the process.
        unsafe {
            call!(cusparseCreate(&mut handle))?;
            call!(cusparseSetStream(handle, gpu.stream.cast()))?;
        }
        Ok(CUSPARSE.get_or_init(|| Cusparse { gpu, handle }))
    }
}

/// A product of a sparse matrix `A` with two dense operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// `y = alpha * A * x + beta * y`
    Spmv,
    /// `Y = alpha * A * X + beta * Y`, for a row-major `Y`.
    Spmm,
    /// `A = alpha * U * V` at `A`'s entries, whose values multiply nothing.
    Sddmm,
}

enum Operands {
    Vectors([DenseVector; 2]),
    Matrices([DenseMatrix; 2]),
}

#[derive(Clone, Copy)]
enum Phase {
    Size(*mut usize),
    Preprocess(*mut c_void),
    Execute(*mut c_void),
}

/// The descriptors and the buffer of one product on one pattern. Only values may change between runs.
pub struct Product {
    library: &'static Cusparse,
    operation: Operation,
    described: Sparse,
    sparse: SparseMatrix,
    dense: Operands,
    buffer: Option<Memory>,
}

// SAFETY: descriptors are plain memory on the host, and `run` borrows them exclusively.
unsafe impl Send for Product {}

impl Product {
    /// # Safety
    /// The addresses must hold what the shapes and types say, and the caller must have its turn.
    pub unsafe fn new(
        library: &'static Cusparse,
        operation: Operation,
        sparse: Sparse,
        dense: [Dense; 2],
        coefficients: &[Coefficient; 2],
        preprocess: bool,
    ) -> Result<Product> {
        let (_entered, dtype) = (library.gpu.enter()?, sparse.dtype);
        let dense = match operation {
            Operation::Spmv => {
                Operands::Vectors([DenseVector::new(dense[0], dtype)?, DenseVector::new(dense[1], dtype)?])
            }
            _ => Operands::Matrices([DenseMatrix::new(dense[0], dtype)?, DenseMatrix::new(dense[1], dtype)?]),
        };
        let mut product = Product {
            library,
            operation,
            described: sparse,
            sparse: SparseMatrix::new(&sparse)?,
            dense,
            buffer: None,
        };
        let mut bytes = 0;
        // SAFETY: the caller's promise.
        unsafe { product.call(Phase::Size(&mut bytes), coefficients) }?;
        // Preprocessing ties a buffer to one descriptor, so no two products share one.
        let buffer = pointer(product.buffer.insert(library.gpu.allocate(bytes, 1)?).address());
        // With row-major operands, SpMM's best algorithms have nothing to preprocess.
        if preprocess && sparse.storage == Storage::Csr && operation != Operation::Spmm {
            // SAFETY: as above, and the buffer has the size asked for.
            unsafe { product.call(Phase::Preprocess(buffer), coefficients) }?;
        }
        Ok(product)
    }

    /// # Safety
    /// As for [`Product::new`], and the index arrays must be alive and unchanged since then.
    pub unsafe fn run(
        &mut self,
        values: Address,
        dense: [Address; 2],
        coefficients: &[Coefficient; 2],
    ) -> Result<()> {
        let _entered = self.library.gpu.enter()?;
        let buffer = pointer(self.buffer.as_ref().expect("`new` allocates it").address());
        // SAFETY: the caller's promise.
        unsafe {
            call!(cusparseSpMatSetValues(self.sparse.0, pointer(values)))?;
            for (operand, address) in dense.into_iter().enumerate() {
                match &self.dense {
                    Operands::Vectors(all) => call!(cusparseDnVecSetValues(all[operand].0, pointer(address))),
                    Operands::Matrices(all) => {
                        call!(cusparseDnMatSetValues(all[operand].handle, pointer(address)))
                    }
                }?;
            }
            self.call(Phase::Execute(buffer), coefficients)
        }
    }

    /// # Safety
    /// As for [`Product::run`], and the phase's pointer must be to a size or to this product's buffer.
    unsafe fn call(&self, phase: Phase, [alpha, beta]: &[Coefficient; 2]) -> Result<()> {
        let (handle, a, storage) = (self.library.handle, self.sparse.0, self.described.storage);
        let (alpha, beta, data) = (alpha.as_ptr(), beta.as_ptr(), data_type!(self.described.dtype));
        let op = operation(storage == Storage::CooByColumns);
        macro_rules! in_phase {
            ($size:ident, $preprocess:ident, $execute:ident($($argument:expr),*)) => {
                // SAFETY: the caller's promise.
                unsafe {
                    match phase {
                        Phase::Size(bytes) => call!($size($($argument),*, bytes)),
                        Phase::Preprocess(buffer) => call!($preprocess($($argument),*, buffer)),
                        Phase::Execute(buffer) => call!($execute($($argument),*, buffer)),
                    }
                }
            };
        }
        match (&self.dense, self.operation) {
            (Operands::Vectors([x, y]), _) => {
                let algorithm = match storage {
                    Storage::Csr | Storage::Csc => CUSPARSE_SPMV_CSR_ALG1,
                    Storage::Coo | Storage::CooByColumns => CUSPARSE_SPMV_COO_ALG1,
                    Storage::Bsr { .. } => CUSPARSE_SPMV_ALG_DEFAULT,
                };
                in_phase!(
                    cusparseSpMV_bufferSize,
                    cusparseSpMV_preprocess,
                    cusparseSpMV(handle, op, alpha, a, x.0, beta, y.0, data, algorithm)
                )
            }
            (Operands::Matrices([x, y]), Operation::Spmm) => {
                let algorithm = match storage {
                    Storage::Csr | Storage::Csc => CUSPARSE_SPMM_CSR_ALG2,
                    Storage::Coo | Storage::CooByColumns => CUSPARSE_SPMM_COO_ALG4,
                    Storage::Bsr { .. } => CUSPARSE_SPMM_BSR_ALG1,
                };
                in_phase!(
                    cusparseSpMM_bufferSize,
                    cusparseSpMM_preprocess,
                    cusparseSpMM(
                        handle,
                        op,
                        x.operation,
                        alpha,
                        a,
                        x.handle,
                        beta,
                        y.handle,
                        data,
                        algorithm
                    )
                )
            }
            (Operands::Matrices([u, v]), _) => {
                let algorithm = sys::cusparseSDDMMAlg_t::CUSPARSE_SDDMM_ALG_DEFAULT;
                in_phase!(
                    cusparseSDDMM_bufferSize,
                    cusparseSDDMM_preprocess,
                    cusparseSDDMM(
                        handle,
                        u.operation,
                        v.operation,
                        alpha,
                        u.handle,
                        v.handle,
                        beta,
                        a,
                        data,
                        algorithm
                    )
                )
            }
        }
    }
}

fn operation(transposed: bool) -> sys::cusparseOperation_t {
    if transposed { CUSPARSE_OPERATION_TRANSPOSE } else { CUSPARSE_OPERATION_NON_TRANSPOSE }
}
