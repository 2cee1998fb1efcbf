//! From entries to a tensor.

use super::entries::carry_forward;
use super::{Entries, Selection, interleave};
use crate::element::{Reduction, Scalar, Width};
use crate::interrupt;
use crate::tensor::buffer::filled_block;
use crate::tensor::error::{Result, TensorError};
use crate::tensor::format::PerAxis;
use crate::tensor::level::{Children, Packed, Widths};
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, Format, IndexBuffer, Tensor, TensorType, Unsigned, with_bytes, with_unsigned};

impl<'a> Entries<'a> {
    /// Stores entries that are distinct, and sorted in their own order of axes.
    pub fn store(self, format: &Format, fill: Scalar) -> Result<Tensor<'a>> {
        let ty = TensorType::resolve(&self.shape, format, fill, self.len())?;
        ty.check_size(self.len())?;
        if format.is_dense() {
            return self.scatter(ty);
        }
        self.sorted(&format.axes().collect::<PerAxis>(), None)?.pack(ty)
    }

    /// Stores entries in any order, folding the values of repeats in the order given.
    pub fn fold_and_store(self, format: &Format, fill: Scalar, fold: Reduction) -> Result<Tensor<'a>> {
        self.sorted(&format.axes().collect::<PerAxis>(), Some(fold))?.store(format, fill)
    }

    fn scatter(self, ty: TensorType) -> Result<Tensor<'a>> {
        let (stored, strides) = (ty.volume().expect("its size was checked"), ty.strides());
        let last = self.axes.len() - 1;
        let prefixes = (0..last).map(|level| self.prefix(level, None)).collect::<Result<Vec<_>>>()?;
        let values = with_bytes!(ty.dtype, V => {
            let (mut cells, values) = (filled_block::<V>(ty.fill, stored)?, self.values.cells::<V>());
            for fibre in 0..self.fibres.parents() {
                interrupt::check_turn(fibre)?;
                let offsets = prefixes.iter().zip(&self.axes).map(|(prefix, &axis)| prefix.get(fibre) * strides[axis]);
                let (first, stride) = (offsets.sum::<usize>(), strides[self.axes[last]]);
                for entry in self.fibres.range(fibre) {
                    cells[first + self.fibres.coordinates.get(entry) * stride] = values[entry];
                }
            }
            Buffer::from_block(cells, ty.dtype)?
        });
        Ok(Tensor { ty, arrays: Vec::new(), values, stored, weak: false })
    }

    /// Packs entries that are sorted in the format's order.
    fn pack(mut self, ty: TensorType) -> Result<Tensor<'a>> {
        let format = &ty.format;
        if format.shows_padding() || (format.uniform && !self.values.is_uniform()) {
            self = self.without_fill(ty.fill)?;
        }
        if format.uniform && !self.values.is_uniform() {
            let cause = "its entries have different values".into();
            return Err(TensorError::DoesNotFit { format: format.to_string(), cause });
        }
        let mut packer = Packer::new(&ty, self.len());
        // From this level on, there is a child for each entry.
        let first_leaf = format.list_start().unwrap_or(ty.rank() - 1);
        let columns = self.columns(&self.axes[first_leaf..])?;
        let mut bounds = Some(packer.upper_levels(&self, first_leaf)?);
        let mut placement = None;
        for (at, coordinates) in (first_leaf..).zip(columns) {
            placement = packer.level(at, &Children { bounds: bounds.take(), coordinates })?;
        }
        let Packer { arrays, cells: stored, .. } = packer;
        let values = match placement {
            _ if format.uniform => {
                Buffer::filled(if self.len() == 0 { ty.fill } else { self.values.get(0) }, 1)?
            }
            None => self.values,
            Some(placement) => with_bytes!(ty.dtype, V => {
                let mut cells = filled_block::<V>(ty.fill, stored)?;
                for (entry, (cell, &value)) in placement.iter().zip(self.values.cells::<V>()).enumerate() {
                    interrupt::check_turn(entry)?;
                    cells[cell] = value;
                }
                Buffer::from_block(cells, ty.dtype)?
            }),
        };
        let arrays = interleave::join(format, format.fit(arrays)?)?;
        Ok(Tensor { ty, arrays, values, stored, weak: false })
    }
}

/// Packs a tensor's levels from the outermost in.
struct Packer<'a, 't> {
    format: &'t Format,
    extents: PerAxis,
    widths: Widths,
    arrays: Vec<IndexBuffer<'a>>,
    /// The cells of the level packed last.
    cells: usize,
}

impl<'a, 't> Packer<'a, 't> {
    fn new(ty: &'t TensorType, entries: usize) -> Self {
        let (position, coordinate) = ty.largest_indices(entries);
        let widths = Widths {
            positions: Width::default_for(position.unwrap_or(0)),
            coordinates: Width::default_for(coordinate.unwrap_or(0)),
        };
        Packer { format: &ty.format, extents: ty.level_extents(), widths, arrays: Vec::new(), cells: 1 }
    }

    /// Packs a level, and returns where it put the children.
    fn level(&mut self, at: usize, children: &Children<'a>) -> Result<Option<IndexBuffer<'a>>> {
        let level = self.format.levels[at];
        let Packed { arrays, cells, placement } =
            level.kind.pack(&level.place(&self.extents, at, self.cells), children, self.widths)?;
        self.arrays.extend(arrays);
        self.cells = cells;
        Ok(placement)
    }

    /// Packs the first `depth` levels, and returns where the entries under each of their last cells start.
    fn upper_levels(&mut self, entries: &Entries<'a>, depth: usize) -> Result<IndexBuffer<'a>> {
        if depth == 0 {
            return IndexBuffer::generate(self.widths.positions, 2, |at| at * entries.len());
        }
        let all_full = self.format.levels[..depth].iter().all(|level| level.properties().full);
        if all_full && entries.prefixes.is_none() && depth + 1 == entries.axes.len() {
            self.cells = entries.fibres.parents();
            return entries.fibres.starts();
        }
        let entries = if all_full { entries.clone() } else { entries.clone().without_empty_fibres()? };
        let fibres = entries.fibres.parents();
        // The cell that each fibre falls under.
        let mut under = IndexBuffer::from(Vec::<u8>::new());
        for (at, level) in self.format.levels[..depth].iter().enumerate() {
            let (prefix, extent) = (entries.prefix(at, None)?, self.extents[at]);
            if level.properties().full {
                self.cells = level.place(&self.extents, at, self.cells).cells(extent)?;
                let cell = |fibre| under.get(fibre) * extent + prefix.get(fibre);
                under = if at == 0 {
                    prefix
                } else {
                    IndexBuffer::generate(Width::default_for(self.cells), fibres, cell)?
                };
                continue;
            }
            let keys = if at == 0 { vec![prefix.clone()] } else { vec![prefix.clone(), under.clone()] };
            let firsts = Selection::run_starts(fibres, &keys)?;
            let places = firsts.places()?;
            let nodes = Children { bounds: None, coordinates: prefix.gather(&places)? };
            let bounds = match at {
                0 => IndexBuffer::generate(self.widths.positions, 2, |at| at * nodes.len())?,
                _ => regroup(&nodes, &under.gather(&places)?, self.cells)?,
            };
            let placement = self.level(at, &Children::new(bounds, nodes.coordinates))?;
            let cell = |fibre| {
                let node = firsts.rank(fibre + 1) - 1;
                placement.as_ref().map_or(node, |placement| placement.get(node))
            };
            under = IndexBuffer::generate(Width::default_for(self.cells), fibres, cell)?;
        }
        regroup(&entries.fibres, &under, self.cells)
    }
}

/// The bounds of `children` among `cells` new parents, where their old parent `k` falls under cell `under[k]`.
fn regroup(children: &Children, under: &IndexBuffer, cells: usize) -> Result<IndexBuffer<'static>> {
    with_unsigned!(Width::default_for(children.len()), P => {
        let mut bounds = Block::<P>::zeroed(cells + 1)?;
        let ends = &mut bounds[1..];
        with_unsigned!(under.width(), I => {
            for (parent, cell) in under.typed::<I>().iter().enumerate() {
                ends[cell.get()] = P::new(children.start(parent + 1));
            }
        });
        carry_forward(ends);
        Ok(bounds.into_indices())
    })
}
