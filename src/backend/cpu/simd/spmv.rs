//! A compressed matrix times a vector.
//!
//! A loop over one short row mispredicts its end. So the products of many rows are taken in one
//! flat loop, and each row then picks its own out of a buffer by a mask. Long rows skip the buffer.
//! Either way, entry `n` of a row is added to lane `n % LANES`, so a row's bits are the same.

use std::hint::cold_path;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::folding::Sum;
use super::operand::{Call, Indices};
use super::segments::{GROUP, bounds, fold_group};
use super::vector::{MAX_LANES, Real, Vector, read_ahead};
use crate::tensor::Unsigned;

/// The mean length up to which a group's rows count as short.
const SHORT: usize = 20;

/// `y = A x` by rows. Arrays: positions, coordinates of type `I`, values, `x`, `y`.
pub struct CsrSpmv<I>(PhantomData<I>);

impl<I: Unsigned> Loops for CsrSpmv<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            if call.problem.uniform { by_groups::<V, I, true>(call) } else { by_groups::<V, I, false>(call) }
        }
    }
}

unsafe fn by_groups<V: Vector, I: Unsigned, const UNIFORM: bool>(call: &Call) {
    // SAFETY: a valid matrix has positions for these rows, and `y` an element for each.
    unsafe {
        let (positions, y) = (call.indices(0), call.array::<V::Element>(4));
        let (coordinates, values, x) = (call.array(1), call.array(2), call.array(3));
        let products = Products::<V, I, UNIFORM> { coordinates, values, x, end: positions.at(call.rows.end) };
        for first in call.rows.clone().step_by(GROUP) {
            let (rows, y) = (first..call.rows.end.min(first + GROUP), y.wrapping_add(first));
            if positions.at(rows.end) - positions.at(first) <= GROUP * SHORT {
                V::enter(
                    #[inline(always)]
                    || products.short_rows(positions, rows, y),
                );
            } else {
                V::enter(
                    #[inline(always)]
                    || products.long_rows(positions, rows, y),
                );
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Products<V: Vector, I, const UNIFORM: bool> {
    coordinates: *const I,
    values: *const V::Element,
    x: *const V::Element,
    /// One past the call's last entry.
    end: usize,
}

impl<V: Vector, I: Unsigned, const UNIFORM: bool> Products<V, I, UNIFORM> {
    /// The products of `LANES` entries from `p` on, which must not pass the end.
    #[inline(always)]
    unsafe fn whole(self, p: usize) -> V {
        // SAFETY: the entries exist, and a valid matrix's coordinates lie within `x`.
        unsafe {
            let weights = if UNIFORM { V::splat(*self.values) } else { V::load(self.values.wrapping_add(p)) };
            if !UNIFORM {
                read_ahead(self.values.wrapping_add(p));
            }
            V::gather(self.x, self.coordinates.add(p)).mul(weights)
        }
    }

    /// The same from any position up to the end of a call that has entries. Lanes past the end hold anything.
    #[inline(always)]
    unsafe fn clipped(self, p: usize) -> V {
        // SAFETY: only entries before the end are read.
        unsafe {
            if p + V::LANES <= self.end {
                return self.whole(p);
            }
            cold_path();
            let weights = if UNIFORM {
                V::splat(*self.values)
            } else {
                V::load_first(self.values.wrapping_add(p), self.end - p)
            };
            let mut coordinates = [I::new(0); MAX_LANES];
            for (lane, coordinate) in coordinates.iter_mut().enumerate().take(V::LANES) {
                *coordinate = *self.coordinates.add((p + lane).min(self.end - 1));
            }
            V::gather(self.x, coordinates.as_ptr()).mul(weights)
        }
    }

    #[inline(always)]
    unsafe fn long_rows(self, positions: Indices, rows: Range<usize>, y: *mut V::Element) {
        let mut partial = MaybeUninit::<[V; GROUP]>::uninit();
        let partial = partial.as_mut_ptr().cast::<V>();
        // SAFETY: the rows are a group of the call's, and have entries.
        unsafe {
            let mut p = positions.at(rows.start);
            for r in 0..rows.len() {
                let end = positions.at(rows.start + r + 1);
                partial.add(r).write(sum_in_blocks::<V, V>(
                    p..end,
                    V::LANES,
                    #[inline(always)]
                    |Range { start: mut p, end }| {
                        let mut sum = V::zero();
                        while p + V::LANES < end {
                            sum = sum.add(self.whole(p));
                            p += V::LANES;
                        }
                        sum.add(self.clipped(p).keep(V::mask(0, end - p)))
                    },
                ));
                p = end;
            }
            store_sums(partial, rows.len(), y);
        }
    }

    #[inline(always)]
    unsafe fn short_rows(self, positions: Indices, rows: Range<usize>, y: *mut V::Element) {
        let mut buffer = MaybeUninit::<Aligned<[V::Element; GROUP * SHORT]>>::uninit();
        let buffer = buffer.as_mut_ptr().cast::<V::Element>();
        // SAFETY: the buffer holds the group's entries in whole vectors, and is written before it is read.
        unsafe {
            let bounds = bounds(positions, rows.clone());
            let (buffer, mut p) = (buffer.wrapping_sub(bounds[0]), bounds[0]);
            while p + V::LANES <= bounds[GROUP] {
                self.whole(p).store(buffer.wrapping_add(p));
                p += V::LANES;
            }
            if p < bounds[GROUP] {
                self.clipped(p).store(buffer.wrapping_add(p));
            }
            fold_group::<V, Sum>(buffer, &bounds, rows.len(), y);
        }
    }
}

#[repr(align(64))]
struct Aligned<T>(T);

/// Stores the sum of each of `count` vectors, never as -0.
///
/// # Safety
///
/// `partial` must have room for `count` rounded up to a multiple of the lanes, and `to` for `count`.
#[inline(always)]
pub unsafe fn store_sums<V: Vector>(partial: *mut V, count: usize, to: *mut V::Element) {
    // SAFETY: the caller's promise.
    unsafe {
        for unused in count..count.next_multiple_of(V::LANES) {
            partial.add(unused).write(V::zero());
        }
        for done in (0..count).step_by(V::LANES) {
            V::folds::<Sum>(partial.add(done)).add(V::zero()).store_first(to.add(done), count - done);
        }
    }
}

/// `y += A x` by columns of `A`. Arrays as for [`CsrSpmv`].
pub struct CscSpmv<I>(PhantomData<I>);

impl<I: Unsigned> Loops for CscSpmv<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: a valid matrix has positions for these columns, and coordinates within `y`.
        unsafe {
            let (positions, coordinates, weights) = (call.indices(0), call.array::<I>(1), call.weights(2));
            let (x, y) = (call.array::<V::Element>(3), call.array::<V::Element>(4));
            for j in call.rows.clone() {
                let factor = *x.wrapping_add(j);
                for p in positions.at(j)..positions.at(j + 1) {
                    let target = y.add((*coordinates.add(p)).get());
                    *target = factor.multiply_add(*weights.at(p), *target);
                }
            }
        }
    }
}
