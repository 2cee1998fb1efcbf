//! One pass, and its pieces as programs.

use std::ops::Range;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::inline::plain;
use crate::element::{DType, Reduction};
use crate::lang::checked::{Affine, Expr, IndexId, Source};
use crate::lang::render::{
    render_affine, render_binder, render_constant, render_operation, render_subscripted,
};

/// The work that makes one tensor of a [`Split`](super::Split).
#[derive(Clone, Debug)]
pub struct Pass {
    pub(super) dtype: DType,
    pub(super) rank: usize,
    /// The result's indices and then the folded ones, each with the bounds of its chunks.
    pub(super) grid: Vec<(IndexId, Vec<usize>)>,
    pub(super) extents: Vec<usize>,
    /// For each input, the axis of length 1 that `value` leaves out.
    pub(super) squeezed: Vec<Option<usize>>,
    /// The element type of each tensor that `value` reads.
    pub(super) source_dtypes: FxHashMap<Source, DType>,
    pub(super) fold: Reduction,
    pub(super) value: Expr,
}

/// A program that gives one chunk of a pass's result, or a part to fold into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Piece {
    /// The chunk's number along each axis.
    pub chunk: Vec<usize>,
    /// Its inputs are `t0`, `t1` and so on, and its output is `result`.
    pub program: String,
    /// For each input, a tensor's number and the range to take along each of its axes.
    pub windows: Vec<(usize, Vec<Range<usize>>)>,
}

impl Pass {
    /// The result's element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The lengths of the result's chunks along each axis.
    pub fn chunks(&self) -> Vec<Vec<usize>> {
        let lengths = |bounds: &[usize]| bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
        self.grid[..self.rank].iter().map(|(_, bounds)| lengths(bounds)).collect()
    }

    /// Every piece. Those for the same chunk follow one another.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> + '_ {
        let blocks = self.grid.iter().map(|(_, bounds)| 0..bounds.len() - 1).multi_cartesian_product();
        blocks.map(|mut block| {
            let mut ranges = self.extents.iter().map(|&extent| 0..extent).collect_vec();
            for ((index, bounds), &at) in self.grid.iter().zip(&block) {
                ranges[*index] = bounds[at]..bounds[at + 1];
            }
            let mut writer = Writer { pass: self, ranges, windows: Vec::new() };
            let left = self.grid[..self.rank].iter().map(|(index, _)| writer.declared(*index)).collect_vec();
            let program = format!("{} = {}", render_subscripted("result", left), writer.expr(&self.value));
            block.truncate(self.rank);
            Piece { chunk: block, program, windows: writer.windows }
        })
    }

    /// The program that folds `t0` and `t1`, two parts of the same chunk, into `result`.
    pub fn merge(&self) -> String {
        let [result, operands @ ..] = ["result", "t0", "t1"].map(|name| {
            render_subscripted(name, (0..self.rank).map(|axis| render_affine(&plain(axis), 0)).collect())
        });
        format!("{result} = {}", render_operation(self.fold.op(), &operands))
    }
}

/// Writes an expression on one range of each index, whose first value becomes 0.
struct Writer<'a> {
    pass: &'a Pass,
    ranges: Vec<Range<usize>>,
    windows: Vec<(usize, Vec<Range<usize>>)>,
}

impl Writer<'_> {
    fn declared(&self, index: IndexId) -> String {
        render_binder(index, self.ranges[index].len())
    }

    fn expr(&mut self, expr: &Expr) -> String {
        let text = match expr {
            Expr::Const(value) => render_constant(*value),
            Expr::Index(index) => {
                format!("i64({})", render_affine(&plain(*index), self.ranges[*index].start as i128))
            }
            Expr::Access(source, subscripts) => self.access(*source, subscripts),
            Expr::Apply(op, operands) => {
                render_operation(*op, &operands.iter().map(|one| self.expr(one)).collect_vec())
            }
            Expr::Reduce(reduction, bound, body) => {
                let bound = bound.iter().map(|&index| self.declared(index)).collect();
                format!("{}({})", render_subscripted(reduction.name(), bound), self.expr(body))
            }
        };
        // Without a cast, a piece that has a sum would widen these to `i64`.
        let may_widen = matches!(expr, Expr::Access(..) | Expr::Reduce(..));
        match may_widen.then(|| expr.dtype(&|source| self.pass.source_dtypes[&source])) {
            Some(dtype @ (DType::I8 | DType::I16 | DType::I32)) => format!("{dtype}({text})"),
            _ => text,
        }
    }

    fn access(&mut self, source: Source, subscripts: &[Affine]) -> String {
        let (mut window, subscripts): (Vec<_>, Vec<_>) =
            subscripts.iter().map(|one| self.window(one)).unzip();
        let tensor = match source {
            Source::Input(input) => input,
            Source::Statement(pass) => self.pass.squeezed.len() + pass,
        };
        if let Some(&Some(axis)) = self.pass.squeezed.get(tensor) {
            window.insert(axis, 0..1);
        }
        let read = (tensor, window);
        let number = self.windows.iter().position(|known| *known == read).unwrap_or_else(|| {
            self.windows.push(read);
            self.windows.len() - 1
        });
        render_subscripted(&format!("t{number}"), subscripts)
    }

    /// The coordinates that a subscript reaches, and the subscript within them.
    fn window(&self, subscript: &Affine) -> (Range<usize>, String) {
        let (mut first, mut below, mut above) = (i128::from(subscript.offset), 0, 0);
        for &(index, step) in &subscript.terms {
            let Some(steps) = self.ranges[index].len().checked_sub(1) else {
                return (0..0, format!("i{index}"));
            };
            let reach = i128::from(step) * steps as i128;
            first += i128::from(step) * self.ranges[index].start as i128;
            (below, above) = (below - reach.min(0), above + reach.max(0));
        }
        ((first - below) as usize..(first + above + 1) as usize, render_affine(subscript, below))
    }
}
