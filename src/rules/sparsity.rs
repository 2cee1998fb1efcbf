//! Estimates of how many entries a tensor has, and how unevenly they are spread.
//!
//! Uniform density misjudges real graphs. With each axis's largest degree and sum of squared
//! degrees, the size of a join is bounded by Hölder's inequality, which is exact for `A·Aᵀ`.

use smallvec::SmallVec;

use crate::kernel::Label;
use crate::kernel::support::Region;
use crate::tensor::{AxisStatistics, Statistics};

/// Keeps products of counts finite.
const LARGEST_COUNT: f64 = 1e150;

/// How the entries are spread along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub label: Label,
    pub extent: f64,
    /// How many coordinates have an entry.
    pub occupied: f64,
    /// The chance that two entries have the same coordinate.
    pub collision: f64,
    /// The largest share of the entries that one coordinate has.
    pub peak: f64,
}

impl Spread {
    pub fn even(label: Label, extent: usize) -> Spread {
        let extent = extent.max(1) as f64;
        Spread { label, extent, occupied: extent, collision: 1.0 / extent, peak: 1.0 / extent }
    }

    /// The chance that an entry from each side has the same coordinate.
    pub fn selectivity(&self, other: &Spread) -> f64 {
        (self.collision * other.collision).sqrt().min(self.peak).min(other.peak)
    }
}

/// A set of coordinates over some labels. Along any other label it is full.
#[derive(Clone, Debug, PartialEq)]
pub struct Sparsity {
    /// Zero only for a set that is empty whatever the data.
    pub count: f64,
    pub axes: SmallVec<Spread, 3>,
}

impl Sparsity {
    /// Everything, on no labels.
    pub fn full() -> Sparsity {
        Sparsity { count: 1.0, axes: SmallVec::new() }
    }

    /// This share of all coordinates, evenly spread.
    pub fn even(axes: impl IntoIterator<Item = (Label, usize)>, density: f64) -> Sparsity {
        let axes = axes.into_iter().map(|(label, extent)| Spread::even(label, extent)).collect();
        let all = Sparsity { count: 1.0, axes };
        Sparsity { count: all.volume() * density, ..all }.settled()
    }

    pub fn measured(shape: &[usize], statistics: &Statistics) -> Sparsity {
        let count = statistics.entries.max(1) as f64;
        let spread = |(label, axis): (Label, &AxisStatistics)| Spread {
            occupied: axis.occupied as f64,
            collision: axis.squares / (count * count),
            peak: axis.longest as f64 / count,
            ..Spread::even(label, shape[label])
        };
        Sparsity { count, axes: statistics.axes.iter().enumerate().map(spread).collect() }.settled()
    }

    /// Statistics for a tensor of this shape, whose axes are this set's labels.
    pub fn statistics(&self, shape: &[usize]) -> Statistics {
        let all = self.broadcast(&Sparsity::even(shape.iter().copied().enumerate(), 1.0));
        let mut statistics = Statistics::assume(shape, all.count as u64);
        for spread in &all.axes {
            let axis = &mut statistics.axes[spread.label];
            axis.occupied = spread.occupied as u64;
            axis.longest = (spread.peak * all.count).ceil() as u64;
            axis.squares = spread.collision * all.count * all.count;
        }
        statistics
    }

    fn volume(&self) -> f64 {
        self.axes.iter().map(|axis| axis.extent).product::<f64>().min(LARGEST_COUNT)
    }

    pub fn density(&self) -> f64 {
        self.count / self.volume()
    }

    pub fn axis(&self, label: Label) -> Option<&Spread> {
        self.axes.iter().find(|axis| axis.label == label)
    }

    /// Restores the bounds that the figures put on each other.
    fn settled(mut self) -> Sparsity {
        let volume = self.volume();
        self.count = self.count.clamp(1.0, volume);
        for axis in &mut self.axes {
            let widest = volume / axis.extent / self.count;
            axis.occupied = axis.occupied.max(1.0 / widest).min(self.count).clamp(1.0, axis.extent);
            axis.peak = axis.peak.min(widest).min(1.0).max(1.0 / axis.occupied);
            axis.collision = axis.collision.min(axis.peak).max(1.0 / axis.occupied);
        }
        self
    }

    /// With `labels[l]` in place of each label `l`. A label that repeats takes a diagonal.
    pub fn renamed(&self, labels: &[Label]) -> Sparsity {
        let mut renamed = Sparsity { count: self.count, axes: SmallVec::new() };
        for axis in &self.axes {
            if renamed.axis(labels[axis.label]).is_none() {
                renamed.axes.push(Spread { label: labels[axis.label], ..*axis });
            }
        }
        if renamed.axes.len() < self.axes.len() { renamed.settled() } else { renamed }
    }

    /// The set's shadow on the labels that `keep` accepts.
    pub fn projected(&self, keep: impl Fn(Label) -> bool) -> Sparsity {
        let axes: SmallVec<Spread, 3> = self.axes.iter().filter(|axis| keep(axis.label)).copied().collect();
        if axes.len() == self.axes.len() {
            return self.clone();
        }
        let cells = axes.iter().map(|axis| axis.occupied).product::<f64>().min(LARGEST_COUNT);
        let count = if axes.len() > 1 { -cells * (-self.count / cells).exp_m1() } else { cells };
        Sparsity { count, axes }.settled()
    }

    /// The same set, spelled out along `other`'s labels too.
    pub fn broadcast(&self, other: &Sparsity) -> Sparsity {
        let mut wide = self.clone();
        for axis in other.axes.iter().filter(|axis| self.axis(axis.label).is_none()) {
            wide.axes.push(Spread::even(axis.label, axis.extent as usize));
            wide.count *= axis.extent;
        }
        wide
    }
}

impl Region for Sparsity {
    fn nowhere() -> Sparsity {
        Sparsity { count: 0.0, axes: SmallVec::new() }
    }

    fn is_nowhere(&self) -> bool {
        self.count == 0.0
    }

    fn meet(&self, other: &Sparsity) -> Sparsity {
        let mut met = Sparsity { count: self.count * other.count, axes: self.axes.clone() };
        let mut shared = 0;
        for theirs in &other.axes {
            let Some(ours) = met.axes.iter_mut().find(|axis| axis.label == theirs.label) else {
                met.axes.push(*theirs);
                continue;
            };
            let selectivity = ours.selectivity(theirs);
            met.count *= selectivity;
            ours.occupied = ours.occupied.min(theirs.occupied);
            ours.peak *= theirs.peak / selectivity;
            ours.collision = ours.collision.max(theirs.collision).max(ours.peak * ours.peak);
            shared += 1;
        }
        for (wider, narrower) in [(self, other), (other, self)] {
            if shared == narrower.axes.len() {
                // Patterns that users intersect are rarely independent: expect the most they can share.
                let correlated = if shared > 1 { narrower.count } else { 0.0 };
                met.count = met.count.max(correlated).min(wider.count);
            }
        }
        met.settled()
    }

    fn join(&self, other: &Sparsity) -> Sparsity {
        let (mut ours, theirs) = (self.broadcast(other), other.broadcast(self));
        let count = ours.count + theirs.count;
        let (a, b) = (ours.count / count, theirs.count / count);
        for axis in &mut ours.axes {
            let their = theirs.axis(axis.label).expect("both sides were broadcast");
            axis.occupied += their.occupied;
            axis.peak = a * axis.peak + b * their.peak;
            axis.collision = (a * axis.collision.sqrt() + b * their.collision.sqrt()).powi(2);
        }
        Sparsity { count, ..ours }.settled()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const N: usize = 100_000;

    /// A star: one full row and one full column.
    fn star() -> Sparsity {
        let hub = |label| Spread { collision: 0.25, peak: 0.5, ..Spread::even(label, N) };
        Sparsity { count: 2.0 * N as f64, axes: [hub(0), hub(1)].into_iter().collect() }
    }

    fn five_a_row() -> Sparsity {
        Sparsity::even([(0, N), (1, N)], 5.0 / N as f64)
    }

    #[test]
    fn a_hub_makes_its_own_square_dense() {
        let products = star().meet(&star().renamed(&[1, 2])).count;
        assert_eq!(products, (N * N) as f64);
    }

    #[test]
    fn a_hub_against_even_rows_stays_sparse() {
        let products = star().meet(&five_a_row().renamed(&[1, 2])).count;
        assert_eq!(products.round(), 10.0 * N as f64);
    }

    #[test]
    fn a_union_with_a_vector_is_broadcast() {
        let half_the_rows = Sparsity::even([(0, N)], 0.5);
        assert!((five_a_row().join(&half_the_rows).density() - 0.5).abs() < 1e-3);
    }
}
