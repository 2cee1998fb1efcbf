//! The formats that kernels are fastest on.

use super::method::{BLOCK_SIDES, is_row_major};
use crate::backend::routine::Routine;
use crate::element::{DType, Width};
use crate::tensor::level::blocked::Blocked;
use crate::tensor::level::diagonal::Diagonal;
use crate::tensor::level::sliced::Sliced;
use crate::tensor::{Format, LevelKind, Statistics, Tensor, TensorType};

/// The most cells per entry at which diagonals or blocks could still win.
const WORTHWHILE_PADDING: f64 = 2.0;
/// The entries that a window of sliced ELL aims at. It is the least work that a thread can take.
const WINDOW_ENTRIES: u64 = 16 << 10;

/// The levels that pay only on patterns with the right structure.
fn structured() -> impl Iterator<Item = LevelKind> {
    let block = |side| Blocked { rows: side, columns: side, column_major: false }.into();
    BLOCK_SIDES.map(block).into_iter().chain([Diagonal.into()])
}

/// Measures a sample of a constant matrix, so that [`formats`] can offer blocks and diagonals, and looks
/// for stored zeros, without which `A != 0` needs no test.
pub fn survey(matrix: &Tensor, statistics: &mut Statistics) -> crate::Result<()> {
    statistics.padding = matrix.padding(structured(), statistics.entries)?;
    let values = matrix.values();
    statistics.nonzero = match matrix.dtype() {
        DType::F32 => !values.typed::<f32>().contains(&0.0),
        DType::F64 => !values.typed::<f64>().contains(&0.0),
        _ => false,
    };
    Ok(())
}

/// The other formats in which a routine's operand at `position` has a kernel, and may be fastest.
pub fn formats(routine: Routine, position: usize, ty: &TensorType, statistics: &Statistics) -> Vec<Format> {
    let fits = routine.subscripts().get(position).is_some_and(|indices| indices.len() == ty.rank());
    if !fits || !matches!(ty.dtype, DType::F32 | DType::F64) {
        return Vec::new();
    }
    if position > 0 {
        let transposed = routine != Routine::Spgemm && ty.format.is_dense() && !is_row_major(ty);
        return transposed.then(|| Format::dense(ty.rank())).into_iter().collect();
    }
    if !ty.fill.is_zero() {
        return Vec::new();
    }
    let mut formats = match routine {
        Routine::Spmv | Routine::Spmm => {
            let mean = (statistics.entries / ty.shape[0].max(1) as u64).max(1);
            let window = (WINDOW_ENTRIES / mean).next_power_of_two().clamp(64, Sliced::DEFAULT.window.into());
            let tight = |kind: &LevelKind| {
                let serves = routine == Routine::Spmv || *kind != Diagonal.into();
                serves
                    && statistics.measured_padding(*kind).is_some_and(|padding| padding <= WORTHWHILE_PADDING)
            };
            let general = [LevelKind::COMPRESSED, Sliced { window: window as u32 }.into()];
            general
                .into_iter()
                .chain(structured().filter(tight))
                .map(|kind| Format::ending_in(2, kind))
                .collect()
        }
        Routine::Sddmm | Routine::SddmmMask => vec![Format::csr()],
        Routine::Mttkrp => [LevelKind::SINGLETON, LevelKind::COMPRESSED]
            .map(|last| Format::of([LevelKind::DENSE, LevelKind::COMPRESSED, last].into_iter().enumerate()))
            .into(),
        Routine::Spgemm | Routine::Gemm | Routine::Gemv => Vec::new(),
    };
    // A sampled product's result shares the pattern, and is best left with the usual widths.
    if !matches!(routine, Routine::Sddmm | Routine::SddmmMask) {
        formats = formats.into_iter().map(|format| slimmed(format, ty, statistics)).collect();
    }
    let is_other = |format: &Format| {
        let converted = TensorType::new(&ty.shape, ty.dtype, format, ty.fill, statistics.entries);
        converted.is_ok_and(|converted| converted.format != ty.format)
    };
    formats.retain(is_other);
    formats
}

/// With 16-bit coordinates and a single value, where those suffice.
fn slimmed(format: Format, ty: &TensorType, statistics: &Statistics) -> Format {
    let largest =
        |level: usize| format.levels[level].kind.largest_coordinate(ty.shape[level], &ty.shape[..level]);
    let narrow = (1..ty.rank()).all(|level| largest(level) <= Width::U16.largest());
    let uniform = statistics.uniform && !format.shows_padding();
    format.with_widths(None, narrow.then_some(Width::U16)).with_uniform(uniform)
}
