//! The form that every tensor passes through between formats.

use std::ops::Range;

use super::Selection;
use crate::element::{Scalar, Width};
use crate::tensor::error::Result;
use crate::tensor::format::PerAxis;
use crate::tensor::level::Children;
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, IndexBuffer, Unsigned, parallel, with_unsigned};

/// The entries of a tensor of rank 1 or more, all in bounds, in *fibres*: runs that differ only in their
/// last coordinate. CSR and COO both are such entries as they stand.
#[derive(Clone)]
pub(crate) struct Entries<'a> {
    pub shape: PerAxis,
    /// The order of the axes: the last is that of the fibres' own coordinates.
    pub axes: PerAxis,
    /// For each other axis, the coordinate of each fibre. Fibres may be empty, and may share a prefix.
    /// `None` if there is one fibre for every prefix, in order.
    pub prefixes: Option<Vec<IndexBuffer<'a>>>,
    pub fibres: Children<'a>,
    pub values: Buffer<'a>,
}

impl<'a> Entries<'a> {
    /// Entries from a column of coordinates for each of `axes`.
    pub fn listed(
        shape: &[usize],
        axes: &[usize],
        mut columns: Vec<IndexBuffer<'a>>,
        values: Buffer<'a>,
    ) -> Entries<'a> {
        let coordinates = columns.pop().expect("rank 1 or more");
        let fibres = Children { bounds: None, coordinates };
        Entries { shape: shape.into(), axes: axes.into(), prefixes: Some(columns), fibres, values }
    }

    pub fn len(&self) -> usize {
        self.fibres.len()
    }

    /// The extent of the `level`th of `axes`.
    pub fn extent(&self, level: usize) -> usize {
        self.shape[self.axes[level]]
    }

    /// Whether fibre `k` is row `k` of a matrix.
    pub fn is_by_rows(&self) -> bool {
        self.prefixes.is_none() && self.axes.len() == 2
    }

    /// The coordinates on the `level`th axis of the given fibres, or of all.
    pub fn prefix(&self, level: usize, fibres: Option<&IndexBuffer<'a>>) -> Result<IndexBuffer<'a>> {
        let count = fibres.map_or(self.fibres.parents(), IndexBuffer::len);
        let fibre = |at| fibres.map_or(at, |fibres| fibres.get(at));
        let (extent, depth) = (self.extent(level), self.axes.len() - 1);
        match (&self.prefixes, fibres) {
            (Some(prefixes), None) => Ok(prefixes[level].clone()),
            (Some(prefixes), Some(fibres)) => prefixes[level].gather(fibres),
            (None, Some(fibres)) if depth == 1 => Ok(fibres.clone()),
            (None, _) => {
                let stride = (level + 1..depth)
                    .fold(1usize, |stride, inner| stride.saturating_mul(self.extent(inner)));
                IndexBuffer::generate(Width::default_for(extent), count, |at| fibre(at) / stride % extent)
            }
        }
    }

    /// Every entry's coordinate on each of the given axes.
    pub fn columns(&self, axes: &[usize]) -> Result<Vec<IndexBuffer<'a>>> {
        let last = self.axes.len() - 1;
        let owners =
            if axes.iter().all(|&axis| axis == self.axes[last]) { None } else { owners(&self.fibres)? };
        let column = |axis: &usize| match self.axes[..last].iter().position(|other| other == axis) {
            Some(level) => self.prefix(level, owners.as_ref()),
            None => Ok(self.fibres.coordinates.clone()),
        };
        axes.iter().map(column).collect()
    }

    pub fn without_fill(self, fill: Scalar) -> Result<Entries<'a>> {
        let kept = Selection::unlike(&self.values, fill)?;
        if kept.len() == self.len() {
            return Ok(self);
        }
        let places = kept.places()?;
        let bounds = kept.ranks(self.fibres.parents() + 1, |fibre| self.fibres.start(fibre))?;
        let fibres = Children::new(bounds, self.fibres.coordinates.gather(&places)?);
        Ok(Entries { fibres, values: self.values.gather(&places)?, ..self })
    }

    /// The same entries with listed prefixes and no empty fibre.
    pub(super) fn without_empty_fibres(self) -> Result<Entries<'a>> {
        if self.prefixes.is_some() && self.fibres.bounds.is_none() {
            return Ok(self);
        }
        let kept =
            Selection::of(self.fibres.parents(), |fibre| !self.fibres.range(fibre).is_empty())?.places()?;
        let prefixes =
            (0..self.axes.len() - 1).map(|level| self.prefix(level, Some(&kept))).collect::<Result<_>>()?;
        let bound = |at| if at < kept.len() { self.fibres.start(kept.get(at)) } else { self.len() };
        let bounds = IndexBuffer::generate(Width::default_for(self.len()), kept.len() + 1, bound)?;
        let fibres = Children::new(bounds, self.fibres.coordinates.clone());
        Ok(Entries { prefixes: Some(prefixes), fibres, ..self })
    }
}

/// The parent of each child, unless child `k` has parent `k`.
pub(super) fn owners(children: &Children) -> Result<Option<IndexBuffer<'static>>> {
    let Some(bounds) = &children.bounds else { return Ok(None) };
    with_unsigned!(Width::default_for(bounds.len()), I => {
        let mut owners = Block::<I>::zeroed(children.len())?;
        parallel::write_stretches(&mut owners, children.len(), 1, |first, owners| {
            Owners::starting_at(bounds, first).fill(first..first + owners.len(), owners);
        })?;
        Ok(Some(owners.into_indices()))
    })
}

/// Finds the parents of successive runs of children, with no branch that depends on a parent's length.
pub(super) struct Owners<'a> {
    bounds: &'a IndexBuffer<'a>,
    /// The last parent that starts no later than the next child.
    parent: usize,
}

impl<'a> Owners<'a> {
    pub fn starting_at(bounds: &'a IndexBuffer<'a>, child: usize) -> Owners<'a> {
        let after = with_unsigned!(bounds.width(), P => bounds.typed::<P>().partition_point(|start| start.get() <= child));
        Owners { bounds, parent: after - 1 }
    }

    /// Writes the parents of `children`, which must be the next run and not empty.
    pub fn fill<I: Unsigned>(&mut self, children: Range<usize>, owners: &mut [I]) {
        owners.fill(I::new(0));
        owners[0] = I::new(self.parent);
        with_unsigned!(self.bounds.width(), P => {
            for start in self.bounds.typed::<P>()[self.parent + 1..].iter().take_while(|start| start.get() < children.end) {
                self.parent += 1;
                owners[start.get() - children.start] = I::new(self.parent);
            }
        });
        carry_forward(owners);
    }
}

/// Raises each integer to the largest before it.
pub(super) fn carry_forward<I: Unsigned>(integers: &mut [I]) {
    let mut largest = I::new(0);
    for integer in integers {
        largest = largest.max(*integer);
        *integer = largest;
    }
}
