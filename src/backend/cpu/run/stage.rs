//! A stage: steps that run in turn on each tile of rows, with the tiles shared among threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;
use smallvec::SmallVec;

use super::division::Division;
use super::guards::Detected;
use super::held::{self, Held};
use super::polling::choose_polling;
use super::table::{self, Argument};
use super::worker::{Shared, Sweeping, Worker};
use super::{Frame, Prepared, cells, join};
use crate::Result;
use crate::backend::cpu::jit::Source;
use crate::backend::cpu::library;
use crate::backend::cpu::sink::{Size, Whole};
use crate::backend::threads::Claims;
use crate::backend::{Action, Check, Measurement, Outcome, Schedule, Settings, SlotId, Step, Watch, Writes};
use crate::element::DType;
use crate::tensor::{Buffer, Tensor};

/// A sparse result is first given this much more room than its estimate, up to so many entries.
const SPARE_ROOM: f64 = 1.05;
const MOST_EXPECTED: f64 = 2e8;

pub enum Runner {
    Library(library::Kernel),
    /// A position among the compiled functions.
    Generated(usize),
}

pub struct Member {
    pub runner: Runner,
    /// The function that folds a part's private result into the whole.
    pub folding: Option<usize>,
    /// Where its arrays are among the stage's.
    pub places: Range<usize>,
    /// Everywhere that its result's values are among them.
    pub result_places: Vec<usize>,
    /// The cells of its result if that is dense, and of each row if a range writes only its own.
    pub volume: usize,
    pub row_cells: Option<usize>,
}

impl Member {
    pub fn scratch_places(&self, step: &Step) -> Range<usize> {
        self.places.end - step.scratch().len()..self.places.end
    }
}

pub struct Stage {
    pub steps: Range<usize>,
    pub constant: bool,
    /// One for each step, unless the stage is a conversion.
    pub members: Vec<Member>,
    arguments: Vec<Argument>,
    pub division: Division,
    /// About how much memory a frame keeps for it.
    pub kept_bytes: f64,
}

/// What a frame keeps for a stage from one call to the next.
pub struct Kept {
    workers: Vec<Mutex<Worker>>,
    claims: Claims,
    /// For each step: each later part's copy of a result that is folded into, and the size of an assembled one.
    privates: Vec<Vec<Buffer<'static>>>,
    sizes: Vec<Size>,
}

impl Stage {
    /// Adds the functions that the stage needs compiled.
    pub fn new(
        schedule: &Schedule,
        range: Range<usize>,
        settings: Settings,
        functions: &mut Vec<Source>,
    ) -> Stage {
        let steps = &schedule.steps[range.clone()];
        let mut add =
            |function, polling| (functions.push(Source { function, polling }), functions.len() - 1).1;
        let used = steps
            .iter()
            .flat_map(|step| step.operands.iter().map(|operand| operand.slot).chain([step.result]));
        let stored = used.unique().map(|slot| &schedule.slots[slot]).filter(|slot| !slot.tiled);
        let bytes = stored.map(|slot| slot.entries * slot.ty.dtype().size() as f64).sum();
        let runner = |step: &Step| match &step.action {
            Action::Convert => None,
            Action::Loops(lowered) => {
                Some(Runner::Generated(add(lowered.function.clone(), choose_polling(step, lowered))))
            }
            Action::Call(routine) => {
                let types: Vec<_> = step.operands.iter().map(|operand| &operand.ty).collect();
                let kernel = library::find(*routine, &types).expect("the planner was offered this kernel");
                Some(Runner::Library(
                    kernel.tuned(schedule.slots[step.operands[0].slot].entries as usize, bytes),
                ))
            }
        };
        let runners: Vec<Runner> = steps.iter().filter_map(runner).collect();
        let granule = runners.iter().fold(1, |all: usize, runner| match runner {
            Runner::Library(kernel) => (all..)
                .step_by(all)
                .find(|both| both.is_multiple_of(kernel.granule()))
                .expect("their product is one"),
            Runner::Generated(_) => all,
        });
        let division = Division::new(schedule, steps, granule, settings);
        let (arguments, mut listed): (Vec<Argument>, usize) =
            (steps.iter().flat_map(table::arguments).collect(), 0);
        let member = |(runner, step): (Runner, &Step)| {
            let (ty, places) =
                (&schedule.slots[step.result].ty, listed..listed + table::arguments(step).len());
            let cells = |skipped| {
                ty.level_extents()
                    .iter()
                    .skip(skipped)
                    .fold(1usize, |cells, &extent| cells.saturating_mul(extent))
            };
            listed = places.end;
            Member {
                runner,
                folding: match step.sweep.writes {
                    Writes::Folded(reduction) if division.parts > 1 => {
                        Some(add(cells::folding(ty.dtype(), reduction), None))
                    }
                    _ => None,
                },
                places,
                result_places: arguments
                    .iter()
                    .positions(|&argument| argument == Argument::Values(step.result))
                    .collect(),
                volume: cells(0),
                row_cells: (step.sweep.writes == Writes::Rows && ty.format().has_rows()).then(|| cells(1)),
            }
        };
        let members = runners.into_iter().zip(steps).map(member).collect();
        let stored = steps.iter().map(|step| &schedule.slots[step.result]).filter(|slot| !slot.tiled);
        Stage {
            constant: schedule.is_constant(&steps[0]),
            kept_bytes: stored.map(|slot| slot.bytes).sum::<f64>()
                + division.private_bytes * division.parts as f64,
            steps: range,
            members,
            arguments,
            division,
        }
    }

    fn keep(&self, schedule: &Schedule) -> Result<Kept> {
        let (steps, Division { parts, team, .. }) = (&schedule.steps[self.steps.clone()], &self.division);
        let privates = |(step, member): (&Step, &Member)| {
            // SAFETY: each part starts by filling its copy with the blank.
            let copy = |_| unsafe { Buffer::uninit(schedule.slots[step.result].ty.dtype(), member.volume) };
            (1..member.folding.map_or(1, |_| *parts)).map(copy).collect()
        };
        let size = |step: &Step| Size {
            entries: schedule.slots[step.result].entries.min(MOST_EXPECTED) as usize,
            fibres: 0,
        };
        Ok(Kept {
            workers: std::iter::repeat_with(Mutex::default).take(team.members).collect(),
            claims: self.division.claims(),
            privates: steps.iter().zip(&self.members).map(privates).collect::<Result<_, _>>()?,
            sizes: steps.iter().map(size).collect(),
        })
    }

    /// Gives each result its memory, and lists every step's arrays.
    fn bind(&self, schedule: &Schedule, held: &mut [Held], frame: &mut Frame) -> Result<()> {
        for (step, member) in schedule.steps[self.steps.clone()].iter().zip(&self.members) {
            let (slot, writes) = (&schedule.slots[step.result], step.sweep.writes);
            if writes == Writes::Assembled || slot.tiled {
                continue;
            }
            let len = held::cells(schedule, held, step.result);
            if let Held::Nothing = held[step.result] {
                // SAFETY: the step, or its blank, writes every cell before a later one reads it.
                held[step.result] = Held::Values(unsafe { frame.spares.take(slot.ty.dtype(), len) }?);
            }
            if let Some(blank) = step
                .sweep
                .blank
                .filter(|_| member.row_cells.is_none() && !matches!(writes, Writes::Folded(_)))
            {
                // SAFETY: the slot has this many cells of the blank's type.
                unsafe { cells::fill(held[step.result].values(), 0..len, blank) };
            }
        }
        frame.table.bind(schedule, held, &self.arguments);
        Ok(())
    }

    /// Gives a kernel an aligned copy of the operand that it gathers from, where that pays for each thread to fetch.
    fn pack(
        &self,
        member: &Member,
        entries: impl FnOnce() -> usize,
        frame: &mut Frame,
    ) -> Result<Option<Box<library::Kernel>>> {
        let Runner::Library(kernel) = &member.runner else { return Ok(None) };
        let Some(packing) = kernel.packing(|| entries() / self.division.team.members) else {
            return Ok(None);
        };
        let place = member.places.start + packing.slot();
        if !packing.needed(frame.table.base(place)) {
            return Ok(None);
        }
        // SAFETY: the copy below writes each row that the kernel reads.
        let scratch = unsafe { frame.spares.take(DType::I8, packing.bytes()) }?;
        let (table, team) = (&frame.table, self.division.team);
        team.share(team.members, |part| {
            let rows = packing.rows() * part / team.members..packing.rows() * (part + 1) / team.members;
            // SAFETY: the table has the whole operand, the scratch has the size asked for, and no two parts share a row.
            unsafe { packing.copy(table.base(place), scratch.as_ptr().cast_mut(), rows) }
        });
        frame.table.set(place, &scratch, 0);
        frame.packed.push(scratch);
        Ok(Some(Box::new(packing.kernel)))
    }

    pub fn run(
        &self,
        prepared: &Prepared,
        number: usize,
        held: &mut [Held],
        frame: &mut Frame,
        watch: &mut Watch,
    ) -> Result<Outcome> {
        let (schedule, division) = (&*prepared.schedule, &self.division);
        let steps = &schedule.steps[self.steps.clone()];
        let mut kept = frame.kept[number].take().map_or_else(|| self.keep(schedule).map(Box::new), Ok)?;
        let Kept { workers, claims, privates, sizes } = &mut *kept;
        self.bind(schedule, held, frame)?;
        let row_starts = |slot: SlotId| held::pattern(schedule, held, slot).map(Tensor::row_starts);
        let mut shared = SmallVec::<_, 8>::new();
        for (number, (member, step)) in self.members.iter().zip(steps).enumerate() {
            let mut whole = None;
            if let Some(assembly) = step.assembly() {
                let expected =
                    Size { entries: (sizes[number].entries as f64 * SPARE_ROOM) as usize, ..sizes[number] };
                if division.parts > 1 {
                    whole = Some(Box::new(Whole::new(assembly, division.parts, expected)));
                } else {
                    unlocked(&mut workers[0]).prepare(steps)?;
                    unlocked(&mut workers[0]).own[number].sink.expect(expected);
                }
            }
            let followed = step.scratch().iter().find_map(|scratch| scratch.tile()?.1);
            shared.push(Shared {
                packed: self.pack(member, || held::cells(schedule, held, step.operands[0].slot), frame)?,
                result_rows: row_starts(step.result),
                scratch_rows: followed.and_then(|read| row_starts(step.operands[read].slot)),
                privates: &privates[number],
                whole,
            });
        }
        let (guide, timed) = (division.guide.and_then(row_starts), watch.measurements.is_some());
        let detected = Detected::new();
        let sweeping = Sweeping {
            prepared,
            stage: self,
            table: &frame.table,
            steps: &shared,
            guide,
            stop: false.into(),
            detected: &detected,
            timed,
        };
        if division.parts == 1 {
            unlocked(&mut workers[0]).run(&sweeping, 0..1);
        } else {
            claims.reset();
            division.team.run(&|member| {
                workers[member]
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .run(&sweeping, claims.of(member))
            });
        }
        workers.iter_mut().try_for_each(|worker| unlocked(worker).failure.take().map_or(Ok(()), Err))?;
        let mut wholes = shared.iter_mut().filter_map(|shared| shared.whole.take()).collect_vec().into_iter();
        drop(shared);
        frame.packed.drain(..).for_each(|scratch| frame.spares.give(scratch));
        for (number, (member, step)) in self.members.iter().zip(steps).enumerate() {
            if step.sweep.writes == Writes::Assembled {
                let tensor;
                // SAFETY: every part has run to its end, into these workers' sinks.
                (tensor, sizes[number]) =
                    unsafe { join::assembled(prepared, self, number, workers, wholes.next()) }?;
                held[step.result] = Held::Made(Box::new(tensor));
            } else if let Some(folding) = member.folding {
                let (team, result) = (division.team, &held[step.result]);
                // SAFETY: the parts have written the result and its copies, which this function folds.
                unsafe {
                    join::folded(prepared, team, (step, &detected), folding, result, &privates[number])
                }?;
            }
            let cells = || held::cells(schedule, held, step.result);
            let is_scanned_by_tile = member.row_cells.is_some() && step.guard(Check::NoNan).is_some();
            if !step.guards.is_empty() && !is_scanned_by_tile {
                let dtype = schedule.slots[step.result].ty.dtype();
                // SAFETY: the result is complete. Only a range guard, which reads nothing, can be left on a tiled one.
                unsafe { detected.check_result(step, held[step.result].values(), 0..cells(), dtype) };
            }
            if timed {
                let own = workers.iter_mut().filter_map(|worker| unlocked(worker).own.get_mut(number));
                let time = own.map(|own| std::mem::take(&mut own.time)).sum();
                watch.record(self.steps.start + number, Measurement { time, stored: cells() });
            }
        }
        frame.kept[number] = Some(kept);
        Ok(detected.outcome())
    }
}

pub fn unlocked(worker: &mut Mutex<Worker>) -> &mut Worker {
    worker.get_mut().unwrap_or_else(PoisonError::into_inner)
}
