//! Runs a schedule on the processor.

mod cells;
mod division;
mod guards;
mod held;
mod join;
mod polling;
mod stage;
mod table;
mod totals;
mod worker;

use std::sync::{Arc, Mutex};

use held::{Held, Spares};

use smallvec::SmallVec;
use stage::{Kept, Stage};
use table::Table;

use super::jit;
use crate::backend::{Action, Call, Executable, Measurement, Outcome, Schedule, Settings, Watch};
use crate::cache_lock::CacheLock;
use crate::tensor::{Buffer, Tensor};
use crate::{Result, interrupt};

/// A short stage does not check for an interruption, but a program may have thousands.
const STAGES_PER_CHECK: usize = 16;

/// Memory that outlives a call, so that the next need allocate none.
#[derive(Default)]
struct Frame {
    spares: Spares,
    /// For each stage that has run to its end.
    kept: Vec<Option<Box<Kept>>>,
    table: Table,
    /// The copies that the running stage gathers from.
    packed: Vec<Buffer<'static>>,
}

pub struct Prepared {
    schedule: Arc<Schedule>,
    settings: Settings,
    code: Option<jit::Code>,
    stages: Vec<Stage>,
    /// For each stage, the slots that nothing later needs.
    releases: Vec<Vec<usize>>,
    /// The constant slots that calls need.
    constants: Vec<Option<Tensor<'static>>>,
    /// How preparing them ended.
    outcome: Outcome,
    /// The usual call's frame, and one for each call that has run at the same time as another.
    frame: Mutex<Frame>,
    frames: CacheLock<Vec<Frame>>,
}

impl Prepared {
    pub fn new(
        schedule: Arc<Schedule>,
        inputs: &[Option<&Tensor<'static>>],
        settings: Settings,
    ) -> Result<Prepared> {
        let mut functions: Vec<jit::Source> = Vec::new();
        let stages = schedule
            .stages
            .iter()
            .map(|steps| Stage::new(&schedule, steps.clone(), settings, &mut functions))
            .collect();
        debug_assert!(functions.iter().all(|jit::Source { function, .. }| {
            function.verify().map_err(|fault| panic!("{fault}\n{function}")).is_ok()
        }));
        let code = (!functions.is_empty()).then(|| jit::compile(&functions, settings.checked)).transpose()?;
        let last_uses = schedule.last_uses();
        let released_by = |stage| (0..last_uses.len()).filter(|&slot| last_uses[slot] == stage).collect();
        let releases = (0..schedule.stages.len()).map(released_by).collect();
        let mut prepared = Prepared {
            schedule,
            settings,
            code,
            stages,
            releases,
            constants: Vec::new(),
            outcome: Outcome::Done,
            frame: Mutex::default(),
            frames: CacheLock::default(),
        };

        let schedule = &prepared.schedule;
        let mut held: Vec<Held> = (0..schedule.slots.len())
            .map(|slot| inputs.get(slot).copied().flatten().map_or(Held::Nothing, Held::Lent))
            .collect();
        let outcome = prepared.run_stages(true, &mut held, &mut Frame::default(), &mut Watch::default())?;
        let is_kept = |slot: usize| {
            let mut calls = schedule.steps.iter().filter(|step| !schedule.is_constant(step));
            let reads = |used: usize| used == slot || schedule.slots[used].pattern == slot;
            outcome == Outcome::Done
                && schedule.slots[slot].constant
                && calls.any(|step| step.operands.iter().any(|operand| reads(operand.slot)))
        };
        let kept = (0..held.len())
            .map(|slot| is_kept(slot).then(|| held::tensor(schedule, &held, slot).into_owned()).transpose());
        (prepared.constants, prepared.outcome) = (kept.collect::<Result<_>>()?, outcome);
        Ok(prepared)
    }

    fn entry(&self, function: usize) -> jit::Entry {
        self.code.as_ref().expect("a stage's functions were compiled").entry(function)
    }

    fn run_stages<'r>(
        &self,
        constant: bool,
        held: &mut [Held<'r>],
        frame: &mut Frame,
        watch: &mut Watch,
    ) -> Result<Outcome> {
        frame.kept.resize_with(self.stages.len(), || None);
        for (number, stage) in self.stages.iter().enumerate().filter(|(_, stage)| stage.constant == constant)
        {
            if (number + 1).is_multiple_of(STAGES_PER_CHECK) {
                interrupt::check()?;
            }
            let step = &self.schedule.steps[stage.steps.start];
            if let Action::Convert = step.action {
                let started = std::time::Instant::now();
                let made = held::convert(&self.schedule, held, step, self.settings.threads)?;
                watch.record(
                    stage.steps.start,
                    Measurement { time: started.elapsed(), stored: made.stored() },
                );
                held[step.result] = made;
            } else if let failure @ Outcome::Failed(_) = stage.run(self, number, held, frame, watch)? {
                return Ok(failure);
            }
            // A constant that calls need as a pattern outlives its last reader here.
            for &slot in self.releases[number].iter().filter(|_| !constant) {
                if let Held::Values(buffer) = std::mem::take(&mut held[slot]) {
                    frame.spares.give(buffer);
                }
            }
        }
        Ok(Outcome::Done)
    }

    /// Makes a call, and leaves the frame fit for the next.
    fn call_in<'r>(&'r self, call: Call<'r, '_>, frame: &mut Frame) -> Result<Outcome> {
        let outcome = self.call(call, frame);
        let is_small = || self.stages.iter().map(|stage| stage.kept_bytes).sum::<f64>() < SMALL_FRAME;
        // An error may have left workspaces dirty.
        if !(outcome.is_ok() && (self.settings.repeats || is_small())) {
            *frame = Frame::default();
        }
        outcome
    }

    fn call<'r>(&'r self, call: Call<'r, '_>, frame: &mut Frame) -> Result<Outcome> {
        let schedule = &*self.schedule;
        let given = |slot: usize| self.constants[slot].as_ref().or(call.inputs.get(slot).copied().flatten());
        let mut held = SmallVec::<Held, 6>::new();
        (0..schedule.slots.len()).for_each(|slot| held.push(given(slot).map_or(Held::Nothing, Held::Lent)));
        for ((_, output), destination) in schedule.outputs.iter().zip(call.destinations) {
            held[output.slot] = destination.map_or(Held::Nothing, Held::Destination);
        }
        if let Some(measurements) = &mut call.watch.measurements {
            *measurements = vec![Measurement::default(); schedule.steps.len()];
        }
        if let failure @ Outcome::Failed(_) = self.run_stages(false, &mut held, frame, call.watch)? {
            return Ok(failure);
        }
        call.outputs.clear();
        for (_, output) in &schedule.outputs {
            let is_written = matches!(held[output.slot], Held::Destination(_));
            let tensor = (!is_written).then(|| {
                held::relabelled(held::tensor(schedule, &held, output.slot), &output.ty)?.into_owned()
            });
            call.outputs.push(tensor.transpose()?.map(Box::new));
        }
        Ok(Outcome::Done)
    }
}

impl Watch<'_> {
    fn record(&mut self, step: usize, measurement: Measurement) {
        if let Some(measurements) = &mut self.measurements {
            measurements[step] = measurement;
        }
    }
}

/// A plan that runs once keeps its memory only if its tensors take fewer bytes than this.
const SMALL_FRAME: f64 = 16e6;

impl Executable for Prepared {
    unsafe fn run(&self, call: Call) -> Result<Outcome> {
        if self.outcome != Outcome::Done {
            return Ok(self.outcome);
        }
        // Nobody waits for this lock, so neither a fork nor a call from within a call can hang on it.
        if let Ok(mut frame) = self.frame.try_lock() {
            return self.call_in(call, &mut frame);
        }
        let mut frame = self.frames.lock().pop().unwrap_or_default();
        let outcome = self.call_in(call, &mut frame);
        self.frames.lock().push(frame);
        outcome
    }
}
