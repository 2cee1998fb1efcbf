//! Entries as lines of text.

use std::fmt::Write as _;
use std::io::Write;

use itertools::Itertools;

use super::error::Result;
use crate::element::DType;
use crate::tensor::{Buffer, IndexBuffer, parallel};

/// How many lines are formatted before any are written.
const ROUND: usize = 1 << 18;

/// Writes a line for each value: its coordinates from 1, and digits that read back as exactly that value.
pub(super) fn entries(out: &mut dyn Write, columns: &[IndexBuffer], values: &Buffer) -> Result<()> {
    let line = |text: &mut String, at| {
        columns.iter().try_for_each(|column| write!(text, "{} ", column.get(at) + 1))?;
        let value = values.get(at);
        match values.dtype().widest() {
            DType::I64 => writeln!(text, "{}", value.to_i64()),
            DType::F64 => writeln!(text, "{:?}", value.to_f64()),
            _ => writeln!(text, "{:?} {:?}", value.to_f64(), value.to_complex().im),
        }
    };
    for first in (0..values.len()).step_by(ROUND) {
        let end = values.len().min(first + ROUND);
        let step = parallel::chunk(end - first);
        let parts = parallel::map((first..end).step_by(step).collect_vec(), |start| {
            let mut text = String::new();
            (start..end.min(start + step))
                .try_for_each(|at| line(&mut text, at))
                .expect("a string takes any text");
            text
        });
        parts.iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
    }
    Ok(())
}
