//! Casts between element types.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I16, I32};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::emitter::{Emitter, Operand, Parts, register_type};
use crate::element::{DType, Op};

const F32_INFINITY: i64 = 0x7f80_0000;
/// The difference between the exponent biases of `f32` and `f16`.
const REBIAS: i32 = 127 - 15;

impl Emitter<'_> {
    pub fn cast(&mut self, value: Operand, from: DType, to: DType) -> Operand {
        let value = self.cast_unrounded(value, from, to);
        if from == to || to == to.working() {
            return value;
        }
        let bits = self.encode_half(to, value.re);
        self.decode_half(to, bits).into()
    }

    /// A cast that leaves a half with the digits of an `f32`.
    pub fn cast_unrounded(&mut self, value: Operand, from: DType, to: DType) -> Operand {
        let ty = register_type(to);
        if from == to {
            return value;
        } else if from == DType::F128 || to == DType::F128 {
            return self.cast_quad(value, from, to);
        }
        if to == DType::Bool {
            let nonzero = value.map(|part| self.is_nonzero(part));
            return nonzero.im.map_or(nonzero.re, |im| self.ins().bor(nonzero.re, im)).into();
        }
        let re = match (from.is_inexact(), to.is_inexact()) {
            _ if from == DType::Bool => self.indicator(ty, value.re),
            (true, true) => self.resize_float(ty, value.re),
            (true, false) => self.saturate(ty, value.re),
            (false, true) => {
                // `Scalar::integer` reaches the halves through `f64`.
                let float = self.ins().fcvt_from_sint(if to == to.working() { ty } else { F64 }, value.re);
                self.resize_float(ty, float)
            }
            (false, false) if to.size() > from.size() => self.ins().sextend(ty, value.re),
            (false, false) => self.ins().ireduce(ty, value.re),
        };
        let im = to.is_complex().then(|| match value.im {
            Some(im) => self.resize_float(ty, im),
            None => self.number(ty, 0.0),
        });
        Parts { re, im }
    }

    pub fn is_nonzero(&mut self, value: Value) -> Value {
        let zero = self.number_like(value, 0.0);
        self.compare(Op::Ne, value, zero)
    }

    /// One where the condition holds, and else zero.
    pub fn indicator(&mut self, ty: Type, condition: Value) -> Value {
        if ty.is_int() {
            return self.resize_unsigned(ty, condition);
        }
        let one = self.number(ty, 1.0);
        self.keep(condition, true, one)
    }

    pub fn resize_unsigned(&mut self, ty: Type, value: Value) -> Value {
        match self.value_type(value).bits() {
            bits if bits < ty.bits() => self.ins().uextend(ty, value),
            bits if bits > ty.bits() => self.ins().ireduce(ty, value),
            _ => value,
        }
    }

    pub fn resize_float(&mut self, ty: Type, value: Value) -> Value {
        match (self.value_type(value), ty) {
            (F32, F64) => self.ins().fpromote(ty, value),
            (F64, F32) => self.ins().fdemote(ty, value),
            _ => value,
        }
    }

    fn saturate(&mut self, ty: Type, value: Value) -> Value {
        if ty.bits() >= 32 {
            return self.ins().fcvt_to_sint_sat(ty, value);
        }
        let limit = 1 << (ty.bits() - 1);
        let (low, high) = (self.integer(I32, -limit), self.integer(I32, limit - 1));
        let whole = self.ins().fcvt_to_sint_sat(I32, value);
        let whole = self.ins().smax(whole, low);
        let whole = self.ins().smin(whole, high);
        self.ins().ireduce(ty, whole)
    }

    /// The `f32` that these 16 bits of a half stand for.
    pub fn decode_half(&mut self, dtype: DType, bits: Value) -> Value {
        let bits = self.ins().sextend(I32, bits);
        if dtype == DType::BF16 {
            let shifted = self.ins().ishl_imm_u(bits, 16);
            return self.bitcast(F32, shifted);
        }
        // With the fields moved into place, a multiplication corrects the bias and normalizes.
        let shifted = self.ins().ishl_imm_u(bits, 13);
        let finite = self.ins().band_imm_u(shifted, 0x8fff_e000);
        let special = self.ins().bor_imm_u(shifted, F32_INFINITY);
        let exponent = self.ins().band_imm_u(bits, 0x7c00);
        let is_special = self.ins().icmp_imm_u(IntCC::Equal, exponent, 0x7c00);
        let moved = self.ins().select(is_special, special, finite);
        let (moved, scale) = (self.bitcast(F32, moved), self.number(F32, 2f64.powi(REBIAS)));
        self.ins().fmul(moved, scale)
    }

    /// The 16 bits of the half nearest to an `f32`, ties to even.
    pub fn encode_half(&mut self, dtype: DType, value: Value) -> Value {
        let bits = self.bitcast(I32, value);
        let magnitude = self.ins().band_imm_u(bits, 0x7fff_ffff);
        let (number, nan) = if dtype == DType::BF16 {
            (self.shift_rounding(magnitude, 16), 0x7fc0)
        } else {
            (self.f16_magnitude(magnitude), 0x7e00)
        };
        let is_nan = self.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, magnitude, F32_INFINITY);
        let nan = self.integer(I32, nan);
        let unsigned = self.ins().select(is_nan, nan, number);
        let high = self.ins().ushr_imm_u(bits, 16);
        let sign = self.ins().band_imm_u(high, 0x8000);
        let signed = self.ins().bor(unsigned, sign);
        self.ins().ireduce(I16, signed)
    }

    fn f16_magnitude(&mut self, magnitude: Value) -> Value {
        let rebiased = self.ins().iadd_imm_s(magnitude, -(i64::from(REBIAS) << 23));
        let (rounded, infinity) = (self.shift_rounding(rebiased, 13), self.integer(I32, 0x7c00));
        let normal = self.ins().umin(rounded, infinity);
        // Floats near one half are spaced like `f16`'s subnormals, so adding it does their rounding.
        let (float, half) = (self.bitcast(F32, magnitude), self.number(F32, 0.5));
        let sum = self.ins().fadd(float, half);
        let sum = self.bitcast(I32, sum);
        let subnormal = self.ins().iadd_imm_s(sum, -i64::from(0.5f32.to_bits()));
        let is_small = self.ins().icmp_imm_u(IntCC::UnsignedLessThan, magnitude, i64::from(REBIAS + 1) << 23);
        self.ins().select(is_small, subnormal, normal)
    }

    fn shift_rounding(&mut self, bits: Value, by: i64) -> Value {
        let kept = self.ins().ushr_imm_u(bits, by);
        let odd = self.ins().band_imm_u(kept, 1);
        let biased = self.ins().iadd_imm_u(bits, (1 << (by - 1)) - 1);
        let biased = self.ins().iadd(biased, odd);
        self.ins().ushr_imm_u(biased, by)
    }
}
