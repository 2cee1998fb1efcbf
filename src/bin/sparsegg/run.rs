//! `sparsegg run` and `sparsegg convert`.

use std::path::Path;

use itertools::Itertools;
use sparsegg::io::StagedFiles;
use sparsegg::{Options, with_threads};

use crate::args::{ConvertArgs, Named, RunArgs};
use crate::failure::Outcome;
use crate::inputs::{Input, Storage};
use crate::job::{Job, with_program};
use crate::outputs::{self, Contents};
use crate::terminal::{format_json, with_progress};

pub fn run(args: &RunArgs) -> Outcome {
    with_program(&args.program, |program| {
        args.job.inputs.check_names(&[&program])?;
        outputs::check(&args.outputs, &program)?;
        let job = Job::new(program, &args.job)?;
        let (outputs, threads) = (job.run(&args.outputs)?, job.options.thread_count());
        let format_previews = || {
            let previews: Vec<_> = outputs.iter().map(|(name, tensor)| tensor.preview(name)).try_collect()?;
            Outcome::Ok(if args.json {
                format_json(&previews)
            } else {
                format!("{:#}", previews.iter().format("\n"))
            })
        };
        let report = (args.outputs.is_empty() || args.json).then(|| with_threads(threads, format_previews));
        let files = args
            .outputs
            .iter()
            .map(|Named { name, value }| (Path::new(value), Contents::Tensor(&outputs[name], threads)));
        outputs::publish(&files.collect_vec(), report.transpose()?)
    })
}

pub fn convert(args: &ConvertArgs) -> Outcome {
    let storage = Storage::parse(args.dtype.as_deref(), args.fill.as_deref(), args.format.as_deref())?;
    let (source, threads) =
        (args.from.parse()?, args.threads.map_or(Options::new().thread_count(), usize::from));
    StagedFiles::check(&args.to)?;
    let load = || Input::load("", &source)?.stored(&storage).map_err(|failure| failure.about(&args.from));
    let input = with_progress(format_args!("loading {}", args.from), || with_threads(threads, load))?;
    outputs::publish(&[(&args.to, Contents::Tensor(input.tensor(&args.from)?, threads))], None)
}
