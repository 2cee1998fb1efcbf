//! Hands long dot products, scalings and axpys to primitives that use the processor's widest vectors.

use cranelift_codegen::ir::{Block, InstBuilder, Value};
use smallvec::SmallVec;

use super::inline::size;
use super::shape::{Shape, Shapes};
use crate::backend::cpu::jit::arithmetic::{Product, inline_exponent, zero_guard};
use crate::backend::cpu::jit::control::{Length, Span};
use crate::backend::cpu::jit::emitter::{Emitter, Slot, register_type};
use crate::backend::cpu::jit::memory::Place;
use crate::backend::cpu::simd::math::{Primitive, has_wide_vectors};
use crate::element::{DType, Op, Reduction};
use crate::ir::{Array, Cell, Expr, Function, Stmt, Var};

/// The bytes of one operand from which a direct call beats 128-bit code.
const WORTH_A_CALL: i64 = 256;
/// The same for a call that saves every register.
const WORTH_A_RARE_CALL: i64 = 1024;

/// Consecutive cells, given by the subscript of the first.
type Run<'e> = (Array, &'e Expr);

enum Pattern<'e> {
    /// Sums a function of two runs into `total`.
    Fold { primitive: Primitive, total: Var, runs: [Run<'e>; 2], guarded: bool },
    /// `to = factor * scaled + added`, or with the factor negated.
    Scale {
        to: Run<'e>,
        factor: &'e Expr,
        negated: bool,
        guarded: bool,
        scaled: Run<'e>,
        added: Option<Run<'e>>,
    },
}

impl Emitter<'_> {
    /// Does the whole loop by a primitive where one applies, and else by `inline`.
    pub(super) fn unless_wide(
        &mut self,
        var: Var,
        span: Span,
        body: &[Stmt],
        inline: impl FnOnce(&mut Self),
    ) {
        let Some(effect) =
            sole_effect(&self.declared, body).filter(|_| has_wide_vectors() && self.machine.has_fma)
        else {
            return inline(self);
        };
        let dtype = self.type_of(effect.expressions().last().expect("an effect has a value"));
        let bytes = if span.length == Length::Row { WORTH_A_RARE_CALL } else { WORTH_A_CALL };
        let least = bytes / dtype.size() as i64;
        let matcher = Matcher { emitter: self, shapes: Shapes::scalar(&self.declared, var, &[]), dtype };
        let applies = matches!(dtype, DType::F32 | DType::F64)
            && !matches!(span.length, Length::Exactly(trips) if trips < least);
        let Some(pattern) = matcher.pattern(&effect).filter(|_| applies) else { return inline(self) };
        self.region(|this, done| {
            let (fallback, count) = (this.builder.create_block(), this.ins().isub(span.end, span.start));
            if !matches!(span.length, Length::Exactly(_)) {
                let least = this.number_like(count, least as f64);
                let is_long = this.compare(Op::Ge, count, least);
                this.leave_unless(is_long, fallback);
            }
            this.bind(var, Slot::Fixed(span.start.into()));
            this.call_primitive(pattern, dtype, span.length, count, fallback);
            this.ins().jump(done, &[]);
            this.enter(fallback);
            inline(this);
        });
    }

    /// Primitives have no guards, so this goes to `fallback` wherever a guard could matter.
    fn call_primitive(
        &mut self,
        pattern: Pattern,
        dtype: DType,
        length: Length,
        count: Value,
        fallback: Block,
    ) {
        let scalar = Place::new(self.stack_memory(dtype.size()), 0);
        let call = |this: &mut Self, primitive: Primitive, to: Value, [x, y]: [Run; 2]| {
            let [x, y] = [x, y].map(|(array, first)| this.run(array, first, count));
            let (routine, arguments) = (primitive.address(dtype), [to, x, count, y, scalar.address]);
            if length == Length::Row {
                this.call_rarely(routine, &arguments);
            } else {
                this.call(routine, &arguments, &[]);
            }
        };
        match pattern {
            Pattern::Fold { primitive, total, runs, guarded } => {
                call(self, primitive, scalar.address, runs);
                let sum = self.get(register_type(dtype), scalar);
                if guarded {
                    let is_number = self.compare(Op::Eq, sum, sum);
                    self.leave_unless(is_number, fallback);
                }
                self.fold_partials(total, Reduction::Sum, vec![sum.into()]);
            }
            Pattern::Scale { to, factor, negated, guarded, scaled, added } => {
                let factor = self.scalar(factor);
                if guarded {
                    let nonzero = self.is_nonzero(factor);
                    self.leave_unless(nonzero, fallback);
                }
                let factor = if negated { self.ins().fneg(factor) } else { factor };
                self.put(scalar, factor);
                let (primitive, to) =
                    (added.map_or(Primitive::Scale, |_| Primitive::Axpy), self.run(to.0, to.1, count));
                call(self, primitive, to, [scaled, added.unwrap_or(scaled)]);
            }
        }
    }
}

/// The body's one store or accumulation, with the `Let`s before it written out in place.
///
/// Inline code fuses nothing across a `Let` and a store must round as it does, so the `Let`s before
/// a store may only load and index.
fn sole_effect(function: &Function, body: &[Stmt]) -> Option<Stmt> {
    let (effect, lets) = body.split_last().filter(|(effect, _)| !matches!(effect, Stmt::Let(..)))?;
    let mut effect = effect.clone();
    for statement in lets.iter().rev() {
        let Stmt::Let(var, value) = statement else { return None };
        let computes = !matches!(value, Expr::Load(..)) && function.type_of(value) != DType::I64;
        if computes && matches!(effect, Stmt::Store { .. }) {
            return None;
        }
        effect.expressions_mut().into_iter().for_each(|expr| expr.replace(&(*var).into(), value));
        if size(std::slice::from_ref(&effect)) > super::LARGEST_BODY {
            return None;
        }
    }
    Some(effect)
}

struct Matcher<'m, 'a> {
    emitter: &'m Emitter<'a>,
    shapes: Shapes,
    dtype: DType,
}

impl Matcher<'_, '_> {
    fn pattern<'e>(&self, effect: &'e Stmt) -> Option<Pattern<'e>> {
        match effect {
            Stmt::Accumulate(total, Reduction::Sum, value) => self.fold(*total, value),
            Stmt::Store { array, at, value, fold } => self.scale(self.run_at(*array, at)?, value, *fold),
            _ => None,
        }
    }

    fn fold<'e>(&self, total: Var, mut value: &'e Expr) -> Option<Pattern<'e>> {
        let mut guards: SmallVec<&Expr, 2> = SmallVec::new();
        while let Some((tested, guarded)) = zero_guard(value) {
            guards.push(tested);
            value = guarded;
        }
        let factors = match value {
            Expr::Apply(Op::Mul, x) => [&x[0], &x[1]],
            Expr::Apply(Op::Pow, x) if inline_exponent(&x[1]) == Some(2.0) => [&x[0]; 2],
            Expr::Apply(Op::Abs, x) if guards.is_empty() => {
                return self.distance(Primitive::AbsoluteDistance, total, &x[0], false);
            }
            _ => return None,
        };
        let guarded = !guards.is_empty();
        if !guards.iter().all(|tested| factors.contains(tested)) {
            return None;
        }
        if let [Some(x), Some(y)] = factors.map(|factor| self.run(factor)) {
            return Some(Pattern::Fold { primitive: Primitive::Dot, total, runs: [x, y], guarded });
        }
        self.distance(Primitive::SquaredDistance, total, factors[0], guarded)
            .filter(|_| factors[0] == factors[1])
    }

    fn distance<'e>(
        &self,
        primitive: Primitive,
        total: Var,
        difference: &'e Expr,
        guarded: bool,
    ) -> Option<Pattern<'e>> {
        let Expr::Apply(Op::Sub, x) = difference else { return None };
        Some(Pattern::Fold { primitive, total, runs: [self.run(&x[0])?, self.run(&x[1])?], guarded })
    }

    fn scale<'e>(&self, to: Run<'e>, value: &'e Expr, fold: Option<Reduction>) -> Option<Pattern<'e>> {
        let (product, negated, added) = match (fold, value) {
            (Some(Reduction::Sum), _) => (Product::of(value)?, false, Some(to)),
            (None, Expr::Apply(op @ (Op::Add | Op::Sub), x)) => {
                let (side, product) = Product::among(x).filter(|&(side, _)| *op == Op::Add || side == 1)?;
                (product, *op == Op::Sub, Some(self.run(&x[1 - side])?))
            }
            (None, _) => (Product::of(value)?, false, None),
            _ => return None,
        };
        let Product { a, b, guarded } = product;
        let (factor, scaled) = if guarded || self.shape(a) == Shape::Uniform { (a, b) } else { (b, a) };
        let scaled = self.run(scaled).filter(|_| self.shape(factor) == Shape::Uniform)?;
        Some(Pattern::Scale { to, factor, negated, guarded, scaled, added })
    }

    fn shape(&self, expr: &Expr) -> Shape {
        self.shapes.of(&self.emitter.declared, expr)
    }

    fn run<'e>(&self, expr: &'e Expr) -> Option<Run<'e>> {
        let Expr::Load(array, at) = expr else { return None };
        self.run_at(*array, at)
    }

    fn run_at<'e>(&self, array: Array, at: &'e Expr) -> Option<Run<'e>> {
        let fits = self.emitter.cell(array) == Cell::Value(self.dtype);
        (fits && self.shape(at) == Shape::Ramp).then_some((array, at))
    }
}
