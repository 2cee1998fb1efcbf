//! Products with a matrix of dense blocks.
//!
//! Arrays: positions, coordinates, values, the dense operand, the result. Ranges start on a band,
//! which is a row of blocks. The last band and the last column of blocks may reach past the matrix.

use std::array;
use std::hint::black_box;
use std::marker::PhantomData;
use std::ops::Range;

use super::blocked_sum::sum_in_blocks;
use super::dispatch::Loops;
use super::operand::Call;
use super::tile::{Tile, Tiled, cover, misalignment};
use super::vector::{Real, Vector, unrolled};
use crate::tensor::Unsigned;

/// `y = A x` for row-major blocks of `SIDE` rows and columns.
pub struct BlockedSpmv<I, const SIDE: usize>(PhantomData<I>);

impl<I: Unsigned, const SIDE: usize> Loops for BlockedSpmv<I, SIDE> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            V::enter(
                #[inline(always)]
                || by_blocks::<V, I, SIDE>(call),
            )
        }
    }
}

/// A block is read as a run of cells, each of which has its own sum until the band ends.
#[inline(always)]
unsafe fn by_blocks<V: Vector, I: Unsigned, const SIDE: usize>(call: &Call) {
    let area = SIDE * SIDE;
    // SAFETY: a valid matrix has these bands. Only a band's last block can reach past `x`, and is clipped.
    unsafe {
        let (positions, coordinates, values) =
            (call.indices(0), call.array::<I>(1), call.array::<V::Element>(2));
        let (x, y, extent) =
            (call.array::<V::Element>(3), call.array::<V::Element>(4), call.problem.shape[1]);
        let column = |block: usize| (*coordinates.add(block)).get() * SIDE;
        for first in call.rows.clone().step_by(SIDE) {
            let blocks = positions.at(first / SIDE)..positions.at(first / SIDE + 1);
            let sums = sum_in_blocks::<V, _>(
                blocks,
                1,
                #[inline(always)]
                |Range { start, mut end }| {
                    let mut sums = [[V::Element::ZERO; SIDE]; SIDE];
                    let mut add = |block: usize, part: [V::Element; SIDE]| {
                        let cells = *values.add(block * area).cast::<[[V::Element; SIDE]; SIDE]>();
                        sums = array::from_fn(|r| array::from_fn(|c| sums[r][c] + cells[r][c] * part[c]));
                    };
                    if start < end && column(end - 1) + SIDE > extent {
                        end -= 1;
                        let at = column(end);
                        add(
                            end,
                            array::from_fn(|c| if at + c < extent { *x.add(at + c) } else { Real::ZERO }),
                        );
                    }
                    for block in start..end {
                        add(block, *x.add(column(block)).cast());
                    }
                    // Passing through memory makes the compiler lay larger blocks' sums out as their cells are.
                    if SIDE > 2 { black_box(sums) } else { sums }
                },
            );
            for (r, sums) in sums.into_iter().enumerate() {
                if first + r < call.rows.end {
                    *y.wrapping_add(first + r) =
                        sums.into_iter().fold(Real::ZERO, |all: V::Element, sum| all + sum);
                }
            }
        }
    }
}

/// `Y = A X` for blocks of any shape. A row of `X` is loaded once for several rows of a block.
pub struct BlockedSpmm<I>(PhantomData<I>);

impl<I: Unsigned> Loops for BlockedSpmm<I> {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            let (work, columns) = (Self(PhantomData), 0..call.problem.width);
            if const { V::ROOMY } {
                cover::<V, 5>(&work, call, columns, misalignment::<V>(call.gathered(3)))
            } else {
                cover::<V, 2>(&work, call, columns, 0)
            }
        }
    }
}

impl<I: Unsigned> Tiled for BlockedSpmm<I> {
    #[inline(always)]
    unsafe fn tile<V: Vector, const N: usize>(&self, call: &Call, tile: Tile<V, N>) {
        let height = call.problem.block[0];
        for (band, first) in (call.rows.start / height..).zip(call.rows.clone().step_by(height)) {
            let (mut done, count) = (0, height.min(call.rows.end - first));
            while done < count {
                // SAFETY: the rows taken are left in this band, and in the call.
                done += unsafe {
                    match count - done {
                        1 => rows::<V, I, N, 1>(call, tile, band, done),
                        2 => rows::<V, I, N, 2>(call, tile, band, done),
                        3 => rows::<V, I, N, 3>(call, tile, band, done),
                        _ => rows::<V, I, N, 4>(call, tile, band, done),
                    }
                };
            }
        }
    }
}

/// Computes `R` rows of a band from its row `within` on, and returns `R`.
#[inline(always)]
unsafe fn rows<V: Vector, I: Unsigned, const N: usize, const R: usize>(
    call: &Call,
    tile: Tile<V, N>,
    band: usize,
    within: usize,
) -> usize {
    // SAFETY: a valid matrix has this band, and columns past the matrix are left out.
    unsafe {
        let (positions, coordinates, values) =
            (call.indices(0), call.array::<I>(1), call.array::<V::Element>(2));
        let (x, y, problem) = (call.gathered(3), call.matrix(4), call.problem);
        let ([height, breadth], [down, across]) = (problem.block, problem.strides[0]);
        // The range counts columns, so that a sum is split after the same number of terms for any `breadth`.
        let columns = positions.at(band) * breadth..positions.at(band + 1) * breadth;
        let sums = sum_in_blocks::<V, _>(
            columns,
            1,
            #[inline(always)]
            |columns| {
                let mut sums = [[V::zero(); N]; R];
                let mut blocks = columns.start.div_ceil(breadth)..columns.end.div_ceil(breadth);
                // The usual case has its loops unrolled. Two rows alone would wait for their additions, so
                // each column has sums of its own; that changes the bits, and so holds for any `N`.
                if const { R == 2 || (R > 2 && N <= 3) } && (problem.block, across, within) == ([R, R], 1, 0)
                {
                    let mut second = [[V::zero(); N]; R];
                    while !blocks.is_empty()
                        && ((*coordinates.add(blocks.start)).get() + 1) * R <= problem.shape[1]
                    {
                        let (first, cells) =
                            ((*coordinates.add(blocks.start)).get() * R, values.add(blocks.start * R * R));
                        unrolled!(c < R => {
                            let sums = if R == 2 && c == 1 { &mut second } else { &mut sums };
                            tile.accumulate_each(sums, cells.add(c), R, x.row(first + c))
                        });
                        blocks.start += 1;
                    }
                    if R == 2 {
                        for (sum, second) in sums.as_flattened_mut().iter_mut().zip(second.as_flattened()) {
                            *sum = sum.add(*second);
                        }
                    }
                }
                for block in blocks {
                    let first = (*coordinates.add(block)).get() * breadth;
                    let mut cells = values.add(block * height * breadth + within * down);
                    for j in first..problem.shape[1].min(first + breadth) {
                        tile.accumulate_each(&mut sums, cells, down, x.row(j));
                        cells = cells.wrapping_add(across);
                    }
                }
                sums
            },
        );
        for (r, sums) in sums.iter().enumerate() {
            tile.store(sums, y.row(band * height + within + r));
        }
        R
    }
}
