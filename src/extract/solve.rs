//! Finds the recipes for one class: which term, and which of its operands to store.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;

use super::Extractor;
use super::failures::Attempt;
use super::fragment::{Child, Fragment};
use super::recipe::{Draft, Method, Recipe};
use crate::backend::{Hazards, Work};
use crate::element::Op;
use crate::rules::{Head, Term};

/// A rewrite that can cancel must gain this factor, on work of at least this many nanoseconds.
const CANCELLING_GAIN: f64 = 10.0;
const CANCELLING_WORK: f64 = 1e6;
/// No step is quicker than this many nanoseconds for each element that it visits.
const QUICKEST_VISIT: f64 = 0.02;
/// Storing a part of a step is tried once the step takes this many nanoseconds for each of that part's entries.
const SLOW_ENTRY: f64 = 1.5;
const SLOW_TEST: f64 = 30.0;
/// For this many of a class's terms, and this many operands of each, the other choice is tried.
const TERMS_REFINED: usize = 2;
const MOST_REFINED: usize = 16;
/// A statement that needs more steps than this is taken as paid for, unless it dwarfs them.
const LONGEST_HISTORY: usize = 128;

pub struct Solution {
    /// The best for each layout, starting with the one that an output or a shared class would take.
    pub recipes: Vec<Rc<Recipe>>,
    /// The best for each term, cheapest first.
    pub alternatives: Vec<Rc<Recipe>>,
}

/// The recipes found so far for a class.
#[derive(Default)]
pub struct Found {
    by_layout: Vec<Rc<Recipe>>,
    /// The best since the last `take_latest`.
    latest: Option<Rc<Recipe>>,
}

fn total(recipe: &Recipe) -> f64 {
    recipe.needs.total()
}

fn cheaper(a: &Rc<Recipe>, b: &Rc<Recipe>) -> std::cmp::Ordering {
    total(a).total_cmp(&total(b))
}

impl Found {
    pub fn best(&self) -> f64 {
        self.by_layout.iter().map(|recipe| total(recipe)).fold(f64::INFINITY, f64::min)
    }

    /// Beyond this total, converting the best recipe beats a recipe in any other layout.
    pub fn bound(&self) -> f64 {
        self.by_layout
            .iter()
            .map(|recipe| total(recipe) + 2.0 * recipe.layout.bytes + 1e3)
            .fold(f64::INFINITY, f64::min)
    }

    pub fn add(&mut self, recipe: Rc<Recipe>) {
        if self.latest.as_ref().is_none_or(|latest| total(&recipe) < total(latest)) {
            self.latest = Some(recipe.clone());
        }
        let key = |recipe: &Recipe| (recipe.layout.pattern, recipe.layout.ty.clone());
        match self.by_layout.iter_mut().find(|known| key(known) == key(&recipe)) {
            Some(known) if total(known) <= total(&recipe) => {}
            Some(known) => *known = recipe,
            None => self.by_layout.push(recipe),
        }
    }
}

impl<'g> Extractor<'g> {
    pub(super) fn solve(&mut self, class: Id) -> Option<Rc<Solution>> {
        if let Some(solution) = self.solved.get(&class) {
            return Some(solution.clone());
        }
        let solution = Rc::new(self.attempt(class, Attempt::Solve, |extractor| extractor.search(class))?);
        // Settling a long program's history now and then keeps each recipe's list of steps short.
        let (needs, own) = (&solution.recipes[0].needs, solution.recipes[0].nanoseconds);
        if needs.len() > LONGEST_HISTORY && own < needs.total() / 10.0 && self.statements.contains(&class) {
            self.paid.push(class);
        }
        self.solved.insert(class, solution.clone());
        Some(solution)
    }

    fn search(&mut self, class: Id) -> Option<Solution> {
        let graph = self.problem.graph;
        let terms = graph.terms(class);
        if let Some(input) =
            terms.iter().find_map(|term| if let Head::Input(input) = term.head { Some(input) } else { None })
        {
            return Some(Solution { recipes: vec![self.input(class, input)], alternatives: Vec::new() });
        }
        let (mut found, mut alternatives) = (Found::default(), Vec::new());
        let mut guesses: Vec<(Fragment, Rc<Recipe>)> = Vec::new();
        let computing = terms.iter().filter(|term| !matches!(term.head, Head::Store(_)));
        // Likely winners first, so that their price rules others out unseen. Expansions need the final price.
        let keyed = computing.map(|term| (term.head == Head::Expanded, self.least_work(term), term));
        for (expands, least, term) in
            keyed.sorted_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).collect_vec()
        {
            let is_wanted =
                self.detour.is_some() || self.share(least, 0.0, graph.facts(class).constant) < found.bound();
            let fragment = if expands {
                self.expansion(class, term, &mut found);
                // Refining another term could displace a forced expansion.
                guesses.retain(|_| !graph.egraph.analysis.forces_expansions);
                None
            } else if is_wanted {
                self.try_term(class, term, &mut found)
            } else {
                None
            };
            let Some(recipe) = found.latest.take() else { continue };
            guesses.extend(fragment.map(|fragment| (fragment, recipe.clone())));
            alternatives.push(recipe);
        }
        for (fragment, recipe) in guesses.into_iter().k_smallest_by(TERMS_REFINED, |a, b| cheaper(&a.1, &b.1))
        {
            if total(&recipe) < 2.0 * found.bound() {
                self.refine(fragment, recipe, &mut found);
                alternatives.extend(found.latest.take());
            }
        }
        alternatives.sort_by(cheaper);
        let mut recipes = match self.detour {
            Some((other, rank)) if other == class && rank < alternatives.len() => {
                vec![alternatives[rank].clone()]
            }
            _ => found.by_layout.into_iter().sorted_by(cheaper).collect(),
        };
        if let Some(output) =
            self.wanted.get(&class).cloned().and_then(|wanted| self.as_wanted(&recipes, &wanted))
        {
            recipes.insert(0, output);
        }
        recipes.truncate(if self.paid.contains(&class) { 1 } else { usize::MAX });
        (!recipes.is_empty()).then_some(Solution { recipes, alternatives })
    }

    /// A time that no recipe with this term at its root can beat.
    fn least_work(&self, term: &Term) -> f64 {
        // A library call is tried before the loops for the same term.
        let discount = if matches!(term.head, Head::Call(_)) { 0.5 } else { 1.0 };
        self.problem.graph.visits(term) * QUICKEST_VISIT * discount / self.problem.threads as f64
    }

    /// Prices a term with the likeliest choice of operands to store.
    fn try_term(&mut self, class: Id, term: &'g Term, found: &mut Found) -> Option<Fragment<'g>> {
        match term.head {
            Head::Call(routine) => {
                self.price_call(class, term, routine, found);
                return None;
            }
            Head::View if term.uses[0].0.len() == term.rank && term.uses[0].0.iter().all_unique() => {
                self.aliases(class, term, false, found);
                // Only an output's own layout may be missing from the operand's.
                if !self.wanted.contains_key(&class) {
                    return None;
                }
            }
            _ => {}
        }
        let fragment = self.likeliest(class, term, found.bound())?;
        self.price_loops(&fragment, found);
        if found.latest.is_some() || found.best().is_finite() {
            return Some(fragment);
        }
        // It had too many labels for one kernel.
        let stored =
            Fragment::new(class, term, term.children.iter().map(|&child| Child::Stored(child)).collect());
        self.price_loops(&stored, found);
        Some(stored)
    }

    /// Offers the operand's recipes as the class's own.
    fn aliases(&mut self, class: Id, term: &Term, cancels: bool, found: &mut Found) {
        let Some(solution) = self.solve(term.children[0]) else { return };
        let axes: Vec<usize> = (0..term.rank).sorted_by_key(|&axis| term.uses[0].0[axis]).collect();
        for recipe in &solution.recipes {
            let mut layout = recipe.layout.permuted(&axes);
            layout.pattern = Some(recipe.operand().pattern);
            let draft = Draft::new(class, layout, Method::Alias, vec![recipe.clone()], Work::default());
            found.add(self.cook(Draft {
                cancels,
                terms: [(class, self.problem.graph.index_of(class, term))].into(),
                ..draft
            }));
        }
    }

    fn expansion(&mut self, class: Id, term: &Term, found: &mut Found) {
        let (plain, analysis) = (found.best(), &self.problem.graph.egraph.analysis);
        let calls = if self.problem.graph.facts(class).constant { self.problem.calls } else { 1.0 };
        if plain * calls >= CANCELLING_WORK || analysis.forces_expansions {
            let mut expanded = Found::default();
            self.aliases(class, term, true, &mut expanded);
            if analysis.forces_expansions && expanded.best().is_finite() {
                return *found = expanded;
            }
            // The margin pays for the calls that need a fallback, so a fallback itself needs none.
            let gain = if analysis.hazards == Hazards::default() { CANCELLING_GAIN } else { 1.0 };
            let worthwhile = expanded.by_layout.into_iter().filter(|recipe| total(recipe) * gain <= plain);
            worthwhile.for_each(|recipe| found.add(recipe));
        }
    }

    /// Tries the other choice for each operand in turn, and keeps what helps.
    fn refine(&mut self, mut fragment: Fragment<'g>, mut recipe: Rc<Recipe>, found: &mut Found) {
        let visits = self.problem.graph.visits(fragment.term);
        let children: Vec<Child> = fragment
            .descendants()
            .into_iter()
            .unique_by(|child| child.class())
            .take(MOST_REFINED)
            .cloned()
            .collect();
        let mut improved = None;
        for child in children {
            let class = child.class();
            let other = match &child {
                Child::Stored(_) if self.may_inline(class) => {
                    self.inline(class, visits).map(|(inner, _)| Child::Inline(inner))
                }
                Child::Inline(inner) if inner.term.rank > 0 && !matches!(inner.term.head, Head::View) => {
                    // A test or cast is quicker to repeat than to load, unless storing it spares the step a dense loop.
                    let is_test = matches!(inner.term.head, Head::Apply(op) if op.is_comparison() || matches!(op, Op::Cast(_)));
                    let per_entry = recipe.nanoseconds / self.problem.graph.facts(class).entries();
                    let is_at_hand = !is_test && self.solved.contains_key(&class);
                    (is_at_hand || per_entry > if is_test { SLOW_TEST } else { SLOW_ENTRY })
                        .then_some(Child::Stored(class))
                }
                _ => None,
            };
            let Some(changed) = other.map(|other| fragment.with(class, &other)) else { continue };
            self.price_loops(&changed, found);
            if let Some(better) = found.latest.take().filter(|better| total(better) < total(&recipe)) {
                (fragment, recipe, improved) = (changed, better.clone(), Some(better));
            }
        }
        found.latest = improved;
    }
}
