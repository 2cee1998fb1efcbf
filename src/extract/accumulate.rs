//! Keeps single-precision sums accurate where a step adds their terms to its result in memory.
//!
//! Sums in registers and workspaces are the back ends' concern. For a sum that is scattered over a dense result,
//! the extractor bounds the terms per element. Beyond [`MAX_NARROW_TERMS`], the back end either flushes the result to
//! double-precision totals at intervals, or the step writes a double-precision result that a second step rounds.

use std::rc::Rc;

use itertools::Itertools;

use super::recipe::{Draft, Layout, Method, Recipe};
use super::{Extractor, cost};
use crate::backend::{Unit, Work};
use crate::element::{DType, MAX_NARROW_TERMS, Op, Reduction, Scalar};
use crate::kernel::order::Order;
use crate::kernel::{Kernel, Kind, Labels, Lattice, Loop, Nest, Request, Role, Subscript, Target, Writing};

/// How a step accumulates the sums that it adds to its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Accumulation {
    /// In the result's own type.
    Direct,
    /// The same, with a [flush](crate::backend::Sweep::flush_interval) after this many outermost iterations.
    Flushed(usize),
    /// In a result of the accumulator type.
    Widened,
}

impl Accumulation {
    pub fn flush_interval(self) -> Option<usize> {
        if let Accumulation::Flushed(interval) = self { Some(interval) } else { None }
    }

    /// Adds the work of flushing `result` during an outermost loop of `extent` iterations.
    pub fn count_flushes(self, extent: usize, result: &Layout, work: &mut Work) {
        if let Accumulation::Flushed(interval) = self {
            // A flush reads and writes the result and its totals, which are twice as large.
            work[Unit::Byte] += 6.0 * result.bytes * (extent / interval) as f64;
        }
    }
}

/// The most entries of `operand` that share a coordinate on one of `axes`, if its pattern cannot change.
pub fn max_degree(operand: &Recipe, axes: impl Iterator<Item = usize>) -> Option<f64> {
    let statistics = operand.layout.measured.as_deref().filter(|_| operand.constant)?;
    axes.map(|axis| statistics.axes[axis].longest).min().map(|degree| degree as f64)
}

/// An upper bound on the terms that `nest` adds to one element of its result, for fixed values of the labels `fixed`.
fn max_terms(kernel: &Kernel, operands: &[Rc<Recipe>], nest: &Nest, fixed: Labels) -> f64 {
    let chain = std::iter::successors(nest.entry.next.as_deref(), |outer| outer.scope.next.as_deref());
    let loops: Vec<&Loop> = chain.filter(|inner| inner.role == Role::Write).collect();
    let mut summed =
        loops.iter().map(|inner| inner.label).filter(|&label| label >= kernel.rank).collect::<Labels>()
            - fixed;
    // An equation determines one of its labels from the others.
    for &node in loops.iter().flat_map(|inner| &inner.bounds).unique() {
        if matches!(&kernel.nodes[node].kind, Kind::Constraint(constraint) if constraint.equality) {
            let determined =
                (kernel.nodes[node].labels & summed).iter().max_by_key(|&label| kernel.extents[label]);
            summed = summed - determined.into_iter().collect();
        }
    }
    let bound_by_degree = |read: usize| {
        let visits_stored_only = loops.iter().any(|inner| {
            inner.lattice.conjuncts().contains(&Lattice::Stored(read))
                && inner
                    .iterated()
                    .any(|step| step.walker == read && step.level + 1 == kernel.reads[read].len())
        });
        let is_result_axis =
            |subscript: &Subscript| matches!(subscript, &Subscript::Label(label) if label < kernel.rank);
        let degree = max_degree(&operands[read], kernel.reads[read].iter().positions(is_result_axis))?;
        let is_plain = kernel.reads[read].iter().all(|subscript| matches!(subscript, Subscript::Label(_)));
        (visits_stored_only && is_plain)
            .then(|| degree * (summed - kernel.labels_read(read)).volume(&kernel.extents))
    };
    (0..operands.len()).filter_map(bound_by_degree).fold(summed.volume(&kernel.extents), f64::min)
}

impl Extractor<'_> {
    /// The ways in which `nest` can accumulate its result accurately.
    pub(super) fn accumulations(
        &self,
        kernel: &Kernel,
        operands: &[Rc<Recipe>],
        nest: &Nest,
    ) -> Vec<Accumulation> {
        let is_narrow = |dtype: DType| dtype.accumulator() != dtype;
        let is_narrow_sum = kernel
            .outer_fold()
            .0
            .is_some_and(|fold| fold.reduction == Reduction::Sum && is_narrow(fold.identity.dtype()));
        if nest.writing != Writing::Fold || !is_narrow_sum {
            return vec![Accumulation::Direct];
        }
        let can_flush = self.problem.backend.has_workspaces();
        if kernel.rank == 0 {
            return vec![if can_flush { Accumulation::Flushed(usize::MAX) } else { Accumulation::Direct }];
        } else if max_terms(kernel, operands, nest, Labels::NONE) <= MAX_NARROW_TERMS as f64 {
            return vec![Accumulation::Direct];
        }
        let outer = nest.outer().filter(|&label| label >= kernel.rank && can_flush && nest.is_divisible());
        let interval = outer.map(|label| {
            MAX_NARROW_TERMS as f64 / max_terms(kernel, operands, nest, Labels::of(label)).max(1.0)
        });
        let flushed = interval
            .filter(|&interval| interval >= 1.0)
            .map(|interval| Accumulation::Flushed(interval as usize));
        flushed.into_iter().chain([Accumulation::Widened]).collect()
    }

    /// How a library kernel that adds at most `terms` terms to each element of its result can do so accurately.
    pub(super) fn library_accumulation(&self, dtype: DType, terms: f64) -> Option<Accumulation> {
        if dtype.accumulator() == dtype || terms <= MAX_NARROW_TERMS as f64 {
            return Some(Accumulation::Direct);
        }
        self.problem.backend.has_workspaces().then_some(Accumulation::Flushed(MAX_NARROW_TERMS))
    }

    /// The step that rounds the dense result of `wide` to `layout`.
    pub(super) fn round_totals(&mut self, wide: Rc<Recipe>, layout: Layout) -> Rc<Recipe> {
        let mut kernel = Kernel::copy(layout.ty.shape(), wide.layout.ty.dtype());
        kernel.root = kernel.apply(Op::Cast(layout.ty.dtype()), &[kernel.root]);
        let order: Order = layout.ty.format().axes().collect();
        let target = Target::Dense(layout.ty.format().axes().collect());
        let request = Request { kernel: &kernel, operands: &[wide.operand()], fill: None, workspaces: false };
        let nest = request.schedule(&order, target).expect("any order can write a dense result");
        let (class, operands) = (wide.class, vec![wide]);
        let (work, divisible) =
            (cost::count(&kernel, &operands, &nest, &layout, self.problem.threads), nest.is_divisible());
        let method = Method::Loops { kernel: Rc::new(kernel), order, nest: Box::new(nest), amounts_to: None };
        self.cook(Draft { divisible, ..Draft::new(class, layout, method, operands, work) })
    }
}

impl Layout {
    /// The same dense layout in its accumulator type.
    pub fn widened(&self) -> Layout {
        let ty = self.ty.with_values(Scalar::zero(self.ty.dtype().accumulator()));
        Layout { ty, bytes: 2.0 * self.bytes, ..self.clone() }
    }
}
