//! `sparsegg rules`.

use std::path::Path;

use itertools::Itertools;
use sparsegg::PlanError;
use sparsegg::explore::{RuleError, RuleFile, RuleInfo, RuleReport, catalogue};

use crate::args::{RulesArgs, RulesCommand};
use crate::failure::{Failure, Outcome};
use crate::terminal::{BOLD, print, print_json, with_progress};

pub fn rules(args: &RulesArgs) -> Outcome {
    match &args.command {
        None => list(catalogue(), &[], args.json),
        Some(RulesCommand::List { names }) => list(catalogue(), names, args.json),
        Some(RulesCommand::Check { file }) => check(file, args.json),
    }
}

fn check(path: &Path, json: bool) -> Outcome {
    let file = RuleFile::read(path)?;
    file.check_names()?;
    let reports = with_progress(format_args!("checking {}", path.display()), || file.reports().collect_vec());
    let shown = if json { print_json(&reports) } else { reports.iter().map(verdict).try_for_each(print) };
    let unsound = reports.into_iter().filter_map(|RuleReport { name, line, counterexample, .. }| {
        Some(RuleError::Unsound {
            file: path.display().to_string(),
            line,
            name,
            counterexample: counterexample?.into(),
        })
    });
    let unsound = unsound.collect_vec();
    if unsound.is_empty() { shown } else { Err(Failure::Unsound(unsound)) }
}

fn verdict(report: &RuleReport) -> String {
    let outcome = match report.counterexample {
        Some(_) => "unsound".into(),
        None => format!("passed {} trials in {}", report.trials, report.types.join(", ")),
    };
    format!("{BOLD}{}{BOLD:#}: {outcome}", report.name)
}

pub fn goes_by(rule: &RuleInfo, name: &str) -> bool {
    rule.name == name || rule.group == name
}

/// Shows the rules with these names or in these groups, or with no names all of them.
pub fn list(mut rules: Vec<RuleInfo>, names: &[String], json: bool) -> Outcome {
    if let Some(name) = names.iter().find(|name| !rules.iter().any(|rule| goes_by(rule, name))) {
        return Err(PlanError::UnknownRule(name.clone()).into());
    }
    rules.retain(|rule| names.is_empty() || names.iter().any(|name| goes_by(rule, name)));
    if json { print_json(&rules) } else { print(rules.iter().map(describe).join("\n\n")) }
}

fn describe(rule: &RuleInfo) -> String {
    let strict = if rule.regroups { "; left out by --strict" } else { "" };
    let identity = if rule.identity == rule.formula { "" } else { &rule.identity };
    let parts =
        [("", rule.formula), ("", identity), ("when: ", &rule.conditions), ("example: ", rule.example)];
    let lines = parts
        .into_iter()
        .flat_map(|(label, text)| text.lines().map(move |line| format!("\n  {label}{line}")));
    format!("{BOLD}{}{BOLD:#} (group {}{strict}){}", rule.name, rule.group, lines.format(""))
}
