//! Runs a schedule on the GPU.

mod guards;
mod library;
mod loops;
mod pack;
mod support;

use std::sync::Arc;
use std::time::Instant;

use guards::Guards;
use itertools::Itertools;
use library::Library;
use loops::Loops;
pub use pack::packs_on_device;

use super::api::sparse::{self, Version};
use super::api::{self, Gpu, Kernel, Memory, Module};
use super::code::{PRELUDE, Source, listing};
use super::table;
use super::tensor::DeviceTensor;
use crate::Result;
use crate::backend::{
    Action, Call, Check, Executable, Hazard, Measurement, Outcome, Schedule, Settings, SlotId, Step, Watch,
};
use crate::interrupt::{self, Caller};
use crate::tensor::Tensor;

/// What each slot holds during a call.
type Held = [Option<DeviceTensor>];

fn held(slots: &Held, slot: SlotId) -> &DeviceTensor {
    slots[slot].as_ref().expect("a slot is made before it is read")
}

/// What runs a stage.
enum Job {
    Loops(Loops),
    Library(Library),
}

impl Job {
    /// `version` tells that of cuSPARSE, and is asked only by a stage that calls it.
    fn new(
        schedule: &Schedule,
        steps: &[Step],
        version: impl Fn() -> api::Result<Version>,
    ) -> api::Result<Job> {
        Ok(match steps[0].action {
            Action::Call(routine) => match table::find_for(routine, &steps[0]) {
                table::Library::Cusparse(row) if version()? < row.since => {
                    Job::Loops(Loops::new(schedule, steps))
                }
                _ => Job::Library(Library::new(routine, &steps[0])),
            },
            _ => Job::Loops(Loops::new(schedule, steps)),
        })
    }
}

fn jobs(schedule: &Schedule, version: impl Fn() -> api::Result<Version>) -> api::Result<Vec<Job>> {
    schedule.stages.iter().map(|steps| Job::new(schedule, &schedule.steps[steps.clone()], &version)).collect()
}

fn kernels(jobs: &[Job]) -> String {
    listing(jobs.iter().flat_map(|job| match job {
        Job::Loops(loops) => loops.sources().collect_vec(),
        Job::Library(library) => library.weighing.iter().collect(),
    }))
}

/// A schedule's generated kernels, given the latest cuSPARSE.
pub fn source(schedule: &Schedule) -> String {
    kernels(&jobs(schedule, || Ok([i32::MAX; 3])).expect("no library was asked"))
}

pub struct Prepared {
    gpu: &'static Gpu,
    schedule: Arc<Schedule>,
    settings: Settings,
    /// For each stage.
    jobs: Vec<Job>,
    module: Option<Module>,
    scratch: Memory,
    /// For each stage, the slots that nothing later needs.
    releases: Vec<Vec<SlotId>>,
    /// The constant slots that calls need.
    constants: Vec<Option<DeviceTensor>>,
    /// How preparing them ended.
    outcome: Outcome,
}

impl Prepared {
    pub fn new(
        schedule: Arc<Schedule>,
        inputs: &[Option<&Tensor<'static>>],
        settings: Settings,
    ) -> Result<Prepared> {
        let gpu = api::gpu()?;
        let jobs = jobs(&schedule, sparse::version)?;
        let kernels = Some(kernels(&jobs)).filter(|kernels| !kernels.is_empty());
        let module = kernels.map(|kernels| Module::new(gpu, &[PRELUDE, &kernels].concat())).transpose()?;
        let scratch =
            jobs.iter().map(|job| if let Job::Loops(loops) = job { loops.scratch() } else { 0 }).max();
        let last_uses = schedule.last_uses();
        let released_by = |stage| last_uses.iter().positions(|&last| last == stage).collect();
        let mut prepared = Prepared {
            scratch: gpu.zeroed(scratch.unwrap_or(0), 16)?,
            releases: (0..schedule.stages.len()).map(released_by).collect(),
            constants: vec![None; schedule.slots.len()],
            outcome: Outcome::Done,
            gpu,
            schedule,
            settings,
            jobs,
            module,
        };
        let mut slots = prepared.upload(inputs)?;
        prepared.outcome = prepared.run_stages(true, &mut slots, &mut Watch::default())?;
        prepared.constants = slots;
        Ok(prepared)
    }

    fn kernel(&self, source: &Source) -> api::Result<Kernel<'_>> {
        self.module.as_ref().expect("a job's kernels were compiled").kernel(&source.name)
    }

    /// The constants, and a copy of each input that some step reads.
    fn upload(&self, inputs: &[Option<&Tensor>]) -> Result<Vec<Option<DeviceTensor>>> {
        let mut slots = self.constants.clone();
        for transfer in self.schedule.transfers.iter().filter(|transfer| transfer.to_device) {
            if let Some(input) = inputs[transfer.slot] {
                slots[transfer.slot] = Some(DeviceTensor::upload(input)?);
            }
        }
        Ok(slots)
    }

    /// Room for a result that is dense or on another slot's pattern.
    fn allocate(&self, slot: SlotId, slots: &Held) -> Result<DeviceTensor> {
        let (ty, pattern) = (&self.schedule.slots[slot].ty, self.schedule.slots[slot].pattern);
        let (arrays, cells) = match ty.format().is_dense() {
            true => (Vec::new(), ty.volume().unwrap_or(usize::MAX)),
            false => (held(slots, pattern).arrays.clone(), held(slots, pattern).stored()),
        };
        Ok(DeviceTensor::new(ty, arrays, self.gpu.allocate(cells, ty.dtype().size())?))
    }

    /// Runs the constant stages or the others, and waits for them.
    fn run_stages(&self, constant: bool, slots: &mut Held, watch: &mut Watch) -> Result<Outcome> {
        let _turn = self.gpu.take_turn();
        // Packing on the host would ask the caller whether to stop, and the caller may start another plan.
        Caller::current().serve(|| self.run_in_turn(constant, slots, watch))
    }

    fn run_in_turn(&self, constant: bool, slots: &mut Held, watch: &mut Watch) -> Result<Outcome> {
        let (schedule, mut guards) = (&*self.schedule, Guards::default());
        for ((range, job), released) in schedule.stages.iter().zip(&self.jobs).zip(&self.releases) {
            let (steps, started) = (&schedule.steps[range.clone()], Instant::now());
            if schedule.is_constant(&steps[0]) != constant {
                continue;
            }
            match job {
                Job::Loops(loops) => loops.run(self, slots, guards.range_flag(self, steps)?)?,
                Job::Library(library) => {
                    if let failure @ Outcome::Failed(_) = library.run(self, &steps[0], slots, released)? {
                        return Ok(failure);
                    }
                }
            }
            steps.iter().try_for_each(|step| guards.launch(self, step, slots))?;
            // A count above 0 limits the work of the next steps, so it cannot wait for them.
            let limits_work = steps
                .iter()
                .flat_map(|step| &step.guards)
                .any(|guard| matches!(guard.check, Check::MaxTrue(1..)));
            if limits_work && let failure @ Outcome::Failed(_) = guards.read_outcome()? {
                return Ok(failure);
            }
            if let Some(measurements) = &mut watch.measurements {
                self.gpu.wait()?;
                // Fused steps have one time between them.
                let time = started.elapsed() / steps.len() as u32;
                for (measurement, step) in measurements[range.clone()].iter_mut().zip(steps) {
                    *measurement = Measurement { time, stored: held(slots, step.result).stored() };
                }
            }
            released.iter().for_each(|&slot| slots[slot] = None);
        }
        self.gpu.wait()?;
        guards.read_outcome()
    }

    /// The outputs, or the hazard that a guard detected.
    fn call(
        &self,
        mut slots: Vec<Option<DeviceTensor>>,
        watch: &mut Watch,
    ) -> Result<Result<Vec<DeviceTensor>, Hazard>> {
        if let Some(measurements) = &mut watch.measurements {
            *measurements = vec![Measurement::default(); self.schedule.steps.len()];
        }
        let outcome = if self.outcome == Outcome::Done {
            self.run_stages(false, &mut slots, watch)?
        } else {
            self.outcome
        };
        if let Outcome::Failed(hazard) = outcome {
            return Ok(Err(hazard));
        }
        // Nothing can stop a kernel.
        interrupt::check()?;
        Ok(Ok(self
            .schedule
            .outputs
            .iter()
            .map(|(_, output)| held(&slots, output.slot).seen_as(&output.ty))
            .collect()))
    }
}

impl Executable for Prepared {
    unsafe fn run(&self, call: Call) -> Result<Outcome> {
        let outputs = match self.call(self.upload(call.inputs)?, call.watch)? {
            Ok(outputs) => outputs,
            Err(hazard) => return Ok(Outcome::Failed(hazard)),
        };
        call.outputs.clear();
        for (output, destination) in outputs.iter().zip(call.destinations) {
            call.outputs.push(match *destination {
                Some(start) => {
                    // SAFETY: a destination has the output's exact type, and so as many bytes.
                    unsafe { output.values.download(0, start, output.values.bytes()) }.map(|()| None)?
                }
                None => Some(Box::new(output.download()?)),
            });
        }
        Ok(Outcome::Done)
    }

    unsafe fn run_on_device(
        &self,
        inputs: &[Option<&DeviceTensor>],
    ) -> Result<Result<Vec<DeviceTensor>, Hazard>> {
        let mut slots = self.constants.clone();
        for (slot, input) in slots.iter_mut().zip(inputs) {
            *slot = input.cloned().or(slot.take());
        }
        self.call(slots, &mut Watch::default())
    }
}
