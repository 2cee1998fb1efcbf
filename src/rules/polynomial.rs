//! Products of sums, multiplied out into monomials.

use itertools::Itertools;

use super::Rewriter;
use super::simplify::tidy;
use super::term::{Axes, Form, Head, Operand};
use crate::element::Scalar;

/// The most monomials that one expansion makes.
pub const MAX_MONOMIALS: usize = 16;
/// How many times more entries than its largest part an operand must have to be taken apart.
pub const MIN_GROWTH: f64 = 4.0;
/// How many sums and products deep an operand is taken apart.
const MAX_DEPTH: usize = 8;

/// A signed product of leaves, summed over labels of its own.
#[derive(Clone, Default)]
pub struct Monomial {
    pub is_negative: bool,
    /// An inverted leaf divides.
    pub leaves: Vec<Operand>,
    pub folded: Axes,
}

impl Monomial {
    pub fn times(&self, other: &Monomial) -> Monomial {
        Monomial {
            is_negative: self.is_negative != other.is_negative,
            leaves: [&self.leaves[..], &other.leaves].concat(),
            folded: self.folded.iter().chain(&other.folded).copied().collect(),
        }
    }

    /// A leaf that makes it zero outside a sparse pattern, and that has none of its own labels.
    pub fn sparse_leaf(&self, rewriter: &Rewriter) -> Option<&Operand> {
        self.leaves.iter().find(|leaf| {
            let has_outer_labels =
                leaf.axes.len() > 1 && leaf.axes.iter().all(|label| !self.folded.contains(label));
            !leaf.inverted && has_outer_labels && rewriter.facts(leaf).is_sparse_with_zeros()
        })
    }

    /// Whether the written program rounds it separately for each element of a sum with these `labels`.
    ///
    /// The written sum then has an error in proportion to this monomial's magnitude, however much it cancels.
    pub fn is_rounded(&self, rewriter: &mut Rewriter, labels: &[usize]) -> bool {
        let tensors =
            self.leaves.iter().filter(|leaf| !leaf.axes.is_empty() && rewriter.as_mask(leaf).is_none());
        tensors.count() >= 2
            && labels.iter().all(|label| self.leaves.iter().any(|leaf| leaf.axes.contains(label)))
    }

    /// Its sum over `folded`, with the factors `extra` and with `convert` applied to each leaf. It is inverted if negative.
    pub fn contract(
        &self,
        rewriter: &mut Rewriter,
        folded: &[usize],
        extra: &[Operand],
        convert: impl Fn(&mut Rewriter, &Operand) -> Operand,
    ) -> Operand {
        let leaves = self.leaves.iter().map(|leaf| convert(rewriter, leaf).with_inversion(leaf.inverted));
        let factors = leaves.chain(extra.iter().cloned()).collect_vec();
        let product = tidy(rewriter, Form::contraction(&[folded, &self.folded].concat(), factors));
        let product = rewriter.add(product);
        rewriter.graph.multiplied_out.push(product.class);
        product.with_inversion(self.is_negative)
    }
}

/// Every product of one monomial from each of `factors`, unless there are more than [`MAX_MONOMIALS`].
pub fn multiply_out(factors: &[Vec<Monomial>]) -> Option<Vec<Monomial>> {
    factors.iter().try_fold(vec![Monomial::default()], |products, factor| {
        let pairs = products.iter().cartesian_product(factor);
        (products.len() * factor.len() <= MAX_MONOMIALS).then(|| pairs.map(|(a, b)| a.times(b)).collect())
    })
}

/// `factor` as a sum of monomials. Its leaves are the parts that are cheap enough to materialize.
pub fn to_monomials(rewriter: &mut Rewriter, factor: &Operand) -> Option<Vec<Monomial>> {
    to_monomials_within(rewriter, factor, MAX_DEPTH)
}

fn to_monomials_within(rewriter: &mut Rewriter, factor: &Operand, depth: usize) -> Option<Vec<Monomial>> {
    let is_large = !factor.inverted && depth > 0 && is_larger_than_parts(rewriter, factor);
    let Some(form) = is_large.then(|| rewriter.form(factor, is_arithmetic)).flatten() else {
        return Some(vec![Monomial { leaves: vec![factor.clone()], ..Monomial::default() }]);
    };
    let is_sum = form.head == Head::SUM;
    let mut parts = Vec::new();
    for operand in &form.operands {
        let mut part =
            to_monomials_within(rewriter, &operand.with_inversion(operand.inverted && !is_sum), depth - 1)?;
        part.iter_mut().for_each(|monomial| monomial.is_negative ^= is_sum && operand.inverted);
        parts.push(part);
    }
    if is_sum {
        return Some(parts.concat()).filter(|addends| addends.len() <= MAX_MONOMIALS);
    }
    parts.push(vec![Monomial { folded: form.folded, ..Monomial::default() }]);
    multiply_out(&parts)
}

fn is_arithmetic(head: &Head) -> bool {
    head.is_product() || *head == Head::SUM
}

/// The entries that a product has to visit for this factor. Only a fill of zero saves any.
fn visited_entries(rewriter: &Rewriter, factor: &Operand) -> f64 {
    let facts = rewriter.facts(factor);
    if facts.fill().is_some_and(Scalar::is_zero) { facts.entries() } else { facts.volume() }
}

fn is_larger_than_parts(rewriter: &mut Rewriter, operand: &Operand) -> bool {
    /// The entries of `operand`, or of the largest leaf under it if that has fewer.
    fn count_leaf_entries(rewriter: &mut Rewriter, operand: &Operand, depth: usize) -> f64 {
        let entries = rewriter.facts(operand).entries();
        let Some(form) =
            (depth > 0 && operand.axes.len() > 1).then(|| rewriter.form(operand, is_arithmetic)).flatten()
        else {
            return entries;
        };
        let parts = form
            .operands
            .iter()
            .take(MAX_MONOMIALS)
            .map(|part| count_leaf_entries(rewriter, part, depth - 1));
        parts.fold(1.0, f64::max).min(entries)
    }
    let growth = if rewriter.graph.egraph.analysis.forces_expansions { 1.01 } else { MIN_GROWTH };
    count_leaf_entries(rewriter, operand, MAX_DEPTH / 2) * growth <= visited_entries(rewriter, operand)
}
