//! The rule that multiplies out a dense product of sums, which can cancel.

use itertools::Itertools;

use super::distribute::{is_benign, sums_in};
use super::guarded::{Background, Dominant, Expansion, build_guarded, may_expand};
use super::polynomial::{Monomial, multiply_out, to_monomials};
use super::term::{Form, Operand};
use super::{Action, Phase, Rewriter, Rule};
use crate::element::{Op, Scalar};

pub const RULES: &[Rule] = &[Rule {
    name: "expand-product",
    group: "expand",
    identity: "sum((a - b) * (c - d)) = sum(a * c) - sum(a * d) - sum(b * c) + sum(b * d)",
    conditions: "the work is large; can cancel, so it accumulates in f64, is checked at run time, and is taken only for a tenfold gain",
    example: "s = sum[i,j]((A[i,j] - u[i] * v[j])^2)",
    regroups: true,
    action: Action::Rewrite(Phase::Algebra, |rewriter, form| {
        expand_product(rewriter, form).into_iter().collect()
    }),
}];

fn expand_product(rewriter: &mut Rewriter, form: &Form) -> Option<Form> {
    if !may_expand(rewriter, form) {
        return None;
    }
    let direct_sums = sums_in(rewriter, form);
    if direct_sums.is_empty() || is_benign(rewriter, form, &direct_sums) {
        return None;
    }
    let factors: Vec<Vec<Monomial>> =
        form.operands.iter().map(|factor| to_monomials(rewriter, factor)).collect::<Option<_>>()?;
    let sums = factors.iter().positions(|factor| factor.len() > 1).collect_vec();
    let monomials = multiply_out(&factors).filter(|_| !sums.is_empty())?;
    let is_square = matches!(sums[..], [a, b] if rewriter.same(&form.operands[a], &form.operands[b]));

    // A choice of one monomial from each factor, in the order of `monomials`.
    let choices = factors.iter().map(|factor| 0..factor.len()).multi_cartesian_product().collect_vec();
    let sparse_leaf =
        |rewriter: &Rewriter, sum: usize, index: usize| factors[sum][index].sparse_leaf(rewriter).cloned();
    let is_background = |rewriter: &Rewriter, choice: &[usize]| {
        sums.iter().all(|&sum| sparse_leaf(rewriter, sum, choice[sum]).is_none())
    };
    // By the triangle inequality, one addend of a single sum is bounded by the others and the written form. The
    // products of different addends of a square are bounded by their squares.
    let is_bounded_by_others = |rewriter: &mut Rewriter, choice: &[usize]| {
        let (sum, labels) = (sums[0], &form.operands[sums[0]].axes);
        let omitted = (0..factors[sum].len()).find(|&index| {
            sparse_leaf(rewriter, sum, index).is_some() && !factors[sum][index].is_rounded(rewriter, labels)
        });
        (sums.len() == 1 || is_square) && Some(choice[sum]) == omitted
            || is_square && choice[sums[0]] != choice[sums[1]]
    };
    let others = factors
        .iter()
        .filter(|factor| factor.len() == 1)
        .fold(Monomial::default(), |all, factor| all.times(&factor[0]));
    let (mut dominant, mut background) = (Vec::new(), Vec::new());
    for (choice, monomial) in choices.iter().zip(&monomials) {
        background.extend(is_background(rewriter, choice).then(|| monomial.clone()));
        if is_bounded_by_others(rewriter, choice) {
            continue;
        }
        let is_rounded =
            sums.iter().all(|&sum| factors[sum][choice[sum]].is_rounded(rewriter, &form.operands[sum].axes));
        // The square of an inner sum has rounding errors in proportion to its own value and to the sum of its
        // squared terms. Those cost far less than the square of its absolute terms.
        let base = &factors[sums[0]][choice[sums[0]]];
        let keeps_signs = is_square && !base.folded.is_empty();
        if keeps_signs {
            let squared_terms = Monomial { folded: base.folded.clone(), ..base.times(base) }.times(&others);
            dominant.push(Dominant { monomial: squared_terms, keeps_signs: false, is_rounded });
        }
        dominant.push(Dominant { monomial: monomial.clone(), keeps_signs, is_rounded });
    }
    let addends = sums.iter().flat_map(|&sum| (0..factors[sum].len()).map(move |index| (sum, index)));
    let sparse: Vec<Operand> =
        addends.filter_map(|(sum, index)| sparse_leaf(rewriter, sum, index)).unique().collect();
    let dtype = rewriter.dtype(form);
    let background = (!sparse.is_empty() && !background.is_empty()).then(|| {
        let labels = |leaf: &Operand| leaf.axes.iter().copied().sorted().collect_vec();
        let stored = sparse.iter().map(labels).unique().map(|group| {
            let members = sparse.iter().filter(|leaf| labels(leaf) == group);
            let patterns = members.map(|leaf| rewriter.is_stored(leaf, Scalar::zero(dtype))).collect_vec();
            rewriter.add(Form::join(Op::Or, None, &[], patterns))
        });
        Background { stored: stored.collect(), monomials: background }
    });
    let expansion = Expansion {
        written: form,
        corrects_stored: false,
        magnitude_factor: if is_square { 4.0 } else { 2.0 },
        monomials,
        dominant,
        degree: sums.len(),
        background,
        weights_of_square: (is_square && dtype.is_float()).then_some(others.leaves),
    };
    Some(build_guarded(rewriter, &expansion))
}
