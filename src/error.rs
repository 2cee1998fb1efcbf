/// Anything that can go wrong. Each stage words its own errors.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A plan that cannot be made or called as asked.
    #[error(transparent)]
    Plan(#[from] crate::plan::PlanError),
    /// The caller stopped the work, through [`interruptible`](crate::interruptible) or a [`Watch`](crate::Watch).
    #[error("interrupted")]
    Interrupted,
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] crate::io::FileError),
    /// A program that cannot be split over chunks.
    #[error(transparent)]
    Split(#[from] crate::plan::SplitError),
    /// A tensor or its format is wrong.
    #[error(transparent)]
    Tensor(#[from] crate::tensor::TensorError),
    /// A GPU that is missing or fails.
    #[error(transparent)]
    Gpu(#[from] crate::backend::cuda::GpuError),
    /// A mistake in a program.
    #[error(transparent)]
    Program(#[from] crate::lang::ProgramError),
    /// A rule file that is malformed or unsound.
    #[error(transparent)]
    Rule(#[from] crate::explore::RuleError),
    /// No machine code could be generated.
    #[error(transparent)]
    Jit(#[from] crate::backend::cpu::jit::JitError),
    /// Generated code could not run to its end.
    #[error(transparent)]
    Fault(#[from] crate::backend::cpu::sink::Fault),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
