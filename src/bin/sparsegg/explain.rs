//! `sparsegg explain`.

use std::path::Path;

use itertools::Itertools;
use sparsegg::Explanation;
use sparsegg::io::StagedFiles;

use crate::args::{ExplainArgs, ShowArgs};
use crate::failure::Outcome;
use crate::job::{Job, with_program};
use crate::outputs::{self, Contents};
use crate::terminal::{format_json, with_progress};

/// How many a report shows unless it is told.
const RUNNERS_UP: usize = 3;

pub fn explain(args: &ExplainArgs) -> Outcome {
    with_program(&args.program, |program| {
        args.job.inputs.check_names(&[&program])?;
        outputs::check(&args.outputs, &program)?;
        show(&Job::new(program, &args.job)?, &args.shown)
    })
}

pub fn show(job: &Job, shown: &ShowArgs) -> Outcome {
    StagedFiles::check_destinations([&shown.html, &shown.dot, &shown.egraph_json].into_iter().flatten())?;
    let mut explanation = if shown.analyze {
        let (plan, tensors) = job.compile(&[])?;
        with_progress("measuring", || plan.analyze(&tensors))?
    } else {
        let blueprint = job.blueprint()?;
        with_progress("comparing", || blueprint.explain())
    };
    if let Some(count) = shown.runners_up {
        explanation = with_runners_up(explanation, count)?;
    }
    if shown.html.is_some() || shown.dot.is_some() || shown.egraph_json.is_some() {
        explanation = with_progress("recording the search", || explanation.with_egraph())?;
    }
    let files = render_files(job, &explanation, shown)?;
    if shown.terms {
        explanation = with_progress("recording the search", || explanation.with_terms())?;
    }
    if shown.derivation {
        explanation = with_progress("recording the search", || explanation.with_derivation())?;
    }
    if shown.as_written {
        explanation = explanation.with_written_steps();
    }
    if shown.stats {
        explanation = explanation.with_statistics();
    }
    if shown.code {
        explanation = explanation.with_code();
    }
    outputs::publish(
        &files,
        Some(if shown.json { format_json(&explanation) } else { format!("{explanation:#}") }),
    )
}

fn with_runners_up(explanation: Explanation, count: usize) -> Outcome<Explanation> {
    Ok(with_progress("weighing other plans", || explanation.with_runners_up(count))?)
}

fn render_files<'a>(
    job: &Job,
    explanation: &Explanation,
    shown: &'a ShowArgs,
) -> Outcome<Vec<(&'a Path, Contents<'a>)>> {
    let mut files = Vec::new();
    if let Some(path) = &shown.html {
        files.push((path.as_path(), Contents::Text(report(job, explanation.clone())?)));
    }
    if let Some((path, egraph)) = shown.dot.as_ref().zip(explanation.egraph.as_ref()) {
        files.push((path, Contents::Text(egraph.to_dot())));
    }
    if let Some((path, egraph)) = shown.egraph_json.as_ref().zip(explanation.egraph.as_ref()) {
        files.push((path, Contents::Text(egraph.to_json())));
    }
    Ok(files)
}

/// A page with every section.
fn report(job: &Job, mut explanation: Explanation) -> Outcome<String> {
    if explanation.runners_up.is_none() {
        explanation = with_runners_up(explanation, RUNNERS_UP)?;
    }
    let tensors =
        job.inputs.iter().filter_map(|(name, input)| Some((name.as_str(), input.tensor(name).ok()?)));
    Ok(explanation.with_derivation()?.with_code().to_html(&job.program, &tensors.collect_vec())?)
}
