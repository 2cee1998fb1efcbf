//! Keeps long `f32` sums accurate: blocks of terms are added in registers, and the blocks in `f64`.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::vector::Vector;
use crate::element::MAX_NARROW_TERMS;

/// The element-wise sum of what `sum_block` returns for consecutive blocks of `range`.
///
/// `stride` is the distance in `range` between two terms of one accumulator. An empty range is one block, and
/// so is any range if the elements are `f64`.
///
/// # Safety
///
/// `Sums` must consist of `V`'s elements, with no padding.
#[inline(always)]
pub unsafe fn sum_in_blocks<V: Vector, Sums: Copy>(
    range: Range<usize>,
    stride: usize,
    mut sum_block: impl FnMut(Range<usize>) -> Sums,
) -> Sums {
    // Short ranges get their own copy of `sum_block`, whose registers the loop below would compete for.
    if const { size_of::<V::Element>() == size_of::<f64>() } || range.len() <= stride * MAX_NARROW_TERMS {
        return sum_block(range);
    }
    let (mut totals, mut start) = (MaybeUninit::<Totals<Sums>>::uninit(), range.start);
    loop {
        let end = range.end.min(start + stride * MAX_NARROW_TERMS);
        let mut rounded = sum_block(start..end);
        // SAFETY: `totals` has an `f64` for each `f32` of `Sums`, and the first block initializes them.
        unsafe {
            let (count, is_first) = (size_of::<Sums>() / size_of::<f32>(), start == range.start);
            add_block(totals.as_mut_ptr().cast(), (&raw mut rounded).cast(), count, is_first);
        }
        if end == range.end {
            return rounded;
        }
        start = end;
    }
}

/// Memory for one `f64` for each `f32` of `Sums`.
#[repr(C, align(8))]
struct Totals<Sums>([Sums; 2]);

/// Adds `count` sums to their totals, and overwrites each sum with its rounded total.
#[inline(never)]
unsafe fn add_block(totals: *mut f64, sums: *mut f32, count: usize, is_first: bool) {
    for index in 0..count {
        // SAFETY: both arrays have `count` elements, and `totals` is initialized unless `is_first`.
        unsafe {
            let total = f64::from(*sums.add(index)) + if is_first { 0.0 } else { *totals.add(index) };
            totals.add(index).write(total);
            sums.add(index).write(total as f32);
        }
    }
}
