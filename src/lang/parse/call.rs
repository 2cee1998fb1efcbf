//! Everything that starts with a name: reads, calls, reductions and concatenation.

use super::{Parser, Precedence};
use crate::element::{Op, Reduction};
use crate::lang::error::{Outcome, Problem};
use crate::lang::lex::Token;
use crate::lang::limit;
use crate::lang::syntax::{Axis, Binder, Expr, Kind, Literal, Name, Read, Size, View};
use crate::wording::similar;

pub const SLICE_ADVICE: &str =
    "slice with an offset and a declared extent on the left or in a reduction, as in `y[i:5] = x[i+2]`";

/// The calls that are not scalar operations, and how each is used.
const FORMS: [(&str, &str); 7] = [
    ("size", "size(j)` or `size(A, 0)"),
    ("pad", "pad(A[i-1,j])"),
    ("stored", "stored(A[i,j])"),
    ("wide", "wide(A[i,j])"),
    ("narrow", "narrow(A[i,j])"),
    ("select", "select(condition, value)"),
    ("concat", "concat[i](A[i,j], B[i,j])"),
];

impl Parser<'_> {
    pub(super) fn named(&mut self) -> Outcome<Kind> {
        let name = self.name("a name", "")?;
        if self.take(Token::Mark('(')) {
            let arguments = match self.peek() {
                Token::Mark(')') => Vec::new(),
                _ => self.list(|parser| parser.expression(Precedence::Or))?,
            };
            self.close(')')?;
            return call(&name, arguments);
        }
        let axes = self.axes()?;
        match self.peek() {
            Token::Mark('(') if name.text == "concat" => self.concat(&name, axes),
            Token::Mark('(') => self.reduction(&name, axes),
            _ => read(name, axes),
        }
    }

    fn reduction(&mut self, name: &Name, axes: Vec<Axis>) -> Outcome<Kind> {
        let Some(reduction) = reduction_named(&name.text) else {
            let similar =
                similar(&name.text, Reduction::ALL.map(Reduction::name).into_iter().chain(["concat"]));
            return Err(Problem::UnknownReduction { name: name.text.clone(), similar }.at(name.span));
        };
        let binders = binders(name, axes)?;
        Ok(Kind::Reduce(reduction, binders, Box::new(self.bracketed()?)))
    }

    fn concat(&mut self, name: &Name, axes: Vec<Axis>) -> Outcome<Kind> {
        let only =
            |axes| <[Binder; 1]>::try_from(binders(name, axes)?).map_err(|_| misuse(name).at(name.span));
        let [along] = only(axes)?;
        if along.extent.is_some() {
            return Err(misuse(name).at(name.span));
        }
        self.next += 1;
        let parts = self.list(|parser| {
            if parser.peek() != Token::Mark('[') {
                return Ok((along.clone(), parser.expression(Precedence::Or)?));
            }
            let [own] = only(parser.axes()?)?;
            Ok((own, parser.bracketed()?))
        })?;
        self.close(')')?;
        Ok(Kind::Concat(along.index, parts))
    }
}

fn functions() -> impl Iterator<Item = Op> {
    Op::all().filter(|&op| Precedence::of(op) == Precedence::Atom)
}

fn function_named(name: &str) -> Option<Op> {
    functions().find(|op| op.name() == name)
}

fn reduction_named(name: &str) -> Option<Reduction> {
    Reduction::ALL.into_iter().find(|reduction| reduction.name() == name)
}

/// What to say about a call that does not fit its name.
fn misuse(name: &Name) -> Problem {
    let name = name.text.clone();
    let function =
        function_named(&name).map(|op| format!("{name}({})", ["a", "a, b", "c, a, b"][op.arity() - 1]));
    let reduction = reduction_named(&name).map(|_| format!("{name}[j](…)"));
    let form = FORMS.iter().find(|form| form.0 == name).map(|form| form.1.to_owned());
    let usages: Vec<String> = [function, reduction, form].into_iter().flatten().collect();
    if usages.is_empty() {
        let similar = similar(&name, functions().map(Op::name).chain(FORMS.map(|form| form.0)));
        return Problem::UnknownFunction { name, similar };
    }
    Problem::Arguments { name, usage: usages.join("` or `") }
}

fn call(name: &Name, mut arguments: Vec<Expr>) -> Outcome<Kind> {
    let kind = match (name.text.as_str(), arguments.as_slice()) {
        ("size", arguments) => size(arguments).map(Kind::Size),
        ("pad" | "stored", [Expr { kind: Kind::Read(read), .. }]) if read.view == View::Plain => {
            let view = if name.text == "pad" { View::Padded } else { View::Stored };
            Some(Kind::Read(Read { view, ..read.clone() }))
        }
        ("wide" | "narrow", [Expr { kind: Kind::Read(read), .. }]) if read.widens.is_none() => {
            Some(Kind::Read(Read { widens: Some(name.text == "wide"), ..read.clone() }))
        }
        ("select", [_, _]) => {
            // `false` becomes the zero of whatever type the value has.
            arguments.push(Expr { kind: Kind::Literal(Literal::Bool(false)), span: name.span });
            Some(Kind::Apply(Op::Where, arguments))
        }
        (name, _) => function_named(name)
            .filter(|op| op.arity() == arguments.len())
            .map(|op| Kind::Apply(op, arguments)),
    };
    kind.ok_or_else(|| misuse(name).at(name.span))
}

fn size(arguments: &[Expr]) -> Option<Size> {
    match arguments {
        [index] => Some(Size::Index(bare_name(index)?)),
        [tensor, Expr { kind: Kind::Literal(Literal::Integer(axis)), .. }] => {
            Some(Size::Axis(bare_name(tensor)?, usize::try_from(*axis).ok()?))
        }
        [tensor, index] => Some(Size::IndexOf(bare_name(tensor)?, bare_name(index)?)),
        _ => None,
    }
}

fn bare_name(expr: &Expr) -> Option<Name> {
    match &expr.kind {
        Kind::Read(Read { tensor, subscripts, view: View::Plain, widens: None }) if subscripts.is_empty() => {
            Some(tensor.clone())
        }
        _ => None,
    }
}

fn read(tensor: Name, axes: Vec<Axis>) -> Outcome<Kind> {
    limit::RANK.check(axes.len(), tensor.span)?;
    if let Some(extent) = axes.iter().find_map(|axis| axis.extent.as_ref()) {
        let found = "an extent".to_owned();
        return Err(
            Problem::Expected { expected: "a subscript", found, advice: SLICE_ADVICE }.at(extent.span)
        );
    }
    let subscripts = axes.into_iter().map(|axis| axis.subscript).collect();
    Ok(Kind::Read(Read { tensor, subscripts, view: View::Plain, widens: None }))
}

fn binders(name: &Name, axes: Vec<Axis>) -> Outcome<Vec<Binder>> {
    limit::INDICES.check(axes.len(), name.span)?;
    if axes.is_empty() {
        return Err(misuse(name).at(name.span));
    }
    let mut binders: Vec<Binder> = Vec::new();
    for Axis { subscript, extent } in axes {
        let Kind::Index(index) = subscript.kind else { return Err(misuse(name).at(subscript.span)) };
        if let Some(earlier) = binders.iter().find(|binder| binder.index.text == index.text) {
            return Err(Problem::ListedTwice(index.text).at(index.span).and(earlier.index.span));
        }
        binders.push(Binder { index, extent });
    }
    Ok(binders)
}

/// Checks that `expr` is affine, and makes its names indices.
pub fn subscript(mut expr: Expr) -> Outcome<Expr> {
    /// Says whether the expression holds an index.
    fn convert(expr: &mut Expr) -> Outcome<bool> {
        if let Some(index) = bare_name(expr) {
            expr.kind = Kind::Index(index);
            return Ok(true);
        }
        let most_varying = match &expr.kind {
            Kind::Literal(Literal::Integer(_)) | Kind::Size(_) | Kind::Apply(Op::Neg, _) => 1,
            Kind::Chain(operands) if operands.iter().all(|(op, _)| *op == Op::Mul) => 1,
            Kind::Chain(operands) if operands[0].0 == Op::Add => operands.len(),
            _ => return Err(Problem::NotAffine.at(expr.span)),
        };
        let mut varying = 0;
        for part in expr.parts_mut() {
            varying += usize::from(convert(part)?);
        }
        if varying > most_varying { Err(Problem::NotAffine.at(expr.span)) } else { Ok(varying > 0) }
    }
    convert(&mut expr)?;
    Ok(expr)
}

/// Checks that `expr` is whole-number arithmetic on constants and sizes.
pub fn extent(expr: Expr) -> Outcome<Expr> {
    let allowed = |part: &Expr| match &part.kind {
        Kind::Literal(Literal::Integer(_)) | Kind::Size(_) | Kind::Apply(Op::Neg | Op::Min | Op::Max, _) => {
            true
        }
        Kind::Chain(operands) => matches!(operands[0].0, Op::Add | Op::Mul),
        _ => false,
    };
    let stray = expr.walk().find(|part| !allowed(part)).map(|part| part.span);
    stray.map_or(Ok(expr), |span| Err(Problem::NotConstant.at(span)))
}
