//! A plan's steps as a tree under its outputs.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{StepSummary, Summary};

/// A longer chain of steps goes on in a tree of its own, so that lines stay short.
const DEEPEST: usize = 10;

pub struct Row<'a> {
    pub shown: Shown<'a>,
    /// For this row's ancestors below the root, and then itself, whether a sibling follows.
    pub siblings_follow: Vec<bool>,
    has_children: bool,
}

pub enum Shown<'a> {
    Step(&'a StepSummary),
    /// Says which operands are shown in other places.
    Elsewhere(String),
}

impl Row<'_> {
    /// The rails before the row's first line, and before its others.
    pub fn rails(&self) -> (String, String) {
        let rail = |&follows: &bool| if follows { "│  " } else { "   " };
        let under: String = self.siblings_follow.iter().map(rail).collect();
        let first = self.siblings_follow.split_last().map_or(String::new(), |(&follows, ancestors)| {
            ancestors.iter().map(rail).chain([if follows { "├─ " } else { "└─ " }]).collect()
        });
        (first, under + rail(&self.has_children))
    }
}

pub fn rows(summary: &Summary) -> Vec<Row<'_>> {
    let steps = summary.steps.iter().map(|step| (step.result.as_str(), (step, false))).collect();
    let mut walk = Walk { steps, rows: Vec::new() };
    for root in summary.outputs.iter().chain(summary.steps.iter().rev().map(|step| &step.result)) {
        if let Some(&(step, false)) = walk.steps.get(root.as_str()) {
            walk.visit(step, Vec::new());
        }
    }
    walk.rows
}

struct Walk<'a> {
    /// Each step by its result, and whether it has been shown.
    steps: FxHashMap<&'a str, (&'a StepSummary, bool)>,
    rows: Vec<Row<'a>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, step: &'a StepSummary, siblings_follow: Vec<bool>) {
        self.steps.insert(&step.result, (step, true));
        let operands =
            step.operands.iter().filter_map(|name| Some(self.steps.get(name.as_str())?.0)).collect_vec();
        let has_children = !operands.is_empty();
        self.rows.push(Row {
            shown: Shown::Step(step),
            siblings_follow: siblings_follow.clone(),
            has_children,
        });
        let child = |follows: bool| [&siblings_follow[..], &[follows]].concat();
        let (mut above, mut below) = (Vec::new(), Vec::new());
        for (position, operand) in operands.iter().enumerate() {
            match self.steps[operand.result.as_str()] {
                (_, true) => above.push(&operand.result),
                _ if siblings_follow.len() == DEEPEST => below.push(&operand.result),
                _ => self.visit(operand, child(position + 1 < operands.len() || !above.is_empty())),
            }
        }
        let places = [(above, "above"), (below, "below")].into_iter().filter(|(names, _)| !names.is_empty());
        let words = places.map(|(names, place)| format!("{}, {place}", names.iter().format(", "))).join("; ");
        if !words.is_empty() {
            self.rows.push(Row {
                shown: Shown::Elsewhere(words),
                siblings_follow: child(false),
                has_children: false,
            });
        }
    }
}
