//! NumPy's `.npy`: a magic string, a version, a Python dictionary, and the elements' bytes.

use std::io::{Read, Write};

use itertools::Itertools;

use super::error::{Fault, Result, quote};
use crate::element::{DType, Width};
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, IndexBuffer, Tensor, check_shape, volume};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy refuses longer headers too.
const LONGEST_HEADER: u32 = 10_000;

const NATIVE_ORDER: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// NumPy's letter for an element type. It has no `bf16`, which `ml_dtypes` saves as two raw bytes.
fn letter(dtype: DType) -> char {
    match dtype {
        DType::Bool => 'b',
        DType::BF16 => 'V',
        _ if dtype.is_integer() => 'i',
        _ if dtype.is_float() => 'f',
        _ => 'c',
    }
}

pub(super) fn code(dtype: DType) -> String {
    format!("{}{}", letter(dtype), dtype.size())
}

/// An array as its file has it, but in the machine's byte order.
pub(super) struct Array {
    letter: char,
    /// The bytes of an element.
    size: usize,
    pub shape: Vec<usize>,
    fortran: bool,
    bytes: Block<u8>,
}

/// The text of the dictionary, without spaces and with single quotes.
///
/// `npyz` would allocate whatever length a file claims, and its `py_literal` takes exponential time on nested lists.
fn read_header(source: &mut dyn Read) -> Result<String> {
    let mut take = |count: u32| {
        let mut bytes = vec![0; count as usize];
        source.read_exact(&mut bytes).map(|()| bytes).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => Fault::new("it ends inside the .npy header"),
            _ => error.into(),
        })
    };
    let length = match take(8)?.strip_prefix(MAGIC) {
        Some([1, _]) => take(2)?,
        Some([2 | 3, _]) => take(4)?,
        Some(version) => {
            return Err(Fault::new(format!("version {} of the .npy format is unknown", version[0])));
        }
        None => return Err(Fault::new("it does not start as a .npy file does")),
    };
    let length = length.iter().rfold(0, |length, &byte| length << 8 | u32::from(byte));
    if length > LONGEST_HEADER {
        return Err(Fault::new(format!("its header claims {length} bytes, but may have {LONGEST_HEADER}")));
    }
    Ok(String::from_utf8_lossy(&take(length)?).replace(char::is_whitespace, "").replace('"', "'"))
}

impl Array {
    /// Reads an array from a source that is known to have at most `available` bytes.
    pub fn read(source: &mut dyn Read, available: u64) -> Result<Array> {
        let header = read_header(source)?;
        if header.contains("'descr':[") {
            return Err(Fault::new("it holds records, not numbers"));
        }
        let invalid = |key| Fault::new(format!("its header has no valid `{key}`"));
        let value = |key: &'static str, open: &str, close: &[char]| {
            let value =
                header.split_once(&format!("'{key}':{open}")).and_then(|(_, rest)| rest.split_once(close));
            value.map(|(value, _)| value).ok_or_else(|| invalid(key))
        };
        let fortran = match value("fortran_order", "", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return Err(invalid("fortran_order")),
        };
        // Python 2 marked long integers with an `L`.
        let extents = value("shape", "(", &[')'])?
            .split_terminator(',')
            .map(|extent| extent.trim_end_matches('L').parse());
        let shape: Vec<usize> = extents.try_collect().map_err(|_| invalid("shape"))?;
        check_shape(&shape)?;

        let descr = value("descr", "'", &['\''])?;
        let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let (Some(letter), Ok(count)) = (letters.next(), letters.as_str().parse::<u16>().map(usize::from))
        else {
            return Err(unsupported(descr));
        };
        let (size, word) = match letter {
            'U' => (4 * count, 4),
            'S' => (count, 1),
            'c' => (count, count / 2),
            _ => (count, count),
        };
        let needed = volume(&shape)
            .and_then(|cells| cells.checked_mul(size))
            .filter(|&bytes| bytes as u64 <= available);
        let too_short =
            || Fault::new(format!("it is too short for the shape {shape:?} that its header claims"));
        let mut bytes = Block::<u8>::zeroed(needed.ok_or_else(too_short)?)?;
        source.read_exact(&mut bytes).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => too_short(),
            _ => error.into(),
        })?;
        if word > 1 && descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE_ORDER) {
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(Array { letter, size, shape, fortran, bytes })
    }

    /// Unsigned integers become the next wider signed type.
    pub fn into_tensor(self) -> Result<Tensor<'static>> {
        let Array { letter: given, size, mut shape, fortran, bytes } = self;
        let values = match (given, size) {
            ('u', 1) => Buffer::generate(bytes.len(), |at| i16::from(bytes[at]))?,
            ('u', 2) => Buffer::from_block(bytes, DType::I16)?.map(|value: i16| i32::from(value as u16))?,
            ('u', 4) => Buffer::from_block(bytes, DType::I32)?.map(|value: i32| i64::from(value as u32))?,
            ('u', 8) => {
                match bytemuck::cast_slice::<u8, u64>(&bytes).iter().find(|&&value| value > i64::MAX as u64) {
                    Some(value) => return Err(Fault::new(format!("its value {value} does not fit in i64"))),
                    None => Buffer::from_block(bytes, DType::I64)?,
                }
            }
            _ => {
                let dtype =
                    DType::ALL.into_iter().find(|&dtype| (letter(dtype), dtype.size()) == (given, size));
                Buffer::from_block(bytes, dtype.ok_or_else(|| unsupported(&format!("{given}{size}")))?)?
            }
        };
        if !fortran {
            return Ok(Tensor::dense(&shape, values)?);
        }
        shape.reverse();
        Ok(Tensor::dense(&shape, values)?.permuted(&(0..shape.len()).rev().collect_vec())?)
    }

    /// The elements in row-major order.
    pub fn into_values(self) -> Result<Buffer<'static>> {
        Ok(self.into_tensor()?.to_dense()?.values().clone())
    }

    pub fn into_indices(self) -> Result<IndexBuffer<'static>> {
        match (self.letter, self.size) {
            ('i', 4) if !self.fortran => Ok(IndexBuffer::from_block(self.bytes, Width::U32).into_signed()),
            ('i' | 'u', _) => {
                let integers = self.into_values()?.cast(DType::I64)?;
                Ok(IndexBuffer::from(integers.typed::<i64>()).into_owned()?)
            }
            _ if self.bytes.is_empty() => Ok(Vec::<u32>::new().into()),
            _ => Err(Fault::new("it must hold integers")),
        }
    }

    /// An ASCII string, saved as bytes or as Unicode.
    pub fn into_text(self) -> String {
        self.bytes.iter().filter(|&&byte| byte != 0).take(64).map(|&byte| char::from(byte)).collect()
    }
}

fn unsupported(descr: &str) -> Fault {
    Fault::new(format!(
        "its element type {} is not a bool, an integer, or a float of up to 64 bits",
        quote(descr)
    ))
}

/// Writes the header for elements of a type such as `f8`.
pub(super) fn write_header(out: &mut dyn Write, code: &str, shape: &[usize], fortran: bool) -> Result<()> {
    let extents: String = shape.iter().flat_map(|extent| [extent.to_string(), ",".into()]).collect();
    let fortran = if fortran { "True" } else { "False" };
    let dictionary =
        format!("{{'descr': '{NATIVE_ORDER}{code}', 'fortran_order': {fortran}, 'shape': ({extents}), }}");
    // The elements start on a multiple of 64 bytes.
    let length = (MAGIC.len() + 4 + dictionary.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    Ok(writeln!(out, "{dictionary:width$}", width = length - 1)?)
}

pub(super) fn write(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let format = tensor.format();
    let fortran = format.is_dense() && tensor.rank() > 1 && format.axes().rev().is_sorted();
    let tensor = if fortran { tensor.clone() } else { tensor.to_dense()? };
    write_header(out, &code(tensor.dtype()), tensor.shape(), fortran)?;
    Ok(out.write_all(tensor.values().as_bytes())?)
}
