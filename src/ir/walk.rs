//! Ways to visit the parts of statements and expressions.

use std::slice;

use smallvec::SmallVec;

use super::{Array, Expr, Stmt};

/// The expressions directly in a statement, borrowed as the statement is.
macro_rules! expressions {
    ($statement:expr) => {
        match $statement {
            Stmt::Let(_, value) | Stmt::Set(_, value) | Stmt::Accumulate(_, _, value) => [value].into(),
            Stmt::Reserve(only) | Stmt::If { condition: only, .. } => [only].into(),
            Stmt::Store { at, value, .. } => [at, value].into(),
            Stmt::For { start, end, .. } => [start, end].into(),
            Stmt::Append { coordinate, value } | Stmt::Scatter { coordinate, value } => {
                [coordinate, value].into()
            }
            Stmt::CloseFibre(prefix) => SmallVec::from_iter(prefix),
            Stmt::Loop(_) | Stmt::Break | Stmt::Drain | Stmt::Segments { .. } => SmallVec::new(),
        }
    };
}

impl Stmt {
    /// Visits every statement of a block in order, each before those nested in it.
    pub fn walk<'s>(block: &'s [Stmt], visit: &mut impl FnMut(&'s Stmt)) {
        for statement in block {
            visit(statement);
            match statement {
                Stmt::For { body, .. } | Stmt::Loop(body) => Stmt::walk(body, visit),
                Stmt::If { then, otherwise, .. } => {
                    Stmt::walk(then, visit);
                    Stmt::walk(otherwise, visit);
                }
                _ => {}
            }
        }
    }

    /// The array that this statement itself writes to.
    pub fn stored(&self) -> Option<Array> {
        match *self {
            Stmt::Store { array, .. } => Some(array),
            Stmt::Segments { rows, entries, fold, .. } => Some(if fold.is_some() { rows } else { entries }),
            _ => None,
        }
    }

    /// This statement's own expressions, without those of nested statements.
    pub fn expressions(&self) -> SmallVec<&Expr, 2> {
        expressions!(self)
    }

    pub fn expressions_mut(&mut self) -> SmallVec<&mut Expr, 2> {
        expressions!(self)
    }
}

impl Expr {
    pub fn operands(&self) -> &[Expr] {
        match self {
            Expr::Const(_) | Expr::Var(_) => &[],
            Expr::Load(_, only) | Expr::Quotient(only, _) | Expr::Remainder(only, _) => slice::from_ref(only),
            Expr::Apply(_, operands) => operands,
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Expr] {
        match self {
            Expr::Const(_) | Expr::Var(_) => &mut [],
            Expr::Load(_, only) | Expr::Quotient(only, _) | Expr::Remainder(only, _) => slice::from_mut(only),
            Expr::Apply(_, operands) => operands,
        }
    }

    /// Whether the test holds for this expression or any part of it.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        test(self) || self.operands().iter().any(|operand| operand.any(test))
    }

    /// For how many parts the test holds, this whole expression included.
    pub fn count(&self, test: &impl Fn(&Expr) -> bool) -> usize {
        usize::from(test(self)) + self.operands().iter().map(|operand| operand.count(test)).sum::<usize>()
    }

    /// Puts `new` wherever `old` stands.
    pub fn replace(&mut self, old: &Expr, new: &Expr) {
        if self == old {
            *self = new.clone();
        } else {
            self.operands_mut().iter_mut().for_each(|operand| operand.replace(old, new));
        }
    }
}
