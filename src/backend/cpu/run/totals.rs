//! Double-precision totals for a single-precision result that a step adds many terms to.

use std::ops::Range;

use pulp::Arch;

use crate::Result;
use crate::tensor::memory::Block;

/// What one worker has flushed from its copy of a result.
#[derive(Default)]
pub struct Totals {
    /// Allocated by the first flush, and all zero between parts.
    values: Option<Block<f64>>,
    is_in_use: bool,
    /// The iterations run since the last flush.
    pending: usize,
}

impl Totals {
    /// Calls `run` on consecutive parts of `rows`, and flushes `sums` whenever it holds `interval` iterations.
    ///
    /// # Safety
    /// `sums` must be initialized, and nothing but `run` may access it meanwhile.
    pub unsafe fn run_in_blocks(
        &mut self,
        sums: *mut [f32],
        mut rows: Range<usize>,
        interval: usize,
        mut run: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        while !rows.is_empty() {
            if self.pending >= interval {
                // SAFETY: the caller's promise.
                self.flush(unsafe { &mut *sums })?;
            }
            let end = rows.end.min(rows.start.saturating_add(interval - self.pending));
            run(rows.start..end)?;
            // A step that needs no splitting adds one term to each sum per call.
            self.pending = if interval == usize::MAX { interval } else { self.pending + end - rows.start };
            rows.start = end;
        }
        Ok(())
    }

    fn flush(&mut self, sums: &mut [f32]) -> Result<()> {
        let totals = match &mut self.values {
            Some(totals) => totals,
            unallocated => unallocated.insert(Block::zeroed(sums.len())?),
        };
        Arch::new().dispatch(|| {
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(std::mem::take(sum)));
        });
        (self.is_in_use, self.pending) = (true, 0);
        Ok(())
    }

    /// Adds everything that was flushed back to `sums`, and resets the totals for the next part.
    #[inline(never)]
    pub fn finish(&mut self, sums: &mut [f32]) {
        if let Some(totals) = self.values.as_mut().filter(|_| self.is_in_use) {
            for (total, sum) in totals.iter_mut().zip(sums) {
                *sum = (std::mem::take(total) + f64::from(*sum)) as f32;
            }
        }
        (self.is_in_use, self.pending) = (false, 0);
    }
}
