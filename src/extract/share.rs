//! Whole plans. A first greedy pass cannot see that a tensor is worth storing for two readers, so
//! later passes take some tensors as paid for, and keep the result if the plan gets cheaper.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::recipe::{Method, Recipe};
use super::{Extractor, Problem, Wanted};
use crate::interrupt;
use crate::rules::{Head, Operand};

/// The most classes that get a pass of their own.
const MOST_PASSES: usize = 6;
/// A pass is tried only for a class that could save this share of the plan's time.
const SMALLEST_SAVING: f64 = 0.02;
/// A rough price in nanoseconds for computing one entry again.
const RECOMPUTED_ENTRY: f64 = 2.0;

/// The recipe for each output.
type Plan = Vec<Rc<Recipe>>;

impl<'g> Extractor<'g> {
    pub(super) fn new(problem: Problem<'g>) -> Extractor<'g> {
        let graph = problem.graph;
        let mut extractor = Extractor {
            problem,
            wanted: FxHashMap::default(),
            statements: graph.statements.iter().map(|statement| graph.find(statement.class)).collect(),
            solved: FxHashMap::default(),
            inlined: FxHashMap::default(),
            active: Vec::new(),
            failures: Default::default(),
            transposes: true,
            paid: graph.sealed.iter().map(|&class| graph.find(class)).collect(),
            detour: None,
            conversions: FxHashMap::default(),
            recipes_made: 0,
        };
        for (class, wanted) in extractor.outputs() {
            extractor.wanted.entry(class).or_insert(wanted);
            extractor.paid.push(class);
        }
        extractor
    }

    /// Each output's class, and what it wants on that class's axes.
    fn outputs(&self) -> Vec<(Id, Wanted)> {
        let Problem { program, graph, outputs, .. } = self.problem;
        let of = |(&statement, wanted): (&usize, &Wanted)| {
            let Operand { class, axes, .. } = &graph.statements[statement];
            let levels: Vec<usize> = wanted
                .format
                .axes()
                .map(|own| axes.iter().position(|&axis| axis == own).expect("a transposition"))
                .collect();
            (graph.find(*class), Wanted { format: wanted.format.clone().ordered(&levels), fill: wanted.fill })
        };
        program.outputs.iter().zip(outputs).map(of).collect()
    }

    fn plan(&mut self) -> crate::Result<Plan> {
        let mut plan: Plan = Vec::new();
        for (class, wanted) in self.outputs() {
            let solution = self.solve(class);
            interrupt::check()?;
            let solution = solution.expect("the program as written is always a candidate");
            let recipe = &solution.recipes[0];
            let stored = recipe.stored();
            let is_fresh = !stored.constant
                && !matches!(stored.method, Method::Input(_))
                && plan.iter().all(|other| other.stored().id != stored.id);
            plan.push(if is_fresh && wanted.accepts(&recipe.layout.ty) {
                recipe.clone()
            } else {
                self.copy(recipe, &wanted)?
            });
        }
        Ok(plan)
    }

    fn shared_plan(&mut self) -> crate::Result<Plan> {
        let mut best = self.plan()?;
        let mut tried: Vec<Id> = Vec::new();
        while let Some(class) = self
            .shareable(&best)
            .into_iter()
            .find(|class| !tried.contains(class))
            .filter(|_| tried.len() < MOST_PASSES)
        {
            tried.push(class);
            let before = (self.solved.clone(), self.paid.clone());
            self.paid.push(class);
            self.forget(class);
            let shared = self.plan()?;
            if self.cost(&shared) < self.cost(&best) {
                best = shared;
            } else {
                (self.solved, self.paid) = before;
            }
        }
        Ok(best)
    }

    /// The best plan, and then some others that differ from it in one step.
    pub(super) fn plans(&mut self, runners_up: usize) -> crate::Result<Vec<Plan>> {
        let mut best = self.shared_plan()?;
        // An early step that gains a little from a transposed operand can cost the later ones more.
        let is_transposition = |step: &Rc<Recipe>| {
            let axes = |recipe: &Recipe| recipe.layout.ty.format().axes().collect_vec();
            matches!(step.method, Method::Convert)
                && step.operand().is_sparse()
                && axes(step) != axes(&step.operands[0])
        };
        let steps = Recipe::all(&best);
        if steps.iter().any(is_transposition) && steps.iter().any(|step| step.layout.pattern.is_some()) {
            let mut plain = Extractor { transposes: false, ..Extractor::new(self.problem) };
            let other = plain.shared_plan()?;
            if plain.cost(&other) < self.cost(&best) {
                (*self, best) = (plain, other);
            }
        }
        let mut others = Vec::new();
        // Each detour plans again, so only the dearest steps get them.
        let steps = Recipe::all(&best).into_iter().sorted_by(|a, b| b.nanoseconds.total_cmp(&a.nanoseconds));
        let classes = steps.map(|recipe| recipe.class).unique().take(runners_up.max(10)).collect_vec();
        let before = self.solved.clone();
        for class in classes.into_iter().filter(|_| runners_up > 0) {
            for rank in 1..=runners_up {
                self.detour = Some((class, rank));
                self.forget(class);
                let plan = self.plan()?;
                let exists =
                    self.solved.get(&class).is_some_and(|solution| rank < solution.alternatives.len());
                self.solved = before.clone();
                if !exists {
                    break;
                }
                others.push((self.cost(&plan), plan));
            }
        }
        let is_same = |a: f64, b: f64| (a - b).abs() <= 1e-9 * a;
        let least = self.cost(&best);
        let distinct =
            others.into_iter().sorted_by(|a, b| a.0.total_cmp(&b.0)).dedup_by(|a, b| is_same(a.0, b.0));
        Ok([best]
            .into_iter()
            .chain(distinct.filter(|other| !is_same(other.0, least)).map(|other| other.1).take(runners_up))
            .collect())
    }

    /// Drops the solutions that a change to this class could affect.
    fn forget(&mut self, class: Id) {
        let graph = self.problem.graph;
        self.inlined.clear();
        let (mut pending, mut seen) = (vec![class], FxHashSet::from_iter([class]));
        while let Some(class) = pending.pop() {
            self.solved.remove(&class);
            pending.extend(
                graph.egraph[class]
                    .parents()
                    .map(|parent| graph.find(parent))
                    .filter(|&parent| seen.insert(parent)),
            );
        }
    }

    /// The classes that one step of the plan computes and another could use, the most promising first.
    fn shareable(&self, plan: &Plan) -> Vec<Id> {
        let (graph, steps) = (self.problem.graph, Recipe::all(plan));
        let mut makers: FxHashMap<Id, Vec<usize>> = FxHashMap::default();
        for (position, step) in steps
            .iter()
            .enumerate()
            .filter(|(_, step)| matches!(step.method, Method::Loops { .. } | Method::Call { .. }))
        {
            step.inlined
                .iter()
                .chain([&step.class])
                .unique()
                .for_each(|&class| makers.entry(class).or_default().push(position));
        }
        let is_trivial = |class: Id| {
            let is_cheap = |head: &Head| {
                matches!(head, Head::Apply(op) if !op.is_transcendental())
                    || !matches!(head, Head::Apply(_) | Head::Join { .. } | Head::Call(_) | Head::Store(_))
            };
            graph.terms(class).iter().any(|term| is_cheap(&term.head))
        };
        let missed = |class: Id, own: &[usize]| {
            let readers = graph.egraph[class]
                .parents()
                .map(|parent| graph.find(parent))
                .filter(|&parent| parent != class);
            let mut reading = readers.filter_map(|parent| makers.get(&parent)).flatten();
            own.len() > 1
                || reading.any(|&reader| {
                    reader != own[0]
                        && Recipe::all(&steps[reader..=reader])
                            .iter()
                            .all(|under| under.id != steps[own[0]].id)
                })
        };
        let saving = |class: Id, own: &[usize]| {
            let facts = graph.facts(class);
            let per_entry =
                graph.terms(class).iter().map(|term| graph.visits(term)).fold(facts.entries(), f64::max);
            own.iter()
                .map(|&maker| {
                    self.share(
                        steps[maker].nanoseconds.min(RECOMPUTED_ENTRY * per_entry),
                        0.0,
                        steps[maker].constant,
                    )
                })
                .fold(0.0, f64::max)
        };
        let least = SMALLEST_SAVING * self.cost(plan);
        let candidates =
            makers.iter().filter(|&(class, _)| !self.paid.contains(class) && !is_trivial(*class));
        let savings = candidates
            .map(|(&class, own)| (saving(class, own), class, own))
            .filter(|&(saving, class, own)| saving >= least && missed(class, own));
        // Later classes contain earlier ones, so among equals they save more.
        savings.sorted_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1))).map(|(_, class, _)| class).collect()
    }
}
