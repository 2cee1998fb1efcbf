//! Speeds up independent loops with straight-line bodies.
//!
//! Transcendental functions are first taken out and applied to whole strips. What remains goes to
//! a wide primitive if it is one, and else is unrolled, in vectors where they pay.

mod group;
mod inline;
mod shape;
mod strips;
mod wide;

use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_frontend::Variable;
use itertools::Itertools;

use self::inline::{inline_lets, size, uses};
use self::shape::{Shape, Shapes};
use super::arithmetic::needs_call;
use super::control::{Length, Span};
use super::emitter::{Emitter, Operand, Parts, Slot};
use super::real::vector_of;
use crate::element::{DType, Op, Reduction};
use crate::ir::{Expr, Stmt, Var};

/// A body with more operations than this gains too little to repay compiling it several times.
const LARGEST_BODY: usize = 400;
/// About how many instructions an unrolled loop may have.
const UNROLLED_SIZE: usize = 36;
/// The most groups in one trip of an unrolled loop. Four accumulators hide an addition's latency.
const MOST_GROUPS: usize = 4;
/// A sparse row shorter than this takes only the plain loop, whose one exit is mispredicted least.
const SHORT_ROW: usize = 12;
/// The most iterations in one trip over a sparse row, whose tail is a large part of it.
const ROW_STEP: usize = 8;

/// A loop that is being unrolled.
struct Unrolling<'b> {
    var: Var,
    body: &'b [Stmt],
    shapes: Shapes,
    /// The variables that the body accumulates into.
    totals: Vec<(Var, Reduction)>,
    /// How many groups of lanes a trip has, each with its own partial totals.
    groups: usize,
}

impl Emitter<'_> {
    /// Whether an independent loop's body can be run for several iterations at once.
    pub fn is_straight(&self, var: Var, body: &[Stmt]) -> bool {
        let totals = totals(body);
        let reads_total = |statement| totals.iter().any(|&(total, _)| uses(statement, total) > 0);
        let is_simple = |statement: &Stmt| match statement {
            Stmt::Let(var, _) => !self.mutable[var.0 as usize],
            _ => matches!(statement, Stmt::Accumulate(..) | Stmt::Store { .. }),
        };
        // Calls gain nothing from unrolling, and partial products could leave even this type's range.
        let has_quads = body
            .iter()
            .flat_map(Stmt::expressions)
            .any(|expr| expr.any(&mut |part| self.type_of(part) == DType::F128));
        if !body.iter().all(is_simple)
            || has_quads
            || size(body) > LARGEST_BODY
            || body.iter().any(reads_total)
            || !totals.iter().map(|(total, _)| total).all_unique()
        {
            return false;
        }
        let shapes = Shapes::scalar(&self.declared, var, body);
        !body.iter().any(|statement| {
            matches!(statement, Stmt::Store { at, .. } if shapes.of(&self.declared, at) == Shape::Uniform)
        })
    }

    /// A loop that runs at least once, with a straight body that has nothing left to hoist.
    pub fn independent_loop(&mut self, var: Var, span: Span, body: &[Stmt]) {
        let body = inline_lets(body);
        if !self.strip_mine(var, span, &body) {
            self.vector_loop(var, span, &body);
        }
    }

    fn vector_loop(&mut self, var: Var, span: Span, body: &[Stmt]) {
        let shapes = Shapes::cheapest(&self.declared, var, body);
        let (lanes, cost, totals) = (shapes.lanes(), shapes.cost(&self.declared, body), totals(body));
        let most = match span.length {
            Length::Row => (ROW_STEP / lanes).clamp(1, MOST_GROUPS),
            _ => MOST_GROUPS,
        };
        let groups = 1 << (UNROLLED_SIZE / cost.max(1)).clamp(1, most).ilog2();
        let mut calls = |expr: &Expr| match expr {
            Expr::Apply(op, operands) => needs_call(*op, operands),
            _ => false,
        };
        let is_tiny = matches!(span.length, Length::Exactly(trips) if trips <= groups as i64);
        if body.iter().flat_map(Stmt::expressions).any(|expr| expr.any(&mut calls))
            || (lanes == 1 && (totals.is_empty() || groups == 1) && !is_tiny)
        {
            return self.plain_loop(var, span.start, span.end, body);
        }
        let unrolling = Unrolling { var, body, shapes, totals, groups };
        match span.length {
            Length::Exactly(trips) => {
                self.unless_wide(var, span, body, |this| this.counted_loop(&unrolling, span, trips))
            }
            _ => self.uncounted_loop(&unrolling, span),
        }
    }

    /// Whole trips, then single groups, then single iterations, with no tests but the loop's own.
    fn counted_loop(&mut self, unrolling: &Unrolling, span: Span, trips: i64) {
        let (lanes, groups) = (unrolling.shapes.lanes() as i64, unrolling.groups as i64);
        let step = lanes * groups;
        let looped = if trips > 2 * step { trips - trips % step } else { 0 };
        let grouped = trips - trips % lanes;
        self.with_partials(unrolling, groups.min(trips / lanes) as usize, |this, partials| {
            if looped > 0 {
                let limit = this.offset(span.start, looped);
                this.count(span.start, limit, step, |this, first| {
                    this.groups(unrolling, partials, first, groups)
                });
            }
            let first = this.offset(span.start, looped);
            this.groups(unrolling, partials, first, (grouped - looped) / lanes);
        });
        for iteration in grouped..trips {
            let index = self.offset(span.start, iteration);
            self.iteration(unrolling.var, index, unrolling.body);
        }
    }

    fn uncounted_loop(&mut self, unrolling: &Unrolling, span: Span) {
        let (&Unrolling { var, body, groups, .. }, lanes) = (unrolling, unrolling.shapes.lanes());
        let (step, next) = ((groups * lanes) as i64, self.variable(span.start));
        self.region(|this, done| {
            this.region(|this, tail| {
                let trips = this.ins().isub(span.end, span.start);
                let least = this.integer(this.value_type(trips), step.max(SHORT_ROW as i64));
                let is_long = this.compare(Op::Ge, trips, least);
                this.leave_unless(is_long, tail);
                this.builder.def_var(next, span.end);
                this.unless_wide(var, span, body, |this| {
                    this.with_partials(unrolling, groups, |this, partials| {
                        let whole = this.ins().band_imm_s(trips, -step);
                        let limit = this.ins().iadd(span.start, whole);
                        this.count(span.start, limit, step, |this, first| {
                            this.groups(unrolling, partials, first, groups as i64);
                        });
                        this.builder.def_var(next, limit);
                    });
                });
                let reached = this.builder.use_var(next);
                let unfinished = this.less(reached, span.end);
                this.leave_unless(unfinished, done);
            });
            let first = this.builder.use_var(next);
            this.plain_loop(var, first, span.end, body);
        });
    }

    /// Consecutive groups, which take turns with the sets of partial totals.
    fn groups(&mut self, unrolling: &Unrolling, partials: &[Vec<Parts<Variable>>], first: Value, count: i64) {
        for (group, partials) in (0..count).zip(partials.iter().cycle()) {
            for (&(total, _), &partial) in unrolling.totals.iter().zip(partials) {
                self.bind(total, Slot::Mutable(partial));
            }
            let first = self.offset(first, group * unrolling.shapes.lanes() as i64);
            self.group(&unrolling.shapes, unrolling.var, first, unrolling.body);
        }
    }

    /// Gives `emit` some sets of partial totals, and afterwards folds them into the real ones.
    fn with_partials(
        &mut self,
        unrolling: &Unrolling,
        sets: usize,
        emit: impl FnOnce(&mut Self, &[Vec<Parts<Variable>>]),
    ) {
        let totals = &unrolling.totals;
        let homes: Vec<Slot> = totals.iter().map(|(total, _)| self.slots[total.0 as usize].clone()).collect();
        let mut start = |&(total, fold): &(Var, Reduction)| {
            let dtype = self.type_of(&total.into());
            self.constant(fold.identity(dtype)).map(|mut identity| {
                if unrolling.shapes.packs(dtype) {
                    let ty = vector_of(self.value_type(identity));
                    identity = self.ins().splat(ty, identity);
                }
                self.variable(identity)
            })
        };
        let partials: Vec<Vec<_>> = (0..sets).map(|_| totals.iter().map(&mut start).collect()).collect();
        emit(self, &partials);
        for (k, (&(total, fold), home)) in totals.iter().zip(homes).enumerate() {
            self.bind(total, home);
            let values = partials.iter().map(|set| set[k].map(|part| self.builder.use_var(part))).collect();
            self.fold_partials(total, fold, values);
        }
    }

    fn fold_partials(&mut self, total: Var, fold: Reduction, values: Vec<Operand>) {
        let dtype = self.type_of(&total.into());
        let combine = |this: &mut Self, values: Vec<Operand>| {
            values.into_iter().tree_reduce(|a, b| this.operate(fold.op(), dtype, a, b))
        };
        let Some(folded) = combine(self, values) else { return };
        let ty = self.value_type(folded.re);
        let mut values = vec![self.read(total)];
        if ty.is_vector() {
            values.extend(
                (0..ty.lane_count()).map(|lane| Operand::from(self.ins().extractlane(folded.re, lane as u8))),
            );
        } else {
            values.push(folded);
        }
        let result = combine(self, values).expect("the total itself is there");
        self.write(total, result);
    }
}

fn totals(body: &[Stmt]) -> Vec<(Var, Reduction)> {
    let total = |statement: &Stmt| match statement {
        Stmt::Accumulate(var, fold, _) => Some((*var, *fold)),
        _ => None,
    };
    body.iter().filter_map(total).unique().collect()
}
