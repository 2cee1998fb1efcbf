//! The loops of a kernel, as plain data.

use smallvec::SmallVec;

use super::{Fold, Kernel, Label, Labels, Lattice, NodeId, Subscript};
use crate::element::Scalar;
use crate::ir::Listing;
use crate::tensor::TensorType;

/// The stored tensor behind one of a kernel's reads.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub ty: &'a TensorType,
    /// Operands with the same number share their index arrays.
    pub pattern: usize,
    /// Whether a stored zero may stand for an absent one, and so must hide NaN and infinity.
    pub hollow: bool,
    /// Whether it is known to store no zero.
    pub nonzero: bool,
}

impl Operand<'_> {
    pub fn depth(&self) -> usize {
        self.ty.format.levels().len()
    }

    pub fn is_full(&self, level: usize) -> bool {
        self.ty.format.levels()[level].properties().full
    }

    pub fn is_unique(&self, level: usize) -> bool {
        self.ty.format.levels()[level].unique
    }

    pub fn is_sparse(&self) -> bool {
        !self.ty.format.is_dense()
    }

    /// The subscript of each level, when this operand is the kernel's `read`.
    pub fn path<'k>(&self, kernel: &'k Kernel, read: usize) -> SmallVec<&'k Subscript, 4> {
        self.ty.format.levels().iter().map(|level| &kernel.reads[read][level.axis]).collect()
    }
}

/// Where a kernel's result goes. Axes are listed from the outermost level inwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Dense(SmallVec<Label, 4>),
    /// One value for each stored entry of this read.
    Pattern(usize),
    /// A sparse tensor, built entry by entry.
    Assembled(SmallVec<Label, 4>),
}

/// How values reach the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    /// Each cell is written once.
    Store,
    /// Values are folded into cells.
    Fold,
    /// Entries arrive in order.
    Append,
    /// Fibres arrive in order, each gathered in a workspace.
    Workspace(Listing),
    /// Entries arrive in any order, and are sorted afterwards.
    Unordered,
}

/// How a walker enters a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Locate,
    /// With a cursor that moves along with the loop.
    Iterate,
    Search,
}

/// A walker steps down through the levels of the reads that share a pattern and subscripts. It
/// goes by the number of the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descent {
    pub walker: usize,
    pub level: usize,
    pub entry: Entry,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub node: NodeId,
    /// The loops of a reduction.
    pub loops: Option<Box<Loop>>,
}

/// What happens once a loop has chosen its coordinate.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub descents: SmallVec<Descent, 4>,
    /// Searched walkers without whose entry the rest is skipped.
    pub required: Vec<usize>,
    /// Walkers whose last level is copied to a dense row here, for a loop further in to probe.
    pub spreads: Vec<usize>,
    /// The nodes whose labels are now all bound.
    pub values: Vec<Value>,
    pub next: Option<Box<Loop>>,
}

impl Scope {
    /// The loops that stand directly in it.
    pub fn loops(&self) -> impl Iterator<Item = &Loop> {
        self.values.iter().filter_map(|value| value.loops.as_deref()).chain(self.next.as_deref())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Stands outside the write to the result.
    Write,
    /// Folds into a scalar. Each coordinate not visited contributes `skipped`.
    Fold { fold: Fold, skipped: Option<Scalar> },
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub label: Label,
    pub role: Role,
    /// The node that the innermost loop of this chain delivers.
    pub body: NodeId,
    pub lattice: Lattice,
    /// Constraint nodes that narrow the range.
    pub bounds: Vec<NodeId>,
    /// The spread side of a two-way intersection, probed unless it is much the shorter.
    pub probed: Option<usize>,
    pub scope: Scope,
}

impl Loop {
    /// The levels whose cursors move with this loop.
    pub fn iterated(&self) -> impl Iterator<Item = &Descent> {
        self.scope.descents.iter().filter(|descent| descent.entry == Entry::Iterate)
    }
}

#[derive(Clone, Debug)]
pub struct Nest {
    /// The walker of each read.
    pub walkers: Vec<usize>,
    pub target: Target,
    pub writing: Writing,
    /// What the result holds wherever the loops write nothing, if there can be such a place.
    pub blank: Option<Scalar>,
    pub entry: Scope,
    /// The labels of the loops that run over the entries of all the caller's rows at once.
    pub flat: Labels,
}

impl Nest {
    /// The outermost loop's label, whose range the caller of the compiled code chooses.
    pub fn outer(&self) -> Option<Label> {
        self.entry.next.as_ref().map(|first| first.label)
    }

    /// Whether that range may be divided among calls. The one fibre of a sparse vector may not,
    /// and each call would repeat any reduction that stands before the loop.
    pub fn is_divisible(&self) -> bool {
        let is_one_fibre = matches!(&self.target, Target::Assembled(axes) if axes.len() == 1);
        self.outer().is_some() && !is_one_fibre && self.entry.loops().count() == 1
    }
}
