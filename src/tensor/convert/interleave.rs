//! Coordinate lists whose levels share one array.
//!
//! Each level has its own view of that array, starting at its first coordinate, so that generated code
//! needs only a stride.

use crate::tensor::error::{Result, require};
use crate::tensor::{Format, IndexBuffer};

/// How many levels share an array. Their views are a tensor's last arrays.
fn sharing(format: &Format) -> usize {
    format.levels.last().map_or(1, |level| level.stride.into())
}

/// Replaces the last array, which is the shared one, by a view for each level.
pub(crate) fn views<'a>(format: &Format, mut arrays: Vec<IndexBuffer<'a>>) -> Vec<IndexBuffer<'a>> {
    for _ in 1..sharing(format) {
        let last = &arrays[arrays.len() - 1];
        arrays.push(last.slice(last.len().min(1)..last.len()));
    }
    arrays
}

/// Replaces the views by an array of its own for each level.
pub(crate) fn separate<'a>(
    format: &Format,
    mut arrays: Vec<IndexBuffer<'a>>,
) -> Result<Vec<IndexBuffer<'a>>> {
    let stride = sharing(format);
    if stride > 1 {
        let first = arrays.len() - stride;
        let given = arrays[first].len();
        require!(
            given.is_multiple_of(stride),
            "{given} interleaved coordinates are not {stride} for each entry"
        );
        for view in &mut arrays[first..] {
            *view = view.strided(given / stride, stride)?;
        }
    }
    Ok(arrays)
}

/// The reverse of [`separate`].
pub(super) fn join<'a>(format: &Format, mut arrays: Vec<IndexBuffer<'a>>) -> Result<Vec<IndexBuffer<'a>>> {
    let stride = sharing(format);
    if stride > 1 {
        let columns = arrays.split_off(arrays.len() - stride);
        let coordinate = |at: usize| columns[at % stride].get(at / stride);
        arrays.push(IndexBuffer::generate(columns[0].width(), columns[0].len() * stride, coordinate)?);
    }
    Ok(views(format, arrays))
}
