//! Each way that generated kernels divide work and build results.

use sparsegg::{DType, Format, Options, Tensor, generate};

use super::{Trial, check_all, cuda, dense, sparse};

fn generated() -> Options {
    cuda().disable("kernels").disable("formats")
}

/// A trial whose kernels must hold this text, so that it tests what it means to.
fn using(text: &str, program: &str, inputs: &[(&str, &Tensor<'static>)], options: Options) -> Trial {
    let trial = Trial::new(program, inputs, options);
    assert!(trial.source().contains(text), "{program} has no `{text}`:\n{}", trial.source());
    trial
}

/// Three entries a row, but for some full rows, side by side and apart.
fn with_hubs(rows: usize, columns: usize) -> Tensor<'static> {
    let length = |row: usize| if [0, 1, 77, rows - 1].contains(&row) { columns } else { row % 7 };
    let row =
        |row: usize| (0..length(row)).map(move |at| (row, (row + 11 * at) % columns, 1.0 + (at % 5) as f64));
    Tensor::from_triplets([rows, columns], (0..rows).flat_map(row)).unwrap()
}

gpu_test! {
    fn long_rows_get_a_block() {
        let (a, x, v) = (with_hubs(2100, 601), dense(&[601]), dense(&[601, 8]));
        let (listed, u) = (a.convert(&Format::csf(2)).unwrap(), dense(&[2100, 8]));
        check_all([
            ("y[i] = A[i,j] * x[j]", &[("A", &a), ("x", &x)][..]),
            ("y[i] = A[i,j] * x[j]", &[("A", &listed), ("x", &x)]),
            ("Y[i,k] = relu(sum[j](A[i,j] * V[j,k]) - 3)", &[("A", &a), ("V", &v)]),
            ("s = sum[i,j](A[i,j] * sin(sum[k](U[i,k] * V[j,k])))", &[("A", &a), ("U", &u), ("V", &v)]),
            ("m[i] = max[j](A[i,j]); P[i,j] = A[i,j] / m[i]; output m, P", &[("A", &a)]),
        ].map(|(program, inputs)| using("each_long_row", program, inputs, generated())));
    }
}

gpu_test! {
    fn dense_rows_of_every_width() {
        let a = sparse(&[40, 30], 300, "csr");
        let spmm = |width: usize| Trial::new("Y[i,k] = A[i,j] * X[j,k]", &[("A", &a), ("X", &dense(&[30, width]).cast(DType::F32).unwrap())], generated());
        check_all([1, 3, 6, 20, 32, 130, 1024, 1100].map(spmm));
    }
}

gpu_test! {
    fn rows_that_are_few_or_far_apart() {
        let (wide, tall, x) = (dense(&[3, 9000]), dense(&[5000, 12]), dense(&[9000]));
        let [a, b] = [200, 300].map(|entries| sparse(&[1 << 40, 1 << 33], entries, "dcsr"));
        let (t, v) = (sparse(&[4, 900, 50], 9000, "csf"), dense(&[50, 8]));
        check_all([
            using("slice", "Y[i,j] = exp(X[i,j])", &[("X", &wide)], generated()),
            using("slice", "M[i,r] = T[i,j,k] * V[k,r]", &[("T", &t), ("V", &v)], generated()),
            using("reduce<255", "y[i] = X[i,j] * x[j]", &[("X", &wide), ("x", &x)], generated()),
            using("tile", "y[j] = X[i,j]", &[("X", &tall)], generated()),
            using("saved", "y[i] = x[i] / sum[j](x[j]) + max[j](x[j])", &[("x", &x)], generated()),
            using("chunk", "s = sum[i,j](abs(A[i,j] - B[i,j]))", &[("A", &a), ("B", &b)], generated()),
        ]);
    }
}

gpu_test! {
    fn folds_of_every_type() {
        let (a, x) = (sparse(&[90, 21], 300, "csc"), dense(&[700]));
        let mut trials = Vec::new();
        for dtype in DType::ALL {
            let folds: &[&str] = match dtype {
                DType::Bool => &["any", "all"],
                DType::C64 | DType::C128 => &["sum", "prod"],
                DType::F16 | DType::BF16 => &["sum"],
                _ => &["sum", "prod", "max"],
            };
            let scale = if matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64) { "* 5" } else { "/ 8 + 0.95" };
            for fold in folds {
                let identity = match *fold {
                    "sum" | "any" => "0",
                    "max" => "-inf",
                    _ => "1",
                };
                let entry = format!("where(A[i,j] != 0, {dtype}(A[i,j] {scale}), {dtype}({identity}))");
                let program = format!("y[i] = {fold}[j]({entry}); s = {fold}[i]({dtype}(x[i] {scale}))");
                // Halves are rounded once, from a total in a register.
                let how = if matches!(dtype, DType::F16 | DType::BF16) { "reduce" } else { "fold_into" };
                trials.push(using(how, &program, &[("A", &a), ("x", &x)], generated()));
            }
        }
        check_all(trials);
    }
}

gpu_test! {
    fn folds_keep_subnormal_numbers() {
        let (a, x) = (sparse(&[90, 21], 300, "csc"), Tensor::dense(&[21], vec![1e-39; 21]).unwrap());
        check_all([DType::F32, DType::C64].map(|dtype| {
            let [a, x] = [&a, &x].map(|input| input.cast(dtype).unwrap());
            using("fold_into", "y[i] = A[i,j] * x[j]", &[("A", &a), ("x", &x)], generated())
        }));
    }
}

gpu_test! {
    fn functions_of_every_type() {
        let reals = [0.0, -0.0, 1e-9, 0.3, -0.7, 1.0, -1.0, 2.5, -3.0, 30.0, 200.0, -4e4, 1e19, f64::INFINITY, f64::NAN];
        let parts = reals[..10].iter().flat_map(|&re| [0.0, 1e-9, -0.4, 2.0].map(|im| num_complex::Complex64::new(re, im)));
        let (real, complex) = (Tensor::dense(&[15], reals.to_vec()).unwrap(), Tensor::dense(&[40], parts.collect::<Vec<_>>()).unwrap());
        let mut trials = Vec::new();
        for dtype in [DType::F32, DType::F64, DType::C64, DType::C128, DType::I8, DType::I64] {
            let is_complex = matches!(dtype, DType::C64 | DType::C128);
            let x = if is_complex { &complex } else { &real }.cast(dtype).unwrap();
            let own = if is_complex { "conj real imag" } else { "relu floor ceil i8 i32 i64 f16 bf16" };
            let calls = "abs sign sqrt exp expm1 log log1p sin cos tanh sigmoid bool".split(' ').chain(own.split(' '));
            let values = calls.map(|function| format!("{function}(x[i])")).chain(["x[i]^3", "(x[i] + 2)^x[i]", "2 / (x[i] + 5)"].map(String::from));
            let statements: Vec<_> = values.enumerate().map(|(number, value)| format!("y{number}[i] = {value}")).collect();
            trials.push(Trial::new(&statements.join("\n"), &[("x", &x)], generated()));
        }
        check_all(trials);
    }
}

gpu_test! {
    fn sparse_results() {
        let [a, b] = [5000, 4000].map(|entries| generate::power_law(&[300, 700], entries, &Format::csr(), entries as u64).unwrap());
        let (c, x) = (sparse(&[700, 300], 900, "csr"), sparse(&[9000], 3000, "compressed"));
        check_all([
            using("claim<0>", "C[i,j] = A[i,j] + B[i,j]", &[("A", &a), ("B", &b)], generated()),
            using("j_at", "C[i,j] = relu(X[i,j] - 0.9)", &[("X", &dense(&[70, 100]))], generated().format("C", Format::csr())),
            using("p_at", "C[i,j] = relu(A[i,j] - 0.5)", &[("A", &a)], generated()),
            using("fold_runs", "P[i,k] = A[i,j] * C[j,k]", &[("A", &a), ("C", &c)], generated()),
            using("claim", "y[i] = relu(x[i] - 0.5)", &[("x", &x)], generated().format("y", Format::csf(1))),
        ]);
    }
}

gpu_test! {
    fn conversions() {
        let mut trials = Vec::new();
        for (shape, step) in [(&[9, 12][..], 3), (&[5, 4, 6], 25)] {
            let (subscripts, tensor) = (&"i,j,k"[..2 * shape.len() - 1], sparse(shape, 14, "coo"));
            let fitting = Format::samples(shape.len()).into_iter().filter(|format| tensor.convert(format).is_ok());
            let formats: Vec<_> = fitting.step_by(step).collect();
            for (from, to) in formats.iter().zip(formats.iter().rev()) {
                let program = format!("B[{subscripts}] = A[{subscripts}]");
                trials.push(Trial::new(&program, &[("A", &tensor.convert(from).unwrap())], cuda().format("B", to.clone())));
            }
        }
        check_all(trials);
    }
}

gpu_test! {
    fn names_that_mean_something_in_c() {
        let program = "int[threadIdx] = float[threadIdx,sg] * KERNEL[sg] + entry[threadIdx] * __device__";
        let (x, y) = (dense(&[5]), dense(&[4]));
        Trial::new(program, &[("float", &sparse(&[4, 5], 9, "csr")), ("KERNEL", &x), ("entry", &y), ("__device__", &Tensor::number(2.0))], generated()).check();
    }
}
