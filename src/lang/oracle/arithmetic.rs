//! Floating-point sums, products and quotients, which may be reordered, factored and multiplied out.

use num_complex::Complex64;

use super::cell::{Cell, Doubt, Precision};
use crate::element::{Op, Scalar};

/// The roundings allowed for each operation. A complex product or a reciprocal takes several.
const STEPS: f64 = 4.0;

/// The sum of one or more terms.
pub fn sum(terms: &[Cell]) -> Cell {
    let total: Complex64 = terms.iter().map(|term| term.value.to_complex()).sum();
    let mut cell = Cell::derived(Scalar::complex(terms[0].value.dtype(), total), terms);
    (cell.magnitude, cell.grain, cell.either_sign) = (0.0, f64::INFINITY, false);
    let (mut signs, mut infinities, mut count) = ([false; 2], [false; 2], 0.0);
    for term in terms {
        let real = term.value.to_f64();
        cell.either_sign |= term.either_sign || real != 0.0;
        if term.absent {
            continue;
        }
        cell.error += term.error;
        cell.magnitude += term.magnitude;
        cell.grain = cell.grain.min(term.grain);
        cell.mixed |= term.mixed || real == 0.0 || term.straddles_zero();
        signs[usize::from(real < 0.0)] = true;
        infinities[usize::from(real < 0.0)] |= real.is_infinite();
        count += 1.0;
    }
    cell.mixed |= signs == [true; 2];
    // Where the infinities come from a common factor, factoring it out leaves no NaN.
    if infinities == [true; 2] || (cell.value.dtype().is_complex() && !cell.is_finite()) {
        return Cell::unspecified(cell.value);
    }
    if cell.is_nan() {
        // Likewise a common NaN, once factored out, meets a computed zero if what is left of the terms cancels.
        let cofactors = terms.iter().filter(|term| !term.is_finite()).map(|term| term.cofactor);
        let (left, size) =
            cofactors.fold((0.0, 0.0), |(left, size), cofactor| (left + cofactor, size + cofactor.abs()));
        cell.has_factors = terms.iter().any(|term| term.has_factors && !term.is_finite());
        if cell.has_factors
            && left.abs() <= size * Precision::of(cell.value.dtype()).epsilon * (STEPS + count)
        {
            return Cell::unspecified(cell.value);
        }
        cell.cofactor = left;
    }
    cell.rounded(STEPS + count)
}

pub fn product(a: Cell, b: Cell) -> Cell {
    let cell = Cell {
        cofactor: a.cofactor * b.cofactor,
        has_factors: true,
        ..Cell::derived(Op::Mul.apply(&[a.value, b.value]), &[a, b])
    };
    if !a.is_finite() {
        return beyond_finite(cell, b, a);
    }
    if !b.is_finite() {
        return beyond_finite(cell, a, b);
    }
    let error = a.error * b.magnitude + b.error * a.magnitude + a.error * b.error;
    let (magnitude, grain) = (a.magnitude * b.magnitude, a.grain * b.grain);
    // An error too small to represent is still an error.
    let vanished =
        error == 0.0 && a.error + b.error > 0.0 && a.magnitude + a.error > 0.0 && b.magnitude + b.error > 0.0;
    let error = if vanished { f64::MIN_POSITIVE } else { error };
    Cell { error, magnitude, grain, mixed: a.mixed || b.mixed, ..cell }.rounded(STEPS)
}

pub fn quotient(a: Cell, b: Cell) -> Cell {
    let cofactor = if b.value.is_zero() { a.cofactor } else { a.cofactor / b.cofactor };
    let cell =
        Cell { cofactor, has_factors: true, ..Cell::derived(Op::Div.apply(&[a.value, b.value]), &[a, b]) };
    if b.straddles_zero() || (b.value.is_zero() && b.either_sign && !a.value.is_zero() && !a.is_nan()) {
        return Cell::unspecified(cell.value);
    }
    if b.is_nan() || b.value.is_zero() {
        return beyond_finite(cell, a, b);
    }
    if !a.is_finite() || !b.is_finite() {
        // `inf / inf` is an infinity times a computed zero, once the division is factored out. So is `nan / inf`.
        let is_open = cell.value.dtype().is_complex() || (cell.is_nan() && !b.is_finite());
        return if is_open { Cell::unspecified(cell.value) } else { Cell { mixed: a.mixed, ..cell } };
    }
    let divisor = b.size();
    let magnitude = a.magnitude * (b.value.to_complex().l1_norm() / divisor) / divisor;
    let error = (a.error + magnitude * b.error) / (divisor - b.error);
    let is_power_of_two = Cell::exact(b.value).grain == divisor;
    let grain = if is_power_of_two || a.magnitude == 0.0 { a.grain / divisor } else { 0.0 };
    Cell { error, magnitude, grain, mixed: a.mixed, ..cell }.rounded(STEPS)
}

/// Settles `result`, which is `factor` scaled by NaN or infinity.
fn beyond_finite(result: Cell, factor: Cell, scale: Cell) -> Cell {
    let dtype = result.value.dtype();
    if dtype.is_complex() || factor.straddles_zero() {
        Cell::unspecified(result.value)
    } else if factor.value.is_zero() {
        Cell::derived(Scalar::zero(dtype), &[result]).doubting(Doubt::OrNan)
    } else if factor.mixed || scale.mixed && !factor.is_finite() {
        Cell { mixed: true, ..result }.doubting(Doubt::OrNan)
    } else {
        Cell { mixed: scale.mixed, ..result }
    }
}
