//! The language: syntax, checking, and the dense evaluator that defines what a program means.

mod check;
pub mod checked;
mod error;
mod grad;
mod lex;
mod limit;
pub mod oracle;
mod parse;
mod print;
pub(crate) mod render;
mod resolve;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::str::FromStr;

use itertools::Itertools;

pub(crate) use check::Signature;
pub use error::ProgramError;
pub use grad::{Gradient, GradientRequest};

use crate::{Error, Result, io};

/// A parsed tensor program, which does not yet depend on its inputs' shapes or types.
///
/// It prints as text that parses back, with every sum written out.
///
/// ```
/// let program = sparsegg::Program::parse("y[i] = A[i,j] * x[j]")?;
/// assert!(program.inputs().eq(["A", "x"]));
/// assert_eq!(program.to_string(), "y[i] = sum[j](A[i,j] * x[j])");
/// # Ok::<(), sparsegg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    /// The source, which spans point into.
    text: String,
    statements: Vec<syntax::Statement>,
    inputs: Vec<syntax::Input>,
    /// Positions in `statements`.
    outputs: Vec<usize>,
    /// Whether an `output` line chose the outputs.
    lists_outputs: bool,
}

impl Program {
    /// Parses a program and resolves its names and implicit sums.
    pub fn parse(text: &str) -> Result<Program> {
        limit::BYTES.check(text.len(), syntax::Span::default()).map_err(|fault| fault.in_text(text))?;
        let text = &io::normalized(text);
        let program = parse::parse(text).and_then(|parsed| resolve::resolve(text, parsed));
        Ok(program.map_err(|fault| fault.in_text(text))?)
    }

    /// Reads and parses a program's file.
    pub fn read(path: impl AsRef<Path>) -> Result<Program> {
        Program::parse(&io::read_source(path.as_ref(), limit::BYTES.most)?)
    }

    /// The same statements with `outputs` as their outputs.
    #[doc(hidden)]
    pub fn with_outputs<'a>(&self, outputs: impl Iterator<Item = &'a str>) -> Result<Program> {
        Program::from_statements(&self.statements, outputs)
    }

    /// Prints and parses generated statements, so that they have source spans.
    fn from_statements<'a, 'b>(
        statements: impl IntoIterator<Item = &'a syntax::Statement>,
        mut outputs: impl Iterator<Item = &'b str>,
    ) -> Result<Program> {
        Program::parse(&format!("{}\noutput {}", statements.into_iter().join("\n"), outputs.join(", ")))
    }

    /// The text that it was parsed from.
    pub(crate) fn source(&self) -> &str {
        &self.text
    }

    /// The names that are read but never assigned, in order of first use.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.inputs.iter().map(|input| input.name.text.as_str())
    }

    /// The names of the results, in order.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.outputs.iter().map(|&position| self.statements[position].name.text.as_str())
    }

    /// Finds every extent and type, given what is known of each input.
    pub(crate) fn check(&self, signature: &dyn Fn(&str) -> Option<Signature>) -> Result<checked::Checked> {
        Ok(check::check(self, signature).map_err(|fault| fault.in_text(&self.text))?)
    }
}

impl FromStr for Program {
    type Err = Error;

    fn from_str(text: &str) -> Result<Program> {
        Program::parse(text)
    }
}
