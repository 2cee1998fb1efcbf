//! Python values as tensors.
//!
//! Reading a value can run its own code, such as `__array__`, which could change or free another input. So a
//! call first finds the [`Source`] of every input, and only then takes addresses and checks index arrays.

use std::borrow::Cow;

use num_complex::Complex64;
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyString};
use smallvec::SmallVec;
use sparsegg::{Options, Scalar, Tensor};

use crate::array::{self, Array};
use crate::error::{OrRaise, about, refuse};
use crate::remembered::helper;
use crate::sparse::{self, Parts, Unchecked};
use crate::tensor::PyTensor;

/// Most calls have no more inputs than this, and then allocate nothing for them.
const USUAL: usize = 6;

/// What a value is made of. Nothing that is done with this runs the user's code.
pub enum Source<'a, 'py> {
    Array(Array<'py>),
    Tensor(&'a Tensor<'static>),
    Number(Scalar),
    Sparse(Box<Unchecked<'py>>),
    Downloaded(Box<Tensor<'static>>),
}

/// The value of one of Python's own numbers.
fn number(value: &Bound<PyAny>) -> PyResult<Option<Scalar>> {
    Ok(Some(if let Ok(float) = value.cast_exact::<PyFloat>() {
        float.value().into()
    } else if let Ok(truth) = value.cast_exact::<PyBool>() {
        truth.is_true().into()
    } else if value.is_instance_of::<PyInt>() {
        value.extract::<i64>().or_else(|_| refuse("the integer does not fit in 64 bits"))?.into()
    } else if let Ok(complex) = value.cast_exact::<PyComplex>() {
        Complex64::new(complex.real(), complex.imag()).into()
    } else {
        return Ok(None);
    }))
}

impl<'a, 'py> Source<'a, 'py> {
    #[inline]
    pub fn of(value: &'a Bound<'py, PyAny>) -> PyResult<Self> {
        // A subclass may mean more than its bytes, as a masked array does.
        if let Ok(array) = value.cast_exact::<PyUntypedArray>() {
            Ok(Source::Array(array.clone()))
        } else if let Ok(tensor) = value.cast_exact::<PyTensor>() {
            Ok(Source::Tensor(&tensor.get().0))
        } else {
            Source::of_other(value)
        }
    }

    fn of_other(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = value.py();
        Ok(if let Some(number) = number(value)? {
            Source::Number(number)
        } else if let Ok(parts) = value.cast_exact::<Parts>() {
            Source::Sparse(parts.get().unchecked(py)?.into())
        } else if sparse::is_scipy(value)? {
            Source::Sparse(sparse::from_scipy(value)?.into())
        } else if let Some(tensor) = crate::device::downloaded(value)? {
            Source::Downloaded(tensor.into())
        } else {
            let readable = helper!(py, "_convert", "readable")?.call1((value,))?;
            match readable.cast_exact::<Parts>() {
                Ok(parts) => Source::Sparse(parts.get().unchecked(py)?.into()),
                Err(_) => Source::Array(readable.cast_into()?),
            }
        })
    }

    /// A tensor for one call, which borrows all that it can.
    #[inline]
    pub fn lend(&self, options: Option<&Options>) -> PyResult<Cow<'_, Tensor<'_>>> {
        Ok(match self {
            Source::Array(array) => Cow::Owned(array::lend(array, options)?),
            Source::Tensor(tensor) => Cow::Borrowed(tensor),
            Source::Number(number) => Cow::Owned(Tensor::number(*number)),
            Source::Sparse(unchecked) => Cow::Owned(unchecked.lend(options)?),
            Source::Downloaded(tensor) => Cow::Borrowed(tensor),
        })
    }

    /// A tensor that stays valid whatever is later written into the value.
    pub fn keep(self) -> PyResult<Tensor<'static>> {
        match self {
            Source::Array(array) => array::keep(&array, None),
            Source::Tensor(tensor) => Ok(tensor.clone()),
            Source::Number(number) => Ok(Tensor::number(number)),
            Source::Sparse(unchecked) => unchecked.keep(),
            Source::Downloaded(tensor) => Ok(*tensor),
        }
    }
}

/// A single number of any kind.
pub fn scalar(value: &Bound<PyAny>) -> PyResult<Scalar> {
    Source::of(value)?.lend(None)?.item().or_raise()
}

/// A dict's items, held for the length of a call.
pub struct Named<'py>(SmallVec<(Bound<'py, PyString>, Bound<'py, PyAny>), USUAL>);

impl<'py> Named<'py> {
    #[inline]
    pub fn of(dict: Option<&Bound<'py, PyDict>>) -> PyResult<Named<'py>> {
        let mut items = SmallVec::new();
        for (name, value) in dict.into_iter().flatten() {
            items
                .push((name.cast_into().or_else(|_| refuse("the names of tensors must be strings"))?, value));
        }
        Ok(Named(items))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Bound<'py, PyString>, Bound<'py, PyAny>)> {
        self.0.iter()
    }

    /// Lends the values as tensors, each of which has just been checked.
    #[inline]
    pub fn lend<T>(
        &self,
        options: &Options,
        call: impl FnOnce(&[(&str, &Tensor)]) -> PyResult<T>,
    ) -> PyResult<T> {
        let mut sources = SmallVec::<_, USUAL>::new();
        for (name, value) in &self.0 {
            let (py, name) = (value.py(), name.to_str()?);
            sources.push((py, name, Source::of(value).map_err(|error| about(py, name, error))?));
        }
        let mut tensors = SmallVec::<_, USUAL>::new();
        for &(py, name, ref source) in &sources {
            tensors.push((name, source.lend(Some(options)).map_err(|error| about(py, name, error))?));
        }
        call(&tensors.iter().map(|(name, tensor)| (*name, &**tensor)).collect::<SmallVec<_, USUAL>>())
    }
}
