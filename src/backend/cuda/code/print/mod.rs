//! Prints a piece as a kernel.

mod loops;
mod statements;

use super::expr::{Spelling, cell_type, constant};
use super::piece::Piece;
use super::shape::{folds, loads, stores};
use super::teams::{BLOCK, Bits, LongRows};
use super::tile::{self, Tile};
use super::{Argument, Launch, Source};
use crate::element::Reduction;
use crate::ir::{Array, Cell, Expr, Stmt, Var};

/// Blocks beyond this many would only wait for the others. Each takes several rows instead.
const MOST_BLOCKS: f64 = 16384.0;
/// The same for blocks that each leave a share of some total.
const MOST_FOLDING_BLOCKS: f64 = 2048.0;

/// Adds to `covered` the arrays whose every cell the kernel writes once.
pub fn kernel(piece: &Piece, stem: &str, covered: &mut Vec<Array>) -> Launch {
    let (spelling, team) = (Spelling::new(&piece.function, false), piece.row_team());
    let has_tiles = !tile::within(&piece.body, Some(piece.var)).is_empty();
    let long_rows = piece.long_rows().filter(|_| team != BLOCK && !has_tiles && piece.sink.is_none());
    let long_rows = long_rows.as_ref();
    let mut printer = Printer {
        piece,
        spelling,
        guarded_spelling: Spelling::new(&piece.function, true),
        lines: Vec::new(),
        depth: 1,
        partial: Vec::new(),
        tiles: Vec::new(),
        is_filtering: false,
        covered,
    };
    let (mut parameters, mut arguments) = printer.arrays();
    printer.block(&piece.function.body, BLOCK);

    let totals = printer.open(&piece.body, "blockIdx.x || threadIdx.x");
    printer.with_tiles(&piece.body, Some(piece.var), BLOCK, false, |printer| printer.rows(team, long_rows));
    parameters.extend(long_rows.map(|_| "i64 hunters".into()));
    arguments.extend(long_rows.map(|rows| rows.hunters));

    let meets = !piece.after.is_empty();
    if meets {
        printer.finish(&totals);
        parameters.push("c128* scratch".into());
        arguments.push(Argument::Scratch);
    }
    let teams = f64::from((BLOCK + 1) >> team.count_ones());
    let blocks = (piece.rows / teams)
        .ceil()
        .clamp(1.0, if meets || has_tiles { MOST_FOLDING_BLOCKS } else { MOST_BLOCKS })
        as u32;
    let text = format!("(\n    {}) {{\n{}\n}}", parameters.join(",\n    "), printer.lines.join("\n"));
    Launch {
        source: Source::new(stem, &text),
        arguments,
        blocks,
        scratch: 1 + totals.len() * blocks as usize,
    }
}

struct Printer<'p> {
    piece: &'p Piece,
    spelling: Spelling<'p>,
    /// For the values of [`Piece::guarded`].
    guarded_spelling: Spelling<'p>,
    lines: Vec<String>,
    depth: usize,
    /// The variables of which each thread has a share, until the loop that divides their team ends.
    partial: Vec<Var>,
    tiles: Vec<Tile>,
    /// Whether each thread has an entry of its own to set, which its team appends afterwards.
    is_filtering: bool,
    covered: &'p mut Vec<Array>,
}

/// What makes only the first thread of a team take a statement.
fn leader(team: Bits) -> String {
    if team == 0 { String::new() } else { format!("if (sg::leads<{team}>()) ") }
}

impl<'p> Printer<'p> {
    fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push(format!("{}{}", "  ".repeat(self.depth), text.as_ref()));
    }

    fn braces(&mut self, head: impl AsRef<str>, inside: impl FnOnce(&mut Self)) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        self.line("}");
    }

    /// The parameters for the arrays that the piece uses.
    fn arrays(&mut self) -> (Vec<String>, Vec<Argument>) {
        let (piece, mut parameters, mut arguments) = (self.piece, Vec::new(), Vec::new());
        let blocks = [&piece.function.body, &piece.body, &piece.after];
        for (known, array) in piece.known.iter().zip((0..).map(Array)) {
            let any = |test: fn(&[Stmt], Array) -> bool| blocks.iter().any(|block| test(block, array));
            let is_load = |expr: &Expr| matches!(expr, Expr::Load(from, _) if *from == array);
            let is_written = any(stores) || matches!(known.argument, Argument::Column(_) | Argument::Entries);
            let is_read = any(loads) || piece.range.iter().any(|bound| bound.any(&mut |expr| is_load(expr)));
            // `__restrict__` also promises that no other thread writes the cells that this one uses,
            // and so would let the compiler move loads across a barrier.
            let is_shared = is_written && is_read || any(folds);
            if is_written || is_read {
                let (name, cell) = (self.spelling.array(array), self.spelling.cell(array));
                let constant = if is_written { "" } else { "const " };
                let restrict = if is_shared { "" } else { " __restrict__" };
                parameters.push(format!("{constant}{}*{restrict} {name}", cell_type(cell)));
                arguments.push(known.argument);
                if matches!(cell, Cell::Value(_)) {
                    self.line(format!("{name} = sg::aligned({name});"));
                }
            }
        }
        if !piece.guarded.is_empty() {
            parameters.push("u64* range_flag".into());
            arguments.push(Argument::RangeFlag);
        }
        (parameters, arguments)
    }

    /// The shared loop: its long rows first, by whole blocks, and then the others.
    fn rows(&mut self, team: Bits, long_rows: Option<&'p LongRows>) {
        let (row, [start, end]) = (
            self.spelling.variable(self.piece.var),
            self.piece.range.each_ref().map(|bound| self.spelling.operand(bound)),
        );
        let mut skip = None;
        if let Some(LongRows { bounds, longest, piece, .. }) = long_rows {
            let (bounds, usual) = (self.spelling.array(*bounds), std::mem::replace(&mut self.piece, piece));
            self.braces(
                format!("sg::each_long_row({bounds}, {start}, {end}, {longest}, hunters, [&](i64 {row})"),
                |printer| printer.row(BLOCK),
            );
            self.piece = usual;
            self.lines.last_mut().expect("it was just closed").push_str(");");
            skip =
                Some(format!("if (hunters && {bounds}[{row} + 1] - {bounds}[{row}] > {longest}) continue;"));
        }
        let (others, teams) = (BLOCK & !team, (BLOCK + 1) >> team.count_ones());
        let first = format!("{start} + blockIdx.x * {teams}LL + sg::way<{others}>()");
        self.braces(
            format!("for (i64 {row} = {first}; {row} < {end}; {row} += gridDim.x * {teams}LL)"),
            |printer| {
                skip.into_iter().for_each(|skip| printer.line(skip));
                printer.row(team);
            },
        );
    }

    fn row(&mut self, team: Bits) {
        let piece = self.piece;
        for (place, statement) in piece.body.iter().enumerate() {
            if piece.barriers.contains(&place) {
                self.line(format!("sg::sync<{team}>();"));
            }
            self.statement(statement, team, true);
        }
    }

    /// Has the last block to finish fold the totals, and run what follows the shared loop.
    fn finish(&mut self, totals: &[(Var, Reduction)]) {
        for (number, &(var, fold)) in totals.iter().enumerate() {
            self.line(format!(
                "sg::leave_share<sg::{fold:?}>(scratch, {number}, {});",
                self.spelling.variable(var)
            ));
        }
        self.line("if (!sg::is_last_block(scratch)) return;");
        for (number, &(var, fold)) in totals.iter().enumerate() {
            let (name, identity) =
                (self.spelling.variable(var), constant(fold.identity(self.piece.dtype(var))));
            self.line(format!("{name} = sg::fold_shares<sg::{fold:?}>(scratch, {number}, {identity});"));
        }
        self.partial.clear();
        self.block(&self.piece.after, BLOCK);
    }
}
