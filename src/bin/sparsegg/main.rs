//! The `sparsegg` command: a thin front on the library.

mod args;
mod equal;
mod explain;
mod failure;
mod grad;
mod inputs;
mod job;
mod outputs;
mod repl;
mod rules;
mod run;
mod signals;
mod source;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{Cli, Command};
use failure::{Failure, Outcome};

fn main() -> ExitCode {
    match dispatch(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Answered) => ExitCode::FAILURE,
        Err(Failure::Stopped(signal)) => {
            // A shell goes on with its script unless the signal itself ends the process.
            _ = signal_hook::low_level::emulate_default_handler(signal);
            ExitCode::FAILURE
        }
        Err(failure) => {
            terminal::complain(&failure);
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Run(args) => run::run(&args),
        Command::Explain(args) => explain::explain(&args),
        Command::Convert(args) => run::convert(&args),
        Command::Rules(args) => rules::rules(&args),
        Command::Equal(args) => equal::equal(&args),
        Command::Grad(args) => grad::grad(&args),
        Command::Repl(args) => repl::repl(args),
        Command::Completions { shell } => {
            // The generator panics if a write fails, which one to memory cannot.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sparsegg", &mut script);
            terminal::write_stdout(&script)
        }
    }
}
