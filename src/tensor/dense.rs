//! Dense tensors over slices, ndarray views and strided memory.

use std::cmp::Reverse;
use std::marker::PhantomData;

use bytemuck::Pod;
use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::error::{self, TensorError, require, show_shape};
use super::format::PerAxis;
use super::memory::Block;
use super::ty::{check_shape, volume};
use super::{Buffer, Element, Format, Owner, Tensor, TensorType, parallel, with_bytes};
use crate::Result;
use crate::element::DType;

/// A transposing copy works on squares with this side, to use whole cache lines on both ends.
const TILE: usize = 32;

impl<'a> Tensor<'a> {
    /// A dense, row-major tensor over a slice or vector.
    pub fn dense(shape: &[usize], values: impl Into<Buffer<'a>>) -> Result<Tensor<'a>> {
        let values = values.into();
        Ok(Tensor::over(row_major(shape, values.dtype(), values.len())?, values))
    }

    /// A dense tensor over an ndarray view. It is copied only if its elements are not one block in some order of axes.
    pub fn from_ndarray<T: Element, D: Dimension>(view: ArrayView<'a, T, D>) -> Result<Tensor<'a>> {
        let strides = byte_strides::<T>(view.strides());
        // SAFETY: the view borrows these elements for `'a`.
        unsafe { Tensor::from_strided(view.as_ptr().cast(), T::DTYPE, view.shape(), &strides, None) }
    }

    /// A dense tensor over another library's array, whose strides count bytes and may be zero or negative.
    /// It is copied only if its elements are not one aligned block in some order of axes.
    ///
    /// # Safety
    /// Every element must stay readable and unchanged for as long as `owner` lives, or without one for `'a`.
    #[inline(always)]
    pub unsafe fn from_strided(
        start: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        owner: Option<Owner>,
    ) -> Result<Tensor<'a>> {
        if let Some((ty, len)) = block_type(shape, strides, dtype)? {
            // SAFETY: the strides are positive and leave no gap, so the caller vouches for exactly these `len`.
            return Ok(Tensor::over(ty, unsafe { Buffer::foreign(start, len, dtype, owner) }?));
        }
        let ty = TensorType::dense(shape, dtype);
        ty.check_size(0)?;
        // SAFETY: the caller's promise.
        Ok(Tensor::over(ty, unsafe { copy_strided(start, dtype, shape, strides) }?))
    }

    #[inline(always)]
    fn over(ty: TensorType, values: Buffer<'a>) -> Tensor<'a> {
        Tensor { ty, arrays: Vec::new(), stored: values.len(), values, weak: false }
    }

    /// This dense tensor in another dense format.
    pub(super) fn reordered(&self, format: &Format) -> error::Result<Tensor<'a>> {
        let ty = TensorType::resolve(self.shape(), format, self.fill(), 0)?;
        let long_axes =
            |format: &Format| format.axes().filter(|&axis| self.shape()[axis] > 1).collect::<PerAxis>();
        if self.stored == 0 || long_axes(format) == long_axes(self.format()) {
            return Ok(Tensor::over(ty, self.values.clone()));
        }
        let strides = self.ty.strides();
        let strides: Vec<_> = format.axes().map(|axis| (strides[axis] * ty.dtype.size()) as isize).collect();
        // SAFETY: these are the tensor's own extents and strides in another order, and its values never change.
        let values = unsafe { copy_strided(self.values.as_ptr(), ty.dtype, &ty.level_extents(), &strides) }?;
        Ok(Tensor::over(ty, values))
    }
}

/// A caller's dense array that a plan writes its result into.
#[derive(Debug)]
pub struct TensorMut<'a> {
    ty: TensorType,
    start: *mut u8,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for an exclusive borrow of plain elements.
unsafe impl Send for TensorMut<'_> {}
// SAFETY: as above.
unsafe impl Sync for TensorMut<'_> {}

impl<'a> TensorMut<'a> {
    /// A row-major view of a slice.
    pub fn dense<T: Element>(shape: &[usize], values: &'a mut [T]) -> Result<TensorMut<'a>> {
        let (start, len) = (values.as_mut_ptr().cast(), values.len());
        Ok(TensorMut { ty: row_major(shape, T::DTYPE, len)?, start, borrow: PhantomData })
    }

    /// An ndarray view, whose elements must be one block in some order of axes.
    pub fn from_ndarray<T: Element, D: Dimension>(mut view: ArrayViewMut<'a, T, D>) -> Result<TensorMut<'a>> {
        let (start, strides) = (view.as_mut_ptr().cast(), byte_strides::<T>(view.strides()));
        // SAFETY: the view borrows these elements exclusively for `'a`.
        unsafe { TensorMut::from_strided(start, T::DTYPE, view.shape(), &strides) }
    }

    /// Another library's array, whose strides count bytes. It must be one aligned block in some order of axes.
    ///
    /// # Safety
    /// Every element must be initialized and writable, and nothing else may use it during `'a`.
    #[inline(always)]
    pub unsafe fn from_strided(
        start: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<TensorMut<'a>> {
        match block_type(shape, strides, dtype)? {
            Some((ty, len)) if len == 0 || start.addr().is_multiple_of(dtype.real().size()) => {
                Ok(TensorMut { ty, start, borrow: PhantomData })
            }
            _ => Err(TensorError::Unsuitable("an array to write into must be contiguous and aligned".into())
                .into()),
        }
    }

    /// Its shape, element type and order of axes.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The address of the first element. A `bool` must be written as 0 or 1.
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.start
    }

    /// Overwrites it with a tensor of the same shape and element type, in any format.
    pub(crate) fn assign(&mut self, tensor: &Tensor) -> Result<()> {
        if (tensor.shape(), tensor.dtype()) != (self.ty.shape(), self.ty.dtype) {
            let cause = format!("cannot write {} into {}", tensor.ty.describe(), self.ty.describe());
            return Err(TensorError::Unsuitable(cause).into());
        }
        let tensor = tensor.convert(&self.ty.format)?;
        let bytes = tensor.values.as_bytes();
        if !bytes.is_empty() {
            // SAFETY: both are dense, with the same shape and element type, and this one is borrowed exclusively.
            unsafe { self.start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }
}

fn byte_strides<T>(strides: &[isize]) -> smallvec::SmallVec<isize, 4> {
    strides.iter().map(|stride| stride.wrapping_mul(size_of::<T>() as isize)).collect()
}

fn row_major(shape: &[usize], dtype: DType, len: usize) -> error::Result<TensorType> {
    check_shape(shape)?;
    require!(volume(shape) == Some(len), "{len} values do not fill a {} tensor", show_shape(shape));
    Ok(TensorType::dense(shape, dtype))
}

/// The type and length of strided elements that form one block. Row-major is preferred where it is one of several.
#[inline(always)]
pub(crate) fn block_type(
    shape: &[usize],
    strides: &[isize],
    dtype: DType,
) -> error::Result<Option<(TensorType, usize)>> {
    check_shape(shape)?;
    require!(strides.len() == shape.len(), "there are {} strides for {} axes", strides.len(), shape.len());
    let Some(len) = volume(shape) else { return Ok(None) };
    let is_block = |innermost_first: &mut dyn Iterator<Item = usize>| {
        let mut expected = Some(dtype.size());
        len == 0
            || innermost_first.filter(|&axis| shape[axis] != 1).all(|axis| {
                let stride = expected.filter(|&stride| usize::try_from(strides[axis]) == Ok(stride));
                expected = stride.and_then(|stride| stride.checked_mul(shape[axis]));
                stride.is_some()
            })
    };
    if is_block(&mut (0..shape.len()).rev()) {
        return Ok(Some((TensorType::dense(shape, dtype), len)));
    }
    let mut ty = TensorType::dense(shape, dtype);
    ty.format.levels.sort_unstable_by_key(|level| (Reverse(strides[level.axis]), level.axis));
    let is_permuted_block = is_block(&mut ty.format.axes().rev());
    Ok(is_permuted_block.then_some((ty, len)))
}

/// Copies strided elements into row-major order. There must be at least one axis, and none may be empty.
///
/// # Safety
/// Every element must be readable, and nothing may write it meanwhile.
unsafe fn copy_strided(
    start: *const u8,
    dtype: DType,
    shape: &[usize],
    strides: &[isize],
) -> error::Result<Buffer<'static>> {
    let source = Strided { start, shape, strides };
    with_bytes!(dtype, V => {
        let mut cells = Block::<V>::zeroed(volume(shape).unwrap_or(usize::MAX))?;
        let (len, breadth) = (cells.len(), shape[shape.len() - 1]);
        parallel::write_stretches(&mut cells, len, TILE * breadth, |first, cells| {
            for (row, band) in (first / breadth..).step_by(TILE).zip(cells.chunks_mut(TILE * breadth)) {
                // SAFETY: the caller vouches for the elements, and the band's rows are among theirs.
                unsafe { source.copy_band(row, band) };
            }
        })?;
        Buffer::from_block(cells, dtype)
    })
}

/// Elements whose strides count bytes.
struct Strided<'a> {
    start: *const u8,
    shape: &'a [usize],
    strides: &'a [isize],
}

// SAFETY: threads only read through the pointer.
unsafe impl Sync for Strided<'_> {}

impl Strided<'_> {
    /// Copies up to [`TILE`] rows, from `first_row` on.
    ///
    /// # Safety
    /// The rows must exist and be readable, and `V` must be an array of as many bytes as an element.
    unsafe fn copy_band<V: Pod>(&self, first_row: usize, cells: &mut [V]) {
        let (&Strided { start, shape, strides }, last) = (self, self.shape.len() - 1);
        let offset_of = |mut row: usize| {
            (0..last).rev().fold(0, |offset, axis| {
                let coordinate = row % shape[axis];
                row /= shape[axis];
                offset + coordinate as isize * strides[axis]
            })
        };
        let (breadth, stride) = (shape[last], strides[last]);
        let rows = cells.len() / breadth;
        let offsets: [isize; TILE] =
            std::array::from_fn(|row| if row < rows { offset_of(first_row + row) } else { 0 });
        for first in (0..breadth).step_by(TILE) {
            for (row, offset) in cells.chunks_exact_mut(breadth).zip(offsets) {
                for (column, cell) in (first..).zip(&mut row[first..breadth.min(first + TILE)]) {
                    // SAFETY: this is the address of an element of those rows, and `V` needs no alignment.
                    *cell = unsafe { start.offset(offset + column as isize * stride).cast::<V>().read() };
                }
            }
        }
    }
}
