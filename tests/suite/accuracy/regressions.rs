//! Ordinary data on which a regrouped or expanded plan is wrong unless its guards catch it.

use itertools::{Itertools, iproduct};
use sparsegg::{DType, Hazard, Options, Plan, Program, Tensor, generate};

use crate::random::Dice;

/// Large enough that an expansion saves a millisecond.
const SIZE: usize = 10_000;

/// The values of the one output, and the hazards that the call met.
fn run(text: &str, inputs: &[(&str, &Tensor)]) -> (Vec<f64>, Vec<Hazard>) {
    let plan = Plan::new(&Program::parse(text).unwrap(), inputs, &Options::new().threads(2)).unwrap();
    let outputs = plan.run(inputs).unwrap();
    let (_, output) = outputs.iter().exactly_one().ok().unwrap();
    // A fallback that visited every element of a matrix would count over ten times these operations.
    for (hazard, blueprint) in plan.fallbacks() {
        let work: f64 = blueprint.summary().steps.iter().filter_map(|step| step.work.get("Scalar")).sum();
        assert!(work < (SIZE * SIZE) as f64 / 10.0, "the fallback for {hazard:?} is quadratic:\n{blueprint}");
    }
    let values = output.cast(DType::F64).unwrap().to_dense().unwrap().to_vec().unwrap();
    (values, plan.fallbacks().into_iter().map(|(hazard, _)| hazard).collect())
}

fn vector(values: impl IntoIterator<Item = f64>) -> Tensor<'static> {
    let values: Vec<f64> = values.into_iter().collect();
    Tensor::dense(&[values.len()], values).unwrap()
}

fn matrix(entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Tensor<'static> {
    Tensor::from_triplets([SIZE, SIZE], entries).unwrap()
}

/// Two entries in each row, none of them in column 0.
fn scattered_entries() -> impl Iterator<Item = (usize, usize, f64)> + Clone {
    iproduct!(0..SIZE, 0..2)
        .map(|(i, k)| (i, 1 + (7 * i + 11 * k) % (SIZE - 1), 0.1 + ((i + k) % 13) as f64 / 7.0))
}

fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        actual == expected || (actual - expected).abs() <= tolerance * expected.abs(),
        "{actual:e} is not {expected:e}"
    );
}

#[test]
fn a_scaled_norm_stays_in_range() {
    for (scale, dtype) in [(1e25, DType::F32), (1e-25, DType::F32), (1e200, DType::F64), (1e-200, DType::F64)]
    {
        let x = vector([3.0 * scale, 4.0 * scale].repeat(5000)).cast(dtype).unwrap();
        let (norm, _) = run("m = max[i](abs(x[i])); s = m * sqrt(sum[i]((x[i] / m)^2))", &[("x", &x)]);
        assert_near(norm[0], 5.0 * scale * 5000f64.sqrt(), 1e-5);
    }
}

#[test]
fn a_divisor_that_leaves_a_sum_does_not_overflow_it() {
    let scores = Tensor::dense(&[40, 300], vec![80f32; 12_000]).unwrap();
    let values = Tensor::dense(&[300, 8], vec![5000f32; 2400]).unwrap();
    let text = "E[i,j] = exp(S[i,j]); z[i] = E[i,j]; H[i,f] = E[i,j] / z[i] * V[j,f]";
    run(text, &[("S", &scores), ("V", &values)])
        .0
        .into_iter()
        .for_each(|mean| assert_near(mean, 5000.0, 1e-5));
}

#[test]
fn an_underflow_in_a_low_rank_product_keeps_it_linear() {
    let (u, x) = (vector(vec![1e200; SIZE]), vector(vec![1e-200; SIZE]));
    let (y, hazards) = run("y[i] = u[i] * v[j] * x[j]", &[("u", &u), ("v", &x), ("x", &x)]);
    assert_near(y[0], 1e-200 * SIZE as f64, 1e-12);
    assert_eq!(hazards, [Hazard::Range]);
}

#[test]
fn a_product_reduction_stays_in_range() {
    for (scale, dtype) in [(2f64.powi(100), DType::F32), (2f64.powi(900), DType::F64)] {
        let x = vector([scale, 1.0 / scale].repeat(500)).cast(dtype).unwrap();
        assert_eq!(run("p = prod[i](x[i])", &[("x", &x)]).0, [1.0]);
    }
}

#[test]
fn literal_factors_are_not_multiplied_out_of_range() {
    let x = vector([1e35; 2]).cast(DType::F32).unwrap();
    for text in [
        "y[i] = x[i] * 1e-30 * 1e-30",
        "y[i] = 1e-30 * (x[i] / 1e30)",
        "t[i] = 1e-30 * x[i]; y[i] = t[i] * 1e-30",
    ] {
        assert_near(run(text, &[("x", &x)]).0[0], 1e-25, 1e-6);
    }
}

#[test]
fn addends_keep_their_order() {
    let (time, delta) = (vector([1.7e18; 3]), vector([1.0, 2.0, 3.0]));
    for text in
        ["y[i] = a[i] - b[i] + d[i]", "y[i] = d[i] + (a[i] - b[i])", "t[i] = b[i] - a[i]; y[i] = d[i] - t[i]"]
    {
        assert_eq!(run(text, &[("a", &time), ("b", &time), ("d", &delta)]).0, [1.0, 2.0, 3.0], "{text}");
    }
}

#[test]
fn a_variance_of_timestamps_recomputes_one_column() {
    let times = (0..SIZE).map(|i| (i, 0, 1.7e9 + (i % 2) as f64));
    let (a, w) = (matrix(scattered_entries().chain(times)), vector(vec![1.0 / SIZE as f64; SIZE]));
    let (variance, hazards) =
        run("m[j] = w[i] * A[i,j]; v[j] = sum[i](w[i] * (A[i,j] - m[j])^2)", &[("A", &a), ("w", &w)]);
    assert_near(variance[0], 0.25, 1e-6);
    assert_eq!(hazards, [Hazard::Cancellation]);
}

#[test]
fn a_covariance_product_with_timestamps_stays_linear() {
    let times = (0..SIZE).map(|i| (i, 0, 1.7e9 + (i as f64).sqrt()));
    let mean = times.clone().map(|entry| entry.2 - 1.7e9).sum::<f64>() / SIZE as f64;
    let expected = times.clone().map(|entry| (entry.2 - 1.7e9 - mean).powi(2)).sum();
    let (a, x) = (matrix(scattered_entries().chain(times)), vector((0..SIZE).map(|k| f64::from(k == 0))));
    let text = "m[j] = A[i,j] / size(i); y[j] = (A[i,j] - m[j]) * (A[i,k] - m[k]) * x[k]";
    assert_near(run(text, &[("A", &a), ("x", &x)]).0[0], expected, 1e-9);
}

#[test]
fn centring_well_behaved_data_needs_no_fallback() {
    let mut dice = Dice::new(1);
    let (a, x) = (matrix(scattered_entries()), vector((0..SIZE).map(|_| dice.pick(&[-1.0, 1.0]))));
    let text = "m[j] = A[i,j] / size(i); y[j] = sum[i]((A[i,j] - m[j]) * x[i])";
    assert_eq!(run(text, &[("A", &a), ("x", &x)]).1, []);
}

#[test]
fn rows_that_equal_a_centre_are_at_distance_zero() {
    let row = [(5, 0.3), (77, 1.7), (900, 0.11)];
    let mut centres = vec![0.0; 2 * SIZE];
    row.iter().for_each(|&(column, value)| centres[column] = value);
    let centres = Tensor::dense(&[2, SIZE], centres).unwrap();
    for (equal_rows, expected) in
        [(1, &[Hazard::Cancellation][..]), (SIZE / 2, &[Hazard::Cancellation, Hazard::Precision])]
    {
        let equal = iproduct!(0..equal_rows, row).map(|(i, (j, value))| (i, j, value));
        let a = matrix(equal.chain(scattered_entries().filter(|entry| entry.0 >= equal_rows)));
        let (distances, hazards) =
            run("D[i,c] = sqrt(sum[j]((A[i,j] - C[c,j])^2))", &[("A", &a), ("C", &centres)]);
        assert!(
            distances
                .iter()
                .enumerate()
                .all(|(index, &distance)| (distance == 0.0) == (index % 2 == 0 && index < 2 * equal_rows))
        );
        assert!(distances.iter().all(|distance| distance.is_finite()));
        assert_eq!(hazards, expected);
    }
}

#[test]
fn the_residual_of_a_converged_factorization_is_accurate() {
    let factor = |seed| generate::uniform(&[SIZE, 3], 120, &sparsegg::Format::csr(), seed).unwrap();
    let (u, v) = (factor(1), factor(2));
    let product = &sparsegg::evaluate("A[i,j] = U[i,r] * V[j,r]", &[("U", &u), ("V", &v)]).unwrap()["A"];
    let (u, v) = (u.to_dense().unwrap(), v.to_dense().unwrap());
    for error in [0.0, 1e-6] {
        let noise = matrix([(0, 0, error)]);
        let a =
            &sparsegg::evaluate("A[i,j] = P[i,j] + N[i,j]", &[("P", product), ("N", &noise)]).unwrap()["A"];
        let (residual, hazards) = run(
            "s = sqrt(sum[i,j]((A[i,j] - sum[r](U[i,r] * V[j,r]))^2))",
            &[("A", a), ("U", &u), ("V", &v)],
        );
        assert!((residual[0] - error).abs() < 1e-13, "{residual:?}");
        assert_eq!(hazards, [Hazard::Precision]);
    }
}

#[test]
fn a_full_row_far_below_the_fill_keeps_its_softmax_average() {
    let a = matrix((0..SIZE).map(|j| (0, j, -50.0)).chain(scattered_entries().skip(2)));
    let x = vector((0..SIZE).map(|j| 2.0 * (j % 2) as f64));
    let (y, hazards) =
        run("y[i] = sum[j](exp(A[i,j]) * x[j]) / sum[j](exp(A[i,j]))", &[("A", &a), ("x", &x)]);
    assert_near(y[0], 1.0, 1e-12);
    assert_eq!(hazards, [Hazard::Cancellation]);
}

#[test]
fn one_infinity_gives_the_written_result_in_linear_time() {
    let (a, ones) = (matrix(scattered_entries()), vector(vec![1.0; SIZE]));
    let x = vector((0..SIZE).map(|j| if j == 1 { f64::INFINITY } else { 1.0 }));
    let u = vector(vec![0.05; SIZE]);
    let (y, hazards) = run("y[i] = (A[i,j] - u[j]) * x[j]", &[("A", &a), ("u", &u), ("x", &x)]);
    let has_entry = |i: usize| scattered_entries().any(|entry| (entry.0, entry.1) == (i, 1));
    assert!(
        (0..20).all(|i| y[i] == if has_entry(i) { f64::INFINITY } else { f64::NEG_INFINITY }),
        "{:?}",
        &y[..20]
    );
    assert_eq!(hazards, [Hazard::Infinity]);
    let (loss, _) = run("s = sum[i,j]((A[i,j] - u[i] * v[j])^2)", &[("A", &a), ("u", &ones), ("v", &x)]);
    assert_eq!(loss, [f64::INFINITY]);
    let (y, _) = run("y[i] = sum[j](exp(A[i,j]) * x[j])", &[("A", &a), ("x", &x)]);
    assert_eq!(y, [f64::INFINITY; SIZE]);
    let (y, _) = run(
        "y[i] = (A[i,j] + u[i] * v[j]) * x[j]",
        &[("A", &a), ("u", &vector(vec![-0.01; SIZE])), ("v", &ones), ("x", &x)],
    );
    assert_eq!(y[..2], [f64::INFINITY, f64::NEG_INFINITY]);
}
