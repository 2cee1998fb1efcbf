//! The one path between formats: unpack a tensor into [`Entries`], sort them, and pack them.

mod bucket;
mod entries;
mod interleave;
mod pack;
mod selection;
mod sort;
mod unpack;

pub(crate) use entries::Entries;
pub(super) use interleave::{separate, views};
pub(super) use selection::Selection;
pub(super) use sort::is_countable;

use super::error::{self, TensorError, show_shape};
use super::level::Children;
use super::memory::Block;
use super::ty::check_format;
use super::{Buffer, Format, IndexBuffer, Tensor, TensorType};
use super::{Unsigned, with_unsigned};
use crate::Result;
use crate::element::{Reduction, Scalar, Width};

/// What generated code assembled: runs of entries that differ only in their last coordinate.
pub(crate) struct Fibres<'a> {
    /// The axes in the order that they were assembled in.
    pub axes: &'a [usize],
    /// Fibre by fibre, the coordinates on all those axes but the last.
    pub prefixes: &'a [u64],
    /// Where each fibre ends in `coordinates`.
    pub ends: &'a [u64],
    pub coordinates: IndexBuffer<'static>,
    pub values: Buffer<'static>,
    /// How repeats combine, or `None` if the entries are sorted and distinct.
    pub fold: Option<Reduction>,
}

impl<'a> Tensor<'a> {
    /// The same tensor in another format, sharing whichever arrays the two have in common.
    ///
    /// Dense and padded sources leave out values that equal the fill.
    pub fn convert(&self, format: &Format) -> Result<Tensor<'a>> {
        check_format(self.shape(), format)?;
        if TensorType::resolve(self.shape(), format, self.fill(), self.stored).is_ok_and(|ty| ty == self.ty) {
            return Ok(self.clone());
        }
        if self.format().is_dense() && format.is_dense() {
            return Ok(self.reordered(format)?);
        }
        Ok(self.unpack()?.store(format, self.fill())?)
    }

    /// The same elements in a type of the same shape and element type.
    pub(crate) fn converted_to(&self, ty: &TensorType) -> crate::Result<Tensor<'a>> {
        match self.fill().same_as(ty.fill) {
            true => self.convert(ty.format()),
            false if ty.format().is_dense() => self.convert(ty.format())?.with_fill(ty.fill),
            false => self.to_dense()?.with_fill(ty.fill)?.convert(ty.format()),
        }
    }

    /// The same tensor, dense and row-major.
    pub fn to_dense(&self) -> Result<Tensor<'a>> {
        self.convert(&Format::dense(self.rank()))
    }

    /// The tensor with the same entries, whose absent ones hold `fill`.
    ///
    /// In a format that pads, such as `bsr`, cells that held the old fill count as absent.
    pub fn with_fill(&self, fill: impl Into<Scalar>) -> Result<Tensor<'a>> {
        let fill = self.ty.fit_fill(fill.into())?;
        if self.format().is_padded() && fill != self.fill() {
            return Ok(self.unpack()?.store(self.format(), fill)?);
        }
        Ok(Tensor { ty: TensorType { fill, ..self.ty.clone() }, ..self.clone() })
    }

    /// A vector, from a matrix with one row or one column.
    pub(crate) fn squeezed(&self) -> Result<Tensor<'a>> {
        let axis = match self.shape() {
            [_] => return Ok(self.clone()),
            [_, 1] => 0,
            [1, _] => 1,
            shape => Err(TensorError::Unsuitable(format!("a {} tensor is not a vector", show_shape(shape))))?,
        };
        let shape = [self.shape()[axis]];
        if self.format().is_dense() {
            let ty = TensorType { fill: self.fill(), ..TensorType::dense(&shape, self.dtype()) };
            return Ok(Tensor { ty, ..self.clone() });
        }
        let (mut columns, values) = self.to_coordinates()?;
        let entries = Entries::listed(&shape, &[0], vec![columns.swap_remove(axis)], values);
        Ok(entries.store(&Format::csf(1), self.fill())?)
    }

    /// Builds a tensor in any format from what generated code assembled.
    ///
    /// Sorted fibres in the order of a format that ends in a compressed level take time only per fibre,
    /// and their coordinates and values are not copied.
    ///
    /// # Safety
    /// The coordinates must be in bounds, and without a `fold` sorted and distinct: nothing checks them.
    pub(crate) unsafe fn from_fibres(ty: &TensorType, fibres: Fibres) -> Result<Tensor<'static>> {
        let Fibres { axes, prefixes, ends, coordinates, values, fold } = fibres;
        let depth = axes.len() - 1;
        let prefix = |level: usize| {
            let width = Width::default_for(ty.shape[axes[level]]);
            IndexBuffer::generate(width, ends.len(), |fibre| prefixes[fibre * depth + level] as usize)
        };
        let width = Width::default_for(values.len());
        let (prefixes, bounds) = if depth == 1
            && fold.is_none()
            && ty.format.has_rows()
            && ty.format.axes().eq(axes.iter().copied())
        {
            // Such a format lists its empty rows too, so their bounds are made at once.
            let bounds = with_unsigned!(width, P => {
                let mut bounds = Block::<P>::zeroed(ty.shape[axes[0]] + 1)?;
                prefixes.iter().zip(ends).for_each(|(&row, &end)| bounds[row as usize + 1] = P::new(end as usize));
                if ends.len() + 1 < bounds.len() {
                    entries::carry_forward(&mut bounds);
                }
                bounds.into_indices()
            });
            (None, bounds)
        } else {
            let bound = |fibre: usize| fibre.checked_sub(1).map_or(0, |before| ends[before] as usize);
            (
                Some((0..depth).map(prefix).collect::<error::Result<_>>()?),
                IndexBuffer::generate(width, ends.len() + 1, bound)?,
            )
        };
        let entries = Entries {
            shape: ty.shape.clone(),
            axes: axes.into(),
            prefixes,
            fibres: Children::new(bounds, coordinates),
            values,
        };
        Ok(match fold {
            Some(fold) => entries.fold_and_store(&ty.format, ty.fill, fold)?,
            None => entries.store(&ty.format, ty.fill)?,
        })
    }
}
