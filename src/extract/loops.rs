//! Prices a fragment as generated loops: each loop order, with operands and a result to suit it.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;
use smallvec::SmallVec;

use super::accumulate::Accumulation;
use super::convert::compressed;
use super::fragment::{Built, Fragment};
use super::recipe::{Draft, Layout, Method, Recipe};
use super::solve::Found;
use super::{Extractor, cost};
use crate::backend::{Unit, Work};
use crate::element::{Op, Scalar};
use crate::kernel::order::{self, is_concordant};
use crate::kernel::{Kernel, Kind, Label, Nest, Operand, Request, Target};
use crate::rules::{Head, Placement};
use crate::tensor::{Format, Statistics};

/// A result with less than this share of its elements stored, and more than a few, is never held densely.
const SPARSEST_DENSE: f64 = 1e-3;
const SMALL_VOLUME: f64 = 1e7;
/// An operand is worth rearranging once each of its elements is read this many times.
const REUSE: f64 = 4.0;

type Picks = Vec<Rc<Recipe>>;

fn operands(picks: &[Rc<Recipe>]) -> SmallVec<Operand<'_>, 6> {
    picks.iter().map(|pick| pick.operand()).collect()
}

fn same(a: &Picks, b: &Picks) -> bool {
    a.iter().zip(b).all(|(a, b)| a.id == b.id)
}

/// The axes of a read in the order that the loops bind them.
fn concordant_axes(kernel: &Kernel, read: usize, operand: &Operand, order: &[Label]) -> Vec<usize> {
    let depth = |label: Label| order.iter().position(|&other| other == label).unwrap_or(order.len());
    operand
        .ty
        .format()
        .axes()
        .sorted_by_key(|&axis| kernel.reads[read][axis].labels().iter().map(depth).max())
        .collect()
}

/// Whether the kernel can leave out entries that its sparse operands have.
fn filters(kernel: &Kernel) -> bool {
    let selects = |op: Op| op != Op::Ne && op.is_comparison() || matches!(op, Op::Relu | Op::Min | Op::Max);
    kernel.nodes.iter().any(|node| {
        matches!(node.kind, Kind::Constraint(_)) || matches!(node.kind, Kind::Apply(op, _) if selects(op))
    })
}

impl Extractor<'_> {
    /// The price of having a recipe and reading through it once.
    fn appeal(&self, recipe: &Recipe) -> f64 {
        let reading =
            Work::of(&[(Unit::Byte, recipe.layout.bytes), (Unit::Scalar, recipe.layout.entries.count)]);
        self.price_of(recipe) + self.problem.backend.nanoseconds(&reading, 1)
    }

    fn most_appealing<'r>(&self, recipes: impl Iterator<Item = &'r Rc<Recipe>>) -> Option<Rc<Recipe>> {
        recipes.min_by(|a, b| self.appeal(a).total_cmp(&self.appeal(b))).cloned()
    }

    /// Switches each read to a recipe on another read's pattern where there is one, so that they share cursors.
    fn align(&self, picks: &mut Picks) {
        for read in 0..picks.len() {
            for other in (0..picks.len()).filter(|&other| other != read) {
                let Some(pattern) = picks[other].layout.pattern else { continue };
                let under = Recipe::all(&picks[other..=other]);
                let mut fitting = self.solved[&picks[read].class].recipes.iter().chain(&under);
                let is_aligned = |recipe: &&Rc<Recipe>| {
                    recipe.class == picks[read].class && recipe.operand().pattern == pattern
                };
                if let Some(aligned) =
                    fitting.find(is_aligned).filter(|aligned| !aligned.layout.ty.format().is_dense())
                {
                    picks[read] = aligned.clone();
                }
            }
        }
    }

    /// The picks with each sparse read in loop order. With `visits`, much-read operands become dense in that order.
    fn concordant(&mut self, kernel: &Kernel, picks: &Picks, order: &[Label], visits: Option<f64>) -> Picks {
        let (graph, mut picks) = (self.problem.graph, picks.clone());
        for (read, pick) in picks.iter_mut().enumerate() {
            let (operand, facts) = (pick.operand(), graph.facts(pick.class));
            let is_reused = visits.is_some_and(|visits| {
                visits >= REUSE * facts.volume()
                    || facts.shape.len() == 1
                        && kernel.labels_read(read).iter().next() != order.first().copied()
            });
            let is_in_order = is_concordant(kernel, read, &operand, order);
            if is_in_order && !(is_reused && operand.is_sparse()) || !operand.is_sparse() && visits.is_none()
            {
                continue;
            }
            let axes = concordant_axes(kernel, read, &operand, order);
            let (placement, format) = match operand.is_sparse() && !is_reused {
                true => (Placement::Compressed, compressed(&axes, &facts.shape, pick.layout.entries.count)),
                false => (Placement::Dense, Format::dense(axes.len()).ordered(&axes)),
            };
            let is_offered = graph.offers(pick.class, placement) && (operand.is_sparse() || is_reused);
            let (from, solution) = (pick.clone(), self.solved[&pick.class].clone());
            let converted = is_offered.then(|| self.converted(&from, &format)).flatten();
            let fits = |recipe: &&Rc<Recipe>| {
                recipe.layout.ty.format().is_dense() == format.is_dense()
                    && is_concordant(kernel, read, &recipe.operand(), order)
            };
            *pick =
                self.most_appealing(solution.recipes.iter().filter(fits).chain(&converted)).unwrap_or(from);
        }
        picks
    }

    pub(super) fn price_loops(&mut self, fragment: &Fragment, found: &mut Found) -> Option<()> {
        let built = fragment.build(self.problem.graph)?;
        let mut natural = Picks::new();
        for &class in &built.reads {
            let solution = self.solve(class)?;
            natural.push(self.most_appealing(solution.recipes.iter())?);
        }
        self.align(&mut natural);
        let (kernel, visits) = (&built.kernel, self.problem.graph.visits(fragment.term));
        let is_hopeless = |extractor: &Self, picks: &Picks, found: &Found| {
            extractor.detour.is_none() && extractor.needs(picks).total() >= found.bound()
        };
        if is_hopeless(self, &natural, found) {
            return None;
        }
        for (rank, order) in order::candidates(kernel, &operands(&natural)).into_iter().enumerate() {
            let in_order = self.concordant(kernel, &natural, &order, None);
            let rearranged = self.concordant(kernel, &in_order, &order, Some(visits));
            // Searching instead of converting is tried only in the order that suits the operands best.
            let searching = (rank == 0 && !same(&natural, &in_order)).then_some(&natural);
            let dense = (!same(&rearranged, &in_order)).then_some(&rearranged);
            for picks in [Some(&in_order), searching, dense].into_iter().flatten() {
                if !is_hopeless(self, picks, found) {
                    self.price_order(fragment, &built, picks, &order, found);
                }
            }
        }
        Some(())
    }

    /// Values on the pattern of `source`, which `seen` shows on the class's axes.
    pub(super) fn on_pattern(&self, class: Id, source: &Recipe, seen: Layout, fill: Scalar) -> Layout {
        let facts = self.problem.graph.facts(class);
        let ty = seen.ty.with_values(fill);
        let measured = seen.measured.map(|statistics| {
            Rc::new(Statistics { uniform: false, nonzero: false, ..Statistics::clone(&statistics) })
        });
        let bytes = seen.entries.count * facts.dtype.size() as f64;
        Layout {
            ty,
            pattern: Some(source.operand().pattern),
            entries: seen.entries,
            measured,
            hollow: facts.hides_nan(),
            bytes,
        }
    }

    fn targets(&self, class: Id, request: &Request, picks: &Picks, order: &[Label]) -> Vec<(Target, Layout)> {
        let (facts, kernel, wanted) =
            (self.problem.graph.facts(class), request.kernel, self.wanted.get(&class));
        let axes: SmallVec<Label, 4> = order.iter().copied().filter(|&label| label < kernel.rank).collect();
        let sparse = request
            .fill
            .filter(|_| facts.is_mostly_fill() || wanted.is_some_and(|wanted| !wanted.format.is_dense()));
        let mut formats = Vec::new();
        let is_rare = self.problem.graph.terms(class).iter().any(|term| matches!(term.head, Head::Rare(_)));
        let suits_dense =
            facts.density() >= SPARSEST_DENSE || facts.volume() <= SMALL_VOLUME && kernel.rank == 1;
        if sparse.is_none() || suits_dense && !is_rare {
            formats.push(Format::dense(kernel.rank).ordered(&axes));
        }
        let mut targets = Vec::new();
        if let Some(fill) = sparse {
            // Users expect a result to store no more than its entries.
            let patterns =
                picks.iter().filter(|pick| pick.operand().is_sparse()).map(|pick| pick.operand().pattern);
            let is_exact = !filters(kernel) && patterns.clone().all_equal();
            // A rare condition must keep only its true elements.
            for read in (0..picks.len())
                .filter(|_| !is_rare)
                .filter(|_| wanted.is_none_or(|wanted| is_exact || wanted.format.is_dense()))
            {
                if request.pattern_order(read).is_some_and(|levels| order.starts_with(&levels)) {
                    let label_of = |axis: usize| kernel.reads[read][axis].labels().iter().next();
                    let seen = picks[read]
                        .layout
                        .permuted(&(0..kernel.rank).sorted_by_key(|&axis| label_of(axis)).collect_vec());
                    targets.push((Target::Pattern(read), self.on_pattern(class, &picks[read], seen, fill)));
                }
            }
            if targets.is_empty() || !is_exact {
                formats.push(compressed(&axes, &facts.shape, facts.entries()));
            }
        }
        if let Some(wanted) =
            wanted.filter(|wanted| wanted.format.is_dense() || wanted.format.axes().eq(axes.iter().copied()))
        {
            formats.retain(|format| {
                format.is_dense() != wanted.format.is_dense() || !format.axes().eq(wanted.format.axes())
            });
            formats.push(wanted.format.clone());
        }
        for format in formats {
            let target = if format.is_dense() {
                Target::Dense(format.axes().collect())
            } else {
                Target::Assembled(axes.clone())
            };
            targets.extend(
                self.layout(class, &format, request.fill.unwrap_or(Scalar::zero(facts.dtype)), None)
                    .ok()
                    .map(|layout| (target, layout)),
            );
        }
        targets
    }

    fn price_order(
        &mut self,
        fragment: &Fragment,
        built: &Built,
        picks: &Picks,
        order: &[Label],
        found: &mut Found,
    ) {
        let (class, kernel, operands) = (fragment.class, &built.kernel, operands(picks));
        let sparse_output = self.wanted.get(&class).filter(|wanted| !wanted.format.is_dense());
        let fill = sparse_output.map(|wanted| wanted.fill).or(self.problem.graph.facts(class).fill());
        let request =
            Request { kernel, operands: &operands, fill, workspaces: self.problem.backend.has_workspaces() };
        for (target, layout) in self.targets(class, &request, picks, order) {
            let Some(nest) = request.schedule(order, target) else { continue };
            let (work, nest, accumulation) = self.cheapest_variant(&request, picks, nest, &layout);
            let divisible = nest.is_divisible();
            let method = Method::Loops {
                kernel: kernel.clone(),
                order: order.into(),
                nest: Box::new(nest),
                amounts_to: self.amounts_to(fragment),
            };
            let mut draft = Draft {
                inlined: built.inlined.clone(),
                divisible,
                accumulation,
                terms: built.terms.clone(),
                ..Draft::new(class, layout, method, picks.clone(), work)
            };
            found.add(if accumulation == Accumulation::Widened {
                let widened = draft.layout.widened();
                let layout = std::mem::replace(&mut draft.layout, widened);
                let wide = self.cook(draft);
                self.round_totals(wide, layout)
            } else {
                self.cook(draft)
            });
        }
    }

    /// The cheapest nest with the loops of `nest`, its work, and how it accumulates its result.
    fn cheapest_variant(
        &self,
        request: &Request,
        picks: &Picks,
        nest: Nest,
        layout: &Layout,
    ) -> (Work, Nest, Accumulation) {
        let (kernel, threads) = (request.kernel, self.problem.threads);
        let accumulations = self.accumulations(kernel, picks, &nest);
        let mut variants = request.variants(nest);
        let count = |(index, accumulation): (usize, Accumulation)| {
            let widened = (accumulation == Accumulation::Widened).then(|| layout.widened());
            let mut work =
                cost::count(kernel, picks, &variants[index], widened.as_ref().unwrap_or(layout), threads);
            let extent = variants[index].outer().map_or(1, |label| kernel.extents[label]);
            accumulation.count_flushes(extent, layout, &mut work);
            (self.problem.backend.nanoseconds(&work, 1), work, index, accumulation)
        };
        let counted = (0..variants.len()).cartesian_product(accumulations).map(count);
        let (_, work, index, accumulation) =
            counted.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a nest");
        (work, variants.swap_remove(index), accumulation)
    }
}
