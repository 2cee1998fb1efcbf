//! Interruption of generated loops.
//!
//! A function that polls keeps a count of *fuel*, in rough scalar operations. An innermost loop subtracts all
//! its work before it starts, so its body is the same as without polling. A loop that contains others tests the
//! fuel on its back edge, and calls [`runtime::poll_interrupt`] when none is left.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, StackSlot, Value};

use super::control::{Length, Span};
use super::emitter::Emitter;
use super::runtime;
use crate::backend::cpu::sink::Sink;
use crate::ir::{Expr, Stmt, Var};

/// The operations between two polls: about a millisecond's worth.
const POLL_INTERVAL: i64 = 1 << 22;
/// An innermost loop that can exceed this many operations is split into chunks of one interval.
const MAX_UNPOLLED_COST: i64 = 16 * POLL_INTERVAL;
/// A loop with constant bounds and at most this many operations counts as straight-line code.
const MAX_STRAIGHT_COST: i64 = 1 << 12;
/// The operations that a transcendental function counts as.
const CALL_COST: i64 = 16;

/// Makes a function poll for an interruption.
#[derive(Clone, Copy, Debug)]
pub struct Polling {
    /// A bound on the trip count of each of its loops.
    pub max_trip_count: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Fuel {
    /// In memory, since the loops that poll have no register to spare.
    remaining: StackSlot,
    max_trip_count: i64,
}

/// The work in one iteration of a loop.
#[derive(Clone, Copy)]
struct BodyCost {
    /// Without those of the nested loops that subtract their own.
    operations: i64,
    /// Whether there are such loops.
    has_loops: bool,
}

impl BodyCost {
    fn of(body: &[Stmt]) -> BodyCost {
        let is_call = |expr: &Expr| matches!(expr, Expr::Apply(op, _) if op.is_transcendental());
        let count_operations =
            |expr: &Expr| expr.count(&|_| true) as i64 + CALL_COST * expr.count(&is_call) as i64;
        let mut cost = BodyCost { operations: 1, has_loops: false };
        for statement in body {
            cost.operations += statement.expressions().into_iter().map(count_operations).sum::<i64>();
            match statement {
                Stmt::If { then, otherwise, .. } => {
                    for branch in [then, otherwise].map(|branch| BodyCost::of(branch)) {
                        cost.operations += branch.operations;
                        cost.has_loops |= branch.has_loops;
                    }
                }
                Stmt::For { start, end, body, .. }
                    if let Some(operations) = count_straight_operations(start, end, body) =>
                {
                    cost.operations += operations;
                }
                Stmt::For { .. } | Stmt::Loop(_) => cost.has_loops = true,
                _ => {}
            }
        }
        cost
    }
}

/// The operations of a whole `For`, if it counts as straight-line code.
pub(super) fn count_straight_operations(start: &Expr, end: &Expr, body: &[Stmt]) -> Option<i64> {
    let (Expr::Const(start), Expr::Const(end)) = (start, end) else { return None };
    let (trip_count, cost) = (end.to_i64().saturating_sub(start.to_i64()).max(0), BodyCost::of(body));
    Some(trip_count.saturating_mul(cost.operations))
        .filter(|&total| !cost.has_loops && total <= MAX_STRAIGHT_COST)
}

impl Emitter<'_> {
    pub(super) fn start_polling(&mut self, polling: Polling) {
        let max_trip_count = polling.max_trip_count.try_into().unwrap_or(i64::MAX);
        let fuel = Fuel { remaining: self.stack_slot(size_of::<i64>()), max_trip_count };
        self.refill_fuel(fuel);
        self.fuel = Some(fuel);
    }

    fn refill_fuel(&mut self, fuel: Fuel) {
        let interval = self.integer(I64, POLL_INTERVAL);
        self.ins().stack_store(I64, interval, fuel.remaining, 0);
    }

    /// Emits a `For` that runs at least once, and accounts for its work.
    pub(super) fn emit_polled_loop(
        &mut self,
        fuel: Fuel,
        var: Var,
        span: Span,
        independent: bool,
        body: &[Stmt],
    ) {
        let BodyCost { operations, has_loops } = BodyCost::of(body);
        if has_loops {
            self.count(span.start, span.end, 1, |this, index| {
                this.iteration(var, index, body);
                this.consume_fuel(fuel, None, operations);
                this.poll(fuel);
            });
            return;
        }
        let trip_count = self.ins().isub(span.end, span.start);
        let max_trip_count =
            if let Length::Exactly(trips) = span.length { trips } else { fuel.max_trip_count };
        if max_trip_count.saturating_mul(operations) <= MAX_UNPOLLED_COST {
            self.consume_fuel(fuel, Some(trip_count), operations);
            return self.emit_loop(var, span, independent, body);
        }
        // A power of two, so that only the last chunk has a scalar tail.
        let chunk_length = 1 << (POLL_INTERVAL / operations).max(1).ilog2();
        let length = if span.length == Length::Row { Length::Row } else { Length::Tile };
        let zero = self.integer(I64, 0);
        self.count(zero, trip_count, chunk_length, |this, offset| {
            let (left, full) = (this.ins().isub(trip_count, offset), this.integer(I64, chunk_length));
            let (start, chunk_trips) = (this.ins().iadd(span.start, offset), this.ins().smin(left, full));
            let end = this.ins().iadd(start, chunk_trips);
            this.consume_fuel(fuel, Some(chunk_trips), operations);
            this.emit_loop(var, Span { start, end, length }, independent, body);
            this.poll(fuel);
        });
    }

    /// Accounts for one iteration of a `Loop`, whose trip count is not known beforehand.
    pub(super) fn end_open_iteration(&mut self, fuel: Fuel, body: &[Stmt]) {
        let BodyCost { operations, has_loops } = BodyCost::of(body);
        self.consume_fuel(fuel, None, operations);
        if has_loops || fuel.max_trip_count.saturating_mul(operations) > MAX_UNPOLLED_COST {
            self.poll(fuel);
        }
    }

    /// Subtracts `operations`, once or for each of `trip_count` iterations.
    fn consume_fuel(&mut self, fuel: Fuel, trip_count: Option<Value>, operations: i64) {
        let consumed = match trip_count {
            Some(trip_count) => self.ins().imul_imm_u(trip_count, operations),
            None => self.integer(I64, operations),
        };
        let before = self.ins().stack_load(I64, I64, fuel.remaining, 0);
        let after = self.ins().isub(before, consumed);
        self.ins().stack_store(I64, after, fuel.remaining, 0);
    }

    /// If no fuel is left, polls, and returns from the function if the caller has asked to stop.
    fn poll(&mut self, fuel: Fuel) {
        let remaining = self.ins().stack_load(I64, I64, fuel.remaining, 0);
        let has_fuel = self.ins().icmp_imm_s(IntCC::SignedGreaterThan, remaining, 0);
        self.rarely_unless(has_fuel, |this| {
            this.call_rarely(runtime::poll_interrupt as *const (), &[this.sink]);
            let interrupted = this.field(offset_of!(Sink, interrupted));
            let continues = this.ins().icmp_imm_u(IntCC::Equal, interrupted, 0);
            this.return_unless(continues, |_| {});
            let resumed = this.builder.current_block().expect("a block is open");
            this.builder.set_cold_block(resumed);
            this.refill_fuel(fuel);
        });
    }
}
