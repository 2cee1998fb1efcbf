//! One sparse matrix, as each library takes it.

use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use sparsegg::Tensor;
use sprs::{CsMatI, CsMatViewI};

use crate::Result;

/// The peers are fastest with 32-bit indices.
pub type Compressed = CsMatI<f64, u32>;
pub type View<'a> = CsMatViewI<'a, f64, u32>;

pub struct Matrix {
    pub csr: Compressed,
    pub csc: Compressed,
    /// In CSR, with the same indices.
    pub tensor: Tensor<'static>,
}

impl Matrix {
    pub fn new(csr: Compressed) -> Result<Matrix> {
        Ok(Matrix { csc: csr.to_csc(), tensor: tensor(csr.view())?, csr })
    }

    /// `csr` must be an `f64` matrix in that format.
    pub fn from_tensor(csr: &Tensor) -> Result<Matrix> {
        if csr.stored() == 0 {
            return Err("it has no entries".into());
        }
        let array = |number: usize| {
            csr.index_arrays()[number].iter().map(|index| Ok(index.try_into()?)).collect::<Result<_>>()
        };
        let (shape, values) = ((csr.shape()[0], csr.shape()[1]), csr.values().as_slice()?.to_vec());
        Matrix::new(Compressed::try_new(shape, array(0)?, array(1)?, values).map_err(|(.., cause)| cause)?)
    }

    pub fn is_square(&self) -> bool {
        self.csr.rows() == self.csr.cols()
    }
}

/// faer's view of the arrays as compressed columns, which for CSR is the transpose.
pub fn as_columns(matrix: View<'_>) -> SparseColMatRef<'_, u32, f64> {
    let (rows, columns) = (matrix.inner_dims(), matrix.outer_dims());
    let (positions, indices, values) = matrix.into_raw_storage();
    SparseColMatRef::new(
        SymbolicSparseColMatRef::new_checked(rows, columns, positions, None, indices),
        values,
    )
}

/// A copy of a matrix from sprs.
pub fn tensor(matrix: View) -> Result<Tensor<'static>> {
    let (shape, by_rows) = ([matrix.rows(), matrix.cols()], matrix.is_csr());
    let (positions, indices, values) = matrix.into_raw_storage();
    let tensor = match by_rows {
        true => Tensor::csr(shape, positions, indices, values),
        false => Tensor::csc(shape, positions, indices, values),
    };
    Ok(tensor?.into_owned()?)
}

/// A copy of the transpose of a matrix from faer, which undoes [`as_columns`] for CSR.
pub fn transposed_tensor(matrix: SparseColMatRef<u32, f64>) -> Result<Tensor<'static>> {
    let shape = [matrix.ncols(), matrix.nrows()];
    Ok(Tensor::csr(shape, matrix.col_ptr(), matrix.row_idx(), matrix.val())?.into_owned()?)
}
