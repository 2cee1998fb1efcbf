//! Prices a call to a library kernel, with each format that its operands could be brought into.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;

use super::Extractor;
use super::accumulate::max_degree;
use super::convert::compressed;
use super::fragment::{Child, Fragment};
use super::recipe::{Draft, Layout, Method, Recipe};
use super::solve::Found;
use crate::backend::{Routine, Unit, Work};
use crate::element::Scalar;
use crate::rules::{Head, Placement, Roles, Term, roles};
use crate::tensor::{Format, Statistics};

/// An operand as a routine sees it.
struct Choice {
    recipe: Rc<Recipe>,
    layout: Layout,
    statistics: Statistics,
}

pub fn roles_in(routine: Routine, term: &Term) -> Roles {
    let axes: Vec<&[usize]> = term.uses.iter().map(|(axes, _)| &axes[..]).collect();
    roles(routine, &axes, |label| label < term.rank).expect("a call's operands line up with its routine")
}

impl<'g> Extractor<'g> {
    /// The recipes that could serve as one operand, whose axes the routine takes in this order.
    fn choices(
        &mut self,
        routine: Routine,
        position: usize,
        class: Id,
        axes: &[usize],
    ) -> Option<Vec<Choice>> {
        let (graph, solution) = (self.problem.graph, self.solve(class)?);
        let cheapest =
            solution.recipes.iter().min_by(|a, b| self.price_of(a).total_cmp(&self.price_of(b)))?;
        let (layout, mut formats) = (&cheapest.layout, Vec::new());
        if !routine.takes_sparse(position) {
            formats.extend(graph.offers(class, Placement::Dense).then(|| Format::dense(axes.len())));
        } else if !layout.ty.format().is_dense() {
            let seen = layout.permuted(axes);
            if graph.offers(class, Placement::Compressed) {
                formats.push(compressed(&(0..axes.len()).collect_vec(), seen.ty.shape(), seen.entries.count));
            }
            if graph.offers(class, Placement::Packed) && cheapest.constant && self.problem.calls > 1.0 {
                formats.extend(self.problem.backend.formats(routine, position, &seen.ty, &seen.statistics()));
            }
        }
        let mut recipes = solution.recipes.clone();
        for format in formats {
            let format = format.clone().ordered(&format.axes().map(|role| axes[role]).collect_vec());
            let is_plain = !format.is_uniform() && format == format.clone().with_widths(None, None);
            if !(is_plain && layout.ty.format().same_levels(&format)) {
                recipes.extend(self.converted(cheapest, &format));
            }
        }
        let fitting = recipes
            .into_iter()
            .filter(|recipe| recipe.layout.ty.format().is_dense() != routine.takes_sparse(position));
        let choice = |recipe: Rc<Recipe>| {
            let layout = recipe.layout.permuted(axes);
            Choice { statistics: layout.statistics(), layout, recipe }
        };
        Some(fitting.map(choice).collect())
    }

    pub(super) fn price_call(
        &mut self,
        class: Id,
        term: &'g Term,
        routine: Routine,
        found: &mut Found,
    ) -> Option<()> {
        let (graph, roles) = (self.problem.graph, roles_in(routine, term));
        let facts = graph.facts(class);
        if !self.problem.backend.has(routine, facts.dtype) {
            return None;
        }
        let mut choices = Vec::new();
        for (position, (&child, axes)) in term.children.iter().zip(&roles.operands).enumerate() {
            choices.push(self.choices(routine, position, child, axes)?);
        }
        let built =
            Fragment::new(class, term, term.children.iter().map(|&child| Child::Stored(child)).collect())
                .build(graph)?;
        // The class's axis `k` is the routine's axis `axes[k]`.
        let axes = (0..term.rank).sorted_by_key(|&axis| roles.result[axis]).collect_vec();
        for chosen in choices.iter().multi_cartesian_product() {
            let described = chosen.iter().map(|choice| (&choice.layout.ty, &choice.statistics)).collect_vec();
            let Some(offer) = self.problem.backend.offer(routine, &described) else { continue };
            let zero = Scalar::zero(facts.dtype);
            let layout = match routine {
                Routine::Sddmm | Routine::SddmmMask => {
                    self.on_pattern(class, &chosen[0].recipe, chosen[0].layout.permuted(&axes), zero)
                }
                Routine::Spgemm => {
                    self.layout(class, &Format::csr().ordered(&roles.result), zero, None).ok()?
                }
                _ => self.layout(class, &Format::dense(term.rank).ordered(&roles.result), zero, None).ok()?,
            };
            let extent = chosen[0].layout.ty.shape()[1];
            let degree = max_degree(&chosen[0].recipe, [roles.operands[0][0]].into_iter());
            let terms = if offer.scatters { degree.unwrap_or(extent as f64) } else { 0.0 };
            let Some(accumulation) = self.library_accumulation(facts.dtype, terms) else { continue };
            let mut work = Work::of(&[(Unit::Library, offer.nanoseconds)]);
            accumulation.count_flushes(extent, &layout, &mut work);
            let types = chosen.iter().map(|choice| choice.layout.ty.clone()).collect();
            let method = Method::Call {
                routine,
                types,
                kernel: built.kernel.clone(),
                reads: built.reads.clone(),
                offer,
            };
            let operands = chosen.iter().map(|choice| choice.recipe.clone()).collect();
            let draft = Draft {
                divisible: true,
                accumulation,
                terms: built.terms.clone(),
                ..Draft::new(class, layout, method, operands, work)
            };
            found.add(self.cook(draft));
        }
        Some(())
    }

    /// The routine that a fragment amounts to, if it is just a recognized term.
    pub(super) fn amounts_to(&self, fragment: &Fragment) -> Option<Routine> {
        let stored = fragment
            .children
            .iter()
            .map(|child| if let Child::Stored(class) = child { Some(*class) } else { None });
        let stored: Vec<Id> =
            stored.sorted().collect::<Option<_>>().filter(|_| fragment.term.head == Head::CONTRACTION)?;
        self.problem.graph.terms(fragment.class).iter().find_map(|term| match term.head {
            Head::Call(routine) if term.children.iter().sorted().eq(&stored) => Some(routine),
            _ => None,
        })
    }
}
