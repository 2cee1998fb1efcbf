//! What `-i NAME=…` can name: a file, a number, a generator or a description.

use std::path::PathBuf;
use std::str::FromStr;

use itertools::Itertools;
use num_complex::Complex64;
use sparsegg::{DType, Scalar};

use crate::failure::{Failure, Outcome};

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    File(PathBuf),
    Number(Scalar),
    Dense { shape: Vec<usize>, seed: Option<u64> },
    Uniform { shape: Vec<usize>, entries: usize, seed: Option<u64> },
    PowerLaw { shape: Vec<usize>, entries: usize, seed: Option<u64> },
    Stencil { grid: Vec<usize> },
    Described { shape: Vec<usize>, entries: Option<usize> },
}

/// Each word that starts a generator or a description, and an example of it.
pub const KINDS: [(&str, &str); 5] = [
    ("dense", "`dense:SHAPE[:seed=N]`, as in `dense:1000x16`"),
    ("uniform", "`uniform:SHAPE:ENTRIES[:seed=N]`, as in `uniform:1000x1000:5k`"),
    ("power-law", "`power-law:SHAPE:ENTRIES[:seed=N]`, as in `power-law:1000x1000:5k`"),
    ("stencil", "`stencil:GRID`, as in `stencil:100x100`"),
    ("shape", "`shape:SHAPE[:ENTRIES]`, as in `shape:1Mx1M:20M`"),
];

impl FromStr for Source {
    type Err = Failure;

    fn from_str(text: &str) -> Outcome<Source> {
        let known = |(kind, rest)| Some((KINDS.into_iter().find(|&(word, _)| word == kind)?, rest));
        match text.split_once(':').and_then(known) {
            Some(((kind, usage), rest)) => {
                synthetic(kind, rest).ok_or_else(|| Failure::spelling(text, usage))
            }
            None => Ok(number(text).map_or_else(|_| Source::File(text.into()), Source::Number)),
        }
    }
}

fn synthetic(kind: &str, arguments: &str) -> Option<Source> {
    let (arguments, seed) = match arguments.split_once(":seed=") {
        Some((arguments, seed)) => (arguments, Some(seed.parse().ok()?)),
        None => (arguments, None),
    };
    let (shape, entries) = match arguments.split_once(':') {
        Some((shape, entries)) => (shape, Some(count(entries).ok()?)),
        None => (arguments, None),
    };
    let shape = shape.split(['x', '×']).map(count).try_collect().ok()?;
    match (kind, entries, seed) {
        ("dense", None, _) => Some(Source::Dense { shape, seed }),
        ("uniform", Some(entries), _) => Some(Source::Uniform { shape, entries, seed }),
        ("power-law", Some(entries), _) => Some(Source::PowerLaw { shape, entries, seed }),
        ("stencil", None, None) => Some(Source::Stencil { grid: shape }),
        ("shape", _, None) => Some(Source::Described { shape, entries }),
        _ => None,
    }
}

/// A whole number, such as `5000`, `5e3` or `5k`.
pub fn count(text: &str) -> Result<usize, &'static str> {
    /// Beyond it, `f64` skips whole numbers.
    const EXACT: f64 = (1u64 << 53) as f64;
    let suffixes = [('k', "e3"), ('M', "e6"), ('G', "e9"), ('T', "e12")];
    let respell = |(suffix, exponent)| Some(format!("{}{exponent}", text.strip_suffix(suffix)?));
    let scientific = suffixes.into_iter().find_map(respell).unwrap_or_else(|| text.into());
    let scaled = scientific.parse::<f64>().ok().filter(|n| n.fract() == 0.0 && (0.0..=EXACT).contains(n));
    text.parse().ok().or(scaled.map(|n| n as usize)).ok_or("write a whole number, such as 5000, 5e3 or 5k")
}

/// A number, typed as a literal in a program would be.
pub fn number(text: &str) -> Outcome<Scalar> {
    (text.parse::<bool>().ok().map(|truth| Scalar::integer(DType::Bool, truth.into())))
        .or_else(|| text.parse::<i64>().ok().map(Scalar::from))
        .or_else(|| text.parse::<f64>().ok().map(Scalar::from))
        .or_else(|| text.parse::<Complex64>().ok().filter(|_| text.len() > 1).map(Scalar::from))
        .ok_or_else(|| Failure::spelling(text, "a number, such as `0`, `-1.5`, `inf` or `1+2j`"))
}

pub fn dtype(text: &str) -> Outcome<DType> {
    DType::named(text)
        .ok_or_else(|| Failure::spelling(text, format!("one of {}", DType::ALL.iter().join(", "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_exponents_and_suffixes() {
        for (text, value) in [("0", 0), ("5e3", 5000), ("1.1k", 1100), ("2G", 2_000_000_000)] {
            assert_eq!(count(text), Ok(value));
        }
        assert_eq!(count("9007199254740993"), Ok((1 << 53) + 1));
        for text in ["", "-1", "1.5", "nan", "inf", "1e30", "k", "1e3k"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sources_are_told_apart() {
        let source = |text: &str| text.parse::<Source>();
        assert_eq!(source("2").unwrap(), Source::Number(2i64.into()));
        assert_eq!(source("-inf").unwrap(), Source::Number(f64::NEG_INFINITY.into()));
        assert_eq!(source("1+2j").unwrap(), Source::Number(Complex64::new(1.0, 2.0).into()));
        assert_eq!(source("c:a.mtx").unwrap(), Source::File("c:a.mtx".into()));
        assert_eq!(
            source("uniform:1kx30:5:seed=7").unwrap(),
            Source::Uniform { shape: vec![1000, 30], entries: 5, seed: Some(7) }
        );
        for text in ["uniform:3x3", "dense:3:4", "stencil:3:seed=1", "shape:", "dense:3x"] {
            assert!(source(text).is_err(), "{text}");
        }
    }
}
