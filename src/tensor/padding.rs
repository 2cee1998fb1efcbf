//! How many cells a padded format would store.

use super::error::Result;
use super::index::{IndexArray, IndexBuffer};
use super::level::{Children, LevelKind, Outlook};
use super::{Statistics, Tensor, TensorType};
use crate::element::Width;

/// The rows in each run of a sample: a multiple of the heights of the usual blocks and slices.
const RUN: usize = 24;
/// The entries that a sample aims at.
const SAMPLE_ENTRIES: usize = 16 << 10;

impl Tensor<'_> {
    /// The cells per entry of its own last level, if that is padded; or, for compressed rows or columns, of
    /// each of `kinds`, on a sample. Otherwise nothing.
    pub(crate) fn padding(
        &self,
        kinds: impl Iterator<Item = LevelKind>,
        entries: u64,
    ) -> Result<Vec<(LevelKind, f64)>> {
        let [outer, inner] = self.format().levels() else { return Ok(Vec::new()) };
        if entries > 0 && inner.properties().padded {
            return Ok(vec![(inner.kind, self.stored() as f64 / entries as f64)]);
        }
        if entries == 0 || !outer.properties().full || inner.kind != LevelKind::COMPRESSED {
            return Ok(Vec::new());
        }
        let sample = sample(&self.index_arrays()[0], &self.index_arrays()[1])?;
        let outlook = Outlook {
            extent: self.shape()[inner.axis],
            outer_extents: &[sample.parents()],
            parents: sample.parents() as f64,
            children: sample.len() as f64,
            rows: None,
            pattern: Some(&sample),
        };
        let measured = kinds.filter(|_| sample.len() > 0);
        Ok(measured.map(|kind| (kind, kind.estimate(&outlook).cells / outlook.children)).collect())
    }
}

/// Runs of rows, spread evenly over the entries.
fn sample(positions: &IndexBuffer, coordinates: &IndexBuffer) -> Result<Children<'static>> {
    let (rows, entries) = (positions.len() - 1, coordinates.len());
    let count = (SAMPLE_ENTRIES / (RUN * entries.div_ceil(rows))).clamp(4, 64);
    let (mut runs, mut first) = (Vec::new(), 0);
    for target in (0..count).map(|run| entries / (2 * count) * (2 * run + 1)) {
        while first + RUN < rows && positions.get(first + RUN) <= target {
            first += RUN;
        }
        runs.push(first..rows.min(first + RUN));
    }
    runs.dedup();
    let taken = runs.iter().map(|run| positions.get(run.end) - positions.get(run.start)).sum();
    let mut bounds = IndexArray::with_capacity(Width::U64, count * RUN + 1)?;
    let mut picked = IndexArray::with_capacity(coordinates.width(), taken)?;
    bounds.push(0);
    for row in runs.into_iter().flatten() {
        (positions.get(row)..positions.get(row + 1)).for_each(|entry| picked.push(coordinates.get(entry)));
        bounds.push(picked.len());
    }
    Ok(Children::new(bounds.finish(), picked.finish()))
}

impl Statistics {
    /// The cells per entry that a matrix was measured to have with this last level.
    pub(crate) fn measured_padding(&self, kind: LevelKind) -> Option<f64> {
        self.padding.iter().find(|measured| measured.0 == kind).map(|measured| measured.1)
    }

    /// The cells in the last level of a tensor of this type.
    pub(crate) fn cells(&self, ty: &TensorType) -> f64 {
        match ty.format.levels().last().filter(|last| last.properties().padded) {
            Some(last) => (self.measured_padding(last.kind))
                .map_or_else(|| ty.footprint(self).cells, |padding| padding * self.entries as f64),
            None if ty.format.is_dense() => ty.shape.iter().map(|&extent| extent as f64).product(),
            None => self.entries as f64,
        }
    }
}
