//! Single-precision sums of many equal terms, whose rounding errors all have one sign.

use itertools::iproduct;
use sparsegg::{DType, Device, Format, Options, Plan, Program, Tensor};

use crate::support::elements;

/// Added one by one in `f32`, this many terms are wrong in the fourth digit, and in 8 lanes in the fifth.
const LENGTH: usize = 40_000;
const TERM: f32 = 0.1;

fn filled(shape: &[usize], value: f32, format: &str, dtype: DType) -> Tensor<'static> {
    let dense = Tensor::dense(shape, vec![value; shape.iter().product()]).unwrap().cast(dtype).unwrap();
    dense.convert(&Format::parse(format, shape.len()).unwrap()).unwrap()
}

/// Checks that every element is `count` times [`TERM`], in the best plan and `runners_up` others.
fn check_sum(text: &str, inputs: &[(&str, &Tensor)], options: &Options, count: usize, runners_up: usize) {
    let (program, expected) = (Program::parse(text).unwrap(), f64::from(TERM) * count as f64);
    let plans = match runners_up {
        0 => vec![Some(Plan::new(&program, inputs, options).unwrap())],
        _ => Plan::contenders(&program, inputs, options, runners_up, 0.1).unwrap(),
    };
    for plan in plans.into_iter().flatten() {
        let mut varying = inputs.to_vec();
        varying.retain(|(name, _)| plan.constants().all(|(constant, _)| constant != *name));
        for actual in elements(&plan.run(&varying).unwrap()["y"]) {
            assert!(
                (actual.to_f64() / expected - 1.0).abs() < 1e-5,
                "{text} gives {actual}, not {expected}\n{plan}"
            );
        }
    }
}

/// Sums along the rows and down the columns of a matrix in each of `formats`.
pub fn check_formats(formats: &[&str], device: Device, runners_up: usize) {
    let (x, block) =
        (filled(&[LENGTH], 1.0, "dense", DType::F32), filled(&[LENGTH, 5], 1.0, "dense", DType::F32));
    for (format, (subscripts, shape)) in iproduct!(formats, [("i,j", [2, LENGTH]), ("j,i", [LENGTH, 2])]) {
        let a = filled(&shape, TERM, format, DType::F32);
        let options = Options::new().device(device).threads(1);
        check_sum(&format!("y[i] = A[{subscripts}]"), &[("A", &a)], &options, LENGTH, runners_up);
        check_sum(
            &format!("y[i] = A[{subscripts}] * x[j]"),
            &[("A", &a), ("x", &x)],
            &options,
            LENGTH,
            runners_up,
        );
        check_sum(
            &format!("y[i,k] = A[{subscripts}] * X[j,k]"),
            &[("A", &a), ("X", &block)],
            &options,
            LENGTH,
            runners_up,
        );
    }
}

#[test]
fn in_every_format() {
    check_formats(&["dense", "csr"], Device::Cpu, 3);
    check_formats(&["coo", "dcsr", "sell", "dia", "bsr(2,2)"], Device::Cpu, 0);
}

#[test]
fn in_every_kind_of_step() {
    for (dtype, threads) in [(DType::F32, 1), (DType::F32, 3), (DType::C64, 1)] {
        let (options, tensor) = (Options::new().threads(threads), |shape: &[usize], value, format| {
            filled(shape, value, format, dtype)
        });
        let (wide, tall) = (tensor(&[2, LENGTH], TERM, "csr"), tensor(&[LENGTH, 2], 1.0, "csr"));
        let (terms, ones) = (tensor(&[2, LENGTH], TERM, "dense"), tensor(&[2, LENGTH], 1.0, "dense"));
        check_sum("y = A[i,j]", &[("A", &wide)], &options, 2 * LENGTH, 2);
        check_sum("y = U[i,j] * V[i,j]", &[("U", &terms), ("V", &ones)], &options, 2 * LENGTH, 0);
        check_sum("y[i,k] = A[i,j] * B[j,k]", &[("A", &wide), ("B", &tall)], &options, LENGTH, 2);
        check_sum(
            "y[i,k] = A[i,j] * B[j,k]",
            &[("A", &wide), ("B", &tall)],
            &options.clone().constant("A"),
            LENGTH,
            0,
        );
        check_sum(
            "y[i,j] = M[i,j] * U[i,k] * V[j,k]",
            &[("M", &tensor(&[2, 2], 1.0, "csr")), ("U", &terms), ("V", &ones)],
            &options,
            LENGTH,
            0,
        );
        check_sum(
            "y[i,k] = sum[j](A[i,j] * abs(A[i,j] * 0 + X[j,k]))",
            &[("A", &wide), ("X", &tensor(&[LENGTH, 9], 1.0, "dense"))],
            &options,
            LENGTH,
            2,
        );
        for (shape, format) in iproduct!([[1, LENGTH, 1], [1, 1, LENGTH]], ["coo", "csf"]) {
            let [t, b, c] = [
                tensor(&shape, TERM, format),
                tensor(&[shape[1], 8], 1.0, "dense"),
                tensor(&[shape[2], 8], 1.0, "dense"),
            ];
            check_sum(
                "y[i,r] = T[i,j,k] * B[j,r] * C[k,r]",
                &[("T", &t), ("B", &b), ("C", &c)],
                &options,
                LENGTH,
                0,
            );
        }
    }
}

#[test]
fn into_one_element_of_a_large_result() {
    let a = Tensor::from_triplets([LENGTH, LENGTH], (0..LENGTH).map(|i| (i, 0, TERM))).unwrap();
    let y = &sparsegg::evaluate("y[j] = A[i,j]", &[("A", &a)]).unwrap()["y"];
    assert_eq!(y.as_slice::<f32>().unwrap()[..2], [TERM * LENGTH as f32, 0.0]);
}

#[test]
fn of_repeated_coordinates() {
    let a = Tensor::from_triplets([1, 1], std::iter::repeat_n((0, 0, TERM), LENGTH)).unwrap();
    assert_eq!(a.values().as_slice::<f32>().unwrap(), [TERM * LENGTH as f32]);
}
