//! A tensor's first few values.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::text::{BOLD, paint};
use super::words;
use crate::Result;
use crate::element::{DType, Scalar};
use crate::tensor::Tensor;

/// The most rows and columns of a dense tensor.
const CORNER: [usize; 2] = [6, 8];
/// The most entries of a sparse one.
const ENTRIES: usize = 8;

/// A tensor's type with a corner of its values, or its first entries if it is sparse.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    name: String,
    shape: Vec<usize>,
    dtype: &'static str,
    format: String,
    /// Only for a sparse tensor.
    fill: Option<Value>,
    entries: usize,
    first: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize)]
struct Entry {
    at: Vec<usize>,
    value: Value,
}

/// Serializes as text only where JSON has no such number.
#[derive(Clone, Copy, Debug)]
struct Value(Scalar);

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_f64() {
            _ if self.0.dtype() == DType::Bool => serializer.serialize_bool(!self.0.is_zero()),
            _ if !self.0.dtype().is_inexact() => serializer.serialize_i64(self.0.to_i64()),
            real if real.is_finite() && self.0.to_complex().im == 0.0 => serializer.serialize_f64(real),
            _ => serializer.collect_str(&self.0),
        }
    }
}

impl Value {
    /// To six significant digits.
    fn short(self) -> String {
        let round = |part: f64| format!("{part:.5e}").parse().unwrap_or(part);
        let (dtype, mut value) = (self.0.dtype(), self.0.to_complex());
        (value.re, value.im) = (round(value.re), round(value.im));
        if dtype.is_inexact() { Scalar::complex(dtype, value) } else { self.0 }.to_string()
    }
}

impl Tensor<'_> {
    /// A few lines that show it under a name.
    pub fn preview(&self, name: &str) -> Result<Preview> {
        let is_dense = self.format().is_dense();
        let (entries, first) = if is_dense {
            let strides = self.ty().strides();
            let corner = self.shape().iter().enumerate().map(|(axis, &extent)| {
                0..extent.min(CORNER.iter().rev().nth(self.rank() - 1 - axis).copied().unwrap_or(1))
            });
            let entry = |at: Vec<usize>| {
                let position = at.iter().zip(&strides).map(|(coordinate, stride)| coordinate * stride).sum();
                Entry { value: Value(self.values().get(position)), at }
            };
            (self.stored(), corner.multi_cartesian_product().map(entry).collect())
        } else {
            let entries = self.entries()?;
            (
                entries.len(),
                entries.take(ENTRIES).map(|(at, value)| Entry { at, value: Value(value) }).collect(),
            )
        };
        Ok(Preview {
            name: name.into(),
            shape: self.shape().to_vec(),
            dtype: self.dtype().name(),
            format: self.format().to_string(),
            fill: (!is_dense).then(|| Value(self.fill())),
            entries,
            first,
        })
    }
}

impl Preview {
    fn grid(&self, f: &mut Formatter) -> fmt::Result {
        let columns = self.shape[self.shape.len() - 1];
        let (shown, cells) =
            (columns.clamp(1, CORNER[1]), self.first.iter().map(|entry| entry.value.short()).collect_vec());
        let width =
            |column: usize| cells.iter().skip(column).step_by(shown).map(String::len).max().unwrap_or(0);
        for row in cells.chunks(shown) {
            let mut padded =
                row.iter().enumerate().map(|(column, cell)| format!("{cell:>wide$}", wide = width(column)));
            write!(f, "\n  {}{}", padded.join("  "), if columns > shown { "  …" } else { "" })?;
        }
        if cells.len() / shown * columns < self.entries { f.write_str("\n  ⋮") } else { Ok(()) }
    }
}

impl Display for Preview {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = paint(f, BOLD, &self.name);
        if let ([], [only]) = (&self.shape[..], &self.first[..]) {
            return write!(f, "{name} = {} ({})", only.value.0, self.dtype);
        }
        write!(f, "{name}: {}", words::tensor(&self.shape, self.dtype, &self.format))?;
        let Some(Value(fill)) = self.fill else { return self.grid(f) };
        write!(f, ", {} {}", self.entries, if self.entries == 1 { "entry" } else { "entries" })?;
        if !fill.is_zero() {
            write!(f, ", fill {fill}")?;
        }
        let places = self.first.iter().map(|entry| format!("[{}]", entry.at.iter().join(","))).collect_vec();
        let width = places.iter().map(String::len).max().unwrap_or(0);
        for (place, entry) in places.iter().zip(&self.first) {
            write!(f, "\n  {place:width$}  {}", entry.value.short())?;
        }
        if self.first.len() < self.entries { f.write_str("\n  ⋮") } else { Ok(()) }
    }
}
