//! Staying within `ulimit -v` and `ulimit -d`.
//!
//! Under those limits any allocation can fail, and Rust aborts the process if one in a `Vec` or `Box` does.
//! So threads and arrays, whose failure can be reported, must leave headroom for all other allocations.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use crate::cache_lock::CacheLock;

/// The bytes that must remain allocatable after an array is allocated.
const HEADROOM: usize = 32 << 20;
/// The headroom is probed again after this many bytes have been allocated.
const PROBE_INTERVAL: usize = 1 << 20;
/// Smaller arrays are not counted, so that short calls on several threads share no counter.
const MIN_COUNTED_BYTES: usize = 4 << 10;
/// A new pool's threads may take one in this many of the available bytes.
const POOL_SHARE_DIVISOR: u64 = 4;

/// A finite resource limit of this process.
pub(crate) struct Limit {
    pub bytes: u64,
    /// The field of `/proc/self/statm` that counts the pages in use.
    statm_field: usize,
    /// What a thread takes of it: a stack, and in address space the 64 MiB that glibc reserves for a heap.
    thread_bytes: u64,
}

#[cfg(unix)]
pub(crate) fn read_limits() -> impl Iterator<Item = Limit> {
    let resources = [(libc::RLIMIT_AS, 0, 68 << 20), (libc::RLIMIT_DATA, 5, 4 << 20)];
    resources.into_iter().filter_map(|(resource, statm_field, thread_bytes)| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for writes.
        let is_finite =
            unsafe { libc::getrlimit(resource, &mut limit) } == 0 && limit.rlim_cur != libc::RLIM_INFINITY;
        is_finite.then_some(Limit { bytes: limit.rlim_cur as _, statm_field, thread_bytes })
    })
}

#[cfg(not(unix))]
pub(crate) fn read_limits() -> impl Iterator<Item = Limit> {
    std::iter::empty()
}

impl Limit {
    fn read_used_bytes(&self) -> Option<u64> {
        let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
        let pages: u64 = statm.split_whitespace().nth(self.statm_field)?.parse().ok()?;
        Some(pages * get_page_size()?)
    }
}

pub(crate) fn get_page_size() -> Option<u64> {
    cfg_select! {
        // SAFETY: `sysconf` only reads the system's settings.
        unix => { unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.try_into().ok() }
        _ => { None }
    }
}

/// The most threads that a new pool may start, or `None` if the process has no limit.
pub(crate) fn count_affordable_threads() -> Option<usize> {
    let count_threads = |limit: Limit| {
        let available = limit.bytes.saturating_sub(limit.read_used_bytes().unwrap_or(0));
        (available / POOL_SHARE_DIVISOR / limit.thread_bytes) as usize
    };
    read_limits().map(count_threads).min()
}

/// Whether headroom remains after an allocation of `allocated_bytes`. If not, the caller must free it and fail.
#[inline]
pub(crate) fn has_headroom(allocated_bytes: usize) -> bool {
    static UNPROBED_BYTES: AtomicUsize = AtomicUsize::new(0);
    if allocated_bytes < MIN_COUNTED_BYTES
        || UNPROBED_BYTES.fetch_add(allocated_bytes, Relaxed).saturating_add(allocated_bytes) < PROBE_INTERVAL
    {
        return true;
    }
    let has_headroom = read_limits().next().is_none() || probe_headroom();
    UNPROBED_BYTES.store(if has_headroom { 0 } else { PROBE_INTERVAL }, Relaxed);
    has_headroom
}

/// Asks the allocator, since it may hold free memory that the system counts as used.
fn probe_headroom() -> bool {
    // Concurrent probes would take each other's headroom.
    static PROBING: OnceBox<CacheLock<()>> = OnceBox::new();
    let _guard = PROBING.get_or_init(Box::default).lock();
    let mut probe = Vec::<u8>::new();
    let is_allocated = probe.try_reserve_exact(HEADROOM).is_ok();
    drop(std::hint::black_box(probe));
    is_allocated
}
