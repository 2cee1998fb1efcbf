//! The e-graph's terms. A class denotes a tensor with positional axes, so a term carries no index names.

use egg::{Id, Language};
use smallvec::SmallVec;

use crate::backend::{Guard, Routine};
use crate::element::{Op, Reduction, Scalar};
use crate::kernel::{Constraint, Label};
use crate::lang::checked::Affine;

pub type Axes = SmallVec<Label, 4>;

/// A way to hold a tensor, which the extractor may use at a price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Placement {
    /// Converted to compressed levels, in the axis order that its reader wants.
    Compressed,
    /// Converted to a dense array, in the axis order that its reader wants.
    Dense,
    /// Converted to a format that suits a library kernel: blocks, diagonals, slices, narrow coordinates.
    Packed,
    /// Never stored, but computed inside its reader's loops.
    Inline,
    /// Stored a few rows at a time, between steps that run together.
    Tiled,
}

/// How many true elements a [`Head::Rare`] is planned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rarity {
    /// One. The guard, if there is one, limits their number.
    Exceptional(Option<Guard>),
    /// A small share of all elements, so that the plan is still linear if all are true.
    Occasional,
}

impl Rarity {
    pub fn density(self) -> f64 {
        if self == Rarity::Occasional { 1.0 / 32.0 } else { 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Head {
    Input(usize),
    Const(Scalar),
    /// The value of the term's own label.
    Index,
    /// Over positions in the term's own labels.
    Constraint(Constraint),
    /// The operand, transposed, broadcast or taken along a diagonal.
    View,
    /// The operand at these subscripts, which are over positions in the term's own labels.
    Window(Vec<Affine>),
    Apply(Op),
    /// Any number of operands combined by an associative and commutative operation, then folded
    /// over the labels that the result lacks. An inverted operand divides or is subtracted.
    Join {
        combine: Op,
        fold: Option<Reduction>,
    },
    /// A sum of products that a library computes, with the operands in the routine's order.
    Call(Routine),
    /// The operand, which is an expansion that can cancel.
    Expanded,
    /// The `bool` operand, broadcast along the term's own labels, and expected to be false almost everywhere.
    /// It is always materialized as a sparse tensor, so that its true elements can drive loops.
    Rare(Rarity),
    /// The operand, which is the term's own class.
    Store(Placement),
}

impl Head {
    pub const PRODUCT: Head = Head::Join { combine: Op::Mul, fold: None };
    pub const SUM: Head = Head::Join { combine: Op::Add, fold: None };
    pub const CONTRACTION: Head = Head::Join { combine: Op::Mul, fold: Some(Reduction::Sum) };

    /// A product, summed or not.
    pub fn is_product(&self) -> bool {
        *self == Head::PRODUCT || *self == Head::CONTRACTION
    }

    /// Whether each element depends only on the matching elements of the operands.
    pub fn is_pointwise(&self) -> bool {
        matches!(self, Head::Apply(_) | Head::Join { fold: None, .. })
    }
}

/// Labels below `rank` are the result's axes, and the rest are folded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub head: Head,
    pub children: SmallVec<Id, 4>,
    /// For each child, the label on each of its axes, and whether it is inverted.
    pub uses: Vec<(Axes, bool)>,
    /// The labels that the head itself speaks of.
    pub own: Axes,
    pub rank: usize,
    pub extents: SmallVec<usize, 4>,
}

impl Language for Term {
    type Discriminant = std::mem::Discriminant<Head>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(&self.head)
    }

    fn matches(&self, other: &Term) -> bool {
        (&self.head, &self.uses, &self.own, self.rank, &self.extents)
            == (&other.head, &other.uses, &other.own, other.rank, &other.extents)
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}

/// A class with a label on each axis.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operand {
    pub class: Id,
    pub axes: Axes,
    pub inverted: bool,
}

impl Operand {
    pub fn new(class: Id, axes: impl IntoIterator<Item = Label>) -> Operand {
        Operand { class, axes: axes.into_iter().collect(), inverted: false }
    }

    pub fn with_inversion(&self, inverted: bool) -> Operand {
        Operand { inverted, ..self.clone() }
    }

    pub fn covers(&self, labels: &[Label]) -> bool {
        labels.iter().all(|label| self.axes.contains(label))
    }
}

/// A term as rules see it: with labels that it shares with the terms around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub head: Head,
    pub operands: Vec<Operand>,
    pub own: Axes,
    pub folded: Axes,
}

impl Form {
    pub fn new(head: Head, operands: impl IntoIterator<Item = Operand>) -> Form {
        Form { head, operands: operands.into_iter().collect(), own: Axes::new(), folded: Axes::new() }
    }

    pub fn view(operand: Operand) -> Form {
        Form::new(Head::View, [operand])
    }

    pub fn join(
        combine: Op,
        fold: Option<Reduction>,
        folded: &[Label],
        operands: impl IntoIterator<Item = Operand>,
    ) -> Form {
        let head = Head::Join { combine, fold: fold.filter(|_| !folded.is_empty()) };
        Form { folded: folded.into(), ..Form::new(head, operands) }
    }

    pub fn contraction(folded: &[Label], operands: impl IntoIterator<Item = Operand>) -> Form {
        Form::join(Op::Mul, Some(Reduction::Sum), folded, operands)
    }

    /// `term`, with `labels[l]` in place of each of its labels `l`.
    pub fn of(term: &Term, labels: &[Label]) -> Form {
        let rename = |axes: &Axes| axes.iter().map(|&label| labels[label]).collect();
        let operand = |(&class, (axes, inverted)): (&Id, &(Axes, bool))| Operand {
            class,
            axes: rename(axes),
            inverted: *inverted,
        };
        let operands = term.children.iter().zip(&term.uses).map(operand).collect();
        Form { head: term.head.clone(), operands, own: rename(&term.own), folded: labels[term.rank..].into() }
    }

    /// Every use of a label.
    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.own.iter().chain(self.operands.iter().flat_map(|operand| &operand.axes)).copied()
    }
}
