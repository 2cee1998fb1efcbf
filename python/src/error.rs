use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pyo3::create_exception!(sparsegg, Error, PyValueError, "A mistake in a program, a tensor, a file or a call.");

pub trait OrRaise<T> {
    /// Raises the library's error, in its own words.
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<sparsegg::Error>> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| Error::new_err(error.into().to_string()))
    }
}

pub fn refuse<T>(message: impl Into<String>) -> PyResult<T> {
    Err(Error::new_err(message.into()))
}

/// Says which argument a mistake is about. Other exceptions pass.
#[cold]
pub fn about(py: Python, name: &str, error: PyErr) -> PyErr {
    use pyo3::exceptions::{PyOverflowError, PyTypeError};
    let is_mistake = error.is_instance_of::<PyValueError>(py)
        || error.is_instance_of::<PyTypeError>(py)
        || error.is_instance_of::<PyOverflowError>(py);
    if is_mistake { Error::new_err(format!("`{name}`: {}", error.value(py))) } else { error }
}
