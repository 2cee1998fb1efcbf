//! Contraction order. A short product gets every split in two; a long one, the best few from a search.
//!
//! The flat product stays in its class, so a multi-way join is always a candidate.

use itertools::Itertools;

use super::analysis::{Estimate, density};
use super::term::{Axes, Form, Head, Operand};
use super::{Action, Phase, Rewriter, Rule};
use crate::element::Op;
use crate::kernel::Labels;
use crate::kernel::support::Support;

pub const RULES: &[Rule] = &[
    Rule {
        name: "split-product",
        group: "order",
        identity: "sum[j,k](a[j] * b[j,k] * c[k]) = sum[j](a[j] * sum[k](b[j,k] * c[k]))",
        conditions: "at most four factors; the operation distributes over the reduction, as in plus-times, min-plus, \
                     or-and, and max-times on values that are not negative",
        example: "y[i] = A[i,j] * B[j,k] * x[k]",
        regroups: true,
        action: Action::Rewrite(Phase::Order, split),
    },
    Rule {
        name: "search-order",
        group: "order",
        identity: "a long product = its cheapest few groupings by estimated size",
        conditions: "more than four factors; the same laws as split-product",
        example: "y[i] = A[i,j] * B[j,k] * C[k,l] * A[l,m] * x[m]",
        regroups: true,
        action: Action::Rewrite(Phase::Order, search),
    },
];

const MOST_SPLIT: usize = 4;
/// Longer products are first shortened greedily, since the search takes `3^n` steps.
const MOST_SEARCHED: usize = 8;
const GROUPINGS_KEPT: usize = 3;
/// A group that sums nothing is pointless once it is this much larger than its largest factor.
const LARGEST_GROWTH: f64 = 4.0;
/// The price of storing an entry, in multiplications.
const DENSE_ENTRY: f64 = 2.0;
const SPARSE_ENTRY: f64 = 20.0;

/// A product whose operands may be regrouped.
struct Product {
    form: Form,
    combine: Op,
}

impl Product {
    fn of(rewriter: &Rewriter, form: &Form) -> Option<Product> {
        let Head::Join { combine, fold } = form.head else { return None };
        let regroups =
            fold.map_or(combine == Op::Mul, |fold| rewriter.distributes(combine, fold, &form.operands));
        regroups.then(|| Product { form: form.clone(), combine })
    }

    fn join(&self, folded: &[usize], operands: impl IntoIterator<Item = Operand>) -> Form {
        let Head::Join { fold, .. } = self.form.head else { unreachable!("a product is a join") };
        Form::join(self.combine, fold, folded, operands)
    }

    fn labels(&self, chosen: impl Fn(usize) -> bool) -> Labels {
        let operands = self.form.operands.iter().enumerate().filter(|&(position, _)| chosen(position));
        operands.flat_map(|(_, operand)| operand.axes.iter().copied()).collect()
    }

    /// The folded labels that only the chosen operands use.
    fn private(&self, chosen: impl Fn(usize) -> bool + Copy) -> Labels {
        (self.labels(chosen) - self.labels(|position| !chosen(position)))
            & self.form.folded.iter().copied().collect()
    }

    /// The chosen operands as a join of their own. Denominators make none: a reciprocal can overflow.
    fn group(&self, chosen: impl Fn(usize) -> bool + Copy) -> Option<Form> {
        let operands = self
            .form
            .operands
            .iter()
            .enumerate()
            .filter(|&(position, _)| chosen(position))
            .map(|(_, operand)| operand.clone());
        let group = self.join(&self.private(chosen).iter().collect::<Axes>(), operands);
        (is_lone(&group) || self.combine != Op::Mul || group.operands.iter().any(|operand| !operand.inverted))
            .then_some(group)
    }

    /// The join of `parts`, folded over those of `folded` that they have not folded themselves.
    fn of_parts(&self, rewriter: &mut Rewriter, folded: &[usize], parts: [Form; 2], inner: Labels) -> Form {
        let folded: Axes = folded.iter().copied().filter(|&label| !inner.contains(label)).collect();
        self.join(&folded, parts.map(|part| operand_for(rewriter, part)))
    }
}

fn is_lone(group: &Form) -> bool {
    group.operands.len() == 1 && group.folded.is_empty()
}

fn operand_for(rewriter: &mut Rewriter, mut group: Form) -> Operand {
    if is_lone(&group) { group.operands.remove(0) } else { rewriter.add(group) }
}

/// How many entries a group's result has.
fn entries(rewriter: &Rewriter, group: &Form) -> f64 {
    let is_free = |label: usize| !group.folded.contains(&label);
    let density = rewriter.combined(group).map_or(1.0, |support| support.region.projected(is_free).density());
    rewriter.volume(group.labels().filter(|&label| is_free(label))) * density
}

/// Whether computing a group apart can ever pay.
fn is_promising(rewriter: &Rewriter, group: &Form) -> bool {
    let size = |operand: &Operand| rewriter.facts(operand).entries();
    let is_linked = |operand: &Operand| operand.axes.iter().any(|label| group.folded.contains(label));
    let largest = group.operands.iter().map(size).fold(1.0, f64::max);
    group.operands.iter().all(|operand| is_linked(operand) || operand.axes.is_empty())
        || entries(rewriter, group) <= LARGEST_GROWTH * largest
}

fn split(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let count = form.operands.len();
    let Some(product) = Product::of(rewriter, form).filter(|_| (2..=MOST_SPLIT).contains(&count)) else {
        return Vec::new();
    };
    let mut splits = Vec::new();
    for left in 1..1usize << (count - 1) {
        let sides = [true, false].map(|side| move |position: usize| (left >> position & 1 == 1) == side);
        let [Some(a), Some(b)] = sides.map(|side| product.group(side)) else { continue };
        if !(is_lone(&a) && is_lone(&b)) && is_promising(rewriter, &a) && is_promising(rewriter, &b) {
            let inner = product.private(sides[0]) | product.private(sides[1]);
            splits.push(product.of_parts(rewriter, &form.folded, [a, b], inner));
        }
    }
    splits
}

/// An estimate for some of a product's operands, contracted.
#[derive(Clone)]
struct Partial {
    labels: Labels,
    support: Estimate,
    constant: bool,
    /// Only denominators.
    inverted: bool,
    cost: f64,
}

impl Partial {
    fn of(rewriter: &Rewriter, operand: &Operand) -> Partial {
        let facts = rewriter.facts(operand);
        let labels = operand.axes.iter().copied().collect();
        Partial {
            labels,
            support: facts.support_at(&operand.axes),
            constant: facts.constant,
            inverted: operand.inverted,
            cost: 0.0,
        }
    }

    fn size(&self, rewriter: &Rewriter) -> f64 {
        self.labels.volume(&rewriter.extents) * density(&self.support)
    }

    /// The contraction of two, which folds the labels in `private`.
    fn with(&self, other: &Partial, private: Labels, product: &Product, rewriter: &Rewriter) -> Partial {
        let pair = [(&self.support, self.inverted), (&other.support, other.inverted)];
        let support =
            rewriter.graph.egraph.analysis.combined(&product.form.head, rewriter.dtype(&product.form), &pair);
        let (constant, inverted) = (self.constant && other.constant, false);
        let mut both = Partial {
            labels: self.labels | other.labels,
            support,
            constant,
            inverted,
            cost: self.cost + other.cost,
        };
        let visits = both.size(rewriter);
        both.labels = both.labels - private;
        both.support = both.support.map(|Support { fill, region }| Support {
            fill,
            region: region.projected(|label| !private.contains(label)),
        });
        let storage =
            f64::min(DENSE_ENTRY * both.labels.volume(&rewriter.extents), SPARSE_ENTRY * both.size(rewriter));
        both.cost += (visits + storage) / if constant { rewriter.calls } else { 1.0 };
        if self.inverted && other.inverted && product.combine == Op::Mul {
            both.cost = f64::INFINITY;
        }
        both
    }
}

/// Contracts the pair of operands that shrinks the product most. Pairs that share a label come first.
fn shorten(rewriter: &mut Rewriter, product: &mut Product) -> Option<()> {
    let partials: Vec<Partial> =
        product.form.operands.iter().map(|operand| Partial::of(rewriter, operand)).collect();
    let users = product.form.operands.iter().flat_map(|operand| operand.axes.iter().unique()).counts();
    let pairs = || (0..partials.len()).array_combinations::<2>();
    let are_linked = |&[a, b]: &[usize; 2]| !(partials[a].labels & partials[b].labels).is_empty();
    let growth = |[a, b]: [usize; 2]| {
        let (first, second) = (&partials[a], &partials[b]);
        let uses = |label: usize| {
            usize::from(first.labels.contains(label)) + usize::from(second.labels.contains(label))
        };
        let private = (first.labels | second.labels)
            .iter()
            .filter(|label| product.form.folded.contains(label) && users[label] == uses(*label));
        let both = first.with(second, private.collect(), product, rewriter);
        both.cost.is_finite().then_some((both.cost - first.size(rewriter) - second.size(rewriter), a, b))
    };
    let least = |a: &(f64, usize, usize), b: &(f64, usize, usize)| a.0.total_cmp(&b.0);
    let (_, a, b) = pairs()
        .filter(are_linked)
        .filter_map(growth)
        .min_by(least)
        .or_else(|| pairs().filter_map(growth).min_by(least))?;
    let group = product.group(|position| position == a || position == b)?;
    product.form.folded.retain(|label| !group.folded.contains(label));
    product.form.operands.remove(b);
    product.form.operands[a] = rewriter.add(group);
    Some(())
}

fn search(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let Some(mut product) = Product::of(rewriter, form).filter(|_| form.operands.len() > MOST_SPLIT) else {
        return Vec::new();
    };
    while product.form.operands.len() > MOST_SEARCHED {
        if shorten(rewriter, &mut product).is_none() {
            return Vec::new();
        }
    }
    // For each subset of the operands: its best estimate, and its splits from best to worst.
    let all = (1usize << product.form.operands.len()) - 1;
    let mut table: Vec<(Partial, Vec<usize>)> = Vec::with_capacity(all);
    for subset in 1..=all {
        if subset.is_power_of_two() {
            table.push((
                Partial::of(rewriter, &product.form.operands[subset.trailing_zeros() as usize]),
                Vec::new(),
            ));
            continue;
        }
        let private = product.private(member_of(subset));
        let lefts =
            std::iter::successors(Some((subset - 1) & subset), |left| Some(left.wrapping_sub(1) & subset));
        let priced = lefts.take_while(|&left| left > subset ^ left).map(|left| {
            (table[left - 1].0.with(&table[(subset ^ left) - 1].0, private, &product, rewriter), left)
        });
        let best = priced
            .k_smallest_by(GROUPINGS_KEPT, |a, b| a.0.cost.total_cmp(&b.0.cost).then(a.1.cmp(&b.1)))
            .collect_vec();
        let splits =
            best.iter().filter(|(partial, _)| partial.cost.is_finite()).map(|&(_, left)| left).collect();
        table.push((best[0].0.clone(), splits));
    }
    table[all - 1]
        .1
        .iter()
        .filter_map(|&left| grouping(rewriter, &product, &table, all, left, &product.form.folded))
        .collect()
}

fn member_of(subset: usize) -> impl Fn(usize) -> bool + Copy {
    move |position| subset >> position & 1 == 1
}

/// `subset` as the join of `left` and the rest. Short groups stay flat, for `split` to take further.
fn grouping(
    rewriter: &mut Rewriter,
    product: &Product,
    table: &[(Partial, Vec<usize>)],
    subset: usize,
    left: usize,
    folded: &[usize],
) -> Option<Form> {
    let sides = [left, subset ^ left];
    let parts = sides.map(|side| {
        let group = product.group(member_of(side))?;
        if group.operands.len() <= MOST_SPLIT {
            Some(group)
        } else {
            grouping(rewriter, product, table, side, *table[side - 1].1.first()?, &group.folded)
        }
    });
    let [Some(a), Some(b)] = parts else { return None };
    Some(product.of_parts(
        rewriter,
        folded,
        [a, b],
        product.private(member_of(sides[0])) | product.private(member_of(sides[1])),
    ))
}
