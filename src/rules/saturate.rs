//! Applies rules until nothing changes or a budget runs out. No clock is read, so plans are reproducible.

use std::borrow::Cow;

use egg::Id;
use itertools::Itertools;
use serde::Serialize;

use super::graph::{Added, Graph};
use super::rewriter::Rewriter;
use super::term::{Axes, Form};
use super::{Action, Phase, Rule};
use crate::interrupt;

/// Limits on the search for equal programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    /// The most terms that each phase may add, beyond a few for each term of the program.
    pub terms: usize,
    /// The most rounds in each phase.
    pub rounds: usize,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget { terms: 1500, rounds: 8 }
    }
}

/// Lets the budget grow with the program.
const TERMS_PER_WRITTEN_TERM: usize = 8;

/// What the rules did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Saturation {
    /// For each enabled rule.
    pub rules: Vec<RuleCounts>,
    /// The rounds that changed the e-graph.
    pub rounds: Vec<Round>,
    /// The first budget that cut a phase short: `terms` or `rounds`.
    pub stopped_by: Option<&'static str>,
}

/// What one rule did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RuleCounts {
    /// The rule's name.
    pub name: Cow<'static, str>,
    /// Equalities proposed.
    pub matches: usize,
    /// Those of them that were new.
    pub applications: usize,
    /// The terms that it added.
    pub terms: usize,
}

/// A round, and the size of the e-graph after it.
#[derive(Clone, Debug, Serialize)]
pub struct Round {
    /// `algebra`, `order`, `kernels` or `placements`.
    pub phase: &'static str,
    /// Terms in the e-graph.
    pub terms: usize,
    /// Classes of equal terms.
    pub classes: usize,
    /// This round's, for each of [`Saturation::rules`].
    pub applications: Vec<usize>,
}

/// In order. Placements are offered last.
const PHASES: [(Phase, &str); 3] =
    [(Phase::Algebra, "algebra"), (Phase::Order, "order"), (Phase::Kernels, "kernels")];

/// A saturation under way. Every call takes the same graph and rules.
#[derive(Clone)]
pub struct Saturator {
    pub report: Saturation,
    calls: f64,
    budget: Budget,
    /// A position in `PHASES`, or past it.
    phase: usize,
    /// What is left of the phase's rounds, and how many terms the graph may reach in it.
    rounds: usize,
    limit: usize,
    /// For each term, the size of its operands' classes when the phase's rules last saw it.
    seen: Vec<Option<usize>>,
    /// In the round under way.
    applications: Vec<usize>,
}

impl Rule<'_> {
    /// What its unions are labelled with. egg never frees a label, so a user's rule goes by its position.
    pub fn label(&self, position: usize) -> Cow<'_, str> {
        if matches!(self.action, Action::User { .. }) {
            position.to_string().into()
        } else {
            self.name.into()
        }
    }
}

impl Saturator {
    pub fn new(graph: &Graph, rules: &[Rule], mut budget: Budget, calls: f64) -> Saturator {
        let counts = |rule: &Rule| {
            let built_in = super::rules().map(|known| known.name).find(|&name| name == rule.name);
            let name = built_in.map_or_else(|| rule.name.to_string().into(), Cow::Borrowed);
            RuleCounts { name, ..RuleCounts::default() }
        };
        budget.terms = budget.terms.saturating_add(TERMS_PER_WRITTEN_TERM * graph.added.len());
        Saturator {
            report: Saturation { rules: rules.iter().map(counts).collect(), ..Saturation::default() },
            calls,
            budget,
            phase: 0,
            rounds: budget.rounds,
            limit: graph.added.len().saturating_add(budget.terms),
            seen: Vec::new(),
            applications: vec![0; rules.len()],
        }
    }

    pub fn is_finished(&self) -> bool {
        self.phase > PHASES.len()
    }

    pub fn finish(&mut self, graph: &mut Graph, rules: &[Rule]) {
        while self.step(graph, rules) {}
    }

    /// Goes on to recognizing kernels, as if the budget had run out.
    pub fn cut_short(&mut self, graph: &Graph) {
        while self.has_budget() {
            self.next_phase(graph);
        }
    }

    /// Runs the next round that changes the graph. Returns whether there was one.
    pub fn step(&mut self, graph: &mut Graph, rules: &[Rule]) -> bool {
        while let Some(&(phase, name)) = PHASES.get(self.phase) {
            if self.rounds == 0 {
                self.report.stopped_by.get_or_insert("rounds");
                self.next_phase(graph);
                continue;
            }
            self.rounds -= 1;
            let is_complete = self.round(graph, rules, phase);
            let counts = !is_complete || self.applications.iter().any(|&count| count > 0);
            if counts {
                self.end_round(graph, name);
            }
            if !(is_complete && counts) {
                self.next_phase(graph);
            }
            if counts {
                return true;
            }
        }
        let is_last = !self.is_finished();
        if is_last {
            self.offer_placements(graph, rules);
            self.phase += 1;
        }
        is_last
    }

    /// Recognition adds one term for each that it matches, so it needs no budget.
    fn has_budget(&self) -> bool {
        PHASES.get(self.phase).is_some_and(|&(phase, _)| phase != Phase::Kernels)
    }

    fn next_phase(&mut self, graph: &Graph) {
        self.phase += 1;
        self.seen.clear();
        (self.rounds, self.limit) = if self.has_budget() {
            (self.budget.rounds, graph.added.len().saturating_add(self.budget.terms))
        } else {
            (usize::MAX, usize::MAX)
        };
    }

    /// Returns whether the budget lasted.
    fn round(&mut self, graph: &mut Graph, rules: &[Rule], phase: Phase) -> bool {
        self.seen.resize(graph.added.len(), None);
        // Users before their operands, so that a budget is spent on whole statements first.
        for position in (0..self.seen.len()).rev() {
            if interrupt::check_turn(64 * position).is_err() {
                // Extraction, which comes next, passes the interruption on.
                return false;
            } else if graph.added.len() > self.limit {
                self.report.stopped_by.get_or_insert("terms");
                return false;
            }
            let children = graph.added[position].term.children.iter();
            // Only the algebra looks inside operands.
            let size =
                children.filter(|_| phase == Phase::Algebra).map(|&child| graph.terms(child).len()).sum();
            if self.seen[position].replace(size) != Some(size) {
                self.rewrite(graph, rules, phase, position);
            }
        }
        true
    }

    fn end_round(&mut self, graph: &mut Graph, phase: &'static str) {
        graph.rebuild();
        let (terms, classes) = (graph.egraph.total_number_of_nodes(), graph.egraph.number_of_classes());
        self.report.rounds.push(Round { phase, terms, classes, applications: self.applications.clone() });
        self.applications.fill(0);
    }

    fn count(&mut self, rule: usize, is_news: bool) {
        self.report.rules[rule].matches += 1;
        self.report.rules[rule].applications += usize::from(is_news);
        self.applications[rule] += usize::from(is_news);
    }

    fn rewrite(&mut self, graph: &mut Graph, rules: &[Rule], phase: Phase, position: usize) {
        let Added { class, term } = &graph.added[position];
        let (class, extents) = (*class, term.extents.to_vec());
        let form = Form::of(term, &(0..extents.len()).collect::<Axes>());
        let mut rewriter = Rewriter { graph, extents, calls: self.calls };
        for (number, rule) in rules.iter().enumerate() {
            let before = rewriter.graph.added.len();
            let (equals, one_way) = match rule.action {
                Action::Rewrite(own, rewrite) if own == phase => (rewrite(&mut rewriter, &form), false),
                Action::User { rewrite, one_way } if phase == Phase::Algebra && before <= self.limit => {
                    (rewrite(&mut rewriter, &form), one_way)
                }
                _ => continue,
            };
            for equal in equals {
                let equal = rewriter.trivial(&equal).map_or(equal, Form::view);
                let record = if one_way { Graph::refine } else { Graph::equate };
                let is_news = record(rewriter.graph, class, equal, &rewriter.extents, &rule.label(number));
                self.count(number, is_news);
            }
            self.report.rules[number].terms += rewriter.graph.added.len() - before;
        }
    }

    fn offer_placements(&mut self, graph: &mut Graph, rules: &[Rule]) {
        let classes: Vec<Id> = graph.egraph.classes().map(|class| class.id).sorted().collect();
        for (number, rule) in rules.iter().enumerate() {
            let Action::Offer(placement, accepts) = rule.action else { continue };
            for &class in &classes {
                if accepts(graph.facts(class)) {
                    self.count(number, graph.offer(class, placement, rule.name));
                    self.report.rules[number].terms += 1;
                }
            }
        }
        self.end_round(graph, "placements");
    }
}
