//! Rules that turn conditions into factors, and carry them to where the work is done.

use super::rewriter::Visit;
use super::term::{Form, Head, Operand};
use super::{Action, Phase, Rewriter, Rule};
use crate::element::{DType, Op, Scalar};

pub const RULES: &[Rule] = &[
    Rule {
        name: "where-to-mask",
        group: "masks",
        identity: "where(c, x, 0) = mask(c) * x",
        conditions: "x is a number; a mask's zeros hide NaN and infinity, as absent ones do",
        example: "S[i,j] = where(A[i,j] != 0, sum[k](U[i,k] * V[j,k]), 0)",
        regroups: false,
        action: Action::Rewrite(Phase::Algebra, where_to_mask),
    },
    Rule {
        name: "push-mask",
        group: "masks",
        identity: "where(c, f(P), z) = where(c, f(mask(c) * P), z);  A * f(P) = A * mask(A != 0) * f(mask(A != 0) * P)",
        conditions: "c or A is sparse, f is pointwise, and P is a dense sum of products",
        example: "s = A[i,j] * log(sum[k](U[i,k] * V[j,k]))",
        regroups: false,
        action: Action::Rewrite(Phase::Algebra, push_mask),
    },
];

/// A mask for each of the conditions that must all hold.
fn masks(rewriter: &mut Rewriter, condition: &Operand, dtype: DType) -> Vec<Operand> {
    let conjunction = rewriter.form(condition, |head| *head == Head::Join { combine: Op::And, fold: None });
    conjunction
        .map_or(vec![condition.clone()], |all| all.operands)
        .iter()
        .map(|part| rewriter.mask(part, dtype))
        .collect()
}

fn where_to_mask(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let (Head::Apply(Op::Where), [condition, then, otherwise]) = (&form.head, &form.operands[..]) else {
        return Vec::new();
    };
    let dtype = rewriter.dtype(form);
    let is_zero = |branch: &Operand| rewriter.facts(branch).literal().is_some_and(Scalar::is_zero);
    let (condition, kept) = match (is_zero(then), is_zero(otherwise)) {
        (false, true) => (condition.clone(), then),
        (true, false) => (rewriter.apply(Op::Not, [condition.clone()]), otherwise),
        _ => return Vec::new(),
    };
    let combine = if dtype == DType::Bool { Op::And } else { Op::Mul };
    vec![Form::join(combine, None, &[], masks(rewriter, &condition, dtype).into_iter().chain([kept.clone()]))]
}

fn is_selective(rewriter: &Rewriter, operand: &Operand) -> bool {
    let facts = rewriter.facts(operand);
    !operand.inverted && operand.axes.len() > 1 && facts.is_sparse_with_zeros() && facts.is_mostly_fill()
}

/// Where a sparse operand is not zero.
fn pattern(rewriter: &mut Rewriter, sparse: &Operand) -> Operand {
    match rewriter.facts(sparse).dtype {
        DType::Bool => sparse.clone(),
        dtype => rewriter.as_mask(sparse).unwrap_or_else(|| rewriter.is_stored(sparse, Scalar::zero(dtype))),
    }
}

/// The operand with the dense sums of products under it computed only on the pattern of `sparse`.
fn sampled(rewriter: &mut Rewriter, operand: &Operand, sparse: &Operand) -> Option<Operand> {
    rewriter.substitute(operand, &mut |rewriter, part| {
        if !part.covers(&sparse.axes) || rewriter.facts(part).is_mostly_fill() {
            return Visit::Keep;
        }
        if rewriter.form(part, |head| *head == Head::CONTRACTION).is_none() {
            return Visit::Enter;
        }
        let condition = pattern(rewriter, sparse);
        let mask = rewriter.mask(&condition, rewriter.facts(part).dtype);
        Visit::Replace(rewriter.add(Form::new(Head::PRODUCT, [mask, part.clone()])))
    })
}

fn push_mask(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let selects = form.head == Head::Apply(Op::Where);
    let candidates = if selects { &form.operands[..1] } else { &form.operands[..] };
    let sparse = candidates
        .iter()
        .find(|operand| (selects || form.head.is_product()) && is_selective(rewriter, operand));
    let Some(sparse) = sparse else { return Vec::new() };
    let mut pushed = form.clone();
    for operand in pushed.operands.iter_mut().take(if selects { 2 } else { usize::MAX }) {
        // Flattening already merges a factor that is itself a product.
        let is_factor = !selects && !operand.inverted && rewriter.form(operand, Head::is_product).is_some();
        if let Some(replacement) = (!is_factor).then(|| sampled(rewriter, operand, sparse)).flatten() {
            *operand = replacement;
        }
    }
    if pushed == *form {
        return Vec::new();
    }
    // A stored zero must not meet what the function makes of a masked operand, such as `log(0)`.
    if !selects && rewriter.as_mask(sparse).is_none() {
        let condition = pattern(rewriter, sparse);
        pushed.operands.push(rewriter.mask(&condition, rewriter.dtype(form)));
    }
    vec![pushed]
}
