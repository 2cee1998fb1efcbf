//! Small programs with known answers: the language's promises, and faults that other sparse compilers have had.

use sparsegg::{Format, FormatSpec, Options, Plan, Program, Tensor};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn tensor(shape: &[usize], format: &str, values: &[f64]) -> Tensor<'static> {
    Tensor::dense(shape, values.to_vec())
        .unwrap()
        .convert(&Format::parse(format, shape.len()).unwrap())
        .unwrap()
}

fn vector(values: &[f64]) -> Tensor<'static> {
    tensor(&[values.len()], "dense", values)
}

/// Checks the one output, with and without regrouping, and with the first input constant.
#[track_caller]
fn check_as(text: &str, inputs: &[(&str, &Tensor)], format: Option<&str>, expected: &[f64]) {
    let program = Program::parse(text).unwrap();
    let name = program.outputs().next().unwrap();
    let options = format.into_iter().fold(Options::new().checked(true), |options, format| {
        options.format(name, format.parse::<FormatSpec>().unwrap())
    });
    let constant = options.clone().constant(inputs[0].0).calls(1_000_000);
    for (options, varying) in
        [(options.clone(), inputs), (options.strict(true), inputs), (constant, &inputs[1..])]
    {
        let plan = Plan::new(&program, inputs, &options).unwrap();
        let result = plan.run(varying).unwrap()[name].to_vec::<f64>().unwrap();
        let is_same = result.len() == expected.len()
            && result.iter().zip(expected).all(|(a, b)| a == b || a.is_nan() && b.is_nan());
        assert!(is_same, "{text} gave {result:?}, not {expected:?}, by\n{plan}");
    }
}

#[track_caller]
fn check(text: &str, inputs: &[(&str, &Tensor)], expected: &[f64]) {
    check_as(text, inputs, None, expected);
}

#[test]
fn an_addend_stays_outside_the_sum() {
    let a = tensor(&[2, 2], "dense", &[1.0, 2.0, 3.0, 5.0]);
    check(
        "y[i] = A[i,j] * x[j] + z[i] + 0",
        &[("A", &a), ("x", &vector(&[1.0, 2.0])), ("z", &vector(&[100.0, 200.0]))],
        &[105.0, 213.0],
    );
}

#[test]
fn a_sum_counts_an_index_that_an_addend_lacks() {
    let a = tensor(&[2, 3], "csr", &[0.0, 4.0, 1.0, 0.0, 0.0, 0.0]);
    check("y[i] = sum[j](A[i,j] + x[i])", &[("A", &a), ("x", &vector(&[10.0, 7.0]))], &[35.0, 21.0]);
}

#[test]
fn sparse_vectors_broadcast_into_a_sum() {
    let (b, c) = (tensor(&[2], "compressed", &[0.0, 3.0]), tensor(&[3], "compressed", &[8.0, 0.0, 0.0]));
    check_as("A[i,j] = b[i] + c[j]", &[("b", &b), ("c", &c)], Some("dcsr"), &[8.0, 0.0, 0.0, 11.0, 3.0, 3.0]);
}

#[test]
fn column_sums_make_a_sparse_vector() {
    let b = tensor(&[3, 3], "csr", &[0.0, 0.0, 2.0, 5.0, 0.0, 0.0, 0.0, 0.0, 9.0]);
    check_as("a[j] = B[i,j]", &[("B", &b)], Some("compressed"), &[5.0, 0.0, 11.0]);
}

#[test]
fn sparse_products_with_empty_rows_or_no_entries_or_no_rows() {
    let text = "C[i,j] = A[i,k] * B[k,j]";
    let b = tensor(&[3, 2], "csr", &[0.0, 4.0, 6.0, 0.0, 0.0, 0.0]);
    let a = tensor(&[3, 3], "csr", &[3.0, 0.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0]);
    check(text, &[("A", &a), ("B", &b)], &[0.0, 12.0, 0.0, 0.0, 0.0, 0.0]);
    check(text, &[("A", &tensor(&[1, 3], "csr", &[0.0, 0.0, 7.0])), ("B", &b)], &[0.0, 0.0]);
    check(text, &[("A", &tensor(&[0, 3], "csr", &[])), ("B", &b)], &[]);
}

#[test]
fn diagonals_chains_and_triangles() {
    let a = tensor(&[3, 3], "csc", &[2.0, 1.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0, 3.0]);
    check("d[i] = A[i,i]", &[("A", &a)], &[2.0, 0.0, 3.0]);
    check("t = A[i,k] * A[k,j] * A[i,j]", &[("A", &a)], &[62.0]);
    check("s = A[i,j] * A[j,k] * A[k,l]", &[("A", &a.convert(&Format::coo(2)).unwrap())], &[144.0]);
}

#[test]
fn reductions_count_absent_entries() {
    let a = tensor(&[2, 3], "coo", &[-1.0, -2.0, -4.0, 0.0, -0.5, 0.0]);
    check("p[j] = prod[i](1 - A[i,j])", &[("A", &a)], &[2.0, 4.5, 5.0]);
    check("m[i] = max[j](A[i,j])", &[("A", &a)], &[-1.0, 0.0]);
    check("p[i] = prod[j](A[i,j] + 2)", &[("A", &a)], &[0.0, 6.0]);
}

#[test]
fn repeated_coordinates_are_summed_before_they_are_squared() {
    let a = Tensor::from_triplets([2, 2], [(0, 1, 2.0), (1, 0, 3.0), (1, 0, 4.0)]).unwrap();
    check("s = sum[i,j](A[i,j]^2)", &[("A", &a)], &[53.0]);
}

#[test]
fn an_absent_zero_hides_infinity_and_nan() {
    for format in ["csr", "csc", "coo", "dcsr", "bsr(2,2)", "sell", "dia", "2:4"] {
        let a = tensor(&[3, 3], format, &[0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0]);
        let (r, d) = (vector(&[3.0, 5.0, 1.0]), vector(&[2.0, 0.0, 1.0]));
        check("y[j] = A[i,j] * r[i] / d[i]", &[("A", &a), ("r", &r), ("d", &d)], &[4.0, 3.0, 0.0]);
        check("y[i] = A[i,j] * r[j] / d[i]", &[("A", &a), ("r", &r), ("d", &d)], &[5.0, 0.0, 12.0]);
        check("y[i] = A[i,j] * x[j]", &[("A", &a), ("x", &vector(&[NAN, 1.0, INF]))], &[2.0, 0.0, NAN]);
        check("y[i] = prod[j](A[i,j] * x[j])", &[("A", &a), ("x", &vector(&[NAN, INF, 1.0]))], &[0.0; 3]);
        // The optimizer stores `A * x`, whose zeros then stand for absent ones.
        let b = tensor(&[1, 3], "csr", &[1.0, INF, 0.0]);
        check("y[h] = B[h,i] * A[i,j] * x[j]", &[("A", &a), ("B", &b), ("x", &r)], &[10.0]);
    }
}

#[test]
fn a_sparse_sum_over_nothing_hides_infinity() {
    let (x, a) = (tensor(&[0], "compressed", &[]), tensor(&[1, 2], "csr", &[INF, NAN]));
    check("s = a * sum[i](x[i] * x[i])", &[("x", &x), ("a", &Tensor::scalar(INF))], &[0.0]);
    check("t = x[k]; S[i,j] = t * A[i,j]; output S", &[("x", &x), ("A", &a)], &[0.0, 0.0]);
}

#[test]
fn factoring_out_one_of_two_equal_factors_keeps_their_indices_apart() {
    let program = Program::parse("y[i] = sum[j,k](T[k,j,i] * x[k] * x[j]) - sum[l](x[l])").unwrap();
    let values: Vec<f64> = (0..1000).map(|at| f64::from(at % 7) * f64::from(at % 10 < 3)).collect();
    let x = [0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, -1.0, 0.0, 3.0];
    let form = |i: usize| (0..100).map(|kj| values[kj * 10 + i] * x[kj / 10] * x[kj % 10]).sum::<f64>() - 4.0;
    let inputs = [("T", &tensor(&[10; 3], "csf", &values)), ("x", &tensor(&[10], "compressed", &x))];
    for options in [Options::new(), Options::new().disable("flatten")] {
        for plan in Plan::contenders(&program, &inputs, &options, 8, INF).unwrap().into_iter().flatten() {
            let y = plan.run(&inputs).unwrap()["y"].to_vec::<f64>().unwrap();
            assert_eq!(y, (0..10).map(form).collect::<Vec<_>>(), "{plan}");
        }
    }
}

#[test]
fn a_slice_of_a_complex_matrix_keeps_its_infinity() {
    let a = tensor(&[3, 3], "csc", &[1.0, 2.0, 0.0, 0.0, 3.0, -INF, 0.0, 4.0, 5.0])
        .cast(sparsegg::DType::C128)
        .unwrap();
    let program = Program::parse("S[i:2,j:2] = A[i+j,j+1]").unwrap();
    let plans = Plan::contenders(&program, &[("A", &a)], &Options::new(), 8, INF).unwrap();
    for plan in plans.into_iter().flatten() {
        let slice = plan.run(&[("A", &a)]).unwrap()["S"].to_vec::<num_complex::Complex64>().unwrap();
        assert_eq!(slice, [2.0, -INF, 3.0, 5.0].map(Into::into), "{plan}");
    }
}

#[test]
fn a_sparse_denominator_hides_no_nan() {
    let (t, d) =
        (tensor(&[2, 2], "csr", &[NAN, 1.0, 0.0, 2.0]), tensor(&[2, 2], "csc", &[INF, 1.0, 0.0, 2.0]));
    check(
        "y[j] = sum[k](x[j] * T[j,k]) / D[j,j]",
        &[("T", &t), ("x", &vector(&[1.0, 3.0])), ("D", &d)],
        &[NAN, 3.0],
    );
}

#[test]
fn a_sum_less_itself_keeps_its_nan() {
    let a = tensor(&[2, 2], "csr", &[2.0, -1.5, 0.0, 0.0]);
    check("t[i,j] = A[j,i]^0.5; s = sum[i,j](t[i,j]) - sum[k,l](t[k,l])", &[("A", &a)], &[NAN]);
    check("y[i] = 2 * x[i] - 2 * x[i]", &[("x", &vector(&[1.0, INF]))], &[0.0, NAN]);
}

#[test]
fn an_expansion_of_integers_is_exact_beside_an_infinity() {
    let n = 2500;
    let a = Tensor::from_triplets([n, n], (0..n).map(|i| (i, i * 7 % n, 5i8))).unwrap();
    let (v, z) = (Tensor::dense(&[n], vec![1i8; n]).unwrap(), vector(&[0.0, 1.0]));
    let outputs = sparsegg::evaluate(
        "y[i] = sum[j](max(A[i,j], 3) * v[j]); w[i] = 1 / z[i]",
        &[("A", &a), ("v", &v), ("z", &z)],
    )
    .unwrap();
    assert_eq!(outputs["y"].to_vec::<i64>().unwrap(), vec![(3 * n + 2) as i64; n]);
}

#[test]
fn the_branch_not_taken_has_no_effect() {
    let a = Tensor::csr([1, 3], &[0, 2], &[0, 1], &[0.0, 2.0]).unwrap();
    check(
        "y[i] = sum[j](where(A[i,j] != 0, A[i,j] * x[j], 0))",
        &[("A", &a), ("x", &vector(&[NAN, 3.0, INF]))],
        &[6.0],
    );
    let (u, v) = (tensor(&[1, 1], "dense", &[1.0]), tensor(&[3, 1], "dense", &[1.0, 1.0, 1.0]));
    check("s = A[i,j] * log(sum[k](U[i,k] * V[j,k]))", &[("A", &a), ("U", &u), ("V", &v)], &[0.0]);
}

#[test]
fn shortest_paths_follow_the_dense_meaning() {
    let w = Tensor::dense(&[3, 3], vec![INF, 5.0, 0.0, INF, INF, INF, INF, 1.0, INF]).unwrap();
    let w = w.with_fill(INF).unwrap().convert(&Format::csr()).unwrap();
    let text = "e[j] = min(d[j], min[i](d[i] + W[i,j]))";
    check(text, &[("W", &w), ("d", &vector(&[0.0, 8.0, 3.0]))], &[0.0, 4.0, 0.0]);
    check(text, &[("W", &w), ("d", &vector(&[0.0, NAN, 3.0]))], &[NAN; 3]);
}

#[test]
fn an_absent_infinity_absorbs_no_nan_or_opposite_infinity_that_the_program_computes() {
    let roads = Tensor::from_triplets([2, 3], [(0, 0, 1.0), (1, 0, 2.0)]).unwrap().with_fill(INF).unwrap();
    let shortest = |addend: &str, x: [f64; 3], expected: [f64; 2]| {
        check(
            &format!("t[j] = {addend}; y[i] = min[j](A[i,j] + t[j])"),
            &[("A", &roads), ("x", &vector(&x))],
            &expected,
        );
    };
    shortest("log(x[j])", [1.0, 2.0, 3.0], [1.0, 2.0]);
    shortest("log(x[j])", [1.0, 2.0, -3.0], [NAN; 2]);
    shortest("log(x[j])", [1.0, 2.0, 0.0], [NAN; 2]);
    shortest("1 - 1 / x[j]", [1.0, 2.0, 0.0], [NAN; 2]);
    shortest("(1 - x[j]) * x[j]", [1.0, 2.0, 1e200], [NAN; 2]);
}

#[test]
fn an_expansion_cancels_no_infinity_that_the_program_computes() {
    let n = 2500;
    let a = Tensor::from_triplets([n, n], (0..n).map(|i| (i, i * 7 % n, 1.0))).unwrap();
    let program = Program::parse("w[i] = 1 / u[i]; y[i] = sum[j]((A[i,j] - w[i] * v[j])^2)").unwrap();
    let (mut u, v) = (vec![1.0; n], vector(&vec![1.0; n]));
    let plan = Plan::new(&program, &[("A", &a), ("u", &vector(&u)), ("v", &v)], &Options::new()).unwrap();
    assert!(plan.to_string().contains("cancel"), "{plan}");
    u[1] = 0.0;
    let y = plan.run(&[("A", &a), ("u", &vector(&u)), ("v", &v)]).unwrap()["y"].to_vec::<f64>().unwrap();
    assert_eq!(y[..3], [n as f64 - 1.0, INF, n as f64 - 1.0]);
}

#[test]
fn complex_products_of_any_width_match_generated_loops() {
    let program = Program::parse("Y[i,k] = A[i,j] * X[j,k]").unwrap();
    let number = |at: usize| num_complex::Complex64::new((at % 7) as f64 - 3.0, (at % 5) as f64 - 1.0);
    let a = Tensor::from_triplets([90, 40], (0..700).map(|at| (at % 89, at * at % 40, number(at)))).unwrap();
    for (dtype, width) in
        itertools::iproduct!([sparsegg::DType::C64, sparsegg::DType::C128], [4, 5, 8, 19, 41])
    {
        let x = Tensor::dense(&[40, width], (0..40 * width).map(number).collect::<Vec<_>>()).unwrap();
        let (a, x) = (a.cast(dtype).unwrap(), x.cast(dtype).unwrap());
        let inputs = [("A", &a), ("X", &x)];
        let [called, generated] = [Options::new(), Options::new().disable("kernels")]
            .map(|options| Plan::new(&program, &inputs, &options).unwrap());
        assert!(called.to_string().contains("spmm (cpu)"), "{called}");
        let [called, generated] = [called, generated].map(|plan| {
            crate::support::elements(&plan.run(&inputs).unwrap()["Y"])
                .into_iter()
                .map(|value| value.to_complex())
                .collect::<Vec<_>>()
        });
        assert_eq!(called, generated);
    }
}

#[test]
fn integer_minimum_sees_an_absent_zero() {
    let a = Tensor::from_triplets([2, 2], [(0, 0, 4), (1, 0, -6), (1, 1, 1)]).unwrap();
    let z = Tensor::dense(&[2, 2], vec![0; 4]).unwrap();
    let outputs = sparsegg::evaluate("R[i,j] = min(A[i,j], Z[i,j])", &[("A", &a), ("Z", &z)]).unwrap();
    assert_eq!(outputs["R"].to_vec::<i32>().unwrap(), [0, 0, -6, 0]);
}

#[test]
fn a_result_has_the_format_that_program_and_formats_imply() {
    let (a, x) = (tensor(&[2, 2], "coo", &[1.0, 2.0, 3.0, 4.0]), tensor(&[2, 2], "dense", &[0.0; 4]));
    let formats = [
        ("Y[i,j] = A[i,j] * X[i,j]", "csr"),
        ("Y[i,j] = A[i,j] + X[i,j]", "dense"),
        ("Y[i,k] = A[i,j] * X[j,k]", "dense"),
        ("Y[i,l] = A[i,j] * X[j,k] * A[l,k]", "dense"),
        ("Y[i,k] = A[i,j] * A[j,k] * X[i,k]", "csr"),
        ("Y[i,j,k] = A[i,j] * X[j,k]", "csf"),
        ("Y[i] = A[i,j] * X[i,j]", "dense"),
    ];
    for (text, format) in formats {
        assert_eq!(
            sparsegg::evaluate(text, &[("A", &a), ("X", &x)]).unwrap()["Y"].format().to_string(),
            format,
            "{text}"
        );
    }
}

#[test]
fn huge_extents_cost_only_their_entries() {
    let (n, last) = (5_000_000_000, 4_999_999_999u64);
    let coordinates = vec![vec![3, last].into(), vec![last, 3].into()];
    let a = Tensor::from_coordinates(&[n, n], coordinates, vec![2.0, 5.0], &Format::coo(2)).unwrap();
    let outputs =
        sparsegg::evaluate("P[i,k] = A[i,j] * A[j,k] + A[k,i]; s = max[i,j](A[i,j] - 9)", &[("A", &a)])
            .unwrap();
    let entries: Vec<_> = outputs["P"]
        .entries()
        .unwrap()
        .map(|(at, value)| (at[0] as u64, at[1] as u64, value.to_f64()))
        .collect();
    assert_eq!(entries, [(3, 3, 10.0), (3, last, 5.0), (last, 3, 2.0), (last, last, 10.0)]);
    assert_eq!(outputs["s"].item().unwrap().to_f64(), -4.0);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let (a, x) = (tensor(&[1, 40], "csr", &[0.0; 40]), vector(&[0.0; 50]));
    let refusal =
        |text, inputs: &[(&str, &Tensor)]| sparsegg::evaluate(text, inputs).unwrap_err().to_string();
    assert!(refusal("s = abs(x[i])", &[("x", &x)]).contains("sum[i](abs(x[i]))"));
    assert!(refusal("y[i] = 2 * (A[i,j] * x[j] + x[i])", &[("A", &a), ("x", &x)]).contains("sum[j]"));
    let mismatch = refusal("y[i] = A[i,j] * x[j]", &[("A", &a), ("x", &x)]);
    assert!(mismatch.contains("40") && mismatch.contains("50"), "{mismatch}");
    assert!(refusal("y[i] = A[i,j] * weights[j]", &[("A", &a)]).contains("weights"));
}
