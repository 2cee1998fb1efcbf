//! What can be wrong with a program, and how that is shown.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::limit::Limit;
use super::syntax::Span;
use crate::element::DType;
use crate::wording::abridged;

/// A mistake in a program. The first line of each message is the cause, and the second a fix.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("more than {} {}\n{}", .0.most, .0.what, .0.advice)]
    PastLimit(Limit),
    #[error("unexpected character {found:?}\n{advice}")]
    Character { found: char, advice: &'static str },
    #[error(
        "`{0}` is not a number\nnumbers look like `2`, `0.5`, `1e-3` or `2j`, and a product needs its `*`"
    )]
    Number(String),
    #[error("expected {expected}, found {found}\n{advice}")]
    Expected { expected: &'static str, found: String, advice: &'static str },
    #[error("this `{0}` is never closed\nadd a `{1}`")]
    Unclosed(char, char),
    #[error("comparisons do not chain\nwrite `a < b and b < c`")]
    ChainedComparison,
    #[error("there is no function `{name}`\n{}", or_else(.similar, "subscripts go in square brackets, as in `A[i,j]`"))]
    UnknownFunction { name: String, similar: Option<String> },
    #[error("there is no reduction `{name}`\n{}", or_else(.similar, "the reductions are sum, prod, min, max, any and all"))]
    UnknownReduction { name: String, similar: Option<String> },
    #[error("wrong arguments for `{name}`\nwrite `{usage}`")]
    Arguments { name: String, usage: String },
    #[error(
        "a subscript must be affine in the indices\nuse indices, whole numbers and sizes, as in `2*i + k - 1`"
    )]
    NotAffine,
    #[error(
        "an extent must be a constant whole number\nuse whole numbers and sizes, with `+ - * /`, `min` and `max`"
    )]
    NotConstant,
    #[error("the program has no statements\nwrite one, such as `y[i] = A[i,j] * x[j]`")]
    Empty,
    #[error("`{0}` is assigned twice\ngive the second value another name")]
    AssignedTwice(String),
    #[error(
        "`{0}` is used before it is assigned\nassign it earlier, or give the input and the result different names"
    )]
    UsedEarly(String),
    #[error("output `{name}` is never assigned\n{}", or_else(.similar, "list only names that statements assign"))]
    UnknownOutput { name: String, similar: Option<String> },
    #[error("`{0}` is listed twice\nremove one")]
    ListedTwice(String),
    #[error("`{name}` has {} in one place but {second} in another\ngive it one subscript per axis everywhere", count(*.first, "subscript"))]
    RankConflict { name: String, first: usize, second: usize },
    #[error("the sum over `{indices}` has two readings\nwrite `{outside}` or `{inside}`")]
    AmbiguousSum { indices: String, outside: String, inside: String },
    #[error("`{name}` is not an index of {place}\n{}", or_else(.similar, "for the length of an axis, write `size(A, 0)`"))]
    UnknownIndex { name: String, place: String, similar: Option<String> },
    #[error("several indices here are called `{0}`\nrename one, or ask for its size inside its brackets")]
    AmbiguousSize(String),
    #[error("`{0}` is computed, so it has no stored pattern\ncompare it with a value, as in `{0}[i,j] != 0`")]
    NotAnInput(String),
    #[error("no value was given for input `{name}`\n{}", or_else(.similar, "pass one, or assign the name in an earlier statement"))]
    MissingInput { name: String, similar: Option<String> },
    #[error("`{name}` has shape {shape:?} but {}\ngive it one subscript per axis", count(*.subscripts, "subscript"))]
    WrongRank { name: String, shape: Vec<usize>, subscripts: usize },
    #[error("`{name}` has shape {shape:?}, so it has no axis {axis}\naxes count from 0")]
    NoSuchAxis { name: String, shape: Vec<usize>, axis: usize },
    #[error(
        "index `{index}` has size {} in `{}` but {} in `{}`\n\
         check the order of the subscripts, or declare an extent (`{index}:{}`) to use a part of an axis",
        .first.0, .first.1, .second.0, .second.1, .first.0.min(.second.0)
    )]
    ExtentConflict { index: String, first: (usize, String), second: (usize, String) },
    #[error(
        "nothing fixes the size of index `{0}`\nsubscript a tensor with it, or declare it, as in `{0}:10`"
    )]
    UnknownExtent(String),
    #[error("this extent is {0}\nan extent cannot be negative")]
    NegativeExtent(i64),
    #[error("this extent divides by zero\ncheck the sizes that it uses")]
    DivisionByZero,
    #[error(
        "this subscript reaches {reaches}, outside an axis of `{name}` of length {length}\n\
         shift it or declare a smaller extent; `pad(…)` reads zeros outside a tensor"
    )]
    OutOfBounds { name: String, reaches: i64, length: usize },
    #[error("this index arithmetic does not fit in 64 bits\nuse smaller numbers")]
    Overflow,
    #[error("{value} does not fit in {dtype}\ncast the other operand to a wider type, or write `{value}.0`")]
    OutOfRange { value: i128, dtype: DType },
    #[error("`{0}` is not defined for complex numbers\napply it to `abs(…)`, `real(…)` or `imag(…)`")]
    Unordered(&'static str),
    #[error("`-` is not defined for bool\nuse `not` or `!=`, or cast with `i64(…)`")]
    NegatedBool,
    #[error("an integer has no negative powers\ncast the base, as in `f64(…)`")]
    NegativePower,
    #[error(
        "`{name}` has type {like}, which cannot hold this {value} value\ngive `{name}` a floating-point type, or cast the value"
    )]
    LosesFraction { name: String, like: DType, value: DType },
    #[error("the program reads no input `{name}`\n{}", or_else(.similar, "name an input, not the result of a statement"))]
    UnknownInput { name: String, similar: Option<String> },
    #[error("there is nothing to differentiate by\nname at least one input")]
    NothingToDifferentiate,
}

fn or_else(similar: &Option<String>, advice: &str) -> String {
    similar.as_ref().map_or(advice.to_owned(), |name| format!("did you mean `{name}`?"))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A problem and the places that it concerns, the main one first.
#[derive(Debug)]
pub struct Fault(Box<(Problem, Vec<Span>)>);

pub type Outcome<T> = Result<T, Fault>;

impl Problem {
    pub fn at(self, span: Span) -> Fault {
        Fault(Box::new((self, vec![span])))
    }

    /// For a mistake in what was asked of a program, rather than in its text.
    pub fn nowhere(self) -> Fault {
        Fault(Box::new((self, Vec::new())))
    }
}

impl Fault {
    pub fn and(mut self, span: Span) -> Fault {
        self.0.1.push(span);
        self
    }

    pub fn in_text(self, text: &str) -> ProgramError {
        let (problem, spans) = *self.0;
        let mut excerpts: Vec<Excerpt> = Vec::new();
        for excerpt in spans.into_iter().map(|span| Excerpt::new(text, span)) {
            match excerpts
                .iter_mut()
                .find(|other| (other.line, &other.shown) == (excerpt.line, &excerpt.shown))
            {
                Some(other) => other.marked.extend(excerpt.marked),
                None => excerpts.push(excerpt),
            }
        }
        ProgramError { problem: Box::new(problem), excerpts }
    }
}

/// A source line, or a window on a long one, with some characters marked.
#[derive(Debug)]
struct Excerpt {
    line: usize,
    column: usize,
    shown: String,
    marked: Vec<usize>,
}

impl Excerpt {
    const WIDTH: usize = 120;

    fn new(text: &str, span: Span) -> Excerpt {
        let before = &text[..span.start];
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[start..].lines().next().unwrap_or_default();
        let column = before[start..].chars().count();
        let length = line.chars().count();
        let skipped = column.saturating_sub(Self::WIDTH / 2).min(length.saturating_sub(Self::WIDTH));
        let mut shown: Vec<char> = line
            .chars()
            .skip(skipped)
            .take(Self::WIDTH)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        if skipped > 0 {
            shown[0] = '…';
        }
        if skipped + shown.len() < length {
            shown[Self::WIDTH - 1] = '…';
        }
        let first = column - skipped;
        let end = (first + text[span.range()].chars().count()).min(shown.len()).max(first + 1);
        Excerpt {
            line: before.matches('\n').count() + 1,
            column: column + 1,
            shown: shown.into_iter().collect(),
            marked: (first..end).collect(),
        }
    }
}

/// A mistake in a program. It prints as the cause, the place in the source, and a suggested fix.
#[derive(Debug)]
pub struct ProgramError {
    problem: Box<Problem>,
    excerpts: Vec<Excerpt>,
}

impl ProgramError {
    /// The line and column of the mistake, both counted from 1, if it lies in the text.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.excerpts.first().map(|excerpt| (excerpt.line, excerpt.column))
    }
}

const LONGEST_LINE: usize = 400;

impl fmt::Display for ProgramError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.problem.to_string();
        let (cause, fix) = message.split_once('\n').expect("every problem suggests a fix");
        writeln!(f, "{}", abridged(cause, LONGEST_LINE))?;
        if let Some((line, column)) = self.position() {
            writeln!(f, " --> {line}:{column}")?;
        }
        let gutter = self.excerpts.iter().map(|excerpt| excerpt.line.to_string().len()).max().unwrap_or(0);
        for Excerpt { line, shown, marked, .. } in self.excerpts.iter().sorted_by_key(|excerpt| excerpt.line)
        {
            write!(f, "{line:>gutter$} | {}\n{:gutter$} | ", shown.trim_end(), "")?;
            for column in 0..=marked.iter().copied().max().unwrap_or(0) {
                f.write_char(if marked.contains(&column) { '^' } else { ' ' })?;
            }
            writeln!(f)?;
        }
        write!(f, "help: {}", abridged(fix, LONGEST_LINE))
    }
}

impl std::error::Error for ProgramError {}
