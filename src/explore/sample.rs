//! Random tensors for the oracle, and counterexamples made of them.

use std::fmt;

use itertools::Itertools;
use num_complex::Complex64;
use serde::Serialize;

use crate::element::{DType, Scalar};
use crate::generate;
use crate::lang::oracle::{Array, Expected};
use crate::wording::abridged;

/// Inputs on which two sides disagree.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Counterexample {
    /// How they disagree.
    pub cause: &'static str,
    /// A rule's variables, or the programs' inputs.
    pub inputs: Vec<Sample>,
    /// What the left side, or the first program, gives.
    pub left: Sample,
    /// What the other gives.
    pub right: Sample,
}

/// A small tensor, written out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// With its indices, if it belongs to a rule.
    pub name: String,
    /// The element type.
    pub dtype: &'static str,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Row-major. An absent zero is `absent`.
    pub values: Vec<String>,
}

const ABSENT: &str = "absent";
/// How many characters of a sample's values are printed.
const MOST_SHOWN: usize = 1000;

impl Sample {
    pub(super) fn input(name: String, array: &Array) -> Sample {
        let missing = if array.fill.is_zero() { ABSENT.into() } else { array.fill.to_string() };
        let values = array.cells.iter().map(|cell| cell.map_or(missing.clone(), |value| value.to_string()));
        Sample { name, dtype: array.dtype().name(), shape: array.shape.clone(), values: values.collect() }
    }

    pub(super) fn result(name: String, result: &Expected) -> Sample {
        let cells = result.values().into_iter().zip(result.absent());
        let values =
            cells.map(|(value, is_absent)| if is_absent { ABSENT.into() } else { value.to_string() });
        Sample { name, dtype: result.dtype.name(), shape: result.shape.clone(), values: values.collect() }
    }
}

fn nested(shape: &[usize], values: &[String]) -> String {
    let Some((&length, inner)) = shape.split_first() else { return values[0].clone() };
    format!(
        "[{}]",
        values.chunks((values.len() / length.max(1)).max(1)).map(|row| nested(inner, row)).join(", ")
    )
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} = {}",
            self.name,
            self.dtype,
            abridged(&nested(&self.shape, &self.values), MOST_SHOWN)
        )
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. Counterexample:", self.cause)?;
        self.inputs.iter().chain([&self.left, &self.right]).try_for_each(|sample| write!(f, "\n  {sample}"))
    }
}

/// The kinds of value that a tensor is filled with.
#[derive(Clone, Copy, PartialEq)]
pub enum Regime {
    Whole,
    Moderate,
    /// Over several orders of magnitude.
    Wide,
    /// Close to this number, so that differences cancel.
    Near(f64),
    /// So large or small that squares leave the type's range.
    Extreme,
    NonFinite,
}

/// Seeded random choices.
#[derive(Default)]
pub struct Dice {
    batches: u64,
    units: Vec<f64>,
}

impl Dice {
    /// Above 0, and at most 1.
    pub fn unit(&mut self) -> f64 {
        if self.units.is_empty() {
            self.batches += 1;
            let batch = generate::dense(&[1024], self.batches).and_then(|batch| batch.to_vec());
            self.units = batch.expect("a small array of f64 can be made");
        }
        self.units.pop().expect("it was just filled")
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((self.unit() * bound as f64) as usize).min(bound - 1)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn real(&mut self, regime: Regime, dtype: DType) -> f64 {
        let sign = self.pick(&[1.0, -1.0]);
        match regime {
            Regime::Whole => sign * self.below(4) as f64,
            Regime::Moderate => sign * 4.0 * self.unit(),
            Regime::Wide => sign * 10f64.powf(6.0 * self.unit() - 3.0),
            Regime::Near(centre) => centre + sign * self.pick(&[0.0, 1e-6, 0.5, 1.0, 30.0]),
            Regime::Extreme => {
                let digits = match dtype.real() {
                    DType::F64 => 200.0,
                    DType::F16 => 4.0,
                    DType::F32 | DType::BF16 => 25.0,
                    // Past the range, so that the least and greatest integers come up.
                    integer => 3.0 * integer.size() as f64,
                };
                let direction = if dtype.is_inexact() { self.pick(&[1.0, -1.0]) } else { 1.0 };
                sign * 10f64.powf(direction * digits * self.unit())
            }
            Regime::NonFinite => sign * self.pick(&[f64::NAN, f64::INFINITY, f64::INFINITY, 0.0, 1.0, 2.0]),
        }
    }

    /// An array of the fill's type, in which about this share of the cells are absent.
    pub fn array(&mut self, shape: &[usize], fill: Scalar, regime: Regime, absent: f64) -> Array {
        let dtype = fill.dtype();
        let mut cell = |_| {
            let value = match dtype {
                DType::Bool => Scalar::truth(self.below(2) == 1),
                _ if self.below(12) == 0 => Scalar::zero(dtype),
                _ => {
                    Scalar::complex(dtype, Complex64::new(self.real(regime, dtype), self.real(regime, dtype)))
                }
            };
            (self.unit() > absent).then_some(value)
        };
        Array {
            shape: shape.to_vec(),
            fill,
            cells: (0..shape.iter().product()).map(&mut cell).collect(),
            weak: false,
        }
    }
}

/// Makes each cell as simple as it can be while the arrays still fail, within a number of attempts.
///
/// No cell becomes negative or absent if it is not so, since a condition or a format may forbid that.
pub fn shrink(arrays: &mut [Array], mut attempts: usize, mut fails: impl FnMut(&[Array]) -> bool) {
    let cells =
        (0..arrays.len()).flat_map(|array| (0..arrays[array].cells.len()).map(move |cell| (array, cell)));
    for (array, cell) in cells.collect_vec() {
        let Some(value) = arrays[array].cells[cell] else { continue };
        let rounded = |digits: usize| {
            let part = |part: f64| format!("{part:.digits$e}").parse().unwrap_or(part);
            Complex64::new(part(value.to_complex().re), part(value.to_complex().im))
        };
        let sign = if value.to_f64() < 0.0 { -1.0 } else { 1.0 };
        let simple =
            [0.0, 1.0, sign, 2.0, 2.0 * sign].map(Complex64::from).into_iter().chain([0, 1, 3].map(rounded));
        for simpler in simple.map(|simple| Scalar::complex(value.dtype(), simple)).unique() {
            if simpler == value || attempts == 0 {
                break;
            }
            attempts -= 1;
            arrays[array].cells[cell] = Some(simpler);
            if fails(arrays) {
                break;
            }
            arrays[array].cells[cell] = Some(value);
        }
    }
}
