//! Immutable memory that is borrowed or shared, underneath both kinds of buffer.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{NoUninit, Pod};

use super::error::Result;
use super::memory::Block;
use super::parallel::STRETCH;
use crate::interrupt;

/// Whatever keeps foreign memory alive, such as a NumPy array.
pub type Owner = Arc<dyn Send + Sync>;

#[derive(Clone)]
pub(super) struct Raw<'a> {
    start: *const u8,
    bytes: usize,
    owner: Option<Owner>,
    /// Whether nothing outside this crate can change or free the memory.
    ours: bool,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: it stands for a `&[u8]`, and its owner is `Send + Sync`. Whoever writes through `as_ptr` argues for that.
unsafe impl Send for Raw<'_> {}
// SAFETY: as above.
unsafe impl Sync for Raw<'_> {}

impl<'a> Raw<'a> {
    pub fn borrowed<T: NoUninit>(items: &'a [T]) -> Raw<'a> {
        // SAFETY: the borrow keeps the bytes alive and unchanged.
        unsafe { Raw::foreign(items.as_ptr().cast(), size_of_val(items), None) }
    }

    /// # Safety
    /// The bytes must stay readable and unchanged for as long as `owner` lives, or without one for `'a`.
    #[inline]
    pub unsafe fn foreign(start: *const u8, bytes: usize, owner: Option<Owner>) -> Raw<'a> {
        // Libraries hand out null or odd pointers for empty arrays.
        let start = if bytes == 0 { std::ptr::without_provenance(64) } else { start };
        Raw { start, bytes, owner, ours: false, borrow: PhantomData }
    }

    pub fn from_vec<T: NoUninit + Send + Sync>(items: Vec<T>) -> Raw<'static> {
        let (start, bytes) = (items.as_ptr().cast(), size_of_val(&items[..]));
        Raw { start, bytes, owner: Some(Arc::new(items)), ours: true, borrow: PhantomData }
    }

    /// The first `len` elements of a block.
    pub fn from_block<T: Pod + Send + Sync>(block: Block<T>, len: usize) -> Raw<'static> {
        let (start, bytes) = (block.start().cast_const().cast(), len * size_of::<T>());
        Raw { start, bytes, owner: Some(Arc::new(block)), ours: true, borrow: PhantomData }
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.start
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: every constructor keeps these bytes alive and unchanged for as long as `self`. Those of
        // `Buffer::uninit` are written before they are read, which its caller promises.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }

    pub fn slice(&self, range: Range<usize>) -> Raw<'a> {
        assert!(range.start <= range.end && range.end <= self.bytes);
        Raw { start: self.start.wrapping_add(range.start), bytes: range.len(), ..self.clone() }
    }

    pub fn is_exclusive(&self) -> bool {
        self.ours && self.owner.as_ref().is_some_and(|owner| Arc::strong_count(owner) == 1)
    }

    pub fn copy(&self) -> Result<Raw<'static>> {
        let mut block = Block::<u8>::zeroed(self.bytes)?;
        // `memcpy` is fastest on pieces that are larger than the caches.
        for (to, from) in block.chunks_mut(256 * STRETCH).zip(self.bytes().chunks(256 * STRETCH)) {
            interrupt::check()?;
            to.copy_from_slice(from);
        }
        Ok(Raw::from_block(block, self.bytes))
    }

    #[inline]
    pub fn aligned(self, alignment: usize) -> Result<Raw<'a>> {
        if self.start.addr().is_multiple_of(alignment) { Ok(self) } else { self.copy() }
    }

    pub fn into_owned(self) -> Result<Raw<'static>> {
        let Raw { start, bytes, ours, .. } = self;
        if ours {
            Ok(Raw { start, bytes, owner: self.owner, ours, borrow: PhantomData })
        } else {
            self.copy()
        }
    }
}
