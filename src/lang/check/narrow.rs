//! Moves integer operations to a narrower type where that cannot change the result.
//!
//! A statement with a sum reads its integers as `i64`. This pass removes that widening under a
//! narrowing cast, a comparison or a conversion to floating point.

use super::value::cast;
use crate::element::{DType, Op, Reduction};
use crate::lang::checked::{Expr, Source};

const INTEGER_TYPES: [DType; 4] = [DType::I8, DType::I16, DType::I32, DType::I64];

pub struct Narrower<'a> {
    pub source_dtype: &'a dyn Fn(Source) -> DType,
    /// The name and extent of each of the statement's indices.
    pub indices: &'a [(String, usize)],
}

impl Narrower<'_> {
    pub fn narrow_expr(&self, expr: &mut Expr) {
        match expr {
            Expr::Apply(_, operands) => operands.iter_mut().for_each(|operand| self.narrow_expr(operand)),
            Expr::Reduce(_, _, body) => self.narrow_expr(body),
            _ => {}
        }
        let Expr::Apply(op, operands) = expr else { return };
        if !(op.is_comparison() || matches!(op, Op::Cast(_))) {
            return;
        }
        let from = operands[0].dtype(self.source_dtype);
        if !from.is_integer() {
            return;
        }
        let range_type = self.find_common_range_type(operands, from);
        *expr = match (*op, std::mem::take(operands)) {
            (Op::Cast(to), mut operands) => {
                let narrowest = if to.is_integer() { to.min(range_type) } else { range_type };
                cast(self.truncate_expr(operands.remove(0), from, narrowest), narrowest, to)
            }
            (op, operands) => Expr::Apply(op, self.truncate_operands(operands, from, range_type)),
        };
    }

    /// The narrowest integer type that is known to hold every value of `expr`, whose type is `dtype`.
    fn find_range_type(&self, expr: &Expr, dtype: DType) -> DType {
        match expr {
            Expr::Const(value) => {
                let holds_value = |narrow: &DType| value.cast(*narrow).to_i64() == value.to_i64();
                INTEGER_TYPES.into_iter().find(holds_value).unwrap_or(dtype)
            }
            Expr::Apply(Op::Cast(_), operands) => match operands[0].dtype(self.source_dtype) {
                from if from.is_integer() => from.min(dtype),
                _ => dtype,
            },
            Expr::Apply(Op::Where, operands) => self.find_common_range_type(&operands[1..], dtype),
            Expr::Apply(Op::Min | Op::Max | Op::Relu | Op::Sign, operands) => {
                self.find_common_range_type(operands, dtype)
            }
            // The minimum or maximum of no values depends on the type.
            Expr::Reduce(Reduction::Min | Reduction::Max, bound, body)
                if bound.iter().all(|&index| self.indices[index].1 > 0) =>
            {
                self.find_range_type(body, dtype)
            }
            _ => dtype,
        }
    }

    fn find_common_range_type(&self, operands: &[Expr], dtype: DType) -> DType {
        operands.iter().map(|operand| self.find_range_type(operand, dtype)).max().unwrap_or(dtype)
    }

    /// Whether `expr`, evaluated on operands that are truncated to `to`, gives its own truncated value.
    fn commutes_with_truncation(&self, expr: &Expr, from: DType, to: DType) -> bool {
        match expr {
            Expr::Apply(Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Where, _) => true,
            Expr::Reduce(Reduction::Sum | Reduction::Prod, ..) => true,
            Expr::Apply(Op::Pow, operands) if matches!(operands[1], Expr::Const(power) if power.to_i64() >= 0) => {
                self.find_range_type(&operands[1], from) <= to
            }
            Expr::Apply(_, operands) => self.find_common_range_type(operands, from) <= to,
            _ => self.find_range_type(expr, from) <= to,
        }
    }

    /// Equivalent to casting `expr` from the integer type `from` to `to`, which is no wider.
    fn truncate_expr(&self, expr: Expr, from: DType, to: DType) -> Expr {
        match expr {
            _ if from == to => expr,
            Expr::Apply(Op::Cast(_), mut operands) => match operands[0].dtype(self.source_dtype) {
                // A cast from floating point saturates, so its target type matters.
                inner if inner.is_inexact() => cast(Expr::Apply(Op::Cast(from), operands), from, to),
                inner if inner > to => self.truncate_expr(operands.remove(0), inner, to),
                inner => cast(operands.remove(0), inner, to),
            },
            _ if !self.commutes_with_truncation(&expr, from, to) => cast(expr, from, to),
            Expr::Apply(op, mut operands) => {
                let values = operands.split_off(usize::from(op == Op::Where));
                operands.extend(self.truncate_operands(values, from, to));
                Expr::Apply(op, operands)
            }
            Expr::Reduce(reduction, bound, body) => {
                Expr::Reduce(reduction, bound, Box::new(self.truncate_expr(*body, from, to)))
            }
            _ => cast(expr, from, to),
        }
    }

    fn truncate_operands(&self, operands: Vec<Expr>, from: DType, to: DType) -> Vec<Expr> {
        // A loop, because `collect` would add several stack frames for each level of nesting.
        let mut truncated = Vec::new();
        for operand in operands {
            truncated.push(self.truncate_expr(operand, from, to));
        }
        truncated
    }
}
