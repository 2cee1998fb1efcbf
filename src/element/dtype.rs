use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    /// 8-bit integer.
    I8,
    /// 16-bit integer.
    I16,
    /// 32-bit integer.
    I32,
    /// 64-bit integer.
    I64,
    /// IEEE half precision.
    F16,
    /// Brain floating point.
    BF16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
    /// A pair of `f32`.
    C64,
    /// A pair of `f64`.
    C128,
    /// Quadruple precision, for the intermediates of fallback plans. No input or output has it.
    #[doc(hidden)]
    F128,
}

use DType::*;

/// The most terms that one `f32` accumulator adds in sequence. The relative error of such a sum of
/// same-signed terms stays below 1e-5, even if every addition rounds in the same direction.
pub const MAX_NARROW_TERMS: usize = 512;

impl DType {
    /// Every element type.
    pub const ALL: [DType; 11] = [Bool, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128];

    /// The name that programs use.
    pub fn name(self) -> &'static str {
        match self {
            Bool => "bool",
            I8 => "i8",
            I16 => "i16",
            I32 => "i32",
            I64 => "i64",
            F16 => "f16",
            BF16 => "bf16",
            F32 => "f32",
            F64 => "f64",
            C64 => "c64",
            C128 => "c128",
            F128 => "f128",
        }
    }

    /// The type with this name.
    pub fn named(name: &str) -> Option<DType> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Bool | I8 => 1,
            I16 | F16 | BF16 => 2,
            I32 | F32 => 4,
            I64 | F64 | C64 => 8,
            C128 | F128 => 16,
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64 | F128)
    }

    pub(crate) fn is_complex(self) -> bool {
        matches!(self, C64 | C128)
    }

    /// Whether arithmetic in this type rounds, and can meet NaN or infinity.
    pub(crate) fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type of a complex number's parts; any other type itself.
    pub(crate) fn real(self) -> DType {
        match self {
            C64 => F32,
            C128 => F64,
            other => other,
        }
    }

    /// The most precise hardware type of the same kind, or this type if it is more precise.
    pub(crate) fn widest(self) -> DType {
        match self {
            Bool | I8 | I16 | I32 | I64 => I64,
            F16 | BF16 | F32 | F64 => F64,
            C64 | C128 => C128,
            F128 => F128,
        }
    }

    /// The type in which a sum of more than [`MAX_NARROW_TERMS`] terms of this type is accumulated.
    pub(crate) fn accumulator(self) -> DType {
        if self.is_inexact() { self.widest() } else { self }
    }

    /// The type that arithmetic runs in: halves are only stored.
    pub(crate) fn working(self) -> DType {
        if matches!(self, F16 | BF16) { F32 } else { self }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The width of the unsigned integers in an array of positions or coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    /// 8 bits.
    U8,
    /// 16 bits.
    U16,
    /// 32 bits.
    U32,
    /// 64 bits.
    U64,
}

impl Width {
    /// Bytes per integer.
    pub fn size(self) -> usize {
        1 << self as usize
    }
}
