//! From a tensor to its entries.

use super::{Entries, Selection, separate};
use crate::element::Width;
use crate::interrupt;
use crate::tensor::error::Result;
use crate::tensor::level::{Children, Unpacked};
use crate::tensor::{Buffer, IndexArray, IndexBuffer, Tensor};

impl<'a> Tensor<'a> {
    /// Its entries, in storage order. Cells that only stand in for absent entries are left out.
    ///
    /// The rank must be 1 or more. This also reads arrays that are valid but not canonical.
    pub(crate) fn unpack(&self) -> Result<Entries<'a>> {
        let (format, extents) = (self.format(), self.ty.level_extents());
        let (shape, axes) = (self.ty.shape.clone(), format.axes().collect::<Vec<_>>());
        if self.stored == 0 {
            let columns = vec![Vec::<u32>::new().into(); self.rank()];
            return Ok(Entries::listed(&shape, &axes, columns, self.values.slice(0..0)));
        }
        let arrays = separate(format, self.arrays.clone())?;
        let mut prefixes = None;
        // The cell of each fibre's parent, unless fibre `k` has parent `k`.
        let mut reached: Option<IndexBuffer> = None;
        let mut parents = 1;
        for (at, level) in format.levels.iter().enumerate() {
            let place = level.place(&extents, at, parents);
            let (own, last) = (&arrays[format.arrays_of(at)], at + 1 == self.rank());
            let entries = |prefixes, fibres, values| Entries {
                shape: shape.clone(),
                axes: axes[..=at].into(),
                prefixes,
                fibres,
                values,
            };
            if level.properties().full && !last && prefixes.is_none() {
                parents = place.cells(place.extent)?;
                continue;
            }
            if level.properties().full && last && reached.is_none() {
                let (fibres, values) = self.scan_rows(parents, place.extent)?;
                return Ok(entries(prefixes, fibres, values));
            }
            let mut unpacked = level.kind.unpack(&place, own)?;
            if !last {
                let gaps = unpacked.placement.is_some();
                parents = if gaps {
                    level.kind.validate(&place, &mut own.to_vec())?.cells
                } else {
                    unpacked.children.len()
                };
            }
            if let Some(reached) = reached {
                unpacked = restrict(unpacked, reached)?;
            }
            if last {
                let values = match unpacked.placement {
                    _ if format.uniform => Buffer::filled(self.values.get(0), unpacked.children.len())?,
                    Some(placement) => self.values.gather(&placement)?,
                    None => self.values.clone(),
                };
                let entries = entries(prefixes, unpacked.children, values);
                return if format.shows_padding() { entries.without_fill(self.fill()) } else { Ok(entries) };
            }
            // The cells so far are the entries of a tensor with fewer axes, and the next level's fibres.
            let so_far = entries(prefixes, unpacked.children, self.values.clone());
            prefixes = Some(so_far.columns(&so_far.axes)?);
            reached = unpacked.placement;
        }
        unreachable!("a tensor of rank 0 has no entries to list")
    }

    /// The entries of a full last level, found without listing its every coordinate.
    fn scan_rows(&self, rows: usize, extent: usize) -> Result<(Children<'a>, Buffer<'a>)> {
        let kept = Selection::unlike(&self.values, self.fill())?;
        let places = kept.places()?;
        let coordinates =
            IndexBuffer::generate(Width::default_for(extent), places.len(), |at| places.get(at) % extent)?;
        Ok((
            Children::new(kept.ranks(rows + 1, |row| row * extent)?, coordinates),
            self.values.gather(&places)?,
        ))
    }
}

/// The children of just the given parents.
fn restrict<'a>(unpacked: Unpacked<'a>, parents: IndexBuffer<'a>) -> Result<Unpacked<'a>> {
    let Unpacked { children, placement } = unpacked;
    let count = parents.iter().map(|parent| children.range(parent).len()).sum();
    let mut bounds = IndexArray::with_capacity(Width::default_for(count), parents.len() + 1)?;
    let mut picked = IndexArray::with_capacity(Width::default_for(children.len()), count)?;
    bounds.push(0);
    for parent in parents.iter() {
        interrupt::check_turn(bounds.len())?;
        children.range(parent).for_each(|child| picked.push(child));
        bounds.push(picked.len());
    }
    let picked = picked.finish();
    let children = Children::new(bounds.finish(), children.coordinates.gather(&picked)?);
    let placement = placement.map_or(Ok(picked.clone()), |placement| placement.gather(&picked))?;
    Ok(Unpacked { children, placement: Some(placement) })
}
