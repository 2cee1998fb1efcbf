//! Between a compressed matrix's rows and its entries, with no branch on the length of a short row.
//!
//! Entry `n` of a row is folded in lane `n % LANES`, so a row's bits do not depend on its neighbours.
//! Arrays: positions, a value for each row, a value for each entry.

use std::marker::PhantomData;
use std::ops::Range;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::folding::Folding;
use super::operand::{Call, Indices};
use super::vector::{MAX_LANES, Vector, unrolled};

/// The rows whose positions are read at once: a multiple of any vector's lanes.
pub const GROUP: usize = 64;

/// Where each of a group's rows starts, and then where the last ends, as often as there is room.
pub type Bounds = [usize; GROUP + 1];

/// # Safety
///
/// The rows must be a matrix's, and at most a [`GROUP`].
#[inline(always)]
pub unsafe fn bounds(positions: Indices, rows: Range<usize>) -> Bounds {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(starts) = positions.as_usual().filter(|_| rows.len() == GROUP) {
            let starts = &*starts.add(rows.start).cast::<[u32; GROUP + 1]>();
            return std::array::from_fn(|row| starts[row] as usize);
        }
        any_bounds(positions, rows)
    }
}

/// Kept apart, or the compiler would merge its stores with the usual case's and vectorize neither.
#[inline(never)]
unsafe fn any_bounds(positions: Indices, rows: Range<usize>) -> Bounds {
    // SAFETY: as for `bounds`.
    std::array::from_fn(|row| unsafe { positions.at(rows.end.min(rows.start + row)) })
}

/// Folds the cells of each of a group's first `count` rows. A sum is never -0.
///
/// # Safety
///
/// The processor must have `V`'s instruction set, those cells must be written, and `to` must take `count`.
#[inline(always)]
pub unsafe fn fold_group<V: Vector, F: Folding>(
    cells: *const V::Element,
    bounds: &Bounds,
    count: usize,
    to: *mut V::Element,
) {
    // SAFETY: the caller's promise. Rows past `count` are empty.
    unsafe {
        let (identity, mut done) = (F::identity::<V>(), 0);
        while done < count {
            let (mut parts, bounds) = ([identity; MAX_LANES], bounds.as_ptr().add(done));
            unrolled!(r < V::LANES => parts[r] = fold_row::<V, F>(cells, *bounds.add(r), *bounds.add(r + 1)));
            F::combine(V::folds::<F>(parts.as_ptr()), identity).store_first(to.add(done), count - done);
            done += V::LANES;
        }
    }
}

/// Folds `cells[start..end]` lane by lane.
#[inline(always)]
unsafe fn fold_row<V: Vector, F: Folding>(cells: *const V::Element, start: usize, end: usize) -> V {
    // SAFETY: the caller promises that these cells were written.
    unsafe {
        if end - start <= V::LANES {
            return F::load::<V>(cells.wrapping_add(start), V::mask(0, end - start));
        }
        std::hint::cold_path();
        if F::IS_SUM {
            sum_in_blocks::<V, V>(
                start..end,
                V::LANES,
                #[inline(always)]
                |block| fold_range::<V, F>(cells, block),
            )
        } else {
            fold_range::<V, F>(cells, start..end)
        }
    }
}

/// Like [`fold_row`], with one accumulator for a range of any length.
#[inline(always)]
unsafe fn fold_range<V: Vector, F: Folding>(cells: *const V::Element, range: Range<usize>) -> V {
    // SAFETY: as for `fold_row`.
    unsafe {
        let (mut total, Range { mut start, end }) = (F::identity::<V>(), range);
        while start + V::LANES < end {
            total = F::combine(total, V::load(cells.wrapping_add(start)));
            start += V::LANES;
        }
        F::combine(total, F::load::<V>(cells.wrapping_add(start), V::mask(0, end - start)))
    }
}

/// Gives each row the fold of its entries.
pub struct FoldRows<F>(PhantomData<F>);

impl<F: Folding> Loops for FoldRows<F> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: a valid matrix has positions for these rows, and the arrays have their cells.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    let (positions, rows, entries) =
                        (call.indices(0), call.array::<V::Element>(1), call.array(2));
                    for first in call.rows.clone().step_by(GROUP) {
                        let group = first..call.rows.end.min(first + GROUP);
                        fold_group::<V, F>(
                            entries,
                            &bounds(positions, group.clone()),
                            group.len(),
                            rows.wrapping_add(first),
                        );
                    }
                },
            )
        }
    }
}

/// Gives each entry its row's value. It may write a whole vector past the last entry.
pub struct SpreadRows;

impl Loops for SpreadRows {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: a valid matrix has positions for these rows, and the arrays have their cells and that room.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    let (positions, rows) = (call.indices(0), call.array::<V::Element>(1));
                    let (entries, mut start) = (call.array::<V::Element>(2), positions.at(call.rows.start));
                    for row in call.rows.clone() {
                        let (value, end) = (V::splat(*rows.wrapping_add(row)), positions.at(row + 1));
                        // What reaches into later rows is overwritten in their turn.
                        loop {
                            value.store(entries.wrapping_add(start));
                            start += V::LANES;
                            if start >= end {
                                break;
                            }
                        }
                        start = end;
                    }
                },
            )
        }
    }
}
