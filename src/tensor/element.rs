//! The Rust types behind each [`DType`].

use bytemuck::NoUninit;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::element::{DType, Quad, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that tensors can hold.
pub trait Element: NoUninit + PartialEq + Send + Sync + sealed::Sealed {
    /// Its element type.
    const DTYPE: DType;
    /// The value as a scalar of [`Element::DTYPE`].
    fn to_scalar(self) -> Scalar;
    /// A scalar of any type, cast to this one.
    fn from_scalar(scalar: Scalar) -> Self;
}

macro_rules! elements {
    ($($type:ty, $dtype:ident, $make:ident, $widen:expr, $narrow:expr;)*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::$make(Self::DTYPE, $widen(self))
            }
            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                let narrow: fn(Scalar) -> Self = $narrow;
                narrow(if scalar.dtype() == Self::DTYPE { scalar } else { scalar.cast(Self::DTYPE) })
            }
        }
        impl From<$type> for Scalar {
            fn from(value: $type) -> Scalar {
                value.to_scalar()
            }
        }
    )*};
}

elements! {
    bool, Bool, integer, i64::from, |s| s.to_i64() != 0;
    i8, I8, integer, i64::from, |s| s.to_i64() as i8;
    i16, I16, integer, i64::from, |s| s.to_i64() as i16;
    i32, I32, integer, i64::from, |s| s.to_i64() as i32;
    i64, I64, integer, i64::from, Scalar::to_i64;
    f16, F16, float, f64::from, |s| f16::from_f64(s.to_f64());
    bf16, BF16, float, f64::from, |s| bf16::from_f64(s.to_f64());
    f32, F32, float, f64::from, |s| s.to_f64() as f32;
    f64, F64, float, f64::from, Scalar::to_f64;
    Complex32, C64, complex, |z: Complex32| Complex64::new(z.re.into(), z.im.into()),
        |s| Complex32::new(s.to_f64() as f32, s.to_complex().im as f32);
    Complex64, C128, complex, Complex64::from, Scalar::to_complex;
    Quad, F128, quad, Quad::from, Scalar::to_quad;
}

/// Evaluates `$body` with `$T` naming the [`Element`] of a [`DType`].
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::tensor::with_element!(@ $dtype, $T, $body, Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, F16 half::f16,
            BF16 half::bf16, F32 f32, F64 f64, C64 num_complex::Complex32, C128 num_complex::Complex64,
            F128 $crate::element::Quad)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $dtype {
            $($crate::element::DType::$name => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

/// Evaluates `$body` with `$V` naming an array of as many bytes as a [`DType`], for code that only moves values.
macro_rules! with_bytes {
    ($dtype:expr, $V:ident => $body:expr) => {
        $crate::tensor::with_bytes!(@ $dtype, $V, $body, 1 2 4 8 16)
    };
    (@ $dtype:expr, $V:ident, $body:expr, $($size:literal)*) => {
        match $dtype.size() {
            $($size => {
                type $V = [u8; $size];
                $body
            })*
            size => unreachable!("no element has {size} bytes"),
        }
    };
}
pub(crate) use with_bytes;
