use itertools::Itertools;

use super::memory::Bytes;
use crate::element::{DType, Width};
use crate::interrupt::Interrupted;

/// A format that cannot be parsed or cannot exist.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// Text that is no format's name and no list of levels.
    #[error("cannot read the format `{text}`: {cause}")]
    Spelling {
        /// The text given.
        text: String,
        /// What is wrong with it.
        cause: String,
    },
    /// Levels or options that do not go together.
    #[error("the format `{format}` is invalid: {cause}")]
    Invalid {
        /// The format.
        format: String,
        /// The rule that it breaks.
        cause: String,
    },
    /// A format for tensors of another rank.
    #[error("the format `{format}` is for tensors of rank {wanted}, but this one has rank {rank}")]
    Rank {
        /// The format.
        format: String,
        /// The ranks that it takes.
        wanted: String,
        /// The tensor's.
        rank: usize,
    },
}

/// A tensor that cannot be built, converted or viewed as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TensorError {
    /// Its format is wrong.
    #[error(transparent)]
    Format(#[from] FormatError),
    /// Arrays whose lengths or contents break their format's rules.
    #[error("malformed tensor: {0}")]
    Malformed(String),
    /// A listed entry that lies outside the shape.
    #[error("entry {entry} has coordinate {coordinate} on axis {axis}, whose extent is {extent}")]
    OutOfBounds {
        /// Its place in the list.
        entry: usize,
        /// The axis on which it is outside.
        axis: usize,
        /// Its coordinate there.
        coordinate: i128,
        /// That axis's extent.
        extent: usize,
    },
    /// Entries that a format such as `2:4` cannot hold.
    #[error("the tensor does not fit the format `{format}`: {cause}")]
    DoesNotFit {
        /// The format.
        format: String,
        /// The entries at fault.
        cause: String,
    },
    /// Positions or coordinates too large for the width asked for.
    #[error("{what} up to {largest} do not fit in {} bits", width.size() * 8)]
    Overflow {
        /// The array's name.
        what: &'static str,
        /// The largest that it must hold.
        largest: usize,
        /// The width asked for.
        width: Width,
    },
    /// More than the process could ever hold.
    #[error("{what} needs {}, but this process may use only {}", Bytes(*bytes), Bytes(*limit as f64))]
    TooLarge {
        /// The tensor or array.
        what: String,
        /// Its size.
        bytes: f64,
        /// What the process may use.
        limit: u64,
    },
    /// The system refused an allocation of this many bytes.
    #[error("out of memory: could not allocate {}", Bytes(*.0 as f64))]
    OutOfMemory(usize),
    /// Too many axes, or too long a one.
    #[error("a tensor may have at most {} axes of at most {} each", super::MAX_RANK, i64::MAX)]
    ShapeLimit,
    /// Elements asked for in another type than their own.
    #[error("the tensor holds {actual}, not {wanted}")]
    WrongType {
        /// The type asked for.
        wanted: DType,
        /// The tensor's.
        actual: DType,
    },
    /// A request that this tensor's shape, type or format rules out.
    #[error("{0}")]
    Unsuitable(String),
    /// It reaches callers as [`Error::Interrupted`](crate::Error::Interrupted).
    #[doc(hidden)]
    #[error("interrupted")]
    Interrupted,
}

impl From<Interrupted> for TensorError {
    fn from(_: Interrupted) -> Self {
        TensorError::Interrupted
    }
}

impl From<FormatError> for crate::Error {
    fn from(error: FormatError) -> Self {
        TensorError::from(error).into()
    }
}

pub(crate) type Result<T, E = TensorError> = std::result::Result<T, E>;

/// Returns a [`TensorError::Malformed`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::tensor::TensorError::Malformed(format!($($message)+)).into());
        }
    };
}
pub(crate) use require;

/// A shape as messages show it: `3×4`.
pub(crate) fn show_shape(shape: &[usize]) -> String {
    match shape {
        [] => "rank-0".into(),
        [length] => format!("{length}-long"),
        _ => shape.iter().join("×"),
    }
}
