//! Tensors and index buffers over NumPy's memory.
//!
//! Like any extension that releases the GIL, this relies on its users not to write or free an array from another
//! thread or a signal's handler during a call. The safety arguments below call that *the rule*.

use std::ops::Range;
use std::sync::Arc;

use numpy::npyffi::{self, NPY_ARRAY_ALIGNED, NPY_ARRAY_WRITEABLE, NPY_TYPES, PyArrayObject_fields};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use once_cell::race::OnceBox;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use sparsegg::{DType, IndexBuffer, Options, Owner, Tensor, Width};

use crate::error::{OrRaise, refuse};
use crate::remembered::helper;
use crate::threads;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

fn fields<'a>(array: &'a Array) -> &'a PyArrayObject_fields {
    // SAFETY: it is an array, and callers copy a field at once, with the GIL held.
    unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) }
}

pub fn start(array: &Array) -> *mut u8 {
    fields(array).data.cast()
}

pub fn is_writable(array: &Array) -> bool {
    fields(array).flags & NPY_ARRAY_WRITEABLE != 0
}

/// The addresses from its lowest byte to its highest.
pub fn span(array: &Array, dtype: DType) -> Range<usize> {
    let first = start(array).addr();
    let mut span = first..first + dtype.size();
    for (&extent, &stride) in array.shape().iter().zip(array.strides()) {
        let Some(steps) = extent.checked_sub(1) else { return 0..0 };
        let reach = stride.unsigned_abs().saturating_mul(steps);
        if stride < 0 {
            span.start = span.start.saturating_sub(reach);
        } else {
            span.end = span.end.saturating_add(reach);
        }
    }
    span
}

/// The element type, if the library can read these bytes as they are.
pub fn element_type(array: &Array) -> Option<DType> {
    let descr = array.dtype();
    if descr.num() >= NPY_TYPES::NPY_USERDEF as _ {
        return descriptor(array.py(), DType::BF16).ok()?.is_equiv_to(&descr).then_some(DType::BF16);
    } else if descr.is_native_byteorder() == Some(false) {
        return None;
    }
    Some(match (descr.kind(), descr.itemsize()) {
        (b'f', 8) => DType::F64,
        (b'f', 4) => DType::F32,
        (b'f', 2) => DType::F16,
        (b'i', 8) => DType::I64,
        (b'i', 4) => DType::I32,
        (b'i', 2) => DType::I16,
        (b'i', 1) => DType::I8,
        (b'b', 1) => DType::Bool,
        (b'c', 16) => DType::C128,
        (b'c', 8) => DType::C64,
        _ => return None,
    })
}

/// NumPy's name for an element type.
pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static KNOWN: [OnceBox<Py<PyArrayDescr>>; DType::ALL.len()] = [const { OnceBox::new() }; _];
    let find = || {
        let found = helper!(py, "_convert", "numpy_type")?.call1((dtype.name(),))?;
        PyResult::Ok(Box::new(found.cast_into::<PyArrayDescr>()?.unbind()))
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(find)?.bind(py).clone())
}

/// An array of no subclass, from anything that NumPy makes an array of.
pub fn plain<'py>(value: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    value.cast_exact().cloned().or_else(|_| converted(value))
}

/// The same, in a type that the library reads.
fn converted<'py>(value: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    Ok(helper!(value.py(), "_convert", "readable_array")?.call1((value,))?.cast_into()?)
}

/// A tensor over a plain array for one call, unless its type or strides call for a copy.
#[inline]
pub fn lend<'a>(array: &'a Array, options: Option<&Options>) -> PyResult<Tensor<'a>> {
    match element_type(array) {
        // SAFETY: the array is held for `'a`, and by the rule it does not change.
        Some(dtype) => unsafe { tensor_over(array, dtype, None, options) },
        None => keep(array, options),
    }
}

/// The same for any length of time.
pub fn keep(array: &Array, options: Option<&Options>) -> PyResult<Tensor<'static>> {
    let array = if element_type(array).is_some() { array.clone() } else { converted(array)? };
    let owner = pin(&array)?;
    let Some(dtype) = element_type(&array) else {
        return refuse(format!("{} is not an element type", array.dtype()));
    };
    // SAFETY: the owner keeps the memory in place, and by the rule it changes only between calls, when the library
    // holds no reference into it. Any bytes are then a value, except of a `bool`, so those are copied.
    let tensor = unsafe { tensor_over(&array, dtype, Some(&owner), options) }?;
    match dtype {
        DType::Bool => threads::sized(array.py(), tensor.stored(), options, || tensor.clone().into_owned()),
        _ => Ok(tensor),
    }
}

/// Keeps an array alive and its memory in place. NumPy will not resize an array that has a weak reference, even
/// with `refcheck=False`.
fn pin(array: &Array) -> PyResult<Owner> {
    let (py, mut root) = (array.py(), array.clone());
    // SAFETY: an array's base is null or an object that the array keeps alive.
    let base = |array: &Array| unsafe { Bound::from_borrowed_ptr_or_opt(py, fields(array).base) };
    while let Some(next) = base(&root).and_then(|base| base.cast_into().ok()) {
        root = next;
    }
    Ok(Arc::new((array.clone().unbind(), PyWeakrefReference::new(&root)?.unbind())))
}

struct Address(*const u8);
// SAFETY: it is only an address; what is read through it has an argument of its own.
unsafe impl Send for Address {}

/// # Safety
/// The array must hold `dtype`, and stay as it is for as long as `owner` lives, or without one for `'a`.
#[inline]
unsafe fn tensor_over<'a>(
    array: &Array,
    dtype: DType,
    owner: Option<&Owner>,
    options: Option<&Options>,
) -> PyResult<Tensor<'a>> {
    let start = Address(start(array));
    let wrap = |shape: &[usize], strides: &[isize]| {
        let start = start;
        // SAFETY: this is NumPy's own description of the array, and the caller vouches for the rest.
        unsafe { Tensor::from_strided(start.0, dtype, shape, strides, owner.cloned()) }
    };
    if array.is_contiguous() && fields(array).flags & NPY_ARRAY_ALIGNED != 0 && dtype != DType::Bool {
        return wrap(array.shape(), array.strides()).or_raise();
    }
    // Another thread may reshape the array once the GIL is released.
    let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
    threads::sized(array.py(), array.len(), options, move || wrap(&shape, &strides))
}

/// The width of an array's integers and whether they are signed, if they lie in one block in the machine's order.
fn index_type(array: &Array) -> Option<(Width, bool)> {
    let descr = array.dtype();
    let is_plain = array.ndim() == 1
        && array.is_c_contiguous()
        && matches!(descr.kind(), b'i' | b'u')
        && descr.is_native_byteorder() != Some(false);
    let widths = [Width::U8, Width::U16, Width::U32, Width::U64];
    let width = widths.into_iter().find(|width| is_plain && width.size() == descr.itemsize())?;
    Some((width, descr.kind() == b'i'))
}

/// An array of no subclass that suits [`indices`], if the value holds integers.
pub fn plain_indices<'py>(value: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    match value.cast_exact().ok().filter(|array| index_type(array).is_some()) {
        Some(array) => Ok(array.clone()),
        None => Ok(helper!(value.py(), "_convert", "index_array")?.call1((value,))?.cast_into()?),
    }
}

/// Positions or coordinates for one call, which have yet to be checked.
pub fn indices<'a>(array: &'a Array) -> PyResult<IndexBuffer<'a>> {
    let Some((width, signed)) = index_type(array) else {
        return refuse(format!("index arrays must be vectors of integers, not of {}", array.dtype()));
    };
    // SAFETY: the array is one block of such integers. It is held for `'a`, and by the rule it does not change.
    unsafe { IndexBuffer::foreign(start(array), array.len(), width, signed, None) }.or_raise()
}
