//! Times the chosen plan beside its runners-up and the program as written.

use sparsegg::{Device, Plan, Tensor};

use crate::cases::{self, Case, Inputs, borrowed};
use crate::{Matrices, seconds};

const RUNNERS_UP: usize = 4;
/// Plans that are estimated to take longer than this many seconds are not run.
const SLOWEST: f64 = 0.5;
pub const CLOSE: f64 = 1.25;

/// The chosen plan, the one as written and the runners-up, with a gap for each that is too slow or too large.
pub fn contenders(case: &Case, inputs: &Inputs, device: Device) -> sparsegg::Result<Vec<Option<Plan>>> {
    Plan::contenders(
        &case.program,
        &borrowed(inputs),
        &case.options().device(device).calls(1000),
        RUNNERS_UP,
        SLOWEST,
    )
}

pub fn inputs_for(case: &Case, matrix: &Tensor<'static>) -> Inputs {
    case.inputs(matrix.shape()[0], Some(matrix))
}

/// What a plan does, whatever its steps are called.
fn steps(plan: &Plan) -> Vec<impl PartialEq + use<>> {
    plan.blueprint().summary().steps.into_iter().map(|step| (step.work, step.stage)).collect()
}

pub fn run(matrices: &Matrices) -> sparsegg::Result<()> {
    let (mut timed, mut close, mut worst_against_written) = (0, 0, 0.0f64);
    println!(
        "{:20}{:20}{:>12}{:>12}{:>14}{:>14}",
        "program", "matrix", "chosen µs", "estimate", "over fastest", "over written"
    );
    for case in cases::all() {
        for (name, matrix) in matrices {
            let inputs = inputs_for(&case, matrix);
            let (varying, Ok(plans)) = (case.varying(&inputs), contenders(&case, &inputs, Device::Cpu))
            else {
                continue;
            };
            let Some(Some(chosen)) = plans.first() else { continue };
            // Taking turns keeps a slow moment from counting against one plan.
            let mut times = vec![f64::INFINITY; plans.len()];
            for _ in 0..2 {
                for (time, plan) in times.iter_mut().zip(&plans) {
                    *time = plan.as_ref().map_or(*time, |plan| time.min(seconds(|| plan.run(&varying))));
                }
            }
            let over_fastest = times[0] / times.iter().copied().fold(f64::INFINITY, f64::min);
            let is_as_written = plans[1].as_ref().is_some_and(|written| steps(written) == steps(chosen));
            let over_written = if is_as_written { 1.0 } else { times[0] / times[1] };
            let (time, estimate) = (times[0] * 1e6, chosen.blueprint().seconds() * 1e6);
            println!(
                "{:20}{name:20}{time:12.0}{estimate:12.0}{over_fastest:14.2}{over_written:14.2}",
                case.name
            );
            (timed, close) = (timed + 1, close + usize::from(over_fastest <= CLOSE));
            worst_against_written = worst_against_written.max(over_written);
        }
    }
    println!(
        "{close} of {timed} choices are within {CLOSE}x of the fastest; at worst {worst_against_written:.2}x the time as written"
    );
    Ok(())
}
