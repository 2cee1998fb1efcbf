//! Times sparsegg beside faer and sprs: `cargo run --release -p sparsegg-peers -- [FOLDER] [--threads N]`

mod contestant;
mod dense;
mod matrix;
#[path = "../../measure.rs"]
mod measure;
mod sparse;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use contestant::{Field, race};
use matrix::Matrix;
use measure::geometric_mean;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Times sparsegg beside faer and sprs, in turns, on the same operands.
///
/// A ratio is the fastest peer's median time over ours, so above 1 we are ahead.
#[derive(Parser)]
struct Args {
    /// A folder of .mtx or .mtx.gz files. Without one, matrices are generated.
    folder: Option<PathBuf>,
    /// The threads that each library may use.
    #[arg(long, default_value = "1")]
    threads: NonZeroUsize,
}

/// The contestants for a matrix and a number of threads, if the workload takes that matrix.
type Workload = fn(&Matrix, usize) -> Result<Option<Field<'_>>>;

const WORKLOADS: [(&str, Workload); 8] = [
    ("spmv", |a, threads| dense::product(a, 1, threads).map(Some)),
    ("spmv_transposed", |a, threads| dense::transposed_spmv(a, threads).map(Some)),
    ("spmm6", |a, threads| dense::product(a, 6, threads).map(Some)),
    ("spmm32", |a, threads| dense::product(a, 32, threads).map(Some)),
    ("spgemm", |a, threads| sparse::has_modest_square(a).then(|| sparse::spgemm(a, threads)).transpose()),
    ("add", |a, threads| sparse::add(a, threads).map(Some)),
    ("csr_to_csc", |a, _| Ok(Some(sparse::csr_to_csc(a)))),
    ("cg_step", |a, threads| a.is_square().then(|| dense::cg_step(a, threads)).transpose()),
];

fn matrix_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| [".mtx", ".mtx.gz"].iter().any(|ending| path.to_string_lossy().ends_with(ending)));
    if paths.is_empty() {
        return Err(format!("{} has no .mtx files", folder.display()).into());
    }
    paths.sort();
    Ok(paths)
}

fn run(args: Args) -> Result<()> {
    let threads = args.threads.get();
    let paths = args.folder.as_deref().map_or(Ok(Vec::new()), matrix_files)?;
    let mut matrices = Vec::new();
    for (label, tensor) in measure::matrices(&paths)? {
        let matrix = Matrix::from_tensor(&tensor).map_err(|cause| format!("{label}: {cause}"))?;
        matrices.push((label, matrix));
    }

    let mut means = Vec::new();
    for (name, workload) in WORKLOADS {
        let mut ratios = Vec::new();
        for (label, matrix) in &matrices {
            let Some(field) = workload(matrix, threads)? else { continue };
            let (peer, theirs, ours) = race(field).map_err(|cause| format!("{name} on {label}: {cause}"))?;
            let (ratio, theirs, ours) = (theirs / ours, theirs * 1e6, ours * 1e6);
            println!("{name:17}{label:24}{peer:24}{theirs:11.1} us   ours {ours:11.1} us {ratio:6.2}x");
            ratios.push(ratio);
        }
        if let Some(worst) = ratios.iter().copied().reduce(f64::min) {
            let mean = geometric_mean(&ratios);
            println!("{name:17}MEAN {mean:.2}x, worst {worst:.2}x\n");
            means.push(mean);
        }
    }
    println!("{:.2}x the best peer on {threads} thread(s)", geometric_mean(&means));
    Ok(())
}

fn main() -> ExitCode {
    let args = Args::parse();
    // The peers' parallel calls and our conversions all use the rayon pool that they are in.
    if let Err(cause) = sparsegg::with_threads(args.threads.get(), || run(args)) {
        eprintln!("error: {cause}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
