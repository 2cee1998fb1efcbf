//! The product of two sparse matrices.

use std::ptr::null_mut;

use cudarc::cusparse::sys::{self, cusparseSpGEMMAlg_t::*};

use super::{
    Coefficient, Cusparse, GpuError, Memory, Result, Sparse, SparseMatrix, data_type, operation, pointer,
};
use crate::element::{DType, Scalar};

/// The algorithms in the order to try them, each needing less memory. The third works in chunks of this share.
const ATTEMPTS: [(sys::cusparseSpGEMMAlg_t, f32); 4] = [
    (CUSPARSE_SPGEMM_DEFAULT, 1.0),
    (CUSPARSE_SPGEMM_ALG2, 1.0),
    (CUSPARSE_SPGEMM_ALG3, 0.2),
    (CUSPARSE_SPGEMM_ALG3, 0.02),
];

struct Progress(sys::cusparseSpGEMMDescr_t);

impl Drop for Progress {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::cusparseSpGEMM_destroyDescr(self.0) };
    }
}

impl Cusparse {
    /// The positions, sorted coordinates and values of `a * b`, in the operands' width.
    ///
    /// # Safety
    /// Both must be CSR matrices of one width and type as described, and the caller must have its turn.
    pub unsafe fn spgemm(&self, a: &Sparse, b: &Sparse) -> Result<[Memory; 3]> {
        // SAFETY: the caller's promise.
        let attempt = |(algorithm, chunk)| unsafe { self.attempt(a, b, algorithm, chunk) };
        let mut outcome = attempt(ATTEMPTS[0]);
        for &thriftier in &ATTEMPTS[1..] {
            if let Err(GpuError::Exhausted(_) | GpuError::OutOfMemory { .. }) = outcome {
                outcome = attempt(thriftier);
            }
        }
        outcome
    }

    /// # Safety
    /// As for [`Cusparse::spgemm`].
    unsafe fn attempt(
        &self,
        a: &Sparse,
        b: &Sparse,
        algorithm: sys::cusparseSpGEMMAlg_t,
        chunk: f32,
    ) -> Result<[Memory; 3]> {
        let (gpu, shape, _entered) = (self.gpu, [a.shape[0], b.shape[1]], self.gpu.enter()?);
        let positions = gpu.allocate(shape[0] + 1, a.width.size())?;
        let empty = Sparse { shape, cells: 0, indices: [positions.address(), 0], values: 0, ..*a };
        let (left, right, result) =
            (SparseMatrix::new(a)?, SparseMatrix::new(b)?, SparseMatrix::new(&empty)?);
        let [one, zero] = [Scalar::one(a.dtype), Scalar::zero(a.dtype)].map(Coefficient::new);
        let (mut handle, plain, data) = (null_mut(), operation(false), data_type!(a.dtype));
        // SAFETY: the caller's promise, and each buffer has the size that cuSPARSE asked for.
        unsafe {
            call!(cusparseSpGEMM_createDescr(&mut handle))?;
            let progress = Progress(handle);
            macro_rules! step {
                ($function:ident($($argument:expr),*)) => {
                    call!($function(
                        self.handle, plain, plain, one.as_ptr(), left.0, right.0, zero.as_ptr(), result.0,
                        data, algorithm, progress.0, $($argument),*
                    ))
                };
            }
            let (mut first_bytes, mut second_bytes, mut third_bytes) = (0, 0, 0);
            step!(cusparseSpGEMM_workEstimation(&mut first_bytes, null_mut()))?;
            let first = gpu.allocate(first_bytes, 1)?;
            step!(cusparseSpGEMM_workEstimation(&mut first_bytes, pointer(first.address())))?;
            if algorithm == CUSPARSE_SPGEMM_DEFAULT {
                step!(cusparseSpGEMM_compute(&mut second_bytes, null_mut()))?;
            } else {
                step!(cusparseSpGEMM_estimateMemory(chunk, &mut third_bytes, null_mut(), null_mut()))?;
                let third = gpu.allocate(third_bytes, 1)?;
                step!(cusparseSpGEMM_estimateMemory(
                    chunk,
                    &mut third_bytes,
                    pointer(third.address()),
                    &mut second_bytes
                ))?;
            }
            let second = gpu.allocate(second_bytes, 1)?;
            step!(cusparseSpGEMM_compute(&mut second_bytes, pointer(second.address())))?;
            let (mut rows, mut columns, mut entries) = (0, 0, 0);
            call!(cusparseSpMatGetSize(result.0, &mut rows, &mut columns, &mut entries))?;
            let coordinates = gpu.allocate(entries as usize, a.width.size())?;
            let values = gpu.allocate(entries as usize, a.dtype.size())?;
            let arrays = [positions, coordinates, values];
            let [positions, coordinates, values] = arrays.each_ref().map(|array| pointer(array.address()));
            if entries == 0 {
                arrays[0].clear()?;
            } else {
                call!(cusparseCsrSetPointers(result.0, positions, coordinates, values))?;
                step!(cusparseSpGEMM_copy())?;
            }
            Ok(arrays)
        }
    }
}
