//! Prints expressions.

use itertools::Itertools;

use crate::element::{DType, Op, Scalar};
use crate::ir::print::Names;
use crate::ir::{Array, Cell, Expr, Function, Var};

/// The type of an array's cells.
pub fn cell_type(cell: Cell) -> String {
    match cell {
        Cell::Value(DType::Bool) => "u8".into(),
        Cell::Value(dtype) => dtype.to_string(),
        Cell::Index(width) => format!("u{}", 8 * width.size()),
    }
}

pub fn constant(value: Scalar) -> String {
    let (dtype, complex) = (value.dtype(), value.to_complex());
    let part = |part: f64| match dtype.real() {
        DType::F64 if part.is_finite() => format!("{part:?}"),
        DType::F64 => format!("sg::reinterpret<f64>({:#x}ULL)", part.to_bits()),
        _ if part.is_finite() => format!("{:?}f", part as f32),
        _ => format!("sg::reinterpret<f32>({:#x}U)", (part as f32).to_bits()),
    };
    match dtype {
        DType::Bool => value.to_string(),
        DType::I64 if value.to_i64() == i64::MIN => format!("(-{}LL - 1)", i64::MAX),
        DType::I64 => format!("{value}LL"),
        DType::I8 | DType::I16 | DType::I32 => format!("({dtype}){value}"),
        DType::F16 | DType::BF16 => format!("sg::cast<{dtype}>({})", part(complex.re)),
        DType::F32 | DType::F64 => part(complex.re),
        DType::F128 => unreachable!("plans in quadruple precision run on the host"),
        DType::C64 | DType::C128 => format!("{dtype}{{{}, {}}}", part(complex.re), part(complex.im)),
    }
}

pub struct Spelling<'f> {
    function: &'f Function,
    names: Names,
    /// Whether floating-point products and quotients report overflow and underflow to `range_flag`.
    checks_range: bool,
}

impl<'f> Spelling<'f> {
    pub fn new(function: &'f Function, checks_range: bool) -> Spelling<'f> {
        Spelling { function, names: Names::new(function, []), checks_range }
    }

    /// Users' names end in an underscore, as no keyword, macro or name of ours does.
    pub fn variable(&self, var: Var) -> String {
        format!("{}_", self.names.variable(var))
    }

    pub fn array(&self, array: Array) -> String {
        format!("{}_", self.names.array(array))
    }

    pub fn cell(&self, array: Array) -> Cell {
        self.function.arrays[array.0 as usize].1
    }

    /// An expression that may stand beside any operator.
    pub fn operand(&self, expr: &Expr) -> String {
        match self.spell(expr) {
            (text, true) => format!("({text})"),
            (text, false) => text,
        }
    }

    pub fn expr(&self, expr: &Expr) -> String {
        self.spell(expr).0
    }

    /// The text, and whether its outermost part is an operator.
    fn spell(&self, expr: &Expr) -> (String, bool) {
        match expr {
            Expr::Const(value) => {
                let text = constant(*value);
                let is_negative = text.starts_with('-');
                (text, is_negative)
            }
            Expr::Var(var) => (self.variable(*var), false),
            Expr::Load(array, at) => {
                let cast = match self.cell(*array) {
                    Cell::Value(DType::Bool) => "(bool)",
                    Cell::Value(_) => "",
                    Cell::Index(_) => "(i64)",
                };
                (format!("{cast}{}[{}]", self.array(*array), self.expr(at)), false)
            }
            Expr::Quotient(index, by) => (format!("sg::quotient<{by}>({})", self.expr(index)), false),
            Expr::Remainder(index, by) => (format!("sg::remainder<{by}>({})", self.expr(index)), false),
            Expr::Apply(op, operands) => self.apply(*op, operands),
        }
    }

    fn apply(&self, op: Op, operands: &[Expr]) -> (String, bool) {
        let dtype = self.function.type_of(&operands[operands.len() - 1]);
        let operand = |position: usize| self.operand(&operands[position]);
        let infix = |symbol: &str| (format!("{} {symbol} {}", operand(0), operand(1)), true);
        let call = |name: &str| {
            (format!("sg::{name}({})", operands.iter().map(|operand| self.expr(operand)).join(", ")), false)
        };
        match op {
            Op::Cast(to) => call(&format!("cast<{to}>")),
            Op::Where => (format!("{} ? {} : {}", operand(0), operand(1), operand(2)), true),
            Op::Not => (format!("!{}", operand(0)), true),
            Op::And => infix("&&"),
            Op::Or => infix("||"),
            Op::Mul | Op::Div if self.checks_range && dtype.is_inexact() => {
                let name = if op == Op::Mul { "checked_mul" } else { "checked_div" };
                (
                    format!(
                        "sg::{name}(range_flag, {}, {})",
                        self.expr(&operands[0]),
                        self.expr(&operands[1])
                    ),
                    false,
                )
            }
            _ if dtype.is_complex() => call(&format!("{op:?}").to_lowercase()),
            _ if op.is_comparison() => infix(op.name()),
            Op::Add | Op::Sub | Op::Mul | Op::Div if dtype.is_float() => infix(op.name()),
            Op::Neg if dtype.is_float() => (format!("-{}", operand(0)), true),
            Op::Floor | Op::Ceil if dtype.is_integer() => self.spell(&operands[0]),
            Op::Conj | Op::Real => self.spell(&operands[0]),
            Op::Imag => (constant(Scalar::zero(dtype)), false),
            _ => call(&format!("{op:?}").to_lowercase()),
        }
    }
}
