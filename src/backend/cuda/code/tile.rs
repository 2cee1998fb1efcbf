//! Rows of a result that stay in registers while a loop folds into them.
//!
//! In `for p { for k { Y[i,k] += … } }` each thread keeps the cells for its own `k`, and writes them
//! once, after the loop over `p`.

use super::shape::{Counted, changed, contains, declared, is_loop};
use super::teams::Division;
use crate::element::Reduction;
use crate::ir::{Array, Expr, Stmt, Var};

/// The most cells in a tile: 32 for each thread of a warp.
pub const LONGEST: i64 = 1024;

#[derive(Clone)]
pub struct Tile {
    pub array: Array,
    pub at: Expr,
    pub fold: Reduction,
    /// Of the loop over its cells.
    pub var: Var,
    pub extent: i64,
    /// Known once that loop is printed.
    pub division: Option<Division>,
}

/// The tiles that can stay in registers during a loop with this body and counter.
pub fn within(body: &[Stmt], counter: Option<Var>) -> Vec<Tile> {
    let mut varying = declared(body);
    varying.extend(changed(body).into_iter().map(|(var, _)| var).chain(counter));
    let mut tiles = Vec::new();
    Stmt::walk(body, &mut |statement| {
        let Some(cells) = Counted::of(statement).filter(|cells| cells.is_parallel()) else { return };
        let Some(extent) = cells.extent().filter(|extent| (1..=LONGEST).contains(extent)) else { return };
        let varies =
            |expr: &Expr| matches!(expr, Expr::Var(var) if *var != cells.var && varying.contains(var));
        for outside_loops in cells.body.chunks(1).filter(|statement| !contains(statement, is_loop)) {
            Stmt::walk(outside_loops, &mut |statement| match statement {
                Stmt::Store { array, at, fold: Some(fold), .. } if !at.any(&mut |expr| varies(expr)) => tiles
                    .push(Tile {
                        array: *array,
                        at: at.clone(),
                        fold: *fold,
                        var: cells.var,
                        extent,
                        division: None,
                    }),
                _ => {}
            });
        }
    });
    tiles
}
