//! Evaluates subscripts and declared extents, without overflow.

use super::extents::Indices;
use crate::element::Op;
use crate::lang::checked::{Affine, Source};
use crate::lang::error::{Outcome, Problem};
use crate::lang::syntax::{Expr, Kind, Literal, Size, Span};
use crate::wording::similar;

impl Indices<'_> {
    /// The value of a size, or `None` while the extent that it asks for is unknown.
    pub fn size(&self, size: &Size) -> Outcome<Option<usize>> {
        match size {
            Size::Index(index) => Ok(self.known(self.id(index))),
            Size::Axis(tensor, axis) => {
                let shape = &self.context.tensor(tensor).shape;
                let missing =
                    || Problem::NoSuchAxis { name: tensor.text.clone(), shape: shape.clone(), axis: *axis };
                Ok(Some(*shape.get(*axis).ok_or_else(|| missing().at(tensor.span))?))
            }
            Size::IndexOf(tensor, index) => {
                let indices = match self.context.tensor(tensor).source {
                    Source::Statement(position) => self.context.statements[position].indices.as_slice(),
                    Source::Input(_) => &[],
                };
                let missing = || Problem::UnknownIndex {
                    name: index.text.clone(),
                    place: format!("a statement that assigns `{tensor}`"),
                    similar: similar(&index.text, indices.iter().map(|other| other.0.as_str())),
                };
                let found = indices.iter().find(|other| other.0 == index.text);
                Ok(Some(found.ok_or_else(|| missing().at(index.span))?.1))
            }
        }
    }

    /// The value of a subscript, or `None` while a size in it is unknown.
    pub fn affine(&self, expr: &Expr) -> Outcome<Option<Affine>> {
        let mut operands = Vec::new();
        for part in expr.parts() {
            let Some(operand) = self.affine(part)? else { return Ok(None) };
            operands.push(operand);
        }
        let value = match &expr.kind {
            Kind::Index(index) => Some(plain(self.id(index))),
            Kind::Literal(Literal::Integer(value)) => i64::try_from(*value).ok().map(constant),
            Kind::Size(size) => match self.size(size)? {
                Some(size) => Some(constant(size as i64)),
                None => return Ok(None),
            },
            Kind::Apply(Op::Neg, _) => scale(&operands[0], -1),
            Kind::Apply(op, _) => Some(constant(op.on_integers(operands[0].offset, operands[1].offset))),
            Kind::Chain(written) => {
                let mut total = Some(operands[0].clone());
                for ((op, part), operand) in written.iter().zip(&operands).skip(1) {
                    if *op == Op::Div && operand.offset == 0 {
                        return Err(Problem::DivisionByZero.at(part.span));
                    }
                    total = total.and_then(|total| combine(*op, total, operand));
                }
                total
            }
            _ => unreachable!("the parser admits only whole-number arithmetic"),
        };
        value.map(Some).ok_or_else(|| Problem::Overflow.at(expr.span))
    }

    /// The value of a declared extent, or `None` while a size in it is unknown.
    pub fn declared(&self, expr: &Expr) -> Outcome<Option<usize>> {
        let length = |Affine { offset, .. }| {
            usize::try_from(offset).map_err(|_| Problem::NegativeExtent(offset).at(expr.span))
        };
        self.affine(expr)?.map(length).transpose()
    }

    /// The least and greatest values of a subscript, leaving out indices of unknown extent.
    ///
    /// No partial sum of its terms overflows.
    pub fn range(&self, affine: &Affine, span: Span) -> Outcome<(i64, i64)> {
        let overflow = || Problem::Overflow.at(span);
        let (mut least, mut greatest) = (affine.offset, affine.offset);
        let mut magnitude = affine.offset.checked_abs().ok_or_else(overflow)?;
        for &(index, coefficient) in &affine.terms {
            let last = self.known(index).map_or(0, |extent| extent as i64 - 1);
            let reach = coefficient.checked_mul(last).ok_or_else(overflow)?;
            magnitude = magnitude.checked_add_unsigned(reach.unsigned_abs()).ok_or_else(overflow)?;
            *(if coefficient < 0 { &mut least } else { &mut greatest }) += reach;
        }
        Ok((least, greatest))
    }

    /// Whether a subscript takes no values, because one of its indices takes none.
    pub fn is_empty(&self, affine: &Affine) -> bool {
        affine.terms.iter().any(|&(index, _)| self.known(index) == Some(0))
    }

    /// A value that a subscript takes outside an axis, if there is one.
    pub fn escape(&self, affine: &Affine, length: usize, span: Span) -> Outcome<Option<i64>> {
        let (least, greatest) = self.range(affine, span)?;
        let outside = |value: &i64| !(0..length as i64).contains(value);
        Ok([least, greatest].into_iter().find(outside).filter(|_| !self.is_empty(affine)))
    }
}

pub fn plain(index: usize) -> Affine {
    Affine { terms: vec![(index, 1)], offset: 0 }
}

fn constant(offset: i64) -> Affine {
    Affine { terms: Vec::new(), offset }
}

fn combine(op: Op, mut left: Affine, right: &Affine) -> Option<Affine> {
    match op {
        Op::Sub => combine(Op::Add, left, &scale(right, -1)?),
        Op::Mul if left.terms.is_empty() => scale(right, left.offset),
        Op::Mul => scale(&left, right.offset),
        Op::Div => floor_quotient(left.offset, right.offset).map(constant),
        _ => {
            for &(index, coefficient) in &right.terms {
                match left.terms.binary_search_by_key(&index, |term| term.0) {
                    Ok(at) => left.terms[at].1 = left.terms[at].1.checked_add(coefficient)?,
                    Err(at) => left.terms.insert(at, (index, coefficient)),
                }
            }
            left.terms.retain(|term| term.1 != 0);
            Some(Affine { offset: left.offset.checked_add(right.offset)?, ..left })
        }
    }
}

fn floor_quotient(dividend: i64, divisor: i64) -> Option<i64> {
    let rounds_up = dividend.checked_rem(divisor)? != 0 && (dividend < 0) != (divisor < 0);
    Some(dividend / divisor - i64::from(rounds_up))
}

fn scale(affine: &Affine, factor: i64) -> Option<Affine> {
    let kept = affine.terms.iter().filter(|_| factor != 0);
    let terms = kept.map(|&(index, coefficient)| Some((index, coefficient.checked_mul(factor)?)));
    Some(Affine { terms: terms.collect::<Option<_>>()?, offset: affine.offset.checked_mul(factor)? })
}
