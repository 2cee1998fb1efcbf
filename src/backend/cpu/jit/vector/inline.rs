//! Simplifies the `Let`s of a straight-line body, so that patterns show whatever was given a name.

use crate::ir::{Expr, Stmt, Var};

/// Drops the `Let`s that nothing uses, and writes those that are used once in place.
pub(super) fn inline_lets(body: &[Stmt]) -> Vec<Stmt> {
    // What follows the statement at hand, last first.
    let mut later: Vec<Stmt> = Vec::new();
    for statement in body.iter().rev() {
        if let Stmt::Let(var, value) = statement {
            let Some(user) = later.iter().position(|statement| uses(statement, *var) > 0) else { continue };
            let is_only_use = later.iter().map(|statement| uses(statement, *var)).sum::<usize>() == 1;
            if is_only_use && !later[user + 1..].iter().any(|between| changes(between, value)) {
                later[user]
                    .expressions_mut()
                    .into_iter()
                    .for_each(|expr| expr.replace(&(*var).into(), value));
                continue;
            }
        }
        later.push(statement.clone());
    }
    later.reverse();
    later
}

/// How often the statement reads the variable.
pub(super) fn uses(statement: &Stmt, var: Var) -> usize {
    statement.expressions().into_iter().map(|expr| expr.count(&|part| *part == Expr::Var(var))).sum()
}

/// Whether the statement stores to an array that the expression loads from.
pub(super) fn changes(statement: &Stmt, expr: &Expr) -> bool {
    let Stmt::Store { array: stored, .. } = statement else { return false };
    expr.any(&mut |part| matches!(part, Expr::Load(array, _) if array == stored))
}

/// How many operations, variables and constants the statements have.
pub(super) fn size(body: &[Stmt]) -> usize {
    body.iter().flat_map(Stmt::expressions).map(|expr| expr.count(&|_| true)).sum()
}
