//! The scalar operations, and the one definition of what each computes.

use std::cmp::Ordering;

use num_complex::Complex64;

use super::{DType, Quad, Scalar};

/// An operation on scalars.
///
/// Operands have one type, apart from `Where`'s `bool` condition. Halves meet only `Cast`. `Not`,
/// `And` and `Or` take `bool`, which otherwise meets only casts, comparisons and `Where`. `Div`,
/// `Sqrt` and the transcendental functions but `Pow` take no integers, and complex numbers have no order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    Neg,
    Not,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    Sigmoid,
    Relu,
    Floor,
    Ceil,
    Conj,
    Real,
    Imag,
    Cast(DType),
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// Like `Max`, gives NaN if either operand is NaN.
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
    Where,
}

use Op::*;

impl Op {
    /// Every operation, with each cast.
    pub fn all() -> impl Iterator<Item = Op> {
        let unary = [
            Neg, Not, Abs, Sign, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Sigmoid, Relu, Floor, Ceil,
            Conj, Real, Imag,
        ];
        let others = [Add, Sub, Mul, Div, Pow, Min, Max, Eq, Ne, Lt, Le, Gt, Ge, And, Or, Where];
        unary.into_iter().chain(DType::ALL.map(Cast)).chain(others)
    }

    /// The function name or operator symbol in programs.
    pub fn name(self) -> &'static str {
        match self {
            Neg | Sub => "-",
            Not => "not",
            Abs => "abs",
            Sign => "sign",
            Sqrt => "sqrt",
            Exp => "exp",
            Expm1 => "expm1",
            Log => "log",
            Log1p => "log1p",
            Sin => "sin",
            Cos => "cos",
            Tanh => "tanh",
            Sigmoid => "sigmoid",
            Relu => "relu",
            Floor => "floor",
            Ceil => "ceil",
            Conj => "conj",
            Real => "real",
            Imag => "imag",
            Cast(dtype) => dtype.name(),
            Add => "+",
            Mul => "*",
            Div => "/",
            Pow => "^",
            Min => "min",
            Max => "max",
            Eq => "==",
            Ne => "!=",
            Lt => "<",
            Le => "<=",
            Gt => ">",
            Ge => ">=",
            And => "and",
            Or => "or",
            Where => "where",
        }
    }

    pub fn arity(self) -> usize {
        match self {
            Where => 3,
            Add | Sub | Mul | Div | Pow | Min | Max | And | Or => 2,
            _ if self.is_comparison() => 2,
            _ => 1,
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge)
    }

    pub fn is_transcendental(self) -> bool {
        matches!(self, Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Sigmoid | Pow)
    }

    /// Whether the operation is defined on operands of these types.
    pub fn takes(self, operands: &[DType]) -> bool {
        let values = match (self, operands) {
            _ if operands.len() != self.arity() => return false,
            (Cast(_), _) => return true,
            (Where, [DType::Bool, branches @ ..]) => branches,
            (Where, _) => return false,
            _ => operands,
        };
        let dtype = values[0];
        let is_defined = match self {
            Not | And | Or => dtype == DType::Bool,
            Where | Eq | Ne => true,
            Lt | Le | Gt | Ge => !dtype.is_complex(),
            Min | Max | Relu | Floor | Ceil => dtype.is_integer() || dtype.is_float(),
            _ if self != Pow && (self.is_transcendental() || matches!(self, Div | Sqrt)) => {
                dtype.is_inexact()
            }
            _ => dtype != DType::Bool,
        };
        is_defined && dtype.working() == dtype && values.iter().all(|&other| other == dtype)
    }

    /// The result's type, given that of the last operand.
    pub fn result_type(self, operand: DType) -> DType {
        match self {
            Cast(dtype) => dtype,
            Abs | Real | Imag => operand.real(),
            _ if self.is_comparison() => DType::Bool,
            _ => operand,
        }
    }

    /// Computes the operation.
    pub fn apply(self, operands: &[Scalar]) -> Scalar {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let (dtype, result) = (b.dtype(), self.result_type(b.dtype()));
        match self {
            Cast(to) => a.cast(to),
            Where => operands[if a.is_zero() { 2 } else { 1 }],
            Not => Scalar::truth(a.is_zero()),
            And => Scalar::truth(!a.is_zero() && !b.is_zero()),
            Or => Scalar::truth(!a.is_zero() || !b.is_zero()),
            _ if self.is_comparison() => Scalar::truth(self.holds(compare(a, b))),
            _ if dtype == DType::F128 => Scalar::quad(dtype, self.on_quads(a.to_quad(), b.to_quad())),
            _ if dtype.is_complex() => {
                Scalar::complex(result, self.on_complex(a.to_complex(), b.to_complex()))
            }
            _ if dtype.is_float() => Scalar::float(result, self.on_floats(a.to_f64(), b.to_f64())),
            _ => Scalar::integer(result, self.on_integers(a.to_i64(), b.to_i64())),
        }
    }

    fn holds(self, order: Option<Ordering>) -> bool {
        match order {
            Some(Ordering::Less) => matches!(self, Lt | Le | Ne),
            Some(Ordering::Equal) => matches!(self, Le | Ge | Eq),
            Some(Ordering::Greater) => matches!(self, Gt | Ge | Ne),
            None => self == Ne,
        }
    }

    /// Arithmetic on integers. A unary operation ignores `b`, here and below.
    pub fn on_integers(self, a: i64, b: i64) -> i64 {
        match self {
            Neg => a.wrapping_neg(),
            Abs => a.wrapping_abs(),
            Sign => a.signum(),
            Relu => a.max(0),
            Floor | Ceil | Conj | Real => a,
            Imag => 0,
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Pow => integer_power(a, b),
            Min => a.min(b),
            Max => a.max(b),
            _ => unreachable!("{self:?} takes no integers"),
        }
    }

    pub fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Neg => -a,
            Abs => a.abs(),
            Sign if a == 0.0 => 0.0,
            Sign => a.signum(),
            Sqrt => a.sqrt(),
            Exp => a.exp(),
            Expm1 => a.exp_m1(),
            Log => a.ln(),
            Log1p => a.ln_1p(),
            Sin => a.sin(),
            Cos => a.cos(),
            Tanh => a.tanh(),
            Sigmoid => 1.0 / (1.0 + (-a).exp()),
            Relu => Max.on_floats(a, 0.0),
            Floor => a.floor(),
            Ceil => a.ceil(),
            Conj | Real => a,
            Imag => 0.0,
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Pow => a.powf(b),
            Min | Max if a.is_nan() || b.is_nan() => f64::NAN,
            Min => a.min(b),
            Max => a.max(b),
            _ => unreachable!("{self:?} takes no floats"),
        }
    }

    /// A comparison gives 0 or 1. Functions that plans never regroup have only the precision of `f64`.
    #[inline]
    pub fn on_quads(self, a: Quad, b: Quad) -> Quad {
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Neg => -a,
            Abs => a.abs(),
            Pow if b == 2.0.into() => a * a,
            Min | Max => match a.compare(b) {
                Some(order) if order.is_lt() == (self == Min) => a,
                Some(_) => b,
                None => a + b,
            },
            _ if self.is_comparison() => f64::from(self.holds(a.compare(b))).into(),
            _ => self.on_floats(a.to_f64(), b.to_f64()).into(),
        }
    }

    pub fn on_complex(self, a: Complex64, b: Complex64) -> Complex64 {
        match self {
            Neg => -a,
            Abs => a.norm().into(),
            Sign if a == Complex64::ZERO => a,
            Sign => a / a.norm(),
            Sqrt => a.sqrt(),
            Exp => a.exp(),
            Expm1 if a.im == 0.0 => Complex64::new(a.re.exp_m1(), a.im),
            // Both are arranged so that a small argument keeps its digits.
            Expm1 => Complex64::new(
                a.re.exp_m1() * a.im.cos() - 2.0 * (a.im / 2.0).sin().powi(2),
                a.re.exp() * a.im.sin(),
            ),
            Log1p if a.norm() < 0.5 => {
                Complex64::new((2.0 * a.re + a.norm_sqr()).ln_1p() / 2.0, (a + 1.0).arg())
            }
            Log1p => (a + 1.0).ln(),
            Log => a.ln(),
            Sin => a.sin(),
            Cos => a.cos(),
            // The library's formula overflows long after the result has reached ±1.
            Tanh if a.re.abs() > 20.0 => a.re.signum().into(),
            Tanh => a.tanh(),
            // The exponential is taken on the side where it cannot overflow.
            Sigmoid if a.re < 0.0 => Div.on_complex(a.exp(), 1.0 + a.exp()),
            Sigmoid => Div.on_complex(Complex64::ONE, 1.0 + (-a).exp()),
            Conj => a.conj(),
            Real => a.re.into(),
            Imag => a.im.into(),
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div if b.im == 0.0 => a / b.re,
            Div => a.fdiv(b),
            Pow if b.im == 0.0 && b.re.fract() == 0.0 && b.re.abs() <= 100.0 => a.powi(b.re as i32),
            Pow if a == Complex64::ZERO && b.re > 0.0 => a,
            Pow => a.powc(b),
            _ => unreachable!("{self:?} takes no complex numbers"),
        }
    }
}

fn compare(a: Scalar, b: Scalar) -> Option<Ordering> {
    match a.dtype() {
        dtype if dtype.is_complex() => (a.to_complex() == b.to_complex()).then_some(Ordering::Equal),
        DType::F128 => a.to_quad().compare(b.to_quad()),
        dtype if dtype.is_float() => a.to_f64().partial_cmp(&b.to_f64()),
        _ => Some(a.to_i64().cmp(&b.to_i64())),
    }
}

/// Wraps on overflow. A negative exponent truncates the fraction towards zero.
fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        return if base.unsigned_abs() == 1 { integer_power(base, exponent & 1) } else { 0 };
    }
    let high = base.wrapping_pow(1 << 31).wrapping_pow((exponent >> 31) as u32);
    high.wrapping_mul(base.wrapping_pow((exponent & 0x7fff_ffff) as u32))
}

/// A way to fold many values into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reduction {
    Sum,
    Prod,
    Min,
    Max,
    Any,
    All,
}

impl Reduction {
    pub const ALL: [Reduction; 6] = [Self::Sum, Self::Prod, Self::Min, Self::Max, Self::Any, Self::All];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Prod => "prod",
            Self::Min => "min",
            Self::Max => "max",
            Self::Any => "any",
            Self::All => "all",
        }
    }

    /// The operation that folds two values.
    pub fn op(self) -> Op {
        match self {
            Self::Sum => Add,
            Self::Prod => Mul,
            Self::Min => Min,
            Self::Max => Max,
            Self::Any => Or,
            Self::All => And,
        }
    }

    /// The result of folding no values.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum | Self::Any => Scalar::zero(dtype),
            Self::Prod | Self::All => Scalar::one(dtype),
            Self::Min => Scalar::float(dtype, f64::INFINITY),
            Self::Max if dtype == DType::Bool => Scalar::zero(dtype),
            Self::Max => Scalar::float(dtype, f64::NEG_INFINITY),
        }
    }

    /// The result of folding `count` copies of `value`.
    pub fn repeat(self, value: Scalar, count: usize) -> Scalar {
        let dtype = value.dtype();
        match self {
            _ if count == 0 => self.identity(dtype),
            Self::Sum if dtype.is_inexact() && dtype != DType::F128 => {
                Scalar::complex(dtype, value.to_complex() * count as f64)
            }
            Self::Sum => Mul.apply(&[value, Scalar::integer(dtype, count as i64)]),
            Self::Prod if dtype.is_integer() => {
                Scalar::integer(dtype, integer_power(value.to_i64(), count as i64))
            }
            // A count past 2^53 would lose its parity as an exponent.
            Self::Prod if dtype.is_float() => {
                let sign = if count % 2 == 1 { value.to_f64() } else { 1.0 };
                Scalar::float(dtype, value.to_f64().abs().powf(count as f64).copysign(sign))
            }
            Self::Prod => Pow
                .apply(&[value.cast(dtype.widest()), Scalar::integer(dtype.widest(), count as i64)])
                .cast(dtype),
            _ => value,
        }
    }
}
