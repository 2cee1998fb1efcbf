//! Bounds on the values that a tensor holds, and on those that an operation can make of them.
//!
//! Each operation is monotonic between the bounds, zero and one, so trying those finds its extremes.

use itertools::iproduct;
use pulp::{Arch, Simd, WithSimd};
use smallvec::SmallVec;

use crate::element::{DType, Op, Reduction, Scalar};
use crate::tensor::Tensor;

/// The least positive number.
const TINY: f64 = f64::from_bits(1);

/// A set of real numbers. Pairs are for the negative side and the positive.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub nan: bool,
    pub infinities: [bool; 2],
    zero: bool,
    /// The greatest finite magnitude on each side, or 0 if there is none; and the least on either.
    greatest: [f64; 2],
    least: f64,
}

impl std::ops::BitOr for Range {
    type Output = Range;
    fn bitor(self, other: Range) -> Range {
        Range {
            nan: self.nan | other.nan,
            infinities: [0, 1].map(|side| self.infinities[side] | other.infinities[side]),
            zero: self.zero | other.zero,
            greatest: [0, 1].map(|side| self.greatest[side].max(other.greatest[side])),
            least: self.least.min(other.least),
        }
    }
}

struct Scan<I>(I);

impl<I: Iterator<Item = f64>> WithSimd for Scan<I> {
    type Output = Range;

    /// Magnitudes order as their bits do, and integers vectorize where floats with NaN would not.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Range {
        let infinity = f64::INFINITY.to_bits();
        let (mut kinds, mut negative, mut positive, mut least) = (0u64, 0u64, 0u64, infinity - 1);
        for value in self.0 {
            let (sign, size) = (value.to_bits() >> 63, value.abs().to_bits());
            kinds |= u64::from(size == infinity) << (1 - sign)
                | u64::from(size > infinity) << 2
                | u64::from(size == 0) << 3;
            let finite = if size < infinity { size } else { 0 };
            negative = negative.max(finite & sign.wrapping_neg());
            positive = positive.max(finite & sign.wrapping_sub(1));
            least = least.min(size.wrapping_sub(1));
        }
        let [lowest, highest, nan, zero] = [0, 1, 2, 3].map(|bit| kinds >> bit & 1 == 1);
        Range {
            nan,
            infinities: [lowest, highest],
            zero,
            greatest: [negative, positive].map(f64::from_bits),
            least: f64::from_bits(least + 1),
        }
    }
}

impl Range {
    pub const EMPTY: Range =
        Range { nan: false, infinities: [false; 2], zero: false, greatest: [0.0; 2], least: f64::INFINITY };
    const ANYTHING: Range =
        Range { nan: true, infinities: [true; 2], zero: true, greatest: [f64::MAX; 2], least: TINY };

    fn among(values: impl IntoIterator<Item = f64>) -> Range {
        Arch::new().dispatch(Scan(values.into_iter()))
    }

    /// What any value of a type that is not a float may be.
    pub fn of_type(dtype: DType) -> Range {
        match dtype {
            DType::Bool => Range::among([0.0, 1.0]),
            _ if dtype.is_integer() => Range::among([i64::MIN as f64, 0.0, 1.0, i64::MAX as f64]),
            _ => Range::ANYTHING,
        }
    }

    /// A complex number counts as its two parts.
    pub fn of_scalar(value: Scalar) -> Range {
        Range::among(
            [value.to_f64(), value.to_complex().im]
                .into_iter()
                .take(1 + usize::from(value.dtype().is_complex())),
        )
    }

    pub fn of(tensor: &Tensor) -> Range {
        let values = tensor.values();
        let stored = match tensor.dtype().real() {
            DType::F32 => Range::among(values.cells::<f32>().iter().map(|&value| value.into())),
            DType::F64 => Range::among(values.cells::<f64>().iter().copied()),
            dtype if dtype.is_float() => Range::among((0..values.len()).map(|at| values.get(at).to_f64())),
            dtype => Range::of_type(dtype),
        };
        if tensor.format().is_dense() { stored } else { stored | Range::of_scalar(tensor.fill()) }
    }

    /// What to expect of a tensor whose values are not at hand.
    pub fn assumed(fill: Scalar) -> Range {
        Range::among([-10.0, 0.1, 10.0]) | Range::of_scalar(fill)
    }

    pub fn is_nonnegative(self) -> bool {
        !self.nan && !self.has_side(0)
    }

    fn has_side(self, side: usize) -> bool {
        self.infinities[side] || self.greatest[side] > 0.0
    }

    fn samples(self) -> SmallVec<f64, 16> {
        let mut samples = SmallVec::new();
        samples.extend(self.nan.then_some(f64::NAN));
        for (side, sign) in [-1.0, 1.0].into_iter().enumerate() {
            let (least, greatest) = (self.least, self.greatest[side]);
            // A half stands for the exponents that a negative number cannot be raised to.
            let within =
                [least, 0.5, 1.0, least + 0.5].into_iter().filter(|&size| least <= size && size < greatest);
            let ends = [(self.zero, 0.0), (greatest > 0.0, greatest), (self.infinities[side], f64::INFINITY)];
            samples.extend(
                within
                    .chain(ends.into_iter().filter_map(|(is_in, size)| is_in.then_some(size)))
                    .map(|size| sign * size),
            );
        }
        samples
    }

    /// With every value between its own and zero.
    fn reaching_zero(self) -> Range {
        Range { zero: true, least: TINY, ..self }
    }

    /// The range of an operation on operands of type `from`.
    pub fn through(op: Op, from: DType, operands: &[Range]) -> Range {
        let dtype = op.result_type(from);
        match op {
            Op::Where => return operands[1] | operands[2],
            _ if !dtype.is_float() => return Range::of_type(dtype),
            _ if from.is_complex() => return Range::ANYTHING,
            _ => {}
        }
        let second = operands.get(1).map_or([1.0].into(), |second| second.samples());
        let (mut vanishes, mut overflows) = (false, [false; 2]);
        let results = iproduct!(operands[0].samples(), second).map(|(a, b)| {
            let result =
                Scalar::float(dtype, if let Op::Cast(_) = op { a } else { op.on_floats(a, b) }).to_f64();
            if [a, b].iter().all(|operand| operand.is_finite() && *operand != 0.0) {
                vanishes |= result == 0.0;
                overflows[usize::from(result > 0.0)] |= result.is_infinite();
            }
            result
        });
        let mut results: SmallVec<f64, 64> = results.collect();
        // On the way to an overflow, a result may be of any size.
        results.extend(
            [-f64::MAX, f64::MAX]
                .into_iter()
                .zip(overflows)
                .filter_map(|(largest, overflows)| overflows.then_some(largest)),
        );
        let range = Range::among(results);
        match op {
            Op::Sin | Op::Cos => (range | Range::among([-1.0, 1.0])).reaching_zero(),
            Op::Add | Op::Sub | Op::Log if range.greatest.iter().all(|&size| size > 0.0) => {
                range.reaching_zero()
            }
            // A negative base has a power of either sign, or none, as the exponent varies.
            Op::Pow if operands[0].has_side(0) && operands[1].samples().len() > 1 => Range::ANYTHING,
            _ if vanishes => range.reaching_zero(),
            _ => range,
        }
    }

    /// The range of a reduction over so many values.
    pub fn folded(self, reduction: Reduction, dtype: DType, count: f64) -> Range {
        match reduction {
            _ if count == 0.0 => Range::of_scalar(reduction.identity(dtype)),
            _ if !dtype.is_float() => Range::of_type(dtype),
            Reduction::Sum => {
                let scaled = Range::through(Op::Mul, dtype, &[self, Range::among([1.0, count])]);
                Range::through(Op::Add, dtype, &[scaled, scaled]) | self
            }
            Reduction::Prod => Range::ANYTHING,
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    fn holds(range: Range, value: f64) -> bool {
        // Mathematical functions may be an ulp off monotonic.
        let (side, size) = (usize::from(value > 0.0), value.abs());
        match value.classify() {
            std::num::FpCategory::Nan => range.nan,
            std::num::FpCategory::Infinite => range.infinities[side],
            std::num::FpCategory::Zero => range.zero,
            _ => range.least * (1.0 - 1e-6) <= size && size <= range.greatest[side] * (1.0 + 1e-6),
        }
    }

    #[test]
    fn a_range_holds_whatever_an_operation_makes_of_its_operands() {
        let rng = &mut TestRng::deterministic_rng(RngAlgorithm::XorShift);
        let sizes = [0.0, 1e-30, 0.3, 0.7, 1.0, 1.5, 2.0, 3.0, 40.0, 1e3, 1e30, f64::INFINITY];
        let takes = |op: &Op| {
            op.takes(&[DType::F64; 2][..op.arity().min(2)]) && op.result_type(DType::F64) == DType::F64
        };
        for (op, dtype, _) in iproduct!(
            Op::all().filter(takes).filter(|op| !matches!(op, Op::Cast(_))),
            [DType::F32, DType::F64],
            0..150
        ) {
            let mut draw = |signs: &[f64]| {
                Scalar::float(
                    dtype,
                    sizes[rng.random_range(0..sizes.len())] * signs[rng.random_range(0..signs.len())],
                )
            };
            let sets = [&[1.0, 1.0, -1.0][..], &[1.0]].map(|signs| [(); 3].map(|()| draw(signs)));
            for sets in [[sets[0], sets[1]], [sets[1], sets[0]]] {
                let ranges = sets.map(|set| Range::among(set.map(Scalar::to_f64)));
                let range = Range::through(op, dtype, &ranges[..op.arity()]);
                for (a, b) in iproduct!(sets[0], sets[1]) {
                    let value = op.apply(&[a, b][..op.arity()]).to_f64();
                    assert!(
                        holds(range, value),
                        "{op:?} of {a:?} and {b:?} is {value}, outside {range:?} of {sets:?}"
                    );
                }
            }
        }
    }
}
