//! The processor as a back end.

use std::sync::Arc;

use super::{library, run};
use crate::Result;
use crate::backend::{Backend, Executable, Offer, Routine, Schedule, Settings, Unit, Work};
use crate::element::DType;
use crate::tensor::{Format, Statistics, Tensor, TensorType, memory_limit};

/// Nanoseconds for each unit of work on one core, from `cargo bench -- fit` on an AMD Zen 5.
///
/// The fit cannot tell `Append`, `NearJump`, `Scatter` and `Union` from the units that come with them, nor see
/// `Step` beside the clock, so those five are set by hand. `DistantByte` is the library kernels' rate.
pub const PRICES: Work = Work::of(&[
    (Unit::Step, 100.0),
    (Unit::RangeStart, 0.1),
    (Unit::FibreStart, 3.9),
    (Unit::Turn, 0.17),
    (Unit::Scalar, 0.05),
    (Unit::Vector, 0.006),
    (Unit::Divide, 0.7),
    (Unit::Function, 4.5),
    (Unit::VectorFunction, 0.84),
    (Unit::Union, 0.6),
    (Unit::Seek, 1.6),
    (Unit::NearJump, 0.05),
    (Unit::FarJump, 0.26),
    (Unit::Byte, 0.007),
    (Unit::DistantByte, 0.03),
    (Unit::Append, 0.3),
    (Unit::Fibre, 1.2),
    (Unit::Scatter, 0.9),
    (Unit::Sort, 4.5),
    (Unit::Move, 1.1),
    (Unit::Library, 1.3),
]);

/// What it takes to hand work to threads that are watching for it, and hear back.
const HAND_OFF: f64 = 1.5e3;

/// How many of `threads` to use for a job of this length.
pub fn useful_threads(nanoseconds: f64, threads: usize) -> usize {
    ((nanoseconds / (2.0 * HAND_OFF)) as usize).clamp(1, threads)
}

pub struct Cpu;

impl Backend for Cpu {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn memory(&self) -> u64 {
        memory_limit()
    }

    fn has_workspaces(&self) -> bool {
        true
    }

    fn nanoseconds(&self, work: &Work, threads: usize) -> f64 {
        let alone = work.nanoseconds(&PRICES);
        match useful_threads(alone, threads) {
            1 => alone,
            threads => alone / threads as f64 + HAND_OFF,
        }
    }

    fn has(&self, routine: Routine, dtype: DType) -> bool {
        library::serves(routine, dtype)
    }

    fn offer(&self, routine: Routine, operands: &[(&TensorType, &Statistics)]) -> Option<Offer> {
        let types: Vec<&TensorType> = operands.iter().map(|&(ty, _)| ty).collect();
        let contracts = library::find(routine, &types)?.adds();
        Some(Offer {
            library: self.name(),
            nanoseconds: library::nanoseconds(routine, operands)?,
            contracts,
            scatters: contracts,
        })
    }

    fn formats(
        &self,
        routine: Routine,
        position: usize,
        ty: &TensorType,
        statistics: &Statistics,
    ) -> Vec<Format> {
        library::formats(routine, position, ty, statistics)
    }

    fn survey(&self, constant: &Tensor, statistics: &mut Statistics) -> Result<()> {
        library::survey(constant, statistics)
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
