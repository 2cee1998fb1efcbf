//! Calls whose inputs and results stay on the GPU.

use itertools::Itertools;

use super::Plan;
use super::inputs::Inputs;
use crate::Result;
use crate::backend::cuda::DeviceTensor;

impl Plan {
    /// Runs a plan for [`Device::Cuda`](crate::Device::Cuda) on tensors that are on the GPU, and leaves its
    /// results there, in the program's order.
    ///
    /// The inputs are copied to the host only when the planner must look at them: if they differ in type or
    /// size from any that it has seen, need converting, or meet in a min-plus or max-times product.
    ///
    /// ```no_run
    /// use sparsegg::{Device, DeviceTensor, Options, Plan, Program, Tensor};
    ///
    /// let program = Program::parse("y[i] = A[i,j] * x[j]")?;
    /// let a = Tensor::csr([2, 2], &[0, 1, 3], &[1, 0, 1], &[2.0, 3.0, 4.0])?;
    /// let x = Tensor::dense(&[2], &[1.0, 10.0])?;
    /// let plan = Plan::new(&program, &[("A", &a), ("x", &x)], &Options::new().device(Device::Cuda).constant("A"))?;
    /// let mut x = DeviceTensor::upload(&x)?;
    /// for _ in 0..100 {
    ///     x = plan.run_on_device(&[("x", &x)])?.remove(0);
    /// }
    /// println!("{:?}", x.download()?.to_vec::<f64>()?);
    /// # Ok::<(), sparsegg::Error>(())
    /// ```
    pub fn run_on_device(&self, inputs: &[(&str, &DeviceTensor)]) -> Result<Vec<DeviceTensor>> {
        let inputs = self.varying(inputs)?;
        let known =
            (!self.first.takes(&inputs)).then(|| self.known_variants()).into_iter().flatten().collect_vec();
        if let Some(variant) = known.iter().chain([&self.first]).find(|variant| variant.takes(&inputs)) {
            // SAFETY: to take them is to suit them, in the types that the steps read.
            return unsafe { variant.guarded.run_on_device(&inputs, &self.constants) };
        }
        let copies: Vec<_> =
            inputs.iter().map(|input| input.map(DeviceTensor::download).transpose()).try_collect()?;
        let copies: Inputs = copies.iter().map(Option::as_ref).collect();
        let (variant, mut exact) = (self.variant_for(&copies)?, Vec::new());
        for (number, (input, copy)) in inputs.iter().zip(copies).enumerate() {
            exact.push(match copy {
                Some(copy) if *copy.ty() != variant.blueprint.task.inputs[number].ty => {
                    Some(DeviceTensor::upload(&variant.exact(number, copy)?)?)
                }
                _ => input.cloned(),
            });
        }
        // SAFETY: the variant suits them, and they have the types that it reads.
        unsafe {
            variant.guarded.run_on_device(&exact.iter().map(Option::as_ref).collect_vec(), &self.constants)
        }
    }
}
