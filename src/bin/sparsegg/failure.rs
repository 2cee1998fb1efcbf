//! The mistakes that only a command line can make.

use std::io;
use std::path::PathBuf;

use itertools::Itertools;
use sparsegg::explore::RuleError;

/// Why a command exits with 1.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Library(#[from] sparsegg::Error),
    #[error("`{name}`: {cause}")]
    About { name: String, cause: Box<Failure> },
    #[error("{}", cause.to_string().replacen(" --> ", &format!(" --> {}:", path.display()), 1))]
    InProgramFile { path: PathBuf, cause: sparsegg::ProgramError },
    #[error("no value was given for input `{name}`\nhelp: give one with `{how} {name}=FILE`")]
    Missing { name: String, how: &'static str },
    #[error("cannot read `{text}`\nhelp: write {usage}")]
    Spelling { text: String, usage: String },
    #[error(
        "`{0}` is only described, so it has no values to compute with\n\
         help: give a file, or a generator such as `uniform:1000x1000:5000`"
    )]
    OnlyDescribed(String),
    #[error("{}", .0.iter().format("\n"))]
    Unsound(Vec<RuleError>),
    /// The answer is no, and standard output has said why.
    #[error("the answer is no")]
    Answered,
    /// By the signal with this number.
    #[error("interrupted")]
    Stopped(i32),
    #[error("a line of a script may have at most {0} bytes")]
    LongLine(usize),
    #[error("there is no program yet\nhelp: type a statement, such as `y[i] = A[i,j] * x[j]`")]
    NoProgram,
    #[error("`{name}` was not disabled by that name; the disabled rules are: {disabled}")]
    NotDisabled { name: String, disabled: String },
    #[error("{}", .0.to_string().trim_start_matches("error: ").trim_end())]
    Usage(clap::Error),
    #[error("cannot read from the terminal: {0}")]
    Terminal(#[from] rustyline::error::ReadlineError),
    #[error("cannot write to standard output: {0}")]
    Stdout(io::Error),
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<sparsegg::PlanError> for Failure {
    fn from(error: sparsegg::PlanError) -> Failure {
        Failure::Library(error.into())
    }
}

impl Failure {
    pub fn about(self, name: &str) -> Failure {
        Failure::About { name: name.into(), cause: Box::new(self) }
    }

    pub fn spelling(text: &str, usage: impl Into<String>) -> Failure {
        Failure::Spelling { text: text.into(), usage: usage.into() }
    }
}
