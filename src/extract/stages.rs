//! Fuses steps that sweep the same rows into stages, so that what one writes is still in cache for the next.

use itertools::Itertools;

use crate::backend::{Schedule, SlotId, Step, Writes};

/// Orders the steps, groups them, and leaves `tiled` set only where a few rows at a time will do.
pub fn fuse(mut schedule: Schedule) -> Schedule {
    let mut waiting = std::mem::take(&mut schedule.steps);
    waiting.sort_by_key(|step| !schedule.is_constant(step));
    let mut is_made = vec![true; schedule.slots.len()];
    waiting.iter().for_each(|step| is_made[step.result] = false);
    while !waiting.is_empty() {
        let start = schedule.steps.len();
        let mut next = Some(0);
        while let Some(position) = next {
            schedule.steps.push(waiting.remove(position));
            next = waiting
                .iter()
                .position(|step| joins(&schedule, &schedule.steps[start..], step, &waiting, &is_made));
        }
        schedule.steps[start..].iter().for_each(|step| is_made[step.result] = true);
        schedule.stages.push(start..schedule.steps.len());
    }
    let last_uses = schedule.last_uses();
    for (stage, steps) in schedule.stages.iter().enumerate() {
        for step in &schedule.steps[steps.clone()] {
            let has_rows = schedule.slots[step.result].ty.format().has_rows();
            schedule.slots[step.result].tiled &=
                step.sweep.writes == Writes::Rows && has_rows && last_uses[step.result] == stage;
        }
    }
    schedule
}

/// Whether a step can run on each range right after a stage's steps, and gains by it.
fn joins(schedule: &Schedule, stage: &[Step], step: &Step, waiting: &[Step], is_made: &[bool]) -> bool {
    let first = &stage[0];
    let is_alike =
        first.sweep.extent == step.sweep.extent && schedule.is_constant(first) == schedule.is_constant(step);
    if !(is_alike && first.sweep.divisible && step.sweep.divisible) {
        return false;
    }
    let streams = |slot: SlotId| {
        stage.iter().any(|earlier| earlier.result == slot && earlier.sweep.writes == Writes::Rows)
            && schedule.slots[slot].tiled
    };
    let mut reads = step.operands.iter().zip(&step.sweep.reads_rows);
    let is_ready = reads.all(|(operand, &by_rows)| is_made[operand.slot] || by_rows && streams(operand.slot));
    let shares =
        |slot: SlotId| streams(slot) || stage.iter().any(|earlier| earlier.row_operands().contains(&slot));
    // A step that shares nothing with the stage still lets a common reader join it.
    let has_common_reader = || {
        let mut readers = waiting.iter().filter(|reader| reader.row_operands().contains(&step.result));
        step.sweep.writes == Writes::Rows && readers.any(|reader| reader.row_operands().any(streams))
    };
    is_ready && schedule.slots[step.result].tiled && (step.row_operands().any(shares) || has_common_reader())
}
