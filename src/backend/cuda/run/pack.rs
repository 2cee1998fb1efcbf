//! From listed entries to a sparse tensor: sorting, folding repeats, and packing levels.

use itertools::Itertools;

use super::support::{Places, Support};
use crate::Result;
use crate::backend::cuda::api::{Kernel, Memory};
use crate::backend::cuda::tensor::{DeviceTensor, Indices, download_values};
use crate::element::Width;
use crate::tensor::{Format, LevelKind, Role, Tensor, TensorError, TensorType};

/// Whether the GPU can build this sparse format. The host packs the others.
pub fn packs_on_device(format: &Format) -> bool {
    let kinds = [LevelKind::DENSE, LevelKind::COMPRESSED, LevelKind::SINGLETON];
    let is_plain = !(format.is_padded() || format.is_uniform() || format.is_interleaved());
    is_plain && format.levels().iter().all(|level| kinds.contains(&level.kind))
}

/// The entries of a tensor of some type.
pub struct Entries<'a> {
    pub support: &'static Support,
    pub ty: &'a TensorType,
    /// The coordinates on each axis.
    pub columns: Vec<Indices>,
    pub values: Memory,
}

impl Entries<'_> {
    fn len(&self) -> usize {
        self.values.bytes() / self.ty.dtype().size()
    }

    fn pick_columns(&mut self, places: &Places) -> Result<()> {
        for column in &mut self.columns {
            *column = self.support.pick(column, column.width, Some(places))?;
        }
        Ok(())
    }

    /// Brings them into the order of the type's levels, from that of these axes if they have one.
    pub fn sort(&mut self, sorted_by: Option<&[usize]>) -> Result<()> {
        let (axes, count, size) = (self.ty.format().axes().collect_vec(), self.len(), self.ty.dtype().size());
        // The sort is stable, so the last levels may be in order already.
        let suffices = |&keys: &usize| {
            sorted_by.is_some_and(|given| {
                given.iter().filter(|axis| !axes[..keys].contains(axis)).eq(&axes[keys..])
            })
        };
        let keys = &axes[..(0..axes.len()).find(suffices).unwrap_or(axes.len())];
        let keys = keys.iter().map(|&axis| (&self.columns[axis], self.ty.shape()[axis])).collect_vec();
        if let Some(order) = self.support.sort(&keys, count)? {
            self.pick_columns(&order)?;
            self.values = self.support.gather(&self.values, [size; 2], Some(&order))?;
        }
        Ok(())
    }

    /// Folds sorted entries with the same coordinates.
    ///
    /// # Safety
    /// As for [`Support::fold`].
    pub unsafe fn fold(&mut self, kernel: Kernel) -> Result<()> {
        let runs = self.support.runs(&self.columns, self.len())?;
        // SAFETY: the caller's promise.
        self.values = unsafe { self.support.fold(kernel, &self.values, self.ty.dtype().size(), &runs) }?;
        self.pick_columns(&runs.starts)
    }

    /// Stores entries that are sorted and distinct.
    pub fn pack(self) -> Result<DeviceTensor> {
        let (support, format, count) = (self.support, self.ty.format(), self.len());
        if !packs_on_device(format) {
            return self.pack_on_host();
        }
        let (position_width, coordinate_width) =
            (format.width_of(Role::Positions), format.width_of(Role::Coordinates));
        // The cell that each entry is under, among those of the level above.
        let (mut under, mut cells, mut arrays) = (None::<Indices>, 1usize, Vec::new());
        for (depth, level) in format.levels().iter().enumerate() {
            let (column, extent) = (&self.columns[level.axis], self.ty.shape()[level.axis]);
            if level.properties().full {
                under =
                    Some(under.map_or(Ok(column.clone()), |under| support.locate(&under, column, extent))?);
                cells = cells.saturating_mul(extent);
                continue;
            }
            let groups = level.unique && depth + 1 < format.rank();
            let runs = groups.then(|| support.runs(under.iter().chain([column]), count)).transpose()?;
            let starts = runs.as_ref().map(|runs| &runs.starts);
            let children = starts.map_or(count, Places::count);
            if !level.properties().branchless {
                check_positions(children, position_width)?;
                let parents =
                    under.as_ref().map(|under| support.pick(under, under.width, starts)).transpose()?;
                arrays.push(support.bounds(parents.as_ref(), children, cells, position_width)?);
            }
            arrays.push(support.pick(column, coordinate_width, starts)?);
            (under, cells) = (runs.map(|runs| runs.of_entries), children);
        }
        Ok(DeviceTensor::new(self.ty, arrays, self.values))
    }

    fn pack_on_host(self) -> Result<DeviceTensor> {
        let (ty, columns) = (self.ty, self.columns.iter().map(Indices::download).collect::<Result<_>>()?);
        let list = Format::coo(ty.rank()).ordered(&ty.format().axes().collect_vec());
        let listed =
            Tensor::from_coordinates(ty.shape(), columns, download_values(&self.values, ty.dtype())?, &list)?;
        DeviceTensor::upload(&listed.with_fill(ty.fill())?.converted_to(ty)?)
    }
}

pub fn check_positions(largest: usize, width: Width) -> Result<()> {
    if largest > width.largest() {
        return Err(TensorError::Overflow { what: "positions", largest, width }.into());
    }
    Ok(())
}
