//! The files that a command writes: all of them if it succeeds, and none if it fails.

use std::path::Path;

use sparsegg::io::StagedFiles;
use sparsegg::{PlanError, Program, Tensor, with_threads};

use crate::args::Named;
use crate::failure::Outcome;
use crate::signals::{run_blocking, stoppable};
use crate::terminal::{print, with_progress};

pub enum Contents<'a> {
    /// With the number of threads to write it on.
    Tensor(&'a Tensor<'a>, usize),
    Text(String),
}

/// Catches what can be wrong with `-o` before any work is done.
pub fn check(outputs: &[Named], program: &Program) -> Outcome {
    for Named { name, value } in outputs {
        PlanError::find("output", name, program.outputs())?;
        StagedFiles::check(value)?;
    }
    Ok(StagedFiles::check_destinations(outputs.iter().map(|output| &output.value))?)
}

/// Ends a command: writes `files`, and prints `report` if there is one.
///
/// The files are renamed into place last, so that no later failure can leave them behind.
pub fn publish(files: &[(&Path, Contents)], report: Option<String>) -> Outcome {
    if files.is_empty() {
        return report.map_or(Ok(()), print);
    }
    stoppable(|| {
        let mut staged = StagedFiles::default();
        for (path, contents) in files {
            with_progress(format_args!("writing {}", path.display()), || match contents {
                Contents::Tensor(tensor, threads) => with_threads(*threads, || staged.stage(path, tensor)),
                Contents::Text(text) => staged.stage_text(path, text),
            })?;
        }
        if let Some(report) = report {
            run_blocking(|| print(report))?;
        }
        Ok(staged.commit()?)
    })
}
