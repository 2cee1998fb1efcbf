//! Sparse convolution, whose time should follow the stored entries and not the size of the field.

use sparsegg::{Format, Options, Plan, Program, generate};

use crate::seconds;

pub fn run() -> sparsegg::Result<()> {
    let (program, filter) = (Program::parse("O[i,j] = A[i+k,j+l] * F[k,l]")?, generate::dense(&[3, 3], 0)?);
    println!("{:>10}{:>10}{:>12}", "side", "entries", "ns / entry");
    for (side, entries) in
        [(10_000, 50_000), (10_000, 200_000), (10_000, 800_000), (40_000, 200_000), (160_000, 200_000)]
    {
        let field = generate::uniform(&[side; 2], entries, &Format::csr(), 1)?;
        let inputs = [("A", &field), ("F", &filter)];
        let plan = Plan::new(&program, &inputs, &Options::new().threads(1))?;
        println!("{side:10}{entries:10}{:12.0}", seconds(|| plan.run(&inputs)) * 1e9 / entries as f64);
    }
    Ok(())
}
