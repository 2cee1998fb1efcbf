//! Whole programs on the GPU: the race's workloads, the cases, and random ones.

use std::cell::RefCell;

use sparsegg::{DType, Device, DeviceTensor, Hazard, Plan, Program, Tensor, generate};

use super::plans::WORKLOADS;
use super::{Trial, check_all, dense};
use crate::cases::{self, borrowed};
use crate::differential::{options, tensor};
use crate::random::{self, Case};
use crate::support::elements;

gpu_test! {
    fn workloads_on_skewed_matrices() {
        check_all(WORKLOADS.iter().map(|workload| {
            let make = |(name, shape, format): (&str, Vec<usize>, sparsegg::Format)| {
                let tensor = match format.is_dense() {
                    true => dense(&shape),
                    false => generate::power_law(&shape, 12 * shape[0], &format, name.as_bytes()[0].into()).unwrap(),
                };
                (name.to_string(), tensor.cast(workload.dtype).unwrap())
            };
            Trial::new(workload.program, &borrowed(&workload.inputs(400).map(make).collect()), workload.options())
        }));
    }
}

gpu_test! {
    fn cases() {
        check_all(cases::all().iter().map(|case| Trial::new(&case.text, &borrowed(&case.inputs(30, None)), case.options())));
    }
}

/// Plans all the cases before it runs any, so that the double compiles them together. That rules out shrinking.
fn agree_with_the_oracle(kind: random::Options, count: u32) {
    let planned = RefCell::new(Vec::new());
    random::check(kind, count, |case: Case| {
        let (program, expected) = (case.program(), case.expected());
        let inputs = program
            .inputs()
            .map(|name| (name.to_string(), tensor(&case.inputs[name], case.dice_for(name))))
            .collect();
        let shapes: Vec<_> =
            expected.iter().map(|output| (output.name.as_str(), &output.shape[..])).collect();
        // Constant steps run while planning, so each plan that has any is compiled alone.
        let constant = program.inputs().next().filter(|_| case.dice_for("constant").one_in(20));
        let options = constant.into_iter().fold(options(&case, &shapes), sparsegg::Options::constant);
        let plan = Plan::new(&program, &borrowed(&inputs), &options.device(Device::Cuda));
        planned.borrow_mut().push((
            plan.unwrap_or_else(|error| panic!("{error}{case:?}")),
            inputs,
            expected,
            case,
        ));
        Ok(())
    });
    for (plan, inputs, expected, case) in planned.into_inner() {
        let mut varying = borrowed(&inputs);
        let context = format!(
            "{case:?}{plan}\n{:#?}",
            varying.iter().map(|(name, tensor)| format!("{name}: {}", tensor.ty())).collect::<Vec<_>>()
        );
        varying.retain(|(name, _)| plan.constants().all(|(constant, _)| constant != *name));
        for _ in 0..2 {
            let outputs = plan.run(&varying).unwrap_or_else(|error| panic!("{error}{context}"));
            for expected in &expected {
                let result = &outputs[expected.name.as_str()];
                expected
                    .compare(result.shape(), result.dtype(), &elements(result))
                    .unwrap_or_else(|fault| panic!("{fault}{context}"));
            }
        }
    }
}

const FLOATS: &[DType] = &[DType::F64, DType::F32];

gpu_test! {
    fn random_with_every_type_and_fill() {
        agree_with_the_oracle(random::Options::default(), 60);
    }
}

gpu_test! {
    fn random_with_nan_and_infinities() {
        agree_with_the_oracle(random::Options { dtypes: FLOATS, non_finite: true, ..Default::default() }, 25);
    }
}

gpu_test! {
    fn random_with_extents_that_fill_warps() {
        agree_with_the_oracle(random::Options { dtypes: FLOATS, ..random::Options::large() }, 25);
    }
}

gpu_test! {
    fn guards_on_ill_conditioned_data() {
        let count = if super::double::is_on_gpu() { 300 } else { 12 };
        assert!(crate::accuracy::check_cases(0..count, Device::Cuda).contains_key("elements"));
    }
}

gpu_test! {
    fn each_hazard_is_detected_and_repaired() {
        let vector = |values: [f64; 4]| Tensor::dense(&[4], values.to_vec()).unwrap();
        let a = Tensor::from_triplets([4, 4], [(0, 0, 1e9 + 1.0), (1, 1, 2.0), (2, 1, 3.0), (3, 3, 4.0)]).unwrap();
        let (centre, ones) = (vector([1e9, 0.0, 0.0, 0.0]), vector([1.0; 4]));
        let (huge, tiny, infinite) = (vector([1e200; 4]), vector([1e-200; 4]), vector([f64::INFINITY, 1.0, 1.0, 1.0]));
        let cases = [
            ("y[i] = sum[j]((A[i,j] - u[j])^2 * x[j])", [&a, &centre, &ones], Hazard::Cancellation, 1.0),
            ("y = sum[i,j]((A[i,j] - u[j])^2 * x[i])", [&a, &centre, &vector([1.0, 0.0, 0.0, 0.0])], Hazard::Precision, 1.0),
            // Without floating-point flags, an infinite sum counts as an overflow even if an input was infinite.
            ("y[i] = (A[i,j] - u[j]) * x[j]", [&a, &ones, &infinite], Hazard::Range, f64::INFINITY),
            ("y = sum[j]((A[j] / u[j]) * (A[j] / x[j]))", [&huge, &huge, &huge], Hazard::Range, 4.0),
            ("y = sum[j]((A[j] / u[j]) * (A[j] / x[j]))", [&tiny, &tiny, &tiny], Hazard::Range, 4.0),
        ];
        for (text, tensors, hazard, expected) in cases {
            let inputs = Vec::from_iter(["A", "u", "x"].into_iter().zip(tensors));
            let plan = Plan::new(&Program::parse(text).unwrap(), &inputs, &super::cuda().force_expansions(true)).unwrap();
            let copies = tensors.map(|tensor| DeviceTensor::upload(tensor).unwrap());
            let resident = plan.run_on_device(&Vec::from_iter(["A", "u", "x"].into_iter().zip(&copies))).unwrap();
            assert_eq!(elements(&resident[0].download().unwrap())[0].to_f64(), expected, "{plan}");
            assert_eq!(elements(&plan.run(&inputs).unwrap()["y"])[0].to_f64(), expected, "{plan}");
            assert_eq!(plan.fallbacks().first().map(|fallback| fallback.0), Some(hazard), "{plan}");
        }
    }
}

gpu_test! {
    fn long_single_precision_sums() {
        crate::accuracy::long_sums::check_formats(&["csr"], Device::Cuda, 0);
    }
}
