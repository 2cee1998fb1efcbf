//! What cuSPARSE and cuBLAS take. The planner's offers and the calls both follow this table.

use super::api::sparse::{Storage, Version};
use crate::backend::Routine::{self, *};
use crate::backend::Step;
use crate::element::{DType, Width};
use crate::tensor::{Format, LevelKind, TensorType};

/// What plans call the back end of generated kernels.
pub const GENERATED: &str = "nvrtc";

/// Both libraries compute in each of these. Their mixed precisions have been inaccurate.
const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];

/// The largest extent or number of cells for 32-bit indices, which fail before they are full.
const MOST_32_BIT: usize = (1 << 31) - (1 << 20);
/// SpMM has silently given zeros beyond this many dense columns.
const MOST_COLUMNS: usize = 1_048_560;

const ANY: Version = [0, 0, 0];
const CUDA_13_0: Version = [12, 6, 0];
const CUDA_13_0_UPDATE_1: Version = [12, 6, 3];
/// Later than CUDA 13.3, in which a transposed SpMV is still wrong on rare occasions.
const AFTER_CUDA_13_3: Version = [12, 8, 2];

/// A kernel of cuSPARSE.
pub struct Row {
    routines: &'static [Routine],
    takes: fn(Storage) -> bool,
    /// Positions and coordinates must have the same.
    widths: &'static [Width],
    /// Older libraries leave the step to generated loops.
    pub since: Version,
}

#[rustfmt::skip]
const CUSPARSE: &[Row] = {
    use {Storage::*, Width::*};
    &[
        Row { routines: &[Spmv, Spmm],       takes: |s| matches!(s, Csr | Coo),                       widths: &[U32, U64], since: ANY },
        Row { routines: &[Spmv],             takes: |s| matches!(s, Csc | CooByColumns),              widths: &[U32, U64], since: AFTER_CUDA_13_3 },
        Row { routines: &[Spmv],             takes: |s| matches!(s, Bsr { .. }),                      widths: &[U32, U64], since: CUDA_13_0_UPDATE_1 },
        Row { routines: &[Spmm],             takes: |s| matches!(s, Csc | CooByColumns),              widths: &[U32, U64], since: ANY },
        Row { routines: &[Spmm],             takes: |s| matches!(s, Bsr { column_major: false, .. }), widths: &[U32, U64], since: ANY },
        Row { routines: &[Sddmm, SddmmMask], takes: |s| matches!(s, Csr | Csc),                       widths: &[U32, U64], since: ANY },
        Row { routines: &[Sddmm, SddmmMask], takes: has_sampled_blocks,                               widths: &[U32, U64], since: ANY },
        Row { routines: &[Spgemm],           takes: |s| matches!(s, Csr),                             widths: &[U32],      since: ANY },
        Row { routines: &[Spgemm],           takes: |s| matches!(s, Csr),                             widths: &[U64],      since: CUDA_13_0 },
    ]
};

fn has_sampled_blocks(storage: Storage) -> bool {
    matches!(storage, Storage::Bsr { side: side @ ..=128, column_major: false } if side.is_power_of_two())
}

/// Who has the kernel for a routine on some operands.
#[derive(Clone, Copy)]
pub enum Library {
    Cublas,
    Cusparse(&'static Row),
    /// Our own loops, for a routine that is only fast in some formats. Offering it lets the planner convert to them.
    Generated,
}

impl Library {
    pub fn name(self) -> &'static str {
        match self {
            Library::Cublas => "cublas",
            Library::Cusparse(_) => "cusparse",
            Library::Generated => GENERATED,
        }
    }

    /// Whether every version that we run on has the kernel.
    pub fn is_certain(self) -> bool {
        !matches!(self, Library::Cusparse(row) if row.since != ANY)
    }
}

/// Whether a routine computes a dense product only at a sparse operand's entries.
pub fn samples(routine: Routine) -> bool {
    matches!(routine, Sddmm | SddmmMask)
}

pub fn has(routine: Routine, dtype: DType) -> bool {
    DTYPES.contains(&dtype)
        && (matches!(routine, Gemm | Gemv | Mttkrp)
            || CUSPARSE.iter().any(|row| row.routines.contains(&routine)))
}

/// How cuSPARSE would see a sparse matrix, and the width of its indices.
pub fn storage(ty: &TensorType) -> Option<(Storage, Width)> {
    let (format, width) = (ty.format(), ty.format().coordinate_width()?);
    let [outer, inner] = format.levels() else { return None };
    let is = |plain: Format| format.same_levels(&plain.ordered(&[outer.axis, inner.axis]));
    let storage = match (inner.kind, outer.axis) {
        (_, 0) if is(Format::coo(2)) => Storage::Coo,
        (_, _) if is(Format::coo(2)) => Storage::CooByColumns,
        _ if format.position_width() != Some(width) => return None,
        (_, 0) if is(Format::csr()) => Storage::Csr,
        (_, _) if is(Format::csr()) => Storage::Csc,
        (LevelKind::Blocked(block), 0) if block.rows == block.columns && block.rows > 1 => {
            let side = block.rows as usize;
            let tiles = ty.shape().iter().all(|extent| extent.is_multiple_of(side));
            tiles.then_some(Storage::Bsr { side, column_major: block.column_major })?
        }
        _ => return None,
    };
    (!format.is_uniform() && ty.fill().is_zero()).then_some((storage, width))
}

/// A dense level, and then compressed ones.
pub fn by_rows(rank: usize) -> Format {
    Format::of((0..rank).map(|axis| (axis, if axis == 0 { LevelKind::DENSE } else { LevelKind::COMPRESSED })))
}

/// Whether indices of this width can count this far.
pub fn can_count(width: Width, count: usize) -> bool {
    width == Width::U64 || count <= MOST_32_BIT
}

/// Whether the libraries can count this many cells of an operand.
pub fn can_count_cells(ty: &TensorType, cells: usize) -> bool {
    storage(ty).is_none_or(|(_, width)| can_count(width, cells))
}

/// The kernel for operands of these types, on the routine's axes.
pub fn find(routine: Routine, operands: &[&TensorType]) -> Option<Library> {
    let dtype = operands[0].dtype();
    let suits = |(position, ty): (usize, &&TensorType)| {
        ty.dtype() == dtype && ty.format().is_dense() != routine.takes_sparse(position)
    };
    if !has(routine, dtype) || !operands.iter().enumerate().all(suits) {
        return None;
    }
    let fits =
        |width: Width| operands.iter().flat_map(|ty| ty.shape()).all(|&extent| can_count(width, extent));
    if matches!(routine, Gemm | Gemv) {
        return fits(Width::U32).then_some(Library::Cublas);
    } else if routine == Mttkrp {
        // Threads can share the fibres of such a tensor, but have to walk a list of coordinates in turn.
        let is_tree =
            [by_rows(3), Format::csf(3)].iter().any(|format| format.same_levels(operands[0].format()));
        return (is_tree && operands.iter().all(|ty| ty.format().axes().is_sorted()))
            .then_some(Library::Generated);
    }
    let (first, width) = storage(operands[0])?;
    let second_fits = match routine {
        Spgemm => storage(operands[1]) == Some((first, width)),
        Spmm => operands[1].shape()[1] <= MOST_COLUMNS,
        _ => true,
    };
    let row_for = |routine: Routine| {
        CUSPARSE
            .iter()
            .find(|row| row.routines.contains(&routine) && (row.takes)(first) && row.widths.contains(&width))
    };
    let row = row_for(routine).filter(|_| second_fits && fits(width))?;
    // cuSPARSE may hand an SpMM with one column to its SpMV, which some formats need a later version for.
    let is_spmv = routine == Spmm && operands[1].shape()[1] == 1;
    Some(Library::Cusparse(if is_spmv { row_for(Spmv)? } else { row }))
}

/// The kernel that a step calls.
pub fn find_for(routine: Routine, step: &Step) -> Library {
    let types: Vec<_> =
        step.operands[..routine.subscripts().len()].iter().map(|operand| &operand.ty).collect();
    find(routine, &types).expect("the planner was offered this kernel")
}
