//! One step's computation, and its way down to the loop IR.
//!
//! A [`Kernel`] says what to compute. A [`Nest`] fixes the loops for it, given the operands'
//! formats. The cost model prices a nest and [`lower`] emits one, so the two cannot disagree.

mod affine;
mod flat;
mod labels;
mod lattice;
mod lower;
mod nest;
pub mod order;
mod schedule;
mod show;
pub mod support;

use affine::labels_of;
pub use affine::{affine_of, renamed, spanning};
pub use labels::{Label, Labels};
pub use lattice::Lattice;
pub use lower::{Lowered, Scratch, lower};
pub use nest::{Descent, Entry, Loop, Nest, Operand, Role, Scope, Target, Value, Writing};
pub use schedule::Request;
pub use show::{Named, Names, affine_text};
use smallvec::SmallVec;

use crate::element::{DType, Op, Reduction, Scalar};
use crate::lang::checked::Affine;

/// A position in [`Kernel::nodes`].
pub type NodeId = usize;

/// `affine == 0`, or `affine >= 0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Constraint {
    pub affine: Affine,
    pub equality: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    /// A label that spans the whole axis.
    Label(Label),
    Affine(Box<Affine>),
}

impl Subscript {
    pub fn labels(&self) -> Labels {
        match self {
            Subscript::Label(label) => Labels::of(*label),
            Subscript::Affine(affine) => labels_of(affine),
        }
    }
}

/// One subscript for each axis of an operand.
pub type Subscripts = SmallVec<Subscript, 3>;

/// A reduction, with the value that it starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub reduction: Reduction,
    /// The reduction's identity, or 0 for the maximum of values known not to be negative.
    pub identity: Scalar,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Const(Scalar),
    Index(Label),
    Constraint(Constraint),
    /// An operand: a position in [`Kernel::reads`].
    Read(usize),
    Apply(Op, SmallVec<NodeId, 3>),
    /// An addition under this reduction, whose infinite identity absorbs the other addend.
    Absorb(Reduction, [NodeId; 2]),
    Reduce(Fold, NodeId),
}

impl Kind {
    pub fn children(&self) -> &[NodeId] {
        match self {
            Kind::Apply(_, operands) => operands,
            Kind::Absorb(_, operands) => operands,
            Kind::Reduce(_, body) => std::slice::from_ref(body),
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub dtype: DType,
    /// The labels that the value depends on.
    pub labels: Labels,
}

/// A scalar expression for each element of a result. Every reduction has labels of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Of each label. The first `rank` labels are the result's axes.
    pub extents: Vec<usize>,
    pub rank: usize,
    pub reads: Vec<Subscripts>,
    /// Operands come before their users, and no two nodes are equal.
    pub nodes: Vec<Node>,
    pub root: NodeId,
}

impl Kernel {
    /// The kernel that copies its one operand.
    pub fn copy(shape: &[usize], dtype: DType) -> Kernel {
        let reads = vec![(0..shape.len()).map(Subscript::Label).collect()];
        let mut kernel = Kernel { extents: shape.into(), rank: shape.len(), reads, ..Kernel::default() };
        kernel.root = kernel.push(Kind::Read(0), dtype);
        kernel
    }

    /// Adds a node, or finds its twin.
    pub fn push(&mut self, kind: Kind, dtype: DType) -> NodeId {
        if let Some(twin) = self.nodes.iter().rposition(|node| node.kind == kind) {
            return twin;
        }
        let below = kind.children().iter().fold(Labels::NONE, |all, &child| all | self.nodes[child].labels);
        let labels = match &kind {
            Kind::Index(label) => Labels::of(*label),
            Kind::Constraint(constraint) => labels_of(&constraint.affine),
            Kind::Read(read) => self.labels_read(*read),
            Kind::Reduce(fold, _) => below - fold.labels,
            _ => below,
        };
        self.nodes.push(Node { kind, dtype, labels });
        self.nodes.len() - 1
    }

    pub fn apply(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        let dtype = op.result_type(self.nodes[operands[operands.len() - 1]].dtype);
        self.push(Kind::Apply(op, operands.into()), dtype)
    }

    pub fn labels_read(&self, read: usize) -> Labels {
        self.reads[read].iter().fold(Labels::NONE, |all, subscript| all | subscript.labels())
    }

    /// The outermost reduction, whose loops may stand among the result's, and what it folds.
    pub fn outer_fold(&self) -> (Option<Fold>, NodeId) {
        match self.nodes[self.root].kind {
            Kind::Reduce(fold, body) => (Some(fold), body),
            _ => (None, self.root),
        }
    }

    /// The labels that a loop order arranges.
    pub fn outer_labels(&self) -> Labels {
        Labels::below(self.rank) | self.outer_fold().0.map_or(Labels::NONE, |fold| fold.labels)
    }

    /// The result of folding `value` once for each combination of `labels`.
    fn repeat(&self, reduction: Reduction, value: Scalar, labels: Labels) -> Scalar {
        labels.iter().fold(value, |value, label| reduction.repeat(value, self.extents[label]))
    }
}
