//! Compiles CUDA C.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::nvrtc::sys;

use super::{FROM_TOOLKIT, GpuError, Result, Status};

impl Status for sys::nvrtcResult {
    fn is_success(&self) -> bool {
        *self == sys::nvrtcResult::NVRTC_SUCCESS
    }

    fn is_exhaustion(&self) -> bool {
        false
    }
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

fn load() -> Result<()> {
    require!(
        "NVRTC (libnvrtc)", FROM_TOOLKIT,
        nvrtcCreateProgram nvrtcDestroyProgram nvrtcCompileProgram nvrtcGetProgramLogSize nvrtcGetProgramLog
        nvrtcGetCUBINSize nvrtcGetCUBIN
    );
    Ok(())
}

/// A cubin, which unlike PTX loads on a driver older than NVRTC.
pub fn compile(source: &str, architecture: i32) -> Result<Vec<u8>> {
    static LOADED: OnceLock<Result<()>> = OnceLock::new();
    LOADED.get_or_init(load).clone()?;
    let text = |text: &str| CString::new(text).expect("generated code has no zero byte");
    let (source, target) = (text(source), text(&format!("--gpu-architecture=sm_{architecture}")));
    let options = [target.as_ptr(), c"--std=c++17".as_ptr()];
    let (mut handle, mut size) = (null_mut(), 0);
    // SAFETY: every string ends in a zero, and each buffer has the size that NVRTC asked for.
    unsafe {
        call!(nvrtcCreateProgram(&mut handle, source.as_ptr(), c"sparsegg.cu".as_ptr(), 0, null(), null()))?;
        let program = Program(handle);
        if let Err(failure) = call!(nvrtcCompileProgram(program.0, options.len() as i32, options.as_ptr())) {
            call!(nvrtcGetProgramLogSize(program.0, &mut size))?;
            let mut log = vec![0u8; size.max(1)];
            call!(nvrtcGetProgramLog(program.0, log.as_mut_ptr().cast()))?;
            let log = String::from_utf8_lossy(&log);
            return Err(GpuError::Compile(format!("{failure}\n{}", log.trim_end_matches(['\0', '\n']))));
        }
        call!(nvrtcGetCUBINSize(program.0, &mut size))?;
        let mut binary = vec![0u8; size];
        call!(nvrtcGetCUBIN(program.0, binary.as_mut_ptr().cast()))?;
        Ok(binary)
    }
}
