//! The GPU, its context and its stream.

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};

use super::{GpuError, OLDEST, Result, Status};

/// The memory pool keeps up to this share of the GPU's memory between calls.
const KEPT_SHARE: u64 = 4;

impl Status for CUresult {
    fn is_success(&self) -> bool {
        *self == CUresult::CUDA_SUCCESS
    }

    fn is_exhaustion(&self) -> bool {
        *self == CUresult::CUDA_ERROR_OUT_OF_MEMORY
    }
}

pub struct Gpu {
    context: sys::CUcontext,
    pub(super) stream: sys::CUstream,
    /// In bytes.
    pub memory: u64,
    /// The compute capability, such as 90.
    pub(super) architecture: i32,
    turn: Mutex<()>,
}

// SAFETY: the driver lets any thread use a context and its streams.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

/// The first GPU that the driver shows.
pub fn gpu() -> Result<&'static Gpu> {
    static GPU: OnceLock<Result<Gpu>> = OnceLock::new();
    GPU.get_or_init(Gpu::open).as_ref().map_err(Clone::clone)
}

/// Makes the GPU's context current on this thread, and restores the caller's when dropped.
pub struct Entered(std::marker::PhantomData<*const ()>);

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context when it made the guard.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Gpu {
    fn open() -> Result<Gpu> {
        require!(
            "the NVIDIA driver (libcuda)", "install it on a machine with an NVIDIA GPU, or use the `cpu` device",
            cuInit cuDriverGetVersion cuDeviceGet cuDeviceGetAttribute cuDeviceTotalMem_v2
            cuDevicePrimaryCtxRetain cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuStreamCreate cuStreamSynchronize
            cuDeviceGetDefaultMemPool cuMemPoolSetAttribute cuMemAllocAsync cuMemFreeAsync cuMemGetInfo_v2
            cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuMemsetD8Async
            cuModuleLoadData cuModuleUnload cuModuleGetFunction cuLaunchKernel
        );
        let (mut version, mut device, mut major, mut minor, mut memory) = (0, 0, 0, 0, 0);
        let (mut context, mut pool) = (null_mut(), null_mut());
        // SAFETY: each call writes only to the variable that it is lent.
        unsafe {
            call!(cuInit(0))
                .and_then(|()| call!(cuDeviceGet(&mut device, 0)))
                .map_err(|cause| GpuError::NoGpu(cause.to_string()))?;
            call!(cuDriverGetVersion(&mut version))?;
            call!(cuDeviceGetAttribute(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
            call!(cuDeviceGetAttribute(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
            call!(cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        if version < 12080 {
            let what = format!("the NVIDIA driver, for CUDA {}.{},", version / 1000, version % 1000 / 10);
            return Err(GpuError::TooOld { what, needed: OLDEST });
        }
        if (major, minor) < (7, 5) {
            let what = format!("the GPU, of compute capability {major}.{minor},");
            return Err(GpuError::TooOld { what, needed: "7.5 or later" });
        }
        // SAFETY: as above. The primary context is the one that PyTorch and CuPy use, and is never released.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, device)) }?;
        let (architecture, memory) = (10 * major + minor, memory as u64);
        let mut gpu = Gpu { context, stream: null_mut(), memory, architecture, turn: Mutex::new(()) };
        let (_entered, mut kept) = (gpu.enter()?, memory / KEPT_SHARE);
        // SAFETY: as above, and the threshold is a 64-bit integer.
        unsafe {
            // A blocking stream keeps in step with the default one, where other libraries work.
            call!(cuStreamCreate(&mut gpu.stream, sys::CUstream_flags::CU_STREAM_DEFAULT as u32))?;
            call!(cuDeviceGetDefaultMemPool(&mut pool, device))?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))?;
        }
        Ok(gpu)
    }

    pub(super) fn enter(&self) -> Result<Entered> {
        // SAFETY: the context lives as long as the process.
        unsafe { call!(cuCtxPushCurrent_v2(self.context)) }?;
        Ok(Entered(std::marker::PhantomData))
    }

    /// Plans take turns, since they share the libraries' handles.
    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The handle of the stream, for another library to order its work before ours.
    pub fn stream(&self) -> usize {
        self.stream.addr()
    }

    /// Waits for all work so far, and reports its failures.
    pub fn wait(&self) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the stream lives as long as the process.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }
}
