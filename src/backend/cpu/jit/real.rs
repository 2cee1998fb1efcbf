//! Operations on integers, floats and conditions in registers, scalar or vector alike. None branches.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8X16, I16X8};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};

use super::emitter::Emitter;
use crate::element::Op;

/// The 128-bit vector of this type.
pub(super) fn vector_of(lane: Type) -> Type {
    lane.by(16 / lane.bytes()).expect("scalar types have vectors")
}

impl Emitter<'_> {
    fn is_float(&self, value: Value) -> bool {
        self.value_type(value).lane_type().is_float()
    }

    /// Any operation but a cast, `Where` or a transcendental one. A unary operation ignores `b`.
    pub fn real(&mut self, op: Op, a: Value, b: Value) -> Value {
        match (op, self.is_float(a)) {
            _ if op.is_comparison() => self.compare(op, a, b),
            (Op::Not, _) if self.value_type(a).is_vector() => self.ins().bnot(a),
            (Op::Not, _) => self.ins().icmp_imm_u(IntCC::Equal, a, 0),
            (Op::And, _) => self.ins().band(a, b),
            (Op::Or, _) => self.ins().bor(a, b),
            (Op::Conj | Op::Real, _) | (Op::Floor | Op::Ceil, false) => a,
            (Op::Imag, _) => self.number_like(a, 0.0),
            (Op::Relu, _) => {
                let zero = self.number_like(a, 0.0);
                self.extreme(Op::Max, a, zero, false)
            }
            (Op::Min | Op::Max, _) => self.extreme(op, a, b, true),
            (Op::Sign, _) => self.sign(a),
            (Op::Neg, true) => self.ins().fneg(a),
            (Op::Neg, false) => self.ins().ineg(a),
            (Op::Abs, true) => self.ins().fabs(a),
            (Op::Abs, false) => self.ins().iabs(a),
            (Op::Add, true) => self.ins().fadd(a, b),
            (Op::Add, false) => self.ins().iadd(a, b),
            (Op::Sub, true) => self.ins().fsub(a, b),
            (Op::Sub, false) => self.ins().isub(a, b),
            (Op::Mul, true) => self.ins().fmul(a, b),
            (Op::Mul, false) if self.value_type(a) == I8X16 => self.multiply_bytes(a, b),
            (Op::Mul, false) => self.ins().imul(a, b),
            (Op::Div, true) => self.ins().fdiv(a, b),
            (Op::Sqrt, true) => self.ins().sqrt(a),
            (Op::Floor, true) => self.ins().floor(a),
            (Op::Ceil, true) => self.ins().ceil(a),
            _ => unreachable!("{op:?} has no instruction for {}", self.value_type(a)),
        }
    }

    pub fn compare(&mut self, op: Op, a: Value, b: Value) -> Value {
        if let Some(sooner) = self.is_extreme(op, a, b) {
            return sooner;
        }
        let (float, integer) = match op {
            Op::Eq => (FloatCC::Equal, IntCC::Equal),
            Op::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Op::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Op::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Op::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            Op::Ge => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
            _ => unreachable!("{op:?} is no comparison"),
        };
        if self.is_float(a) { self.ins().fcmp(float, a, b) } else { self.ins().icmp(integer, a, b) }
    }

    /// Tests `a == min(a, other)` as `a <= other`. A merge's next loads wait for this, and need not wait for the minimum.
    fn is_extreme(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        match self.binary(b).filter(|_| op == Op::Eq)? {
            (Opcode::Smin, [own, other] | [other, own]) if own == a => Some(self.compare(Op::Le, a, other)),
            (Opcode::Smax, [own, other] | [other, own]) if own == a => Some(self.compare(Op::Ge, a, other)),
            _ => None,
        }
    }

    /// x86 multiplies no bytes, so the even ones and the odd ones each go in 16-bit lanes.
    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        let ([a, b], low) = ([a, b].map(|bytes| self.bitcast(I16X8, bytes)), self.number(I16X8, 255.0));
        let (even, shifted, high) =
            (self.ins().imul(a, b), self.ins().ushr_imm_u(a, 8), self.ins().band_not(b, low));
        let (even, odd) = (self.ins().band(even, low), self.ins().imul(shifted, high));
        let both = self.ins().bor(even, odd);
        self.bitcast(I8X16, both)
    }

    fn sign(&mut self, a: Value) -> Value {
        let [below, zero, above] = [-1.0, 0.0, 1.0].map(|number| self.number_like(a, number));
        let (negative, positive) = (self.compare(Op::Lt, a, zero), self.compare(Op::Gt, a, zero));
        // What is left is NaN or a zero.
        let rest = self.real(Op::Abs, a, a);
        let rest = self.select(negative, below, rest);
        self.select(positive, above, rest)
    }

    /// `Min` or `Max`. A running result should be `a`, which has the shorter path.
    pub fn extreme(&mut self, op: Op, a: Value, b: Value, b_may_be_nan: bool) -> Value {
        match (op == Op::Min, self.is_float(a)) {
            (true, false) => self.ins().smin(a, b),
            (false, false) => self.ins().smax(a, b),
            (true, true) if !self.machine.prefers_masks => self.ins().fmin(a, b),
            (false, true) if !self.machine.prefers_masks => self.ins().fmax(a, b),
            (is_min, true) => {
                // Cranelift makes one instruction of exactly this form. It gives `a` if either is NaN.
                let better = if is_min { self.compare(Op::Lt, b, a) } else { self.compare(Op::Lt, a, b) };
                let best = self.plain_select(better, b, a);
                if !b_may_be_nan {
                    return best;
                }
                // A full mask is itself a NaN.
                let is_nan = self.ins().fcmp(FloatCC::Unordered, b, b);
                let nan = self.mask(self.value_type(a), is_nan, true);
                self.ins().bor(best, nan)
            }
        }
    }

    fn plain_select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.value_type(then);
        if !ty.is_vector() {
            return self.ins().select(condition, then, otherwise);
        }
        let mask = self.mask(ty, condition, true);
        self.ins().bitselect(mask, then, otherwise)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        if !(self.value_type(then).is_float() && self.machine.prefers_masks) {
            return self.plain_select(condition, then, otherwise);
        }
        let (then, otherwise) = (self.keep(condition, true, then), self.keep(condition, false, otherwise));
        self.ins().bor(then, otherwise)
    }

    /// `value` where the condition has this outcome, and else zero.
    pub fn keep(&mut self, condition: Value, outcome: bool, value: Value) -> Value {
        let ty = self.value_type(value);
        if ty.is_vector() || (ty.is_float() && self.machine.prefers_masks) {
            let mask = self.mask(ty, condition, outcome);
            return self.ins().band(value, mask);
        }
        let zero = self.number(ty, 0.0);
        let (then, otherwise) = if outcome { (value, zero) } else { (zero, value) };
        self.ins().select(condition, then, otherwise)
    }

    /// All ones where the condition has this outcome, as a vector or a float.
    fn mask(&mut self, ty: Type, condition: Value, outcome: bool) -> Value {
        if ty.is_vector() {
            let mask = self.bitcast(ty, condition);
            return if outcome { mask } else { self.ins().bnot(mask) };
        }
        self.float_mask(ty, condition, outcome, 3).unwrap_or_else(|| {
            let opposite = if outcome { self.real(Op::Not, condition, condition) } else { condition };
            let one = self.ins().uextend(ty.as_int(), opposite);
            let mask = self.ins().iadd_imm_s(one, -1);
            self.bitcast(ty, mask)
        })
    }

    /// Redoes comparisons of floats on vectors, which gives a mask without a trip through the flags.
    fn float_mask(&mut self, ty: Type, condition: Value, outcome: bool, depth: u32) -> Option<Value> {
        match self.definition(condition)? {
            InstructionData::FloatCompare { cond, args, .. } => {
                let vector = vector_of(self.value_type(args[0]));
                let [a, b] = args.map(|operand| self.ins().splat(vector, operand));
                let mask = self.ins().fcmp(if outcome { cond } else { cond.complement() }, a, b);
                let mask = self.bitcast(vector_of(ty), mask);
                Some(self.ins().extractlane(mask, 0))
            }
            InstructionData::Binary { opcode: opcode @ (Opcode::Band | Opcode::Bor), args } if depth > 0 => {
                let a = self.float_mask(ty, args[0], outcome, depth - 1)?;
                let b = self.float_mask(ty, args[1], outcome, depth - 1)?;
                Some(self.real(if (opcode == Opcode::Band) == outcome { Op::And } else { Op::Or }, a, b))
            }
            _ => None,
        }
    }

    /// `base` to a power that [`super::arithmetic::inline_exponent`] gave.
    pub fn power(&mut self, base: Value, exponent: f64) -> Value {
        if exponent < 0.0 {
            let (one, power) = (self.number_like(base, 1.0), self.power(base, -exponent));
            return self.ins().fdiv(one, power);
        }
        if exponent == 0.5 {
            // `pow` differs from `sqrt` at negative zero and negative infinity.
            let lowest = self.number_like(base, f64::NEG_INFINITY);
            let (is_lowest, root) = (self.compare(Op::Eq, base, lowest), self.ins().sqrt(base));
            let root = self.select(is_lowest, base, root);
            return self.ins().fabs(root);
        }
        match exponent as u32 {
            0 => self.number_like(base, 1.0),
            1 => base,
            whole => {
                let half = self.power(base, f64::from(whole / 2));
                let square = self.real(Op::Mul, half, half);
                if whole % 2 == 0 { square } else { self.real(Op::Mul, square, base) }
            }
        }
    }
}
