//! Owned descriptors. Making one reads no memory on the GPU.

use std::ptr::null_mut;

use cudarc::cusparse::sys::{self, cusparseIndexType_t::*, cusparseOrder_t::*};

use super::{Address, Dense, Result, data_type, operation, pointer};
use crate::element::{DType, Width};

/// The sparse formats that we hand to cuSPARSE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Csr,
    Csc,
    Coo,
    /// cuSPARSE wants a list sorted by rows, so it gets this one as a transpose.
    CooByColumns,
    /// Square blocks that tile the matrix exactly.
    Bsr {
        side: usize,
        column_major: bool,
    },
}

/// A sparse matrix on the GPU, sorted and free of repeats.
#[derive(Clone, Copy)]
pub struct Sparse {
    pub storage: Storage,
    pub shape: [usize; 2],
    /// The number of values, padding included.
    pub cells: usize,
    /// The positions or first coordinates, and then the last coordinates.
    pub indices: [Address; 2],
    /// Of both, which cuSPARSE reads as signed.
    pub width: Width,
    pub values: Address,
    pub dtype: DType,
}

pub struct SparseMatrix(pub sys::cusparseSpMatDescr_t);

impl SparseMatrix {
    pub fn new(matrix: &Sparse) -> Result<SparseMatrix> {
        let ([rows, columns], cells) = (matrix.shape.map(|extent| extent as i64), matrix.cells as i64);
        let ([outer, inner], values) = (matrix.indices.map(pointer), pointer(matrix.values));
        let index = if matrix.width == Width::U32 { CUSPARSE_INDEX_32I } else { CUSPARSE_INDEX_64I };
        let (base, data) = (sys::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO, data_type!(matrix.dtype));
        let mut handle = null_mut();
        let made = &raw mut handle;
        // SAFETY: each writes only the handle.
        unsafe {
            match matrix.storage {
                Storage::Csr => call!(cusparseCreateCsr(
                    made, rows, columns, cells, outer, inner, values, index, index, base, data
                )),
                Storage::Csc => call!(cusparseCreateCsc(
                    made, rows, columns, cells, outer, inner, values, index, index, base, data
                )),
                Storage::Coo => call!(cusparseCreateCoo(
                    made, rows, columns, cells, outer, inner, values, index, base, data
                )),
                Storage::CooByColumns => call!(cusparseCreateCoo(
                    made, columns, rows, cells, outer, inner, values, index, base, data
                )),
                Storage::Bsr { side, column_major } => {
                    let (side, order) =
                        (side as i64, if column_major { CUSPARSE_ORDER_COL } else { CUSPARSE_ORDER_ROW });
                    call!(cusparseCreateBsr(
                        made,
                        rows / side,
                        columns / side,
                        cells / (side * side),
                        side,
                        side,
                        outer,
                        inner,
                        values,
                        index,
                        index,
                        base,
                        data,
                        order,
                    ))
                }
            }
        }?;
        Ok(SparseMatrix(handle))
    }
}

pub struct DenseVector(pub sys::cusparseDnVecDescr_t);

impl DenseVector {
    pub fn new(vector: Dense, dtype: DType) -> Result<DenseVector> {
        let mut handle = null_mut();
        // SAFETY: it writes only the handle.
        unsafe {
            call!(cusparseCreateDnVec(
                &mut handle,
                vector.shape[0] as i64,
                pointer(vector.address),
                data_type!(dtype)
            ))
        }?;
        Ok(DenseVector(handle))
    }
}

/// Always described as row-major, so that a call's dense operands agree. A column-major one is a transpose.
pub struct DenseMatrix {
    pub handle: sys::cusparseDnMatDescr_t,
    pub operation: sys::cusparseOperation_t,
}

impl DenseMatrix {
    pub fn new(matrix: Dense, dtype: DType) -> Result<DenseMatrix> {
        let [rows, columns] = matrix.stored_shape().map(|extent| extent as i64);
        let (mut handle, values) = (null_mut(), pointer(matrix.address));
        // SAFETY: it writes only the handle.
        unsafe {
            call!(cusparseCreateDnMat(
                &mut handle,
                rows,
                columns,
                columns,
                values,
                data_type!(dtype),
                CUSPARSE_ORDER_ROW
            ))
        }?;
        Ok(DenseMatrix { handle, operation: operation(!matrix.row_major) })
    }
}

impl Drop for SparseMatrix {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::cusparseDestroySpMat(self.0) };
    }
}

impl Drop for DenseVector {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::cusparseDestroyDnVec(self.0) };
    }
}

impl Drop for DenseMatrix {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::cusparseDestroyDnMat(self.handle) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_real_library_takes_our_descriptors() {
        if let Err(missing) = super::super::version() {
            assert!(std::env::var_os("SPARSEGG_REQUIRE_TOOLS").is_none(), "{missing}");
            // Tests capture `eprintln`, which would hide the skip.
            let notice = format!("skipped: descriptors were not checked: {missing}\n");
            return std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
        }
        let blocks = [false, true].map(|column_major| Storage::Bsr { side: 2, column_major });
        let storages =
            [Storage::Csr, Storage::Csc, Storage::Coo, Storage::CooByColumns].into_iter().chain(blocks);
        let dtypes = [DType::F32, DType::F64, DType::C64, DType::C128];
        for (storage, width, dtype) in itertools::iproduct!(storages, [Width::U32, Width::U64], dtypes) {
            let matrix =
                Sparse { storage, shape: [4, 6], cells: 24, indices: [16, 32], width, values: 48, dtype };
            SparseMatrix::new(&matrix).unwrap();
            assert!(
                SparseMatrix::new(&Sparse { cells: 28, ..matrix }).is_err(),
                "{storage:?} holds too much"
            );
            for row_major in [false, true] {
                let dense = Dense { address: 16, shape: [4, 6], row_major };
                DenseMatrix::new(dense, dtype).unwrap();
                DenseVector::new(dense, dtype).unwrap();
            }
        }
    }
}
