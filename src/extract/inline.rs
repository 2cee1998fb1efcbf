//! A first guess at which operands of a term to store, and which to compute in place.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;

use super::Extractor;
use super::failures::Attempt;
use super::fragment::{Child, Fragment};
use crate::element::{DType, Op};
use crate::rules::{Head, Placement, Term};

/// The most terms inlined under one operand. It keeps kernels quick to compile.
const LARGEST_INLINE: usize = 64;
/// How many of a class's terms are compared for inlining.
const INLINE_TERMS: usize = 6;
/// A rough price in nanoseconds for one operation, where only the order of two guesses matters.
const ROUGH_OPERATION: f64 = 0.5;
const ROUGH_FUNCTION: f64 = 5.0;

fn is_dear(term: &Term) -> bool {
    matches!(term.head, Head::Apply(op) if op.is_transcendental() && op.arity() == 1)
}

impl<'g> Extractor<'g> {
    /// A step's likeliest fragment with this term at its root, unless an operand alone costs `bound`.
    pub(super) fn likeliest(&mut self, class: Id, term: &'g Term, bound: f64) -> Option<Fragment<'g>> {
        let (fragment, _) = self.fragment(class, term, self.problem.graph.visits(term), bound)?;
        let (stored, inlined): (Vec<&Child>, Vec<&Child>) =
            fragment.descendants().into_iter().partition(|child| matches!(child, Child::Stored(_)));
        let recipes = |child: &Child| {
            self.solved.get(&child.class()).into_iter().flat_map(|solution| &solution.recipes)
        };
        let needs =
            self.needs(&stored.into_iter().filter_map(|child| recipes(child).next()).cloned().collect_vec());
        // What the stored operands need anyway is free to read.
        let free = inlined
            .into_iter()
            .filter(|child| recipes(child).any(|recipe| needs.has(recipe)))
            .map(Child::class);
        Some(
            free.unique()
                .fold(fragment.clone(), |fragment, class| fragment.with(class, &Child::Stored(class))),
        )
    }

    pub(super) fn may_inline(&self, class: Id) -> bool {
        let graph = self.problem.graph;
        let must_materialize =
            graph.terms(class).iter().any(|term| matches!(term.head, Head::Input(_) | Head::Rare(_)));
        !must_materialize
            && !graph.is_sealed(class)
            && !self.active.contains(&class)
            && (graph.offers(class, Placement::Inline) || !self.statements.contains(&class))
    }

    /// A term with the likeliest choice for each operand, when it is evaluated at `visits` places.
    /// Returns a rough price too, and nothing if that reaches `bound`.
    fn fragment(
        &mut self,
        class: Id,
        term: &'g Term,
        visits: f64,
        bound: f64,
    ) -> Option<(Fragment<'g>, f64)> {
        let (mut children, mut price) = (
            Vec::new(),
            visits
                * if is_dear(term) { ROUGH_FUNCTION } else { ROUGH_OPERATION * term.children.len() as f64 },
        );
        for &child in &term.children {
            let is_stored =
                matches!(term.head, Head::Window(_)) || !self.is_best_inline(class, child, visits);
            let inlined = (!is_stored).then(|| self.inline(child, visits)).flatten();
            let (choice, cost) = match inlined.filter(|(inner, _)| inner.size <= LARGEST_INLINE) {
                Some((inner, cost)) => (Child::Inline(inner), cost),
                None => {
                    let solution = self.solve(child)?;
                    let cost = solution
                        .recipes
                        .iter()
                        .map(|recipe| self.price_of(recipe))
                        .fold(f64::INFINITY, f64::min);
                    (Child::Stored(child), Some(cost).filter(|&cost| cost < bound || self.detour.is_some())?)
                }
            };
            children.push(choice);
            price += cost;
        }
        Some((Fragment::new(class, term, children), price))
    }

    /// Whether an operand that `reader` needs at `visits` places is likely to be best left unstored.
    fn is_best_inline(&self, reader: Id, class: Id, visits: f64) -> bool {
        let graph = self.problem.graph;
        let (terms, entries) = (graph.terms(class), graph.facts(class).entries());
        if terms.iter().any(|term| matches!(term.head, Head::Const(_) | Head::Index | Head::Constraint(_))) {
            return self.may_inline(class);
        }
        let is_hoisted =
            graph.facts(class).constant && !graph.facts(reader).constant && self.problem.calls > 1.0;
        let is_relabelling = |term: &Term| matches!(term.head, Head::View | Head::Window(_) | Head::Store(_));
        let is_mask = |term: &Term| matches!(term.head, Head::Apply(op) if op.is_comparison() || matches!(op, Op::Cast(_)));
        let folds = terms.iter().any(|term| term.rank < term.extents.len());
        if graph.egraph.analysis.forces_expansions && terms.iter().any(|term| term.head == Head::Expanded) {
            return false;
        }
        // A sign-extending load costs no more than a load from a widened copy.
        let widens_integer = |term: &Term| {
            term.head == Head::Apply(Op::Cast(DType::I64)) && graph.facts(term.children[0]).dtype.is_integer()
        };
        let is_preferred =
            if entries > 2.0 * visits || terms.iter().any(widens_integer) || terms.iter().all(is_relabelling)
            {
                true
            } else if is_hoisted {
                terms.iter().any(is_mask) && 2.0 * entries >= visits
            } else {
                !folds
                    && (2.0 * entries >= visits
                        || graph.facts(class).shape.is_empty() && !terms.iter().any(is_dear))
            };
        is_preferred && self.may_inline(class) && !self.paid.contains(&class)
    }

    /// The likeliest way to compute a class inside a reader that needs it at `visits` places.
    pub(super) fn inline(&mut self, class: Id, visits: f64) -> Option<(Rc<Fragment<'g>>, f64)> {
        let key = (class, visits.log2() as i32);
        if let Some(known) = self.inlined.get(&key) {
            return Some(known.clone());
        }
        let (fragment, price) =
            self.attempt(class, Attempt::Inline, |extractor| extractor.cheapest_inline(class, visits))?;
        Some(self.inlined.entry(key).insert_entry((Rc::new(fragment), price)).get().clone())
    }

    fn cheapest_inline(&mut self, class: Id, visits: f64) -> Option<(Fragment<'g>, f64)> {
        let graph = self.problem.graph;
        let terms = graph
            .terms(class)
            .iter()
            .filter(|term| !matches!(term.head, Head::Call(_) | Head::Store(_) | Head::Expanded));
        let entries = graph.facts(class).entries().max(1.0);
        let by_work =
            terms.map(|term| (graph.visits(term) / entries, term)).sorted_by(|a, b| a.0.total_cmp(&b.0));
        let mut best: Option<(Fragment, f64)> = None;

        for (fan, term) in by_work.take(INLINE_TERMS).collect_vec() {
            let bound = best.as_ref().map_or(f64::INFINITY, |&(_, price)| price);
            let visits = visits.min(if term.rank == 0 { 1.0 } else { f64::INFINITY }) * fan.max(1.0);
            if visits * ROUGH_OPERATION < bound {
                best = self.fragment(class, term, visits, bound).filter(|&(_, price)| price < bound).or(best);
            }
        }
        best
    }
}
