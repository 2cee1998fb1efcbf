//! What is known of each class: its shape, type, fill value and sparsity.

use egg::{Analysis, DidMerge, EGraph, Id};
use smallvec::SmallVec;

use super::sparsity::Sparsity;
use super::term::{Head, Term};
use crate::backend::Hazards;
use crate::element::{DType, Op, Reduction, Scalar};
use crate::kernel::support::{Region, Support};

pub type Estimate = Option<Support<Sparsity>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    pub shape: SmallVec<usize, 4>,
    pub dtype: DType,
    /// The fill value, and how many elements differ from it. Its labels are the axes.
    pub support: Estimate,
    /// Whether some zeros may be absent ones, which hide NaN and infinity.
    pub hollow: bool,
    /// Whether it depends only on constant inputs.
    pub constant: bool,
    pub nonnegative: bool,
}

impl Facts {
    pub fn fill(&self) -> Option<Scalar> {
        self.support.as_ref().map(|support| support.fill)
    }

    /// The value of every element, if they all have the same.
    pub fn literal(&self) -> Option<Scalar> {
        self.support.as_ref().filter(|support| support.region.is_nowhere()).map(|support| support.fill)
    }

    /// Whether some zeros are absent ones, or stand for them as the literal for a sum over nothing does.
    pub fn hides_nan(&self) -> bool {
        self.hollow || self.literal().is_some_and(Scalar::is_zero)
    }

    pub fn volume(&self) -> f64 {
        self.shape.iter().map(|&extent| extent as f64).product()
    }

    pub fn density(&self) -> f64 {
        density(&self.support)
    }

    /// How many elements differ from the fill.
    pub fn entries(&self) -> f64 {
        self.volume() * self.density()
    }

    /// Whether sparse operands bound the entries along every axis.
    pub fn is_sparse(&self) -> bool {
        self.support
            .as_ref()
            .is_some_and(|support| !self.shape.is_empty() && support.region.axes.len() == self.shape.len())
    }

    /// Whether they also leave out at least half of the elements.
    pub fn is_mostly_fill(&self) -> bool {
        self.is_sparse() && self.density() <= 0.5
    }

    pub fn is_sparse_with_zeros(&self) -> bool {
        self.is_sparse() && self.fill().is_some_and(Scalar::is_zero)
    }

    /// The support, with a label on each axis.
    pub fn support_at(&self, axes: &[usize]) -> Estimate {
        self.support
            .as_ref()
            .map(|support| Support { fill: support.fill, region: support.region.renamed(axes) })
    }
}

pub fn density(estimate: &Estimate) -> f64 {
    estimate.as_ref().map_or(1.0, |support| support.region.density())
}

/// The e-class analysis, with what it is told beforehand.
#[derive(Clone, Debug)]
pub struct Knowledge {
    pub inputs: Vec<Facts>,
    /// Whether what is added under `min` and `max` holds no NaN, and infinities of one sign at most. Only then
    /// does an infinite fill absorb what is added to it, and addition distribute over `min` and `max`.
    pub ordered: bool,
    /// The hazards that the plan must avoid, and cannot leave to a guard.
    pub hazards: Hazards,
    /// Whether expansions are made, and preferred, however little work they save. It is for tests.
    pub forces_expansions: bool,
    /// Whether floating-point sums that differ in the order of their addends share a class. No plan may use such a graph.
    pub reorders_sums: bool,
}

impl Knowledge {
    /// Whether a term with this head adds its operands from first to last. `t1 - t0 + delta` cancels in any other order.
    pub fn keeps_order(&self, head: &Head, dtype: DType) -> bool {
        *head == Head::SUM && dtype.is_inexact() && !self.reorders_sums
    }

    /// The reduction under which this join's additions are absorbed by an infinite fill.
    pub fn absorbs(&self, head: &Head, dtype: DType, inverts: bool) -> Option<Reduction> {
        let Head::Join { combine: Op::Add, fold: fold @ Some(Reduction::Min | Reduction::Max) } = *head
        else {
            return None;
        };
        fold.filter(|_| self.ordered && dtype.is_float() && !inverts)
    }

    /// The support of a join before it is folded.
    pub fn combined(&self, head: &Head, dtype: DType, operands: &[(&Estimate, bool)]) -> Estimate {
        let combine = if let Head::Join { combine, .. } = *head { combine } else { Op::Mul };
        let absorbs = self.absorbs(head, dtype, operands.iter().any(|&(_, inverted)| inverted));
        let (plain, inverted) =
            (operands.iter().filter(|operand| !operand.1), operands.iter().filter(|operand| operand.1));
        let mut ordered = plain.chain(inverted).peekable();
        let first = ordered
            .next_if(|operand| !operand.1)
            .map_or(Some(Support::constant(unit(combine, dtype))), |first| first.0.clone());
        ordered.fold(first, |all, &(next, inverted)| {
            let pair = [all.as_ref(), next.as_ref()];
            match absorbs {
                Some(reduction) => Support::absorbing(reduction.identity(dtype), &pair),
                None => Support::through(if inverted { inverse(combine) } else { combine }, &pair),
            }
        })
    }
}

/// The value that `combine` leaves its other operand unchanged with.
pub fn unit(combine: Op, dtype: DType) -> Scalar {
    let folding = Reduction::ALL.into_iter().find(|reduction| reduction.op() == combine);
    folding.expect("a join combines by an operation that can fold").identity(dtype)
}

/// What `combine` becomes for an inverted operand.
pub fn inverse(combine: Op) -> Op {
    if combine == Op::Add { Op::Sub } else { Op::Div }
}

/// The support of a term over all its labels, before any are folded.
pub fn unfolded(knowledge: &Knowledge, term: &Term, children: &[&Facts]) -> Estimate {
    let operands = || children.iter().zip(&term.uses).map(|(child, (axes, _))| child.support_at(axes));
    let own = || term.own.iter().map(|&label| (label, term.extents[label]));
    match &term.head {
        Head::Input(_) | Head::Index => None,
        Head::Const(value) => Some(Support::constant(*value)),
        Head::Constraint(constraint) => {
            let longest = own().map(|(_, extent)| extent).max().unwrap_or(1).max(1);
            let density = if constraint.equality { 1.0 / longest as f64 } else { 0.5 };
            Some(Support { fill: Scalar::truth(false), region: Sparsity::even(own(), density) })
        }
        Head::Window(_) => children[0]
            .fill()
            .map(|fill| Support { fill, region: Sparsity::even(own(), children[0].density()) }),
        Head::Rare(_) if term.rank == 0 => None,
        Head::Rare(rarity) => {
            let region = Sparsity::even(term.extents.iter().copied().enumerate(), rarity.density());
            Some(Support { fill: Scalar::truth(false), region })
        }
        Head::View | Head::Expanded | Head::Store(_) => operands().next().flatten(),
        Head::Apply(op) => {
            let operands: SmallVec<Estimate, 3> = operands().collect();
            Support::through(*op, &operands.iter().map(Option::as_ref).collect::<SmallVec<_, 3>>())
        }
        Head::Join { .. } | Head::Call(_) => {
            let operands: Vec<Estimate> = operands().collect();
            let inversions = term.uses.iter().map(|&(_, inverted)| inverted);
            knowledge.combined(
                &term.head,
                children[0].dtype,
                &operands.iter().zip(inversions).collect::<Vec<_>>(),
            )
        }
    }
}

fn support(knowledge: &Knowledge, term: &Term, children: &[&Facts], dtype: DType) -> Estimate {
    let unfolded = unfolded(knowledge, term, children)?;
    let fold = if let Head::Join { fold: Some(fold), .. } = term.head { fold } else { Reduction::Sum };
    let fill =
        term.extents[term.rank..].iter().fold(unfolded.fill, |fill, &extent| fold.repeat(fill, extent));
    let region = unfolded.region.projected(|label| label < term.rank);
    // An absent zero has no sign.
    let fill = if fill.is_zero() { Scalar::zero(dtype) } else { fill };
    (region.is_nowhere() || !region.axes.is_empty()).then_some(Support { fill, region })
}

impl Analysis<Term> for Knowledge {
    type Data = Facts;

    fn make(graph: &mut EGraph<Term, Self>, term: &Term, _: Id) -> Facts {
        let children: SmallVec<&Facts, 4> = term.children.iter().map(|&child| &graph[child].data).collect();
        let last = || children[children.len() - 1].dtype;
        let dtype = match &term.head {
            Head::Input(input) => return graph.analysis.inputs[*input].clone(),
            Head::Const(value) => value.dtype(),
            Head::Index => DType::I64,
            Head::Constraint(_) => DType::Bool,
            Head::Apply(op) => op.result_type(last()),
            _ => last(),
        };
        let is_zero = |child: &&Facts| child.hides_nan();
        let hollow = match term.head {
            Head::Apply(Op::Cast(_)) if children[0].dtype == DType::Bool => true,
            Head::Apply(Op::Where) => children[1..].iter().any(is_zero),
            // Adding a stored value to an absent zero makes a computed one.
            Head::Join { combine: Op::Add, .. } => children.iter().all(is_zero),
            Head::Join { combine: Op::Mul, .. } => children.iter().any(is_zero),
            _ => children.iter().any(|child| child.hollow),
        };
        let all_nonnegative = children.iter().all(|child| child.nonnegative || child.dtype == DType::Bool);
        let nonnegative = match term.head {
            _ if !dtype.is_float() => false,
            Head::Const(value) => value.to_f64() >= 0.0,
            Head::Apply(Op::Abs | Op::Exp | Op::Relu | Op::Sigmoid) => true,
            Head::Apply(op) => {
                all_nonnegative
                    && matches!(op, Op::Cast(_) | Op::Sqrt | Op::Pow | Op::Min | Op::Max | Op::Where)
            }
            Head::Join { combine: Op::Add, .. } => {
                all_nonnegative && term.uses.iter().all(|&(_, inverted)| !inverted)
            }
            Head::Expanded => false,
            _ => all_nonnegative,
        };
        Facts {
            shape: term.extents[..term.rank].into(),
            dtype,
            support: support(&graph.analysis, term, &children, dtype),
            hollow,
            constant: children.iter().all(|child| child.constant),
            nonnegative,
        }
    }

    fn merge(&mut self, ours: &mut Facts, theirs: Facts) -> DidMerge {
        debug_assert_eq!(
            (&ours.shape, ours.dtype),
            (&theirs.shape, theirs.dtype),
            "members of a class agree"
        );
        // Only a much better estimate replaces another, so that merging comes to an end.
        let improves = match (ours.fill(), theirs.fill()) {
            (Some(our), Some(their)) => {
                theirs.density() < ours.density() / 4.0 && (our == their || theirs.literal().is_some())
            }
            (our, their) => our.is_none() && their.is_some(),
        };
        let merged = Facts {
            support: if improves { theirs.support.clone() } else { ours.support.clone() },
            hollow: ours.hollow || theirs.hollow,
            constant: ours.constant || theirs.constant,
            nonnegative: ours.nonnegative || theirs.nonnegative,
            ..ours.clone()
        };
        let changes = DidMerge(merged != *ours, merged != theirs);
        *ours = merged;
        changes
    }
}
