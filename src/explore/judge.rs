//! Whether one term's values may stand for another's.

use itertools::Itertools;

use crate::element::{DType, Op, Scalar};
use crate::lang::checked::Expr;
use crate::lang::oracle::Expected;
use crate::rules::{inverse, unit};

/// How many times the left side's rounding error the right side may be off by.
const SLACK: f64 = 1024.0;
/// How many cells are asked whether they may be NaN. Each asking goes over all the cells.
const MOST_PROBES: usize = 12;

const DIFFER: &str = "the sides differ";
const NOT_FINITE: &str = "the right side overflows or is undefined where the left side is finite";
const IMPRECISE: &str = "the right side loses precision";
const LEAKS: &str = "the right side may give NaN where the left side does not";
const NOT_ABSENT: &str =
    "the left side is an absent zero, which hides NaN and infinity, and the right side is not";

/// A literal as the e-graph means it: a zero is an absent one.
pub fn literal(value: Scalar) -> Expr {
    let plain = Expr::Const(value);
    if value.is_zero() && value.dtype().working() == value.dtype() {
        Expr::Apply(Op::Where, vec![Expr::Const(Scalar::truth(false)), plain.clone(), plain])
    } else {
        plain
    }
}

/// An operation as the e-graph means it: a cast from `bool` is a mask, whose zeros are absent ones.
pub fn application(op: Op, mut operands: Vec<Expr>, operand_type: DType) -> Expr {
    let (Op::Cast(dtype), DType::Bool) = (op, operand_type) else { return Expr::Apply(op, operands) };
    operands.extend([Scalar::one, Scalar::zero].map(|value| Expr::Const(value(dtype.working()))));
    Expr::Apply(op, vec![Expr::Apply(Op::Where, operands)])
}

/// Operands combined in turn, the inverted ones last.
pub fn combined(combine: Op, dtype: DType, operands: impl Iterator<Item = (Expr, bool)>) -> Expr {
    let mut operands = operands.sorted_by_key(|&(_, inverted)| inverted).peekable();
    let first = operands.next_if(|&(_, inverted)| !inverted);
    operands.fold(first.map_or(literal(unit(combine, dtype)), |first| first.0), |all, (next, inverted)| {
        Expr::Apply(if inverted { inverse(combine) } else { combine }, vec![all, next])
    })
}

fn allows(side: &Expected, values: &[Scalar]) -> bool {
    side.compare(&side.shape, side.dtype, values).is_ok()
}

/// Whether a cell may be NaN whatever value it shows, as where a stored zero has met infinity.
fn may_be_nan(side: &Expected, cell: usize) -> bool {
    let mut values = side.values();
    values[cell] = Scalar::float(side.dtype, f64::NAN);
    side.dtype.is_inexact() && allows(side, &values)
}

/// Why the values of `right` may not stand for those of `left`, if they may not.
pub fn objection(left: &Expected, right: &Expected) -> Option<&'static str> {
    let (ours, theirs) = (left.values(), right.values());
    let nearer =
        |(cell, (&our, &their)): (usize, (&Scalar, &Scalar))| match (our.to_complex(), their.to_complex()) {
            (a, b) if right.dtype.is_inexact() && a.is_finite() && b.is_finite() => {
                Scalar::complex(right.dtype, a + (b - a) / SLACK)
            }
            (a, b) if a.is_nan() && !b.is_nan() && may_be_nan(right, cell) => our,
            _ => their,
        };
    let softened = ours.iter().zip(&theirs).enumerate().map(nearer).collect_vec();
    let agrees = left.agrees_with(right).is_ok();
    if !agrees || !allows(left, &softened) {
        let mut pairs = ours.iter().zip(&theirs).map(|(our, their)| (our.to_complex(), their.to_complex()));
        let overflows = pairs.any(|(our, their)| our.is_finite() && !their.is_finite());
        return Some(if overflows {
            NOT_FINITE
        } else if agrees {
            IMPRECISE
        } else {
            DIFFER
        });
    }
    // A cell that may hold anything proves nothing.
    let mut cells = (0..theirs.len().min(MOST_PROBES)).filter(|_| right.unspecified() == 0);
    cells.any(|cell| may_be_nan(right, cell) && !may_be_nan(left, cell)).then_some(LEAKS)
}

/// Why the zeros of `right` may not stand for those of `left`. A `bool` meets NaN only as a mask.
pub fn objection_to_zeros(left: &Expected, right: &Expected) -> Option<&'static str> {
    let is_lost = left.absent().into_iter().zip(right.absent()).any(|(ours, theirs)| ours && !theirs);
    (is_lost && left.dtype != DType::Bool).then_some(NOT_ABSENT)
}
