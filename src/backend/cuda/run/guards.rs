//! Evaluates the guards of a call's steps. They leave words in device memory, which the host reads once.
//!
//! A GPU has no floating-point flags. Generated kernels test each guarded product themselves, and a library call
//! is judged by the range of its operands' exponents.

use super::support::Support;
use super::{Held, Prepared, held};
use crate::Result;
use crate::backend::cuda::api::Memory;
use crate::backend::cuda::tensor::DeviceTensor;
use crate::backend::{Action, Check, Guard, Outcome, Step};
use crate::element::DType;

/// The words that `summarize` in `support.cu` writes for one array, and their indices.
const SUMMARY_WORDS: usize = 5;
const HAS_NAN: usize = 0;
const HAS_INFINITY: usize = 1;
const TRUE_COUNT: usize = 2;
/// How far the exponents of the finite, nonzero values reach above and below 0.
const MAX_EXPONENT: usize = 3;
const NEGATED_MIN_EXPONENT: usize = 4;

/// A guard, and the summaries of the arrays that decide it.
struct Pending {
    guard: Guard,
    dtype: DType,
    result: Memory,
    factors: Vec<Memory>,
}

/// The guards of a call that have been launched and not yet read.
#[derive(Default)]
pub struct Guards {
    pending: Vec<Pending>,
    /// What generated kernels set when a guarded product overflows or underflows.
    range_flag: Option<Memory>,
}

impl Guards {
    /// The flag for the kernels of a stage with these `steps`, if one of them has a range guard.
    pub fn range_flag(&mut self, prepared: &Prepared, steps: &[Step]) -> Result<Option<&Memory>> {
        if self.range_flag.is_none() && steps.iter().any(|step| step.guard(Check::InRange).is_some()) {
            self.range_flag = Some(prepared.gpu.zeroed(1, 8)?);
        }
        Ok(self.range_flag.as_ref())
    }

    /// Launches the checks on `step`, which has just been launched itself.
    pub fn launch(&mut self, prepared: &Prepared, step: &Step, slots: &Held) -> Result<()> {
        let summarize = |tensor: &DeviceTensor| -> Result<Memory> {
            let summary = prepared.gpu.zeroed(SUMMARY_WORDS, 8)?;
            Support::get(prepared.gpu)?.summarize(&summary, &tensor.values, tensor.ty().dtype())?;
            Ok(summary)
        };
        let result = held(slots, step.result);
        for &guard in &step.guards {
            let dtype = result.ty().dtype();
            let factor_count = match (guard.check, &step.action) {
                (Check::InRange, Action::Call(routine)) => routine.subscripts().len(),
                // Only a sum can overflow without any product doing so.
                (Check::InRange, _)
                    if !step.has_sums() || !matches!(dtype.real(), DType::F32 | DType::F64) =>
                {
                    continue;
                }
                _ => 0,
            };
            let factors =
                step.operands[..factor_count].iter().map(|operand| summarize(held(slots, operand.slot)));
            self.pending.push(Pending {
                guard,
                dtype,
                factors: factors.collect::<Result<_>>()?,
                result: summarize(result)?,
            });
        }
        Ok(())
    }

    /// Waits for the checks launched so far, and reports the first hazard that they detected.
    pub fn read_outcome(&mut self) -> Result<Outcome> {
        let mut hazards = Vec::new();
        if self.range_flag.take().map(|flag| flag.word(0)).transpose()?.is_some_and(|flag| flag != 0) {
            hazards.push(Guard::RANGE.hazard);
        }
        for Pending { guard, dtype, result, factors } in self.pending.drain(..) {
            let has_failed = match guard.check {
                Check::NoNan => result.word(HAS_NAN)? != 0,
                Check::MaxTrue(limit) => result.word(TRUE_COUNT)? > limit,
                Check::InRange => {
                    let limit =
                        if dtype.real() == DType::F32 { f32::MAX_EXP } else { f64::MAX_EXP } as usize - 2;
                    let reach = |word: usize| {
                        factors.iter().map(|factor| factor.word(word)).sum::<Result<usize, _>>()
                    };
                    result.word(HAS_INFINITY)? != 0
                        || reach(MAX_EXPONENT)? > limit
                        || reach(NEGATED_MIN_EXPONENT)? > limit
                }
            };
            hazards.extend(has_failed.then_some(guard.hazard));
        }
        Ok(hazards.into_iter().min().map_or(Outcome::Done, Outcome::Failed))
    }
}
