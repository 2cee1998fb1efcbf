//! Memory on the GPU, and copies to, from and within it.

use cudarc::driver::sys;

use super::{Address, Gpu, GpuError, Result};
use crate::tensor::Owner;

/// Bytes on the GPU. Our own are padded to a multiple of [`Memory::ALIGNMENT`].
pub struct Memory {
    gpu: &'static Gpu,
    address: Address,
    bytes: usize,
    /// What keeps another library's memory alive.
    owner: Option<Owner>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.owner.is_some() {
            // A call that failed may have left work running, which the owner knows nothing of.
            _ = self.gpu.wait();
        } else if let Ok(_entered) = self.gpu.enter() {
            // SAFETY: we allocated it, and the stream frees it after the work that uses it.
            unsafe { sys::cuMemFreeAsync(self.address, self.gpu.stream) };
        }
    }
}

impl Gpu {
    /// Room for `count` things of `size` bytes, which holds anything.
    pub fn allocate(&'static self, count: usize, size: usize) -> Result<Memory> {
        let (_entered, mut address) = (self.enter()?, 0);
        if let Some(bytes) = count.checked_mul(size).filter(|&bytes| bytes as u64 <= self.memory) {
            let padded = bytes.max(1).next_multiple_of(Memory::ALIGNMENT);
            // SAFETY: it writes only the address.
            match unsafe { call!(cuMemAllocAsync(&mut address, padded, self.stream)) } {
                Ok(()) => return Ok(Memory { gpu: self, address, bytes, owner: None }),
                Err(GpuError::Exhausted(_)) => {}
                Err(other) => return Err(other),
            }
        }
        let (mut free, mut total) = (0, 0);
        // SAFETY: it writes only the two counts.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Err(GpuError::OutOfMemory {
            wanted: count as f64 * size as f64,
            free: free as u64,
            total: total as u64,
        })
    }

    pub fn zeroed(&'static self, count: usize, size: usize) -> Result<Memory> {
        let memory = self.allocate(count, size)?;
        memory.clear()?;
        Ok(memory)
    }

    pub fn upload(&'static self, bytes: &[u8]) -> Result<Memory> {
        let (memory, _entered) = (self.allocate(bytes.len(), 1)?, self.enter()?);
        if !bytes.is_empty() {
            // SAFETY: both sides have this many bytes, and the wait keeps the host's alive, pinned or not.
            unsafe {
                call!(cuMemcpyHtoDAsync_v2(memory.address, bytes.as_ptr().cast(), bytes.len(), self.stream))
            }?;
            self.wait()?;
        }
        Ok(memory)
    }

    /// # Safety
    /// The bytes must stay readable on this GPU for as long as `owner` lives.
    pub unsafe fn borrow(&'static self, address: Address, bytes: usize, owner: Owner) -> Memory {
        Memory { gpu: self, address, bytes, owner: Some(owner) }
    }
}

impl Memory {
    /// What cuSPARSE and generated code assume of every array.
    pub const ALIGNMENT: usize = 16;

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn clear(&self) -> Result<()> {
        assert!(self.owner.is_none(), "only our own memory is written");
        let _entered = self.gpu.enter()?;
        // SAFETY: the bytes are ours.
        unsafe { call!(cuMemsetD8Async(self.address, 0, self.bytes.max(1), self.gpu.stream)) }
    }

    pub fn copy(&self) -> Result<Memory> {
        let (copy, _entered) = (self.gpu.allocate(self.bytes, 1)?, self.gpu.enter()?);
        if self.bytes > 0 {
            // SAFETY: both have this many bytes.
            unsafe { call!(cuMemcpyDtoDAsync_v2(copy.address, self.address, self.bytes, self.gpu.stream)) }?;
        }
        Ok(copy)
    }

    /// Copies `bytes` bytes, from `offset` on, to the host.
    ///
    /// # Safety
    /// `to` must be writable for that many.
    pub unsafe fn download(&self, offset: usize, to: *mut u8, bytes: usize) -> Result<()> {
        assert!(offset + bytes <= self.bytes);
        let _entered = self.gpu.enter()?;
        if bytes > 0 {
            // SAFETY: the check above, and the caller's promise.
            unsafe {
                call!(cuMemcpyDtoHAsync_v2(to.cast(), self.address + offset as u64, bytes, self.gpu.stream))
            }?;
        }
        self.gpu.wait()
    }

    /// One of the 64-bit integers that it holds.
    pub fn word(&self, index: usize) -> Result<usize> {
        let mut word = 0u64;
        // SAFETY: the word has eight bytes.
        unsafe { self.download(8 * index, (&raw mut word).cast(), 8) }?;
        Ok(word as usize)
    }
}
