//! Expressions. Scalar and vector code share these rules, so they fuse and round alike.

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::emitter::{Emitter, Operand, Parts};
use super::memory::Place;
use super::runtime;
use crate::element::{DType, Op, Reduction, Scalar};
use crate::ir::{Cell, Expr, Var};

/// Evaluates operands, as scalars or as vectors.
pub(super) trait Evaluate<'a>: Fn(&mut Emitter<'a>, &Expr) -> Operand + Copy {}
impl<'a, F: Fn(&mut Emitter<'a>, &Expr) -> Operand + Copy> Evaluate<'a> for F {}

/// `a * b`, or if guarded `where(a == 0, 0, a * b)`.
#[derive(Clone, Copy)]
pub(super) struct Product<'e> {
    pub a: &'e Expr,
    pub b: &'e Expr,
    pub guarded: bool,
}

impl<'e> Product<'e> {
    pub fn of(expr: &'e Expr) -> Option<Product<'e>> {
        match expr {
            Expr::Apply(Op::Mul, x) => Some(Product { a: &x[0], b: &x[1], guarded: false }),
            Expr::Apply(Op::Where, _) => {
                let (tested, Expr::Apply(Op::Mul, x)) = zero_guard(expr)? else { return None };
                let side = x.iter().position(|factor| factor == tested)?;
                Some(Product { a: &x[side], b: &x[1 - side], guarded: true })
            }
            _ => None,
        }
    }

    /// The product that a sum or difference fuses with, and the side that it is on.
    pub fn among(operands: &'e [Expr]) -> Option<(usize, Product<'e>)> {
        [1, 0].into_iter().find_map(|side| Some((side, Product::of(&operands[side])?)))
    }
}

/// The `a` and `b` of `where(a == 0, 0, b)`.
pub(super) fn zero_guard(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::Apply(Op::Where, operands) = expr else { return None };
    match &operands[..] {
        [Expr::Apply(Op::Eq, x), zero, value] | [Expr::Apply(Op::Ne, x), value, zero]
            if is_zero(zero) && is_zero(&x[1]) =>
        {
            Some((&x[0], value))
        }
        _ => None,
    }
}

fn is_zero(expr: &Expr) -> bool {
    matches!(expr, Expr::Const(value) if *value == Scalar::zero(value.dtype()))
}

/// An exponent that a few instructions can raise to, within a few rounding errors.
pub(super) fn inline_exponent(exponent: &Expr) -> Option<f64> {
    let Expr::Const(value) = exponent else { return None };
    let (dtype, number) = (value.dtype(), value.to_f64());
    let is_small = !dtype.is_complex() && (0.0..=8.0).contains(&number) && number.fract() == 0.0;
    (is_small || (dtype.is_float() && [-1.0, -0.5, 0.5].contains(&number))).then_some(number)
}

/// Whether scalar code calls a function for this operation on real numbers.
pub(super) fn needs_call(op: Op, operands: &[Expr]) -> bool {
    op.is_transcendental() && !(op == Op::Pow && inline_exponent(&operands[1]).is_some())
}

impl<'a> Emitter<'a> {
    pub fn value(&mut self, expr: &Expr) -> Operand {
        match expr {
            Expr::Const(value) => self.constant(*value),
            Expr::Var(var) => self.read(*var),
            Expr::Load(array, at) => self.load(*array, at),
            Expr::Apply(Op::Cast(to), operand) => {
                let value = self.value(&operand[0]);
                self.cast(value, self.type_of(&operand[0]), *to)
            }
            Expr::Apply(op, operands) => self.apply(*op, operands, Self::value),
            Expr::Quotient(index, divisor) => {
                let index = self.scalar(index);
                self.quotient(index, *divisor).into()
            }
            Expr::Remainder(index, divisor) => {
                let index = self.scalar(index);
                self.remainder(index, *divisor).into()
            }
        }
    }

    /// The value of an expression that is not complex.
    pub fn scalar(&mut self, expr: &Expr) -> Value {
        self.value(expr).re
    }

    fn quotient(&mut self, index: Value, divisor: i64) -> Value {
        if divisor.count_ones() == 1 {
            return self.ins().sshr_imm_u(index, i64::from(divisor.ilog2()));
        }
        // For a negative index, the complement of its complement's quotient rounds down.
        let sign = self.ins().sshr_imm_u(index, 63);
        let positive = self.ins().bxor(index, sign);
        let quotient = self.ins().udiv_imm_u(positive, divisor);
        self.ins().bxor(quotient, sign)
    }

    fn remainder(&mut self, index: Value, divisor: i64) -> Value {
        if divisor.count_ones() == 1 {
            return self.ins().band_imm_u(index, divisor - 1);
        }
        let quotient = self.quotient(index, divisor);
        let whole = self.ins().imul_imm_s(quotient, divisor);
        self.ins().isub(index, whole)
    }

    /// Any operation but a cast.
    pub fn apply(&mut self, op: Op, operands: &[Expr], evaluate: impl Evaluate<'a>) -> Operand {
        let last = &operands[operands.len() - 1];
        let dtype = self.type_of(last);
        if matches!(op, Op::Add | Op::Sub)
            && self.fuses(dtype)
            && let Some((side, product)) = Product::among(operands)
        {
            let (mut a, b) = self.factors(product, evaluate);
            let mut addend = evaluate(self, &operands[1 - side]).re;
            if op == Op::Sub {
                let subtracted = if side == 1 { &mut a } else { &mut addend };
                *subtracted = self.ins().fneg(*subtracted);
            }
            return self.ins().fma(a, b, addend).into();
        }
        let a = evaluate(self, &operands[0]);
        match (op, last) {
            (Op::Where, _) => self.choose(a.re, &operands[1], last, evaluate),
            (Op::Pow, _)
                if dtype != DType::F128
                    && let Some(exponent) = inline_exponent(last) =>
            {
                self.power(a.re, exponent).into()
            }
            (Op::Min | Op::Max, Expr::Const(bound)) if dtype != DType::F128 => {
                let b = evaluate(self, last);
                self.extreme(op, a.re, b.re, bound.to_f64().is_nan()).into()
            }
            _ => {
                let b = if operands.len() == 2 { evaluate(self, last) } else { a };
                self.operate(op, dtype, a, b)
            }
        }
    }

    fn choose(
        &mut self,
        condition: Value,
        then: &Expr,
        otherwise: &Expr,
        evaluate: impl Evaluate<'a>,
    ) -> Operand {
        if is_zero(then) || is_zero(otherwise) {
            let (outcome, kept) = if is_zero(then) { (false, otherwise) } else { (true, then) };
            return evaluate(self, kept).map(|part| self.keep(condition, outcome, part));
        }
        let arms = evaluate(self, then).zip(evaluate(self, otherwise));
        arms.map(|(then, otherwise)| self.select(condition, then, otherwise))
    }

    pub fn fuses(&self, dtype: DType) -> bool {
        self.machine.has_fma && dtype.is_float() && dtype != DType::F128
    }

    /// Two factors whose plain product has the value of this one.
    fn factors(&mut self, product: Product, evaluate: impl Evaluate<'a>) -> (Value, Value) {
        let (a, b) = (evaluate(self, product.a).re, evaluate(self, product.b).re);
        if !product.guarded {
            return (a, b);
        }
        let nonzero = self.is_nonzero(a);
        (a, self.keep(nonzero, true, b))
    }

    /// Folds a value into what `held` reads from memory.
    pub fn fold_into(
        &mut self,
        fold: Reduction,
        value: &Expr,
        evaluate: impl Evaluate<'a>,
        held: impl FnOnce(&mut Self) -> Operand,
    ) -> Operand {
        let dtype = self.type_of(value);
        if fold == Reduction::Sum
            && self.fuses(dtype)
            && let Some(product) = Product::of(value)
        {
            let ((a, b), held) = (self.factors(product, evaluate), held(self));
            return self.ins().fma(a, b, held.re).into();
        }
        let (value, held) = (evaluate(self, value), held(self));
        self.operate(fold.op(), dtype, held, value)
    }

    /// Does not fuse: the next iteration waits for this result, and an addition alone is quicker.
    pub fn accumulate(&mut self, var: Var, fold: Reduction, value: &Expr, evaluate: impl Evaluate<'a>) {
        let (next, held, dtype) = (evaluate(self, value), self.read(var), self.type_of(&var.into()));
        let next = self.cast(next, self.type_of(value), dtype);
        let total = self.operate(fold.op(), dtype, held, next);
        self.write(var, total);
    }

    /// Any operation but a cast or `Where`. A unary operation ignores `b`.
    pub fn operate(&mut self, op: Op, dtype: DType, a: Operand, b: Operand) -> Operand {
        if dtype.is_complex() {
            return self.complex(op, a, b);
        } else if dtype == DType::F128 {
            return self.operate_on_quads(op, a, b);
        }
        if !op.is_transcendental() {
            return self.real(op, a.re, b.re).into();
        }
        let ty = self.value_type(a.re);
        let op = self.pointer(runtime::lasting(op));
        if dtype.is_float() {
            let [a, b] = [a.re, b.re].map(|operand| self.resize_float(F64, operand));
            let result = self.call(runtime::on_floats as *const (), &[op, a, b], &[F64])[0];
            return self.resize_float(ty, result).into();
        }
        let [a, b] = [a, b].map(|operand| self.cast(operand, dtype, DType::I64).re);
        let result = self.call(runtime::on_integers as *const (), &[op, a, b], &[I64])[0];
        self.cast(result.into(), DType::I64, dtype)
    }

    fn complex(&mut self, op: Op, a: Operand, b: Operand) -> Operand {
        let ((a_re, a_im), (b_re, b_im)) = (a.split(), b.split());
        match op {
            Op::Neg | Op::Add | Op::Sub => a.zip(b).map(|(a, b)| self.real(op, a, b)),
            Op::Eq | Op::Ne => {
                let (re, im) = a.zip(b).map(|(a, b)| self.compare(op, a, b)).split();
                self.real(if op == Op::Eq { Op::And } else { Op::Or }, re, im).into()
            }
            Op::Mul => {
                let [rr, ii, ri, ir] = [(a_re, b_re), (a_im, b_im), (a_re, b_im), (a_im, b_re)]
                    .map(|(a, b)| self.ins().fmul(a, b));
                Parts::pair(self.ins().fsub(rr, ii), self.ins().fadd(ri, ir))
            }
            Op::Conj => Parts::pair(a_re, self.ins().fneg(a_im)),
            Op::Real => a_re.into(),
            Op::Imag => a_im.into(),
            _ => {
                let (ty, result) = (self.value_type(a_re), self.stack_memory(16));
                let mut arguments = vec![self.pointer(runtime::lasting(op)), result];
                arguments.extend([a_re, a_im, b_re, b_im].map(|part| self.resize_float(F64, part)));
                self.call(runtime::on_complex as *const (), &arguments, &[]);
                let cell = Cell::Value(op.result_type(DType::C128));
                self.read_cell(cell, Place::new(result, 0)).map(|part| self.resize_float(ty, part))
            }
        }
    }
}
