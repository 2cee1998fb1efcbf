//! Benchmarks of the planner and the back ends: `cargo bench -- NAME [MATRIX FILE]...`
//!
//! With no files, those that need matrices generate some.

#[path = "../../tests/suite/cases.rs"]
mod cases;
mod choices;
mod convolution;
mod fit;
mod formats;
mod gpu;
mod latency;
#[path = "../../benchmarks/measure.rs"]
mod measure;
mod scaling;

use measure::{Matrices, median, seconds};

/// The square ones among the matrices in these files.
fn matrices(paths: &[String]) -> sparsegg::Result<Matrices> {
    let mut matrices = measure::matrices(paths)?;
    matrices.retain(|(_, matrix)| matrix.shape()[0] == matrix.shape()[1]);
    Ok(matrices)
}

fn main() -> sparsegg::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (name, paths) = arguments.split_first().map_or(("", &[][..]), |(name, paths)| (name.as_str(), paths));
    match name {
        "latency" => latency::run(),
        "choices" => choices::run(&matrices(paths)?),
        "fit" => fit::run(&matrices(paths)?),
        "formats" => formats::run(&matrices(paths)?),
        "gpu" => gpu::run(&if paths.is_empty() { gpu::matrices()? } else { matrices(paths)? }),
        "scaling" => scaling::run(),
        "convolution" => convolution::run(),
        _ => {
            eprintln!(
                "usage: cargo bench -- latency | scaling | convolution | choices [FILE]... | fit [FILE]... | formats [FILE]... | gpu [FILE]..."
            );
            Ok(())
        }
    }
}
