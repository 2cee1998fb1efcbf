//! Statements and control flow. Every loop tests at its bottom, behind one test on entry.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, Opcode, Value, types::I64};
use rustc_hash::FxHashMap;

use super::emitter::{Emitter, Slot};
use super::polling::count_straight_operations;
use crate::element::Op;
use crate::ir::{Expr, Stmt, Var};

/// The values that a `For` counts through.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: Value,
    pub end: Value,
    pub length: Length,
}

/// What is known of a loop's trip count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Exactly(i64),
    /// The loop is outermost, and tends to be long.
    Tile,
    /// The loop covers something like a sparse row, which is often very short.
    Row,
}

impl Emitter<'_> {
    pub fn statements(&mut self, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    pub fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Let(var, value) => {
                let value = self.value(value);
                self.declare(*var, value);
            }
            Stmt::Set(var, value) => {
                let value = self.value(value);
                self.write(*var, value);
            }
            Stmt::Accumulate(var, fold, value) => self.accumulate(*var, *fold, value, Self::value),
            Stmt::Store { array, at, value, fold } => self.store(*array, at, value, *fold),
            Stmt::For { var, start, end, independent, body } => {
                self.for_loop(*var, start, end, *independent, body);
            }
            Stmt::Loop(body) => self.open_loop(body),
            Stmt::Break => {
                let (exit, unreachable) = (self.exit.expect("a loop is open"), self.builder.create_block());
                self.ins().jump(exit, &[]);
                self.enter(unreachable);
            }
            Stmt::If { condition, then, otherwise } => {
                let condition = self.scalar(condition);
                self.either(condition, |this| this.statements(then), |this| this.statements(otherwise));
            }
            Stmt::Reserve(entries) => {
                let entries = self.scalar(entries);
                self.reserve(entries);
            }
            Stmt::Append { coordinate, value } => {
                let (coordinate, result) = (self.scalar(coordinate), self.value(value));
                self.append(coordinate, result, self.type_of(value));
            }
            Stmt::Scatter { coordinate, value } => self.scatter(coordinate, value),
            Stmt::Drain => self.drain(),
            &Stmt::Segments { positions, rows, entries, fold } => {
                self.segments(positions, rows, entries, fold)
            }
            Stmt::CloseFibre(prefix) => self.close_fibre(prefix),
        }
    }

    /// Continues in a block whose predecessors are all known.
    pub fn enter(&mut self, block: Block) {
        self.builder.seal_block(block);
        self.builder.switch_to_block(block);
    }

    /// Jumps to `target` unless the condition holds.
    pub fn leave_unless(&mut self, condition: Value, target: Block) {
        let next = self.builder.create_block();
        self.ins().brif(condition, next, &[], target, &[]);
        self.enter(next);
    }

    /// Emits code that ends at the block it is given, to which it may also jump early.
    pub fn region(&mut self, emit: impl FnOnce(&mut Self, Block)) {
        let done = self.builder.create_block();
        emit(self, done);
        self.ins().jump(done, &[]);
        self.enter(done);
    }

    pub fn either(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        self.region(|this, done| {
            let other = this.builder.create_block();
            this.leave_unless(condition, other);
            then(this);
            this.ins().jump(done, &[]);
            this.enter(other);
            otherwise(this);
        });
    }

    /// Emits code that runs when the condition fails, out of the way of the rest.
    pub fn rarely_unless(&mut self, condition: Value, emit: impl FnOnce(&mut Self)) {
        self.region(|this, done| {
            let rare = this.builder.create_block();
            this.builder.set_cold_block(rare);
            this.ins().brif(condition, done, &[], rare, &[]);
            this.enter(rare);
            emit(this);
        });
    }

    /// Counts from `start` in steps while below `limit`, at least once. Gives the first value not taken.
    pub fn count(
        &mut self,
        start: Value,
        limit: Value,
        step: i64,
        body: impl FnOnce(&mut Self, Value),
    ) -> Value {
        let (head, done) = (self.builder.create_block(), self.builder.create_block());
        let outer = std::mem::replace(&mut self.loop_start, self.builder.func.dfg.num_values());
        let index = self.builder.append_block_param(head, I64);
        self.ins().jump(head, &[start.into()]);
        self.builder.switch_to_block(head);
        body(self, index);
        let next = self.offset(index, step);
        let more = self.less(next, limit);
        self.ins().brif(more, head, &[next.into()], done, &[]);
        self.builder.seal_block(head);
        self.enter(done);
        self.loop_start = outer;
        next
    }

    pub fn less(&mut self, a: Value, b: Value) -> Value {
        self.ins().icmp(IntCC::SignedLessThan, a, b)
    }

    fn for_loop(&mut self, var: Var, start: &Expr, end: &Expr, independent: bool, body: &[Stmt]) {
        let fuel = self.fuel.filter(|_| count_straight_operations(start, end, body).is_none());
        let (start, end) = (self.scalar(start), self.scalar(end));
        let length = match self.constant_difference(end, start) {
            Some(trips) if trips <= 0 => return,
            Some(trips) => Length::Exactly(trips),
            None if self.loop_start == 0 => Length::Tile,
            None => Length::Row,
        };
        let span = Span { start, end, length };
        self.region(|this, done| {
            if !matches!(length, Length::Exactly(_)) {
                let runs = this.less(span.start, span.end);
                this.leave_unless(runs, done);
            }
            let body = this.hoist(var, body);
            match fuel {
                Some(fuel) => this.emit_polled_loop(fuel, var, span, independent, &body),
                None => this.emit_loop(var, span, independent, &body),
            }
        });
    }

    /// Emits a `For` that runs at least once, and whose `body` has nothing left to hoist.
    pub(super) fn emit_loop(&mut self, var: Var, span: Span, independent: bool, body: &[Stmt]) {
        self.sum_in_blocks(span, body, |this, span, body| {
            if independent && this.is_straight(var, body) {
                this.independent_loop(var, span, body);
            } else {
                this.plain_loop(var, span.start, span.end, body);
            }
        });
    }

    /// `a - b`, if everything but constants cancels, as in `(p + 1) * 4 - p * 4`.
    fn constant_difference(&self, a: Value, b: Value) -> Option<i64> {
        const MOST_STEPS: usize = 32;
        let (mut pending, mut terms, mut constant) = (vec![(a, 1i64), (b, -1)], FxHashMap::default(), 0i64);
        for _ in 0..MOST_STEPS {
            let Some((value, factor)) = pending.pop() else {
                return terms.values().all(|&factor| factor == 0).then_some(constant);
            };
            match self.binary(value) {
                _ if let Some(known) = self.known(value) => {
                    constant = constant.checked_add(known.checked_mul(factor)?)?
                }
                Some((Opcode::Iadd, [x, y])) => pending.extend([(x, factor), (y, factor)]),
                Some((Opcode::Isub, [x, y])) => pending.extend([(x, factor), (y, factor.checked_neg()?)]),
                Some((Opcode::Imul, [x, y] | [y, x])) if let Some(scale) = self.known(y) => {
                    pending.push((x, factor.checked_mul(scale)?));
                }
                _ => {
                    let total = terms.entry(value).or_insert(0i64);
                    *total = total.checked_add(factor)?;
                }
            }
        }
        None
    }

    /// Runs at least once.
    pub fn plain_loop(&mut self, var: Var, start: Value, end: Value, body: &[Stmt]) {
        self.count(start, end, 1, |this, index| this.iteration(var, index, body));
    }

    pub fn iteration(&mut self, var: Var, index: Value, body: &[Stmt]) {
        self.bind(var, Slot::Fixed(index.into()));
        self.statements(body);
    }

    /// A `Loop`. The tests that open it are made once before it and then at its bottom.
    fn open_loop(&mut self, body: &[Stmt]) {
        let tests: Vec<_> = body.iter().map_while(exit_test).collect();
        let (guarded, rest) = match body.split_at(tests.len()) {
            (_, [Stmt::If { condition, then, otherwise }, rest @ ..]) if otherwise[..] == [Stmt::Break] => {
                (Some((condition, then)), rest)
            }
            (_, rest) => (None, rest),
        };
        let test = |this: &mut Self, exit| {
            tests.iter().for_each(|condition| this.leave_when(condition, true, exit));
            guarded.iter().for_each(|(condition, _)| this.leave_when(condition, false, exit));
        };
        let (head, exit) = (self.builder.create_block(), self.builder.create_block());
        test(self, exit);
        let outer = (self.exit.replace(exit), self.loop_start);
        self.loop_start = self.builder.func.dfg.num_values();
        self.ins().jump(head, &[]);
        self.builder.switch_to_block(head);
        guarded.iter().for_each(|(_, then)| self.statements(then));
        self.statements(rest);
        self.fuel.into_iter().for_each(|fuel| self.end_open_iteration(fuel, body));
        test(self, exit);
        self.ins().jump(head, &[]);
        self.builder.seal_block(head);
        self.enter(exit);
        (self.exit, self.loop_start) = outer;
    }

    /// Jumps to `exit` if the condition has this outcome. Exits are rare, so each clause gets a branch.
    fn leave_when(&mut self, condition: &Expr, outcome: bool, exit: Block) {
        match condition {
            Expr::Apply(Op::Not, operands) => self.leave_when(&operands[0], !outcome, exit),
            Expr::Apply(op @ (Op::And | Op::Or), clauses) if outcome == (*op == Op::Or) => {
                clauses.iter().for_each(|clause| self.leave_when(clause, outcome, exit));
            }
            _ => {
                let (condition, next) = (self.scalar(condition), self.builder.create_block());
                let (then, otherwise) = if outcome { (exit, next) } else { (next, exit) };
                self.ins().brif(condition, then, &[], otherwise, &[]);
                self.enter(next);
            }
        }
    }
}

/// The condition of `if condition { break }`.
fn exit_test(statement: &Stmt) -> Option<&Expr> {
    match statement {
        Stmt::If { condition, then, otherwise } if then[..] == [Stmt::Break] && otherwise.is_empty() => {
            Some(condition)
        }
        _ => None,
    }
}
