//! Timing and operands for the Rust benchmarks.

use std::path::Path;
use std::time::{Duration, Instant};

use sparsegg::{DType, Format, Tensor, generate};

pub type Matrices = Vec<(String, Tensor<'static>)>;

/// The median seconds of one call, after a first that warms the caches.
pub fn seconds<T>(mut call: impl FnMut() -> T) -> f64 {
    const ROUND: Duration = Duration::from_millis(3);
    let first = Instant::now();
    call();
    let rounds = if first.elapsed() > 300 * ROUND { 3 } else { 5 };
    let mut round = |_| {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < ROUND {
            // Reading the clock costs as much as the shortest calls.
            let batch = 1 + calls / 4;
            (0..batch).for_each(|_| _ = std::hint::black_box(call()));
            calls += batch;
        }
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    median((0..rounds).map(&mut round).collect())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// The matrices in these files, or generated ones if there are none, as `f64` in CSR.
pub fn matrices(paths: &[impl AsRef<Path>]) -> sparsegg::Result<Matrices> {
    if paths.is_empty() {
        return Ok(vec![
            ("uniform".into(), generate::uniform(&[30_000; 2], 240_000, &Format::csr(), 1)?),
            ("power-law".into(), generate::power_law(&[20_000; 2], 200_000, &Format::csr(), 2)?),
            ("stencil".into(), generate::stencil(&[35, 35, 35])?),
        ]);
    }
    let read = |path: &Path| {
        let name = path.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
        Ok((name, sparsegg::io::read(path)?.cast(DType::F64)?.convert(&Format::csr())?))
    };
    paths.iter().map(|path| read(path.as_ref())).collect()
}
