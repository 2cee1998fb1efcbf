//! Ranges of a tensor's first level, for work that goes through it a few rows at a time.

use super::{Format, IndexBuffer, Role, Tensor};

impl Format {
    /// Whether the cells of a range of the first level lie together, at a place that is quick to find.
    pub(crate) fn has_rows(&self) -> bool {
        match self.levels() {
            [first, second, rest @ ..] if !self.is_dense() => {
                let lists_cells =
                    second.properties().contiguous && matches!(second.arrays(), [(_, Role::Positions), ..]);
                first.properties().full
                    && lists_cells
                    && !self.is_padded()
                    && rest.iter().all(|level| level.properties().branchless)
            }
            levels => !levels.is_empty() && self.is_dense(),
        }
    }
}

impl<'a> Tensor<'a> {
    /// The first cell of each row of a sparse tensor that [has rows](Format::has_rows), and then their number.
    pub(crate) fn row_starts(&self) -> &IndexBuffer<'a> {
        &self.index_arrays()[0]
    }
}
