//! What each slot holds during a call.

use crate::Result;
use crate::backend::{Schedule, SlotId, Step};
use crate::element::DType;
use crate::tensor::parallel::with_threads_for;
use crate::tensor::{Buffer, Tensor, TensorType};

#[derive(Default)]
pub enum Held<'r> {
    #[default]
    Nothing,
    Lent(&'r Tensor<'r>),
    Made(Box<Tensor<'r>>),
    /// The cells of a dense tensor, or of one on another slot's pattern.
    Values(Buffer<'static>),
    /// The same, in the caller's memory.
    Destination(*mut u8),
}

impl<'r> Held<'r> {
    pub fn whole(&self) -> Option<&Tensor<'r>> {
        match self {
            Held::Lent(tensor) => Some(tensor),
            Held::Made(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn values(&self) -> *mut u8 {
        match self {
            Held::Values(buffer) => buffer.as_ptr().cast_mut(),
            Held::Destination(cells) => *cells,
            _ => self.whole().map_or(std::ptr::null_mut(), |tensor| tensor.values().as_ptr().cast_mut()),
        }
    }

    pub fn stored(&self) -> usize {
        self.whole().map_or(0, Tensor::stored)
    }
}

/// The tensor whose index arrays a sparse slot has.
pub fn pattern<'h, 'r>(schedule: &Schedule, held: &'h [Held<'r>], slot: SlotId) -> Option<&'h Tensor<'r>> {
    held[schedule.slots[slot].pattern].whole().filter(|tensor| !tensor.index_arrays().is_empty())
}

/// How many cells a slot that is not assembled has.
pub fn cells(schedule: &Schedule, held: &[Held], slot: SlotId) -> usize {
    pattern(schedule, held, slot)
        .map_or_else(|| schedule.slots[slot].ty.volume().unwrap_or(usize::MAX), Tensor::stored)
}

/// The same levels, with the axes of `ty`.
pub fn relabelled<'r>(tensor: Tensor<'r>, ty: &TensorType) -> Result<Tensor<'r>> {
    if tensor.format().axes().eq(ty.format().axes()) {
        return Ok(tensor);
    }
    tensor.permuted(&tensor.ty().axes_for(ty))
}

/// A finished slot as a tensor. Nothing is copied.
pub fn tensor<'r>(schedule: &Schedule, held: &[Held<'r>], slot: SlotId) -> Tensor<'r> {
    let ty = &schedule.slots[slot].ty;
    let values = match &held[slot] {
        Held::Values(buffer) => buffer.slice(0..cells(schedule, held, slot)),
        Held::Destination(start) => {
            // SAFETY: a destination has the slot's type, outlives the call, and has been written.
            unsafe { Buffer::foreign(*start, cells(schedule, held, slot), ty.dtype(), None) }
                .expect("it is aligned")
        }
        other => return other.whole().expect("a slot is made before it is read").clone(),
    };
    match pattern(schedule, held, slot) {
        Some(pattern) => {
            relabelled(pattern.with_values(values, ty.fill()), ty).expect("both have the same levels")
        }
        // SAFETY: a dense tensor has no index arrays, and `values` has a cell for each element.
        None => unsafe { Tensor::from_raw_parts(ty.clone(), Vec::new(), values) },
    }
}

pub fn convert<'r>(schedule: &Schedule, held: &[Held<'r>], step: &Step, threads: usize) -> Result<Held<'r>> {
    let (source, ty) = (&step.operands[0], &schedule.slots[step.result].ty);
    let from = relabelled(tensor(schedule, held, source.slot), &source.ty)?;
    let items = from.stored().max(if ty.format().is_dense() { ty.volume().unwrap_or(usize::MAX) } else { 0 });
    let converted = with_threads_for(items, threads, || from.converted_to(ty))?;
    if let Held::Destination(start) = held[step.result] {
        let bytes = converted.values().as_bytes();
        // SAFETY: the destination has this type, and overlaps nothing.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        return Ok(Held::Destination(start));
    }
    // The caller's memory may be written again once the call returns.
    let is_borrowed = matches!(held[source.slot], Held::Destination(_));
    Ok(Held::Made(Box::new(if is_borrowed { converted.into_owned()? } else { converted })))
}

/// Buffers that earlier steps or calls are done with.
#[derive(Default)]
pub struct Spares(Vec<Buffer<'static>>);

impl Spares {
    /// Plans whose inputs keep growing would otherwise collect buffers without end.
    const MOST: usize = 64;

    pub fn give(&mut self, buffer: Buffer<'static>) {
        if buffer.is_exclusive() {
            self.0.truncate(Self::MOST - 1);
            self.0.push(buffer);
        }
    }

    /// Room for at least `len` cells.
    ///
    /// # Safety
    /// A cell must be written before it is read.
    pub unsafe fn take(&mut self, dtype: DType, len: usize) -> Result<Buffer<'static>> {
        match self
            .0
            .iter()
            .rposition(|spare| spare.dtype() == dtype && spare.len() >= len && spare.len() / 2 <= len)
        {
            Some(position) => Ok(self.0.swap_remove(position)),
            None => {
                self.0.retain(|spare| spare.dtype() != dtype || !(len / 2..len).contains(&spare.len()));
                // SAFETY: the caller's promise.
                Ok(unsafe { Buffer::uninit(dtype, len) }?)
            }
        }
    }
}
