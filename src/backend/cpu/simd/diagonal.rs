//! A matrix of diagonals times a vector.

use std::marker::PhantomData;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::operand::Call;
use super::vector::Vector;
use crate::tensor::{SLICE, Unsigned};

/// `y = A x`, reading `x` in runs. Arrays: starts, columns of type `I`, skips, values, `x`, `y`.
pub struct DiagonalSpmv<I>(PhantomData<I>);

impl<I: Unsigned> Loops for DiagonalSpmv<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            V::enter(
                #[inline(always)]
                || by_stripes::<V::Narrow, I>(call),
            )
        }
    }
}

#[inline(always)]
unsafe fn by_stripes<V: Vector, I: Unsigned>(call: &Call) {
    // SAFETY: a valid matrix has these slices, whose columns ascend. Lanes outside `x` are masked off.
    unsafe {
        let (starts, columns, values) = (call.indices(0), call.array::<I>(1), call.array::<V::Element>(3));
        let (x, y, extent) =
            (call.array::<V::Element>(4), call.array::<V::Element>(5), call.problem.shape[1]);
        for row in call.rows.clone().step_by(V::LANES) {
            let (stripes, lane) = (starts.at(row / SLICE)..starts.at(row / SLICE + 1), row % SLICE);
            // How far the first lane lies to the left of a stripe's column.
            let lag = SLICE - 1 - lane;
            let column = |stripe: usize| (*columns.add(stripe)).get();
            let (x, values) = (x.wrapping_sub(lag), values.wrapping_add(lane));
            let sum = sum_in_blocks::<V, V>(
                stripes,
                1,
                #[inline(always)]
                |stripes| {
                    let mut sum = V::zero();
                    if stripes.is_empty()
                        || (column(stripes.start) >= SLICE - 1 && column(stripes.end - 1) < extent)
                    {
                        for stripe in stripes {
                            sum = V::load(values.add(stripe * SLICE))
                                .mul_add(V::load(x.wrapping_add(column(stripe))), sum);
                        }
                    } else {
                        for stripe in stripes {
                            let [from, to] = [lag, lag + extent]
                                .map(|edge| edge.saturating_sub(column(stripe)).min(V::LANES));
                            let run = V::load_masked(x.wrapping_add(column(stripe)), V::mask(from, to));
                            sum = V::load(values.add(stripe * SLICE)).mul_add(run, sum);
                        }
                    }
                    sum
                },
            );
            sum.store_first(y.wrapping_add(row), call.rows.end - row);
        }
    }
}
