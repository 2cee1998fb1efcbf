//! Matrix Market, and its extension to tensors of any rank by TACO and TensorMarket.jl.

mod banner;
mod symmetry;

use std::io::Write;

use itertools::Itertools;

pub(super) use self::banner::split_banner;
use self::banner::{Banner, Object};
use self::symmetry::{Symmetry, reject_mirror_pairs};
use super::error::Result;
use super::fields::Field;
use super::records::Layout;
use super::text::Text;
use super::{print, sparse_format};
use crate::element::Width;
use crate::tensor::{IndexBuffer, Tensor};

/// The conventions that a file's extension implies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Matrix,
    Tensor,
}

/// Whether row-major and column-major arrays of this shape list their elements differently.
fn is_order_dependent(shape: &[usize]) -> bool {
    shape.iter().filter(|&&extent| extent > 1).count() > 1
}

pub(super) fn read(mut text: Text, dialect: Dialect) -> Result<Tensor<'static>> {
    let first = text.line()?.ok_or_else(|| text.fault("it is empty"))?;
    let banner = Banner::parse(&first).map_err(|cause| text.fault(cause))?;
    let sizes = text.fields(|_| ())?.ok_or_else(|| text.fault("it ends before the size line"))?;
    let (shape, count) = banner.parse_sizes(&sizes, dialect).map_err(|cause| text.fault(cause))?;
    if banner.sparse {
        read_coordinates(text, &banner, &shape, count)
    } else {
        read_array(text, &banner, dialect, &shape, count)
    }
}

fn read_coordinates(
    mut text: Text,
    &Banner { field, symmetry, .. }: &Banner,
    shape: &[usize],
    count: usize,
) -> Result<Tensor<'static>> {
    if shape.is_empty() && field == Field::Pattern {
        // An entry with neither indices nor a value is a blank line.
        return match text.fields(|_| ())? {
            None => Ok(Tensor::scalar(count as f64)),
            Some(_) => Err(text.fault("the size line gives rank 0, so a pattern entry has no fields")),
        };
    }
    let indices = shape.iter().map(|&extent| 1..=extent as u64).collect();
    let layout = Layout { indices, field, count: Some(count), allows_rows: false };
    let (columns, values) = layout.read(text, &|batch| symmetry.mirror_entries(field, batch))?;
    let (entry_count, mirrored) = (values.len(), (symmetry != Symmetry::General).then(|| columns.clone()));
    let tensor = Tensor::from_coordinates(shape, columns, values, &sparse_format(shape, entry_count))?;
    if let Some([rows, columns]) = mirrored.as_deref().filter(|_| tensor.stored() < entry_count) {
        reject_mirror_pairs(rows, columns)?;
    }
    Ok(tensor)
}

fn read_array(
    text: Text,
    &Banner { object, field, symmetry, .. }: &Banner,
    dialect: Dialect,
    shape: &[usize],
    count: usize,
) -> Result<Tensor<'static>> {
    let is_general = symmetry == Symmetry::General;
    if (object, dialect) == (Object::Matrix, Dialect::Tensor) && is_general && is_order_dependent(shape) {
        return Err(text.fault(
            "a `matrix array` is column-major in Matrix Market, but row-major in TensorMarket.jl; \
             rename the file to .mtx for the first, or change `matrix` to `tensor` in its banner for the second",
        ));
    }
    let allows_rows = is_general && (object == Object::Tensor || dialect == Dialect::Tensor);
    let (_, values) =
        Layout { indices: Vec::new(), field, count: Some(count), allows_rows }.read(text, &|_| ())?;
    Ok(match *shape {
        [side, _] if !is_general => Tensor::dense(shape, symmetry.expand_triangle(field, side, &values)?)?,
        [rows, columns] if object == Object::Matrix => {
            Tensor::dense(&[columns, rows], values)?.permuted(&[1, 0])?.to_dense()?
        }
        _ => Tensor::dense(shape, values)?,
    })
}

/// `Dialect::Matrix` takes ranks up to 2, and writes a vector as a column, since few programs read the `vector` object.
pub(super) fn write(out: &mut dyn Write, tensor: &Tensor, dialect: Dialect) -> Result<()> {
    let (object, min_rank) = if dialect == Dialect::Matrix { ("matrix", 2) } else { ("tensor", 0) };
    let shape = tensor.shape().iter().copied().pad_using(min_rank, |_| 1).collect_vec();
    let field = Field::name_for(tensor.dtype());
    // TACO and TensorMarket.jl read a `tensor array` in opposite orders, and neither reads one of rank 0.
    let is_portable = dialect == Dialect::Matrix || !(shape.is_empty() || is_order_dependent(&shape));
    if tensor.format().is_dense() && is_portable {
        writeln!(out, "%%MatrixMarket {object} array {field} general\n{}", shape.iter().format(" "))?;
        let by_columns = tensor.permuted(&(0..tensor.rank()).rev().collect_vec())?.to_dense()?;
        return print::entries(out, &[], by_columns.values());
    }
    let (mut coordinates, values) = tensor.to_coordinates()?;
    let count = values.len();
    while coordinates.len() < min_rank {
        coordinates.push(IndexBuffer::generate(Width::U8, count, |_| 0)?);
    }
    let sizes = shape.iter().chain([&count]).format(" ");
    writeln!(out, "%%MatrixMarket {object} coordinate {field} general\n{sizes}")?;
    print::entries(out, &coordinates, &values)
}
