//! Tensors: their formats, storage, conversion and statistics.

mod access;
mod assemble;
mod buffer;
mod convert;
mod dense;
mod element;
pub(crate) mod error;
mod footprint;
mod format;
pub mod generate;
mod index;
pub(crate) mod level;
pub(crate) mod memory;
mod padding;
pub(crate) mod parallel;
mod raw;
mod rows;
mod samples;
mod scan;
mod spelling;
mod statistics;
mod stored;
#[cfg(test)]
mod tests;
mod ty;

pub use buffer::Buffer;
pub(crate) use convert::Fibres;
pub use dense::TensorMut;
pub(crate) use dense::block_type;
pub use element::Element;
pub(crate) use element::{with_bytes, with_element};
pub use error::{FormatError, TensorError};
pub use format::Format;
pub use index::{Index, IndexBuffer};
pub(crate) use index::{IndexArray, Unsigned, with_unsigned};
pub(crate) use level::sliced::SLICE;
pub(crate) use level::{Level, LevelKind, Role, Site};
pub(crate) use memory::memory_limit;
pub use raw::Owner;
pub use spelling::FormatSpec;
pub use statistics::{AxisStatistics, Statistics};
pub use stored::Tensor;
pub use ty::TensorType;
pub(crate) use ty::{check_shape, volume};

/// The most axes that a tensor may have, as in NumPy.
pub(crate) const MAX_RANK: usize = 64;

#[cfg(doctest)]
#[doc = include_str!("../../docs/formats.md")]
struct Manual;
