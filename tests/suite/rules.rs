//! The rules, and the ways to explore them.

mod built_in;
mod comparison;
mod exploration;
mod files;
mod soundness;
mod user;

use sparsegg::explore::{Choice, Exploration, RuleFile, RuleSet};
use sparsegg::{DType, Description, Format, Options, Program, Scalar, TensorType};

/// The rank that a program first reads an input with.
fn rank_of(program: &Program, input: &str) -> usize {
    let text = program.to_string();
    let is_whole = |at: &usize| !text[..*at].ends_with(char::is_alphanumeric);
    let start = text.match_indices(&format!("{input}[")).map(|(at, _)| at).find(is_whole);
    start.map_or(0, |start| text[start..].split(']').next().unwrap().split(',').count())
}

fn is_sparse(input: &str) -> bool {
    ["A", "B", "C"].contains(&input)
}

/// Inputs with axes of this length, of which `A`, `B` and `C` are sparse.
fn described(program: &Program, length: usize) -> Vec<(&str, Description)> {
    let describe = |input: &str| {
        let (shape, entries) = (vec![length; rank_of(program, input)], 2 * length as u64);
        let format = if is_sparse(input) { Format::csr() } else { Format::dense(shape.len()) };
        let ty = TensorType::new(&shape, DType::F64, &format, Scalar::zero(DType::F64), entries).unwrap();
        Description::assumed(ty, entries)
    };
    program.inputs().map(|input| (input, describe(input))).collect()
}

fn explore(text: &str, options: &Options) -> Exploration {
    let program = Program::parse(text).unwrap();
    Exploration::new(&program, &described(&program, 5000), &options.clone().threads(1)).unwrap()
}

fn choose(text: &str, options: &Options) -> Choice {
    let mut exploration = explore(text, options);
    exploration.finish();
    exploration.choose().unwrap()
}

fn checked(rules: &str) -> RuleSet {
    RuleFile::parse("test.rules", rules)
        .and_then(|file| file.check())
        .unwrap_or_else(|error| panic!("{error}"))
}
