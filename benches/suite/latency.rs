//! How long it takes to plan, to start cold, and to make a call.

use std::time::Instant;

use sparsegg::{Blueprint, Description, Format, Options, Plan, Program, Tensor, TensorMut, generate};

use crate::cases::{self, borrowed};
use crate::seconds;

const SPMV: &str = "y[i] = A[i,j] * x[j]";

fn planning(program: &Program, inputs: &[(&str, &Tensor)], options: &Options) -> sparsegg::Result<f64> {
    let described = inputs.iter().map(|&(name, tensor)| Ok((name, Description::of(tensor)?)));
    let described: Vec<_> = described.collect::<sparsegg::Result<_>>()?;
    Ok(seconds(|| Blueprint::new(program, &described, options)) * 1e3)
}

pub fn run() -> sparsegg::Result<()> {
    let (a, x) = (generate::uniform(&[64, 64], 256, &Format::csr(), 0)?, generate::dense(&[64], 1)?);
    let (inputs, options) = ([("A", &a), ("x", &x)], Options::new().threads(1));
    let start = Instant::now();
    Plan::new(&Program::parse("y[i] = sum[j](abs(A[i,j] * x[j]))")?, &inputs, &options)?.run(&inputs)?;
    println!("cold start: parse, plan, compile and run  {:.2} ms", start.elapsed().as_secs_f64() * 1e3);

    let plan = Plan::new(&Program::parse(SPMV)?, &inputs, &options.clone().constant("A"))?;
    let mut y = [0.0; 64];
    let mut arrays = [("y", TensorMut::dense(&[64], &mut y)?)];
    println!(
        "one call of a 64-row SpMV                 {:.0} ns\n",
        seconds(|| plan.run_into(&[("x", &x)], &mut arrays)) * 1e9
    );

    println!("planning, in ms");
    for case in cases::all() {
        println!(
            "  {:22}{:7.2}",
            case.name,
            planning(&case.program, &borrowed(&case.inputs(50_000, None)), &case.options())?
        );
    }
    let (a, x) =
        (generate::uniform(&[50_000; 2], 400_000, &Format::csr(), 0)?, generate::dense(&[50_000], 1)?);
    for factors in [4, 24, 100] {
        let product: String = (1..factors).map(|k| format!("A{k}[i{},i{k}] * ", k - 1)).collect();
        let program = Program::parse(&format!("y[i0] = {product}x[i{}]", factors - 1))?;
        let inputs: Vec<_> = program.inputs().map(|name| (name, if name == "x" { &x } else { &a })).collect();
        println!("  {:22}{:7.2}", format!("chain of {factors}"), planning(&program, &inputs, &options)?);
    }
    Ok(())
}
