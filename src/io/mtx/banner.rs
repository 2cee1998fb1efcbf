//! The banner and the size line of a Matrix Market file.

use itertools::Itertools;

use super::Dialect;
use super::symmetry::Symmetry;
use crate::io::error::quote;
use crate::io::fields::{self, Field, MOST_FIELDS};
use crate::tensor::{check_shape, volume};

const EXAMPLE: &str = "`%%MatrixMarket matrix coordinate real general`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    Vector,
    Matrix,
    /// The size line gives its rank, and an array is row-major.
    Tensor,
}

pub(super) struct Banner {
    pub object: Object,
    pub sparse: bool,
    pub field: Field,
    pub symmetry: Symmetry,
}

/// The lowercase words after `%%MatrixMarket`, if `line` starts with that.
pub(in crate::io) fn split_banner(line: &str) -> Option<Vec<String>> {
    let words = line.split(|letter: char| letter.is_whitespace() || ",;".contains(letter));
    let mut words = words.filter(|word| !word.is_empty()).take(MOST_FIELDS).map(str::to_lowercase);
    matches!(&words.next()?[..], "%%matrixmarket" | "%matrixmarket").then(|| words.collect())
}

impl Banner {
    pub fn parse(line: &str) -> Result<Banner, String> {
        let words = split_banner(line)
            .ok_or_else(|| format!("it must start with a line like {EXAMPLE}, not {}", quote(line)))?;
        let Some([object, format, field, symmetry]) = words.iter().map(String::as_str).collect_array() else {
            return Err(format!("the banner needs four words after its first, as in {EXAMPLE}"));
        };
        let unknown = |what, word, choices| format!("the {what} must be {choices}, not {}", quote(word));
        let banner = Banner {
            object: match object {
                "matrix" => Object::Matrix,
                "vector" => Object::Vector,
                "tensor" => Object::Tensor,
                _ => return Err(unknown("object", object, "matrix, vector or tensor")),
            },
            sparse: match format {
                "coordinate" => true,
                "array" => false,
                _ => return Err(unknown("format", format, "coordinate or array")),
            },
            field: Field::named(field)
                .ok_or_else(|| unknown("field", field, "real, double, float, integer, complex or pattern"))?,
            symmetry: Symmetry::from_name(symmetry).ok_or_else(|| {
                unknown("symmetry", symmetry, "general, symmetric, skew-symmetric or hermitian")
            })?,
        };
        if banner.object == Object::Vector && banner.symmetry != Symmetry::General {
            return Err(format!("a vector cannot be {symmetry}"));
        }
        if !banner.sparse && banner.field == Field::Pattern {
            return Err("an array needs values, so it cannot be a pattern".into());
        }
        Ok(banner)
    }

    /// The shape and the entry count that the `fields` of the size line give.
    pub fn parse_sizes(&self, fields: &[String], dialect: Dialect) -> Result<(Vec<usize>, usize), String> {
        let rank = fields.len() - usize::from(self.sparse);
        let expected = match (self.object, dialect) {
            (Object::Vector, _) if rank != 1 => Some("the length"),
            // Early versions of TensorMarket.jl wrote `matrix` for every rank.
            (Object::Matrix, Dialect::Matrix) if rank != 2 => Some("the rows and columns"),
            _ => None,
        };
        if let Some(extents) = expected {
            let entries = if self.sparse { ", then the number of entries" } else { "" };
            let actual = quote(&fields.join(" "));
            return Err(format!("the size line must give {extents}{entries}, but is {actual}"));
        }
        let mut shape = fields::sizes(fields)?;
        let listed_count = shape.pop_if(|_| self.sparse);
        check_shape(&shape).map_err(|error| error.to_string())?;
        let extents = shape.iter().join("×");
        if self.symmetry != Symmetry::General && !matches!(shape[..], [rows, columns] if rows == columns) {
            return Err(format!("a matrix with a symmetry must be square, not {extents}"));
        }
        let element_count = || {
            let elements = volume(&shape)?;
            Some(match self.symmetry {
                Symmetry::General => elements,
                Symmetry::Skew => (elements - shape[0]) / 2,
                _ => (elements - shape[0]) / 2 + shape[0],
            })
        };
        let count = listed_count.or_else(element_count);
        Ok((shape, count.ok_or_else(|| format!("an array of shape {} is too large", quote(&extents)))?))
    }
}
