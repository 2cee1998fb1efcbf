//! Products with a sliced ELL matrix.
//!
//! Arrays: starts, lengths, rows, slots, coordinates, values, the dense operand, the result.
//! Ranges cover whole windows, so a slice's rows all lie in the range or past the matrix's end.

use std::marker::PhantomData;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::operand::Call;
use super::spmm::Gathered;
use super::tile::{Tile, Tiled, cover, misalignment};
use super::vector::{Real, Vector, read_ahead};
use crate::tensor::{SLICE, Unsigned};

/// `y = A x` with a row in each lane. The coordinates have type `I`.
pub struct SlicedSpmv<I>(PhantomData<I>);

impl<I: Unsigned> Loops for SlicedSpmv<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    if call.problem.uniform {
                        by_slices::<V::Narrow, I, true>(call)
                    } else {
                        by_slices::<V::Narrow, I, false>(call)
                    }
                },
            )
        }
    }
}

#[inline(always)]
unsafe fn by_slices<V: Vector, I: Unsigned, const UNIFORM: bool>(call: &Call) {
    // SAFETY: a valid matrix has these slices, whose cells, padding included, pick elements of `x`.
    unsafe {
        let (starts, lengths, rows) = (call.indices(0), call.array::<u32>(1), call.array::<u16>(2));
        let (coordinates, values) = (call.array::<I>(4), call.array::<V::Element>(5));
        let (x, y) = (call.array::<V::Element>(6), call.array::<V::Element>(7));
        let window = call.problem.block[0];
        for first in call.rows.clone().step_by(window) {
            let (y, top) = (y.wrapping_add(first), call.rows.end.min(first + window));
            for slot in (first..top).step_by(SLICE) {
                let (first_stripe, end_stripe) = (starts.at(slot / SLICE), starts.at(slot / SLICE + 1));
                let results = sum_in_blocks::<V, _>(
                    first_stripe..end_stripe,
                    1,
                    #[inline(always)]
                    |stripes| {
                        let (mut cell, mut sums) = (stripes.start * SLICE, [V::zero(); SLICE]);
                        let (end, mut depth) = (stripes.end * SLICE, (stripes.start - first_stripe) as u32);
                        while cell < end {
                            for (part, sum) in sums.iter_mut().enumerate().take(SLICE / V::LANES) {
                                let lane = part * V::LANES;
                                let weights = weights::<V>(
                                    UNIFORM,
                                    values,
                                    cell + lane,
                                    lengths.add(slot + lane),
                                    depth,
                                );
                                *sum = V::gather(x, coordinates.add(cell + lane)).mul_add(weights, *sum);
                            }
                            if !UNIFORM {
                                read_ahead(values.add(cell));
                            }
                            (cell, depth) = (cell + SLICE, depth + 1);
                        }
                        let mut results = [V::Element::ZERO; SLICE];
                        for (part, sum) in sums.iter().enumerate().take(SLICE / V::LANES) {
                            sum.store(results.as_mut_ptr().add(part * V::LANES));
                        }
                        results
                    },
                );
                if slot + SLICE <= top {
                    for (lane, result) in results.into_iter().enumerate() {
                        *y.add((*rows.add(slot + lane)).get()) = result;
                    }
                } else {
                    for (slot, result) in (slot..top).zip(results) {
                        *y.add((*rows.add(slot)).get()) = result;
                    }
                }
            }
        }
    }
}

/// The values of a stripe from `cell` on, which is at `depth` in rows of these `lengths`.
#[inline(always)]
unsafe fn weights<V: Vector>(
    uniform: bool,
    values: *const V::Element,
    cell: usize,
    lengths: *const u32,
    depth: u32,
) -> V {
    // SAFETY: the caller's cell starts a vector's worth of a stripe, or the whole stripe.
    unsafe {
        if uniform {
            V::splat(*values).keep(V::longer(lengths, depth))
        } else if V::LANES > SLICE {
            V::load_first(values.add(cell), SLICE)
        } else {
            V::load(values.add(cell))
        }
    }
}

/// `Y = A X`, several rows of a slice at a time. It suits an `X` of a few vectors' width.
pub struct SlicedSpmm<I>(PhantomData<I>);

impl<I: Unsigned> Loops for SlicedSpmm<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            cover::<V, 3>(
                &Self(PhantomData),
                call,
                0..call.problem.width,
                misalignment::<V>(call.gathered(6)),
            )
        }
    }
}

impl<I: Unsigned> Tiled for SlicedSpmm<I> {
    fn is_interruptible(&self) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            if const { N == 1 && V::LANES >= 8 } {
                // A mask slows a load a little, and rows that are aligned whole vectors need none.
                let x = call.gathered::<V::Element>(6);
                if x.stride.is_multiple_of(V::LANES) && x.base.cast::<V>().is_aligned() {
                    bands::<V, I, N, 8>(call, tile.filled(), tile)
                } else {
                    bands::<V, I, N, 8>(call, tile, tile)
                }
            } else if const { V::LANES >= 4 } {
                bands::<V, I, N, 4>(call, tile, tile)
            } else {
                bands::<V, I, N, 2>(call, tile, tile)
            }
        }
    }
}

/// Takes `R` rows at a time.
#[inline(always)]
unsafe fn bands<V: Vector, I: Unsigned, const N: usize, const R: usize>(
    call: &Call,
    read: Tile<V, N>,
    written: Tile<V, N>,
) {
    // SAFETY: a valid matrix has these slices, whose cells, padding included, pick rows of `X`.
    unsafe {
        let (starts, lengths, rows) = (call.indices(0), call.array::<u32>(1), call.array::<u16>(2));
        let (values, y, window) = (call.array::<V::Element>(5), call.matrix(7), call.problem.block[0]);
        let x = Gathered::<_, I>::new(call, [4, 6], starts.at(call.problem.shape[0].div_ceil(SLICE)) * SLICE);
        for first in call.rows.clone().step_by(window) {
            let top = call.rows.end.min(first + window);
            for slot in (first..top).step_by(R) {
                let mut cell = starts.at(slot / SLICE) * SLICE + slot % SLICE;
                let end = starts.at(slot / SLICE + 1) * SLICE;
                if slot % SLICE == 0 && x.looks_ahead(end) {
                    (cell..end).for_each(|cell| _ = x.row(read, cell, true));
                    // The rows of a window are written in no order that the processor could foresee.
                    (slot..slot + SLICE).for_each(|row| written.prefetch(y.row(row + window)));
                }
                let lane = if R == V::LANES.min(SLICE) { 0 } else { slot % V::LANES.min(SLICE) };
                // The whole slice's depth, so that a row meets the same padding in a band of any height.
                let slice_depth = *lengths.add(slot - slot % SLICE) as usize;
                let sums = sum_in_blocks::<V, _>(
                    0..slice_depth,
                    1,
                    #[inline(always)]
                    |depths| {
                        let mut sums = [[V::zero(); N]; R];
                        for depth in depths.start as u32..depths.end as u32 {
                            let weights = weights::<V>(
                                call.problem.uniform,
                                values,
                                cell - lane,
                                lengths.add(slot - lane),
                                depth,
                            );
                            for (r, sums) in sums.iter_mut().enumerate() {
                                read.accumulate(sums, weights.spread(lane + r), x.row(read, cell + r, false));
                            }
                            read_ahead(values.wrapping_add(cell));
                            read_ahead(call.array::<I>(4).add(cell));
                            cell += SLICE;
                        }
                        sums
                    },
                );
                for (r, sums) in sums.iter().enumerate() {
                    if slot + r < top {
                        written.store(sums, y.row(first + (*rows.add(slot + r)).get()));
                    }
                }
            }
        }
    }
}
