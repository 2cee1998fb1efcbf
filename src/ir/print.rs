//! Shows a function as readable code.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Array, Cell, Expr, Function, Stmt, Var};
use crate::element::{DType, Op, Reduction};

/// A distinct ASCII identifier for each array and variable of a function, close to its given name.
pub struct Names {
    arrays: Vec<String>,
    variables: Vec<String>,
}

impl Names {
    /// Avoids the `reserved` words of the language being printed.
    pub fn new<'w>(function: &Function, reserved: impl IntoIterator<Item = &'w str>) -> Names {
        let mut taken: FxHashSet<String> = reserved.into_iter().map(str::to_owned).collect();
        let mut repeats = FxHashMap::<String, usize>::default();
        let mut claim = |given: &str| {
            let stem = identifier(given);
            let (count, mut name) = (repeats.entry(stem.clone()).or_insert(1), stem.clone());
            while !taken.insert(name.clone()) {
                *count += 1;
                name = format!("{stem}_{count}");
            }
            name
        };
        Names {
            arrays: function.arrays.iter().map(|(name, _)| claim(name)).collect(),
            variables: function.variables.iter().map(|(name, _)| claim(name)).collect(),
        }
    }

    pub fn array(&self, array: Array) -> &str {
        &self.arrays[array.0 as usize]
    }

    pub fn variable(&self, var: Var) -> &str {
        &self.variables[var.0 as usize]
    }
}

/// The letters and digits of `text`, joined by single underscores and starting with a letter.
fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("_");
    if words.starts_with(|c: char| c.is_ascii_alphabetic()) { words } else { format!("v{words}") }
}

const KEYWORDS: &str =
    "fn let for in loop break if else true false inf nan reserve append scatter drain close";

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = Names::new(self, KEYWORDS.split(' ').chain(Op::all().map(Op::name)));
        let arrays = names.arrays.iter().zip(&self.arrays).map(|(name, (_, cell))| match cell {
            Cell::Value(dtype) => format!("{name}: [{dtype}]"),
            Cell::Index(width) => format!("{name}: [u{}]", 8 * width.size()),
        });
        let range = format!("{}..{}", names.variable(Var::START), names.variable(Var::END));
        write!(f, "fn({})", arrays.chain([range]).format(", "))?;
        if let Some(assembly) = &self.assembly {
            let (fill, extents) = (assembly.fill, assembly.extents.iter().format(", "));
            write!(f, " -> sparse {}[{extents}], fill {fill}", fill.dtype())?;
            if let Some(listing) = assembly.workspace {
                write!(f, ", {} {} workspace", format!("{listing:?}").to_lowercase(), assembly.fold.name())?;
            }
            if !assembly.ordered {
                write!(f, ", unordered {}", assembly.fold.name())?;
            }
        }
        Printer { function: self, names }.block(f, &self.body, 0)
    }
}

/// How tightly an operator holds its operands.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Negation,
    Power,
    Atom,
}

fn binding(expr: &Expr) -> Binding {
    match expr {
        Expr::Apply(Op::Or, _) => Binding::Or,
        Expr::Apply(Op::And, _) => Binding::And,
        Expr::Apply(Op::Not, _) => Binding::Not,
        Expr::Apply(op, _) if op.is_comparison() => Binding::Comparison,
        Expr::Apply(Op::Add | Op::Sub, _) => Binding::Sum,
        Expr::Apply(Op::Mul | Op::Div, _) | Expr::Quotient(..) | Expr::Remainder(..) => Binding::Product,
        Expr::Apply(Op::Neg, _) => Binding::Negation,
        Expr::Const(value) if value.to_string().starts_with('-') => Binding::Negation,
        Expr::Apply(Op::Pow, _) => Binding::Power,
        _ => Binding::Atom,
    }
}

struct Printer<'f> {
    function: &'f Function,
    names: Names,
}

impl Printer<'_> {
    fn block(&self, f: &mut Formatter<'_>, block: &[Stmt], depth: usize) -> fmt::Result {
        writeln!(f, " {{")?;
        for statement in block {
            write!(f, "{:1$}", "", 2 * (depth + 1))?;
            self.statement(f, statement, depth + 1)?;
            writeln!(f)?;
        }
        write!(f, "{:1$}}}", "", 2 * depth)
    }

    fn statement(&self, f: &mut Formatter<'_>, statement: &Stmt, depth: usize) -> fmt::Result {
        let name = |var: &Var| self.names.variable(*var);
        match statement {
            Stmt::Let(var, value) => match self.function.variables[var.0 as usize].1 {
                DType::I64 => write!(f, "let {} = {}", name(var), self.expr(value)),
                dtype => write!(f, "let {}: {dtype} = {}", name(var), self.expr(value)),
            },
            Stmt::Set(var, value) => write!(f, "{} = {}", name(var), self.expr(value)),
            Stmt::Accumulate(var, fold, value) => {
                write!(f, "{} {}= {}", name(var), symbol(Some(*fold)), self.expr(value))
            }
            Stmt::Store { array, at, value, fold } => {
                write!(
                    f,
                    "{}[{}] {}= {}",
                    self.names.array(*array),
                    self.expr(at),
                    symbol(*fold),
                    self.expr(value)
                )
            }
            Stmt::For { var, start, end, independent, body } => {
                let order = if *independent { " independent" } else { "" };
                write!(f, "for {} in {}..{}{order}", name(var), self.expr(start), self.expr(end))?;
                self.block(f, body, depth)
            }
            Stmt::Loop(body) => {
                write!(f, "loop")?;
                self.block(f, body, depth)
            }
            Stmt::Break => write!(f, "break"),
            Stmt::If { condition, then, otherwise } => {
                write!(f, "if {}", self.expr(condition))?;
                match then[..] {
                    [Stmt::Break] => write!(f, " {{ break }}")?,
                    _ => self.block(f, then, depth)?,
                }
                match &otherwise[..] {
                    [] => Ok(()),
                    [next @ Stmt::If { .. }] => {
                        write!(f, " else ").and_then(|()| self.statement(f, next, depth))
                    }
                    _ => write!(f, " else").and_then(|()| self.block(f, otherwise, depth)),
                }
            }
            Stmt::Reserve(_) => write!(f, "reserve({})", self.list(statement.expressions())),
            Stmt::Append { .. } => write!(f, "append({})", self.list(statement.expressions())),
            Stmt::Scatter { .. } => write!(f, "scatter({})", self.list(statement.expressions())),
            Stmt::Drain => write!(f, "drain()"),
            &Stmt::Segments { positions, rows, entries, fold } => {
                let [positions, rows, entries] =
                    [positions, rows, entries].map(|array| self.names.array(array));
                match fold {
                    Some(fold) => write!(f, "{rows} = {}_rows({entries}, {positions})", fold.name()),
                    None => write!(f, "{entries} = spread_rows({rows}, {positions})"),
                }
            }
            Stmt::CloseFibre(prefix) => write!(f, "close({})", self.list(prefix)),
        }
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        exprs.into_iter().map(|expr| self.expr(expr)).join(", ")
    }

    fn expr(&self, expr: &Expr) -> String {
        let own = binding(expr);
        // An operand that binds as tightly as its operator needs no brackets on the side that groups first.
        let operand = |inner: &Expr, groups_first: bool| match binding(inner) {
            tightness if tightness > own || (tightness == own && groups_first) => self.expr(inner),
            _ => format!("({})", self.expr(inner)),
        };
        match expr {
            Expr::Const(value) => value.to_string(),
            Expr::Var(var) => self.names.variable(*var).to_owned(),
            Expr::Load(array, at) => format!("{}[{}]", self.names.array(*array), self.expr(at)),
            Expr::Quotient(index, divisor) => format!("{} / {divisor}", operand(index, true)),
            Expr::Remainder(index, divisor) => format!("{} % {divisor}", operand(index, true)),
            Expr::Apply(op, operands) => match (own, &operands[..]) {
                (Binding::Not, [only]) => format!("not {}", operand(only, true)),
                (Binding::Negation, [only]) => format!("-{}", operand(only, false)),
                (_, [a, b]) if own != Binding::Atom => {
                    let left = !matches!(own, Binding::Power | Binding::Comparison);
                    format!("{} {} {}", operand(a, left), op.name(), operand(b, own == Binding::Power))
                }
                _ => format!("{}({})", op.name(), self.list(operands)),
            },
        }
    }
}

/// What stands before the `=` of an assignment.
fn symbol(fold: Option<Reduction>) -> &'static str {
    fold.map_or("", |fold| fold.op().name())
}
