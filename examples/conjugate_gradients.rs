//! Solves a Poisson problem by conjugate gradients.

use sparsegg::{Options, Plan, Program, Tensor, generate};

const STEP: &str = "
    q[i]  = A[i,j] * p[j]
    alpha = rr / sum[i](p[i] * q[i])
    x2[i] = x[i] + alpha * p[i]
    r2[i] = r[i] - alpha * q[i]
    rr2   = r2[i] * r2[i]
    p2[i] = r2[i] + rr2 / rr * p[i]
    output x2, r2, p2, rr2";

fn main() -> sparsegg::Result<()> {
    let a = generate::stencil(&[100, 100])?;
    let n = a.shape()[0];
    let b = generate::dense(&[n], 1)?;
    let rr = sparsegg::evaluate("rr = b[i] * b[i]", &[("b", &b)])?["rr"].clone();
    let (mut x, mut r, mut p, mut rr) = (Tensor::dense(&[n], vec![0.0; n])?, b.clone(), b.clone(), rr);

    let inputs = [("A", &a), ("x", &x), ("r", &r), ("p", &p), ("rr", &rr)];
    let plan = Plan::new(&Program::parse(STEP)?, &inputs, &Options::new().constant("A").calls(500))?;
    let mut steps = 0;
    while rr.item()?.to_f64() > 1e-18 && steps < n {
        let next = plan.run(&[("x", &x), ("r", &r), ("p", &p), ("rr", &rr)])?;
        [x, r, p, rr] = ["x2", "r2", "p2", "rr2"].map(|name| next[name].clone());
        steps += 1;
    }

    let check = "error = max[i](abs(b[i] - sum[j](A[i,j] * x[j])))";
    let error = sparsegg::evaluate(check, &[("A", &a), ("x", &x), ("b", &b)])?["error"].item()?.to_f64();
    println!("{steps} steps, largest residual {error:.1e}");
    assert!(error < 1e-8);
    Ok(())
}
