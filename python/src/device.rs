//! Tensors on the GPU, and calls that leave their results there.

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sparsegg::{DeviceTensor, Plan, Tensor};

use crate::error::about;
use crate::export::Shared;
use crate::input::{Named, Source};
use crate::options::PyOptions;
use crate::{array, dlpack, output, plan, threads};

/// A tensor in the GPU's memory. `torch.from_dlpack` and `cupy.from_dlpack` share a dense one.
#[pyclass(frozen, name = "DeviceTensor", module = "sparsegg")]
pub struct PyDeviceTensor(DeviceTensor);

#[pymethods]
impl PyDeviceTensor {
    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.ty().shape())
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        array::descriptor(py, self.0.ty().dtype())
    }

    /// How it is stored.
    #[getter]
    fn format(&self) -> String {
        self.0.ty().format().to_string()
    }

    /// The address of its values on the GPU.
    #[getter]
    fn address(&self) -> u64 {
        self.0.address()
    }

    /// A copy on the host, of the kind that a call gives.
    fn to_host<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        output::result(py, threads::detached(py, || self.0.download())?, Shared::Copy)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::DEVICE
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // Our work is over when a call returns, and every consumer takes the unversioned form.
        _ = (stream, max_version);
        if copy == Some(true) || dl_device.is_some_and(|device| device != dlpack::DEVICE) {
            return Err(PyBufferError::new_err(
                "a DeviceTensor is shared where it is; `to_host()` copies it",
            ));
        }
        dlpack::export(py, &self.0)
    }

    fn __repr__(&self) -> String {
        format!("<sparsegg.DeviceTensor {}, {} stored>", self.0.ty(), self.0.stored())
    }
}

fn is_resident(value: &Bound<PyAny>) -> bool {
    value.is_exact_instance_of::<PyDeviceTensor>()
        || !value.is_exact_instance_of::<PyUntypedArray>() && dlpack::is_on_gpu(value)
}

fn on_device(value: &Bound<PyAny>) -> PyResult<DeviceTensor> {
    if let Ok(tensor) = value.cast_exact::<PyDeviceTensor>() {
        Ok(tensor.get().0.clone())
    } else if is_resident(value) {
        dlpack::import(value)
    } else {
        let source = Source::of(value)?;
        let tensor = source.lend(None)?;
        threads::detached(value.py(), || DeviceTensor::upload(&tensor))
    }
}

/// Copies any input to the GPU, for calls to use many times. An array that is already there is shared.
#[pyfunction]
#[pyo3(signature = (source, /))]
pub fn to_device(source: &Bound<PyAny>) -> PyResult<PyDeviceTensor> {
    on_device(source).map(PyDeviceTensor)
}

/// A copy on the host of a value that is on the GPU.
pub fn downloaded(value: &Bound<PyAny>) -> PyResult<Option<Tensor<'static>>> {
    let tensor = is_resident(value).then(|| on_device(value)).transpose()?;
    tensor.map(|tensor| threads::detached(value.py(), || tensor.download())).transpose()
}

/// Whether a call's results stay on the GPU.
#[inline]
pub fn keeps_results(options: &PyOptions, inputs: &Named) -> bool {
    options.on_gpu && inputs.iter().any(|(_, value)| is_resident(value))
}

pub fn call<'py>(py: Python<'py>, plan: &Plan, inputs: &Named<'py>) -> PyResult<Bound<'py, PyAny>> {
    let mut tensors = Vec::new();
    for (name, value) in inputs.iter() {
        let name = name.to_str()?;
        tensors.push((name, on_device(value).map_err(|error| about(py, name, error))?));
    }
    let lent: Vec<_> = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect();
    let mut outputs = threads::detached(py, || plan.run_on_device(&lent))?.into_iter();
    plan::results(py, plan.program().outputs().map(|name| (name, name)), |_| {
        Ok(Bound::new(py, PyDeviceTensor(outputs.next().expect("each output is returned")))?.into_any())
    })
}
