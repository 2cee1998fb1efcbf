//! How much memory the process may use, and allocation that fails with an error.

use std::alloc::{self, Layout};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::ptr::NonNull;

use bytemuck::Pod;
use once_cell::race::OnceBox;

use super::error::{Result, TensorError};
use super::parallel;
use crate::address_space;

const ALIGNMENT: usize = 64;

/// Below this size an allocation is neither checked against the limit nor given huge pages.
const LARGE: usize = 4 << 20;

/// The least of the machine's memory, the control group's limit and the process's resource limits.
pub(crate) fn memory_limit() -> u64 {
    static LIMIT: OnceBox<u64> = OnceBox::new();
    *LIMIT.get_or_init(|| {
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let group = control_group_limit(&groups, Path::new("/sys/fs/cgroup"));
        let resources = address_space::read_limits().map(|limit| limit.bytes);
        Box::new(resources.chain(read_physical_memory()).chain(group).fold(isize::MAX as u64, u64::min))
    })
}

/// A group is bound by its ancestors' limits too. Each line of `groups` is `id:controllers:path`.
fn control_group_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group| std::fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(unix)]
fn read_physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` only reads the system's settings.
    let pages =
        u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok().filter(|&pages| pages > 0)?;
    Some(pages * address_space::get_page_size()?)
}

#[cfg(not(unix))]
fn read_physical_memory() -> Option<u64> {
    None
}

/// Refuses a size that the process could never hold.
pub(crate) fn check_size(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes >= LARGE as f64 && bytes > memory_limit() as f64 {
        return Err(TensorError::TooLarge { what: what(), bytes, limit: memory_limit() });
    }
    Ok(())
}

/// Fails if an allocation of `allocated_bytes`, which has just succeeded, left too little memory to go on.
pub(crate) fn check_headroom(allocated_bytes: usize) -> Result<()> {
    if address_space::has_headroom(allocated_bytes) {
        Ok(())
    } else {
        Err(TensorError::OutOfMemory(allocated_bytes))
    }
}

/// A size as messages show it.
pub(crate) struct Bytes(pub f64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["kB", "MB", "GB", "TB", "PB", "EB"];
        match (self.0.max(1.0).log10() / 3.0) as usize {
            0 => write!(f, "{:.0} bytes", self.0),
            step if step <= units.len() => {
                write!(f, "{:.1} {}", self.0 / 1e3f64.powi(step as i32), units[step - 1])
            }
            _ => write!(f, "{:.1e} bytes", self.0),
        }
    }
}

/// An owned slice that starts on a cache line.
pub(crate) struct Block<T> {
    base: NonNull<u8>,
    layout: Layout,
    start: *mut T,
    len: usize,
}

// SAFETY: a block owns its elements, as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Block<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Block<T> {}

impl<T: Pod> Block<T> {
    pub fn zeroed(len: usize) -> Result<Block<T>> {
        // SAFETY: zeros are a value of any `Pod` type.
        unsafe { Block::allocate(len, true) }
    }

    pub fn concatenate(pieces: &[&[T]]) -> Result<Block<T>>
    where
        T: Send + Sync,
    {
        let mut block = Block::zeroed(pieces.iter().map(|piece| piece.len()).sum())?;
        let (share, mut rest) = (pieces.len().div_ceil(parallel::parts(block.len())).max(1), &mut block[..]);
        let mut copies: Vec<_> =
            pieces.iter().filter_map(|piece| Some((rest.split_off_mut(..piece.len())?, piece))).collect();
        parallel::map(copies.chunks_mut(share).collect(), |copies| {
            copies.iter_mut().for_each(|(place, piece)| place.copy_from_slice(piece))
        });
        Ok(block)
    }

    /// # Safety
    /// Unless `zeroed`, each element must be written through [`Block::start`] before the block is read.
    pub(super) unsafe fn allocate(len: usize, zeroed: bool) -> Result<Block<T>> {
        check_size(len as f64 * size_of::<T>() as f64, || format!("an array of {len} elements"))?;
        let bytes = len * size_of::<T>();
        // Aligning by hand keeps `calloc`, which need not touch fresh pages.
        let layout = Layout::array::<u8>(bytes + ALIGNMENT).map_err(|_| TensorError::OutOfMemory(bytes))?;
        // SAFETY: the layout is not empty.
        let base = unsafe { if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
        let base = NonNull::new(base).ok_or(TensorError::OutOfMemory(bytes))?;
        let start = base.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT));
        #[cfg(target_os = "linux")]
        if bytes >= LARGE {
            let page = start.map_addr(|address| address.next_multiple_of(4096));
            // SAFETY: the range lies in the allocation, and this advice changes no contents.
            unsafe { libc::madvise(page.cast(), bytes - 4096, libc::MADV_HUGEPAGE) };
        }
        let block = Block { base, layout, start: start.cast(), len };
        check_headroom(bytes).map(|()| block)
    }

    /// A pointer that stays valid for reads and writes when the block moves.
    pub(super) fn start(&self) -> *mut T {
        self.start
    }
}

impl<T> Deref for Block<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: the block owns `len` aligned elements, which its constructors have initialized.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T> DerefMut for Block<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T> Drop for Block<T> {
    fn drop(&mut self) {
        // SAFETY: `base` was allocated with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_bound_by_its_ancestors() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "5000\n"),
            ("memory/old/memory.limit_in_bytes", "700\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        assert_eq!(control_group_limit("0::/a/b\n", mount.path()), Some(5000));
        assert_eq!(control_group_limit("3:cpu:/a\n4:memory:/old\n", mount.path()), Some(700));
        assert_eq!(control_group_limit("0::/\n", mount.path()), None);
    }

    #[test]
    fn blocks_are_aligned_and_bounded() {
        assert!((0..9).all(|len| Block::<u8>::zeroed(len).unwrap().as_ptr().addr().is_multiple_of(64)));
        std::assert_matches!(Block::<u64>::zeroed(usize::MAX).err(), Some(TensorError::TooLarge { .. }));
    }
}
