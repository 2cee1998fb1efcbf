//! The GPU as a back end, and what its work costs.

use std::sync::Arc;

use super::api::sparse::Storage;
use super::table::{self, Library};
use super::{api, finish, run};
use crate::Result;
use crate::backend::{Backend, Executable, Offer, Routine, Schedule, Settings, Unit, Work};
use crate::element::{DType, Width};
use crate::tensor::level::blocked::Blocked;
use crate::tensor::{Format, LevelKind, Statistics, Tensor, TensorType};

/// Nanoseconds for each unit of work, shared by the whole of a GPU like the H100. They follow from
/// its published bandwidth and arithmetic rates, and have not been measured.
pub(super) const PRICES: Work = Work::of(&[
    (Unit::Step, 4000.0),
    (Unit::RangeStart, 0.0005),
    (Unit::FibreStart, 0.004),
    (Unit::Turn, 0.0001),
    (Unit::Scalar, 0.00008),
    (Unit::Vector, 0.00001),
    (Unit::Divide, 0.0006),
    (Unit::Function, 0.0008),
    (Unit::VectorFunction, 0.0008),
    (Unit::Union, 0.004),
    (Unit::Seek, 0.006),
    (Unit::NearJump, 0.001),
    (Unit::FarJump, 0.004),
    (Unit::Byte, 0.0004),
    (Unit::Append, 0.02),
    (Unit::Fibre, 0.002),
    (Unit::Scatter, 0.02),
    (Unit::Atomic, 0.02),
    (Unit::Sort, 0.12),
    (Unit::Move, 0.03),
    (Unit::Library, 1.0),
]);

/// What a generated kernel costs on top, for its share of compiling. It leaves small products to the libraries.
const COMPILING: f64 = 500.0;
/// What plans assume where there is no GPU to ask.
const ASSUMED_MEMORY: u64 = 80_000_000_000;
/// Arrays beyond this many bytes are priced as coming from memory, as they are for generated loops.
const CACHED_BYTES: f64 = 1e6;
/// A library kernel's time, over that of the memory traffic that generated loops are priced by. It is
/// below 1 because the libraries balance any pattern.
const LIBRARY_SHARE: f64 = 0.8;
/// Nanoseconds for each byte of an element, in one multiplication and addition of a dense product.
const DENSE_PRODUCT: f64 = 0.00001;
/// The same for one product of two sparse entries, and for SpGEMM's many launches and waits.
const SPARSE_PRODUCT: (f64, f64) = (0.06, 60e3);
/// Blocks are offered while they store no more cells for each entry than this.
const WORTHWHILE_PADDING: f64 = 1.3;

fn blocks() -> impl Iterator<Item = LevelKind> {
    [2, 3, 4].map(|side| Blocked { rows: side, columns: side, column_major: false }.into()).into_iter()
}

/// The time of a library call, apart from its launch.
fn library_nanoseconds(routine: Routine, library: Library, operands: &[(&TensorType, &Statistics)]) -> f64 {
    let (a, statistics) = operands[0];
    let bytes = |operand: usize| operands[operand].0.footprint(operands[operand].1).bytes;
    let (size, cells) = (a.dtype().size() as f64, statistics.cells(a));
    let (rows, width) =
        (a.shape()[0] as f64, operands[1].0.shape().get(1).map_or(1.0, |&width| width as f64));
    if let Library::Cublas = library {
        let moved = bytes(0) + bytes(1) + rows * width * size;
        return LIBRARY_SHARE * f64::max(moved * PRICES[Unit::Byte], cells * width * size * DENSE_PRODUCT);
    }
    if routine == Routine::Spgemm {
        // The Cauchy–Schwarz bound on the number of products.
        let products = (statistics.axes[1].squares * operands[1].1.axes[0].squares).sqrt();
        return products * SPARSE_PRODUCT.0 + SPARSE_PRODUCT.1;
    }
    let (stored, gathers) = match table::storage(a) {
        // A block has one coordinate, and its rows share what they gather.
        Some((Storage::Bsr { side, .. }, index)) => {
            (cells * (size + index.size() as f64 / (side * side) as f64), cells / side as f64)
        }
        _ => (bytes(0), if routine == Routine::Mttkrp { 2.0 * cells } else { cells }),
    };
    let gathered = bytes(operands.len() - 1);
    let streamed = |bytes: f64| if bytes > CACHED_BYTES { bytes } else { 0.0 };
    let mut work = Work::of(&[
        (Unit::Byte, streamed(stored) + rows * width * size),
        (Unit::Vector, 3.0 * cells * width * size),
        (Unit::FibreStart, rows),
    ]);
    if gathered > CACHED_BYTES {
        work[Unit::Byte] += gathers * width * size;
        work[Unit::FarJump] += gathers;
    }
    if table::samples(routine) {
        // The result is cleared, written, and then multiplied by the entries.
        work[Unit::Byte] += 5.0 * cells * size;
    } else if a.format().axes().next() == Some(1) {
        work[Unit::Atomic] += cells * (width / 8.0).max(1.0);
    }
    LIBRARY_SHARE * work.nanoseconds(&PRICES)
}

pub struct Cuda;

impl Backend for Cuda {
    fn name(&self) -> &'static str {
        table::GENERATED
    }

    fn memory(&self) -> u64 {
        api::gpu().map_or(ASSUMED_MEMORY, |gpu| gpu.memory)
    }

    fn has_workspaces(&self) -> bool {
        false
    }

    fn threads(&self, _: usize) -> usize {
        1
    }

    fn nanoseconds(&self, work: &Work, _: usize) -> f64 {
        let is_generated = work[Unit::Step] > 0.0 && work[Unit::Library] == 0.0;
        work.nanoseconds(&PRICES) + if is_generated { COMPILING } else { 0.0 }
    }

    fn has(&self, routine: Routine, dtype: DType) -> bool {
        table::has(routine, dtype)
    }

    fn offer(&self, routine: Routine, operands: &[(&TensorType, &Statistics)]) -> Option<Offer> {
        let types: Vec<&TensorType> = operands.iter().map(|&(ty, _)| ty).collect();
        let library = table::find(routine, &types)?;
        let is_countable = |(ty, statistics): &(&TensorType, &Statistics)| {
            table::can_count_cells(ty, statistics.cells(ty) as usize)
        };
        let contracts = types[0].format().axes().next() == Some(1);
        let scatters = matches!(routine, Routine::Spmv | Routine::Spmm)
            && matches!(
                table::storage(types[0]),
                Some((Storage::Csc | Storage::Coo | Storage::CooByColumns, _))
            );
        let nanoseconds = library_nanoseconds(routine, library, operands);
        operands.iter().all(is_countable).then_some(Offer {
            library: library.name(),
            nanoseconds,
            contracts,
            scatters,
        })
    }

    fn formats(&self, routine: Routine, _: usize, ty: &TensorType, statistics: &Statistics) -> Vec<Format> {
        if routine == Routine::Mttkrp {
            return vec![table::by_rows(3)];
        }
        let largest = (statistics.entries as usize).max(ty.shape()[0]).max(ty.shape()[1]);
        let width = Some(if table::can_count(Width::U32, largest) { Width::U32 } else { Width::U64 });
        let is_tight = |&kind: &LevelKind| {
            matches!(routine, Routine::Spmv | Routine::Spmm)
                && statistics.measured_padding(kind).is_some_and(|padding| padding <= WORTHWHILE_PADDING)
        };
        let kinds = [LevelKind::COMPRESSED].into_iter().chain(blocks().filter(is_tight));
        kinds
            .map(|kind| Format::ending_in(2, kind).with_widths(width, width))
            .filter(|format| format != ty.format())
            .collect()
    }

    fn survey(&self, constant: &Tensor, statistics: &mut Statistics) -> Result<()> {
        statistics.padding = constant.padding(blocks(), statistics.entries)?;
        Ok(())
    }

    fn finish(&self, schedule: Schedule) -> Schedule {
        finish::finish(schedule)
    }

    fn source(&self, schedule: &Schedule) -> Option<String> {
        Some(run::source(schedule))
    }

    fn prepare(
        &self,
        schedule: Arc<Schedule>,
        inputs: &[Option<&Tensor<'static>>],
        settings: Settings,
    ) -> Result<Box<dyn Executable>> {
        Ok(Box::new(run::Prepared::new(schedule, inputs, settings)?))
    }
}
