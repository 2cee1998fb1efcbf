//! Dense products.

use std::mem::MaybeUninit;
use std::ops::Range;

use itertools::Itertools;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::operand::{Call, Matrix};
use super::spmv::store_sums;
use super::tile::{Tile, Tiled, cover, misalignment};
use super::vector::{MAX_LANES, Real, Vector, prefetch};
use crate::interrupt;

/// How much of a long contracted axis is taken at a time, so that both operands' parts stay cached.
const PANEL: usize = 128;

/// Rows of `C = A B`, for a row-major `B` that is small enough to need no packing. Arrays: `A`, `B`, `C`.
pub struct SkinnyGemm;

impl Loops for SkinnyGemm {
    unsafe fn run<V: Vector>(call: &Call) {
        for first in call.rows.clone().step_by(PANEL) {
            let rows = first..call.rows.end.min(first + PANEL);
            // SAFETY: the caller's promise, passed on.
            unsafe { Product { rows, inner: 0..call.problem.shape[1], adds: false }.run::<V>(call) }
        }
    }
}

/// `C += A B` over a range of the contracted axis, for a row-major `B`. Arrays: `A`, `B`, `C`.
pub struct GramGemm;

impl Loops for GramGemm {
    unsafe fn run<V: Vector>(call: &Call) {
        for first in call.rows.clone().step_by(PANEL) {
            let inner = first..call.rows.end.min(first + PANEL);
            // SAFETY: the caller's promise, passed on.
            unsafe { Product { rows: 0..call.problem.shape[0], inner, adds: true }.run::<V>(call) }
        }
    }
}

struct Product {
    rows: Range<usize>,
    inner: Range<usize>,
    adds: bool,
}

impl Product {
    unsafe fn run<V: Vector>(&self, call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe { cover::<V, 2>(self, call, 0..call.problem.width, 0) }
    }

    /// Computes `R` rows at a time from `first` on, and returns the first that is left.
    #[inline(always)]
    unsafe fn bands<V: Vector, const N: usize, const R: usize>(
        &self,
        call: &Call,
        tile: Tile<V, N>,
        mut first: usize,
    ) -> usize {
        // SAFETY: only `self.rows` and `self.inner` are touched, which the call covers.
        unsafe {
            let (a, b, c) = (call.array::<V::Element>(0), call.matrix(1), call.matrix(2));
            let [down, across] = call.problem.strides[0];
            while first + R <= self.rows.end {
                let mut sums = [[V::zero(); N]; R];
                if self.adds {
                    for (r, sums) in sums.iter_mut().enumerate() {
                        *sums = tile.load(c.row(first + r));
                    }
                }
                for j in self.inner.clone() {
                    // If `A` is row-major, this runs through a later band.
                    prefetch(a.wrapping_add((first + 2 * R) * down + j * R));
                    tile.accumulate_each(
                        &mut sums,
                        a.wrapping_add(first * down + j * across),
                        down,
                        b.row(j),
                    );
                }
                for (r, sums) in sums.iter().enumerate() {
                    tile.store(sums, c.row(first + r));
                }
                first += R;
            }
            first
        }
    }
}

impl Tiled for Product {
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            // The first band takes as many rows as the registers hold, or as keep both multipliers busy.
            let mut row = self.rows.start;
            if const { V::ROOMY } {
                row = self.bands::<V, N, 8>(call, tile, row);
                row = self.bands::<V, N, 4>(call, tile, row);
            } else {
                row = self.bands::<V, N, 6>(call, tile, row);
                row = self.bands::<V, N, 2>(call, tile, row);
            }
            self.bands::<V, N, 1>(call, tile, row);
        }
    }
}

/// The side of the blocks of `B` between which [`PackedGemm`] checks for an interruption. It is a multiple of
/// `matrixmultiply`'s own block sizes, so the split adds no work.
const POLLED_BLOCK: usize = 2048;

/// Rows of `C = A B` in any layout, by the `matrixmultiply` crate, which packs both into a buffer of its own.
pub struct PackedGemm;

impl Loops for PackedGemm {
    unsafe fn run<V: Vector>(call: &Call) {
        let (problem, first) = (call.problem, call.rows.start);
        let [[a_down, a_across], [b_down, b_across]] =
            problem.strides.map(|pair| pair.map(|stride| stride as isize));
        let (m, k, n) = (call.rows.len(), problem.shape[1], problem.width);
        // One block even if `k` is zero, to write zeros.
        let blocks = (0..n).step_by(POLLED_BLOCK).cartesian_product((0..k.max(1)).step_by(POLLED_BLOCK));
        for (column, inner) in blocks {
            if (column, inner) != (0, 0) && interrupt::check().is_err() {
                return;
            }
            let [a_strides, b_strides] = problem.strides;
            // SAFETY: the strides are the operands' own, and with a factor of zero `C` is not read.
            unsafe {
                V::Element::GEMM(
                    m,
                    POLLED_BLOCK.min(k - inner),
                    POLLED_BLOCK.min(n - column),
                    Real::ONE,
                    call.array::<V::Element>(0).wrapping_add(first * a_strides[0] + inner * a_strides[1]),
                    a_down,
                    a_across,
                    call.array::<V::Element>(1).wrapping_add(inner * b_strides[0] + column * b_strides[1]),
                    b_down,
                    b_across,
                    if inner == 0 { Real::ZERO } else { Real::ONE },
                    call.matrix::<V::Element>(2).row(first).wrapping_add(column),
                    n as isize,
                    1,
                )
            }
        }
    }
}

/// Rows of `y = A x` for a row-major `A`. Arrays: `A`, `x`, `y`.
pub struct RowGemv;

impl Loops for RowGemv {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            V::enter(
                #[inline(always)]
                || dots::<V>(call),
            )
        }
    }
}

#[inline(always)]
unsafe fn dots<V: Vector>(call: &Call) {
    const ROWS: usize = 4;
    // SAFETY: only rows of the call are read, the last repeatedly, and only their columns.
    unsafe {
        let length = call.problem.shape[1];
        let a = Matrix { base: call.array::<V::Element>(0), stride: length };
        let (x, y) = (call.array::<V::Element>(1), call.array::<V::Element>(2));
        // The same columns of a later band, a page or more away.
        let ahead = (1024 / length.max(1)).max(1).next_multiple_of(ROWS) * length;
        let mut partial = MaybeUninit::<[V; MAX_LANES]>::uninit();
        let partial = partial.as_mut_ptr().cast::<V>();
        for first in call.rows.clone().step_by(MAX_LANES) {
            let count = MAX_LANES.min(call.rows.end - first);
            for band in (0..count).step_by(ROWS) {
                let rows: [_; ROWS] = std::array::from_fn(|r| a.row(first + (band + r).min(count - 1)));
                let sums = sum_in_blocks::<V, _>(
                    0..length,
                    V::LANES,
                    #[inline(always)]
                    |Range { start: mut j, end }| {
                        let mut sums = [V::zero(); ROWS];
                        while j + V::LANES <= end {
                            for (sum, row) in sums.iter_mut().zip(rows) {
                                prefetch(row.wrapping_add(ahead + j));
                                *sum = V::load(row.add(j)).mul_add(V::load(x.add(j)), *sum);
                            }
                            j += V::LANES;
                        }
                        if j < end {
                            for (sum, row) in sums.iter_mut().zip(rows) {
                                let tail = V::load_first(x.add(j), end - j);
                                *sum = V::load_first(row.add(j), end - j).mul_add(tail, *sum);
                            }
                        }
                        sums
                    },
                );
                partial.add(band).cast::<[V; ROWS]>().write(sums);
            }
            store_sums(partial, count, y.wrapping_add(first));
        }
    }
}

/// `y = A x` for a column-major `A`: a range of rows, or with `ADDS`, `y +=` a range of columns.
/// Arrays: `A`, `x`, `y`.
pub struct ColumnGemv<const ADDS: bool>;

impl<const ADDS: bool> Loops for ColumnGemv<ADDS> {
    unsafe fn run<V: Vector>(call: &Call) {
        /// Few enough columns for the processor to prefetch each as a stream.
        const STREAMS: usize = 16;
        let [height, length] = call.problem.shape;
        let (rows, columns) =
            if ADDS { (0..height, call.rows.clone()) } else { (call.rows.clone(), 0..length) };
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let skip =
                if ADDS { misalignment::<V>(Matrix { base: call.array(0), stride: height }) } else { 0 };
            // One pass even over no columns, to write zeros.
            for first in (columns.start..columns.end.max(usize::from(!ADDS))).step_by(STREAMS) {
                let part =
                    Columns { columns: first..columns.end.min(first + STREAMS), adds: ADDS || first > 0 };
                cover::<V, 4>(&part, call, rows.clone(), skip);
            }
        }
    }
}

struct Columns {
    columns: Range<usize>,
    adds: bool,
}

impl Tiled for Columns {
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: the tile's rows and these columns are the call's.
        unsafe {
            let a = Matrix { base: call.array::<V::Element>(0), stride: call.problem.shape[0] };
            let (x, y) = (call.array::<V::Element>(1), call.array(2));
            let mut sums = if self.adds { tile.load(y) } else { [V::zero(); N] };
            for j in self.columns.clone() {
                tile.accumulate(&mut sums, V::splat(*x.wrapping_add(j)), a.row(j));
            }
            tile.store(&sums, y);
        }
    }
}
