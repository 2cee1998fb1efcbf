//! Source text for the parts of a checked program. The indices are named `i0`, `i1` and so on.

use itertools::Itertools;

use super::checked::{Affine, IndexId};
use crate::element::{Op, Scalar};

pub fn render_binder(index: IndexId, extent: usize) -> String {
    format!("i{index}:{extent}")
}

/// The terms of `affine`, with `offset` in place of its own.
pub fn render_affine(affine: &Affine, offset: i128) -> String {
    let term = |&(index, step): &(IndexId, i64)| {
        if step == 1 { format!("i{index}") } else { format!("{step}*i{index}") }
    };
    let offset = (offset != 0 || affine.terms.is_empty()).then(|| offset.to_string());
    affine.terms.iter().map(term).chain(offset).join(" + ")
}

pub fn render_subscripted(name: &str, subscripts: Vec<String>) -> String {
    if subscripts.is_empty() { name.into() } else { format!("{name}[{}]", subscripts.join(",")) }
}

pub fn render_operation(op: Op, operands: &[String]) -> String {
    let name = op.name();
    match (op, operands) {
        (Op::Neg | Op::Not, [operand]) => format!("({name} {operand})"),
        (_, [left, right]) if !matches!(op, Op::Min | Op::Max) => format!("({left} {name} {right})"),
        _ => format!("{name}({})", operands.join(", ")),
    }
}

/// A literal in a cast, which has exactly the type and bits of `value`.
pub fn render_constant(value: Scalar) -> String {
    let (dtype, parts) = (value.dtype(), value.to_complex());
    let real = |part: f64| format!("{part:?}").replace("NaN", "nan").replace("inf", "1e999");
    let literal = match dtype {
        _ if !dtype.is_inexact() => value.to_string(),
        _ if !dtype.is_complex() => real(parts.re),
        _ if parts.im.is_nan() => "nan * 1j".into(),
        _ => format!("{} + {}j", real(parts.re), real(parts.im)),
    };
    format!("{dtype}({literal})")
}
