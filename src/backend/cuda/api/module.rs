//! Loads compiled CUDA C, and launches its kernels.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys;
use smallvec::SmallVec;

use super::{Gpu, Result, nvrtc};

/// Compiled kernels on the GPU.
pub struct Module {
    gpu: &'static Gpu,
    handle: sys::CUmodule,
}

// SAFETY: the driver lets any thread use a module.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

/// A kernel whose parameters all take 64 bits.
pub struct Kernel<'m> {
    module: &'m Module,
    handle: sys::CUfunction,
}

impl Module {
    pub fn new(gpu: &'static Gpu, source: &str) -> Result<Module> {
        let binary = nvrtc::compile(source, gpu.architecture)?;
        let (_entered, mut handle) = (gpu.enter()?, null_mut());
        // SAFETY: the image is a whole cubin.
        unsafe { call!(cuModuleLoadData(&mut handle, binary.as_ptr().cast())) }?;
        Ok(Module { gpu, handle })
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel<'_>> {
        let name = CString::new(name).expect("a kernel's name is an identifier");
        let (_entered, mut handle) = (self.gpu.enter()?, null_mut());
        // SAFETY: the module is loaded, and the name ends in a zero.
        unsafe { call!(cuModuleGetFunction(&mut handle, self.handle, name.as_ptr())) }?;
        Ok(Kernel { module: self, handle })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // A call that failed may have left kernels running.
        _ = self.gpu.wait();
        if let Ok(_entered) = self.gpu.enter() {
            // SAFETY: no kernel of it is borrowed or running.
            unsafe { sys::cuModuleUnload(self.handle) };
        }
    }
}

impl Kernel<'_> {
    /// The threads in every block. The prelude assumes the same.
    pub const THREADS: u32 = 256;

    /// # Safety
    /// The arguments must be what the kernel expects, and their memory may be freed only through the stream.
    pub unsafe fn launch(&self, blocks: u32, arguments: &[u64]) -> Result<()> {
        let mut pointers: SmallVec<*mut c_void, 16> =
            arguments.iter().map(|argument| std::ptr::from_ref(argument).cast_mut().cast()).collect();
        let (gpu, pointers) = (self.module.gpu, pointers.as_mut_ptr());
        let _entered = gpu.enter()?;
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        unsafe {
            call!(cuLaunchKernel(
                self.handle,
                blocks,
                1,
                1,
                Self::THREADS,
                1,
                1,
                0,
                gpu.stream,
                pointers,
                null_mut()
            ))
        }
    }
}
