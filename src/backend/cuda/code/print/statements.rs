//! Prints what a team does together.

use itertools::Itertools;

use super::{Bits, Printer, Tile, leader};
use crate::backend::cuda::code::expr::{cell_type, constant};
use crate::backend::cuda::code::shape::Counted;
use crate::element::Reduction;
use crate::ir::{Array, Expr, Stmt};

impl Printer<'_> {
    pub(super) fn block(&mut self, block: &[Stmt], team: Bits) {
        block.iter().for_each(|statement| self.statement(statement, team, false));
    }

    /// `is_in_row` tells the statements that stand directly in the shared loop.
    pub(super) fn statement(&mut self, statement: &Stmt, team: Bits, is_in_row: bool) {
        let spelling = &self.spelling;
        match statement {
            Stmt::Let(var, value) => self.line(format!(
                "{} {} = {};",
                self.piece.dtype(*var),
                spelling.variable(*var),
                if self.piece.guarded.contains(var) { &self.guarded_spelling } else { spelling }.expr(value)
            )),
            Stmt::Set(var, value) => {
                self.line(format!("{} = {};", spelling.variable(*var), spelling.expr(value)))
            }
            Stmt::Accumulate(var, fold, value) => {
                let (name, guard) =
                    (spelling.variable(*var), leader(if self.partial.contains(var) { team } else { 0 }));
                let value = self.piece.function.cast(value.clone(), self.piece.dtype(*var));
                self.line(format!("{guard}{name} = sg::{fold:?}::of({name}, {});", spelling.expr(&value)));
            }
            Stmt::Store { array, at, value, fold } => {
                let name = spelling.array(*array);
                let store = match self.tiles.iter().find(|tile| tile.array == *array) {
                    Some(tile @ Tile { var, fold, .. }) => {
                        let value =
                            spelling.expr(&self.piece.function.cast(value.clone(), self.tile_type(tile)));
                        let cell = format!("{name}tile[{}turn]", spelling.variable(*var));
                        format!("{cell} = sg::{fold:?}::of({cell}, {value});")
                    }
                    None => self.store(*array, at, &spelling.expr(value), *fold),
                };
                self.line(leader(team) + &store);
            }
            Stmt::For { var, body, .. } => {
                let counted = Counted::of(statement).expect("it is a `For`");
                self.with_tiles(body, Some(*var), team, is_in_row, |printer| printer.counted(counted, team));
            }
            Stmt::Loop(body) => self.with_tiles(body, None, team, is_in_row, |printer| {
                printer.braces("for (;;)", |printer| printer.block(body, team))
            }),
            Stmt::Break => self.line("break;"),
            Stmt::If { condition, then, otherwise } => {
                self.braces(format!("if ({})", spelling.expr(condition)), |printer| {
                    printer.block(then, team)
                });
                if !otherwise.is_empty() {
                    self.lines.pop();
                    self.braces("} else", |printer| printer.block(otherwise, team));
                }
            }
            Stmt::Append { coordinate, value } if self.is_filtering => self.entry(coordinate, value),
            Stmt::Append { coordinate, value } => self.braces("", |printer| {
                printer.appending(team, |printer| {
                    printer.entry(coordinate, value);
                    printer.line(format!("entry.is_kept &= sg::leads<{team}>();"));
                })
            }),
            Stmt::Reserve(_) | Stmt::CloseFibre(_) => {}
            Stmt::Scatter { .. } | Stmt::Drain | Stmt::Segments { .. } => {
                unreachable!("this back end asks for no workspaces")
            }
        }
    }

    pub(super) fn store(&self, array: Array, at: &Expr, value: &str, fold: Option<Reduction>) -> String {
        let cell = format!("{}[{}]", self.spelling.array(array), self.spelling.expr(at));
        match fold {
            Some(fold) => format!(
                "sg::fold_into(sg::{fold:?}(), &{cell}, ({})({value}));",
                cell_type(self.spelling.cell(array))
            ),
            None => format!("{cell} = {value};"),
        }
    }

    /// Declares an empty entry for `find` to set, and then writes those that the team's threads have.
    pub(super) fn appending(&mut self, team: Bits, find: impl FnOnce(&mut Self)) {
        let sink = self.piece.sink.as_ref().expect("a piece that appends has a sink");
        self.line(format!("sg::Entry<{}, {}> entry = {{}};", sink.fill.dtype(), sink.columns.len()));
        find(self);
        self.line(format!(
            "i64 place = sg::claim<{team}>(entry.is_kept, {});",
            self.spelling.variable(sink.next)
        ));
        self.braces(
            format!("if (entry.is_kept && place < {})", self.spelling.variable(sink.limit)),
            |printer| {
                for (level, &column) in sink.columns.iter().enumerate() {
                    printer.line(format!(
                        "{}[place] = entry.coordinates[{level}];",
                        printer.spelling.array(column)
                    ));
                }
                printer.line(format!("{}[place] = entry.value;", printer.spelling.array(sink.values)));
            },
        );
    }

    fn entry(&mut self, coordinate: &Expr, value: &Expr) {
        let sink = self.piece.sink.as_ref().expect("a piece that appends has a sink");
        let coordinates = sink
            .prefix
            .iter()
            .chain([coordinate])
            .map(|coordinate| self.spelling.expr(coordinate))
            .join(", ");
        self.line(format!("entry = {{false, {}, {{{coordinates}}}}};", self.spelling.expr(value)));
        self.line(format!(
            "entry.is_kept = sg::differs(sg::widen(entry.value), sg::widen({}));",
            constant(sink.fill)
        ));
    }
}
