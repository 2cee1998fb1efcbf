//! Affine expressions of labels.

use itertools::Itertools;

use super::{Label, Labels};
use crate::element::{DType, Op, Scalar};
use crate::lang::checked::{Affine, Expr};

/// The label of a subscript that is just one label, running over the whole of an axis of this extent.
pub fn spanning(subscript: &Affine, extents: &[usize], extent: usize) -> Option<Label> {
    let [(label, 1)] = subscript.terms[..] else { return None };
    (subscript.offset == 0 && extents[label] == extent).then_some(label)
}

/// An affine expression with `labels[l]` in place of each label `l`.
pub fn renamed(affine: &Affine, labels: impl Fn(usize) -> Label) -> Affine {
    let terms = affine.terms.iter().map(|&(label, coefficient)| (labels(label), coefficient)).sorted();
    let merged = terms.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
    Affine { terms: merged.filter(|&(_, coefficient)| coefficient != 0).collect(), offset: affine.offset }
}

pub fn labels_of(affine: &Affine) -> Labels {
    affine.terms.iter().map(|&(label, _)| label).collect()
}

/// A sum of scaled expressions, if they are all affine in the indices.
pub fn affine_of(parts: &[(&Expr, i64)]) -> Option<Affine> {
    let mut sum = Affine::default();
    parts.iter().try_for_each(|&(expr, scale)| accumulate(expr, scale, &mut sum))?;
    Some(renamed(&sum, |index| index))
}

/// Adds `scale * expr` to `sum`, if the expression is affine.
fn accumulate(expr: &Expr, scale: i64, sum: &mut Affine) -> Option<()> {
    let integer =
        |value: &Scalar| (value.dtype() == DType::I64).then(|| value.to_i64().checked_mul(scale)).flatten();
    match expr {
        Expr::Const(value) => sum.offset = sum.offset.checked_add(integer(value)?)?,
        Expr::Index(index) => match sum.terms.iter_mut().find(|(other, _)| other == index) {
            Some((_, coefficient)) => *coefficient = coefficient.checked_add(scale)?,
            None => sum.terms.push((*index, scale)),
        },
        Expr::Apply(op, operands) => match (op, &operands[..]) {
            (Op::Neg, [only]) => accumulate(only, scale.checked_neg()?, sum)?,
            (Op::Add | Op::Sub, [a, b]) => {
                accumulate(a, scale, sum)?;
                accumulate(b, if *op == Op::Sub { scale.checked_neg()? } else { scale }, sum)?;
            }
            (Op::Mul, [Expr::Const(factor), other] | [other, Expr::Const(factor)]) => {
                accumulate(other, integer(factor)?, sum)?
            }
            _ => return None,
        },
        _ => return None,
    }
    Some(())
}
