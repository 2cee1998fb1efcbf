//! What a level is told, and what it answers.

use std::ops::Range;

use crate::element::Width;
use crate::ir::{Array, Expr};
use crate::tensor::error::{Result, TensorError};
use crate::tensor::{AxisStatistics, IndexBuffer};

/// Where generated code stands when it reaches a level.
#[derive(Clone, Debug)]
pub(crate) struct Site<'a> {
    /// This level's own arrays.
    pub arrays: &'a [Array],
    pub extent: usize,
    /// The extents of the levels above, outermost first.
    pub outer_extents: &'a [usize],
    pub parent: Expr,
    /// `parent + 1`, or the end of the parent's run of equal coordinates if its level is not unique.
    pub parent_end: Expr,
}

/// Where a level stands in a stored tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    pub extent: usize,
    /// The extents of the levels above, outermost first.
    pub outer_extents: &'a [usize],
    /// The number of cells in the level above.
    pub parents: usize,
    /// Whether a parent's children have distinct coordinates.
    pub unique: bool,
}

impl Place<'_> {
    /// The cells of a level that stores `each` for every parent.
    pub fn cells(&self, each: usize) -> Result<usize> {
        let cells = self.parents.checked_mul(each).filter(|&cells| cells <= isize::MAX as usize);
        let too_many = || format!("{} × {each} cells are more than can be addressed", self.parents);
        cells.ok_or_else(|| TensorError::Unsuitable(too_many()))
    }
}

/// The children of every parent in turn, as in CSR.
#[derive(Clone, Debug)]
pub(crate) struct Children<'a> {
    /// Where each parent's children start, and then their number. `None` if each parent has one.
    pub bounds: Option<IndexBuffer<'a>>,
    pub coordinates: IndexBuffer<'a>,
}

impl<'a> Children<'a> {
    pub fn new(bounds: IndexBuffer<'a>, coordinates: IndexBuffer<'a>) -> Children<'a> {
        Children { bounds: Some(bounds), coordinates }
    }

    pub fn len(&self) -> usize {
        self.coordinates.len()
    }

    pub fn parents(&self) -> usize {
        self.bounds.as_ref().map_or(self.len(), |bounds| bounds.len() - 1)
    }

    /// The index of a parent's first child.
    #[inline]
    pub fn start(&self, parent: usize) -> usize {
        self.bounds.as_ref().map_or(parent, |bounds| bounds.get(parent))
    }

    #[inline]
    pub fn range(&self, parent: usize) -> Range<usize> {
        self.start(parent)..self.start(parent + 1)
    }

    /// [`Children::start`] of every parent and one more.
    pub fn starts(&self) -> Result<IndexBuffer<'a>> {
        let count = || IndexBuffer::generate(Width::default_for(self.len()), self.len() + 1, |at| at);
        self.bounds.clone().map_or_else(count, Ok)
    }
}

/// Widths that can hold a level's largest position and coordinate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Widths {
    pub positions: Width,
    pub coordinates: Width,
}

/// A level's verdict on arrays that are safe to read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Validated {
    pub cells: usize,
    /// Whether they keep all of the level's promises, such as ascending coordinates. If not, they are packed anew.
    pub canonical: bool,
    /// Whether there may be cells that no cursor reaches. Their values are then checked to be the fill.
    pub hides_cells: bool,
}

/// A stored level.
pub(crate) struct Packed<'a> {
    pub arrays: Vec<IndexBuffer<'a>>,
    pub cells: usize,
    /// The cell of each child, unless child `k` is in cell `k` and there are no others. Ascends in all but the last level.
    pub placement: Option<IndexBuffer<'a>>,
}

/// What a stored level holds.
pub(crate) struct Unpacked<'a> {
    pub children: Children<'a>,
    /// The cell of each child, unless child `k` is in cell `k` and there are no other cells.
    pub placement: Option<IndexBuffer<'a>>,
}

/// What is known of a tensor that a level might store.
pub(crate) struct Outlook<'a> {
    pub extent: usize,
    pub outer_extents: &'a [usize],
    /// The number of cells in the level above.
    pub parents: f64,
    /// The number of children to store.
    pub children: f64,
    /// The degrees along the axis of the level above, which in a matrix are the lengths of its rows.
    pub rows: Option<&'a AxisStatistics>,
    /// The children themselves, where a tensor has them at hand.
    pub pattern: Option<&'a Children<'a>>,
}

/// A level's estimate of what it would store.
pub(crate) struct Size {
    pub cells: f64,
    /// The length of each of its arrays.
    pub lengths: Vec<f64>,
}
