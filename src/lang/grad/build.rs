//! Short ways to write syntax. Spans are left empty, since the result is printed and parsed.

use crate::element::{Op, Reduction};
use crate::lang::parse::leading;
use crate::lang::syntax::{Axis, Binder, Expr, Kind, Literal, Name, Read, Size, Span, Statement, View};

pub fn expr(kind: Kind) -> Expr {
    Expr { kind, span: Span::default() }
}

pub fn name(text: &str) -> Name {
    Name { text: text.to_owned(), span: Span::default() }
}

pub fn index(text: &str) -> Expr {
    expr(Kind::Index(name(text)))
}

pub fn integer(value: i128) -> Expr {
    expr(Kind::Literal(Literal::Integer(value)))
}

pub fn float(value: f64) -> Expr {
    expr(Kind::Literal(Literal::Float(value)))
}

/// The extent of an index of the statement that assigns `tensor`.
pub fn size(tensor: &str, index: &str) -> Expr {
    expr(Kind::Size(Size::IndexOf(name(tensor), name(index))))
}

pub fn view(tensor: &str, subscripts: Vec<Expr>, view: View) -> Expr {
    expr(Kind::Read(Read { tensor: name(tensor), subscripts, view, widens: None }))
}

pub fn read(tensor: &str, indices: &[String]) -> Expr {
    view(tensor, indices.iter().map(|text| index(text)).collect(), View::Plain)
}

pub fn call<const N: usize>(op: Op, operands: [Expr; N]) -> Expr {
    expr(Kind::Apply(op, operands.into()))
}

/// `left op right` for `+ - * /` and `and`, without brackets around `left` where it needs none.
pub fn then(left: Expr, op: Op, right: Expr) -> Expr {
    let leading = leading(op);
    let mut operands = match left.kind {
        Kind::Chain(operands) if operands[0].0 == leading => operands,
        _ => vec![(leading, left)],
    };
    operands.push((op, right));
    expr(Kind::Chain(operands))
}

/// `-value`, with the sign on its first factor.
pub fn negated(value: Expr) -> Expr {
    match value.kind {
        Kind::Apply(Op::Neg, mut operands) => operands.remove(0),
        Kind::Chain(mut factors) if factors[0].0 == Op::Mul => {
            let (op, first) = factors.remove(0);
            factors.insert(0, (op, negated(first)));
            expr(Kind::Chain(factors))
        }
        _ => call(Op::Neg, [value]),
    }
}

/// `value` where every mask holds and 0 elsewhere, with the first mask outermost.
pub fn masked(masks: Vec<Expr>, value: Expr) -> Expr {
    masks.into_iter().rfold(value, |value, mask| call(Op::Where, [mask, value, integer(0)]))
}

pub fn reduce(reduction: Reduction, binders: Vec<Binder>, body: Expr) -> Expr {
    if binders.is_empty() { body } else { expr(Kind::Reduce(reduction, binders, Box::new(body))) }
}

pub fn statement(assigned: &str, left: Vec<Binder>, like: Option<&str>, value: Expr) -> Statement {
    let axis = |Binder { index, extent }| Axis { subscript: expr(Kind::Index(index)), extent };
    Statement {
        name: name(assigned),
        axes: left.into_iter().map(axis).collect(),
        like: like.map(name),
        value,
    }
}
