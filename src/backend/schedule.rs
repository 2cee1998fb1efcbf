//! A plan as back ends see it: tensors, and the steps that make them.

use std::ops::Range;

use super::{Check, Guard, Routine, Work};
use crate::element::{DType, Reduction, Scalar};
use crate::ir::{Assembly, Stmt};
use crate::kernel::{Lowered, Scratch};
use crate::tensor::TensorType;

/// A position in [`Schedule::slots`].
pub type SlotId = usize;

/// A stored tensor. The first slots are the program's inputs.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub ty: TensorType,
    /// The slot whose index arrays it has: itself, unless it is only values on another's pattern.
    pub pattern: SlotId,
    /// Estimated, like `bytes`.
    pub entries: f64,
    pub bytes: f64,
    /// Whether it is made once, when the plan is prepared.
    pub constant: bool,
    /// Whether only the stage that writes it reads it, so that a few rows at a time will do.
    pub tiled: bool,
}

/// A slot with its axes relabelled. The levels, and so the arrays, are the slot's own.
#[derive(Clone, Debug)]
pub struct Use {
    pub slot: SlotId,
    pub ty: TensorType,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Copies the one operand into the result's format.
    Convert,
    /// Calls a library, with each operand's axes in the routine's order.
    Call(Routine),
    Loops(Lowered),
}

/// What a step's calls for different ranges do to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// Each writes its own range of the first level.
    Rows,
    /// Each writes cells of its own, anywhere.
    Apart,
    /// Each folds values into any cell.
    Folded(Reduction),
    /// Each builds its part of a sparse tensor.
    Assembled,
}

/// The outermost loop of a step, which the back end may divide into ranges.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    pub extent: usize,
    pub divisible: bool,
    pub writes: Writes,
    /// For each operand, whether a range reads only that range of its first level.
    pub reads_rows: Vec<bool>,
    /// What the result must hold beforehand, if the step does not write every cell once.
    pub blank: Option<Scalar>,
    /// Set for a long single-precision sum that is [folded](Writes::Folded) into the result: the number of
    /// iterations after which the back end must move the partial sums to double-precision totals.
    pub flush_interval: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub operands: Vec<Use>,
    pub result: SlotId,
    pub sweep: Sweep,
    /// What must hold after it has run, in the order of their hazards.
    pub guards: Vec<Guard>,
    /// What a library call does besides its product. Only a back end [sets](super::Backend::finish) it.
    pub scaling: Option<Scaling>,
    pub about: About,
}

impl Step {
    /// The first guard that makes this check.
    pub fn guard(&self, check: Check) -> Option<&Guard> {
        self.guards.iter().find(|guard| guard.check == check)
    }

    /// Whether its generated loops add up any sum.
    pub fn has_sums(&self) -> bool {
        let Action::Loops(lowered) = &self.action else { return false };
        let mut found = false;
        Stmt::walk(&lowered.function.body, &mut |statement| {
            found |= matches!(
                statement,
                Stmt::Accumulate(_, Reduction::Sum, _) | Stmt::Store { fold: Some(Reduction::Sum), .. }
            );
        });
        found
    }

    /// The sparse result that its generated loops build, if they do.
    pub fn assembly(&self) -> Option<&Assembly> {
        if let Action::Loops(lowered) = &self.action { lowered.function.assembly.as_ref() } else { None }
    }

    /// The arrays that each worker lends to its generated loops.
    pub fn scratch(&self) -> &[Scratch] {
        if let Action::Loops(lowered) = &self.action { &lowered.scratch } else { &[] }
    }

    /// The slots of which each range reads only its own rows.
    pub fn row_operands(&self) -> impl Iterator<Item = SlotId> {
        self.operands.iter().zip(&self.sweep.reads_rows).filter(|read| *read.1).map(|read| read.0.slot)
    }
}

/// A constant, perhaps times one of a step's operands that is a scalar.
#[derive(Clone, Copy, Debug)]
pub struct Factor {
    pub constant: Scalar,
    pub operand: Option<usize>,
}

/// Makes a call's result `alpha * product + beta * addend`. Its operands follow the routine's own.
#[derive(Clone, Copy, Debug)]
pub struct Scaling {
    pub alpha: Factor,
    /// Beta, and an operand that is laid out like the result.
    pub addend: Option<(Factor, usize)>,
}

/// A copy of an input to a device with memory of its own, or of an output back.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub slot: SlotId,
    pub to_device: bool,
    /// Estimated, like `nanoseconds`.
    pub bytes: f64,
    pub nanoseconds: f64,
}

/// What a step means and costs. Nothing here affects how it runs.
#[derive(Clone, Debug)]
pub struct About {
    /// The step in index notation.
    pub text: String,
    /// The loops' indices, outermost first.
    pub order: Vec<String>,
    /// The library kernel that the step amounts to, `convert` or `loops`.
    pub kernel: &'static str,
    /// The library or compiler that runs it.
    pub backend: &'static str,
    pub work: Work,
    /// For one run, on the plan's threads.
    pub nanoseconds: f64,
    /// Whether it adds up an expansion that can cancel.
    pub cancels: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub slots: Vec<Slot>,
    /// In an order that they can run in, with the constant ones first.
    pub steps: Vec<Step>,
    /// Runs of steps that share their sweep. Taking a stage's steps in turn on each of some ranges
    /// gives the same results as taking each over the whole extent.
    pub stages: Vec<Range<usize>>,
    /// Each has a slot of its own, which is neither an input nor constant.
    pub outputs: Vec<(String, Use)>,
    /// A call whose tensors stay on the device skips them.
    pub transfers: Vec<Transfer>,
}

impl Schedule {
    pub fn is_constant(&self, step: &Step) -> bool {
        self.slots[step.result].constant
    }

    /// Whether any tensor, or any variable of a generated loop, has this type.
    pub fn uses(&self, dtype: DType) -> bool {
        let has_variable = |step: &Step| matches!(&step.action, Action::Loops(lowered) if lowered.function.variables.iter().any(|variable| variable.1 == dtype));
        self.slots.iter().any(|slot| slot.ty.dtype() == dtype) || self.steps.iter().any(has_variable)
    }

    /// The estimated time of the steps that run once, or else of those that run on every call.
    pub fn nanoseconds(&self, constant: bool) -> f64 {
        self.steps
            .iter()
            .filter(|step| self.is_constant(step) == constant)
            .map(|step| step.about.nanoseconds)
            .sum()
    }

    /// For each slot, the last stage that needs it. Outputs and constants are needed after every stage.
    pub fn last_uses(&self) -> Vec<usize> {
        let mut last = vec![0; self.slots.len()];
        let mut note = |slot: SlotId, stage: usize| {
            for slot in [slot, self.slots[slot].pattern] {
                last[slot] = last[slot].max(stage);
            }
        };
        for (stage, steps) in self.stages.iter().enumerate() {
            for step in &self.steps[steps.clone()] {
                note(step.result, stage);
                for operand in &step.operands {
                    let outlives = self.slots[operand.slot].constant && !self.is_constant(step);
                    note(operand.slot, if outlives { usize::MAX } else { stage });
                }
            }
        }
        self.outputs.iter().for_each(|(_, output)| note(output.slot, usize::MAX));
        last
    }

    /// The most bytes that the plan's own tensors take at once, each counted as `size` says.
    pub fn peak_bytes(&self, size: impl Fn(&Slot) -> f64) -> f64 {
        let last = self.last_uses();
        let live_at = |(stage, steps): (usize, &Range<usize>)| {
            let made = self.steps[..steps.end].iter().map(|step| step.result);
            made.filter(|&slot| last[slot] >= stage && !self.slots[slot].tiled)
                .map(|slot| size(&self.slots[slot]))
                .sum()
        };
        self.stages.iter().enumerate().map(live_at).fold(0.0, f64::max)
    }
}
