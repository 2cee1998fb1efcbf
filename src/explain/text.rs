//! Plans as text. The alternate form, `{:#}`, has terminal colours.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::tree::{self, Shown};
use super::{Alternative, Explanation, InputSummary, StepSummary, Summary, Terms, words};
use crate::extract::Description;
use crate::plan::Blueprint;
use crate::rules::Saturation;

// ANSI codes.
pub const BOLD: u8 = 1;
const DIM: u8 = 2;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

pub fn paint(f: &Formatter, colour: u8, text: impl Display) -> String {
    if f.alternate() { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.to_string() }
}

fn heading(f: &mut Formatter, text: impl Display) -> fmt::Result {
    write!(f, "\n\n{}", paint(f, BOLD, text))
}

/// Starts an indented line. No section ends with a newline, so that any can come last.
fn line(f: &mut Formatter, text: impl Display) -> fmt::Result {
    write!(f, "\n  {text}")
}

fn listing(f: &mut Formatter, title: &str, text: impl Display) -> fmt::Result {
    heading(f, title)?;
    text.to_string().lines().try_for_each(|text| line(f, text))
}

/// Lines with their labels aligned.
fn labelled(f: &mut Formatter, indent: &str, lines: &[(&str, String)]) -> fmt::Result {
    let width = lines.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
    for (label, text) in lines {
        write!(f, "\n{indent}{}  {text}", paint(f, BOLD, format_args!("{label:width$}")))?;
    }
    Ok(())
}

fn details(f: &Formatter, step: &StepSummary, plan: &Summary) -> String {
    let mut parts = vec![words::result(step)];
    if !step.shape.is_empty() {
        parts.extend([words::entries(step.entries), words::memory(step)]);
    }
    parts.push(words::time(step.seconds));
    let stage = words::stage(step, plan).map(|stage| paint(f, DIM, format_args!(" [{stage}]")));
    format!("{} → {}{}", paint(f, CYAN, words::method(step)), parts.join(", "), stage.unwrap_or_default())
}

fn steps(f: &mut Formatter, plan: &Summary) -> fmt::Result {
    for row in tree::rows(plan) {
        let (first, under) = row.rails();
        let (first, under) = (paint(f, DIM, first), paint(f, DIM, under));
        let step = match row.shown {
            Shown::Step(step) => step,
            Shown::Elsewhere(words) => {
                line(f, format_args!("{first}{}", paint(f, DIM, words)))?;
                continue;
            }
        };
        line(f, format_args!("{first}{}", step.statement))?;
        line(f, format_args!("{under}{}", details(f, step, plan)))?;
        if let Some(measured) = step.measured {
            let text = format!(
                "measured: {}, {}",
                words::entries(measured.entries as f64),
                words::time(measured.seconds)
            );
            line(f, format_args!("{under}{}", paint(f, GREEN, text)))?;
        }
        if step.cancels {
            line(f, format_args!("{under}{}", paint(f, YELLOW, words::CANCELS)))?;
        }
    }
    Ok(())
}

fn overview(f: &mut Formatter, plan: &Summary, totals: &[(&str, String)]) -> fmt::Result {
    if !plan.inputs.is_empty() {
        write!(f, "{}", paint(f, BOLD, "inputs"))?;
        labelled(
            f,
            "  ",
            &plan.inputs.iter().map(|input| (&*input.name, words::input(input))).collect_vec(),
        )?;
        f.write_str("\n\n")?;
    }
    write!(f, "{}", paint(f, BOLD, "plan"))?;
    steps(f, plan)?;
    writeln!(f)?;
    labelled(f, "", totals)
}

fn reasons(f: &mut Formatter, other: &Alternative) -> fmt::Result {
    other.reasons.iter().try_for_each(|reason| line(f, format_args!("it {reason}")))
}

fn differences(f: &mut Formatter, chosen: &Summary, other: &Alternative) -> fmt::Result {
    reasons(f, other)?;
    for (sign, colour, plan, positions) in
        [('-', RED, chosen, &other.dropped), ('+', GREEN, &other.plan, &other.added)]
    {
        for step in positions.iter().map(|&position| &plan.steps[position]) {
            line(f, paint(f, colour, format_args!("{sign} {}", step.statement)))?;
            line(f, format_args!("     {}", details(f, step, plan)))?;
        }
    }
    Ok(())
}

fn statistics(f: &mut Formatter, search: &Saturation) -> fmt::Result {
    let (fired, idle): (Vec<_>, Vec<_>) = search.rules.iter().partition(|rule| rule.matches > 0);
    let width = fired.iter().map(|rule| rule.name.chars().count()).fold(4, usize::max);
    heading(f, format_args!("{:width$}    matches  applications  new terms", "rule"))?;
    for rule in fired {
        line(
            f,
            format_args!(
                "{:width$}  {:7}  {:12}  {:9}",
                rule.name, rule.matches, rule.applications, rule.terms
            ),
        )?;
    }
    line(
        f,
        paint(f, DIM, format_args!("{} never matched", words::counted(idle.len() as f64, "rule", "rules"))),
    )?;
    heading(f, "growth")?;
    (0..search.rounds.len())
        .filter_map(|round| search.describe_round(round))
        .try_for_each(|text| line(f, text))
}

impl Saturation {
    /// A line on what a round did. Rounds count from 0 here, and from 1 in the line.
    #[doc(hidden)]
    pub fn describe_round(&self, number: usize) -> Option<String> {
        let round = self.rounds.get(number)?;
        let (size, rules) = (words::size(round), words::applications(self, round));
        Some(format!("round {} ({}): {size}; {rules}", number + 1, round.phase).trim_end_matches("; ").into())
    }
}

impl Display for Terms {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "; as written\n{}\n; as planned\n{}",
            self.written.iter().format("\n"),
            self.planned.iter().format("\n")
        )
    }
}

impl Display for Description {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&words::input(&InputSummary::new("", &self.ty, self.statistics.entries as f64, false)))
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        overview(f, self, &words::totals(self))
    }
}

impl Display for Blueprint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.summary().fmt(f)
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        overview(f, &self.plan, &words::findings(self))?;
        if let Some(usual) = self.by_default.as_ref().filter(|usual| usual.differs()) {
            heading(f, format_args!("with the default rules and budget: {}", words::slowdown(usual.ratio)))?;
            differences(f, &self.plan, usual)?;
        }
        if let Some(written) = self.as_written.as_ref().filter(|_| self.shows_written) {
            heading(f, format_args!("as written: {}", words::slowdown(written.ratio)))?;
            reasons(f, written)?;
            steps(f, &written.plan)?;
        }
        if self.runners_up.as_ref().is_some_and(Vec::is_empty) {
            heading(f, "no other plan was weighed")?;
        }
        for (number, other) in self.runners_up.iter().flatten().enumerate() {
            let (cost, slowdown) = (words::cost(&other.plan), words::slowdown(other.ratio));
            heading(f, format_args!("runner-up {}: {slowdown} ({cost})", number + 1))?;
            differences(f, &self.plan, other)?;
        }
        if let Some(terms) = &self.terms {
            listing(f, "terms", terms)?;
        }
        match &self.derivation {
            Some(derivation) if derivation.steps.is_empty() => heading(f, "the plan needs no rule")?,
            Some(derivation) => listing(f, "derivation", derivation)?,
            None => {}
        }
        if self.shows_statistics {
            statistics(f, &self.saturation)?;
        }
        for (step, code) in self.plan.steps.iter().filter_map(|step| Some((step, step.code.as_ref()?))) {
            listing(f, &format!("code for {}", step.statement), code)?;
        }
        self.source.iter().try_for_each(|source| listing(f, "CUDA C", source))
    }
}
