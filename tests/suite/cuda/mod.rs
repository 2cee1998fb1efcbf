//! The CUDA back end.
//!
//! Each test that runs plans starts itself again with a [double](double) of NVIDIA's libraries on the
//! loader's path, so the code under test is the code that ships. With `SPARSEGG_TEST_GPU=1` they use the GPU.

/// Defines a test that runs on the double, with these settings in its environment. One that has
/// settings, or is marked `double`, looks at the double itself, and so skips a real GPU.
macro_rules! gpu_test {
    ($(#[$double:ident $(($($name:ident = $value:literal),*))?])? fn $test:ident() $body:block) => {
        #[test]
        fn $test() {
            let (path, settings) = (concat!(module_path!(), "::", stringify!($test)), [$($($((stringify!($name), $value)),*)?)?]);
            crate::cuda::double::run(path, !stringify!($($double)?).is_empty(), &settings, || $body)
        }
    };
}

mod double;
mod kernels;
mod libraries;
mod memory;
mod plans;
mod programs;

use sparsegg::{DType, Device, Format, Options, Plan, Program, Tensor, generate};

use crate::cases::{Inputs, borrowed};
use crate::support::elements;

fn cuda() -> Options {
    Options::new().device(Device::Cuda)
}

fn dense(shape: &[usize]) -> Tensor<'static> {
    generate::dense(shape, shape.iter().sum::<usize>() as u64).unwrap()
}

fn sparse(shape: &[usize], entries: usize, format: &str) -> Tensor<'static> {
    generate::uniform(shape, entries, &Format::parse(format, shape.len()).unwrap(), entries as u64).unwrap()
}

/// The same type, and the same elements but for the rounding of sums in another order.
fn assert_agrees(result: &Tensor, expected: &Tensor, context: &dyn std::fmt::Display) {
    assert_eq!(result.ty().to_string(), expected.ty().to_string(), "{context}");
    let tolerance = match expected.dtype() {
        DType::F64 | DType::C128 => 1e-10,
        DType::F32 | DType::C64 => 1e-4,
        DType::F16 | DType::BF16 => 1e-2,
        _ => 0.0,
    };
    let (result, expected) = (elements(result), elements(expected));
    let sizes = expected.iter().map(|value| value.to_complex().norm());
    let scale = sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
    for (at, (result, expected)) in result.iter().zip(&expected).enumerate() {
        let is_close =
            result == expected || (result.to_complex() - expected.to_complex()).norm() <= tolerance * scale;
        assert!(is_close, "element {at} is {result}, not {expected}\n{context}");
    }
}

/// A plan for the GPU, with its inputs. Making many before checking any lets the double compile them together.
struct Trial {
    plan: Plan,
    inputs: Inputs,
}

impl Trial {
    fn new(program: &str, inputs: &[(&str, &Tensor<'static>)], options: Options) -> Trial {
        let plan = Plan::new(&Program::parse(program).unwrap(), inputs, &options.device(Device::Cuda));
        let plan = plan.unwrap_or_else(|error| panic!("{program}: {error}"));
        Trial { plan, inputs: inputs.iter().map(|&(name, tensor)| (name.into(), tensor.clone())).collect() }
    }

    /// What runs each step of a call.
    fn backends(&self) -> Vec<&'static str> {
        self.plan
            .blueprint()
            .summary()
            .steps
            .iter()
            .filter(|step| !step.constant)
            .map(|step| step.backend)
            .collect()
    }

    fn source(&self) -> String {
        self.plan.blueprint().source().unwrap()
    }

    /// Compares two calls with the CPU. The double takes threads in another order for each.
    fn check(&self) {
        let (plan, mut inputs) = (&self.plan, borrowed(&self.inputs));
        let on_cpu =
            Plan::new(plan.program(), &inputs, &plan.options().clone().device(Device::Cpu).threads(1))
                .unwrap();
        inputs.retain(|(name, _)| plan.constants().all(|(constant, _)| constant != *name));
        let expected = on_cpu.run(&inputs).unwrap();
        for _ in 0..2 {
            let outputs = plan.run(&inputs).unwrap_or_else(|error| panic!("{error}\n{plan}"));
            expected.iter().for_each(|(name, expected)| assert_agrees(&outputs[name], expected, plan));
        }
    }
}

fn check_all(trials: impl IntoIterator<Item = Trial>) {
    trials.into_iter().collect::<Vec<_>>().iter().for_each(Trial::check);
}
