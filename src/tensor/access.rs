//! Getting values out of a tensor.

use itertools::Itertools;
use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};

use super::error::TensorError;
use super::{Buffer, Element, Format, IndexBuffer, Tensor};
use crate::Result;
use crate::element::Scalar;

impl<'a> Tensor<'a> {
    fn unsuitable<T>(&self, problem: &str) -> Result<T> {
        Err(TensorError::Unsuitable(format!("{} {problem}", self.ty.describe())).into())
    }

    /// The value of a tensor with exactly one element.
    pub fn item(&self) -> Result<Scalar> {
        if self.ty.volume() != Some(1) {
            return self.unsuitable("is not a single number");
        }
        Ok(self.to_dense()?.values.get(0))
    }

    /// The elements of a dense, row-major tensor.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if !self.format().is_dense() || !self.format().axes().is_sorted() {
            return self.unsuitable("is not one row-major slice; call `to_dense` first");
        }
        self.values.as_slice()
    }

    /// A view of a dense tensor in any order of axes.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        if !self.format().is_dense() {
            return self.unsuitable("has no dense view; call `to_dense` first");
        }
        let strides = if self.stored == 0 { IxDyn::zeros(self.rank()) } else { IxDyn(&self.ty.strides()) };
        ArrayViewD::from_shape(IxDyn(self.shape()).strides(strides), self.values.as_slice()?)
            .or_else(|_| self.unsuitable("is too large for ndarray"))
    }

    /// A copy of every element, absent ones too, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.to_dense()?.as_slice()?.to_vec())
    }

    /// A dense copy.
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        let format =
            if self.format().is_dense() { self.format().clone() } else { Format::dense(self.rank()) };
        Ok(self.convert(&format)?.view()?.to_owned())
    }

    /// The entries' coordinates on each axis and their values, in storage order.
    ///
    /// Dense and padded tensors leave out values that equal the fill.
    pub fn to_coordinates(&self) -> Result<(Vec<IndexBuffer<'a>>, Buffer<'a>)> {
        if self.rank() == 0 {
            return Ok((Vec::new(), self.values.clone()));
        }
        let entries = self.unpack()?;
        Ok((entries.columns(&(0..self.rank()).collect_vec())?, entries.values))
    }

    /// The same entries as [`Tensor::to_coordinates`], one at a time.
    pub fn entries(&self) -> Result<impl ExactSizeIterator<Item = (Vec<usize>, Scalar)> + use<'a>> {
        let (columns, values) = self.to_coordinates()?;
        Ok((0..values.len())
            .map(move |at| (columns.iter().map(|column| column.get(at)).collect(), values.get(at))))
    }
}
