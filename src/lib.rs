//! An e-graph optimizer and compiler for sparse tensor programs.
//!
#![doc = include_str!("../docs/rust.md")]
#![deny(missing_docs, rustdoc::broken_intra_doc_links, rustdoc::private_intra_doc_links)]

mod address_space;
mod backend;
mod cache_lock;
mod element;
mod error;
mod explain;
pub mod explore;
mod extract;
mod float_flags;
mod interrupt;
pub mod io;
mod ir;
mod kernel;
mod lang;
mod plan;
mod pool;
mod rules;
mod tensor;
mod wording;

pub use backend::cuda::{DeviceTensor, GpuError};
pub use backend::{Device, Measurement, Watch};
pub use element::{DType, Scalar, Width};
pub use error::{Error, Result};
pub use explain::{
    Alternative, Explanation, InputSummary, Preview, StepSummary, StepTiming, Summary, Terms, Timing,
    TransferSummary,
};
pub use extract::Description;
pub use interrupt::interruptible;
pub use lang::{Gradient, GradientRequest, Program, ProgramError};
pub use plan::{Blueprint, Options, Outputs, Plan, PlanError, evaluate};
pub use plan::{Chunked, Pass, Piece, Split, SplitError};
pub use pool::with_threads;
pub use rules::Budget;
pub use tensor::{
    AxisStatistics, Buffer, Element, Format, FormatError, FormatSpec, Index, IndexBuffer, Owner, Statistics,
    Tensor, TensorError, TensorMut, TensorType, generate,
};

// For the tests and the Python module.
#[doc(hidden)]
pub use backend::Hazard;
#[doc(hidden)]
pub use lang::oracle;
#[doc(hidden)]
pub use plan::{build_pattern_program, cached_plan};
