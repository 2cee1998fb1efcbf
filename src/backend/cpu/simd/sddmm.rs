//! Dot products of dense rows, sampled at a compressed matrix's entries.
//!
//! Each entry leaves a vector of partial sums in a small buffer. A batch of entries, from however
//! many rows, is then reduced together, which costs a few instructions an entry.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::dispatch::Loops;
use super::folding::Sum;
use super::operand::Call;
use super::spmm::Gathered;
use super::tile::{Tile, Tiled, cover, misalignment};
use super::vector::{Vector, read_ahead};
use crate::tensor::Unsigned;

/// Entries in a batch: a multiple of any vector's lanes.
const BATCH: usize = 128;

/// `S = A ∘ (U Vᵀ)`, or with `MASK`, `(A != 0) ∘ (U Vᵀ)`. Arrays: positions, coordinates, values, `U`, `V`, `S`.
pub struct Sddmm<I, const MASK: bool>(PhantomData<I>);

impl<I: Unsigned, const MASK: bool> Loops for Sddmm<I, MASK> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            V::enter(
                #[inline(always)]
                || sample::<V, I>(call, MASK),
            )
        }
    }
}

#[inline(always)]
unsafe fn sample<V: Vector, I: Unsigned>(call: &Call, mask: bool) {
    // SAFETY: a valid matrix has positions for these rows, and `S` has a cell for each entry. The
    // buffer is written for a batch's entries, rounded up to whole vectors, before it is read.
    unsafe {
        let (positions, weights, result) = (call.indices(0), call.weights(2), call.array::<V::Element>(5));
        let (width, skip) = (call.problem.width, misalignment::<V>(call.gathered(4)));
        let mut buffer = MaybeUninit::<[V; BATCH]>::uninit();
        let partial = buffer.as_mut_ptr().cast::<V>();
        let (mut row, end) = (call.rows.start, positions.at(call.rows.end));
        for start in (positions.at(row)..end).step_by(BATCH) {
            let count = BATCH.min(end - start);
            for unused in if width == 0 { 0 } else { count }..count.next_multiple_of(V::LANES) {
                partial.add(unused).write(V::zero());
            }
            let entries = start..start + count;
            let batch = Batch::<I> {
                row,
                entries,
                partial: partial.cast(),
                reached: Cell::new(row),
                index: PhantomData,
            };
            cover::<V, 9>(&batch, call, 0..width, skip);
            row = batch.reached.get();
            for done in (0..count).step_by(V::LANES) {
                // Skipped lanes turn a sum of -0 into 0. Adding 0 does so at every alignment.
                let dots = V::folds::<Sum>(partial.add(done)).add(V::zero());
                let (at, left) = (weights.at(start + done), count - done);
                read_ahead(at);
                read_ahead(call.array::<I>(1).wrapping_add(start + done));
                let weight = if call.problem.uniform { V::splat(*at) } else { V::load_first(at, left) };
                let sampled = if mask { dots.unless_zero(weight) } else { dots.mul(weight) };
                sampled.store_first(result.wrapping_add(start + done), left);
            }
        }
    }
}

struct Batch<I> {
    /// The first entry's row, or an earlier one.
    row: usize,
    entries: Range<usize>,
    /// A vector for each entry.
    partial: *mut u8,
    /// Receives the last entry's row.
    reached: Cell<usize>,
    index: PhantomData<I>,
}

impl<I: Unsigned> Batch<I> {
    #[inline(always)]
    unsafe fn dots<V: Vector, const N: usize>(
        &self,
        call: &Call,
        tile: Tile<V, N>,
        v: Gathered<V::Element, I>,
        ahead: bool,
    ) {
        // SAFETY: the entries belong to rows of the call, so `row` stays within those.
        unsafe {
            let (positions, u) = (call.indices(0), call.matrix(3));
            let (mut row, mut p, last) = (self.row, self.entries.start, self.entries.end);
            let mut partial = self.partial.cast::<V>();
            loop {
                tile.prefetch(u.row(row + tile.rows_ahead()));
                let (left, end) = (tile.load(u.row(row)), positions.at(row + 1).min(last));
                while p < end {
                    let earlier = if tile.is_first() { V::zero() } else { *partial };
                    partial.write(tile.dot(&left, v.row(tile, p, ahead), earlier));
                    (p, partial) = (p + 1, partial.add(1));
                }
                if p == last {
                    return self.reached.set(row);
                }
                row += 1;
            }
        }
    }
}

impl<I: Unsigned> Tiled for Batch<I> {
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let v = Gathered::new(call, [1, 4], call.indices(0).at(call.problem.shape[0]));
            if v.looks_ahead(self.entries.end) {
                self.dots(call, tile, v, true)
            } else {
                self.dots(call, tile, v, false)
            }
        }
    }
}
