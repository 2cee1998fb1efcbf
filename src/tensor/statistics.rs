//! What the planner knows of where a tensor's entries lie.

use super::convert::is_countable;
use super::error::Result;
use super::memory::Block;
use super::parallel::{self, STRETCH};
use super::ty::volume;
use super::{IndexBuffer, LevelKind, Tensor, Unsigned, with_unsigned};
use crate::interrupt;

/// How a tensor's entries spread along one axis. A coordinate's *degree* is the number of entries that have it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AxisStatistics {
    /// How many coordinates have any entry.
    pub occupied: u64,
    /// The greatest degree.
    pub longest: u64,
    /// The sum of the squared degrees.
    pub squares: f64,
}

/// A summary of a tensor's pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistics {
    /// The number of entries, without padding. Every cell of a dense tensor counts.
    pub entries: u64,
    /// One summary per axis.
    pub axes: Vec<AxisStatistics>,
    /// Whether a sparse tensor's entries all have the same value.
    pub uniform: bool,
    /// Whether a sparse tensor is known to store no zero. Measured only on request.
    pub(crate) nonzero: bool,
    /// The cells per entry that a matrix has with some padded last levels. Measured only on request.
    pub(crate) padding: Vec<(LevelKind, f64)>,
}

impl Statistics {
    /// What to expect of `entries` entries spread evenly at random.
    pub fn assume(shape: &[usize], entries: u64) -> Statistics {
        let entries = entries.min(volume(shape).map_or(u64::MAX, |cells| cells as u64));
        let (count, cells) = (entries as f64, shape.iter().map(|&extent| extent as f64).product::<f64>());
        let axis = |&extent: &usize| {
            if entries == 0 {
                return AxisStatistics::default();
            }
            let extent = extent as f64;
            let mean = count / extent;
            let variance = mean * (1.0 - count / cells) * (1.0 - 1.0 / extent);
            // Bernstein's bound on the greatest of `extent` binomial degrees.
            let excess = (2.0 * variance * extent.ln()).sqrt() + variance.min(1.0) * extent.ln() / 3.0;
            AxisStatistics {
                occupied: occupied_groups(extent, cells, count).round() as u64,
                longest: (mean + excess).ceil().min(cells / extent).min(count) as u64,
                squares: extent * (variance + mean * mean),
            }
        };
        Statistics {
            entries,
            axes: shape.iter().map(axis).collect(),
            uniform: false,
            nonzero: false,
            padding: Vec::new(),
        }
    }

    /// The statistics of a dense tensor.
    pub fn dense(shape: &[usize]) -> Statistics {
        Statistics::assume(shape, volume(shape).map_or(u64::MAX, |cells| cells as u64))
    }

    /// The statistics of the tensor whose axis `k` is this one's axis `axes[k]`.
    pub(crate) fn permuted(&self, axes: &[usize]) -> Statistics {
        Statistics { axes: axes.iter().map(|&axis| self.axes[axis]).collect(), ..self.clone() }
    }
}

impl Tensor<'_> {
    /// Measures the pattern, in time and memory that follow the entries and not the extents.
    pub fn statistics(&self) -> crate::Result<Statistics> {
        if self.format().is_dense() {
            return Ok(Statistics::dense(self.shape()));
        }
        let entries = self.unpack()?;
        let (fibres, last) = (&entries.fibres, self.rank() - 1);
        let mut axes = vec![AxisStatistics::default(); self.rank()];
        let length = |fibre| fibres.range(fibre).len();
        for (level, &axis) in entries.axes.iter().enumerate() {
            axes[axis] = match level {
                _ if level == last => measure(&fibres.coordinates, entries.extent(level), |_| 1)?,
                _ if entries.is_by_rows() => summarize((0..fibres.parents()).map(length)),
                _ => measure(&entries.prefix(level, None)?, entries.extent(level), length)?,
            };
        }
        Ok(Statistics {
            entries: entries.len() as u64,
            axes,
            uniform: entries.values.is_uniform(),
            nonzero: false,
            padding: Vec::new(),
        })
    }
}

/// The statistics of an axis on which `weight(k)` entries have the coordinate `coordinates[k]`.
fn measure(
    coordinates: &IndexBuffer,
    extent: usize,
    weight: impl Fn(usize) -> usize,
) -> Result<AxisStatistics> {
    if is_countable(extent, coordinates.len()) {
        let degrees = &mut Block::<usize>::zeroed(extent)?[..];
        with_unsigned!(coordinates.width(), I => {
            for (first, stretch) in (0..).step_by(STRETCH).zip(coordinates.typed::<I>().chunks(STRETCH)) {
                interrupt::check()?;
                (first..).zip(stretch).for_each(|(at, coordinate)| degrees[coordinate.get()] += weight(at));
            }
        });
        return Ok(summarize(degrees.iter().copied()));
    }
    let mut pairs = Block::<[usize; 2]>::zeroed(coordinates.len())?;
    pairs.iter_mut().enumerate().for_each(|(at, pair)| *pair = [coordinates.get(at), weight(at)]);
    parallel::sort_by(&mut pairs, &|a, b| a[0].cmp(&b[0]))?;
    Ok(summarize(pairs.chunk_by(|a, b| a[0] == b[0]).map(|run| run.iter().map(|pair| pair[1]).sum())))
}

fn summarize(degrees: impl Iterator<Item = usize>) -> AxisStatistics {
    degrees.fold(AxisStatistics::default(), |so_far, degree| AxisStatistics {
        occupied: so_far.occupied + u64::from(degree > 0),
        longest: so_far.longest.max(degree as u64),
        squares: so_far.squares + (degree as f64).powi(2),
    })
}

/// How many of `groups` equal groups of cells to expect an entry in, when `entries` of all `cells` have one.
pub(crate) fn occupied_groups(groups: f64, cells: f64, entries: f64) -> f64 {
    if entries <= 0.0 || groups <= 0.0 {
        return 0.0;
    }
    let density = (entries / cells).min(1.0);
    // The logarithm of the chance that a group is empty, in a form that survives an infinite `cells`.
    let empty = if density < 1e-9 { -entries / groups } else { cells / groups * (-density).ln_1p() };
    (-groups * empty.exp_m1()).min(entries)
}
