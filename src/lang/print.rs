//! Prints programs as text that parses back.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::Program;
use super::parse::Precedence;
use super::syntax::{Axis, Binder, Expr, Kind, Literal, Name, Read, Size, Statement, View};
use crate::element::Op;

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.statements.iter().format("\n"))?;
        if self.lists_outputs {
            write!(f, "\noutput {}", self.outputs().format(", "))?;
        }
        Ok(())
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        subscripted(f, &self.name, &self.axes)?;
        if let Some(like) = &self.like {
            write!(f, " like {like}")?;
        }
        write!(f, " = {}", self.value)
    }
}

fn subscripted(f: &mut Formatter<'_>, name: &Name, subscripts: &[impl Display]) -> fmt::Result {
    if subscripts.is_empty() { name.fmt(f) } else { write!(f, "{name}[{}]", subscripts.iter().format(",")) }
}

fn declared(f: &mut Formatter<'_>, subscript: &impl Display, extent: &Option<Expr>) -> fmt::Result {
    subscript.fmt(f)?;
    extent.iter().try_for_each(|extent| write!(f, ":{extent}"))
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Display for Axis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        declared(f, &self.subscript, &self.extent)
    }
}

impl Display for Binder {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        declared(f, &self.index, &self.extent)
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Literal::Bool(value) => value.fmt(f),
            Literal::Integer(value) => value.fmt(f),
            Literal::Float(value) if value.is_nan() => f.write_str("nan"),
            Literal::Float(value) => write!(f, "{value:?}"),
            Literal::Imaginary(f64::INFINITY) => f.write_str("1e999j"),
            Literal::Imaginary(value) => write!(f, "{}j", format!("{value:?}").trim_end_matches(".0")),
        }
    }
}

impl Display for Read {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let view = match self.view {
            View::Plain => None,
            View::Padded => Some("pad"),
            View::Stored => Some("stored"),
        };
        let calls = [self.widens.map(|widens| if widens { "wide" } else { "narrow" }), view];
        calls.iter().flatten().try_for_each(|name| write!(f, "{name}("))?;
        subscripted(f, &self.tensor, &self.subscripts)?;
        calls.iter().flatten().try_for_each(|_| f.write_str(")"))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Literal(literal) => literal.fmt(f),
            Kind::Index(index) => index.fmt(f),
            Kind::Size(Size::Index(index)) => write!(f, "size({index})"),
            Kind::Size(Size::Axis(tensor, axis)) => write!(f, "size({tensor},{axis})"),
            Kind::Size(Size::IndexOf(tensor, index)) => write!(f, "size({tensor},{index})"),
            Kind::Read(read) => read.fmt(f),
            Kind::Apply(op, operands) => application(f, *op, operands),
            Kind::Chain(operands) => operands.iter().enumerate().try_for_each(|(position, (op, operand))| {
                if position > 0 {
                    write!(f, " {} ", op.name())?;
                }
                Operand(operand, Precedence::of(*op).of_operand()).fmt(f)
            }),
            Kind::Reduce(reduction, binders, body) => {
                write!(f, "{}[{}]({body})", reduction.name(), binders.iter().format(","))
            }
            Kind::Concat(along, parts) => {
                let parts =
                    parts.iter().format_with(", ", |(own, part), f| f(&format_args!("[{own}]({part})")));
                write!(f, "concat[{along}]({parts})")
            }
        }
    }
}

fn application(f: &mut Formatter<'_>, op: Op, operands: &[Expr]) -> fmt::Result {
    let precedence = Precedence::of(op);
    let operand = |position: usize| Operand(&operands[position], precedence.of_operand());
    match op {
        Op::Neg => write!(f, "-{}", operand(0)),
        Op::Not => write!(f, "not {}", operand(0)),
        Op::Pow => write!(f, "{}^{}", Operand(&operands[0], Precedence::Atom), operand(1)),
        Op::Where if matches!(operands[2].kind, Kind::Literal(Literal::Bool(false))) => {
            write!(f, "select({}, {})", operand(0), operand(1))
        }
        _ if precedence == Precedence::Atom => write!(f, "{}({})", op.name(), operands.iter().format(", ")),
        _ => write!(f, "{} {} {}", operand(0), op.name(), operand(1)),
    }
}

/// An expression, in brackets if it binds more loosely than its place allows.
struct Operand<'a>(&'a Expr, Precedence);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let own = match &self.0.kind {
            Kind::Apply(op, _) => Precedence::of(*op),
            Kind::Chain(operands) => Precedence::of(operands[0].0),
            _ => Precedence::Atom,
        };
        if own < self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}
