//! The parser, checker and oracle against one another, on random programs and on the manual.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRunner};
use sparsegg::{DType, Program, oracle};

use crate::random::{self, Case, Options};

fn agrees(case: &Case, other: &str) -> Result<(), TestCaseError> {
    let fail = |error: &dyn std::fmt::Display| TestCaseError::fail(format!("{error}\nin\n{other}\n"));
    let program = Program::parse(other).map_err(|error| fail(&error))?;
    let (expected, found) =
        (case.expected(), oracle::evaluate(&program, &case.inputs).map_err(|error| fail(&error))?);
    prop_assert_eq!(expected.len(), found.len());
    expected.iter().zip(&found).try_for_each(|(a, b)| a.agrees_with(b).map_err(|error| fail(&error)))
}

/// `pad` is respelled as a sum, which is equivalent only if there is no narrow integer for the sum to widen.
fn check_respelled(case: &Case) -> Result<(), TestCaseError> {
    let is_used = |dtype: DType| {
        case.inputs.values().any(|input| input.dtype() == dtype) || case.text.contains(&format!("{dtype}("))
    };
    if case.text.contains("pad(") && [DType::I8, DType::I16, DType::I32].into_iter().any(is_used) {
        return Ok(());
    }
    agrees(case, &case.respelled)
}

#[test]
fn a_printed_program_parses_back() {
    random::check(Options::default(), 200, |case| {
        let printed = case.program().to_string();
        prop_assert_eq!(&Program::parse(&printed)?.to_string(), &printed);
        agrees(&case, &printed)
    });
}

#[test]
fn spellings_of_a_program_agree() {
    random::check(Options::default(), 300, |case| check_respelled(&case));
}

#[test]
fn spellings_agree_on_nan_and_infinity() {
    random::check(Options { non_finite: true, ..Options::default() }, 300, |case| check_respelled(&case));
}

#[test]
fn spellings_agree_at_large_extents() {
    random::check(Options::large(), 6, |case| check_respelled(&case));
}

#[test]
fn the_oracle_leaves_little_unspecified() {
    let shares = Cell::new((0.0, 0.0));
    random::check(Options::default(), 200, |case| {
        for output in case.expected().iter().filter(|output| !output.shape.contains(&0)) {
            let (open, outputs) = shares.get();
            shares.set((open + output.unspecified() as f64 / output.values().len() as f64, outputs + 1.0));
        }
        Ok(())
    });
    let (open, outputs) = shares.get();
    assert!(open < 0.05 * outputs, "{open} of {outputs} outputs are unspecified");
}

#[test]
fn a_failing_case_shrinks_to_its_cause() {
    let without_tanh = |case: Case| {
        prop_assert!(!case.text.contains("tanh"));
        Ok(())
    };
    let result = TestRunner::deterministic().run(&random::cases(Options::default()), without_tanh);
    let Err(TestError::Fail(_, case)) = result else { panic!("no program used tanh") };
    assert!(case.text.len() <= "t0 = tanh(a0)".len(), "{case:?}");
}

#[test]
fn a_damaged_program_gets_an_answer_or_an_error() {
    let pieces: Vec<&str> = "  ( ) [ ] , : i - é \n 0 9999999999999999999 t0 = #".split(' ').collect();
    random::check(Options { points: 50, ..Options::default() }, 600, |case| {
        let mut dice = case.dice_for("damage");
        let mut text = case.text.clone();
        let start = dice.below(text.len());
        text.replace_range(start..text.len().min(start + dice.below(3)), dice.pick(&pieces));
        if let Err(error) = Program::parse(&text).and_then(|program| oracle::evaluate(&program, &case.inputs))
        {
            prop_assert!(error.to_string().contains("\nhelp: "));
        }
        Ok(())
    });
}

#[test]
fn the_manuals_examples_parse() {
    let manual = include_str!("../../docs/language.md");
    let examples: Vec<&str> =
        manual.split("```sg").skip(1).flat_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        Program::parse(example).unwrap_or_else(|error| panic!("{error}"));
    }
}
