//! Questions about the shape of loop IR.

use itertools::Itertools;

use crate::element::Reduction;
use crate::ir::{Array, Expr, Stmt, Var};

/// A `For`, borrowed.
#[derive(Clone, Copy)]
pub struct Counted<'s> {
    pub var: Var,
    pub start: &'s Expr,
    pub end: &'s Expr,
    pub body: &'s [Stmt],
}

impl<'s> Counted<'s> {
    pub fn of(statement: &'s Stmt) -> Option<Counted<'s>> {
        let Stmt::For { var, start, end, body, .. } = statement else { return None };
        Some(Counted { var: *var, start, end, body })
    }

    /// Its number of turns, if it counts from 0 to a constant.
    pub fn extent(self) -> Option<i64> {
        self.end.as_index().filter(|_| self.start.as_index() == Some(0))
    }

    /// Whether its turns can run at once. That takes less than `independent`, because folds into
    /// cells are atomic here, and no function reads what it stores.
    pub fn is_parallel(self) -> bool {
        !appends(self.body) && changed(self.body).iter().all(|(_, fold)| fold.is_some())
    }

    /// Whether each turn appends one entry at most, and changes nothing else.
    pub fn is_filter(self) -> bool {
        let appends_in_loop = |statement: &Stmt| is_loop(statement) && appends(one(statement));
        appends(self.body) && !contains(self.body, appends_in_loop) && changed(self.body).is_empty()
    }

    /// Whether a loop inside it reads cells that lie side by side for its successive turns.
    pub fn is_contiguous_within(self) -> bool {
        let steps = |expr: &Expr| matches!(expr, Expr::Apply(crate::element::Op::Add, terms) if terms[1] == self.var.into());
        contains(self.body, |statement| is_loop(statement) && mentions(one(statement), steps))
    }
}

pub fn one(statement: &Stmt) -> &[Stmt] {
    std::slice::from_ref(statement)
}

pub fn is_loop(statement: &Stmt) -> bool {
    matches!(statement, Stmt::For { .. } | Stmt::Loop(_))
}

/// Whether the test holds for any statement, at any depth.
pub fn contains(block: &[Stmt], mut test: impl FnMut(&Stmt) -> bool) -> bool {
    let mut found = false;
    Stmt::walk(block, &mut |statement| found = found || test(statement));
    found
}

/// The same for expressions.
pub fn mentions(block: &[Stmt], mut test: impl FnMut(&Expr) -> bool) -> bool {
    contains(block, |statement| statement.expressions().iter().any(|expr| expr.any(&mut test)))
}

pub fn appends(block: &[Stmt]) -> bool {
    contains(block, |statement| matches!(statement, Stmt::Append { .. }))
}

pub fn stores(block: &[Stmt], to: Array) -> bool {
    contains(block, |statement| matches!(statement, Stmt::Store { array, .. } if *array == to))
}

pub fn folds(block: &[Stmt], into: Array) -> bool {
    contains(
        block,
        |statement| matches!(statement, Stmt::Store { array, fold: Some(_), .. } if *array == into),
    )
}

pub fn loads(block: &[Stmt], from: Array) -> bool {
    mentions(block, |expr| matches!(expr, Expr::Load(array, _) if *array == from))
}

/// The variables that a block declares.
pub fn declared(block: &[Stmt]) -> Vec<Var> {
    let mut declared = Vec::new();
    Stmt::walk(block, &mut |statement| {
        if let Stmt::Let(var, _) | Stmt::For { var, .. } = statement {
            declared.push(*var);
        }
    });
    declared
}

/// The outer variables that a block changes, each with its reduction if it accumulates.
pub fn changed(block: &[Stmt]) -> Vec<(Var, Option<Reduction>)> {
    let (own, mut changed) = (declared(block), Vec::new());
    Stmt::walk(block, &mut |statement| match *statement {
        Stmt::Set(var, _) => changed.push((var, None)),
        Stmt::Accumulate(var, fold, _) => changed.push((var, Some(fold))),
        _ => {}
    });
    changed.into_iter().unique().filter(|(var, _)| !own.contains(var)).collect()
}

/// Visits every statement, each before those nested in it.
pub fn edit(block: &mut [Stmt], change: &mut impl FnMut(&mut Stmt)) {
    for statement in block {
        change(statement);
        match statement {
            Stmt::For { body, .. } | Stmt::Loop(body) => edit(body, change),
            Stmt::If { then, otherwise, .. } => {
                edit(then, change);
                edit(otherwise, change);
            }
            _ => {}
        }
    }
}

/// Puts `new` wherever `old` is read.
pub fn replace(block: &mut [Stmt], old: Var, new: &Expr) {
    edit(block, &mut |statement| {
        statement.expressions_mut().into_iter().for_each(|expr| expr.replace(&old.into(), new))
    });
}
