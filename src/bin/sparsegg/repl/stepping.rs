//! Shows the rules at work, a round at a time.

use itertools::Itertools;
use sparsegg::explore::{Exploration, RuleInfo};

use crate::args::PlanningArgs;
use crate::failure::Outcome;
use crate::rules::goes_by;
use crate::terminal::{BOLD, print};

const MOST_TERMS: usize = 60;

pub fn step(exploration: &mut Exploration, rounds: usize) -> Outcome {
    for _ in 0..rounds {
        let number = exploration.saturation().rounds.len();
        exploration.step();
        let Some(line) = exploration.saturation().describe_round(number) else { break };
        let best = exploration.choose()?.blueprint.summary().describe_cost();
        print(format_args!("{line}\n  best so far: {best}"))?;
    }
    match exploration.saturation().stopped_by {
        _ if !exploration.is_finished() => Ok(()),
        Some(budget) => print(format_args!("stopped by the budget for {budget}")),
        None => print("saturated"),
    }
}

pub fn show_egraph(exploration: &Exploration) -> Outcome {
    let part = exploration.snapshot().trimmed(MOST_TERMS);
    for class in &part.classes {
        let title = [format!("#{}", class.number)].into_iter().chain(class.names.clone()).join(" ");
        let terms = class.terms.iter().map(|node| format!("\n  {}", node.text)).join("");
        print(format_args!("{BOLD}{title}{BOLD:#} {}{:?}{terms}", class.dtype, class.shape))?;
    }
    if part.omitted_terms > 0 { print(format_args!("and {} more terms", part.omitted_terms)) } else { Ok(()) }
}

/// Each group's rules, with those that are off marked.
pub fn show_switches(rules: &[RuleInfo], planning: &PlanningArgs) -> Outcome {
    let label = |rule: &RuleInfo| {
        let is_off =
            planning.strict && rule.regroups || planning.disable.iter().any(|name| goes_by(rule, name));
        format!("{}{}", rule.name, if is_off { " (off)" } else { "" })
    };
    rules.iter().map(|rule| rule.group).unique().try_for_each(|group| {
        let members = rules.iter().filter(|rule| rule.group == group).map(label).join(", ");
        print(format_args!("{BOLD}{group}{BOLD:#}: {members}"))
    })
}
