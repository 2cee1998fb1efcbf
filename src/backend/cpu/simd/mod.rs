//! Kernels written once for any vector, and compiled for each instruction set.
//!
//! A row's result has the same bits whatever range it falls in and however the arrays are aligned.
//!
//! # Safety
//!
//! Unless it says more, each `unsafe fn` here asks for two things: a processor with its vector's instruction
//! set, and arguments that come from a [`Call`] which is valid for its kernel. The comment on its body says
//! why its accesses then stay in bounds.

mod blocked;
mod blocked_sum;
mod dense;
mod diagonal;
mod dispatch;
mod folding;
pub mod math;
mod mttkrp;
mod operand;
mod pack;
mod portable;
mod sddmm;
mod segments;
mod sliced;
mod spmm;
mod spmv;
mod tile;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use blocked::{BlockedSpmm, BlockedSpmv};
pub use dense::{ColumnGemv, GramGemm, PackedGemm, RowGemv, SkinnyGemm};
pub use diagonal::DiagonalSpmv;
pub use dispatch::{Entry, InstructionSet};
pub use folding::{Greatest, Least, Sum};
pub use mttkrp::{ListMttkrp, TreeMttkrp};
pub use operand::{Call, Problem};
pub use pack::Pack;
pub use sddmm::Sddmm;
pub use segments::{FoldRows, SpreadRows};
pub use sliced::{SlicedSpmm, SlicedSpmv};
pub use spmm::{CscSpmm, CsrSpmm};
pub use spmv::{CscSpmv, CsrSpmv};
pub use tile::CACHE_LINE;
