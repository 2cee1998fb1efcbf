//! What a kernel is told about its operands, and views of their arrays.

use std::hint::cold_path;
use std::ops::Range;

use crate::element::Width;
use crate::tensor::{Unsigned, with_unsigned};

/// Everything about a call that the operands' types fix.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// The extents of the first operand's first two axes.
    pub shape: [usize; 2],
    /// The length of the dense rows that are gathered and written.
    pub width: usize,
    /// How many elements apart the gathered rows lie: `width`, unless they are packed.
    pub pitch: usize,
    /// The strides of the first two operands' axes, if they are dense matrices; or of a block's.
    pub strides: [[usize; 2]; 2],
    /// The width of each index array, by its place in the table.
    pub indices: [Width; 6],
    /// The place of the first operand's values in the table.
    pub values: usize,
    /// Whether the first operand stores one value for all entries.
    pub uniform: bool,
    /// The rows and columns of a block; for sliced ELL, the rows of a window.
    pub block: [usize; 2],
    /// How many entries ahead to request a gathered row. Zero if the rows stay in the nearer caches.
    pub lookahead: usize,
}

impl Problem {
    /// For a kernel to override what it needs.
    pub const NONE: Problem = Problem {
        shape: [0; 2],
        width: 1,
        pitch: 1,
        strides: [[0; 2]; 2],
        indices: [Width::U32; 6],
        values: 0,
        uniform: false,
        block: [1; 2],
        lookahead: 0,
    };
}

/// One call of a kernel. Whoever builds it promises that the arrays are valid for the problem and rows.
pub struct Call<'a> {
    pub problem: &'a Problem,
    pub arrays: *const *mut u8,
    pub rows: Range<usize>,
}

impl Call<'_> {
    /// # Safety
    ///
    /// The table must have this slot, here and below.
    #[inline(always)]
    pub unsafe fn array<T>(&self, slot: usize) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { (*self.arrays.add(slot)).cast() }
    }

    #[inline(always)]
    pub unsafe fn indices(&self, slot: usize) -> Indices {
        // SAFETY: the caller's promise.
        Indices { base: unsafe { self.array(slot) }, width: self.problem.indices[slot] }
    }

    #[inline(always)]
    pub unsafe fn weights<T>(&self, slot: usize) -> Weights<T> {
        Weights {
            // SAFETY: the caller's promise.
            base: unsafe { self.array(slot) },
            varying: if self.problem.uniform { 0 } else { usize::MAX },
        }
    }

    #[inline(always)]
    pub unsafe fn matrix<T>(&self, slot: usize) -> Matrix<T> {
        // SAFETY: the caller's promise.
        Matrix { base: unsafe { self.array(slot) }, stride: self.problem.width }
    }

    /// The matrix whose rows are picked by coordinate.
    #[inline(always)]
    pub unsafe fn gathered<T>(&self, slot: usize) -> Matrix<T> {
        // SAFETY: the caller's promise.
        Matrix { base: unsafe { self.array(slot) }, stride: self.problem.pitch }
    }
}

/// An index array of any width, for reads that are too few to specialise a kernel for.
#[derive(Clone, Copy)]
pub struct Indices {
    base: *const u8,
    width: Width,
}

impl Indices {
    /// # Safety
    ///
    /// `position` must be in bounds.
    #[inline(always)]
    pub unsafe fn at(self, position: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            if self.width == Width::U32 {
                return (*self.base.cast::<u32>().add(position)).get();
            }
            cold_path();
            with_unsigned!(self.width, I => (*self.base.cast::<I>().add(position)).get())
        }
    }

    /// The array, if it has the usual width.
    #[inline(always)]
    pub fn as_usual(self) -> Option<*const u32> {
        (self.width == Width::U32).then_some(self.base.cast())
    }
}

/// A sparse operand's values, which may be one for all entries.
#[derive(Clone, Copy)]
pub struct Weights<T> {
    base: *const T,
    /// All ones, or zero to send every position to the one value.
    varying: usize,
}

impl<T> Weights<T> {
    #[inline(always)]
    pub fn at(self, position: usize) -> *const T {
        self.base.wrapping_add(position & self.varying)
    }

    /// The real or imaginary part of a complex value.
    #[inline(always)]
    pub fn part(self, position: usize, part: usize) -> *const T {
        self.base.wrapping_add(2 * (position & self.varying) + part)
    }
}

/// A row-major matrix, whose base may be shifted out of bounds.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    pub base: *mut T,
    pub stride: usize,
}

impl<T> Matrix<T> {
    #[inline(always)]
    pub fn row(self, row: usize) -> *mut T {
        self.base.wrapping_add(row * self.stride)
    }
}
