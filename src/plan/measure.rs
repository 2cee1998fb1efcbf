//! Planning for tensors that are at hand, which starts by measuring them.

use std::borrow::Cow;

use super::blueprint::Task;
use super::inputs::{check, in_order};
use super::range::Range;
use super::signs::Signs;
use super::{Blueprint, Options, PlanError};
use crate::Result;
use crate::extract::Description;
use crate::lang::Program;
use crate::lang::checked::Input;
use crate::tensor::Tensor;
use crate::tensor::parallel::with_threads_for;

impl Blueprint {
    /// Plans a program for these very inputs, without compiling or running anything.
    pub fn for_tensors(
        program: &Program,
        inputs: &[(&str, &Tensor)],
        options: &Options,
    ) -> Result<Blueprint> {
        options.check(program)?;
        best(program, &in_order(program, inputs.iter().copied())?, options)
    }
}

impl Task {
    pub fn for_tensors(program: &Program, inputs: &[(&str, &Tensor)], options: &Options) -> Result<Task> {
        options.check(program)?;
        task(program, &in_order(program, inputs.iter().copied())?, options)
    }
}

/// A tensor as the program reads it, and in the format asked for.
pub fn adapted<'a>(tensor: &'a Tensor<'a>, input: &Input, options: &Options) -> Result<Cow<'a, Tensor<'a>>> {
    let adapt = || {
        let mut tensor = Cow::Borrowed(tensor);
        if tensor.rank() != input.shape.len() {
            tensor = Cow::Owned(tensor.squeezed()?);
        }
        if let Some(format) = options.format_of(&input.name) {
            let format = format.for_rank(tensor.rank())?;
            tensor = Cow::Owned(with_threads_for(tensor.stored(), options.thread_count(), || {
                tensor.convert(&format)
            })?);
        }
        Ok(tensor)
    };
    adapt().map_err(PlanError::about(&input.name))
}

/// Checks a program against its inputs, and measures them.
fn task(program: &Program, inputs: &[Option<&Tensor>], options: &Options) -> Result<Task> {
    let program = check(program, |input| inputs[input].map(|tensor| (tensor.ty(), tensor.is_weak())))?;
    let tensors = || inputs.iter().flatten();
    let describe = |(tensor, input): (&&Tensor, &Input)| {
        let tensor = adapted(tensor, input, options)?;
        let items = if tensor.format().is_dense() { 0 } else { tensor.stored() };
        with_threads_for(items, options.thread_count(), || {
            let mut described = Description::of(&tensor)?;
            if items > 0 && tensor.rank() == 2 && options.is_constant(&input.name) && options.call_count() > 1
            {
                options.device.backend().survey(&tensor, &mut described.statistics)?;
            }
            Ok(described)
        })
    };
    let described = tensors().zip(&program.inputs).map(describe).collect::<Result<_>>()?;
    let signs = if Signs::matter_to(&program) {
        Signs::of(&program, tensors().map(|tensor| Range::of(tensor)))
    } else {
        Signs::unknown(inputs.len())
    };
    Ok(Task { program, inputs: described, signs, options: options.clone() })
}

/// The best plan for these inputs.
pub fn best(program: &Program, inputs: &[Option<&Tensor>], options: &Options) -> Result<Blueprint> {
    task(program, inputs, options)?.best()
}
