//! Copies a matrix so that each row starts on a cache line.

use super::dispatch::Loops;
use super::operand::Call;
use super::vector::Vector;

/// Arrays: the matrix, and its copy, whose rows lie `pitch` apart and end in whole vectors.
pub struct Pack;

impl Loops for Pack {
    unsafe fn run<V: Vector>(call: &Call) {
        // SAFETY: both matrices have these rows, and the copy's are a whole number of aligned vectors.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    let (source, copy, width) =
                        (call.matrix::<V::Element>(0), call.gathered::<V::Element>(1), call.problem.width);
                    if let Some(column) = (0..width).step_by(V::LANES).next_back() {
                        let tail = V::mask(0, width - column);
                        for row in call.rows.clone() {
                            let (from, to) = (source.row(row), copy.row(row));
                            for at in (0..column).step_by(V::LANES) {
                                // Volatile, or the compiler calls `memcpy` for each short row.
                                to.add(at).cast::<V>().write_volatile(V::load(from.add(at)));
                            }
                            V::load_masked(from.add(column), tail).store(to.add(column));
                        }
                    }
                },
            )
        }
    }
}
