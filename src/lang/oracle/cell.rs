//! A value, and how far a correct implementation may stray from it.

use std::fmt;

use crate::element::{DType, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    None,
    /// NaN is allowed too: a stored or computed zero met NaN or infinity.
    OrNan,
    /// Anything is allowed: infinities may cancel, or rounding may cross a discontinuity.
    Unspecified,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub value: Scalar,
    /// A zero that annihilates even NaN.
    pub absent: bool,
    pub doubt: Doubt,
    /// A bound on the distance to any correct result.
    pub error: f64,
    /// The sum of the sizes of the finite terms, were all products multiplied out.
    pub magnitude: f64,
    /// A power of two that divides each of those terms. If few grains make up the magnitude,
    /// every order of evaluation is exact.
    pub grain: f64,
    /// Whether some term is a stored zero or differs in sign, so that multiplying out an infinite
    /// factor gives NaN.
    pub mixed: bool,
    /// Whether a zero here might be either of the two.
    pub either_sign: bool,
    /// What is left once the factors that are NaN or infinite are taken out.
    pub cofactor: f64,
    /// Whether some term is a product or a quotient, and so has factors to take out.
    pub has_factors: bool,
}

impl Cell {
    pub fn exact(value: Scalar) -> Cell {
        let number = value.to_complex();
        let (magnitude, grain) = if number.is_finite() {
            (number.l1_norm(), grain(number.re).min(grain(number.im)))
        } else {
            (0.0, f64::INFINITY)
        };
        // A stored zero equals an absent one, so its minus sign need not survive.
        let either_sign = number.re.is_sign_negative();
        Cell {
            value,
            absent: false,
            doubt: Doubt::None,
            error: 0.0,
            magnitude,
            grain,
            mixed: false,
            either_sign,
            cofactor: if number.is_finite() { number.re } else { 1.0 },
            has_factors: false,
        }
    }

    /// The result of an operation on `operands`, as doubtful as they are.
    pub fn derived(value: Scalar, operands: &[Cell]) -> Cell {
        let doubt = operands.iter().map(|operand| operand.doubt).max().unwrap_or(Doubt::None);
        Cell { doubt, either_sign: true, ..Cell::exact(value) }
    }

    pub fn absent(dtype: DType) -> Cell {
        Cell { absent: true, ..Cell::exact(Scalar::zero(dtype)) }
    }

    pub fn into_absent(self) -> Cell {
        Cell { either_sign: self.either_sign, ..Cell::absent(self.value.dtype()) }
    }

    pub fn unspecified(value: Scalar) -> Cell {
        Cell::exact(value).doubting(Doubt::Unspecified)
    }

    pub fn doubting(self, doubt: Doubt) -> Cell {
        Cell { doubt: self.doubt.max(doubt), ..self }
    }

    pub fn is_unspecified(&self) -> bool {
        self.doubt == Doubt::Unspecified
    }

    /// Whether this is zero beyond doubt.
    pub fn is_zero(&self) -> bool {
        self.value.is_zero() && self.error == 0.0 && self.doubt == Doubt::None
    }

    /// Whether rounding decides the sign, or whether this is zero.
    pub fn straddles_zero(&self) -> bool {
        self.error > 0.0 && self.size() <= 2.0 * self.error
    }

    pub fn size(&self) -> f64 {
        self.value.to_complex().norm()
    }

    pub fn is_finite(&self) -> bool {
        self.value.to_complex().is_finite()
    }

    pub fn is_nan(&self) -> bool {
        self.value.to_complex().is_nan()
    }

    /// Allows for `steps` roundings at the scale of the magnitude, unless none can happen.
    pub fn rounded(mut self, steps: f64) -> Cell {
        let Precision { epsilon, smallest, largest } = Precision::of(self.value.dtype());
        // Another order of evaluation could overflow where this one did not, or the reverse.
        if self.magnitude > largest.sqrt() || !self.error.is_finite() {
            return self.doubting(Doubt::Unspecified);
        }
        let is_exact = self.error == 0.0 && self.magnitude * epsilon <= self.grain && self.grain >= smallest;
        if !is_exact {
            self.error += steps * epsilon * self.magnitude + smallest;
        }
        self
    }

    /// Whether some value is allowed by both.
    pub fn overlaps(&self, other: &Cell) -> bool {
        let may_be_nan = |cell: &Cell| cell.is_nan() || cell.doubt == Doubt::OrNan;
        let distance = (self.value.to_complex() - other.value.to_complex()).norm();
        self.is_unspecified()
            || other.is_unspecified()
            || self.value.same_as(other.value)
            || (may_be_nan(self) && may_be_nan(other))
            || (self.value.dtype().is_inexact() && distance <= self.error + other.error)
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.value)?;
        if self.error > 0.0 {
            write!(f, " ± {:.1e}", self.error)?;
        }
        match self.doubt {
            Doubt::OrNan => f.write_str(" or nan"),
            _ if self.absent => f.write_str(" (absent)"),
            _ => Ok(()),
        }
    }
}

/// The value of a number's lowest set bit.
fn grain(value: f64) -> f64 {
    let bits = value.abs().to_bits();
    match value.abs() {
        0.0 => f64::INFINITY,
        size if bits << 12 == 0 => size,
        size => size - f64::from_bits(bits & (bits - 1)),
    }
}

pub struct Precision {
    pub epsilon: f64,
    /// The least normal number. Errors below it are allowed, for underflow.
    pub smallest: f64,
    pub largest: f64,
}

impl Precision {
    pub fn of(dtype: DType) -> Precision {
        use half::{bf16, f16};
        let [epsilon, smallest, largest] = match dtype.real() {
            DType::F16 => [f16::EPSILON, f16::MIN_POSITIVE, f16::MAX].map(f64::from),
            DType::BF16 => [bf16::EPSILON, bf16::MIN_POSITIVE, bf16::MAX].map(f64::from),
            DType::F32 => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
            _ => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
        };
        Precision { epsilon, smallest, largest }
    }
}
