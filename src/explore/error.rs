use super::Counterexample;

/// A rule file, or a pair of programs, that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// A mistake in a rule file.
    #[error("{file}:{line}: {cause}")]
    Malformed {
        /// The file's name.
        file: String,
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// A rule that failed its check.
    #[error("{file}:{line}: the rule `{name}` is unsound; {counterexample}")]
    Unsound {
        /// The file's name.
        file: String,
        /// Where the rule starts.
        line: usize,
        /// The rule's name.
        name: String,
        /// Tensors on which it fails.
        counterexample: Box<Counterexample>,
    },
    /// Two programs whose outputs cannot be paired.
    #[error("the programs cannot be compared, since one has {0} outputs and the other {1}")]
    Incomparable(usize, usize),
}
