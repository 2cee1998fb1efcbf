//! Type promotion, after NumPy 2.

use crate::element::DType::{self, *};
use crate::element::{Op, Reduction};

/// How readily a value gives up its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// Made of literals and bare numbers: takes any type of its own kind or a later one.
    Literal,
    /// Made of indices and sizes too: takes a floating-point type, but no narrower integer.
    Position,
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub dtype: DType,
    pub strength: Strength,
    /// For an integer that was widened to `i64`, its type without widening. That type promotes
    /// with floating-point operands, so that `i8` times `f32` is `f32` in a sum too.
    widened_from: Option<DType>,
}

impl Type {
    pub const POSITION: Type = Type::new(I64, Strength::Position);

    pub const fn new(dtype: DType, strength: Strength) -> Type {
        Type { dtype, strength, widened_from: None }
    }

    pub fn fixed(dtype: DType) -> Type {
        Type::new(dtype, Strength::Fixed)
    }

    pub fn of_input(dtype: DType, is_weak: bool) -> Type {
        Type::new(dtype, if is_weak { Strength::Literal } else { Strength::Fixed })
    }

    /// The type with which a statement that has a sum reads a tensor of this type.
    pub fn widened(self) -> Type {
        match self.dtype {
            I8 | I16 | I32 => Type { dtype: I64, widened_from: Some(self.dtype), ..self },
            _ => self,
        }
    }

    pub fn is_weak(self) -> bool {
        self.strength != Strength::Fixed
    }

    pub fn with(self, dtype: DType) -> Type {
        if dtype == self.dtype { self } else { Type::new(dtype, self.strength) }
    }

    /// The type in which two values meet.
    pub fn common(self, other: Type) -> Type {
        if self.widened_from.or(other.widened_from).is_some() {
            let unwidened = |ty: Type| Type::new(ty.widened_from.unwrap_or(ty.dtype), ty.strength);
            return unwidened(self).common(unwidened(other)).widened();
        }
        let (weaker, stronger) = if self.strength <= other.strength { (self, other) } else { (other, self) };
        let fixed = stronger.dtype;
        stronger.with(match weaker.dtype {
            dtype if weaker.is_weak() == stronger.is_weak() => promote(dtype, fixed),
            Bool => fixed,
            dtype if dtype.is_complex() && fixed.is_inexact() => promote(fixed, C64),
            _ if fixed.is_inexact() => fixed,
            dtype if dtype.is_integer() && fixed.is_integer() && weaker.strength == Strength::Literal => {
                fixed
            }
            dtype => dtype.widest(),
        })
    }

    /// The type of a reduction over values of this type.
    pub fn reduced_by(self, reduction: Reduction) -> Type {
        // A count of literals can outgrow a narrow type, as a size can.
        let strength = self.strength.max(Strength::Position);
        match (reduction, self.dtype) {
            (Reduction::Any | Reduction::All, _) => Type::new(Bool, strength),
            (Reduction::Sum, Bool) | (Reduction::Sum | Reduction::Prod, I8 | I16 | I32 | I64) => {
                Type::new(I64, strength)
            }
            _ => Type { strength, ..self },
        }
    }

    /// The type that `op` converts operands of this type to.
    pub fn as_operand_of(self, op: Op) -> Type {
        self.with(match (op, self.dtype) {
            (Op::Not | Op::And | Op::Or, _) => Bool,
            (_, dtype) if dtype.is_inexact() => dtype,
            (Op::Pow, Bool) if self.is_weak() => I64,
            (Op::Pow, Bool) => I8,
            (Op::Pow, dtype) => dtype,
            (Op::Div, _) => F64,
            (_, dtype) if op == Op::Sqrt || op.is_transcendental() => {
                if self.is_weak() {
                    F64
                } else {
                    promote(dtype, F16)
                }
            }
            (_, dtype) => dtype,
        })
    }
}

/// The smallest type that holds the values of both. `f64` counts as holding every integer.
fn promote(a: DType, b: DType) -> DType {
    let (low, high) = (a.min(b), a.max(b));
    if low == high || !high.is_inexact() {
        return high;
    }
    let needed = match low.real() {
        Bool | I8 => return high,
        I16 | F16 | BF16 | F32 => F32,
        _ => F64,
    };
    match needed.max(high.real()) {
        F32 if high.is_complex() => C64,
        _ if high.is_complex() => C128,
        real => real,
    }
}
