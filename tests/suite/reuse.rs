//! One plan, called again and again.

use sparsegg::{Error, Format, Options, Plan, Program, Tensor, TensorMut, Watch, generate};

use crate::support::assert_close;

const SPMV: &str = "y[i] = A[i,j] * x[j]";

fn matrix(n: usize, entries: usize, seed: u64) -> Tensor<'static> {
    generate::uniform(&[n, n], entries, &Format::csr(), seed).unwrap()
}

fn plan(text: &str, inputs: &[(&str, &Tensor)], options: Options) -> Plan {
    Plan::new(&Program::parse(text).unwrap(), inputs, &options.checked(true)).unwrap()
}

/// The plan's result for these inputs is that of a plan made for them.
fn assert_still_right(reused: &Plan, inputs: &[(&str, &Tensor)]) {
    let fresh =
        Plan::new(reused.program(), inputs, &Options::new().strict(true)).unwrap().run(inputs).unwrap();
    reused.run(inputs).unwrap().iter().for_each(|(name, result)| assert_close(result, &fresh[name], name));
}

#[test]
fn a_new_pattern_needs_no_new_plan_until_it_drifts() {
    let text = "P[i,k] = A[i,j] * A[j,k]; S[i,k] = sqrt(P[i,k]) * 2 + A[i,k]; m[i] = max[k](P[i,k])";
    let reused = plan(text, &[("A", &matrix(500, 2000, 0))], Options::new());
    for (entries, replans) in [(2000, 0), (3000, 0), (900, 0), (40_000, 1), (0, 2), (2000, 2)] {
        assert_still_right(&reused, &[("A", &matrix(500, entries, 1))]);
        assert_eq!(reused.replans(), replans, "at {entries} entries");
    }
}

#[test]
fn a_new_hub_is_drift_too() {
    let n = 4000;
    let reused = plan(
        "P[i,k] = A[i,j] * A[j,k]; s = max[i,k](P[i,k])",
        &[("A", &matrix(n, 2 * n, 0))],
        Options::new(),
    );
    let star = Tensor::from_triplets([n, n], (0..n).flat_map(|k| [(0, k, 1.0), (1, k, 1.0)])).unwrap();
    assert_eq!(reused.run(&[("A", &star)]).unwrap()["s"].item().unwrap().to_f64(), 2.0);
    assert_eq!(reused.replans(), 1);
}

#[test]
fn shapes_types_and_formats_may_change() {
    let (a, x) = (matrix(30, 90, 0), generate::dense(&[30], 1).unwrap());
    let reused = plan(SPMV, &[("A", &a), ("x", &x)], Options::new());
    assert_still_right(&reused, &[("A", &matrix(70, 200, 2)), ("x", &generate::dense(&[70], 3).unwrap())]);
    assert_still_right(
        &reused,
        &[("A", &a.convert(&Format::coo(2)).unwrap()), ("x", &x.cast(sparsegg::DType::F32).unwrap())],
    );
    let refusal =
        reused.run(&[("A", &a), ("x", &generate::dense(&[29], 1).unwrap())]).unwrap_err().to_string();
    assert!(refusal.contains("30") && refusal.contains("29"), "{refusal}");
}

#[test]
fn more_entries_may_need_wider_positions() {
    let (x, narrow) = (generate::dense(&[30], 1).unwrap(), Format::csc().narrowest());
    let reused = plan(SPMV, &[("A", &matrix(30, 250, 0)), ("x", &x)], Options::new().format("A", narrow));
    assert_still_right(&reused, &[("A", &matrix(30, 260, 0)), ("x", &x)]);
}

#[test]
fn a_max_times_plan_notices_a_negative_value() {
    let text = "y[i] = max[j,k](A[i,j] * A[j,k] * x[k])";
    let (a, x) = (matrix(60, 300, 0), generate::dense(&[60], 1).unwrap());
    let reused = plan(text, &[("A", &a), ("x", &x)], Options::new());
    let signed = sparsegg::evaluate("B[i,j] = A[i,j] * (i - 30)", &[("A", &a)]).unwrap();
    assert_still_right(&reused, &[("A", &signed["B"]), ("x", &x)]);
    assert_eq!(reused.replans(), 1);
}

#[test]
fn a_constant_is_the_plans_own_copy() {
    let mut values = vec![2.0, 3.0];
    let x = Tensor::dense(&[2], vec![1.0, 10.0]).unwrap();
    let a = Tensor::csr([1, 2], &[0, 2], &[0, 1], &values).unwrap();
    let reused = plan(SPMV, &[("A", &a), ("x", &x)], Options::new().constant("A").calls(1));
    values.fill(0.0);
    assert_eq!(reused.run(&[("x", &x)]).unwrap()["y"].as_slice::<f64>().unwrap(), [32.0]);
    insta::assert_snapshot!(reused.run(&[("x", &x), ("A", &x)]).unwrap_err(), @"`A` is constant in this plan, so it is not passed again");
    insta::assert_snapshot!(reused.run(&[]).unwrap_err(), @"the input `x` is missing");
    insta::assert_snapshot!(reused.run(&[("z", &x)]).unwrap_err(), @"the program has no input named `z`; it has `A`, `x`");
}

#[test]
fn results_go_into_the_callers_arrays() {
    let a = Tensor::from_triplets([2, 2], [(0, 1, 2.0), (1, 1, 3.0)]).unwrap();
    let reused = plan(
        "T[j,i] = A[i,j]; r[i] = A[i,j]; q[i] = r[i]; s = r[i]; output T, r, q, s",
        &[("A", &a)],
        Options::new(),
    );
    let (mut t, mut r, mut wrong) = ([9.0; 4], [9.0; 2], [0.0f32; 2]);
    let mut arrays =
        [("T", TensorMut::dense(&[2, 2], &mut t).unwrap()), ("r", TensorMut::dense(&[2], &mut r).unwrap())];
    let rest = reused.run_into(&[("A", &a)], &mut arrays).unwrap();
    drop(arrays);
    assert_eq!((t, r), ([0.0, 0.0, 2.0, 3.0], [2.0, 3.0]));
    r.fill(0.0);
    assert_eq!(
        rest.iter().map(|(name, tensor)| (name, tensor.to_vec().unwrap())).collect::<Vec<_>>(),
        [("q", vec![2.0, 3.0]), ("s", vec![5.0])]
    );
    let refusal =
        reused.run_into(&[("A", &a)], &mut [("r", TensorMut::dense(&[2], &mut wrong).unwrap())]).unwrap_err();
    insta::assert_snapshot!(refusal, @"the output `r` is f64[2], but the array given for it is f32[2]");
}

#[test]
fn a_result_is_not_overwritten_by_the_next_call() {
    let (x, z) = (generate::dense(&[100], 0).unwrap(), generate::dense(&[100], 1).unwrap());
    let reused = plan("t[i] = exp(x[i]); s = t[i]; y[i] = t[i] / s", &[("x", &x)], Options::new());
    let first = reused.run(&[("x", &x)]).unwrap();
    let before = first["y"].to_vec::<f64>().unwrap();
    assert_ne!(reused.run(&[("x", &z)]).unwrap()["y"].to_vec::<f64>().unwrap(), before);
    assert_eq!(first["y"].to_vec::<f64>().unwrap(), before);
}

#[test]
fn many_threads_get_the_same_bits() {
    let (a, x) = (
        generate::power_law(&[20_000; 2], 200_000, &Format::csr(), 0).unwrap(),
        generate::dense(&[20_000], 1).unwrap(),
    );
    let inputs = [("A", &a), ("x", &x)];
    let reused = plan(
        "y[j] = sqrt(A[i,j]) * x[i]; s = y[j] * x[j]; B[i,j] = relu(A[i,j] - 0.5); output y, s, B",
        &inputs,
        Options::new().threads(3),
    );
    let bits = || {
        reused
            .run(&inputs)
            .unwrap()
            .iter()
            .flat_map(|(_, tensor)| tensor.values().as_bytes().to_vec())
            .collect::<Vec<u8>>()
    };
    let expected = bits();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| assert!(bits() == expected)));
        }
    });
    assert_eq!(reused.run(&inputs).unwrap()["y"].shape(), [20_000]);
}

#[test]
fn long_work_can_be_interrupted_and_the_plan_used_again() {
    let x = generate::dense(&[5000], 0).unwrap();
    let reused = plan("s = sum[i,j](abs(x[i] - x[j]))", &[("x", &x)], Options::new());
    let mut watch = Watch { interrupted: Some(&|| true), ..Watch::default() };
    std::assert_matches!(reused.run_watched(&[("x", &x)], &mut [], &mut watch), Err(Error::Interrupted));
    assert_still_right(&reused, &[("x", &x)]);
}
