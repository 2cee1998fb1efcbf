//! Tensors as Python values.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sparsegg::{DType, Format, Tensor, TensorType, Width};

use crate::error::{OrRaise, refuse};
use crate::export::{self, Shared};
use crate::remembered::helper;
use crate::tensor::PyTensor;
use crate::threads;

/// A NumPy array or scalar if it is dense, a SciPy array if it is a matrix that SciPy can hold, and else a `Tensor`.
#[inline]
pub fn result<'py>(py: Python<'py>, tensor: Tensor<'static>, pattern: Shared) -> PyResult<Bound<'py, PyAny>> {
    if tensor.rank() == 0 {
        export::scalar(py, tensor.values())
    } else if tensor.format().is_dense() {
        dense(py, tensor)
    } else if tensor.rank() == 2
        && unfit_for_scipy(&tensor).is_none()
        && helper!(py, "_scipy", "is_installed")?.call0()?.is_truthy()?
    {
        scipy(py, tensor, pattern)
    } else {
        Ok(Bound::new(py, PyTensor(tensor))?.into_any())
    }
}

/// A dense tensor as an array that the caller may change.
pub fn dense<'py>(py: Python<'py>, tensor: Tensor<'static>) -> PyResult<Bound<'py, PyAny>> {
    let (ty, _, values) = tensor.into_parts();
    export::from_values(py, values, &ty, Shared::Copy)
}

fn unfit_for_scipy(tensor: &Tensor) -> Option<String> {
    if !tensor.fill().is_zero() {
        Some(format!("its fill value is {}", tensor.fill()))
    } else if matches!(tensor.dtype(), DType::F16 | DType::BF16) {
        Some(format!("its elements are {}", tensor.dtype()))
    } else {
        (tensor.rank() == 0).then(|| "it has no axes".into())
    }
}

/// The nearest of SciPy's formats, by its name there, and the shape of a block.
fn scipy_format(tensor: &Tensor) -> PyResult<(&'static str, Format, Vec<usize>)> {
    let (format, shape) = (tensor.format(), tensor.shape());
    let name =
        if format.same_levels(&Format::csr()) { "csr".into() } else { format.name().unwrap_or_default() };
    let sides = name.strip_circumfix("bsr(", ')').into_iter();
    let block: Vec<usize> =
        sides.flat_map(|sides| sides.split(',')).map_while(|side| side.parse().ok()).collect();
    let is_hypersparse = || matches!(&*name, "dcsr" | "dcsc" | "") && shape[0] > tensor.stored().max(1 << 16);
    Ok(match (shape, &block[..]) {
        (&[rows, columns], &[height, breadth]) if rows % height == 0 && columns % breadth == 0 => {
            ("bsr", Format::parse(&format!("bsr({height},{breadth})"), 2).or_raise()?, block)
        }
        ([_, _], _) if name == "csc" => ("csc", Format::csc(), Vec::new()),
        ([_, _], _) if name != "coo" && !is_hypersparse() => ("csr", Format::csr(), Vec::new()),
        _ => ("coo", Format::coo(shape.len()), Vec::new()),
    })
}

/// A SciPy array whose values the caller may change.
pub fn scipy<'py>(py: Python<'py>, tensor: Tensor<'static>, pattern: Shared) -> PyResult<Bound<'py, PyAny>> {
    if let Some(cause) = unfit_for_scipy(&tensor) {
        return refuse(format!("SciPy cannot hold this tensor, because {cause}"));
    }
    let (name, format, block) = scipy_format(&tensor)?;
    // SciPy wants one signed type for all index arrays.
    let is_long = tensor.shape().iter().chain([&tensor.stored()]).any(|&count| count > i32::MAX as usize);
    let width = if is_long || tensor.format().coordinate_width() == Some(Width::U64) {
        Width::U64
    } else {
        Width::U32
    };
    let format = format.with_widths(Some(width), Some(width));
    let tensor = if *tensor.format() == format {
        tensor
    } else {
        threads::sized(py, tensor.stored(), None, || tensor.convert(&format))?
    };
    let (ty, arrays, values) = tensor.into_parts();
    let arrays = arrays.into_iter().map(|indices| export::from_indices(py, indices, true, pattern));
    let arrays = arrays.collect::<PyResult<Vec<_>>>()?;
    let extents = [&[values.len() / block.iter().product::<usize>()], &block[..]].concat();
    let values = export::from_values(py, values, &TensorType::dense(&extents, ty.dtype()), Shared::Copy)?;
    helper!(py, "_scipy", "canonical")?.call1((name, PyTuple::new(py, ty.shape())?, arrays, values))
}
