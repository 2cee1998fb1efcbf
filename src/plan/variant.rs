//! A plan compiled for inputs of particular types and sizes.

use super::fallback::Guarded;
use super::inputs::Inputs;
use super::measure::adapted;
use super::range::Range;
use super::signs::Signs;
use super::{Blueprint, PlanError};
use crate::Result;
use crate::backend::cuda::DeviceTensor;
use crate::backend::{Action, Call, Writes};
use crate::tensor::parallel::with_threads_for;
use crate::tensor::{Statistics, Tensor, TensorType};

/// A plan is made again once an input's size has changed by this factor.
const DRIFT: f64 = 4.0;
/// Sizes up to about this many entries all count as the same.
const FEW: f64 = 256.0;

/// What a variant was made for, of one input.
struct Expected {
    ty: TensorType,
    weak: bool,
    stored: usize,
    /// For a constant, whose values need no second look.
    range: Option<Range>,
}

impl Expected {
    fn is_like(&self, ty: &TensorType, weak: bool, stored: usize) -> bool {
        let is_same_size = stored == self.stored || !has_drifted(self.stored as f64, stored as f64);
        *ty == self.ty && weak == self.weak && is_same_size
    }
}

pub struct Variant {
    pub blueprint: Blueprint,
    expected: Vec<Expected>,
    /// Whether some input needs reshaping or converting before each call.
    adapts: bool,
    checks_signs: bool,
    /// Whether it stores a sparse intermediate, which a new hub in an input could blow up.
    checks_degrees: bool,
    pub guarded: Guarded,
}

fn has_drifted(planned: f64, now: f64) -> bool {
    !(1.0 / DRIFT..=DRIFT).contains(&((now + FEW) / (planned + FEW)))
}

impl Variant {
    /// `inputs` has every input, and `constants` the plan's copies.
    pub fn new(
        blueprint: Blueprint,
        inputs: &[Option<&Tensor>],
        constants: &[Option<Tensor<'static>>],
    ) -> Result<Variant> {
        let (task, schedule) = (&blueprint.task, &blueprint.schedule);
        let checks_signs = task.signs.measured;
        let expect = |(tensor, constant): (&&Tensor, &Option<Tensor>)| Expected {
            ty: tensor.ty().clone(),
            weak: tensor.is_weak(),
            stored: tensor.stored(),
            range: constant.as_ref().filter(|_| checks_signs).map(Range::of),
        };
        let expected: Vec<Expected> = inputs.iter().flatten().zip(constants).map(expect).collect();
        let is_intermediate = |slot| schedule.outputs.iter().all(|(_, output)| output.slot != slot);
        let mut built = schedule
            .steps
            .iter()
            .filter(|step| step.sweep.writes == Writes::Assembled && !matches!(step.action, Action::Convert))
            .filter(|step| step.operands.iter().any(|operand| !operand.ty.format().is_dense()));
        Ok(Variant {
            adapts: expected
                .iter()
                .zip(&task.inputs)
                .zip(constants)
                .any(|((given, read), constant)| constant.is_none() && given.ty != read.ty),
            checks_degrees: built.any(|step| is_intermediate(step.result) && !schedule.is_constant(step)),
            guarded: Guarded::new(blueprint.clone(), constants)?,
            checks_signs,
            expected,
            blueprint,
        })
    }

    /// Whether it is right for these inputs, and likely to be fast. The constant ones are missing.
    pub fn suits(&self, inputs: &[Option<&Tensor>]) -> bool {
        let pairs = || inputs.iter().zip(&self.expected);
        let is_alike = |(input, expected): (&Option<&Tensor>, &Expected)| {
            input.is_none_or(|tensor| expected.is_like(tensor.ty(), tensor.is_weak(), tensor.stored()))
        };
        let ranges = || pairs().filter_map(|(input, expected)| input.map(Range::of).or(expected.range));
        pairs().all(is_alike)
            && !(self.checks_signs
                && Signs::of(&self.blueprint.task.program, ranges()) != self.blueprint.task.signs)
            && !(self.checks_degrees && self.is_skewed(inputs))
            && !(self.adapts && self.outgrows_positions(inputs))
    }

    /// Whether an input has come to need wider positions than a `narrow` format gave it.
    fn outgrows_positions(&self, inputs: &[Option<&Tensor>]) -> bool {
        inputs.iter().zip(&self.blueprint.task.inputs).enumerate().any(|(number, (input, planned))| {
            let most = planned.ty.format().position_width().map_or(usize::MAX, |width| width.largest());
            input.is_some_and(|input| input.stored() > most && self.exact(number, input).is_err())
        })
    }

    fn is_skewed(&self, inputs: &[Option<&Tensor>]) -> bool {
        let squares = |statistics: &Statistics| {
            statistics.axes.iter().map(|axis| axis.squares).fold(0.0, f64::max).sqrt()
        };
        let mut pairs = inputs
            .iter()
            .zip(&self.blueprint.task.inputs)
            .filter_map(|(input, planned)| Some(((*input)?, planned)));
        pairs.any(|(input, planned)| {
            let is_comparable = input.rank() > 1 && !input.format().is_dense() && *input.ty() == planned.ty;
            let threads = self.blueprint.task.options.thread_count();
            is_comparable
                && with_threads_for(input.stored(), threads, || input.statistics())
                    .is_ok_and(|now| has_drifted(squares(&planned.statistics), squares(&now)))
        })
    }

    /// # Safety
    /// The call's inputs must [suit](Variant::suits), and its destinations be as [`Call`] says.
    pub unsafe fn run(&self, call: Call, constants: &[Option<Tensor<'static>>]) -> Result<()> {
        let (mut converted, mut borrowed) = (Vec::new(), Inputs::new());
        if self.adapts {
            for (number, tensor) in call.inputs.iter().enumerate() {
                converted.push(tensor.map(|tensor| self.exact(number, tensor)).transpose()?);
            }
            borrowed.extend(converted.iter().map(Option::as_ref));
        }
        let inputs = if self.adapts { &borrowed } else { call.inputs };
        let Call { destinations, watch, outputs, .. } = call;
        // SAFETY: the inputs have the planned types, and the caller vouches for the destinations.
        unsafe { self.guarded.run(Call { inputs, destinations, watch, outputs }, constants) }
    }

    /// An input in the type that the steps read. Another pattern can call for other widths than the planned ones.
    pub fn exact<'a>(&self, number: usize, tensor: &'a Tensor<'a>) -> Result<Tensor<'a>> {
        let task = &*self.blueprint.task;
        let input = &task.program.inputs[number];
        adapted(tensor, input, &task.options)?
            .converted_to(&task.inputs[number].ty)
            .map_err(PlanError::about(&input.name))
    }

    /// Whether it is right for these inputs as they are, whatever their values.
    pub fn takes(&self, inputs: &[Option<&DeviceTensor>]) -> bool {
        let is_alike = |(input, expected): (&Option<&DeviceTensor>, &Expected)| {
            input.is_none_or(|tensor| expected.is_like(tensor.ty(), tensor.is_weak(), tensor.stored()))
        };
        !self.adapts && !self.checks_signs && inputs.iter().zip(&self.expected).all(is_alike)
    }
}
