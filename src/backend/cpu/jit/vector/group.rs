//! Emits a few consecutive iterations together, one in each lane of a 128-bit vector.

use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::shape::{Shape, Shapes};
use crate::backend::cpu::jit::emitter::{Emitter, Operand, Slot, register_type};
use crate::backend::cpu::jit::memory::Place;
use crate::backend::cpu::jit::real::vector_of;
use crate::element::{DType, Op};
use crate::ir::{Array, Cell, Expr, Stmt, Var};

impl Emitter<'_> {
    /// The iterations from `first` on, statement by statement.
    pub(super) fn group(&mut self, shapes: &Shapes, var: Var, first: Value, body: &[Stmt]) {
        self.bind(var, Slot::Ramp(first));
        let packed = |this: &mut Self, expr: &Expr| Operand::from(this.packed(shapes, expr));
        for statement in body {
            match (statement, shapes.is_packed(&self.declared, statement)) {
                (Stmt::Let(var, value), _) => {
                    let slot = match shapes.of(&self.declared, value) {
                        Shape::Uniform => Slot::Fixed(self.value(value)),
                        Shape::Ramp => Slot::Ramp(self.scalar(value)),
                        Shape::Lanes => Slot::Lanes(self.each_lane(shapes, |this| this.value(value))),
                        Shape::Packed => Slot::Packed(self.packed(shapes, value)),
                    };
                    self.bind(*var, slot);
                }
                (Stmt::Accumulate(var, fold, value), true) => self.accumulate(*var, *fold, value, packed),
                (Stmt::Store { array, at, value, fold }, true) => {
                    let (ty, index) = (self.vector_type(shapes, value), self.scalar(at));
                    let place = self.place(*array, index, shapes.lanes());
                    let result = match fold {
                        Some(fold) => self.fold_into(*fold, value, packed, |this| {
                            this.read_lanes(*array, ty, place).into()
                        }),
                        None => packed(self, value),
                    };
                    let is_mask = self.cell(*array) == Cell::Value(DType::Bool);
                    let cells = if is_mask { self.indicator(ty, result.re) } else { result.re };
                    self.put(place, cells);
                }
                _ => self.each_lane(shapes, |this| this.statement(statement)),
            }
        }
    }

    fn read_lanes(&mut self, array: Array, ty: Type, place: Place) -> Value {
        let cells = self.get(ty, place);
        if self.cell(array) == Cell::Value(DType::Bool) { self.is_nonzero(cells) } else { cells }
    }

    fn each_lane<T, C: FromIterator<T>>(
        &mut self,
        shapes: &Shapes,
        mut emit: impl FnMut(&mut Self) -> T,
    ) -> C {
        let in_lane = |lane| {
            self.lane = lane;
            emit(self)
        };
        let results = (0..shapes.lanes()).map(in_lane).collect();
        self.lane = 0;
        results
    }

    fn vector_type(&self, shapes: &Shapes, expr: &Expr) -> Type {
        vector_of(match self.type_of(expr) {
            DType::Bool => Type::int(128 / shapes.lanes() as u16).expect("a lane has whole bytes"),
            dtype => register_type(dtype),
        })
    }

    /// The value in every lane, whatever its shape.
    fn packed(&mut self, shapes: &Shapes, expr: &Expr) -> Value {
        let ty = self.vector_type(shapes, expr);
        let element = |this: &mut Self| {
            let value = this.scalar(expr);
            if this.type_of(expr) == DType::Bool { this.ins().bmask(ty.lane_type(), value) } else { value }
        };
        match (shapes.of(&self.declared, expr), expr) {
            (Shape::Uniform, _) => {
                let value = element(self);
                self.ins().splat(ty, value)
            }
            (Shape::Packed, Expr::Var(var)) if let Slot::Packed(vector) = self.slots[var.0 as usize] => {
                vector
            }
            (Shape::Packed, Expr::Load(array, at)) => {
                let index = self.scalar(at);
                let place = self.place(*array, index, shapes.lanes());
                self.read_lanes(*array, ty, place)
            }
            (Shape::Packed, Expr::Apply(Op::Cast(to), operand)) => {
                let value = self.packed(shapes, &operand[0]);
                match self.type_of(&operand[0]) {
                    from if from == *to => value,
                    DType::Bool => self.indicator(ty, value),
                    _ if *to == DType::Bool => self.is_nonzero(value),
                    _ => self.ins().fcvt_from_sint(ty, value),
                }
            }
            (Shape::Packed, Expr::Apply(op, operands)) => {
                self.apply(*op, operands, |this: &mut Self, operand: &Expr| {
                    this.packed(shapes, operand).into()
                })
                .re
            }
            _ => {
                let elements: Vec<Value> = self.each_lane(shapes, element);
                let first = self.ins().splat(ty, elements[0]);
                (1..elements.len())
                    .fold(first, |vector, k| self.ins().insertlane(vector, elements[k], k as u8))
            }
        }
    }
}
