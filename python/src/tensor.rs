use std::path::PathBuf;

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sparsegg::{DType, Format, Tensor, TensorType};

use crate::error::{OrRaise, about};
use crate::export::{self, Shared};
use crate::input::{self, Source};
use crate::remembered::helper;
use crate::sparse::Parts;
use crate::{array, output, threads};

/// A checked tensor in any format. It owns its index arrays, and may share its values with their source.
///
/// This constructor takes the raw arrays of each level in turn. `sparsegg.tensor` takes other libraries' tensors.
#[pyclass(frozen, name = "Tensor", module = "sparsegg")]
pub struct PyTensor(pub Tensor<'static>);

#[pymethods]
impl PyTensor {
    #[new]
    #[pyo3(signature = (shape, format, index_arrays, values, fill = None))]
    fn new(
        shape: &Bound<PyAny>,
        format: &str,
        index_arrays: Vec<Py<PyAny>>,
        values: Py<PyAny>,
        fill: Option<&Bound<PyAny>>,
    ) -> PyResult<PyTensor> {
        let parts = Parts::new(shape, format, index_arrays, values, fill)?;
        parts.unchecked(shape.py())?.keep().map(PyTensor)
    }

    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.rank()
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        array::descriptor(py, self.0.dtype())
    }

    /// How it is stored, in a spelling that `format=` takes.
    #[getter]
    fn format(&self) -> String {
        self.0.format().to_string()
    }

    /// The value of absent entries.
    #[getter]
    fn fill<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        export::scalar(py, Tensor::scalar(self.0.fill()).values())
    }

    /// The number of stored cells, padding included.
    #[getter]
    fn nnz(&self) -> usize {
        self.0.stored()
    }

    /// The arrays of each level in turn, read-only.
    #[getter]
    fn index_arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let arrays = self.0.clone().into_parts().1.into_iter();
        let arrays = arrays.map(|indices| export::from_indices(py, indices, false, Shared::ReadOnly));
        PyTuple::new(py, arrays.collect::<PyResult<Vec<_>>>()?)
    }

    /// The stored values in storage order, read-only.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let values = self.0.values();
        export::from_values(
            py,
            values.clone(),
            &TensorType::dense(&[values.len()], values.dtype()),
            Shared::ReadOnly,
        )
    }

    /// A new NumPy array of every element.
    fn to_dense<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        output::dense(py, threads::detached(py, || self.0.to_dense())?)
    }

    /// A new SciPy array, in the nearest format that SciPy has.
    fn to_scipy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        output::scipy(py, self.0.clone(), Shared::Copy)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (self.shape(py)?, self.format(), self.index_arrays(py)?, self.values(py)?, self.fill(py)?)
            .into_pyobject(py)
    }

    fn __sizeof__(&self) -> usize {
        let (_, arrays, values) = self.0.clone().into_parts();
        arrays.iter().map(|array| array.as_bytes().len()).sum::<usize>() + values.as_bytes().len()
    }

    fn __repr__(&self) -> String {
        format!("<sparsegg.Tensor {}, {} stored>", self.0.ty(), self.0.stored())
    }
}

/// Checks a NumPy array, a SciPy array or a `Tensor` once, so that calls need not check it again.
///
/// `fill` becomes the value of absent entries, and a dense source leaves out the elements that equal it.
/// Whatever is not given stays as in the source. A `dtype` that would change an integer's value is an error.
#[pyfunction]
#[pyo3(signature = (source, /, format = None, fill = None, dtype = None))]
pub fn tensor(
    source: &Bound<PyAny>,
    format: Option<&str>,
    fill: Option<&Bound<PyAny>>,
    dtype: Option<&Bound<PyAny>>,
) -> PyResult<PyTensor> {
    let py = source.py();
    let tensor = Source::of(source)?.keep()?;
    let format = format.map(|format| Format::parse(format, tensor.rank())).transpose().or_raise()?;
    let fill = fill.map(input::scalar).transpose().map_err(|error| about(py, "fill", error))?;
    let check_cast = |dtype| {
        helper!(py, "_cast", "check_cast")?.call1((PyTensor(tensor.clone()), dtype))?.extract::<String>()
    };
    let dtype = dtype.map(check_cast).transpose()?.and_then(|name| DType::named(&name));
    let convert = || {
        let mut tensor = tensor.cast(dtype.unwrap_or(tensor.dtype()))?;
        if let Some(fill) = fill {
            tensor = tensor.with_fill(fill)?;
        }
        format.map_or(Ok(tensor.clone()), |format| tensor.convert(&format))
    };
    threads::detached(py, convert).map(PyTensor)
}

/// Reads a `.mtx`, `.mm`, `.ttx`, `.tns`, `.npy` or `.npz` file. The text formats may end in `.gz`.
#[pyfunction]
#[pyo3(signature = (path, /))]
pub fn read(py: Python, path: PathBuf) -> PyResult<PyTensor> {
    threads::detached(py, || sparsegg::io::read(path)).map(PyTensor)
}

/// Writes a tensor of any kind to such a file. If that fails, an existing file is left as it was.
#[pyfunction]
#[pyo3(signature = (path, source, /))]
pub fn write(path: PathBuf, source: &Bound<PyAny>) -> PyResult<()> {
    let (py, source) = (source.py(), Source::of(source)?);
    let tensor = source.lend(None)?;
    threads::detached(py, || sparsegg::io::write(path, &tensor))
}
