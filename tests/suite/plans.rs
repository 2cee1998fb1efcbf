//! What the optimizer makes of the programs in `tests/cases`.

use std::collections::BTreeMap;

use sparsegg::{
    Blueprint, DType, Description, Format, Options, Plan, Program, Scalar, Tensor, TensorType, oracle,
};

use crate::cases::{self, Case, Inputs, borrowed};
use crate::support::{array_of, assert_close, elements};

/// Large enough for every rewrite to pay.
const LARGE: usize = 20_000;
/// The same for a tenfold gain, but small enough to run as written.
const MEDIUM: usize = 1200;

fn blueprint(case: &Case, inputs: &Inputs, options: &Options) -> Blueprint {
    Blueprint::for_tensors(&case.program, &borrowed(inputs), options).unwrap()
}

fn run(case: &Case, inputs: &Inputs, options: &Options) -> sparsegg::Outputs {
    Plan::new(&case.program, &borrowed(inputs), options).unwrap().run(&case.varying(inputs)).unwrap()
}

#[test]
fn snapshots_and_linear_growth() {
    for case in cases::all() {
        let [small, large] =
            [LARGE / 4, LARGE].map(|n| blueprint(&case, &case.inputs(n, None), &case.options()));
        let growth = (large.seconds() + large.setup_seconds()) / (small.seconds() + small.setup_seconds());
        assert!(growth < 8.0, "{}: four times the input takes {growth:.1} times as long\n{large}", case.name);
        insta::with_settings!({ snapshot_path => "../cases/plans", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(case.name.as_str(), large);
        });
    }
}

#[test]
fn every_case_agrees_with_the_oracle() {
    for case in cases::all() {
        let inputs = case.inputs(9, None);
        let arrays: BTreeMap<_, _> =
            inputs.iter().map(|(name, tensor)| (name.clone(), array_of(tensor))).collect();
        let outputs = run(&case, &inputs, &case.options().checked(true));
        for expected in oracle::evaluate(&case.program, &arrays).unwrap() {
            let result = &outputs[expected.name.as_str()];
            expected
                .compare(result.shape(), result.dtype(), &elements(result))
                .unwrap_or_else(|fault| panic!("{}: {fault}", case.name));
        }
    }
}

/// The oracle is too slow at the sizes where expansions and conversions start to pay.
#[test]
fn rewritten_cases_agree_with_their_written_form() {
    let mut compared = 0;
    for case in cases::all() {
        let inputs = case.inputs(MEDIUM, None);
        let written = Blueprint::for_tensors(&case.program, &borrowed(&inputs), &case.options().strict(true));
        if written.is_ok_and(|written| written.seconds() + written.setup_seconds() < 0.1) {
            let expected = run(&case, &inputs, &case.options().strict(true).disable("kernels"));
            let outputs = run(&case, &inputs, &case.options().threads(2).checked(true));
            expected.iter().for_each(|(name, expected)| assert_close(&outputs[name], expected, &case.name));
            compared += 1;
        }
    }
    assert!(compared >= 45, "only {compared} cases are quick enough as written");
}

#[test]
fn each_rule_group_improves_some_plan_and_changes_no_result() {
    let witnesses = [
        ("simplify", "zero_weight"),
        ("subscripts", "convolution"),
        ("order", "hits"),
        ("masks", "observed_loss"),
        ("distribute", "common_factor"),
        ("expand", "low_rank_loss"),
        ("fill", "log_sum_exp"),
        ("kernels", "spmm"),
        ("formats", "spmv"),
        ("fusion", "jaccard"),
    ];
    let cases = cases::all();
    for (group, name) in witnesses {
        let case = cases.iter().find(|case| case.name == name).unwrap();
        let (inputs, without) = (case.inputs(MEDIUM, None), case.options().disable(group));
        let (best, worse) = (blueprint(case, &inputs, &case.options()), blueprint(case, &inputs, &without));
        assert!(worse.seconds() > 1.1 * best.seconds(), "{name} with {group}:\n{best}\nwithout:\n{worse}");
        let outputs = run(case, &inputs, &without);
        run(case, &inputs, &case.options())
            .iter()
            .for_each(|(name, expected)| assert_close(&outputs[name], expected, group));
    }
}

fn described(shape: &[usize], entries: Option<u64>) -> Description {
    let format = if entries.is_some() { Format::csr() } else { Format::dense(shape.len()) };
    let ty =
        TensorType::new(shape, DType::F64, &format, Scalar::zero(DType::F64), entries.unwrap_or(0)).unwrap();
    Description::assumed(ty, entries.unwrap_or(0))
}

/// Plans from descriptions alone: `A` and `B` are sparse, other capitals are tall and dense, and the rest are vectors.
fn plan_for(text: &str, options: &Options) -> sparsegg::Result<Blueprint> {
    const N: usize = 1_000_000;
    let program = Program::parse(text)?;
    let describe = |name: &str| match name {
        "A" | "B" => described(&[N, N], Some(10 * N as u64)),
        _ if name.starts_with(char::is_uppercase) => described(&[N, 16], None),
        _ => described(&[N], None),
    };
    Blueprint::new(
        &program,
        &program.inputs().map(|name| (name, describe(name))).collect::<Vec<_>>(),
        &options.clone().threads(1),
    )
}

#[test]
fn kernels_are_recognized_in_any_spelling() {
    let spellings = [
        ("spmv", "y[j] = x[i] * A[i,j]"),
        ("spmv", "y[i] = z[i] - 3 * A[i,j] * x[j] / 2"),
        ("spmv", "T[j,i] = -A[i,j] * x[j]; y[i] = T[j,i]"),
        ("spmv", "y[i] = where(z[i] > 0, sum[j](A[i,j] * x[j]), 0)"),
        ("spmv", "y[i] = sum[j](where(A[i,j] != 0, A[i,j] * x[j], 0))"),
        ("spmm", "Y[k,j] = U[i,k] * A[i,j]"),
        ("spmm", "Y[i,k] = V[i,k] + 2 * U[j,k] * A[i,j] * z[i]"),
        ("sddmm", "S[j,i] = V[j,k] * A[i,j] * U[i,k] * 0.5"),
        ("sddmm", "P[i,j] = U[i,k] * V[j,k]; S[i,j] = B[i,j] + where(A[j,i] != 0, P[i,j], 0)"),
        ("sddmm", "S[i,j] = where(A[i,j] > 0.5, sum[k](U[i,k] * V[j,k]), 0)"),
        ("spgemm", "C[k,i] = 2 * B[k,j] * A[j,i] + A[k,i]"),
        ("spgemm", "T[i,j,k] = A[i,j] * A[k,j]; C[i,k] = T[i,j,k]"),
        ("gemm", "G[k,l] = 1 + V[i,l] * U[i,k] / 3"),
    ];
    for (kernel, text) in spellings {
        let recognized = plan_for(text, &Options::new().memory(u64::MAX)).unwrap().summary().recognized;
        assert!(recognized.contains(&kernel), "{text} has {recognized:?}");
    }
}

#[test]
fn a_conversion_is_spread_over_the_calls() {
    let kernels = |calls| {
        let blueprint = plan_for("y[i] = A[i,j] * x[j]", &Options::new().constant("A").calls(calls)).unwrap();
        blueprint.summary().steps.iter().map(|step| (step.kernel, step.constant)).collect::<Vec<_>>()
    };
    assert_eq!(kernels(1), [("spmv", false)]);
    assert_eq!(kernels(1000), [("convert", true), ("spmv", false)]);
}

#[test]
fn a_plan_that_cannot_fit_is_refused_by_name() {
    let refusal = plan_for("P[i,j] = U[i,k] * V[j,k]", &Options::new().memory(1 << 30)).unwrap_err();
    insta::assert_snapshot!(refusal, @"the best plan needs about 8.0 TB of memory, but only 1.1 GB is available: `P`, a 1000000×1000000 tensor of f64 in the format `dense`, takes 8.0 TB");
}

#[test]
fn an_expansion_needs_large_work_and_is_reported() {
    let text = "s = sum[i,j]((A[i,j] - u[i] * v[j])^2)";
    let cancels = |blueprint: Blueprint| blueprint.summary().steps.iter().any(|step| step.cancels);
    assert!(cancels(plan_for(text, &Options::new()).unwrap()));
    assert!(!cancels(plan_for(text, &Options::new().strict(true)).unwrap()));
    let small = [
        ("A", described(&[100, 100], Some(300))),
        ("u", described(&[100], None)),
        ("v", described(&[100], None)),
    ];
    assert!(!cancels(Blueprint::new(&Program::parse(text).unwrap(), &small, &Options::new()).unwrap()));
}

#[test]
fn every_fallback_of_an_expansion_is_linear() {
    use sparsegg::Hazard::{Cancellation, Infinity, Precision, TotalCancellation};
    let programs = [
        "y[i] = (A[i,j] - u[j]) * x[j]",
        "y[j] = (A[i,j] - u[j]) * x[i]",
        "y[i] = sum[j](exp(A[i,j]) * x[j])",
        "s = sum[i,j]((u[i] - v[j])^2)",
        "y[i] = sum[j]((A[i,j] - u[i] - v[j])^2)",
        "m[j] = u[i] * A[i,j]; y[j] = sum[i](u[i] * (A[i,j] - m[j])^2)",
        "y[i] = (u[i] * v[j] - A[i,j]) * x[j]",
    ];
    for (text, hazards) in itertools::iproduct!(
        programs,
        [&[Infinity][..], &[Cancellation], &[Infinity, Precision, TotalCancellation]]
    ) {
        let blueprint =
            plan_for(text, &hazards.iter().copied().fold(Options::new().threads(1), Options::avoid)).unwrap();
        // Visiting a thousandth of the matrix takes longer.
        assert!(blueprint.seconds() < 3.0, "{hazards:?}\n{blueprint}");
    }
}

#[test]
fn an_expansion_of_single_precision_keeps_its_digits() {
    // The model is exact but for one entry, so that nearly everything cancels.
    let n = 3000;
    let u: Vec<f32> = (0..n).map(|i| if i % 100 == 0 { 1000.0 + i as f32 } else { 0.0 }).collect();
    let block = (0..n).step_by(100).flat_map(|i| (0..n).step_by(100).map(move |j| (i, j)));
    let a =
        Tensor::from_triplets([n, n], block.map(|(i, j)| (i, j, u[i] * u[j])).chain([(1, 1, 64.0)])).unwrap();
    let u = Tensor::dense(&[n], &u).unwrap();
    let program = Program::parse("s = sum[i,j]((A[i,j] - u[i] * u[j])^2)").unwrap();
    let plan = Plan::new(&program, &[("A", &a), ("u", &u)], &Options::new()).unwrap();
    assert!(plan.blueprint().summary().steps.iter().any(|step| step.cancels));
    let loss = plan.run(&[("A", &a), ("u", &u)]).unwrap()["s"].item().unwrap();
    assert_eq!(loss.dtype(), DType::F32);
    assert!((loss.to_f64() - 4096.0).abs() < 64.0, "{loss}");
}

#[test]
fn long_products_and_long_programs_stay_linear() {
    let factors: String = (0..100).map(|k| format!("{}[i{k},i{}] * ", ["A", "B"][k % 2], k + 1)).collect();
    let statements: String =
        (0..300).map(|k| format!("x{}[i] = tanh(sum[j](A[i,j] * x{k}[j]))\n", k + 1)).collect();
    let powers: String = (0..60).map(|k| format!("x{}[i] = A[i,j] * x{k}[j] + x{k}[i]\n", k + 1)).collect();
    for (text, products) in [(format!("y[i0] = {factors}x[i100]"), 100), (statements, 300), (powers, 60)] {
        let one = plan_for("y[i] = A[i,j] * x[j]", &Options::new()).unwrap().seconds();
        let all = plan_for(&text, &Options::new()).unwrap().seconds();
        assert!(all < 2.0 * one * f64::from(products), "{products} products take {:.0} times one", all / one);
    }
}

#[test]
fn a_tensor_compared_with_its_own_maximum_meets_it_in_every_row() {
    let case = Case::of(
        "# \n# A: sparse[n,n]\n# U, V: dense[n,32]
        S[i,j] = where(A[i,j] != 0 or i == j, sum[k](0.3 * U[i,k] * V[j,k]), -inf)
        m[i] = max[j](S[i,j])
        hits[i] = sum[j](S[i,j] == m[i])",
    );
    let outputs = run(&case, &case.inputs(MEDIUM, None), &case.options());
    assert_eq!(outputs["hits"].as_slice::<i64>().unwrap(), [1; MEDIUM]);
}

#[test]
fn statements_that_read_the_last_one_twice_are_planned_once_each() {
    let chain = |statement: &dyn Fn(usize) -> String| (0..100).map(statement).collect::<String>();
    let pointwise = chain(&|k| format!("x{}[i] = sin(x{k}[i])^2 + cos(x{k}[i])\n", k + 1));
    let residual = chain(&|k| format!("x{}[i] = relu(sum[j](A[i,j] * x{k}[j])) / d[i] + x{k}[i]\n", k + 1));
    let text = |program: &str| {
        plan_for(program, &Options::new())
            .unwrap()
            .summary()
            .steps
            .into_iter()
            .map(|step| step.statement)
            .collect::<Vec<_>>()
    };
    assert!(text(&pointwise).len() <= 100);
    assert!(text(&residual).iter().all(|statement| statement.matches('+').count() <= 1));
}

#[test]
fn an_infinite_input_is_not_cancelled_to_nan() {
    let case = cases::all().into_iter().find(|case| case.name == "exp_weighted").unwrap();
    let n = 3 * MEDIUM;
    let mut inputs = case.inputs(n, None);
    let plan = Plan::new(&case.program, &borrowed(&inputs), &case.options()).unwrap();
    assert!(plan.blueprint().summary().steps.iter().any(|step| step.cancels));
    inputs[1].1 = Tensor::dense(&[n], vec![f64::INFINITY; n]).unwrap();
    assert_eq!(plan.run(&borrowed(&inputs)).unwrap()["y"].as_slice::<f64>().unwrap(), vec![f64::INFINITY; n]);
}
