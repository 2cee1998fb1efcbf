//! Which generated steps poll for an interruption, in addition to the check between tiles.

use crate::backend::cpu::device::PRICES;
use crate::backend::cpu::jit::Polling;
use crate::backend::{Step, Unit};
use crate::ir::{Expr, Stmt};
use crate::kernel::Lowered;

/// A step that is estimated to take more nanoseconds than this may spend them all in one row.
const MAX_UNPOLLED_NANOSECONDS: f64 = 2e7;
/// Added for each vector operation, since the estimate assumes vectors that not every operation has.
const SLOW_VECTOR_NANOSECONDS: f64 = 0.1;

/// A short step need not poll if it makes one pass over its sparse operands' rows. Its time then follows their
/// entry counts, which a plan checks on each call. Any other can take far longer on a skewed pattern.
pub fn choose_polling(step: &Step, lowered: &Lowered) -> Option<Polling> {
    let mut operands = step.operands.iter().zip(&step.sweep.reads_rows);
    let is_single_pass = operands.all(|(operand, &reads_rows)| reads_rows || operand.ty.format().is_dense())
        && count_dynamic_depth(&lowered.function.body) <= 2;
    let work = &step.about.work;
    let is_short =
        work.nanoseconds(&PRICES) + work[Unit::Vector] * SLOW_VECTOR_NANOSECONDS <= MAX_UNPOLLED_NANOSECONDS;
    (!(is_short && is_single_pass)).then_some(Polling { max_trip_count: lowered.max_extent })
}

/// The deepest nesting of loops whose bounds are not constants.
fn count_dynamic_depth(body: &[Stmt]) -> usize {
    let count_depth = |statement: &Stmt| match statement {
        Stmt::For { start: Expr::Const(_), end: Expr::Const(_), body, .. } => count_dynamic_depth(body),
        Stmt::For { body, .. } | Stmt::Loop(body) => 1 + count_dynamic_depth(body),
        Stmt::If { then, otherwise, .. } => count_dynamic_depth(then).max(count_dynamic_depth(otherwise)),
        _ => 0,
    };
    body.iter().map(count_depth).max().unwrap_or(0)
}
