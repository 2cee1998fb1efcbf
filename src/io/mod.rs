//! Reading and writing tensors as Matrix Market, FROSTT, NumPy, SciPy and pydata/sparse files.

mod error;
mod fields;
mod gzip;
mod mtx;
mod npy;
mod npz;
mod print;
mod records;
mod source;
mod staged;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod tns;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub use error::FileError;
use error::{Fault, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use mtx::Dialect;
pub(crate) use source::{normalized, read_source};
pub use staged::StagedFiles;
use stream::Stream;
use text::Text;

use crate::tensor::{Format, Tensor, TensorType};

/// Reads a tensor from a file, by its extension: `.mtx`, `.mm`, `.ttx`, `.tns` (each also with `.gz`), `.npy` or `.npz`.
///
/// A sparse matrix comes back as `csr`, or as `dcsr` if its rows far outnumber its entries.
/// Other sparse tensors come back as `csf`.
pub fn read(path: impl AsRef<Path>) -> crate::Result<Tensor<'static>> {
    let path = path.as_ref();
    let read = || {
        let (kind, file) = (Kind::of(path)?, File::open(path)?);
        let size = file.metadata().map(|about| if about.is_file() { about.len() } else { u64::MAX })?;
        let mut file = Stream::new(file);
        match kind {
            Kind::MatrixMarket { dialect, .. } => mtx::read(Text::open(file)?, dialect),
            Kind::Frostt { .. } => tns::read(Text::open(file)?),
            Kind::Npy => npy::Array::read(&mut file, size)?.into_tensor(),
            Kind::Npz => npz::read(file, size),
        }
    };
    read().map_err(|fault| fault.reading(path))
}

/// Writes a tensor to a file, by its extension. If that fails, an existing file is left as it was.
///
/// A tensor whose fill is not zero is written with all its elements, so that every reader gets the same values.
pub fn write(path: impl AsRef<Path>, tensor: &Tensor) -> crate::Result<()> {
    let mut files = StagedFiles::default();
    files.stage(path, tensor)?;
    files.commit()
}

#[derive(Clone, Copy)]
enum Kind {
    MatrixMarket { dialect: Dialect, gzip: bool },
    Frostt { gzip: bool },
    Npy,
    Npz,
}

impl Kind {
    fn of(path: &Path) -> Result<Kind> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, gzip) = name.strip_suffix(".gz").map_or((&name[..], false), |name| (name, true));
        match (name.rsplit_once('.').unwrap_or_default().1, gzip) {
            ("mtx" | "mm", _) => Ok(Kind::MatrixMarket { dialect: Dialect::Matrix, gzip }),
            ("ttx", _) => Ok(Kind::MatrixMarket { dialect: Dialect::Tensor, gzip }),
            ("tns", _) => Ok(Kind::Frostt { gzip }),
            ("npy", false) => Ok(Kind::Npy),
            ("npz", false) => Ok(Kind::Npz),
            _ => Err(Fault::new(
                "its extension must be .mtx, .mm, .ttx, .tns (each also with .gz), .npy or .npz",
            )),
        }
    }

    /// Rejects a type that this kind of file cannot hold, whatever the values.
    fn check_type(self, ty: &TensorType) -> Result<()> {
        let check_dense_size = || TensorType::dense(ty.shape(), ty.dtype()).check_size(0);
        match (self, ty.rank()) {
            (Kind::MatrixMarket { dialect: Dialect::Matrix, .. }, rank @ 3..) => Err(Fault::new(format!(
                "a Matrix Market matrix cannot hold a tensor of rank {rank}; use .ttx, .tns, .npy or .npz"
            ))),
            (Kind::Npz, 0) => Err(Fault::new("SciPy's sparse files cannot hold a single number; use .npy")),
            (Kind::Npy, _) => Ok(check_dense_size()?),
            _ if ty.fill().is_zero() => Ok(()),
            _ => check_dense_size().map_err(|error| {
                Fault::new(format!("the fill is {}, so every element must be written: {error}", ty.fill()))
            }),
        }
    }

    fn write(self, file: &mut Stream, tensor: &Tensor) -> Result<()> {
        self.check_type(tensor.ty())?;
        let mut out = BufWriter::new(file);
        let spelled_out = || match tensor.fill().is_zero() {
            true => Ok(tensor.clone()),
            false => tensor.to_dense()?.with_fill(false),
        };
        let text =
            |print: &dyn Fn(&mut dyn Write, &Tensor) -> Result<()>, gzip: bool, out: &mut dyn Write| {
                if !gzip {
                    return print(out, &spelled_out()?);
                }
                let mut encoder = GzEncoder::new(out, COMPRESSION);
                print(&mut encoder, &spelled_out()?)?;
                Ok(encoder.try_finish()?)
            };
        match self {
            Kind::MatrixMarket { dialect, gzip } => {
                text(&|out, tensor| mtx::write(out, tensor, dialect), gzip, &mut out)?
            }
            Kind::Frostt { gzip } => text(&tns::write, gzip, &mut out)?,
            Kind::Npy => npy::write(&mut out, tensor)?,
            Kind::Npz => npz::write(&mut out, &spelled_out()?)?,
        }
        Ok(out.flush()?)
    }
}

const COMPRESSION: Compression = Compression::new(3);

/// The format for a sparse file's tensor. Its size follows the entries, whatever shape the header claims.
#[doc(hidden)]
pub fn sparse_format(shape: &[usize], entries: usize) -> Format {
    match shape {
        &[rows, _] if rows <= entries.saturating_mul(16).max(1 << 20) => Format::csr(),
        _ => Format::csf(shape.len()),
    }
}
