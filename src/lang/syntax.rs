//! A program as written.
//!
//! Once resolved, its sums are explicit and no two indices of a statement share a name.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::element::{Op, Reduction};

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A number without a sign, or a truth value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Imaginary(f64),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Kind,
    /// Includes any brackets around the expression.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Literal(Literal),
    Index(Name),
    Size(Size),
    Read(Read),
    Apply(Op, Vec<Expr>),
    /// Operands of one precedence, each after its operator. The first has `+`, `*`, `and` or `or`.
    Chain(Vec<(Op, Expr)>),
    Reduce(Reduction, Vec<Binder>, Box<Expr>),
    /// Parts laid end to end along an index. Each part runs over an index of its own.
    Concat(Name, Vec<(Binder, Expr)>),
}

#[derive(Clone, Debug)]
pub enum Size {
    /// `size(j)`
    Index(Name),
    /// `size(A, 0)`
    Axis(Name, usize),
    /// `size(y, j)`, an index of the statement that assigns `y`.
    IndexOf(Name, Name),
}

#[derive(Clone, Debug)]
pub struct Read {
    pub tensor: Name,
    pub subscripts: Vec<Expr>,
    pub view: View,
    /// Overrides [`Statement::widens_integers`]: true for `wide(…)` and false for `narrow(…)`.
    pub widens: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Plain,
    /// Zero out of bounds.
    Padded,
    /// Whether the entry differs from the tensor's fill.
    Stored,
}

#[derive(Clone, Debug)]
pub struct Binder {
    pub index: Name,
    pub extent: Option<Expr>,
}

/// One subscript of a left side, and the length declared for its axis.
#[derive(Clone, Debug)]
pub struct Axis {
    pub subscript: Expr,
    pub extent: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub name: Name,
    pub axes: Vec<Axis>,
    /// The tensor whose shape and element type the result takes.
    pub like: Option<Name>,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub struct Input {
    /// Its first mention that shows a rank, or else its first.
    pub name: Name,
    /// Unknown if the program only asks for its sizes.
    pub rank: Option<usize>,
}

/// Lists an expression's direct parts, by shared or by mutable reference.
macro_rules! parts {
    ($kind:expr, $iter:ident, $($reference:tt)+) => {
        match $kind {
            Kind::Literal(_) | Kind::Index(_) | Kind::Size(_) => Vec::new(),
            Kind::Read(Read { subscripts: parts, .. }) | Kind::Apply(_, parts) => parts.$iter().collect(),
            Kind::Chain(operands) => operands.$iter().map(|(_, operand)| operand).collect(),
            Kind::Reduce(_, binders, body) => {
                binders.$iter().flat_map(|binder| $($reference)+ binder.extent).chain([$($reference)+ **body]).collect()
            }
            Kind::Concat(_, parts) => {
                parts.$iter().flat_map(|(binder, part)| binder.extent.$iter().chain([part])).collect()
            }
        }
    };
}

impl Expr {
    /// The expressions directly inside this one, with subscripts and declared extents.
    pub fn parts(&self) -> Vec<&Expr> {
        parts!(&self.kind, iter, &)
    }

    pub fn parts_mut(&mut self) -> Vec<&mut Expr> {
        parts!(&mut self.kind, iter_mut, &mut)
    }

    /// This expression and all those inside it, in the order written.
    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.parts().into_iter().rev());
            Some(next)
        })
    }

    /// The indices that this node itself introduces.
    pub fn binders(&self) -> Vec<&Binder> {
        match &self.kind {
            Kind::Reduce(_, binders, _) => binders.iter().collect(),
            Kind::Concat(_, parts) => parts.iter().map(|(binder, _)| binder).collect(),
            _ => Vec::new(),
        }
    }

    /// The index whose value this node itself depends on.
    pub fn used_index(&self) -> Option<&Name> {
        match &self.kind {
            Kind::Index(index) | Kind::Concat(index, _) => Some(index),
            _ => None,
        }
    }

    /// The index, if the expression is nothing else.
    pub fn as_index(&self) -> Option<&Name> {
        if let Kind::Index(index) = &self.kind { Some(index) } else { None }
    }

    /// The first use of each index that the expression does not bind.
    pub fn free_indices(&self) -> Vec<&Name> {
        fn collect<'a>(expr: &'a Expr, hidden: &mut FxHashSet<&'a str>, free: &mut Vec<&'a Name>) {
            free.extend(expr.used_index().filter(|index| hidden.insert(&index.text)));
            let mut bound: Vec<&str> = expr.binders().iter().map(|binder| &*binder.index.text).collect();
            bound.retain(|index| hidden.insert(index));
            for part in expr.parts() {
                collect(part, hidden, free);
            }
            for index in bound {
                hidden.remove(index);
            }
        }
        let mut free = Vec::new();
        collect(self, &mut FxHashSet::default(), &mut free);
        free
    }
}

impl Statement {
    /// The subscripts and extents of the left side, then the right side.
    pub fn parts(&self) -> impl Iterator<Item = &Expr> {
        self.axes
            .iter()
            .flat_map(|axis| [&axis.subscript].into_iter().chain(&axis.extent))
            .chain([&self.value])
    }

    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        self.parts().flat_map(Expr::walk)
    }

    /// Whether it reads integers as `i64`, which is so if it has a `sum` or a `prod`.
    pub fn widens_integers(&self) -> bool {
        self.value.walk().any(|expr| matches!(expr.kind, Kind::Reduce(Reduction::Sum | Reduction::Prod, ..)))
    }

    /// The index that runs along an axis of the result. There is none where values are scattered.
    pub fn index_along(&self, axis: usize) -> Option<&Name> {
        let index = self.axes[axis].subscript.as_index()?;
        let mut earlier = self.axes[..axis].iter().filter_map(|axis| axis.subscript.as_index());
        earlier.all(|other| other.text != index.text).then_some(index)
    }
}

/// The first of `stem`, `stem_2`, `stem_3`, ... that is not taken.
pub fn fresh_name(stem: &str, taken: impl Fn(&str) -> bool) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while taken(&name) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}
