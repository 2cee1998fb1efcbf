//! How much a tensor would store in a format.

use super::error::{Result, TensorError};
use super::level::Outlook;
use super::memory::{Bytes, check_size};
use super::statistics::occupied_groups;
use super::{Statistics, TensorType};

/// A sparse format whose dense levels have more cells than this must have as many entries.
const MOST_EMPTY_ROWS: f64 = (1u64 << 32) as f64;

/// The size of a stored tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Footprint {
    /// The cells in its last level, padding included.
    pub cells: f64,
    /// The bytes of its index arrays and values.
    pub bytes: f64,
}

impl TensorType {
    /// Estimates the size of a tensor of this type.
    pub(crate) fn footprint(&self, statistics: &Statistics) -> Footprint {
        let (format, extents, entries) = (&self.format, self.level_extents(), statistics.entries as f64);
        let occupied =
            |depth| format.axes().take(depth).map(|axis| statistics.axes[axis].occupied as f64).product();
        let first_leaf = format.list_start().unwrap_or(self.rank().saturating_sub(1));
        let (mut cells, mut bytes) = (1.0, 0.0);
        for (at, level) in format.levels.iter().enumerate() {
            let size = level.kind.estimate(&Outlook {
                extent: extents[at],
                outer_extents: &extents[..at],
                parents: cells,
                children: match at {
                    _ if at >= first_leaf => entries,
                    0 => occupied(1),
                    _ => occupied_groups(occupied(at + 1), occupied(self.rank()), entries),
                },
                rows: at.checked_sub(1).map(|above| &statistics.axes[format.levels[above].axis]),
                pattern: None,
            });
            let sizes = level.arrays().iter().map(|&(_, role)| format.width_of(role).size() as f64);
            bytes += sizes.zip(size.lengths).map(|(size, length)| size * length).sum::<f64>();
            cells = size.cells;
        }
        let values = if format.uniform { 1.0 } else { cells };
        Footprint { cells, bytes: bytes + values * self.dtype.size() as f64 }
    }

    /// Refuses at once a type whose shape alone makes it too large, for a tensor of this many entries.
    pub(crate) fn check_size(&self, entries: usize) -> Result<()> {
        if self.shape.iter().map(|&extent| extent.max(1) as f64).product::<f64>() < 1e6 {
            return Ok(());
        }
        let bytes = self.footprint(&Statistics::assume(&self.shape, 0)).bytes;
        check_size(bytes, || self.describe())?;
        let full = self.format.levels.iter().take_while(|level| level.properties().full);
        let rows: f64 = full.map(|level| self.shape[level.axis] as f64).product();
        if !self.format.is_dense() && rows > MOST_EMPTY_ROWS.max(entries as f64) {
            let (what, bytes) = (self.describe(), Bytes(bytes));
            let cause = format!("{what} needs {bytes} for its empty rows alone; use `dcsr`, `csf` or `coo`");
            return Err(TensorError::Unsuitable(cause));
        }
        Ok(())
    }
}
