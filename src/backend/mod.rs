//! Back ends: what runs a plan's steps. They never see the e-graph.

pub mod cpu;
pub mod cuda;
mod guard;
mod interface;
pub mod routine;
mod schedule;
pub mod threads;
mod work;

pub use guard::{Check, Guard, Hazard, Hazards};
pub use interface::{Backend, Call, Executable, Measurement, Offer, Outcome, Settings, Watch};
pub use routine::Routine;
pub use schedule::{
    About, Action, Factor, Scaling, Schedule, Slot, SlotId, Step, Sweep, Transfer, Use, Writes,
};
pub(crate) use work::LAST_CACHE_BYTES;
pub use work::{Unit, Work};

/// Where a plan runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The processor.
    #[default]
    Cpu,
    /// The first NVIDIA GPU. Planning for it needs neither a GPU nor CUDA.
    Cuda,
}

impl Device {
    /// Every device, with its name.
    #[doc(hidden)]
    pub const NAMED: &[(&str, Device)] = &[("cpu", Device::Cpu), ("cuda", Device::Cuda)];

    pub(crate) fn backend(self) -> &'static dyn Backend {
        match self {
            Device::Cpu => &cpu::Cpu,
            Device::Cuda => &cuda::Cuda,
        }
    }
}
