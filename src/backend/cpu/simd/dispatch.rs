//! Picks the instruction set that a kernel runs on.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};

use super::operand::Call;
use super::vector::Vector;
use crate::element::DType;

/// A kernel, written for any vector.
pub trait Loops {
    /// # Safety
    ///
    /// The processor must have `V`'s instruction set, and the call must be valid for this kernel.
    unsafe fn run<V: Vector>(call: &Call);
}

/// A kernel for one element type, on an instruction set that this processor has.
pub type Entry = unsafe fn(&Call);

#[derive(Clone, Copy, Debug)]
enum Family {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Family);

impl InstructionSet {
    /// All of them, fastest first.
    pub fn available() -> impl Iterator<Item = InstructionSet> {
        let families = [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::is_available().then_some(Family::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::is_available().then_some(Family::Avx2),
            Some(Family::Portable),
        ];
        families.into_iter().flatten().map(InstructionSet)
    }

    pub fn best() -> InstructionSet {
        Self::available().next().expect("the portable vectors are always available")
    }

    /// The kernel for `f32`, or else for `f64`.
    pub fn entry<K: Loops>(self, dtype: DType) -> Entry {
        let [single, double]: [Entry; 2] = match self.0 {
            #[cfg(target_arch = "x86_64")]
            Family::Avx512 => [K::run::<__m512>, K::run::<__m512d>],
            #[cfg(target_arch = "x86_64")]
            Family::Avx2 => [K::run::<__m256>, K::run::<__m256d>],
            Family::Portable => [K::run::<[f32; 4]>, K::run::<[f64; 2]>],
        };
        if dtype == DType::F32 { single } else { double }
    }
}
