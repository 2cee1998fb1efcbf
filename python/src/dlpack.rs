//! Dense arrays on the GPU, shared with other libraries through DLPack.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use sparsegg::{DType, DeviceTensor};

use crate::error::{OrRaise, refuse};
use crate::export;
use crate::remembered::attribute;

/// DLPack's number for CUDA, and that of the GPU that plans run on.
pub const DEVICE: (i32, i32) = (2, 0);
const FRESH: &CStr = c"dltensor";
const USED: &CStr = c"used_dltensor";

/// `DLManagedTensor`. Every producer gives this unversioned form unless it is asked for another.
#[repr(C)]
struct Managed {
    tensor: Described,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

/// `DLTensor`
#[repr(C)]
struct Described {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null means row-major.
    strides: *const i64,
    byte_offset: u64,
}

fn code_and_bits(dtype: DType) -> (u8, u8) {
    let code = match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
        DType::F16 | DType::F32 | DType::F64 | DType::F128 => 2,
        DType::BF16 => 4,
        DType::C64 | DType::C128 => 5,
        DType::Bool => 6,
    };
    (code, 8 * dtype.size() as u8)
}

/// The strides in elements of a dense array that stores these axes from the outermost in.
fn strides(shape: &[usize], axes: impl DoubleEndedIterator<Item = usize>) -> Vec<i64> {
    export::strides(shape, axes, 1).into_iter().map(|stride| stride as i64).collect()
}

/// Another library's array, which is given back when this is dropped.
struct Borrowed(*mut Managed);

// SAFETY: DLPack lets a deleter be called from any thread, with or without the GIL.
unsafe impl Send for Borrowed {}
// SAFETY: nothing is reached through a shared one.
unsafe impl Sync for Borrowed {}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // SAFETY: we took the tensor from its capsule, and so have to delete it, once.
        unsafe { (*self.0).deleter.inspect(|deleter| deleter(self.0)) };
    }
}

/// Whether a value says that it is on an NVIDIA GPU.
pub fn is_on_gpu(value: &Bound<PyAny>) -> bool {
    let device = attribute!(value, "__dlpack_device__").and_then(|method| method.call0());
    device.and_then(|device| device.extract::<(i32, i32)>()).is_ok_and(|(kind, _)| kind == DEVICE.0)
}

pub fn import(value: &Bound<PyAny>) -> PyResult<DeviceTensor> {
    // The producer makes our stream wait for whatever is still writing the array.
    let stream = [("stream", DeviceTensor::stream().or_raise()?)].into_py_dict(value.py())?;
    let capsule = value.call_method("__dlpack__", (), Some(&stream))?;
    // SAFETY: a capsule of this name holds a managed tensor, whose arrays have an item for each axis. Renaming
    // the capsule hands the tensor to us.
    let (owner, tensor, shape, given) = unsafe {
        let managed = ffi::PyCapsule_GetPointer(capsule.as_ptr(), FRESH.as_ptr()).cast::<Managed>();
        if managed.is_null() || ffi::PyCapsule_SetName(capsule.as_ptr(), USED.as_ptr()) != 0 {
            return Err(PyErr::fetch(value.py()));
        }
        let tensor = &(*managed).tensor;
        let list =
            |items: *const i64| (0..tensor.rank as isize).map(|axis| *items.offset(axis)).collect::<Vec<_>>();
        let shape: Vec<usize> = list(tensor.shape).into_iter().map(|extent| extent as usize).collect();
        (
            Arc::new(Borrowed(managed)),
            tensor,
            shape,
            (!tensor.strides.is_null()).then(|| list(tensor.strides)),
        )
    };
    if tensor.device != <[i32; 2]>::from(DEVICE) {
        return refuse(format!("the array is on GPU {}, but plans run on GPU 0", tensor.device[1]));
    }
    let is_its = |&dtype: &DType| code_and_bits(dtype) == (tensor.code, tensor.bits) && tensor.lanes == 1;
    let Some(dtype) = DType::ALL.into_iter().find(is_its) else {
        return refuse("an array on the GPU must hold floats, complex numbers, signed integers or bools");
    };
    let strides = given.unwrap_or_else(|| strides(&shape, 0..shape.len()));
    let strides: Vec<isize> =
        strides.iter().map(|&stride| (stride as isize).saturating_mul(dtype.size() as isize)).collect();
    // SAFETY: the array is on this GPU, lives as long as its owner, and was ordered before our stream above.
    unsafe {
        DeviceTensor::from_strided(
            tensor.data.addr() as u64 + tensor.byte_offset,
            dtype,
            &shape,
            &strides,
            owner,
        )
    }
    .or_raise()
}

/// A managed tensor, with what it points to.
#[repr(C)]
struct Lent {
    managed: Managed,
    _kept: (DeviceTensor, Vec<i64>, Vec<i64>),
}

/// # Safety
/// It must come from [`export()`], and not be used again.
unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: it is the first field of the box that `export` made, and is deleted once.
    drop(unsafe { Box::from_raw(managed.cast::<Lent>()) });
}

/// # Safety
/// It must be a capsule from [`export()`] that is being destroyed.
unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name still owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, FRESH.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, FRESH.as_ptr()).cast());
        }
    }
}

pub fn export<'py>(py: Python<'py>, tensor: &DeviceTensor) -> PyResult<Bound<'py, PyAny>> {
    let ty = tensor.ty();
    if !ty.format().is_dense() || tensor.is_weak() {
        return Err(PyBufferError::new_err(
            "only a dense array can be shared through DLPack; use `to_host()`",
        ));
    }
    let shape: Vec<i64> = ty.shape().iter().map(|&extent| extent as i64).collect();
    let (strides, (code, bits)) = (strides(ty.shape(), ty.format().axes()), code_and_bits(ty.dtype()));
    let described = Described {
        data: std::ptr::without_provenance_mut(tensor.address() as usize),
        device: DEVICE.into(),
        rank: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let managed = Managed { tensor: described, context: null_mut(), deleter: Some(delete) };
    let lent = Box::into_raw(Box::new(Lent { managed, _kept: (tensor.clone(), shape, strides) }));
    // SAFETY: the capsule owns the box until a consumer renames it, and without a capsule we still do.
    unsafe {
        let capsule = ffi::PyCapsule_New(lent.cast(), FRESH.as_ptr(), Some(delete_if_unused));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(lent.cast()))
    }
}
