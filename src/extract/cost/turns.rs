//! Estimates how many turns a loop makes, from the lengths of the fibres that drive it.

use smallvec::SmallVec;

use super::{Counter, SURVIVORS};
use crate::backend::Unit;
use crate::kernel::{Kind, Label, Lattice, Loop};

impl Counter<'_> {
    pub(super) fn label_at(&self, walker: usize, level: usize) -> (usize, Option<Label>) {
        let axis = self.operands[walker].layout.ty.format().levels()[level].axis;
        (axis, self.kernel.reads[walker][axis].labels().iter().next())
    }

    /// The number of cells in the first `depth` levels.
    fn cells(&self, walker: usize, depth: usize) -> f64 {
        let layout = &self.operands[walker].layout;
        let levels = &layout.ty.format().levels()[..depth];
        match levels.last() {
            None => 1.0,
            Some(last) if last.properties().full => {
                self.cells(walker, depth - 1) * layout.ty.shape()[last.axis].max(1) as f64
            }
            Some(_) if depth == layout.ty.rank() => layout.entries.count,
            Some(_) => layout.entries.projected(|axis| levels.iter().any(|level| level.axis == axis)).count,
        }
    }

    /// The length of the fibre that a turn meets. Turns that follow entries meet long fibres more often.
    pub(super) fn fibre(&self, walker: usize, level: usize) -> f64 {
        let (cells, layout) = (self.cells(walker, level + 1), &self.operands[walker].layout);
        let parent = (level == 1).then(|| self.label_at(walker, 0));
        let skewed = parent.and_then(|(axis, label)| {
            Some(cells * self.spreads[label?].selectivity(layout.entries.axis(axis)?))
        });
        skewed.unwrap_or(cells / self.cells(walker, level))
    }

    /// The length of the shorter of two such fibres. Few pairs are both long, and the longest has no equal.
    fn paired_fibre(&self, walker: usize, level: usize) -> f64 {
        let cells = self.cells(walker, level + 1);
        let mean = cells / self.cells(walker, level);
        let rows =
            self.operands[walker].layout.entries.axis(self.label_at(walker, 0).0).filter(|_| level == 1);
        rows.map_or(mean, |rows| (mean * mean.max(cells * (rows.collision - rows.peak * rows.peak))).sqrt())
    }

    /// How many coordinates a loop's constraints leave.
    fn window(&self, of: &Loop, bound: impl Fn(Label) -> bool) -> f64 {
        let extent = self.kernel.extents[of.label] as f64;
        let width = |&node: &usize| match &self.kernel.nodes[node].kind {
            Kind::Constraint(constraint) if constraint.equality => {
                let terms = constraint.affine.terms.iter();
                let own = terms.clone().find(|term| term.0 == of.label).map_or(1, |term| term.1.abs());
                let open = terms.filter(|term| term.0 != of.label && !bound(term.0));
                1.0 + open
                    .map(|&(label, by)| by.abs() as f64 * (self.kernel.extents[label] as f64 - 1.0))
                    .sum::<f64>()
                    / own as f64
            }
            _ => extent / 2.0,
        };
        of.bounds.iter().map(width).fold(extent, f64::min)
    }

    /// The turns of one run of a loop. Counts the work of choosing them, for `starts` runs.
    pub(super) fn turns(&mut self, of: &Loop, starts: f64) -> f64 {
        let extent = self.kernel.extents[of.label].max(1) as f64;
        let window = if of.bounds.is_empty() {
            self.kernel.extents[of.label] as f64
        } else {
            self.window(of, |label| !encloses(of, label))
        };
        let lengths: SmallVec<(usize, f64), 4> =
            of.iterated().map(|step| (step.walker, self.fibre(step.walker, step.level))).collect();
        let length = |walker: usize| {
            lengths.iter().find(|known| known.0 == walker).map_or(0.0, |known| known.1) * window / extent
        };
        let drivers = || lengths.iter().filter(|known| of.lattice.is_driven_by(known.0));
        self.work[Unit::FibreStart] +=
            if self.nest.flat.contains(of.label) { 0.0 } else { starts * lengths.len() as f64 };
        self.work[Unit::Seek] += starts
            * of.bounds.len() as f64
            * drivers().map(|known| 2.0 * (known.1 + 2.0).log2()).sum::<f64>();
        let Some(most) = of.lattice.evaluate(&length, &f64::min, &|a, b| (a + b).min(extent)) else {
            self.work[Unit::RangeStart] += starts * (1 + 4 * of.bounds.len()) as f64;
            self.work[Unit::Union] += starts * window * lengths.len() as f64;
            return if of.lattice.is_full() { window } else { 0.0 };
        };
        let total: f64 = drivers().map(|known| length(known.0)).sum();
        let paired = of.iterated().filter(|step| of.lattice.is_driven_by(step.walker));
        let shortest =
            most.min(paired.map(|step| self.paired_fibre(step.walker, step.level)).fold(1.0, f64::max));
        let turns = match (&of.lattice, of.probed) {
            (Lattice::Stored(walker), _) => {
                let is_unique =
                    of.iterated().all(|step| self.operands[step.walker].operand().is_unique(step.level));
                self.work[Unit::Seek] += if is_unique { 0.0 } else { 3.0 * starts * length(*walker) };
                most
            }
            (_, Some(spread)) => {
                let walked = (total - length(spread)).min(32.0 * shortest);
                self.jump(extent * self.result.ty.dtype().size() as f64, starts * walked);
                walked
            }
            (lattice, _) if lattice.is_plain_union() => {
                self.work[Unit::Union] += starts * most * drivers().count() as f64;
                most
            }
            (lattice, _) => {
                let meets = if matches!(lattice, Lattice::Meet(_)) { shortest } else { most };
                self.work[Unit::Seek] +=
                    starts * total.min(2.0 * meets * (total / meets.max(1e-9) + 2.0).log2());
                meets * SURVIVORS
            }
        };
        self.work[Unit::Seek] += starts * turns * (lengths.len() - drivers().count()) as f64;
        turns
    }
}

/// Whether a loop over `label` stands inside this one.
fn encloses(of: &Loop, label: Label) -> bool {
    of.scope.loops().any(|inner| inner.label == label || encloses(inner, label))
}
