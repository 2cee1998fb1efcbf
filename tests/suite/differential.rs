//! Random programs, in random formats and under random options, against the oracle.
//!
//! For 200,000 cases: `cargo test --release --test suite -- --ignored --nocapture long_run`.

use proptest::test_runner::{TestCaseError, TestCaseResult};
use sparsegg::oracle::Array;
use sparsegg::{Buffer, DType, Format, Options, Plan, Scalar, Tensor};

use crate::cases::borrowed;
use crate::random::{self, Case, Dice};
use crate::support::elements;

fn buffer(values: &[Scalar], dtype: DType) -> Buffer<'static> {
    let wide: Buffer = match dtype {
        DType::Bool | DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            values.iter().map(|value| value.to_i64()).collect::<Vec<_>>().into()
        }
        _ => values.iter().map(|value| value.to_complex()).collect::<Vec<_>>().into(),
    };
    Tensor::dense(&[values.len()], wide).unwrap().cast(dtype).unwrap().values().clone()
}

/// The usual formats half of the time, so that library kernels come up, and else any.
fn sparse_format(rank: usize, dice: &mut Dice) -> Format {
    let usual =
        if rank == 2 { vec![Format::csr(), Format::csr(), Format::csc()] } else { vec![Format::csf(rank)] };
    let mut formats = if dice.one_in(2) { usual } else { Format::samples(rank) };
    formats.retain(|format| !format.is_dense());
    dice.pick(&formats)
}

pub fn tensor(array: &Array, mut dice: Dice) -> Tensor<'static> {
    let (shape, rank) = (&array.shape, array.shape.len());
    if rank == 0 {
        return if array.weak {
            Tensor::number(array.values()[0])
        } else {
            Tensor::scalar(array.values()[0])
        };
    }
    if array.cells.iter().all(Option::is_some) && !dice.one_in(6) {
        let dense = Tensor::dense(shape, buffer(&array.values(), array.dtype()))
            .unwrap()
            .with_fill(array.fill)
            .unwrap();
        let orders: Vec<Format> = Format::samples(rank).into_iter().filter(Format::is_dense).collect();
        return if dice.one_in(3) { dense.convert(&dice.pick(&orders)).unwrap() } else { dense };
    }
    let (places, values): (Vec<usize>, Vec<Scalar>) =
        array.cells.iter().enumerate().filter_map(|(at, cell)| Some((at, (*cell)?))).unzip();
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let column = |axis: usize| {
        places.iter().map(|at| (at / stride(axis) % shape[axis]) as u32).collect::<Vec<_>>().into()
    };
    let listed = Tensor::from_coordinates(
        shape,
        (0..rank).map(column).collect(),
        buffer(&values, array.dtype()),
        &Format::coo(rank),
    );
    let listed = listed.unwrap().with_fill(array.fill).unwrap();
    // Some formats restrict the pattern or the extents.
    listed.convert(&sparse_format(rank, &mut dice)).unwrap_or(listed)
}

pub fn options(case: &Case, outputs: &[(&str, &[usize])]) -> Options {
    let mut dice = case.dice_for("options");
    let mut options =
        Options::new().checked(!dice.one_in(4)).threads(dice.pick(&[1, 1, 2, 3])).strict(dice.one_in(8));
    options =
        options.calls(dice.pick(&[1, 1_000_000_000])).force_expansions(case.dice_for("expansions").one_in(3));
    for _ in 0..dice.pick(&[0, 0, 0, 1, 3]) {
        let rule = dice.pick(&sparsegg::explore::catalogue());
        options = options.disable(if dice.one_in(2) { rule.group } else { &rule.name });
    }
    for &(name, shape) in outputs.iter().filter(|(_, shape)| !shape.is_empty()) {
        let mut dice = case.dice_for(name);
        let format = dice.pick(&Format::samples(shape.len())).with_widths(None, None);
        if dice.one_in(3) && !format.to_string().contains([':', '(']) {
            options = options.format(name, format);
        }
    }
    options
}

fn agrees_with_the_oracle(case: Case) -> TestCaseResult {
    let (program, expected) = (case.program(), case.expected());
    let inputs: Vec<_> = program
        .inputs()
        .map(|name| (name.to_string(), tensor(&case.inputs[name], case.dice_for(name))))
        .collect();
    let shapes: Vec<_> = expected.iter().map(|output| (output.name.as_str(), &output.shape[..])).collect();
    let (constants, varying): (Vec<_>, Vec<_>) =
        borrowed(&inputs).into_iter().partition(|(name, _)| case.dice_for(name).at(1).one_in(4));
    let options =
        constants.iter().fold(options(&case, &shapes), |options, (name, _)| options.constant(*name));
    let failure = |fault: &dyn std::fmt::Display, plan: &dyn std::fmt::Display| {
        let formats: Vec<_> =
            inputs.iter().map(|(name, tensor)| format!("{name}: {}", tensor.ty())).collect();
        TestCaseError::fail(format!("{fault}\n{plan}\n{formats:#?}\n{options:?}"))
    };
    // Tiny inputs rarely make a clever plan the cheapest, so the runners-up are checked too.
    let plans = if case.dice_for("others").one_in(3) {
        Plan::contenders(&program, &borrowed(&inputs), &options, 3, f64::INFINITY)
            .map(|plans| plans.into_iter().flatten().collect())
    } else {
        Plan::new(&program, &borrowed(&inputs), &options).map(|plan| vec![plan])
    };
    for plan in plans.map_err(|fault| failure(&fault, &"no plan"))? {
        for _ in 0..2 {
            let outputs = plan.run(&varying).map_err(|fault| failure(&fault, &plan))?;
            for expected in &expected {
                let result = &outputs[expected.name.as_str()];
                expected
                    .compare(result.shape(), result.dtype(), &elements(result))
                    .map_err(|fault| failure(&fault, &plan))?;
            }
        }
    }
    Ok(())
}

const FLOATS: &[DType] = &[DType::F64, DType::F64, DType::F32];

/// The kinds of case, each with its share of a thousand.
fn mixes() -> [(random::Options, u32); 5] {
    let (small, large) = (random::Options::default, random::Options::large);
    [
        (small(), 450),
        (random::Options { dtypes: &[DType::F64], fills: false, statements: 6, ..small() }, 120),
        (random::Options { dtypes: FLOATS, non_finite: true, ..small() }, 360),
        (random::Options { dtypes: FLOATS, ..large() }, 50),
        (random::Options { non_finite: true, ..large() }, 20),
    ]
}

fn check_mix(number: usize) {
    let (options, count) = mixes()[number].clone();
    random::check(options, count.clamp(40, 200), agrees_with_the_oracle);
}

#[test]
fn every_type_and_fill() {
    check_mix(0);
}

#[test]
fn long_programs() {
    check_mix(1);
}

#[test]
fn nan_and_infinities() {
    check_mix(2);
}

#[test]
fn extents_that_fill_vectors() {
    check_mix(3);
}

#[test]
fn everything_at_once() {
    check_mix(4);
}

/// Each seed gives a thousand cases. `SPARSEGG_SEEDS=40..60` takes only those.
#[test]
#[ignore = "it takes most of an hour"]
fn long_run() {
    let seeds = std::env::var("SPARSEGG_SEEDS").unwrap_or("1000..1200".into());
    let (first, end) = seeds.split_once("..").expect("seeds are a range, such as 40..60");
    let (mut passed, mut failed) = (0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        for (options, count) in mixes() {
            match random::find_failure(options, count, seed, agrees_with_the_oracle) {
                Some(failure) => (failed, _) = (failed + 1, println!("seed {seed}: {failure}")),
                None => passed += count,
            }
        }
        println!("after seed {seed}: {passed} cases passed, {failed} failed");
    }
    assert_eq!(failed, 0);
}
