//! Prints the loops that divide a team, with their totals and tiles.

use itertools::Itertools;

use super::{Bits, Printer, Tile, leader, tile};
use crate::backend::cuda::code::expr::{cell_type, constant};
use crate::backend::cuda::code::shape::{Counted, changed, contains, is_loop};
use crate::backend::cuda::code::teams::Division;
use crate::element::{DType, Reduction, Scalar};
use crate::ir::{Cell, Expr, Stmt, Var};

/// A loop of up to this many turns for each thread is unrolled, which puts its tile in registers.
const MOST_UNROLLED: i64 = 32;

impl Printer<'_> {
    /// Leaves one thread with the value so far of each variable that a body accumulates, where `others` fails.
    pub(super) fn open(&mut self, body: &[Stmt], others: &str) -> Vec<(Var, Reduction)> {
        let totals = changed(body).into_iter().filter_map(|(var, fold)| Some((var, fold?)));
        let totals = totals.filter(|(var, _)| !self.partial.contains(var)).collect_vec();
        for &(var, fold) in &totals {
            let identity = constant(fold.identity(self.piece.dtype(var)));
            self.line(format!("if ({others}) {} = {identity};", self.spelling.variable(var)));
            self.partial.push(var);
        }
        totals
    }

    pub(super) fn counted(&mut self, counted: Counted, team: Bits) {
        let (name, start, end) = (
            self.spelling.variable(counted.var),
            self.spelling.operand(counted.start),
            self.spelling.operand(counted.end),
        );
        let head = |counter: &str, first: &str, ways: i64| {
            format!(
                "for (i64 {counter} = {first}, {name}end = {end}; {counter} < {name}end; {counter} += {ways})"
            )
        };
        if counted.is_filter() {
            return self.braces(head(&format!("{name}at"), &start, 1 << team.count_ones()), |printer| {
                printer.line(format!("i64 {name} = {name}at + sg::way<{team}>();"));
                printer.appending(team, |printer| {
                    printer.is_filtering = true;
                    printer
                        .braces(format!("if ({name} < {name}end)"), |printer| printer.block(counted.body, 0));
                    printer.is_filtering = false;
                });
            });
        }
        let division = if counted.is_parallel() {
            self.piece.divide(counted, team)
        } else {
            Division { bits: 0, run: 1 }
        };
        let (bits, inner) = (division.bits, team & !division.bits);
        let totals =
            if bits == 0 { Vec::new() } else { self.open(counted.body, &format!("!sg::leads<{team}>()")) };
        let mut has_tile = false;
        for tile in self.tiles.iter_mut().filter(|tile| tile.var == counted.var) {
            (tile.division, has_tile) = (Some(division), true);
        }
        let is_short = |&extent: &i64| {
            extent <= tile::LONGEST && counted.is_parallel() && !contains(counted.body, is_loop)
        };
        match counted.extent().filter(|extent| has_tile || is_short(extent)) {
            Some(extent) => {
                self.unrolled(counted.var, extent, division, |printer| printer.block(counted.body, inner))
            }
            None => {
                let first = if bits == 0 { start.clone() } else { format!("{start} + sg::way<{bits}>()") };
                self.braces(head(&name, &first, division.ways()), |printer| {
                    printer.block(counted.body, inner)
                });
            }
        }
        for (var, fold) in totals {
            let total = self.spelling.variable(var);
            self.line(format!("{total} = sg::reduce<{team}, {team}, sg::{fold:?}>({total});"));
            self.partial.retain(|&other| other != var);
        }
    }

    fn each_turn(&mut self, var: Var, turns: i64, inside: impl FnOnce(&mut Self)) {
        let name = self.spelling.variable(var);
        if turns <= MOST_UNROLLED {
            self.line("#pragma unroll");
        }
        self.braces(format!("for (int {name}turn = 0; {name}turn < {turns}; {name}turn++)"), inside);
    }

    /// A loop from 0 to a constant, in which every thread counts the same turns.
    fn unrolled(&mut self, var: Var, extent: i64, division: Division, inside: impl FnOnce(&mut Self)) {
        let (name, Division { bits, run }, ways) = (self.spelling.variable(var), division, division.ways());
        self.each_turn(var, division.turns(extent), |printer| {
            printer.line(format!(
                "i64 {name} = ({name}turn / {run} * {ways} + sg::way<{bits}>()) * {run} + {name}turn % {run};"
            ));
            if extent % (ways * run) == 0 {
                return inside(printer);
            }
            // The same test for a whole run lets its loads merge.
            printer.braces(
                format!("if ({name}turn / {run} * {ways} + sg::way<{bits}>() < {})", extent / run),
                inside,
            );
        });
    }

    /// Prints a loop, with the tiles that it can keep in registers.
    pub(super) fn with_tiles(
        &mut self,
        body: &[Stmt],
        counter: Option<Var>,
        team: Bits,
        is_in_row: bool,
        print: impl FnOnce(&mut Self),
    ) {
        let (outer, place) = (self.tiles.len(), self.lines.len());
        let found = tile::within(body, counter);
        let new = found
            .into_iter()
            .filter(|tile| self.tiles.iter().all(|held| held.array != tile.array))
            .collect_vec();
        self.tiles.extend(new);
        print(self);
        for tile in self.tiles.split_off(outer) {
            let Tile { array, var, extent, fold, .. } = tile;
            let dtype = self.tile_type(&tile);
            let division = tile.division.expect("the tile's loop was printed");
            let (name, turns) = (self.spelling.array(array), division.turns(extent));
            let cell = format!("{name}tile[{}turn]", self.spelling.variable(var));
            let blank = self.blank_if_whole(&tile).filter(|_| is_in_row);

            let rest = self.lines.split_off(place);
            self.line(format!("{dtype} {name}tile[{turns}];"));
            self.each_turn(var, turns, |printer| {
                printer.line(format!("{cell} = {};", constant(fold.identity(dtype))))
            });
            self.lines.extend(rest);

            let others = team & !division.bits;
            if others != 0 {
                self.each_turn(var, turns, |printer| {
                    printer.line(format!("{cell} = sg::reduce<{team}, {others}, sg::{fold:?}>({cell});"))
                });
            }
            let result_type = cell_type(self.spelling.cell(array));
            let cell =
                if result_type == dtype.name() { cell } else { format!("sg::cast<{result_type}>({cell})") };
            let store = match blank {
                Some(blank) => self.store(
                    array,
                    &tile.at,
                    &format!("sg::{fold:?}::of({}, {cell})", constant(blank)),
                    None,
                ),
                None => self.store(array, &tile.at, &cell, Some(fold)),
            };
            self.covered.extend(blank.map(|_| array));
            self.unrolled(var, extent, division, |printer| printer.line(leader(others) + &store));
        }
    }

    /// The type of a tile's registers. A sum may have any number of terms, so it has the accumulator type.
    pub(super) fn tile_type(&self, tile: &Tile) -> DType {
        let Cell::Value(dtype) = self.spelling.cell(tile.array) else {
            unreachable!("only values are folded")
        };
        if tile.fold == Reduction::Sum { dtype.accumulator() } else { dtype }
    }

    /// The result's blank, if the tile is its whole row for each turn of the shared loop.
    fn blank_if_whole(&self, tile: &Tile) -> Option<Scalar> {
        let &(_, cells, blank) = self.piece.blanks.iter().find(|blank| blank.0 == tile.array)?;
        let is_row = tile.at == Expr::from(self.piece.var) * tile.extent + tile.var;
        (is_row && self.piece.shared().extent()?.checked_mul(tile.extent) == Some(cells as i64))
            .then_some(blank)
    }
}
