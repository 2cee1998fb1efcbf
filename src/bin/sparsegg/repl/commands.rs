//! The lines that start with a colon.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::args::{InputArgs, Named, PlanningArgs, ShowArgs};

const HELP: &str = "\
A statement joins the program, in place of any with its name, and its value is shown.
A command starts with a colon, as in `:explain --runners-up`. `:help explain` says more.

{subcommands}";

#[derive(Parser)]
#[command(multicall = true, help_template = HELP, subcommand_value_name = "COMMAND")]
pub struct Line {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load inputs: `:load A=graph.mtx x=dense:1000 -f A=csc`
    Load {
        /// What `-i` takes
        #[arg(value_name = "NAME=SOURCE")]
        sources: Vec<Named>,
        #[command(flatten)]
        inputs: InputArgs,
    },
    /// List the inputs and the statements
    List,
    /// Preview an input or a statement's value
    Show { name: String },
    /// Write an input or a statement's value: `:save y=y.npy`
    Save {
        #[arg(value_name = "NAME=FILE")]
        file: Named,
    },
    /// Forget inputs or statements
    Drop {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Show the plan for the latest statement, or another: `:explain y --code`
    Explain {
        name: Option<String>,
        #[command(flatten)]
        shown: ShowArgs,
    },
    /// Run the next rounds of saturation on the latest statement, and price the best plan so far
    Step {
        #[arg(default_value_t = 1)]
        rounds: usize,
    },
    /// Show the e-graph as the steps so far have left it
    Egraph,
    /// Start stepping again from the program as written
    Rewind,
    /// List the rules and which are on, or describe some
    Rules {
        #[arg(value_name = "RULE|GROUP")]
        names: Vec<String>,
    },
    /// Check and add the rules in a file, or read it again
    Use { file: PathBuf },
    /// Leave out rules or groups of rules
    Disable {
        #[arg(required = true, value_name = "RULE|GROUP")]
        names: Vec<String>,
    },
    /// Bring them back, or with no names all of them
    Enable {
        #[arg(value_name = "RULE|GROUP")]
        names: Vec<String>,
    },
    /// Replace the planning options: `:options --constant A --calls 100`
    Options(PlanningArgs),
    /// Leave
    #[command(alias = "q")]
    Quit,
}
