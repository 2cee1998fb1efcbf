//! Tensors from a stranger's arrays, and back.

use itertools::Itertools;

use super::convert::{Entries, Selection, separate, views};
use super::error::{self, TensorError, require};
use super::scan::{first_stray, is_ascending};
use super::ty::{check_format, volume};
use super::{Buffer, Element, Format, IndexArray, IndexBuffer, Role, Tensor, TensorType};
use crate::Result;
use crate::element::{Reduction, Scalar, Width};
use crate::interrupt;

impl<'a> Tensor<'a> {
    /// Assembles a tensor from the arrays of every level in turn, checking all of them.
    ///
    /// Sorted arrays without repeats are borrowed, and decide the widths that `format` leaves open.
    /// Others are sorted into a copy, with repeats summed. Interleaved coordinates come as one array.
    ///
    /// ```
    /// # use sparsegg::{Format, Tensor};
    /// let arrays = vec![(&[0u8, 1]).into(), (&[1u8]).into()];
    /// let blocks = Tensor::from_parts(&[2, 4], &Format::parse("bsr(2,2)", 2)?, arrays, &[1, 2, 3, 4], 0)?;
    /// assert_eq!(blocks.to_vec::<i32>()?, [0, 0, 1, 2, 0, 0, 3, 4]);
    /// # Ok::<(), sparsegg::Error>(())
    /// ```
    pub fn from_parts(
        shape: &[usize],
        format: &Format,
        arrays: Vec<IndexBuffer<'a>>,
        values: impl Into<Buffer<'a>>,
        fill: impl Into<Scalar>,
    ) -> Result<Tensor<'a>> {
        Ok(assemble(shape, format, arrays, values.into(), fill.into())?)
    }

    /// The type, arrays and values that [`Tensor::from_parts`] takes. Nothing is copied.
    pub fn into_parts(mut self) -> (TensorType, Vec<IndexBuffer<'a>>, Buffer<'a>) {
        self.arrays.truncate(self.format().distinct_arrays());
        (self.ty, self.arrays, self.values)
    }

    /// As [`Tensor::from_parts`], for a format that starts with `batch` levels and arrays that consist of one
    /// equally long piece per batch, each counting from zero. The result is a copy.
    pub fn from_batches(
        shape: &[usize],
        format: &Format,
        arrays: Vec<IndexBuffer<'a>>,
        values: impl Into<Buffer<'a>>,
        fill: impl Into<Scalar>,
    ) -> Result<Tensor<'a>> {
        Ok(assemble_batches(shape, format, arrays, values.into(), fill.into())?)
    }

    /// A matrix from the arrays of compressed sparse rows, as [`Tensor::from_parts`] takes them.
    pub fn csr(
        shape: [usize; 2],
        positions: impl Into<IndexBuffer<'a>>,
        columns: impl Into<IndexBuffer<'a>>,
        values: impl Into<Buffer<'a>>,
    ) -> Result<Tensor<'a>> {
        Tensor::from_parts(&shape, &Format::csr(), vec![positions.into(), columns.into()], values, false)
    }

    /// A matrix from the arrays of compressed sparse columns.
    pub fn csc(
        shape: [usize; 2],
        positions: impl Into<IndexBuffer<'a>>,
        rows: impl Into<IndexBuffer<'a>>,
        values: impl Into<Buffer<'a>>,
    ) -> Result<Tensor<'a>> {
        Tensor::from_parts(&shape, &Format::csc(), vec![positions.into(), rows.into()], values, false)
    }

    /// A tensor from an array of coordinates for each axis, in any order of entries. Repeats are summed.
    pub fn from_coordinates(
        shape: &[usize],
        coordinates: Vec<IndexBuffer<'a>>,
        values: impl Into<Buffer<'a>>,
        format: &Format,
    ) -> Result<Tensor<'a>> {
        Ok(from_columns(shape, coordinates, values.into(), format)?)
    }

    /// A `csr` matrix from rows, columns and values, in any order. Repeats are summed.
    ///
    /// ```
    /// let matrix = sparsegg::Tensor::from_triplets([2, 2], [(0, 1, 2.0), (1, 0, 3.0), (1, 0, 4.0)])?;
    /// assert_eq!(matrix.values().as_slice::<f64>()?, [2.0, 7.0]);
    /// # Ok::<(), sparsegg::Error>(())
    /// ```
    pub fn from_triplets<T: Element>(
        shape: [usize; 2],
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Tensor<'static>> {
        let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = triplets.into_iter().multiunzip();
        Tensor::from_coordinates(&shape, vec![rows.into(), columns.into()], values, &Format::csr())
    }
}

fn from_columns<'a>(
    shape: &[usize],
    columns: Vec<IndexBuffer<'a>>,
    values: Buffer<'a>,
    format: &Format,
) -> error::Result<Tensor<'a>> {
    check_format(shape, format)?;
    let (rank, count, zero) = (shape.len(), values.len(), Scalar::zero(values.dtype()));
    require!(
        columns.len() == rank,
        "{rank} arrays of coordinates are needed, but there are {}",
        columns.len()
    );
    if rank == 0 {
        let sum = (0..count).fold(zero, |sum, at| Reduction::Sum.op().apply(&[sum, values.get(at)]));
        return Ok(Tensor::scalar(sum));
    }
    for (axis, (column, &extent)) in columns.iter().zip(shape).enumerate() {
        interrupt::check()?;
        require!(column.len() == count, "axis {axis} has {} coordinates for {count} values", column.len());
        if let Some(entry) = first_stray(column, extent) {
            return Err(TensorError::OutOfBounds {
                entry,
                axis,
                coordinate: column.get_signed(entry),
                extent,
            });
        }
    }
    Entries::listed(shape, &(0..rank).collect_vec(), columns, values).fold_and_store(
        format,
        zero,
        Reduction::Sum,
    )
}

pub(super) fn assemble<'a>(
    shape: &[usize],
    format: &Format,
    arrays: Vec<IndexBuffer<'a>>,
    values: Buffer<'a>,
    fill: Scalar,
) -> error::Result<Tensor<'a>> {
    check_format(shape, format)?;
    let wanted = format.distinct_arrays();
    require!(
        arrays.len() == wanted,
        "the format `{format}` has {wanted} index arrays ({}), but there are {}",
        format.arrays().take(wanted).map(|array| array.1).join(", "),
        arrays.len()
    );
    let mut ty = TensorType::dense(shape, values.dtype());
    (ty.fill, ty.format) = (ty.fit_fill(fill)?, format.clone().separated());
    let shared = arrays.last().filter(|_| format.is_interleaved()).cloned();
    let arrays = separate(format, views(format, arrays))?;
    let mut tensor = Tensor { ty, arrays, values, stored: 0, weak: false };
    if !tensor.validate()? {
        return tensor.unpack()?.fold_and_store(format, tensor.fill(), Reduction::Sum);
    }

    let mut chosen = format.clone();
    if !format.narrow && !format.is_dense() {
        let widest = |wanted| {
            let in_role = format.arrays().zip(&tensor.arrays).filter(|((.., role), _)| *role == wanted);
            in_role.map(|(_, array)| array.width()).max()
        };
        let needed = tensor.ty.largest_indices(tensor.stored).1.map(Width::narrowest_for);
        chosen.position_width = format.position_width.or(widest(Role::Positions));
        chosen.coordinate_width = format.coordinate_width.or(widest(Role::Coordinates).max(needed));
    }
    tensor.ty = TensorType::resolve(shape, &chosen, tensor.fill(), tensor.stored)?;
    if let Some(shared) = shared {
        tensor.arrays.truncate(wanted - 1);
        tensor.arrays.push(shared.slice(0..tensor.stored * (format.arrays().count() + 1 - wanted)));
    }
    tensor.arrays = views(format, tensor.ty.format.fit(tensor.arrays)?);
    Ok(tensor)
}

impl Tensor<'_> {
    /// Checks separate arrays, trims their unused tails and sets `stored`. Tells whether they are canonical.
    fn validate(&mut self) -> error::Result<bool> {
        let (format, extents) = (&self.ty.format, self.ty.level_extents());
        let capacity = self.arrays.last().map(IndexBuffer::len);
        let (mut cells, mut canonical, mut hides_cells) = (1, true, false);
        if format.is_dense() && self.ty.volume() == Some(0) {
            cells = 0;
        }
        for (at, level) in format.levels.iter().enumerate() {
            interrupt::check()?;
            let arrays = &mut self.arrays[format.arrays_of(at)];
            let verdict = level.kind.validate(&level.place(&extents, at, cells), arrays).map_err(
                |error| match error {
                    TensorError::Malformed(cause) => TensorError::Malformed(format!(
                        "in the {} level for axis {}, {cause}",
                        &*level.kind, level.axis
                    )),
                    other => other,
                },
            )?;
            cells = verdict.cells;
            canonical &= verdict.canonical;
            hides_cells |= verdict.hides_cells;
        }
        let (wanted, given) = (if format.uniform { 1 } else { cells }, self.values.len());
        let has_tail = !format.uniform && self.arrays.last().map(IndexBuffer::len) < capacity;
        require!(
            given == wanted || (has_tail && given > wanted),
            "{wanted} values are needed, but there are {given}"
        );
        (self.stored, self.values) = (cells, self.values.slice(0..wanted));

        let check_padding = hides_cells && !format.uniform;
        if canonical && (check_padding || format.list_start().is_some()) {
            let entries = self.unpack()?;
            canonical = format.list_start().is_none() || is_ascending(&entries.columns(&entries.axes)?);
            if check_padding {
                let count = |values| Selection::unlike(values, self.fill()).map(|kept| kept.len());
                canonical &= count(&entries.values)? == count(&self.values)?;
            }
        }
        Ok(canonical)
    }
}

fn assemble_batches<'a>(
    shape: &[usize],
    format: &Format,
    arrays: Vec<IndexBuffer<'a>>,
    values: Buffer<'a>,
    fill: Scalar,
) -> error::Result<Tensor<'a>> {
    check_format(shape, format)?;
    let batch_axes =
        format.levels.iter().filter(|level| level.properties().batched).map(|level| level.axis).collect_vec();
    if format.is_dense() || batch_axes.is_empty() {
        return assemble(shape, format, arrays, values, fill);
    }
    let batches = volume(&batch_axes.iter().map(|&axis| shape[axis]).collect_vec()).unwrap_or(usize::MAX);
    let lengths =
        arrays.iter().map(IndexBuffer::len).chain((!format.uniform).then_some(values.len())).collect_vec();
    for length in &lengths {
        require!(
            length.is_multiple_of(batches),
            "an array of {length} does not split into {batches} batches"
        );
    }
    let fill = TensorType::dense(shape, values.dtype()).fit_fill(fill)?;
    let mut single = shape.to_vec();
    batch_axes.iter().for_each(|&axis| single[axis] = 1);
    let mut pieces = Vec::new();
    // If all arrays are empty, then all batches are alike.
    for batch in 0..if lengths.iter().all(|&length| length == 0) { batches.min(1) } else { batches } {
        let piece = |len: usize| batch * (len / batches)..(batch + 1) * (len / batches);
        let arrays = arrays.iter().map(|array| array.slice(piece(array.len()))).collect();
        let values = if format.uniform { values.clone() } else { values.slice(piece(values.len())) };
        let entries = assemble(&single, format, arrays, values, fill)?.unpack()?;
        pieces.push((entries.columns(&entries.axes)?, entries.values));
    }

    let (axes, count) = (format.axes().collect_vec(), pieces.iter().map(|piece| piece.1.len()).sum());
    let column = |(level, &axis): (usize, &usize)| {
        let mut column = IndexArray::with_capacity(Width::default_for(shape[axis]), count)?;
        for (batch, (columns, _)) in pieces.iter().enumerate() {
            let outer =
                |inner: &[usize]| inner.iter().fold(batch, |batch, &axis| batch / shape[axis]) % shape[axis];
            let offset = batch_axes.get(level + 1..).map_or(0, outer);
            columns[level].iter().for_each(|coordinate| column.push(offset + coordinate));
        }
        Ok(column.finish())
    };
    let columns = axes.iter().enumerate().map(column).collect::<error::Result<_>>()?;
    let values =
        Buffer::concatenate(values.dtype(), &pieces.iter().map(|piece| piece.1.as_bytes()).collect_vec())?;
    Entries::listed(shape, &axes, columns, values).store(format, fill)
}
