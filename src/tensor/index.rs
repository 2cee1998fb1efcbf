//! Arrays of positions and coordinates.

use std::fmt;
use std::ops::Range;

use bytemuck::Pod;

use super::error::{Result, TensorError};
use super::memory::Block;
use super::parallel;
use super::raw::{Owner, Raw};
use crate::element::Width;

/// The unsigned integer of a [`Width`].
pub(crate) trait Unsigned: Pod + Ord + Send + Sync {
    const WIDTH: Width;
    /// The low bits of `value`.
    fn new(value: usize) -> Self;
    fn get(self) -> usize;
}

macro_rules! unsigned {
    ($($type:ty, $width:ident;)*) => {$(
        impl Unsigned for $type {
            const WIDTH: Width = Width::$width;
            #[inline(always)]
            fn new(value: usize) -> Self {
                value as $type
            }
            #[inline(always)]
            fn get(self) -> usize {
                self as usize
            }
        }
    )*};
}
unsigned! { u8, U8; u16, U16; u32, U32; u64, U64; }

/// Evaluates `$body` with `$I` naming the [`Unsigned`] of a [`Width`].
macro_rules! with_unsigned {
    ($width:expr, $I:ident => $body:expr) => {
        $crate::tensor::with_unsigned!(@ $width, $I, $body, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@ $width:expr, $I:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $width {
            $($crate::element::Width::$name => {
                type $I = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_unsigned;

impl Width {
    /// The largest integer of this width.
    pub(crate) fn largest(self) -> usize {
        (u64::MAX >> (64 - 8 * self.size())) as usize
    }

    /// 32 bits, or 64 where needed. The sign bit stays clear, since SciPy and cuSPARSE use signed indices.
    pub(crate) fn default_for(largest: usize) -> Width {
        if largest <= i32::MAX as usize { Width::U32 } else { Width::U64 }
    }

    pub(crate) fn narrowest_for(largest: usize) -> Width {
        let narrow = [Width::U8, Width::U16].into_iter().find(|width| largest <= width.largest());
        narrow.unwrap_or(Width::default_for(largest))
    }
}

/// An immutable array of positions or coordinates, borrowed or shared. Cloning it copies nothing.
///
/// It converts from slices and vectors of `u8`, `u16`, `u32`, `u64`, `usize`, `i32` and `i64`.
#[derive(Clone)]
pub struct IndexBuffer<'a> {
    /// Aligned for `width`.
    raw: Raw<'a>,
    width: Width,
    /// Whether the caller's integers were signed, so that a set top bit means a negative one.
    signed: bool,
}

impl<'a> IndexBuffer<'a> {
    /// Wraps another library's memory, which is copied only if it is misaligned.
    ///
    /// # Safety
    /// `len` integers at `start` must stay readable and unchanged for as long as `owner` lives,
    /// or without one for `'a`.
    pub unsafe fn foreign(
        start: *const u8,
        len: usize,
        width: Width,
        signed: bool,
        owner: Option<Owner>,
    ) -> crate::Result<IndexBuffer<'a>> {
        // SAFETY: the caller's promise.
        let raw = unsafe { Raw::foreign(start, len * width.size(), owner) };
        Ok(IndexBuffer { raw: raw.aligned(width.size())?, width, signed })
    }

    /// Takes over a block that holds the bytes of integers.
    pub(crate) fn from_block(block: Block<u8>, width: Width) -> IndexBuffer<'static> {
        let bytes = block.len();
        IndexBuffer { raw: Raw::from_block(block, bytes), width, signed: false }
    }

    /// The integers `integer(0..len)`, which must fit `width`. Parallel when they are many.
    pub(crate) fn generate(
        width: Width,
        len: usize,
        integer: impl Fn(usize) -> usize + Sync,
    ) -> Result<IndexBuffer<'static>> {
        with_unsigned!(width, I => {
            let mut block = Block::<I>::zeroed(len)?;
            parallel::write_stretches(&mut block, len, 1, |first, cells| {
                (first..).zip(cells).for_each(|(at, cell)| *cell = I::new(integer(at)));
            })?;
            Ok(block.into_indices())
        })
    }

    /// The width of the integers.
    pub fn width(&self) -> Width {
        self.width
    }

    /// The number of integers.
    #[inline]
    pub fn len(&self) -> usize {
        self.raw.size() >> self.width as usize
    }

    /// Whether there are no integers.
    pub fn is_empty(&self) -> bool {
        self.raw.size() == 0
    }

    /// The address of the first integer.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.raw.as_ptr()
    }

    /// The integers' bytes, in the machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        self.raw.bytes()
    }

    /// The integers, if `T` has their width.
    pub fn as_slice<T: Index>(&self) -> Option<&[T]> {
        (size_of::<T>() == self.width.size()).then(|| bytemuck::cast_slice(self.as_bytes()))
    }

    /// The integers, whose width must be that of `I`.
    #[inline]
    pub(crate) fn typed<I: Unsigned>(&self) -> &[I] {
        assert!(I::WIDTH == self.width);
        // SAFETY: the memory is aligned for integers of this width, and holds `len` of them.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.len()) }
    }

    /// One integer. Panics if `at` is out of range.
    #[inline]
    pub fn get(&self, at: usize) -> usize {
        with_unsigned!(self.width, I => self.typed::<I>()[at].get())
    }

    /// The integers in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + Clone + '_ {
        (0..self.len()).map(|at| self.get(at))
    }

    /// Whether this crate allocated the memory and nothing else shares it, so that it can be given away.
    #[doc(hidden)]
    pub fn is_exclusive(&self) -> bool {
        self.raw.is_exclusive()
    }

    /// The same integers in memory of this crate's. Borrowed and foreign memory is copied.
    pub fn into_owned(self) -> crate::Result<IndexBuffer<'static>> {
        Ok(IndexBuffer { raw: self.raw.into_owned()?, width: self.width, signed: self.signed })
    }

    /// The same bits, as signed integers.
    pub(crate) fn into_signed(self) -> IndexBuffer<'a> {
        IndexBuffer { signed: true, ..self }
    }

    /// The largest integer that the caller's type can hold.
    pub(crate) fn ceiling(&self) -> usize {
        self.width.largest() >> usize::from(self.signed)
    }

    /// One integer as the caller wrote it, for messages.
    pub(crate) fn get_signed(&self, at: usize) -> i128 {
        let value = self.get(at);
        if value > self.ceiling() { value as i128 - self.width.largest() as i128 - 1 } else { value as i128 }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> IndexBuffer<'a> {
        let size = self.width.size();
        IndexBuffer { raw: self.raw.slice(range.start * size..range.end * size), ..*self }
    }

    /// The largest integer, or 0.
    pub(crate) fn largest(&self) -> usize {
        super::scan::largest_and_descents(self).0
    }

    /// The same integers in a width that is known to hold them.
    pub(crate) fn resized(&self, width: Width) -> Result<IndexBuffer<'a>> {
        if width == self.width {
            return Ok(self.clone());
        }
        with_unsigned!(self.width, I => {
            let integers = self.typed::<I>();
            IndexBuffer::generate(width, integers.len(), |at| integers[at].get())
        })
    }

    /// The same integers in another width, or an error that calls them `what`.
    pub(crate) fn fitted(&self, width: Width, what: &'static str) -> Result<IndexBuffer<'a>> {
        let largest = if width < self.width { self.largest() } else { 0 };
        if largest > width.largest() {
            return Err(TensorError::Overflow { what, largest, width });
        }
        self.resized(width)
    }

    /// The first `len` of every `stride`th integer.
    pub(crate) fn strided(&self, len: usize, stride: usize) -> Result<IndexBuffer<'static>> {
        Ok(IndexBuffer {
            signed: self.signed,
            ..IndexBuffer::generate(self.width, len, |at| self.get(at * stride))?
        })
    }

    /// The integers at the given places.
    pub(crate) fn gather(&self, places: &IndexBuffer) -> Result<IndexBuffer<'static>> {
        IndexBuffer::generate(self.width, places.len(), |at| self.get(places.get(at)))
    }
}

/// An integer type whose slices can serve as positions or coordinates.
pub trait Index: Pod + Send + Sync + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        const SIGNED: bool;
    }
}

macro_rules! indices {
    ($($type:ty)*) => {$(
        impl Index for $type {}
        impl sealed::Sealed for $type {
            const SIGNED: bool = <$type>::MIN != 0;
        }
    )*};
}
indices!(u8 u16 u32 u64 usize i32 i64);

fn wrap<T: Index>(raw: Raw<'_>) -> IndexBuffer<'_> {
    let width = [Width::U8, Width::U16, Width::U32, Width::U64][size_of::<T>().ilog2() as usize];
    IndexBuffer { raw, width, signed: T::SIGNED }
}

impl<'a, T: Index> From<&'a [T]> for IndexBuffer<'a> {
    fn from(integers: &'a [T]) -> Self {
        wrap::<T>(Raw::borrowed(integers))
    }
}

impl<'a, T: Index, const N: usize> From<&'a [T; N]> for IndexBuffer<'a> {
    fn from(integers: &'a [T; N]) -> Self {
        integers.as_slice().into()
    }
}

impl<'a, T: Index> From<&'a Vec<T>> for IndexBuffer<'a> {
    fn from(integers: &'a Vec<T>) -> Self {
        integers.as_slice().into()
    }
}

impl<T: Index> From<Vec<T>> for IndexBuffer<'_> {
    fn from(integers: Vec<T>) -> Self {
        wrap::<T>(Raw::from_vec(integers))
    }
}

impl<I: Unsigned> Block<I> {
    pub fn into_indices(self) -> IndexBuffer<'static> {
        let len = self.len();
        IndexBuffer { raw: Raw::from_block(self, len), width: I::WIDTH, signed: false }
    }
}

impl fmt::Debug for IndexBuffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} u{}", self.len(), self.width.size() * 8)?;
        f.debug_list().entries(self.iter().take(32)).finish()
    }
}

/// An [`IndexBuffer`] being built.
pub(crate) struct IndexArray {
    block: Block<u8>,
    width: Width,
    len: usize,
}

impl IndexArray {
    pub fn zeroed(width: Width, len: usize) -> Result<IndexArray> {
        Ok(IndexArray { len, ..IndexArray::with_capacity(width, len)? })
    }

    /// An empty array with room for `capacity` pushes.
    pub fn with_capacity(width: Width, capacity: usize) -> Result<IndexArray> {
        Ok(IndexArray { block: Block::zeroed(capacity.saturating_mul(width.size()))?, width, len: 0 })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, at: usize) -> usize {
        with_unsigned!(self.width, I => bytemuck::cast_slice::<u8, I>(&self.block)[at].get())
    }

    #[inline]
    pub fn set(&mut self, at: usize, value: usize) {
        debug_assert!(value <= self.width.largest());
        with_unsigned!(self.width, I => bytemuck::cast_slice_mut::<u8, I>(&mut self.block)[at] = I::new(value))
    }

    #[inline]
    pub fn push(&mut self, value: usize) {
        self.set(self.len, value);
        self.len += 1;
    }

    pub fn finish(self) -> IndexBuffer<'static> {
        let raw = Raw::from_block(self.block, self.len * self.width.size());
        IndexBuffer { raw, width: self.width, signed: false }
    }
}
