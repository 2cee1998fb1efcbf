//! Estimates of the kernels' times on one thread. They do not depend on the host, so neither do plans.

use smallvec::SmallVec;

use super::kernel::packing_pays;
use super::method::{Method, Storage};
use crate::backend::LAST_CACHE_BYTES;
use crate::backend::cpu::simd::CACHE_LINE;
use crate::backend::routine::Routine;
use crate::tensor::{Statistics, TensorType};

/// Nanoseconds for each stored cell and for each row.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub cell: f64,
    pub row: f64,
}

/// The constants of the estimates, in nanoseconds. A *line* is 64 bytes of a dense row.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub call: f64,
    pub csr_spmv: Rate,
    pub csc_spmv: Rate,
    pub sliced_spmv: Rate,
    pub diagonal_spmv: Rate,
    pub blocked_spmv: Rate,
    /// For each block, besides its cells; and the extra if they do not fill whole vectors.
    pub block: f64,
    pub odd_block: f64,
    /// These five are the overheads beside the lines read and written.
    pub csr_spmm: Rate,
    pub sliced_spmm: Rate,
    pub blocked_spmm: Rate,
    pub sddmm: Rate,
    pub mttkrp: Rate,
    /// For each fibre of a tensor stored as a tree.
    pub fibre: f64,
    /// Reading a line that a coordinate picks, or reading or writing one in turn.
    pub line: f64,
    /// The extra for a picked row that does not start on a cache line.
    pub straddle: f64,
    /// A line's multiply-add from registers.
    pub multiply_add: f64,
    /// How many times slower than that a general matrix product runs.
    pub packed_gemm: f64,
    /// For each byte of the operands and the result, and the extra beyond the last cache.
    pub cached_byte: f64,
    pub distant_byte: f64,
}

/// Fitted on an AMD Zen 5.
pub const RATES: Rates = Rates {
    call: 10.0,
    csr_spmv: Rate { cell: 0.14, row: 1.2 },
    csc_spmv: Rate { cell: 0.4, row: 2.0 },
    sliced_spmv: Rate { cell: 0.12, row: 0.35 },
    diagonal_spmv: Rate { cell: 0.07, row: 0.1 },
    blocked_spmv: Rate { cell: 0.04, row: 0.5 },
    block: 0.05,
    odd_block: 0.3,
    csr_spmm: Rate { cell: 0.15, row: 1.5 },
    sliced_spmm: Rate { cell: 0.07, row: 0.8 },
    blocked_spmm: Rate { cell: 0.04, row: 1.5 },
    sddmm: Rate { cell: 0.4, row: 2.5 },
    mttkrp: Rate { cell: 0.3, row: 2.5 },
    fibre: 2.0,
    line: 0.2,
    straddle: 0.17,
    multiply_add: 0.12,
    packed_gemm: 2.0,
    cached_byte: 0.007,
    distant_byte: 0.025,
};

/// The time that [`find`](super::find)'s kernel takes on one thread, if there is one.
pub fn nanoseconds(routine: Routine, operands: &[(&TensorType, &Statistics)]) -> Option<f64> {
    RATES.nanoseconds(routine, operands)
}

impl Rates {
    pub fn nanoseconds(&self, routine: Routine, operands: &[(&TensorType, &Statistics)]) -> Option<f64> {
        let types: SmallVec<&TensorType, 3> = operands.iter().map(|operand| operand.0).collect();
        let method = Method::choose(routine, &types)?;
        let ((first, statistics), last) = (operands[0], types[types.len() - 1]);
        let (rows, inner, size) = (first.shape[0] as f64, first.shape[1] as f64, first.dtype.size());
        let row_bytes = last.shape.get(1).map_or(size, |width| width.saturating_mul(size));
        let lines = row_bytes.div_ceil(CACHE_LINE) as f64;
        let cells = statistics.cells(first);

        let at = |rate: Rate, rows: f64| rate.cell * cells + rate.row * rows;
        let packed = packing_pays(statistics.entries as usize, last.shape[0], row_bytes);
        let picked = lines * self.line + if packed { 0.0 } else { self.straddle };
        let (gathering, writing) = (cells * picked, rows * lines * self.line);
        let dense_lines = cells * size as f64 / CACHE_LINE as f64;
        let work = match method {
            Method::Spmv(Storage::Rows) => at(self.csr_spmv, rows),
            Method::Spmv(Storage::Columns) => at(self.csc_spmv, inner),
            Method::Spmv(Storage::Sliced(_)) => at(self.sliced_spmv, rows),
            Method::Spmv(Storage::Diagonal) => at(self.diagonal_spmv, rows),
            Method::Spmv(Storage::Blocked(level)) => {
                let block = self.block + if level.rows.is_power_of_two() { 0.0 } else { self.odd_block };
                at(self.blocked_spmv, rows) + cells / sharing(method) * block
            }
            Method::Spmm(Storage::Columns) => at(self.csr_spmm, inner) + 3.0 * gathering + writing,
            // Beyond a line it takes fewer rows at a time, and then more passes.
            Method::Spmm(Storage::Sliced(_)) => {
                at(self.sliced_spmm, rows) * lines * lines + gathering + writing
            }
            Method::Spmm(Storage::Blocked(level)) => {
                let shared = gathering / f64::from(level.rows.min(4));
                at(self.blocked_spmm, rows) + shared + cells * lines * self.multiply_add + writing
            }
            Method::Spmm(_) => {
                (at(self.csr_spmm, rows) + gathering) * (size / first.dtype.real().size()) as f64 + writing
            }
            Method::Sddmm { .. } => at(self.sddmm, rows) + gathering + writing,
            Method::ListMttkrp => at(self.mttkrp, rows) + 2.0 * gathering + writing,
            Method::TreeMttkrp => {
                let fibres =
                    cells.min(statistics.axes[0].occupied as f64 * statistics.axes[1].occupied as f64);
                at(self.mttkrp, rows) + gathering + fibres * (self.fibre + picked) + writing
            }
            Method::SkinnyGemm | Method::GramGemm => cells * lines.max(1.5) * self.multiply_add,
            Method::PackedGemm => cells * lines.max(1.5) * self.multiply_add * self.packed_gemm,
            Method::RowGemv => 2.0 * dense_lines * self.line + rows * self.csr_spmv.row,
            Method::ColumnGemv { .. } => 2.0 * dense_lines * self.line + inner * self.csr_spmv.row,
        };

        let stored = cells * (if first.format.uniform { 0 } else { size }) as f64;
        let indices =
            first.format.coordinate_width.map_or(0.0, |width| cells * width.size() as f64 / sharing(method));
        let result =
            if let Method::Sddmm { .. } = method { cells * size as f64 } else { rows * row_bytes as f64 };
        // A sparse operand may leave most of a dense one unread.
        let others = types[1..].iter().map(|other| (other.shape[0] as f64).min(cells) * row_bytes as f64);
        let bytes = stored + indices + result + others.sum::<f64>();
        Some(
            self.call
                + work
                + bytes * self.cached_byte
                + (bytes - LAST_CACHE_BYTES).max(0.0) * self.distant_byte,
        )
    }
}

/// How many cells share a coordinate.
fn sharing(method: Method) -> f64 {
    match method {
        Method::Spmv(Storage::Blocked(level)) | Method::Spmm(Storage::Blocked(level)) => {
            f64::from(level.rows) * f64::from(level.columns)
        }
        Method::Spmv(Storage::Diagonal) => crate::tensor::SLICE as f64,
        _ => 1.0,
    }
}
