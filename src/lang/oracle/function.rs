//! Carries a cell's doubts and error bound through each operation.

use itertools::Itertools;
use num_complex::Complex64;

use super::arithmetic::{product, quotient, sum};
use super::cell::{Cell, Doubt, Precision};
use crate::element::{DType, Op, Scalar};

/// The error allowed in a library function, in units of the last place.
const ULPS: f64 = 8.0;

/// Any operation but `Where`.
pub fn apply(op: Op, operands: &[Cell]) -> Cell {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let dtype = a.value.dtype();
    if (a.absent && matches!(op, Op::Mul | Op::Div | Op::And))
        || (b.absent && matches!(op, Op::Mul | Op::And))
    {
        return Cell { either_sign: true, ..Cell::absent(dtype) };
    }
    let cell = Cell::derived(op.apply(&[a.value, b.value][..operands.len()]), operands);
    match op {
        Op::Cast(to) => cast(a, to, cell),
        _ if !dtype.is_inexact() || cell.is_unspecified() => cell,
        Op::Add => sum(operands),
        Op::Sub => sum(&[a, Cell { absent: b.absent, ..apply(Op::Neg, &[b]) }]),
        Op::Mul => product(a, b),
        Op::Div => quotient(a, b),
        _ if op.is_comparison() => comparison(a, b, cell),
        Op::Neg | Op::Conj => {
            let cofactor = if op == Op::Neg { -a.cofactor } else { a.cofactor };
            Cell { value: cell.value, absent: false, either_sign: true, cofactor, ..a }
        }
        _ if dtype.is_complex() && !operands.iter().chain([&cell]).all(Cell::is_finite) => {
            Cell::unspecified(cell.value)
        }
        Op::Abs if dtype.is_complex() => approximate(op, operands, cell),
        // None of these magnifies an error, and some distribute over sums or products.
        Op::Abs | Op::Relu | Op::Real | Op::Imag | Op::Min | Op::Max => Cell {
            error: a.error.max(b.error),
            magnitude: a.magnitude.max(b.magnitude),
            grain: a.grain.min(b.grain),
            either_sign: op != Op::Abs,
            ..cell
        },
        Op::Pow => power(a, b, cell),
        _ => approximate(op, operands, cell),
    }
}

fn comparison(a: Cell, b: Cell, cell: Cell) -> Cell {
    let (gap, error) = ((a.value.to_complex() - b.value.to_complex()).norm(), a.error + b.error);
    if cell.doubt != Doubt::None || (error > 0.0 && gap <= error) {
        Cell::unspecified(cell.value)
    } else {
        cell
    }
}

fn cast(a: Cell, to: DType, cell: Cell) -> Cell {
    let from = a.value.dtype();
    if !to.is_inexact() {
        let is_steady = nearby(&a).iter().all(|near| near.cast(to) == cell.value);
        let is_sure = a.doubt == Doubt::None && is_steady && !(to == DType::Bool && a.straddles_zero());
        return if is_sure { cell } else { Cell::unspecified(cell.value) };
    }
    let Precision { epsilon, smallest, largest } = Precision::of(to);
    let is_narrower = !from.is_inexact() || epsilon > Precision::of(from).epsilon;
    let kept = Cell { value: cell.value, absent: false, ..a };
    if !is_narrower || !a.is_finite() || (a.error == 0.0 && cell.value.cast(from).same_as(a.value)) {
        // Integers are summed exactly, so only their own size counts.
        return if from.is_inexact() { kept } else { Cell { doubt: a.doubt, ..Cell::exact(cell.value) } };
    }
    if a.size() + a.error > largest {
        return if a.error == 0.0 { cell } else { Cell::unspecified(cell.value) };
    }
    let error = a.error + epsilon * (a.size() + a.error) + smallest;
    Cell { error, magnitude: a.magnitude.max(cell.magnitude), ..kept }
}

fn power(base: Cell, exponent: Cell, cell: Cell) -> Cell {
    let times = exponent.value.to_complex();
    let is_sure = exponent.error == 0.0 && exponent.doubt == Doubt::None;
    // A small whole power may be multiplied out.
    if is_sure && times.im == 0.0 && [1.0, 2.0, 3.0, 4.0].contains(&times.re) {
        return (1..times.re as usize).fold(Cell { absent: false, ..base }, |total, _| product(total, base));
    }
    let is_signed_pole = base.value.is_zero() && base.either_sign && times.re < 0.0;
    // `x^0.5` may become a square root, which differs at minus infinity.
    let is_root_of_infinity = base.value.to_f64() == f64::NEG_INFINITY && times.re.fract() != 0.0;
    let is_fragile = base.straddles_zero() || (exponent.error > 0.0 && base.value.to_f64() <= 0.0);
    if cell.doubt != Doubt::None || is_signed_pole || is_root_of_infinity || is_fragile {
        return Cell::unspecified(cell.value);
    }
    approximate(Op::Pow, &[base, exponent], cell)
}

/// Bounds a function's error by trying the edges of its operands' ranges.
fn approximate(op: Op, operands: &[Cell], mut cell: Cell) -> Cell {
    let (first, result) = (operands[0], cell.value.to_complex());
    let is_complex = first.value.dtype().is_complex();
    if is_complex && is_near_cut(op, &first) {
        return Cell::unspecified(cell.value);
    }
    if operands.iter().any(|operand| operand.error > 0.0) {
        for near in operands.iter().map(nearby).multi_cartesian_product() {
            let moved = op.apply(&near);
            if !moved.same_as(cell.value) {
                cell.error = cell.error.max(2.0 * (moved.to_complex() - result).norm());
                if !moved.to_complex().is_finite() || !result.is_finite() {
                    return Cell::unspecified(cell.value);
                }
            }
        }
        // These can turn round between the edges.
        if matches!(op, Op::Sin | Op::Cos) {
            cell.error = cell.error.max(first.error);
        }
    }
    let is_exact = match op {
        _ if !result.is_finite() => true,
        Op::Sign | Op::Floor | Op::Ceil if !is_complex => true,
        _ if operands.iter().any(|operand| operand.error > 0.0) => false,
        Op::Log if !is_complex => result.re == 0.0,
        Op::Sqrt if !is_complex => result.re.mul_add(result.re, -first.value.to_f64()) == 0.0,
        _ => operands.iter().any(|operand| operand.value.is_zero() || !operand.is_finite()),
    };
    if !is_exact {
        let Precision { epsilon, smallest, .. } = Precision::of(cell.value.dtype());
        // A power may go through a logarithm, and a complex function through several real ones.
        let logarithm =
            if op == Op::Pow { cell.size().max(smallest).ln().abs() + operands[1].size() } else { 0.0 };
        let scale = if is_complex { 4.0 * cell.size().max(1.0) } else { cell.size() };
        cell.error += (ULPS + logarithm) * epsilon * scale + smallest;
    }
    cell
}

/// Whether rounding, or the sign of a zero, could move a complex number across a branch cut.
fn is_near_cut(op: Op, operand: &Cell) -> bool {
    let Complex64 { re, im } = operand.value.to_complex();
    let end = match op {
        Op::Sqrt | Op::Log | Op::Pow => 0.0,
        Op::Log1p => -1.0,
        Op::Sign => return operand.straddles_zero(),
        _ => return false,
    };
    re - operand.error < end && im.abs() <= operand.error
}

/// The value, and the edges of its range.
fn nearby(cell: &Cell) -> Vec<Scalar> {
    let dtype = cell.value.dtype();
    let directions = [Complex64::ONE, -Complex64::ONE, Complex64::I, -Complex64::I];
    let count = match cell.error {
        0.0 => 0,
        _ if dtype.is_complex() => 4,
        _ => 2,
    };
    let moved =
        |direction: &Complex64| Scalar::complex(dtype, cell.value.to_complex() + direction * cell.error);
    directions[..count].iter().map(moved).chain([cell.value]).collect()
}
