//! Register tiles: runs of a dense row's columns, held in a few vectors.
//!
//! ```text
//! cache lines   |................|................|................|
//! a row of 32        [===========|================|====]
//! the tile      [    first       |                | last           ]
//! ```
//!
//! A tile may begin before the row does, so that no load straddles two cache lines. Each column
//! meets the same operations wherever its lane is, so results do not depend on alignment.

use std::ops::Range;

use super::operand::{Call, Matrix};
use super::vector::{Vector, prefetch};
use crate::interrupt;

pub const CACHE_LINE: usize = 64;

/// `N` vectors of columns, of which the first and the last may be partly used.
#[derive(Clone, Copy)]
pub struct Tile<V: Vector, const N: usize> {
    /// The column in the first lane.
    offset: isize,
    first: V::Mask,
    last: V::Mask,
    /// The lane after the last column's.
    end: usize,
}

/// Every method needs `V`'s instruction set, and rows that have the tile's columns.
impl<V: Vector, const N: usize> Tile<V, N> {
    /// The tile whose lane `skip` holds the first of `columns`, which reach into its last vector.
    #[inline(always)]
    unsafe fn new(columns: Range<usize>, skip: usize) -> Self {
        let end = skip + columns.len() - (N - 1) * V::LANES;
        // SAFETY: both masks lie within a vector, as the columns end in the last one.
        let (first, last) = unsafe { (V::mask(skip, V::LANES), V::mask(if N == 1 { skip } else { 0 }, end)) };
        Tile { offset: columns.start as isize - skip as isize, first, last, end }
    }

    /// The same vectors with all their lanes, for rows that are padded to them.
    #[inline(always)]
    pub unsafe fn filled(self) -> Self {
        // SAFETY: the caller promises the instruction set.
        let all = unsafe { V::mask(0, V::LANES) };
        Tile { first: all, last: all, end: V::LANES, ..self }
    }

    /// How far ahead to request the rows of a matrix that is gone through in order.
    #[inline(always)]
    pub fn rows_ahead(self) -> usize {
        const { (2048 / (N * size_of::<V>())).next_power_of_two() }
    }

    /// Whether this tile begins the row.
    #[inline(always)]
    pub fn is_first(self) -> bool {
        self.offset <= 0
    }

    #[inline(always)]
    pub unsafe fn load_vector(self, row: *const V::Element, n: usize) -> V {
        let from = row.wrapping_offset(self.offset).wrapping_add(n * V::LANES);
        // SAFETY: the masks leave only columns of the tile.
        unsafe {
            if n == N - 1 {
                V::load_masked(from, self.last)
            } else if V::ROOMY && n == 0 {
                V::load_masked(from, self.first)
            } else {
                V::load(from)
            }
        }
    }

    #[inline(always)]
    pub unsafe fn load(self, row: *const V::Element) -> [V; N] {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let mut vectors = [V::zero(); N];
            for (n, vector) in vectors.iter_mut().enumerate() {
                *vector = self.load_vector(row, n);
            }
            vectors
        }
    }

    #[inline(always)]
    pub unsafe fn store(self, vectors: &[V; N], row: *mut V::Element) {
        for (n, vector) in vectors.iter().enumerate() {
            let to = row.wrapping_offset(self.offset).wrapping_add(n * V::LANES);
            // SAFETY: the masks leave only columns of the tile. Only roomy vectors skip lanes.
            unsafe {
                if n == N - 1 && !V::ROOMY {
                    vector.store_first(to, self.end)
                } else if n == N - 1 {
                    vector.store_masked(to, self.last)
                } else if V::ROOMY && n == 0 {
                    vector.store_masked(to, self.first)
                } else {
                    vector.store(to)
                }
            }
        }
    }

    /// `sums += weight * row`: the primitive of every product with a dense matrix.
    #[inline(always)]
    pub unsafe fn accumulate(self, sums: &mut [V; N], weight: V, row: *const V::Element) {
        for (n, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the caller's promise, passed on.
            *sum = unsafe { weight.mul_add(self.load_vector(row, n), *sum) };
        }
    }

    /// The same for `R` sums at once, whose weights lie `stride` apart.
    #[inline(always)]
    pub unsafe fn accumulate_each<const R: usize>(
        self,
        sums: &mut [[V; N]; R],
        weights: *const V::Element,
        stride: usize,
        row: *const V::Element,
    ) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let row = self.load(row);
            for (r, sums) in sums.iter_mut().enumerate() {
                add_product(sums, &[V::splat(*weights.add(r * stride)); N], &row);
            }
        }
    }

    /// Adds the lanewise products of `vectors` and `row` to `sum`, in column order.
    #[inline(always)]
    pub unsafe fn dot(self, vectors: &[V; N], row: *const V::Element, mut sum: V) -> V {
        for (n, vector) in vectors.iter().enumerate() {
            // SAFETY: the caller's promise, passed on.
            sum = unsafe { vector.mul_add(self.load_vector(row, n), sum) };
        }
        sum
    }

    #[inline(always)]
    pub fn prefetch(self, row: *const V::Element) {
        let start = row.wrapping_offset(self.offset).cast::<u8>();
        for line in 0..(N * size_of::<V>()).div_ceil(CACHE_LINE) {
            prefetch(start.wrapping_add(line * CACHE_LINE));
        }
    }
}

/// `sums += left * right`.
///
/// # Safety
///
/// The processor must have `V`'s instruction set.
#[inline(always)]
pub unsafe fn add_product<V: Vector, const N: usize>(sums: &mut [V; N], left: &[V; N], right: &[V; N]) {
    for n in 0..N {
        // SAFETY: the caller promises `V`'s instruction set.
        sums[n] = unsafe { left[n].mul_add(right[n], sums[n]) };
    }
}

/// Work that is done tile by tile.
pub trait Tiled {
    /// Whether [`cover`] returns between tiles on an interruption. It is for kernels whose smallest range
    /// can take far longer than one pass over the operands.
    fn is_interruptible(&self) -> bool {
        false
    }

    /// # Safety
    ///
    /// The processor must have `V`'s instruction set, and the call must be valid for this kernel.
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>);
}

/// How many lanes to skip so that tiles of this matrix's rows start on cache lines.
#[inline(always)]
pub fn misalignment<V: Vector>(matrix: Matrix<V::Element>) -> usize {
    let alike = V::ROOMY && matrix.stride.is_multiple_of(V::LANES);
    if alike { matrix.base.addr() % size_of::<V>() / size_of::<V::Element>() } else { 0 }
}

/// Covers `columns` with tiles of at most `MOST` vectors, the first of which skips `skip` lanes.
///
/// # Safety
///
/// As for [`Tiled::tile`]. `skip` must come from [`misalignment`], or be zero.
#[inline(always)]
pub unsafe fn cover<V: Vector, const MOST: usize>(
    work: &impl Tiled,
    call: &Call,
    mut columns: Range<usize>,
    mut skip: usize,
) {
    while !columns.is_empty() {
        let left = (skip + columns.len()).div_ceil(V::LANES);
        // Powers of two, and one more for a row that is off its cache lines.
        macro_rules! largest_of {
            ($($n:literal)*) => {$(
                if const { $n <= MOST && (V::ROOMY || $n < 5 || $n == 8) } && left >= $n {
                    let end = columns.end.min(columns.start + $n * V::LANES - skip);
                    // SAFETY: the columns reach the last vector, and the rest is the caller's promise.
                    unsafe {
                        V::enter(
                            #[inline(always)]
                            || work.tile(call, Tile::<V, $n>::new(columns.start..end, skip)),
                        );
                    }
                    (columns.start, skip) = (end, 0);
                    if !columns.is_empty() && work.is_interruptible() && interrupt::check().is_err() {
                        return;
                    }
                    continue;
                }
            )*};
        }
        largest_of!(9 8 5 4 3 2 1);
    }
}
