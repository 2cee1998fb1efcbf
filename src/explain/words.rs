//! The phrases that text and pages share.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Alternative, Explanation, InputSummary, StepSummary, Summary};
use crate::rules::{Round, Saturation};
use crate::tensor::memory::Bytes;

pub const CANCELS: &str = "an expansion that can cancel, accumulated in f64 and checked on every call";

/// In a longer plan, the dearest steps are pointed out.
const FEW_STEPS: usize = 8;

/// A number to two significant digits, with the first unit that keeps it below 1,000.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 995.0 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let rounded = format!("{value:.1e}");
    match rounded.parse::<f64>() {
        Ok(plain) if plain < 1e6 => format!("{plain}{}", units[unit]),
        _ => format!("{rounded}{}", units[unit]),
    }
}

pub fn time(seconds: f64) -> String {
    scaled(seconds * 1e9, &[" ns", " µs", " ms", " s"])
}

pub fn count(number: f64) -> String {
    if number < 1000.0 { format!("{number:.0}") } else { scaled(number, &["", "k", "M", "G", "T"]) }
}

/// A count with its noun.
pub fn counted(number: f64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number.round() == 1.0 { one } else { many })
}

pub fn entries(number: f64) -> String {
    counted(number, "entry", "entries")
}

/// How a plan compares whose cost is this many times another's.
pub fn slowdown(ratio: f64) -> String {
    let (factor, word) = if ratio < 1.0 { (1.0 / ratio, "faster") } else { (ratio, "slower") };
    match factor {
        ..1.000_001 => "the same cost".into(),
        1.000_001..1.005 => format!("under 1% {word}"),
        1.005..1.95 => format!("{factor:.2}× {word}"),
        _ => format!("{}× {word}", scaled(factor, &[""])),
    }
}

/// Such as `40×50 f64 csr`.
pub fn tensor(shape: &[usize], dtype: &str, format: &str) -> String {
    if shape.is_empty() {
        format!("{dtype} scalar")
    } else {
        format!("{} {dtype} {format}", shape.iter().join("×"))
    }
}

pub fn input(input: &InputSummary) -> String {
    let parts = [
        Some(tensor(&input.shape, input.dtype, &input.format)),
        input.fill.as_ref().map(|_| entries(input.entries)),
        input.fill.as_ref().filter(|fill| *fill != "0").map(|fill| format!("fill {fill}")),
        input.constant.then(|| "constant".into()),
    ];
    parts.into_iter().flatten().join(", ")
}

/// How a step runs, such as `spmv (cpu)` or `loops over i,j (cpu)`.
pub fn method(step: &StepSummary) -> String {
    let (kernel, order) = (step.kernel, step.loop_order.join(","));
    match kernel {
        _ if order.is_empty() => format!("{kernel} ({})", step.backend),
        "loops" => format!("loops over {order} ({})", step.backend),
        _ => format!("{kernel} as loops over {order} ({})", step.backend),
    }
}

pub fn result(step: &StepSummary) -> String {
    let format = step.pattern.as_ref().map_or(step.format.clone(), |owner| format!("on {owner}'s pattern"));
    tensor(&step.shape, step.dtype, &format)
}

pub fn memory(step: &StepSummary) -> String {
    if step.tiled { "in tiles".into() } else { Bytes(step.bytes).to_string() }
}

/// When a step runs, unless the plan has only one stage.
pub fn stage(step: &StepSummary, plan: &Summary) -> Option<String> {
    let first = plan.steps.partition_point(|other| other.stage < step.stage);
    let is_fused = plan.steps.get(first + 1).is_some_and(|second| second.stage == step.stage);
    let parts = [
        plan.steps.last().filter(|last| last.stage > 0).map(|_| format!("stage {}", step.stage + 1)),
        is_fused.then(|| "fused".into()),
        step.constant.then(|| "once".into()),
    ];
    Some(parts.into_iter().flatten().join(", ")).filter(|words| !words.is_empty())
}

pub fn cost(plan: &Summary) -> String {
    let once = if plan.setup_seconds > 0.0 {
        format!(
            " after {} once for {}",
            time(plan.setup_seconds),
            counted(plan.calls as f64, "call", "calls")
        )
    } else {
        String::new()
    };
    format!("{} a call{once}, {}", time(plan.seconds), Bytes(plan.peak_bytes))
}

/// A plan's totals, each after its label.
pub fn totals(plan: &Summary) -> Vec<(&'static str, String)> {
    let threads = counted(plan.threads as f64, "thread", "threads");
    let measured = plan.measured.map(|timing| {
        let calls = counted(timing.calls as f64, "call", "calls");
        let sums = if plan.threads > 1 { "; each step's time is summed over its threads" } else { "" };
        ("measured", format!("{} a call, the best of {calls} on {threads}{sums}", time(timing.seconds)))
    });
    let copies = plan.transfers.iter().map(|copy| {
        let (verb, once) =
            (if copy.to_device { "upload" } else { "download" }, if copy.constant { ", once" } else { "" });
        (verb, format!("{}{once}: {}, {}", copy.tensor, Bytes(copy.bytes), time(copy.seconds)))
    });
    let copying: f64 = plan.transfers.iter().filter(|copy| !copy.constant).map(|copy| copy.seconds).sum();
    let more = if copying > 0.0 {
        format!("; {} more for tensors on the host", time(copying))
    } else {
        String::new()
    };
    copies.chain([("estimated", cost(plan) + &more)]).chain(measured).collect()
}

/// The totals, beside those of other plans and with what the search found.
pub fn findings(explanation: &Explanation) -> Vec<(&'static str, String)> {
    let mut findings = totals(&explanation.plan);
    for (label, other) in [("as written", &explanation.as_written), ("by default", &explanation.by_default)] {
        let compared = |other: &Alternative| format!("{}: {}", cost(&other.plan), slowdown(other.ratio));
        findings.extend(other.as_ref().map(|other| (label, compared(other))));
    }
    let (plan, steps) = (&explanation.plan, &explanation.plan.steps);
    if steps.len() > FEW_STEPS {
        let shares = steps
            .iter()
            .map(|step| (plan.share_of(step), &step.result))
            .sorted_by(|a, b| b.0.total_cmp(&a.0));
        let mut dearest = shares.take(3).map(|(share, name)| format!("{name} ({:.0}%)", 100.0 * share));
        findings.push(("dearest", format!("{} of {} steps", dearest.join(", "), steps.len())));
    }
    if !plan.recognized.is_empty() {
        findings.push(("recognized", plan.recognized.join(", ")));
    }
    let search = &explanation.saturation;
    if let Some(last) = search.rounds.last() {
        let ending = match search.stopped_by {
            Some(budget) => format!("stopped by the budget for {budget}"),
            None => "saturated".into(),
        };
        let rounds = counted(search.rounds.len() as f64, "round", "rounds");
        findings.push(("search", format!("{} after {rounds}, {ending}", size(last))));
    }
    findings
}

pub fn size(round: &Round) -> String {
    let terms = counted(round.terms as f64, "term", "terms");
    format!("{terms} in {}", counted(round.classes as f64, "class", "classes"))
}

/// The rules that changed the e-graph in a round, the busiest first.
pub fn applications(search: &Saturation, round: &Round) -> String {
    let applied = search.rules.iter().zip(&round.applications).filter(|(_, count)| **count > 0);
    applied
        .sorted_by_key(|(_, count)| Reverse(**count))
        .map(|(rule, count)| format!("{} ×{count}", rule.name))
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_two_digits_at_every_size() {
        assert_eq!([0.0, 9.96e-7, 0.0123, 4e4].map(time), ["0 ns", "1 µs", "12 ms", "40000 s"]);
        assert_eq!([1.2, 999.0, 1250.1, 3e30].map(count), ["1", "999", "1.3k", "3.0e18T"]);
        assert_eq!(
            [1.0, 1.001, 1.25, 0.1, 1234.0].map(slowdown),
            ["the same cost", "under 1% slower", "1.25× slower", "10× faster", "1200× slower"]
        );
    }
}
