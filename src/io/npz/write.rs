//! Writing as `scipy.sparse.save_npz` does.

use std::io::{Seek, Write};

use itertools::Itertools;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::element::{DType, Width};
use crate::io::error::{Fault, Result};
use crate::io::{COMPRESSION, npy, sparse_format};
use crate::tensor::{Format, IndexBuffer, Tensor};

/// Writes `csr` and `csc` as they are, and the rest as `csr` or `coo`. SciPy has no halves, so they become `f32`.
pub(in crate::io) fn write(out: &mut (impl Write + Seek), tensor: &Tensor) -> Result<()> {
    let tensor = tensor.cast(tensor.dtype().working())?;
    let by_rows = sparse_format(tensor.shape(), tensor.stored()) == Format::csr();
    let (name, format) = match tensor.format() {
        format if format.same_levels(&Format::csc()) => ("csc", Format::csc()),
        format if format.same_levels(&Format::csr()) || by_rows => ("csr", Format::csr()),
        _ => ("coo", Format::coo(tensor.rank())),
    };
    let (_, arrays, values) = tensor.convert(&format)?.into_parts();
    let width = arrays.iter().map(IndexBuffer::width).max().unwrap_or(Width::U32);

    let mut zip = ZipWriter::new(out);
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .compression_level(Some(COMPRESSION.level().into()))
        .large_file(true);
    let mut add = |name: &str, code: &str, shape: &[usize], pieces: &[&[u8]]| {
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write_header(&mut zip, code, shape, false)?;
        Ok::<_, Fault>(pieces.iter().try_for_each(|piece| zip.write_all(piece))?)
    };
    let arrays: Vec<_> = arrays.iter().map(|array| array.resized(width)).try_collect()?;
    let (index, bytes) =
        (format!("i{}", width.size()), arrays.iter().map(IndexBuffer::as_bytes).collect_vec());
    match (name, tensor.rank()) {
        ("coo", rank) if rank != 2 => add("coords", &index, &[rank, values.len()], &bytes[1..])?,
        _ => {
            let members =
                if name == "coo" { [("row", 1), ("col", 2)] } else { [("indptr", 0), ("indices", 1)] };
            members
                .into_iter()
                .try_for_each(|(name, at)| add(name, &index, &[arrays[at].len()], &[bytes[at]]))?;
        }
    }
    let shape = tensor.shape().iter().map(|&extent| extent as i64).collect_vec();
    add("format", "S3", &[], &[name.as_bytes()])?;
    add("shape", &npy::code(DType::I64), &[shape.len()], &[bytemuck::cast_slice(&shape)])?;
    add("data", &npy::code(values.dtype()), &[values.len()], &[values.as_bytes()])?;
    add("_is_array", &npy::code(DType::Bool), &[], &[&[1]])?;
    zip.finish()?;
    Ok(())
}
