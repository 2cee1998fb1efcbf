//! Long single-precision sums: blocks of terms are added in vectors, and the blocks in double precision.

use cranelift_codegen::ir::InstBuilder;

use super::control::{Length, Span};
use super::emitter::Emitter;
use crate::element::{MAX_NARROW_TERMS, Reduction, Scalar};
use crate::ir::{Stmt, Var};

impl Emitter<'_> {
    /// Emits a loop over the non-empty `span` through `emit_loop`. If a statement of `body` adds to a wider
    /// variable, the loop is split into blocks, and `emit_loop` receives a body that adds to a narrow one.
    pub(super) fn sum_in_blocks(
        &mut self,
        span: Span,
        body: &[Stmt],
        emit_loop: impl FnOnce(&mut Self, Span, &[Stmt]),
    ) {
        let mut body = body.to_vec();
        let mut partial_sums: Vec<(Var, Var)> = Vec::new();
        for statement in &mut body {
            if let Stmt::Accumulate(total, _, value) = statement
                && self.type_of(value) != self.type_of(&(*total).into())
            {
                let partial = self.fresh(self.type_of(value));
                self.mutable[partial.0 as usize] = true;
                partial_sums.push((std::mem::replace(total, partial), partial));
            }
        }
        if partial_sums.is_empty() {
            return emit_loop(self, span, &body);
        }
        let block_length = MAX_NARROW_TERMS as i64;
        let length = if span.length == Length::Row { Length::Row } else { Length::Tile };
        self.count(span.start, span.end, block_length, |this, start| {
            for &(_, partial) in &partial_sums {
                let zero = this.constant(Scalar::zero(this.type_of(&partial.into())));
                this.declare(partial, zero);
            }
            let block_end = this.offset(start, block_length);
            let end = this.ins().smin(block_end, span.end);
            emit_loop(this, Span { start, end, length }, &body);
            for &(total, partial) in &partial_sums {
                this.accumulate(total, Reduction::Sum, &partial.into(), Self::value);
            }
        });
    }
}
