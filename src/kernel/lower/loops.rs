//! The shapes of loop: over a range, over one fibre, and merges of several.

use super::cursor::{Arrival, Cursor, absent};
use super::flat::matrix;
use super::{Emitter, Receiver};
use crate::element::{DType, MAX_NARROW_TERMS, Op, Reduction};
use crate::ir::{Expr, Stmt, Var};
use crate::kernel::{Kind, Lattice, Loop, Role, Scope, Target};

/// An intersection gallops instead of probing once the walked side is this many times the longer.
const GALLOP_RATIO: i64 = 32;

/// One emission of a loop.
#[derive(Clone)]
struct Pass<'l> {
    of: &'l Loop,
    receiver: Receiver,
    depth: usize,
    /// Counts the coordinates visited.
    visits: Option<Var>,
    /// The range of coordinates. `None` is the axis's own limit.
    low: Option<Expr>,
    high: Option<Expr>,
    drivers: Vec<Cursor>,
    /// Cursors that keep up with the loop without choosing its coordinates.
    followers: Vec<Cursor>,
    probed: Option<usize>,
}

impl Emitter<'_> {
    /// Emits a folding loop and returns its result. A `ranged` one covers the caller's range only.
    pub(super) fn fold(&mut self, of: &Loop, ranged: bool) -> Expr {
        let Role::Fold { fold, skipped } = of.role else { unreachable!("a writing loop has no value") };
        let dtype = fold.identity.dtype();
        let (total, visits) = if let Some(totals) = self.folded[of.label] {
            let row = self.coordinate_of(self.nest.outer().expect("a flat nest has rows"));
            let is_floored = fold.identity != fold.reduction.identity(fold.identity.dtype());
            let total = if is_floored {
                totals.at(row).binary(fold.reduction.op(), fold.identity)
            } else {
                totals.at(row)
            };
            (
                self.declare(fold.reduction.name(), total),
                skipped.map(|_| self.open_cursor(matrix(of), 1).remaining()),
            )
        } else {
            // The accumulator of a flat nest's row loop receives every entry of those rows.
            let is_long = self.kernel.extents[of.label] > MAX_NARROW_TERMS || !self.nest.flat.is_empty();
            let accumulator =
                if fold.reduction == Reduction::Sum && is_long { dtype.accumulator() } else { dtype };
            let (total, visits) = (
                self.declare(fold.reduction.name(), fold.identity.cast(accumulator)),
                skipped.map(|_| self.declare("visited", 0)),
            );
            self.emit_loop(of, Receiver::Accumulator(total, fold.reduction), usize::from(!ranged), visits);
            (total, visits.map(Expr::from))
        };
        if let (Some(skipped), Some(visits)) = (skipped, visits) {
            let all = if ranged { Expr::from(Var::END) - Var::START } else { self.extent(of) };
            let count = self.bind("skipped", all - visits);
            let wide = dtype.widest();
            let share = match fold.reduction {
                Reduction::Sum => Expr::apply(Op::Cast(dtype), [count.clone()]).binary(Op::Mul, skipped),
                Reduction::Prod => {
                    let power = Expr::from(skipped.cast(wide))
                        .binary(Op::Pow, Expr::apply(Op::Cast(wide), [count.clone()]));
                    Expr::apply(Op::Cast(dtype), [power])
                }
                _ => skipped.into(),
            };
            self.when(count.binary(Op::Gt, 0), |emitter| {
                emitter.push(Stmt::Accumulate(total, fold.reduction, share))
            });
        }
        self.function.cast(total.into(), dtype)
    }

    /// Emits a loop that stands inside `depth` others. The outermost covers the caller's range.
    pub(super) fn emit_loop(&mut self, of: &Loop, receiver: Receiver, depth: usize, visits: Option<Var>) {
        if of.lattice == Lattice::Join(Vec::new()) {
            return;
        }
        if depth == 0 && self.flat_loops(of, receiver) {
            return;
        }
        let (low, high) = self.range(of, depth == 0);
        let cursors: Vec<Cursor> =
            of.iterated().map(|descent| self.open_cursor(descent.walker, descent.level)).collect();
        let (mut drivers, followers): (Vec<_>, Vec<_>) =
            cursors.into_iter().partition(|cursor| of.lattice.is_driven_by(cursor.walker));
        for cursor in &mut drivers {
            if let Some(low) = &low {
                self.bisect(cursor, low);
            }
            if let Some(high) = &high {
                let last = self.fork(cursor);
                self.seek(&last, high);
                cursor.end = last.at.into();
            }
        }
        let pass = Pass { of, receiver, depth, visits, low, high, drivers, followers, probed: None };
        if matches!(receiver, Receiver::Result) && self.appends_in(depth) {
            let most = of.lattice.evaluate(
                &|walker| pass.driver(walker).remaining(),
                &|a, b| a.binary(Op::Min, b),
                &|a, b| a + b,
            );
            let (low, high) = self.limits(&pass);
            self.push(Stmt::Reserve(most.unwrap_or_else(|| (high - low).binary(Op::Max, 0))));
        }
        match (&pass.drivers[..], of.probed) {
            ([], _) => self.over_range(&pass),
            ([only], _) if self.is_unique(of, only) => self.over_fibre(&pass),
            (_, Some(spread)) => {
                let walked: Vec<Cursor> =
                    pass.drivers.iter().filter(|cursor| cursor.walker != spread).cloned().collect();
                let is_long = walked[0]
                    .remaining()
                    .binary(Op::Gt, pass.driver(spread).remaining() * GALLOP_RATIO + GALLOP_RATIO);
                let probing = Pass { drivers: walked, probed: Some(spread), ..pass.clone() };
                self.branch(is_long, |emitter| emitter.merge(&pass), |emitter| emitter.over_fibre(&probing));
            }
            ([a, b], _) if self.is_simple_union(&pass) => self.unite(&pass, [a, b]),
            _ => self.merge(&pass),
        }
    }

    fn is_unique(&self, of: &Loop, cursor: &Cursor) -> bool {
        of.iterated().all(|descent| {
            descent.walker != cursor.walker || self.operands[descent.walker].is_unique(descent.level)
        })
    }

    fn extent(&self, of: &Loop) -> Expr {
        (self.kernel.extents[of.label] as i64).into()
    }

    fn limits(&self, pass: &Pass) -> (Expr, Expr) {
        (pass.low.clone().unwrap_or(0.into()), pass.high.clone().unwrap_or_else(|| self.extent(pass.of)))
    }

    /// The part of the axis that the caller's range and the loop's constraints leave.
    fn range(&mut self, of: &Loop, ranged: bool) -> (Option<Expr>, Option<Expr>) {
        let (mut low, mut high) =
            (ranged.then_some(Expr::Var(Var::START)), ranged.then_some(Expr::Var(Var::END)));
        for &node in &of.bounds {
            let Kind::Constraint(constraint) = &self.kernel.nodes[node].kind else {
                unreachable!("bounds are constraints")
            };
            for sign in if constraint.equality { &[1, -1][..] } else { &[1] } {
                // `own * label + rest >= 0`, with each label not yet bound at its most favourable.
                let (mut own, mut rest) = (0, Expr::from(sign * constraint.affine.offset));
                for &(label, coefficient) in &constraint.affine.terms {
                    let coefficient = sign * coefficient;
                    match &self.coordinates[label] {
                        _ if label == of.label => own = coefficient,
                        Some(coordinate) => rest = rest + coordinate.clone() * coefficient,
                        None => rest = rest + coefficient.max(0) * (self.kernel.extents[label] as i64 - 1),
                    }
                }
                if own > 0 {
                    low = Some(low.unwrap_or(0.into()).binary(Op::Max, Expr::from(0) - rest / own));
                } else {
                    high = Some(high.unwrap_or_else(|| self.extent(of)).binary(Op::Min, rest / -own + 1));
                }
            }
        }
        (low.map(|low| self.bind("low", low)), high.map(|high| self.bind("high", high)))
    }

    fn over_range(&mut self, pass: &Pass) {
        let var = self.variable(&self.names.labels[pass.of.label], DType::I64);
        let (start, end) = self.limits(pass);
        let body = self.block(|emitter| emitter.visit(pass, var.into(), Vec::new()));
        self.push(Stmt::For { var, start, end, independent: self.is_independent(pass), body });
    }

    fn over_fibre(&mut self, pass: &Pass) {
        let cursor = &pass.drivers[0];
        let each = Cursor { at: self.variable("p", DType::I64), ..cursor.clone() };
        // Counting outside keeps the body free to vectorize.
        let mut pass = pass.clone();
        if let Some(visits) = pass.visits.take_if(|_| pass.of.scope.required.is_empty()) {
            self.set(visits, cursor.remaining());
        }
        let body = self.block(|emitter| {
            let coordinate = emitter.coordinate(&each, each.at);
            let coordinate = emitter.bind(&emitter.names.labels[pass.of.label], coordinate);
            emitter.visit(
                &pass,
                coordinate,
                vec![Arrival { cursor: each.clone(), present: None, next: None }],
            );
        });
        let independent = self.is_independent(&pass);
        self.push(Stmt::For {
            var: each.at,
            start: cursor.at.into(),
            end: cursor.end.clone(),
            independent,
            body,
        });
    }

    /// Takes the least coordinate of a union and the greatest of an intersection, until the drivers agree.
    fn merge(&mut self, pass: &Pass) {
        let body = self.block(|emitter| {
            let found: Vec<Expr> = pass.drivers.iter().map(|cursor| emitter.peek(cursor)).collect();
            let of_walker = |walker| {
                found[pass.drivers.iter().position(|cursor| cursor.walker == walker).expect("a driver")]
                    .clone()
            };
            let candidate = pass
                .of
                .lattice
                .evaluate(&of_walker, &|a, b| a.binary(Op::Max, b), &|a, b| a.binary(Op::Min, b));
            let candidate =
                emitter.bind(&emitter.names.labels[pass.of.label], candidate.expect("a merge has drivers"));
            emitter.break_if(candidate.clone().binary(Op::Ge, emitter.extent(pass.of)));
            let visit = |emitter: &mut Self| {
                let mut arrivals = Vec::new();
                for (cursor, found) in pass.drivers.iter().zip(&found) {
                    let is_sure = pass.of.lattice.conjuncts().contains(&Lattice::Stored(cursor.walker));
                    arrivals.push(emitter.arrive(cursor, (!is_sure).then(|| found.clone()), &candidate));
                }
                emitter.visit(pass, candidate.clone(), arrivals.clone());
                arrivals.iter().for_each(|arrival| emitter.advance(arrival));
            };
            if pass.of.lattice.is_plain_union() {
                return visit(emitter);
            }
            let least =
                found.iter().cloned().reduce(|a, b| a.binary(Op::Min, b)).expect("a merge has drivers");
            let catch_up =
                |emitter: &mut Self| pass.drivers.iter().for_each(|cursor| emitter.seek(cursor, &candidate));
            emitter.branch(least.binary(Op::Lt, candidate.clone()), catch_up, visit);
        });
        self.push(Stmt::Loop(body));
    }

    fn is_simple_union(&self, pass: &Pass) -> bool {
        let ends_here = |cursor: &Cursor| cursor.level + 1 == self.operands[cursor.walker].depth();
        pass.of.lattice.is_plain_union()
            && pass.drivers.iter().all(ends_here)
            && pass.of.scope.loops().next().is_none()
    }

    /// An innermost union of two, with a body for each point of its lattice. It beats selecting.
    fn unite(&mut self, pass: &Pass, pair: [&Cursor; 2]) {
        let case = |emitter: &mut Self, present: [bool; 2], coordinate: &Expr| {
            let arrival = |side: usize| Arrival {
                cursor: pair[side].clone(),
                present: (!present[side]).then(absent),
                next: None,
            };
            let arrivals = [0, 1].map(arrival);
            emitter.visit(pass, coordinate.clone(), arrivals.to_vec());
            arrivals
                .iter()
                .filter(|arrival| arrival.present.is_none())
                .for_each(|arrival| emitter.advance(arrival));
        };
        let next = |emitter: &mut Self, cursor: &Cursor| {
            emitter.break_if(Expr::from(cursor.at).binary(Op::Ge, cursor.end.clone()));
            emitter.bind(&emitter.names.labels[pass.of.label], emitter.coordinate(cursor, cursor.at))
        };
        let both = self.block(|emitter| {
            let [a, b] = pair.map(|cursor| next(emitter, cursor));
            emitter.branch(
                a.clone().binary(Op::Lt, b.clone()),
                |emitter| case(emitter, [true, false], &a),
                |emitter| {
                    let is_second = b.clone().binary(Op::Lt, a.clone());
                    emitter.branch(
                        is_second,
                        |emitter| case(emitter, [false, true], &b),
                        |emitter| case(emitter, [true, true], &a),
                    );
                },
            );
        });
        self.push(Stmt::Loop(both));
        for (side, cursor) in pair.into_iter().enumerate() {
            let rest = self.block(|emitter| {
                let coordinate = next(emitter, cursor);
                case(emitter, [side == 0, side == 1], &coordinate);
            });
            self.push(Stmt::Loop(rest));
        }
    }

    /// The body of a loop, at one coordinate.
    fn visit(&mut self, pass: &Pass, coordinate: Expr, mut arrivals: Vec<Arrival>) {
        let (scope, drivers) = (&pass.of.scope, arrivals.len());
        for cursor in &pass.followers {
            self.seek(cursor, &coordinate);
            let found = self.peek(cursor);
            arrivals.push(self.arrive(cursor, Some(found), &coordinate));
        }
        self.coordinates[pass.of.label] = Some(coordinate);
        self.descend(scope, &arrivals, pass.probed);
        let found = scope.required.iter().filter_map(|&walker| {
            self.places[walker].valid = None;
            self.places[walker].present.take()
        });
        let found = found.reduce(|a, b| a.binary(Op::And, b));
        self.when(found, |emitter| {
            if let Some(visits) = pass.visits {
                emitter.push(Stmt::Accumulate(visits, Reduction::Sum, 1.into()));
            }
            emitter.scope(scope, pass.of.body, pass.receiver, pass.depth + 1);
        });
        self.coordinates[pass.of.label] = None;
        arrivals[drivers..].iter().for_each(|arrival| self.advance(arrival));
    }

    fn is_independent(&self, pass: &Pass) -> bool {
        fn spreads(scope: &Scope) -> bool {
            !scope.spreads.is_empty() || scope.loops().any(|inner| spreads(&inner.scope))
        }
        let writes_apart =
            pass.of.label < self.kernel.rank && !matches!(self.nest.target, Target::Assembled(_));
        pass.followers.is_empty() && (pass.of.role != Role::Write || writes_apart) && !spreads(&pass.of.scope)
    }
}

impl Pass<'_> {
    fn driver(&self, walker: usize) -> &Cursor {
        self.drivers
            .iter()
            .find(|cursor| cursor.walker == walker)
            .expect("each walker in a lattice has a cursor")
    }
}
