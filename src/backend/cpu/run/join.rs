//! Joins the parts' shares of a step's result, always in the same order.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::Prepared;
use super::guards::Detected;
use super::held::Held;
use super::stage::{Stage, unlocked};
use super::worker::Worker;
use crate::Result;
use crate::backend::Step;
use crate::backend::cpu::sink::{Sink, Size, Whole};
use crate::backend::threads::Team;
use crate::tensor::parallel::{is_worth_splitting, with_threads_for};
use crate::tensor::{Buffer, Tensor};

/// The cells that are folded from every copy in turn, while they are in the cache.
const FOLDED_AT_ONCE: usize = 4096;

/// The sparse result of a stage's step, and its size as it was assembled.
///
/// # Safety
/// Every part must have run to its end, and have been handed in to `whole` if there is one.
pub unsafe fn assembled(
    prepared: &Prepared,
    stage: &Stage,
    number: usize,
    workers: &mut [Mutex<Worker>],
    whole: Option<Box<Whole>>,
) -> Result<(Tensor<'static>, Size)> {
    let step = &prepared.schedule.steps[stage.steps.start + number];
    let (ty, assembly) =
        (&prepared.schedule.slots[step.result].ty, step.assembly().expect("the step assembles"));
    let mut joined;
    let piece = match whole {
        Some(whole) => {
            let failure = OnceLock::new();
            let place = |member: usize| {
                let mut worker = workers[member].lock().unwrap_or_else(PoisonError::into_inner);
                // SAFETY: the caller's promise.
                let placed = worker.own.get_mut(number).map(|own| unsafe { own.sink.place(&whole) });
                placed.transpose().map_err(|error| failure.set(error)).ok();
            };
            // Each member copies what is in its own cache, if it comes.
            stage.division.team.run(&place);
            (0..workers.len()).for_each(place);
            failure.into_inner().map_or(Ok(()), Err)?;
            joined = whole.into_piece();
            &mut joined
        }
        None => unlocked(&mut workers[0]).own[number].sink.piece(),
    };
    let (size, axes): (Size, Vec<usize>) = (piece.size, ty.format().axes().collect());
    // Sorted rows become the tensor as they are.
    let items = if assembly.ordered && ty.format().has_rows() { 0 } else { size.entries };
    // SAFETY: lowering derives the assembly from this type, and keeps its promises.
    let finish = || unsafe { piece.finish(assembly, &axes, ty) };
    Ok((with_threads_for(items, prepared.settings.threads, finish)?, size))
}

/// Folds the parts' copies of a dense result into it.
///
/// # Safety
/// All must be written, and have the same length and the type that the compiled function `folding` takes.
pub unsafe fn folded(
    prepared: &Prepared,
    team: Team,
    (step, detected): (&Step, &Detected),
    folding: usize,
    result: &Held,
    privates: &[Buffer],
) -> Result<()> {
    let (len, result) = (privates[0].len(), result.values().expose_provenance());
    let team =
        Team { members: if is_worth_splitting(len * privates.len() * 4) { team.members } else { 1 }, ..team };
    let failure = OnceLock::new();
    team.share(len.div_ceil(FOLDED_AT_ONCE), |part| {
        let (cells, mut sink) =
            (part * FOLDED_AT_ONCE..len.min((part + 1) * FOLDED_AT_ONCE), Sink::default());
        for private in privates {
            let arrays = [std::ptr::with_exposed_provenance_mut(result), private.as_ptr().cast_mut()];
            if prepared.settings.checked {
                sink.set_bounds(
                    arrays.map(|start| start.cast_const()..start.wrapping_add(private.as_bytes().len())),
                );
            }
            // SAFETY: the caller's promise, and no two parts share a cell.
            detected.check_range(step, || unsafe {
                prepared.entry(folding)(arrays.as_ptr(), cells.start as i64, cells.end as i64, &mut sink)
            });
        }
        sink.check().unwrap_or_else(|error| _ = failure.set(error));
    });
    failure.into_inner().map_or(Ok(()), Err)
}
