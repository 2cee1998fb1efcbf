//! Runs the cases on the GPU at full size: beside the CPU, whose results they must match, and beside their runners-up.

use rayon::prelude::*;
use sparsegg::{Device, DeviceTensor, Format, Outputs, Plan, Tensor, generate};

use crate::cases::{self, Case, Inputs};
use crate::choices::{contenders, inputs_for};
use crate::{Matrices, measure, seconds};

const TOLERANCE: f64 = 1e-9;

pub fn matrices() -> sparsegg::Result<Matrices> {
    Ok(vec![
        ("uniform".into(), generate::uniform(&[500_000; 2], 4_000_000, &Format::csr(), 1)?),
        ("power-law".into(), generate::power_law(&[300_000; 2], 3_000_000, &Format::csr(), 2)?),
    ])
}

struct Trial<'c> {
    case: &'c Case,
    inputs: Inputs,
    on_cpu: Option<Plan>,
    on_gpu: Vec<Option<Plan>>,
}

/// The largest difference, over the largest size.
fn error(result: &Tensor, expected: &Tensor) -> sparsegg::Result<f64> {
    let axes = ["i", "j", "k", "l"][..result.shape().len()].join(",");
    let of =
        |name: &str| if axes.is_empty() { format!("f64({name})") } else { format!("f64({name}[{axes}])") };
    let largest = |value: String| if axes.is_empty() { value } else { format!("max[{axes}]({value})") };
    let (x, y) = (of("X"), of("Y"));
    let difference = largest(format!("where({x} == {y}, 0, abs({x} - {y}))"));
    let size = largest(format!("where(abs({y}) < inf, abs({y}), 0)"));
    let program = format!("e = {difference} / ({size} + 1e-300)");
    Ok(sparsegg::evaluate(&program, &[("X", result), ("Y", expected)])?["e"].item()?.to_f64())
}

fn worst_error(results: &[DeviceTensor], expected: &Outputs) -> sparsegg::Result<f64> {
    let errors = results
        .iter()
        .zip(expected.iter())
        .map(|(result, (_, expected))| error(&result.download()?, expected));
    Ok(errors.collect::<Result<Vec<_>, _>>()?.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0))
}

pub fn run(matrices: &Matrices) -> sparsegg::Result<()> {
    let (cases, mut gains, mut losses, mut wrong) = (cases::all(), Vec::new(), Vec::new(), 0);
    println!(
        "{:20}{:12}{:>10}{:>10}{:>14}{:>12}{:>10}",
        "program", "matrix", "µs", "estimate", "over fastest", "CPU over it", "error"
    );
    for (name, matrix) in matrices {
        for batch in cases.chunks(rayon::current_num_threads()) {
            // Compiling takes far longer than running, so it is shared out.
            let prepare = |case| {
                let inputs = inputs_for(case, matrix);
                let on = |device| contenders(case, &inputs, device).unwrap_or_default();
                Trial {
                    case,
                    on_cpu: on(Device::Cpu).into_iter().next().flatten(),
                    on_gpu: on(Device::Cuda),
                    inputs,
                }
            };
            for Trial { case, inputs, on_cpu, on_gpu } in batch.par_iter().map(prepare).collect::<Vec<_>>() {
                let (Some(on_cpu), Some(Some(chosen))) = (on_cpu, on_gpu.first()) else {
                    println!("{:20}{name:12}skipped as too large", case.name);
                    continue;
                };
                let varying = case.varying(&inputs);
                let copies = varying
                    .iter()
                    .map(|(_, input)| DeviceTensor::upload(input))
                    .collect::<Result<Vec<_>, _>>()?;
                let resident: Vec<_> =
                    varying.iter().zip(&copies).map(|((name, _), copy)| (*name, copy)).collect();
                let start = std::time::Instant::now();
                let expected = on_cpu.run(&varying)?;
                let cpu_time = start.elapsed().as_secs_f64();
                let error = worst_error(&chosen.run_on_device(&resident)?, &expected)?;
                let times: Vec<_> =
                    on_gpu.iter().flatten().map(|plan| seconds(|| plan.run_on_device(&resident))).collect();
                let (time, estimate) = (times[0], chosen.blueprint().seconds());
                let over_fastest = time / times.iter().copied().fold(f64::INFINITY, f64::min);
                println!(
                    "{:20}{name:12}{:10.0}{:10.0}{over_fastest:14.2}{:12.1}{error:10.0e}",
                    case.name,
                    time * 1e6,
                    estimate * 1e6,
                    cpu_time / time
                );
                gains.push(cpu_time / time);
                losses.push(over_fastest);
                wrong += usize::from(error.is_nan() || error > TOLERANCE);
            }
        }
    }
    let close = losses.iter().filter(|&&loss| loss <= crate::choices::CLOSE).count();
    println!(
        "{} runs, {:.0}x the speed of one CPU thread on average; {close} choices are within {}x of the fastest",
        gains.len(),
        measure::geometric_mean(&gains),
        crate::choices::CLOSE
    );
    assert_eq!(wrong, 0, "results differ from the CPU's");
    Ok(())
}
