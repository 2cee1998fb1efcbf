//! The tensor itself, and the operations that keep its pattern.

use super::buffer::Buffer;
use super::convert::views;
use super::error::TensorError;
use super::format::Format;
use super::index::IndexBuffer;
use super::ty::TensorType;
use crate::Result;
use crate::element::{DType, Scalar};

/// A dense or sparse tensor, which may borrow its arrays. It is always valid, sorted and free of repeats.
///
/// Cloning one copies no array.
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    pub(super) ty: TensorType,
    pub(super) arrays: Vec<IndexBuffer<'a>>,
    pub(super) values: Buffer<'a>,
    pub(super) stored: usize,
    pub(super) weak: bool,
}

impl<'a> Tensor<'a> {
    /// A tensor from arrays that are known to be right.
    ///
    /// # Safety
    /// Generated code trusts a tensor. The arrays must have the type's widths and pass every level's
    /// validation as canonical, and padding must hold the fill. The type must not be uniform.
    pub(crate) unsafe fn from_raw_parts(
        ty: TensorType,
        arrays: Vec<IndexBuffer<'a>>,
        values: Buffer<'a>,
    ) -> Tensor<'a> {
        assert!(!ty.format.uniform && ty.dtype == values.dtype());
        Tensor { ty, arrays, stored: values.len(), values, weak: false }
    }

    /// A tensor of rank 0.
    pub fn scalar(value: impl Into<Scalar>) -> Tensor<'static> {
        let value = value.into();
        let values =
            super::with_element!(value.dtype(), T => vec![<T as super::Element>::from_scalar(value)].into());
        Tensor {
            ty: TensorType::dense(&[], value.dtype()),
            arrays: Vec::new(),
            values,
            stored: 1,
            weak: false,
        }
    }

    /// A bare number: a tensor of rank 0 that, like a literal, takes the type of the operand that it meets.
    pub fn number(value: impl Into<Scalar>) -> Tensor<'static> {
        Tensor { weak: true, ..Tensor::scalar(value) }
    }

    /// Whether this is a bare [number](Tensor::number).
    pub fn is_weak(&self) -> bool {
        self.weak
    }

    /// Its shape, element type, format and fill.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.ty.rank()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// How it is stored.
    pub fn format(&self) -> &Format {
        &self.ty.format
    }

    /// The value of absent entries.
    pub fn fill(&self) -> Scalar {
        self.ty.fill
    }

    /// The number of cells in the last level, padding included.
    pub fn stored(&self) -> usize {
        self.stored
    }

    /// The arrays of every level in turn.
    ///
    /// Interleaved coordinates appear once per level, each time starting at that level's first coordinate.
    pub fn index_arrays(&self) -> &[IndexBuffer<'a>] {
        &self.arrays
    }

    /// A value for each stored cell, or just one if the format is uniform.
    pub fn values(&self) -> &Buffer<'a> {
        &self.values
    }

    /// The tensor whose axis `k` is this one's axis `axes[k]`, as NumPy's `transpose`. Nothing is copied.
    pub fn permuted(&self, axes: &[usize]) -> Result<Tensor<'a>> {
        let rank = self.rank();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(TensorError::Unsuitable(format!("{axes:?} is not an order of {rank} axes")).into());
        }
        Ok(Tensor { ty: self.ty.permuted(axes), ..self.clone() })
    }

    /// The same tensor with its values and fill in another type.
    pub fn cast(&self, dtype: DType) -> Result<Tensor<'a>> {
        let ty = TensorType { dtype, fill: self.fill().cast(dtype), ..self.ty.clone() };
        Ok(Tensor { ty, values: self.values.cast(dtype)?, weak: false, ..self.clone() })
    }

    /// The same pattern with a value for each stored cell. Padding must hold the new fill.
    pub(crate) fn with_values(&self, values: Buffer<'a>, fill: Scalar) -> Tensor<'a> {
        assert!(values.len() == self.stored && values.dtype() == fill.dtype());
        let ty = self.ty.with_values(fill);
        Tensor { ty, arrays: self.arrays.clone(), values, stored: self.stored, weak: false }
    }

    /// The same tensor in memory of its own. Borrowed and foreign arrays are copied.
    pub fn into_owned(self) -> Result<Tensor<'static>> {
        let Tensor { ty, arrays, values, stored, weak } = self;
        let distinct = arrays.into_iter().take(ty.format.distinct_arrays());
        let arrays = views(&ty.format, distinct.map(IndexBuffer::into_owned).collect::<Result<_>>()?);
        Ok(Tensor { ty, arrays, values: values.into_owned()?, stored, weak })
    }
}
