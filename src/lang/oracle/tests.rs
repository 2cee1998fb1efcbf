use super::*;
use crate::element::DType::{F32, F64};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// The output of a program on a sparse vector `a` and a dense vector `x`.
fn run(text: &str, dtype: DType, a: &[f64], x: &[f64]) -> Expected {
    let inputs = [("a", Array::sparse(dtype, &[a.len()], a)), ("x", Array::dense(dtype, &[x.len()], x))];
    let inputs = inputs.into_iter().map(|(name, array)| (name.to_owned(), array)).collect();
    evaluate(&Program::parse(text).unwrap(), &inputs).unwrap().remove(0)
}

fn allows(expected: &Expected, values: &[f64]) -> bool {
    let values: Vec<Scalar> = values.iter().map(|&value| Scalar::float(expected.dtype, value)).collect();
    expected.compare(&expected.shape, expected.dtype, &values).is_ok()
}

#[test]
fn an_absent_zero_annihilates() {
    for value in ["a[i]", "-sqrt(a[i])^2", "(a[i] + a[i])", "f32(a[i] != 0)", "where(i > 5, x[i], 0)", "t[i]"]
    {
        for operator in ["*", "/"] {
            let text = format!("t[i] = max[k:2](a[i]); y[i] = {value} {operator} x[i]; output y");
            let expected = run(&text, F64, &[0.0; 3], &[NAN, INF, 0.0]);
            assert!(allows(&expected, &[0.0; 3]) && !allows(&expected, &[NAN, 0.0, 0.0]), "{text}");
        }
    }
}

#[test]
fn a_computed_zero_against_nan_is_zero_or_nan() {
    let expected = run("y[i] = (a[i] - 1) * x[i] + 2", F64, &[1.0], &[NAN]);
    assert!(allows(&expected, &[2.0]) && allows(&expected, &[NAN]) && !allows(&expected, &[3.0]));
}

#[test]
fn nan_is_required_where_nothing_hides_it() {
    let expected = run("s = a[i] * x[i]", F64, &[1.0, 2.0], &[NAN, 1.0]);
    assert!(allows(&expected, &[NAN]) && !allows(&expected, &[2.0]));
}

#[test]
fn a_common_nan_is_open_only_where_its_cofactors_cancel() {
    let difference = "s = a[0] * x[0] - a[1] * x[0]";
    assert_eq!(run(difference, F64, &[2.0, 2.0], &[NAN]).unspecified(), 1);
    assert!(!allows(&run(difference, F64, &[2.0, -2.0], &[NAN]), &[0.0]));
    assert!(!allows(&run("s = x[0] - x[0]", F64, &[], &[NAN]), &[0.0]));
}

#[test]
fn infinities_that_may_cancel() {
    assert_eq!(run("s = a[i] * x[0]", F64, &[2.0, -1.0], &[INF]).unspecified(), 1);
    let factored = run("s = sum[i](a[i]) * x[0]", F64, &[2.0, -1.0], &[INF]);
    assert!(allows(&factored, &[INF]) && allows(&factored, &[NAN]) && !allows(&factored, &[-INF]));
    assert!(!allows(&run("s = sum[i](a[i]) * x[0]", F64, &[2.0, 0.0], &[INF]), &[NAN]));
}

#[test]
fn exact_arithmetic_has_no_tolerance() {
    let expected = run("s = a[i] * x[i] / 4", F64, &[0.5, 3.0], &[1.5, -0.25]);
    assert!(allows(&expected, &[0.0]) && !allows(&expected, &[1e-300]));
}

#[test]
fn tolerance_follows_the_terms_and_the_type() {
    let expected = run("s = x[i]", F32, &[], &[1e8, 1.0, -1e8]);
    assert!(allows(&expected, &[0.0]) && allows(&expected, &[1.0]) && !allows(&expected, &[1e3]));
    let expected = run("s = exp(x[0])", F64, &[], &[1.0]);
    let e = std::f64::consts::E;
    assert!(allows(&expected, &[e.next_up()]) && !allows(&expected, &[e + 1e-13]));
}

#[test]
fn only_rounding_across_a_jump_is_unspecified() {
    let x = [0.1, 0.2, 0.3];
    assert_eq!(run("s = x[0] + x[1] > x[2]", F64, &[], &x).unspecified(), 1);
    assert_eq!(run("s = x[0] + x[2] > x[1]", F64, &[], &x).unspecified(), 0);
    assert_eq!(run("s = 1 / -a[0]", F64, &[0.0], &x).unspecified(), 1);
    assert!(!allows(&run("s = 1 / a[0]", F64, &[0.0], &x), &[-INF]));
}

#[test]
fn a_mismatch_names_the_cell() {
    let expected = run("Y[i,j] = a[i] * x[j]", F64, &[1.0, 0.0], &[1.0, 2.0]);
    let found = Array::dense(F64, &[2, 2], &[1.0, 2.0, NAN, 0.0]).values();
    let message = |shape: &[usize]| expected.compare(shape, F64, &found).unwrap_err().to_string();
    assert_eq!(message(&[2, 2]), "Y[1, 0] is nan, expected 0 (absent)");
    assert_eq!(message(&[4]), "Y is f64[4] with 4 cells, expected f64[2, 2]");
}
