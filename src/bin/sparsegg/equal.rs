//! `sparsegg equal`.

use sparsegg::explore::{Verdict, compare};

use crate::args::EqualArgs;
use crate::failure::{Failure, Outcome};
use crate::job::{descriptions, with_program};
use crate::terminal::{print, print_json, with_progress};

pub fn equal(args: &EqualArgs) -> Outcome {
    let (first, second) = (with_program(&args.first, Ok)?, with_program(&args.second, Ok)?);
    args.job.inputs.check_names(&[&first, &second])?;
    let (inputs, options) = args.job.load(args.job.planning.options(&args.job.planning.rule_sets()?))?;
    let described = descriptions(&inputs)?;
    let verdict = with_progress("comparing", || compare(&first, &second, &described, &options))?;
    let shown = if args.json { print_json(&verdict) } else { print(verdict.to_string().trim_end()) };
    // The exit code is the answer, even if nobody reads the rest.
    if matches!(verdict, Verdict::Equal(_)) { shown } else { Err(Failure::Answered) }
}
