//! IEEE 754 binary128 arithmetic in software, rounded to nearest even. Subnormal results become zero.
//!
//! Fallback plans compute in it. Its significand has more than twice the bits of an `f64`, and its exponent
//! 16 times the range. Rust's `f128` is not stable yet.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

const FRACTION_BITS: u32 = 112;
const BIAS: i32 = 16383;
/// The biased exponent of infinities and NaN.
const MAX_EXPONENT: i32 = 0x7fff;
const SIGN: u128 = 1 << 127;
const INFINITY: u128 = (MAX_EXPONENT as u128) << FRACTION_BITS;
const NAN: u128 = INFINITY | 1 << (FRACTION_BITS - 1);
/// How far significands are shifted left during an operation. That puts their leading bit at bit 126.
const GUARD_BITS: u32 = 14;

/// A binary128 number, as its low and high 64 bits. `==` compares the bits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct Quad(pub [u64; 2]);

// SAFETY: it is a transparent wrapper of integers, so it has no uninitialized bytes.
unsafe impl bytemuck::NoUninit for Quad {}

impl Quad {
    fn from_bits(bits: u128) -> Quad {
        Quad([bits as u64, (bits >> 64) as u64])
    }

    fn to_bits(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    fn sign(self) -> u128 {
        self.to_bits() & SIGN
    }

    fn magnitude(self) -> u128 {
        self.to_bits() & !SIGN
    }

    fn exponent(self) -> i32 {
        (self.magnitude() >> FRACTION_BITS) as i32
    }

    /// The significand of a normal number, with its leading bit at bit 126.
    fn significand(self) -> u128 {
        (self.to_bits() & ((1 << FRACTION_BITS) - 1) | 1 << FRACTION_BITS) << GUARD_BITS
    }

    fn is_normal(self) -> bool {
        (1..MAX_EXPONENT).contains(&self.exponent())
    }

    pub fn is_zero(self) -> bool {
        self.magnitude() == 0
    }

    pub fn is_nan(self) -> bool {
        self.magnitude() > INFINITY
    }

    pub fn abs(self) -> Quad {
        Quad::from_bits(self.magnitude())
    }

    /// Rounds `significand * 2^(exponent - BIAS - 126)`. The lowest bit of `significand` must be set if it is inexact.
    #[inline]
    fn round(sign: u128, exponent: i32, significand: u128) -> Quad {
        if significand == 0 {
            return Quad::from_bits(0);
        }
        let shift = significand.leading_zeros();
        let (normalized, exponent) = (significand << shift, exponent + 1 - shift as i32);
        let (kept, dropped) = (normalized >> (GUARD_BITS + 1), normalized & ((2 << GUARD_BITS) - 1));
        let rounded = kept + u128::from(dropped + (kept & 1) > 1 << GUARD_BITS);
        Quad::from_bits(
            sign | match exponent {
                ..=0 => 0,
                MAX_EXPONENT.. => INFINITY,
                // The leading bit, and any carry out of the fraction, add to the exponent field.
                _ => (((exponent - 1) as u128) << FRACTION_BITS) + rounded,
            },
        )
    }

    /// An `f64` with the same sign and class. It decides any operation with a zero, an infinity or NaN.
    fn representative(self) -> f64 {
        let magnitude = match self.magnitude() {
            0 => 0.0,
            1..INFINITY => 1.0,
            INFINITY => f64::INFINITY,
            _ => f64::NAN,
        };
        if self.sign() == 0 { magnitude } else { -magnitude }
    }

    pub fn to_f64(self) -> f64 {
        if !self.is_normal() {
            return self.representative();
        }
        let significand = self.significand();
        let leading = (significand >> 64) as u64 | u64::from(significand as u64 != 0);
        // Two factors reach both the subnormal numbers and infinity.
        let exponent = (self.exponent() - BIAS).clamp(-1100, 1100) - 62;
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        self.representative() * leading as f64 * power(exponent / 2) * power(exponent - exponent / 2)
    }

    /// The numerical order, in which the two zeros are equal and NaN is unordered.
    pub fn compare(self, other: Quad) -> Option<Ordering> {
        let signed = |value: Quad| value.magnitude() as i128 * if value.sign() == 0 { 1 } else { -1 };
        (!self.is_nan() && !other.is_nan()).then(|| signed(self).cmp(&signed(other)))
    }
}

impl From<f64> for Quad {
    #[inline]
    fn from(value: f64) -> Quad {
        let bits = value.to_bits();
        let (sign, fraction) = (u128::from(bits >> 63) << 127, u128::from(bits & ((1 << 52) - 1)));
        match (bits >> 52 & 0x7ff) as i32 {
            0 if fraction == 0 => Quad::from_bits(sign),
            0 => Quad::round(sign, BIAS + 126 - 1074, fraction),
            0x7ff => Quad::from_bits(if fraction == 0 { sign | INFINITY } else { NAN }),
            exponent => {
                Quad::from_bits(sign | ((exponent - 1023 + BIAS) as u128) << FRACTION_BITS | fraction << 60)
            }
        }
    }
}

impl Neg for Quad {
    type Output = Quad;

    fn neg(self) -> Quad {
        if self.is_nan() { self } else { Quad::from_bits(self.to_bits() ^ SIGN) }
    }
}

impl Add for Quad {
    type Output = Quad;

    #[inline]
    fn add(self, other: Quad) -> Quad {
        let (larger, smaller) =
            if self.magnitude() >= other.magnitude() { (self, other) } else { (other, self) };
        if !larger.is_normal() {
            return (self.representative() + other.representative()).into();
        } else if smaller.is_zero() {
            return larger;
        }
        let shift = (larger.exponent() - smaller.exponent()).min(127) as u32;
        let aligned =
            smaller.significand() >> shift | u128::from(smaller.significand().trailing_zeros() < shift);
        let sum = if self.sign() == other.sign() {
            larger.significand() + aligned
        } else {
            larger.significand() - aligned
        };
        Quad::round(larger.sign(), larger.exponent(), sum)
    }
}

impl Sub for Quad {
    type Output = Quad;

    #[inline]
    fn sub(self, other: Quad) -> Quad {
        self.add(-other)
    }
}

impl Mul for Quad {
    type Output = Quad;

    #[inline]
    fn mul(self, other: Quad) -> Quad {
        if !(self.is_normal() && other.is_normal()) {
            return (self.representative() * other.representative()).into();
        }
        let (low, high) = (self.significand() << 1).carrying_mul(other.significand(), 0);
        Quad::round(
            self.sign() ^ other.sign(),
            self.exponent() + other.exponent() - BIAS + 1,
            high | u128::from(low != 0),
        )
    }
}

impl Div for Quad {
    type Output = Quad;

    fn div(self, other: Quad) -> Quad {
        if !(self.is_normal() && other.is_normal()) {
            return (self.representative() / other.representative()).into();
        }
        // Long division, which yields `GUARD_BITS` of the 126 fractional bits in each step.
        let divisor = other.significand() >> GUARD_BITS;
        let (mut quotient, mut remainder) = (0, self.significand() >> GUARD_BITS);
        for _ in 0..126 / GUARD_BITS {
            remainder <<= GUARD_BITS;
            (quotient, remainder) = ((quotient << GUARD_BITS) + remainder / divisor, remainder % divisor);
        }
        Quad::round(
            self.sign() ^ other.sign(),
            self.exponent() - other.exponent() + BIAS,
            quotient | u128::from(remainder != 0),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng};
    use rustc_apfloat::{Float, FloatConvert, ieee};

    use super::*;

    /// Numbers of similar and of distant exponents, with long runs of equal bits, and the special values.
    fn draw_quad(rng: &mut TestRng) -> Quad {
        if rng.random_ratio(1, 10) {
            let special = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 5e-324, 3e-310, f64::MAX];
            return special[rng.random_range(0..special.len())].into();
        }
        let spread = [0, 2, 130, 1100, 16000][rng.random_range(0..5)];
        let exponent = (BIAS + rng.random_range(-spread..=spread)) as u128;
        let fraction = [rng.random(), 0, u128::MAX][rng.random_range(0..3)] ^ 1 << rng.random_range(0..128);
        Quad::from_bits(fraction & (SIGN | ((1 << FRACTION_BITS) - 1)) | exponent << FRACTION_BITS)
    }

    #[test]
    fn operations_match_an_independent_implementation() {
        let rng = &mut TestRng::deterministic_rng(RngAlgorithm::XorShift);
        for _ in 0..20_000 {
            let (a, b) = (draw_quad(rng), draw_quad(rng));
            let [x, y] = [a, b].map(|value| ieee::Quad::from_bits(value.to_bits()));
            for (actual, expected) in [(a + b, x + y), (a - b, x - y), (a * b, x * y), (a / b, x / y)] {
                match expected.value {
                    expected if expected.is_nan() => assert!(actual.is_nan(), "{a:x?} {b:x?}"),
                    expected if expected.is_denormal() => assert!(actual.is_zero(), "{a:x?} {b:x?}"),
                    expected => assert_eq!(actual.to_bits(), expected.to_bits(), "{a:x?} {b:x?}"),
                }
            }
            assert_eq!(a.compare(b), x.partial_cmp(&y));
            let rounded: ieee::Double = x.convert(&mut false).value;
            let expected = f64::from_bits(rounded.to_bits() as u64);
            assert!(
                expected.is_nan() && a.to_f64().is_nan()
                    || a.to_f64() == expected
                    || (a.to_f64() - expected).abs() == 5e-324,
                "{a:x?}"
            );
            let widened: ieee::Quad = rounded.convert(&mut false).value;
            assert!(expected.is_nan() || Quad::from(expected).to_bits() == widened.to_bits(), "{expected:e}");
        }
    }
}
