//! Seeded `f64` tensors for examples and benchmarks.
//!
//! The same arguments give the same tensor on any number of threads, in time linear in its size.
//! Random values lie in (0, 1].

use super::error::{self, TensorError, show_shape};
use super::ty::{check_shape, volume};
use super::{Buffer, Format, IndexArray, IndexBuffer, Tensor, TensorType};
use crate::Result;
use crate::element::{DType, Width};
use crate::interrupt;

/// A stream of random numbers that can be read at any place: SplitMix64.
#[derive(Clone, Copy)]
struct Stream(u64);

impl Stream {
    fn bits(self, at: usize) -> u64 {
        let z = self.0.wrapping_add((at as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    /// An independent stream.
    fn fork(self, branch: usize) -> Stream {
        Stream(self.bits(branch))
    }

    fn unit(self, at: usize) -> f64 {
        ((self.bits(at) >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    fn below(self, at: usize, bound: usize) -> usize {
        ((u128::from(self.bits(at)) * bound as u128) >> 64) as usize
    }

    /// Where a random permutation of `0..bound` sends `at`: a Feistel network, repeated until it lands in range.
    fn shuffle(self, mut at: usize, bound: usize) -> usize {
        let half = (bound - 1).bit_width().div_ceil(2);
        let mask = (1 << half) - 1;
        loop {
            let round = |(high, low), round| (low, high ^ self.fork(round).bits(low) as usize & mask);
            let (high, low) = (0..4).fold((at >> half, at & mask), round);
            at = high << half | low;
            if at < bound {
                return at;
            }
        }
    }

    fn values(self, len: usize) -> error::Result<Buffer<'static>> {
        let stream = self.fork(usize::MAX);
        Buffer::generate(len, |at| stream.unit(at))
    }
}

/// A dense tensor of random values.
pub fn dense(shape: &[usize], seed: u64) -> Result<Tensor<'static>> {
    check_shape(shape)?;
    TensorType::dense(shape, DType::F64).check_size(0)?;
    Tensor::dense(shape, Stream(seed).values(volume(shape).unwrap_or(usize::MAX))?)
}

/// A tensor with `entries` random values in distinct places, all equally likely.
pub fn uniform(shape: &[usize], entries: usize, format: &Format, seed: u64) -> Result<Tensor<'static>> {
    let stream = Stream(seed);
    let Some(cells) = check_room(shape, entries)? else {
        // Among so many cells, independent draws do not meet.
        return scattered(shape, entries, format, stream, &|axis, at| {
            stream.fork(axis).below(at, shape[axis])
        });
    };
    let places = IndexBuffer::generate(Width::default_for(cells), entries, |at| stream.shuffle(at, cells))?;
    let strides = TensorType::dense(shape, DType::F64).strides();
    scattered(shape, entries, format, stream, &|axis, at| places.get(at) / strides[axis] % shape[axis])
}

/// A tensor whose degrees on each axis follow a power law with exponent 2.5, as in social and web graphs.
///
/// It makes `entries` draws and sums those that meet, so it has somewhat fewer entries.
pub fn power_law(shape: &[usize], entries: usize, format: &Format, seed: u64) -> Result<Tensor<'static>> {
    check_room(shape, entries)?;
    let stream = Stream(seed);
    scattered(shape, entries, format, stream, &|axis, at| {
        let popularity = (shape[axis] as f64 * stream.fork(axis).unit(at).powi(3)) as usize;
        // One shuffle serves all axes, so a graph's hubs are hubs both ways.
        stream.fork(shape.len()).shuffle(popularity.min(shape[axis] - 1), shape[axis])
    })
}

/// The `csr` Laplacian of a grid: the 3-point stencil for one extent, 5-point for two, 7-point for three.
pub fn stencil(grid: &[usize]) -> Result<Tensor<'static>> {
    check_shape(grid)?;
    let (points, reach) = (volume(grid).unwrap_or(usize::MAX), 2 * grid.len() + 1);
    let (most, strides) = (points.saturating_mul(reach), TensorType::dense(grid, DType::F64).strides());
    let mut columns = IndexArray::with_capacity(Width::default_for(points), most)?;
    let mut positions = IndexArray::zeroed(Width::default_for(most), points + 1)?;
    let mut values = super::memory::Block::<f64>::zeroed(most)?;
    for point in 0..points {
        interrupt::check_turn(point)?;
        let coordinate = |axis: usize| point / strides[axis] % grid[axis];
        let before = (0..grid.len()).filter(|&axis| coordinate(axis) > 0).map(|axis| point - strides[axis]);
        let after = (0..grid.len()).rev().filter(|&axis| coordinate(axis) + 1 < grid[axis]);
        for column in before.chain([point]).chain(after.map(|axis| point + strides[axis])) {
            values[columns.len()] = if column == point { (reach - 1) as f64 } else { -1.0 };
            columns.push(column);
        }
        positions.set(point + 1, columns.len());
    }
    let values = Buffer::from_block(values, DType::F64)?.slice(0..columns.len());
    Tensor::csr([points, points], positions.finish(), columns.finish(), values)
}

/// The number of cells, unless it overflows.
fn check_room(shape: &[usize], entries: usize) -> error::Result<Option<usize>> {
    check_shape(shape)?;
    match volume(shape) {
        Some(cells) if cells < entries => Err(TensorError::Unsuitable(format!(
            "a {} tensor has no room for {entries} entries",
            show_shape(shape)
        ))),
        cells => Ok(cells),
    }
}

fn scattered(
    shape: &[usize],
    entries: usize,
    format: &Format,
    stream: Stream,
    coordinate: &(dyn Fn(usize, usize) -> usize + Sync),
) -> Result<Tensor<'static>> {
    let column = |axis: usize| {
        IndexBuffer::generate(Width::default_for(shape[axis]), entries, |at| coordinate(axis, at))
    };
    let columns = (0..shape.len()).map(column).collect::<error::Result<_>>()?;
    Tensor::from_coordinates(shape, columns, stream.values(entries)?, format)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uniform_has_exactly_the_entries_asked_for() {
        for (shape, entries) in
            [(&[7, 9][..], 63), (&[40, 1, 30], 500), (&[1], 1), (&[0, 3], 0), (&[1 << 40; 3], 50)]
        {
            let make = |seed| uniform(shape, entries, &Format::coo(shape.len()), seed).unwrap();
            let list = |seed| make(seed).entries().unwrap().collect::<Vec<_>>();
            assert_eq!(make(1).stored(), entries);
            assert_eq!(list(1), list(1));
            assert!(entries == 0 || list(1) != list(2));
        }
        assert!(uniform(&[2, 2], 5, &Format::csr(), 0).unwrap_err().to_string().contains("no room"));
    }

    #[test]
    fn power_law_has_hubs_and_uniform_has_none() {
        let longest = |tensor: Result<Tensor>| tensor.unwrap().statistics().unwrap().axes[0].longest;
        assert!(longest(uniform(&[1000, 1000], 5000, &Format::csr(), 3)) < 20);
        assert!(longest(power_law(&[1000, 1000], 5000, &Format::csr(), 3)) > 200);
    }

    #[test]
    fn stencil_is_the_laplacian() {
        let expected = [4, -1, -1, 0, -1, 4, 0, -1, -1, 0, 4, -1, 0, -1, -1, 4].map(f64::from);
        assert_eq!(stencil(&[2, 2]).unwrap().to_vec::<f64>().unwrap(), expected);
        assert_eq!(stencil(&[4, 4, 4]).unwrap().stored(), 7 * 64 - 6 * 16);
    }

    #[test]
    fn dense_values_spread_over_the_unit_interval() {
        let values = dense(&[40, 25], 5).unwrap().to_vec::<f64>().unwrap();
        assert!(values.iter().all(|&value| value > 0.0 && value <= 1.0));
        assert!((values.iter().sum::<f64>() - 500.0).abs() < 40.0);
    }
}
