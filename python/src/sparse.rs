//! Sparse tensors from other libraries' arrays, which are checked each time that they are read.

use numpy::PyUntypedArrayMethods;
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use sparsegg::{Format, IndexBuffer, Options, Scalar, Tensor};

use crate::array::{self, Array};
use crate::error::{OrRaise, about, refuse};
use crate::remembered::{attribute, helper};
use crate::{input, threads};

/// The arguments of [`Tensor::from_parts`], as plain NumPy arrays.
pub struct Unchecked<'py> {
    shape: Vec<usize>,
    format: Format,
    index_arrays: Vec<Array<'py>>,
    /// Whether the index arrays are only the coordinates of a list, without its two positions.
    is_bare_list: bool,
    values: Array<'py>,
    fill: Scalar,
}

impl Unchecked<'_> {
    pub fn lend(&self, options: Option<&Options>) -> PyResult<Tensor<'_>> {
        let values = array::lend(&self.values, options)?;
        self.check(self.indices(values.stored())?, &values, options)
    }

    /// The index arrays are copied before they are checked, so that what was checked cannot change.
    pub fn keep(&self) -> PyResult<Tensor<'static>> {
        let values = array::keep(&self.values, None)?;
        let indices = self.indices(values.stored())?;
        let copy = || indices.iter().cloned().map(IndexBuffer::into_owned).collect();
        self.check(threads::sized(self.values.py(), items(&indices), None, copy)?, &values, None)
    }

    fn indices(&self, values: usize) -> PyResult<Vec<IndexBuffer<'_>>> {
        let mut indices = self.index_arrays.iter().map(array::indices).collect::<PyResult<Vec<_>>>()?;
        if self.is_bare_list {
            if let Some(other) = indices.iter().find(|coordinates| coordinates.len() != values) {
                return refuse(format!("it has {} coordinates for {values} values", other.len()));
            }
            let positions =
                i32::try_from(values).map_or(vec![0, values].into(), |count| vec![0, count].into());
            indices.insert(0, positions);
        }
        Ok(indices)
    }

    fn check<'a>(
        &self,
        indices: Vec<IndexBuffer<'a>>,
        values: &Tensor<'a>,
        options: Option<&Options>,
    ) -> PyResult<Tensor<'a>> {
        let Unchecked { shape, format, fill, .. } = self;
        threads::sized(self.values.py(), items(&indices).max(values.stored()), options, || {
            let in_order = (values.rank() > 1).then(|| values.to_dense()).transpose()?;
            let values = in_order.as_ref().unwrap_or(values).values().clone();
            Tensor::from_parts(shape, format, indices, values, *fill)
        })
    }
}

fn items(indices: &[IndexBuffer]) -> usize {
    indices.iter().map(IndexBuffer::len).sum()
}

/// An input made of raw arrays, as `Tensor` takes them, which a call checks and borrows.
#[pyclass(frozen, module = "sparsegg._native")]
pub struct Parts {
    shape: Vec<usize>,
    format: Format,
    index_arrays: Vec<Py<PyAny>>,
    values: Py<PyAny>,
    fill: Scalar,
}

#[pymethods]
impl Parts {
    #[new]
    #[pyo3(signature = (shape, format, index_arrays, values, fill = None))]
    pub fn new(
        shape: &Bound<PyAny>,
        format: &str,
        index_arrays: Vec<Py<PyAny>>,
        values: Py<PyAny>,
        fill: Option<&Bound<PyAny>>,
    ) -> PyResult<Parts> {
        let py = shape.py();
        let shape: Vec<usize> = shape.extract().map_err(|error| about(py, "shape", error))?;
        let fill = fill.map_or(Ok(false.into()), input::scalar).map_err(|error| about(py, "fill", error))?;
        Ok(Parts {
            format: Format::parse(format, shape.len()).or_raise()?,
            shape,
            index_arrays,
            values,
            fill,
        })
    }
}

impl Parts {
    pub fn unchecked<'py>(&self, py: Python<'py>) -> PyResult<Unchecked<'py>> {
        let index_arrays = self.index_arrays.iter().map(|one| array::plain_indices(one.bind(py)));
        Ok(Unchecked {
            shape: self.shape.clone(),
            format: self.format.clone(),
            index_arrays: index_arrays.collect::<PyResult<_>>()?,
            is_bare_list: false,
            values: array::plain(self.values.bind(py))?,
            fill: self.fill,
        })
    }
}

pub fn is_scipy(value: &Bound<PyAny>) -> PyResult<bool> {
    static CLASSES: OnceBox<Py<PyAny>> = OnceBox::new();
    let py = value.py();
    if CLASSES.get().is_none() {
        let classes = helper!(py, "_scipy", "imported_classes")?.call0()?;
        if !classes.is_none() {
            _ = CLASSES.set(classes.unbind().into());
        }
    }
    CLASSES.get().map_or(Ok(false), |classes| value.is_instance(classes.bind(py)))
}

/// The arrays of a SciPy array or matrix.
pub fn from_scipy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Unchecked<'py>> {
    let format_name = |value: &Bound<PyAny>| attribute!(value, "format")?.extract::<PyBackedStr>();
    let (mut value, mut name) = (value.clone(), format_name(value)?);
    if !matches!(&*name, "csr" | "csc" | "bsr" | "coo") {
        value = helper!(value.py(), "_scipy", "readable")?.call1((&value,))?;
        name = format_name(&value)?;
    }
    let shape: Vec<usize> = attribute!(value, "shape")?.extract()?;
    let values = array::plain(&attribute!(value, "data")?)?;
    let format = match (&*name, shape.len(), values.shape()) {
        ("csr", 1, [_]) => Format::csf(1),
        ("csr", 2, [_]) => Format::csr(),
        ("csc", 2, [_]) => Format::csc(),
        ("coo", rank @ 1.., [_]) => Format::coo(rank),
        ("bsr", 2, [_, rows, columns]) => Format::parse(&format!("bsr({rows},{columns})"), 2).or_raise()?,
        (_, _, found) => {
            return refuse(format!("a {name} array of shape {shape:?} has data of shape {found:?}"));
        }
    };
    let is_bare_list = &*name == "coo";
    let given = match is_bare_list {
        true => attribute!(value, "coords")?.try_iter()?.collect::<PyResult<_>>()?,
        false => vec![attribute!(value, "indptr")?, attribute!(value, "indices")?],
    };
    let index_arrays = given.iter().map(array::plain_indices).collect::<PyResult<_>>()?;
    Ok(Unchecked { shape, format, index_arrays, is_bare_list, values, fill: false.into() })
}
