//! The layouts in `.npz` files that are not formats of ours.

use itertools::Itertools;

use crate::element::Width;
use crate::io::error::{Fault, Result};
use crate::io::sparse_format;
use crate::tensor::{Buffer, Format, IndexArray, IndexBuffer, Tensor, volume};

/// pydata/sparse's GCXS is a CSR matrix, whose rows enumerate `compressed_axes` in row-major order,
/// and whose columns enumerate the other axes. `arrays` are its `indptr` and `indices`.
pub(super) fn from_gcxs(
    shape: &[usize],
    compressed_axes: &IndexBuffer,
    arrays: Vec<IndexBuffer<'static>>,
    data: Buffer<'static>,
) -> Result<Tensor<'static>> {
    let rank = shape.len();
    let row_axes = compressed_axes.iter().take(rank + 1).collect_vec();
    if !row_axes.iter().all_unique() || row_axes.iter().any(|&axis| axis >= rank) {
        return Err(Fault::new(format!(
            "its `compressed_axes` must be distinct axes from 0 to {}",
            rank - 1
        )));
    }
    let groups = [row_axes.clone(), (0..rank).filter(|axis| !row_axes.contains(axis)).collect()];
    let count_elements = |axes: &[usize]| {
        volume(&axes.iter().map(|&axis| shape[axis]).collect_vec())
            .ok_or_else(|| Fault::new(format!("its shape {shape:?} is too large for GCXS")))
    };
    let matrix_shape = [count_elements(&groups[0])?, count_elements(&groups[1])?];
    let (linear_indices, values) =
        Tensor::from_parts(&matrix_shape, &Format::csr(), arrays, data, false)?.to_coordinates()?;
    let mut columns = Vec::new();
    for (axis, &extent) in shape.iter().enumerate() {
        let group = usize::from(!row_axes.contains(&axis));
        let inner_axes =
            groups[group].iter().copied().skip_while(|&other| other != axis).skip(1).collect_vec();
        let stride = count_elements(&inner_axes)?;
        let unravel = |entry| linear_indices[group].get(entry) / stride % extent;
        columns.push(IndexBuffer::generate(Width::default_for(extent), values.len(), unravel)?);
    }
    let format = sparse_format(shape, values.len());
    Ok(Tensor::from_coordinates(shape, columns, values, &format)?)
}

/// In SciPy's `dia`, `data[k, j]` is the element in column `j` and row `j - offsets[k]`, if there is one.
pub(super) fn from_diagonals(
    shape: [usize; 2],
    offsets: &IndexBuffer,
    data: &Tensor<'static>,
) -> Result<Tensor<'static>> {
    let (places, values) = data.to_coordinates()?;
    let empty = || IndexArray::with_capacity(Width::U64, values.len());
    let (mut rows, mut columns, mut kept) = (empty()?, empty()?, empty()?);
    for (at, (diagonal, column)) in places[0].iter().zip(places[1].iter()).enumerate() {
        let row = column as i128 - offsets.get_signed(diagonal);
        if column < shape[1] && (0..shape[0] as i128).contains(&row) {
            rows.push(row as usize);
            columns.push(column);
            kept.push(at);
        }
    }
    let (format, values) = (sparse_format(&shape, kept.len()), values.gather(&kept.finish())?);
    Ok(Tensor::from_coordinates(&shape, vec![rows.finish(), columns.finish()], values, &format)?)
}
