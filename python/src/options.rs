use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use sparsegg::{FormatSpec, Options};

use crate::error::{OrRaise, about, refuse};

/// How to plan a program. It takes the keywords of `compile`, and goes second in a call of `evaluate`.
#[pyclass(frozen, name = "Options", module = "sparsegg")]
pub struct PyOptions {
    pub options: Options,
    pub on_gpu: bool,
    /// What was given, as plain values.
    settings: Py<PyDict>,
}

/// One name, or several.
pub fn names(value: &Bound<PyAny>) -> PyResult<Vec<String>> {
    if value.is_instance_of::<PyString>() {
        return Ok(vec![value.extract()?]);
    }
    value.try_iter()?.map(|name| name?.extract()).collect()
}

/// Applies one setting, and gives its plain value.
fn apply<'py>(
    options: Options,
    key: &str,
    value: Bound<'py, PyAny>,
) -> PyResult<(Options, Bound<'py, PyAny>)> {
    let py = value.py();
    Ok(match key {
        "constant" | "disable" => {
            let (names, add) = (names(&value)?, |options: Options, name: &String| match key {
                "constant" => options.constant(name),
                _ => options.disable(name),
            });
            (names.iter().fold(options, add), names.into_pyobject(py)?)
        }
        "formats" => {
            let formats: BTreeMap<String, String> = py.get_type::<PyDict>().call1((value,))?.extract()?;
            let add = |options: Options, (name, format): (&String, &String)| {
                format.parse::<FormatSpec>().map(|format| options.format(name, format))
            };
            (formats.iter().try_fold(options, add).or_raise()?, formats.into_pyobject(py)?.into_any())
        }
        "calls" => (options.calls(value.extract()?), value),
        "threads" => (options.threads(value.extract()?), value),
        "strict" => (options.strict(value.extract()?), value),
        "device" => (options.device(value.extract::<&str>()?.parse().or_raise()?), value),
        _ => return refuse("the options are constant, calls, formats, threads, device, strict and disable"),
    })
}

#[pymethods]
impl PyOptions {
    #[new]
    #[pyo3(signature = (**given))]
    fn new(py: Python, given: Option<&Bound<PyDict>>) -> PyResult<PyOptions> {
        let (mut options, settings) = (Options::new(), PyDict::new(py));
        for (key, value) in given.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
            let key: String = key.extract()?;
            let (changed, plain) = apply(options, &key, value).map_err(|error| about(py, &key, error))?;
            settings.set_item(key, plain)?;
            options = changed;
        }
        let on_gpu = settings.get_item("device")?.map_or(Ok(false), |device| device.eq("cuda"))?;
        Ok(PyOptions { options, on_gpu, settings: settings.unbind() })
    }

    /// The keywords that it was made with.
    #[getter]
    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.settings.bind(py).copy()
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
        Ok((PyTuple::empty(py), self.settings(py)?))
    }

    fn __repr__(&self) -> String {
        format!("sparsegg.Options(**{})", self.settings)
    }
}
