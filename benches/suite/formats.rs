//! The time per stored cell of SpMV and SpMM in each element type and format, over that of `f64` in CSR.

use sparsegg::{DType, Format, Options, Plan, Program, Tensor, generate};

use crate::measure::{Matrices, geometric_mean, seconds};

const FORMATS: [&str; 10] =
    ["csc", "coo", "dcsr", "dcsc", "bsr(2,2)", "bsr(3,5)", "sell", "dia", "2:4", "[dense, loose_compressed]"];
const COLUMNS: usize = 32;
/// A format that stores more cells than this for each entry does not suit the matrix.
const MOST_PADDING: usize = 16;

fn per_cell(matrix: &Tensor) -> sparsegg::Result<[f64; 2]> {
    let time = |text: &str, shape: &[usize]| -> sparsegg::Result<f64> {
        let x = generate::dense(shape, 0)?.cast(matrix.dtype())?;
        let inputs = [("A", matrix), ("x", &x)];
        let plan = Plan::new(&Program::parse(text)?, &inputs, &Options::new().threads(1))?;
        Ok(seconds(|| plan.run(&inputs)) / matrix.stored() as f64)
    };
    let n = matrix.shape()[1];
    Ok([time("y[i] = A[i,j] * x[j]", &[n])?, time("Y[i,k] = A[i,j] * x[j,k]", &[n, COLUMNS])?])
}

/// A matrix as large as `like` that fits 2:4.
fn half_full(like: &Tensor) -> sparsegg::Result<Tensor<'static>> {
    let n = (2 * like.stored()).isqrt();
    Tensor::from_triplets(
        [n, n],
        (0..n * n).map(|at| (at / n, at % n, 0.5)).filter(|&(i, j, _)| (i + j) % 2 == 0),
    )
}

pub fn run(matrices: &Matrices) -> sparsegg::Result<()> {
    println!("{:26}{:>8}{:>8}{:>10}", "", "SpMV", "SpMM", "matrices");
    let report = |name: &str, variant: &dyn Fn(&Tensor<'static>) -> sparsegg::Result<Tensor<'static>>| {
        let mut ratios = Vec::new();
        for (_, matrix) in matrices {
            if let Some(variant) =
                variant(matrix).ok().filter(|variant| variant.stored() <= MOST_PADDING * matrix.stored())
            {
                let (baseline, times) = (per_cell(matrix)?, per_cell(&variant)?);
                ratios.push([0, 1].map(|kernel| times[kernel] / baseline[kernel]));
            }
        }
        let [spmv, spmm] =
            [0, 1].map(|kernel| geometric_mean(&ratios.iter().map(|each| each[kernel]).collect::<Vec<_>>()));
        println!("{name:26}{spmv:8.2}{spmm:8.2}{:10}", ratios.len());
        Ok::<_, sparsegg::Error>(())
    };
    for dtype in DType::ALL {
        report(dtype.name(), &|matrix| matrix.cast(dtype))?;
    }
    for name in FORMATS {
        report(name, &|matrix| {
            if name == "2:4" { half_full(matrix)? } else { matrix.clone() }.convert(&Format::parse(name, 2)?)
        })?;
    }
    Ok(())
}
