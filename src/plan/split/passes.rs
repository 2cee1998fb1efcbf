//! Decides what is stored between passes, and along which indices each pass is cut.
//!
//! A *compact* tensor has no more elements than some dense input or some axis. Compact statements
//! are stored, and the others are written into their readers. Then each reduction over a cut
//! index has to become the outermost of some pass.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::inline::{Inliner, nodes, plain};
use super::{Chunked, Pass, SplitError};
use crate::element::{DType, Op, Reduction};
use crate::lang::checked::{Affine, Checked, Expr, IndexId, Input, Source};
use crate::{Program, Result};

pub const MOST_PIECES: usize = 1 << 20;
/// A statement with more operands than this, or more indices, is stored even if it is not compact.
/// Otherwise each could be twice as long as the one before.
const MOST_INLINED: (usize, usize) = (1000, 32);

/// How a tensor lies in chunks.
pub struct Layout {
    name: String,
    dtype: DType,
    /// Whether its chunks must never be joined.
    pub is_sparse: bool,
    /// For each axis, the bounds of its chunks from 0 to its extent. Empty if any window is at hand.
    bounds: Vec<Vec<usize>>,
    /// The axis of length 1 that the program leaves out, if it reads a matrix as a vector.
    squeezed: Option<usize>,
}

impl Layout {
    pub fn of(input: &Input, Chunked { ty, chunks, .. }: &Chunked) -> Result<Layout> {
        let bounds_of = |lengths: &Vec<usize>| {
            let ends = lengths.iter().scan(0usize, |end, &length| {
                *end = end.saturating_add(length);
                Some(*end)
            });
            [0].into_iter().chain(ends).dedup().collect_vec()
        };
        let mut bounds = chunks.iter().flatten().map(bounds_of).collect_vec();
        if chunks.is_some() && !bounds.iter().filter_map(|axis| axis.last()).eq(ty.shape()) {
            return Err(SplitError::Chunks(input.name.clone()).into());
        }
        let squeezed = (input.shape.len() < ty.rank()).then(|| usize::from(ty.shape()[1] == 1));
        if let Some(axis) = squeezed.filter(|_| chunks.is_some()) {
            bounds.remove(axis);
        }
        let (name, is_sparse) = (input.name.clone(), !ty.format().is_dense());
        Ok(Layout { name, dtype: input.dtype, is_sparse, bounds, squeezed })
    }
}

/// `fold[over](body)`, where no reduction in `body` is cut. Unless `over` is empty, one of its indices is.
struct Partial {
    fold: Reduction,
    over: Vec<IndexId>,
    body: Expr,
}

impl Partial {
    fn whole(body: Expr) -> Partial {
        Partial { fold: Reduction::Sum, over: Vec::new(), body }
    }

    fn free_indices(&self) -> Vec<IndexId> {
        free_indices(&self.body).into_iter().filter(|index| !self.over.contains(index)).collect()
    }

    fn into_expr(self) -> Expr {
        if self.over.is_empty() { self.body } else { Expr::Reduce(self.fold, self.over, Box::new(self.body)) }
    }
}

fn bound_indices(expr: &Expr) -> impl Iterator<Item = IndexId> {
    nodes(expr).flat_map(|node| if let Expr::Reduce(_, bound, _) = node { &bound[..] } else { &[] }).copied()
}

fn free_indices(expr: &Expr) -> BTreeSet<IndexId> {
    let mut used = BTreeSet::new();
    for node in nodes(expr) {
        match node {
            Expr::Index(index) => used.extend([index]),
            Expr::Access(_, subscripts) => {
                used.extend(subscripts.iter().flat_map(|one| &one.terms).map(|term| term.0))
            }
            _ => {}
        }
    }
    &used - &bound_indices(expr).collect()
}

fn factors(expr: Expr) -> Vec<Expr> {
    match expr {
        Expr::Apply(Op::Mul, operands) => operands.into_iter().flat_map(factors).collect(),
        other => vec![other],
    }
}

fn product(factors: impl IntoIterator<Item = Expr>) -> Expr {
    factors
        .into_iter()
        .reduce(|left, right| Expr::Apply(Op::Mul, vec![left, right]))
        .expect("there is a factor")
}

pub struct Splitter {
    /// The inputs', then the passes'.
    layouts: Vec<Layout>,
    inputs: usize,
    passes: Vec<Pass>,
    /// The most elements of a compact tensor.
    compact: f64,
    strict: bool,
    /// The statement being split, and its indices' extents.
    statement: String,
    extents: Vec<usize>,
}

impl Splitter {
    /// The passes, and the position of each output among them.
    pub fn run(program: &Checked, layouts: Vec<Layout>, strict: bool) -> Result<(Vec<Pass>, Vec<usize>)> {
        let size = |(input, layout): (&Input, &Layout)| {
            let extents = input.shape.iter().map(|&extent| extent as f64);
            if layout.is_sparse { extents.fold(1.0, f64::max) } else { extents.product() }
        };
        let mut splitter = Splitter {
            compact: program.inputs.iter().zip(&layouts).map(size).fold(1.0, f64::max),
            inputs: layouts.len(),
            layouts,
            passes: Vec::new(),
            strict,
            statement: String::new(),
            extents: Vec::new(),
        };
        let (mut stored, mut made) = (Vec::new(), Vec::new());
        for (position, statement) in program.statements.iter().enumerate() {
            let mut inliner = Inliner { program, stored: &stored, extents: Vec::new() };
            let value = inliner.statement(position, Vec::new());
            (splitter.statement, splitter.extents) = (statement.name.clone(), inliner.extents);
            let axes = (0..statement.rank).collect_vec();
            let is_long = nodes(&value).count() > MOST_INLINED.0 || splitter.extents.len() > MOST_INLINED.1;
            let is_stored = is_long || splitter.is_compact(&axes);
            let mut pass = None;
            if is_stored || program.outputs.contains(&position) {
                let partial = splitter.lift(value)?;
                pass = Some(splitter.pass(&axes, partial)?);
            }
            stored.push(pass.filter(|_| is_stored));
            made.push(pass);
        }
        Ok((splitter.passes, program.outputs.iter().filter_map(|&output| made[output]).collect()))
    }

    fn is_compact(&self, indices: &[IndexId]) -> bool {
        indices.iter().map(|&index| self.extents[index] as f64).product::<f64>() <= self.compact
    }

    fn layout(&self, source: Source) -> &Layout {
        match source {
            Source::Input(input) => &self.layouts[input],
            Source::Statement(pass) => &self.layouts[self.inputs + pass],
        }
    }

    /// Each subscript of a tensor that lies in chunks, with its axis.
    fn subscripts<'e>(&'e self, expr: &'e Expr) -> impl Iterator<Item = (&'e Layout, usize, &'e Affine)> {
        let accesses = nodes(expr).filter_map(|node| match node {
            Expr::Access(source, subscripts) => Some((self.layout(*source), subscripts)),
            _ => None,
        });
        accesses.flat_map(|(layout, subscripts)| {
            (0..layout.bounds.len()).map(move |axis| (layout, axis, &subscripts[axis]))
        })
    }

    /// Where an index is cut, and whether for a sparse tensor. Those decide, since dense chunks can be joined.
    fn cuts(&self, index: IndexId, expr: &Expr) -> (BTreeSet<usize>, bool) {
        let mut found: [Option<BTreeSet<usize>>; 2] = [None, None];
        for (layout, axis, subscript) in self.subscripts(expr) {
            let longest = subscript.terms.iter().max_by_key(|term| self.extents[term.0]);
            let Some(&(_, step)) = longest.filter(|term| term.0 == index) else { continue };
            let first_across = |&bound: &usize| {
                let (distance, step) = (bound as i128 - i128::from(subscript.offset), i128::from(step));
                let before =
                    if step > 0 { (distance - 1).div_euclid(step) } else { (-distance).div_euclid(-step) };
                usize::try_from(before + 1).ok().filter(|cut| (1..self.extents[index]).contains(cut))
            };
            let cuts = layout.bounds[axis].iter().filter_map(first_across);
            found[usize::from(layout.is_sparse)].get_or_insert_default().extend(cuts);
        }
        let [dense, sparse] = found;
        let is_sparse = sparse.as_ref().is_some_and(|cuts| !cuts.is_empty());
        (sparse.or(dense).unwrap_or_default(), is_sparse)
    }

    fn is_cut(&self, index: IndexId, expr: &Expr) -> bool {
        !self.cuts(index, expr).0.is_empty()
    }

    /// Brings a cut reduction to the outside, and gives any others passes of their own.
    fn lift(&mut self, expr: Expr) -> Result<Partial> {
        match expr {
            Expr::Reduce(fold, mut over, body) => {
                let inner = self.lift(*body)?;
                let body = self.operand(inner, Some(fold), &mut over)?;
                let mut partial = Partial { fold, over, body };
                if fold == Reduction::Sum && !self.strict {
                    while self.sum_early(&mut partial)? {}
                }
                let is_cut = partial.over.iter().any(|&index| self.is_cut(index, &partial.body));
                Ok(if is_cut { partial } else { Partial::whole(partial.into_expr()) })
            }
            Expr::Apply(op, operands) => {
                let is_mask = op == Op::Where && matches!(operands[2], Expr::Const(value) if value.is_zero());
                let (mut over, mut lifted) = (Vec::new(), Vec::new());
                for (position, operand) in operands.into_iter().enumerate() {
                    let is_linear = op == Op::Mul || is_mask && position == 1;
                    let inner = self.lift(operand)?;
                    let passes = (is_linear && !self.strict).then_some(Reduction::Sum);
                    lifted.push(self.operand(inner, passes, &mut over)?);
                }
                Ok(Partial { fold: Reduction::Sum, over, body: Expr::Apply(op, lifted) })
            }
            leaf => Ok(Partial::whole(leaf)),
        }
    }

    /// What stands for `inner` in a place that lets one kind of reduction pass outwards, into `over`.
    fn operand(
        &mut self,
        inner: Partial,
        passes: Option<Reduction>,
        over: &mut Vec<IndexId>,
    ) -> Result<Expr> {
        if inner.over.is_empty() {
            return Ok(inner.body);
        } else if !self.is_compact(&inner.free_indices()) {
            if !inner.over.iter().any(|&index| self.cuts(index, &inner.body).1) {
                // Joining the chunks of dense operands costs less than storing this.
                return Ok(inner.into_expr());
            } else if passes == Some(inner.fold) {
                over.extend(inner.over);
                return Ok(inner.body);
            }
        }
        self.store(inner)
    }

    /// Sums some factors over a cut index in a pass of their own, if they would else be summed again for
    /// each chunk of another index. Tells whether it did.
    fn sum_early(&mut self, partial: &mut Partial) -> Result<bool> {
        let all = factors(partial.body.clone());
        for &index in partial.over.iter().filter(|&&index| self.is_cut(index, &partial.body)) {
            let (group, rest): (Vec<_>, Vec<_>) =
                all.iter().cloned().partition(|one| free_indices(one).contains(&index));
            let [inside, outside]: [BTreeSet<_>; 2] =
                [&group, &rest].map(|side| side.iter().flat_map(free_indices).collect());
            let (over, later) =
                partial.over.iter().partition(|own| inside.contains(own) && !outside.contains(own));
            let early = Partial { fold: Reduction::Sum, over, body: product(group) };
            if outside.difference(&inside).any(|&other| self.is_cut(other, &partial.body))
                && self.is_compact(&early.free_indices())
            {
                let body = product(rest.into_iter().chain([self.store(early)?]));
                *partial = Partial { fold: Reduction::Sum, over: later, body };
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn store(&mut self, partial: Partial) -> Result<Expr> {
        let axes = partial.free_indices();
        Ok(Expr::Access(Source::Statement(self.pass(&axes, partial)?), axes.into_iter().map(plain).collect()))
    }

    /// Adds the pass whose result has these indices along its axes, and gives its position.
    fn pass(&mut self, axes: &[IndexId], partial: Partial) -> Result<usize> {
        let statement = self.statement.clone();
        let straddles = |(layout, axis, subscript): &(&Layout, usize, &Affine)| {
            layout.is_sparse && layout.bounds[*axis].len() > 2 && subscript.terms.len() > 1
        };
        if let Some((layout, axis, _)) = self.subscripts(&partial.body).find(straddles) {
            return Err(SplitError::Straddles { statement, tensor: layout.name.clone(), axis }.into());
        }
        let bounds = |&index: &IndexId| {
            let cuts = self.cuts(index, &partial.body).0;
            (index, [0].into_iter().chain(cuts).chain([self.extents[index]]).collect_vec())
        };
        let grid = axes.iter().chain(&partial.over).map(bounds).collect_vec();
        if grid.iter().map(|(_, bounds)| (bounds.len() - 1) as f64).product::<f64>() > MOST_PIECES as f64 {
            return Err(SplitError::TooManyPieces(statement).into());
        }
        let dtype = partial.body.dtype(&|source| self.layout(source).dtype);
        self.layouts.push(Layout {
            name: statement.clone(),
            dtype,
            is_sparse: !self.is_compact(axes),
            bounds: grid[..axes.len()].iter().map(|(_, bounds)| bounds.clone()).collect(),
            squeezed: None,
        });
        let pass = Pass {
            dtype,
            rank: axes.len(),
            grid,
            extents: self.extents.clone(),
            squeezed: self.layouts[..self.inputs].iter().map(|layout| layout.squeezed).collect(),
            source_dtypes: nodes(&partial.body)
                .filter_map(|node| if let Expr::Access(source, _) = node { Some(*source) } else { None })
                .map(|source| (source, self.layout(source).dtype))
                .collect(),
            fold: partial.fold,
            value: partial.into_expr(),
        };
        let first = pass.pieces().next().expect("every index has a chunk");
        Program::parse(&first.program)
            .map_err(|cause| SplitError::TooLarge { statement, cause: Box::new(cause) })?;
        self.passes.push(pass);
        Ok(self.passes.len() - 1)
    }
}
