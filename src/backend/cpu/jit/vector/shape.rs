//! Decides how each value of a straight-line loop is held across several iterations.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::cpu::jit::arithmetic::needs_call;
use crate::element::{DType, Op};
use crate::ir::{Array, Cell, Expr, Function, Stmt, Var};

/// How a value differs between the iterations that run together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Uniform,
    /// An index that rises by one each iteration.
    Ramp,
    /// Computed by scalar code for each iteration.
    Lanes,
    /// Computed in one vector.
    Packed,
}

pub(super) struct Shapes {
    /// The bytes in a lane. Elements of other sizes are never packed.
    size: usize,
    /// Of the variables that the loop declares.
    variables: FxHashMap<Var, Shape>,
}

impl Shapes {
    pub fn new(function: &Function, var: Var, body: &[Stmt], size: usize) -> Shapes {
        let mut shapes = Shapes { size, variables: FxHashMap::from_iter([(var, Shape::Ramp)]) };
        for statement in body {
            if let Stmt::Let(var, value) = statement {
                shapes.variables.insert(*var, shapes.of(function, value));
            }
        }
        shapes
    }

    /// Shapes in which nothing is packed.
    pub fn scalar(function: &Function, var: Var, body: &[Stmt]) -> Shapes {
        Shapes::new(function, var, body, 0)
    }

    /// The shapes that need the fewest instructions an iteration.
    pub fn cheapest(function: &Function, var: Var, body: &[Stmt]) -> Shapes {
        let candidates = [0, 8, 4, 2, 1].map(|size| Shapes::new(function, var, body, size));
        let price = |shapes: &Shapes| {
            // Vectors must earn the extra code and the longer tail.
            let margin = if shapes.size == 0 { 3 } else { 4 };
            margin * shapes.cost(function, body) * 16 / shapes.lanes()
        };
        candidates.into_iter().min_by_key(price).expect("there are candidates")
    }

    pub fn lanes(&self) -> usize {
        16usize.checked_div(self.size).unwrap_or(1)
    }

    pub fn packs(&self, dtype: DType) -> bool {
        (dtype.is_integer() || matches!(dtype, DType::F32 | DType::F64)) && dtype.size() == self.size
    }

    pub fn of(&self, function: &Function, expr: &Expr) -> Shape {
        use Shape::*;
        let operands: SmallVec<Shape, 3> =
            expr.operands().iter().map(|operand| self.of(function, operand)).collect();
        match (expr, &operands[..]) {
            (Expr::Var(var), _) => self.variables.get(var).copied().unwrap_or(Uniform),
            _ if operands.iter().all(|&shape| shape == Uniform) => Uniform,
            (Expr::Apply(Op::Add | Op::Sub, _), [Ramp, Uniform])
            | (Expr::Apply(Op::Add, _), [Uniform, Ramp]) => Ramp,
            (Expr::Load(array, _), [Ramp]) if self.packs_cells(function, *array) => Packed,
            (Expr::Apply(op, arguments), _) if !needs_call(*op, arguments) => {
                let from = function.type_of(&arguments[arguments.len() - 1]);
                let (to, any_packed) = (op.result_type(from), operands.contains(&Packed));
                let fits = |dtype| self.packs(dtype) || (dtype == DType::Bool && any_packed);
                // Floats are worth packing for their arithmetic alone. Integers are mostly indices.
                let worthwhile = any_packed || from.is_float();
                let has_instruction = match op {
                    Op::Cast(_) => {
                        !(from.is_float() && to.is_integer()) && (from, to) != (DType::I64, DType::F64)
                    }
                    _ => from != DType::Bool || !op.is_comparison(),
                };
                if fits(from) && (fits(to) || to == DType::Bool) && worthwhile && has_instruction {
                    Packed
                } else {
                    Lanes
                }
            }
            _ => Lanes,
        }
    }

    fn packs_cells(&self, function: &Function, array: Array) -> bool {
        matches!(function.arrays[array.0 as usize].1, Cell::Value(dtype) if self.packs(dtype) || (dtype, self.size) == (DType::Bool, 1))
    }

    /// Whether the statement is done for all lanes at once.
    pub fn is_packed(&self, function: &Function, statement: &Stmt) -> bool {
        match statement {
            Stmt::Let(_, value) => self.of(function, value) == Shape::Packed,
            Stmt::Accumulate(_, _, value) => self.packs(function.type_of(value)),
            Stmt::Store { array, at, .. } => {
                self.packs_cells(function, *array) && self.of(function, at) == Shape::Ramp
            }
            _ => false,
        }
    }

    /// About how many instructions one group of iterations takes.
    pub fn cost(&self, function: &Function, body: &[Stmt]) -> usize {
        let cost = |statement: &Stmt| {
            let packed = self.is_packed(function, statement);
            let own =
                usize::from(!matches!(statement, Stmt::Let(..))) * if packed { 1 } else { self.lanes() };
            let operand = |expr| {
                if packed {
                    self.packed_cost(function, expr)
                } else {
                    self.lanes() * self.lane_cost(function, expr)
                }
            };
            own + statement.expressions().into_iter().map(operand).sum::<usize>()
        };
        body.iter().map(cost).sum()
    }

    fn packed_cost(&self, function: &Function, expr: &Expr) -> usize {
        match self.of(function, expr) {
            Shape::Uniform | Shape::Ramp => 0,
            Shape::Lanes => self.lanes() * (self.lane_cost(function, expr) + 1) - 1,
            Shape::Packed => {
                weight(expr) + expr.operands().iter().map(|x| self.packed_cost(function, x)).sum::<usize>()
            }
        }
    }

    fn lane_cost(&self, function: &Function, expr: &Expr) -> usize {
        match (self.of(function, expr), expr) {
            (Shape::Uniform | Shape::Ramp, _) => 0,
            (Shape::Packed, Expr::Var(_)) => 1,
            _ => weight(expr) + expr.operands().iter().map(|x| self.lane_cost(function, x)).sum::<usize>(),
        }
    }
}

fn weight(expr: &Expr) -> usize {
    match expr {
        Expr::Var(_) => 0,
        Expr::Apply(Op::Div | Op::Sqrt, _) => 8,
        Expr::Apply(Op::Min | Op::Max | Op::Sign, _) => 3,
        _ => 1,
    }
}
