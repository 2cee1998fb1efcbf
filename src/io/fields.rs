//! The fields of a line and the numbers in them, in all the spellings that files have.

use super::error::{Result, quote};
use super::text::Text;
use crate::element::DType;

/// More than any line needs, so that an endless one is not split to its end.
pub(super) const MOST_FIELDS: usize = 100;

/// What kind of number a text file's values are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Real,
    Integer,
    Complex,
    /// No value is written, and each is one.
    Pattern,
}

impl Field {
    pub fn named(word: &str) -> Option<Field> {
        match word {
            "real" | "double" | "float" => Some(Field::Real),
            "integer" | "unsigned-integer" => Some(Field::Integer),
            "complex" => Some(Field::Complex),
            "pattern" => Some(Field::Pattern),
            _ => None,
        }
    }

    /// The word for the field that holds every value of this type exactly.
    pub fn name_for(dtype: DType) -> &'static str {
        match dtype.widest() {
            DType::I64 => "integer",
            DType::F64 => "real",
            _ => "complex",
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Field::Real | Field::Pattern => DType::F64,
            Field::Integer => DType::I64,
            Field::Complex => DType::C128,
        }
    }

    /// How many numbers a value is written as.
    pub fn numbers(self) -> usize {
        if self == Field::Pattern { 0 } else { self.dtype().size() / 8 }
    }
}

/// A line's fields, without any comment. Spaces separate them, or commas or semicolons if these do so
/// throughout: the comma in `1 2 3,5` separates nothing, and so is reported.
pub(super) fn split(line: &str, max_fields: usize) -> Result<Vec<&str>, String> {
    let opens_comment =
        |&(at, _): &(usize, &str)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let line = line.match_indices(['%', '#']).find(opens_comment).map_or(line, |(at, _)| &line[..at]);
    let counted = |fields: Vec<_>| match fields.len() <= max_fields {
        true => Ok(fields),
        false => Err(format!("it has over {max_fields} fields, which is more than a line can hold")),
    };
    for separator in [';', ','] {
        if line.contains(separator) {
            let filled = line.trim_end_matches(|letter: char| letter == separator || letter.is_whitespace());
            let fields: Vec<_> =
                filled.split_terminator(separator).map(str::trim).take(max_fields + 1).collect();
            if !fields.iter().any(|field| field.contains(char::is_whitespace)) {
                return counted(fields);
            }
        }
    }
    // DOS programs end a file with this control character.
    counted(line.split_whitespace().filter(|&field| field != "\x1a").take(max_fields + 1).collect())
}

impl Text {
    /// The fields of the next line that has any. Comments on the way are shown to `comment`.
    pub fn fields(&mut self, mut comment: impl FnMut(&str)) -> Result<Option<Vec<String>>> {
        while let Some(line) = self.line()? {
            let fields = split(&line, MOST_FIELDS).map_err(|cause| self.fault(cause))?;
            if !fields.is_empty() {
                return Ok(Some(fields.into_iter().map(String::from).collect()));
            }
            comment(&line);
        }
        Ok(None)
    }
}

/// Also reads Fortran's `1.5D+02`, and its `0.15+103` for exponents of three digits.
pub(super) fn real(field: &str) -> Result<f64, String> {
    let fortran = || match field.as_bytes() {
        [.., b'0'..=b'9', b'+' | b'-', b'0'..=b'9', _, _] if field.contains('.') => {
            let (mantissa, exponent) = field.split_at(field.len() - 4);
            format!("{mantissa}e{exponent}")
        }
        _ => field.replace(['d', 'D'], "e"),
    };
    let hint = if field.contains(',') { "; use a decimal point and no grouping" } else { "" };
    field
        .parse()
        .or_else(|_| fortran().parse())
        .map_err(|_| format!("{} is not a number{hint}", quote(field)))
}

/// Also reads `3.0` and `3e+00`, as NumPy's `savetxt` writes them.
pub(super) fn integer(field: &str) -> Result<i64, String> {
    let whole = |value: &f64| value.fract() == 0.0 && value.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    let through_float = || real(field).ok().filter(whole).map(|value| value as i64);
    field
        .parse()
        .ok()
        .or_else(through_float)
        .ok_or_else(|| format!("{} is not a 64-bit integer", quote(field)))
}

/// Extents or counts.
pub(super) fn sizes(fields: &[impl AsRef<str>]) -> Result<Vec<usize>, String> {
    let size = |field: &str| {
        let size = integer(field)?;
        usize::try_from(size).map_err(|_| format!("the size {size} is negative"))
    };
    fields.iter().map(|field| size(field.as_ref())).collect()
}
