//! Preserves the width of integer arithmetic that is copied from a forward into a backward statement.
//!
//! A statement widens its integers if it has a sum, and the two statements may differ in that.

use super::Backward;
use crate::element::{Op, Reduction};
use crate::lang::syntax::{Expr, Kind, Statement, View};

impl Backward<'_> {
    /// Sets `widens` on each read in `expr` that may be an operand of integer arithmetic.
    ///
    /// `is_operand` tells whether `expr` itself is one. An active expression is never an integer.
    pub(super) fn pin_read_widths(&self, expr: &mut Expr, widens: bool, is_operand: bool) {
        // The range of the parts that may be such operands.
        let operands = match &expr.kind {
            Kind::Chain(operands) if matches!(operands[0].0, Op::Add | Op::Mul) => {
                let is_integer = |(op, operand): &&(Op, Expr)| *op != Op::Div && !self.is_active(operand);
                let count = operands.iter().take_while(is_integer).count();
                0..if count > 1 { count } else { 0 }
            }
            Kind::Apply(op, _) if op.is_comparison() || matches!(op, Op::Not | Op::Cast(_)) => 0..0,
            Kind::Apply(op, _) if !self.is_active(expr) => usize::from(*op == Op::Where)..usize::MAX,
            Kind::Concat(..) if !self.is_active(expr) => 0..usize::MAX,
            Kind::Reduce(Reduction::Min | Reduction::Max, ..) if is_operand => 0..usize::MAX,
            _ => 0..0,
        };
        match &mut expr.kind {
            Kind::Read(read) if is_operand && read.view != View::Stored => {
                read.widens.get_or_insert(widens);
            }
            _ => {
                for (position, part) in expr.parts_mut().into_iter().enumerate() {
                    self.pin_read_widths(part, widens, operands.contains(&position));
                }
            }
        }
    }
}

/// Clears `widens` on the reads where it equals the statement's default.
pub fn unpin_default_widths(statement: &mut Statement) {
    let default = statement.widens_integers();
    let mut pending = vec![&mut statement.value];
    while let Some(expr) = pending.pop() {
        if let Kind::Read(read) = &mut expr.kind {
            read.widens.take_if(|widens| *widens == default);
        }
        pending.extend(expr.parts_mut());
    }
}
