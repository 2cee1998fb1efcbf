//! Matrices of which a file lists only one triangle.

use crate::io::error::{Fault, Result};
use crate::io::fields::Field;
use crate::io::records::Batch;
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, IndexBuffer, parallel};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    pub fn from_name(name: &str) -> Option<Symmetry> {
        match name {
            "general" => Some(Symmetry::General),
            "symmetric" => Some(Symmetry::Symmetric),
            "skew-symmetric" => Some(Symmetry::Skew),
            "hermitian" => Some(Symmetry::Hermitian),
            _ => None,
        }
    }

    /// A word of the value across the diagonal, given the same `part` of this one.
    fn mirror_word(self, field: Field, word: u64, part: usize) -> u64 {
        match (self, field, part) {
            (Symmetry::Skew, Field::Integer, _) => word.wrapping_neg(),
            (Symmetry::Skew, ..) | (Symmetry::Hermitian, _, 1) => (-f64::from_bits(word)).to_bits(),
            _ => word,
        }
    }

    /// Puts each entry's mirror image right after it, so that a sorted triangle gives sorted rows.
    pub fn mirror_entries(self, field: Field, batch: &mut Batch) {
        if self == Symmetry::General {
            return;
        }
        let [mut rows, mut columns] = [(); 2].map(|()| Vec::with_capacity(2 * batch.columns[0].len()));
        let mut words = Vec::with_capacity(2 * batch.words.len());
        let values = batch.words.chunks(field.dtype().size() / 8);
        for ((&row, &column), value) in batch.columns[0].iter().zip(&batch.columns[1]).zip(values) {
            rows.push(row);
            columns.push(column);
            value.iter().for_each(|&word| words.push(word));
            if row != column {
                rows.push(column);
                columns.push(row);
                words.extend(
                    value.iter().enumerate().map(|(part, &word)| self.mirror_word(field, word, part)),
                );
            }
        }
        *batch = Batch { columns: vec![rows, columns], words };
    }

    /// A row-major matrix from its lower triangle, given column by column.
    pub fn expand_triangle(self, field: Field, side: usize, triangle: &Buffer) -> Result<Buffer<'static>> {
        let parts = triangle.dtype().size() / 8;
        let mut words = Block::<u64>::zeroed(side * side * parts)?;
        let below = usize::from(self == Symmetry::Skew);
        let indices = (0..side).flat_map(|column| (column + below..side).map(move |row| (row, column)));
        for ((row, column), value) in indices.zip(triangle.cells::<u64>().chunks(parts)) {
            for (part, &word) in value.iter().enumerate() {
                words[(column * side + row) * parts + part] = self.mirror_word(field, word, part);
                words[(row * side + column) * parts + part] = word;
            }
        }
        Ok(Buffer::from_block(words, triangle.dtype())?)
    }
}

/// Rejects a file that lists both an entry and its mirror image, since mirroring would add one to the other.
///
/// `rows` and `columns` are as [`Symmetry::mirror_entries`] left them.
pub(super) fn reject_mirror_pairs(rows: &IndexBuffer, columns: &IndexBuffer) -> Result<()> {
    let off_diagonal = || rows.iter().zip(columns.iter()).filter(|(row, column)| row != column);
    let mut listed = Block::<[usize; 2]>::zeroed(off_diagonal().count() / 2)?;
    listed.iter_mut().zip(off_diagonal().step_by(2)).for_each(|(entry, indices)| *entry = indices.into());
    let to_lower_triangle = |&[row, column]: &[usize; 2]| [row.max(column), row.min(column)];
    parallel::sort_by(&mut listed, &|a, b| to_lower_triangle(a).cmp(&to_lower_triangle(b)))?;
    let Some([entry, _]) = listed.array_windows().find(|[a, b]| *a == [b[1], b[0]]) else { return Ok(()) };
    let [row, column] = to_lower_triangle(entry).map(|index| index + 1);
    Err(Fault::new(format!(
        "its banner gives a symmetry, but it lists both ({row}, {column}) and ({column}, {row}); \
         list one triangle, or change the symmetry to `general`"
    )))
}
