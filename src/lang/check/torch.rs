//! PyTorch's type promotion, as casts in the program.
//!
//! Gradients of the rewritten program then need no rules of their own.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::promote::{Strength, Type};
use crate::Result;
use crate::element::{DType, Op, Reduction};
use crate::lang::Program;
use crate::lang::syntax::{Expr, Kind, Literal, Statement, View};

impl Program {
    /// The program with casts that give each operation the element type that it has in PyTorch.
    ///
    /// `input_type` gives an input's element type, and whether it is a bare number.
    /// `default_float` is the value of `torch.get_default_dtype()`.
    #[doc(hidden)]
    pub fn with_torch_promotion(
        &self,
        input_type: &dyn Fn(&str) -> Option<(DType, bool)>,
        default_float: DType,
    ) -> Result<Program> {
        let mut promoter =
            Promoter { types: FxHashMap::default(), default_float, widens: false, cast_count: 0 };
        for name in self.inputs() {
            // Checking reports the missing input.
            let Some((dtype, is_weak)) = input_type(name) else { return Ok(self.clone()) };
            promoter.types.insert(name, Type::of_input(dtype, is_weak));
        }
        let mut statements = self.statements.clone();
        for (position, statement) in statements.iter_mut().enumerate() {
            let name = &self.statements[position].name.text;
            let reads_result =
                |expr: &Expr| matches!(&expr.kind, Kind::Read(read) if read.tensor.text == *name);
            let is_read = || self.statements[position..].iter().flat_map(Statement::walk).any(reads_result);
            let may_stay_weak = statement.axes.is_empty() && (!self.outputs.contains(&position) || is_read());
            let ty = promoter.promote_statement(statement, may_stay_weak);
            promoter.types.insert(name, ty);
        }
        match promoter.cast_count {
            0 => Ok(self.clone()),
            _ => Program::from_statements(&statements, self.outputs()),
        }
    }
}

/// The type of a subexpression, and whether it has a free index as a tensor of one or more axes does.
#[derive(Clone, Copy)]
struct Operand {
    ty: Type,
    has_axes: bool,
}

struct Promoter<'a> {
    types: FxHashMap<&'a str, Type>,
    default_float: DType,
    /// Whether the current statement reads integers as `i64`.
    widens: bool,
    cast_count: usize,
}

/// Orders the categories bool, integer, floating point and complex.
fn rank_category(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_inexact()) + u8::from(dtype.is_complex())
}

impl Promoter<'_> {
    /// The default type of the category of `dtype`, which is floating point or complex.
    fn find_default(&self, dtype: DType) -> DType {
        match self.default_float {
            DType::F64 => dtype.widest(),
            _ if dtype.is_complex() => DType::C64,
            default => default,
        }
    }

    /// As `torch.result_type`.
    fn find_common(&self, left: Operand, right: Operand) -> Operand {
        let priority = |operand: Operand| (!operand.ty.is_weak(), operand.has_axes);
        let (low, high) = if priority(left) <= priority(right) { (left, right) } else { (right, left) };
        let (low_dtype, high_dtype) = (low.ty.dtype, high.ty.dtype);
        let native = left.ty.common(right.ty);
        let ty = if low.ty.is_weak() {
            let takes_default = !high.ty.is_weak() && low_dtype.is_inexact() && !high_dtype.is_inexact();
            if takes_default { Type::fixed(self.find_default(low_dtype)) } else { native }
        } else if low_dtype.is_inexact() != high_dtype.is_inexact() {
            Type::fixed(low_dtype.max(high_dtype))
        } else if low.has_axes == high.has_axes || self.widens && native.dtype.is_integer() {
            native
        } else if rank_category(low_dtype) <= rank_category(high_dtype) {
            high.ty
        } else if high_dtype.is_inexact() {
            high.ty.common(Type::fixed(DType::C64))
        } else {
            low.ty
        };
        Operand { ty, has_axes: left.has_axes || right.has_axes }
    }

    fn insert_cast(&mut self, expr: &mut Expr, dtype: DType) {
        let operand =
            Expr { kind: std::mem::replace(&mut expr.kind, Kind::Chain(Vec::new())), span: expr.span };
        expr.kind = Kind::Apply(Op::Cast(dtype), vec![operand]);
        self.cast_count += 1;
    }

    /// The type of `op` on `operands`, and whether the language's own rules would give another.
    fn resolve_operation(&self, op: Op, operands: &[Operand]) -> (Operand, bool) {
        let common = operands.iter().copied().reduce(|left, right| self.find_common(left, right));
        let mut result = common.expect("there is an operand");
        let native =
            operands.iter().map(|operand| operand.ty).reduce(Type::common).expect("there is an operand");
        let native = native.as_operand_of(op);
        let converted = result.ty.as_operand_of(op);
        result.ty = match converted.dtype {
            // Narrowing an integer would change the outcome of a comparison.
            dtype if dtype.is_integer() && op.is_comparison() => native,
            dtype if dtype.is_inexact() && !result.ty.dtype.is_inexact() && !result.ty.is_weak() => {
                Type::fixed(self.default_float)
            }
            _ => converted,
        };
        (result, result.ty.dtype != native.dtype)
    }

    /// Halves are computed in `f32`, so an operand is not rounded to a half.
    fn convert_operand(&mut self, expr: &mut Expr, from: Type, to: Type) {
        if !from.is_weak() && from.dtype != to.dtype {
            self.insert_cast(expr, to.dtype.working());
        }
    }

    /// Promotes `parts` and converts them to the operand type of `op`, which it returns.
    fn promote_operands(&mut self, op: Op, mut parts: Vec<&mut Expr>) -> Operand {
        let mut operands = Vec::new();
        for part in &mut parts {
            operands.push(self.promote_expr(part));
        }
        let (result, needs_casts) = self.resolve_operation(op, &operands);
        for (part, operand) in parts.into_iter().zip(operands).filter(|_| needs_casts) {
            self.convert_operand(part, operand.ty, result.ty);
        }
        result
    }

    fn promote_chain(&mut self, chain: &mut Vec<(Op, Expr)>) -> Operand {
        let mut remaining = std::mem::take(chain).into_iter();
        let (leading, mut first) = remaining.next().expect("a chain has operands");
        let (span, mut total) = (first.span, self.promote_expr(&mut first));
        chain.push((leading, first));
        for (op, mut expr) in remaining {
            let operand = self.promote_expr(&mut expr);
            let (result, needs_casts) = self.resolve_operation(op, &[total, operand]);
            if needs_casts {
                if chain.len() > 1 && total.ty.dtype != result.ty.dtype {
                    *chain = vec![(leading, Expr { kind: Kind::Chain(std::mem::take(chain)), span })];
                }
                self.convert_operand(&mut chain[0].1, total.ty, result.ty);
                self.convert_operand(&mut expr, operand.ty, result.ty);
            }
            chain.push((op, expr));
            total = result;
        }
        total
    }

    fn promote_expr(&mut self, expr: &mut Expr) -> Operand {
        let ty = match &mut expr.kind {
            Kind::Literal(literal) => {
                let dtype = match literal {
                    Literal::Bool(_) => DType::Bool,
                    Literal::Integer(_) => DType::I64,
                    Literal::Float(_) => DType::F64,
                    Literal::Imaginary(_) => DType::C128,
                };
                Type::new(dtype, Strength::Literal)
            }
            Kind::Index(_) | Kind::Size(_) => Type::POSITION,
            Kind::Read(read) => match self.types[read.tensor.text.as_str()] {
                _ if read.view == View::Stored => Type::fixed(DType::Bool),
                ty if read.widens.unwrap_or(self.widens) => ty.widened(),
                ty => ty,
            },
            Kind::Chain(chain) => return self.promote_chain(chain),
            Kind::Apply(Op::Cast(dtype), operands) => {
                return Operand { ty: Type::fixed(*dtype), ..self.promote_expr(&mut operands[0]) };
            }
            Kind::Apply(op, operands) => {
                let (condition, values) = operands.split_at_mut(usize::from(*op == Op::Where));
                let has_axes = condition.first_mut().is_some_and(|part| self.promote_expr(part).has_axes);
                let result = self.promote_operands(*op, values.iter_mut().collect_vec());
                let ty = result.ty.with(op.result_type(result.ty.dtype));
                return Operand { ty, has_axes: has_axes || result.has_axes };
            }
            Kind::Concat(_, parts) => {
                self.promote_operands(Op::Add, parts.iter_mut().map(|part| &mut part.1).collect()).ty
            }
            Kind::Reduce(reduction, _, body) => {
                let mut ty = self.promote_expr(body).ty;
                if (*reduction, ty.dtype) == (Reduction::Prod, DType::Bool) {
                    self.insert_cast(body, DType::I64);
                    ty = Type::fixed(DType::I64);
                }
                ty.reduced_by(*reduction)
            }
        };
        Operand { ty, has_axes: !expr.free_indices().is_empty() }
    }

    fn promote_statement(&mut self, statement: &mut Statement, may_stay_weak: bool) -> Type {
        self.widens = statement.widens_integers();
        let earlier_cast_count = self.cast_count;
        let ty = self.promote_expr(&mut statement.value).ty;
        if let Some(like) = &statement.like {
            let like = self.types[like.text.as_str()];
            return Type::fixed(if like.is_weak() && !like.dtype.is_inexact() {
                DType::F64
            } else {
                like.dtype
            });
        } else if ty.is_weak() && may_stay_weak {
            return ty;
        }
        let dtype =
            if ty.is_weak() && ty.dtype.is_inexact() { self.find_default(ty.dtype) } else { ty.dtype };
        let is_unrounded_half = dtype != dtype.working() && self.cast_count > earlier_cast_count;
        if dtype != ty.dtype || is_unrounded_half {
            self.insert_cast(&mut statement.value, dtype);
        }
        Type::fixed(dtype)
    }
}
