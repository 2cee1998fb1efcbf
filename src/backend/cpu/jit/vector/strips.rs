//! Applies transcendental functions to strips of iterations.
//!
//! The body is cut at each such function. The part before it runs over the strip and leaves the
//! arguments in a buffer, a primitive maps the buffer, and the part after it reads the results.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::inline::{changes, inline_lets, uses};
use super::shape::{Shape, Shapes};
use crate::backend::cpu::jit::arithmetic::needs_call;
use crate::backend::cpu::jit::control::{Length, Span};
use crate::backend::cpu::jit::emitter::{Emitter, Slot};
use crate::backend::cpu::jit::memory::cell_size;
use crate::backend::cpu::simd::math::Primitive;
use crate::element::DType;
use crate::ir::{Array, Cell, Expr, Function, Stmt, Var};

/// Iterations in a strip: a whole number of any vector, and few enough to stay in the nearest cache.
const STRIP: i64 = 256;
/// The most functions and `Let`s in a body that is cut up, each of which may need a buffer on the stack.
const MOST_BUFFERS: usize = 48;

/// The strip that is being emitted.
struct Strip {
    var: Var,
    span: Span,
    /// How many buffers are in use.
    buffers: usize,
}

impl Emitter<'_> {
    /// Emits the loop and gives true if it has a function to apply to strips.
    pub(super) fn strip_mine(&mut self, var: Var, span: Span, body: &[Stmt]) -> bool {
        let shapes = Shapes::scalar(&self.declared, var, body);
        let has_primitive = |part: &Expr| primitive(&self.declared, &shapes, part).is_some();
        let functions: usize =
            body.iter().flat_map(Stmt::expressions).map(|expr| expr.count(&has_primitive)).sum();
        let lets = body.iter().filter(|statement| matches!(statement, Stmt::Let(..))).count();
        if functions == 0 || functions + lets > MOST_BUFFERS {
            return false;
        }
        let length = match span.length {
            Length::Exactly(trips) if trips <= STRIP => {
                self.strip(Strip { var, span, buffers: 0 }, body.to_vec());
                return true;
            }
            Length::Exactly(trips) if trips % STRIP == 0 => Length::Exactly(STRIP),
            Length::Exactly(_) => Length::Tile,
            unknown => unknown,
        };
        self.count(span.start, span.end, STRIP, |this, start| {
            let full = this.offset(start, STRIP);
            let span = Span { start, end: this.ins().smin(full, span.end), length };
            this.strip(Strip { var, span, buffers: 0 }, body.to_vec());
        });
        true
    }

    fn strip(&mut self, mut strip: Strip, mut body: Vec<Stmt>) {
        let Strip { var, span, .. } = strip;
        let count = self.ins().isub(span.end, span.start);
        loop {
            let shapes = Shapes::scalar(&self.declared, var, &body);
            let first = |(k, statement): (usize, &Stmt)| {
                let found = statement
                    .expressions()
                    .into_iter()
                    .find_map(|expr| innermost(&self.declared, &shapes, expr));
                found.map(|(call, primitive)| (k, call.clone(), primitive))
            };
            let Some((cut, call, primitive)) = body.iter().enumerate().find_map(first) else { break };
            let dtype = self.type_of(&call);
            let (buffer, results) = self.buffer(&mut strip, dtype);
            let mut rest = body.split_off(cut);
            for expr in rest[0].expressions_mut() {
                expr.replace(&call, &buffer.at(var));
            }
            let carried = self.carry(&mut strip, &shapes, &mut body, &rest);
            let mut copies = Vec::new();
            for (position, argument) in call.operands().iter().enumerate() {
                // Arguments that already lie side by side need no copying.
                let mut is_local = |part: &Expr| {
                    body.iter()
                        .any(|statement| matches!(statement, Stmt::Let(var, _) if *part == Expr::Var(*var)))
                };
                let direct = matches!(argument, Expr::Load(_, at) if shapes.of(&self.declared, at) == Shape::Ramp)
                    && !argument.any(&mut is_local);
                copies.push((!direct).then(|| {
                    let (array, first) =
                        if position == 0 { (buffer, results) } else { self.buffer(&mut strip, dtype) };
                    body.push(Stmt::Store { array, at: var.into(), value: argument.clone(), fold: None });
                    first
                }));
            }
            self.phase(&strip, &body);
            self.bind(var, Slot::Fixed(span.start.into()));
            let locate = |(argument, copy): (&Expr, Option<Value>)| match (argument, copy) {
                (Expr::Load(array, at), None) => self.run(*array, at, count),
                _ => copy.expect("only loads are read in place"),
            };
            let arguments: Vec<_> = call.operands().iter().zip(copies).map(locate).collect();
            let (x, y) = (arguments[0], arguments[arguments.len() - 1]);
            self.call(primitive.address(dtype), &[results, x, count, y, x], &[]);
            body = [carried, rest].concat();
        }
        self.phase(&strip, &body);
    }

    /// Runs part of the body over the strip.
    fn phase(&mut self, strip: &Strip, body: &[Stmt]) {
        let body = inline_lets(body);
        if !body.is_empty() {
            self.vector_loop(strip.var, strip.span, &body);
        }
    }

    /// The `Let`s that give `rest` the variables of `head`. Those that are cheap and would come out
    /// the same are repeated, and `head` saves the others in buffers.
    fn carry(
        &mut self,
        strip: &mut Strip,
        shapes: &Shapes,
        head: &mut Vec<Stmt>,
        rest: &[Stmt],
    ) -> Vec<Stmt> {
        let (mut carried, mut saves) = (Vec::new(), Vec::new());
        for statement in head.iter().rev() {
            let Stmt::Let(var, value) = statement else { continue };
            if rest.iter().chain(&carried).all(|later| uses(later, *var) == 0) {
                continue;
            }
            let is_cheap = matches!(value, Expr::Load(..))
                || matches!(shapes.of(&self.declared, value), Shape::Ramp | Shape::Uniform);
            if is_cheap && !head.iter().any(|statement| changes(statement, value)) {
                carried.push(statement.clone());
            } else {
                let (buffer, _) = self.buffer(strip, self.type_of(value));
                saves.push(Stmt::Store {
                    array: buffer,
                    at: strip.var.into(),
                    value: (*var).into(),
                    fold: None,
                });
                carried.push(Stmt::Let(*var, buffer.at(strip.var)));
            }
        }
        head.extend(saves);
        carried.reverse();
        carried
    }

    /// An array on the stack that the loop's variable subscripts, and the address of the strip's first cell.
    fn buffer(&mut self, strip: &mut Strip, dtype: DType) -> (Array, Value) {
        if strip.buffers == self.strips.len() {
            let slot = self.stack_slot(STRIP as usize * DType::C128.size());
            self.strips.push(slot);
        }
        let (slot, cell) = (self.strips[strip.buffers], Cell::Value(dtype));
        strip.buffers += 1;
        let (first, skipped) =
            (self.ins().stack_addr(I64, slot, 0), self.bytes(strip.span.start, cell_size(cell)));
        let base = self.ins().isub(first, skipped);
        self.declared.arrays.push((String::new(), cell));
        self.bases.push(base);
        self.stored.push(true);
        (Array(self.bases.len() as u32 - 1), first)
    }
}

/// The primitive that computes this expression from its operands.
fn primitive(function: &Function, shapes: &Shapes, expr: &Expr) -> Option<Primitive> {
    let Expr::Apply(op, operands) = expr else { return None };
    Primitive::applying(*op).filter(|_| {
        needs_call(*op, operands)
            && matches!(function.type_of(expr), DType::F32 | DType::F64)
            && shapes.of(function, expr) != Shape::Uniform
    })
}

/// A part that has a primitive and holds no other such part.
fn innermost<'e>(function: &Function, shapes: &Shapes, expr: &'e Expr) -> Option<(&'e Expr, Primitive)> {
    let inner = expr.operands().iter().find_map(|operand| innermost(function, shapes, operand));
    inner.or_else(|| Some((expr, primitive(function, shapes, expr)?)))
}
