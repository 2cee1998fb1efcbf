//! Evaluates the guards of a stage's steps.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use pulp::{Arch, Simd, WithSimd};

use crate::backend::{Check, Hazard, Outcome, Step};
use crate::element::{DType, Quad};
use crate::float_flags;

/// The first hazard that any thread has detected in a stage.
///
/// The stage still runs to its end, so that the choice of fallback does not depend on the threads' timing.
pub struct Detected(AtomicUsize);

impl Detected {
    pub fn new() -> Detected {
        Detected(Hazard::ALL.len().into())
    }

    fn report(&self, hazard: Hazard) {
        self.0.fetch_min(hazard as usize, Ordering::Relaxed);
    }

    pub fn outcome(&self) -> Outcome {
        Hazard::ALL
            .get(self.0.load(Ordering::Relaxed))
            .map_or(Outcome::Done, |&hazard| Outcome::Failed(hazard))
    }

    /// Runs `compute`, which does part of the arithmetic of `step` on this thread, under that step's range guard.
    #[inline]
    pub fn check_range<T>(&self, step: &Step, compute: impl FnOnce() -> T) -> T {
        let Some(guard) = step.guard(Check::InRange) else { return compute() };
        float_flags::take_range_error();
        let result = compute();
        if float_flags::take_range_error() {
            self.report(guard.hazard);
        }
        result
    }

    /// Evaluates the guards of `step` that read its result, on the elements `range` of the array at `base`.
    ///
    /// # Safety
    /// Those elements must be initialized and have the type `dtype`, unless `step` has only a range guard.
    pub unsafe fn check_result(&self, step: &Step, base: *const u8, range: Range<usize>, dtype: DType) {
        let (start, length) = (base.wrapping_add(range.start * dtype.size()), range.len() * dtype.size());
        for guard in step.guards.iter().filter(|_| length > 0) {
            // SAFETY: the caller's promise.
            let bytes = || unsafe { std::slice::from_raw_parts(start, length) };
            let has_failed = match guard.check {
                Check::InRange => false,
                Check::NoNan => has_nan(bytes(), dtype),
                Check::MaxTrue(limit) => bytes().iter().filter(|&&byte| byte != 0).count() > limit,
            };
            if has_failed {
                self.report(guard.hazard);
            }
        }
    }
}

struct AnyNan<'a, T>(&'a [T]);

impl<T: PartialOrd> WithSimd for AnyNan<'_, T> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> bool {
        self.0.iter().fold(false, |found, value| found | value.partial_cmp(value).is_none())
    }
}

fn has_nan(bytes: &[u8], dtype: DType) -> bool {
    match dtype.real() {
        DType::F32 => Arch::new().dispatch(AnyNan::<f32>(bytemuck::cast_slice(bytes))),
        DType::F64 => Arch::new().dispatch(AnyNan::<f64>(bytemuck::cast_slice(bytes))),
        DType::F128 => bytemuck::cast_slice(bytes).iter().any(|&words| Quad(words).is_nan()),
        _ => unreachable!("no guard looks for NaN in {dtype}"),
    }
}
