//! Decides which steps of a plan need run-time guards.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::recipe::{Method, Recipe};
use crate::backend::{Guard, Routine};
use crate::element::{DType, Op, Reduction};
use crate::rules::{Graph, Head, Rarity, Term};

/// The operands of a sum or product that can change its magnitude, each with whether it is inverted.
type Operands = Vec<(Id, bool)>;

/// Finds the e-nodes of a plan that compute values which the written program does not.
pub struct GuardPlanner<'g> {
    graph: &'g Graph,
    /// The sums, and the products, of the program as written.
    written: FxHashSet<(Op, Operands)>,
    /// How many different written sums and products each class has.
    written_counts: FxHashMap<Id, usize>,
    /// The classes whose overflow or underflow could reach a regrouped e-node.
    exposed: FxHashSet<Id>,
}

impl<'g> GuardPlanner<'g> {
    pub fn new(graph: &'g Graph, steps: &[Rc<Recipe>]) -> GuardPlanner<'g> {
        let mut planner = GuardPlanner {
            graph,
            written: Default::default(),
            written_counts: Default::default(),
            exposed: Default::default(),
        };
        for added in &graph.added[..graph.written_count] {
            if let Some(arithmetic) = planner.arithmetic(&added.term) {
                let has_operands = !arithmetic.1.is_empty();
                *planner.written_counts.entry(graph.find(added.class)).or_default() +=
                    usize::from(has_operands);
                planner.written.insert(arithmetic);
            }
        }
        let computed = steps.iter().flat_map(|step| step.terms.iter());
        let mut pending = computed
            .filter(|&&(class, index)| planner.is_regrouped(class, index))
            .map(|&(class, _)| class)
            .collect_vec();
        while let Some(class) = pending.pop() {
            if planner.exposed.insert(class) {
                let is_transparent =
                    |term: &&Term| term.head == Head::View || planner.arithmetic(term).is_some();
                pending
                    .extend(graph.terms(class).iter().filter(is_transparent).flat_map(|term| &term.children));
            }
        }
        planner
    }

    /// The operation and operands of a floating-point sum or product. A square counts as a product.
    fn arithmetic(&self, term: &Term) -> Option<(Op, Operands)> {
        let graph = self.graph;
        let dtype = graph.facts(*term.children.first()?).dtype;
        let operands = term.children.iter().zip(&term.uses).map(|(&child, used)| (graph.find(child), used.1));
        let is_unit = |class: Id| {
            let is_mask = |term: &Term| {
                matches!(term.head, Head::Apply(Op::Cast(_)))
                    && graph.facts(term.children[0]).dtype == DType::Bool
            };
            graph.facts(class).literal().is_some_and(|value| value.to_complex().norm() == 1.0)
                || graph.terms(class).iter().any(is_mask)
        };
        let is_square = || graph.facts(term.children[1]).literal().is_some_and(|power| power.to_f64() == 2.0);
        match term.head {
            _ if !dtype.is_inexact() => None,
            Head::Apply(Op::Pow) if is_square() => {
                Some((Op::Mul, vec![(graph.find(term.children[0]), false); 2]))
            }
            Head::Join { combine: Op::Add, fold: None } => Some((Op::Add, operands.sorted().collect())),
            Head::Join { combine: Op::Mul, .. } | Head::Call(_) => {
                let skipped = usize::from(term.head == Head::Call(Routine::SddmmMask));
                Some((
                    Op::Mul,
                    operands.skip(skipped).filter(|&(class, _)| !is_unit(class)).sorted().collect(),
                ))
            }
            _ => None,
        }
    }

    /// Whether the e-node at `index` of `class` can overflow or underflow where the written program does not.
    fn is_regrouped(&self, class: Id, index: usize) -> bool {
        let term = &self.graph.terms(class)[index];
        let Some(arithmetic @ (op, operands)) = &self.arithmetic(term) else { return false };
        let (written_count, folds) =
            (self.written_counts.get(&class).copied(), term.rank < term.extents.len());
        let is_masked = operands.len() < term.children.len();
        match (op, operands.len()) {
            _ if matches!(term.head, Head::Join { fold: Some(Reduction::Prod), .. }) => true,
            (Op::Mul, 3..) => true,
            (Op::Mul, 0) => false,
            (Op::Mul, 1) if !folds => operands[0].1 && !self.written.contains(arithmetic),
            // Two written forms of one value share a class, and each may have been chosen to stay in range.
            _ if written_count > Some(1) => true,
            (Op::Mul, 1) => written_count.is_none(),
            _ => !self.written.contains(arithmetic) || folds && written_count.is_none() && !is_masked,
        }
    }

    /// The guards of the step `recipe`, in the order of their hazards. `is_expansion` says that it adds up an expansion.
    pub fn guards(&self, recipe: &Recipe, is_expansion: bool) -> Vec<Guard> {
        let (graph, dtype) = (self.graph, recipe.layout.ty.dtype());
        let terms = || recipe.terms.iter().map(|&(class, index)| (class, index, &graph.terms(class)[index]));
        let can_leave_range = |(class, _, term): (Id, usize, &Term)| {
            let rounds = |(_, operands): (Op, Operands)| {
                operands.len() > 1
                    || term.rank < term.extents.len()
                    || operands.iter().any(|operand| operand.1)
            };
            self.exposed.contains(&class) && self.arithmetic(term).is_some_and(rounds)
        };
        let rounds_totals = matches!(recipe.method, Method::Loops { .. })
            && recipe.terms.is_empty()
            && self.exposed.contains(&recipe.class);
        let has_unguarded_zeros =
            |operand: &Rc<Recipe>| operand.layout.hollow || operand.layout.ty.format().is_padded();
        let is_distribution = |(class, index, term): (Id, usize, &Term)| {
            term.head == Head::SUM && !graph.multiplied_out.is_empty() && self.is_regrouped(class, index)
        };
        let can_be_nan = dtype.is_inexact() && dtype == dtype.working();
        let is_library_call = matches!(recipe.method, Method::Call { .. });
        let candidates = [
            (Guard::RANGE, rounds_totals || terms().any(can_leave_range)),
            (
                Guard::LIBRARY,
                can_be_nan && is_library_call && recipe.operands.iter().any(has_unguarded_zeros),
            ),
            (Guard::INFINITY, can_be_nan && (is_expansion || terms().any(is_distribution))),
        ];
        let counts = terms().filter_map(|(.., term)| {
            if let Head::Rare(Rarity::Exceptional(guard)) = term.head { guard } else { None }
        });
        let needed =
            candidates.into_iter().filter_map(|(guard, is_needed)| is_needed.then_some(guard)).chain(counts);
        needed.filter(|guard| !graph.egraph.analysis.hazards.contains(guard.hazard)).collect()
    }
}
