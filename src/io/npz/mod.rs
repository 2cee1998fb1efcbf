//! The `.npz` files of SciPy and pydata/sparse: zip archives with the arrays of a sparse tensor.

mod layouts;
mod write;

use std::io::{BufReader, Read};

use itertools::Itertools;
use zip::ZipArchive;
use zip::result::ZipError;

pub(super) use self::write::write;
use super::error::{Fault, Result, quote};
use super::npy::Array;
use super::sparse_format;
use super::stream::Stream;
use crate::element::Scalar;
use crate::tensor::{Buffer, Format, IndexBuffer, MAX_RANK, Tensor, check_shape};

/// Deflate expands its input by at most this factor.
const MOST_EXPANSION: u64 = 1032;

struct Archive {
    zip: ZipArchive<BufReader<Stream>>,
    /// The bytes in the file.
    size: u64,
}

impl Archive {
    fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    fn get<T>(&mut self, name: &str, convert: impl FnOnce(Array) -> Result<T>) -> Result<T> {
        if !self.has(name) {
            return Err(Fault::new(format!(
                "it has no array `{name}`, so neither `scipy.sparse.save_npz` nor `sparse.save_npz` wrote it"
            )));
        }
        let read = || {
            let mut member = self.zip.by_name(&format!("{name}.npy"))?;
            let available = member.size().min(self.size.saturating_mul(MOST_EXPANSION));
            let array = Array::read(&mut member, available)?;
            // The checksum is verified on reaching the end.
            if member.read(&mut [0])? > 0 {
                return Err(Fault::new("it is longer than its header says"));
            }
            convert(array)
        };
        read().map_err(|fault| Fault::new(format!("in its array `{name}`: {}", fault.cause)))
    }

    fn indices(&mut self, names: &[&str]) -> Result<Vec<IndexBuffer<'static>>> {
        names.iter().map(|name| self.get(name, Array::into_indices)).collect()
    }

    fn read_format_name(&mut self) -> Result<String> {
        // pydata/sparse names subclasses of GCXS otherwise, and its older versions save no name.
        if self.has("compressed_axes") {
            Ok("gcxs".into())
        } else if self.has("coords") && !self.has("format") {
            Ok("coo".into())
        } else {
            self.get("format", |array| Ok(array.into_text()))
        }
    }

    fn read_shape(&mut self) -> Result<Vec<usize>> {
        let extents = self.get("shape", Array::into_indices)?;
        let shape = extents.iter().take(MAX_RANK + 1).collect_vec();
        if shape.iter().any(|&extent| extent > extents.ceiling()) {
            return Err(Fault::new("its shape has a negative extent"));
        }
        check_shape(&shape)?;
        Ok(shape)
    }

    /// Only pydata/sparse saves a fill value.
    fn read_fill(&mut self) -> Result<Scalar> {
        if !self.has("fill_value") {
            return Ok(false.into());
        }
        self.get("fill_value", |array| Ok(array.into_tensor()?.item()?))
    }

    /// A list of coordinates, from the array `coords` with one row for each axis, or else from `row` and `col`.
    fn read_coordinates(&mut self, rank: usize, count: usize) -> Result<Vec<IndexBuffer<'static>>> {
        if !self.has("coords") {
            return self.indices(&["row", "col"]);
        }
        self.get("coords", |array| {
            if array.shape != [rank, count] && (count > 0 || !array.shape.contains(&0)) {
                let actual = &array.shape;
                return Err(Fault::new(format!("its shape must be [{rank}, {count}], but is {actual:?}")));
            }
            let all = array.into_indices()?;
            Ok((0..rank).map(|axis| all.slice(axis * count..(axis + 1) * count)).collect())
        })
    }
}

pub(super) fn read(file: Stream, size: u64) -> Result<Tensor<'static>> {
    let zip = ZipArchive::new(BufReader::new(file)).map_err(|error| match error {
        ZipError::InvalidArchive(_) => Fault::new("it is not a zip archive, or is damaged or cut short"),
        _ => error.into(),
    })?;
    let mut archive = Archive { zip, size };
    let (name, shape, fill) = (archive.read_format_name()?, archive.read_shape()?, archive.read_fill()?);
    let (layout, data) = archive.get("data", |array| Ok((array.shape.clone(), array.into_values()?)))?;
    let count = data.len();
    let mut compressed = |format: Format, data| {
        Ok::<_, Fault>(Tensor::from_parts(
            &shape,
            &format,
            archive.indices(&["indptr", "indices"])?,
            data,
            fill,
        )?)
    };
    let listed = |columns, data: Buffer<'static>| {
        Tensor::from_coordinates(&shape, columns, data, &sparse_format(&shape, count))
    };
    let tensor = match (&name[..], &shape[..], &layout[..]) {
        ("csr", [_], [_]) => compressed(Format::csf(1), data)?,
        ("csr", [_, _], [_]) => compressed(Format::csr(), data)?,
        ("csc", [_, _], [_]) => compressed(Format::csc(), data)?,
        ("bsr", [_, _], [_, rows, columns]) => {
            compressed(Format::parse(&format!("bsr({rows},{columns})"), 2)?, data)?
        }
        ("dia", &[rows, columns], &[count, _]) => {
            let offsets = archive.get("offsets", Array::into_indices)?;
            if offsets.len() != count {
                return Err(Fault::new(format!("it has {} offsets for {count} diagonals", offsets.len())));
            }
            layouts::from_diagonals(
                [rows, columns],
                &offsets,
                &Tensor::dense(&layout, data)?.with_fill(fill)?,
            )?
        }
        ("coo" | "gcxs", [], [0]) => Tensor::scalar(listed(Vec::new(), data)?.with_fill(fill)?.fill()),
        ("coo" | "gcxs", [], [_]) => listed(Vec::new(), data)?,
        ("coo", _, [_]) => listed(archive.read_coordinates(shape.len(), count)?, data)?,
        // For a vector, older versions save an empty `indptr` and a pickled `None` as `compressed_axes`.
        ("gcxs", [_], [_]) => listed(archive.indices(&["indices"])?, data)?,
        ("gcxs", _, [_]) => {
            let compressed_axes = archive.get("compressed_axes", Array::into_indices)?;
            layouts::from_gcxs(&shape, &compressed_axes, archive.indices(&["indptr", "indices"])?, data)?
        }
        _ => {
            let name = quote(&name);
            return Err(Fault::new(format!(
                "neither SciPy nor pydata/sparse has a format {name} with shape {shape:?} and data of shape {layout:?}"
            )));
        }
    };
    Ok(tensor.convert(&sparse_format(&shape, tensor.stored()))?.with_fill(fill)?)
}
