//! NumPy arrays over the library's memory.

use std::ptr::null_mut;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use smallvec::SmallVec;
use sparsegg::{Buffer, IndexBuffer, TensorType, Width};

use crate::array::descriptor;

/// Fills the cells that PyO3 and `numpy` fill on first use, since a fork in the middle of that would hang the child.
pub fn initialize(py: Python) {
    _ = (py.get_type::<Memory>(), numpy::dtype::<u8>(py).itemsize());
}

/// The strides of one block of items of this size, whose axes lie in `order` from the outermost in.
pub fn strides(
    shape: &[usize],
    order: impl DoubleEndedIterator<Item = usize>,
    item: usize,
) -> SmallVec<isize, 4> {
    let (mut strides, mut stride) = (SmallVec::from_iter(std::iter::repeat_n(0, shape.len())), item as isize);
    for axis in order.rev() {
        strides[axis] = stride;
        stride = stride.saturating_mul(shape[axis].max(1) as isize);
    }
    strides
}

/// The base of an array over the library's memory. It exports no buffer, so NumPy refuses to make
/// a read-only array over it writable.
#[pyclass(frozen, module = "sparsegg._native")]
struct Memory {
    _values: Option<Buffer<'static>>,
    _indices: Option<IndexBuffer<'static>>,
}

/// What to do with memory that a plan or a tensor still uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shared {
    Copy,
    ReadOnly,
}

/// An array over one block, whose axes lie in `order` from the outermost in.
///
/// # Safety
/// The block must have an element of `descr` for each of `shape`, and `order` must list each axis once. `memory`
/// must keep the block alive, and if `exclusive` nothing else may use it.
unsafe fn wrap<'py>(
    descr: Bound<'py, PyArrayDescr>,
    (start, exclusive, memory): (*const u8, bool, Memory),
    shape: &[usize],
    order: impl DoubleEndedIterator<Item = usize>,
    shared: Shared,
) -> PyResult<Bound<'py, PyAny>> {
    let py = descr.py();
    let mut extents: SmallVec<isize, 4> = shape.iter().map(|&extent| extent as isize).collect();
    let mut strides = strides(shape, order, descr.itemsize());
    let base = Bound::new(py, memory)?;
    // SAFETY: the strides cover just the block. NumPy takes over the references to `descr` and `base`.
    let array = unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as _,
            extents.as_mut_ptr(),
            strides.as_mut_ptr(),
            start.cast_mut().cast(),
            if exclusive { NPY_ARRAY_WRITEABLE } else { 0 },
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        array
    };
    if exclusive || shared == Shared::ReadOnly { Ok(array) } else { array.call_method1("copy", ("K",)) }
}

/// An array of a dense type over its values. It takes them over if nothing else uses them.
pub fn from_values<'py>(
    py: Python<'py>,
    values: Buffer<'static>,
    ty: &TensorType,
    shared: Shared,
) -> PyResult<Bound<'py, PyAny>> {
    let shape = ty.shape();
    assert_eq!(shape.iter().fold(1usize, |all, &extent| all.saturating_mul(extent)), values.len());
    let descr = descriptor(py, values.dtype())?;
    let block = (values.as_ptr(), values.is_exclusive(), Memory { _values: Some(values), _indices: None });
    // SAFETY: the buffer has as many elements as the shape, and a format has a level for each axis.
    unsafe { wrap(descr, block, shape, ty.format().axes(), shared) }
}

/// The same for positions or coordinates. They may be `signed` only if they are 32 or 64 bits wide.
pub fn from_indices<'py>(
    py: Python<'py>,
    indices: IndexBuffer<'static>,
    signed: bool,
    shared: Shared,
) -> PyResult<Bound<'py, PyAny>> {
    let descr = match (indices.width(), signed) {
        (Width::U8, _) => numpy::dtype::<u8>(py),
        (Width::U16, _) => numpy::dtype::<u16>(py),
        (Width::U32, false) => numpy::dtype::<u32>(py),
        (Width::U32, true) => numpy::dtype::<i32>(py),
        (Width::U64, false) => numpy::dtype::<u64>(py),
        (Width::U64, true) => numpy::dtype::<i64>(py),
    };
    let shape = [indices.len()];
    let block = (indices.as_ptr(), indices.is_exclusive(), Memory { _values: None, _indices: Some(indices) });
    // SAFETY: the buffer has that many integers of that width.
    unsafe { wrap(descr, block, &shape, 0..1, shared) }
}

/// The first value as a NumPy scalar.
pub fn scalar<'py>(py: Python<'py>, values: &Buffer) -> PyResult<Bound<'py, PyAny>> {
    assert!(!values.is_empty());
    let (descr, start) = (descriptor(py, values.dtype())?, values.as_ptr().cast_mut().cast());
    // SAFETY: NumPy copies one element of this type, and only borrows the descriptor.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, start, descr.as_dtype_ptr(), null_mut()),
        )
    }
}
