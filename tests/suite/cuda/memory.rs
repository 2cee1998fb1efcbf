//! Tensors that stay on the GPU, and a GPU that is full or missing.

use std::sync::Arc;

use sparsegg::{DType, DeviceTensor, Error, Format, GpuError, Options, Plan, Program, Tensor, TensorMut};

use super::double::count;
use super::{Trial, assert_agrees, cuda, dense, sparse};

const STEP: &str = "y[i] = tanh(sum[j](A[i,j] * x[j]) - 1)";

fn upload(tensor: &Tensor) -> DeviceTensor {
    DeviceTensor::upload(tensor).unwrap()
}

/// Checks a call on the GPU's copies of these inputs against the CPU.
fn check_on_device(plan: &Plan, inputs: &[(&str, &Tensor)]) {
    let copies: Vec<_> = inputs.iter().map(|(_, tensor)| upload(tensor)).collect();
    let named: Vec<_> = inputs.iter().zip(&copies).map(|((name, _), copy)| (*name, copy)).collect();
    let expected = sparsegg::evaluate(&plan.program().to_string(), inputs).unwrap();
    for (result, (_, expected)) in plan.run_on_device(&named).unwrap().iter().zip(expected.iter()) {
        assert_agrees(&result.download().unwrap(), expected, plan);
    }
}

gpu_test! {
    fn every_format_goes_there_and_back() {
        let tensor = sparse(&[6, 8], 5, "coo");
        let formats = Format::samples(2).into_iter().chain([Format::csr().with_uniform(true)]);
        let ones = Tensor::from_triplets([6, 8], [(1, 2, 1.0), (4, 0, 1.0)]).unwrap();
        for format in formats {
            let Ok(tensor) = if format.is_uniform() { &ones } else { &tensor }.convert(&format) else { continue };
            assert_agrees(&upload(&tensor).download().unwrap(), &tensor, &format);
        }
        assert!(upload(&Tensor::number(2.0)).download().unwrap().is_weak());
    }
}

gpu_test! {
    #[double]
    fn a_loop_copies_nothing() {
        let (a, mut x) = (sparse(&[50, 50], 300, "csr"), dense(&[50]));
        let plan = Trial::new(STEP, &[("A", &a), ("x", &x)], cuda().constant("A")).plan;
        let mut resident = upload(&x);
        let before = ["uploaded", "downloaded", "bytes"].map(count);
        for _ in 0..5 {
            resident = plan.run_on_device(&[("x", &resident)]).unwrap().remove(0);
            x = sparsegg::evaluate(STEP, &[("A", &a), ("x", &x)]).unwrap().take("y").unwrap();
        }
        assert_eq!(["uploaded", "downloaded"].map(count), before[..2]);
        assert!(count("bytes") <= before[2] + 1000, "only a library's buffer may be new");
        assert_agrees(&resident.download().unwrap(), &x, &plan);
        drop((plan, resident));
        assert_eq!(["bytes", "modules", "descriptors"].map(count), [0; 3]);
    }
}

gpu_test! {
    fn inputs_on_the_device_may_change_in_any_way() {
        let (a, x) = (sparse(&[20, 20], 60, "csr"), dense(&[20]));
        let plan = Trial::new(STEP, &[("A", &a), ("x", &x)], cuda()).plan;
        check_on_device(&plan, &[("A", &a), ("x", &x)]);
        for _ in 0..2 {
            check_on_device(&plan, &[("A", &sparse(&[9, 7], 20, "dcsc")), ("x", &dense(&[7, 1]))]);
        }
        assert_eq!(plan.replans(), 1);
        let paths = Trial::new("y[i] = min[j](A[i,j] + x[j])", &[("A", &a.with_fill(f64::INFINITY).unwrap()), ("x", &x)], cuda());
        check_on_device(&paths.plan, &crate::cases::borrowed(&paths.inputs));
        assert!(plan.run_on_device(&[("A", &upload(&a))]).unwrap_err().to_string().contains("`x` is missing"));

        let on_cpu = Plan::new(plan.program(), &[("A", &a), ("x", &x)], &Options::new()).unwrap();
        let refusal = on_cpu.run_on_device(&[("A", &upload(&a)), ("x", &upload(&x))]).unwrap_err();
        std::assert_matches!(refusal, Error::Gpu(GpuError::WrongDevice));
    }
}

gpu_test! {
    fn foreign_arrays_are_used_in_place() {
        let whole = Arc::new(upload(&Tensor::dense(&[7], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap()));
        // SAFETY: each view lies within the tensor that owns it.
        let view = |offset, strides: &[isize]| unsafe { DeviceTensor::from_strided(whole.address() + offset, DType::F64, &[2, 3], strides, whole.clone()) };
        let (turned, shifted) = (view(0, &[8, 16]).unwrap(), view(8, &[24, 8]).unwrap());
        assert_eq!(turned.address(), whole.address());
        assert!(view(0, &[0, 8]).unwrap_err().to_string().contains("not contiguous"));
        let x = dense(&[2, 3]);
        let plan = Trial::new("Z[i,j] = X[i,j] + 10 * Y[i,j]", &[("X", &x), ("Y", &x)], cuda()).plan;
        let sum = plan.run_on_device(&[("X", &turned), ("Y", &shifted)]).unwrap().remove(0);
        assert_eq!(sum.download().unwrap().to_vec::<f64>().unwrap(), [10.0, 22.0, 34.0, 41.0, 53.0, 65.0]);
    }
}

gpu_test! {
    fn threads_share_a_plan_and_fill_their_own_arrays() {
        let a = sparse(&[20, 20], 60, "csr");
        let plan = Trial::new("y[i] = A[i,j] * x[j]", &[("A", &a), ("x", &dense(&[20]))], cuda().constant("A")).plan;
        let call = |seed: u64| {
            let (x, mut y) = (sparsegg::generate::dense(&[20], seed).unwrap(), [0.0; 20]);
            plan.run_into(&[("x", &x)], &mut [("y", TensorMut::dense(&[20], &mut y).unwrap())]).unwrap();
            let expected = sparsegg::evaluate("y[i] = A[i,j] * x[j]", &[("A", &a), ("x", &x)]).unwrap();
            assert_agrees(&Tensor::dense(&[20], &y).unwrap(), &expected["y"], &plan);
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || (0..20).for_each(|turn| call(20 * thread + turn))))));
    }
}

gpu_test! {
    #[double(DOUBLE_MEMORY = "100000")]
    fn a_full_gpu_is_an_error_and_leaks_nothing() {
        let (x, program) = (dense(&[90]), "Y[i,j] = x[i] * x[j]");
        let refusal = Plan::new(&Program::parse(program).unwrap(), &[("x", &dense(&[200]))], &cuda()).err().unwrap();
        assert!(refusal.to_string().contains("only 100.0 kB is available"), "{refusal}");
        let (trial, ballast) = (Trial::new(program, &[("x", &x)], cuda()), upload(&dense(&[6000])));
        let before = count("bytes");
        let error = trial.plan.run(&[("x", &x)]).unwrap_err().to_string();
        assert_eq!(error, "out of GPU memory: could not allocate 64.8 kB, with 51.3 kB free of 100.0 kB");
        assert_eq!(count("bytes"), before);
        drop(ballast);
        trial.check();
    }
}

fn planning_error() -> Option<String> {
    let (program, x) = (Program::parse("s = x[i]").unwrap(), dense(&[3]));
    sparsegg::Blueprint::for_tensors(&program, &[("x", &x)], &cuda()).expect("planning needs no GPU");
    Plan::new(&program, &[("x", &x)], &cuda()).err().map(|error| error.to_string())
}

gpu_test! {
    #[double(DOUBLE_NO_GPU = "1")]
    fn a_driver_without_a_gpu_is_an_error() {
        assert_eq!(planning_error().unwrap(), "the NVIDIA driver finds no usable GPU (cuInit failed with CUDA_ERROR_NO_DEVICE)");
    }
}

#[test]
fn a_missing_driver_is_an_error() {
    // SAFETY: NVIDIA's library is safe to load.
    if unsafe { cudarc::driver::sys::is_culib_present() } {
        return super::double::skip("the error for a missing driver, since there is one");
    }
    assert!(
        planning_error()
            .unwrap()
            .starts_with("the `cuda` device needs the NVIDIA driver (libcuda), which could not be loaded")
    );
}
