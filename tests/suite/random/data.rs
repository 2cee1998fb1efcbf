//! The contents of inputs. Values are small multiples of a quarter, so most arithmetic is exact.

use itertools::Itertools;
use num_complex::Complex64;
use sparsegg::oracle::Array;
use sparsegg::{DType, Scalar};

use super::Dice;
use super::recipe::Recipe;
use super::write::Class;

/// A cell depends on its coordinates alone, so it survives a shrinking of the shape.
pub fn array(mut dice: Dice, shape: &[usize], dtype: DType, recipe: &Recipe) -> Array {
    let fill = match dice.below(4) {
        0 if recipe.fills => Scalar::one(dtype),
        1 if recipe.fills && Class::of(dtype) == Class::Float => Scalar::float(dtype, f64::INFINITY),
        _ => Scalar::zero(dtype),
    };
    let percent =
        if shape.is_empty() { 100 } else { dice.pick(&[0, 5, 20, 35, 35, 60, 60, 60, 100, 100, 100, 100]) };
    let (is_skewed, is_banded, is_uniform) = (dice.one_in(3), dice.one_in(10), dice.one_in(8));
    let (is_positive, is_wild) = (dice.one_in(3), recipe.non_finite && dice.one_in(2));
    let cell = |at: Vec<usize>| {
        let percent = match at[..] {
            [row, .., column] if is_banded => 100 * usize::from(row.abs_diff(column) <= 1),
            [row, _, ..] if is_skewed => dice.fork("row").at(row).pick(&[0, 0, percent / 4, percent, 100]),
            _ => percent,
        };
        let mut own = at.iter().fold(dice.clone(), |dice, &coordinate| dice.at(coordinate));
        (own.below(100) < percent).then(|| {
            let mut source = if is_uniform { dice.fork("uniform") } else { own };
            value(&mut source, dtype, is_positive, is_wild)
        })
    };
    let cells = shape.iter().map(|&length| 0..length).multi_cartesian_product().map(cell).collect();
    let is_number = shape.is_empty() && matches!(dtype, DType::F64 | DType::I64 | DType::C128);
    let weak = is_number && dice.one_in(2);
    Array {
        shape: shape.to_vec(),
        fill: if shape.is_empty() { Scalar::zero(dtype) } else { fill },
        cells,
        weak,
    }
}

fn value(dice: &mut Dice, dtype: DType, is_positive: bool, is_wild: bool) -> Scalar {
    let class = Class::of(dtype);
    if is_wild && class >= Class::Float && dice.one_in(6) {
        return Scalar::float(dtype, dice.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]));
    }
    if dice.one_in(16) {
        return Scalar::zero(dtype);
    }
    let sizes: &[f64] =
        if class == Class::Integer { &[1., 1., 2., 3., 5., 100.] } else { &[0.25, 0.5, 1., 1., 1.5, 2., 3.] };
    let mut part = || dice.pick(sizes) * if is_positive || dice.one_in(2) { 1.0 } else { -1.0 };
    Scalar::complex(dtype, Complex64::new(part(), part()))
}

/// One line, with `.` for an absent cell and `|` between rows.
pub fn show(array: &Array) -> String {
    const MOST: usize = 200;
    let width = array.shape.last().map_or(1, |&length| length.max(1));
    let cell = |cell: &Option<Scalar>| cell.map_or(".".to_owned(), |value| value.to_string());
    let shown = &array.cells[..array.cells.len().min(MOST)];
    let rows = shown.chunks(width).map(|row| row.iter().map(cell).join(" ")).join(" | ");
    let fill = if array.fill.is_zero() { String::new() } else { format!(" fill {}", array.fill) };
    let (weak, more) =
        (if array.weak { "weak " } else { "" }, if array.cells.len() > MOST { " …" } else { "" });
    format!("{weak}{}{:?}{fill} = {rows}{more}", array.dtype(), array.shape)
}
