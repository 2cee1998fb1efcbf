//! Splits a program over the chunks of its inputs, for a scheduler that someone else provides.
//!
//! The result is a list of *passes*. Each makes one tensor, chunk by chunk, from *pieces*: ordinary
//! programs on windows of earlier tensors, whose results fold together where a reduction is split.

mod inline;
mod pass;
mod passes;
#[cfg(test)]
mod tests;

use itertools::Itertools;
pub use pass::{Pass, Piece};
use passes::{Layout, Splitter};

use super::inputs::{check, in_order};
use super::{Options, PlanError};
use crate::element::Scalar;
use crate::extract::{Description, natural_outputs};
use crate::lang::Program;
use crate::tensor::{Format, TensorType};
use crate::{Error, Result};

/// Why a program cannot be split.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SplitError {
    /// Chunks that do not tile their tensor.
    #[error("the chunks of `{0}` do not add up to its shape")]
    Chunks(String),
    /// A subscript whose window would span several sparse chunks.
    #[error(
        "cannot split `{statement}`: a subscript with several indices runs across the sparse chunks of \
         `{tensor}`; give axis {axis} of `{tensor}` a single chunk"
    )]
    Straddles {
        /// The statement that reads the tensor.
        statement: String,
        /// The tensor.
        tensor: String,
        /// The subscript's axis.
        axis: usize,
    },
    /// More pieces than a scheduler could handle.
    #[error("cannot split `{0}`: it would take more than {most} pieces; use larger chunks", most = passes::MOST_PIECES)]
    TooManyPieces(String),
    /// A piece that is past one of the language's limits.
    #[error(
        "cannot split `{statement}`, which is too large once the statements that it reads are written into it: {cause}"
    )]
    TooLarge {
        /// The statement.
        statement: String,
        /// The limit.
        cause: Box<Error>,
    },
    /// A format asked for an input.
    #[error("`{0}` is an input, and only the outputs of a split program take a format")]
    InputFormat(String),
}

/// An input that lies in chunks.
#[derive(Clone, Debug)]
pub struct Chunked {
    /// Of the whole. All that matters of the format is whether it is dense.
    pub ty: TensorType,
    /// Whether it is a bare [number](crate::Tensor::number).
    pub weak: bool,
    /// The lengths of the chunks along each axis, or `None` if any window of it is at hand.
    pub chunks: Option<Vec<Vec<usize>>>,
}

/// A program as passes over chunks. Tensors are numbered: the program's inputs in order, then the passes' results.
///
/// A window of a sparse input always lies in one of its chunks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// Each reads only inputs and earlier passes.
    pub passes: Vec<Pass>,
    /// For each output in order, its position in `passes`, and its chunks' format and fill.
    pub outputs: Vec<(usize, Format, Scalar)>,
}

impl Split {
    /// Splits a program so that no piece reads more of a sparse input than single chunks.
    pub fn new(program: &Program, inputs: &[(&str, Chunked)], options: &Options) -> Result<Split> {
        options.check(program)?;
        if let Some(name) = program.inputs().find(|name| options.format_of(name).is_some()) {
            return Err(SplitError::InputFormat(name.into()).into());
        }
        let given = in_order(program, inputs.iter().map(|(name, chunked)| (*name, chunked)))?;
        let checked = check(program, |input| given[input].map(|chunked| (&chunked.ty, chunked.weak)))?;
        let (mut layouts, mut described) = (Vec::new(), Vec::new());
        for (chunked, input) in given.into_iter().flatten().zip(&checked.inputs) {
            let layout = Layout::of(input, chunked)?;
            let format = if layout.is_sparse { Format::csf } else { Format::dense }(input.shape.len());
            let format = if layout.is_sparse && format.rank() == 2 { Format::csr() } else { format };
            let ty = TensorType::new(&input.shape, input.dtype, &format, chunked.ty.fill(), 0)?;
            described.push(Description::assumed(ty, 0));
            layouts.push(layout);
        }
        let (passes, positions) = Splitter::run(&checked, layouts, options.strict)?;
        let wanted = natural_outputs(&checked, &described).into_iter().zip(program.outputs()).zip(positions);
        let outputs = wanted.map(|((wanted, name), position)| {
            let asked = options.format_of(name).map(|format| format.for_rank(wanted.format.rank()));
            let format = asked.transpose().map_err(PlanError::about(name))?.unwrap_or(wanted.format);
            Ok::<_, Error>((position, format, wanted.fill))
        });
        Ok(Split { passes, outputs: outputs.try_collect()? })
    }
}
