//! Counts the work in a nest, from the statistics of its operands.

mod turns;

use std::rc::Rc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::recipe::{Layout, Recipe};
use crate::backend::{LAST_CACHE_BYTES, Unit, Work};
use crate::element::{DType, Op};
use crate::ir::Listing;
use crate::kernel::{Descent, Entry, Kernel, Kind, Label, Loop, Nest, Role, Scope, Target, Value, Writing};
use crate::rules::Spread;

/// Arrays up to these sizes stay in the first- and second-level cache.
const NEAREST_BYTES: f64 = 32e3;
const NEAR_BYTES: f64 = 1e6;

/// A shorter loop gains nothing from vectors.
const SHORTEST_VECTOR_LOOP: f64 = 8.0;
/// The share of candidates that survive an intersection or a search.
const SURVIVORS: f64 = 0.5;

/// What a flat loop pays for each row, as shares of what it takes to start a loop over the row: to spread a value,
/// to fold, and besides for either if the row is longer than a vector.
const ROW_SPREAD: f64 = 0.15;
const ROW_FOLD: f64 = 0.3;
const LONG_ROW: f64 = 0.4;

/// The share of a scatter's time that is left when it sets no marks.
const UNMARKED: f64 = 0.6;
/// A fibre with this many entries costs as much to put in order, for each entry, as a conversion does.
const SORTED_AT_ONCE: f64 = 64.0;

/// The handicap of a reduction outside every loop, which can be neither fused nor summed in tiles.
const UNDIVIDED: f64 = 2.0;

/// An operation in software quadruple precision, with its share of the sum around it, in calls of a function.
const QUAD_OPERATION: f64 = 3.0;

/// How many of a step's bytes miss the last cache.
pub fn distant(bytes: f64) -> f64 {
    (bytes - LAST_CACHE_BYTES).max(0.0)
}

pub fn count(kernel: &Kernel, operands: &[Rc<Recipe>], nest: &Nest, result: &Layout, threads: usize) -> Work {
    let spreads =
        kernel.extents.iter().enumerate().map(|(label, &extent)| Spread::even(label, extent)).collect();
    let mut counter = Counter { kernel, operands, nest, result, spreads, work: Work::default() };
    counter.scope(&nest.entry, 1.0, None, true);
    let mut work = counter.work;
    let is_private = nest.writing == Writing::Fold && nest.outer().is_some_and(|label| label >= kernel.rank);
    let passes = if is_private { (threads * threads) as f64 } else { 1.0 };
    work[Unit::Byte] += result.bytes * passes;
    let read: f64 =
        operands.iter().unique_by(|operand| operand.stored().id).map(|operand| operand.layout.bytes).sum();
    work[Unit::DistantByte] += distant(read + result.bytes);
    match nest.target {
        Target::Assembled(_) => {
            work[Unit::Step] += 20.0;
            if let Writing::Workspace(listing) = nest.writing {
                count_listing(listing, result, &mut work);
            }
            work[Unit::Move] += if result.ty.format().is_padded() { 4.0 * result.entries.count } else { 0.0 };
        }
        _ => work[Unit::Vector] += if nest.blank.is_some() { result.bytes * passes } else { 0.0 },
    }
    work
}

/// What it takes to get a result's entries out of a workspace.
fn count_listing(listing: Listing, result: &Layout, work: &mut Work) {
    let (entries, last) = (result.entries.count, result.ty.format().axes().last().expect("it is sparse"));
    let (fibres, extent) = (work[Unit::Fibre].max(1.0), result.ty.shape()[last] as f64);
    work[Unit::Append] += 3.0 * entries;
    match listing {
        Listing::Marked => work[Unit::FibreStart] += 2.0 * fibres * extent.max(1.0).log(64.0).ceil(),
        Listing::Sorted => {
            work[Unit::FibreStart] += fibres;
            work[Unit::Sort] += entries * (entries / fibres / SORTED_AT_ONCE).clamp(0.1, 8.0);
        }
        Listing::Scanned => {
            work[Unit::Vector] += 4.0 * fibres * extent * result.ty.dtype().size().max(4) as f64
        }
    }
}

struct Counter<'a> {
    kernel: &'a Kernel,
    operands: &'a [Rc<Recipe>],
    nest: &'a Nest,
    result: &'a Layout,
    /// How the turns of the loops so far are spread over each label.
    spreads: SmallVec<Spread, 6>,
    work: Work,
}

/// What a scope knows of its own loop.
#[derive(Clone, Copy)]
struct Turning {
    label: Label,
    /// Whether it counts through a range, and so meets dense cells in order.
    is_range: bool,
    is_vector: bool,
}

impl Counter<'_> {
    fn jump(&mut self, bytes: f64, count: f64) {
        match bytes {
            ..NEAREST_BYTES => {}
            ..NEAR_BYTES => self.work[Unit::NearJump] += count,
            _ => self.work[Unit::FarJump] += count,
        }
    }

    fn operation(&mut self, unit: Unit, size: usize, turns: f64, is_vector: bool) {
        match unit {
            Unit::Scalar if is_vector => self.work[Unit::Vector] += turns * size as f64,
            Unit::Function if is_vector => self.work[Unit::VectorFunction] += turns,
            Unit::Divide if is_vector => self.work[unit] += turns * size as f64 / 16.0,
            _ => self.work[unit] += turns,
        }
    }

    /// `delivers` tells the scopes of the nest's own chain from those of inner reductions.
    fn scope(&mut self, scope: &Scope, turns: f64, turning: Option<Turning>, delivers: bool) {
        let is_vector = turning.is_some_and(|turning| turning.is_vector);
        for descents in scope.descents.chunk_by(|a, b| a.walker == b.walker) {
            self.descend(descents, turns, turning);
        }
        let turns = if scope.required.is_empty() { turns } else { turns * SURVIVORS };
        for &walker in &scope.spreads {
            self.work[Unit::FibreStart] += 2.0 * turns;
            self.work[Unit::Scatter] +=
                turns * self.fibre(walker, self.operands[walker].layout.ty.rank() - 1);
        }
        for value in &scope.values {
            let node = &self.kernel.nodes[value.node];
            let unit = match node.kind {
                Kind::Const(_) | Kind::Index(_) => continue,
                Kind::Apply(..) | Kind::Absorb(..) | Kind::Reduce(..) if node.dtype == DType::F128 => {
                    self.work[Unit::Function] += QUAD_OPERATION * turns;
                    Unit::Scalar
                }
                _ if self.is_function(&node.kind) => Unit::Function,
                Kind::Apply(Op::Div | Op::Sqrt, _) => Unit::Divide,
                _ => Unit::Scalar,
            };
            self.operation(unit, node.dtype.size().max(4), turns, is_vector);
            let starts = if turning.is_some() { turns } else { UNDIVIDED };
            value.loops.iter().for_each(|inner| self.repeat(inner, starts, false));
        }
        let writes = delivers && scope.next.as_ref().is_none_or(|next| next.role != Role::Write);
        if writes {
            self.write(turns, turning);
        }
        scope.next.iter().for_each(|next| self.repeat(next, turns, delivers && !writes));
    }

    fn is_function(&self, kind: &Kind) -> bool {
        let is_two =
            |node: usize| matches!(self.kernel.nodes[node].kind, Kind::Const(power) if power.to_f64() == 2.0);
        matches!(kind, Kind::Apply(op, operands) if op.is_transcendental() && !(*op == Op::Pow && is_two(operands[1])))
    }

    /// One walker's descents in one scope.
    fn descend(&mut self, descents: &[Descent], turns: f64, turning: Option<Turning>) {
        let (first, last) = (descents[0], descents[descents.len() - 1]);
        let layout = &self.operands[first.walker].layout;
        for descent in descents.iter().filter(|descent| descent.entry == Entry::Search) {
            self.work[Unit::Seek] += turns * (self.fibre(descent.walker, descent.level) + 2.0).log2();
            self.work[Unit::FibreStart] += turns;
        }
        let is_in_order = descents.len() == 1
            && (first.entry == Entry::Iterate || turning.is_some_and(|turning| turning.is_range));
        if !is_in_order {
            self.jump(layout.bytes, turns);
        }
        if last.level + 1 == layout.ty.rank() && layout.bytes > NEAR_BYTES {
            self.work[Unit::Byte] += turns * layout.bytes / layout.entries.count;
        }
    }

    fn write(&mut self, turns: f64, turning: Option<Turning>) {
        let size = self.result.ty.dtype().size();
        match self.nest.writing {
            Writing::Store | Writing::Fold => {
                let folds = if self.nest.writing == Writing::Fold { 3.0 } else { 1.0 };
                self.operation(
                    Unit::Scalar,
                    size,
                    turns * folds,
                    turning.is_some_and(|turning| turning.is_vector),
                );
                let Target::Dense(axes) = &self.nest.target else { return };
                if let Some(turning) = turning.filter(|_| self.nest.writing == Writing::Fold) {
                    let shares_rows =
                        axes.len() > 1 && self.nest.outer().is_some_and(|label| label >= axes.len());
                    self.work[Unit::Atomic] +=
                        if turning.is_range { turns / 8.0 * f64::from(shares_rows) } else { turns };
                }
                if turning.is_some_and(|turning| !turning.is_range || axes.last() != Some(&turning.label)) {
                    self.jump(self.result.bytes, turns);
                }
            }
            Writing::Append => self.work[Unit::Append] += turns,
            Writing::Workspace(Listing::Scanned) => self.work[Unit::Scatter] += turns * UNMARKED,
            Writing::Workspace(_) => self.work[Unit::Scatter] += turns,
            Writing::Unordered => {
                self.work[Unit::Append] += turns;
                self.work[Unit::Fibre] += turns;
                self.work[Unit::Sort] += 2.0 * turns;
            }
        }
    }

    fn repeat(&mut self, of: &Loop, starts: f64, delivers: bool) {
        let (turns, before) = (self.turns(of, starts), self.spreads.clone());
        if let Some(driver) = of.iterated().find(|step| of.lattice.is_driven_by(step.walker)) {
            let entries = &self.operands[driver.walker].layout.entries;
            for (axis, label) in (0..=driver.level)
                .map(|level| self.label_at(driver.walker, level))
                .collect::<SmallVec<_, 4>>()
            {
                if let (Some(own), Some(label)) = (entries.axis(axis), label) {
                    self.spreads[label] =
                        if driver.level == 0 { Spread::even(label, own.occupied as usize) } else { *own };
                }
            }
        }
        let scope = &of.scope;
        let is_range = of.lattice.is_full() && of.iterated().next().is_none();
        let is_innermost = scope.loops().next().is_none();
        let is_straight = scope.descents.iter().all(|step| step.entry != Entry::Search)
            && of.iterated().count() == usize::from(!is_range);
        let is_strided =
            scope.descents.chunk_by(|a, b| a.walker == b.walker).any(|descents| descents.len() > 1);
        let stores_in_order = match &self.nest.target {
            _ if of.role != Role::Write => true,
            // Widening a value to the result's type takes an instruction for each lane.
            _ if self.result.ty.dtype() != self.kernel.nodes[self.kernel.root].dtype => false,
            Target::Dense(axes) => is_range && axes.last() == Some(&of.label),
            Target::Pattern(_) => true,
            Target::Assembled(_) => false,
        };
        let is_gathered = !is_range && scope.descents.iter().any(|step| step.entry == Entry::Locate);
        let has_lanes = |value: &Value| {
            let dtype = self.kernel.nodes[value.node].dtype;
            !dtype.is_complex() && dtype == dtype.working() && dtype != DType::F128
        };
        let is_vector = is_innermost
            && scope.values.iter().all(has_lanes)
            && is_straight
            && !is_strided
            && !is_gathered
            && stores_in_order
            && (turns >= SHORTEST_VECTOR_LOOP || self.nest.flat.contains(of.label));
        if self.nest.flat.contains(of.label) {
            self.segments(of, starts, turns);
        } else if is_vector && !is_range {
            // The vectors and the rest are two loops, and a function cuts each in two.
            let is_function = |value: &&Value| self.is_function(&self.kernel.nodes[value.node].kind);
            self.work[Unit::FibreStart] +=
                starts * (1 + 2 * scope.values.iter().filter(is_function).count()) as f64;
        }
        self.work[Unit::Turn] += if is_vector { 0.0 } else { starts * turns };
        if delivers
            && matches!(self.nest.writing, Writing::Append | Writing::Workspace(_))
            && self.last_fibre_label() == Some(of.label)
        {
            self.work[Unit::Fibre] += starts * turns;
        }
        if delivers
            && self.nest.writing == Writing::Fold
            && !is_innermost
            && !is_range
            && of.label < self.kernel.rank
        {
            self.jump(self.result.bytes, starts * turns);
        }
        self.scope(scope, starts * turns, Some(Turning { label: of.label, is_range, is_vector }), delivers);
        self.spreads = before;
    }

    /// What a flat loop adds: copying values from each of its rows to so many entries, and folding them.
    fn segments(&mut self, of: &Loop, rows: f64, entries: f64) {
        let outer = self.nest.entry.next.as_deref().expect("a flat nest has rows");
        let folded = (of.role != Role::Write && !outer.is_total_of(of)).then_some((of.body, ROW_FOLD));
        for (node, each) in
            of.needs_of(outer.label, self.kernel).into_iter().map(|node| (node, ROW_SPREAD)).chain(folded)
        {
            let bytes = entries * self.kernel.nodes[node].dtype.size() as f64;

            self.work[Unit::Vector] += 2.0 * rows * bytes;
            self.work[Unit::FibreStart] += rows * (each + LONG_ROW * (bytes / 64.0).powi(2).min(1.0));
        }
    }

    /// The label of the loop whose every turn builds one fibre of a sparse result.
    fn last_fibre_label(&self) -> Option<Label> {
        let Target::Assembled(axes) = &self.nest.target else { return None };
        axes.iter().rev().nth(1).copied()
    }
}
