//! Accuracy under default settings: no plan overflows, underflows or cancels where the written form does not.
//!
//! The differential test forces the risky rewrites at small sizes, takes runners-up as well as the best plan,
//! and compares every element with a quadruple-precision reference and with the written form's own error.
//! For 50,000 cases: `cargo test --release --test suite -- --ignored --nocapture accuracy::soak`.

mod data;
pub mod long_sums;
mod programs;
mod reference;
mod regressions;

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use sparsegg::{Device, Hazard, Options, Plan, Program};

use self::reference::{Element, Expr};
use crate::random::Dice;
use crate::support::elements;

/// Three decimal digits.
const MAX_LOSS: f64 = 1000.0;

/// How often each rule was applied and each fallback was needed, and how many elements were compared.
type Coverage = BTreeMap<String, usize>;

/// Why `actual` is not an acceptable value for `expected`, if it is not.
fn find_error(expected: &Element, actual: f64, is_sum_of_squares: bool) -> Option<String> {
    let tolerance = MAX_LOSS * expected.error_bound.max(expected.error_of(expected.written));
    let is_acceptable = expected.error_of(actual) <= tolerance && !(is_sum_of_squares && actual < 0.0);
    let (exact, written) = (expected.exact(), expected.written);
    (!is_acceptable).then(|| {
        format!("is {actual:e}, expected {exact:e} ± {tolerance:.1e}; the written form gives {written:e}")
    })
}

/// Runs the case for `seed` on `device`.
fn check_case(seed: u64, device: Device, coverage: &mut Coverage) -> Result<(), String> {
    let dice = &mut Dice::new(seed);
    let statements = programs::draw_program(dice);
    let text = statements.iter().join("\n");
    let (program, mut evaluator) = (Program::parse(&text).unwrap(), data::draw_inputs(dice, &text));
    let tensors = program.inputs().map(|name| (name, data::to_tensor(dice, &evaluator, name))).collect_vec();
    let mut inputs = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect_vec();
    statements.iter().for_each(|statement| evaluator.assign(statement));
    let is_sum_of_squares =
        matches!(&statements[0].value, Expr::Reduce("sum", _, body) if matches!(**body, Expr::Square(_)));

    let mut options = Options::new().device(device).force_expansions(!dice.one_in(4));
    options = options.checked(dice.one_in(2)).threads(dice.pick(&[1, 1, 2]));
    let constant = dice.one_in(5).then(|| dice.pick(&inputs).0);
    options = constant.into_iter().fold(options, Options::constant);
    let plans = match dice.one_in(4) && device == Device::Cpu {
        true => Plan::contenders(&program, &inputs, &options, 4, f64::INFINITY)
            .map(|plans| plans.into_iter().flatten().collect()),
        false => Plan::new(&program, &inputs, &options).map(|plan| vec![plan]),
    };
    inputs.retain(|&(name, _)| Some(name) != constant);
    let context = format!("seed {seed}, {}:\n{text}", evaluator.dtype);
    for plan in plans.map_err(|error| format!("{context}\n{error}"))? {
        let outputs = plan.run(&inputs).map_err(|error| format!("{context}\n{error}"))?;
        let compared = evaluator.tensors["y"].elements.iter().zip_eq(elements(&outputs["y"])).enumerate();
        for (index, (expected, actual)) in
            compared.filter(|(_, (expected, _))| expected.is_in_range && expected.error_bound.is_finite())
        {
            if let Some(error) = find_error(expected, actual.to_f64(), is_sum_of_squares) {
                let fallbacks = plan
                    .fallbacks()
                    .into_iter()
                    .map(|(hazard, blueprint)| format!("{hazard:?}:\n{blueprint}"))
                    .join("\n");
                return Err(format!("{context}\nelement {index} {error}\n{plan}\n{fallbacks}"));
            }
            *coverage.entry("elements".into()).or_default() += 1;
        }
        let rules = plan.blueprint().saturation().rules.iter().filter(|counts| counts.applications > 0);
        let hazards = plan.fallbacks().into_iter().map(|(hazard, _)| hazard.name().to_string());
        for name in rules.map(|counts| counts.name.to_string()).chain(hazards).chain(["plans".into()]) {
            *coverage.entry(name).or_default() += 1;
        }
    }
    Ok(())
}

/// Runs a case for each of `seeds`, and panics with the first few failures.
pub fn check_cases(seeds: Range<u64>, device: Device) -> Coverage {
    let mut coverage = Coverage::new();
    let failures =
        seeds.clone().filter_map(|seed| check_case(seed, device, &mut coverage).err()).collect_vec();
    assert!(
        failures.is_empty(),
        "{} of {seeds:?} failed\n{}",
        failures.len(),
        failures.iter().take(8).join("\n\n")
    );
    coverage
}

/// The seeds in `SPARSEGG_SEEDS`, such as `0..500`, or else `default`.
fn get_seeds(default: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("SPARSEGG_SEEDS") else { return default };
    let (start, end) = range.split_once("..").expect("SPARSEGG_SEEDS is a range, such as 0..500");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_element_is_as_accurate_as_the_written_form() {
    let coverage = check_cases(get_seeds(0..100), Device::Cpu);
    let rules = [
        "distribute-product",
        "factor-out-of-sum",
        "expand-product",
        "count-fill",
        "subtract-fill",
        "split-product",
        "flatten",
        "push-mask",
    ];
    let hazards = [Hazard::Range, Hazard::Cancellation, Hazard::Precision].map(Hazard::name);
    for name in rules.into_iter().chain(hazards) {
        assert!(coverage.contains_key(name), "no case reaches {name}: {coverage:?}");
    }
}

/// These seeds sum `tanh(A[i,j] - u[i])` over full rows, with the fill's `tanh` in both a vector and a scalar loop.
#[test]
fn two_roundings_of_a_transcendental_function_do_not_reach_the_result() {
    for seed in [8098, 10722, 16265] {
        check_cases(seed..seed + 1, Device::Cpu);
    }
}

#[test]
#[ignore = "it takes most of an hour on one core"]
fn soak() {
    let seeds = get_seeds(0..50_000);
    println!("{seeds:?} passed: {:#?}", check_cases(seeds.clone(), Device::Cpu));
}
