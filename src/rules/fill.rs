//! Rules that split a dense reduction into a sum over the stored entries and a cheap background.

use super::distribute::sums_in;
use super::guarded::{Background, Dominant, Expansion, MIN_DENSE_SHARE, build_guarded, is_dense, may_expand};
use super::polynomial::{multiply_out, to_monomials};
use super::rewriter::Visit;
use super::simplify::tidy;
use super::term::{Form, Head, Operand};
use super::{Action, Phase, Rewriter, Rule};
use crate::element::{DType, Op, Reduction, Scalar};

pub const RULES: &[Rule] = &[
    Rule {
        name: "count-fill",
        group: "fill",
        identity: "sum[j](f(A, m)) = sum[j](where(A != 0, f(A, m), 0)) + f(0, m) * sum[j](A == 0)",
        conditions: "f is pointwise and m does not use j; likewise for min and max",
        example: "y[i] = sum[j](exp(A[i,j] - u[i]))",
        regroups: true,
        action: Action::Rewrite(Phase::Algebra, count_fill),
    },
    Rule {
        name: "subtract-fill",
        group: "fill",
        identity: "sum(f(A, x)) = sum(where(A != 0, f(A, x) - f(0, x), 0)) + sum(f(0, x))",
        conditions: "f is finite wherever its operands are, and the work is large; can cancel, like expand-product",
        example: "y[i] = sum[j](exp(A[i,j]) * x[j])",
        regroups: true,
        action: Action::Rewrite(Phase::Algebra, |rewriter, form| {
            subtract_fill(rewriter, form).into_iter().collect()
        }),
    },
];

/// A fold whose body is dense, though a sparse operand is under it.
struct Split {
    body: Operand,
    /// Where that operand differs from its fill.
    stored: Operand,
    /// The body with the fill in that operand's place.
    background: Operand,
    /// Whether everything between the body and that operand maps finite values to finite ones.
    is_finite: bool,
}

fn split_at_fill(rewriter: &mut Rewriter, form: &Form) -> Option<Split> {
    let Head::Join { combine, fold: Some(_) } = form.head else { return None };
    if !is_dense(rewriter, form) {
        return None;
    }
    let (mut sparse, mut is_finite): (Option<(Operand, Scalar)>, bool) = (None, true);
    let mut replace = |rewriter: &mut Rewriter, part: &Operand| {
        let facts = rewriter.facts(part);
        if part.axes.len() < 2 || !part.axes.iter().any(|label| form.folded.contains(label)) {
            return Visit::Keep;
        }
        if let Some(fill) = facts.fill().filter(|_| {
            facts.is_sparse()
                && (facts.density() <= MIN_DENSE_SHARE || rewriter.graph.egraph.analysis.forces_expansions)
        }) {
            let chosen = &sparse.get_or_insert_with(|| (part.clone(), fill)).0;
            return if rewriter.same(chosen, part) {
                Visit::Replace(rewriter.literal(fill))
            } else {
                Visit::Keep
            };
        }
        is_finite &= rewriter.form(part, Head::is_pointwise).is_none_or(|form| keeps_finite(&form));
        Visit::Enter
    };
    let replaced: Vec<Option<Operand>> =
        form.operands.iter().map(|operand| rewriter.substitute(operand, &mut replace)).collect();
    let (sparse, fill) = sparse?;
    let divides =
        form.operands.iter().zip(&replaced).any(|(operand, replaced)| operand.inverted && replaced.is_some());
    let background = replaced
        .into_iter()
        .zip(&form.operands)
        .map(|(replaced, operand)| replaced.unwrap_or(operand.clone()));
    let background = tidy(rewriter, Form::join(combine, None, &[], background));
    // Subtracting a selection's background would give the branch not taken an effect.
    let selects = fill.dtype() == DType::Bool || rewriter.as_mask(&sparse).is_some();
    Some(Split {
        body: rewriter.add(Form::join(combine, None, &[], form.operands.clone())),
        stored: rewriter.is_stored(&sparse, fill),
        background: rewriter.add(background),
        is_finite: is_finite && !divides && !selects && fill.to_complex().is_finite(),
    })
}

fn keeps_finite(form: &Form) -> bool {
    match form.head {
        Head::Join { combine, .. } => {
            combine != Op::Mul || form.operands.iter().all(|operand| !operand.inverted)
        }
        Head::Apply(op) => {
            matches!(op, Op::Neg | Op::Abs | Op::Sign | Op::Relu | Op::Tanh | Op::Sigmoid | Op::Sin | Op::Cos)
        }
        _ => false,
    }
}

fn count_fill(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let Head::Join { fold: Some(fold @ (Reduction::Sum | Reduction::Min | Reduction::Max)), .. } = form.head
    else {
        return Vec::new();
    };
    let is_invariant = |split: &Split| split.background.axes.iter().all(|label| !form.folded.contains(label));
    let Some(Split { body, stored, background, .. }) = split_at_fill(rewriter, form).filter(is_invariant)
    else {
        return Vec::new();
    };
    let dtype = rewriter.dtype(form);
    let (identity, absent) =
        (rewriter.literal(fold.identity(dtype)), rewriter.apply(Op::Not, [stored.clone()]));
    let kept = rewriter.apply(Op::Where, [stored, body, identity.clone()]);
    let share = if fold == Reduction::Sum {
        let mask = rewriter.mask(&absent, dtype);
        let count = rewriter.add(Form::fold(fold, &form.folded, mask));
        rewriter.add(Form::new(Head::PRODUCT, [count, background]))
    } else {
        let any_absent = rewriter.add(Form::fold(Reduction::Any, &form.folded, absent));
        rewriter.apply(Op::Where, [any_absent, background, identity])
    };
    vec![Form::join(fold.op(), None, &[], [rewriter.add(Form::fold(fold, &form.folded, kept)), share])]
}

fn subtract_fill(rewriter: &mut Rewriter, form: &Form) -> Option<Form> {
    // Distribution serves a factor that is a sum.
    if !may_expand(rewriter, form) || !sums_in(rewriter, form).is_empty() {
        return None;
    }
    let varies = |split: &Split| {
        split.is_finite && split.background.axes.iter().any(|label| form.folded.contains(label))
    };
    let Split { stored, background, .. } = split_at_fill(rewriter, form).filter(varies)?;
    let factors = rewriter
        .form(&background, |head| *head == Head::PRODUCT)
        .map_or(vec![background], |product| product.operands);
    let factors: Vec<_> =
        factors.iter().map(|factor| to_monomials(rewriter, factor)).collect::<Option<_>>()?;
    let monomials = multiply_out(&factors)?;
    let expansion = Expansion {
        written: form,
        corrects_stored: true,
        dominant: monomials
            .iter()
            .cloned()
            .map(|monomial| Dominant { monomial, keeps_signs: false, is_rounded: false })
            .collect(),
        magnitude_factor: 2.0,
        degree: 1,
        background: Some(Background { stored: vec![stored], monomials: monomials.clone() }),
        weights_of_square: None,
        monomials,
    };
    Some(build_guarded(rewriter, &expansion))
}
