//! How conversions split their work over threads, and into stretches that can be interrupted.

use std::cmp::Ordering;
use std::ops::Range;

use rayon::prelude::*;

use crate::interrupt::{self, Interrupted};
use crate::pool;

/// Fewer items than this are not worth a thread. Tests lower it to reach the parallel paths.
const GRAIN: usize = if cfg!(test) { 8 } else { 1 << 15 };

/// A pass over this many cells takes a few milliseconds at most.
pub(crate) const STRETCH: usize = if cfg!(test) { 32 } else { 1 << 20 };

pub(crate) fn is_worth_splitting(items: usize) -> bool {
    items >= 2 * GRAIN
}

/// Runs work on this many items on this many threads, or on the calling thread if the items are few.
pub(crate) fn with_threads_for<T: Send>(items: usize, threads: usize, work: impl FnOnce() -> T + Send) -> T {
    if is_worth_splitting(items) { pool::with_threads(threads, work) } else { work() }
}

/// How many parts to split `items` into.
pub(crate) fn parts(items: usize) -> usize {
    if is_worth_splitting(items) { pool::current_threads().min(items / GRAIN) } else { 1 }
}

/// The length of each such part.
pub(crate) fn chunk(items: usize) -> usize {
    items.div_ceil(parts(items)).max(1)
}

/// Runs `work` on each job, and on this thread if there is only one.
pub(crate) fn map<J: Send, R: Send>(jobs: Vec<J>, work: impl Fn(J) -> R + Sync + Send) -> Vec<R> {
    if jobs.len() <= 1 {
        jobs.into_iter().map(work).collect()
    } else {
        pool::spread(|caller| jobs.into_par_iter().map(|job| caller.serve(|| work(job))).collect())
    }
}

/// Hands `write` stretches of whole `granule`s of the cells, each with the place of its first cell.
/// The work on all of them counts as this many items.
pub(crate) fn write_stretches<T: Send>(
    cells: &mut [T],
    items: usize,
    granule: usize,
    write: impl Fn(usize, &mut [T]) + Sync,
) -> Result<(), Interrupted> {
    let stretch = STRETCH.next_multiple_of(granule);
    let write_part = |(first, cells): (usize, &mut [T])| {
        (first..)
            .step_by(stretch)
            .zip(cells.chunks_mut(stretch))
            .try_for_each(|(first, cells)| interrupt::check().map(|()| write(first, cells)))
    };
    match parts(items) {
        1 => write_part((0, cells)),
        parts => {
            let step = cells.len().div_ceil(parts).next_multiple_of(granule);
            map((0..).step_by(step).zip(cells.chunks_mut(step)).collect(), write_part).into_iter().collect()
        }
    }
}

/// An unstable sort. Many items are first split at their median, which lets threads share them and stop.
pub(crate) fn sort_by<T: Send>(
    items: &mut [T],
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) -> Result<(), Interrupted> {
    fn sort<T: Send>(
        items: &mut [T],
        parts: usize,
        compare: &(impl Fn(&T, &T) -> Ordering + Sync),
    ) -> Result<(), Interrupted> {
        if parts == 1 && items.len() <= 4 * STRETCH {
            items.sort_unstable_by(compare);
        } else if !items.is_sorted_by(|a, b| compare(a, b).is_le()) {
            let (low, _, high) = items.select_nth_unstable_by(items.len() / 2, compare);
            let half = |half| interrupt::check().and_then(|()| sort(half, parts.div_ceil(2), compare));
            map(vec![low, high], half).into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }
    sort(items, parts(items.len()), compare)
}

/// Splits `0..groups` into at most `parts` ranges with similar numbers of items, where group `g` starts at
/// item `start(g)`.
pub(crate) fn balance(groups: usize, parts: usize, start: &dyn Fn(usize) -> usize) -> Vec<Range<usize>> {
    let share = start(groups).div_ceil(parts);
    let mut ranges = Vec::with_capacity(parts);
    let mut first = 0;
    for part in 1..parts {
        let low = first_reaching(first..groups, part * share, start);
        ranges.push(first..low);
        first = low;
    }
    ranges.push(first..groups);
    ranges
}

/// The first of `groups` that starts at `item` or later, or else their end.
pub(crate) fn first_reaching(groups: Range<usize>, item: usize, start: &dyn Fn(usize) -> usize) -> usize {
    let (mut low, mut high) = (groups.start, groups.end);
    while low < high {
        let middle = low.midpoint(high);
        if start(middle) < item { low = middle + 1 } else { high = middle }
    }
    low
}
