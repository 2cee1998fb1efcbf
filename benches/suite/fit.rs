//! Fits the cost model's prices to the measured steps of many plans.

use std::collections::BTreeMap;

use sparsegg::{Device, Watch};

use crate::choices::{contenders, inputs_for};
use crate::{Matrices, cases, median};

/// Steps shorter than this many nanoseconds mostly measure the clock.
const SHORTEST: f64 = 5e3;
const ROUNDS: usize = 2000;

struct Sample {
    work: BTreeMap<String, f64>,
    estimate: f64,
    nanoseconds: f64,
}

fn samples(matrices: &Matrices) -> sparsegg::Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for case in cases::all() {
        for (_, matrix) in matrices {
            let inputs = inputs_for(&case, matrix);
            for plan in contenders(&case, &inputs, Device::Cpu).unwrap_or_default().into_iter().flatten() {
                let steps = plan.blueprint().summary().steps;
                let mut times = vec![f64::INFINITY; steps.len()];
                for _ in 0..3 {
                    let mut watch = Watch { measurements: Some(Vec::new()), ..Watch::default() };
                    plan.run_watched(&case.varying(&inputs), &mut [], &mut watch)?;
                    for (time, measured) in times.iter_mut().zip(watch.measurements.unwrap_or_default()) {
                        *time = time.min(measured.time.as_secs_f64() * 1e9);
                    }
                }
                let measured = steps.into_iter().zip(times).filter(|&(_, time)| time >= SHORTEST);
                samples.extend(measured.map(|(step, nanoseconds)| Sample {
                    work: step.work,
                    estimate: step.seconds * 1e9,
                    nanoseconds,
                }));
            }
        }
    }
    Ok(samples)
}

/// Minimizes the absolute logarithm of estimate over measurement. Multiplicative steps keep prices positive.
fn prices(samples: &[Sample]) -> BTreeMap<&str, f64> {
    let mut prices: BTreeMap<&str, f64> =
        samples.iter().flat_map(|sample| sample.work.keys()).map(|unit| (unit.as_str(), 1.0)).collect();
    for _ in 0..ROUNDS {
        let mut pulls: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
        for sample in samples {
            let estimate = estimate(sample, &prices);
            let error = (sample.nanoseconds / estimate).ln().clamp(-0.3, 0.3);
            for (unit, count) in &sample.work {
                let (pull, share) =
                    (pulls.entry(unit).or_default(), count * prices[unit.as_str()] / estimate);
                *pull = (pull.0 + share * error, pull.1 + share);
            }
        }
        prices.iter_mut().for_each(|(unit, price)| *price *= (pulls[unit].0 / pulls[unit].1).exp());
    }
    prices
}

fn estimate(sample: &Sample, prices: &BTreeMap<&str, f64>) -> f64 {
    sample.work.iter().map(|(unit, count)| count * prices[unit.as_str()]).sum()
}

pub fn run(matrices: &Matrices) -> sparsegg::Result<()> {
    let samples = samples(matrices)?;
    let prices = prices(&samples);
    prices.iter().for_each(|(unit, price)| println!("(Unit::{unit}, {price:.3}),"));
    let typical_error = |estimate: &dyn Fn(&Sample) -> f64| {
        median(
            samples.iter().map(|sample| (estimate(sample) / sample.nanoseconds).ln().abs().exp()).collect(),
        )
    };
    let (shipped, fitted) =
        (typical_error(&|sample| sample.estimate), typical_error(&|sample| estimate(sample, &prices)));
    println!(
        "{} steps; the median estimate is off by {shipped:.2}x as shipped, and {fitted:.2}x with these prices",
        samples.len()
    );
    Ok(())
}
