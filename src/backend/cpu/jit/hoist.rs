//! Computes before a loop what does not change in it.
//!
//! Cranelift moves arithmetic but not calls, and a load that it is allowed to move it may also
//! move above the test that keeps it in bounds. Here only what the first iteration would have
//! evaluated is moved, to a place that is reached only if there is a first iteration.

use rustc_hash::{FxHashMap, FxHashSet};

use super::emitter::Emitter;
use crate::element::DType;
use crate::ir::{Array, Expr, Stmt, Var};

/// What changes from one iteration to the next.
#[derive(Default)]
struct Changing {
    variables: FxHashSet<Var>,
    arrays: FxHashSet<Array>,
}

impl Changing {
    fn affects(&self, expr: &Expr) -> bool {
        expr.any(&mut |part| match part {
            Expr::Var(var) => self.variables.contains(var),
            Expr::Load(array, _) => self.arrays.contains(array),
            _ => false,
        })
    }
}

impl Emitter<'_> {
    /// Emits the invariant parts of the body of a loop over `var`, and gives the rest.
    pub fn hoist(&mut self, var: Var, body: &[Stmt]) -> Vec<Stmt> {
        let mut changing = Changing::default();
        changing.variables.insert(var);
        Stmt::walk(body, &mut |statement| match statement {
            Stmt::Set(var, _) | Stmt::Accumulate(var, ..) => changing.variables.extend([*var]),
            _ => changing.arrays.extend(statement.stored()),
        });
        let (mut rest, mut names) = (Vec::new(), FxHashMap::default());
        for statement in body {
            if let Stmt::Let(var, value) = statement {
                if !changing.variables.contains(var) && !changing.affects(value) {
                    self.statement(statement);
                    continue;
                }
                changing.variables.insert(*var);
            }
            let mut statement = statement.clone();
            // A loop's bounds stay whole, since they may show its length to be constant.
            if !matches!(statement, Stmt::For { .. }) {
                for expr in statement.expressions_mut() {
                    self.name_invariants(expr, &changing, &mut names);
                }
            }
            rest.push(statement);
        }
        rest
    }

    fn name_invariants(&mut self, expr: &mut Expr, changing: &Changing, names: &mut FxHashMap<Expr, Var>) {
        if matches!(expr, Expr::Const(_) | Expr::Var(_)) {
            return;
        }
        // Comparisons stay, so that a guarded product can still be recognized.
        let dtype = self.type_of(expr);
        if changing.affects(expr) || (dtype == DType::Bool && matches!(expr, Expr::Apply(..))) {
            return expr
                .operands_mut()
                .iter_mut()
                .for_each(|part| self.name_invariants(part, changing, names));
        }
        let name = *names.entry(expr.clone()).or_insert_with(|| {
            let (name, value) = (self.fresh(dtype), self.value(expr));
            self.declare(name, value);
            name
        });
        *expr = name.into();
    }
}
