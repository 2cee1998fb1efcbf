//! Scalar values, and the guards that keep an absent zero from meeting NaN or infinity.

use super::cursor::absent;
use super::{Computed, Emitter};
use crate::element::{DType, Op, Scalar};
use crate::ir::Expr;
use crate::kernel::{Kind, Label, NodeId, Subscript, Value};
use crate::lang::checked::Affine;

impl Emitter<'_> {
    pub(super) fn computed(&self, node: NodeId) -> Computed {
        self.values[node].clone().expect("operands are scheduled before their users")
    }

    pub(super) fn coordinate_of(&self, label: Label) -> Expr {
        self.coordinates[label].clone().expect("a value is scheduled inside its labels' loops")
    }

    fn affine(&self, affine: &Affine) -> Expr {
        affine.terms.iter().fold(affine.offset.into(), |sum: Expr, &(label, coefficient)| {
            sum + self.coordinate_of(label) * coefficient
        })
    }

    pub(super) fn subscript(&self, subscript: &Subscript) -> Expr {
        match subscript {
            Subscript::Label(label) => self.coordinate_of(*label),
            Subscript::Affine(affine) => self.affine(affine),
        }
    }

    pub(super) fn read(&mut self, read: usize) -> Computed {
        let (operand, place) = (self.operands[read], self.places[self.nest.walkers[read]].clone());
        let (fill, name) = (operand.ty.fill, format!("{}_value", self.names.reads[read].name));
        let may_be_absent =
            place.present.is_some() || place.probed.is_some() || operand.ty.format.is_padded();
        let hollow = operand.hollow || (may_be_absent && fill.is_zero());
        let expr = match (place.probed, self.spread[read]) {
            _ if place.present == Some(absent()) => fill.into(),
            (Some(coordinate), Some(row)) => row.at(coordinate),
            _ => {
                let position = if operand.ty.format.is_uniform() { 0.into() } else { place.position };
                // Loading wherever that is safe, and selecting after, avoids a branch on presence.
                let selected = place.present.clone().filter(|_| fill.dtype() == fill.dtype().working());
                let guard = if selected.is_some() { place.valid } else { place.present };
                let loaded = self.guarded(&name, guard, self.arrays[read].values.at(position), fill.into());
                selected.map_or(loaded.clone(), |present| present.select(loaded, fill))
            }
        };
        Computed { expr: self.bind(&name, expr), hollow, nonzero: operand.nonzero && !may_be_absent }
    }

    pub(super) fn compute(&mut self, value: &Value) {
        let node = &self.kernel.nodes[value.node];
        let solid = |expr: Expr| Computed { expr, hollow: false, nonzero: false };
        let computed = match &node.kind {
            Kind::Const(constant) => solid((*constant).into()),
            Kind::Index(label) => solid(self.coordinate_of(*label)),
            Kind::Constraint(constraint) => solid(
                self.affine(&constraint.affine).binary(if constraint.equality { Op::Eq } else { Op::Ge }, 0),
            ),
            Kind::Read(read) => self.read(*read),
            Kind::Apply(op, operands) => self.apply(*op, operands, node.dtype),
            Kind::Absorb(_, operands) => self.apply(Op::Add, operands, node.dtype),
            Kind::Reduce(_, body) => {
                let expr = self.fold(value.loops.as_ref().expect("a reduction has loops"), false);
                // A fold that skips entries may meet none at all.
                let skips = self.operands.iter().any(|operand| operand.is_sparse());
                Computed {
                    hollow: skips || self.values[*body].as_ref().is_none_or(|body| body.hollow),
                    ..solid(expr)
                }
            }
        };
        self.values[value.node] = Some(Computed { expr: self.bind("t", computed.expr), ..computed });
    }

    /// The condition of a node that is 1 where it holds and 0 elsewhere.
    fn as_mask(&self, node: NodeId) -> Option<Expr> {
        let Kind::Apply(Op::Cast(_), operand) = &self.kernel.nodes[node].kind else { return None };
        Some(
            self.values[operand[0]]
                .clone()
                .filter(|_| self.kernel.nodes[operand[0]].dtype == DType::Bool)?
                .expr,
        )
    }

    fn apply(&self, op: Op, nodes: &[NodeId], dtype: DType) -> Computed {
        let operands: Vec<Computed> = nodes.iter().map(|&node| self.computed(node)).collect();
        let zero = Scalar::zero(dtype);
        let is_zero = |operand: &Computed| matches!(operand.expr, Expr::Const(value) if value.is_zero());
        let absent_zero = Computed { expr: zero.into(), hollow: true, nonzero: false };
        let always = Expr::from(Scalar::truth(true));
        match (op, &operands[..]) {
            (Op::Ne, [tested, other]) if tested.nonzero && is_zero(other) => {
                return Computed { expr: always, hollow: false, nonzero: true };
            }
            // A sum over nothing is a literal zero, and must hide NaN as an absent one does.
            (Op::Mul, [a, b]) if is_zero(a) || is_zero(b) => return absent_zero,
            (Op::Div, [a, _]) if is_zero(a) => return absent_zero,
            (Op::Where, [condition, then, _]) if condition.expr == always => return then.clone(),
            _ => {}
        }
        let selects = match op {
            Op::Cast(_) => self.kernel.nodes[nodes[0]].dtype == DType::Bool,
            Op::Where => operands[1..].iter().any(is_zero),
            _ => false,
        };
        // A quotient is zero by absence only through its numerator.
        let hollow =
            selects || operands.iter().take(if op == Op::Div { 1 } else { 3 }).any(|operand| operand.hollow);
        let mask = (0..2)
            .filter(|_| op == Op::Mul)
            .find_map(|side| Some((self.as_mask(nodes[side])?, &operands[1 - side])));
        if let Some((condition, other)) = mask {
            let masked = || Computed {
                expr: condition.clone().select(other.expr.clone(), zero),
                hollow,
                nonzero: false,
            };
            return if condition == always { other.clone() } else { masked() };
        }
        let annihilating = match op {
            Op::Mul if dtype.is_inexact() => 2,
            Op::Div => 1,
            _ => 0,
        };
        let is_harmless =
            |other: &Expr| matches!(other, Expr::Const(value) if value.to_complex().is_normal());
        let mut expr = Expr::Apply(op, operands.iter().map(|operand| operand.expr.clone()).collect());
        for side in
            (0..annihilating).filter(|&side| operands[side].hollow && !is_harmless(&operands[1 - side].expr))
        {
            let (factor, other) = (operands[side].expr.clone(), operands[1 - side].expr.clone());
            // It may be a mask, whose one must not spread an infinity to the other part as NaN.
            if dtype.is_complex() && op == Op::Mul {
                expr = factor.clone().binary(Op::Eq, Scalar::one(dtype)).select(other, expr);
            }
            expr = factor.binary(Op::Eq, zero).select(zero, expr);
        }
        Computed { expr, hollow, nonzero: false }
    }
}
