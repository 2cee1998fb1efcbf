//! One thread's share of a stage's sweep, with the memory that it has to itself.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::guards::Detected;
use super::stage::{Member, Runner, Stage};
use super::table::Table;
use super::totals::Totals;
use super::{Prepared, cells};
use crate::backend::cpu::library::Kernel;
use crate::backend::cpu::sink::{Sink, Whole};
use crate::backend::{Check, Slot, Step, Writes};
use crate::element::DType;
use crate::kernel::Scratch;
use crate::tensor::{Buffer, IndexBuffer};
use crate::{Error, Result, interrupt};

/// What all the workers of a stage share during one call.
pub struct Sweeping<'s> {
    pub prepared: &'s Prepared,
    pub stage: &'s Stage,
    pub table: &'s Table,
    pub steps: &'s [Shared<'s>],
    /// Where each row of the stage's guide starts.
    pub guide: Option<&'s IndexBuffer<'s>>,
    /// Set when a worker returns an error, so that the others stop.
    pub stop: AtomicBool,
    pub detected: &'s Detected,
    pub timed: bool,
}

/// What they share for one step.
pub struct Shared<'s> {
    /// The kernel for its packed operand.
    pub packed: Option<Box<Kernel>>,
    /// Where each row of a sparse result starts.
    pub result_rows: Option<&'s IndexBuffer<'s>>,
    /// The same for the operand whose entries its scratch arrays follow.
    pub scratch_rows: Option<&'s IndexBuffer<'s>>,
    /// For each part but the first, a copy of a result that is folded into.
    pub privates: &'s [Buffer<'static>],
    /// Where several parts put a sparse result.
    pub whole: Option<Box<Whole>>,
}

/// What a worker keeps for one step.
#[derive(Default)]
pub struct Own {
    pub sink: Sink,
    /// The rows of a tiled result.
    tile: Option<Buffer<'static>>,
    scratch: Vec<Option<Buffer<'static>>>,
    totals: Totals,
    pub time: Duration,
}

#[derive(Default)]
pub struct Worker {
    /// Empty until its first part.
    pub own: Vec<Own>,
    table: Table,
    pub failure: Option<Error>,
}

impl Own {
    fn new(step: &Step) -> Result<Own> {
        let row = |scratch: &Scratch| match *scratch {
            Scratch::Row { len, fill } => Buffer::filled(fill, len).map(Some),
            _ => Ok(None),
        };
        Ok(Own {
            sink: step.assembly().map_or(Ok(Sink::default()), Sink::new)?,
            scratch: step.scratch().iter().map(row).collect::<Result<_, _>>()?,
            ..Own::default()
        })
    }
}

/// A buffer with room for a tile's cells, and for a whole vector after the last.
fn tile_for<'b>(
    buffer: &'b mut Option<Buffer<'static>>,
    dtype: DType,
    cells: usize,
) -> Result<&'b Buffer<'static>> {
    let needed = cells + Scratch::SLACK / dtype.size();
    if buffer.as_ref().is_none_or(|tile| tile.len() < needed) {
        // SAFETY: a step, or its blank, writes each cell of a tile before anything reads it.
        *buffer = Some(unsafe { Buffer::uninit(dtype, needed + cells / 4) }?);
    }
    Ok(buffer.as_ref().expect("it was just made"))
}

/// The real and imaginary parts of the dense single-precision result at `base`.
fn partial_sums(base: *mut u8, member: &Member, slot: &Slot) -> *mut [f32] {
    std::ptr::slice_from_raw_parts_mut(base.cast(), member.volume * slot.ty.dtype().size() / size_of::<f32>())
}

impl Worker {
    pub fn prepare(&mut self, steps: &[Step]) -> Result<()> {
        if self.own.is_empty() {
            self.own = steps.iter().map(Own::new).collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub fn run(&mut self, sweeping: &Sweeping, mut parts: impl Iterator<Item = usize>) {
        self.failure = parts.try_for_each(|part| self.sweep(sweeping, part)).err();
        if self.failure.is_some() {
            sweeping.stop.store(true, Ordering::Relaxed);
        }
    }

    /// Puts in the table the arrays that are this worker's for a whole part.
    fn bind(&mut self, member: &Member, number: usize, step: &Step, shared: &Shared, part: usize) {
        for (place, scratch) in member.scratch_places(step).zip(&self.own[number].scratch) {
            scratch.iter().for_each(|scratch| self.table.set(place, scratch, 0));
        }
        if let (Writes::Folded(_), Some(blank)) = (step.sweep.writes, step.sweep.blank) {
            if let Some(private) = part.checked_sub(1).map(|other| &shared.privates[other]) {
                member.result_places.iter().for_each(|&place| self.table.set(place, private, 0));
            }
            // SAFETY: the result, or its copy, is this part's alone, and has so many cells of the blank's type.
            unsafe { cells::fill(self.table.base(member.result_places[0]), 0..member.volume, blank) };
        }
    }

    fn sweep(&mut self, sweeping: &Sweeping, part: usize) -> Result<()> {
        let (stage, division) = (sweeping.stage, &sweeping.stage.division);
        let (steps, first) = (&sweeping.prepared.schedule.steps[stage.steps.clone()], part * division.tiles);
        if sweeping.stop.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.prepare(steps)?;
        self.table.copy_from(sweeping.table);
        for (number, step) in steps.iter().enumerate() {
            self.bind(&stage.members[number], number, step, &sweeping.steps[number], part);
        }
        let mut start = division.boundary(first, sweeping.guide);
        for tile in first..first + division.tiles {
            if sweeping.stop.load(Ordering::Relaxed) {
                return Ok(());
            } else if division.is_long {
                interrupt::check()?;
            }
            let rows = start..division.boundary(tile + 1, sweeping.guide);
            start = rows.end;
            for (number, step) in steps.iter().enumerate().filter(|_| !rows.is_empty()) {
                let started = sweeping.timed.then(Instant::now);
                self.step(sweeping, number, step, rows.clone())?;
                started.inspect(|started| self.own[number].time += started.elapsed());
            }
        }
        for (((step, member), shared), own) in
            steps.iter().zip(&stage.members).zip(sweeping.steps).zip(&mut self.own)
        {
            if step.sweep.flush_interval.is_some() {
                let slot = &sweeping.prepared.schedule.slots[step.result];
                let sums = partial_sums(self.table.base(member.result_places[0]), member, slot);
                // SAFETY: the result, or its copy, is this part's alone, and was filled with the blank.
                sweeping.detected.check_range(step, || own.totals.finish(unsafe { &mut *sums }));
            }
            if let Some((whole, assembly)) = shared.whole.as_deref().zip(step.assembly()) {
                // SAFETY: both were made for the step's assembly, and each part is claimed once.
                unsafe { own.sink.hand_in(assembly, part, whole) }?;
            }
        }
        Ok(())
    }

    fn step(&mut self, sweeping: &Sweeping, number: usize, step: &Step, rows: Range<usize>) -> Result<()> {
        let (prepared, member, own) =
            (sweeping.prepared, &sweeping.stage.members[number], &mut self.own[number]);
        let (slot, shared) = (&prepared.schedule.slots[step.result], &sweeping.steps[number]);
        let span_in = |starts: Option<&IndexBuffer>, row_cells: usize| {
            let first_cell = |row: usize| starts.map_or(row * row_cells, |starts| starts.get(row));
            first_cell(rows.start)..first_cell(rows.end)
        };
        let span = member.row_cells.map(|row_cells| span_in(shared.result_rows, row_cells));
        if let Some(span) = span.clone().filter(|_| slot.tiled) {
            let tile = tile_for(&mut own.tile, slot.ty.dtype(), span.len())?;
            member.result_places.iter().for_each(|&place| self.table.set(place, tile, span.start));
        }
        for ((place, scratch), buffer) in
            member.scratch_places(step).zip(step.scratch()).zip(&mut own.scratch)
        {
            if let Some((dtype, entries_of)) = scratch.tile() {
                let span = span_in(entries_of.and(shared.scratch_rows), 1);
                self.table.set(place, tile_for(buffer, dtype, span.len())?, span.start);
            }
        }
        let result = || self.table.base(member.result_places[0]);
        // SAFETY: the table has the arrays of operands of the planned types, which are valid, and the
        // result's cells for these rows are this part's alone.
        unsafe {
            if let (Some(span), Some(blank)) = (span.clone(), step.sweep.blank) {
                cells::fill(result(), span, blank);
            }
            let places = member.places.clone();
            let mut run = |rows: Range<usize>| match &member.runner {
                Runner::Library(kernel) => {
                    shared.packed.as_deref().unwrap_or(kernel).run(self.table.bases(places.clone()), rows);
                    // A kernel that was interrupted has left its result incomplete.
                    Ok(interrupt::propagate()?)
                }
                Runner::Generated(function) => self.table.call(
                    prepared.entry(*function),
                    places.clone(),
                    rows,
                    &mut own.sink,
                    prepared.settings.checked,
                ),
            };
            sweeping.detected.check_range(step, || match step.sweep.flush_interval {
                Some(interval) => {
                    own.totals.run_in_blocks(partial_sums(result(), member, slot), rows, interval, run)
                }
                None => run(rows),
            })?;
            // A tile is scanned for NaN while it is in the cache.
            if let Some(span) = span.filter(|_| step.guard(Check::NoNan).is_some()) {
                sweeping.detected.check_result(step, result(), span, slot.ty.dtype());
            }
        }
        Ok(())
    }
}
