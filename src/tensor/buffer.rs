//! Arrays of elements.

use std::fmt;
use std::ops::Range;

use bytemuck::Pod;

use super::element::{Element, with_bytes, with_element};
use super::error::{Result, TensorError};
use super::index::IndexBuffer;
use super::memory::{Block, check_size};
use super::parallel;
use super::raw::{Owner, Raw};
use crate::element::{DType, Scalar};

/// An immutable array of elements, borrowed or shared. Cloning it copies nothing.
#[derive(Clone)]
pub struct Buffer<'a> {
    /// Aligned for `dtype`, and only 0 or 1 if that is `bool`.
    raw: Raw<'a>,
    dtype: DType,
}

impl<'a> Buffer<'a> {
    /// Wraps another library's memory. It is copied only if it is misaligned, or holds a `bool` above 1.
    ///
    /// # Safety
    /// `len` elements at `start` must stay readable and unchanged for as long as `owner` lives,
    /// or without one for `'a`.
    #[inline]
    pub unsafe fn foreign(
        start: *const u8,
        len: usize,
        dtype: DType,
        owner: Option<Owner>,
    ) -> crate::Result<Buffer<'a>> {
        // SAFETY: the caller's promise.
        Ok(Buffer::from_raw(unsafe { Raw::foreign(start, len * dtype.size(), owner) }, dtype)?)
    }

    #[inline]
    fn from_raw(raw: Raw<'a>, dtype: DType) -> Result<Buffer<'a>> {
        if dtype == DType::Bool && raw.bytes().iter().fold(0, |bits, byte| bits | byte) > 1 {
            return Buffer::generate(raw.size(), |at| raw.bytes()[at] != 0);
        }
        Ok(Buffer { raw: raw.aligned(dtype.real().size())?, dtype })
    }

    /// Takes over a block that holds the bytes of elements.
    pub(crate) fn from_block<V: Pod + Send + Sync>(block: Block<V>, dtype: DType) -> Result<Buffer<'static>> {
        let len = block.len();
        Buffer::from_raw(Raw::from_block(block, len), dtype)
    }

    /// New memory, to be written through [`Buffer::as_ptr`].
    ///
    /// # Safety
    /// Every element must be written, a `bool` as 0 or 1, before any is read.
    pub(crate) unsafe fn uninit(dtype: DType, len: usize) -> Result<Buffer<'static>> {
        // SAFETY: the caller's promise.
        let raw = with_bytes!(dtype, V => Raw::from_block(unsafe { Block::<V>::allocate(len, false) }?, len));
        Ok(Buffer { raw, dtype })
    }

    /// `len` copies of a value, in new memory that may be written through [`Buffer::as_ptr`] until it is shared.
    pub(crate) fn filled(value: Scalar, len: usize) -> Result<Buffer<'static>> {
        let raw = with_bytes!(value.dtype(), V => Raw::from_block(filled_block::<V>(value, len)?, len));
        Ok(Buffer { raw, dtype: value.dtype() })
    }

    /// The elements `element(0..len)`, computed in parallel when they are many.
    pub(crate) fn generate<T: Element>(
        len: usize,
        element: impl Fn(usize) -> T + Sync,
    ) -> Result<Buffer<'static>> {
        check_size(len as f64 * size_of::<T>() as f64, || format!("an array of {len} elements"))?;
        let mut block = Block::<u8>::zeroed(len * size_of::<T>())?;
        parallel::write_stretches(&mut block, len, size_of::<T>(), |first, bytes| {
            for (at, cell) in (first / size_of::<T>()..).zip(bytes.chunks_exact_mut(size_of::<T>())) {
                cell.copy_from_slice(bytemuck::bytes_of(&element(at)));
            }
        })?;
        Ok(Buffer { raw: Raw::from_block(block, len * size_of::<T>()), dtype: T::DTYPE })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.raw.size() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.raw.size() == 0
    }

    /// The address of the first element.
    pub fn as_ptr(&self) -> *const u8 {
        self.raw.as_ptr()
    }

    /// The elements' bytes, in the machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        self.raw.bytes()
    }

    /// The elements, if `T` is their type.
    pub fn as_slice<T: Element>(&self) -> crate::Result<&[T]> {
        if T::DTYPE != self.dtype {
            return Err(TensorError::WrongType { wanted: T::DTYPE, actual: self.dtype }.into());
        }
        Ok(self.typed())
    }

    /// The elements, whose type must be `T`.
    pub(crate) fn typed<T: Element>(&self) -> &[T] {
        assert_eq!(T::DTYPE, self.dtype);
        // SAFETY: the memory is aligned for `T` and holds valid values of it.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.len()) }
    }

    /// The elements as arrays of bytes, for [`with_bytes`].
    pub(crate) fn cells<V: Pod>(&self) -> &[V] {
        bytemuck::cast_slice(self.as_bytes())
    }

    /// One element. Panics if `at` is out of range.
    pub fn get(&self, at: usize) -> Scalar {
        with_element!(self.dtype, T => self.typed::<T>()[at].to_scalar())
    }

    /// Whether this crate allocated the memory and nothing else shares it, so that it can be given away.
    #[doc(hidden)]
    pub fn is_exclusive(&self) -> bool {
        self.raw.is_exclusive()
    }

    /// The same elements in memory of this crate's. Borrowed and foreign memory is copied.
    pub fn into_owned(self) -> crate::Result<Buffer<'static>> {
        Ok(Buffer { raw: self.raw.into_owned()?, dtype: self.dtype })
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Buffer<'a> {
        let size = self.dtype.size();
        Buffer { raw: self.raw.slice(range.start * size..range.end * size), dtype: self.dtype }
    }

    pub(crate) fn cast(&self, dtype: DType) -> Result<Buffer<'a>> {
        match (self.dtype, dtype) {
            _ if dtype == self.dtype => Ok(self.clone()),
            (DType::F64, DType::F32) => self.map(|value: f64| value as f32),
            (DType::F32, DType::F64) => self.map(|value: f32| f64::from(value)),
            (DType::I64, DType::F64) => self.map(|value: i64| value as f64),
            _ => with_element!(dtype, T => Buffer::generate(self.len(), |at| T::from_scalar(self.get(at)))),
        }
    }

    pub(crate) fn map<T: Element, U: Element>(&self, f: impl Fn(T) -> U + Sync) -> Result<Buffer<'static>> {
        let values = self.typed::<T>();
        Buffer::generate(values.len(), |at| f(values[at]))
    }

    /// The elements at the given places.
    pub(crate) fn gather(&self, places: &IndexBuffer) -> Result<Buffer<'static>> {
        with_bytes!(self.dtype, V => {
            let (mut block, values) = (Block::<V>::zeroed(places.len())?, self.cells::<V>());
            parallel::write_stretches(&mut block, places.len(), 1, |first, cells| {
                (first..).zip(cells).for_each(|(at, cell)| *cell = values[places.get(at)]);
            })?;
            Buffer::from_block(block, self.dtype)
        })
    }

    /// The elements whose bytes are in these pieces.
    pub(crate) fn concatenate(dtype: DType, pieces: &[&[u8]]) -> Result<Buffer<'static>> {
        Buffer::from_block(Block::concatenate(pieces)?, dtype)
    }

    /// Whether all elements have the same bits.
    pub(crate) fn is_uniform(&self) -> bool {
        let (bytes, size) = (self.as_bytes(), self.dtype.size());
        bytes.is_empty() || bytes[size..] == bytes[..bytes.len() - size]
    }
}

/// `len` copies of a value's bytes.
pub(super) fn filled_block<V: Pod + Send + Sync>(value: Scalar, len: usize) -> Result<Block<V>> {
    let mut block = Block::<V>::zeroed(len)?;
    let cell: V = with_element!(value.dtype(), T => bytemuck::pod_read_unaligned(bytemuck::bytes_of(&T::from_scalar(value))));
    if bytemuck::bytes_of(&cell).iter().any(|&byte| byte != 0) {
        parallel::write_stretches(&mut block, len, 1, |_, cells| cells.fill(cell))?;
    }
    Ok(block)
}

impl<'a, T: Element> From<&'a [T]> for Buffer<'a> {
    fn from(values: &'a [T]) -> Self {
        Buffer { raw: Raw::borrowed(values), dtype: T::DTYPE }
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Buffer<'a> {
    fn from(values: &'a [T; N]) -> Self {
        values.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Buffer<'a> {
    fn from(values: &'a Vec<T>) -> Self {
        values.as_slice().into()
    }
}

impl<T: Element> From<Vec<T>> for Buffer<'_> {
    fn from(values: Vec<T>) -> Self {
        Buffer { raw: Raw::from_vec(values), dtype: T::DTYPE }
    }
}

impl fmt::Debug for Buffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.len(), self.dtype)?;
        f.debug_list().entries((0..self.len().min(32)).map(|at| self.get(at).to_string())).finish()
    }
}
