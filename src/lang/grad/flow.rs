//! The derivative of each operation.
//!
//! A complex cotangent `c` stands for the change `real(c * dz)`. Holomorphic operations then need
//! no conjugates, and the same rules serve real and complex programs.

use super::Backward;
use super::build::{call, expr, float, index, integer, negated, size, then, view};
use super::forward::Forward;
use crate::element::{Op, Reduction};
use crate::lang::error::Outcome;
use crate::lang::limit;
use crate::lang::syntax::{Binder, Expr, Kind, Literal, Name, View};

/// The cotangent of a subexpression: `value` where all the masks hold, and zero elsewhere.
///
/// Masks stay apart from the value so that they end up outside every factor, and the value's
/// first factor is always the statement's cotangent.
#[derive(Clone)]
pub struct Flow {
    pub masks: Vec<Expr>,
    pub value: Expr,
    /// The indices in scope.
    pub indices: Vec<String>,
}

impl Flow {
    pub fn from_result(forward: &Forward, cotangent: &str) -> Flow {
        let statement = forward.statement;
        let mut subscripts = Vec::new();
        for (position, axis) in statement.axes.iter().enumerate() {
            let mut subscript = axis.subscript.clone();
            forward.detach(&mut subscript);
            // A bare index would have to span the axis, but a diagonal's second axis may be longer.
            let is_diagonal = subscript.as_index().is_some() && statement.index_along(position).is_none();
            subscripts.push(if is_diagonal { then(subscript, Op::Add, integer(0)) } else { subscript });
        }
        let value = view(cotangent, subscripts, View::Plain);
        let indices = value.free_indices().iter().map(|index| index.text.clone()).collect();
        Flow { masks: Vec::new(), value, indices }
    }

    pub fn only_where(mut self, mask: Expr) -> Flow {
        self.masks.push(mask);
        self
    }

    pub fn within<'a>(mut self, binders: impl IntoIterator<Item = &'a Binder>) -> Flow {
        self.indices.extend(binders.into_iter().map(|binder| binder.index.text.clone()));
        self
    }

    pub fn times(self, factor: Expr) -> Flow {
        self.map(|value| then(value, Op::Mul, factor))
    }

    pub fn over(self, divisor: Expr) -> Flow {
        self.map(|value| then(value, Op::Div, divisor))
    }

    fn real(self) -> Flow {
        self.map(|value| call(Op::Real, [value]))
    }

    fn map(self, change: impl FnOnce(Expr) -> Expr) -> Flow {
        Flow { value: change(self.value), ..self }
    }

    pub fn operands(&self) -> usize {
        self.masks.iter().chain([&self.value]).flat_map(Expr::walk).count()
    }
}

/// The parts that an expression's value varies smoothly with.
pub fn smooth_parts(whole: &Expr) -> Vec<&Expr> {
    match &whole.kind {
        Kind::Apply(Op::Where, operands) => operands[1..].iter().collect(),
        Kind::Apply(Op::Cast(dtype), _) if !dtype.is_inexact() => Vec::new(),
        Kind::Apply(op, _) if op.is_comparison() || matches!(op, Op::Not | Op::Floor | Op::Ceil) => {
            Vec::new()
        }
        Kind::Chain(operands) if matches!(operands[0].0, Op::And | Op::Or) => Vec::new(),
        Kind::Reduce(Reduction::Any | Reduction::All, ..) => Vec::new(),
        _ => whole.parts(),
    }
}

impl Backward<'_> {
    /// Passes `flow`, the cotangent of `node`, down to the tensors that it reads.
    pub(super) fn descend(&mut self, forward: &Forward, node: &Expr, flow: Flow) -> Outcome<()> {
        limit::GRADIENT.check(self.operands + flow.operands(), forward.statement.name.span)?;
        match &node.kind {
            Kind::Read(read) => self.deposit(forward, read, flow),
            Kind::Reduce(reduction, binders, body) => {
                let (body, flow) = self.through_reduction(forward, *reduction, binders, body, flow);
                self.descend(forward, body, flow)?;
            }
            _ => {
                let first = usize::from(matches!(node.kind, Kind::Apply(Op::Where, _)));
                for (position, operand) in operands(node).into_iter().enumerate().skip(first) {
                    if self.is_active(operand) {
                        self.descend(forward, operand, through(forward, node, position, flow.clone()))?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn operands(node: &Expr) -> Vec<&Expr> {
    match &node.kind {
        Kind::Concat(_, parts) => parts.iter().map(|part| &part.1).collect(),
        _ => node.parts(),
    }
}

/// The cotangent of one operand of `node`.
fn through(forward: &Forward, node: &Expr, position: usize, flow: Flow) -> Flow {
    match &node.kind {
        Kind::Chain(terms) if terms[position].0 == Op::Add => flow,
        Kind::Chain(terms) if terms[position].0 == Op::Sub => flow.map(negated),
        Kind::Chain(factors) => through_product(factors, position, flow),
        Kind::Concat(along, parts) => through_concat(forward, along, &parts[..=position], flow),
        Kind::Apply(Op::Where, operands) if position == 1 => flow.only_where(operands[0].clone()),
        Kind::Apply(Op::Where, operands) => flow.only_where(call(Op::Not, [operands[0].clone()])),
        Kind::Apply(Op::Pow, operands) if position == 0 => through_base(&operands[0], &operands[1], flow),
        Kind::Apply(Op::Pow, operands) => {
            let base = || operands[0].clone();
            // The factor 1.0 keeps the logarithm of a narrow integer out of half precision.
            let logarithm = call(Op::Log, [then(float(1.0), Op::Mul, base())]);
            flow.only_where(call(Op::Ne, [base(), integer(0)])).times(node.clone()).times(logarithm)
        }
        Kind::Apply(op @ (Op::Min | Op::Max), operands) => {
            let against_other = |op| call(op, [operands[position].clone(), operands[1 - position].clone()]);
            let share = call(Op::Where, [against_other(Op::Eq), float(0.5), float(1.0)]);
            flow.only_where(against_other(if *op == Op::Max { Op::Ge } else { Op::Le })).times(share)
        }
        Kind::Apply(op, operands) => through_function(*op, &operands[0], flow),
        _ => unreachable!("only reads and operations are active"),
    }
}

fn through_product(factors: &[(Op, Expr)], position: usize, flow: Flow) -> Flow {
    let later = factors[position + 1..].iter().cloned();
    let flow = flow.map(|value| later.fold(value, |value, (op, factor)| then(value, op, factor)));
    // The earlier factors stay together, since integers among them may wrap.
    let flow = match &factors[..position] {
        [] => flow,
        [(_, only)] => flow.times(only.clone()),
        earlier => flow.times(expr(Kind::Chain(earlier.to_vec()))),
    };
    match &factors[position] {
        (Op::Div, divisor) => flow.map(negated).over(divisor.clone()).over(divisor.clone()),
        _ => flow,
    }
}

/// The cotangent of the last of `parts`.
fn through_concat(forward: &Forward, along: &Name, parts: &[(Binder, Expr)], flow: Flow) -> Flow {
    let ((own, _), earlier) = parts.split_last().expect("there is a part");
    let lengths = earlier.iter().map(|(other, _)| size(forward.name(), &other.index.text));
    let place = lengths.fold(index(&own.index.text), |place, length| then(place, Op::Add, length));
    flow.within([own]).only_where(call(Op::Eq, [index(&along.text), place]))
}

fn through_base(base: &Expr, exponent: &Expr, flow: Flow) -> Flow {
    let power = |lowered| call(Op::Pow, [base.clone(), lowered]);
    match exponent.kind {
        Kind::Literal(Literal::Integer(1)) => flow,
        Kind::Literal(Literal::Integer(2)) => flow.times(integer(2)).times(base.clone()),
        Kind::Literal(Literal::Integer(n @ 3..)) => flow.times(integer(n)).times(power(integer(n - 1))),
        _ => (flow.only_where(call(Op::Ne, [exponent.clone(), integer(0)])))
            .times(exponent.clone())
            .times(power(then(exponent.clone(), Op::Sub, float(1.0)))),
    }
}

fn through_function(op: Op, operand: &Expr, flow: Flow) -> Flow {
    let of = |op| call(op, [operand.clone()]);
    let direction = || call(Op::Conj, [of(Op::Sign)]);
    match op {
        Op::Neg => flow.map(negated),
        Op::Abs => flow.real().times(direction()),
        // Only the turning of a complex number moves its sign. For a real one this is zero.
        Op::Sign => {
            let along = flow.clone().times(of(Op::Sign)).real().times(direction()).value;
            let across = flow.map(|value| then(value, Op::Sub, along));
            across.only_where(call(Op::Ne, [operand.clone(), integer(0)])).over(of(Op::Abs))
        }
        Op::Sqrt => flow.times(float(0.5)).over(of(Op::Sqrt)),
        Op::Exp | Op::Expm1 => flow.times(of(Op::Exp)),
        Op::Log => flow.over(operand.clone()),
        Op::Log1p => flow.over(then(integer(1), Op::Add, operand.clone())),
        Op::Sin => flow.times(of(Op::Cos)),
        Op::Cos => flow.map(negated).times(of(Op::Sin)),
        Op::Tanh => flow.times(then(integer(1), Op::Sub, call(Op::Pow, [of(Op::Tanh), integer(2)]))),
        Op::Sigmoid => flow.times(of(Op::Sigmoid)).times(then(integer(1), Op::Sub, of(Op::Sigmoid))),
        Op::Relu => flow.only_where(call(Op::Gt, [operand.clone(), integer(0)])),
        Op::Conj => flow.map(|value| call(Op::Conj, [value])),
        Op::Cast(dtype) if dtype.is_complex() => flow,
        Op::Real | Op::Cast(_) => flow.real(),
        Op::Imag => flow.real().map(negated).times(expr(Kind::Literal(Literal::Imaginary(1.0)))),
        _ => unreachable!("{op:?} is not smooth"),
    }
}
