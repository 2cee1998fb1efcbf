use std::fmt;

use half::{bf16, f16};
use num_complex::Complex64;

use super::{DType, Quad};

/// One value of any element type.
///
/// Equality and order are by bits, with one NaN, so that scalars can be keys.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scalar {
    dtype: DType,
    /// An `i64`, a [`Quad`], or the `f64` real and imaginary parts, already rounded to `dtype`.
    bits: [u64; 2],
}

impl Scalar {
    /// `value` in `dtype`. Integers wrap.
    pub fn integer(dtype: DType, value: i64) -> Scalar {
        let wrapped = match dtype {
            DType::Bool => i64::from(value != 0),
            DType::I8 => i64::from(value as i8),
            DType::I16 => i64::from(value as i16),
            DType::I32 => i64::from(value as i32),
            DType::I64 => value,
            DType::F64 | DType::C128 | DType::F128 => return Scalar::float(dtype, value as f64),
            // Going through `f64` would round twice.
            _ => return Scalar::float(dtype, f64::from(value as f32)),
        };
        Scalar { dtype, bits: [wrapped as u64, 0] }
    }

    /// `value` in `dtype`. Conversion to an integer truncates and saturates, and NaN becomes 0.
    pub fn float(dtype: DType, value: f64) -> Scalar {
        Scalar::complex(dtype, Complex64::new(value, 0.0))
    }

    /// `value` in `dtype`. Real types take the real part, and halves round through `f32`.
    pub fn complex(dtype: DType, value: Complex64) -> Scalar {
        let round = |part: f64| {
            let rounded = match dtype.real() {
                DType::F16 => f16::from_f32(part as f32).to_f64(),
                DType::BF16 => bf16::from_f32(part as f32).to_f64(),
                DType::F32 => f64::from(part as f32),
                _ => part,
            };
            if rounded.is_nan() { f64::NAN } else { rounded }.to_bits()
        };
        let whole = match dtype {
            DType::Bool => i64::from(value != Complex64::ZERO),
            DType::I8 => i64::from(value.re as i8),
            DType::I16 => i64::from(value.re as i16),
            DType::I32 => i64::from(value.re as i32),
            DType::I64 => value.re as i64,
            DType::F128 => return Scalar::quad(dtype, value.re.into()),
            DType::C64 | DType::C128 => return Scalar { dtype, bits: [round(value.re), round(value.im)] },
            _ => return Scalar { dtype, bits: [round(value.re), 0] },
        };
        Scalar::integer(dtype, whole)
    }

    /// `value` in `dtype`.
    pub(crate) fn quad(dtype: DType, value: Quad) -> Scalar {
        if dtype == DType::F128 {
            Scalar { dtype, bits: value.0 }
        } else {
            Scalar::float(dtype, value.to_f64())
        }
    }

    pub(crate) fn to_quad(self) -> Quad {
        if self.dtype == DType::F128 { Quad(self.bits) } else { self.to_f64().into() }
    }

    /// Zero, or false.
    #[inline]
    pub fn zero(dtype: DType) -> Scalar {
        Scalar { dtype, bits: [0; 2] }
    }

    /// One, or true.
    pub fn one(dtype: DType) -> Scalar {
        Scalar::integer(dtype, 1)
    }

    pub(crate) fn truth(value: bool) -> Scalar {
        Scalar::integer(DType::Bool, i64::from(value))
    }

    /// The value's type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The value in another type.
    pub fn cast(self, dtype: DType) -> Scalar {
        if self.dtype == DType::F128 {
            Scalar::quad(dtype, self.to_quad())
        } else if self.dtype.is_inexact() {
            Scalar::complex(dtype, self.to_complex())
        } else {
            Scalar::integer(dtype, self.to_i64())
        }
    }

    /// The value as an integer, truncated.
    pub fn to_i64(self) -> i64 {
        if self.dtype.is_inexact() { self.to_f64() as i64 } else { self.bits[0] as i64 }
    }

    /// The value, or its real part.
    pub fn to_f64(self) -> f64 {
        match self.dtype {
            DType::F128 => Quad(self.bits).to_f64(),
            dtype if dtype.is_inexact() => f64::from_bits(self.bits[0]),
            _ => self.bits[0] as i64 as f64,
        }
    }

    /// The value as a complex number.
    pub fn to_complex(self) -> Complex64 {
        Complex64::new(
            self.to_f64(),
            if self.dtype.is_complex() { f64::from_bits(self.bits[1]) } else { 0.0 },
        )
    }

    /// Whether this is zero, of either sign, or false.
    pub fn is_zero(self) -> bool {
        if self.dtype == DType::F128 {
            self.to_quad().is_zero()
        } else {
            self.to_complex() == Complex64::ZERO
        }
    }

    /// Equality that also holds between the two zeros.
    pub(crate) fn same_as(self, other: Scalar) -> bool {
        self == other
            || (self.is_zero() && other.is_zero())
            || (self.dtype.is_complex() && self.to_complex() == other.to_complex())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |value: f64| {
            let text = if self.dtype.real().size() >= 8 {
                format!("{value:?}")
            } else {
                format!("{:?}", value as f32)
            };
            text.trim_end_matches(".0").to_lowercase()
        };
        let value = self.to_complex();
        match self.dtype {
            DType::Bool => write!(f, "{}", !self.is_zero()),
            dtype if dtype.is_integer() => write!(f, "{}", self.to_i64()),
            _ if value.im == 0.0 => f.write_str(&part(value.re)),
            _ => {
                write!(f, "({}{}{}j)", part(value.re), if value.im < 0.0 { "" } else { "+" }, part(value.im))
            }
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({self})", self.dtype)
    }
}
