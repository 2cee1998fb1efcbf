//! Cuts and joins steps' functions into pieces.

use itertools::Itertools;

use super::piece::{Piece, Sink};
use super::shape::{self, Counted, changed, contains, is_loop, mentions, one};
use super::{Argument, Generated, Listing, print};
use crate::backend::{Action, Check, Schedule, Step, Use};
use crate::element::{Op, Width};
use crate::ir::{Array, Assembly, Cell, Expr, Function, Stmt, Var};
use crate::tensor::Role;

/// The entries that a chunk of a vector aims at. A chunk of a matrix is one row, where rows are not mostly empty.
const VECTOR_CHUNK: f64 = 64.0;
const FEWEST_CHUNKS: f64 = 64.0;

fn function(step: &Step) -> &Function {
    let Action::Loops(lowered) = &step.action else { unreachable!("only loops are generated") };
    &lowered.function
}

fn is_ranged(statement: &Stmt) -> bool {
    mentions(one(statement), |expr| matches!(*expr, Expr::Var(Var::START | Var::END)))
}

/// The place of the last loop in a block, if the grid can share it.
fn shareable(block: &[Stmt]) -> Option<usize> {
    let place = block.iter().rposition(|statement| contains(one(statement), is_loop))?;
    Counted::of(&block[place])?.is_parallel().then_some(place)
}

/// Whether a step is one loop over all its rows, and so can share a kernel with others that are.
pub fn is_fusible(step: &Step) -> bool {
    let Action::Loops(lowered) = &step.action else { return false };
    let body = &lowered.function.body;
    lowered.function.assembly.is_none()
        && shareable(body).is_some_and(|place| {
            let is_whole =
                |counted: Counted| (counted.start, counted.end) == (&Var::START.into(), &Var::END.into());
            Counted::of(&body[place]).is_some_and(is_whole) && !contains(&body[..place], is_loop)
        })
}

/// The kernels for one step of loops, or for several that are [fusible](is_fusible).
pub fn generate(schedule: &Schedule, steps: &[Step]) -> Generated {
    let mut builder =
        Builder { schedule, piece: Piece::new(), earlier: Vec::new(), saved: 0, covered: Vec::new() };
    let mut listing = None;
    if let [step] = steps {
        listing = builder.alone(step);
    } else {
        for step in steps {
            let body = builder.import(step);
            builder.share_whole(body, step);
        }
    }
    let Builder { piece, earlier, saved, mut covered, .. } = builder;
    let stem = if let [step] = steps { step.about.kernel } else { "fused" };
    let launches =
        earlier.iter().chain([&piece]).map(|piece| print::kernel(piece, stem, &mut covered)).collect();
    let slot = |array: Array| match piece.known[array.0 as usize].argument {
        Argument::Values(slot) => slot,
        _ => unreachable!("only results are covered"),
    };
    Generated { launches, saved, covered: covered.into_iter().map(slot).collect(), listing }
}

struct Builder<'s> {
    schedule: &'s Schedule,
    piece: Piece,
    /// The pieces that make the scalars that `piece` needs.
    earlier: Vec<Piece>,
    saved: usize,
    covered: Vec<Array>,
}

impl Builder<'_> {
    /// Declares an operand's arrays. `given` has their names and cells.
    fn operand<'f>(
        &mut self,
        operand: &Use,
        given: &mut impl Iterator<Item = &'f (String, Cell)>,
    ) -> Vec<Array> {
        let (slot, format) = (&self.schedule.slots[operand.slot], operand.ty.format());
        let extents = operand.ty.level_extents();
        let cells = |depth: usize| {
            let all: f64 = extents[..depth].iter().map(|&extent| extent as f64).product();
            let is_full = format.levels()[..depth].iter().all(|level| level.properties().full);
            if is_full { all } else { all.min(slot.entries) }.max(1.0)
        };
        let mut arrays = Vec::new();
        for ((number, (level, _, role)), (name, cell)) in format.arrays().enumerate().zip(&mut *given) {
            let array = self.piece.array(name, *cell, Argument::Indices(slot.pattern, number));
            let known = &mut self.piece.known[array.0 as usize];
            known.fibre = cells(level + 1) / cells(level);
            known.has_bounds = role == Role::Positions && format.levels()[level].properties().contiguous;
            arrays.push(array);
        }
        let (name, cell) = given.next().expect("an operand has values");
        arrays.push(self.piece.array(name, *cell, Argument::Values(operand.slot)));
        arrays
    }

    /// A step's statements, on the piece's own arrays and variables.
    fn import(&mut self, step: &Step) -> Vec<Stmt> {
        let function = function(step);
        let mut given = function.arrays.iter();
        let mut arrays =
            step.operands.iter().flat_map(|operand| self.operand(operand, &mut given)).collect_vec();
        if let Some((name, cell)) = given.next() {
            let (result, ty) = (
                self.piece.array(name, *cell, Argument::Values(step.result)),
                &self.schedule.slots[step.result].ty,
            );
            let cells = ty.volume().filter(|_| ty.format().is_dense());
            self.piece
                .blanks
                .extend(cells.zip(step.sweep.blank).map(|(cells, blank)| (result, cells, blank)));
            arrays.push(result);
        }
        let shift = self.piece.function.variables.len() as u32 - 2;
        self.piece.function.variables.extend_from_slice(&function.variables[2..]);
        if step.guard(Check::InRange).is_some() {
            self.piece.guarded.extend((2 + shift..self.piece.function.variables.len() as u32).map(Var));
        }
        let renumber = |var: &mut Var| var.0 += if *var > Var::END { shift } else { 0 };
        fn rename(expr: &mut Expr, arrays: &[Array], renumber: &impl Fn(&mut Var)) {
            match expr {
                Expr::Var(var) => renumber(var),
                Expr::Load(array, _) => *array = arrays[array.0 as usize],
                _ => {}
            }
            expr.operands_mut().iter_mut().for_each(|operand| rename(operand, arrays, renumber));
        }
        let mut body = function.body.clone();
        shape::edit(&mut body, &mut |statement| {
            statement.expressions_mut().into_iter().for_each(|expr| rename(expr, &arrays, &renumber));
            match statement {
                Stmt::Let(var, _) | Stmt::Set(var, _) | Stmt::Accumulate(var, ..) | Stmt::For { var, .. } => {
                    renumber(var)
                }
                Stmt::Store { array, .. } => *array = arrays[array.0 as usize],
                _ => {}
            }
        });
        body
    }

    fn alone(&mut self, step: &Step) -> Option<Listing> {
        let mut body = self.import(step);
        let mut rest = body.split_off(body.iter().position(is_ranged).unwrap_or(body.len()));
        let mut body = self.without_reductions(body);
        let is_shareable = shareable(&rest).is_some();
        let extent = if rest.is_empty() { 1 } else { step.sweep.extent };
        body.append(&mut rest);
        if let Some(assembly) = &function(step).assembly {
            return Some(self.list(body, step, extent, assembly));
        } else if is_shareable {
            self.share_whole(body, step);
            self.piece.slice_rows();
        } else {
            let chunks = self.chunks(step, extent);
            share_chunks(&mut self.piece, body, extent, chunks);
        }
        None
    }

    /// Gives each reduction outside the outermost loop a kernel of its own, so that it is done once.
    fn without_reductions(&mut self, block: Vec<Stmt>) -> Vec<Stmt> {
        let mut kept = Vec::new();
        for statement in block {
            let vars = changed(one(&statement));
            if !(contains(one(&statement), is_loop) && vars.iter().any(|(_, fold)| fold.is_some())) {
                kept.push(statement);
                continue;
            }
            let mut body = [kept.clone(), vec![statement]].concat();
            for var in vars.into_iter().map(|(var, _)| var).unique() {
                let array = self.piece.array(
                    "saved",
                    Cell::Value(self.piece.dtype(var)),
                    Argument::Saved(self.saved),
                );
                self.saved += 1;
                body.push(Stmt::Store { array, at: 0.into(), value: var.into(), fold: None });
                kept.push(Stmt::Set(var, array.at(0)));
            }
            let mut piece = self.piece.clone();
            match shareable(&body) {
                Some(place) => share(&mut piece, body, place),
                None => share_chunks(&mut piece, body, 1, 1),
            }
            self.earlier.push(piece);
        }
        kept
    }

    /// Adds a step whose outermost loop the grid shares.
    fn share_whole(&mut self, mut body: Vec<Stmt>, step: &Step) {
        shape::replace(&mut body, Var::START, &0.into());
        shape::replace(&mut body, Var::END, &(step.sweep.extent as i64).into());
        let place = shareable(&body).expect("the step has a loop to share");
        // A scalar is complete after the loop, with nobody else to fold into it.
        for statement in &mut body[place + 1..] {
            if let Stmt::Store { array, fold, .. } = statement {
                *fold = None;
                self.covered.push(*array);
            }
        }
        share(&mut self.piece, body, place);
    }

    /// How many ranges to divide the outermost loop's coordinates into.
    fn chunks(&self, step: &Step, extent: usize) -> usize {
        let slots = || {
            step.operands
                .iter()
                .map(|operand| operand.slot)
                .chain([step.result])
                .map(|slot| &self.schedule.slots[slot])
        };
        let entries = slots().map(|slot| slot.entries).fold(0.0, f64::max);
        let most = if slots().all(|slot| slot.ty.rank() < 2) { entries / VECTOR_CHUNK } else { entries };
        extent.clamp(1, most.max(FEWEST_CHUNKS) as usize)
    }

    /// Has each chunk count its entries, and write those that fit between its offsets.
    fn list(&mut self, body: Vec<Stmt>, step: &Step, extent: usize, assembly: &Assembly) -> Listing {
        let (chunks, rank) = (self.chunks(step, extent), assembly.extents.len());
        // Without a `CloseFibre` there is no `Append` either.
        let mut prefix = Vec::new();
        Stmt::walk(&body, &mut |statement| {
            if let Stmt::CloseFibre(coordinates) = statement {
                prefix.clone_from(coordinates);
            }
        });
        let piece = &mut self.piece;
        share_chunks(piece, body, extent, chunks);
        let widths = assembly.extents.iter().map(|&extent| Width::default_for(extent)).collect_vec();
        let columns = (0..rank)
            .map(|level| piece.array("column", Cell::Index(widths[level]), Argument::Column(level)))
            .collect();
        let values = piece.array("entries", Cell::Value(assembly.fill.dtype()), Argument::Entries);
        let offsets = piece.array("offsets", Cell::Index(Width::U64), Argument::Offsets);
        let counts = piece.array("counts", Cell::Index(Width::U64), Argument::Counts);
        let (next, limit, chunk) = (piece.variable("next"), piece.variable("limit"), Expr::from(piece.var));
        piece.body.splice(
            ..0,
            [Stmt::Let(next, offsets.at(chunk.clone())), Stmt::Let(limit, offsets.at(chunk.clone() + 1))],
        );
        piece.body.push(Stmt::Store { array: counts, at: chunk, value: next.into(), fold: None });
        piece.sink = Some(Sink { next, limit, prefix, columns, values, fill: assembly.fill });
        Listing { chunks, widths }
    }
}

/// Has the grid share the loop at `place`, along with those of any earlier steps.
fn share(piece: &mut Piece, mut block: Vec<Stmt>, place: usize) {
    piece.after.extend(block.drain(place + 1..));
    piece.rows = piece.turns(Counted::of(&block[place]).expect("it is shareable"));
    let Some(Stmt::For { var, start, end, mut body, .. }) = block.pop() else {
        unreachable!("it is shareable")
    };
    if piece.var == Var::START {
        (piece.var, piece.range) = (var, [start, end]);
    } else {
        shape::replace(&mut body, var, &piece.var.into());
        piece.barriers.push(piece.body.len());
    }
    piece.function.body.append(&mut block);
    piece.body.append(&mut body);
}

/// Has the grid share calls of a whole function, each for its own range of the outermost loop.
fn share_chunks(piece: &mut Piece, block: Vec<Stmt>, extent: usize, chunks: usize) {
    let (chunk, size) = (piece.variable("chunk"), extent.div_ceil(chunks) as i64);
    let start = (Expr::from(chunk) * size).binary(Op::Min, extent as i64);
    let end = Expr::from(Var::START) + (Expr::from(extent as i64) - Var::START).binary(Op::Min, size);
    piece.body = [vec![Stmt::Let(Var::START, start), Stmt::Let(Var::END, end)], block].concat();
    (piece.var, piece.range) = (chunk, [0.into(), (chunks as i64).into()]);
    (piece.rows, piece.span) = (chunks as f64, size as f64);
}
