//! Calls to cuSPARSE and cuBLAS.

use sparsegg::{DType, Format, Options, Tensor, Width};

use super::double::count;
use super::{Trial, check_all, cuda, dense, sparse};

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];
const SPMV: &str = "y[i] = A[i,j] * x[j]";
const SPMM: &str = "Y[i,k] = A[i,j] * X[j,k]";
const SDDMM: &str = "S[i,j] = A[i,j] * U[i,k] * V[j,k]";
const SPGEMM: &str = "C[i,k] = A[i,j] * B[j,k]";

/// A trial that is one call to this library.
fn calling(library: &str, program: &str, inputs: &[(&str, &Tensor<'static>)], options: Options) -> Trial {
    let trial = Trial::new(program, inputs, options);
    assert_eq!(trial.backends(), [library], "{}\n{}", inputs[0].1.ty(), trial.plan);
    trial
}

fn by_columns(matrix: &Tensor<'static>) -> Tensor<'static> {
    let (format, turned) = (matrix.format(), matrix.permuted(&[1, 0]).unwrap());
    turned.convert(format).unwrap().permuted(&[1, 0]).unwrap().into_owned().unwrap()
}

fn widened(matrix: &Tensor<'static>) -> Tensor<'static> {
    matrix.convert(&matrix.format().clone().with_widths(Some(Width::U64), Some(Width::U64))).unwrap()
}

/// A complex tensor gets imaginary parts too.
fn typed(tensor: &Tensor<'static>, dtype: DType) -> Tensor<'static> {
    let (ty, arrays, values) = tensor.clone().into_parts();
    let values: Vec<_> = values
        .as_slice::<f64>()
        .unwrap()
        .iter()
        .map(|&re| num_complex::Complex64::new(re, re * re))
        .collect();
    Tensor::from_parts(ty.shape(), ty.format(), arrays, values, 0.0).unwrap().cast(dtype).unwrap()
}

fn in_blocks(format: &str) -> Tensor<'static> {
    let cells = sparse(&[12, 18], 70, "csr").entries().unwrap().collect::<Vec<_>>();
    let block = |(at, value): &(Vec<usize>, sparsegg::Scalar)| {
        [0, 1, 2, 3].map(|cell| (2 * at[0] + cell / 2, 2 * at[1] + cell % 2, value.to_f64() + cell as f64))
    };
    Tensor::from_triplets([24, 36], cells.iter().flat_map(block))
        .unwrap()
        .convert(&Format::parse(format, 2).unwrap())
        .unwrap()
}

gpu_test! {
    fn every_format_width_and_type() {
        let [csr, coo] = ["csr", "coo"].map(|format| sparse(&[24, 36], 300, format));
        let mut trials = Vec::new();
        for (dtype, is_wide) in DTYPES.into_iter().flat_map(|dtype| [(dtype, false), (dtype, true)]) {
            let fit = |matrix: &Tensor<'static>| typed(&if is_wide { widened(matrix) } else { matrix.clone() }, dtype);
            let [x, v, u] = [&[36][..], &[36, 5], &[24, 5]].map(|shape| typed(&dense(shape), dtype));
            let (v, u) = if is_wide { (by_columns(&v), by_columns(&u)) } else { (v, u) };
            let options = || cuda().disable("formats");
            for a in [&csr, &by_columns(&csr), &coo, &by_columns(&coo), &in_blocks("bsr(2,2)")].map(fit) {
                trials.push(calling("cusparse", SPMV, &[("A", &a), ("x", &x)], options()));
                trials.push(calling("cusparse", SPMM, &[("A", &a), ("X", &v)], options()));
            }
            trials.push(calling("cusparse", SPMV, &[("A", &fit(&in_blocks("bsr(2,2,col)"))), ("x", &x)], options()));
            for a in [&csr, &by_columns(&csr), &in_blocks("bsr(2,2)"), &in_blocks("bsr(4,4)")].map(fit) {
                let inputs = [("A", &a), ("U", &u), ("V", &v)];
                trials.push(calling("cusparse", SDDMM, &inputs, options().format("S", a.format().clone())));
            }
            trials.push(calling("cusparse", SPGEMM, &[("A", &fit(&csr)), ("B", &fit(&sparse(&[36, 50], 200, "csr")))], options()));
        }
        check_all(trials);
    }
}

gpu_test! {
    fn the_padding_of_sampled_blocks_hides_nan() {
        let a = Tensor::from_triplets([4, 4], [(0, 0, 2.0), (3, 2, 3.0)]).unwrap().convert(&Format::parse("bsr(2,2)", 2).unwrap()).unwrap();
        let u = Tensor::dense(&[4, 2], vec![1.0, 2.0, f64::NAN, 1.0, f64::INFINITY, 1.0, 3.0, 4.0]).unwrap();
        let options = cuda().disable("formats").format("S", a.format().clone());
        check_all(vec![calling("cusparse", SDDMM, &[("A", &a), ("U", &u), ("V", &dense(&[4, 2]))], options)]);
    }
}

gpu_test! {
    fn transposes_are_folded_in() {
        let (a, mut trials) = (sparse(&[24, 36], 300, "csr"), Vec::new());
        for dtype in DTYPES {
            let [p, q, x] = [&[24, 36][..], &[36, 20], &[36]].map(|shape| typed(&dense(shape), dtype));
            for p in [by_columns(&p), p] {
                trials.push(calling("cublas", SPMV, &[("A", &p), ("x", &x)], cuda()));
                trials.extend([by_columns(&q), q.clone()].map(|q| calling("cublas", SPMM, &[("A", &p), ("X", &q)], cuda())));
            }
        }
        trials.push(calling("cusparse", "y[j] = x[i] * A[i,j]", &[("A", &a), ("x", &dense(&[24]))], cuda()));
        trials.push(calling("cusparse", "Y[i,k] = A[i,j] * X[k,j]", &[("A", &a), ("X", &dense(&[9, 36]))], cuda()));
        trials.push(Trial::new("Y[k,i] = A[i,j] * X[j,k]", &[("A", &a), ("X", &dense(&[36, 9]))], cuda()));
        check_all(trials);
    }
}

gpu_test! {
    fn constants_are_converted_where_that_pays() {
        let cells = (0..600).flat_map(|row| (0..200).map(move |at| (row, (row / 4 * 28 + at) % 600, 1.0 + at as f64)));
        let (blocks, x) = (Tensor::from_triplets([600, 600], cells).unwrap(), dense(&[600]));
        let (narrow, kept) = (Format::csr().narrowest(), || cuda().constant("A").calls(1_000_000));
        let trials = [(blocks, "bsr(4,4)"), (sparse(&[600, 600], 9000, "csr").convert(&narrow).unwrap(), "csr"), (sparse(&[600, 600], 9000, "csc"), "csr")];
        check_all(trials.map(|(a, format)| {
            let trial = calling("cusparse", SPMV, &[("A", &a), ("x", &x)], kept());
            assert_eq!(trial.plan.blueprint().summary().steps[0].format, format, "{}", trial.plan);
            trial
        }));
    }
}

/// Without fusion, the planner leaves scaling and adding to a step of their own.
fn unfused() -> Options {
    cuda().disable("fusion").strict(true)
}

gpu_test! {
    fn alpha_and_beta_are_folded_in() {
        let (a, x, z, v) = (sparse(&[30, 30], 200, "csr"), dense(&[30]), dense(&[30]), dense(&[30, 4]));
        let mut trials = Vec::new();
        for scale in [2.5, 0.0, f64::INFINITY].map(Tensor::number) {
            let inputs = [("A", &sparse(&[30, 30], 20, "csr")), ("x", &x), ("z", &z), ("s", &scale)];
            trials.push(calling("cusparse", "t[i] = A[i,j] * x[j]; y[i] = s * t[i] - z[i]", &inputs, unfused()));
        }
        trials.push(calling("cusparse", "t[i] = A[i,j] * x[j]; y[i] = x[i] - t[i]", &[("A", &a), ("x", &x)], unfused()));
        trials.push(calling("cusparse", "T[i,k] = A[i,j] * V[j,k]; Y[i,k] = 3 * T[i,k]", &[("A", &a), ("V", &v)], unfused()));
        trials.push(calling("cublas", "T[i,k] = A[i,j] * V[j,k]; Y[i,k] = T[i,k] + V[i,k]", &[("A", &dense(&[30, 30])), ("V", &v)], unfused()));
        // These only look like it.
        for reader in ["where(z[i] == 0, 0, t[i])", "t[i] + z[i] + 1", "t[i] * z[i]", "t[i] + z[29-i]"] {
            let trial = Trial::new(&format!("t[i] = A[i,j] * x[j]; y[i] = {reader}"), &[("A", &a), ("x", &x), ("z", &z)], unfused());
            assert_eq!(trial.backends().last(), Some(&"nvrtc"));
            trials.push(trial);
        }
        check_all(trials);
    }
}

gpu_test! {
    fn stored_zeros_and_padding_hide_nan() {
        let spoiled = |shape: &[usize]| {
            let mut values = dense(shape).to_vec::<f64>().unwrap();
            values[1] = f64::NAN;
            Tensor::dense(shape, values).unwrap()
        };
        let blocks = sparse(&[8, 8], 40, "bsr(2,2)");
        let zero = Tensor::csr([2, 3], vec![0, 2, 3], vec![0, 1, 2], vec![0.0, 2.0, 3.0]).unwrap();
        let masked = "S[i,j] = where(A[i,j] != 0, sum[k](U[i,k] * V[j,k]), 0)";
        check_all([
            calling("cusparse", SPMV, &[("A", &blocks), ("x", &spoiled(&[8]))], cuda()),
            calling("cusparse", masked, &[("A", &zero), ("U", &dense(&[2, 4])), ("V", &spoiled(&[3, 4]))], cuda()),
        ]);
    }
}

gpu_test! {
    fn empty_operands() {
        let (full, none) = (sparse(&[6, 6], 12, "csr"), sparse(&[6, 6], 0, "csr"));
        let (x, v) = (dense(&[6]), dense(&[6, 3]));
        // Each is planned for a matrix with entries, and so for a library, and then meets one without.
        let trials = [
            calling("cusparse", SPMV, &[("A", &full), ("x", &x)], cuda()),
            calling("cusparse", "t[i] = A[i,j] * x[j]; y[i] = t[i] + 2 * x[i]", &[("A", &full), ("x", &x)], unfused()),
            calling("cusparse", SDDMM, &[("A", &full), ("U", &v), ("V", &v)], cuda()),
            calling("cusparse", SPGEMM, &[("A", &full), ("B", &full)], cuda()),
        ];
        check_all(trials.map(|mut trial| {
            trial.inputs[0].1 = none.clone();
            trial
        }));
        let corner = Tensor::from_triplets([6, 6], [(0, 5, 1.0)]).unwrap();
        check_all([
            Trial::new(SPGEMM, &[("A", &corner), ("B", &corner)], cuda()),
            Trial::new(SPMM, &[("A", &full), ("X", &dense(&[6, 0]))], cuda()),
            Trial::new(SPMM, &[("A", &dense(&[4, 0])), ("X", &dense(&[0, 5]))], cuda()),
            Trial::new(SDDMM, &[("A", &full), ("U", &dense(&[6, 0])), ("V", &dense(&[6, 0]))], cuda()),
        ]);
    }
}

gpu_test! {
    #[double]
    fn descriptors_are_made_once_for_each_pattern() {
        let (a, x) = (sparse(&[30, 30], 200, "csr"), dense(&[30]));
        calling("cusparse", SPMV, &[("A", &a), ("x", &x)], cuda().constant("A")).check();
        let calls = || ["cusparseSpMV_bufferSize", "cusparseSpMV_preprocess", "cusparseSpMV"].map(count);
        assert_eq!(calls(), [1, 1, 2]);
        let mut trial = calling("cusparse", SPMV, &[("A", &a), ("x", &x)], cuda());
        trial.check();
        trial.inputs[0].1 = sparse(&[30, 30], 201, "csr");
        trial.check();
        drop(trial);
        assert_eq!((calls()[0], count("descriptors")), (5, 0));
    }
}

gpu_test! {
    #[double(DOUBLE_PRODUCTS = "100")]
    fn spgemm_falls_back_to_thriftier_algorithms() {
        let squared = |n: usize| {
            let full = sparse(&[n, n], n * n, "csr");
            calling("cusparse", SPGEMM, &[("A", &full), ("B", &full)], cuda().disable("formats"))
        };
        check_all([4, 5, 7, 16].map(squared));
        assert_eq!([0, 4, 5].map(|algorithm| count(&format!("spgemm algorithm {algorithm}"))), [2, 2, 4]);
        let hopeless = squared(20);
        let error = hopeless.plan.run(&crate::cases::borrowed(&hopeless.inputs)).unwrap_err().to_string();
        assert!(error.starts_with("out of GPU memory"), "{error}");
        assert_eq!(count("descriptors"), 0);
    }
}

gpu_test! {
    #[double(DOUBLE_CUSPARSE = "120508")]
    fn an_older_cusparse_leaves_some_steps_to_generated_loops() {
        let (a, x, options) = (sparse(&[24, 36], 300, "csr"), dense(&[36]), || cuda().disable("formats"));
        check_all([
            calling("cusparse", SPMV, &[("A", &by_columns(&a)), ("x", &x)], options()),
            calling("cusparse", SPMV, &[("A", &in_blocks("bsr(2,2)")), ("x", &x)], options()),
            calling("cusparse", SPMM, &[("A", &by_columns(&a)), ("X", &dense(&[36, 1]))], options()),
            calling("cusparse", SPGEMM, &[("A", &widened(&a)), ("B", &widened(&sparse(&[36, 9], 50, "csr")))], options()),
        ]);
        assert_eq!(count("cusparseSpMV") + count("cusparseSpMM") + count("cusparseSpGEMM_copy"), 0);
    }
}
