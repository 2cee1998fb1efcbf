//! Types one statement. Padding, scattering and concatenation become sums under conditions.

use super::affine::plain;
use super::extents::Indices;
use super::narrow::Narrower;
use super::promote::{Strength, Type};
use super::value::{self, Value, cast, node};
use super::{Context, Tensor};
use crate::element::{DType, Op, Reduction, Scalar};
use crate::lang::checked::{self, Affine, Expr, IndexId, Source};
use crate::lang::error::{Outcome, Problem};
use crate::lang::limit;
use crate::lang::syntax::{self, Binder, Kind, Name, Read, Span, View};

/// Checks a statement, and gives the type that later statements read it with.
pub fn check(context: &Context, statement: &syntax::Statement) -> Outcome<(checked::Statement, Type)> {
    let mut indices = Indices::of(context, statement)?;
    let value = indices.value(&statement.value)?;
    let rank = statement.axes.len();
    let ty = match &statement.like {
        Some(like) => type_like(like, context.tensor(like), &value)?,
        // A name for a number is as weak as the number.
        None if rank == 0 => Type::new(value.ty.dtype, value.ty.strength),
        None => Type::fixed(value.ty.dtype),
    };

    let mut places = Vec::new();
    let mut summed = Vec::new();
    for (axis, written) in statement.axes.iter().enumerate() {
        if statement.index_along(axis).is_none() {
            places.push((axis, indices.subscript(&written.subscript)?));
            summed.extend(written.subscript.free_indices().into_iter().map(|index| indices.id(index)));
        }
    }
    summed.retain(|&index| index >= rank);
    summed.sort_unstable();
    summed.dedup();
    let mut value = if places.is_empty() {
        value.store(ty.dtype)?
    } else {
        let working = ty.dtype.working();
        cast(sum_where(summed, &places, value.convert(ty.dtype)?, working), working, ty.dtype)
    };
    limit::HEIGHT.check(height(&value), statement.value.span)?;

    let (name, indices) = (statement.name.text.clone(), indices.into_named_extents());
    Narrower { source_dtype: &|source| context.source_dtype(source), indices: &indices }
        .narrow_expr(&mut value);
    Ok((checked::Statement { name, dtype: ty.dtype, indices, rank, value }, ty))
}

fn type_like(name: &Name, like: &Tensor, value: &Value) -> Outcome<Type> {
    let (dtype, found) = (like.ty.dtype, value.ty.dtype);
    if dtype.is_inexact() || !found.is_inexact() && !like.ty.is_weak() {
        Ok(Type::fixed(dtype))
    } else if like.ty.is_weak() {
        // A bare `2` may well stand for `2.0`.
        Ok(Type::fixed(DType::F64))
    } else {
        Err(Problem::LosesFraction { name: name.text.clone(), like: dtype, value: found }.at(name.span))
    }
}

fn height(expr: &Expr) -> usize {
    let (mut pending, mut highest) = (vec![(expr, 0)], 0);
    while let Some((expr, depth)) = pending.pop() {
        highest = highest.max(depth);
        match expr {
            Expr::Apply(_, operands) => pending.extend(operands.iter().map(|operand| (operand, depth + 1))),
            Expr::Reduce(_, _, body) => pending.push((body, depth + 1)),
            _ => {}
        }
    }
    highest
}

impl Indices<'_> {
    fn subscript(&self, subscript: &syntax::Expr) -> Outcome<Affine> {
        Ok(self.affine(subscript)?.expect("every extent has been found"))
    }

    fn value(&mut self, expr: &syntax::Expr) -> Outcome<Value> {
        let span = expr.span;
        match &expr.kind {
            Kind::Literal(literal) => Ok(Value::literal(*literal, span)),
            Kind::Index(index) => Ok(Value::new(Expr::Index(self.id(index)), Type::POSITION, span)),
            Kind::Size(size) => self.size(size).map(|size| {
                Value::whole(size.expect("every extent has been found") as i128, Strength::Position, span)
            }),
            Kind::Read(read) => self.read(read, span),
            Kind::Apply(op, operands) => value::apply(*op, self.values(operands.iter())?, span),
            Kind::Chain(operands) => {
                let values = self.values(operands.iter().map(|operand| &operand.1))?;
                value::chain(operands.iter().map(|operand| operand.0).zip(values).collect(), span)
            }
            Kind::Reduce(reduction, binders, body) => {
                let bound = binders.iter().map(|binder| self.id(&binder.index)).collect();
                value::reduce(*reduction, bound, self.value(body)?, span)
            }
            Kind::Concat(along, parts) => self.concat(along, parts, span),
        }
    }

    fn values<'e>(&mut self, exprs: impl Iterator<Item = &'e syntax::Expr>) -> Outcome<Vec<Value>> {
        // A loop, because `collect` would put a dozen frames on the stack for each level of nesting.
        let mut values = Vec::new();
        for expr in exprs {
            values.push(self.value(expr)?);
        }
        Ok(values)
    }

    fn read(&mut self, read: &Read, span: Span) -> Outcome<Value> {
        let context = self.context;
        let Tensor { source, ref shape, ty, fill } = *context.tensor(&read.tensor);
        if let (Source::Statement(position), true) = (source, ty.is_weak())
            && let constant @ Expr::Const(_) = &context.statements[position].value
        {
            return Ok(Value::new(constant.clone(), ty, span));
        }
        let mut subscripts = Vec::new();
        let mut places = Vec::new();
        for (subscript, &length) in read.subscripts.iter().zip(shape) {
            let affine = self.subscript(subscript)?;
            subscripts.push(match self.escape(&affine, length, subscript.span)? {
                None => affine,
                Some(_) if read.view == View::Padded => {
                    let inside = self.fresh(length, subscript.span)?;
                    places.push((inside, affine));
                    plain(inside)
                }
                Some(reaches) => {
                    let name = read.tensor.text.clone();
                    return Err(Problem::OutOfBounds { name, reaches, length }.at(subscript.span));
                }
            });
        }
        let working = ty.dtype.working();
        let entry = cast(Expr::Access(source, subscripts), ty.dtype, working);
        if read.view == View::Stored {
            let fill = fill.cast(ty.dtype).cast(working);
            let differs = if fill.to_complex().is_nan() {
                node(Op::Eq, vec![entry.clone(), entry])
            } else {
                node(Op::Ne, vec![entry, Expr::Const(fill)])
            };
            return Ok(Value::new(differs, Type::fixed(DType::Bool), span));
        }
        let inside = places.iter().map(|place| place.0).collect();
        let ty = if read.widens.unwrap_or(self.widens_integers) { ty.widened() } else { ty };
        let entry = cast(entry, working, ty.dtype.working());
        Ok(Value::new(sum_where(inside, &places, entry, ty.dtype.working()), ty, span))
    }

    fn concat(&mut self, along: &Name, parts: &[(Binder, syntax::Expr)], span: Span) -> Outcome<Value> {
        let values = self.values(parts.iter().map(|part| &part.1))?;
        let ty = values.iter().map(|value| value.ty).reduce(Type::common).expect("there is a part");
        let working = ty.dtype.working();
        let mut terms = Vec::new();
        let mut offset = 0_i64;
        for ((own, _), value) in parts.iter().zip(values) {
            let own = self.id(&own.index);
            let place = (self.id(along), Affine { offset, ..plain(own) });
            terms.push((
                adding(working).op(),
                sum_where(vec![own], &[place], value.convert(ty.dtype)?, working),
            ));
            offset = offset.checked_add(self.extent(own) as i64).ok_or_else(|| Problem::Overflow.at(span))?;
        }
        let (_, first) = terms.remove(0);
        Ok(Value::new(value::join(first, terms, working), ty, span))
    }
}

fn adding(dtype: DType) -> Reduction {
    if dtype == DType::Bool { Reduction::Any } else { Reduction::Sum }
}

/// The sum over `summed` of `value` where each index in `places` equals its subscript.
fn sum_where(summed: Vec<IndexId>, places: &[(IndexId, Affine)], value: Expr, dtype: DType) -> Expr {
    let masked = places.iter().rfold(value, |value, (index, subscript)| {
        let condition = node(Op::Eq, vec![Expr::Index(*index), arithmetic(subscript)]);
        node(Op::Where, vec![condition, value, Expr::Const(Scalar::zero(dtype))])
    });
    if summed.is_empty() { masked } else { Expr::Reduce(adding(dtype), summed, Box::new(masked)) }
}

fn arithmetic(affine: &Affine) -> Expr {
    let constant = |value| Expr::Const(Scalar::integer(DType::I64, value));
    let terms = affine.terms.iter().map(|&(index, coefficient)| match coefficient {
        1 => Expr::Index(index),
        _ => node(Op::Mul, vec![constant(coefficient), Expr::Index(index)]),
    });
    let offset = (affine.offset != 0).then(|| constant(affine.offset));
    terms.chain(offset).reduce(|left, right| node(Op::Add, vec![left, right])).unwrap_or(constant(0))
}
