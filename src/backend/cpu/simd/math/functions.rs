//! Transcendental functions of a vector, by range reduction and Taylor series. None branches.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use super::lanes::Lanes;

/// `1/2!, 1/3!, …`: the series of `(exp(r) - 1 - r) / r²`.
pub const EXP_SERIES: [f64; 12] = {
    let (mut series, mut factorial, mut k) = ([0.0; 12], 1.0, 0);
    while k < series.len() {
        factorial *= (k + 2) as f64;
        series[k] = 1.0 / factorial;
        k += 1;
    }
    series
};

/// `2/3, 2/5, …`: the series in `s²` of `(2 atanh(s) - 2s) / s³`.
pub const LOG_SERIES: [f64; 11] = {
    let (mut series, mut k) = ([0.0; 11], 0);
    while k < series.len() {
        series[k] = 2.0 / (2 * k + 3) as f64;
        k += 1;
    }
    series
};

/// `ln 2` as a part short enough to multiply by an exponent exactly, and the rest.
#[inline(always)]
pub fn ln_2<V: Lanes>() -> (f64, f64) {
    /// What `LN_2` lacks.
    const ROUNDING: f64 = 2.3190468138462996e-17;
    let high = f64::from_bits(LN_2.to_bits() & (u64::MAX << if V::IS_DOUBLE { 21 } else { 38 }));
    (high, LN_2 - high + ROUNDING)
}

#[inline(always)]
pub const fn two_to(power: i32) -> f64 {
    f64::from_bits(((1023 + power) as u64) << 52)
}

/// Takes an even number of coefficients, in two chains so that a lone vector finishes sooner.
#[inline(always)]
pub fn polynomial<V: Lanes>(x: V, coefficients: &[f64]) -> V {
    let (square, last) = (x * x, coefficients.len() - 2);
    let (mut even, mut odd) = (x.of(coefficients[last]), x.of(coefficients[last + 1]));
    for pair in coefficients[..last].rchunks_exact(2) {
        (even, odd) = (even.mul_add(square, x.of(pair[0])), odd.mul_add(square, x.of(pair[1])));
    }
    odd.mul_add(x, even)
}

/// `x * factor`, rounded to a whole number by adding so much that no fraction fits.
#[inline(always)]
pub fn round_product<V: Lanes>(x: V, factor: f64) -> V {
    let huge = x.of(1.5 * two_to(V::FRACTION_BITS as i32));
    x.mul_add(x.of(factor), huge) - huge
}

/// How many bits of the fraction share a 32-bit word with the exponent.
#[inline(always)]
fn word_fraction<V: Lanes>() -> i32 {
    V::FRACTION_BITS as i32 % 32
}

/// `2^n` for a whole `n` in the normal range. The sum has the biased exponent at the bottom of its top word.
#[inline(always)]
pub fn power_of_two<V: Lanes>(n: V) -> V {
    (n + n.of(two_to(word_fraction::<V>()) + f64::from(V::BIAS))).shift_words(word_fraction::<V>())
}

/// The `n` and `e` for which `exp(x) = 2^n (1 + e)`.
#[inline(always)]
fn reduce<V: Lanes>(x: V) -> (V, V) {
    let (n, (high, low)) = (round_product(x, LOG2_E), ln_2::<V>());
    let r = n.mul_add(x.of(-low), n.mul_add(x.of(-high), x));
    (n, (r * r).mul_add(polynomial(r, &EXP_SERIES[..if V::IS_DOUBLE { 12 } else { 6 }]), r))
}

/// Lowers what is above the bound to it, and keeps NaN.
#[inline(always)]
fn at_most<V: Lanes>(x: V, bound: f64) -> V {
    x.unless(x.of(bound).less(x), x.of(bound))
}

#[inline(always)]
pub fn exp<V: Lanes>(x: V) -> V {
    // Results that vanish are set aside, since some processors take long to underflow.
    let (zero, limit) = (x.of(0.0), f64::from(V::BIAS + V::FRACTION_BITS + 1) * LN_2);
    let vanishes = x.less(x.of(-limit));
    let (n, e) = reduce(at_most(x, limit).unless(vanishes, zero));
    // Two steps reach both infinity and the subnormal numbers.
    let half = round_product(n, 0.5);
    let first = power_of_two(half);
    (e.mul_add(first, first) * power_of_two(n - half)).unless(vanishes, zero)
}

/// Beyond this, `exp(x)` hides a one and `exp(-x)` hides behind it.
const SATURATED: f64 = 40.0;

/// `exp(x) - 1` for `x` within [`SATURATED`] of zero.
#[inline(always)]
fn modest_expm1<V: Lanes>(x: V) -> V {
    let (n, e) = reduce(x);
    let scale = power_of_two(n);
    scale.mul_add(e, scale - x.of(1.0))
}

#[inline(always)]
pub fn expm1<V: Lanes>(x: V) -> V {
    let sign = x & x.of(-0.0);
    let modest = modest_expm1(at_most(x.abs(), SATURATED) | sign) | sign;
    modest.unless(x.of(SATURATED).less(x), exp(x))
}

#[inline(always)]
pub fn tanh<V: Lanes>(x: V) -> V {
    let (grown, two) = (modest_expm1(at_most((x + x).abs(), SATURATED)), x.of(2.0));
    (grown / (grown + two)) | (x & x.of(-0.0))
}

#[inline(always)]
pub fn sigmoid<V: Lanes>(x: V) -> V {
    let (one, small) = (x.of(1.0), exp(x | x.of(-0.0)));
    one.unless(x.less(x.of(0.0)), small) / (one + small)
}

#[inline(always)]
pub fn log<V: Lanes>(x: V) -> V {
    log_plus(x, x.of(0.0))
}

#[inline(always)]
pub fn log1p<V: Lanes>(x: V) -> V {
    let (one, sum) = (x.of(1.0), x.of(1.0) + x);
    // The logarithm's slope makes up for what the sum rounded away.
    log_plus(sum, (x - (sum - one)) / sum).unless(sum.equals(one), x)
}

/// The `k` and `f` for which a finite and positive `x` is `2^k (1 + f)`, with `1 + f` between √½ and √2.
#[inline(always)]
pub fn split<V: Lanes>(x: V) -> (V, V) {
    let (zero, one, infinity) = (x.of(0.0), x.of(1.0), x.of(f64::INFINITY));
    let (lift, smallest) = (V::FRACTION_BITS as i32, two_to(1 - V::BIAS as i32));
    let subnormal = x.less(x.of(smallest));
    let normal = x * one.unless(subnormal, x.of(two_to(lift)));

    // This undoes `power_of_two`.
    let carrier = two_to(word_fraction::<V>());
    let k = ((normal & infinity).shift_words(-word_fraction::<V>()) | x.of(carrier))
        - x.of(carrier + f64::from(V::BIAS));
    let fraction_bits = x.of(smallest - smallest * two_to(-lift));
    let mantissa = (normal & fraction_bits) | one;
    let large = x.of(SQRT_2).less(mantissa);
    let k = k + zero.unless(large, one) - zero.unless(subnormal, x.of(lift.into()));
    (k, mantissa.unless(large, mantissa * x.of(0.5)) - one)
}

/// `log(x) + tiny`, where `tiny` matters only if the logarithm is finite.
#[inline(always)]
fn log_plus<V: Lanes>(x: V, tiny: V) -> V {
    let (zero, infinity, (k, f)) = (x.of(0.0), x.of(f64::INFINITY), split(x));
    // log(1 + f) = 2 atanh(s), arranged so that the exact `f` carries most of it.
    let (s, half_square, (high, low)) = (f / (f + x.of(2.0)), x.of(0.5) * f * f, ln_2::<V>());
    let series = polynomial(s * s, &LOG_SERIES[..if V::IS_DOUBLE { 10 } else { 4 }]);
    let small = s.mul_add((s * s).mul_add(series, half_square), k.mul_add(x.of(low), tiny));
    let finite = k.mul_add(x.of(high), f - (half_square - small));
    x.unless(x.less(infinity), finite)
        .unless(x.equals(zero), x.of(f64::NEG_INFINITY))
        .unless(x.less(zero), x.of(f64::NAN))
}
