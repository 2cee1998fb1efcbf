//! A split program as plain data, from which `_dask.py` builds a graph.

use pyo3::prelude::*;
use pyo3::types::PyString;
use sparsegg::{Chunked, Split, Tensor, TensorType};

use crate::error::{OrRaise, about};
use crate::input::Source;
use crate::options::PyOptions;
use crate::program::PyProgram;
use crate::{export, threads};

type Chunks = Vec<Vec<usize>>;
/// A name, a tensor of the same kind, the whole's shape, and its chunks.
type Input<'py> = (String, Bound<'py, PyAny>, Vec<usize>, Option<Chunks>);
/// A chunk, a program, and each window's tensor and ranges.
type Piece<'py> = (Vec<usize>, Bound<'py, PyString>, Vec<(usize, Vec<(usize, usize)>)>);
/// An element type, chunks, the program that merges two parts, and the pieces.
type Pass<'py> = (&'static str, Chunks, String, Vec<Piece<'py>>);
/// A pass, a format and a fill.
type Output<'py> = (usize, String, Bound<'py, PyAny>);

#[pyfunction]
#[pyo3(signature = (program, inputs, options, /))]
pub fn split<'py>(
    program: &Bound<'py, PyProgram>,
    inputs: Vec<Input<'py>>,
    options: &PyOptions,
) -> PyResult<(Vec<Pass<'py>>, Vec<Output<'py>>)> {
    let (py, program) = (program.py(), &program.get().program);
    let mut described = Vec::new();
    for (name, sample, shape, chunks) in &inputs {
        let sample = Source::of(sample).and_then(Source::keep).map_err(|error| about(py, name, error))?;
        let format = if sample.format().is_dense() { sparsegg::Format::dense } else { sparsegg::Format::csf };
        let ty = TensorType::new(shape, sample.dtype(), &format(shape.len()), sample.fill(), 0).or_raise()?;
        described.push((name.as_str(), Chunked { ty, weak: sample.is_weak(), chunks: chunks.clone() }));
    }
    let split = threads::detached(py, || Split::new(program, &described, &options.options))?;
    let piece = |piece: sparsegg::Piece| {
        let windows = piece.windows.into_iter().map(|(tensor, ranges)| {
            (tensor, ranges.into_iter().map(|range| (range.start, range.end)).collect())
        });
        (piece.chunk, PyString::new(py, &piece.program), windows.collect())
    };
    let passes = split
        .passes
        .iter()
        .map(|pass| (pass.dtype().name(), pass.chunks(), pass.merge(), pass.pieces().map(piece).collect()));
    let outputs = split.outputs.iter().map(|(pass, format, fill)| {
        Ok((*pass, format.to_string(), export::scalar(py, Tensor::scalar(*fill).values())?))
    });
    Ok((passes.collect(), outputs.collect::<PyResult<_>>()?))
}
