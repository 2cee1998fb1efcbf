//! Powers, sines and cosines of a vector. They need fused multiplication and addition, and give NaN
//! for rare arguments, which are left to the standard library.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use super::functions::{
    EXP_SERIES, LOG_SERIES, ln_2, polynomial, power_of_two, round_product, split, two_to,
};
use super::lanes::Lanes;

/// `±1/first!, ∓1/(first + 2)!, …`, with the signs that sine and cosine give them.
const fn alternating(first: usize) -> [f64; 8] {
    let (mut series, mut factorial, mut k) = ([0.0; 8], 1.0, 2);
    while k < first + 2 * series.len() {
        factorial *= k as f64;
        if k >= first && (k - first).is_multiple_of(2) {
            series[(k - first) / 2] = if k % 4 < 2 { 1.0 } else { -1.0 } / factorial;
        }
        k += 1;
    }
    series
}

/// The series in `r²` of `(sin(r) - r) / r³`, and of `(cos(r) - 1 + r²/2) / r⁴`.
const SIN_SERIES: [f64; 8] = alternating(3);
const COS_SERIES: [f64; 8] = alternating(4);

/// A constant that is given to twice a double's precision, as an element and what that lacks.
#[inline(always)]
fn parts<V: Lanes>((high, low): (f64, f64)) -> (f64, f64) {
    let first = if V::IS_DOUBLE { high } else { f64::from(high as f32) };
    (first, high - first + low)
}

/// `a + b` and its rounding error, where `a` is the larger or zero.
#[inline(always)]
fn exact_sum<V: Lanes>(a: V, b: V) -> (V, V) {
    let sum = a + b;
    (sum, b - (sum - a))
}

#[inline(always)]
fn exact_product<V: Lanes>(a: V, b: V) -> (V, V) {
    let product = a * b;
    (product, a.mul_add(b, a.of(0.0) - product))
}

/// The logarithm of a finite and positive `x` in two parts, with enough spare bits to be an exponent.
#[inline(always)]
fn long_log<V: Lanes>(x: V) -> (V, V) {
    const TWO_THIRDS: (f64, f64) = (2.0 / 3.0, 3.700743415417188e-17);
    let ((k, f), (high, low), one, two) = (split(x), ln_2::<V>(), x.of(1.0), x.of(2.0));
    let (divisor, divisor_rest) = exact_sum(two, f);
    let inverse = one / divisor;
    let s = f * inverse;
    let minus_s = x.of(0.0) - s;
    let s_rest = minus_s.mul_add(divisor_rest, minus_s.mul_add(divisor, f)) * inverse;

    // 2 atanh(s) = 2s + 2s³/3 + …, where only the first two terms need both parts.
    let (square, square_rest) = exact_product(s, s);
    let (cube, cube_rest) = exact_product(square, s);
    let (weight, weight_rest) = parts::<V>(TWO_THIRDS);
    let (term, term_rest) = exact_product(cube, x.of(weight));
    let series = polynomial(square, &LOG_SERIES[1..if V::IS_DOUBLE { 11 } else { 5 }]);
    let rest = square_rest.mul_add(s, cube_rest).mul_add(x.of(weight), term_rest);
    let rest = (s_rest + s_rest).mul_add(one + square, k.mul_add(x.of(low), rest));
    let rest = cube.mul_add(square.mul_add(series, x.of(weight_rest)), rest);
    let (first, first_rest) = exact_sum(k * x.of(high), s + s);
    let (second, second_rest) = exact_sum(first, term);
    exact_sum(second, first_rest + second_rest + rest)
}

/// Errs by less than a unit in the last place, so a power that the type can hold is exact.
#[inline(always)]
pub fn pow<V: Lanes>(x: V, y: V) -> V {
    let (zero, one, nan, size) = (x.of(0.0), x.of(1.0), x.of(f64::NAN), x.abs());
    let (log, log_rest) = long_log(size);
    let (exponent, exponent_rest) = exact_product(y, log);
    let (n, (high, low)) = (round_product(exponent, LOG2_E), ln_2::<V>());
    let rest = n.mul_add(x.of(-low), y.mul_add(log_rest, exponent_rest));
    let (r, r_rest) = exact_sum(n.mul_add(x.of(-high), exponent), rest);
    let (head, head_rest) = exact_sum(one, r);
    let series = polynomial(r, &EXP_SERIES[..if V::IS_DOUBLE { 12 } else { 6 }]);
    let power = (head + (r * r).mul_add(series, r_rest.mul_add(head, head_rest))) * power_of_two(n);
    let power = nan
        .unless(exponent.abs().less(x.of(f64::from(V::BIAS - 2) * LN_2)), power)
        .unless(x.equals(zero), nan.unless(zero.less(y), zero));

    // A negative base needs a whole exponent, and keeps its sign under an odd one.
    let is_whole = round_product(y, 1.0).equals(y);
    let is_odd = (y - x.of(2.0) * round_product(y, 0.5)).abs().equals(one);
    let power = power.unless(x.less(zero), nan.unless(is_whole, power)) | zero.unless(is_odd, x & x.of(-0.0));
    let can_round = y.abs().less(x.of(two_to(V::FRACTION_BITS as i32 - 1)));
    nan.unless(can_round, nan.unless(size.less(x.of(f64::INFINITY)), power))
}

/// `sin(x + quarters · π/2)`
#[inline(always)]
fn turned_sine<V: Lanes>(x: V, quarters: f64) -> V {
    const HALF_PI: [f64; 3] = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
    let (first, rest) = parts::<V>((HALF_PI[0], HALF_PI[1]));
    let (second, third) = parts::<V>((rest, HALF_PI[2]));
    let (n, one, two) = (round_product(x, FRAC_2_PI), x.of(1.0), x.of(2.0));
    let coarse = n.mul_add(x.of(-first), x);
    let (shift, shift_rest) = exact_product(n, x.of(-second));
    let (r, r_rest) = exact_sum(coarse, shift);
    let r_rest = n.mul_add(x.of(-third), r_rest + shift_rest);

    let (square, terms) = (r * r, if V::IS_DOUBLE { 8 } else { 4 });
    let sine = r + (r * square).mul_add(polynomial(square, &SIN_SERIES[..terms]), r_rest);
    let series = square.mul_add(polynomial(square, &COS_SERIES[..terms]), x.of(-0.5));
    let cosine = one + square.mul_add(series, x.of(0.0) - r * r_rest);

    let turns = n + x.of(quarters);
    let quadrant = turns - x.of(4.0) * round_product(turns - x.of(1.5), 0.25);
    let size = sine.unless((quadrant - two).abs().equals(one), cosine);
    let signed = size * one.unless(x.of(1.5).less(quadrant), x.of(-1.0));
    // Three parts of π/2 reduce only so large an argument.
    x.of(f64::NAN).unless(x.abs().less(x.of(two_to(2 * V::FRACTION_BITS as i32 / 3))), signed)
}

#[inline(always)]
pub fn sin<V: Lanes>(x: V) -> V {
    turned_sine(x, 0.0).unless(x.equals(x.of(0.0)), x)
}

#[inline(always)]
pub fn cos<V: Lanes>(x: V) -> V {
    turned_sine(x, 1.0)
}
