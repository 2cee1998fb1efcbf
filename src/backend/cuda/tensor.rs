//! Tensors in the GPU's memory.

use std::sync::Arc;

use itertools::Itertools;

use super::GpuError;
use super::api::{self, Memory};
use crate::Result;
use crate::element::{DType, Width};
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, IndexBuffer, Owner, Role, Tensor, TensorType, block_type};

/// An index array on the GPU.
#[derive(Clone)]
pub struct Indices {
    pub memory: Arc<Memory>,
    pub width: Width,
    /// No integer exceeds the one before it by more than this.
    pub longest: u64,
}

impl Indices {
    pub fn new(memory: Memory, width: Width) -> Indices {
        Indices { memory: Arc::new(memory), width, longest: u64::MAX }
    }

    pub fn len(&self) -> usize {
        self.memory.bytes() / self.width.size()
    }

    pub fn download(&self) -> Result<IndexBuffer<'static>> {
        Ok(IndexBuffer::from_block(download(&self.memory)?, self.width))
    }
}

fn download(memory: &Memory) -> Result<Block<u8>> {
    let mut block = Block::<u8>::zeroed(memory.bytes())?;
    // SAFETY: the block has that many bytes.
    unsafe { memory.download(0, block.as_mut_ptr(), memory.bytes()) }?;
    Ok(block)
}

pub fn download_values(memory: &Memory, dtype: DType) -> Result<Buffer<'static>> {
    Ok(Buffer::from_block(download(memory)?, dtype)?)
}

/// A tensor in the GPU's memory, which [`Plan::run_on_device`](crate::Plan::run_on_device) takes and gives.
///
/// Cloning one copies no array.
#[derive(Clone)]
pub struct DeviceTensor {
    pub(super) ty: TensorType,
    pub(super) arrays: Vec<Indices>,
    pub(super) values: Arc<Memory>,
    pub(super) stored: usize,
    /// The host's copy, if it is a bare number.
    number: Option<Tensor<'static>>,
}

impl DeviceTensor {
    /// A tensor with a value for each stored cell.
    pub(super) fn new(ty: &TensorType, arrays: Vec<Indices>, values: Memory) -> DeviceTensor {
        let stored = values.bytes() / ty.dtype().size();
        DeviceTensor { ty: ty.clone(), arrays, values: Arc::new(values), stored, number: None }
    }

    /// Copies a tensor to the GPU.
    pub fn upload(tensor: &Tensor) -> Result<DeviceTensor> {
        let (gpu, mut arrays) = (api::gpu()?, Vec::new());
        for (array, (_, _, role)) in tensor.index_arrays().iter().zip(tensor.format().arrays()) {
            let mut indices = Indices::new(gpu.upload(array.as_bytes())?, array.width());
            if role == Role::Positions {
                let lengths = array.iter().tuple_windows().map(|(start, end)| end.abs_diff(start));
                indices.longest = lengths.max().unwrap_or(0) as u64;
            }
            arrays.push(indices);
        }
        let number = tensor.is_weak().then(|| tensor.clone().into_owned()).transpose()?;
        let uploaded = DeviceTensor::new(tensor.ty(), arrays, gpu.upload(tensor.values().as_bytes())?);
        Ok(DeviceTensor { stored: tensor.stored(), number, ..uploaded })
    }

    /// Copies it to the host.
    pub fn download(&self) -> Result<Tensor<'static>> {
        if let Some(number) = &self.number {
            return Ok(number.clone());
        }
        let (ty, values) = (&self.ty, download_values(&self.values, self.ty.dtype())?);
        let arrays = self.arrays[..ty.format().distinct_arrays()]
            .iter()
            .map(Indices::download)
            .collect::<Result<_>>()?;
        let start = values.as_ptr();
        let tensor = Tensor::from_parts(ty.shape(), ty.format(), arrays, values, ty.fill())?;
        debug_assert!(
            tensor.stored() == 0 || tensor.values().as_ptr() == start,
            "the GPU left a tensor unsorted"
        );
        Ok(tensor)
    }

    /// Wraps another library's dense array, whose strides count bytes. It must be one block in some order of
    /// axes, and is copied within the GPU only if it is not aligned to 16 bytes.
    ///
    /// # Safety
    /// The elements must be on the first GPU, and stay readable for as long as `owner` lives. Work that writes
    /// them must be over, or ordered before our [stream](DeviceTensor::stream), whenever a plan reads them.
    pub unsafe fn from_strided(
        address: u64,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        owner: Owner,
    ) -> Result<DeviceTensor> {
        let (ty, len) =
            block_type(shape, strides, dtype)?.ok_or(GpuError::Foreign("it is not contiguous"))?;
        // SAFETY: the caller's promise.
        let memory = unsafe { api::gpu()?.borrow(address, len * dtype.size(), owner) };
        let is_aligned = len > 0 && address.is_multiple_of(Memory::ALIGNMENT as u64);
        Ok(DeviceTensor::new(&ty, Vec::new(), if is_aligned { memory } else { memory.copy()? }))
    }

    /// The handle of the CUDA stream that all plans run on. It is idle when a call has returned.
    pub fn stream() -> Result<usize> {
        Ok(api::gpu()?.stream())
    }

    /// Its shape, element type, format and fill.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The number of cells in the last level, padding included.
    pub fn stored(&self) -> usize {
        self.stored
    }

    /// The address of its values on the GPU.
    pub fn address(&self) -> u64 {
        self.values.address()
    }

    /// Whether it is a bare [number](Tensor::number).
    pub fn is_weak(&self) -> bool {
        self.number.is_some()
    }

    /// The same arrays, with the axes of `ty`.
    pub(super) fn seen_as(&self, ty: &TensorType) -> DeviceTensor {
        DeviceTensor { ty: ty.clone(), ..self.clone() }
    }
}

impl std::fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on the GPU", self.ty)
    }
}
