//! The entries that a range of a step has assembled.

use super::growable::Growable;
use crate::Result;
use crate::ir::Assembly;
use crate::tensor::{Fibres, Tensor, TensorError, TensorType, with_element, with_unsigned};

/// How much a piece holds, or where in a larger one it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub entries: usize,
    pub fibres: usize,
}

impl std::ops::Add for Size {
    type Output = Size;
    fn add(self, other: Size) -> Size {
        Size { entries: self.entries + other.entries, fibres: self.fibres + other.fibres }
    }
}

#[derive(Default)]
pub struct Piece {
    pub size: Size,
    pub coordinates: Growable,
    pub values: Growable,
    /// For each fibre, its `depth` coordinates as `u64`.
    pub prefixes: Growable,
    /// For each fibre, the number of entries up to its end as a `u64`.
    pub ends: Growable,
    depth: usize,
}

impl Piece {
    pub fn new(assembly: &Assembly) -> Piece {
        Piece {
            size: Size::default(),
            coordinates: with_unsigned!(assembly.width, I => Growable::of::<I>()),
            values: with_element!(assembly.fill.dtype(), T => Growable::of::<T>()),
            prefixes: Growable::of::<u64>(),
            ends: Growable::of::<u64>(),
            depth: assembly.extents.len() - 1,
        }
    }

    /// How much it has room for.
    pub fn capacity(&self) -> Size {
        let prefixes = self.prefixes.capacity().checked_div(self.depth).unwrap_or(usize::MAX);
        Size {
            entries: self.coordinates.capacity().min(self.values.capacity()),
            fibres: self.ends.capacity().min(prefixes),
        }
    }

    pub fn fits(&self, size: Size) -> bool {
        let capacity = self.capacity();
        size.entries <= capacity.entries && size.fibres <= capacity.fibres
    }

    /// Makes room for this much in all, and keeps what is written.
    pub fn make_room(&mut self, size: Size) -> Result<(), TensorError> {
        self.values.grow_to(size.entries)?;
        self.coordinates.grow_to(size.entries)?;
        self.prefixes.grow_to(size.fibres * self.depth)?;
        self.ends.grow_to(size.fibres)
    }

    /// The same with room to spare, so that growing bit by bit takes linear time.
    pub fn grow(&mut self, needed: Size) -> Result<(), TensorError> {
        const FEWEST: usize = 64;
        let Size { entries, fibres } = self.capacity();
        let grown = |eighths: usize| {
            let step = |had: usize, needed: usize| {
                if needed > had { needed.max(had + had / 8 * eighths).max(FEWEST) } else { had }
            };
            Size { entries: step(entries, needed.entries), fibres: step(fibres, needed.fibres) }
        };
        self.make_room(grown(8)).or_else(|_| self.make_room(grown(1)))
    }

    /// Copies its entries and fibres to their place in a larger piece.
    ///
    /// # Safety
    ///
    /// Both must be made for one assembly, and `whole` must have room there that no other thread uses.
    pub unsafe fn copy_into(&self, whole: &Piece, start: Size) {
        let Size { entries, fibres } = self.size;
        // SAFETY: this piece has written as much as its size says, and the rest is the caller's promise.
        unsafe {
            self.coordinates.copy_into(&whole.coordinates, start.entries, entries);
            self.values.copy_into(&whole.values, start.entries, entries);
            self.prefixes.copy_into(&whole.prefixes, start.fibres * self.depth, fibres * self.depth);
            let (from, to) = (self.ends.start.cast::<u64>(), whole.ends.start.cast::<u64>());
            (0..fibres).for_each(|fibre| {
                to.add(start.fibres + fibre).write(*from.add(fibre) + start.entries as u64)
            });
        }
    }

    /// Makes a tensor of the entries, which are not copied if the format can use them as they are, and
    /// is left empty. `axes` gives the tensor's axis for each of the assembly's levels.
    ///
    /// # Safety
    ///
    /// It was made for `assembly`, whose extents are those of `target`. Every coordinate is in range,
    /// and if the assembly is ordered, the entries arrived sorted and once each.
    pub unsafe fn finish(
        &mut self,
        assembly: &Assembly,
        axes: &[usize],
        target: &TensorType,
    ) -> Result<Tensor<'static>> {
        let Size { entries, fibres } = std::mem::take(&mut self.size);
        // SAFETY: generated code wrote this many entries and fibres, with a `bool` as 0 or 1. The caller
        // vouches for their coordinates.
        unsafe {
            // Every call added to the one fibre that a vector has, whether or not it closed it.
            let only = [entries as u64];
            let ends: &[u64] =
                if self.depth == 0 { &only[..entries.min(1)] } else { self.ends.written(fibres) };
            assert_eq!(ends.last().copied().unwrap_or(0), entries as u64, "a fibre was left open");
            let fibres = Fibres {
                axes,
                prefixes: self.prefixes.written(fibres * self.depth),
                ends,
                coordinates: with_unsigned!(assembly.width, I => self.coordinates.take::<I>(entries).into()),
                values: with_element!(assembly.fill.dtype(), T => self.values.take::<T>(entries).into()),
                fold: (!assembly.ordered).then_some(assembly.fold),
            };
            Tensor::from_fibres(target, fibres)
        }
    }
}
