//! Loops for the steps that the planner did not lower: conversions, and calls that are better generated.

use itertools::Itertools;

use super::table;
use crate::backend::{Action, Guard, Routine, Schedule, Slot, Step, Sweep};
use crate::element::{Op, Reduction, Scalar};
use crate::kernel::{Fold, Kernel, Kind, Label, Named, Names, Operand, Request, Subscript, Target, lower};

/// The same step as generated loops. They list a sparse result's entries in the order of the axes returned.
pub fn as_loops(schedule: &Schedule, step: &Step) -> (Step, Vec<usize>) {
    let result = &schedule.slots[step.result].ty;
    let mut axes = result.format().axes().collect_vec();
    let (kernel, order, target, fill) = match step.action {
        Action::Loops(_) => return (step.clone(), axes),
        Action::Call(routine) => {
            let (kernel, order, target) = product(routine, step);
            (kernel, order, target, Scalar::zero(result.dtype()))
        }
        Action::Convert => {
            let first = &step.operands[0].ty;
            let kernel = Kernel::copy(first.shape(), first.dtype());
            let order =
                if first.format().is_dense() { axes.clone() } else { first.format().axes().collect() };
            if result.format().is_dense() {
                (kernel, order, Target::Dense(axes[..].into()), first.fill())
            } else {
                axes.clone_from(&order);
                (kernel, order, Target::Assembled(axes[..].into()), result.fill())
            }
        }
    };
    let slots = || step.operands.iter().map(|operand| &schedule.slots[operand.slot]);
    let operands = step.operands.iter().zip(slots());
    let operands = operands
        .map(|(operand, slot)| Operand {
            ty: &operand.ty,
            pattern: slot.pattern,
            hollow: step.guards.contains(&Guard::LIBRARY),
            nonzero: false,
        })
        .collect_vec();
    let request = Request { kernel: &kernel, operands: &operands, fill: Some(fill), workspaces: false };
    let nest = request.schedule(&order, target).expect("the order suits the target");
    let named = |slot: &Slot| Named { name: slot.name.clone(), axes: (0..slot.ty.rank()).collect() };
    let names =
        Names::new(&kernel, named(&schedule.slots[step.result]), slots().map(named).collect(), &[], &order);
    let extent = nest.outer().map_or(1, |label| kernel.extents[label]);
    let blank = nest.blank.filter(|_| !matches!(nest.target, Target::Assembled(_)));
    let action = Action::Loops(lower(&kernel, &operands, &nest, result, &names));
    (
        Step {
            action,
            sweep: Sweep { extent, blank, ..step.sweep.clone() },
            guards: step.guards.iter().copied().filter(|&guard| guard != Guard::LIBRARY).collect(),
            ..step.clone()
        },
        axes,
    )
}

/// A routine as a kernel, with loops that follow its first operand.
fn product(routine: Routine, step: &Step) -> (Kernel, Vec<Label>, Target) {
    let indices = routine
        .result()
        .chars()
        .chain(routine.subscripts().iter().flat_map(|indices| indices.chars()))
        .unique()
        .collect_vec();
    let label = |index: char| indices.iter().position(|&other| other == index).expect("it is listed");
    let (rank, dtype) = (routine.result().len(), step.operands[0].ty.dtype());
    let mut kernel = Kernel { extents: vec![0; indices.len()], rank, ..Kernel::default() };
    for (subscripts, operand) in routine.subscripts().iter().zip(&step.operands) {
        subscripts
            .chars()
            .zip(operand.ty.shape())
            .for_each(|(index, &extent)| kernel.extents[label(index)] = extent);
        kernel.reads.push(subscripts.chars().map(|index| Subscript::Label(label(index))).collect());
    }
    let reads = (0..kernel.reads.len()).map(|read| kernel.push(Kind::Read(read), dtype)).collect_vec();
    let zero = Scalar::zero(dtype);
    let sum = Fold { reduction: Reduction::Sum, identity: zero, labels: (rank..indices.len()).collect() };
    let samples = table::samples(routine);
    let factors = reads[usize::from(samples)..].iter().copied();
    let terms = factors.reduce(|a, b| kernel.apply(Op::Mul, &[a, b])).expect("a product has factors");
    kernel.root = kernel.push(Kind::Reduce(sum, terms), dtype);
    let first = routine.subscripts()[0].as_bytes();
    let outer = step.operands[0].ty.format().axes().map(|axis| label(first[axis].into()));
    let target = match routine {
        _ if samples => {
            let mut weight = reads[0];
            if routine == Routine::SddmmMask {
                let zero = kernel.push(Kind::Const(zero), dtype);
                let mask = kernel.apply(Op::Ne, &[weight, zero]);
                weight = kernel.apply(Op::Cast(dtype), &[mask]);
            }
            kernel.root = kernel.apply(Op::Mul, &[weight, kernel.root]);
            Target::Pattern(0)
        }
        Routine::Spgemm => Target::Assembled((0..rank).collect()),
        _ => Target::Dense((0..rank).collect()),
    };
    let order = outer.chain(kernel.outer_labels().iter()).unique().collect();
    (kernel, order, target)
}
