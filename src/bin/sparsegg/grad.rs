//! `sparsegg grad`.

use std::collections::BTreeMap;

use serde_json::json;
use sparsegg::GradientRequest;

use crate::args::GradArgs;
use crate::failure::Outcome;
use crate::job::with_program;
use crate::terminal::{print, print_json};

pub fn grad(args: &GradArgs) -> Outcome {
    let gradient = with_program(&args.program, |program| {
        let all = || program.inputs_read().map(String::from).collect();
        Ok(program.gradient(&GradientRequest {
            by: if args.by.is_empty() { all() } else { args.by.clone() },
            sparse: args.sparse.clone(),
            gradients_only: args.gradients_only,
            ..GradientRequest::default()
        })?)
    })?;
    if args.json {
        let [gradients, seeds] =
            [gradient.gradients, gradient.seeds].map(BTreeMap::<String, String>::from_iter);
        return print_json(
            &json!({ "program": gradient.program.to_string(), "gradients": gradients, "seeds": seeds }),
        );
    }
    for (input, output) in &gradient.gradients {
        print(format_args!("# {output} is the gradient by {input}"))?;
    }
    for (output, input) in &gradient.seeds {
        print(format_args!("# {input} is a new input: the seed for {output}"))?;
    }
    print(gradient.program)
}
