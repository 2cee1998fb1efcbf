//! How another plan differs from the chosen one, and what that costs.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{StepSummary, Summary, words};
use crate::backend::{Unit, Work};
use crate::plan::Blueprint;
use crate::tensor::memory::Bytes;

/// A plan that was not chosen.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alternative {
    /// Its steps and estimates.
    #[serde(flatten)]
    pub plan: Summary,
    /// Its [cost](Summary::cost) over the chosen plan's.
    pub ratio: f64,
    /// What makes the difference, each as a clause about this plan.
    pub reasons: Vec<String>,
    /// The positions of its steps that the chosen plan lacks.
    pub added: Vec<usize>,
    /// The positions of the chosen plan's steps that it lacks.
    pub dropped: Vec<usize>,
}

/// A change in work is named only if it is at least this part of the largest.
const NOTABLE: f64 = 0.2;

impl Alternative {
    /// Whether any of its steps differs from the chosen plan's.
    pub fn differs(&self) -> bool {
        !(self.added.is_empty() && self.dropped.is_empty())
    }

    pub(super) fn to(chosen: &Blueprint, other: &Blueprint) -> Alternative {
        let (ours, plan) = (chosen.summary(), other.summary());
        let (added, dropped) = (missing_from(&ours, &plan), missing_from(&plan, &ours));
        let ratio = if ours.cost() > 0.0 { plan.cost() / ours.cost() } else { 1.0 };
        let mut reasons = changes_in_steps(&dearest_first(&plan, &added), &dearest_first(&ours, &dropped));
        reasons.extend(changes_in_work(chosen, other, ratio >= 1.0));
        if plan.peak_bytes > 2.0 * ours.peak_bytes + 1e3 {
            reasons.push(format!("holds {}, not {}", Bytes(plan.peak_bytes), Bytes(ours.peak_bytes)));
        }
        if reasons.is_empty() && !added.is_empty() {
            reasons.push("divides the same work among its steps in another way".into());
        }
        Alternative { plan, ratio, reasons, added, dropped }
    }
}

/// A statement without the numbers of its temporaries, which differ between plans.
fn unnumbered(step: &StepSummary) -> String {
    step.statement.split('%').map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit())).join("%")
}

/// The positions of `other`'s steps that `plan` does not have.
fn missing_from(plan: &Summary, other: &Summary) -> Vec<usize> {
    let key = |step: &StepSummary| {
        let how = (words::method(step), step.format.clone(), step.tiled, step.constant);
        (unnumbered(step), how, step.seconds.to_bits())
    };
    let mut unmatched = FxHashMap::<_, isize>::default();
    plan.steps.iter().for_each(|step| *unmatched.entry(key(step)).or_default() += 1);
    let is_missing = |step: &StepSummary| {
        let left = unmatched.entry(key(step)).or_default();
        *left -= 1;
        *left < 0
    };
    other.steps.iter().positions(is_missing).collect()
}

fn dearest_first<'a>(plan: &'a Summary, positions: &[usize]) -> Vec<&'a StepSummary> {
    let steps = positions.iter().map(|&position| &plan.steps[position]);
    steps.sorted_by(|a, b| b.seconds.total_cmp(&a.seconds)).collect()
}

/// The step that computes the same thing, perhaps in another way.
fn twin<'a>(step: &StepSummary, among: &[&'a StepSummary]) -> Option<&'a StepSummary> {
    let is_same = |other: &StepSummary| match step.result.starts_with('%') {
        true => other.shape == step.shape && unnumbered(other) == unnumbered(step),
        false => other.result == step.result,
    };
    among.iter().copied().find(|other| is_same(other))
}

fn changes_in_steps(added: &[&StepSummary], dropped: &[&StepSummary]) -> Vec<String> {
    const MOST: usize = 3;
    let largest = dropped.iter().map(|step| step.entries).fold(0.0, f64::max);
    let gained = |step: &&StepSummary| {
        let (name, method) = (&step.result, words::method(step));
        match twin(step, dropped) {
            Some(ours) if words::method(ours) != method => {
                Some(format!("computes {name} by {method}, not {}", words::method(ours)))
            }
            Some(ours) if ours.format != step.format => {
                Some(format!("stores {name} as {}, not {}", step.format, ours.format))
            }
            Some(ours) => (ours.tiled && !step.tiled).then(|| format!("stores all of {name}, not tiles")),
            None if step.kernel == "convert" => {
                Some(format!("copies {} to {}", step.operands.join(", "), words::result(step)))
            }
            None => (step.entries > 2.0 * largest || added.len() > dropped.len() && !name.starts_with('%'))
                .then(|| format!("computes {name}, with {}", words::entries(step.entries))),
        }
    };
    let lost = |step: &&StepSummary| match step.kernel {
        _ if twin(step, added).is_some() => None,
        "convert" => Some(format!("does not copy {} to {}", step.operands.join(", "), words::result(step))),
        kernel if kernel != "loops" && added.iter().all(|other| other.kernel != kernel) => {
            Some(format!("does without the {kernel} for {}", step.result))
        }
        _ => (!step.result.starts_with('%')).then(|| format!("does not store {}", step.result)),
    };
    // Cheap steps explain little, and a long program has many.
    let gains = added.iter().take(4 * MOST).filter_map(gained);
    gains.chain(dropped.iter().take(4 * MOST).filter_map(lost)).take(MOST).collect()
}

/// What a unit of work counts.
fn counted(unit: Unit) -> &'static str {
    match unit {
        Unit::Step => "steps",
        Unit::RangeStart => "loop starts",
        Unit::FibreStart => "fibres entered",
        Unit::Turn => "turns of scalar loops",
        Unit::Scalar => "scalar operations",
        Unit::Vector => "bytes through vector operations",
        Unit::Divide => "divisions",
        Unit::Function => "scalar function calls",
        Unit::VectorFunction => "vectorized function calls",
        Unit::Union => "steps merging patterns",
        Unit::Seek => "search steps",
        Unit::NearJump => "random accesses in cache",
        Unit::FarJump => "random accesses beyond the cache",
        Unit::Byte => "bytes streamed",
        Unit::DistantByte => "bytes beyond the caches",
        Unit::Append => "entries appended",
        Unit::Fibre => "fibres built",
        Unit::Scatter => "workspace updates",
        Unit::Atomic => "atomic updates",
        Unit::Sort => "entries sorted",
        Unit::Move => "entries copied",
        Unit::Library => "nanoseconds in libraries",
    }
}

/// A call's work, with its share of what is done once.
fn work(plan: &Blueprint) -> Work {
    let (mut work, calls) = (Work::default(), plan.task.options.call_count() as f64);
    for step in &plan.schedule.steps {
        let share = if plan.schedule.is_constant(step) { 1.0 / calls } else { 1.0 };
        Unit::ALL.iter().for_each(|&unit| work[unit] += share * step.about.work[unit]);
    }
    work
}

/// The kinds of work that do most to make `other` slower, or else faster.
fn changes_in_work(chosen: &Blueprint, other: &Blueprint, is_slower: bool) -> Vec<String> {
    let (ours, theirs, backend) = (work(chosen), work(other), chosen.task.options.device.backend());
    let overhead = backend.nanoseconds(&Work::default(), 1);
    let change = |&unit: &Unit| {
        let more = (theirs[unit] - ours[unit]) * if is_slower { 1.0 } else { -1.0 };
        (more >= 0.5).then(|| (unit, backend.nanoseconds(&Work::of(&[(unit, more)]), 1) - overhead))
    };
    let changes = Unit::ALL.iter().filter_map(change).sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
    // A library kernel brings a time and no counts.
    let scope = if ours[Unit::Library] == theirs[Unit::Library] { "" } else { " outside libraries" };
    let more = if is_slower { "more" } else { "fewer" };
    let phrase = |&(unit, _): &(Unit, f64)| {
        let [theirs, ours] = [theirs[unit], ours[unit]];
        match unit {
            Unit::Library => {
                let [theirs, ours] = [theirs, ours].map(|time| words::time(time * 1e-9));
                format!("spends {theirs} of thread time in libraries, not {ours}")
            }
            Unit::Step => {
                format!("takes {}, not {}", words::counted(theirs, "step", counted(unit)), words::count(ours))
            }
            _ => {
                let what = counted(unit);
                match [theirs, ours].map(words::count) {
                    [theirs, ours] if theirs != ours => format!("needs {theirs} {what}{scope}, not {ours}"),
                    _ => format!("needs {} {more} {what}{scope}", words::count((theirs - ours).abs())),
                }
            }
        }
    };
    changes.iter().take(2).filter(|change| change.1 >= NOTABLE * changes[0].1).map(phrase).collect()
}
