//! Typed expressions: conversions, constant folding, and the shape of long chains.

use num_complex::Complex64;

use super::promote::{Strength, Type};
use crate::element::{DType, Op, Reduction, Scalar};
use crate::lang::checked::{Expr, IndexId};
use crate::lang::error::{Outcome, Problem};
use crate::lang::syntax::{Literal, Span};

/// Chains up to this long keep their written grouping. Longer ones become balanced trees.
const LONGEST_FOLD: usize = 32;

pub struct Value {
    /// Computes in the working type of `ty`, so a half is not rounded.
    expr: Expr,
    pub ty: Type,
    /// The value of a weak integer constant, which need not fit `i64` until it gets a type.
    whole: Option<i128>,
    pub span: Span,
}

impl Value {
    pub fn new(expr: Expr, ty: Type, span: Span) -> Value {
        let whole = match expr {
            Expr::Const(value) if ty.is_weak() && ty.dtype.is_integer() => Some(value.to_i64().into()),
            _ => None,
        };
        Value { expr, ty, whole, span }
    }

    pub fn whole(value: i128, strength: Strength, span: Span) -> Value {
        let expr = Expr::Const(Scalar::integer(DType::I64, value as i64));
        Value { expr, ty: Type::new(DType::I64, strength), whole: Some(value), span }
    }

    pub fn literal(literal: Literal, span: Span) -> Value {
        let value = match literal {
            Literal::Integer(value) => return Value::whole(value, Strength::Literal, span),
            Literal::Bool(value) => Scalar::truth(value),
            Literal::Float(value) => Scalar::float(DType::F64, value),
            Literal::Imaginary(value) => Scalar::complex(DType::C128, Complex64::new(0.0, value)),
        };
        Value::new(Expr::Const(value), Type::new(value.dtype(), Strength::Literal), span)
    }

    /// The expression in the working type of `dtype`.
    pub fn convert(self, dtype: DType) -> Outcome<Expr> {
        let (from, to) = (self.ty.dtype.working(), dtype.working());
        let is_literal = self.ty.strength == Strength::Literal;
        if let Some(value) = self.whole.filter(|&value| i64::try_from(value).is_err()) {
            if dtype.is_integer() {
                return Err(Problem::OutOfRange { value, dtype }.at(self.span));
            }
            return Ok(Expr::Const(Scalar::float(dtype, value as f64).cast(to)));
        }
        if dtype == DType::Bool && from != dtype {
            return Ok(node(Op::Ne, vec![self.expr, Expr::Const(Scalar::zero(from))]));
        }
        if is_literal { adopt(self.expr, from, dtype, self.span) } else { Ok(cast(self.expr, from, to)) }
    }

    /// The expression in `dtype` itself, so that a half is rounded.
    pub fn store(self, dtype: DType) -> Outcome<Expr> {
        let from = self.ty.dtype.working();
        if dtype.working() == dtype || self.whole.is_some() {
            return Ok(cast(self.convert(dtype)?, dtype.working(), dtype));
        }
        Ok(cast(self.expr, from, dtype))
    }

    fn fits(&self, dtype: DType) -> bool {
        !self.ty.is_weak() || self.whole.is_some_and(|value| holds(dtype, value))
    }
}

fn holds(dtype: DType, value: i128) -> bool {
    i128::from(Scalar::integer(dtype, value as i64).to_i64()) == value
}

/// Gives the literals in `expr` the type `to`.
fn adopt(expr: Expr, from: DType, to: DType, span: Span) -> Outcome<Expr> {
    match expr {
        _ if from == to => Ok(expr),
        Expr::Const(value) if from.is_integer() && to.is_integer() && !holds(to, value.to_i64().into()) => {
            Err(Problem::OutOfRange { value: value.to_i64().into(), dtype: to }.at(span))
        }
        Expr::Apply(Op::Where, mut operands) => {
            for branch in operands.split_off(1) {
                operands.push(adopt(branch, from, to, span)?);
            }
            Ok(Expr::Apply(Op::Where, operands))
        }
        _ => Ok(cast(cast(expr, from, to), to, to.working())),
    }
}

pub fn cast(expr: Expr, from: DType, to: DType) -> Expr {
    if from == to { expr } else { node(Op::Cast(to), vec![expr]) }
}

/// Applies an operation to operands of the right types, and folds constants.
pub fn node(op: Op, mut operands: Vec<Expr>) -> Expr {
    let constant = |operand: &Expr| if let Expr::Const(value) = operand { Some(*value) } else { None };
    if let (Op::Where, Some(condition)) = (op, constant(&operands[0])) {
        return operands.swap_remove(if condition.is_zero() { 2 } else { 1 });
    }
    match operands.iter().map(constant).collect::<Option<Vec<_>>>() {
        Some(values) => Expr::Const(op.apply(&values)),
        None => Expr::Apply(op, operands),
    }
}

pub fn apply(op: Op, mut operands: Vec<Value>, span: Span) -> Outcome<Value> {
    if let Op::Cast(dtype) = op {
        let expr = cast(operands.remove(0).store(dtype)?, dtype, dtype.working());
        return Ok(Value::new(expr, Type::fixed(dtype), span));
    }
    let condition = (op == Op::Where).then(|| operands.remove(0).convert(DType::Bool)).transpose()?;
    let common = operands.iter().map(|operand| operand.ty).reduce(Type::common).expect("there is an operand");
    let mut ty = common.as_operand_of(op);
    if ty.dtype.is_integer() {
        match whole_arithmetic(op, &operands) {
            Some(Some(value)) => return Ok(Value::whole(value, ty.strength, span)),
            Some(None) => ty.dtype = DType::F64,
            None if op == Op::Pow && operands[1].whole.is_some_and(i128::is_negative) => {
                if !ty.is_weak() {
                    return Err(Problem::NegativePower.at(span));
                }
                ty.dtype = DType::F64;
            }
            // A comparison has an answer even where one side does not fit the other's type.
            None if op.is_comparison() && !operands.iter().all(|operand| operand.fits(ty.dtype)) => {
                ty.dtype = DType::I64;
            }
            None => {}
        }
    }
    let native = native(op, ty.dtype, span)?;
    let converted = operands.into_iter().map(|operand| operand.convert(ty.dtype));
    let mut operands = condition.map(Ok).into_iter().chain(converted).collect::<Outcome<Vec<_>>>()?;
    let zero = Expr::Const(Scalar::zero(ty.dtype.working()));
    let expr = match native {
        None => operands.remove(0),
        Some(Op::Imag) if !ty.dtype.is_complex() => zero,
        // Conditions on indices become loop bounds only if they keep to `+`, `-` and `*`.
        Some(Op::Neg) if ty == Type::POSITION => node(Op::Sub, vec![zero, operands.remove(0)]),
        Some(op) => node(op, operands),
    };
    Ok(Value::new(expr, ty.with(op.result_type(ty.dtype)), span))
}

/// Exact arithmetic on weak integer constants. The inner `None` is a result too large or not whole.
fn whole_arithmetic(op: Op, operands: &[Value]) -> Option<Option<i128>> {
    let (a, b) = (operands[0].whole?, operands[operands.len() - 1].whole?);
    Some(match op {
        Op::Neg => a.checked_neg(),
        Op::Abs => a.checked_abs(),
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        Op::Pow => u32::try_from(b).ok().and_then(|exponent| a.checked_pow(exponent)),
        _ => return None,
    })
}

/// The operation that does the work of `op` on `dtype`, or `None` if it changes nothing.
fn native(op: Op, dtype: DType, span: Span) -> Outcome<Option<Op>> {
    use Op::*;
    Ok(match op {
        Lt | Le | Gt | Ge | Min | Max | Relu | Floor | Ceil if dtype.is_complex() => {
            return Err(Problem::Unordered(op.name()).at(span));
        }
        Neg | Sub if dtype == DType::Bool => return Err(Problem::NegatedBool.at(span)),
        Add | Max if dtype == DType::Bool => Some(Or),
        Mul | Min if dtype == DType::Bool => Some(And),
        Abs | Sign | Relu if dtype == DType::Bool => None,
        Floor | Ceil if !dtype.is_float() => None,
        Conj | Real if !dtype.is_complex() => None,
        _ => Some(op),
    })
}

/// Applies operators from left to right. Types change just where they would pair by pair.
pub fn chain(operands: Vec<(Op, Value)>, span: Span) -> Outcome<Value> {
    let mut operands = operands.into_iter();
    let (_, mut total) = operands.next().expect("a chain has operands");
    // The operands since the type last changed, which `total` does not yet include.
    let mut run = Vec::new();
    for (op, operand) in operands {
        let ty = total.ty.common(operand.ty).as_operand_of(op);
        let so_far = total.span.to(operand.span);
        if ty.dtype == total.ty.dtype && !matches!(total.expr, Expr::Const(_)) {
            run.push((native(op, ty.dtype, so_far)?.unwrap_or(op), operand.convert(ty.dtype)?));
            (total.ty, total.span) = (ty, so_far);
        } else {
            total.expr = join(total.expr, std::mem::take(&mut run), total.ty.dtype.working());
            total = apply(op, vec![total, operand], so_far)?;
        }
    }
    Ok(Value { expr: join(total.expr, run, total.ty.dtype.working()), span, ..total })
}

/// Combines operands of one type into a tree of bounded height.
pub fn join(first: Expr, mut rest: Vec<(Op, Expr)>, dtype: DType) -> Expr {
    if rest.len() < LONGEST_FOLD {
        return rest.into_iter().fold(first, |left, (op, right)| node(op, vec![left, right]));
    }
    let mut later = rest.split_off(rest.len() / 2);
    let (op, middle) = match later.remove(0) {
        (Op::Sub, middle) => (Op::Add, node(Op::Sub, vec![Expr::Const(Scalar::zero(dtype)), middle])),
        (Op::Div, middle) => (Op::Mul, node(Op::Div, vec![Expr::Const(Scalar::one(dtype)), middle])),
        unchanged => unchanged,
    };
    node(op, vec![join(first, rest, dtype), join(middle, later, dtype)])
}

pub fn reduce(reduction: Reduction, indices: Vec<IndexId>, body: Value, span: Span) -> Outcome<Value> {
    use Reduction::*;
    let ty = body.ty.reduced_by(reduction);
    let reduction = match (reduction, ty.dtype) {
        (Max, DType::Bool) => Any,
        (Min | Prod, DType::Bool) => All,
        (Min | Max, dtype) if dtype.is_complex() => return Err(Problem::Unordered(reduction.name()).at(span)),
        _ => reduction,
    };
    Ok(Value::new(Expr::Reduce(reduction, indices, Box::new(body.convert(ty.dtype)?)), ty, span))
}
