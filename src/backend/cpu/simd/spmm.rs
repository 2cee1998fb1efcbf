//! A compressed matrix times a dense one.

use std::marker::PhantomData;
use std::ops::Range;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::operand::{Call, Matrix};
use super::tile::{Tile, Tiled, add_product, cover, misalignment};
use super::vector::{Real, Vector, read_ahead};
use crate::tensor::Unsigned;

/// The dense rows that a level's coordinates pick.
#[derive(Clone, Copy)]
pub struct Gathered<T, I> {
    coordinates: *const I,
    rows: Matrix<T>,
    /// How many entries ahead a row is requested.
    lookahead: usize,
    /// Entries below this one have such a later entry.
    horizon: usize,
}

impl<T: Copy, I: Unsigned> Gathered<T, I> {
    /// The slots are the coordinates' and the matrix's. `end` is the level's number of entries.
    ///
    /// # Safety
    ///
    /// The table must have both slots.
    #[inline(always)]
    pub unsafe fn new(call: &Call, slots: [usize; 2], end: usize) -> Self {
        let lookahead = call.problem.lookahead;
        let horizon = if lookahead > 0 { end.saturating_sub(lookahead) } else { 0 };
        // SAFETY: the caller's promise.
        unsafe {
            Gathered { coordinates: call.array(slots[0]), rows: call.gathered(slots[1]), lookahead, horizon }
        }
    }

    /// Whether the entries before `end` should look ahead.
    #[inline(always)]
    pub fn looks_ahead(self, end: usize) -> bool {
        end < self.horizon
    }

    /// # Safety
    ///
    /// `position` must be an entry, and `ahead` must come from [`Self::looks_ahead`].
    #[inline(always)]
    pub unsafe fn row<V: Vector<Element = T>, const N: usize>(
        self,
        tile: Tile<V, N>,
        position: usize,
        ahead: bool,
    ) -> *mut T {
        // SAFETY: both positions are entries.
        unsafe {
            if ahead {
                tile.prefetch(self.rows.row((*self.coordinates.add(position + self.lookahead)).get()));
            }
            self.rows.row((*self.coordinates.add(position)).get())
        }
    }

    /// The sum of the rows at `entries`, each times its weight.
    ///
    /// # Safety
    ///
    /// As for [`Tile`]'s methods and [`Self::row`].
    #[inline(always)]
    pub unsafe fn combine<V: Vector<Element = T>, const N: usize>(
        self,
        tile: Tile<V, N>,
        weight: impl Fn(usize) -> *const T,
        entries: Range<usize>,
        ahead: bool,
    ) -> [V; N] {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            sum_in_blocks::<V, _>(
                entries,
                1,
                #[inline(always)]
                |entries| {
                    let (mut even, mut odd) = ([V::zero(); N], [V::zero(); N]);
                    // Two sums hide the latency of an addition. With roomy vectors `N` depends on
                    // alignment, which must not change the order of additions.
                    let paired = V::ROOMY || N <= 4;
                    let mut p = entries.start;
                    if paired {
                        while p + 1 < entries.end {
                            tile.accumulate(&mut even, V::splat(*weight(p)), self.row(tile, p, ahead));
                            tile.accumulate(&mut odd, V::splat(*weight(p + 1)), self.row(tile, p + 1, ahead));
                            p += 2;
                        }
                    }
                    while p < entries.end {
                        tile.accumulate(&mut even, V::splat(*weight(p)), self.row(tile, p, ahead));
                        p += 1;
                        if paired {
                            break;
                        }
                    }
                    if paired {
                        for (even, odd) in even.iter_mut().zip(&odd) {
                            *even = even.add(*odd);
                        }
                    }
                    even
                },
            )
        }
    }
}

/// Rows that need several tiles get them this many at a time, so that memory is gone through once.
const BAND: usize = 2;

/// `Y = A X` by rows. Arrays: positions, coordinates, values, `X`, `Y`.
///
/// If `COMPLEX`, each number is two elements, and the width counts both.
pub struct CsrSpmm<I, const COMPLEX: bool>(PhantomData<I>);

impl<I: Unsigned, const COMPLEX: bool> Loops for CsrSpmm<I, COMPLEX> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let (work, width, skip) =
                (Self(PhantomData), call.problem.width, misalignment::<V>(call.gathered(3)));
            let band = if width > 8 * V::LANES { BAND } else { usize::MAX };
            for first in call.rows.clone().step_by(band) {
                let call = &Call { rows: first..call.rows.end.min(first.saturating_add(band)), ..*call };
                if COMPLEX {
                    cover::<V, 4>(&work, call, 0..width, skip & !1)
                } else {
                    cover::<V, 9>(&work, call, 0..width, skip)
                }
            }
        }
    }
}

impl<I: Unsigned, const COMPLEX: bool> Tiled for CsrSpmm<I, COMPLEX> {
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: a valid matrix has positions for these rows, and coordinates that are rows of `X`.
        unsafe {
            let (positions, weights, y) = (call.indices(0), call.weights(2), call.matrix(4));
            let x = Gathered::<_, I>::new(call, [1, 3], positions.at(call.problem.shape[0]));
            let mut start = positions.at(call.rows.start);
            for i in call.rows.clone() {
                let end = positions.at(i + 1);
                let real = |p| if COMPLEX { weights.part(p, 0) } else { weights.at(p) };
                let mut sums = if x.looks_ahead(end) {
                    x.combine(tile, real, start..end, true)
                } else {
                    x.combine(tile, real, start..end, false)
                };
                if COMPLEX {
                    // Times `i`, the parts of each number change places, and the new real part changes sign.
                    let signs =
                        V::assemble(|lane| if lane % 2 == 0 { -V::Element::ONE } else { V::Element::ONE });
                    for (sum, imaginary) in
                        sums.iter_mut().zip(x.combine(tile, |p| weights.part(p, 1), start..end, false))
                    {
                        *sum = imaginary.pair::<1>(imaginary)[1].mul_add(signs, *sum);
                    }
                }
                tile.store(&sums, y.row(i));
                tile.prefetch(y.row(i + tile.rows_ahead()));
                read_ahead(real(end));
                read_ahead(x.coordinates.wrapping_add(end));
                start = end;
            }
        }
    }
}

/// `Y += A X` by columns of `A`. Arrays as for [`CsrSpmm`].
pub struct CscSpmm<I>(PhantomData<I>);

impl<I: Unsigned> Loops for CscSpmm<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            cover::<V, 4>(&Self(PhantomData), call, 0..call.problem.width, misalignment::<V>(call.matrix(4)))
        }
    }
}

impl<I: Unsigned> Tiled for CscSpmm<I> {
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: a valid matrix has positions for these columns, and coordinates that are rows of `Y`.
        unsafe {
            let (positions, weights, x) = (call.indices(0), call.weights(2), call.matrix(3));
            let y = Gathered::<_, I>::new(call, [1, 4], positions.at(call.problem.shape[1]));
            for j in call.rows.clone() {
                let source = tile.load(x.row(j));
                for p in positions.at(j)..positions.at(j + 1) {
                    let (weight, target) = (V::splat(*weights.at(p)), y.row(tile, p, y.looks_ahead(p)));
                    let mut sums = tile.load(target);
                    add_product(&mut sums, &[weight; N], &source);
                    tile.store(&sums, target);
                }
            }
        }
    }
}
