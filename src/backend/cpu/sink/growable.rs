//! Memory that grows in place where the allocator can, and ends as a `Vec` without a copy.

use std::alloc::{self, Layout};

use std::ptr;

use crate::tensor::TensorError;
use crate::tensor::memory::{check_headroom, check_size};

const HUGE_PAGE: usize = 2 << 20;

/// Room for cells of a type that is known only at run time. Its user knows how many are written.
pub struct Growable {
    /// Null while there is no room.
    pub start: *mut u8,
    capacity: usize,
    cell: Layout,
}

// SAFETY: it owns its memory, as a `Vec` of plain numbers does.
unsafe impl Send for Growable {}
// SAFETY: as above.
unsafe impl Sync for Growable {}

impl Default for Growable {
    fn default() -> Growable {
        Growable::of::<u8>()
    }
}

impl Growable {
    pub fn of<T>() -> Growable {
        Growable { start: ptr::null_mut(), capacity: 0, cell: Layout::new::<T>() }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    fn layout(&self) -> Layout {
        Layout::from_size_align(self.capacity * self.cell.size(), self.cell.align())
            .expect("it was allocated")
    }

    /// Makes room for at least `cells` in all, and keeps what is written.
    pub fn grow_to(&mut self, cells: usize) -> Result<(), TensorError> {
        if cells <= self.capacity {
            return Ok(());
        }
        check_size(cells as f64 * self.cell.size() as f64, || {
            format!("a sparse result with room for {cells} entries")
        })?;
        let mut bytes = cells * self.cell.size();
        if bytes >= 2 * HUGE_PAGE {
            // With the allocator's header this fills whole huge pages, which can be moved without being split.
            bytes = (bytes + 64).next_multiple_of(HUGE_PAGE) - 64;
        }
        let layout =
            Layout::from_size_align(bytes, self.cell.align()).map_err(|_| TensorError::OutOfMemory(bytes))?;
        // SAFETY: the new layout is valid and not empty, and any old memory was allocated with `self.layout()`.
        let start = unsafe {
            if self.start.is_null() {
                alloc::alloc(layout)
            } else {
                alloc::realloc(self.start, self.layout(), bytes)
            }
        };
        if start.is_null() {
            return Err(TensorError::OutOfMemory(bytes));
        }
        if let Err(error) = check_headroom(bytes) {
            // SAFETY: `start` was just allocated with `layout`, and the old layout is valid.
            unsafe { self.undo_growth(start, layout) };
            return Err(error);
        }
        (self.start, self.capacity) = (start, bytes / self.cell.size());
        #[cfg(target_os = "linux")]
        if bytes >= 2 * HUGE_PAGE {
            // Advice on only part of a mapping would split it, and then `realloc` would have to copy.
            let before = start.addr() % 4096;
            // SAFETY: the pages are mapped, and this advice changes no contents.
            unsafe { libc::madvise(start.wrapping_sub(before).cast(), before + bytes, libc::MADV_HUGEPAGE) };
        }
        Ok(())
    }

    /// Shrinks the allocation at `start`, which replaced its own, back to its capacity.
    ///
    /// # Safety
    ///
    /// `start` must have been allocated with `layout`, and begin with its cells.
    unsafe fn undo_growth(&mut self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise, and the new size is not zero.
        unsafe {
            if self.capacity == 0 {
                return alloc::dealloc(start, layout);
            }
            self.start = alloc::realloc(start, layout, self.layout().size());
        }
        if self.start.is_null() {
            (self.start, self.capacity) = (start, layout.size() / self.cell.size());
        }
    }

    /// Copies its first `len` cells to `whole`, from cell `first` on.
    ///
    /// # Safety
    ///
    /// No other thread may be using those cells of `whole`.
    pub unsafe fn copy_into(&self, whole: &Growable, first: usize, len: usize) {
        assert!(self.cell == whole.cell && len <= self.capacity && first + len <= whole.capacity);
        if len > 0 {
            // SAFETY: both ranges are allocated, and the caller has one of them to itself.
            unsafe {
                whole.start.add(first * self.cell.size()).copy_from(self.start, len * self.cell.size())
            };
        }
    }

    /// The first `len` cells.
    ///
    /// # Safety
    ///
    /// They must hold values of `T`.
    pub unsafe fn written<T>(&mut self, len: usize) -> &mut [T] {
        assert!(Layout::new::<T>() == self.cell && len <= self.capacity);
        // SAFETY: the cells are allocated and aligned, and the caller vouches for their contents.
        if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.start.cast(), len) } }
    }

    /// Gives away the memory and is left empty.
    ///
    /// # Safety
    ///
    /// The first `len` cells must hold values of `T`.
    pub unsafe fn take<T>(&mut self, len: usize) -> Vec<T> {
        assert!(Layout::new::<T>() == self.cell && len <= self.capacity);
        let (start, capacity) = (std::mem::take(&mut self.start), std::mem::take(&mut self.capacity));
        if start.is_null() {
            return Vec::new();
        }
        // SAFETY: the memory has the layout of `capacity` values of `T`, and the caller vouches for `len` of them.
        let mut cells = unsafe { Vec::from_raw_parts(start.cast(), len, capacity) };
        // A block that keeps its size is one that the allocator can reuse for the next result.
        if len < capacity / 2 {
            cells.shrink_to_fit();
        }
        cells
    }
}

impl Drop for Growable {
    fn drop(&mut self) {
        if !self.start.is_null() {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.start, self.layout()) }
        }
    }
}
