//! What one kernel computes.

use super::Argument;
use super::shape::{Counted, changed, contains};
use crate::element::{DType, Op, Scalar};
use crate::ir::{Array, Cell, Expr, Function, Stmt, Var};

/// What to assume of a loop whose length nothing tells.
const USUAL_TURNS: f64 = 8.0;
/// An outer loop with fewer turns than this cannot fill a GPU.
pub const FEW_ROWS: f64 = 2048.0;
/// The least work in a slice of a row, in turns of the innermost loop.
const SMALLEST_SLICE: f64 = 1024.0;

/// What is known of an array.
#[derive(Clone, Copy)]
pub struct Known {
    pub argument: Argument,
    /// For an index array, the mean number of cells under a parent on its level.
    pub fibre: f64,
    /// Whether the differences of its integers are the lengths of fibres.
    pub has_bounds: bool,
}

/// Where `Append` puts entries.
#[derive(Clone)]
pub struct Sink {
    /// The place of the next entry, and the first place that is another chunk's.
    pub next: Var,
    pub limit: Var,
    /// The coordinates on every level but the last.
    pub prefix: Vec<Expr>,
    pub columns: Vec<Array>,
    pub values: Array,
    pub fill: Scalar,
}

/// Every thread runs the function's body, the grid shares the turns of one loop, and one block runs `after`.
#[derive(Clone)]
pub struct Piece {
    pub function: Function,
    /// For each array.
    pub known: Vec<Known>,
    pub var: Var,
    pub range: [Expr; 2],
    pub body: Vec<Stmt>,
    /// The places in `body` at which another step starts, which may read what the earlier ones stored.
    pub barriers: Vec<usize>,
    pub after: Vec<Stmt>,
    /// The estimated turns of the shared loop.
    pub rows: f64,
    /// The coordinates from [`Var::START`] to [`Var::END`], where those vary.
    pub span: f64,
    /// The loop that covers a slice of a row, with its estimated turns.
    slice: Option<(Var, f64)>,
    pub sink: Option<Sink>,
    /// Each dense result's number of cells, and what they hold before it is folded into.
    pub blanks: Vec<(Array, usize, Scalar)>,
    /// The variables of the steps that have a range guard.
    pub guarded: Vec<Var>,
}

impl Piece {
    pub fn new() -> Piece {
        let variables = ["start", "end"].map(|name| (name.into(), DType::I64)).into();
        Piece {
            function: Function { arrays: Vec::new(), variables, assembly: None, body: Vec::new() },
            known: Vec::new(),
            var: Var::START,
            range: [0.into(), 0.into()],
            body: Vec::new(),
            barriers: Vec::new(),
            after: Vec::new(),
            rows: 0.0,
            span: 0.0,
            slice: None,
            sink: None,
            blanks: Vec::new(),
            guarded: Vec::new(),
        }
    }

    pub fn variable(&mut self, name: &str) -> Var {
        self.function.variables.push((name.into(), DType::I64));
        Var(self.function.variables.len() as u32 - 1)
    }

    /// The array for an argument. Each has one, so that no two arrays that are written overlap.
    pub fn array(&mut self, name: &str, cell: Cell, argument: Argument) -> Array {
        let found = self.known.iter().position(|known| known.argument == argument);
        Array(found.unwrap_or_else(|| {
            self.function.arrays.push((name.into(), cell));
            self.known.push(Known { argument, fibre: USUAL_TURNS, has_bounds: false });
            self.known.len() - 1
        }) as u32)
    }

    pub fn dtype(&self, var: Var) -> DType {
        self.function.variables[var.0 as usize].1
    }

    pub fn shared(&self) -> Counted<'_> {
        Counted { var: self.var, start: &self.range[0], end: &self.range[1], body: &self.body }
    }

    /// The estimated turns of one run of a loop.
    pub fn turns(&self, counted: Counted) -> f64 {
        if let Some((start, end)) = counted.start.as_index().zip(counted.end.as_index()) {
            return (end - start) as f64;
        } else if *counted.start == Var::START.into() {
            return self.span;
        } else if let Some((_, turns)) = self.slice.filter(|&(var, _)| var == counted.var) {
            return turns;
        }
        // A loop over a fibre starts by loading its coordinate.
        let mut turns = USUAL_TURNS;
        if let Some(Stmt::Let(_, coordinate)) = counted.body.first() {
            coordinate.any(&mut |expr| {
                let Expr::Load(array, _) = expr else { return false };
                turns = self.known[array.0 as usize].fibre;
                true
            });
        }
        turns
    }

    /// The estimated turns of the innermost loops, in one run of a block.
    fn work(&self, block: &[Stmt]) -> f64 {
        let of = |statement: &Stmt| match (statement, Counted::of(statement)) {
            (_, Some(counted)) => self.turns(counted) * self.work(counted.body),
            (Stmt::If { then, .. }, _) => self.work(then),
            _ => 0.0,
        };
        block.iter().map(of).sum::<f64>().max(1.0)
    }

    /// Where rows are few and long, shares out slices of each row's one loop instead.
    pub fn slice_rows(&mut self) {
        let Some((inner, others)) = self.body.split_last() else { return };
        let Some(inner) =
            Counted::of(inner).filter(|inner| inner.is_parallel() && changed(inner.body).is_empty())
        else {
            return;
        };
        let most = f64::min(self.turns(inner), self.work(&self.body) / SMALLEST_SLICE);
        let slices = (4.0 * FEW_ROWS / self.rows).min(most) as i64;
        let is_costly =
            |statement: &Stmt| !matches!(statement, Stmt::Let(..) | Stmt::Set(..) | Stmt::If { .. });
        // A short constant loop has to stay whole, for its cells to be kept in registers.
        let is_short = inner.extent().is_some_and(|extent| extent <= super::tile::LONGEST);
        if self.rows >= FEW_ROWS || slices < 2 || is_short || contains(others, is_costly) {
            return;
        }
        self.slice = Some((inner.var, self.turns(inner) / slices as f64));
        let (slice, size) = (self.variable("slice"), self.variable("size"));
        let (first, last) = (self.variable("first"), self.variable("last"));
        let Some(Stmt::For { var, start, end, independent, body }) = self.body.pop() else { return };
        let [low, high] = self.range.clone();
        self.body.insert(0, Stmt::Let(self.var, low.clone() + Expr::from(slice) / slices));
        self.body.extend([
            Stmt::Let(size, (end.clone() - start.clone()) / slices + 1),
            Stmt::Let(first, start + Expr::from(slice) % slices * size),
            Stmt::Let(last, (Expr::from(first) + size).binary(Op::Min, end)),
            Stmt::For { var, start: first.into(), end: last.into(), independent, body },
        ]);
        (self.var, self.range, self.rows) =
            (slice, [0.into(), (high - low) * slices], self.rows * slices as f64);
    }
}
