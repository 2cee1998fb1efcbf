//! FROSTT: a line for each entry, with its indices and then its value.

use std::io::Write;

use itertools::Itertools;

use super::error::{Fault, Result};
use super::fields::{self, Field, MOST_FIELDS};
use super::mtx::{self, Dialect};
use super::records::Layout;
use super::text::Text;
use super::{print, sparse_format};
use crate::tensor::{IndexBuffer, MAX_RANK, Tensor};

/// What the first lines tell.
struct Header {
    rank: usize,
    field: Field,
    shape: Option<Vec<usize>>,
    count: Option<usize>,
}

impl Header {
    /// Reads the comment that [`write`] starts with, which other programs pass over.
    fn from_comment(comment: &str) -> Option<Header> {
        let comment = comment.to_lowercase();
        let words = comment.trim_end_matches([',', ';']).split_whitespace().take(MOST_FIELDS).collect_vec();
        let ["#", "sparsegg", field, "tensor", "of", "shape", extents @ ..] = &words[..] else { return None };
        let shape = Some(fields::sizes(extents).ok()?);
        Some(Header { rank: extents.len(), field: Field::named(field)?, shape, count: None })
    }

    /// Leaves `text` at the first entry.
    fn read(text: &mut Text) -> Result<Header> {
        let (start, mut ours, mut says_extended) = (text.mark, None, false);
        let first = text.fields(|comment| {
            ours = ours.take().or_else(|| Header::from_comment(comment));
            says_extended |= comment.to_lowercase().contains("extended frostt");
        })?;
        let first_line = text.mark.line;
        let second = text.fields(|_| ())?.unwrap_or_default();
        let after_second = text.mark;
        let third = text.fields(|_| ())?.map(|fields| fields.len());
        text.mark = start;
        if let Some(header) = ours {
            return Ok(header);
        }
        let first = first
            .ok_or_else(|| Fault::new("it has neither entries nor a header, so its shape is unknown"))?;

        // MLIR's header is the rank and the count, then the extents; ParTI's lacks the count. Entries all have
        // the same number of fields, so three lines tell a header from a vector's first two entries.
        let alike = first.len() == second.len() && third.is_none_or(|fields| fields == first.len());
        if let Ok([rank, count @ ..]) = fields::sizes(&first).as_deref()
            && (count.len() <= 1 && *rank > 0 && *rank == second.len() && (says_extended || !alike))
        {
            text.mark = after_second;
            let shape = Some(fields::sizes(&second).map_err(|cause| text.fault(cause))?);
            let field = match third.map(|fields| fields.checked_sub(*rank)) {
                Some(Some(0)) if says_extended => Field::Pattern,
                Some(Some(2)) if says_extended => Field::Complex,
                _ => Field::Real,
            };
            return Ok(Header { rank: *rank, field, shape, count: count.first().copied() });
        }
        if first.len() == 1 {
            return Err(Fault::at(
                first_line,
                "each entry needs its indices and then a value, but this line has one field",
            ));
        }
        Ok(Header { rank: first.len() - 1, field: Field::Real, shape: None, count: None })
    }
}

/// Whether a Matrix Market banner is among the leading comments. As FROSTT, its size line would be an entry.
fn has_banner(text: &mut Text) -> Result<bool> {
    let (start, mut found) = (text.mark, false);
    text.fields(|comment| found |= mtx::split_banner(comment).is_some())?;
    text.mark = start;
    Ok(found)
}

pub(super) fn read(mut text: Text) -> Result<Tensor<'static>> {
    if has_banner(&mut text)? {
        return mtx::read(text, Dialect::Tensor);
    }
    let Header { rank, field, shape, count } = Header::read(&mut text)?;
    if rank > MAX_RANK {
        return Err(Fault::new(format!(
            "its entries have more indices than the {MAX_RANK} axes that a tensor may have"
        )));
    }
    let allowed = |axis: usize| shape.as_ref().map_or(0..=i64::MAX as u64, |shape| 1..=shape[axis] as u64);
    let (mut columns, values) =
        Layout { indices: (0..rank).map(allowed).collect(), field, count, allows_rows: false }
            .read(text, &|_| ())?;
    let shape = shape.map_or_else(|| count_from_zero(&mut columns), Ok)?;
    let format = sparse_format(&shape, values.len());
    Ok(Tensor::from_coordinates(&shape, columns, values, &format)?)
}

/// Turns indices into coordinates, and returns the extents. A file counts from 1 unless it has an index of 0.
fn count_from_zero(columns: &mut [IndexBuffer<'static>]) -> Result<Vec<usize>> {
    if !columns.iter().any(|indices| indices.iter().contains(&0)) {
        for indices in columns.iter_mut() {
            *indices = IndexBuffer::generate(indices.width(), indices.len(), |at| indices.get(at) - 1)?;
        }
    }
    Ok(columns.iter().map(|coordinates| coordinates.largest() + 1).collect())
}

pub(super) fn write(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let (columns, values) = tensor.to_coordinates()?;
    let extents: String = tensor.shape().iter().flat_map(|extent| [" ".into(), extent.to_string()]).collect();
    writeln!(out, "# sparsegg {} tensor of shape{extents}", Field::name_for(tensor.dtype()))?;
    print::entries(out, &columns, &values)
}
