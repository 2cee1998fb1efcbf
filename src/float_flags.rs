//! The processor's sticky floating-point overflow and underflow flags.
//!
//! The compiler may move arithmetic across a read of the flags, so they are reliable only around code that
//! it cannot see: generated code, and kernels that are called through a pointer.

/// Whether an operation on this thread has overflowed or underflowed since the last call. It clears both flags.
#[inline]
pub(crate) fn take_range_error() -> bool {
    let status = read_status();
    let is_raised = status & RANGE_FLAGS != 0;
    if is_raised {
        write_status(status & !RANGE_FLAGS);
    }
    is_raised
}

/// Runs `work`, and then restores the flags that were set before it.
pub(crate) fn preserve<T>(work: impl FnOnce() -> T) -> T {
    let (before, result) = (read_status(), work());
    let after = read_status();
    if (before ^ after) & RANGE_FLAGS != 0 {
        write_status(after & !RANGE_FLAGS | before & RANGE_FLAGS);
    }
    result
}

std::cfg_select! {
    target_arch = "x86_64" => {
        /// The OE and UE bits of MXCSR.
        const RANGE_FLAGS: u64 = 0b1_1000;

        #[inline]
        fn read_status() -> u64 {
            let mut status = 0u32;
            // SAFETY: the instruction writes four bytes, to `status`.
            unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut status, options(nostack, preserves_flags)) };
            status.into()
        }

        fn write_status(status: u64) {
            // SAFETY: callers change only exception flags, which Rust code does not depend on.
            unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &(status as u32), options(nostack)) };
        }
    }
    target_arch = "aarch64" => {
        /// The OFC and UFC bits of FPSR.
        const RANGE_FLAGS: u64 = 0b1100;

        #[inline]
        fn read_status() -> u64 {
            let status;
            // SAFETY: reading FPSR has no side effect.
            unsafe { std::arch::asm!("mrs {}, fpsr", out(reg) status, options(nostack, preserves_flags)) };
            status
        }

        fn write_status(status: u64) {
            // SAFETY: FPSR holds only exception flags, which Rust code does not depend on.
            unsafe { std::arch::asm!("msr fpsr, {}", in(reg) status, options(nostack)) };
        }
    }
    _ => {
        /// Without access to the flags every range guard fails, so that results stay right.
        const RANGE_FLAGS: u64 = 1;

        fn read_status() -> u64 {
            RANGE_FLAGS
        }

        fn write_status(_: u64) {}
    }
}
