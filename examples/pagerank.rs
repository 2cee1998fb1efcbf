//! Ranks the vertices of a graph. The transition matrix is written densely, and never stored that way.

use sparsegg::{Format, Options, Plan, Program, Tensor, TensorMut, generate};

const STEP: &str = "
    degree[i] = A[i,j]
    G[i,j]    = 0.85 * A[i,j] / degree[i] + where(degree[i] == 0, 1, 0.15) / size(j)
    next[j]   = rank[i] * G[i,j]
    change    = sum[j](abs(next[j] - rank[j]))
    output next, change";

fn main() -> sparsegg::Result<()> {
    let n = 20_000;
    let a = generate::power_law(&[n, n], 10 * n, &Format::csr(), 1)?;
    let (mut rank, mut next) = (vec![1.0 / n as f64; n], vec![0.0; n]);
    let options = Options::new().constant("A").calls(100);
    let plan =
        Plan::new(&Program::parse(STEP)?, &[("A", &a), ("rank", &Tensor::dense(&[n], &rank)?)], &options)?;

    for step in 1.. {
        let outputs = plan.run_into(
            &[("rank", &Tensor::dense(&[n], &rank)?)],
            &mut [("next", TensorMut::dense(&[n], &mut next)?)],
        )?;
        std::mem::swap(&mut rank, &mut next);
        if outputs["change"].item()?.to_f64() < 1e-10 {
            println!("converged in {step} steps");
            break;
        }
    }

    let best = (0..n).max_by(|&a, &b| rank[a].total_cmp(&rank[b])).expect("there are vertices");
    println!("vertex {best} ranks first, with {:.4}", rank[best]);
    assert!((rank.iter().sum::<f64>() - 1.0).abs() < 1e-9);
    Ok(())
}
