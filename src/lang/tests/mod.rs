mod errors;
mod limits;
mod meaning;
mod types;

use std::collections::BTreeMap;

use super::Program;
use super::checked::Checked;
use super::oracle::{self, Array, Expected};
use crate::Result;
use crate::element::{DType, Scalar};

/// The inputs of every test here. `v_f32` and the like hold `[1, 2]` in each type.
fn inputs() -> BTreeMap<String, Array> {
    let array = |shape: &[usize], values: &[f64]| Array::sparse(DType::F64, shape, values);
    let number = |dtype, value| Array { weak: true, ..Array::dense(dtype, &[], &[value]) };
    let filled = |fill| Array { fill: Scalar::float(DType::F64, fill), ..array(&[3], &[0., 4., 0.]) };
    let named = [
        ("A", array(&[2, 3], &[1., 0., 2., 0., 3., 0.])),
        ("x", array(&[3], &[1., 2., 3.])),
        ("z", array(&[2], &[10., 20.])),
        ("long", array(&[6], &[1., 2., 3., 4., 5., 6.])),
        ("column", array(&[3, 1], &[1., 2., 3.])),
        ("row", array(&[1, 3], &[1., 2., 3.])),
        ("empty", array(&[0], &[])),
        ("far", filled(f64::INFINITY)),
        ("gaps", filled(f64::NAN)),
        ("alpha", number(DType::F64, 0.5)),
        ("count", number(DType::I64, 3.)),
    ];
    let typed = DType::ALL.map(|dtype| (format!("v_{dtype}"), Array::dense(dtype, &[2], &[1., 2.])));
    named.into_iter().map(|(name, array)| (name.to_owned(), array)).chain(typed).collect()
}

fn check(text: &str) -> Result<Checked> {
    let inputs = inputs();
    Program::parse(text)?.check(&|name| inputs.get(name).map(Array::signature))
}

/// The last output, which must not change when the program is printed and parsed again.
fn run(text: &str) -> Expected {
    let last = |text: &str| {
        let outputs = Program::parse(text).and_then(|program| oracle::evaluate(&program, &inputs()));
        outputs.unwrap_or_else(|error| panic!("{error}")).pop().unwrap()
    };
    let result = last(text);
    assert_eq!(last(&Program::parse(text).unwrap().to_string()).values(), result.values(), "{text}");
    result
}

fn floats(text: &str) -> Vec<f64> {
    run(text).values().into_iter().map(Scalar::to_f64).collect()
}

fn refusal(text: &str) -> String {
    check(text).expect_err(text).to_string()
}
