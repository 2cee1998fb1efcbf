//! Which kernel, if any, serves a routine on operands of given types.

use crate::backend::routine::Routine;
use crate::element::{DType, MAX_NARROW_TERMS, Width};
use crate::tensor::level::blocked::Blocked;
use crate::tensor::level::sliced::Sliced;
use crate::tensor::{LevelKind, TensorType};

/// The sides of the square blocks that have an SpMV kernel.
pub const BLOCK_SIDES: [u32; 3] = [2, 3, 4];

/// The longest contracted axis, and the most bytes, of a right operand that is read without packing.
const SKINNY: (usize, usize) = (1024, 512 << 10);
/// The most cells of a result that is summed over ranges of the contracted axis.
const SMALL_RESULT: usize = 128 * 128;
/// The terms that `matrixmultiply` adds in registers before it adds their sum to the result.
const PACKED_PANEL: usize = 256;
/// The `f32` lanes of the narrowest vector.
const MIN_F32_LANES: usize = 4;

/// How a sparse matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Rows,
    Columns,
    Sliced(Sliced),
    Diagonal,
    Blocked(Blocked),
}

/// A kernel, before its element type, index width and instruction set are chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Spmv(Storage),
    Spmm(Storage),
    Sddmm { mask: bool },
    ListMttkrp,
    TreeMttkrp,
    SkinnyGemm,
    GramGemm,
    PackedGemm,
    RowGemv,
    ColumnGemv { adds: bool },
}

/// Whether a routine has kernels in this type.
pub fn serves(routine: Routine, dtype: DType) -> bool {
    match dtype {
        DType::F32 | DType::F64 => routine != Routine::Spgemm,
        _ => dtype.is_complex() && routine == Routine::Spmm,
    }
}

impl Method {
    /// `None` also if the operands do not have the routine's shapes.
    pub fn choose(routine: Routine, operands: &[&TensorType]) -> Option<Method> {
        let (first, rest) = operands.split_first()?;
        let alike = rest.iter().all(|other| other.dtype == first.dtype && other.format.is_dense());
        if !alike || !serves(routine, first.dtype) || !shapes_agree(routine, operands) {
            return None;
        }
        if first.format.is_dense() {
            return Method::dense(routine, first, rest[0]);
        }
        let plain = first.format.coordinate_width != Some(Width::U8) && !first.format.is_interleaved();
        if !plain || !first.fill.is_zero() || !rest.iter().all(|other| is_row_major(other)) {
            return None;
        }
        match (routine, Storage::of(first)) {
            (Routine::Spmv, Some(Storage::Blocked(block))) if !has_spmv(block) => None,
            (Routine::Spmv, Some(storage)) => Some(Method::Spmv(storage)),
            (Routine::Spmm, Some(storage)) if first.dtype.is_complex() => {
                (storage == Storage::Rows).then_some(Method::Spmm(storage))
            }
            (Routine::Spmm, Some(storage)) if storage != Storage::Diagonal => Some(Method::Spmm(storage)),
            (Routine::Sddmm | Routine::SddmmMask, _)
                if is_long_sum(first.dtype, rest[0].shape[1], MIN_F32_LANES) =>
            {
                None
            }
            (Routine::Sddmm, Some(Storage::Rows)) => Some(Method::Sddmm { mask: false }),
            (Routine::SddmmMask, Some(Storage::Rows)) => Some(Method::Sddmm { mask: true }),
            (Routine::Mttkrp, _) if first.format.axes().eq(0..3) => Method::mttkrp(first),
            _ => None,
        }
    }

    fn dense(routine: Routine, a: &TensorType, b: &TensorType) -> Option<Method> {
        let (rows, inner, width) = (a.shape[0], a.shape[1], b.shape.get(1).copied().unwrap_or(1));
        let reduces = inner > rows && rows.saturating_mul(width) <= SMALL_RESULT;
        let skinny = inner <= SKINNY.0
            && !is_long_sum(a.dtype, inner, 1)
            && (inner * b.dtype.size()).saturating_mul(width) <= SKINNY.1;
        match routine {
            Routine::Gemv if a.format.axes().eq(0..2) => Some(Method::RowGemv),
            Routine::Gemv => Some(Method::ColumnGemv { adds: reduces || is_long_sum(a.dtype, inner, 1) }),
            Routine::Gemm if is_row_major(b) && skinny => Some(Method::SkinnyGemm),
            Routine::Gemm if is_row_major(b) && reduces => Some(Method::GramGemm),
            Routine::Gemm if is_long_sum(a.dtype, inner, PACKED_PANEL) => {
                is_row_major(b).then_some(Method::GramGemm)
            }
            Routine::Gemm => Some(Method::PackedGemm),
            _ => None,
        }
    }

    fn mttkrp(tensor: &TensorType) -> Option<Method> {
        match [0, 1, 2].map(|level| tensor.format.levels[level].kind) {
            [LevelKind::DENSE, LevelKind::COMPRESSED, LevelKind::SINGLETON] => Some(Method::ListMttkrp),
            [LevelKind::DENSE | LevelKind::COMPRESSED, LevelKind::COMPRESSED, LevelKind::COMPRESSED] => {
                Some(Method::TreeMttkrp)
            }
            _ => None,
        }
    }

    /// Whether its range is over the contracted index, and it adds into the result.
    pub fn adds(self) -> bool {
        use Method::*;
        matches!(self, Spmv(Storage::Columns) | Spmm(Storage::Columns) | GramGemm | ColumnGemv { adds: true })
    }

    /// Whether it picks rows of its last operand by coordinate.
    pub fn gathers_rows(self) -> bool {
        use Method::*;
        !self.adds() && matches!(self, Spmm(_) | Sddmm { .. } | ListMttkrp | TreeMttkrp)
    }
}

impl Storage {
    fn of(matrix: &TensorType) -> Option<Storage> {
        let [outer, inner] = matrix.format.levels() else { return None };
        match (outer.properties().full, outer.axis, inner.kind) {
            (true, 0, LevelKind::COMPRESSED) => Some(Storage::Rows),
            (true, 1, LevelKind::COMPRESSED) => Some(Storage::Columns),
            (true, 0, LevelKind::Sliced(level)) => Some(Storage::Sliced(level)),
            (true, 0, LevelKind::Diagonal(_)) => Some(Storage::Diagonal),
            (true, 0, LevelKind::Blocked(level)) => Some(Storage::Blocked(level)),
            _ => None,
        }
    }
}

/// Whether a sum of `length` terms loses accuracy in `dtype`, if one accumulator adds every `stride`th term.
fn is_long_sum(dtype: DType, length: usize, stride: usize) -> bool {
    dtype.accumulator() != dtype && length > stride * MAX_NARROW_TERMS
}

fn has_spmv(block: Blocked) -> bool {
    block.rows == block.columns && !block.column_major && BLOCK_SIDES.contains(&block.rows)
}

/// Whether a dense tensor's cells lie in row-major order, as they do in any order of axes if only one is long.
pub fn is_row_major(dense: &TensorType) -> bool {
    dense.format.axes().filter(|&axis| dense.shape[axis] > 1).is_sorted()
}

fn shapes_agree(routine: Routine, operands: &[&TensorType]) -> bool {
    let (subscripts, mut extents) = (routine.subscripts(), [None; 26]);
    let mut agrees =
        |(index, &extent): (u8, &usize)| *extents[usize::from(index - b'a')].get_or_insert(extent) == extent;
    subscripts.len() == operands.len()
        && (subscripts.iter().zip(operands)).all(|(indices, ty)| {
            indices.len() == ty.rank() && indices.bytes().zip(&ty.shape).all(&mut agrees)
        })
}
