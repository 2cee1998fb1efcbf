//! A compiled plan, and the plans that take over when one of its [guards](crate::backend::Guard) fails.

use itertools::Itertools;
use once_cell::race::OnceBox;

use super::Blueprint;
use super::blueprint::Task;
use super::measure::adapted;
use super::widen::{has_product_reduction, widen_arithmetic};
use crate::Result;
use crate::backend::cuda::DeviceTensor;
use crate::backend::{Call, Device, Executable, Hazard, Outcome, Settings, Watch};
use crate::element::DType;
use crate::tensor::Tensor;

/// The plan's copy of each constant input.
type Constants = [Option<Tensor<'static>>];

/// An executable, with a fallback for each hazard that is compiled when it is first needed.
///
/// A fallback has no guard for its own hazard or for those of the plans before it, so every call ends.
pub struct Guarded {
    blueprint: Blueprint,
    executable: Box<dyn Executable>,
    fallbacks: [OnceBox<Guarded>; Hazard::ALL.len()],
}

impl Guarded {
    /// Compiles `blueprint` and runs its constant steps.
    pub fn new(blueprint: Blueprint, constants: &Constants) -> Result<Guarded> {
        let Task { program, options, .. } = &*blueprint.task;
        let mut owned = Vec::new();
        for (constant, input) in constants.iter().zip(&program.inputs) {
            owned.push(
                constant
                    .as_ref()
                    .map(|constant| adapted(constant, input, options)?.into_owned().into_owned())
                    .transpose()?,
            );
        }
        let settings = Settings {
            threads: options.thread_count(),
            checked: options.checked,
            repeats: options.calls != Some(1),
        };
        let inputs = owned.iter().map(Option::as_ref).collect_vec();
        let executable = options.device.backend().prepare(blueprint.schedule.clone(), &inputs, settings)?;
        Ok(Guarded { blueprint, executable, fallbacks: Default::default() })
    }

    fn fallback(&self, hazard: Hazard, constants: &Constants) -> Result<&Guarded> {
        let compile = || Guarded::new(plan_fallback(&self.blueprint.task, hazard)?, constants).map(Box::new);
        self.fallbacks[hazard as usize].get_or_try_init(compile)
    }

    /// The hazards for which a fallback has been compiled, with its blueprint, at any depth.
    pub fn compiled_fallbacks(&self) -> Vec<(Hazard, &Blueprint)> {
        let compiled = Hazard::ALL
            .into_iter()
            .zip(&self.fallbacks)
            .filter_map(|(hazard, fallback)| Some((hazard, fallback.get()?)));
        compiled
            .flat_map(|(hazard, fallback)| {
                [(hazard, &fallback.blueprint)].into_iter().chain(fallback.compiled_fallbacks())
            })
            .collect()
    }

    /// # Safety
    /// As for [`Executable::run`].
    pub unsafe fn run(&self, call: Call, constants: &Constants) -> Result<()> {
        let Call { inputs, destinations, watch, outputs } = call;
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.executable.run(Call { inputs, destinations, watch, outputs }) }?;
        if let Outcome::Failed(hazard) = outcome {
            // Measurements describe the steps of the first plan.
            let watch = &mut Watch { measurements: None, ..*watch };
            // SAFETY: a fallback has the same input types, and a dense output's type does not depend on the plan.
            unsafe {
                self.fallback(hazard, constants)?
                    .run(Call { inputs, destinations, watch, outputs }, constants)
            }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Executable::run_on_device`].
    pub unsafe fn run_on_device(
        &self,
        inputs: &[Option<&DeviceTensor>],
        constants: &Constants,
    ) -> Result<Vec<DeviceTensor>> {
        // SAFETY: the caller's promise.
        let fallback = match unsafe { self.executable.run_on_device(inputs) }? {
            Ok(outputs) => return Ok(outputs),
            Err(hazard) => self.fallback(hazard, constants)?,
        };
        if fallback.blueprint.task.options.device == self.blueprint.task.options.device {
            // SAFETY: a fallback has the same input types.
            return unsafe { fallback.run_on_device(inputs, constants) };
        }
        let copies: Vec<_> =
            inputs.iter().map(|input| input.map(DeviceTensor::download).transpose()).try_collect()?;
        let (inputs, mut outputs) = (&copies.iter().map(Option::as_ref).collect_vec(), Default::default());
        // SAFETY: a copy has the type of its original, and there are no destinations.
        unsafe {
            fallback.run(
                Call { inputs, destinations: &[], watch: &mut Watch::default(), outputs: &mut outputs },
                constants,
            )
        }?;
        outputs.iter().flatten().map(|output| DeviceTensor::upload(output)).collect()
    }
}

/// The cheapest plan for `task` that avoids `hazard`.
fn plan_fallback(task: &Task, hazard: Hazard) -> Result<Blueprint> {
    let options = task.options.clone().avoid(hazard);
    let candidates = match hazard {
        Hazard::Library => vec![Task { options: options.disable("kernels"), ..task.clone() }],
        // The written grouping has the quicker arithmetic, but can take asymptotically more of it.
        Hazard::Range => {
            let widened = widen_arithmetic(&task.program).map(|program| Task {
                program,
                options: options.clone(),
                ..task.clone()
            });
            let is_grouping_enough =
                !task.program.statements.iter().any(|statement| has_product_reduction(&statement.value));
            let written = (is_grouping_enough || widened.is_none())
                .then(|| Task { options: options.strict(true), ..task.clone() });
            written.into_iter().chain(widened).collect()
        }
        // A single element of a product of several sums can cost as much as all of them.
        Hazard::Cancellation => [options.clone(), options.avoid(Hazard::Precision)]
            .map(|options| Task { options, ..task.clone() })
            .into(),
        _ => vec![Task { options, ..task.clone() }],
    };
    let blueprints: Vec<Blueprint> = candidates.into_iter().map(plan_on_capable_device).try_collect()?;
    let seconds = |blueprint: &Blueprint| {
        blueprint.seconds() + blueprint.setup_seconds() / task.options.call_count() as f64
    };
    let best = blueprints
        .into_iter()
        .min_by(|a, b| seconds(a).total_cmp(&seconds(b)))
        .expect("each hazard has a candidate");
    best.task.check_memory(&best.schedule)?;
    Ok(best)
}

/// The best plan for `task`, on the host if it needs quadruple precision.
fn plan_on_capable_device(task: Task) -> Result<Blueprint> {
    let blueprint = task.plan(0)?.remove(0);
    let mut task = Task::clone(&blueprint.task);
    if task.options.device == Device::Cpu || !blueprint.schedule.uses(DType::F128) {
        return Ok(blueprint);
    }
    task.options.device = Device::Cpu;
    Ok(task.plan(0)?.remove(0))
}
