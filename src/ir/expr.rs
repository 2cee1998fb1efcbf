use std::ops::{Add, Div, Mul, Rem, Sub};

use super::{Array, Var};
use crate::element::{DType, Op, Scalar};

/// A value. The operators build index arithmetic and fold its constants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Const(Scalar),
    Var(Var),
    Load(Array, Box<Expr>),
    /// Follows [`Op::apply`], except that a back end may fuse a multiplication with an addition.
    Apply(Op, Vec<Expr>),
    /// An index divided by a positive constant, rounded down.
    Quotient(Box<Expr>, i64),
    /// What that division leaves, which is never negative.
    Remainder(Box<Expr>, i64),
}

impl Expr {
    pub fn apply<const N: usize>(op: Op, operands: [Expr; N]) -> Expr {
        Expr::Apply(op, operands.into())
    }

    pub fn binary(self, op: Op, other: impl Into<Expr>) -> Expr {
        Expr::apply(op, [self, other.into()])
    }

    /// `then` where this condition holds, and else `otherwise`.
    pub fn select(self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        Expr::apply(Op::Where, [self, then.into(), otherwise.into()])
    }

    /// The value of a constant index.
    pub fn as_index(&self) -> Option<i64> {
        match self {
            Expr::Const(value) if value.dtype() == DType::I64 => Some(value.to_i64()),
            _ => None,
        }
    }

    fn arithmetic(self, op: Op, other: Expr) -> Expr {
        match (op, self.as_index(), other.as_index()) {
            (_, Some(a), Some(b)) => op.on_integers(a, b).into(),
            (Op::Add | Op::Sub, _, Some(0)) | (Op::Mul, _, Some(1)) | (Op::Mul, Some(0), _) => self,
            (Op::Add, Some(0), _) | (Op::Mul, Some(1), _) | (Op::Mul, _, Some(0)) => other,
            _ => self.binary(op, other),
        }
    }
}

impl Array {
    pub fn at(self, position: impl Into<Expr>) -> Expr {
        Expr::Load(self, Box::new(position.into()))
    }
}

impl From<Scalar> for Expr {
    fn from(value: Scalar) -> Expr {
        Expr::Const(value)
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Expr {
        Expr::Const(Scalar::integer(DType::I64, value))
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Expr {
        Expr::Var(var)
    }
}

impl<T: Into<Expr>> Add<T> for Expr {
    type Output = Expr;
    fn add(self, other: T) -> Expr {
        self.arithmetic(Op::Add, other.into())
    }
}

impl<T: Into<Expr>> Sub<T> for Expr {
    type Output = Expr;
    fn sub(self, other: T) -> Expr {
        self.arithmetic(Op::Sub, other.into())
    }
}

impl<T: Into<Expr>> Mul<T> for Expr {
    type Output = Expr;
    fn mul(self, other: T) -> Expr {
        self.arithmetic(Op::Mul, other.into())
    }
}

impl Div<i64> for Expr {
    type Output = Expr;
    fn div(self, divisor: i64) -> Expr {
        match self.as_index() {
            Some(value) => value.div_euclid(divisor).into(),
            None if divisor == 1 => self,
            None => Expr::Quotient(Box::new(self), divisor),
        }
    }
}

impl Rem<i64> for Expr {
    type Output = Expr;
    fn rem(self, divisor: i64) -> Expr {
        match self.as_index() {
            Some(value) => value.rem_euclid(divisor).into(),
            None if divisor == 1 => 0.into(),
            None => Expr::Remainder(Box::new(self), divisor),
        }
    }
}
