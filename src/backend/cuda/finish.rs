//! Fits a chosen schedule to the GPU, where each stage is one library call or one fused kernel.

use itertools::Itertools;

use super::api::sparse::Storage;
use super::code::is_fusible;
use super::device::PRICES;
use super::{nests, run, scaling, table};
use crate::backend::{
    Action, Factor, Routine, Scaling, Schedule, Slot, SlotId, Step, Transfer, Unit, Writes,
};
use crate::tensor::Statistics;

/// Nanoseconds to start a copy between the host and the GPU, and for each byte of it.
const TRANSFER: (f64, f64) = (10e3, 0.08);
/// Nanoseconds for the host to pack one entry.
const HOST_PACKING: f64 = 8.0;

pub fn finish(mut schedule: Schedule) -> Schedule {
    let stages = std::mem::take(&mut schedule.stages).into_iter().enumerate();
    let mut stages = stages.flat_map(|(stage, steps)| steps.map(move |_| stage)).collect_vec();
    while let Some(call) = (0..schedule.steps.len()).find(|&call| absorb_scaling(&mut schedule, call)) {
        schedule.steps.remove(call);
        stages.remove(call);
    }
    generate_calls(&mut schedule, &stages);
    for number in 0..schedule.steps.len() {
        let joins = |before: usize| {
            stages[before] == stages[number] && schedule.steps[before..=number].iter().all(is_fusible)
        };
        match schedule.stages.last_mut().filter(|stage| joins(stage.end - 1)) {
            Some(stage) => {
                stage.end += 1;
                let about = &mut schedule.steps[number].about;
                about.work[Unit::Step] -= 1.0;
                about.nanoseconds -= PRICES[Unit::Step];
            }
            None => schedule.stages.push(number..number + 1),
        }
    }
    // A fused step's result is whole too, though the next step finds each row of it in cache.
    schedule.slots.iter_mut().for_each(|slot| slot.tiled = false);
    price_transfers(&mut schedule);
    schedule
}

fn reads(step: &Step, slot: SlotId) -> bool {
    step.operands.iter().any(|operand| operand.slot == slot)
}

/// Puts a call in the place of its only reader, if that just scales it and adds to it.
fn absorb_scaling(schedule: &mut Schedule, number: usize) -> bool {
    let call = &schedule.steps[number];
    let Action::Call(routine @ (Routine::Spmv | Routine::Spmm | Routine::Gemm | Routine::Gemv)) = call.action
    else {
        return false;
    };
    let Ok(place) = schedule.steps.iter().positions(|step| reads(step, call.result)).exactly_one() else {
        return false;
    };
    let reader = &schedule.steps[place];
    let is_private = schedule.outputs.iter().all(|(_, output)| output.slot != call.result);
    let can_move =
        is_private && call.scaling.is_none() && schedule.is_constant(call) == schedule.is_constant(reader);
    let Some(Scaling { alpha, addend }) = scaling::recognize(schedule, reader, call.result)
        .filter(|_| can_move && table::find_for(routine, call).is_certain())
    else {
        return false;
    };
    let mut merged = Step { result: reader.result, ..call.clone() };
    let mut keep = |operand: usize| {
        merged.operands.push(reader.operands[operand].clone());
        merged.sweep.reads_rows.push(false);
        merged.operands.len() - 1
    };
    let alpha = Factor { operand: alpha.operand.map(&mut keep), ..alpha };
    let addend =
        addend.map(|(beta, addend)| (Factor { operand: beta.operand.map(&mut keep), ..beta }, keep(addend)));
    merged.scaling = Some(Scaling { alpha, addend });
    merged.about.text = format!("{}; {}", call.about.text, reader.about.text);
    merged.guards.extend(reader.guards.iter().filter(|guard| !call.guards.contains(guard)));
    merged.guards.sort_by_key(|guard| guard.hazard);
    merged.about.cancels |= reader.about.cancels;
    if addend.is_some() {
        let bytes = schedule.slots[reader.result].bytes;
        merged.about.work[Unit::Byte] += bytes;
        merged.about.nanoseconds += bytes * PRICES[Unit::Byte];
    }
    schedule.slots[call.result].bytes = 0.0;
    schedule.steps[place] = merged;
    true
}

/// Generates the calls that no library has, and the products with dense rows that another step of their
/// stage feeds or reads. Those gather row by row as cuSPARSE does, so fusing them only saves traffic.
fn generate_calls(schedule: &mut Schedule, stages: &[usize]) {
    let is_by_rows = |step: &Step| {
        matches!(step.action, Action::Call(Routine::Spmm | Routine::Sddmm | Routine::SddmmMask))
            && step.scaling.is_none()
            && matches!(table::storage(&step.operands[0].ty), Some((Storage::Csr, _)))
            && step.operands.iter().all(|operand| operand.ty.format().axes().is_sorted())
    };
    for number in 0..schedule.steps.len() {
        let step = &schedule.steps[number];
        let is_partner = |(other, &stage): (&Step, &usize)| {
            stage == stages[number]
                && (is_fusible(other) || is_by_rows(other))
                && (reads(other, step.result) || reads(step, other.result))
        };
        let is_ours = match step.action {
            Action::Call(routine) => matches!(table::find_for(routine, step), table::Library::Generated),
            _ => false,
        };
        if is_ours || is_by_rows(step) && schedule.steps.iter().zip(stages).any(is_partner) {
            let (mut generated, _) = nests::as_loops(schedule, step);
            generated.about.backend = table::GENERATED;
            schedule.steps[number] = generated;
        }
    }
}

fn transfer_nanoseconds(slot: &Slot) -> (f64, f64) {
    let bytes = slot.ty.footprint(&Statistics::assume(slot.ty.shape(), slot.entries as u64)).bytes;
    (bytes, TRANSFER.0 * (1 + slot.ty.format().arrays().count()) as f64 + TRANSFER.1 * bytes)
}

fn price_transfers(schedule: &mut Schedule) {
    let Schedule { slots, steps, outputs, transfers, .. } = schedule;
    for step in steps.iter_mut().filter(|step| step.sweep.writes == Writes::Assembled) {
        let result = &slots[step.result];
        if !result.ty.format().is_dense() && !run::packs_on_device(result.ty.format()) {
            step.about.nanoseconds += 2.0 * transfer_nanoseconds(result).1 + HOST_PACKING * result.entries;
            step.about.backend =
                if matches!(step.action, Action::Convert) { "cpu" } else { step.about.backend };
        }
    }
    let is_input = |&slot: &SlotId| {
        steps.iter().all(|step| step.result != slot) && steps.iter().any(|step| reads(step, slot))
    };
    let inputs = (0..slots.len()).filter(is_input).map(|slot| (slot, true));
    for (slot, to_device) in inputs.chain(outputs.iter().map(|(_, output)| (output.slot, false))) {
        let (bytes, nanoseconds) = transfer_nanoseconds(&slots[slot]);
        transfers.push(Transfer { slot, to_device, bytes, nanoseconds });
    }
}
