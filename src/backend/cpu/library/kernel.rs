//! Kernels that are ready to call.

use std::ops::Range;

use super::method::{Method, Storage};
use crate::backend::cpu::simd::{self, CACHE_LINE, Call, Entry, InstructionSet, Problem};
use crate::backend::routine::Routine;
use crate::element::{DType, Width};
use crate::tensor::{SLICE, TensorType};

/// Above this size a gathered operand misses the caches, and above the next, the nearer ones.
const CACHED_BYTES: usize = 8 << 20;
const NEAR_BYTES: usize = 512 << 10;
/// A stage that goes through more than this pushes a smaller operand out too.
const CROWDED_BYTES: f64 = 10e6;
/// Its rows are then requested ahead, unless they are read so often that the misses are few.
const LOOKAHEAD_REUSE: usize = 16;
const LOOKAHEAD_BYTES: usize = 8 << 10;
/// How often each of its rows must be read, per cache line of the row, for packing it to pay.
const PACKING_REUSE: usize = 9;
/// The same for a far operand whose rows are whole lines, which tiles read almost as fast where they lie.
const FAR_PACKING_REUSE: usize = 36;
/// `matrixmultiply` packs the right operand on each call, which needs this many rows to pay.
const PACKED_GEMM_ROWS: usize = 64;

/// A routine's kernel for operands of fixed types, on this processor.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    entry: Entry,
    problem: Problem,
    method: Method,
    /// The operand that it could gather from a copy of.
    source: Option<Source>,
    /// The bytes in each row that a coordinate picks, and how many such rows there are.
    picked: (usize, usize),
}

/// The operand whose rows are gathered.
#[derive(Clone, Copy, Debug)]
struct Source {
    slot: usize,
    dtype: DType,
    pack: Entry,
}

/// The kernel for a routine, if there is one for operands of these types.
///
/// They must have one type that the routine is [served](super::method::serves) in, and a sparse one must have a fill of zero and coordinates of 16
/// bits or more. Its dense partners must be row-major. The result has the same element type.
pub fn find(routine: Routine, operands: &[&TensorType]) -> Option<Kernel> {
    find_on(InstructionSet::best(), routine, operands)
}

pub(super) fn find_on(set: InstructionSet, routine: Routine, operands: &[&TensorType]) -> Option<Kernel> {
    let method = Method::choose(routine, operands)?;
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let problem = problem(method, operands);
    let source = method.gathers_rows().then(|| Source {
        slot: problem.values + operands.len() - 1,

        dtype: last.dtype.real(),
        pack: set.entry::<simd::Pack>(last.dtype.real()),
    });
    let picked = (
        problem.width.saturating_mul(last.dtype.real().size()),
        if method.adds() { first } else { last }.shape[0],
    );
    Some(Kernel { entry: entry(set, method, first), problem, method, source, picked })
}

fn problem(method: Method, operands: &[&TensorType]) -> Problem {
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let width =
        last.shape.get(1).copied().unwrap_or(1).saturating_mul(last.dtype.size() / last.dtype.real().size());
    let mut problem = Problem {
        shape: [first.shape[0], first.shape[1]],
        width,
        pitch: width,

        values: first.format.arrays().count(),
        uniform: first.format.uniform,
        ..Problem::NONE
    };
    for (slot, (.., role)) in first.format.arrays().enumerate() {
        problem.indices[slot] = first.format.width_of(role);
    }
    match method {
        Method::SkinnyGemm | Method::GramGemm | Method::PackedGemm => {
            problem.strides = [first, last].map(TensorType::strides).map(|strides| [strides[0], strides[1]]);
        }
        Method::Spmv(Storage::Sliced(level)) | Method::Spmm(Storage::Sliced(level)) => {
            problem.block[0] = level.window as usize;
        }
        Method::Spmv(Storage::Diagonal) => problem.block[0] = SLICE,
        Method::Spmv(Storage::Blocked(level)) | Method::Spmm(Storage::Blocked(level)) => {
            problem.block = [level.rows as usize, level.columns as usize];
            problem.strides[0] = level.strides().into();
        }
        _ => {}
    }
    problem
}

fn entry(set: InstructionSet, method: Method, first: &TensorType) -> Entry {
    let dtype = first.dtype.real();
    macro_rules! indexed {
        ($kernel:ident $(, $constant:literal)?) => {
            match first.format.coordinate_width {
                Some(Width::U16) => set.entry::<simd::$kernel<u16 $(, $constant)?>>(dtype),
                Some(Width::U64) => set.entry::<simd::$kernel<u64 $(, $constant)?>>(dtype),
                _ => set.entry::<simd::$kernel<u32 $(, $constant)?>>(dtype),
            }
        };
    }
    match method {
        Method::Spmv(Storage::Rows) => indexed!(CsrSpmv),
        Method::Spmv(Storage::Columns) => indexed!(CscSpmv),
        Method::Spmv(Storage::Sliced(_)) => indexed!(SlicedSpmv),
        Method::Spmv(Storage::Diagonal) => indexed!(DiagonalSpmv),
        Method::Spmv(Storage::Blocked(level)) => match level.rows {
            2 => indexed!(BlockedSpmv, 2),
            3 => indexed!(BlockedSpmv, 3),
            4 => indexed!(BlockedSpmv, 4),
            _ => unreachable!("no other blocks are chosen"),
        },
        Method::Spmm(Storage::Rows) if first.dtype.is_complex() => indexed!(CsrSpmm, true),
        Method::Spmm(Storage::Rows) => indexed!(CsrSpmm, false),
        Method::Spmm(Storage::Columns) => indexed!(CscSpmm),
        Method::Spmm(Storage::Sliced(_)) => indexed!(SlicedSpmm),
        Method::Spmm(Storage::Blocked(_)) => indexed!(BlockedSpmm),
        Method::Spmm(Storage::Diagonal) => unreachable!("it is never chosen"),
        Method::Sddmm { mask: false } => indexed!(Sddmm, false),
        Method::Sddmm { mask: true } => indexed!(Sddmm, true),
        Method::ListMttkrp => indexed!(ListMttkrp),
        Method::TreeMttkrp => indexed!(TreeMttkrp),
        Method::SkinnyGemm => set.entry::<simd::SkinnyGemm>(dtype),
        Method::GramGemm => set.entry::<simd::GramGemm>(dtype),
        Method::PackedGemm => set.entry::<simd::PackedGemm>(dtype),
        Method::RowGemv => set.entry::<simd::RowGemv>(dtype),
        Method::ColumnGemv { adds: false } => set.entry::<simd::ColumnGemv<false>>(dtype),
        Method::ColumnGemv { adds: true } => set.entry::<simd::ColumnGemv<true>>(dtype),
    }
}

/// Whether so many entries read a gathered operand of this shape often enough to pack it.
pub(super) fn packing_pays(entries: usize, rows: usize, row_bytes: usize) -> bool {
    let lines = rows.saturating_mul(row_bytes.div_ceil(CACHE_LINE));
    let reuse = if row_bytes.is_multiple_of(CACHE_LINE) && lines > NEAR_BYTES / CACHE_LINE {
        FAR_PACKING_REUSE
    } else {
        PACKING_REUSE
    };
    lines > 0 && lines <= CACHED_BYTES / CACHE_LINE && entries >= lines * reuse
}

impl Kernel {
    /// Tunes it for a sparse operand with about this many entries, in a stage that goes through so many bytes.
    /// That changes no bit of its results.
    pub fn tuned(mut self, entries: usize, stage_bytes: f64) -> Kernel {
        let (row_bytes, rows) = self.picked;
        let is_crowded_out = stage_bytes > CROWDED_BYTES && entries / LOOKAHEAD_REUSE <= rows;
        if rows.saturating_mul(row_bytes) > if is_crowded_out { NEAR_BYTES } else { CACHED_BYTES } {
            self.problem.lookahead = (LOOKAHEAD_BYTES / row_bytes).clamp(16, 128);
        }
        self
    }

    /// Overwrites these rows of the result; or, if it [`adds`](Self::adds), adds their share to all of it.
    ///
    /// # Safety
    ///
    /// `arrays` must list, for valid operands of the types given to [`find`], each one's index arrays and
    /// values, and last the result's values, which overlap nothing else. Index arrays must be whole. Of
    /// values that the range's index selects, only those in `rows` need exist, so such a pointer may be
    /// shifted out of bounds. `rows` must lie within [`Self::extent`], start at a multiple of
    /// [`Self::granule`], and end at one or at the extent.
    #[inline]
    pub unsafe fn run(&self, arrays: *const *mut u8, rows: Range<usize>) {
        debug_assert!(rows.end <= self.extent() && rows.start.is_multiple_of(self.problem.block[0]));
        // SAFETY: the entry is for an instruction set that this processor has; the rest is the caller's promise.
        unsafe { (self.entry)(&Call { problem: &self.problem, arrays, rows }) }
    }

    /// Whether its range is over the contracted index `j`, and it adds into a result that the caller has zeroed.
    pub fn adds(&self) -> bool {
        self.method.adds()
    }

    /// The extent of the index that its range is over.
    pub fn extent(&self) -> usize {
        self.problem.shape[usize::from(self.adds())]
    }

    /// What ranges start at multiples of.
    pub fn granule(&self) -> usize {
        if self.method == Method::PackedGemm { PACKED_GEMM_ROWS } else { self.problem.block[0] }
    }

    /// A faster way to run, if the sparse operand's `entries` read the last operand's rows often enough.
    pub fn packing(&self, entries: impl FnOnce() -> usize) -> Option<Packing> {
        let source = self.source?;
        let (row_bytes, rows) = self.picked;
        packing_pays(entries(), rows, row_bytes).then(|| {
            let pitch = row_bytes.next_multiple_of(CACHE_LINE) / source.dtype.size();
            Packing {
                kernel: Kernel { problem: Problem { pitch, ..self.problem }, source: None, ..*self },
                source,
            }
        })
    }
}

/// A kernel that gathers from a copy of its last operand, whose rows start on cache lines.
///
/// It is optional, and gives the same bits. On each call for which it is [`needed`](Self::needed), [`copy`](Self::copy)
/// all [`rows`](Self::rows) into scratch, put the scratch in the table's [`slot`](Self::slot), and run [`Self::kernel`].
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub kernel: Kernel,
    source: Source,
}

impl Packing {
    /// The operand's place in the table of arrays.
    pub fn slot(&self) -> usize {
        self.source.slot
    }

    /// The operand's number of rows.
    pub fn rows(&self) -> usize {
        self.kernel.picked.1
    }

    /// The size of the scratch.
    pub fn bytes(&self) -> usize {
        self.rows() * self.kernel.problem.pitch * self.source.dtype.size()
    }

    /// False if the operand at this address is as good as its copy.
    pub fn needed(&self, operand: *const u8) -> bool {
        self.kernel.problem.pitch != self.kernel.problem.width || !operand.addr().is_multiple_of(CACHE_LINE)
    }

    /// # Safety
    ///
    /// `operand` must hold these rows. `scratch` must be 64-byte aligned and have [`Self::bytes`].
    pub unsafe fn copy(&self, operand: *const u8, scratch: *mut u8, rows: Range<usize>) {
        let arrays = [operand.cast_mut(), scratch];
        // SAFETY: as for `Kernel::run`.
        unsafe { (self.source.pack)(&Call { problem: &self.kernel.problem, arrays: arrays.as_ptr(), rows }) }
    }
}
