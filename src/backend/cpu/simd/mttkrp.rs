//! `M[i,r] = T[i,j,k] * B[j,r] * C[k,r]`.

use std::marker::PhantomData;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::operand::{Call, Indices};
use super::spmm::Gathered;
use super::tile::{Tile, Tiled, add_product, cover, misalignment};
use super::vector::Vector;
use crate::tensor::Unsigned;

/// For `[dense, compressed non-unique, singleton]`. Arrays: positions, `j`, `k`, values, `B`, `C`, `M`.
pub struct ListMttkrp<I>(PhantomData<I>);

impl<I: Unsigned> Loops for ListMttkrp<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            cover::<V, 5>(
                &Self(PhantomData),
                call,
                0..call.problem.width,
                misalignment::<V>(call.gathered(5)),
            )
        }
    }
}

impl<I: Unsigned> Tiled for ListMttkrp<I> {
    fn is_interruptible(&self) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: a valid tensor has positions for these rows, and coordinates that are rows of `B` and `C`.
        unsafe {
            let (positions, middle, weights) = (call.indices(0), call.array::<I>(1), call.weights(3));
            let (b, m) = (call.matrix(4), call.matrix(6));
            let c = Gathered::<_, I>::new(call, [2, 5], positions.at(call.problem.shape[0]));
            for i in call.rows.clone() {
                let sums = sum_in_blocks::<V, _>(
                    positions.at(i)..positions.at(i + 1),
                    1,
                    #[inline(always)]
                    |entries| {
                        let mut sums = [V::zero(); N];
                        for p in entries {
                            let (weight, mut scaled) =
                                (V::splat(*weights.at(p)), tile.load(c.row(tile, p, c.looks_ahead(p))));
                            for vector in &mut scaled {
                                *vector = vector.mul(weight);
                            }
                            add_product(&mut sums, &scaled, &tile.load(b.row((*middle.add(p)).get())));
                        }
                        sums
                    },
                );
                tile.store(&sums, m.row(i));
            }
        }
    }
}

/// For `[dense, compressed, compressed]` or three compressed levels.
/// Arrays: each compressed level's positions and coordinates, values, `B`, `C`, `M`.
pub struct TreeMttkrp<I>(PhantomData<I>);

impl<I: Unsigned> Loops for TreeMttkrp<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let skip = misalignment::<V>(call.gathered(call.problem.values + 2));
            cover::<V, 4>(&Self(PhantomData), call, 0..call.problem.width, skip)
        }
    }
}

impl<I: Unsigned> Tiled for TreeMttkrp<I> {
    fn is_interruptible(&self) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        // SAFETY: in a valid tensor each level's positions index the next, and coordinates are rows of `B` and `C`.
        unsafe {
            // The second level's arrays follow the first's, if it has any.
            let (slot, rows) = (call.problem.values - 4, call.rows.clone());
            let (fibres, middle, entries) =
                (call.indices(slot), call.indices(slot + 1), call.indices(slot + 2));
            let (weights, b, m) = (call.weights(slot + 4), call.matrix(slot + 5), call.matrix(slot + 7));
            let (root, mut slices) = (call.indices(1), rows.clone());
            if slot > 0 {
                let count = call.indices(0).at(1);
                slices = first_from(root, count, rows.start)..first_from(root, count, rows.end);
            }
            let end = entries.at(fibres.at(slices.end));
            let c = Gathered::<_, I>::new(call, [slot + 3, slot + 6], end);
            for i in rows {
                let mut slice_fibres = 0..0;
                if slot == 0 || (!slices.is_empty() && root.at(slices.start) == i) {
                    slice_fibres = fibres.at(slices.start)..fibres.at(slices.start + 1);
                    slices.start += 1;
                }
                let sums = sum_in_blocks::<V, _>(
                    slice_fibres,
                    1,
                    #[inline(always)]
                    |block| {
                        let mut sums = [V::zero(); N];
                        for fibre in block {
                            let (start, end) = (entries.at(fibre), entries.at(fibre + 1));
                            let inner = c.combine(tile, |p| weights.at(p), start..end, c.looks_ahead(end));
                            add_product(&mut sums, &inner, &tile.load(b.row(middle.at(fibre))));
                        }
                        sums
                    },
                );
                tile.store(&sums, m.row(i));
            }
        }
    }
}

/// The first of `count` ascending coordinates that is at least `bound`.
unsafe fn first_from(coordinates: Indices, count: usize, bound: usize) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        // SAFETY: `middle` is below `count`, which the caller promises to be in bounds.
        if unsafe { coordinates.at(middle) } < bound { low = middle + 1 } else { high = middle }
    }
    low
}
