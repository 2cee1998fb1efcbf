//! Quadruple precision. A value is a pair of 64-bit integers, and each operation is a call.

use std::mem::MaybeUninit;

use cranelift_codegen::ir::types::F64;

use super::emitter::{Emitter, Operand, Parts};
use super::memory::Place;
use super::runtime;
use crate::element::{DType, Op, Quad};
use crate::ir::Cell;

extern "C" fn on_quads(
    op: &Op,
    result: &mut MaybeUninit<Quad>,
    a_low: u64,
    a_high: u64,
    b_low: u64,
    b_high: u64,
) {
    result.write(op.on_quads(Quad([a_low, a_high]), Quad([b_low, b_high])));
}

extern "C" fn widen(result: &mut MaybeUninit<Quad>, value: f64) {
    result.write(value.into());
}

extern "C" fn narrow(low: u64, high: u64) -> f64 {
    Quad([low, high]).to_f64()
}

impl Emitter<'_> {
    /// Any operation but a cast or `Where`. A unary operation ignores `b`.
    pub(super) fn operate_on_quads(&mut self, op: Op, a: Operand, b: Operand) -> Operand {
        let ((a_low, a_high), (b_low, b_high)) = (a.split(), b.split());
        let (operation, result) = (self.pointer(runtime::lasting(op)), self.stack_memory(size_of::<Quad>()));
        self.call(on_quads as *const (), &[operation, result, a_low, a_high, b_low, b_high], &[]);
        let value = self.read_cell(Cell::Value(DType::F128), Place::new(result, 0));
        if op.is_comparison() { self.is_nonzero(value.split().1).into() } else { value }
    }

    /// A cast between `F128` and another type, which goes through `F64`.
    pub(super) fn cast_quad(&mut self, value: Operand, from: DType, to: DType) -> Operand {
        if let (DType::F128, Parts { re: low, im: Some(high) }) = (from, value) {
            let rounded = self.call(narrow as *const (), &[low, high], &[F64])[0];
            return self.cast_unrounded(rounded.into(), DType::F64, to);
        }
        let (value, result) = (self.cast(value, from, DType::F64).re, self.stack_memory(size_of::<Quad>()));
        self.call(widen as *const (), &[result, value], &[]);
        self.read_cell(Cell::Value(DType::F128), Place::new(result, 0))
    }
}
