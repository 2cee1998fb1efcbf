//! The loops of a flat nest.

use super::cursor::{Arrival, Cursor};
use super::{Computed, Emitter, Receiver, Scratch};
use crate::element::DType;
use crate::ir::{Array, Cell, Expr, Stmt, Var};
use crate::kernel::{Lattice, Loop, NodeId, Role};

/// A value for each entry or row in the caller's range.
#[derive(Clone, Copy)]
struct Column {
    node: NodeId,
    array: Array,
    hollow: bool,
}

pub fn matrix(of: &Loop) -> usize {
    let Lattice::Stored(walker) = of.lattice else { unreachable!("a flat loop has one driver") };
    walker
}

impl Emitter<'_> {
    /// Emits the flat loops under the loop over rows. Tells whether they leave that loop nothing to do.
    pub(super) fn flat_loops(&mut self, rows: &Loop, receiver: Receiver) -> bool {
        let nest = self.nest;
        for of in rows.scope.loops().filter(|of| nest.flat.contains(of.label)) {
            let (positions, columns) = (self.arrays[matrix(of)].levels[1][0], self.spread_rows(rows, of));
            let fold = match of.role {
                Role::Fold { fold, .. } if !rows.is_total_of(of) => fold,
                _ => {
                    let entries =
                        self.over_entries(of, &columns, |emitter, _, value| emitter.deliver(receiver, value));
                    self.push(entries);
                    return true;
                }
            };
            let dtype = self.kernel.nodes[of.body].dtype;
            let (scratch, name) = (Scratch::PerEntry { dtype, read: matrix(of) }, "terms");
            let entries = self.tabulate(name, scratch, |emitter, array| {
                emitter.over_entries(of, &columns, |emitter, at, value| {
                    emitter.push(Stmt::Store { array, at, value, fold: None })
                })
            });
            let totals = self.scratch(fold.reduction.name().into(), Scratch::PerRow { dtype });
            self.push(Stmt::Segments { positions, rows: totals, entries, fold: Some(fold.reduction) });
            self.folded[of.label] = Some(totals);
        }
        false
    }

    /// Copies beside each entry what a loop needs of that entry's row.
    fn spread_rows(&mut self, rows: &Loop, of: &Loop) -> Vec<Column> {
        let mut columns = Vec::new();
        for node in of.needs_of(rows.label, self.kernel) {
            let (dtype, mut hollow) = (self.kernel.nodes[node].dtype, false);
            let values = self.tabulate("by_row", Scratch::PerRow { dtype }, |emitter, array| {
                let var = emitter.variable(&emitter.names.labels[rows.label], DType::I64);
                let body = emitter.block(|emitter| {
                    emitter.coordinates[rows.label] = Some(var.into());
                    emitter.descend(&rows.scope, &[], None);
                    let last = rows.scope.values.iter().position(|value| value.node == node);
                    rows.scope.values[..=last.expect("a row's values stand in its scope")]
                        .iter()
                        .for_each(|value| emitter.compute(value));
                    let value = emitter.computed(node);
                    hollow = value.hollow;
                    emitter.push(Stmt::Store { array, at: var.into(), value: value.expr, fold: None });
                    emitter.coordinates[rows.label] = None;
                });
                Stmt::For { var, start: Var::START.into(), end: Var::END.into(), independent: true, body }
            });
            let array = self.scratch("by_entry".into(), Scratch::PerEntry { dtype, read: matrix(of) });
            self.push(Stmt::Segments {
                positions: self.arrays[matrix(of)].levels[1][0],
                rows: values,
                entries: array,
                fold: None,
            });
            columns.push(Column { node, array, hollow });
        }
        rows.scope.values.iter().for_each(|value| self.values[value.node] = None);
        columns
    }

    /// An array with what a loop stores at each value of its variable. If that is only what it loads from
    /// the same place in another array, the other serves, and the loop is left out.
    fn tabulate(
        &mut self,
        name: &str,
        scratch: Scratch,
        make_loop: impl FnOnce(&mut Self, Array) -> Stmt,
    ) -> Array {
        let array = self.scratch(name.into(), scratch);
        let made = make_loop(self, array);
        let Some(source) = copied(&made).filter(|source| {
            self.function.arrays[source.0 as usize].1 == self.function.arrays[array.0 as usize].1
        }) else {
            self.push(made);
            return array;
        };
        self.function.arrays.pop();
        self.scratch.pop();
        source
    }

    /// One loop over all the entries in the caller's range. `deliver` gets each one's position and value.
    fn over_entries(
        &mut self,
        of: &Loop,
        columns: &[Column],
        deliver: impl FnOnce(&mut Self, Expr, Expr),
    ) -> Stmt {
        let (cursor, start) = self.open_rows(matrix(of));
        let body = self.block(|emitter| {
            let coordinate = emitter.coordinate(&cursor, cursor.at);
            emitter.coordinates[of.label] = Some(emitter.bind(&emitter.names.labels[of.label], coordinate));
            emitter.descend(
                &of.scope,
                &[Arrival { cursor: cursor.clone(), present: None, next: None }],
                None,
            );
            for &Column { node, array, hollow } in columns {
                emitter.values[node] =
                    Some(Computed { expr: emitter.bind("t", array.at(cursor.at)), hollow, nonzero: false });
            }
            of.scope.values.iter().for_each(|value| emitter.compute(value));
            deliver(emitter, cursor.at.into(), emitter.computed(of.body).expr);
            emitter.coordinates[of.label] = None;
        });
        // Entries of different rows may fold into the same cell.
        let independent =
            !body.iter().any(|statement| matches!(statement, Stmt::Store { fold: Some(_), .. }));
        let Cursor { at: var, end, .. } = cursor;
        Stmt::For { var, start, end, independent, body }
    }

    pub(super) fn scratch(&mut self, name: String, scratch: Scratch) -> Array {
        let dtype = match scratch {
            Scratch::Row { fill, .. } => fill.dtype(),
            Scratch::PerRow { dtype } | Scratch::PerEntry { dtype, .. } => dtype,
        };
        self.scratch.push(scratch);
        self.array(name, Cell::Value(dtype))
    }
}

/// The array that a loop only copies, cell by cell.
fn copied(statement: &Stmt) -> Option<Array> {
    let Stmt::For { var, body, .. } = statement else { return None };
    let (Stmt::Store { value, .. }, lets) = body.split_last()? else { return None };
    lets.iter().all(|statement| matches!(statement, Stmt::Let(..))).then_some(())?;
    let defined = lets.iter().find_map(|statement| match statement {
        Stmt::Let(name, definition) if *value == Expr::Var(*name) => Some(definition),
        _ => None,
    });
    match defined.unwrap_or(value) {
        Expr::Load(array, at) if **at == Expr::Var(*var) => Some(*array),
        _ => None,
    }
}
