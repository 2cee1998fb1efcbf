//! What a back end offers the planner, and what it makes of a schedule.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::cuda::{DeviceTensor, GpuError};
use super::{Hazard, Routine, Schedule, Work};
use crate::Result;
use crate::element::DType;
use crate::tensor::{Format, Statistics, Tensor, TensorType};

/// A library kernel that takes some operands as they are.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub library: &'static str,
    /// On one thread.
    pub nanoseconds: f64,
    /// Whether it sweeps the contracted index and adds into the whole result.
    pub contracts: bool,
    /// Whether it adds each term of a sum to the result in memory, in the result's type.
    pub scatters: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub threads: usize,
    /// Whether generated code checks every access, and even the smallest job is divided.
    pub checked: bool,
    /// Whether to keep large intermediates' memory from one call to the next.
    pub repeats: bool,
}

pub trait Backend: Sync {
    /// What runs its generated loops and conversions.
    fn name(&self) -> &'static str;

    /// The bytes that a plan may use.
    fn memory(&self) -> u64;

    /// Whether each worker can have dense rows of its own.
    fn has_workspaces(&self) -> bool;

    /// How many threads its steps are divided among, when the host may use this many.
    fn threads(&self, allowed: usize) -> usize {
        allowed
    }

    /// The time of some work that this many threads can share.
    fn nanoseconds(&self, work: &Work, threads: usize) -> f64;

    /// Whether it has a kernel for this routine, on operands in some formats.
    fn has(&self, routine: Routine, dtype: DType) -> bool;

    fn offer(&self, routine: Routine, operands: &[(&TensorType, &Statistics)]) -> Option<Offer>;

    /// The formats that a constant sparse operand is worth converting to.
    fn formats(
        &self,
        routine: Routine,
        position: usize,
        ty: &TensorType,
        statistics: &Statistics,
    ) -> Vec<Format>;

    /// Measures what [`Backend::formats`] needs to know of a constant sparse matrix.
    fn survey(&self, constant: &Tensor, statistics: &mut Statistics) -> Result<()>;

    /// Fits a chosen schedule to the device, without changing what it computes.
    fn finish(&self, schedule: Schedule) -> Schedule {
        schedule
    }

    /// The source that it would compile for a schedule, if it compiles source.
    fn source(&self, _: &Schedule) -> Option<String> {
        None
    }

    /// Compiles a schedule and runs its constant steps. `inputs` has the constant ones.
    fn prepare(
        &self,
        schedule: Arc<Schedule>,
        inputs: &[Option<&Tensor<'static>>],
        settings: Settings,
    ) -> Result<Box<dyn Executable>>;
}

/// What a step did in one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    /// The time that its threads spent in it, added up.
    pub time: Duration,
    /// The cells that its result stores.
    pub stored: usize,
}

/// Ways to follow a call.
#[derive(Default)]
pub struct Watch<'a> {
    /// Asked every few milliseconds on the calling thread. The call fails once it says yes.
    pub interrupted: Option<&'a dyn Fn() -> bool>,
    /// If set, it gets a measurement for each step of the plan.
    pub measurements: Option<Vec<Measurement>>,
}

/// One call's arguments and results.
pub struct Call<'c, 'w> {
    /// Of the types in the schedule. Constant ones are missing.
    pub inputs: &'c [Option<&'c Tensor<'c>>],
    /// For each dense output, the caller's memory for it, if any. It has the output's exact type.
    pub destinations: &'c [Option<*mut u8>],
    pub watch: &'c mut Watch<'w>,
    /// Gets each output that has no destination.
    pub outputs: &'c mut SmallVec<Option<Box<Tensor<'static>>>, 4>,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// A [guard](super::Guard) detected this hazard, so the outputs are void.
    Failed(Hazard),
}

pub trait Executable: Send + Sync {
    /// # Safety
    /// The call's inputs and destinations must be as [`Call`] says, and no destination may overlap anything else.
    unsafe fn run(&self, call: Call) -> Result<Outcome>;

    /// The outputs for inputs that are on the GPU, or the hazard that a guard detected.
    ///
    /// # Safety
    /// The inputs must be as [`Call`] says.
    unsafe fn run_on_device(&self, _: &[Option<&DeviceTensor>]) -> Result<Result<Vec<DeviceTensor>, Hazard>> {
        Err(GpuError::WrongDevice.into())
    }
}
